//! One command's own times: its stages, its length and its ticks.

use cmdsim_models::{Demand, Share};
use cmdsim_sim::Time;

use super::{Checker, Invariant};
use crate::trace::Status;

impl Checker<'_> {
    pub(super) fn stages(&mut self) {
        for command in self.trace.commands() {
            let times =
                [command.flushed(), command.started(), command.finished(), command.completed()];
            let in_order =
                std::iter::once(command.queued()).chain(times.into_iter().flatten()).is_sorted();
            self.expect_of(command, in_order, Invariant::Stages, "has its stages out of order");
            let agrees = match (command.status(), times.map(|time| time.is_some())) {
                (Status::Queued, stages) => stages == [false; 4],
                (Status::Flushed, stages) => stages == [true, false, false, false],
                (Status::Started, stages) => stages == [true, true, false, false],
                (Status::Finished | Status::Reset, [flushed, started, ended, _]) => {
                    flushed && started && ended
                }
                (Status::Failed(_), [flushed, started, ended, _]) => ended && (flushed || !started),
            };
            self.expect_of(command, agrees, Invariant::Stages, "has times that its status denies");
            let Some(duration) = command.duration() else { continue };
            let is_rigid = command.bytes().is_none()
                && command.kernels().count() <= 1
                && command.kernels().all(|kernel| matches!(kernel.demand, Demand::Share(_)));
            let is_right = match command.status() {
                Status::Reset => Some(duration) == self.spec.watchdog,
                _ if is_rigid
                    || command.bytes().is_some() && self.spec.link.duplex == Share::ALL =>
                {
                    duration == command.solo_time()
                }
                // A transfer's time is rounded each time the link changes speed.
                _ => duration.as_ns() + 2 >= command.solo_time().as_ns(),
            };
            self.expect_of(command, is_right, Invariant::Stages, "did not run for its time");
        }
    }

    pub(super) fn ticks(&mut self) {
        let counter = self.spec.counter;
        let elapsed = |time: Time| {
            u128::from(time.elapsed().as_ps()) * u128::from(counter.frequency) / 10u128.pow(12)
        };
        let shown =
            |time: Time| (elapsed(time) + u128::from(counter.start)) & ((1 << counter.bits) - 1);
        for command in self.trace.commands() {
            let expected = command.started().zip(command.finished());
            let expected = expected.map(|(start, end)| {
                [shown(start), shown(end), elapsed(end).wrapping_sub(elapsed(start))]
            });
            let reported =
                expected.filter(|[.., span]| span >> 127 == 0).and_then(|_| command.ticks());
            let reported =
                reported.map(|ticks| [ticks.start, ticks.end, ticks.duration].map(u128::from));
            self.expect_of(
                command,
                reported == expected,
                Invariant::Ticks,
                "has ticks that disagree with its times",
            );
        }
    }
}
