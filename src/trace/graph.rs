//! The commands of a trace as a task graph.

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

use super::{InstantId, State, Trace, Why};
use crate::program::command::Descriptor;

/// What the commands of one descriptor have in common.
struct GraphNode {
    solo_time: Duration,
    overlap: Duration,
    queue: QueueId,
    /// Without a wait list, and with one.
    follows_its_queue: [bool; 2],
}

impl Trace {
    /// For each command, the longest chain of solo run times from its start to the end.
    ///
    /// Chains follow wait lists, queue order and barriers. Enqueue order is topological, so one
    /// sweep backwards suffices.
    pub(crate) fn longest_paths(&self) -> Vec<Duration> {
        let (plan, rows) = (&self.plan, &self.records.rows);
        let nodes: Vec<GraphNode> =
            plan.descriptors().map(|descriptor| self.node(descriptor)).collect();
        // Plain zeros come from the allocator without being written.
        let mut paths: Vec<_> = vec![0; rows.len()].into_iter().map(Duration::from_ps).collect();
        // For each queue, the longest path of the later commands that wait for all of it.
        let mut behind = vec![Duration::ZERO; plan.queues.len()];
        let mut edges = &self.edges.0[..];
        for (index, row) in rows.iter().enumerate().rev() {
            let node = &nodes[row.descriptor.0 as usize];
            let queue = &mut behind[node.queue.index()];
            let never_ran = row.started == InstantId::NEVER && row.state.is_done();
            let own = if never_ran { Duration::ZERO } else { node.solo_time };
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
            if node.follows_its_queue[usize::from(has_list)] && row.state != State::Refused {
                *queue = path - node.overlap;
            }
        }
        paths
    }

    fn node(&self, descriptor: &Descriptor) -> GraphNode {
        GraphNode {
            solo_time: self.plan.work(descriptor).solo_time(&self.plan.spec),
            overlap: self.plan.costs(descriptor).overlap.unwrap_or_default(),
            queue: descriptor.queue,
            follows_its_queue: [false, true]
                .map(|has_list| self.follows_its_queue(descriptor, has_list)),
        }
    }

    /// Whether a command waits for all before it in its queue.
    #[inline(always)]
    pub(crate) fn follows_its_queue(&self, descriptor: &Descriptor, has_list: bool) -> bool {
        self.is_in_order(descriptor.queue) || descriptor.kind.is_marker() && !has_list
    }
}
