//! Builds the recovered program, and the recording as a timeline to hold it against.

mod kernels;
mod threads;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cmdsim_models::{Amount, Demand, Load, QueueId, Share};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::call_graph::{ApiCall, CallGraph, CallIndex, CommandIndex, Hold, HostWait, WaitScope};
use super::job::JobPlace;
use super::missing::lacks_syncs;
use super::nesting::{Nesting, SpanCursor};
use super::process::TracedProcess;
use super::recording::{GpuActivity, HostThread, Name, Nanos, Recording, StreamId};
use super::role::is_communication;
use super::timing::LONGEST_REACTION;
use super::timing::{Delays, Typical};
use crate::device::Device;
use crate::program::builder::{Awaited, EventName, NewCommand};
use crate::program::command::{Attributes, Body, CommandKind, GraphRole, Replay};
use crate::program::range::{HAND_OVER, RangeId, RangeKind};
use crate::program::{Builder, Text};
use kernels::RecordedKernels;
pub(super) use kernels::pinned_pace;

/// The cost and wake-up of a sync, where the recording hides them behind waiting or the lack of it.
const USUAL_SYNC: Nanos = 3_000;
/// A delay beyond this is reported, since a what-if will not shrink it.
const UNEXPLAINED: Nanos = Replay::LONGEST_USUAL_DELAY.as_ns() as Nanos;

fn span(ns: Nanos) -> Duration {
    Duration::from_ns(ns.max(0) as u64)
}

fn text(
    texts: &mut HashMap<Name, Text>,
    builder: &mut Builder,
    recording: &Recording,
    name: Name,
) -> Text {
    *texts.entry(name).or_insert_with(|| builder.add_text(recording.text(name)))
}

pub(super) struct Emitter<'a> {
    process: &'a TracedProcess,
    place: &'a JobPlace,
    program: &'a CallGraph,
    recording: &'a Recording,
    typical: Typical,
    origin: Nanos,
    nesting: Nesting,
    /// Each start in order, with the time of all the commands that started before it.
    starts: Vec<(Nanos, Nanos)>,
    /// In a trace without syncs: the end of each command, in order.
    possible_causes: Vec<Nanos>,
    /// Transfers that ran beside another in their direction, and so cannot have had one engine.
    concurrent: BTreeSet<CommandIndex>,
    /// Delays that no call, stream or wait accounts for.
    pub unexplained: Vec<Duration>,
    pub lead_in: Option<Duration>,
    builder: &'a mut Builder,
    /// Each stream's commands, where a wait for the device must name them.
    streams: BTreeMap<StreamId, Vec<CommandIndex>>,
    queues: BTreeMap<StreamId, QueueId>,
    /// For each command.
    events: Vec<EventName>,
    texts: HashMap<Name, Text>,
    hand_over: Text,
    communication: HashMap<Name, bool>,
    kernels: RecordedKernels<'a>,
    /// The part that the next command has in a graph.
    graph: Option<GraphRole>,
    thread: HostThread,
    nest: SpanCursor,
    range: Option<RangeId>,
    /// How far into the recording the current thread's steps reach.
    clock: Nanos,
}

impl<'a> Emitter<'a> {
    pub fn new(
        process: &'a TracedProcess,
        place: &'a JobPlace,
        nesting: Nesting,
        builder: &'a mut Builder,
        device: &Device,
    ) -> Self {
        let &TracedProcess { ref program, ref recording, typical, origin, .. } = process;
        let mut streams = BTreeMap::<StreamId, Vec<CommandIndex>>::new();
        if place.first_gpu.is_some() && process.devices.len() > 1 {
            for index in (0..program.commands.len()).map(CommandIndex) {
                streams.entry(program[index].stream).or_default().push(index);
            }
        }
        let mut ends = Vec::new();
        if lacks_syncs(program, recording) {
            ends.extend(program.commands.iter().map(|command| command.activity.end));
            ends.sort_unstable();
        }
        let mut transfers: Vec<_> = (0..program.commands.len())
            .map(CommandIndex)
            .filter(|&c| program[c].kind.crosses_link())
            .collect();
        transfers.sort_by_key(|&c| (program[c].kind, program[c].start));
        let mut concurrent = BTreeSet::new();
        for same_way in transfers.chunk_by(|&a, &b| program[a].kind == program[b].kind) {
            let mut free_at = Nanos::MIN;
            for &transfer in same_way {
                concurrent.extend((program[transfer].start < free_at).then_some(transfer));
                free_at = free_at.max(program[transfer].end);
            }
        }
        let mut starts: Vec<_> = program
            .commands
            .iter()
            .map(|command| (command.activity.start, command.activity.end - command.activity.start))
            .collect();
        starts.sort_unstable();
        starts.iter_mut().fold(0, |before: Nanos, (_, time)| {
            before.saturating_add(std::mem::replace(time, before))
        });
        Self {
            process,
            place,
            streams,
            program,
            recording,
            typical,
            origin,
            starts,
            possible_causes: ends,
            hand_over: builder.add_text(HAND_OVER),
            communication: HashMap::default(),
            kernels: RecordedKernels::new(program, recording, device),
            graph: None,
            thread: nesting.main,
            nesting,
            nest: SpanCursor::new(Vec::new()),
            range: None,
            concurrent,
            unexplained: Vec::new(),
            lead_in: None,
            builder,
            queues: BTreeMap::new(),
            events: Vec::new(),
            texts: HashMap::default(),
            clock: origin,
        }
    }

    fn name(&self, command: CommandIndex) -> String {
        let initial =
            char::from(<&str>::from(self.program[command].kind).as_bytes()[0].to_ascii_lowercase());
        self.own_name(format_args!("{initial}{}", command.0))
    }

    /// The name of an event, which no other process of the job has.
    fn own_name(&self, name: std::fmt::Arguments<'_>) -> String {
        self.place.first_gpu.map_or_else(|| name.to_string(), |gpu| format!("g{}.{name}", gpu.0))
    }

    fn queue_name(&self, activity: &GpuActivity) -> String {
        let stream = activity.stream.0 & ((1 << StreamId::BITS) - 1);
        match self.place.gpu(self.process, activity.device) {
            Some(gpu) => format!("GPU {} stream {stream}", gpu.0),
            None if activity.device == self.recording.gpu => {
                format!("stream {}", activity.stream.0)
            }
            None => format!("GPU {} stream {stream}", activity.device),
        }
    }

    /// A sync before the origin has nothing to do with the replay.
    fn steps(&self) -> impl Iterator<Item = (CallIndex, &'a ApiCall)> + use<'a> {
        let origin = self.origin;
        (0..)
            .map(CallIndex)
            .zip(&self.program.calls)
            .filter(move |(_, call)| call.is_step() && call.span.start >= origin)
    }

    /// Of the commands that were launched before the recording began, one that follows no other starts when it did.
    fn add_earlier_launches(&mut self) {
        let program = self.program;
        let commands = (0..).map(CommandIndex).zip(&program.commands);
        for (index, command) in commands.take_while(|(_, command)| command.call.is_none()) {
            let start = command.activity.start;
            let gap = program.ready(command).map(|ready| start - ready);
            self.unexplained.extend(gap.filter(|&gap| gap > UNEXPLAINED).map(span));
            let replay = Replay {
                gap: gap.filter(|&gap| gap >= 0).map(span),
                overlap: gap.filter(|&gap| gap < 0).map(|gap| span(-gap)),
                not_before: gap.is_none().then(|| span(start - self.place.zero).into()),
                ..Replay::default()
            };
            self.command(index, replay, false);
        }
    }

    /// Puts the next steps in the ranges that the thread is in now, and returns when those change.
    fn enter(&mut self) -> Nanos {
        let change = self.nest.advance(self.clock);
        let Self { nest, builder, texts, recording, .. } = self;
        self.range = nest.range(|parent, name, kind| {
            let name = text(texts, builder, recording, name);
            builder.add_range(parent, name, kind)
        });
        self.builder.enter(self.range);
        change
    }

    /// For the next step alone.
    fn enter_own(&mut self, name: &str, kind: RangeKind) {
        let name = self.builder.add_text(name);
        let range = self.builder.add_range(self.range, name, kind);
        self.builder.enter(Some(range));
    }

    fn work_until(&mut self, time: Nanos) {
        while self.clock < time {
            let until = self.enter().min(time);
            let next_end = self
                .possible_causes
                .get(self.possible_causes.partition_point(|&end| end < self.clock));
            if self.thread == HostThread::UNRECORDED {
                self.enter_own("an unrecorded thread", RangeKind::Annotation);
            } else if until - self.clock > UNEXPLAINED && next_end.is_some_and(|&end| end <= until)
            {
                self.enter_own("host work or an unrecorded wait", RangeKind::Unrecorded);
            }
            self.builder.work(span(until - self.clock), Text::default());
            self.clock = until;
        }
    }

    fn call(&mut self, call: &ApiCall) {
        let program = self.program;
        let launch = program.launch_start(call);
        self.work_until(if call.wait.is_some() { call.span.start } else { launch });
        self.enter();
        if let Some(wait) = &call.wait {
            self.wait(
                wait,
                call.span.name,
                if call.commands.is_empty() { call.span.end } else { launch },
            );
        }
        let is_graph = !call.blocks && self.recording.text(call.span.name).contains("GraphLaunch");
        self.graph = is_graph.then_some(GraphRole::First);
        for (position, &index) in call.commands.iter().enumerate() {
            let (command, is_last) =
                (&program.commands[index.0], position + 1 == call.commands.len());
            let Delays { mut latency, mut gap } = self.typical.delays(program, index, call);
            // A graph's commands are all enqueued at the call's start, and the last carries its cost.
            let cost = match is_last {
                true if call.blocks => latency.min(call.span.end - launch),
                true => call.span.end - launch,
                false => 0,
            };
            let (excess, mut not_before) = (gap.max(latency - (call.span.end - launch)), None);
            if let Some(hold) = command.held_by.filter(|_| gap >= 0) {
                self.hold(hold, index, Delays { latency, gap });
                self.graph = is_graph.then_some(GraphRole::First);
                (latency, gap) = (0, 0);
            } else if self.ends_lead_in(index, excess) {
                not_before = Some(span(command.activity.start - self.place.zero));
                (latency, gap, self.lead_in) =
                    (latency.min(self.typical.call), gap.min(self.typical.gap), not_before);
            } else if excess > UNEXPLAINED {
                self.unexplained.push(span(excess));
            }
            let follows = command.predecessor.is_some() || !command.after.is_empty();
            let replay = Replay {
                call_time: Some(span(cost))
                    .filter(|_| is_last || self.graph != Some(GraphRole::Inner)),
                latency: Some(span(latency)),
                gap: (follows && gap >= 0).then(|| span(gap)),
                overlap: (follows && gap < 0).then(|| span(-gap)),
                not_before: not_before.map(Time::from),
                ..Replay::default()
            };
            let blocks = call.blocks && is_last;
            self.command(index, replay, blocks);
            // An opaque graph has a range of its own, which no launch can reach out of.
            self.graph = is_graph.then_some(if command.activity.is_opaque {
                GraphRole::First
            } else {
                GraphRole::Inner
            });
            self.clock = self.clock.max(if blocks { command.activity.end } else { launch + cost });
        }
        self.graph = None;
        self.work_until(call.span.end);
    }

    /// While next to nothing has run, only work from before the recording can hold a command up for long.
    fn ends_lead_in(&self, index: CommandIndex, delay: Nanos) -> bool {
        let start = self.program[index].start;
        if delay <= 10 * UNEXPLAINED
            || self.program.commands[index.0]
                .predecessor
                .is_some_and(|before| self.program[before].end > start - delay / 2)
        {
            return false;
        }
        let position = self.starts.partition_point(|&(other, _)| other < start);
        self.starts[position].1 <= delay / 100
            && start - self.origin <= 2 * delay + 10 * UNEXPLAINED
    }

    /// What is left of a long call after its wake-up is host work.
    fn wait(&mut self, HostWait { scope, cause }: &HostWait, name: Name, until: Nanos) {
        let end = cause.map_or(Nanos::MIN / 2, |cause| self.program[cause].end);
        let length = (until - self.clock).max(0);
        let (cost, latency) = match end > self.clock {
            true => (length.min(USUAL_SYNC), (until - end).clamp(0, LONGEST_REACTION)),
            false => (
                length.min(LONGEST_REACTION),
                (self.clock + length.min(LONGEST_REACTION) - end).min(USUAL_SYNC),
            ),
        };
        let events: Vec<EventName>;
        let awaited = match scope {
            WaitScope::Stream(stream) => Awaited::Queue(self.queues[stream]),
            WaitScope::Commands(commands) => {
                events = commands.iter().map(|command| self.events[command.0]).collect();
                Awaited::Events(&events)
            }
            WaitScope::Device if self.streams.is_empty() => Awaited::Everything,
            // A `Finish` would wait for the GPUs of other processes too.
            WaitScope::Device => {
                let launch = |own: CommandIndex| {
                    let call = self.program.commands[own.0].call;
                    call.map(|call| self.program.calls[call.0].span.start)
                };
                let lasts = self.streams.values().filter_map(|all| {
                    all[..all.partition_point(|&own| launch(own) < Some(self.clock))].last()
                });
                events = lasts.map(|last| self.events[last.0]).collect();
                if events.is_empty() {
                    return;
                }
                Awaited::Events(&events)
            }
        };
        let label = text(&mut self.texts, self.builder, self.recording, name);
        self.builder.wait(awaited, Some([span(cost), span(latency)]), label);
        self.clock = (self.clock + cost).max(end + latency);
    }

    /// A marker that takes the delay of the command behind it.
    fn hold(&mut self, hold: Hold, behind: CommandIndex, Delays { latency, gap }: Delays) {
        let label = if hold == Hold::LostKernel { "a lost kernel" } else { "host function" };
        if hold == Hold::LostKernel {
            self.enter_own(label, RangeKind::Unrecorded);
        }
        let replay = Replay {
            call_time: Some(Duration::ZERO),
            latency: Some(span(latency)),
            gap: Some(span(gap)),
            ..Replay::default()
        };
        let name = self.own_name(format_args!("h{}", behind.0));
        let (name, label) = (self.builder.event_name(&name), self.builder.add_text(label));
        self.builder.command(NewCommand {
            name,
            label,
            queue: self.queues[&self.program[behind].stream],
            amount: Amount::Time(Duration::ZERO),
            attributes: Attributes {
                replay: Some(Arc::new(replay)),
                ..Attributes::new(CommandKind::Marker, Body::Marker)
            },
            after: &self.after(behind),
        });
        self.builder.enter(self.range);
    }

    fn after(&self, index: CommandIndex) -> Vec<EventName> {
        self.program.commands[index.0].after.iter().map(|other| self.events[other.0]).collect()
    }

    /// A recorded duration already holds whatever sharing the device cost, so nothing contends in a plain replay.
    fn command(&mut self, index: CommandIndex, replay: Replay, blocking: bool) {
        let (activity, recording) = (&self.program[index], self.recording);
        let label = text(&mut self.texts, self.builder, recording, activity.name);
        let needs_engine = activity.kind.crosses_link() && !self.concurrent.contains(&index);
        let coupling = self.place.couplings.get(&index);
        let body = match (coupling, activity.kind.direction()) {
            (Some(coupling), _) => Body::Exchange(coupling.exchange),
            (None, Some(direction)) => Body::transfer(direction, needs_engine),
            (None, None) => Body::Kernel(Demand::Share(Share::NONE), Load::NONE),
        };
        let (kind, time) = coupling
            .map_or((activity.kind, activity.end - activity.start), |own| (own.kind, own.transfer));
        let communication = *self
            .communication
            .entry(activity.name)
            .or_insert_with(|| is_communication(recording.text(activity.name)));
        let correlation = activity.correlation.and_then(|id| id.1.try_into().ok());
        let replay = Replay {
            correlation,
            kernel: self.kernels.get(index, activity),
            bytes: activity.bytes.filter(|_| !activity.kind.is_kernel()),
            ..replay
        };
        if activity.is_opaque {
            self.enter_own("a graph's kernels", RangeKind::Unrecorded);
        }
        self.builder.command(NewCommand {
            name: self.events[index.0],
            label,
            queue: self.queues[&activity.stream],
            amount: Amount::Time(span(time)),
            attributes: Attributes {
                blocking,
                communication,
                graph: self
                    .graph
                    .map(|role| if activity.is_opaque { GraphRole::First } else { role }),
                replay: Some(Arc::new(replay)),
                ..Attributes::new(kind, body)
            },
            after: &self.after(index),
        });
        self.builder.enter(self.range);
    }
}
