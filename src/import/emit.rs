//! Builds the recovered program, and the recording as a timeline to hold it against.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cmdsim_models::{Amount, Demand, QueueId, Share};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::program::{
    ApiCall, CallGraph, CallIndex, CommandIndex, HostWait, UNRECORDED, WaitScope,
};
use super::recording::{HostThread, Name, Nanos, Recording, StreamId};
use super::timing::{Delays, Typical};
use super::waits::PROMPT;
use crate::analysis::timeline::{Item, Timeline};
use crate::program::builder::{Awaited, EventName, NewCommand};
use crate::program::command::{Attributes, Body, Replay};
use crate::program::{Builder, Queue, Text};

/// The cost and wake-up of a sync, where the recording hides them behind waiting or the lack of it.
const USUAL_SYNC: Nanos = 3_000;
/// A delay beyond this is reported, since a what-if will not shrink it.
const UNEXPLAINED: Nanos = Replay::LONGEST_USUAL_DELAY.as_ns() as Nanos;

fn span(ns: Nanos) -> Duration {
    Duration::from_ns(ns.max(0) as u64)
}

fn queue(stream: StreamId) -> String {
    format!("stream {}", stream.0)
}

pub(super) struct Emitter<'a> {
    program: &'a CallGraph,
    recording: &'a Recording,
    typical: Typical,
    origin: Nanos,
    /// Transfers that ran beside another in their direction, and so cannot have had one engine.
    concurrent: BTreeSet<CommandIndex>,
    /// Delays that no call, stream or wait accounts for.
    pub unexplained: Vec<Duration>,
    pub first_was_held: bool,
    pub builder: Builder,
    queues: BTreeMap<StreamId, QueueId>,
    /// For each command.
    events: Vec<EventName>,
    texts: HashMap<Name, Text>,
    /// How far into the recording the current thread's steps reach.
    clock: Nanos,
}

impl<'a> Emitter<'a> {
    pub fn new(
        program: &'a CallGraph,
        recording: &'a Recording,
        typical: Typical,
        range_start: Option<Nanos>,
        name: &str,
    ) -> Self {
        let calls = program
            .calls
            .iter()
            .filter(|call| !call.commands.is_empty())
            .map(|call| call.span.start);
        let origin = calls
            .chain(program.commands.iter().map(|command| command.activity.start))
            .chain(range_start)
            .min()
            .unwrap_or(0);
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
        Self {
            program,
            recording,
            typical,
            origin,
            concurrent,
            unexplained: Vec::new(),
            first_was_held: false,
            builder: Builder::new(name, None),
            queues: BTreeMap::new(),
            events: Vec::new(),
            texts: HashMap::default(),
            clock: origin,
        }
    }

    fn name(&self, command: CommandIndex) -> String {
        let initial =
            char::from(<&str>::from(self.program[command].kind).as_bytes()[0].to_ascii_lowercase());
        format!("{initial}{}", command.0)
    }

    /// A sync before the first launch has nothing to do with the replay.
    fn steps(&self) -> impl Iterator<Item = (CallIndex, &'a ApiCall)> + use<'a> {
        let origin = self.origin;
        (0..)
            .map(CallIndex)
            .zip(&self.program.calls)
            .filter(move |(_, call)| call.is_step() && call.span.start >= origin)
    }

    fn text(&mut self, name: Name) -> Text {
        *self.texts.entry(name).or_insert_with(|| self.builder.add_text(self.recording.text(name)))
    }

    /// Adds every queue and thread to the builder.
    pub fn emit(&mut self) {
        let program = self.program;
        let streams: BTreeSet<StreamId> =
            program.commands.iter().map(|command| command.activity.stream).collect();
        for stream in streams {
            self.queues.insert(stream, self.builder.add_queue(Queue::named(queue(stream))));
        }
        for index in (0..program.commands.len()).map(CommandIndex) {
            let event = self.builder.event_name(&self.name(index));
            self.events.push(event);
        }
        let is_step = |call: &CallIndex| program.calls[call.0].span.start >= self.origin;
        let followed: BTreeSet<CallIndex> =
            self.steps().filter_map(|(_, call)| call.follows).filter(is_step).collect();
        let turns = followed
            .into_iter()
            .map(|call| (call, self.builder.event_name(&format!("turn{}", call.0))));
        let turns: BTreeMap<CallIndex, EventName> = turns.collect();
        let hand_over = self.builder.add_text("hand-over");

        let mut threads = BTreeMap::<HostThread, Vec<CallIndex>>::new();
        self.steps()
            .for_each(|(index, call)| threads.entry(call.span.thread).or_default().push(index));
        let main =
            self.steps().map(|(_, call)| call.span.thread).find(|&thread| thread != UNRECORDED);
        let main = threads.remove(&main.unwrap_or(UNRECORDED)).unwrap_or_default();
        let others = threads.into_iter().map(|(thread @ HostThread(_, id), calls)| {
            (
                if thread == UNRECORDED { "unrecorded".to_owned() } else { format!("thread {id}") },
                calls,
            )
        });
        for (name, calls) in std::iter::once(("main".to_owned(), main)).chain(others) {
            self.builder.begin_thread(name);
            self.clock = self.origin;
            if self.builder.threads.len() == 1 {
                self.pin_earlier_launches();
            }
            for index in calls {
                let call = &program.calls[index.0];
                if let Some((other, &turn)) =
                    call.follows.and_then(|other| turns.get_key_value(&other))
                {
                    self.builder.wait(Awaited::Event(turn), None, hand_over);
                    self.clock = self.clock.max(program.calls[other.0].span.end);
                }
                self.call(call);
                if let Some(&turn) = turns.get(&index) {
                    self.builder.user_event(turn);
                    self.builder.signal(turn);
                }
            }
        }
    }

    /// Commands that were launched before the recording began start when they did.
    fn pin_earlier_launches(&mut self) {
        let program = self.program;
        let commands = (0..).map(CommandIndex).zip(&program.commands);
        for (index, command) in commands.take_while(|(_, command)| command.call.is_none()) {
            let start = command.activity.start;
            let overlap =
                command.predecessor.map(|before| program[before].end - start).filter(|&ns| ns > 0);
            let not_before = Some(span(start - self.origin).into());
            self.command(
                index,
                Replay { not_before, overlap: overlap.map(span), ..Replay::default() },
                false,
                &[],
            );
        }
    }

    fn work_until(&mut self, time: Nanos, label: Option<Name>) {
        if time > self.clock {
            let label = label.map(|label| self.text(label)).unwrap_or_default();
            self.builder.work(span(time - self.clock), label);
            self.clock = time;
        }
    }

    fn call(&mut self, call: &ApiCall) {
        let program = self.program;
        self.work_until(call.span.start, call.operators.first().copied());
        let launch = program.launch_start(call);
        if let Some(wait) = call.wait {
            self.wait(
                wait,
                call.span.name,
                if call.commands.is_empty() { call.span.end } else { launch },
            );
        }
        let operators: Vec<Text> =
            call.operators.iter().map(|&operator| self.text(operator)).collect();
        for (position, &index) in call.commands.iter().enumerate() {
            let Delays { latency, gap } = self.typical.delays(program, index, call);
            // A graph's commands are all enqueued at the call's start, and the last carries its cost.
            let cost = match position + 1 == call.commands.len() {
                true if call.blocks => latency.min(call.span.end - launch),
                true => call.span.end - launch,
                false => 0,
            };
            let excess = gap.max(latency - (call.span.end - launch));
            // Before anything has run, only work from before the recording can have held a command up.
            let is_held = index.0 == 0
                && excess > 10 * UNEXPLAINED
                && program
                    .commands
                    .iter()
                    .all(|other| other.activity.start >= program[index].start);
            let (latency, excess) =
                if is_held { (cost.min(latency), 0) } else { (latency, excess) };
            self.first_was_held |= is_held;
            self.unexplained.extend((excess > UNEXPLAINED).then(|| span(excess)));
            let command = &program.commands[index.0];
            let follows = command.predecessor.is_some() || !command.after.is_empty();
            let replay = Replay {
                call_time: Some(span(cost)),
                latency: Some(span(latency)),
                gap: (follows && gap >= 0).then(|| span(gap)),
                overlap: (follows && gap < 0).then(|| span(-gap)),
                not_before: is_held.then(|| span(command.activity.start - self.origin).into()),
            };
            self.command(index, replay, call.blocks, &operators);
            self.clock =
                self.clock.max(if call.blocks { command.activity.end } else { launch + cost });
        }
        self.work_until(call.span.end, Some(call.span.name));
    }

    /// What is left of a long call after its wake-up is host work.
    fn wait(&mut self, HostWait { scope, cause }: HostWait, name: Name, until: Nanos) {
        let end = cause.map_or(Nanos::MIN / 2, |cause| self.program[cause].end);
        let length = (until - self.clock).max(0);
        let (cost, latency) = match end > self.clock {
            true => (length.min(USUAL_SYNC), (until - end).clamp(0, PROMPT)),
            false => (length.min(PROMPT), (self.clock + length.min(PROMPT) - end).min(USUAL_SYNC)),
        };
        let awaited = match (scope, cause) {
            (WaitScope::Stream(stream), _) => Awaited::Queue(self.queues[&stream]),
            (WaitScope::Command, Some(cause)) => Awaited::Event(self.events[cause.0]),
            _ => Awaited::Everything,
        };
        let label = self.text(name);
        self.builder.wait(awaited, Some([span(cost), span(latency)]), label);
        self.clock = (self.clock + cost).max(end + latency);
    }

    /// A recorded duration already holds whatever sharing the device cost, so nothing contends again.
    fn command(&mut self, index: CommandIndex, replay: Replay, blocking: bool, operators: &[Text]) {
        let (activity, label) = (&self.program[index], self.text(self.program[index].name));
        let needs_engine = activity.kind.crosses_link() && !self.concurrent.contains(&index);
        let body = match activity.kind.direction() {
            Some(direction) => Body::transfer(direction, needs_engine),
            None => Body::Kernel(Demand::Share(Share::NONE)),
        };
        let after = self.program.commands[index.0].after.iter().map(|other| self.events[other.0]);
        self.builder.command(NewCommand {
            name: self.events[index.0],
            label,
            queue: self.queues[&activity.stream],
            amount: Amount::Time(span(activity.end - activity.start)),
            attributes: Attributes {
                blocking,
                replay: Some(Arc::new(replay)),
                ..Attributes::new(activity.kind, body)
            },
            after: &after.collect::<Vec<_>>(),
            operators,
        });
    }

    pub fn timeline(&self, name: &str) -> Timeline {
        let time = |ns: Nanos| Time::from(span(ns - self.origin));
        let mut queues = BTreeMap::<StreamId, Arc<str>>::new();
        let items =
            (0..).map(CommandIndex).zip(&self.program.commands).map(|(index, command)| Item {
                name: self.name(index),
                label: Some(self.recording.shared_text(command.activity.name)),
                kind: Some(command.activity.kind),
                queue: Some(
                    queues
                        .entry(command.activity.stream)
                        .or_insert_with_key(|&stream| queue(stream).into())
                        .clone(),
                ),
                call: None,
                run: Some((time(command.activity.start), time(command.activity.end))),
            });
        let ends = self
            .steps()
            .map(|(_, call)| call.span.end)
            .chain(self.program.commands.iter().map(|command| command.activity.end));
        Timeline {
            name: format!("{name} as recorded"),
            is_measured: true,
            is_cut_off: false,
            rounded: None,
            makespan: time(ends.max().unwrap_or(self.origin)).elapsed(),
            items: items.collect(),
        }
    }
}
