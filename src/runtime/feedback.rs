//! The device's way back to the runtime.

use cmdsim_models::{
    Alarm, CommandId, Gpus, Placed, RunSpan, Sink, Slowdown, Switch, Urgency, Wave, WaveId,
};
use cmdsim_sim::{Chooser, Moment, Ticket, Time};

use super::Runtime;
use super::clock::{Clock, Due};
use super::hints::PolicyHints;
use super::lifecycle::Commands;

pub(super) struct Feedback<'r> {
    pub clock: &'r mut Clock,
    pub commands: &'r mut Commands,
    hints: &'r Option<PolicyHints>,
}

impl Runtime<'_> {
    #[inline(always)]
    pub(super) fn device(&mut self) -> (&mut Gpus, Feedback<'_>) {
        (&mut self.gpus, Feedback::new(&mut self.clock, &mut self.commands, &self.hints))
    }
}

impl<'r> Feedback<'r> {
    #[inline(always)]
    pub fn new(
        clock: &'r mut Clock,
        commands: &'r mut Commands,
        hints: &'r Option<PolicyHints>,
    ) -> Self {
        Self { clock, commands, hints }
    }
}

impl Sink for Feedback<'_> {
    #[inline(always)]
    fn now(&self) -> Moment {
        self.clock.calendar.now()
    }

    #[inline(always)]
    fn schedule(&mut self, at: Moment, alarm: Alarm) -> Ticket {
        self.clock.calendar.schedule(at, Due::Device(alarm))
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.clock.calendar.cancel(ticket);
    }

    fn quiet_until(&self, own: &[Ticket]) -> Time {
        let next = self.clock.calendar.next_time_except(own).unwrap_or(Time::MAX);
        next.min(self.clock.sleeper.0).min(self.clock.horizon)
    }

    #[inline(always)]
    fn chooser(&mut self) -> &mut Chooser {
        &mut self.clock.chooser
    }

    fn urgency(&self, command: CommandId) -> Urgency {
        self.hints.as_ref().map(|hints| hints.of(command)).unwrap_or_default()
    }

    #[inline(always)]
    fn started(&mut self, command: CommandId, behind: Option<CommandId>) {
        self.start(command, behind);
    }

    fn wave_started(&mut self, wave: Wave) -> WaveId {
        self.clock.recorder.wave(wave)
    }

    fn wave_prolonged(&mut self, wave: WaveId, end: Time) {
        self.clock.recorder.prolong_wave(wave, end);
    }

    fn wave_discarded(&mut self, wave: WaveId) {
        self.clock.recorder.discard_wave(wave, self.now().recorded());
    }

    fn occupied(&mut self, command: CommandId, picoseconds: f64) {
        self.clock.recorder.sharing.occupied(self.commands[command].queue, picoseconds);
    }

    fn ran(&mut self, span: RunSpan) {
        self.clock.recorder.sharing.runs.push(span);
    }

    fn switched(&mut self, switch: Switch) {
        self.clock.recorder.sharing.switches.push(switch);
    }

    fn spun(&mut self, command: CommandId, start: Time) {
        self.clock.recorder.sharing.spins.entry(command).or_default().since = Some(start);
    }

    fn declined(&mut self) {
        self.clock.recorder.sharing.has_declined = true;
    }

    fn placed(&mut self, placed: Placed) {
        self.clock.recorder.placed(placed);
    }

    fn slowed(&mut self, command: CommandId, slowdown: Slowdown) {
        self.clock.recorder.slowed(command, slowdown);
    }
}
