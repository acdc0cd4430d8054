//! Beignet's ways: it waits for prerequisites on the host, parks commands behind user events, and notices
//! a new status only during a host call.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::Duration;

use crate::program::ThreadId;
use crate::program::command::Descriptor;
use crate::runtime::Runtime;
use crate::runtime::host::{Action, Target, WaitRequest};
use crate::trace::Event;
use crate::trace::tables::{Blocked, CallbackId, Flusher};

#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct Beignet {
    /// Queues whose next command is parked.
    pub parked: Vec<QueueId>,
    /// Callbacks that fall due at the next host call.
    pub unnoticed: Vec<CallbackId>,
}

fn wait_for(target: Target) -> Action {
    Action::BeginWait(WaitRequest::new(target, Blocked::Enqueue))
}

impl Runtime<'_> {
    /// An enqueue first waits for its wait list, and a marker then for what its own queue has flushed. One that
    /// its wait list will park waits for nothing.
    pub(in crate::runtime) fn wait_on_host_first(&mut self, id: ThreadId, command: &Descriptor) {
        let driver = &self.plan.spec.driver;
        if !driver.waits_on_host
            || driver.parks_commands && self.host[id].events.iter().any(|&event| self.parks(event))
        {
            return;
        }
        if command.kind.is_marker() {
            self.do_next(id, [wait_for(Target::Flushed(command.queue))]);
        }
        self.do_next(id, [wait_for(Target::Prerequisites)]);
    }

    fn parks(&self, event: Event) -> bool {
        match event.command() {
            Some(command) => self.commands[command].life.is_with_the_host(),
            None => self.end_of(event).is_none(),
        }
    }

    fn is_parked(&self, id: CommandId) -> bool {
        self.plan.spec.driver.parks_commands && self.commands[id].life.is_with_the_host()
    }

    /// The unset user event, or the unflushed command, that would keep a command parked.
    pub(in crate::runtime) fn parked_on(&self, id: CommandId) -> Option<Event> {
        self.prerequisites(id).map(|edge| edge.from).find(|&event| self.parks(event))
    }

    /// Says whether the next command of a queue has to stay with the host.
    pub(in crate::runtime) fn park_if_needed(&mut self, id: CommandId, queue: QueueId) -> bool {
        let is_needed = self.plan.spec.driver.parks_commands && self.parked_on(id).is_some();
        if is_needed && !self.beignet.parked.contains(&queue) {
            self.beignet.parked.push(queue);
        }
        is_needed
    }

    /// Flushes what no longer has to stay parked, and returns the queues that had any.
    pub(in crate::runtime) fn unpark(&mut self, by: Flusher) -> Vec<QueueId> {
        let mut moved = Vec::new();
        loop {
            let before = moved.len();
            let parked = std::mem::take(&mut self.beignet.parked).into_iter();
            moved.extend(parked.filter(|&queue| self.flush_demanded(queue, Some(by))));
            if moved.len() == before {
                return moved;
            }
        }
    }

    /// What a signal unparks runs inside that call, unless a callback makes it.
    pub(in crate::runtime) fn run_unparked(&mut self, id: ThreadId) {
        let queues = self.unpark(Flusher::Thread(id));
        if id != self.plan.program.callback_thread() {
            let waits = queues.into_iter().rev().map(|queue| wait_for(Target::Flushed(queue)));
            self.host[id].actions.extend(waits);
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
