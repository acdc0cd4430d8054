//! The one way to make a [`Program`].
//!
//! The compiler of RON files declares all steps first, so that any can be named, and then defines each.
//! Other callers [append](Builder::command) whole steps, and their program is printed when its text is
//! asked for.

use std::ops::Range;
use std::sync::Arc;

use cmdsim_models::spec::Flush;
use cmdsim_models::{Amount, ContextId, GpuId, QueueId};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::command::{Attributes, AttributesId, Descriptor, DescriptorId, Injected};
use super::exchange::Communicators;
use super::listing::Origin;
use super::range::{RangeId, RangeKind};
use super::sharing::{GpuContext, Partition};
use super::step::{CommandStep, SyncCall, SyncStep, VaryingCommand};
use super::value::{DurationValue, QueueValue};
use super::{Instance, Program, Queue, Reference, Site, Step, StepId, Text, Thread, ThreadId};
use crate::input::{Error, Place, Source, count};

pub(crate) const QUEUE_LIMIT: usize = 100_000;
pub(crate) const THREAD_LIMIT: usize = 10_000;

/// An event of a program being built. Another thread may name it before the step that makes it is added.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EventName(u32);

/// A command to append.
pub(crate) struct NewCommand<'a> {
    pub name: EventName,
    pub label: Text,
    pub queue: QueueId,
    pub amount: Amount,
    pub attributes: Attributes,
    pub after: &'a [EventName],
}

/// What a host call waits for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Awaited<'a> {
    Everything,
    Queue(QueueId),
    Events(&'a [EventName]),
}

/// Reads as the program so far.
#[derive(Debug, derive_more::Deref)]
pub(crate) struct Builder {
    #[deref]
    program: Program,
    /// Each event's name, and its step once that has been added.
    events: Vec<(Text, Option<StepId>)>,
    /// Neighbouring commands mostly share their attributes.
    last_attributes: Option<AttributesId>,
    /// The range that appended steps are in.
    range: Option<RangeId>,
}

impl Builder {
    /// Without a source, the program's text is printed from its steps.
    pub fn new(name: &str, source: Option<Arc<Source>>) -> Self {
        let origin = source.map_or_else(|| Origin::built(name), Origin::Read);
        let program = Program { name: name.to_owned(), origin, ..Program::default() };
        Self { program, events: Vec::new(), last_attributes: None, range: None }
    }

    pub fn set_name(&mut self, name: String) {
        self.program.name = name;
    }

    pub fn set_recorded_on(&mut self, gpu: Option<String>) {
        self.program.recorded_on = gpu;
    }

    pub fn set_recorded_device(&mut self, fields: Vec<(String, String)>) {
        self.program.recorded_device = fields;
    }

    pub fn add_caveat(&mut self, caveat: String) {
        self.program.caveats.push(caveat);
    }

    pub fn set_unchecked(&mut self, sentences: Vec<String>) {
        self.program.unchecked = sentences;
    }

    pub fn add_range(&mut self, parent: Option<RangeId>, name: Text, kind: RangeKind) -> RangeId {
        self.program.add_range(parent, name, kind)
    }

    /// The steps appended from now on are in this range.
    pub fn enter(&mut self, range: Option<RangeId>) {
        self.range = range;
    }

    pub fn set_flush(&mut self, flush: Option<Flush>) {
        self.program.flush = flush;
    }

    /// Notes the parameters that the file has, and those that were given other values.
    pub fn set_params(&mut self, declared: Vec<String>, given: Vec<(String, String)>) {
        (self.program.declared_params, self.program.params) = (declared, given);
    }

    pub fn add_context(&mut self, context: GpuContext) -> ContextId {
        self.program.contexts.push(context);
        ContextId(self.contexts.len() as u16 - 1)
    }

    pub fn set_communicators(&mut self, all: Communicators) {
        self.program.communicators = Arc::new(all);
    }

    pub fn add_partition(&mut self, partition: Partition) {
        self.program.partitions.push(partition);
    }

    pub fn set_drawn(&mut self, drawn: Option<Vec<(String, String)>>) {
        self.program.drawn = drawn;
    }

    pub fn note_draw(&mut self, place: Place) {
        self.program.first_draw.get_or_insert(place);
    }

    pub fn move_to_background(&mut self, thread: ThreadId) {
        self.program.threads[thread.index()].is_background = true;
    }

    pub fn add_queue(&mut self, queue: Queue) -> QueueId {
        self.program.add_queue(queue)
    }

    pub fn add_text(&mut self, text: &str) -> Text {
        self.program.add_text(text)
    }

    /// Returns the fault that the command had before.
    pub fn add_fault(&mut self, command: Instance, fault: Injected) -> Option<Injected> {
        self.program.injected.insert(command, fault)
    }

    /// The steps declared from now on are written in this thread.
    pub fn begin_thread(&mut self, name: String, gpu: Option<GpuId>) {
        let next = self.sites.len() as u32;
        self.program.threads.push(Thread { name, steps: next..next, is_background: false, gpu });
    }

    pub fn reserve(&mut self, steps: usize) {
        self.program.sites.reserve(steps);
        self.program.steps.reserve(steps);
    }

    pub fn declare(&mut self, site: Site) -> StepId {
        self.program.threads.last_mut().expect("a thread has begun").steps.end += 1;
        self.program.add_site(site)
    }

    /// Gives the first step that is only declared its meaning.
    pub fn define(&mut self, step: Step) {
        self.program.steps.push(step);
    }

    pub fn add_reference(&mut self, reference: Reference) {
        self.program.references.push(reference);
    }

    /// Lets any pass of a step be named, and not only its latest.
    pub fn keep_passes(&mut self, step: StepId) {
        self.program.sites[step.index()].keeps_passes = true;
    }

    /// Lets a name that is computed while running be any of these.
    pub fn allow_computed_names(&mut self, names: HashMap<String, StepId>) {
        self.program.steps_by_name = names;
        self.program.sites.iter_mut().for_each(|site| site.keeps_passes = site.looped);
    }

    /// In a callback's body, `step` means the pass that registered the callback.
    pub fn capture_in_callback(&mut self, callback: StepId, step: StepId) {
        self.keep_passes(step);
        if let Step::Callback(callback) = &mut self.program.steps[callback.index()]
            && !callback.captures.contains(&step)
        {
            callback.captures.push(step);
        }
    }

    /// The step for a command, which must be the next to be defined.
    pub fn command_step(
        &mut self,
        (queue, amount, attributes): (QueueId, Amount, Attributes),
        after: Range<u32>,
        varying: Option<Box<VaryingCommand>>,
    ) -> Step {
        let (program, kind) = (&mut self.program, attributes.kind);
        let known = self.last_attributes.filter(|&last| program.attributes[last] == attributes);
        let attributes = *self
            .last_attributes
            .insert(known.unwrap_or_else(|| program.attributes.intern(attributes)));
        let (step, descriptor) =
            (StepId(program.steps.len() as u32), DescriptorId(program.descriptors.len() as u32));
        program.descriptors.push(Descriptor::new(step, kind, queue, amount, attributes));

        Step::Command(CommandStep { descriptor, after, varying })
    }

    pub fn event_name(&mut self, name: &str) -> EventName {
        self.events.push((self.program.add_text(name), None));
        EventName(self.events.len() as u32 - 1)
    }

    /// Until the program is built, these hold an event's position in place of its step.
    fn name_events(&mut self, events: &[EventName]) -> Range<u32> {
        let first = self.references.len() as u32;
        self.program.references.extend(events.iter().map(|event| Reference::Once(StepId(event.0))));
        first..self.references.len() as u32
    }

    fn append(&mut self, name: Option<EventName>, label: Text, step: Step) {
        let (id, thread) =
            (StepId(self.sites.len() as u32), ThreadId(self.threads.len() as u32 - 1));
        let name = name.map_or(Text::default(), |EventName(event)| {
            self.events[event as usize].1 = Some(id);
            self.events[event as usize].0
        });
        self.declare(Site { name, label, range: self.range, ..Site::new(thread, Place(id.0)) });
        self.define(step);
    }

    pub fn command(&mut self, command: NewCommand<'_>) {
        let NewCommand { name, label, queue, amount, attributes, after } = command;
        let after = self.name_events(after);
        let step = self.command_step((queue, amount, attributes), after, None);
        self.append(Some(name), label, step);
    }

    pub fn work(&mut self, time: Duration, label: Text) {
        self.append(None, label, Step::Work(DurationValue::Fixed(time)));
    }

    pub fn user_event(&mut self, name: EventName) {
        self.append(Some(name), Text::default(), Step::UserEvent);
    }

    pub fn signal(&mut self, event: EventName) {
        let event = self.name_events(&[event]);
        self.append(None, Text::default(), Step::Signal { event, error: None });
    }

    /// A `Finish` or `Wait`, with its call time and latency if they replace the device's.
    pub fn wait(&mut self, awaited: Awaited<'_>, timing: Option<[Duration; 2]>, label: Text) {
        let (call, queue, events) = match awaited {
            Awaited::Everything => (SyncCall::Finish, None, 0..0),
            Awaited::Queue(queue) => (SyncCall::Finish, Some(QueueValue::Fixed(queue)), 0..0),
            Awaited::Events(events) => {
                (SyncCall::Wait { timeout: None }, None, self.name_events(events))
            }
        };
        let [call_time, latency] =
            [0, 1].map(|which| timing.map(|own| DurationValue::Fixed(own[which])));
        self.append(
            None,
            label,
            Step::Sync(Box::new(SyncStep { call, queue, events, call_time, latency })),
        );
    }

    /// Refuses a program that is past a limit.
    pub fn build(mut self) -> Result<Program, Error> {
        let program = &mut self.program;
        for reference in program.references.iter_mut().filter(|_| !self.events.is_empty()) {
            let event = reference.step().and_then(|StepId(event)| self.events[event as usize].1);
            *reference = Reference::Once(event.expect("every event that is named has a step"));
        }
        let others = program.threads.len().saturating_sub(1);
        for (number, limit, noun) in
            [(program.queues.len(), QUEUE_LIMIT, "queue"), (others, THREAD_LIMIT, "thread")]
        {
            if number > limit {
                return Err(Error::limit(format!(
                    "{} is over the limit of {}",
                    program.name,
                    count(limit, noun)
                )));
            }
        }
        program.take_census()?;
        program.choose_subjects();
        Ok(self.program)
    }
}
