//! The commands of a trace as a task graph.

use cmdsim_sim::Duration;

use super::Trace;
use super::tables::{State, Why};

impl Trace {
    /// For each command, the longest chain of solo run times from its start to the end.
    ///
    /// Chains follow wait lists, queue order and barriers. Enqueue order is topological, so one
    /// sweep backwards suffices.
    pub(crate) fn longest_paths(&self) -> Vec<Duration> {
        let mut paths = vec![Duration::ZERO; self.records.len()];
        // For each queue, the longest path of the later commands that wait for all of it.
        let mut behind = vec![Duration::ZERO; self.program.queues.len()];
        let mut edge = self.edges.to.len();
        for command in self.commands().rev() {
            let (id, record) = (command.id(), command.record());
            let queue = &mut behind[record.queue.index()];
            let runs = !matches!(record.state, State::Refused | State::Failed)
                || command.started().is_some();
            let own = if runs { command.solo_time() } else { Duration::ZERO };
            let path = own + paths[id.index()].max(*queue);
            paths[id.index()] = path;
            let mut has_list = false;
            while edge > 0 && self.edges.to[edge - 1] == id {
                edge -= 1;
                has_list |= self.edges.why[edge] == Why::Listed;
                if let Some(from) = self.edges.from[edge].command() {
                    paths[from.index()] = paths[from.index()].max(path);
                }
            }
            let waits_for_all =
                self.is_in_order(record.queue) || record.kind.is_marker() && !has_list;
            if waits_for_all && record.state != State::Refused {
                *queue = path - command.detail().replay().overlap.unwrap_or_default();
            }
        }
        paths
    }
}
