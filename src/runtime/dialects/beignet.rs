//! Beignet's ways: it waits for prerequisites on the host, parks commands behind user events, and notices
//! a new status only during a host call.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::Duration;

use crate::program::ThreadId;
use crate::program::command::CommandKind;
use crate::runtime::Runtime;
use crate::runtime::host::{Action, Target, WaitRequest};
use crate::trace::Event;
use crate::trace::tables::{Blocked, CallbackId, Flusher};

#[derive(Debug, Default)]
pub(in crate::runtime) struct Beignet {
    /// Queues whose next command is parked.
    parked: Vec<QueueId>,
    /// Callbacks that fall due at the next host call.
    pub unnoticed: Vec<CallbackId>,
}

impl Runtime<'_> {
    /// An enqueue first waits for its wait list, and a marker for all that has been flushed.
    pub(in crate::runtime) fn wait_on_host_first(&mut self, id: ThreadId, kind: CommandKind) {
        if self.plan.spec.driver.waits_on_host {
            let target = if kind.is_marker() { Target::Flushed } else { Target::Prerequisites };
            self.host[id]
                .actions
                .push(Action::BeginWait(WaitRequest::new(target, Blocked::Enqueue)));
        }
    }

    pub(in crate::runtime) fn is_parked(&self, id: CommandId) -> bool {
        self.plan.spec.driver.parks_commands && self.commands[id].life.is_with_the_host()
    }

    /// The unset user event, or the unflushed command, that would keep a command parked.
    pub(in crate::runtime) fn parked_on(&self, id: CommandId) -> Option<Event> {
        self.prerequisites(id).map(|edge| edge.from).find(|&event| match event.command() {
            Some(command) => self.commands[command].life.is_with_the_host(),
            None => self.end_of(event).is_none(),
        })
    }

    /// Says whether the next command of a queue has to stay with the host.
    pub(in crate::runtime) fn park_if_needed(&mut self, id: CommandId, queue: QueueId) -> bool {
        let is_needed = self.plan.spec.driver.parks_commands && self.parked_on(id).is_some();
        if is_needed && !self.beignet.parked.contains(&queue) {
            self.beignet.parked.push(queue);
        }
        is_needed
    }

    /// Flushes what no longer has to stay parked, and says whether there was any.
    pub(in crate::runtime) fn unpark(&mut self, by: Flusher) -> bool {
        let mut any = false;
        loop {
            let mut moved = false;
            for queue in std::mem::take(&mut self.beignet.parked) {
                moved |= self.flush_demanded(queue, Some(by));
            }
            if !moved {
                return any;
            }
            any = true;
        }
    }

    /// What a signal unparks runs inside that call, unless a callback makes it.
    pub(in crate::runtime) fn run_unparked(&mut self, id: ThreadId) {
        if self.unpark(Flusher::Thread(id)) && id != self.plan.program.callback_thread() {
            let wait = WaitRequest::new(Target::Flushed, Blocked::Enqueue);
            self.host[id].actions.push(Action::BeginWait(wait));
        }
    }

    /// How often a thread looks at these commands, if it has to poll because one is parked.
    pub(in crate::runtime) fn parked_poll(
        &self,
        needs: &[(QueueId, CommandId)],
    ) -> Option<Duration> {
        let every = self.plan.spec.driver.parked_poll;
        (!every.is_zero() && needs.iter().any(|&(_, last)| self.is_parked(last))).then_some(every)
    }

    /// Whether the host sees an event go straight from queued to done.
    pub fn has_lazy_status(&self, event: Event) -> bool {
        self.plan.spec.driver.lazy_status && event.command().is_some()
    }

    /// A host call checks on the device, which is when a lazy driver runs callbacks.
    pub fn notice_callbacks(&mut self, thread: ThreadId) {
        for id in std::mem::take(&mut self.beignet.unnoticed) {
            self.fire_callback(id, Some(thread));
        }
    }
}
