//! The order that no wait list states: in-order queues, barriers and the legacy queue.

use std::collections::VecDeque;

use cmdsim_models::{CommandId, QueueId};
use foldhash::HashMap;

use super::Runtime;
use super::agenda::Due;
use crate::program::command::CommandKind;
use crate::program::op::Enqueue;
use crate::trace::tables::{State, Why};

/// What orders an out-of-order queue.
#[derive(Debug, Default)]
struct Fences {
    barrier: Option<CommandId>,
    /// Markers and barriers that wait for everything before them, oldest first.
    sweeps: VecDeque<CommandId>,
}

#[derive(Debug, Default)]
pub(super) struct Ordering {
    fences: HashMap<QueueId, Fences>,
    pub has_legacy: bool,
    last_legacy: Option<CommandId>,
    /// The commands of blocking queues since then.
    since_legacy: Vec<CommandId>,
}

impl Runtime<'_> {
    /// Puts a command at the end of its queue, behind all that it implicitly follows.
    #[inline]
    pub(super) fn take_turn(&mut self, id: CommandId, command: &Enqueue, list_is_empty: bool) {
        let previous = self.append(command.queue, id);
        if self.queues[command.queue.index()].in_order {
            self.follow(id, previous);
        } else {
            self.fence(id, command, list_is_empty);
        }
        if self.ordering.has_legacy {
            self.order_with_legacy(id, command.queue, previous);
        }
    }

    /// Returns the queue's previous tail.
    fn append(&mut self, queue: QueueId, id: CommandId) -> Option<CommandId> {
        let queue = &mut self.queues[queue.index()];
        let previous = queue.tail.replace(id);
        if let Some(previous) = previous {
            self.next[previous.index()] = Some(id).into();
        }
        for place in
            [&mut queue.oldest, &mut queue.unflushed, &mut queue.unsubmitted, &mut queue.unretired]
        {
            place.get_or_insert(id);
        }
        queue.unfinished += 1;
        previous
    }

    fn follow(&mut self, id: CommandId, previous: Option<CommandId>) {
        let Some(previous) = previous else { return };
        let state = self.trace.records[previous].state;
        if let Some(end) = self.trace.records[previous].finished.get() {
            return self.raise_bound(id, previous.into(), Why::Order, end);
        }
        self.await_order(id);
        if state == State::Started {
            self.plan_overlap(previous);
        }
    }

    fn await_order(&mut self, id: CommandId) {
        self.dependencies.flags[id.index()].awaits_order = true;
        self.dependencies.add_pending(id);
    }

    fn fence(&mut self, id: CommandId, command: &Enqueue, list_is_empty: bool) {
        let fences = self.ordering.fences.entry(command.queue).or_default();
        let barrier = fences.barrier;
        if command.kind == CommandKind::Barrier {
            fences.barrier = Some(id);
        }
        let is_oldest = self.queues[command.queue.index()].oldest == Some(id);
        if command.kind.is_marker() && list_is_empty && !is_oldest {
            fences.sweeps.push_back(id);
            self.await_order(id);
        }
        if let Some(barrier) = barrier {
            self.depend(id, barrier.into(), Why::Barrier);
        }
    }

    fn order_with_legacy(&mut self, id: CommandId, queue: QueueId, previous: Option<CommandId>) {
        let description = &self.trace.program[queue];
        if description.legacy {
            for earlier in std::mem::take(&mut self.ordering.since_legacy) {
                // In an in-order queue the last command stands for all.
                let state = &self.queues[self.trace.records[earlier].queue.index()];
                if !state.in_order || state.tail == Some(earlier) {
                    self.depend(id, earlier.into(), Why::Legacy);
                }
            }
            self.ordering.last_legacy = Some(id);
        } else if !description.non_blocking {
            let follows_one_that_waits =
                |legacy| self.queues[queue.index()].in_order && previous > Some(legacy);
            if let Some(legacy) = self.ordering.last_legacy.filter(|&l| !follows_one_that_waits(l))
            {
                self.depend(id, legacy.into(), Why::Legacy);
            }
            self.ordering.since_legacy.push(id);
        }
    }

    /// Tells the commands behind `done` in its queue that it has ended.
    pub(super) fn notify_queue(&mut self, done: CommandId, queue: QueueId) {
        let state = &self.queues[queue.index()];
        if state.in_order {
            return self.let_successor_overlap(done);
        }
        let oldest = state.oldest;
        let sweeps = &mut self.ordering.fences.entry(queue).or_default().sweeps;
        let covering = sweeps.get(sweeps.partition_point(|&sweep| sweep < done)).copied();
        let swept = sweeps.pop_front_if(|sweep| Some(*sweep) == oldest);
        // Later sweeps wait for this one in turn, so the failure reaches them through it.
        if let Some(sweep) = covering {
            self.inherit_failure(sweep, done.into(), Why::Order);
        }
        if let Some(sweep) = swept {
            self.dependencies.flags[sweep.index()].awaits_order = false;
            self.satisfy(sweep, done.into(), Why::Order);
        }
    }

    /// Stops the next command of an in-order queue from waiting for this one.
    pub(super) fn let_successor_overlap(&mut self, command: CommandId) {
        if let Some(next) = self.next[command.index()].get()
            && std::mem::take(&mut self.dependencies.flags[next.index()].awaits_order)
        {
            self.satisfy(next, command.into(), Why::Order);
        }
    }

    /// If the successor of a running command has a negative gap, lets it go that long before the end.
    pub(super) fn plan_overlap(&mut self, running: CommandId) {
        let Some(next) = self.next[running.index()].get() else { return };
        let overlap =
            self.trace.at(next).detail().replay.as_ref().and_then(|replay| replay.overlap);
        if let Some(overlap) = overlap
            && self.queues[self.trace.records[next].queue.index()].in_order
            && !self.injected.contains_key(&running)
        {
            let end =
                self.trace.records[running].started.or_never() + self.trace.at(running).solo_time();
            self.agenda.calendar.schedule((end - overlap).max(self.now()), Due::Overlap(running));
        }
    }
}
