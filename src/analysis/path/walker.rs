//! The walk from an instant back through what really released each step.

use cmdsim_models::{CommandId, Resource, Wave};
use cmdsim_sim::{Duration, Time};
use foldhash::{HashMap, HashSet};

use super::{FUNCTION_START, LAUNCH, OTHER_STREAMS, Part, Segment, UNEXPLAINED};
use crate::analysis::intervals::Intervals;
use crate::program::command::{CommandKind, Replay};
use crate::program::{StepId, ThreadId};
use crate::trace::sharing::{Setback, SetbackCause};
use crate::trace::tables::{Activity, Blocked, Flusher, HostSpan};
use crate::trace::{Event, Owner, State, Status, Trace, Why};

/// Who caused the instant that the walk has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::analysis) enum At {
    Host(ThreadId),
    Command(CommandId),
    FlushOf(CommandId),
}

pub(in crate::analysis) struct Walker<'t> {
    trace: &'t Trace,
    waves: HashMap<CommandId, Vec<&'t Wave>>,
    /// Of the commands that were stopped, once the walk has met them.
    setbacks: HashMap<CommandId, Vec<Setback>>,
    /// Of those that were slowed: how long they ran, and how much of that they lost.
    times: HashMap<CommandId, (Duration, Duration)>,
    /// Each thread's commands.
    calls: Vec<Vec<CommandId>>,
    now: Time,
    floor: Time,
    /// What on the path is waiting: a command, unless it is the one that runs; since when; and for what. Innermost last.
    holds: Vec<(Option<CommandId>, Time, Part)>,
    /// The commands of the loop pass that is being explained, if any. While one of them runs, the wait of a command
    /// outside the pass is not booked.
    pub in_pass: HashSet<CommandId>,
    /// The wait that the walk has just passed.
    sync: Option<StepId>,
    /// The step whose time it is in.
    step: Option<StepId>,
    is_replay: bool,
    /// When kernels ran, once that is needed.
    kernels: Option<Intervals>,
    segments: Vec<Segment<'t>>,
}

impl<'t> Walker<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut waves = trace.untimed_waves();
        waves.values_mut().for_each(|own| own.sort_by_key(|wave| (wave.end, wave.start)));
        let mut calls = vec![Vec::new(); trace.threads.len()];
        trace.commands().for_each(|command| calls[command.thread_id().index()].push(command.id()));
        Self {
            trace,
            waves,
            calls,
            setbacks: HashMap::default(),
            times: HashMap::default(),
            now: Time::ZERO,
            floor: Time::ZERO,
            holds: Vec::new(),
            in_pass: HashSet::default(),
            sync: None,
            step: None,
            kernels: None,
            is_replay: trace.program.is_replay(),
            segments: Vec::new(),
        }
    }

    /// What was last at work in the run.
    pub fn last(&self) -> At {
        let trace = self.trace;
        let command = trace
            .commands()
            .rfind(|c| c.finished() == Some(trace.end) || c.status() == Status::Started);
        let thread = (0..)
            .map(ThreadId)
            .zip(&trace.threads)
            .find(|(_, log)| log.end.is_none_or(|end| end == trace.end));
        command.map_or(At::Host(thread.map_or(ThreadId::MAIN, |(id, _)| id)), |command| {
            At::Command(command.id())
        })
    }

    /// In a run that has a background loop and has reached its end: what was last at work beside that, and when.
    pub fn last_in_foreground(&self) -> Option<(At, Time)> {
        let (trace, program) = (self.trace, &self.trace.program);
        program
            .threads
            .iter()
            .find(|thread| thread.is_background)
            .filter(|_| trace.reached_its_end())?;
        let threads =
            (0..).map(ThreadId).zip(&program.threads).filter(|(_, thread)| !thread.is_background);
        let threads =
            threads.filter_map(|(id, _)| Some((At::Host(id), trace.threads[id.index()].end?)));
        let commands =
            trace.commands().filter(|command| !program.is_in_background(command.record().step));
        threads
            .chain(
                commands
                    .filter_map(|command| Some((At::Command(command.id()), command.finished()?))),
            )
            .max_by_key(|&(_, end)| end)
    }

    /// The causes of what `at` did at `end`, back to `floor`, earliest first.
    pub fn walk(&mut self, mut at: At, floor: Time, end: Time) -> Vec<Segment<'t>> {
        (self.now, self.floor, self.sync, self.step) = (end, floor, None, None);
        self.holds.clear();
        // Steps that take no time can release each other, as a poll does that refills a window.
        // Coming round again in one instant, the walk leaves through the host's own time.
        let (mut visits, mut instant) = (HashSet::default(), self.now);
        while self.now > floor {
            if std::mem::replace(&mut instant, self.now) != self.now {
                visits.clear();
            }
            let is_circling = !visits.insert(at);
            at = match at {
                At::Host(thread) => self.host(thread, is_circling),
                At::Command(id) | At::FlushOf(id) if is_circling => {
                    At::Host(self.trace.at(id).thread_id())
                }
                At::Command(id) => self.command(id),
                At::FlushOf(id) => self.flush(id),
            };
        }
        self.segments.reverse();
        std::mem::take(&mut self.segments)
    }

    /// Moves back to `start`, booking the time in between.
    fn back_to(&mut self, start: Time, activity: Part, label: &'t str, command: Option<CommandId>) {
        while self.now > start.max(self.floor) {
            while self.holds.pop_if(|(_, since, _)| *since >= self.now).is_some() {}
            let hold = self.holds.last().copied();
            let from = start.max(self.floor).max(hold.map_or(Time::ZERO, |(_, since, _)| since));
            let is_of_pass = command.is_some_and(|id| self.in_pass.contains(&id));
            let counts =
                |waiter| Some(waiter) != command && (!is_of_pass || self.in_pass.contains(&waiter));
            let part = hold
                .filter(|(waiter, ..)| waiter.is_none_or(counts))
                .map_or(activity, |(.., part)| part);
            let sync = self.sync.take();
            let segment = Segment {
                start: from,
                end: self.now,
                part,
                activity,
                label,
                command,
                sync,
                step: self.step,
            };
            match self.segments.last_mut().filter(|_| command.is_some()) {
                // The waves of one kernel make one segment.
                Some(later) if Segment { start: from, end: self.now, ..*later } == segment => {
                    later.start = from
                }
                _ => self.segments.push(segment),
            }
            self.now = from;
        }
    }

    fn event(&self, event: Event) -> At {
        match event.owner() {
            Owner::Command(id) => At::Command(id),
            Owner::User(id) => At::Host(
                self.trace[id]
                    .signal
                    .map_or(self.trace.program[self.trace[id].step].thread, |signal| signal.by),
            ),
        }
    }

    fn command(&mut self, id: CommandId) -> At {
        let (trace, command) = (self.trace, self.trace.at(id));
        let record = command.record();
        let is_kernel = command.is_kernel();
        let activity = Part::activity_of(command);
        let wait = if is_kernel { Part::UnitWait } else { Part::EngineWait };
        self.step = Some(record.step);
        let mut behind = record.behind.get();
        if let Some((started, met)) =
            command.waits_for_peers().filter(|&(started, met)| started < met && started < self.now)
        {
            // Unless its own GPU held it up beyond the exchange, the path goes on with the peer that came last.
            let is_bound =
                command.meeting().is_some_and(|own| own.done.is_none_or(|done| done >= self.now));
            match command.last_peer() {
                Some(last) if is_bound && met <= self.now => {
                    self.back_to(met, activity, command.group(), Some(id));
                    return At::Command(last.id());
                }
                _ if is_bound => {
                    self.back_to(started, Part::MissingPeer, command.group(), Some(id))
                }
                _ => {}
            }
        }
        if let Some((since, end, until)) = command.spin().filter(|spin| spin.0 < self.now) {
            self.run_back_to(id, end, activity);
            if let Some(event) = until.filter(|&event| trace.end_of(event) == Some(self.now)) {
                self.holds.push((None, since, Part::Spinning));
                return self.event(event);
            }
            self.back_to(since, Part::Spinning, command.group(), Some(id));
        }
        if let Some(started) = command.started().filter(|_| command.was_stopped()) {
            self.back_to(record.finished.or_never(), Part::Latency, "freeing units", Some(id));
            self.run_back_to(id, started, activity);
        } else if let Some(started) = command.started().filter(|&started| started < self.now) {
            let (start, end, blocker) =
                self.wave_before(id).map_or((started, record.finished.or_never(), behind), |w| {
                    (w.start, w.end, w.behind)
                });
            // The turnaround between a kernel's waves is part of its run, as a profiler shows it.
            if record.finished.or_never() < self.now {
                self.back_to(end, Part::Latency, "freeing units", Some(id));
            }
            self.slowdowns(id, start);
            self.back_to(start, activity, command.group(), Some(id));
            match blocker {
                Some(blocker) if blocker != id => behind = Some(blocker),
                _ if start > started => return At::Command(id),
                _ => {}
            }
        }
        if let Some(arrived) = command.ready().filter(|&arrived| arrived < self.now) {
            if let Some(behind) = behind {
                self.hold_in_channel(id, arrived);
                let took_turns = trace.at(behind).context() != command.context() && is_kernel;
                self.holds.push((
                    Some(id),
                    arrived,
                    if took_turns { Part::SliceWait } else { wait },
                ));
                return At::Command(behind);
            }
            for setback in command.setbacks_between(self.floor, self.now).into_iter().rev() {
                self.back_to(setback.end, wait, command.group(), None);
                self.setback(id, setback);
            }
            self.back_to(arrived, wait, command.group(), None);
        }
        if let Some(stall) = trace.stalls.get(&id).filter(|_| record.released.or_never() < self.now)
        {
            self.holds.push((Some(id), record.released.or_never(), Part::ChannelWait));
            return At::Command(stall.behind);
        }
        self.cause(id)
    }

    /// For a kernel that left its channel at `arrived` and then lacked room. While other kernels ran it might have
    /// lacked that anyway, so only the time since the last of them is put down to the channel.
    fn hold_in_channel(&mut self, id: CommandId, arrived: Time) {
        let released = self.trace.record(id).released.or_never();
        if released < arrived && self.trace.at(id).is_kernel() {
            let kernels = self.kernels.get_or_insert_with(|| self.trace.kernels_busy());
            let since = kernels.uncovered_since(arrived).max(released);
            self.holds.extend((since < arrived).then_some((Some(id), since, Part::ChannelWait)));
        }
    }

    /// Books a kernel's run since `start`, with the times in which it had been stopped.
    fn run_back_to(&mut self, id: CommandId, start: Time, activity: Part) {
        let command = self.trace.at(id);
        let setbacks = self.setbacks.remove(&id).unwrap_or_else(|| command.setbacks_after_start());
        let earlier =
            setbacks[..setbacks.partition_point(|setback| setback.start < self.now)].iter().rev();
        let (floor, mut earlier) = (start.max(self.floor), earlier.copied());
        while self.now > floor {
            let setback = earlier.next().filter(|setback| setback.end > floor);
            let resumed = setback.map_or(start, |setback| setback.end);
            self.slowdowns(id, resumed);
            self.back_to(resumed, activity, command.group(), Some(id));
            if let Some(setback) = setback {
                self.setback(id, Setback { start: setback.start.max(start), ..setback })
            }
        }
        self.setbacks.insert(id, setbacks);
    }

    fn setback(&mut self, id: CommandId, Setback { start, cause, .. }: Setback) {
        let part = match cause {
            SetbackCause::Turn(_) => Part::SliceWait,
            SetbackCause::Switch(_) => Part::Switching,
            SetbackCause::Preempted(_) => Part::Preempted,
            SetbackCause::LostWork(_) => {
                self.holds.push((None, start, Part::Preempted));
                return self.back_to(start, Part::Kernels, "work lost to restarts", Some(id));
            }
        };
        self.back_to(start, part, self.trace.culprit(cause), None);
    }

    /// Of a kernel's run since `start`, books the part that others cost it to them.
    fn slowdowns(&mut self, id: CommandId, start: Time) {
        let (trace, command) = (self.trace, self.trace.at(id));
        let slowdowns @ [_, ..] = command.slowdowns() else { return };
        let &mut (time, time_lost) =
            self.times.entry(id).or_insert_with(|| (command.running_time(), command.time_lost()));
        let lost: Duration = slowdowns.iter().map(|slowdown| slowdown.lost).sum();
        let scale = self.now.since(start).fraction_of(time) * time_lost.fraction_of(lost);
        for slowdown in slowdowns.iter().rev() {
            let since =
                (self.now - Duration::from_ns_f64(slowdown.lost.as_ns_f64() * scale)).max(start);
            let part =
                if slowdown.resource == Resource::Room { Part::UnitWait } else { Part::Contention };
            self.holds.push((None, since, part));
            self.back_to(since, Part::Kernels, trace.at(slowdown.by).group(), Some(id));
        }
    }

    /// The wave that ended last by now, or else one that was running.
    fn wave_before(&self, id: CommandId) -> Option<&'t Wave> {
        let waves = self.waves.get(&id)?;
        let (ended, running) = waves.split_at(waves.partition_point(|wave| wave.end <= self.now));
        let has_begun = |wave: &&&Wave| wave.start < self.now;
        let turnaround = self.trace.spec().units.turnaround;
        let freed_now = ended
            .iter()
            .rev()
            .take_while(|wave| wave.end + turnaround >= self.now)
            .filter(has_begun)
            .last();
        let under_way = || running.iter().find(has_begun).or_else(|| ended.iter().rfind(has_begun));
        freed_now.or_else(under_way).copied()
    }

    fn cause(&mut self, id: CommandId) -> At {
        let (trace, record) = (self.trace, self.trace.record(id));
        let end = trace.end_of(record.cause).map_or(self.now, |end| end.min(self.now));
        match record.why {
            // It failed as it was enqueued.
            _ if record.state == State::Refused => At::Host(trace.at(id).thread_id()),
            Why::Launch | Why::NotBefore if record.released.get().is_none() => {
                At::Host(trace.at(id).thread_id())
            }
            _ if record.released.get().is_none() && end < self.now => {
                At::Host(trace.at(id).thread_id())
            }
            Why::NotBefore => {
                let part = if self.is_replay { Part::LeadIn } else { Part::ClockWait };
                self.step = None;
                self.back_to(Time::ZERO, part, "launched before the recording", None);
                At::Host(ThreadId::MAIN)
            }
            Why::Launch => {
                self.latency(id, record.flushed.or_never(), LAUNCH);
                At::FlushOf(id)
            }
            Why::Listed | Why::Order | Why::Barrier | Why::Legacy => {
                self.latency(id, end, "between commands");
                self.event(record.cause)
            }
        }
    }

    fn latency(&mut self, id: CommandId, since: Time, label: &'t str) {
        let command = self.trace.at(id);
        let is_recorded = command.attributes().replay.is_some();
        // A replay's marker stands for a host function in the stream, or for a lost kernel.
        if self.is_replay && command.kind().is_marker() {
            let is_lost = self.trace.program.is_unrecorded(command.record().step);
            return self.back_to(
                since,
                if is_lost { Part::Latency } else { Part::HostWork },
                command.group(),
                None,
            );
        }
        let label =
            if command.kind() == CommandKind::HostFunction { FUNCTION_START } else { label };
        let is_long = self.trace.record(id).released.get().unwrap_or(self.now).since(since)
            > Replay::LONGEST_USUAL_DELAY;
        // While recorded kernels run, one that cannot start is waiting for the room that they hold.
        if is_recorded && is_long && command.is_kernel() {
            let kernels = self.kernels.get_or_insert_with(|| self.trace.kernels_busy());
            if kernels.within(since, self.now).fraction_of(self.now.since(since)) > 0.9 {
                self.holds.push((Some(id), since, Part::UnitWait));
                return self.back_to(since, Part::Kernels, OTHER_STREAMS, None);
            }
        }
        self.back_to(
            since,
            Part::Latency,
            if is_recorded && is_long { UNEXPLAINED } else { label },
            Some(id),
        );
    }

    fn flush(&mut self, id: CommandId) -> At {
        let (flushes, record) = (&self.trace.flushes, self.trace.record(id));
        let of_now = flushes[flushes.partition_point(|flush| flush.at < self.now)..]
            .iter()
            .take_while(|flush| flush.at == self.now);
        let Some(flush) = of_now
            .into_iter()
            .find(|flush| flush.queue == record.queue)
            .filter(|_| record.queued < self.now)
        else {
            return At::Host(self.trace.at(id).thread_id());
        };
        self.holds.push((Some(id), record.returned.or_never(), Part::FlushWait));
        match flush.by {
            Flusher::Thread(thread) => At::Host(thread),
            Flusher::Retired(command) => At::Command(command),
        }
    }

    fn host(&mut self, thread: ThreadId, is_circling: bool) -> At {
        let spans = &self.trace.threads[thread.index()].spans;
        let span = spans[..spans.partition_point(|span| span.start < self.now)].last();
        match span {
            Some(span) if span.end >= self.now => self.span(thread, span, is_circling),
            _ => {
                self.call(thread, span.map_or(Time::ZERO, |span| span.end));
                At::Host(thread)
            }
        }
    }

    fn call(&mut self, thread: ThreadId, floor: Time) {
        let (trace, calls) = (self.trace, &self.calls[thread.index()]);
        let latest = calls[..calls.partition_point(|&id| trace.record(id).queued < self.now)]
            .last()
            .map(|&id| trace.at(id));
        match latest.map(|command| (command, command.record())) {
            Some((command, record)) if record.returned.or_never() >= self.now => {
                self.step = Some(record.step);
                if let Some(staging) = command.descriptor().staging(command.attributes()) {
                    let start =
                        (record.returned.or_never() - staging).max(record.queued).max(floor);
                    self.back_to(start, Part::Transfers, command.group(), Some(command.id()));
                }
                if let Some((staging, _)) = trace.plan.staging(command.descriptor()) {
                    let staging = trace.plan.on_this_host(staging);
                    let start = (self.now - staging).max(record.queued).max(floor);
                    self.back_to(start, Part::Transfers, command.group(), Some(command.id()));
                }
                let call =
                    command.attributes().graph.map_or(record.kind, |_| CommandKind::GraphLaunch);
                self.back_to(record.queued.max(floor), Part::CallOverhead, call.into(), None);
            }
            _ => self.back_to(
                latest.map_or(floor, |command| command.record().returned.or_never().max(floor)),
                Part::CallOverhead,
                "other calls",
                None,
            ),
        }
    }

    fn span(&mut self, thread: ThreadId, span: &HostSpan, is_circling: bool) -> At {
        let trace = self.trace;
        self.step = Some(span.step);
        match (span.activity, span.cause.filter(|_| span.end == self.now && !is_circling)) {
            (Activity::Work, _) => {
                self.back_to(span.start, Part::HostWork, trace.program.work_title(span.step), None)
            }
            (Activity::Sleep(first), _) => {
                // A release is fixed from the loop's start, whatever the passes before it did.
                let start = trace.passes[first.0 as usize].release.min(span.start);
                self.back_to(
                    start,
                    Part::ClockWait,
                    trace.program.name_of(span.step).unwrap_or("period"),
                    None,
                );
            }
            (Activity::TimedOut, _) => self.back_to(span.start, Part::ClockWait, "timeout", None),
            (Activity::Idle(position), Some(event)) => {
                let firing = trace.firings[position as usize];
                return match (firing.by, event.command()) {
                    (Some(caller), _) if caller != thread => At::Host(caller),
                    (None, Some(id))
                        if firing.status == Status::Flushed
                            && trace.record(id).flushed.get().is_some() =>
                    {
                        At::FlushOf(id)
                    }
                    _ => self.event(event),
                };
            }
            (Activity::Blocked(Blocked::Handover), Some(event)) => {
                return At::Host(trace.program[trace.step_of(event)].thread);
            }
            (Activity::Blocked(call), Some(event)) => {
                self.sync =
                    (call != Blocked::Backlog && event.command().is_some()).then_some(span.step);
                let label = if call == Blocked::Poll {
                    "polling"
                } else if self.sync.is_some() {
                    "wake-up"
                } else {
                    "hand-over"
                };
                self.back_to(trace.end_of(event).unwrap_or(self.now), Part::Latency, label, None);
                return self.event(event);
            }
            // A poll that refills a window, or a wait that never ended.
            _ => self.back_to(span.start, Part::Latency, "waiting", None),
        }
        At::Host(thread)
    }
}
