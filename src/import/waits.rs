//! Who waited for whom: the host for the device, and streams for each other.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::blocking::may_be_staged;
use super::call_graph::{ApiCall, CallGraph, CallIndex, CommandIndex, Hold, HostWait, WaitScope};
use super::notes::Note;
use super::recording::{Correlation, GpuActivity, HostThread, Nanos, Recording, StreamId};
use super::role::Role;
use super::timing::{LONGEST_REACTION, SKEW, Typical, returned};

/// Drivers block a launch only with hundreds of commands pending.
const FULL_QUEUE: usize = 256;

#[derive(Default)]
struct ThreadSoFar {
    launched: Option<CommandIndex>,
    /// Its last launch before its latest event record.
    marked: Option<CommandIndex>,
    /// Stream waits that the next launch may be subject to, where their stream is unknown.
    pending: Vec<Signaller>,
    /// The start of an unbroken run of queries, and its length.
    polling: Option<(Nanos, usize)>,
    /// What it has enqueued that no launch has yet been seen to wait for.
    hold: Option<Hold>,
}

#[derive(Clone, Copy)]
struct Signaller {
    command: CommandIndex,
    is_recorded: bool,
}

/// The state of the program as its calls are gone through in order.
struct Inference<'a> {
    program: &'a mut CallGraph,
    recording: &'a mut Recording,
    typical: Typical,
    /// Every command launched so far, by its end.
    ends: BTreeSet<(Nanos, CommandIndex)>,
    /// Each stream's commands so far.
    streams: BTreeMap<StreamId, Vec<CommandIndex>>,
    /// Each stream's last command so far, by its end.
    tails: BTreeMap<(Nanos, StreamId), CommandIndex>,
    pending: HashMap<StreamId, Vec<Signaller>>,
    threads: HashMap<HostThread, ThreadSoFar>,
    records: HashMap<Correlation, CallIndex>,
    /// Commands that an event was recorded after, by their end.
    marked: BTreeSet<(Nanos, CommandIndex)>,
    /// For each launch of a graph with several streams, its last command in each.
    branch_ends: HashMap<CallIndex, Vec<CommandIndex>>,
}

pub(super) fn infer(program: &mut CallGraph, recording: &mut Recording, typical: Typical) {
    let (calls, prelaunched) =
        (program.calls.len(), program.commands.iter().take_while(|c| c.call.is_none()).count());
    let mut inference = Inference {
        program,
        recording,
        typical,
        ends: BTreeSet::new(),
        streams: BTreeMap::new(),
        tails: BTreeMap::new(),
        pending: HashMap::default(),
        threads: HashMap::default(),
        records: HashMap::default(),
        marked: BTreeSet::new(),
        branch_ends: HashMap::default(),
    };
    (0..prelaunched).map(CommandIndex).for_each(|command| inference.add_earlier(command));
    (0..calls).map(CallIndex).for_each(|call| inference.call(call));
}

impl Inference<'_> {
    fn add(&mut self, command: CommandIndex) {
        let GpuActivity { end, stream, .. } = self.program[command];
        let commands = self.streams.entry(stream).or_default();
        if let Some(&tail) = commands.last() {
            self.tails.remove(&(self.program[tail].end, stream));
        }
        commands.push(command);
        self.tails.insert((end, stream), command);
        self.ends.insert((end, command));
    }

    /// One from before the recording that starts late, just after another stream's end, was waiting for that.
    fn add_earlier(&mut self, command: CommandIndex) {
        let (start, predecessor) =
            (self.program[command].start, self.program.commands[command.0].predecessor);
        let is_prompt = |other: &CommandIndex| start - self.program[*other].end <= LONGEST_REACTION;
        let cause = self
            .ended_by(start)
            .next()
            .filter(is_prompt)
            .filter(|_| !predecessor.is_some_and(|before| is_prompt(&before)));
        self.program.commands[command.0].after.extend(cause);
        self.add(command);
    }

    /// What was launched and had ended by `time`, latest first.
    fn ended_by(&self, time: Nanos) -> impl Iterator<Item = CommandIndex> {
        self.ends.range(..(time + 1, CommandIndex(0))).rev().map(|&(_, command)| command)
    }

    fn call(&mut self, index: CallIndex) {
        let call = self.program.calls[index.0].clone();
        let thread = self.threads.entry(call.span.thread).or_default();
        let polling = thread.polling.take();
        let wait = match call.role {
            _ if !call.commands.is_empty() => return self.launch(index, &call),
            Role::Record => {
                thread.marked = thread.launched;
                self.marked
                    .extend(thread.marked.map(|command| (self.program[command].end, command)));
                self.records.extend(call.correlation.map(|correlation| (correlation, index)));
                None
            }
            Role::StreamWait => return self.stream_wait(&call),
            Role::DeviceSync => Some(self.device_sync(&call)),
            Role::StreamSync => {
                thread.hold = None;
                self.stream_sync(&call)
            }
            Role::EventSync => self.event_sync(&call),
            Role::Query => self.poll(index, polling),
            Role::Free => self
                .blocked(call.span.start, call.span.end, Nanos::MAX)
                .filter(|_| self.is_idle_by(call.span.end)),
            role => {
                thread.polling = polling;
                thread.hold = match role {
                    Role::HostFunction => Some(Hold::HostFunction),
                    Role::Launch if !call.has_work_elsewhere => Some(Hold::LostKernel),
                    Role::EndCapture => None,
                    _ => thread.hold,
                };
                self.drained(call.span.start, call.span.end)
            }
        };
        self.recording
            .notes
            .add(Note::BlockedCall, usize::from(!call.role.is_sync() && wait.is_some()));
        self.program.calls[index.0].wait =
            wait.map(|wait| self.with_whole_graph(wait, returned(call.span)).into());
    }

    /// Whatever its name, a long call that goes on just as a stream runs empty was waiting for that stream.
    fn drained(&self, start: Nanos, end: Nanos) -> Option<HostWait> {
        let earliest = (start + LONGEST_REACTION).max(end - LONGEST_REACTION);
        let times = (earliest <= end)
            .then_some((earliest, StreamId(i64::MIN))..=(end + SKEW, StreamId(i64::MAX)))?;
        let (&(_, stream), &cause) = self.tails.range(times).next_back()?;
        Some(HostWait { scope: WaitScope::Stream(stream), cause: Some(cause) })
    }

    /// It waits for one GPU, so what still runs on another is not its concern.
    fn device_sync(&self, call: &ApiCall) -> HostWait {
        let cause = self.ended_by(returned(call.span)).next();
        let device = cause.map(|cause| self.program[cause].device);
        let mut running = self.tails.range((returned(call.span) + 1, StreamId(i64::MIN))..);
        if cause.is_none() || !running.any(|(_, &tail)| Some(self.program[tail].device) != device) {
            return HostWait { scope: WaitScope::Device, cause };
        }
        let ended =
            self.tails.range(..=(returned(call.span), StreamId(i64::MAX))).map(|(_, &tail)| tail);
        let mut own: Vec<_> =
            ended.filter(|&tail| Some(self.program[tail].device) == device).chain(cause).collect();
        own.dedup();
        HostWait { scope: WaitScope::Commands(own), cause }
    }

    /// If a command ends a branch of a graph: the ends of the other branches that had ended by `time`.
    fn other_branches(&self, command: CommandIndex, time: Nanos) -> Vec<CommandIndex> {
        let ends =
            self.program.commands[command.0].call.and_then(|call| self.branch_ends.get(&call));
        let ends = ends.filter(|ends| ends.contains(&command)).into_iter().flatten().copied();
        ends.filter(|&end| end != command && self.program[end].end <= time).collect()
    }

    fn with_whole_graph(&self, wait: HostWait, returned: Nanos) -> HostWait {
        match wait.cause.map(|cause| (cause, self.other_branches(cause, returned))) {
            Some((cause, others)) if !others.is_empty() && wait.scope != WaitScope::Device => {
                let mut all =
                    if let WaitScope::Commands(known) = wait.scope { known } else { vec![cause] };
                all.extend(others);
                all.sort_unstable();
                all.dedup();
                HostWait { scope: WaitScope::Commands(all), cause: Some(cause) }
            }
            _ => wait,
        }
    }

    fn is_idle_by(&self, time: Nanos) -> bool {
        self.ends.last().is_none_or(|&(end, _)| end <= time + SKEW)
    }

    /// A wait for the command that ended last between `start` and `end`, if that was `within` of the end.
    fn blocked(&self, start: Nanos, end: Nanos, within: Nanos) -> Option<HostWait> {
        let cause = self
            .ended_by(end)
            .next()
            .filter(|&c| self.program[c].end > start && end - self.program[c].end <= within)?;
        Some(HostWait { scope: WaitScope::Commands(vec![cause]), cause: Some(cause) })
    }

    /// The last query of a busy loop stands for the whole loop, if a recorded event ended it.
    fn poll(&mut self, index: CallIndex, polling: Option<(Nanos, usize)>) -> Option<HostWait> {
        const LOOP: usize = 4;
        let span = self.program.calls[index.0].span;
        let (since, queries) =
            polling.map_or((span.start, 1), |(since, queries)| (since, queries + 1));
        self.threads.entry(span.thread).or_default().polling = Some((since, queries));
        let later = self.program.calls[index.0 + 1..]
            .iter()
            .take(64)
            .find(|call| call.span.thread == span.thread);
        let is_last = later.is_none_or(|call| call.role != Role::Query);
        let period = (span.end - since) / queries as Nanos;
        let wait = self
            .blocked(since, span.end, 2 * period + LONGEST_REACTION)
            .filter(|_| is_last && queries >= LOOP)?;
        self.program.calls[index.0].span.start = since;
        Some(wait)
    }

    fn stream_sync(&mut self, call: &ApiCall) -> Option<HostWait> {
        let recorded =
            call.correlation.and_then(|correlation| self.recording.syncs.get(&correlation)?.stream);
        let tail = |stream: StreamId| {
            self.streams
                .get(&stream)?
                .last()
                .copied()
                .filter(|&c| self.program[c].end <= returned(call.span))
        };
        let cause = match recorded {
            Some(stream) => tail(stream),
            None => {
                let latest = self
                    .tails
                    .range(..=(returned(call.span), StreamId(i64::MAX)))
                    .next_back()
                    .map(|(_, &tail)| tail);
                let own = self.threads[&call.span.thread]
                    .launched
                    .and_then(|command| tail(self.program[command].stream));
                // The thread's own stream, unless another's end explains the return much better.
                let explains = |&c: &CommandIndex| {
                    self.program[c].end
                        > own.map_or(Nanos::MIN, |own| {
                            self.program[own].end.max(call.span.start) + LONGEST_REACTION
                        })
                };
                latest.filter(explains).or(own)
            }
        }?;
        self.recording
            .notes
            .add(Note::SyncTarget, usize::from(recorded.is_none() && self.streams.len() > 1));
        Some(HostWait { scope: WaitScope::Stream(self.program[cause].stream), cause: Some(cause) })
    }

    /// The last command in the event's stream when the event was recorded, if the profiler says.
    fn recorded_source(&self, call: &ApiCall) -> Option<CommandIndex> {
        let (stream, record) = self.recording.syncs.get(&call.correlation?)?.source?;
        let (commands, record) = (self.streams.get(&stream)?, *self.records.get(&record)?);
        commands[..commands
            .partition_point(|command| self.program.commands[command.0].call < Some(record))]
            .last()
            .copied()
    }

    fn event_sync(&mut self, call: &ApiCall) -> Option<HostWait> {
        let recorded = self
            .recorded_source(call)
            .filter(|&command| self.program[command].end <= returned(call.span));
        let marked = self
            .marked
            .range(..(call.span.end + 1, CommandIndex(0)))
            .next_back()
            .map(|&(_, command)| command);
        let prompt =
            marked.filter(|&command| self.program[command].end >= call.span.end - LONGEST_REACTION);
        let blocked = self
            .blocked(call.span.start + LONGEST_REACTION, call.span.end, Nanos::MAX)
            .and_then(|wait| wait.cause);
        let cause = recorded.or(prompt).or(blocked).or(marked)?;
        self.recording.notes.add(Note::SyncTarget, usize::from(recorded.is_none()));
        Some(HostWait { scope: WaitScope::Commands(vec![cause]), cause: Some(cause) })
    }

    /// Without a record, the event is taken to be the one that this thread recorded last.
    fn stream_wait(&mut self, call: &ApiCall) {
        let recorded = self.recorded_source(call);
        let stream =
            call.correlation.and_then(|correlation| self.recording.syncs.get(&correlation)?.stream);
        let thread = self.threads.entry(call.span.thread).or_default();
        let source = recorded
            .or(thread.marked)
            .map(|command| Signaller { command, is_recorded: recorded.is_some() });
        stream
            .map_or(&mut thread.pending, |stream| self.pending.entry(stream).or_default())
            .extend(source);
    }

    fn launch(&mut self, index: CallIndex, call: &ApiCall) {
        let first = call.commands[0];
        let (activity, span) = (self.program[first], call.span);
        let predecessor = self.program.commands[first.0].predecessor;
        let wait = if call.blocks {
            None
        } else if may_be_staged(self.recording, call, &activity) {
            // A staged upload waits for its stream, and returns before its last bytes have gone.
            let cause = predecessor.filter(|&p| {
                (span.start + LONGEST_REACTION..=span.end).contains(&self.program[p].end)
            });
            let own = cause.map(|_| HostWait { scope: WaitScope::Stream(activity.stream), cause });
            self.drained(span.start, span.end.min(activity.start)).or(own)
        } else {
            let is_slow = span.end - span.start > 3 * self.typical.call + LONGEST_REACTION;
            let is_full =
                || self.ends.range((span.start, CommandIndex(0))..).nth(FULL_QUEUE).is_some();
            let for_room =
                self.blocked(span.start, span.end, Nanos::MAX).filter(|_| is_slow && is_full());
            // A graph's launch is long by itself.
            for_room.or_else(|| {
                self.drained(span.start, span.end.min(activity.start))
                    .filter(|_| call.commands.len() == 1)
            })
        };
        self.recording.notes.add(Note::BlockedCall, usize::from(wait.is_some()));
        self.program.calls[index.0].wait = wait.map(Box::new);

        let thread = self.threads.entry(span.thread).or_default();
        let mut sources = std::mem::take(&mut thread.pending);
        thread.launched = call.commands.last().copied();
        for &command in &call.commands {
            sources.extend(self.pending.remove(&self.program[command].stream).unwrap_or_default());
            self.add_dependencies(command, index, std::mem::take(&mut sources));
            self.add(command);
        }
        if call.commands.len() > 1 {
            let ends: BTreeMap<_, _> = call
                .commands
                .iter()
                .map(|&command| (self.program[command].stream, command))
                .collect();
            self.branch_ends
                .extend((ends.len() > 1).then(|| (index, ends.into_values().collect())));
        }
        let delay = activity.start
            - self.typical.expected_start(self.program, first, &self.program.calls[index.0]);
        let hold = &mut self.threads.entry(span.thread).or_default().hold;
        let held_by = hold
            .take_if(|hold| *hold == Hold::LostKernel || delay > LONGEST_REACTION)
            .filter(|_| delay > SKEW);
        self.program.commands[first.0].held_by = held_by;
        self.recording
            .notes
            .add(Note::HostFunction, usize::from(held_by == Some(Hold::HostFunction)));
    }

    fn add_dependencies(
        &mut self,
        command: CommandIndex,
        call: CallIndex,
        sources: Vec<Signaller>,
    ) {
        let activity = self.program[command];
        let had_wait = !sources.is_empty();
        let earlier_graph = self.program.commands[command.0]
            .predecessor
            .filter(|before| self.program.commands[before.0].call != Some(call));
        let branches = earlier_graph.map(|before| self.other_branches(before, activity.start));
        self.program.commands[command.0].after = branches.unwrap_or_default();
        let mut guess = None;
        for Signaller { command: source, is_recorded } in sources {
            // A guess that the recorded times contradict is dropped.
            let fits = self.program[source].stream != activity.stream
                && self.program[source].end <= activity.start + if is_recorded { SKEW } else { 0 };
            if fits && !self.program.commands[command.0].after.contains(&source) {
                self.program.commands[command.0].after.push(source);
                guess = guess.or((!is_recorded).then_some(source));
                self.recording
                    .notes
                    .add(if is_recorded { Note::RecordedWait } else { Note::StreamWait }, 1);
            }
        }
        // A start that nothing else explains, just after another stream's end, was waiting for that.
        let explained =
            self.typical.expected_start(self.program, command, &self.program.calls[call.0]);
        let is_other = |&other: &CommandIndex| self.program[other].stream != activity.stream;
        let cause = self.ended_by(activity.start).take(8).find(is_other).filter(|&other| {
            let end = self.program[other].end;
            end > explained + if had_wait { 0 } else { SKEW }
                && activity.start - end <= LONGEST_REACTION.max((activity.start - explained) / 10)
        });
        if let Some(cause) = cause {
            // One call is one wait, so the times overrule a guess.
            let after = &mut self.program.commands[command.0].after;
            after.retain(|&known| Some(known) != guess);
            after.push(cause);
            self.recording.notes.add(
                if had_wait { Note::StreamWait } else { Note::Contention },
                usize::from(guess.is_none()),
            );
        }
    }
}
