//! A failure reaches exactly its dependants.

use cmdsim_sim::Time;

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::program::Injected;
use crate::trace::{Command, State, Status, Why};

impl Checker<'_> {
    pub(super) fn failures(&mut self, prerequisites: &Prerequisites) {
        let trace = self.trace;
        let failed = trace
            .commands()
            .filter(|c| c.status().is_failure() && c.record().state != State::Refused);
        let mut losses = vec![Time::MAX; trace.program.context_count()];
        for command in failed.filter(|_| self.spec.driver.loses_context) {
            let lost = &mut losses[trace.program.context_on_gpu(command.queue_id()).index()];
            *lost = command.record().finished.or_never().min(*lost);
        }
        for command in trace.commands() {
            let lost = Some(losses[trace.program.context_on_gpu(command.queue_id()).index()])
                .filter(|&at| at < Time::MAX);
            // The enqueue took effect somewhere within its call, so a failure meanwhile may go either way.
            let (called, returned) = (command.queued(), command.record().returned.or_never());
            let (mut must, mut may) =
                (lost.is_some_and(|at| at < called), lost.is_some_and(|at| at <= returned));
            for &(event, why) in prerequisites.get(command.id()) {
                match (trace.status(event), why, trace.end_of(event)) {
                    (Status::Failed(_) | Status::Reset, Why::Listed, _) => {
                        (must, may) = (true, true)
                    }
                    (Status::Failed(_), _, Some(end)) => {
                        (must, may) = (must || end > returned, may || end >= called)
                    }
                    _ => {}
                }
            }
            if command.started().is_some() {
                self.expect_of(
                    command,
                    !must,
                    Invariant::Failures,
                    "ran although a prerequisite failed",
                );
                self.own_failure(command);
            } else if let Status::Failed(code) = command.status() {
                self.expect_of(
                    command,
                    may,
                    Invariant::Failures,
                    "failed although no prerequisite did",
                );
                let origin =
                    command.failure_origin().map(|origin| trace.status(origin).opencl_code());
                let inherits =
                    self.spec.driver.inherits_error && command.record().state != State::Refused;
                let is_right = origin.is_some_and(|origin| {
                    origin < 0 && code == if inherits { origin } else { -14 }
                });
                self.expect_of(
                    command,
                    is_right,
                    Invariant::Failures,
                    "has the wrong code or origin",
                );
            }
        }
    }

    fn own_failure(&mut self, command: Command<'_>) {
        let expected = match self.trace.program.injected.get(&self.trace.instance(command.event()))
        {
            _ if command.finished().is_none() => Status::Started,
            Some(Injected::Hang) => Status::Reset,
            Some(&Injected::Error(code)) => Status::Failed(code),
            None => Status::Finished,
        };
        self.expect_of(
            command,
            command.status() == expected,
            Invariant::Failures,
            "did not end as the scenario asks",
        );
    }
}
