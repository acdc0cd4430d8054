//! Uses of one buffer that nothing orders.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};

use super::happens_before::HappensBefore;
use crate::program::command::Access;
use crate::program::{StepId, ThreadId};
use crate::trace::tables::Binding;
use crate::trace::{State, Trace};

/// How many of the longest in-order queues get a [`Chain`], beside the main thread.
const QUEUE_CHAINS: usize = 3;

/// Two uses of one buffer, at least one a write, that nothing orders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Race<'t>(pub &'t Binding, pub &'t Binding);

impl Race<'_> {
    /// The two steps, in file order.
    pub fn steps(&self, trace: &Trace) -> (StepId, StepId) {
        let (a, b) = (trace.record(self.0.command).step, trace.record(self.1.command).step);
        (a.min(b), a.max(b))
    }
}

/// Where every node stands beside one sequence of nodes. Most orders pass through a long one, and
/// are then found at once and not by a search along it.
struct Chain {
    /// For each node, the first position that is or follows it.
    next: Vec<Option<u32>>,
    /// For each node, the last position that is or precedes it.
    previous: Vec<Option<u32>>,
}

impl Chain {
    fn new<N>(graph: &DiGraph<N, ()>, sequence: &[NodeIndex]) -> Self {
        let positions = || (0..sequence.len() as u32).zip(sequence.iter().copied());
        Self {
            next: spread(graph, positions(), Outgoing),
            previous: spread(graph, positions().rev(), Incoming),
        }
    }

    fn orders(&self, earlier: NodeIndex, later: NodeIndex) -> bool {
        self.next[earlier.index()].is_some_and(|next| Some(next) <= self.previous[later.index()])
    }
}

/// Gives each node the position of the first of `sources` that reaches it.
fn spread<N>(
    graph: &DiGraph<N, ()>,
    sources: impl Iterator<Item = (u32, NodeIndex)>,
    direction: Direction,
) -> Vec<Option<u32>> {
    let (mut reached, mut open) = (vec![None; graph.node_count()], Vec::new());
    for (position, source) in sources {
        open.push(source);
        while let Some(node) = open.pop() {
            if reached[node.index()].is_none() {
                reached[node.index()] = Some(position);
                open.extend(graph.neighbors_directed(node, direction));
            }
        }
    }
    reached
}

impl<'t> HappensBefore<'t> {
    fn chains(&self) -> Vec<Chain> {
        let mut sequences = vec![Vec::new(); self.trace.program.queues.len()];
        for command in self.trace.commands() {
            let record = command.record();
            if self.trace.is_in_order(record.queue) && record.state != State::Refused {
                sequences[record.queue.index()].push(self.node(command.event()));
            }
        }
        sequences.sort_by_key(|sequence| Reverse(sequence.len()));
        sequences.truncate(QUEUE_CHAINS);
        let log = (self.first_host_node()..).map(NodeIndex::new).zip(&self.detailed.order);
        sequences.push(
            log.filter(|(_, entry)| entry.0 == ThreadId::MAIN).map(|(node, _)| node).collect(),
        );
        sequences.iter().map(|sequence| Chain::new(&self.graph, sequence)).collect()
    }

    /// The first race between each two steps.
    pub fn races(&self) -> Vec<Race<'t>> {
        let trace = self.trace;
        let mut buffers = BTreeMap::<&str, Vec<&Binding>>::new();
        for binding in &self.detailed.bindings {
            let record = trace.record(binding.command);
            if record.started.get().is_some() || record.state <= State::Flushed {
                buffers.entry(&binding.buffer).or_default().push(binding);
            }
        }
        let chains = if buffers.is_empty() { Vec::new() } else { self.chains() };
        let mut races = BTreeMap::new();
        let steps = |a, b| Race(a, b).steps(trace);
        for mut uses in buffers.into_values() {
            // The order of this run agrees with every order that is guaranteed.
            uses.sort_by_key(|b| {
                (
                    trace.record(b.command).started.or_never(),
                    trace.record(b.command).finished.or_never(),
                    b.command,
                )
            });
            let (mut writer, mut readers) = (None::<&Binding>, Vec::<&Binding>::new());
            let mut after_writer = HashSet::default();
            for this in uses {
                let (node, writes) = (self.node(this.command.into()), this.access == Access::Write);
                let mut rivals: Vec<&Binding> = writer
                    .into_iter()
                    .chain(readers.iter().take(if writes { usize::MAX } else { 0 }).copied())
                    .collect();
                // The kernels of one task run side by side; one kernel does not race itself.
                rivals.retain(|rival| {
                    let is_itself = rival.command == this.command
                        && (rival.kernel == this.kernel || rival.kernel.zip(this.kernel).is_none());
                    !is_itself && !races.contains_key(&steps(rival, this))
                });
                let is_open = |&rival: &NodeIndex| {
                    rival == node || !chains.iter().any(|chain| chain.orders(rival, node))
                };
                let mut unordered = rivals
                    .iter()
                    .map(|rival| self.node(rival.command.into()))
                    .filter(is_open)
                    .collect();
                self.search(
                    self.graph.neighbors(node).collect(),
                    &mut unordered,
                    usize::MAX,
                    |n| !writes && after_writer.contains(&n),
                );
                for rival in rivals
                    .iter()
                    .filter(|rival| unordered.contains(&self.node(rival.command.into())))
                {
                    races.entry(steps(rival, this)).or_insert(Race(rival, this));
                }
                if writes {
                    (writer, readers, after_writer) = (Some(this), Vec::new(), HashSet::default());
                } else {
                    readers.push(this);
                    after_writer
                        .extend((!rivals.is_empty() && unordered.is_empty()).then_some(node));
                }
            }
        }
        races.into_values().collect()
    }
}
