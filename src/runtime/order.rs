//! The order that no wait list states: in-order queues, barriers and the legacy queue.

use std::collections::VecDeque;

use cmdsim_models::{CommandId, QueueId};

use super::Runtime;
use super::clock::Due;
use super::enqueue::Newcomer;
use super::lifecycle::Life;
use crate::plan::LegacyRole;
use crate::program::command::{CommandKind, Descriptor, DescriptorId};
use crate::trace::Why;

/// What orders an out-of-order queue.
#[derive(Clone, Debug, Default)]
pub(super) struct Fences {
    pub barrier: Option<CommandId>,
    /// Markers and barriers that wait for everything before them, oldest first.
    pub waiting_for_all: VecDeque<CommandId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct LegacyOrder {
    pub last: Option<CommandId>,
    /// The commands of blocking queues since then.
    pub since: Vec<CommandId>,
}

impl Newcomer {
    #[inline(always)]
    fn await_queue(&mut self) {
        self.blockers.include_queue = true;
        self.blockers.count += 1;
    }
}

impl Runtime<'_> {
    /// In an in-order queue, a command waits for the one before it.
    #[inline(always)]
    pub(super) fn follow(&mut self, new: &mut Newcomer, previous: CommandId) {
        if let Some(end) = self.commands[previous].life.end() {
            return self.hold_newcomer(new, previous.into(), Why::Order, end);
        }
        new.await_queue();
        if self.plan.has_overlaps {
            self.schedule_near_end(previous, new.descriptor);
        }
    }

    /// Stops the next command of an in-order queue from waiting for `previous`, if it still does.
    #[inline(always)]
    pub(super) fn satisfy_successor(&mut self, next: CommandId, previous: CommandId) {
        if let Some(blockers) = self.commands[next].life.blockers_mut()
            && std::mem::take(&mut blockers.include_queue)
        {
            self.satisfy(next, previous.into(), Why::Order);
        }
    }

    /// For a command that has just started, whose successor may have a negative gap.
    #[inline(never)]
    pub(super) fn schedule_early_successor(&mut self, running: CommandId) {
        let command = self.commands[running];
        if let Some(next) = command.next.get().filter(|_| self.plan.queue(command.queue).in_order) {
            self.schedule_near_end(running, self.commands[next].descriptor);
        }
    }

    #[inline(never)]
    fn schedule_near_end(&mut self, id: CommandId, successor: DescriptorId) {
        let overlap = self.plan.costs(self.plan.descriptor(successor)).overlap;
        // If it has yet to start, it is looked at again then.
        self.clock.starts_matter |= overlap.is_some();
        let descriptor = self.descriptor(id);
        if let (Life::Running(since), Some(overlap), None) =
            (self.commands[id].life, overlap, self.plan.attributes(descriptor).fault)
        {
            let end = since + self.plan.work(descriptor).solo_time(&self.plan.spec);
            self.clock.calendar.schedule((end - overlap).max(self.now()), Due::NearEnd(id));
        }
    }

    #[inline(never)]
    pub(super) fn let_successor_start_early(&mut self, id: CommandId) {
        if let Some(next) = self.commands[id].next.get() {
            self.satisfy_successor(next, id);
        }
    }

    /// In an out-of-order queue, a command waits for the last barrier, and a marker without a wait list
    /// for everything before it.
    #[inline(never)]
    pub(super) fn obey_fences(&mut self, new: &mut Newcomer, list_is_empty: bool) {
        let Descriptor { kind, queue, .. } = *self.plan.descriptor(new.descriptor);
        let fences = self.fences.entry(queue).or_default();
        let barrier = fences.barrier;
        if kind == CommandKind::Barrier {
            fences.barrier = Some(new.id);
        }
        if kind.is_marker() && list_is_empty && self.queues[queue.index()].oldest != new.id.into() {
            fences.waiting_for_all.push_back(new.id);
            new.await_queue();
        }
        if let Some(barrier) = barrier {
            self.depend(new, barrier.into(), Why::Barrier);
        }
    }

    /// Tells the markers of an out-of-order queue that a command before them has ended.
    #[inline(never)]
    pub(super) fn tell_fences(&mut self, ended: CommandId, queue: QueueId) {
        let oldest = self.queues[queue.index()].oldest.get();
        let markers = &mut self.fences.entry(queue).or_default().waiting_for_all;
        let next = markers.get(markers.partition_point(|&marker| marker < ended)).copied();
        let satisfied = markers.pop_front_if(|marker| Some(*marker) == oldest);
        // Later markers wait for this one in turn, so the failure reaches them through it.
        if let Some(marker) = next {
            self.inherit_failure(marker, ended.into(), Why::Order);
        }
        if let Some(marker) = satisfied {
            self.satisfy_successor(marker, ended);
        }
    }

    /// The legacy queue waits for every blocking queue, and they for it.
    #[inline(never)]
    pub(super) fn obey_legacy_order(&mut self, new: &mut Newcomer, previous: Option<CommandId>) {
        let queue = *self.plan.queue(self.plan.descriptor(new.descriptor).queue);
        let order = &mut self.contexts[queue.context.index()].legacy;
        if queue.legacy == LegacyRole::Blocking {
            order.since.push(new.id);
            // In an in-order queue, a command that already waits for it holds back those behind.
            if let Some(legacy) =
                order.last.filter(|&last| !queue.in_order || previous <= Some(last))
            {
                self.depend(new, legacy.into(), Why::Legacy);
            }
            return;
        }
        order.last = Some(new.id);
        for earlier in std::mem::take(&mut order.since) {
            // In an in-order queue the last command stands for all.
            let queue = self.commands[earlier].queue;
            if !self.queues[queue.index()].plan.in_order
                || self.queues[queue.index()].tail == earlier.into()
            {
                self.depend(new, earlier.into(), Why::Legacy);
            }
        }
    }
}
