//! Putting the commands of a `Graph` or a `GraphLaunch` in an order in which they can be enqueued.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Compiler;

use crate::program::template::Template;
use crate::scenario::syntax::{Field, Key, Kind, Node, RonStruct};

pub(super) struct GraphCommand<'r> {
    pub record: &'r RonStruct,
    /// The positions of those in the graph that it waits for, in the order of its `after`.
    pub parents: Vec<usize>,
}

impl<'r> Compiler<'r> {
    /// The next command is always the earliest written whose prerequisites have been enqueued.
    pub(super) fn sort_graph(&mut self, graph: &'r RonStruct) -> Vec<GraphCommand<'r>> {
        let mut tasks = DiGraph::<&RonStruct, ()>::new();
        for record in graph.records(Key::Commands) {
            if record.kind.is_command() || record.kind == Kind::Unknown {
                tasks.add_node(record);
            } else {
                let message = format!(
                    "a {} holds only commands; move this {} outside it",
                    graph.kind, record.kind
                );
                self.report(record.place.fault(message));
            }
        }
        let name_of = |record: &'r RonStruct| match record.get(Key::Name)? {
            field @ Field { node: Node::Text(name) | Node::Bare(name), .. } => {
                Some(self.name_in_copy(field, name))
            }
            _ => None,
        };
        let named: HashMap<_, NodeIndex> =
            tasks.node_indices().filter_map(|task| Some((name_of(tasks[task])?, task))).collect();
        for task in tasks.node_indices() {
            let Some(field) = tasks[task].get(Key::After) else { continue };
            for item in field.items() {
                let (Node::Text(text) | Node::Bare(text)) = item else { continue };
                // What needs a loop's index, or is faulty, is dealt with when the step is compiled.
                let name = Template::parse(text, self.scope(), true, field.place);
                if let Some(&before) = name.ok().and_then(|name| named.get(name.prefix())) {
                    tasks.add_edge(before, task, ());
                }
            }
        }

        let mut waiting: Vec<usize> = tasks
            .node_indices()
            .map(|task| tasks.neighbors_directed(task, Incoming).count())
            .collect();
        let mut ready: BinaryHeap<_> =
            tasks.node_indices().filter(|task| waiting[task.index()] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(task)) = ready.pop() {
            order.push(task);
            for next in tasks.neighbors(task) {
                waiting[next.index()] -= 1;
                ready.extend((waiting[next.index()] == 0).then_some(Reverse(next)));
            }
        }
        let is_stuck = |task: &NodeIndex| waiting[task.index()] > 0;
        let Some(start) = tasks.node_indices().find(is_stuck) else {
            let mut positions = vec![0; order.len()];
            order
                .iter()
                .enumerate()
                .for_each(|(position, task)| positions[task.index()] = position);
            let command = |task: NodeIndex| {
                let mut parents: Vec<_> = tasks
                    .neighbors_directed(task, Incoming)
                    .map(|parent| positions[parent.index()])
                    .collect();
                // The graph gives its newest edge first.
                parents.reverse();
                GraphCommand { record: tasks[task], parents }
            };
            return order.into_iter().map(command).collect();
        };

        // Each stuck command waits for another, so a walk backwards must come round.
        let mut visited = HashMap::default();
        let step_back = |&task: &NodeIndex| tasks.neighbors_directed(task, Incoming).find(is_stuck);
        let mut walk = Vec::new();
        for task in std::iter::successors(Some(start), step_back) {
            walk.push(name_of(tasks[task]).unwrap_or_default());
            if let Some(first) = visited.insert(task, walk.len() - 1) {
                let mut cycle = walk.split_off(first);
                if cycle.len() > 12 {
                    cycle.splice(6..cycle.len() - 3, ["...".into()]);
                }
                let message = format!("the graph has a cycle: {}", cycle.join(" waits for "));
                let place = tasks[task].get(Key::After).map_or(graph.place, |field| field.place);
                self.report(place.fault(message).help("remove one of these from its `after`"));
                break;
            }
        }
        self.has_faulty_graph = true;
        let all = order.into_iter().chain(tasks.node_indices().filter(is_stuck));
        all.map(|task| GraphCommand { record: tasks[task], parents: Vec::new() }).collect()
    }
}
