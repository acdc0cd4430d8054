//! What is still to happen, later or at this instant.

use std::collections::VecDeque;

use cmdsim_models::{Alarm, CommandId, QueueId};
use cmdsim_sim::{Calendar, Chooser, Duration, LATEST_PS, Moment, Time};

use crate::interrupt;
use crate::program::ThreadId;
use crate::trace::Recorder;
use crate::trace::meetings::MeetingId;

/// An entry of the calendar.
#[derive(Clone, Copy, Debug)]
pub(super) enum Due {
    Device(Alarm),
    /// A command's latencies have passed.
    Release(CommandId),
    /// This command is near enough its end for a successor with a negative gap to start.
    NearEnd(CommandId),
    /// An exchange's latency has passed, or its bytes have arrived.
    Exchange(MeetingId),
    Wake(ThreadId),
    Timeout(ThreadId),
}

/// A change that takes effect at this instant, after those before it. A list of them stands in for
/// recursion, which a long chain of markers would overflow.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transition {
    /// It has started, which listeners and a successor with a negative gap have yet to hear.
    AfterStart(CommandId),
    End(CommandId),
    /// Its prerequisites have ended, and one of them failed.
    Cancel(CommandId),
    /// A command that this queue's next one was held for has entered its channel.
    ResumeSubmitting(QueueId),
}

#[derive(Clone, Debug)]
pub(super) struct Clock {
    pub calendar: Calendar<Due>,
    /// One sleeping thread and when it wakes, or `Time::MAX`. Most programs have no more, and theirs is
    /// the commonest event, so it is spared the calendar.
    pub sleeper: (Time, ThreadId),
    pub transitions: VecDeque<Transition>,
    /// Whether anything has to hear that a command has started.
    pub starts_matter: bool,
    pub horizon: Time,
    /// Each instant after this gets a closer look: those beyond the horizon, or all if the run can be interrupted.
    pub unchecked_until: Time,
    pub chooser: Chooser,
    pub recorder: Recorder,
}

impl Clock {
    pub fn new(chooser: Chooser, recorder: Recorder) -> Self {
        let (calendar, transitions) = Default::default();
        Self {
            calendar,
            // A steered run looks only at the calendar, so there the place counts as taken.
            sleeper: (
                if chooser.is_steered() { Duration::from_ps(LATEST_PS).into() } else { Time::MAX },
                ThreadId::MAIN,
            ),
            transitions,
            starts_matter: false,
            horizon: Duration::LIMIT.into(),
            unchecked_until: if interrupt::is_possible() {
                Time::ZERO
            } else {
                Duration::LIMIT.into()
            },
            chooser,
            recorder,
        }
    }

    #[inline(always)]
    pub fn advance_to(&mut self, time: Time) {
        self.calendar.advance_to(time);
        self.recorder.advance_to(time);
    }

    #[inline(always)]
    pub fn wake_at(&mut self, time: Moment, thread: ThreadId) {
        if self.sleeper.0 == Time::MAX {
            self.sleeper = (time.stowed(), thread);
        } else {
            self.wake_another_at(time, thread);
        }
    }

    #[inline(never)]
    fn wake_another_at(&mut self, time: Moment, thread: ThreadId) {
        self.calendar.schedule(time, Due::Wake(thread));
    }
}
