//! Callbacks: each falls due exactly once, by stage and then by registration.

use foldhash::HashMap;

use super::Runtime;
use crate::program::op::Stage;
use crate::program::{StepId, ThreadId};
use crate::trace::tables::{Activity, CallbackId, CallbackRecord, Firing, Order};
use crate::trace::{Event, Status};

#[derive(Debug, Default)]
pub(super) struct Callbacks {
    registered: HashMap<Event, Vec<CallbackId>>,
    /// Callbacks that a lazy driver will notice at the next host call.
    pub unnoticed: Vec<CallbackId>,
    /// How many of the trace's firings the callback thread has taken.
    taken: usize,
}

impl Callbacks {
    pub fn any_registered(&self) -> bool {
        !self.registered.is_empty()
    }
}

impl Runtime<'_> {
    pub(super) fn register_callback(
        &mut self,
        thread: ThreadId,
        step: StepId,
        event: Event,
        on: Stage,
    ) {
        let id = CallbackId(self.trace.callbacks.len() as u32);
        self.trace.callbacks.push(CallbackRecord { step, event, on, registered: self.now() });
        self.log(thread, Order::Registered(id));
        if self.is_due(event, self.trace.status(event), on) {
            self.fire(id, Some(thread));
        } else {
            self.callbacks.registered.entry(event).or_default().push(id);
        }
    }

    fn is_lazy_about(&self, event: Event) -> bool {
        self.trace.spec().driver.lazy_status && event.command().is_some()
    }

    /// On a lazy driver a command's visible status goes straight from queued to done.
    fn is_due(&self, event: Event, status: Status, on: Stage) -> bool {
        status.has_reached(if self.is_lazy_about(event) { Stage::Finished } else { on })
    }

    pub(super) fn trigger_callbacks(&mut self, event: Event, status: Status) {
        let Some(registered) = self.callbacks.registered.remove(&event) else { return };
        let stage = |id: &CallbackId| self.trace.callbacks[id.0 as usize].on;
        let (mut due, later): (Vec<_>, Vec<_>) =
            registered.into_iter().partition(|id| self.is_due(event, status, stage(id)));
        if !self.trace.spec().driver.lazy_status {
            due.sort_by_key(stage);
        }
        if !later.is_empty() {
            self.callbacks.registered.insert(event, later);
        }
        if self.is_lazy_about(event) && self.draining.is_none() {
            self.callbacks.unnoticed.extend(due);
        } else {
            due.into_iter().for_each(|id| self.fire(id, None));
        }
    }

    /// A host call looks at the device, which is when a lazy driver runs callbacks.
    #[inline]
    pub fn look(&mut self, thread: ThreadId) {
        if !self.callbacks.unnoticed.is_empty() {
            for id in std::mem::take(&mut self.callbacks.unnoticed) {
                self.fire(id, Some(thread));
            }
        }
    }

    fn fire(&mut self, callback: CallbackId, by: Option<ThreadId>) {
        let CallbackRecord { event, on, .. } = self.trace.callbacks[callback.0 as usize];
        let status = match self.trace.status(event) {
            failure if failure.opencl_code() < 0 => failure,
            _ => on.into(),
        };
        self.trace.firings.push(Firing { callback, at: self.now(), status, by });
        self.rouse_callback_thread();
    }

    /// The next callback for the callback thread to run. If there is none, that thread rests.
    pub fn take_callback(&mut self) -> Option<Firing> {
        let thread = self.trace.program.callback_thread();
        let Some(&firing) = self.trace.firings.get(self.callbacks.taken) else {
            self.rest(thread);
            return None;
        };
        self.callbacks.taken += 1;
        let CallbackRecord { step, event, .. } = self.trace.callbacks[firing.callback.0 as usize];
        let log = &mut self.trace.threads[thread.index()];
        let since = log.end.take().or((self.callbacks.taken == 1).then(Default::default));
        self.threads[thread.index()].step = step;
        if let Some(since) = since {
            let activity = Activity::Idle(self.callbacks.taken as u32 - 1);
            self.add_span(thread, since, self.now(), activity, Some(event));
        }
        self.log(thread, Order::Began(firing.callback));
        if firing.status.is_done() {
            self.learn_of(event);
            self.log(thread, Order::SawEnd(event));
        }
        Some(firing)
    }

    pub fn has_callbacks_due(&self) -> bool {
        self.callbacks.taken < self.trace.firings.len()
    }
}
