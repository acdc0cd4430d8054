//! Each callback runs exactly once, at the right time and with the right argument.

use super::{Checker, Invariant};
use crate::program::stage::Stage;
use crate::trace::tables::CallbackRecord;
use crate::trace::{Outcome, Status};

impl Checker<'_> {
    pub(super) fn callbacks(&mut self) {
        let trace = self.trace;
        let mut firings = vec![Vec::new(); trace.callbacks.len()];
        for firing in &trace.firings {
            firings[firing.callback.0 as usize].push(firing);
        }
        for (&CallbackRecord { event, on, registered, .. }, firings) in
            trace.callbacks.iter().zip(firings)
        {
            let (command, end) = (trace.command_of(event), trace.end_of(event));
            let is_lazy = self.spec.driver.lazy_status && command.is_some();
            let reached = match (on, command) {
                _ if is_lazy => None,
                (Stage::Flushed, None) => Some(registered),
                (Stage::Flushed, Some(command)) => command.flushed(),
                (Stage::Started, Some(command)) => command.started(),
                _ => None,
            };
            let is_right = match (reached.or(end).map(|time| time.max(registered)), &firings[..]) {
                (None, firings) => firings.is_empty(),
                // A lazy driver is late, and in a run that stalls may never look.
                (Some(_), []) => {
                    is_lazy && matches!(trace.outcome, Outcome::Deadlock | Outcome::Stopped)
                }
                (Some(due), [firing]) => {
                    let has_failed =
                        trace.status(event).is_failure() && end.is_some_and(|end| end <= firing.at);
                    let may_be_early = !has_failed || reached.is_some() && end == Some(firing.at);
                    let argument = has_failed && firing.status == trace.status(event)
                        || may_be_early && firing.status == Status::from(on);
                    argument && (firing.at == due || is_lazy && firing.at > due)
                }
                _ => false,
            };
            self.expect(is_right, Invariant::Callbacks, || {
                format!("the {on} callback of {} ran as {firings:?}", trace.name_of(event))
            });
        }
    }
}
