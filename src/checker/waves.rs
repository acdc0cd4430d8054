//! How long each wave runs, and that a timed kernel's lateness has its causes.

use std::collections::BTreeMap;

use cmdsim_models::{CommandId, Interruption, Kernel, Load, Placed, Wave, WaveId};
use cmdsim_sim::{Duration, Time};

use super::{Checker, Invariant};
use crate::reference::timing::{group_time, is_timed, kernel_alone, waves};

impl Checker<'_> {
    /// Each wave runs for its kernel's time, and a command ends with its last wave.
    pub(super) fn wave_times(&mut self, mut placed: &[Placed]) {
        let (trace, units) = (self.trace, self.spec.units);
        let (mut last_ends, company) =
            (BTreeMap::<CommandId, Time>::new(), self.times_in_company());
        for (id, wave) in (0..).map(WaveId).zip(&trace.waves) {
            let (own, length) = (Placed::take_wave(&mut placed, id), self.length_of(wave));
            let (command, released) = (trace.at(wave.command), self.spin_end(wave));
            let was_stopped = command.was_stopped();
            let (least, most) = match self.kernel_of(wave) {
                _ if self.hangs(wave.command)
                    || wave.is_discarded
                    || was_stopped && wave.end == Time::MAX =>
                {
                    (Duration::ZERO, None)
                }
                Some(kernel) if is_timed(&kernel) => self.timed_length(&kernel, wave, &company),
                Some(Kernel { time, .. }) => {
                    let is_crowded =
                        units.crowd.is_some_and(|most| own.iter().any(|at| at.groups > most));
                    let time = time + units.crowd_delay.min(time).times(is_crowded.into());
                    (time, Some(time))
                }
                None => (length + Duration::from_ps(1), None),
            };
            // Groups that spin end with their event, or with the next whole nanosecond of their time, once they run.
            let waited_for = |end: Time| {
                wave.end == Time::MAX
                    || self.length_of(&Wave { start: end.min(wave.end), ..*wave })
                        < Duration::from_ns(1)
            };
            let is_right = length >= least
                && (most.is_none_or(|most| length <= most) || released.is_some_and(waited_for));
            let invariant = if was_stopped { Invariant::Preemption } else { Invariant::Stages };
            self.expect_of(command, is_right, invariant, "has a wave of the wrong length");
            let is_held = wave.is_discarded
                || wave.end > trace.end
                || released.is_none_or(|end| wave.end >= end);
            self.expect_of(
                command,
                is_held,
                Invariant::Stages,
                "gave up its room before its `until`",
            );
            let last = last_ends.entry(wave.command).or_default();
            *last = wave.end.max(*last);
        }
        for (id, last) in last_ends {
            let is_right = trace.at(id).finished().is_none_or(|end| end == last);
            self.expect_of(
                trace.at(id),
                is_right,
                Invariant::Stages,
                "did not end with its groups",
            );
        }
    }

    /// The least and the most. Only a kernel with a load can be slowed, and only in company or in a partition.
    fn timed_length(
        &self,
        kernel: &Kernel,
        wave: &Wave,
        company: &[(Time, Time)],
    ) -> (Duration, Option<Duration>) {
        let (command, usual) = (self.trace.at(wave.command), group_time(self.spec, kernel));
        let longest = kernel_alone(self.spec, kernel) - usual.times(waves(self.spec, kernel) - 1);
        let since = command.ready().unwrap_or_default();
        let had_company = company
            .get(company.partition_point(|span| span.1 < since))
            .is_some_and(|span| span.0 <= wave.end);
        let may_be_slowed =
            kernel.load != Load::NONE && (had_company || command.partition().is_some());
        (usual, (!may_be_slowed).then_some(longest))
    }

    /// The spans in which more than one kernel was at the units, or had only just left them.
    fn times_in_company(&self) -> Vec<(Time, Time)> {
        let stays = self.trace.commands().flat_map(|command| {
            let end = command.record().finished.or_never() + self.spec.units.turnaround;
            // Groups that take no time still hold their room within their instant, and so do those that an event ends.
            let spins = self.trace.sharing.spins.contains_key(&command.id());
            let instant = move |kernel| {
                Duration::from_ps((spins || group_time(self.spec, &kernel).is_zero()).into())
            };
            command
                .kernels()
                .filter_map(move |kernel| Some((command.ready()?, end + instant(kernel))))
        });
        let mut stays: Vec<(Time, Time)> = stays.collect();
        stays.sort_unstable();
        let (mut spans, mut reach) = (Vec::<(Time, Time)>::new(), None::<Time>);
        for (start, end) in stays {
            if let Some(reach) = reach.filter(|&reach| reach > start) {
                let known = spans.last().map_or(Time::ZERO, |span| span.1);
                spans.push((start, end.min(reach).max(known)));
            }
            reach = reach.max(Some(end));
        }
        spans
    }

    /// What a timed kernel is said to have lost is just what it took beyond its time.
    pub(super) fn slowdowns(&mut self) {
        for command in self.trace.commands() {
            let has_restarted = command.run_spans().iter().any(|span| {
                matches!(span.interruption, Some(Interruption::Preempted { lost: Some(_), .. }))
            });
            let has_spun = self
                .trace
                .sharing
                .spins
                .get(&command.id())
                .is_some_and(|spin| spin.since.is_some());
            let is_plain = !(self.hangs(command.id()) || has_restarted || has_spun);
            let mut kernels =
                command.kernels().filter(|_| is_plain).map(|kernel| self.confined(command, kernel));
            let only =
                kernels.next().filter(|kernel| is_timed(kernel) && command.kernels().count() == 1);
            if let Some((kernel, time)) =
                only.zip(command.finished().and(command.started()).map(|_| command.running_time()))
            {
                let lost: Duration = command.slowdowns().iter().map(|slowdown| slowdown.lost).sum();
                let adds_up = kernel_alone(self.spec, &kernel) + lost == time;
                self.expect_of(
                    command,
                    adds_up,
                    Invariant::Stages,
                    "has slowdowns that do not add up",
                );
            }
        }
    }
}
