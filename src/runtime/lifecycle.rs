//! A command from the moment that it is ready: release, start and end.

use cmdsim_models::{CommandId, Engine, Hang, Job, Kernel, Transfer, Work};
use cmdsim_sim::Time;

use super::Runtime;
use super::agenda::{Consequence, Due};
use crate::program::Injected;
use crate::program::command::Body;
use crate::trace::tables::{Failure, Flusher, State};
use crate::trace::{Event, Status};

impl Runtime<'_> {
    /// Draws every consequence of what has happened at this instant.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        if !self.agenda.consequences.is_empty() {
            self.draw_consequences();
        }
    }

    fn draw_consequences(&mut self) {
        while let Some(consequence) = self.agenda.consequences.pop_front() {
            match consequence {
                Consequence::Started(id, behind) => self.start(id, behind),
                Consequence::Ended(id) => self.end(id),
                Consequence::Doomed(id) => self.fail_unstarted(id),
                Consequence::Submittable(queue) => self.submit_queue(queue),
            }
        }
    }

    /// Moves on a command whose prerequisites are done, as far as its flush allows.
    pub(super) fn proceed(&mut self, id: CommandId) {
        if self.is_doomed(id) {
            return self.agenda.consequences.push_back(Consequence::Doomed(id));
        }
        let record = &self.trace.records[id];
        let released = record.released;
        if !self.dependencies.flags[id.index()].submitted {
            // An out-of-order command takes its place in a channel only now.
            if record.state == State::Queued || self.queues[record.queue.index()].in_order {
                return;
            }
            self.submit(id);
        }
        if released > self.now() {
            self.agenda.calendar.schedule(released, Due::Release(id));
        } else {
            self.release(id);
        }
    }

    pub(super) fn release(&mut self, id: CommandId) {
        let now = self.now();
        (self.trace.records[id].released, self.trace.records[id].is_released) = (now, true);
        let command = self.trace.at(id);
        let record = command.record();
        let work = match (&command.detail().body, record.kind.direction()) {
            (Body::Kernel(demand), _) => {
                Work::Kernel(Kernel { time: record.length.time(), demand: *demand })
            }
            (Body::Task(kernels, _), _) => Work::Task(kernels.clone()),
            (&Body::Transfer { exclusive, .. }, Some(direction)) => {
                Work::Transfer(Transfer { direction, amount: command.amount(), exclusive })
            }
            _ => Work::Marker,
        };
        let hang = (self.injected_fault(id) == Some(Injected::Hang))
            .then(|| self.trace.spec().watchdog.map_or(Hang::Forever, Hang::For));
        let job = Job {
            id,
            queue: record.queue,
            priority: command.priority(),
            deadline: self.deadline_of(id),
            longest_path: self.lookahead.as_ref().map(|paths| paths.of(id)).unwrap_or_default(),
            work,
            hang,
        };
        self.gpu.release(job, &mut self.agenda);
    }

    pub(super) fn injected_fault(&self, id: CommandId) -> Option<Injected> {
        if self.injected.is_empty() { None } else { self.injected.get(&id).copied() }
    }

    fn start(&mut self, id: CommandId, behind: Option<CommandId>) {
        let now = self.now();
        let record = &mut self.trace.records[id];
        assert_eq!(record.state, State::Flushed, "{id:?} started out of turn");
        (record.state, record.started, record.behind) = (State::Started, now.into(), behind.into());
        self.announce(id.into(), Status::Started, now);
        self.plan_overlap(id);
    }

    fn end(&mut self, id: CommandId) {
        assert_eq!(self.trace.records[id].state, State::Started, "{id:?} ended without running");
        if self.trace.spec().serial_channels && self.trace.at(id).engine() == Some(Engine::Compute)
        {
            self.gpu.vacate(self.trace.records[id].queue, id, &mut self.agenda);
        }
        let (state, code) = match self.injected_fault(id) {
            None => return self.finish(id, State::Finished),
            Some(Injected::Hang) => (State::Reset, Status::RESET_CODE),
            Some(Injected::Error(code)) => (State::Failed, code),
        };
        self.trace.failures.insert(id, Failure { code, origin: id.into() });
        self.finish(id, state);
    }

    fn fail_unstarted(&mut self, id: CommandId) {
        let record = self.trace.records[id];
        if self.dependencies.flags[id.index()].submitted && record.kind.direction().is_none() {
            self.gpu.vacate(record.queue, id, &mut self.agenda);
        }
        self.finish(id, State::Failed);
        self.stop_holding_for(id);
        // It may have been all that kept others parked.
        if record.state == State::Queued {
            self.unpark(Flusher::Retired(id));
        }
    }

    fn finish(&mut self, id: CommandId, state: State) {
        let now = self.now();
        let record = &mut self.trace.records[id];
        (record.state, record.finished) = (state, now.into());
        let queue_id = record.queue;
        if state != State::Finished && self.trace.spec().driver.loses_context {
            self.dependencies.lost.get_or_insert(id.into());
        }
        let queue = &mut self.queues[queue_id.index()];
        queue.unfinished -= 1;
        queue.last_done = Some(id);
        while let Some(oldest) =
            queue.oldest.filter(|&oldest| self.trace.records[oldest].state.is_done())
        {
            queue.oldest = self.next[oldest.index()].get();
        }
        while let Some(thread) = self.queues[queue_id.index()].watchers.pop() {
            self.wake(thread);
        }
        self.conclude(id.into());
        self.notify_queue(id, queue_id);
        if self.draining.is_some() {
            match self.window() {
                Some(_) => self.flush(queue_id, Some(Flusher::Retired(id))),
                None => self.learn_of(id.into()),
            }
        }
    }

    /// Tells observers, threads and dependants that a command or user event has ended.
    pub(super) fn conclude(&mut self, event: Event) {
        self.announce(event, self.trace.status(event), self.now());
        if !self.watchers.is_empty() {
            for thread in self.watchers.remove(&event).unwrap_or_default() {
                self.wake(thread);
            }
        }
        self.notify_dependants(event);
    }

    #[inline]
    pub(super) fn announce(&mut self, event: Event, status: Status, time: Time) {
        if let Some(observer) = &mut self.observer {
            observer(&self.trace.change(event, status, time));
        }
        if self.callbacks.any_registered() {
            self.trigger_callbacks(event, status);
        }
    }
}
