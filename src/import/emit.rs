//! Writes the recovered program as a scenario, and the recording as a timeline to hold it against.

use std::collections::{BTreeMap, BTreeSet};

use cmdsim_sim::{Duration, Time};

use super::program::{Call, CallIndex, CommandIndex, Program, Scope, UNRECORDED, Wait};
use super::recording::{Nanos, Recording, Stream, Thread};
use super::timing::{Delays, Typical};
use super::waits::PROMPT;
use crate::analysis::timeline::{Item, Timeline};
use crate::program::command::{CommandKind, Replay};
use crate::scenario::syntax::{Key, Kind, Record};

/// The cost and wake-up of a sync, where the recording hides them behind waiting or the lack of it.
const USUAL_SYNC: Nanos = 3_000;
/// A delay beyond this is reported, since a what-if will not shrink it.
const UNEXPLAINED: Nanos = Replay::LONGEST_USUAL_DELAY.as_ns() as Nanos;

fn span(ns: Nanos) -> Duration {
    Duration::from_ns(ns.max(0) as u64)
}

fn queue(stream: Stream) -> String {
    format!("stream {}", stream.0)
}

pub(super) struct Emitter<'a> {
    program: &'a Program,
    recording: &'a Recording,
    typical: Typical,
    origin: Nanos,
    /// Transfers that ran beside another in their direction, and so cannot have had one engine.
    concurrent: BTreeSet<CommandIndex>,
    /// Delays that no call, stream or wait accounts for.
    pub unexplained: Vec<Duration>,
    pub first_was_held: bool,
}

/// One thread's steps, and how far into the recording they reach.
struct Steps {
    records: Vec<Record>,
    clock: Nanos,
}

impl Steps {
    fn work_until(&mut self, time: Nanos, label: Option<&str>) {
        if time > self.clock {
            self.records.push(
                Record::new(Kind::Work)
                    .with(Key::Time, span(time - self.clock))
                    .with(Key::Label, label),
            );
            self.clock = time;
        }
    }
}

impl<'a> Emitter<'a> {
    pub fn new(
        program: &'a Program,
        recording: &'a Recording,
        typical: Typical,
        range_start: Option<Nanos>,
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
        }
    }

    fn name(&self, command: CommandIndex) -> String {
        let initial = <&str>::from(self.program[command].kind)[..1].to_lowercase();
        format!("{initial}{}", command.0)
    }

    /// A sync before the first launch has nothing to do with the replay.
    fn steps(&self) -> impl Iterator<Item = (CallIndex, &'a Call)> + use<'a> {
        let origin = self.origin;
        (0..)
            .map(CallIndex)
            .zip(&self.program.calls)
            .filter(move |(_, call)| call.is_step() && call.span.start >= origin)
    }

    pub fn scenario(&mut self, name: &str) -> Record {
        let program = self.program;
        let emitted: BTreeSet<CallIndex> = self.steps().map(|(index, _)| index).collect();
        let followed: BTreeSet<CallIndex> = self
            .steps()
            .filter_map(|(_, call)| call.follows)
            .filter(|c| emitted.contains(c))
            .collect();
        let main = self
            .steps()
            .map(|(_, call)| call.span.thread)
            .find(|&thread| thread != UNRECORDED)
            .unwrap_or(UNRECORDED);
        let prelaunched = (0..program.commands.len())
            .map(CommandIndex)
            .take_while(|c| program.commands[c.0].call.is_none());
        let pinned = prelaunched.map(|command| {
            let (start, before) = (program[command].start, program.commands[command.0].predecessor);
            let overlap =
                before.map(|before| program[before].end - start).filter(|&overlap| overlap > 0);
            self.command(command)
                .with(Key::NotBefore, span(start - self.origin))
                .with(Key::Gap, overlap.map(|ns| format!("-{}", span(ns).exact())))
        });
        let mut threads =
            BTreeMap::from([(main, Steps { records: pinned.collect(), clock: self.origin })]);
        for (index, call) in self.steps() {
            let steps = threads
                .entry(call.span.thread)
                .or_insert(Steps { records: Vec::new(), clock: self.origin });
            if let Some(other) = call.follows.filter(|other| followed.contains(other)) {
                steps.records.push(
                    Record::new(Kind::Wait)
                        .with(Key::Events, format!("turn{}", other.0))
                        .with(Key::Label, "hand-over"),
                );
                steps.clock = steps.clock.max(program.calls[other.0].span.end);
            }
            self.call(call, steps);
            if followed.contains(&index) {
                let turn = format!("turn{}", index.0);
                steps.records.extend([
                    Record::new(Kind::UserEvent).with(Key::Name, turn.clone()),
                    Record::new(Kind::Signal).with(Key::Event, turn),
                ]);
            }
        }
        let streams: BTreeSet<Stream> =
            program.commands.iter().map(|command| command.activity.stream).collect();
        let queues: Vec<_> = streams
            .into_iter()
            .map(|stream| Record::new(Kind::Queue).with(Key::Name, queue(stream)))
            .collect();
        let host = threads.remove(&main).map(|steps| steps.records);
        let others = threads.into_iter().map(|(thread @ Thread(_, id), steps)| {
            let name =
                if thread == UNRECORDED { "unrecorded".to_owned() } else { format!("thread {id}") };
            Record::new(Kind::Thread).with(Key::Name, name).with(Key::Steps, steps.records)
        });
        let others: Vec<_> = others.collect();
        Record::new(Kind::Scenario)
            .with(Key::Version, 1)
            .with(Key::Name, name.replace(['{', '}'], "_"))
            .with(Key::Queues, queues)
            .with(Key::Host, host)
            .with(Key::Threads, (!others.is_empty()).then_some(others))
    }

    fn call(&mut self, call: &Call, steps: &mut Steps) {
        let (program, recording) = (self.program, self.recording);
        let name = recording.text(call.span.name);
        steps.work_until(
            call.span.start,
            call.operators.first().map(|&operator| recording.text(operator)),
        );
        let launch = program.launch_start(call);
        if let Some(wait) = call.wait {
            let until = if call.commands.is_empty() { call.span.end } else { launch };
            self.wait(wait, name, until, steps);
        }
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
            let gap = format!("{}{}", if gap < 0 { "-" } else { "" }, span(gap.abs()).exact());
            let record = self
                .command(index)
                .with(
                    Key::After,
                    command.after.iter().map(|&other| self.name(other)).collect::<Vec<_>>(),
                )
                .with(Key::Blocking, call.blocks.then_some(true))
                .with(Key::CallTime, span(cost))
                .with(Key::Latency, span(latency))
                .with(Key::NotBefore, is_held.then(|| span(command.activity.start - self.origin)))
                .with(
                    Key::Gap,
                    (command.predecessor.is_some() || !command.after.is_empty()).then_some(gap),
                );
            let operators: Vec<_> = call
                .operators
                .iter()
                .map(|&operator| recording.text(operator).to_owned())
                .collect();
            steps.records.push(record.with(Key::Operators, operators));
            steps.clock =
                steps.clock.max(if call.blocks { command.activity.end } else { launch + cost });
        }
        steps.work_until(call.span.end, Some(name));
    }

    /// What is left of a long call after its wake-up is host work.
    fn wait(&self, Wait { scope, cause }: Wait, name: &str, until: Nanos, steps: &mut Steps) {
        let end = cause.map_or(Nanos::MIN / 2, |cause| self.program[cause].end);
        let length = (until - steps.clock).max(0);
        let (cost, latency) = match end > steps.clock {
            true => (length.min(USUAL_SYNC), (until - end).clamp(0, PROMPT)),
            false => (length.min(PROMPT), (steps.clock + length.min(PROMPT) - end).min(USUAL_SYNC)),
        };
        let record = match scope {
            Scope::Device => Record::new(Kind::Finish),
            Scope::Stream(stream) => Record::new(Kind::Finish).with(Key::Queue, queue(stream)),
            Scope::Command => {
                Record::new(Kind::Wait).with(Key::Events, cause.map(|cause| self.name(cause)))
            }
        };
        steps.records.push(
            record
                .with(Key::CallTime, span(cost))
                .with(Key::Latency, span(latency))
                .with(Key::Label, name),
        );
        steps.clock = (steps.clock + cost).max(end + latency);
    }

    /// A recorded duration already holds whatever sharing the device cost, so nothing contends again.
    fn command(&self, index: CommandIndex) -> Record {
        let activity = &self.program[index];
        let kind = match activity.kind {
            CommandKind::Write => Kind::Write,
            CommandKind::Read => Kind::Read,
            CommandKind::Copy => Kind::Copy,
            CommandKind::Fill => Kind::Fill,
            _ => Kind::Kernel,
        };
        Record::new(kind)
            .with(Key::Name, self.name(index))
            .with(Key::Queue, queue(activity.stream))
            .with(Key::Time, span(activity.end - activity.start))
            .with(
                Key::Share,
                (!activity.kind.crosses_link() || self.concurrent.contains(&index)).then_some(0),
            )
            .with(Key::Label, self.recording.text(activity.name))
    }

    pub fn timeline(&self, name: &str) -> Timeline {
        let time = |ns: Nanos| Time::from(span(ns - self.origin));
        let items =
            (0..).map(CommandIndex).zip(&self.program.commands).map(|(index, command)| Item {
                name: self.name(index),
                label: Some(self.recording.text(command.activity.name).to_owned()),
                kind: Some(command.activity.kind),
                queue: Some(queue(command.activity.stream)),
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
            makespan: time(ends.max().unwrap_or(self.origin)).elapsed(),
            items: items.collect(),
        }
    }
}
