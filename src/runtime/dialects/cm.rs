//! Intel CM's window: only so many commands of a queue are in flight, and only host calls refill it.

use std::collections::BTreeSet;

use cmdsim_models::{CommandId, QueueId};

use cmdsim_sim::Moment;

use crate::program::ThreadId;
use crate::runtime::Runtime;
use crate::trace::tables::{Blocked, Flusher};

impl Runtime<'_> {
    pub fn oldest_unretired(&self, queue: QueueId) -> Option<CommandId> {
        self.queues[queue.index()].unretired.get()
    }

    pub(in crate::runtime) fn is_window_full(&self, queue: QueueId) -> bool {
        self.plan.window().is_some_and(|size| self.queues[queue.index()].in_flight >= size)
    }

    /// Every flush first retires what has ended.
    pub(in crate::runtime) fn free_window(&mut self, queue: QueueId) {
        if self.plan.window().is_some() {
            self.retire(queue, None);
        }
    }

    /// A waiting thread refills the windows that it needs until its commands have been flushed, and in a
    /// `Finish` or a poll until they have ended. Says whether any is still with the host.
    pub(in crate::runtime) fn refill_while_waiting(
        &mut self,
        id: ThreadId,
        advanced: &[QueueId],
    ) -> bool {
        if self.plan.window().is_none() {
            return false;
        }
        let wait = &mut self.host[id].wait;
        let refills_to_the_end = matches!(wait.call, Blocked::Finish | Blocked::Poll);
        // Those two have no timeout, so they may pass over the windows that have not moved.
        let positions: BTreeSet<usize> =
            if std::mem::replace(&mut wait.has_refilled, true) && refills_to_the_end {
                advanced
                    .iter()
                    .filter_map(|queue| wait.needs.binary_search_by_key(queue, |need| need.0).ok())
                    .collect()
            } else {
                (0..wait.needs.len()).collect()
            };
        let mut any_is_queued = false;
        for position in positions {
            let (queue, last) = self.host[id].wait.needs[position];
            if refills_to_the_end || self.commands[last].life.is_with_the_host() {
                self.refill(id, queue);
            }
            let is_queued = self.commands[last].life.is_with_the_host();
            if refills_to_the_end || is_queued {
                self.watch_queue(id, queue);
            }
            any_is_queued |= is_queued;
        }
        any_is_queued
    }

    /// A flush by a waiting thread, which the end of one of the queue's commands may have woken.
    pub(in crate::runtime) fn refill(&mut self, id: ThreadId, queue: QueueId) {
        let just_ended = self.queues[queue.index()].last_ended.get();
        let just_ended = just_ended
            .filter(|&c| self.commands[c].life.end().map(Moment::key) == Some(self.now().key()));
        self.flush_queue(queue, Some(just_ended.map_or(Flusher::Thread(id), Flusher::Retired)));
    }

    /// A wait refills those windows once more as it returns.
    pub(in crate::runtime) fn refill_after_waiting(&mut self, id: ThreadId) {
        for position in 0..self.plan.window().map_or(0, |_| self.host[id].wait.needs.len()) {
            self.flush_queue(self.host[id].wait.needs[position].0, Some(Flusher::Thread(id)));
        }
    }
}
