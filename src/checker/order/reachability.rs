//! Many questions of whether one node precedes another, answered in about the time of a few walks of the graph.
//!
//! Most are settled by a short search. Once searches have cost as much as a walk of the whole graph, the last
//! path found is drawn out into a long chain, which settles every open question whose order passes through it.

use std::collections::VecDeque;

use foldhash::HashMap;
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use petgraph::visit::{DfsPostOrder, Reversed};

use super::happens_before::HappensBefore;

/// Whether `earlier` is sure to come before `later`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Question {
    pub earlier: NodeIndex,
    pub later: NodeIndex,
}

/// Where every node stands beside one sequence of nodes.
struct Chain {
    /// For each node, the first position that is or follows it.
    next: Vec<Option<u32>>,
    /// For each node, the last position that is or precedes it.
    previous: Vec<Option<u32>>,
}

pub(super) struct Reachability<'o, 't> {
    order: &'o HappensBefore<'t>,
    questions: Vec<Question>,
    /// For each question, whether a chain has shown that it holds.
    is_settled: Vec<bool>,
    /// The edges searched since the last chain.
    spent: usize,
    /// For each node, the next on the longest path onwards. Empty until the first chain.
    onwards: Vec<Option<NodeIndex>>,
}

impl<'o, 't> Reachability<'o, 't> {
    pub fn new(order: &'o HappensBefore<'t>, questions: Vec<Question>) -> Self {
        Self {
            order,
            is_settled: vec![false; questions.len()],
            questions,
            spent: 0,
            onwards: Vec::new(),
        }
    }

    /// Answers the question at this position. No node precedes itself.
    pub fn holds(&mut self, position: usize) -> bool {
        if self.is_settled[position] {
            return true;
        }
        let Some(path) = self.path(self.questions[position]) else { return false };
        if self.spent > self.order.graph.edge_count() {
            let Chain { next, previous } = self.chain(path);
            for (Question { earlier, later }, is_settled) in
                self.questions.iter().zip(&mut self.is_settled)
            {
                *is_settled |= earlier != later
                    && next[earlier.index()]
                        .is_some_and(|next| Some(next) <= previous[later.index()]);
            }
            self.spent = 0;
        }
        true
    }

    /// From `earlier` to `later`.
    fn path(&mut self, Question { earlier, later }: Question) -> Option<Vec<NodeIndex>> {
        let (mut successors, mut open) = (HashMap::default(), VecDeque::from([later]));
        let is_too_early = self.order.is_before_all(&[earlier]);
        while let Some(node) = open.pop_front() {
            for before in self.order.graph.neighbors(node) {
                self.spent += 1;
                if is_too_early(before) || before == later || successors.contains_key(&before) {
                    continue;
                }
                successors.insert(before, node);
                if before == earlier {
                    return Some(
                        std::iter::successors(Some(earlier), |node| successors.get(node).copied())
                            .collect(),
                    );
                }
                open.push_back(before);
            }
        }
        None
    }

    fn chain(&mut self, mut sequence: Vec<NodeIndex>) -> Chain {
        if self.onwards.is_empty() {
            self.onwards = self.longest_paths();
        }
        let last = sequence.pop();
        sequence.extend(std::iter::successors(last, |node| self.onwards[node.index()]));
        let positions = || (0..sequence.len() as u32).zip(sequence.iter().copied());
        Chain {
            next: self.spread(positions(), Outgoing),
            previous: self.spread(positions().rev(), Incoming),
        }
    }

    /// A deadlock may have left a cycle, so each node leads only to one that was dealt with before it.
    fn longest_paths(&self) -> Vec<Option<NodeIndex>> {
        let graph = &self.order.graph;
        let (mut lengths, mut onwards) =
            (vec![0u32; graph.node_count()], vec![None; graph.node_count()]);
        let mut walk = DfsPostOrder::empty(Reversed(graph));
        for start in graph.node_indices() {
            walk.move_to(start);
            while let Some(node) = walk.next(Reversed(graph)) {
                let later = graph
                    .neighbors_directed(node, Incoming)
                    .filter(|later| lengths[later.index()] > 0);
                let next = later.max_by_key(|later| lengths[later.index()]);
                (lengths[node.index()], onwards[node.index()]) =
                    (1 + next.map_or(0, |next| lengths[next.index()]), next);
            }
        }
        onwards
    }

    /// Gives each node the position of the first of `sources` that reaches it.
    fn spread(
        &self,
        sources: impl Iterator<Item = (u32, NodeIndex)>,
        direction: Direction,
    ) -> Vec<Option<u32>> {
        let graph = &self.order.graph;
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
}
