//! A program's text, in which faults are pointed out: the file that it came from, or else RON printed
//! from its steps when that is first needed.

use std::fmt::{Result, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cmdsim_models::{Amount, Demand, QueueId, Share};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::command::{Body, CommandKind, GraphRole, RecordedKernel};
use super::range::RangeId;
use super::step::{CommandStep, SyncCall};
use super::value::{DurationValue, QueueValue};
use super::{Program, Reference, Step, StepId, Thread};
use crate::input::{Diagnostic, Error, Fault, Place, Source};

#[derive(Clone, Debug)]
pub(super) enum Origin {
    Read(Arc<Source>),
    /// The file name to show. The place of a step is its position, until the listing gives its offset.
    Built(String, OnceLock<Listing>),
    /// From this program, whose text it shows.
    Rewritten(Arc<Program>),
}

#[derive(Clone, Debug)]
pub(super) struct Listing {
    source: Arc<Source>,
    places: Vec<Place>,
}

impl Default for Origin {
    fn default() -> Self {
        Self::Read(Arc::default())
    }
}

impl Origin {
    pub fn built(name: &str) -> Self {
        Self::Built(format!("{name}.ron"), OnceLock::new())
    }
}

impl Program {
    /// A copy to rewrite, whose text stays that of the original.
    pub fn copy_to_rewrite(self: &Arc<Self>) -> Self {
        let origin = match &self.origin {
            Origin::Built(..) => Origin::Rewritten(self.clone()),
            other => other.clone(),
        };
        Self { origin, ..(**self).clone() }
    }

    /// The text, and for a printed one the place of each step.
    fn listing(&self) -> (&Arc<Source>, &[Place]) {
        match &self.origin {
            Origin::Read(source) => (source, &[]),
            Origin::Rewritten(original) => original.listing(),
            Origin::Built(name, listing) => {
                let listing = listing.get_or_init(|| {
                    let mut printer = Printer {
                        program: self,
                        text: String::new(),
                        places: Vec::new(),
                        graph: None,
                    };
                    printer.scenario().expect("a string takes any text");
                    let source = Arc::new(Source { name: name.clone(), text: printer.text });
                    Listing { source, places: printer.places }
                });
                (&listing.source, &listing.places)
            }
        }
    }

    pub fn source(&self) -> &Arc<Source> {
        self.listing().0
    }

    fn in_text(&self, fault: Fault) -> Fault {
        let place = self.listing().1.get(fault.place.0 as usize).copied().unwrap_or(fault.place);
        fault.at(place)
    }

    pub fn locate(&self, fault: Fault) -> Diagnostic {
        self.source().locate(&self.in_text(fault))
    }

    pub fn error(&self, faults: Vec<Fault>) -> Error {
        self.source().error(faults.into_iter().map(|fault| self.in_text(fault)).collect())
    }
}

/// Prints all that a [`Builder`](super::Builder) can append, a step to a line.
struct Printer<'p> {
    program: &'p Program,
    text: String,
    places: Vec<Place>,
    graph: Option<OpenGraph>,
}

/// A `GraphLaunch` whose commands are being printed.
struct OpenGraph {
    queue: QueueId,
    /// Its latest command in each queue.
    tails: HashMap<QueueId, StepId>,
}

impl Printer<'_> {
    fn scenario(&mut self) -> Result {
        let program = self.program;
        // Rust's escapes are RON's.
        writeln!(self.text, "Scenario(\n    version: 1,\n    name: {:?},", program.name)?;
        if let Some(gpu) = &program.recorded_on {
            writeln!(self.text, "    recorded_on: {gpu:?},")?;
        }
        if !program.recorded_device.is_empty() {
            self.text.push_str("    recorded_device: {\n");
            for (key, value) in &program.recorded_device {
                writeln!(self.text, "        {key:?}: {value:?},")?;
            }
            self.text.push_str("    },\n");
        }
        if !program.caveats.is_empty() {
            writeln!(self.text, "    caveats: {:?},", program.caveats)?;
        }
        if program.gpu_count() > 1 {
            writeln!(self.text, "    gpus: {},\n    communicators: [", program.gpu_count())?;
            for (name, gpus) in program.communicators.iter().skip(1) {
                let gpus = Vec::from_iter(gpus.iter().map(|gpu| gpu.0));
                writeln!(self.text, "        (name: {name:?}, gpus: {gpus:?}),")?;
            }
            self.text.push_str("    ],\n");
        }
        self.text.push_str("    queues: [\n");
        for queue in &program.queues {
            write!(self.text, "        (name: {:?}", queue.name)?;
            self.field("gpu", (program.gpu_count() > 1).then_some(queue.gpu.0))?;
            self.text.push_str("),\n");
        }
        self.text.push_str("    ],\n    host: [\n");
        self.steps(&program.threads[0].steps, 8)?;
        if let [_, others @ ..] = &program.threads[..]
            && !others.is_empty()
        {
            self.text.push_str("    ],\n    threads: [\n");
            for Thread { name, steps, gpu, .. } in others {
                write!(self.text, "        (name: {name:?}")?;
                self.field("gpu", gpu.map(|gpu| gpu.0))?;
                self.text.push_str(", steps: [\n");
                self.steps(steps, 12)?;
                self.text.push_str("        ]),\n");
            }
        }
        self.text.write_str("    ],\n)\n")
    }

    fn steps(&mut self, steps: &Range<u32>, indent: usize) -> Result {
        let (program, mut open) = (self.program, Vec::new());
        for id in steps.clone().map(StepId) {
            let launch = match &program.steps[id.index()] {
                Step::Command(command) => program
                    .attributes_of(command)
                    .graph
                    .map(|role| (role, program[command.descriptor].queue)),
                _ => None,
            };
            if launch.is_none_or(|(role, _)| role == GraphRole::First) {
                self.end_graph(indent + open.len())?;
            }
            self.enter(program[id].range, &mut open, indent)?;
            if let Some((GraphRole::First, queue)) = launch {
                write!(self.text, "{:1$}", "", indent + open.len())?;
                writeln!(self.text, "GraphLaunch(queue: {:?}, commands: [", program[queue].name)?;
                self.graph = Some(OpenGraph { queue, tails: HashMap::default() });
            }
            write!(self.text, "{:1$}", "", indent + open.len() + usize::from(launch.is_some()))?;
            self.places.push(Place(self.text.len() as u32));
            self.step(id)?;
            self.text.push_str("),\n");
        }
        self.end_graph(indent + open.len())?;
        self.enter(None, &mut open, indent)
    }

    fn end_graph(&mut self, indent: usize) -> Result {
        self.graph.take().map_or(Ok(()), |_| writeln!(self.text, "{:indent$}]),", ""))
    }

    /// Closes and opens ranges until `range` is the innermost. They nest too deep for more than a space each.
    fn enter(&mut self, range: Option<RangeId>, open: &mut Vec<RangeId>, indent: usize) -> Result {
        let program = self.program;
        let depth_of =
            |id: RangeId| open.binary_search_by_key(&id.index(), |open| open.index()).ok();
        let around = std::iter::successors(range, |&id| program[id].parent);
        let new: Vec<_> = around.clone().take_while(|&id| depth_of(id).is_none()).collect();
        let kept = around.clone().find_map(depth_of).map_or(0, |depth| depth + 1);
        while open.len() > kept {
            open.pop();
            writeln!(self.text, "{:1$}]),", "", indent + open.len())?;
        }
        for id in new.into_iter().rev() {
            let (name, kind) = (program.range_name(&program[id]), program[id].kind);
            write!(self.text, "{:1$}", "", indent + open.len())?;
            writeln!(self.text, "Range(name: {name:?}, kind: {kind}, steps: [")?;
            open.push(id);
        }
        Ok(())
    }

    fn field(&mut self, key: &str, value: Option<impl std::fmt::Debug>) -> Result {
        let lead = if self.text.ends_with('(') { "" } else { ", " };
        value.map_or(Ok(()), |value| write!(self.text, "{lead}{key}: {value:?}"))
    }

    fn time(&mut self, key: &str, time: Option<Duration>) -> Result {
        self.field(key, time.map(Duration::exact))
    }

    fn step(&mut self, id: StepId) -> Result {
        let program = self.program;
        let fixed = |value: &DurationValue| {
            if let DurationValue::Fixed(time) = value { Some(*time) } else { None }
        };
        match &program.steps[id.index()] {
            Step::Command(command) => return self.command(id, command),
            Step::Work(time) => {
                self.text.push_str("Work(");
                self.time("time", fixed(time))?;
            }
            Step::UserEvent => {
                self.text.push_str("UserEvent(");
                self.field("name", program.name_of(id))?;
            }
            Step::Signal { event, .. } => {
                self.text.push_str("Signal(");
                self.field("event", names(program, event).first())?;
            }
            Step::Sync(sync) => {
                self.text.push_str(if let SyncCall::Finish = sync.call {
                    "Finish("
                } else {
                    "Wait("
                });
                if let Some(QueueValue::Fixed(queue)) = sync.queue {
                    self.field("queue", Some(&program[queue].name))?;
                }
                match &names(program, &sync.events)[..] {
                    [] => {}
                    [only] => self.field("events", Some(only))?,
                    several => self.field("events", Some(several))?,
                }
                self.time("call_time", sync.call_time.as_ref().and_then(fixed))?;
                self.time("latency", sync.latency.as_ref().and_then(fixed))?;
            }
            other => unreachable!("{other:?} can only have been read from a file"),
        }
        self.field("label", program.label_of(id))
    }

    fn command(&mut self, id: StepId, command: &CommandStep) -> Result {
        let program = self.program;
        let (descriptor, attributes) =
            (program[command.descriptor], program.attributes_of(command));
        write!(self.text, "{}(", descriptor.kind)?;
        self.field("name", program.name_of(id))?;
        let (queue, mut after) = (&program[descriptor.queue].name, names(program, &command.after));
        match &mut self.graph {
            Some(graph) => {
                let previous =
                    graph.tails.insert(descriptor.queue, id).and_then(|step| program.name_of(step));
                after.splice(..0, previous);
                let is_elsewhere = graph.queue != descriptor.queue;
                self.field("recorded_queue", is_elsewhere.then_some(queue))?;
            }
            None => self.field("queue", Some(queue))?,
        }
        match descriptor.amount() {
            _ if descriptor.kind.is_marker() => {}
            Amount::Time(time) => self.time("time", Some(time))?,
            Amount::Bytes(bytes) => self.field("size", Some(format!("{bytes}B")))?,
        }
        if let Some(exchange) = attributes.exchange() {
            let key = if descriptor.kind == CommandKind::Receive { "from" } else { "to" };
            self.field(key, exchange.peer.map(|gpu| gpu.0))?;
            let named = program.communicators.get_index(exchange.communicator.0 as usize);
            self.field("communicator", named.map(|(name, _)| name))?;
        }
        let contends_with_nothing = matches!(
            attributes.body,
            Body::Kernel(Demand::Share(Share::NONE), _)
                | Body::Transfer { exclusive: false, .. }
                | Body::Exchange(_)
        );
        match attributes.replay().kernel {
            Some(kernel) => self.recorded_kernel(kernel)?,
            None => self.field("share", contends_with_nothing.then_some(0))?,
        }
        self.field("label", program.label_of(id))?;
        self.field("after", Some(after).filter(|names| !names.is_empty()))?;
        self.field("blocking", attributes.blocking.then_some(true))?;
        let replay = attributes.replay();
        self.time("call_time", replay.call_time)?;
        self.time("latency", replay.latency)?;
        self.time("not_before", replay.not_before.map(|time| time.elapsed()))?;
        self.time("gap", replay.gap)?;
        self.field("gap", replay.overlap.map(|overlap| format!("-{}", overlap.exact())))?;
        let is_marked = attributes.communication && attributes.exchange().is_none();
        self.field("communication", is_marked.then_some(true))?;
        self.field("bytes", replay.bytes)?;
        self.field("correlation", replay.correlation)
    }

    fn recorded_kernel(
        &mut self,
        RecordedKernel { grid, load, source, ran_alone }: RecordedKernel,
    ) -> Result {
        if let Some(grid) = grid {
            self.field("groups", Some(grid.groups))?;
            self.field("group_size", Some(grid.group_size))?;
            self.field("registers", Some(grid.registers).filter(|&registers| registers > 0))?;
            self.field(
                "local_memory",
                (grid.local_memory > 0).then(|| format!("{}B", grid.local_memory)),
            )?;
        }
        if let Some(source) = source {
            let (compute, memory) = (load.compute(), load.memory());
            write!(
                self.text,
                ", load: (compute: {compute}, memory: {memory}, estimated_from: {source})"
            )?;
        }
        write!(self.text, ", recorded: {}", if ran_alone { "Alone" } else { "Together" })
    }
}

fn names<'p>(program: &'p Program, references: &Range<u32>) -> Vec<&'p str> {
    let steps = program.references(references).iter().filter_map(Reference::step);
    steps.filter_map(|step| program.name_of(step)).collect()
}
