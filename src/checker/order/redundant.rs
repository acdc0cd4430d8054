//! Waits that something else already implies.

use std::collections::{BTreeMap, VecDeque};

use cmdsim_models::CommandId;
use foldhash::HashSet;
use petgraph::graph::NodeIndex;

use super::happens_before::HappensBefore;
use crate::program::{Step, StepId};
use crate::trace::Event;

/// A longer loop is judged by its first passes.
const WAITS_TRIED: usize = 200;
/// How many nodes back each wait is looked into. One that is implied only from further is not reported.
const REACH: usize = 1_000;

impl HappensBefore<'_> {
    /// Steps with a wait that, in every pass, something else already implies; and what it waits for.
    pub fn redundant_waits(&self) -> Vec<(StepId, Event)> {
        let mut verdicts = BTreeMap::<(StepId, Option<StepId>), (Option<Event>, usize)>::new();
        let program = &self.trace.program;
        for waits in self.waits.chunk_by(|a, b| a.1 == b.1) {
            let (step, node, _) = waits[0];
            let is_host = node.index() >= self.first_host_node();
            let is_written = !is_host
                || matches!(program.steps[step.index()], Step::Sync(_) | Step::LastPass(..));
            if !is_written || program[step].thread == program.callback_thread() {
                continue;
            }
            let mut needed = None;
            for &(.., awaited) in waits {
                let event = (awaited.index() < self.trace.records.len())
                    .then(|| Event::from(CommandId(awaited.index() as u32)));
                // A host call is redundant only as a whole; a wait list, entry by entry.
                let entry = event.filter(|_| !is_host).map(|event| self.trace.step_of(event));
                let (verdict, tried) = verdicts.entry((step, entry)).or_insert((event, 0));
                *tried += 1;
                if verdict.is_some() && *tried <= WAITS_TRIED {
                    let needed = needed
                        .get_or_insert_with(|| self.needed(node, waits.iter().map(|wait| wait.2)));
                    *verdict = verdict.filter(|_| !needed.contains(&awaited));
                }
            }
        }
        verdicts.into_iter().filter_map(|((step, _), (event, _))| Some((step, event?))).collect()
    }

    /// Those of `awaited` that none of a node's other edges leads to.
    fn needed(
        &self,
        node: NodeIndex,
        awaited: impl Iterator<Item = NodeIndex>,
    ) -> HashSet<NodeIndex> {
        let (mut needed, mut direct, mut further): (HashSet<_>, _, _) =
            (awaited.collect(), HashSet::default(), Vec::new());
        for before in self.graph.neighbors(node) {
            if direct.insert(before) {
                further.extend(self.graph.neighbors(before).take(REACH));
            } else {
                needed.remove(&before);
            }
        }
        let reach = REACH + further.len();
        let is_too_early = self.is_before_all(&Vec::from_iter(needed.iter().copied()));
        let (mut seen, mut open) = (HashSet::default(), VecDeque::from(further));
        while let Some(node) = open.pop_front().filter(|_| !needed.is_empty() && seen.len() < reach)
        {
            if !is_too_early(node) && seen.insert(node) {
                needed.remove(&node);
                open.extend(self.graph.neighbors(node).take(reach));
            }
        }
        needed
    }
}
