//! Nothing goes before its prerequisites.

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::trace::{State, Why};

impl Checker<'_> {
    pub(super) fn order(&mut self, prerequisites: &Prerequisites) {
        let trace = self.trace;
        for command in trace.commands().filter(|command| command.record().state != State::Refused) {
            let Some(went) = command.started().or(command.finished()) else { continue };
            for &(event, why) in prerequisites.get(command.id()) {
                let overlap = command.attributes().replay().overlap.filter(|_| why != Why::Listed);
                let is_after = match (overlap, trace.command_of(event)) {
                    (Some(_), Some(earlier)) => {
                        earlier.started().or(earlier.finished()).is_some_and(|start| start <= went)
                    }
                    _ => trace.end_of(event).is_some_and(|end| end <= went),
                };
                let invariant =
                    if why == Why::Listed { Invariant::WaitLists } else { Invariant::QueueOrder };
                self.expect(is_after, invariant, || {
                    format!(
                        "{} went at {went}, before {} ended ({why:?})",
                        command.name(),
                        trace.name_of(event)
                    )
                });
            }
        }
    }
}
