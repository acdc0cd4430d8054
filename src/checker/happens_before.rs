//! What a program guarantees about order, whatever the timing: through queues, events and the host.

use std::collections::{BTreeMap, VecDeque};

use cmdsim_models::CommandId;
use cmdsim_sim::Time;
use foldhash::{HashMap, HashSet};
use petgraph::graph::{DiGraph, NodeIndex};

use super::prerequisites::Prerequisites;
use crate::program::StepId;
use crate::program::command::Access;
use crate::program::op::Stage;
use crate::trace::tables::{Binding, Order, Owner, State, Why};
use crate::trace::{Detailed, Event, Trace};

/// Two uses of one buffer, at least one a write, that nothing orders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Race<'t>(pub &'t Binding, pub &'t Binding);

/// Edges point from a node to what precedes it. Each node holds an upper bound on when it happened.
pub(crate) struct HappensBefore<'t> {
    trace: &'t Trace,
    detailed: &'t Detailed,
    graph: DiGraph<Time, ()>,
    /// For each command, the position in the host's log of its enqueue.
    enqueued: Vec<usize>,
    /// Each wait: its step, the node that waits, and the node waited for.
    waits: Vec<(StepId, NodeIndex, NodeIndex)>,
}

impl<'t> HappensBefore<'t> {
    pub fn new(trace: &'t Trace, detailed: &'t Detailed) -> Self {
        let mut this = Self {
            trace,
            detailed,
            graph: DiGraph::new(),
            enqueued: vec![0; trace.records.len()],
            waits: Vec::new(),
        };
        // Commands, then "this command and all before it in its queue", then user events, then the log.
        let commands = || trace.records.iter().map(|record| record.finished.or_never());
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
        this
    }

    fn node(&self, event: Event) -> NodeIndex {
        NodeIndex::new(match event.owner() {
            Owner::Command(id) => id.index(),
            Owner::User(id) => 2 * self.trace.records.len() + id.0 as usize,
        })
    }

    fn drained(&self, command: CommandId) -> NodeIndex {
        NodeIndex::new(self.trace.records.len() + command.index())
    }

    fn first_host_node(&self) -> usize {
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
                Order::SawDrained(last) if self.trace.is_in_order(self.trace[last].queue) => {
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

    /// Removes from `targets` each command that precedes one of `from`, or a node that `is_past`.
    fn search(
        &self,
        from: Vec<NodeIndex>,
        targets: &mut HashSet<NodeIndex>,
        is_past: impl Fn(NodeIndex) -> bool,
    ) {
        // What happened before the targets cannot follow them.
        let earliest = targets.iter().map(|&target| self.graph[target]).min().unwrap_or_default();
        let first_entry = targets
            .iter()
            .map(|target| self.enqueued.get(target.index()).copied().unwrap_or(0))
            .min();
        let (mut seen, mut open) = (HashSet::default(), VecDeque::from(from));
        while let Some(node) = open.pop_front().filter(|_| !targets.is_empty()) {
            let is_too_early = self.graph[node] < earliest
                || (self.first_host_node()..first_entry.unwrap_or(0)).contains(&node.index());
            if is_too_early || !seen.insert(node) {
                continue;
            }
            targets.remove(&node);
            if is_past(node) {
                targets.clear();
            }
            open.extend(self.graph.neighbors(node));
        }
    }

    /// The first race between each two steps.
    pub fn races(&self) -> Vec<Race<'t>> {
        let trace = self.trace;
        let mut buffers = BTreeMap::<&str, Vec<&Binding>>::new();
        for binding in &self.detailed.bindings {
            let record = &trace[binding.command];
            if record.started.get().is_some() || record.state <= State::Flushed {
                buffers.entry(&binding.buffer).or_default().push(binding);
            }
        }
        let mut races = BTreeMap::new();
        let steps = |a: &Binding, b: &Binding| {
            let (a, b) = (trace[a.command].step, trace[b.command].step);
            (a.min(b), a.max(b))
        };
        for mut uses in buffers.into_values() {
            // The order of this run agrees with every order that is guaranteed.
            uses.sort_by_key(|b| {
                (
                    trace[b.command].started.or_never(),
                    trace[b.command].finished.or_never(),
                    b.command,
                )
            });
            let (mut writer, mut readers) = (None::<&Binding>, Vec::<&Binding>::new());
            let mut after_writer = HashSet::default();
            for this in uses {
                let (node, writes) = (self.node(this.command.into()), this.access == Access::Write);
                let mut rivals: Vec<&Binding> =
                    writer.into_iter().chain(readers.iter().copied().filter(|_| writes)).collect();
                // The kernels of one task run side by side; one kernel does not race itself.
                rivals.retain(|rival| {
                    let is_itself = rival.command == this.command
                        && (rival.kernel == this.kernel || rival.kernel.zip(this.kernel).is_none());
                    !is_itself && !races.contains_key(&steps(rival, this))
                });
                let mut unordered =
                    rivals.iter().map(|rival| self.node(rival.command.into())).collect();
                self.search(self.graph.neighbors(node).collect(), &mut unordered, |n| {
                    !writes && after_writer.contains(&n)
                });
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

    /// Steps with a wait that, in every pass, something else already implies; and what it waits for.
    pub fn redundant_waits(&self) -> Vec<(StepId, Event)> {
        /// A longer loop is judged by its first passes.
        const WAITS_TRIED: usize = 200;
        let mut verdicts = BTreeMap::<(StepId, Option<StepId>), (Option<Event>, usize)>::new();
        let callbacks = self.trace.program.callback_thread();
        for &(step, node, awaited) in &self.waits {
            let is_host = node.index() >= self.first_host_node();
            let commands = self.trace.records.len();
            let event = (awaited.index() < commands)
                .then(|| Event::from(CommandId(awaited.index() as u32)));
            let is_written = !is_host
                || matches!(self.trace.program.steps[step.index()], crate::program::Step::Sync(_));
            if !is_written || self.trace.program[step].thread == callbacks {
                continue;
            }
            // A host call is redundant only as a whole; a wait list, entry by entry.
            let entry = event.filter(|_| !is_host).map(|event| self.trace.step_of(event));
            let (verdict, tried) = verdicts.entry((step, entry)).or_insert((event, 0));
            *tried += 1;
            if verdict.is_some() && *tried <= WAITS_TRIED {
                let mut others: Vec<_> = self.graph.neighbors(node).collect();
                others.remove(
                    others.iter().position(|&other| other == awaited).expect("a wait is an edge"),
                );
                let mut targets = HashSet::from_iter([awaited]);
                self.search(others, &mut targets, |_| false);
                *verdict = verdict.filter(|_| targets.is_empty());
            }
        }
        verdicts.into_iter().filter_map(|((step, _), (event, _))| Some((step, event?))).collect()
    }
}
