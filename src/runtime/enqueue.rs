//! The host's side of an enqueue: what the call costs, and where it can block.

use cmdsim_models::spec::Flush;
use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::Duration;

use super::Runtime;
use super::thread::Action;
use super::wait::{Target, WaitPlan};
use crate::program::ThreadId;
use crate::program::command::CommandKind;
use crate::program::op::Enqueue;
use crate::trace::Event;
use crate::trace::tables::Owner;
use crate::trace::tables::{Activity, Blocked, Flusher};

impl Runtime<'_> {
    pub(super) fn call_cost(&self, kind: CommandKind) -> Duration {
        let calls = &self.trace.spec().calls;
        match kind {
            CommandKind::Kernel | CommandKind::Task => calls.kernel,
            CommandKind::Copy | CommandKind::Fill => calls.copy,
            CommandKind::Marker | CommandKind::Barrier => calls.marker,
            _ => calls.transfer,
        }
    }

    pub(super) fn plan_enqueue(&mut self, id: ThreadId, command: Enqueue) {
        let (spec, detail) = (self.trace.spec(), &self.trace.details[command.detail]);
        let (call_time, latency) =
            detail.replay.as_ref().map_or((None, None), |r| (r.call_time, r.latency));
        let cost = call_time.unwrap_or_else(|| {
            let each = |event: &Event| match event.owner() {
                Owner::Command(_) => spec.calls.dependency,
                Owner::User(_) => spec.calls.user_dependency,
            };
            self.call_cost(command.kind) + self.threads[id.index()].events.iter().map(each).sum()
        });
        // A command can start before its call returns.
        let before = latency.map_or(cost, |latency| latency.min(cost));
        let blocks =
            detail.blocking || spec.driver.blocking_transfers && command.kind.crosses_link();
        let has_backlog = spec.backlog.is_some() && self.window().is_none();

        // Last action first.
        let actions = &mut self.threads[id.index()].actions;
        if blocks || before < cost {
            actions.push(Action::Return);
        }
        if blocks {
            actions.push(Action::Begin(WaitPlan::new(Target::Made, Blocked::Enqueue)));
        }
        if before < cost {
            actions.push(Action::Spend(cost - before));
        }
        let is_plain = actions.is_empty() && !has_backlog && !spec.driver.waits_on_host;
        if is_plain && before.is_zero() {
            return self.enqueue_for(id, &command);
        }
        actions.push(Action::Enqueue(command));
        if is_plain {
            return self.spend(id, before);
        }
        if !before.is_zero() {
            actions.push(Action::Spend(before));
        }
        if has_backlog {
            actions.push(Action::Room(command.queue));
        }
        if spec.driver.waits_on_host {
            let target =
                if command.kind.is_marker() { Target::Flushed } else { Target::Prerequisites };
            actions.push(Action::Begin(WaitPlan::new(target, Blocked::Enqueue)));
        }
    }

    pub(super) fn enqueue_for(&mut self, id: ThreadId, command: &Enqueue) {
        let thread = &mut self.threads[id.index()];
        let (step, called, events) =
            (thread.step, thread.called, std::mem::take(&mut thread.events));
        let returns_later =
            matches!(thread.actions.last(), Some(Action::Spend(_) | Action::Begin(_)));
        if self.trace.program.size.has_timed_loops {
            self.trace.pass_of.push(thread.passes.last().copied());
        }
        let new = self.enqueue(step, command, called, &events);
        self.threads[id.index()].events = events;
        if !returns_later {
            self.trace.records[new].returned = self.now().into();
        }
        let instance = self.created(id, new.into());
        if let Some(lookahead) = &mut self.lookahead {
            lookahead.add(instance);
        }
        if self.flush_policy != Flush::OnDemand || self.draining.is_some() {
            let is_queued = self.queues[command.queue.index()].tail == Some(new);
            self.flush(command.queue, (!is_queued).then_some(Flusher::Thread(id)));
        }
    }

    pub(super) fn await_room(&mut self, id: ThreadId, queue: QueueId) {
        if self
            .trace
            .spec()
            .backlog
            .is_some_and(|most| self.queues[queue.index()].unfinished >= most)
        {
            self.watch_queue(id, queue);
            self.block(id, Action::Room(queue));
            // A driver with a full buffer has to flush it.
            return self.flush(queue, Some(Flusher::Thread(id)));
        }
        if let Some(since) = self.threads[id.index()].blocked_since.take() {
            let cause = self.queues[queue.index()].last_done.map(CommandId::into);
            self.add_span(id, since, self.now(), Activity::Blocked(Blocked::Backlog), cause);
        }
    }
}
