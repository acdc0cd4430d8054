//! Liveness: every command goes as soon as it may, and a run stalls only when it must.

use cmdsim_models::spec::Flush;
use cmdsim_sim::Time;

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::program::Injected;
use crate::trace::tables::{Activity, Blocked, State};
use crate::trace::{Command, Outcome, Status};

impl Checker<'_> {
    /// From its flush and its prerequisites' ends, only latency and its channel may hold a command.
    pub(super) fn releases(&mut self, prerequisites: &Prerequisites) {
        let (trace, latency) = (self.trace, self.spec.latency);
        for command in trace.commands().filter(|command| command.record().state != State::Refused) {
            let (record, replay) = (command.record(), command.detail().replay());
            let ends = prerequisites
                .get(command.id())
                .iter()
                .map(|&(event, _)| trace.end_of(event).unwrap_or(Time::MAX));
            let ready = ends.max().unwrap_or_default();
            if command.started().is_none() && command.status().is_done() {
                let is_prompt = record.finished.or_never() <= ready.max(record.returned.or_never());
                self.expect_of(command, is_prompt, Invariant::Failures, "failed late");
                continue;
            }
            if trace.flush_policy() == Flush::Eager && !self.spec.driver.parks_commands {
                let is_eager = record.flushed.or_never() <= record.returned.or_never();
                self.expect_of(
                    command,
                    is_eager,
                    Invariant::NoIdling,
                    "was not flushed by its enqueue",
                );
            }
            let launch =
                replay.latency.unwrap_or(latency.kernel.max(latency.transfer).max(latency.marker));
            let gap = replay.gap.unwrap_or(
                (latency.gap
                    + latency.cross_queue
                    + latency.scan.times(self.spec.channels.unwrap_or(0).into()))
                .max(latency.handover)
                .max(latency.signal),
            );
            let latest = (record.flushed.or_never() + launch)
                .max(ready + gap)
                .max(replay.not_before.unwrap_or_default());
            let is_released = record.is_released && record.released <= latest;
            let is_due = ready != Time::MAX
                && command.flushed().is_some()
                && (latest <= trace.end || trace.outcome != Outcome::Stopped);
            self.expect_of(
                command,
                is_released || !is_due,
                Invariant::NoIdling,
                "was held back though flushed and ready",
            );
            self.channel(command);
        }
    }

    fn channel(&mut self, command: Command<'_>) {
        let trace = self.trace;
        if let Some(stall) = trace.stalls.get(&command.id()) {
            let (ahead, count) =
                (&trace.records[stall.behind], self.spec.channels.unwrap_or(u32::MAX));
            let stays = self.spec.serial_channels && !ahead.kind.is_marker();
            let left = if ahead.is_released && !stays {
                ahead.released
            } else {
                ahead.finished.or_never()
            };
            let shares = self.spec.serial_channels
                || ahead.queue.0 % count == command.record().queue.0 % count;
            let is_real = shares && left == stall.until;
            self.expect_of(
                command,
                is_real,
                Invariant::NoIdling,
                "was held in its channel by nothing",
            );
        }
        if command.kind().is_marker() {
            self.expect_of(
                command,
                command.finished() == command.arrived(),
                Invariant::NoIdling,
                "did not end on arrival",
            );
        }
    }

    pub(super) fn outcome(&mut self) {
        let trace = self.trace;
        let unfinished = || trace.commands().filter(|command| !command.status().is_done());
        let is_over = trace.threads.iter().all(|thread| thread.end.is_some())
            && unfinished().next().is_none();
        let any_failed = trace.commands().any(|command| command.status().opencl_code() < 0);
        let is_right = match trace.outcome {
            Outcome::Finished => is_over && !any_failed,
            Outcome::Failed => is_over && any_failed,
            Outcome::Stopped => !is_over,
            Outcome::Deadlock => !is_over && self.has_cause_to_stall(),
        };
        let is_reported = trace.deadlock.is_some() == (trace.outcome == Outcome::Deadlock);
        self.expect(is_right && is_reported, Invariant::Deadlock, || {
            format!("the run is wrongly called {}", trace.outcome)
        });
        for command in unfinished()
            .filter(|c| trace.outcome == Outcome::Deadlock && c.status() == Status::Started)
        {
            // One with groups left may be kept from finishing by another that hangs.
            let is_held = self.hangs_for_ever(command)
                || unfinished().any(|other| self.hangs_for_ever(other));
            self.expect_of(
                command,
                is_held,
                Invariant::Deadlock,
                "was still running at the deadlock",
            );
        }
    }

    fn hangs_for_ever(&self, command: Command<'_>) -> bool {
        let fault = self.trace.program.faults.get(&self.trace.instance(command.event()));
        command.status() == Status::Started
            && fault == Some(&Injected::Hang)
            && self.spec.watchdog.is_none()
    }

    /// Wait lists alone cannot form a cycle, so every deadlock has one of these at its root.
    fn has_cause_to_stall(&self) -> bool {
        let trace = self.trace;
        let blocked = || trace.threads.iter().filter(|thread| thread.end.is_none());
        let is_unflushed = |command: Command<'_>| command.status() == Status::Queued;
        let awaits_thread = blocked().any(|thread| {
            thread.spans.last().is_none_or(|span| span.end < trace.end || span.cause.is_some() || !matches!(span.activity, Activity::Blocked(call) if call != Blocked::Handover))
        });
        trace.users.iter().any(|user| user.signal.is_none())
            || trace.commands().any(|command| self.hangs_for_ever(command))
            || blocked().next().is_some() && trace.commands().any(is_unflushed)
            || awaits_thread
                && trace
                    .program
                    .sites
                    .iter()
                    .any(|site| site.thread != crate::program::ThreadId::MAIN)
    }
}
