//! What is still to happen, later or at this instant. It is also the device's way back to the runtime.

use std::collections::VecDeque;

use cmdsim_models::{Alarm, CommandId, Placed, QueueId, Sink, Wave, WaveId};
use cmdsim_sim::{Calendar, Chooser, Duration, Ticket, Time};

use crate::program::ThreadId;
use crate::trace::{MaybeCommand, Recorder};

/// An entry of the calendar.
#[derive(Clone, Copy, Debug)]
pub(super) enum Due {
    Device(Alarm),
    /// A command's latencies have passed.
    Release(CommandId),
    /// This command is near enough its end for a successor with a negative gap to start.
    NearEnd(CommandId),
    Wake(ThreadId),
    Timeout(ThreadId),
}

/// A change that takes effect at this instant, after those before it. A list of them stands in for
/// recursion, which a long chain of markers would overflow.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transition {
    /// With the command that it waited behind for an engine or for units.
    Start(CommandId, MaybeCommand),
    End(CommandId),
    /// Its prerequisites have ended, and one of them failed.
    Cancel(CommandId),
    /// A command that this queue's next one was held for has entered its channel.
    ResumeSubmitting(QueueId),
}

#[derive(Debug)]
pub(super) struct Clock {
    pub calendar: Calendar<Due>,
    pub transitions: VecDeque<Transition>,
    pub horizon: Time,
    pub chooser: Chooser,
    pub recorder: Recorder,
}

impl Clock {
    pub fn new(chooser: Chooser, recorder: Recorder) -> Self {
        let (calendar, transitions) = Default::default();
        Self { calendar, transitions, horizon: Duration::LIMIT.into(), chooser, recorder }
    }

    #[inline(always)]
    pub fn advance_to(&mut self, time: Time) {
        self.calendar.advance_to(time);
        self.recorder.advance_to(time);
    }

    #[inline(always)]
    pub fn pop_due(&mut self) -> Option<Due> {
        self.calendar.pop_due(&mut self.chooser)
    }
}

impl Sink for Clock {
    #[inline(always)]
    fn now(&self) -> Time {
        self.calendar.now()
    }

    #[inline(always)]
    fn schedule(&mut self, at: Time, alarm: Alarm) -> Ticket {
        self.calendar.schedule(at, Due::Device(alarm))
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.calendar.cancel(ticket);
    }

    fn quiet_until(&self, own: &[Ticket]) -> Time {
        self.calendar.next_time_except(own).map_or(self.horizon, |next| next.min(self.horizon))
    }

    #[inline(always)]
    fn chooser(&mut self) -> &mut Chooser {
        &mut self.chooser
    }

    #[inline(always)]
    fn started(&mut self, command: CommandId, behind: Option<CommandId>) {
        self.transitions.push_back(Transition::Start(command, behind.into()));
    }

    #[inline(always)]
    fn ended(&mut self, command: CommandId) {
        self.transitions.push_back(Transition::End(command));
    }

    fn wave_started(&mut self, wave: Wave) -> WaveId {
        self.recorder.wave(wave)
    }

    fn wave_prolonged(&mut self, wave: WaveId, end: Time) {
        self.recorder.prolong_wave(wave, end);
    }

    fn placed(&mut self, placed: Placed) {
        self.recorder.placed(placed);
    }
}
