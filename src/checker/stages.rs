//! One command's own times: its stages, its duration and its ticks.

use cmdsim_models::{Amount, Demand, Kernel, Load, Share};
use cmdsim_sim::{Duration, Time};

use super::{Checker, Invariant};
use crate::reference::unroll::Request;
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
        }
    }

    /// Each command is the one that the scenario asks for, and runs for its time.
    pub(super) fn durations(&mut self, requests: &[Request]) {
        let spec = self.spec;
        for (command, request) in self.trace.commands().zip(requests) {
            let is_as_asked = (command.kind(), command.queue_id()) == (request.kind, request.queue)
                && command.kernels().eq(request.kernels.iter().copied())
                && (request.is_marker() || command.priority() == request.priority);
            self.expect_of(
                command,
                is_as_asked,
                Invariant::Stages,
                "is not as the scenario has it",
            );
            let Some(duration) = command.duration().map(|_| command.running_time()) else {
                continue;
            };
            let is_undisturbed = command.partition().is_none()
                && command.run_spans().is_empty()
                && !self.trace.sharing.spins.contains_key(&command.id());
            let alone = request.time_alone(spec);
            let is_right = match (request.amount, &request.kernels[..]) {
                _ if command.status() == Status::Reset => Some(duration) == spec.watchdog,
                _ if request.exchange.is_some() => duration >= alone,
                (Some(Amount::Bytes(_)), _) if spec.link.duplex < Share::ALL => {
                    // A transfer's time is rounded each time the link changes speed.
                    let slack = alone.scaled(0.001) + Duration::from_ns(2);
                    let slowest = (alone + slack).scaled(1.0 / spec.link.duplex.fraction());
                    (alone - slack..=slowest).contains(&duration)
                }
                (_, [] | [Kernel { demand: Demand::Share(_), load: Load::NONE, .. }])
                    if is_undisturbed || request.kernels.is_empty() =>
                {
                    duration == alone
                }
                // The others may wait for room, be slowed or restart, so each of their waves is checked by itself.
                // A context switch cuts a turnaround short.
                _ => duration >= alone || command.was_stopped() && !spec.units.turnaround.is_zero(),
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
