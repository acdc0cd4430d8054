//! Rewriting a program, for what-ifs and suggestions. The result is a program like any other.

use std::collections::BTreeSet;
use std::sync::Arc;

use cmdsim_models::{Amount, Kernel, QueueId};
use cmdsim_sim::Duration;

use super::command::{Attributes, Body, Descriptor, Factor, Replay};
use super::exchange::Exchange;
use super::step::{AmountValue, AttributesValue, BodyValue, CommandStep, SyncCall, SyncStep};
use super::value::{DurationValue, QueueValue};
use super::{Program, Queue, Reference, Step, StepId, ThreadId};

impl Program {
    pub(super) fn command_mut(&mut self, id: StepId) -> (&mut CommandStep, &mut Descriptor) {
        let Step::Command(command) = &mut self.steps[id.index()] else {
            unreachable!("{id:?} is no command")
        };
        let descriptor = &mut self.descriptors[command.descriptor.0 as usize];
        (command, descriptor)
    }

    pub(super) fn change_attributes(&mut self, id: StepId, change: impl FnOnce(&mut Attributes)) {
        let old = self.command_mut(id).1.attributes;
        let mut attributes = self.attributes[old].clone();
        change(&mut attributes);
        if attributes != self.attributes[old] {
            self.command_mut(id).1.attributes = self.attributes.intern(attributes);
        }
    }

    pub fn scale(&mut self, factor: f64, is_match: impl Fn(&Descriptor) -> bool) {
        let matching = self.commands().filter(|(_, command)| is_match(&self[command.descriptor]));
        for id in matching.map(|(id, _)| id).collect::<Vec<_>>() {
            self.scale_step(id, factor);
        }
    }

    /// A command, or host work.
    pub fn scale_step(&mut self, id: StepId, factor: f64) {
        if let Step::Command(_) = self.steps[id.index()] {
            self.scale_staging(id, factor);
            self.scale_command(id, factor);
        }
        self.scale_work(id, factor);
    }

    /// The call of a staged copy lasts about as long as the copy does.
    fn scale_staging(&mut self, id: StepId, factor: f64) {
        let descriptor = *self.command_mut(id).1;
        self.change_attributes(id, |attributes| {
            let replay = attributes.replay();
            if let Some(time) = descriptor.staging(attributes) {
                let call_time = replay.call_time.map(|call| call - time + time.scaled(factor));
                attributes.replay = Some(Arc::new(Replay { call_time, ..replay }));
            }
        });
    }

    /// A transfer with a size keeps its bytes.
    pub fn scale_command(&mut self, id: StepId, factor: f64) {
        let (command, descriptor) = self.command_mut(id);
        let is_sized = matches!(descriptor.amount(), Amount::Bytes(_));
        if let Amount::Time(time) = descriptor.amount() {
            *descriptor = descriptor.with_amount(Amount::Time(time.scaled(factor)));
        }
        let scale_body = |body: &mut Body| match body {
            Body::Task(kernels, _) => {
                *kernels =
                    kernels.iter().map(|&k| Kernel { time: k.time.scaled(factor), ..k }).collect();
            }
            Body::Transfer { scale, .. } | Body::Exchange(Exchange { scale, .. }) if is_sized => {
                *scale = Factor::new(scale.get() * factor)
            }
            _ => {}
        };
        if let Some(varying) = &mut command.varying {
            if let Some(AmountValue::Time(time)) = &mut varying.amount {
                time.scale(factor);
            }
            match varying.attributes.as_mut().map(|attributes| &mut attributes.body) {
                Some(BodyValue::Fixed(body)) => scale_body(body),
                Some(BodyValue::Exchange(own)) => own.scale = Factor::new(own.scale.get() * factor),
                Some(BodyValue::Task(kernels, _)) => {
                    kernels.iter_mut().for_each(|k| k.0.scale(factor))
                }
                _ => {}
            }
        }
        self.change_attributes(id, |attributes| scale_body(&mut attributes.body));
    }

    /// Time whose cause was not recorded stays as it is.
    pub fn scale_work(&mut self, id: StepId, factor: f64) {
        if !self.is_unrecorded(id)
            && let Step::Work(time) = &mut self.steps[id.index()]
        {
            time.scale(factor);
        }
    }

    /// The loops that have a name and are not timed, unless the program is too long to keep all their passes.
    pub fn loops_to_watch(&self) -> impl Iterator<Item = StepId> {
        const MOST_STEPS: u64 = 20_000_000;
        let is_untimed = |id: &StepId| matches!(&self.steps[id.index()], Step::Repeat(repeat) if !repeat.is_timed());
        self.step_ids()
            .filter(is_untimed)
            .filter(|&id| self.name_of(id).is_some() && self.size.steps <= MOST_STEPS)
    }

    pub fn watch_named_loops(&mut self) {
        for id in self.loops_to_watch().collect::<Vec<_>>() {
            if let Step::Repeat(repeat) = &mut self.steps[id.index()] {
                (repeat.is_watched, self.size.has_timed_loops) = (true, true);
            }
        }
    }

    pub fn scale_host(&mut self, work: f64, calls: f64) {
        self.step_ids().for_each(|id| self.scale_work(id, work));
        *self.call_scale.get_or_insert(1.0) *= calls;
    }

    /// Scales the work of some steps, and their calls as far as those were recorded.
    pub fn scale_host_in(&mut self, steps: &[bool], factor: f64) {
        for id in self.step_ids().filter(|id| steps[id.index()]) {
            match &mut self.steps[id.index()] {
                Step::Command(_) => self.scale_call(id, factor),
                Step::Sync(sync) => sync.call_time.iter_mut().for_each(|time| time.scale(factor)),
                _ => self.scale_work(id, factor),
            }
        }
    }

    /// Scales a command's recorded call, and the part of its latency that lies within that call.
    pub fn scale_call(&mut self, id: StepId, factor: f64) {
        self.change_attributes(id, |attributes| {
            let replay = attributes.replay();
            if let Some(call) = replay.call_time {
                let latency = replay.latency.map(|own| own.min(call).scaled(factor) + (own - call));
                attributes.replay = Some(Arc::new(Replay {
                    call_time: Some(call.scaled(factor)),
                    latency,
                    ..replay
                }));
            }
        });
    }

    /// Of some steps, drops every sync.
    pub fn drop_syncs_in(&mut self, steps: &[bool]) {
        let syncs = self
            .step_ids()
            .filter(|&id| steps[id.index()] && self.is_sync(id) && !self.is_in_background(id));
        syncs.collect::<Vec<_>>().into_iter().for_each(|id| self.drop_sync(id));
    }

    /// Whether a step holds the host until the device has done something.
    pub fn is_sync(&self, id: StepId) -> bool {
        let is_command = |reference: &Reference| {
            reference.step().is_none_or(|step| matches!(self.steps[step.index()], Step::Command(_)))
        };
        match self.steps.get(id.index()) {
            Some(Step::Sync(sync) | Step::LastPass(sync, _)) => {
                matches!(sync.call, SyncCall::Finish)
                    || self.references(&sync.events).iter().any(is_command)
            }
            Some(Step::Command(command)) => {
                let varying = command.varying_attributes();
                varying.map_or(self.attributes_of(command).may_block(), AttributesValue::may_block)
            }
            _ => false,
        }
    }

    /// Keeps only the last sync, and in a loop only its last pass. A background loop needs its own to set its pace.
    pub fn drop_syncs(&mut self) {
        let syncs: Vec<_> =
            self.step_ids().filter(|&id| self.is_sync(id) && !self.is_in_background(id)).collect();
        let last = syncs.iter().copied().max_by_key(|&id| (self[id].thread == ThreadId::MAIN, id));
        for id in syncs {
            match &self.steps[id.index()] {
                _ if Some(id) != last => self.drop_sync(id),
                _ if !self[id].looped => {}
                Step::Sync(sync) => {
                    self.waits_flush_every_queue = true;
                    // It still cannot get ahead of the thread that makes what it names.
                    let earlier = SyncStep { events: sync.events.clone(), ..free_flush() };
                    self.steps[id.index()] = Step::LastPass(sync.clone(), Box::new(earlier));
                }
                Step::Command(_) => self.drop_sync(id),
                _ => {}
            }
        }
    }

    /// What the sync flushed is left to the waits that remain.
    pub fn drop_sync(&mut self, id: StepId) {
        self.waits_flush_every_queue = true;
        match &mut self.steps[id.index()] {
            step @ (Step::Sync(_) | Step::LastPass(..)) => {
                *step = Step::Sync(Box::new(free_flush()))
            }
            Step::Command(_) => {
                self.varying_attributes_mut(id)
                    .into_iter()
                    .for_each(|attributes| attributes.blocking = false);
                self.change_attributes(id, |attributes| attributes.blocking = false);
                self.pin_memory(id);
            }
            _ => {}
        }
    }

    pub(super) fn varying_attributes_mut(&mut self, id: StepId) -> Option<&mut AttributesValue> {
        self.command_mut(id).0.varying.as_mut()?.attributes.as_mut()
    }

    pub(super) fn pin_memory(&mut self, id: StepId) {
        if let Some(AttributesValue { body: BodyValue::Fixed(body), .. }) =
            self.varying_attributes_mut(id)
        {
            body.pin();
        }
        self.change_attributes(id, |attributes| attributes.body.pin());
    }

    /// Whether [`move_aside`](Self::move_aside) can move a command. A marker outside a graph stands for its place in its
    /// queue, and the commands of an out-of-order queue already overlap.
    pub fn can_move_aside(&self, command: &CommandStep) -> bool {
        let descriptor = &self[command.descriptor];
        let is_computed = command.has_varying_queue();
        let is_in_graph = self.attributes_of(command).graph.is_some();
        (is_in_graph || !descriptor.kind.is_marker())
            && (is_computed || !self[descriptor.queue].out_of_order)
    }

    /// Moves matching commands to a child of their queue.
    pub fn move_aside(&mut self, is_match: impl Fn(&Descriptor) -> bool) {
        let steps = self
            .commands()
            .filter(|(_, c)| is_match(&self[c.descriptor]) && self.can_move_aside(c));
        let (steps, count): (Vec<_>, _) =
            (steps.map(|(id, _)| id).collect(), self.queues.len() as u32);
        let (mut parents, mut any_is_computed) = (BTreeSet::new(), false);
        for &id in &steps {
            match self.command_mut(id) {
                (CommandStep { varying: Some(v), .. }, _) if v.queue.is_some() => {
                    any_is_computed = true
                }
                (_, descriptor) => _ = parents.insert(descriptor.queue),
            }
        }
        parents.extend((0..count).map(QueueId).filter(|_| any_is_computed));
        let children = self.add_children(&parents);
        for id in steps {
            self.sites[id.index()].keeps_passes = true;
            let (command, descriptor) = self.command_mut(id);
            descriptor.queue = children[descriptor.queue.index()];
            if let Some(QueueValue::Computed(queue)) =
                command.varying.as_mut().and_then(|v| v.queue.as_mut())
            {
                queue.replacements = match &queue.replacements[..] {
                    [] => children.clone(),
                    branches => branches.iter().map(|branch| children[branch.index()]).collect(),
                };
            }
        }
    }

    /// Returns for each queue its child, or itself if it has none.
    fn add_children(&mut self, parents: &BTreeSet<QueueId>) -> Arc<[QueueId]> {
        let mut children: Vec<_> = (0..self.queues.len() as u32).map(QueueId).collect();
        for (child, queue) in (0..).map(QueueId).zip(&self.queues) {
            if let Some(parent) = queue.parent {
                children[parent.index()] = child;
            }
        }
        for &parent in parents {
            if children[parent.index()] == parent
                && self[parent].parent.is_none()
                && !self[parent].out_of_order
            {
                children[parent.index()] = self.add_queue(Queue {
                    name: format!("{} (aside)", self[parent].name),
                    // Beside the legacy queue, only a non-blocking one can overlap.
                    non_blocking: self[parent].non_blocking || self[parent].legacy,
                    legacy: false,
                    parent: Some(parent),
                    ..self[parent].clone()
                });
            }
        }
        children.into()
    }
}

/// What is left of a wait. Its flush stays, or the change would add deadlocks of its own.
fn free_flush() -> SyncStep {
    let call_time = Some(DurationValue::Fixed(Duration::ZERO));
    SyncStep { call: SyncCall::Flush, queue: None, events: 0..0, call_time, latency: None }
}
