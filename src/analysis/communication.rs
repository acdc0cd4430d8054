//! Time spent exchanging data with other devices.

use serde::Serialize;

use super::intervals::Intervals;
use super::report::Ns;
use crate::trace::Trace;

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Communication {
    pub commands: usize,
    pub busy_ns: Ns,
    /// While no other kernel ran.
    pub exposed_ns: Ns,
}

impl Trace {
    /// `None` if there is none.
    pub(crate) fn communication(&self) -> Option<Communication> {
        self.plan.has_communication().then_some(())?;
        let own: Vec<_> =
            self.commands().filter(|command| command.attributes().communication).collect();
        let (busy, kernels) = (
            Intervals::union(own.iter().flat_map(|command| command.busy_intervals()).collect()),
            self.kernels_busy(),
        );
        Some(Communication {
            commands: own.len(),
            busy_ns: Ns(busy.length()),
            exposed_ns: Ns(busy.length() - busy.shared_with(&kernels)),
        })
    }
}
