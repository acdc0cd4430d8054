//! How commands fail, and how a failure reaches the commands that wait for it.

use cmdsim_models::{CommandId, ContextId};

use super::Runtime;
use super::lifecycle::{Ending, Life};
use crate::program::{Injected, ThreadId};
use crate::trace::tables::{Edge, Failure, Flusher};
use crate::trace::{Event, Status, Why};

impl Runtime<'_> {
    /// The failed event for which this driver would refuse an enqueue.
    #[inline(always)]
    pub fn refusal(&self, list: &[Event]) -> Option<Event> {
        if !self.plan.spec.driver.refuses_failed_waits {
            return None;
        }
        list.iter().copied().find(|&event| self.status(event).is_failure())
    }

    #[inline(never)]
    pub(super) fn refuse(&mut self, thread: ThreadId, id: CommandId, failed: Event) {
        for from in self.host[thread].events.clone() {
            self.add_settled_edge(Edge { from, to: id, why: Why::Listed });
        }
        let origin = self.failure_of(failed).origin;
        self.failures.insert(id, Failure { code: Status::DEPENDANT_CODE, origin });
        self.commands[id].life = Life::Ended(self.now(), Ending::Refused);
        self.clock.recorder.ended(id, Ending::Refused.into());
        self.clock.recorder.completed(id);
        self.announce(id.into(), Status::Failed(Status::DEPENDANT_CODE), self.now());
        self.flush_after_enqueue(id, Some(Flusher::Thread(thread)));
    }

    /// Ends a command that has run, as its injected fault says.
    #[inline(never)]
    pub(super) fn fail(&mut self, id: CommandId, fault: Injected) {
        let (ending, code) = match fault {
            Injected::Hang => (Ending::Reset, Status::RESET_CODE),
            Injected::Error(code) => (Ending::Failed, code),
        };
        self.failures.insert(id, Failure { code, origin: id.into() });
        self.mark_failed(id, ending);
    }

    #[inline(never)]
    pub(super) fn mark_failed(&mut self, id: CommandId, ending: Ending) {
        self.note_failure();
        if self.plan.spec.driver.loses_context {
            let context = self.plan.queue(self.commands[id].queue).context;
            self.contexts[context.index()].lost.get_or_insert(id.into());
        }
        self.mark_ended(id, ending);
    }

    pub(super) fn hangs(&self, id: CommandId) -> bool {
        self.plan.attributes(self.descriptor(id)).fault == Some(Injected::Hang)
    }

    pub(super) fn note_failure(&mut self) {
        (self.has_failures, self.enqueues_in_one_step) = (true, false);
    }

    /// Whether a command will fail, without running, once its prerequisites have ended.
    #[inline(always)]
    pub(super) fn is_doomed(&self, id: CommandId) -> bool {
        self.has_failures && self.has_failure(id)
    }

    #[inline(never)]
    fn has_failure(&self, id: CommandId) -> bool {
        self.failures.contains_key(&id)
    }

    /// The same for a new command, which a lost context dooms too.
    #[inline(always)]
    pub(super) fn is_doomed_at_enqueue(&mut self, id: CommandId, context: ContextId) -> bool {
        if self.has_failures
            && let Some(origin) = self.contexts[context.index()].lost
        {
            self.doom(id, origin);
        }
        self.is_doomed(id)
    }

    /// Dooms a command if its prerequisite has failed. The commands behind a reset survive it.
    #[inline(always)]
    pub(super) fn inherit_failure(&mut self, id: CommandId, from: Event, why: Why) {
        if self.has_failures {
            self.doom_if_failed(id, from, why);
        }
    }

    #[inline(never)]
    fn doom_if_failed(&mut self, id: CommandId, from: Event, why: Why) {
        match self.status(from) {
            Status::Failed(_) => self.doom(id, from),
            Status::Reset if why == Why::Listed => self.doom(id, from),
            _ => {}
        }
    }

    #[inline(never)]
    fn doom(&mut self, id: CommandId, failed: Event) {
        let Failure { code, origin } = self.failure_of(failed);
        let code = if self.plan.spec.driver.inherits_error { code } else { Status::DEPENDANT_CODE };
        self.failures.entry(id).or_insert(Failure { code, origin });
    }

    fn failure_of(&self, failed: Event) -> Failure {
        let own = Failure { code: self.status(failed).opencl_code(), origin: failed };
        failed.command().and_then(|id| self.failures.get(&id)).copied().unwrap_or(own)
    }
}
