//! A checked host program: ids in place of names, loops still loops, and no device.

pub(crate) mod builder;
mod census;
pub(crate) mod command;
pub(crate) mod exchange;
pub(crate) mod expr;
mod graphs;
mod launches;
mod listing;
pub(crate) mod range;
mod recorded;
mod rewrite;
pub(crate) mod sharing;
pub(crate) mod stage;
pub(crate) mod step;
pub(crate) mod template;
pub(crate) mod value;

use std::ops::{Index, Range};

use cmdsim_models::spec::{Flush, Preemption};
use cmdsim_models::{ContextId, GpuId, QueueId, Work};
use foldhash::HashMap;

pub(crate) use builder::Builder;
pub(crate) use census::{BACKGROUND_LIMIT, WAVE_LIMIT, check_fit};
pub(crate) use command::Injected;
pub(crate) use step::{Reference, Step};

use crate::input::{Fault, Place};
use command::{AttributeTable, Attributes, Descriptor, DescriptorId};
use range::{HostRange, RangeId};
use sharing::{GpuContext, Partition, PartitionId};
use step::CommandStep;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepId(pub u32);

/// A host thread: main, then the others in file order, then the one that runs callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(pub u32);

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl ThreadId {
    pub const MAIN: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One run of a step, counted from 0: what `name#ordinal` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub step: StepId,
    pub ordinal: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub name: String,
    origin: listing::Origin,
    /// For an import: the GPU's name.
    pub recorded_on: Option<String>,
    /// For an import: fields of the device that stand for that GPU.
    pub recorded_device: Vec<(String, String)>,
    /// For an import: what its trace lacks, and how to record that, in whole sentences.
    pub caveats: Vec<String>,
    /// For a recording: the uses of memory that its `reads` and `writes` lack, likewise.
    pub unchecked: Vec<String>,
    pub flush: Option<Flush>,
    /// Whether a waiting thread flushes and refills all queues, and not only those that it waits for.
    pub waits_flush_every_queue: bool,
    pub queues: Vec<Queue>,
    pub queue_ids: HashMap<String, QueueId>,
    /// Empty where all queues are in one context that has no name.
    pub contexts: Vec<GpuContext>,
    pub partitions: Vec<Partition>,
    /// May be empty, which means one GPU.
    pub communicators: std::sync::Arc<exchange::Communicators>,
    /// Without the callback thread.
    pub threads: Vec<Thread>,
    /// Every step, in file order; a loop or callback is followed by its body.
    pub steps: Vec<Step>,
    /// For each step. A program built call by call has only these.
    pub sites: Vec<Site>,
    pub references: Vec<Reference>,
    /// One for each command step, in file order.
    pub descriptors: Vec<Descriptor>,
    pub attributes: AttributeTable,
    pub ranges: Vec<HostRange>,
    /// Kept only where a reference computes the name itself.
    pub steps_by_name: HashMap<String, StepId>,
    pub injected: HashMap<Instance, Injected>,
    /// A factor on the cost of every call, for a host that is not the device's usual one.
    pub call_scale: Option<f64>,
    /// The parameters and what-ifs that were given, for reports to repeat.
    pub params: Vec<(String, String)>,
    pub what_ifs: Vec<String>,
    pub declared_params: Vec<String>,
    /// The values that were drawn once for this seed, if the file has `draws`.
    pub drawn: Option<Vec<(String, String)>>,
    /// The first field that is drawn anew each time that its step runs.
    pub first_draw: Option<Place>,
    pub size: census::Size,
    texts: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Queue {
    pub name: String,
    pub place: Place,
    pub out_of_order: bool,
    pub priority: i32,
    pub profiling: bool,
    pub legacy: bool,
    pub non_blocking: bool,
    pub gpu: GpuId,
    /// Among that GPU's.
    pub context: ContextId,
    pub partition: Option<PartitionId>,
    /// In place of the device's, for its own kernels.
    pub preemption: Option<Preemption>,
    /// The queue that it is forked from. That one's next command, and a `Finish` of it, wait for this one,
    /// and the two are flushed together.
    pub parent: Option<QueueId>,
    /// Whether it only holds a branch of the graphs that are launched in another queue.
    pub is_branch: bool,
}

impl Queue {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            place: Place::NOWHERE,
            out_of_order: false,
            priority: 0,
            profiling: true,
            legacy: false,
            non_blocking: false,
            gpu: GpuId::default(),
            context: ContextId::default(),
            partition: None,
            preemption: None,
            parent: None,
            is_branch: false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Thread {
    pub name: String,
    pub steps: Range<u32>,
    /// Whether it has a loop that runs until the other threads have ended.
    pub is_background: bool,
    /// The GPU whose rank it is part of, and whose queues alone its `Finish()` waits for.
    pub gpu: Option<GpuId>,
}

impl Thread {
    /// Whether background loops run until it has ended.
    pub fn is_foreground(&self) -> bool {
        !self.is_background && !self.steps.is_empty()
    }
}

/// A slice of the program's texts; empty where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Text(u32, u32);

/// What reports need to know of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub name: Text,
    pub label: Text,
    pub place: Place,
    pub thread: ThreadId,
    /// The innermost around it.
    pub range: Option<RangeId>,
    /// Whether it is inside a loop, so that its names take `#i`.
    pub looped: bool,
    /// Whether anything refers to a pass of it other than the latest.
    pub keeps_passes: bool,
}

impl Site {
    /// Of a step with no name or label, outside any loop.
    pub fn new(thread: ThreadId, place: Place) -> Self {
        let none = Text::default();
        Self {
            name: none,
            label: none,
            place,
            thread,
            range: None,
            looped: false,
            keeps_passes: false,
        }
    }
}

impl Program {
    pub fn add_text(&mut self, text: &str) -> Text {
        let start = self.texts.len() as u32;
        self.texts.push_str(text);
        Text(start, self.texts.len() as u32)
    }

    #[inline]
    pub fn text(&self, Text(start, end): Text) -> Option<&str> {
        (start < end).then(|| &self.texts[start as usize..end as usize])
    }

    pub fn name_of(&self, step: StepId) -> Option<&str> {
        self.text(self[step].name)
    }

    pub fn label_of(&self, step: StepId) -> Option<&str> {
        self.text(self[step].label)
    }

    /// `name`, or `name#i` inside a loop.
    pub fn instance_name(&self, Instance { step, ordinal }: Instance) -> Option<String> {
        let name = self.name_of(step)?;
        Some(if self[step].looped { format!("{name}#{ordinal}") } else { name.to_owned() })
    }

    /// Whether every command has timing of its own, as in an import.
    pub fn is_replay(&self) -> bool {
        let mut commands = self.commands().peekable();
        commands.peek().is_some()
            && commands.all(|(_, command)| self.attributes_of(command).replay.is_some())
    }

    /// Whether most commands have no call of their own, as in a graph.
    pub fn uses_graphs(&self) -> bool {
        let is_free = |(_, command): &(StepId, &CommandStep)| {
            let attributes = self.attributes_of(command);
            attributes.graph.is_some()
                || attributes.replay().call_time.is_some_and(|time| time.is_zero())
        };
        2 * self.commands().filter(is_free).count() > self.descriptors.len()
    }

    pub fn step_ids(&self) -> impl Iterator<Item = StepId> + Clone + use<> {
        (0..self.steps.len() as u32).map(StepId)
    }

    pub fn commands(&self) -> impl Iterator<Item = (StepId, &CommandStep)> {
        (0..).map(StepId).zip(&self.steps).filter_map(|(id, step)| match step {
            Step::Command(command) => Some((id, command)),
            _ => None,
        })
    }

    pub fn attributes_of(&self, command: &CommandStep) -> &Attributes {
        &self.attributes[self[command.descriptor].attributes]
    }

    /// What a command step asks of the device, as far as that is the same in every pass.
    pub fn work_of(&self, command: &CommandStep) -> Work<'_> {
        self[command.descriptor].work(self.attributes_of(command))
    }

    pub fn add_site(&mut self, site: Site) -> StepId {
        self.sites.push(site);
        StepId(self.sites.len() as u32 - 1)
    }

    /// The step whose name a reference has computed.
    pub fn find_step(&self, name: &str) -> Result<StepId, String> {
        let known = (0..self.steps.len() as u32).filter_map(|step| self.name_of(StepId(step)));
        self.steps_by_name
            .get(name)
            .copied()
            .ok_or_else(|| cmdsim_models::unknown("event", name, known))
    }

    /// The fault of a step that names what its own thread makes only later.
    pub fn too_early(&self, step: StepId, name: Instance) -> Fault {
        let name = self.instance_name(name).unwrap_or_default();
        let fault =
            self[step].place.fault(format!("{name:?} does not exist yet when this step runs"));
        fault.help("name an earlier command or pass")
    }

    /// The queue of the user's own that a command was written for.
    pub fn written_queue(&self, queue: QueueId) -> &Queue {
        &self[self[queue].parent.unwrap_or(queue)]
    }

    pub fn has_branches(&self) -> bool {
        self.queues.iter().any(|queue| queue.is_branch)
    }

    /// Whether a step is written in a thread with a background loop.
    pub fn is_in_background(&self, step: StepId) -> bool {
        let thread = self.threads.partition_point(|thread| thread.steps.end <= step.0);
        self.threads.get(thread).is_some_and(|thread| thread.is_background)
    }

    pub fn has_buffers(&self) -> bool {
        self.commands()
            .filter_map(|(_, command)| command.varying.as_ref())
            .any(|varying| !varying.buffers.is_empty())
    }

    /// Whether it uses any value that is drawn once a run.
    pub fn has_drawn_values(&self) -> bool {
        self.drawn.as_ref().is_some_and(|all| !all.is_empty())
    }

    pub fn has_background(&self) -> bool {
        self.threads.iter().any(|thread| thread.is_background)
    }

    /// A background loop that no other thread is there to end.
    pub fn endless_loop(&self) -> Option<StepId> {
        let is_background = |step: &StepId| matches!(&self.steps[step.index()], Step::Repeat(own) if own.is_background);
        (!self.threads.iter().any(Thread::is_foreground))
            .then(|| self.step_ids().find(is_background))?
    }

    /// For each named loop, the same loop in the first copy of its thread. All copies count as that one.
    pub fn first_copies_of_loops(&self) -> HashMap<StepId, StepId> {
        let mut firsts = HashMap::default();
        let loops =
            self.step_ids().filter(|step| matches!(self.steps[step.index()], Step::Repeat(_)));
        let with_first = loops.filter_map(|step| {
            Some((step, *firsts.entry((self[step].place.0, self.name_of(step)?)).or_insert(step)))
        });
        with_first.collect()
    }

    pub fn callback_thread(&self) -> ThreadId {
        ThreadId(self.threads.len() as u32)
    }

    pub fn thread_name(&self, thread: ThreadId) -> &str {
        self.threads.get(thread.index()).map_or("callbacks", |thread| &thread.name)
    }

    #[inline]
    pub fn references(&self, range: &Range<u32>) -> &[Reference] {
        &self.references[range.start as usize..range.end as usize]
    }

    pub fn add_queue(&mut self, queue: Queue) -> QueueId {
        let id = QueueId(self.queues.len() as u32);
        self.queue_ids.extend((!queue.is_branch).then(|| (queue.name.clone(), id)));
        self.queues.push(queue);
        id
    }

    pub fn find_queue(&self, name: &str) -> Result<QueueId, String> {
        let known =
            self.queues.iter().filter(|queue| !queue.is_branch).map(|queue| queue.name.as_str());
        self.queue_ids
            .get(name)
            .copied()
            .ok_or_else(|| cmdsim_models::unknown("queue", name, known))
    }
}

impl Index<StepId> for Program {
    type Output = Site;
    fn index(&self, step: StepId) -> &Site {
        &self.sites[step.index()]
    }
}

impl Index<DescriptorId> for Program {
    type Output = Descriptor;
    fn index(&self, descriptor: DescriptorId) -> &Descriptor {
        &self.descriptors[descriptor.0 as usize]
    }
}

impl Index<QueueId> for Program {
    type Output = Queue;
    fn index(&self, queue: QueueId) -> &Queue {
        &self.queues[queue.index()]
    }
}
