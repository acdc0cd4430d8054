//! The commands of a trace as a task graph.

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

use super::records::RecordRow;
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

impl GraphNode {
    #[inline(always)]
    fn time_of(&self, row: &RecordRow) -> Duration {
        if row.started == InstantId::NEVER && row.state.is_done() {
            Duration::ZERO
        } else {
            self.solo_time
        }
    }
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
            let path = node.time_of(row) + paths[index].max(*queue);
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

    /// The longest of those, by a sweep forwards, which is the cheaper since it only ever reads back.
    pub(crate) fn longest_path(&self) -> Duration {
        let nodes: Vec<GraphNode> =
            self.plan.descriptors().map(|descriptor| self.node(descriptor)).collect();
        let (mut ends, mut edges) = (Vec::with_capacity(self.records.len()), &self.edges.0[..]);
        let (mut queues, mut longest) =
            (vec![Duration::ZERO; self.plan.queues.len()], Duration::ZERO);
        for row in &self.records.rows {
            let (node, mut start, mut has_list) =
                (&nodes[row.descriptor.0 as usize], Duration::ZERO, false);
            while let [edge, later @ ..] = edges
                && edge.to.index() == ends.len()
            {
                (edges, has_list) = (later, has_list || edge.why == Why::Listed);
                start = edge.from.command().map_or(start, |from| start.max(ends[from.index()]));
            }
            let queue = &mut queues[node.queue.index()];
            let end = match node.follows_its_queue[usize::from(has_list)] {
                true if row.state == State::Finished && node.overlap.is_zero() => {
                    *queue = start.max(*queue) + node.solo_time;
                    *queue
                }
                follows => {
                    if follows && row.state != State::Refused {
                        // An overlap may take the queue's end back.
                        longest = longest.max(*queue);
                        start = start.max(std::mem::take(queue) - node.overlap);
                    }
                    *queue = (start + node.time_of(row)).max(*queue);
                    start + node.time_of(row)
                }
            };
            ends.push(end);
        }
        queues.into_iter().fold(longest, Duration::max)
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
