//! The commands of a trace as a task graph.

use cmdsim_sim::Duration;

use super::{State, Trace, Why};
use crate::program::command::Descriptor;

impl Trace {
    /// For each command, the longest chain of solo run times from its start to the end.
    ///
    /// Chains follow wait lists, queue order and barriers. Enqueue order is topological, so one
    /// sweep backwards suffices.
    pub(crate) fn longest_paths(&self) -> Vec<Duration> {
        let (plan, rows) = (&self.plan, &self.records.rows);
        let mut paths = vec![Duration::ZERO; rows.len()];
        // For each queue, the longest path of the later commands that wait for all of it.
        let mut behind = vec![Duration::ZERO; plan.queues.len()];
        let mut edges = &self.edges.0[..];
        for (index, row) in rows.iter().enumerate().rev() {
            let descriptor = plan.descriptor(row.descriptor);
            let queue = &mut behind[descriptor.queue.index()];
            let never_ran = row.state.is_done() && self.records.stamp(row.started).get().is_none();
            let own = if never_ran {
                Duration::ZERO
            } else {
                plan.work(descriptor).solo_time(&plan.spec)
            };
            let path = own + paths[index].max(*queue);
            paths[index] = path;
            let mut has_list = false;
            while let [earlier @ .., edge] = edges
                && edge.to.index() == index
            {
                (edges, has_list) = (earlier, has_list || edge.why == Why::Listed);
                if let Some(from) = edge.from.command() {
                    paths[from.index()] = paths[from.index()].max(path);
                }
            }
            if self.follows_its_queue(descriptor, has_list) && row.state != State::Refused {
                let overlap = plan.has_overlaps.then(|| plan.costs(descriptor).overlap).flatten();
                *queue = overlap.map_or(path, |overlap| path - overlap);
            }
        }
        paths
    }

    /// Whether a command waits for all before it in its queue.
    #[inline(always)]
    pub(crate) fn follows_its_queue(&self, descriptor: &Descriptor, has_list: bool) -> bool {
        self.is_in_order(descriptor.queue) || descriptor.kind.is_marker() && !has_list
    }
}
