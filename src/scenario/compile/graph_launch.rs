//! A `GraphLaunch` as steps.
//!
//! As a driver does, it deals the commands out into chains. The first chain goes into the launch's own queue, and
//! each other into a queue for that branch. If several chains begin at once, a marker before them stands for
//! what came earlier. A last step, which has the launch's name, joins them all.

use std::ops::Range;

use cmdsim_models::QueueId;

use super::Compiler;
use super::graph::GraphCommand;
use super::layout::Surroundings;
use crate::program::command::{CommandKind, GraphRole};
use crate::program::value::QueueValue;
use crate::program::{Queue, Reference, StepId, Text};
use crate::scenario::syntax::{Key, Kind, RonStruct};

/// What a step has from the launch that it is part of.
#[derive(Clone, Debug)]
pub(super) struct GraphStep<'r> {
    launch: &'r RonStruct,
    pub role: GraphRole,
    /// In place of its record's.
    pub kind: Option<CommandKind>,
    branch: usize,
    /// Whether it has the launch's wait list.
    is_first: bool,
    /// The step that its queue already makes it follow.
    follows: Option<StepId>,
    /// Beyond those that it names.
    awaits: Vec<StepId>,
}

/// Chains of commands, in each of which a command comes after all before it.
#[derive(Default)]
struct Chains {
    /// For each command.
    chain_of: Vec<usize>,
    /// For each chain, its last command.
    tails: Vec<usize>,
    /// For each chain: the commands of it that have joined another's tail, and that tail.
    joins: Vec<Vec<(usize, usize)>>,
}

impl Chains {
    fn is_tail(&self, command: usize) -> bool {
        self.tails[self.chain_of[command]] == command
    }

    /// The tail of a chain that was joined before this command, and so is over when it is.
    fn take_joined(&mut self, command: usize) -> Option<usize> {
        while let Some((_, tail)) =
            self.joins[self.chain_of[command]].pop_if(|(by, _)| *by <= command)
        {
            if self.is_tail(tail) {
                return Some(tail);
            }
        }
        None
    }

    /// Returns the command that it comes behind, unless it begins a chain.
    fn add(&mut self, parents: &[usize]) -> Option<usize> {
        let own = self.chain_of.len();
        let open: Vec<usize> =
            parents.iter().copied().filter(|&parent| self.is_tail(parent)).collect();
        let behind = open
            .first()
            .copied()
            .or_else(|| parents.iter().find_map(|&parent| self.take_joined(parent)));
        let chain = behind.map_or(self.tails.len(), |behind| self.chain_of[behind]);
        if behind.is_none() {
            self.tails.push(own);
            self.joins.push(Vec::new());
        }
        self.chain_of.push(chain);
        self.tails[chain] = own;
        self.joins[chain].extend(open.into_iter().skip(1).map(|tail| (own, tail)));
        behind
    }
}

impl<'r> Compiler<'r> {
    pub(super) fn lay_out_launch(&mut self, launch: &'r RonStruct, around: Surroundings) {
        let (field, mut commands) =
            (self.require(launch, Key::Commands, "[..]"), self.sort_graph(launch));
        if let Some(field) = field.filter(|_| launch.records(Key::Commands).is_empty()) {
            self.report(field.place.fault("a GraphLaunch needs at least one command"));
        }
        if commands.iter().fold(false, |any, command| self.refuse_in_graph(command.record) | any) {
            (commands, self.has_faulty_graph) = (Vec::new(), true);
        }
        // An import says where each ran, and what ordered it.
        let is_placed =
            commands.iter().any(|command| command.record.get(Key::RecordedQueue).is_some());
        let queues_keep_order =
            is_placed || !self.program.queues.iter().any(|queue| queue.out_of_order);
        let roots = commands.iter().filter(|command| command.parents.is_empty()).count();
        let (around, start) = (self.inside_launch(launch, around), self.next_id());
        let plain = GraphStep {
            launch,
            role: GraphRole::Inner,
            kind: None,
            branch: 0,
            is_first: false,
            follows: None,
            awaits: Vec::new(),
        };
        let fork = (!is_placed && (roots > 1 || !queues_keep_order)).then_some(start);
        if fork.is_some() {
            self.graph_steps.insert(
                start,
                GraphStep {
                    role: GraphRole::Fork,
                    kind: Some(CommandKind::Marker),
                    is_first: true,
                    ..plain.clone()
                },
            );
            self.add_entry(launch, Text::default(), around);
        }

        let (first, mut chains) = (self.next_id(), Chains::default());
        let id_of = |position: usize| StepId(first.0 + position as u32);
        for (position, GraphCommand { record, parents }) in commands.iter().enumerate() {
            let behind = chains.add(parents);
            let place = |position: usize| {
                commands[position].record.get(Key::RecordedQueue).map(|field| &field.node)
            };
            let (branch, behind) = match is_placed {
                true => {
                    (0, parents.first().copied().filter(|&parent| place(parent) == place(position)))
                }
                false => (chains.chain_of[position], behind),
            };
            let is_root = parents.is_empty() && !is_placed;
            let step = GraphStep {
                role: match position {
                    0 => GraphRole::First,
                    _ if is_root => GraphRole::Root,
                    _ => GraphRole::Inner,
                },
                branch,
                is_first: id_of(position) == start,
                follows: behind.map(id_of).filter(|_| queues_keep_order),
                awaits: Vec::from_iter(
                    fork.filter(|_| is_root && (branch > 0 || !queues_keep_order)),
                ),
                ..plain.clone()
            };
            self.graph_steps.insert(id_of(position), step);
            self.lay_out_step(record, around);
        }

        let skipped = if is_placed { usize::MAX } else { usize::from(queues_keep_order) };
        let awaits: Vec<_> = chains.tails.into_iter().skip(skipped).map(id_of).collect();
        if launch.get(Key::Name).is_some() || !awaits.is_empty() {
            let id = self.next_id();
            self.graph_steps
                .insert(id, GraphStep { kind: Some(CommandKind::GraphLaunch), awaits, ..plain });
            let name = self.declare(launch, id);
            self.add_entry(launch, name, around);
        }
    }

    /// Says whether it cannot be laid out at all.
    fn refuse_in_graph(&mut self, record: &RonStruct) -> bool {
        if let Some(field) = record.get(Key::Queue) {
            let fault = field.place.fault("a command of a GraphLaunch names no queue");
            self.report(
                fault.help("give the GraphLaunch the `queue`, and order its commands with `after`"),
            );
        }
        for field in [Key::Blocking, Key::Pageable].into_iter().filter_map(|key| record.get(key)) {
            let fault =
                field.place.fault(format!("a command of a GraphLaunch cannot be `{}`", field.key));
            self.report(
                fault.help("it has no call of its own to wait in; move it out of the graph"),
            );
        }
        let is_nested = record.kind == Kind::GraphLaunch;
        if is_nested {
            self.report(
                record
                    .place
                    .fault("a GraphLaunch cannot hold another; list its commands in this one"),
            );
        }
        is_nested
    }

    pub(super) fn queue_in_graph(
        &mut self,
        record: &RonStruct,
        step: &GraphStep<'_>,
    ) -> QueueValue {
        if let Some(field) = record.get(Key::RecordedQueue) {
            let name = self.scalar(field, &field.node).unwrap_or_default();
            let queue = self.program.find_queue(name).map_err(|cause| field.place.fault(cause));
            return QueueValue::Fixed(self.keep(queue).unwrap_or(QueueId(0)));
        }
        // Any fault in the launch's queue is reported with its first step.
        let faults = self.faults.len();
        let queue = self.queue(step.launch);
        if !step.is_first && faults > 0 {
            self.faults.truncate(faults);
        }
        match queue {
            _ if step.branch == 0 => queue,
            QueueValue::Fixed(queue) => QueueValue::Fixed(self.branch(queue, step.branch)),
            QueueValue::Computed(mut computed) => {
                let queues = (0..self.program.queue_ids.len() as u32).map(QueueId);
                computed.replacements =
                    queues.map(|queue| self.branch(queue, step.branch)).collect();
                QueueValue::Computed(computed)
            }
        }
    }

    fn branch(&mut self, queue: QueueId, number: usize) -> QueueId {
        *self.branches.entry((queue, number)).or_insert_with(|| {
            let own = self.program[queue].clone();
            let name = format!("{} (branch {number})", own.name);
            self.program.add_queue(Queue {
                name,
                is_branch: true,
                out_of_order: false,
                legacy: false,
                non_blocking: true,
                ..own
            })
        })
    }

    pub(super) fn wait_list_in_graph(
        &mut self,
        record: &RonStruct,
        step: &GraphStep<'_>,
    ) -> Range<u32> {
        let own = record.get(Key::After).filter(|_| step.kind.is_none());
        let lists = [step.launch.get(Key::After).filter(|_| step.is_first), own];
        let mut references: Vec<_> =
            lists.into_iter().flatten().flat_map(|list| self.read_references(list)).collect();
        // Left to its queue, the command before it may be overlapped by a negative gap.
        let is_followed = |reference: &Reference| matches!(reference, Reference::Once(named) | Reference::Latest(named) if Some(*named) == step.follows);
        if let Some(position) = references.iter().position(is_followed) {
            references.remove(position);
        }
        references.extend(step.awaits.iter().map(|&step| match self.program[step].looped {
            true => Reference::Latest(step),
            false => Reference::Once(step),
        }));
        self.add_references(references)
    }
}
