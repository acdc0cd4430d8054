//! Works out each step's values as its thread reaches it, and makes the call.

use cmdsim_models::spec::Spec;
use cmdsim_models::{Amount, CommandId, QueueId};
use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Span, Time};
use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::cursor::Cursor;
use crate::input::Fault;
use crate::program::command::{Attributes, DescriptorId, GraphRole};
use crate::program::expr::Period;
use crate::program::step::{CallbackStep, CommandStep, SyncCall, SyncStep, VaryingCommand};
use crate::program::value::{DurationValue, Iteration};
use crate::program::{Instance, Program, Step, StepId, ThreadId, check_fit};
use crate::runtime::{Call, Runtime, SyncTiming};
use crate::trace::Level;

#[derive(Clone)]
pub(super) struct Interpreter<'p> {
    program: &'p Program,
    /// The last one is the callback thread's.
    cursors: Vec<Cursor<'p>>,
    /// The body of each callback that has yet to run.
    bodies: Slab<Cursor<'p>>,
    signalled: HashSet<Instance>,
    /// For each thread and queue, the latest command of the queue's child that it has waited for.
    joined: HashMap<(ThreadId, QueueId), CommandId>,
    /// Whether an enqueue needs more than its step's values: for a fault, `until`, child queue, log or lazy driver.
    has_enqueue_extras: bool,
    records_buffers: bool,
    /// For each step that varies and has run in a loop.
    cycles: Vec<Option<Cycle>>,
}

/// The descriptors of a step's first passes, which later passes repeat if it has a period.
#[derive(Clone)]
struct Cycle {
    period: Option<Period>,
    descriptors: Vec<DescriptorId>,
}

impl<'p> Interpreter<'p> {
    pub fn new(program: &'p Program, level: Level, spec: &Spec) -> Self {
        let cursors = program
            .threads
            .iter()
            .map(|own| Cursor::new(own.steps.clone(), Vec::new(), Vec::new()));
        let has_children = program.queues.iter().any(|queue| queue.parent.is_some());
        Self {
            program,
            cursors: cursors.chain([Cursor::default()]).collect(),
            bodies: Slab::new(),
            signalled: HashSet::default(),
            joined: HashMap::default(),
            has_enqueue_extras: !program.injected.is_empty()
                || program.size.has_spins
                || has_children
                || level > Level::Times
                || spec.driver.lazy_status,
            records_buffers: level > Level::Times,
            cycles: Vec::new(),
        }
    }

    /// Gives a thread its next call, moves it on in its loops, or ends it.
    #[inline(always)]
    pub fn next_call(&mut self, runtime: &mut Runtime<'_>, id: ThreadId) -> Result<(), Fault> {
        let (program, cursor) = (self.program, &mut self.cursors[id.index()]);
        let Some(step) = cursor.steps.next().map(StepId) else {
            if !cursor.end_pass(runtime, id)? {
                self.end_script(runtime, id);
            }
            return Ok(());
        };
        let thread = &mut runtime.host[id];
        thread.step = step;
        thread.events.clear();
        let Step::Command(command) = &program.steps[step.index()] else {
            return self.other_step(runtime, id, step);
        };
        let has_its_events = runtime.resolve(program, id, cursor, &command.after)?;
        let mut descriptor = command.descriptor;
        if let Some(varying) = &command.varying {
            descriptor = self.descriptor_for_pass(runtime, id, descriptor, varying)?;
        }
        if self.has_enqueue_extras || !has_its_events {
            return self.enqueue_with_extras(runtime, id, step, descriptor);
        }
        runtime.begin_enqueue(id, descriptor);
        Ok(())
    }

    pub fn describe(&self, signature: &mut Signature) {
        self.cursors.iter().for_each(|cursor| cursor.describe(signature));
        signature.leave_out_if(!self.joined.is_empty());
    }

    pub fn describe_body(&self, body: u32, signature: &mut Signature) {
        self.bodies[body as usize].describe(signature);
    }

    /// Notes what the clock has released by the `end` of a run that did not finish.
    pub fn release_due_passes(self, runtime: &mut Runtime<'_>, end: Time) -> Result<(), Fault> {
        let mut cursors = (0..).map(ThreadId).zip(self.cursors);
        cursors.try_for_each(|(id, cursor)| cursor.release_due_passes(runtime, id, end))
    }

    #[inline(never)]
    fn end_script(&mut self, runtime: &mut Runtime<'_>, id: ThreadId) {
        if id != self.program.callback_thread() {
            runtime.end_thread(id);
        } else if let Some((body, ..)) = runtime.take_callback() {
            self.cursors[id.index()] = self.bodies.remove(body as usize);
            runtime.host[id].is_in_loop = !self.cursors[id.index()].indices.is_empty();
        }
    }

    /// A descriptor for this pass of a step whose values vary. Passes that are alike share one.
    #[inline(never)]
    fn descriptor_for_pass(
        &mut self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        base: DescriptorId,
        varying: &VaryingCommand,
    ) -> Result<DescriptorId, Fault> {
        let ([outer @ .., pass], false) =
            (&self.cursors[id.index()].indices[..], self.records_buffers)
        else {
            return self.evaluate_descriptor(runtime, id, base, varying);
        };
        let step = runtime.host[id].step;
        if self.cycles.len() <= step.index() {
            self.cycles.resize(step.index() + 1, None);
        }
        let cycle = self.cycles[step.index()].get_or_insert_with(|| Cycle {
            period: varying.period(outer.len()),
            descriptors: Vec::new(),
        });
        let phase = cycle.period.map(|period| (pass % period.0) as usize);
        if let Some(&known) = phase.and_then(|phase| cycle.descriptors.get(phase)) {
            return Ok(known);
        }
        let is_next = phase == Some(cycle.descriptors.len());
        let descriptor = self.evaluate_descriptor(runtime, id, base, varying)?;
        if let Some(cycle) = self.cycles[step.index()].as_mut().filter(|_| is_next) {
            cycle.descriptors.push(descriptor);
        }
        Ok(descriptor)
    }

    #[inline(never)]
    fn evaluate_descriptor(
        &self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        base: DescriptorId,
        varying: &VaryingCommand,
    ) -> Result<DescriptorId, Fault> {
        let (program, indices) = (self.program, &self.cursors[id.index()].indices[..]);
        let step = program[base].step;
        let mut at = Iteration {
            indices,
            ordinal: runtime.history.runs(step),
            chooser: &mut runtime.clock.chooser,
        };
        for buffer in varying.buffers.iter().filter(|_| self.records_buffers) {
            runtime.host[id].buffers.push((
                buffer.name.get(indices)?,
                buffer.access,
                buffer.kernel,
            ));
        }
        let continues_graph = varying.continues_graph(indices);
        if let (None, None, None, false) =
            (&varying.queue, &varying.amount, &varying.attributes, continues_graph)
        {
            return Ok(base);
        }
        let mut descriptor = program[base];
        if let Some(queue) = &varying.queue {
            descriptor.queue = queue.get(program, indices)?;
        }
        if let Some(amount) = &varying.amount {
            descriptor = descriptor.with_amount(amount.get(&mut at)?);
        }
        if let Some(attributes) = &varying.attributes {
            descriptor.attributes = runtime.plan.intern(attributes.get(&mut at)?);
            for kernel in descriptor.work(runtime.plan.attributes(&descriptor)).kernels() {
                check_fit(&runtime.plan.spec, &kernel)
                    .map_err(|cause| program[step].place.fault(cause))?;
            }
        }
        if program.size.has_exchanges {
            let attributes = runtime.plan.attributes(&descriptor);
            program
                .check_exchange(attributes, descriptor.queue)
                .map_err(|cause| program[step].place.fault(cause))?;
        }
        // Contention is not linear, so an exploration cannot leave such a kernel's time open.
        if let Amount::Time(time) = descriptor.amount()
            && runtime.plan.work(&descriptor).kernels().any(|kernel| kernel.is_timed())
        {
            descriptor = descriptor.with_amount(Amount::Time(Span::from(time).pinned()));
        }
        if continues_graph {
            let attributes = runtime.plan.attributes(&descriptor).clone();
            descriptor.attributes =
                runtime.plan.intern(Attributes { graph: Some(GraphRole::Inner), ..attributes });
        }
        Ok(runtime.plan.add_descriptor(descriptor))
    }

    #[inline(never)]
    fn enqueue_with_extras(
        &mut self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        step: StepId,
        mut descriptor_id: DescriptorId,
    ) -> Result<(), Fault> {
        let (program, mut descriptor) = (self.program, *runtime.plan.descriptor(descriptor_id));
        let instance = Instance { step, ordinal: runtime.history.runs(step) };
        if let Some(&fault) = program.injected.get(&instance) {
            let attributes =
                Attributes { fault: Some(fault), ..runtime.plan.attributes(&descriptor).clone() };
            descriptor.attributes = runtime.plan.intern(attributes);
            descriptor_id = runtime.plan.add_descriptor(descriptor);
        }
        if let Step::Command(CommandStep { varying: Some(varying), .. }) =
            &program.steps[step.index()]
            && let Some(until) = &varying.until
        {
            runtime.host[id].until = runtime.instance(program, &self.cursors[id.index()], until)?;
        }
        if let Some(child) = self.unjoined(runtime, id, descriptor.queue) {
            self.joined.insert((id, descriptor.queue), child);
            runtime.host[id].events.push(child.into());
        }
        runtime.await_events(id, Call::Enqueue(descriptor_id));
        Ok(())
    }

    /// The latest command moved aside from a queue, unless the thread has already waited for it.
    fn unjoined(&self, runtime: &Runtime<'_>, id: ThreadId, queue: QueueId) -> Option<CommandId> {
        let child =
            runtime.plan.queue(queue).partner.filter(|_| self.program[queue].parent.is_none())?;
        let latest = runtime.queues[child.index()].tail.get()?;
        (self.joined.get(&(id, queue)) != Some(&latest)).then_some(latest)
    }

    #[inline(never)]
    fn other_step(
        &mut self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        step: StepId,
    ) -> Result<(), Fault> {
        let (program, cursor) = (self.program, &mut self.cursors[id.index()]);
        let call = match &program.steps[step.index()] {
            Step::Repeat(repeat) => return cursor.enter_loop(step, repeat, runtime, id),
            Step::Work(time) => {
                Some(Call::Work(time.span(&mut iteration(runtime, cursor, step))?.stowed()))
            }
            Step::UserEvent => Some(Call::UserEvent),
            Step::Signal { event, error } => {
                let mut names = program
                    .references(event)
                    .iter()
                    .map(|name| runtime.instance(program, cursor, name));
                let Some(target) = names.next().transpose()?.flatten() else { return Ok(()) };
                runtime.add_name(program, id, target)?;
                self.check_signal(step, target)?;
                Some(Call::Signal { error: error.map(|code| code.0) })
            }
            Step::LastPass(_, sync) if !cursor.is_in_last_pass() => {
                Some(self.sync(runtime, id, step, sync)?)
            }
            Step::Sync(sync) | Step::LastPass(sync, _) => Some(self.sync(runtime, id, step, sync)?),
            Step::Callback(callback) => self.callback(runtime, id, step, callback)?,
            Step::Timer { category, queue } => Some(Call::Timer {
                category: *category,
                queue: queue.get(program, &cursor.indices)?,
            }),
            Step::Command(_) | Step::Faulty => unreachable!("{step:?} cannot be run this way"),
        };
        if let Some(call) = call {
            runtime.await_events(id, call);
        }
        Ok(())
    }

    fn sync(
        &self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        step: StepId,
        sync: &SyncStep,
    ) -> Result<Call, Fault> {
        let (program, cursor) = (self.program, &self.cursors[id.index()]);
        runtime.resolve(program, id, cursor, &sync.events)?;
        let queue =
            sync.queue.as_ref().map(|queue| queue.get(program, &cursor.indices)).transpose()?;
        if let (SyncCall::Finish, Some(queue)) = (&sync.call, queue)
            && let Some(child) = self.unjoined(runtime, id, queue)
        {
            runtime.host[id].events.push(child.into());
        }
        let mut at = iteration(runtime, cursor, step);
        let mut get =
            |value: &Option<DurationValue>| DurationValue::get_optional(value.as_ref(), &mut at);
        let timing = SyncTiming { call_time: get(&sync.call_time)?, latency: get(&sync.latency)? };
        Ok(match &sync.call {
            SyncCall::Flush => Call::Flush { queue, timing },
            SyncCall::Finish => Call::Finish { queue, timing },
            SyncCall::Wait { timeout } => Call::Wait {
                timeout: DurationValue::optional_span(timeout.as_ref(), &mut at)?.map(Span::stowed),
                timing,
            },
            // A draw may come out as zero.
            SyncCall::Poll { every } => {
                Call::Poll { every: every.get(&mut at)?.max(Duration::from_ps(1)) }
            }
        })
    }

    /// `None` where it names a negative pass.
    fn callback(
        &mut self,
        runtime: &mut Runtime<'_>,
        id: ThreadId,
        step: StepId,
        CallbackStep { event, on, end, captures }: &CallbackStep,
    ) -> Result<Option<Call>, Fault> {
        let (program, cursor) = (self.program, &mut self.cursors[id.index()]);
        cursor.steps.start = end.0;
        runtime.resolve(program, id, cursor, event)?;
        if runtime.host[id].events.is_empty() && runtime.host[id].missing.is_empty() {
            return Ok(None);
        }
        let captured =
            captures.iter().map(|&step| (step, runtime.runs_begun(program, cursor, step)));
        let body = Cursor::new(step.0 + 1..end.0, cursor.indices.clone(), captured.collect());
        Ok(Some(Call::Callback { on: *on, body: self.bodies.insert(body) as u32 }))
    }

    fn check_signal(&mut self, step: StepId, target: Instance) -> Result<(), Fault> {
        let cause = match self.program.steps[target.step.index()] {
            Step::UserEvent if self.signalled.insert(target) => return Ok(()),
            Step::UserEvent => "is signalled twice (error -59); make a UserEvent for each Signal",
            _ => "is a command; only a user event can be signalled (error -58)",
        };
        let name = self.program.instance_name(target).unwrap_or_default();
        Err(self.program[step].place.fault(format!("{name:?} {cause}")))
    }
}

/// Counts a run of a step that makes no event.
fn iteration<'a>(
    runtime: &'a mut Runtime<'_>,
    cursor: &'a Cursor<'_>,
    step: StepId,
) -> Iteration<'a> {
    let ordinal = if cursor.indices.is_empty() { 0 } else { runtime.history.count(step) };
    Iteration { indices: &cursor.indices, ordinal, chooser: &mut runtime.clock.chooser }
}
