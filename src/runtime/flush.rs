//! How commands reach the device: flush policies, the in-flight window, parking and channels.

use cmdsim_models::spec::Flush;
use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::Runtime;
use super::agenda::Consequence;
use crate::program::command::CommandKind;
use crate::trace::tables::{FlushRecord, Flusher, Stamp, State, Why};
use crate::trace::{Event, Status};

#[derive(Debug, Default)]
pub(super) struct Flushing {
    /// Queues whose next command must not enter its channel before this one has entered its own.
    held_for: HashMap<CommandId, Vec<QueueId>>,
    /// Queues whose next command is parked.
    parked: Vec<QueueId>,
}

impl Runtime<'_> {
    pub fn oldest_unretired(&self, queue: QueueId) -> Option<CommandId> {
        self.queues[queue.index()].unretired
    }

    pub fn window(&self) -> Option<u32> {
        match self.flush_policy {
            Flush::Window(size) => Some(size),
            Flush::Eager | Flush::OnDemand => None,
        }
    }

    /// Hands over all that a queue holds, or as much as its window allows.
    ///
    /// `by` is `None` when this is part of enqueuing the queue's last command.
    pub(super) fn flush(&mut self, queue: QueueId, by: Option<Flusher>) {
        let state = &mut self.queues[queue.index()];
        state.demanded = state.tail;
        if self.pump(queue, by) && !self.flushing.parked.is_empty() {
            let owner = |tail| Flusher::Thread(self.trace.at(tail).thread_id());
            if let Some(by) = by.or(self.queues[queue.index()].tail.map(owner)) {
                self.unpark(by);
            }
        }
    }

    /// Flushes what no longer waits on an unset user event, and says whether there was any.
    pub(super) fn unpark(&mut self, by: Flusher) -> bool {
        let mut any = false;
        loop {
            let mut moved = false;
            for queue in std::mem::take(&mut self.flushing.parked) {
                moved |= self.pump(queue, Some(by));
            }
            if !moved {
                return any;
            }
            any = true;
        }
    }

    /// Says whether any command moved.
    fn pump(&mut self, queue: QueueId, by: Option<Flusher>) -> bool {
        let window = self.window();
        let (mut moved, mut unlogged) = (false, true);
        if window.is_some() {
            self.retire(queue, None);
        }
        loop {
            let state = &self.queues[queue.index()];
            let Some(id) = state.unflushed.filter(|&id| Some(id) <= state.demanded) else { break };
            let is_own_enqueue = by.is_none() && state.tail == Some(id);
            // One that failed before its flush is passed over.
            if self.trace.records[id].state == State::Queued {
                if window.is_some_and(|size| state.in_flight >= size) {
                    break;
                }
                if self.trace.spec().driver.parks_commands && self.parked_on(id).is_some() {
                    if !self.flushing.parked.contains(&queue) {
                        self.flushing.parked.push(queue);
                    }
                    break;
                }
                if !is_own_enqueue && std::mem::take(&mut unlogged) {
                    let enqueuer =
                        state.tail.map(|tail| Flusher::Thread(self.trace.at(tail).thread_id()));
                    let at = self.now();
                    self.trace.flushes.extend(by.or(enqueuer).map(|by| FlushRecord {
                        at,
                        queue,
                        by,
                    }));
                }
                self.hand_over(id, queue);
            }
            self.queues[queue.index()].unflushed = self.next[id.index()].get();
            moved = true;
        }
        if moved {
            self.submit_queue(queue);
        }
        moved
    }

    /// The unset user event, or the unflushed command, that would keep a command parked.
    pub(super) fn parked_on(&self, id: CommandId) -> Option<Event> {
        self.trace.edges.of(id).map(|(event, _)| event).find(|&event| match event.command() {
            Some(command) => self.trace.records[command].state == State::Queued,
            None => self.trace.end_of(event).is_none(),
        })
    }

    fn hand_over(&mut self, id: CommandId, queue: QueueId) {
        let now = self.now();
        let earliest = now + self.launch_latency(id);
        let record = &mut self.trace.records[id];
        (record.state, record.flushed) = (State::Flushed, now.into());
        if earliest > record.released {
            (record.released, record.why) = (earliest, Why::Launch);
        }
        let state = &mut self.queues[queue.index()];
        state.last_flushed = Some(id);
        state.in_flight += 1;
        let in_order = state.in_order;
        self.announce(id.into(), Status::Flushed, now);
        if !in_order && self.dependencies.is_ready(id) && !self.is_doomed(id) {
            self.proceed(id);
        }
    }

    fn launch_latency(&self, id: CommandId) -> Duration {
        let (record, spec) = (&self.trace.records[id], self.trace.spec());
        if let Some(replay) = &self.trace.details[record.detail].replay
            && let Some(latency) = replay.latency
        {
            // It counts from the call's start, so the call has already covered part of it.
            return latency - replay.call_time.unwrap_or_else(|| self.call_cost(record.kind));
        }
        match record.kind {
            CommandKind::Marker | CommandKind::Barrier => spec.latency.marker,
            kind if kind.crosses_link() => spec.latency.transfer,
            _ => spec.latency.kernel,
        }
    }

    /// Submits an in-order queue's flushed commands, each only after all that it waits for.
    ///
    /// Otherwise a command could come to stand in a channel ahead of its own prerequisite.
    pub(super) fn submit_queue(&mut self, queue: QueueId) {
        let limited = self.trace.spec().channels.is_some();
        while let state = &self.queues[queue.index()]
            && state.in_order
            && let Some(id) = state.unsubmitted.filter(|&id| Some(id) != state.unflushed)
        {
            if !self.trace.records[id].state.is_done() {
                let is_ready = self.dependencies.is_ready(id);
                if limited
                    && !is_ready
                    && let Some(missing) = self.unsubmitted_prerequisite(id)
                {
                    let queues = self.flushing.held_for.entry(missing).or_default();
                    if queues.last() != Some(&queue) {
                        queues.push(queue);
                    }
                    return;
                }
                self.submit(id);
                if is_ready && !self.is_doomed(id) {
                    self.proceed(id);
                }
            }
            self.queues[queue.index()].unsubmitted = self.next[id.index()].get();
        }
    }

    fn unsubmitted_prerequisite(&self, id: CommandId) -> Option<CommandId> {
        let mut commands = self.trace.edges.of(id).filter_map(|(event, _)| event.command());
        commands.find(|&c| {
            !self.dependencies.flags[c.index()].submitted && !self.trace.records[c].state.is_done()
        })
    }

    pub(super) fn submit(&mut self, id: CommandId) {
        self.dependencies.flags[id.index()].submitted = true;
        let record = &self.trace.records[id];
        if record.kind.direction().is_none() {
            self.gpu.submit(record.queue, id);
        }
        self.stop_holding_for(id);
    }

    pub(super) fn stop_holding_for(&mut self, id: CommandId) {
        if !self.flushing.held_for.is_empty()
            && let Some(queues) = self.flushing.held_for.remove(&id)
        {
            self.agenda.consequences.extend(queues.into_iter().map(Consequence::Submittable));
        }
    }

    /// The host learns of a queue's oldest commands that are done, up to `last`.
    pub(super) fn retire(&mut self, queue: QueueId, last: Option<CommandId>) {
        let (now, state) = (self.agenda.calendar.now(), &mut self.queues[queue.index()]);
        while let Some(id) = state.unretired.filter(|&id| last.is_none_or(|last| id <= last)) {
            let record = &mut self.trace.records[id];
            if !record.state.is_done() {
                break;
            }
            if record.completed == Stamp::NEVER {
                record.completed = now.into();
            }
            state.in_flight -= u32::from(record.flushed != Stamp::NEVER);
            state.unretired = self.next[id.index()].get();
        }
    }

    /// The host has seen this event end. Under a window only retirement counts.
    pub fn learn_of(&mut self, event: Event) {
        let Some(id) = event.command().filter(|_| self.window().is_none()) else { return };
        let (now, record) = (self.agenda.calendar.now(), &mut self.trace.records[id]);
        if record.state.is_done() && record.completed == Stamp::NEVER {
            record.completed = now.into();
        }
        let queue = record.queue;
        if self.queues[queue.index()].in_order {
            self.retire(queue, Some(id));
        }
    }
}
