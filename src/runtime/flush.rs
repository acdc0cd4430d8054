//! A queue's commands on their way to the device and back: flushing those that the host still holds,
//! submitting them to channels in order, and retiring those that have ended.

use cmdsim_models::{CommandId, QueueId};

use super::Runtime;
use super::clock::Transition;
use super::lifecycle::{CommandState, Ending, Life};
use crate::program::ThreadId;
use crate::trace::Event;
use crate::trace::tables::{FlushRecord, Flusher};

/// The latest `Flush()` of all queues.
#[derive(Clone, Debug, Default)]
pub(super) struct LastFlush {
    /// How many commands had been enqueued.
    next_command: usize,
    /// The queues that it left with commands to flush, or under a window to retire.
    pending: Vec<QueueId>,
}

impl Runtime<'_> {
    /// A queue's commands that have not ended.
    pub fn unfinished(&self, queue: QueueId) -> impl Iterator<Item = CommandId> {
        let oldest = self.queues[queue.index()].oldest.get();
        let rest = std::iter::successors(oldest, |&command| self.commands[command].next.get());
        rest.filter(|&command| !self.commands[command].life.has_ended())
    }

    /// Hands over all that a queue holds, or as much as its window allows.
    ///
    /// `by` is `None` when this is part of enqueuing the queue's last command.
    pub(super) fn flush_queue(&mut self, queue: QueueId, by: Option<Flusher>) {
        self.flush_one_queue(queue, by);
        if let Some(partner) = self.plan.queue(queue).partner
            && let Some(by) = by.or_else(|| self.enqueuer(queue))
        {
            self.flush_one_queue(partner, Some(by));
        }
    }

    /// `Flush()`, which passes over the queues that have nothing to flush or retire.
    pub(super) fn flush_all(&mut self, thread: ThreadId) {
        let LastFlush { next_command, pending } = std::mem::take(&mut self.last_flush);
        let mut queues = self.queues_used_since(next_command, pending);
        queues.iter().for_each(|&queue| self.flush_queue(queue, Some(Flusher::Thread(thread))));
        queues.retain(|queue| {
            let state = &self.queues[queue.index()];
            !(if self.plan.window().is_some() { state.unretired } else { state.unflushed })
                .is_none()
        });
        self.last_flush =
            LastFlush { next_command: self.commands.next_id().index(), pending: queues };
    }

    /// A waiting thread also flushes the queues that the program has every wait flush. After the first time,
    /// only those with a new command or in `advanced` can have anything to do.
    pub(super) fn flush_shared_queues(&mut self, thread: ThreadId, advanced: &[QueueId]) {
        if self.plan.flushed_by_every_wait.is_empty() {
            return;
        }
        let mut queues =
            match self.host[thread].shared_flush.replace(self.commands.next_id().index()) {
                Some(first) => self.queues_used_since(first, advanced.to_vec()),
                None => self.all_queues().collect(),
            };
        queues.retain(|queue| self.plan.flushed_by_every_wait.binary_search(queue).is_ok());
        for queue in queues {
            self.refill(thread, queue);
            self.watch_queue(thread, queue);
        }
    }

    pub(super) fn all_queues(&self) -> impl Iterator<Item = QueueId> + use<> {
        (0..self.queues.len() as u32).map(QueueId)
    }

    /// In order, and with their partners: `queues`, and at least those of the commands from this position on.
    pub(super) fn queues_used_since(&self, first: usize, mut queues: Vec<QueueId>) -> Vec<QueueId> {
        let commands = first..self.commands.next_id().index();
        if commands.len() >= self.queues.len() {
            return self.all_queues().collect();
        }
        queues.extend(commands.map(|id| self.commands[CommandId(id as u32)].queue));
        let partners: Vec<_> =
            queues.iter().filter_map(|&queue| self.plan.queue(queue).partner).collect();
        queues.extend(partners);
        queues.sort_unstable();
        queues.dedup();
        queues
    }

    fn flush_one_queue(&mut self, queue: QueueId, by: Option<Flusher>) {
        let state = &mut self.queues[queue.index()];
        state.demanded = state.tail;
        if self.flush_demanded(queue, by)
            && let Some(by) = by.or_else(|| self.enqueuer(queue))
        {
            self.unpark(by);
        }
    }

    fn enqueuer(&self, queue: QueueId) -> Option<Flusher> {
        let tail = self.queues[queue.index()].tail.get()?;
        Some(Flusher::Thread(self.plan.program[self.descriptor(tail).step].thread))
    }

    /// Flushes, in order, what the host has asked for and the driver allows. Says whether any command moved.
    pub(super) fn flush_demanded(&mut self, queue: QueueId, by: Option<Flusher>) -> bool {
        self.free_window(queue);
        let (mut moved, mut is_recorded) = (false, false);
        while let state = &self.queues[queue.index()]
            && let Some(id) = state.unflushed.get().filter(|&id| Some(id) <= state.demanded.get())
        {
            let is_own_enqueue = by.is_none() && state.tail == id.into();
            // One that failed before its flush is passed over.
            if self.commands[id].life.is_with_the_host() {
                if self.is_window_full(queue) || self.park_if_needed(id, queue) {
                    break;
                }
                if !is_own_enqueue
                    && !std::mem::replace(&mut is_recorded, true)
                    && let Some(by) = by.or_else(|| self.enqueuer(queue))
                {
                    self.clock.recorder.flush(FlushRecord { at: self.now().recorded(), queue, by });
                }
                self.flush(id, queue, self.plan.costs(self.descriptor(id)).launch);
                if !self.queues[queue.index()].plan.in_order {
                    self.release_if_ready(id);
                }
            }
            self.queues[queue.index()].unflushed = self.commands[id].next;
            moved = true;
        }
        if moved && self.queues[queue.index()].plan.in_order {
            self.submit_in_order(queue);
        }
        moved
    }

    /// Submits an in-order queue's flushed commands, each only after all that it waits for.
    ///
    /// Otherwise a command could come to stand in a channel ahead of its own prerequisite.
    #[inline(never)]
    pub(super) fn submit_in_order(&mut self, queue: QueueId) {
        while let state = &self.queues[queue.index()]
            && let Some(id) =
                state.unsubmitted.get().filter(|_| state.unsubmitted != state.unflushed)
        {
            if let Life::Flushed(blockers) = self.commands[id].life {
                if self.plan.spec.channels.is_some()
                    && blockers.count > u32::from(blockers.include_queue)
                    && let Some(missing) = self.unsubmitted_prerequisite(id)
                {
                    let queues = self.held_for.entry(missing).or_default();
                    return queues.extend((queues.last() != Some(&queue)).then_some(queue));
                }
                self.submit(id);
                self.release_if_ready(id);
            }
            self.queues[queue.index()].unsubmitted = self.commands[id].next;
        }
    }

    fn unsubmitted_prerequisite(&self, id: CommandId) -> Option<CommandId> {
        let mut commands = self.prerequisites(id).filter_map(|edge| edge.from.command());
        commands
            .find(|&other| matches!(self.commands[other].life, Life::Queued(_) | Life::Flushed(_)))
    }

    pub(super) fn stop_holding_for(&mut self, id: CommandId) {
        if !self.held_for.is_empty()
            && let Some(queues) = self.held_for.remove(&id)
        {
            self.clock.transitions.extend(queues.into_iter().map(Transition::ResumeSubmitting));
        }
    }

    /// Retires from every queue, a stretch of commands at a time. Their commands lie interleaved, so one
    /// queue after another would fetch them all from memory once for each.
    pub(super) fn retire_all(&mut self) {
        let stretch = 2_048.max(64 * self.queues.len());
        for first in (0..self.commands.next_id().index()).step_by(stretch) {
            let last = CommandId((first + stretch - 1) as u32);
            for queue in self.all_queues() {
                self.retire(queue, Some(last));
            }
        }
    }

    /// The host learns of a queue's oldest commands that have ended, up to `last`.
    pub(super) fn retire(&mut self, queue: QueueId, last: Option<CommandId>) {
        let state = &mut self.queues[queue.index()];
        while let Some(id) = state.unretired.get().filter(|&id| last.is_none_or(|last| id <= last))
            && let Life::Ended(_, ending) = self.commands[id].life
        {
            self.clock.recorder.completed(id);
            state.in_flight -= u32::from(ending != Ending::Cancelled { was_flushed: false });
            state.unretired = self.commands[id].next;
        }
    }

    /// The host has seen that this event has ended. Under a window only retirement counts.
    #[inline(always)]
    pub fn learn_of(&mut self, event: Event) {
        let Some(id) = event.command().filter(|_| self.plan.window().is_none()) else { return };
        let CommandState { queue, next, .. } = self.commands[id];
        let state = &mut self.queues[queue.index()];
        self.clock.recorder.completed(id);
        match state.plan.in_order {
            true if state.unretired == id.into() => state.unretired = next,
            true => self.retire(queue, Some(id)),
            false => {}
        }
    }

    #[inline(always)]
    pub(super) fn see_end_while_draining(&mut self, id: CommandId, queue: QueueId) {
        match self.plan.window() {
            Some(_) => self.flush_queue(queue, Some(Flusher::Retired(id))),
            None => self.learn_of(id.into()),
        }
    }
}
