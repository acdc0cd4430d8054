//! How a failure reaches the commands that wait for it.

use cmdsim_models::CommandId;

use super::Runtime;
use super::dependencies::NO_EDGE;
use crate::trace::tables::{Failure, Owner, State, Why};
use crate::trace::{Event, Status};

impl Runtime<'_> {
    /// The failed event for which this driver would refuse an enqueue.
    pub fn refusal(&self, list: &[Event]) -> Option<Event> {
        let refuses = self.trace.spec().driver.refuses_failed_waits;
        list.iter().copied().find(|&event| refuses && self.trace.status(event).opencl_code() < 0)
    }

    pub(super) fn refuse(&mut self, id: CommandId, failed: Event, list: &[Event]) {
        for &event in list {
            self.add_edge(event, id, Why::Listed, NO_EDGE);
        }
        let origin = self.failure_of(failed).origin;
        self.trace.failures.insert(id, Failure { code: Status::DEPENDANT_CODE, origin });
        let (now, record) = (self.agenda.calendar.now(), &mut self.trace.records[id]);
        (record.state, record.finished, record.completed) =
            (State::Refused, now.into(), now.into());
        self.announce(id.into(), Status::Failed(Status::DEPENDANT_CODE), now);
    }

    pub(super) fn is_doomed(&self, id: CommandId) -> bool {
        !self.trace.failures.is_empty() && self.trace.failures.contains_key(&id)
    }

    pub(super) fn inherit_failure(&mut self, id: CommandId, from: Event, why: Why) {
        let carries = match from.owner() {
            Owner::Command(command) => match self.trace.records[command].state {
                State::Failed | State::Refused => true,
                // The commands behind a reset survive it.
                State::Reset => why == Why::Listed,
                _ => false,
            },
            Owner::User(user) => {
                self.trace[user].signal.is_some_and(|signal| signal.error.is_some())
            }
        };
        if carries {
            self.doom(id, from);
        }
    }

    pub(super) fn doom(&mut self, id: CommandId, failed: Event) {
        let Failure { code, origin } = self.failure_of(failed);
        let code =
            if self.trace.spec().driver.inherits_error { code } else { Status::DEPENDANT_CODE };
        self.trace.failures.entry(id).or_insert(Failure { code, origin });
    }

    fn failure_of(&self, failed: Event) -> Failure {
        let own = Failure { code: self.trace.status(failed).opencl_code(), origin: failed };
        failed.command().and_then(|id| self.trace.failures.get(&id)).copied().unwrap_or(own)
    }
}
