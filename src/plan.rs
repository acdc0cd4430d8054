//! A program lowered for one device: each command's costs and each queue's way of submitting,
//! worked out once so that a command pays only for the features that it uses.

use std::sync::Arc;

use cmdsim_models::spec::{Flush, Latency, OutOfOrder, Preemption, Spec};
use cmdsim_models::{
    Amount, ContextId, Direction, QueueId, Routes, Spread, Tenancy, Topology, Traffic, Work,
};
use cmdsim_sim::{Duration, Time};
use foldhash::HashSet;

use crate::device::Device;
use crate::program::command::{
    AttributeTable, Attributes, AttributesId, Body, CommandKind, Descriptor, DescriptorId,
    GraphRole,
};
use crate::program::exchange::Exchange;
use crate::program::{Program, Queue, Step};

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub program: Arc<Program>,
    pub spec: Spec,
    pub flush: Flush,
    pub topology: Topology,
    /// For each queue; empty if the GPU needs no scheduler, since nothing divides it or stops a kernel.
    pub tenancies: Vec<Tenancy>,
    pub queues: Vec<QueuePlan>,
    /// Queues that a thread flushes, and keeps refilling, whatever it waits for.
    pub flushed_by_every_wait: Vec<QueueId>,
    /// Whether any command waits beyond a prerequisite's end.
    pub has_gaps: bool,
    /// Whether any command may start before the end of the one before it.
    pub has_overlaps: bool,
    /// Whether any command hangs or fails by itself.
    pub has_faults: bool,
    /// The program's, and then those that single passes have added.
    attributes: AttributeTable,
    /// For each of those.
    costs: Vec<Costs>,
    /// The program's, and then those that single passes have added.
    descriptors: Vec<Descriptor>,
    with_legacy: HashSet<ContextId>,
    /// For each GPU, the queues that the program's file gives it.
    pub queues_of_gpu: Vec<Vec<QueueId>>,
    /// For each communicator.
    spreads: Vec<Spread>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct QueuePlan {
    pub in_order: bool,
    /// Whether every enqueue hands its command straight to the device.
    pub flushes_at_once: bool,
    /// Whether nothing but its wait list and the command before it can then hold that command.
    pub submits_at_enqueue: bool,
    pub legacy: LegacyRole,
    /// Its parent or its child, which is flushed with it.
    pub partner: Option<QueueId>,
    pub priority: i32,
    pub context: ContextId,
    /// Its position among the queues of that context, which picks its channel.
    pub in_context: QueueId,
    pub routes: Routes,
}

/// A queue's part in the implicit order around CUDA's legacy stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LegacyRole {
    None,
    Legacy,
    Blocking,
}

/// The device's figures for one kind of command, or those of a replay in their place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Costs {
    /// The whole of its call, if that only takes this long and then enqueues.
    pub single_stage_call: Option<Duration>,
    call: Duration,
    /// Whether each entry of its wait list adds to the call.
    pays_for_list: bool,
    /// How far into its call it may start.
    lead: Option<Duration>,
    /// Whether its call returns only once it has ended.
    pub blocks: bool,
    /// Whether its call copies its bytes to the driver's staging buffer.
    pub is_staged: bool,
    /// Whether its call blocks while the queue's backlog is full.
    pub awaits_room: bool,
    /// From its flush to its earliest start.
    pub launch: Duration,
    gap: Option<Duration>,
    pub overlap: Option<Duration>,
    pub not_before: Option<Time>,
}

impl Plan {
    pub fn new(program: Arc<Program>, device: &Device) -> Self {
        // The scenario's flush policy replaces the device's, and an explicit change replaces both.
        let (spec, is_set) = (&device.spec, device.overrides.iter().any(|(key, _)| key == "flush"));
        let Latency { gap, graph_gap, host_function, cross_queue, scan, handover, signal, .. } =
            spec.latency;
        let mut plan = Self {
            spec: spec.clone(),
            flush: program.flush.filter(|_| !is_set).unwrap_or(spec.flush),
            topology: Topology::new(spec, program.gpu_count(), program.contexts.len()),
            tenancies: Vec::new(),
            queues: Vec::new(),
            flushed_by_every_wait: Vec::new(),
            has_gaps: !(gap + graph_gap + host_function + cross_queue + scan + handover + signal)
                .is_zero(),
            has_overlaps: false,
            has_faults: false,
            attributes: program.attributes.clone(),
            costs: Vec::new(),
            descriptors: program.descriptors.clone(),
            with_legacy: HashSet::default(),
            queues_of_gpu: vec![Vec::new(); program.gpu_count()],
            spreads: program.communicators.values().map(|gpus| Spread::of(gpus, spec)).collect(),
            program,
        };
        plan.lower_attributes();
        for (id, queue) in (0..).map(QueueId).zip(&plan.program.queues) {
            plan.queues_of_gpu[queue.gpu.index()].push(id);
        }
        let (program, usual) = (&plan.program, [Queue::named("")]);
        // A `Context` has yet to make its queues.
        let queues = if program.queues.is_empty() { &usual } else { &program.queues[..] };
        let is_special = |queue: &Queue| {
            queue.partition.is_some()
                || queue.preemption.unwrap_or(spec.preemption) != Preemption::Group
        };
        if plan.has_turns()
            || program.size.has_spins
            || program.size.has_exchanges
            || device.policy.is_some()
            || queues.iter().any(is_special)
        {
            plan.tenancies = queues.iter().map(|queue| program.tenancy(queue, spec)).collect();
        }
        plan
    }

    /// Whether several contexts take turns.
    #[inline]
    pub fn has_turns(&self) -> bool {
        self.program.contexts.len() > 1
    }

    /// Whether a kernel may be preempted, or lose the GPU with its context.
    pub fn can_stop_kernels(&self) -> bool {
        self.has_turns() || self.can_preempt()
    }

    pub fn can_preempt(&self) -> bool {
        self.tenancies.iter().any(|own| own.preemption != Preemption::Group)
    }

    /// For how long after its end an event can still hold anything up. `None` if steps have figures of their own.
    pub fn longest_gap(&self) -> Option<Duration> {
        let Latency {
            gap,
            graph_gap,
            host_function,
            cross_queue,
            scan,
            handover,
            signal,
            wake,
            ..
        } = self.spec.latency;
        let usual = gap + cross_queue + scan.times(self.spec.channels.unwrap_or(0).into());
        let has_own = |step: &Step| match step {
            Step::Command(command) => {
                let varying = command.varying_attributes();
                self.program.attributes_of(command).replay.is_some()
                    || varying.is_some_and(|own| own.replay.is_some())
            }
            Step::Sync(sync) => sync.latency.is_some(),
            Step::LastPass(last, other) => last.latency.is_some() || other.latency.is_some(),
            _ => false,
        };
        [usual, graph_gap, host_function, handover, signal, wake]
            .into_iter()
            .max()
            .filter(|_| !self.program.steps.iter().any(has_own))
    }

    pub fn tenancy(&self, queue: QueueId) -> Tenancy {
        self.program.tenancy(&self.program[queue], &self.spec)
    }

    /// Takes on the program's queues that are new since the last call, and returns the first that changed.
    pub fn lower_queues(&mut self) -> usize {
        let (queues, driver) = (&self.program.queues, &self.spec.driver);
        // A `Context` can make its legacy queue after others.
        let context_of = |index: usize| self.program.context_on_gpu(QueueId(index as u32));
        for index in (self.queues.len()..queues.len()).filter(|&index| queues[index].legacy) {
            self.with_legacy.insert(context_of(index));
            self.queues.clear();
        }
        let first = self.queues.len();
        let mut counts = vec![0; self.topology.contexts()];
        // Only a `Context` adds queues later, and it has one context.
        counts[0] = first as u32;
        let flushes_at_once = self.flush == Flush::Eager && !driver.parks_commands;
        self.queues.extend((first..).zip(&queues[first..]).map(|(index, queue)| {
            let context = context_of(index);
            counts[context.index()] += 1;
            let in_order = !queue.out_of_order || driver.out_of_order != OutOfOrder::Native;
            let legacy = match queue.legacy {
                true => LegacyRole::Legacy,
                false if self.with_legacy.contains(&context) && !queue.non_blocking => {
                    LegacyRole::Blocking
                }
                false => LegacyRole::None,
            };
            QueuePlan {
                in_order,
                flushes_at_once,
                submits_at_enqueue: in_order
                    && flushes_at_once
                    && legacy == LegacyRole::None
                    && self.spec.channels.is_none(),
                legacy,
                partner: queue.parent,
                priority: queue.priority,
                context,
                in_context: QueueId(counts[context.index()] - 1),
                routes: self.topology.routes(context),
            }
        }));
        for (id, queue) in (first as u32..).map(QueueId).zip(&queues[first..]) {
            if let Some(parent) = queue.parent {
                self.queues[parent.index()].partner = Some(id);
            }
        }
        // A wait for a command of one partner no longer shows that the other's window has moved on.
        // Nor does a wait for a graph flush its branches.
        let has_branches = self.window().is_some() && self.program.has_branches();
        let is_shared = |queue: &QueuePlan| match self.flush {
            Flush::Eager => false,
            Flush::OnDemand => self.program.waits_flush_every_queue,
            Flush::Window(_) => {
                self.program.waits_flush_every_queue || has_branches || queue.partner.is_some()
            }
        };
        let new = (first as u32..).map(QueueId).zip(&self.queues[first..]);
        self.flushed_by_every_wait
            .extend(new.filter(|(_, queue)| is_shared(queue)).map(|(id, _)| id));
        first
    }

    pub fn has_communication(&self) -> bool {
        self.attributes.all().iter().any(|attributes| attributes.communication)
    }

    fn lower_attributes(&mut self) {
        for attributes in &self.attributes.all()[self.costs.len()..] {
            let costs = self.lower(attributes);
            self.has_gaps |= costs.gap.is_some_and(|gap| !gap.is_zero());
            self.has_faults |= attributes.fault.is_some();
            self.has_overlaps |= costs.overlap.is_some();
            self.costs.push(costs);
        }
    }

    fn lower(&self, attributes: &Attributes) -> Costs {
        let (Spec { calls, latency, driver, .. }, replay) = (&self.spec, attributes.replay());
        let (usual_call, usual_launch) = match attributes.kind {
            kind if kind.is_kernel() => (calls.kernel, latency.kernel),
            CommandKind::Copy | CommandKind::Fill => (calls.copy, latency.kernel),
            CommandKind::HostFunction => (calls.host_function, latency.host_function),
            kind if kind.is_marker() => (calls.marker, latency.marker),
            _ => (calls.transfer, latency.transfer),
        };
        let is_on_device = attributes.kind.is_device_work() && !attributes.kind.crosses_link();
        let usual_launch =
            if attributes.graph.is_some() && is_on_device { latency.graph } else { usual_launch };
        let usual_call = attributes.graph.map_or(usual_call, |role| match role {
            GraphRole::First => calls.graph,
            GraphRole::Root => calls.graph_root,
            GraphRole::Inner | GraphRole::Fork => Duration::ZERO,
        });
        let has_own_call = attributes.graph.is_none_or(|role| role == GraphRole::First);
        let call = replay.call_time.unwrap_or(usual_call);
        let pays_for_list = has_own_call
            && replay.call_time.is_none()
            && !(calls.dependency + calls.user_dependency).is_zero();
        let is_pageable = attributes.body.is_pageable();
        let is_staged = is_pageable
            && self.spec.link.staging.is_some()
            && attributes.kind.direction() == Some(Direction::Write);
        let blocks = attributes.blocking
            || is_pageable && !is_staged
            || driver.blocking_transfers && attributes.kind.crosses_link();
        let awaits_room = has_own_call && self.backlog().is_some();
        let has_one_stage = !(pays_for_list
            || blocks
            || is_staged
            || awaits_room
            || driver.waits_on_host
            || driver.lazy_status)
            && replay.latency.is_none_or(|lead| lead >= call);
        Costs {
            single_stage_call: has_one_stage.then(|| self.on_this_host(call)),
            call,
            pays_for_list,
            lead: replay.latency,
            blocks,
            is_staged,
            awaits_room,
            // A replay's latency counts from the call's start, so the call has covered part of it.
            launch: replay.latency.map_or(usual_launch, |from_call| from_call - call),
            gap: replay.gap.or(replay.overlap.map(|_| Duration::ZERO)),
            overlap: replay.overlap,
            not_before: replay.not_before,
        }
    }

    pub fn intern(&mut self, attributes: Attributes) -> AttributesId {
        let id = self.attributes.intern(attributes);
        self.lower_attributes();
        id
    }

    #[inline(always)]
    pub fn add_descriptor(&mut self, descriptor: Descriptor) -> DescriptorId {
        self.descriptors.push(descriptor);
        DescriptorId(self.descriptors.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn descriptor(&self, DescriptorId(id): DescriptorId) -> &Descriptor {
        &self.descriptors[id as usize]
    }

    /// In order of their ids.
    pub fn descriptors(&self) -> impl Iterator<Item = &Descriptor> {
        self.descriptors.iter()
    }

    #[inline(always)]
    pub fn attributes(&self, descriptor: &Descriptor) -> &Attributes {
        &self.attributes[descriptor.attributes]
    }

    #[inline(always)]
    pub fn costs(&self, descriptor: &Descriptor) -> &Costs {
        &self.costs[descriptor.attributes.index()]
    }

    #[inline(always)]
    pub fn work(&self, descriptor: &Descriptor) -> Work<'_> {
        match self.attributes(descriptor) {
            Attributes { body: Body::Exchange(own), .. } => {
                descriptor.exchange_work(own.share, self.traffic(descriptor, own).time())
            }
            attributes => descriptor.work(attributes),
        }
    }

    #[inline(never)]
    pub fn traffic(&self, descriptor: &Descriptor, exchange: &Exchange) -> Traffic {
        let own = self.program[descriptor.queue].gpu;
        let spread = match exchange.peer {
            Some(peer) => Spread::of(&[own.min(peer), own.max(peer)], &self.spec),
            None => self.spreads[exchange.communicator.0 as usize],
        };
        match descriptor.amount() {
            Amount::Time(time) => Traffic::lasting(time),
            Amount::Bytes(bytes) => Traffic::of(
                &self.spec,
                descriptor.kind.routing(),
                spread,
                bytes,
                exchange.scale.get(),
            ),
        }
    }

    #[inline(always)]
    pub fn queue(&self, queue: QueueId) -> &QueuePlan {
        &self.queues[queue.index()]
    }

    /// Kernels and markers do. Measured graphs show no branch that waits behind another in a channel.
    pub fn takes_a_channel(&self, command: &Descriptor) -> bool {
        (command.kind.is_kernel() || command.kind.is_marker())
            && !self.program[command.queue].is_branch
    }

    /// How many commands of a queue may be in flight, as in CM.
    #[inline]
    pub fn window(&self) -> Option<u32> {
        if let Flush::Window(size) = self.flush { Some(size) } else { None }
    }

    /// How many unfinished commands make an enqueue block. A window takes its place.
    pub fn backlog(&self) -> Option<u32> {
        self.spec.backlog.filter(|_| self.window().is_none())
    }

    /// What a call that usually takes `cost` takes the program's host.
    pub fn on_this_host(&self, cost: Duration) -> Duration {
        cost.scaled(self.program.call_scale.unwrap_or(1.0))
    }

    /// What an enqueue call costs before its command is in the queue, and after. It lists this many
    /// commands and user events.
    pub fn call_costs(&self, costs: &Costs, commands: usize, users: usize) -> [Duration; 2] {
        let calls = &self.spec.calls;
        let list =
            calls.dependency.times(commands as u64) + calls.user_dependency.times(users as u64);
        let whole = if costs.pays_for_list { costs.call + list } else { costs.call };
        let before = costs.lead.map_or(whole, |lead| lead.min(whole));
        [before, whole - before]
    }

    /// For a staged upload: how long its call copies before the enqueue, and after the start if it waits for that.
    pub fn staging(&self, descriptor: &Descriptor) -> Option<(Duration, Option<Duration>)> {
        match self.costs(descriptor).is_staged.then(|| self.work(descriptor))? {
            Work::Transfer(transfer) => self.spec.staging_times(&transfer),
            _ => None,
        }
    }

    /// From the end of a command, or else of a user event, to the earliest start of one that waits for it.
    pub fn gap(
        &self,
        from: Option<&Descriptor>,
        to: &Descriptor,
        occupied_channels: u32,
    ) -> Duration {
        let latency = &self.spec.latency;
        if let Some(own) = self.costs(to).gap {
            return own;
        }
        let is_function = |command: &Descriptor| command.kind == CommandKind::HostFunction;
        if is_function(to) && !from.is_some_and(is_function) {
            return latency.host_function;
        }
        let Some(from) = from else { return latency.signal };
        match (from.kind.crosses_link(), to.kind.crosses_link()) {
            _ if to.kind.is_marker() => Duration::ZERO,
            _ if is_function(from) => latency.handover,
            // A copy or fill hands over to a kernel in the usual way.
            (false, false)
                if self.attributes(to).graph == Some(GraphRole::Inner)
                    && from.kind.direction().is_none() =>
            {
                latency.graph_gap
            }
            (false, false) => {
                latency.gap
                    + latency.cross_queue.times((from.queue != to.queue).into())
                    + latency.scan.times(occupied_channels.saturating_sub(1).into())
            }
            (true, true) if from.kind.direction() == to.kind.direction() => Duration::ZERO,
            _ => latency.handover,
        }
    }
}
