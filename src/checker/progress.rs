//! A run ends as it says, and stalls only when it must.

use cmdsim_sim::Time;

use super::{Checker, Invariant};
use crate::program::Injected;
use crate::trace::{Command, Outcome, Status};

impl Checker<'_> {
    pub(super) fn outcome(&mut self) {
        let trace = self.trace;
        let unfinished = || trace.commands().filter(|command| !command.status().is_done());
        let is_over = trace.threads.iter().all(|thread| thread.end.is_some())
            && unfinished().next().is_none();
        let any_failed = trace.commands().any(|command| command.status().is_failure());
        let is_right = match trace.outcome {
            Outcome::Finished => is_over && !any_failed,
            Outcome::Failed => is_over && any_failed,
            // Whatever was left undone needs a cause, which the other checks see to.
            Outcome::Stopped | Outcome::Deadlock => !is_over,
        };
        let is_reported = trace.deadlock.is_some() == (trace.outcome == Outcome::Deadlock);
        self.expect(is_right && is_reported, Invariant::Deadlock, || {
            format!("the run is wrongly called {}", trace.outcome)
        });
        let ends = || {
            trace
                .program
                .threads
                .iter()
                .zip(&trace.threads)
                .map(|(thread, log)| (thread.is_background, log.end.unwrap_or(Time::MAX)))
        };
        let last = ends().filter(|(is_background, _)| !is_background).map(|(_, end)| end).max();
        let outlast = ends().all(|(is_background, end)| !is_background || Some(end) >= last);
        self.expect(outlast, Invariant::HostTime, || {
            "a background loop ended before the other threads".to_owned()
        });
        for command in unfinished()
            .filter(|c| trace.outcome == Outcome::Deadlock && c.status() == Status::Started)
        {
            // One with groups left may be kept from finishing by another that hangs or spins.
            let is_held = trace.sharing.has_declined
                || unfinished()
                    .any(|other| self.hangs_for_ever(other) || self.spins_for_ever(other));
            self.expect_of(
                command,
                is_held,
                Invariant::Deadlock,
                "was still running at the deadlock",
            );
        }
    }

    fn spins_for_ever(&self, command: Command<'_>) -> bool {
        if let Some(meeting) = command.meeting() {
            return meeting.last.is_none() && command.started().is_some();
        }
        let spin = self.trace.sharing.spins.get(&command.id());
        spin.is_some_and(|spin| {
            spin.since.is_some() && spin.until.and_then(|event| self.trace.end_of(event)).is_none()
        })
    }

    fn hangs_for_ever(&self, command: Command<'_>) -> bool {
        let fault = self.trace.program.injected.get(&self.trace.instance(command.event()));
        command.status() == Status::Started
            && fault == Some(&Injected::Hang)
            && self.spec.watchdog.is_none()
    }
}
