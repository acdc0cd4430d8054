//! From a command's flush and its prerequisites' ends to its arrival at an engine: only the device's
//! latencies and its channel may hold it, and they must.

use cmdsim_models::spec::Flush;
use cmdsim_models::{ContextId, QueueId};
use cmdsim_sim::Time;

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::reference::unroll::Request;
use crate::trace::{Command, Event, State, Why};

impl Checker<'_> {
    pub(super) fn releases(&mut self, prerequisites: &Prerequisites, requests: &[Request]) {
        let trace = self.trace;
        let is_eager = trace.flush_policy() == Flush::Eager && !self.spec.driver.parks_commands;
        for command in trace.commands().filter(|command| command.record().state != State::Refused) {
            let (record, before) = (command.record(), prerequisites.get(command.id()));
            if command.started().is_none() && command.status().is_done() {
                let ready =
                    before.iter().map(|&(event, _)| self.end(event)).max().unwrap_or_default();
                let is_prompt = record.finished.or_never() <= ready.max(record.returned.or_never());
                self.expect_of(command, is_prompt, Invariant::Failures, "failed late");
                continue;
            }
            let is_flushed = !is_eager || record.flushed.or_never() <= record.returned.or_never();
            self.expect_of(
                command,
                is_flushed,
                Invariant::NoIdling,
                "was not flushed by its enqueue",
            );
            self.release(command, before, requests);
            self.stall(command);
        }
    }

    fn end(&self, event: Event) -> Time {
        self.trace.end_of(event).unwrap_or(Time::MAX)
    }

    fn release(&mut self, command: Command<'_>, before: &[(Event, Why)], requests: &[Request]) {
        let (trace, spec, record) = (self.trace, self.spec, command.record());
        let request = &requests[command.id().index()];
        let launched = record.flushed.or_never() + request.launch_latency(spec);
        let mut earliest = launched.max(request.replay.not_before.unwrap_or_default());
        let mut latest = earliest;
        for &(event, why) in before {
            let other = event.command().map(|id| &requests[id.index()]);
            let after_gap =
                |channels: u32| self.end(event) + request.gap(spec, other, channels as usize);
            // What follows a whole queue has a gap after only some of it.
            let is_binding = match why {
                Why::Order => trace.is_in_order(record.queue) && request.replay.overlap.is_none(),
                why => why != Why::Legacy,
            };
            if is_binding {
                earliest = earliest.max(after_gap(0));
            }
            latest = latest.max(after_gap(spec.channels.unwrap_or(0)));
        }
        let released = record.released.get();
        self.expect_of(
            command,
            released.is_none_or(|released| released >= earliest),
            Invariant::Latency,
            &format!("went before the {earliest:?} that its latency and gaps allow"),
        );
        self.expect_of(
            command,
            released.map_or(latest > self.horizon(), |released| released <= latest),
            Invariant::NoIdling,
            "was held back though flushed and ready",
        );
    }

    /// Each context deals its own channels out to its queues.
    fn channel_of(&self, command: Command<'_>, count: u32) -> (ContextId, u32) {
        let (program, own) = (&self.trace.program, command.queue_id());
        let context = program.context_on_gpu(own);
        let earlier = match program.context_count() {
            1 => own.index(),
            _ => (0..own.0)
                .filter(|&other| program.context_on_gpu(QueueId(other)) == context)
                .count(),
        };
        (context, earlier as u32 % count)
    }

    /// A stall has a cause, and a marker ends as it leaves its channel.
    fn stall(&mut self, command: Command<'_>) {
        let trace = self.trace;
        if let Some(stall) = trace.stalls.get(&command.id()) {
            let (ahead, count) = (trace.at(stall.behind), self.spec.channels.unwrap_or(u32::MAX));
            let stays = self.spec.serial_channels && !ahead.kind().is_marker();
            let left = match ahead.record() {
                record if record.released.get().is_some() && !stays => record.released.or_never(),
                record => record.finished.or_never(),
            };
            let [theirs, own] = [ahead, command].map(|one| self.channel_of(one, count));
            let shares = theirs == own || self.spec.serial_channels && theirs.0 == own.0;
            let is_real = shares && left == stall.until;
            self.expect_of(
                command,
                is_real,
                Invariant::NoIdling,
                "was held in its channel by nothing",
            );
        }
        let is_prompt = !command.kind().is_marker() || command.finished() == command.ready();
        self.expect_of(command, is_prompt, Invariant::NoIdling, "did not end on arrival");
    }

    /// Nothing leaves a channel before what entered it earlier.
    pub(super) fn channel_order(&mut self, prerequisites: &Prerequisites) {
        let trace = self.trace;
        let Some(count) = self.spec.channels.filter(|_| !self.spec.serial_channels) else { return };
        let (mut entries, mut entered) = (Vec::<Time>::new(), Vec::new());
        for command in trace.commands() {
            // In order, a command follows its prerequisites in; out of order, it enters once they have ended.
            let awaited =
                prerequisites.get(command.id()).iter().map(|&(event, _)| match event.command() {
                    _ if !trace.is_in_order(command.queue_id()) => self.end(event),
                    Some(id) => entries[id.index()].min(self.end(event)),
                    None => Time::ZERO,
                });
            let entry = awaited.fold(command.record().flushed.or_never(), Time::max);
            entries.push(entry);
            // One that fails without running may never enter, and may let those behind it in early.
            let is_sure = trace.failures.is_empty() && command.record().state != State::Queued;
            let is_on_channel = command.is_kernel() || command.kind().is_marker();
            if is_sure && is_on_channel && !trace.program[command.queue_id()].is_branch {
                let left = command.ready().unwrap_or(Time::MAX);
                entered.push((self.channel_of(command, count), entry, left, command.id()));
            }
        }
        entered.sort_unstable();
        for pair in entered.windows(2) {
            let [(channel, _, ahead_left, _), (own_channel, _, left, id)] = *pair else { continue };
            let is_in_turn = channel != own_channel || left >= ahead_left;
            self.expect_of(
                trace.at(id),
                is_in_turn,
                Invariant::Capacity,
                "overtook in its channel",
            );
        }
    }
}
