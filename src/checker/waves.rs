//! How long each wave runs, and that a timed kernel's lateness has its causes.

use std::collections::BTreeMap;

use cmdsim_models::{CommandId, Kernel, Load, Placed, Wave, WaveId};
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
            let (own, length) = (Placed::take_wave(&mut placed, id), wave.end.since(wave.start));
            let is_right = match self.kernel_of(wave) {
                _ if self.hangs(wave.command) => true,
                Some(kernel) if is_timed(&kernel) => self.is_timed_length(&kernel, wave, &company),
                Some(Kernel { time, .. }) => {
                    let is_crowded =
                        units.crowd.is_some_and(|most| own.iter().any(|at| at.groups > most));
                    length == time + units.crowd_delay.min(time).times(is_crowded.into())
                }
                None => false,
            };
            self.expect_of(
                trace.at(wave.command),
                is_right,
                Invariant::Stages,
                "has a wave of the wrong length",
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

    /// Only a kernel with a load can be slowed, and only if it has waited for room or had company.
    fn is_timed_length(&self, kernel: &Kernel, wave: &Wave, company: &[(Time, Time)]) -> bool {
        let (command, usual) = (self.trace.at(wave.command), group_time(self.spec, kernel));
        let longest = kernel_alone(self.spec, kernel) - usual.times(waves(self.spec, kernel) - 1);
        let since = command.arrived().unwrap_or_default();
        let had_company = company
            .get(company.partition_point(|span| span.1 < since))
            .is_some_and(|span| span.0 <= wave.end);
        let length = wave.end.since(wave.start);
        length >= usual && (length <= longest || kernel.load != Load::NONE && had_company)
    }

    /// The spans in which more than one kernel was at the units, or had only just left them.
    fn times_in_company(&self) -> Vec<(Time, Time)> {
        let stays = self.trace.commands().flat_map(|command| {
            let end = command.record().finished.or_never() + self.spec.units.turnaround;
            // Groups that take no time still hold their room within their instant.
            let instant =
                |kernel| Duration::from_ps(group_time(self.spec, &kernel).is_zero().into());
            command
                .kernels()
                .filter_map(move |kernel| Some((command.arrived()?, end + instant(kernel))))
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
            let mut kernels = command.kernels().filter(|_| !self.hangs(command.id()));
            let only =
                kernels.next().filter(|kernel| is_timed(kernel) && command.kernels().count() == 1);
            if let Some((kernel, time)) = only.zip(command.duration()) {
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
