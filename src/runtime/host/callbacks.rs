//! Callbacks: each falls due exactly once, by stage and then by registration.

use foldhash::HashMap;

use super::ThreadStatus;
use crate::program::ThreadId;
use crate::program::stage::Stage;
use crate::runtime::Runtime;
use crate::trace::tables::{Activity, CallbackId, CallbackRecord, Firing, Order};
use crate::trace::{Event, Status};

#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct Callbacks {
    /// In order of registration, each with the caller's number for its body.
    pub all: Vec<(CallbackRecord, u32)>,
    /// Those that have fallen due, in that order.
    pub firings: Vec<Firing>,
    /// How many of those the callback thread has taken.
    pub(super) taken: usize,
    pub(super) waiting: HashMap<Event, Vec<CallbackId>>,
    /// Whether the callback thread is in a body, or has run one without a pause.
    is_busy: bool,
}

impl Callbacks {
    pub fn into_records(self) -> (Vec<CallbackRecord>, Vec<Firing>) {
        (self.all.into_iter().map(|(record, _)| record).collect(), self.firings)
    }

    fn record(&self, id: CallbackId) -> CallbackRecord {
        self.all[id.0 as usize].0
    }
}

impl Runtime<'_> {
    pub(super) fn register_callback(&mut self, thread: ThreadId, on: Stage, body: u32) {
        let (step, event) = (self.host[thread].step, self.host[thread].events[0]);
        let id = CallbackId(self.callbacks.all.len() as u32);
        self.callbacks
            .all
            .push((CallbackRecord { step, event, on, registered: self.now().recorded() }, body));
        self.log(thread, Order::Registered(id));
        if self.is_due(event, self.status(event), on) {
            self.fire_callback(id, Some(thread));
        } else {
            self.callbacks.waiting.entry(event).or_default().push(id);
            self.start_listening();
        }
    }

    fn is_due(&self, event: Event, status: Status, on: Stage) -> bool {
        status.has_reached(if self.has_lazy_status(event) { Stage::Finished } else { on })
    }

    pub(in crate::runtime) fn trigger_callbacks(&mut self, event: Event, status: Status) {
        let Some(waiting) = self.callbacks.waiting.remove(&event) else { return };
        let stage = |&id: &CallbackId| self.callbacks.record(id).on;
        let (mut due, later): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|id| self.is_due(event, status, stage(id)));
        if !self.plan.spec.driver.lazy_status {
            due.sort_by_key(stage);
        }
        if !later.is_empty() {
            self.callbacks.waiting.insert(event, later);
        }
        if self.has_lazy_status(event) && !self.host.have_ended() {
            self.beignet.unnoticed.extend(due);
        } else {
            due.into_iter().for_each(|id| self.fire_callback(id, None));
        }
    }

    /// `by` is the thread whose call set it off, unless its event did.
    pub(in crate::runtime) fn fire_callback(&mut self, callback: CallbackId, by: Option<ThreadId>) {
        let CallbackRecord { event, on, .. } = self.callbacks.record(callback);
        let status = match self.status(event) {
            failure if failure.is_failure() => failure,
            _ => on.into(),
        };
        self.callbacks.firings.push(Firing { callback, at: self.now().recorded(), status, by });
        let thread = self.plan.program.callback_thread();
        if self.host[thread].status == ThreadStatus::Done {
            self.host.make_runnable(thread);
        }
    }

    /// The body for the callback thread to run next, with its event and its argument. If there is none,
    /// that thread is done for now.
    pub fn take_callback(&mut self) -> Option<(u32, Event, Status)> {
        let (thread, position) = (self.plan.program.callback_thread(), self.callbacks.taken);
        let next = self.callbacks.firings.get(position).copied();
        let was_busy = std::mem::replace(&mut self.callbacks.is_busy, next.is_some());
        let Some(Firing { callback, status, .. }) = next else {
            self.mark_done(thread);
            return None;
        };
        self.callbacks.taken += 1;
        let (CallbackRecord { step, event, .. }, body) = self.callbacks.all[callback.0 as usize];
        self.host[thread].step = step;
        if !was_busy {
            let since = self.host[thread].done_at;
            self.add_span(
                thread,
                since.into(),
                self.now(),
                Activity::Idle(position as u32),
                Some(event),
            );
        }
        self.log(thread, Order::Began(callback));
        if status.is_done() {
            self.learn_of(event);
            self.log(thread, Order::SawEnd(event));
        }
        Some((body, event, status))
    }

    pub fn has_callbacks_due(&self) -> bool {
        self.callbacks.taken < self.callbacks.firings.len()
    }
}
