//! Time spent exchanging data with other devices.

use cmdsim_sim::Time;
use serde::Serialize;

use super::intervals::{Intervals, means};
use crate::report::Ns;
use crate::trace::Trace;

/// Of several GPUs, the times are the mean. They leave out waiting for peers, where that is known.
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
        if !self.plan.has_communication() {
            return None;
        }
        let (mut spans, mut commands) = (vec![[Vec::new(), Vec::new()]; self.gpus()], 0);
        for command in
            self.commands().filter(|own| own.is_kernel() || own.attributes().communication)
        {
            let is_exchange = command.attributes().communication;
            let met = command.waits_for_peers().map_or(Time::ZERO, |(_, met)| met);
            let runs = command.busy_intervals().map(|(start, end)| (start.max(met), end));
            spans[command.gpu_id().index()][usize::from(is_exchange)].extend(runs);
            commands += usize::from(is_exchange);
        }
        let times = spans.into_iter().map(|own| {
            let [kernels, busy] = own.map(Intervals::union);
            [busy.length(), busy.length() - busy.shared_with(&kernels)]
        });
        let [busy_ns, exposed_ns] = means(times).map(Ns);
        Some(Communication { commands, busy_ns, exposed_ns })
    }
}
