//! The dependency graph, for Graphviz.

use std::io::{self, Write};

use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, EdgeReference, NodeIndex};

use crate::input::printable;
use crate::trace::{Event, Owner, State, Trace, UserId, Why};

/// Text for a quoted label, in which a backslash and an ampersand would otherwise be escapes.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// A command may have thousands of prerequisites, and a second edge from one of them does no harm.
const EDGES_SEARCHED: usize = 64;

impl Trace {
    /// Writes commands and user events as nodes. Wait lists are solid edges, implicit order dashed.
    pub fn write_dot(&self, mut out: impl Write) -> io::Result<()> {
        let mut graph = DiGraph::<Event, Why>::new();
        let users = (0..self.users.len() as u32).map(|id| UserId(id).into());
        for event in self.commands().map(|command| command.event()).chain(users) {
            graph.add_node(event);
        }
        let node = |event: Event| match event.owner() {
            Owner::Command(id) => NodeIndex::new(id.index()),
            Owner::User(id) => NodeIndex::new(self.records.len() + id.0 as usize),
        };
        for (from, to, why) in self.edges.all() {
            graph.add_edge(node(from), node(to.into()), why);
        }
        // For each queue, the commands that nothing in it waits for yet.
        let mut open: Vec<Vec<NodeIndex>> = vec![Vec::new(); self.program.queues.len()];
        for command in self.commands().filter(|command| command.record().state != State::Refused) {
            let (queue, this) = (command.record().queue, node(command.event()));
            if self.follows_its_queue(command.descriptor(), command.wait_list().next().is_some()) {
                for earlier in open[queue.index()].drain(..) {
                    if graph
                        .neighbors_directed(this, petgraph::Incoming)
                        .take(EDGES_SEARCHED)
                        .all(|from| from != earlier)
                    {
                        graph.add_edge(earlier, this, Why::Order);
                    }
                }
            }
            open[queue.index()].push(this);
        }

        let edge = |_, edge: EdgeReference<'_, Why>| match edge.weight() {
            Why::Listed => String::new(),
            Why::Legacy => "style=dashed, color=\"#777777\", label=\"legacy\"".to_owned(),
            _ => "style=dashed, color=\"#777777\"".to_owned(),
        };
        let node = |_, (_, event): (NodeIndex, &Event)| self.node_style(*event);
        let options = [Config::GraphContentOnly, Config::NodeNoLabel, Config::EdgeNoLabel];
        writeln!(out, "digraph \"{}\" {{\n    rankdir=LR", escaped(self.name()))?;
        writeln!(
            out,
            "    node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\", fontsize=11]"
        )?;
        writeln!(out, "{:?}}}", Dot::with_attr_getters(&graph, &options, &edge, &node))
    }

    fn node_style(&self, event: Event) -> String {
        let (name, status) = (escaped(&self.name_of(event)), self.status(event));
        let has_failed = status.is_failure();
        let Some(command) = self.command_of(event) else {
            let fill = if has_failed { "#f3c2a0" } else { "#faf5b8" };
            return format!("label=\"{name}\", shape=diamond, style=filled, fillcolor=\"{fill}\"");
        };
        let fill = match command.kind() {
            _ if has_failed => "#f3c2a0",
            kind if !kind.is_device_work() || !status.is_done() => "#eeeeee",
            kind if kind.direction().is_some() => "#fae6b8",
            _ => "#c5e0f0",
        };
        let label = command.label().map(|label| escaped(label) + "\\n").unwrap_or_default();
        let result = command
            .duration()
            .filter(|_| !has_failed)
            .map_or(status.to_string(), |time| time.to_string());
        format!(
            "label=\"{name}\\n{label}{} on {}, {result}\", fillcolor=\"{fill}\"",
            command.kind(),
            escaped(command.queue())
        )
    }
}
