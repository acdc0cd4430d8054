//! What a program guarantees about order, whatever the timing: through queues, events and the host.

use cmdsim_models::CommandId;
use cmdsim_sim::Time;
use foldhash::HashMap;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::checker::prerequisites::Prerequisites;
use crate::program::StepId;
use crate::program::stage::Stage;
use crate::trace::tables::Order;
use crate::trace::{Detailed, Event, Owner, Trace, Why};

/// Edges point from a node to what precedes it. Each node holds an upper bound on when it happened.
pub(crate) struct HappensBefore<'t> {
    pub(super) trace: &'t Trace,
    pub(super) detailed: &'t Detailed,
    pub(super) graph: DiGraph<Time, ()>,
    /// For each command, the position in the host's log of its enqueue.
    enqueued: Vec<usize>,
    /// Each wait: its step, the node that waits, and the node waited for.
    pub(super) waits: Vec<(StepId, NodeIndex, NodeIndex)>,
}

impl<'t> HappensBefore<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let detailed = trace.detailed.as_ref().expect("the run recorded its order");
        let mut this = Self {
            trace,
            detailed,
            graph: DiGraph::new(),
            enqueued: vec![0; trace.records.len()],
            waits: Vec::new(),
        };
        // Commands, then "this command and all before it in its queue", then user events, then the log.
        let commands = || trace.commands().map(|command| command.record().finished.or_never());
        let users =
            trace.users.iter().map(|user| user.signal.map_or(Time::MAX, |signal| signal.at));
        for time in commands().chain(commands().map(|_| Time::MAX)).chain(users) {
            this.graph.add_node(time);
        }
        let prerequisites = Prerequisites::of(trace);
        let mut tails = vec![None; trace.program.queues.len()];
        for command in trace.commands() {
            let (id, node) = (command.id(), this.node(command.event()));
            for &(event, why) in prerequisites.get(id) {
                this.graph.add_edge(node, this.node(event), ());
                if why == Why::Listed {
                    this.waits.push((command.record().step, node, this.node(event)));
                }
            }
            let queue = command.record().queue;
            this.graph.add_edge(this.drained(id), node, ());
            if let Some(previous) =
                tails[queue.index()].replace(id).filter(|_| !trace.is_in_order(queue))
            {
                this.graph.add_edge(this.drained(id), this.drained(previous), ());
            }
        }
        this.add_host(&prerequisites);
        this.add_meetings(&prerequisites);
        this
    }

    pub(super) fn node(&self, event: Event) -> NodeIndex {
        NodeIndex::new(match event.owner() {
            Owner::Command(id) => id.index(),
            Owner::User(id) => 2 * self.trace.records.len() + id.0 as usize,
        })
    }

    fn drained(&self, command: CommandId) -> NodeIndex {
        NodeIndex::new(self.trace.records.len() + command.index())
    }

    pub(super) fn first_host_node(&self) -> usize {
        2 * self.trace.records.len() + self.trace.users.len()
    }

    fn add_host(&mut self, prerequisites: &Prerequisites) {
        let mut latest = vec![None; self.trace.threads.len()];
        let (mut created, mut registered) = (HashMap::default(), HashMap::default());
        for &(thread, step, entry) in &self.detailed.order {
            let node = self.graph.add_node(Time::MAX);
            let mut before: Vec<NodeIndex> = Vec::from_iter(latest[thread.index()].replace(node));
            match entry {
                Order::Created(event) => {
                    created.insert(event, node);
                    self.graph.add_edge(self.node(event), node, ());
                    if let Some(id) = event.command() {
                        self.enqueued[id.index()] = node.index();
                    }
                }
                Order::SawCreated(event) => before.extend(created.get(&event)),
                Order::SawEnd(event) => before.push(self.node(event)),
                Order::SawDrained(last)
                    if self.trace.is_in_order(self.trace.record(last).queue) =>
                {
                    before.push(self.node(last.into()))
                }
                Order::SawDrained(last) => before.push(self.drained(last)),
                Order::Signalled(user) => _ = self.graph.add_edge(self.node(user.into()), node, ()),
                Order::Registered(callback) => _ = registered.insert(callback, node),
                Order::Began(callback) => {
                    // Callbacks may run in any order, so one does not follow the one before it.
                    before = Vec::from_iter(registered.get(&callback).copied());
                    let record = self.trace.callbacks[callback.0 as usize];
                    let started = record.event.command().filter(|_| record.on == Stage::Started);
                    before.extend(
                        started
                            .iter()
                            .flat_map(|&id| prerequisites.get(id))
                            .map(|&(event, _)| self.node(event)),
                    );
                }
            }
            if let (Order::SawEnd(_) | Order::SawDrained(_), Some(&awaited)) =
                (entry, before.last())
            {
                self.waits.push((step, node, awaited));
            }
            before.into_iter().for_each(|earlier| _ = self.graph.add_edge(node, earlier, ()));
        }
    }

    /// No member of an exchange touches its data before all have been enqueued and could start.
    fn add_meetings(&mut self, prerequisites: &Prerequisites) {
        for meeting in
            self.trace.meetings.all.iter().filter(|own| own.last.is_some() && own.members.len() > 1)
        {
            let met = self.graph.add_node(Time::MAX);
            for &member in &meeting.members {
                self.graph.add_edge(self.node(member.into()), met, ());
                self.graph.add_edge(met, NodeIndex::new(self.enqueued[member.index()]), ());
                for &(event, _) in prerequisites.get(member) {
                    self.graph.add_edge(met, self.node(event), ());
                }
            }
        }
    }

    /// A test for nodes that happened before all these, and so cannot follow any.
    pub(super) fn is_before_all(
        &self,
        nodes: &[NodeIndex],
    ) -> impl Fn(NodeIndex) -> bool + use<'_, 't> {
        let earliest = nodes.iter().map(|&node| self.graph[node]).min().unwrap_or_default();
        let first_entry =
            nodes.iter().map(|node| self.enqueued.get(node.index()).copied().unwrap_or(0)).min();
        let earlier_entries = self.first_host_node()..first_entry.unwrap_or(0);
        move |node| self.graph[node] < earliest || earlier_entries.contains(&node.index())
    }
}
