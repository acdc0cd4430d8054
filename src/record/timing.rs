//! When each command could have started and when it did, and so which of its delays are its own.

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::calls::{CallId, CallLog, LoggedAction, LoggedCall, LoggedCommand};
use super::clock::{self, HostStamps};
use crate::analysis::intervals::Intervals;
use crate::program::command::{CommandKind, Injected};
use crate::statistics::median;
use crate::trace::Status;

/// A driver that leaves a command alone for this long is waiting for a flush.
const IDLE: Duration = Duration::from_ms(20);

/// A command's times, on the host's clock. What never came about is `Time::MAX`.
#[derive(Clone, Copy, Debug)]
pub(super) struct CommandTimes {
    /// When the program first flushed its queue after it.
    flushed: Time,
    /// When its last prerequisite ended.
    ready: Time,
    pub started: Time,
    pub ended: Time,
    pub stamps: Option<HostStamps>,
    pub fault: Option<Injected>,
    /// Whether no other kernel ran meanwhile.
    pub ran_alone: bool,
}

/// A step's replay fields.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StepTiming {
    pub time: Option<Duration>,
    pub call_time: Option<Duration>,
    pub latency: Option<Duration>,
    pub gap: Option<Duration>,
}

/// The medians, which stand in where a recording hides a figure behind a wait.
#[derive(Debug, Default)]
struct UsualTimes {
    call: Duration,
    latency: Duration,
    gap: Duration,
    wake: Duration,
    by_title: HashMap<String, Duration>,
}

#[derive(Debug)]
pub(super) struct RunTimes<'l> {
    log: &'l CallLog,
    commands: Vec<Option<CommandTimes>>,
    /// For each wait: when all that it waited for had ended.
    goals: Vec<Time>,
    usual: UsualTimes,
    /// Whether the driver started nothing before it was flushed, though it had the time to.
    pub flushes_on_demand: bool,
}

#[derive(Clone, Default)]
struct QueueEnds {
    /// Of all its commands so far, and of those that later ones wait for.
    all: Time,
    fence: Time,
    has_failed: bool,
    unflushed: Vec<CallId>,
}

impl<'l> RunTimes<'l> {
    /// `alive` is the end of the recording. If it `is_hung`, what could have run by then and did not end never will.
    pub fn new(log: &'l CallLog, alive: Time, is_hung: bool) -> Self {
        let (commands, goals) = (vec![None; log.calls.len()], vec![Time::ZERO; log.calls.len()]);
        let mut times =
            Self { log, commands, goals, usual: UsualTimes::default(), flushes_on_demand: false };
        let (stamps, mut queues) =
            (clock::align(log), vec![QueueEnds::default(); log.queues.len()]);
        for (id, call) in log.all() {
            let flushed = match &call.action {
                LoggedAction::Enqueue(command) => {
                    let queue = &mut queues[command.queue.index()];
                    times.commands[id.0] = Some(times.place(call, command, stamps[id.0], queue));
                    queue.unflushed.push(id);
                    Vec::from_iter(command.blocking.then_some(command.queue))
                }
                LoggedAction::Flush(queue) | LoggedAction::Release(queue) => vec![*queue],
                LoggedAction::Finish(queue) => {
                    times.goals[id.0] = queues[queue.index()].all;
                    vec![*queue]
                }
                LoggedAction::Wait(events) => {
                    times.goals[id.0] =
                        events.iter().map(|&own| times.end_of(own)).max().unwrap_or_default();
                    events.iter().filter_map(|&own| Some(log.command(own)?.queue)).collect()
                }
                _ => Vec::new(),
            };
            for queue in flushed {
                for CallId(own) in queues[queue.index()].unflushed.drain(..) {
                    if let Some(own) = &mut times.commands[own] {
                        own.flushed = call.begin;
                    }
                }
            }
        }
        times.flushes_on_demand = times.waits_for_flushes(alive);
        times.usual = times.usual_times();
        times.note_overlaps();
        if is_hung {
            times.note_hangs();
        }
        times
    }

    pub fn of(&self, id: CallId) -> CommandTimes {
        self.commands[id.0].expect("the call enqueued a command")
    }

    fn all(&self) -> impl Iterator<Item = (&'l LoggedCall, &'l LoggedCommand, CommandTimes)> {
        self.log.commands().map(|(id, call, command)| (call, command, self.of(id)))
    }

    pub fn end_of(&self, event: CallId) -> Time {
        match self.log[event].action {
            LoggedAction::UserEvent(set) => set.map_or(Time::MAX, |(at, _)| at),
            _ => self.commands[event.0].map_or(Time::ZERO, |own| own.ended),
        }
    }

    fn has_failed(&self, event: CallId) -> bool {
        match &self.log[event].action {
            LoggedAction::UserEvent(set) => set.is_some_and(|(_, status)| status.is_failure()),
            LoggedAction::Enqueue(command) => command.status().is_failure(),
            _ => false,
        }
    }

    fn place(
        &self,
        call: &LoggedCall,
        command: &LoggedCommand,
        stamps: Option<HostStamps>,
        queue: &mut QueueEnds,
    ) -> CommandTimes {
        let kind = command.kind();
        let in_queue =
            if kind.is_marker() && command.after.is_empty() { queue.all } else { queue.fence };
        let ready = command.after.iter().map(|&own| self.end_of(own)).fold(in_queue, Time::max);
        // A driver may break the order that OpenCL demands, but a scenario cannot.
        let earliest = if ready == Time::MAX { call.begin } else { ready.max(call.begin) };
        let error = command.status().error_code();
        let is_cancelled =
            queue.has_failed || command.after.iter().any(|&own| self.has_failed(own));
        let (started, ended) = match (stamps, command.seen) {
            (Some(own), _) if kind.is_marker() => {
                (own.ended.max(earliest), own.ended.max(earliest))
            }
            (Some(own), _) => (
                own.started.max(earliest),
                own.started.max(earliest) + own.ended.since(own.started),
            ),
            (None, Some((Status::Failed(_), _))) => (earliest, earliest),
            (None, Some((Status::Finished, _))) if command.did_no_work() => (earliest, earliest),
            (None, Some((Status::Finished, seen))) => (earliest, seen.max(earliest)),
            (None, _) if !command.has_event() && ready != Time::MAX => (earliest, earliest),
            (None, Some((Status::Started, seen))) => (seen.max(earliest), Time::MAX),
            (None, _) => (Time::MAX, Time::MAX),
        };
        queue.all = queue.all.max(ended);
        if kind == CommandKind::Barrier || !self.log.queues[command.queue.index()].out_of_order {
            (queue.fence, queue.has_failed) = (ended, error.is_some());
        }
        let fault = error.filter(|_| !is_cancelled && !kind.is_marker()).map(Injected::Error);
        CommandTimes { flushed: Time::MAX, ready, started, ended, stamps, fault, ran_alone: true }
    }

    fn waits_for_flushes(&self, alive: Time) -> bool {
        let work = || self.all().filter(|(_, command, _)| !command.kind().is_marker());
        work().all(|(.., own)| own.started >= own.flushed || own.started == Time::MAX)
            && work().any(|(call, _, own)| {
                own.flushed.min(alive).since(own.ready.max(call.begin)) >= IDLE
            })
    }

    /// What its launch latency counts from.
    fn launched(&self, call: &LoggedCall, own: &CommandTimes) -> Time {
        if self.flushes_on_demand && own.flushed != Time::MAX { own.flushed } else { call.begin }
    }

    /// Whether it was ready only after its call, so that its delay is a gap.
    fn was_held(&self, call: &LoggedCall, command: &LoggedCommand, own: &CommandTimes) -> bool {
        let returned = call.end.filter(|_| !command.blocking).unwrap_or(call.begin);
        own.ready > returned.max(self.launched(call, own))
    }

    fn usual_times(&self) -> UsualTimes {
        let (mut calls, mut latencies, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
        let mut by_title = HashMap::<_, Vec<_>>::default();
        for (call, command, own) in self
            .all()
            .filter(|(_, command, own)| own.stamps.is_some() && !command.kind().is_marker())
        {
            calls.extend(call.end.filter(|_| !command.blocking).map(|end| end.since(call.begin)));
            match self.was_held(call, command, &own) {
                true => gaps.push(own.started.since(own.ready)),
                false => latencies.push(own.started.since(self.launched(call, &own))),
            }
            by_title.entry(command.title()).or_default().push(own.ended.since(own.started));
        }
        // A driver may compile a kernel at its first launch, which says nothing of any other command.
        const LONGEST_USUAL: Duration = Duration::from_ms(1);
        latencies.retain(|&own| own <= LONGEST_USUAL);
        gaps.retain(|&own| own <= LONGEST_USUAL);
        let waits =
            self.log.calls.iter().zip(&self.goals).filter(|(call, goal)| **goal > call.begin);
        let wakes = waits.filter_map(|(call, &goal)| Some(call.end?.since(goal)));
        let [call, latency, gap, wake] =
            [calls, latencies, gaps, wakes.collect()].map(|own| median(own).unwrap_or_default());
        let by_title = by_title
            .into_iter()
            .map(|(title, times)| (title, median(times).unwrap_or_default()))
            .collect();
        UsualTimes { call, latency, gap, wake, by_title }
    }

    fn note_overlaps(&mut self) {
        let kernels = self.log.commands().filter(|(.., own)| own.kind() == CommandKind::Kernel);
        let mut kernels =
            Vec::from_iter(kernels.map(|(id, ..)| (self.of(id).started, self.of(id).ended, id)));
        kernels.sort_unstable();
        let mut last = None::<(Time, CallId)>;
        for (started, ended, id) in kernels {
            for CallId(own) in last
                .filter(|&(end, _)| started < end)
                .into_iter()
                .flat_map(|(_, other)| [id, other])
            {
                if let Some(own) = &mut self.commands[own] {
                    own.ran_alone = false;
                }
            }
            last = last.max(Some((ended, id)));
        }
    }

    /// If some are running, the others that could are only waiting for the device.
    fn note_hangs(&mut self) {
        let could_run = |(id, _, command): (CallId, _, &LoggedCommand)| {
            let own = self.of(id);
            let is_sent = !self.flushes_on_demand || own.flushed != Time::MAX;
            (own.ended == Time::MAX
                && own.ready != Time::MAX
                && is_sent
                && !command.kind().is_marker())
            .then_some(id)
        };
        let mut stuck = Vec::from_iter(self.log.commands().filter_map(could_run));
        if stuck.iter().any(|&id| self.of(id).started != Time::MAX) {
            stuck.retain(|&id| self.of(id).started != Time::MAX);
        }
        for CallId(id) in stuck {
            if let Some(own) = &mut self.commands[id] {
                own.fault = Some(Injected::Hang);
            }
        }
    }

    /// A command was held up by its latency or by its gap. That one is as recorded, and the other gets the usual value.
    pub fn of_enqueue(&self, id: CallId, command: &LoggedCommand) -> StepTiming {
        let (call, own, usual) = (&self.log[id], self.of(id), &self.usual);
        let [since_launch, since_ready] =
            [self.launched(call, &own), own.ready].map(|from| own.started.since(from));
        let (latency, gap) = match self.was_held(call, command, &own) {
            _ if own.started == Time::MAX => (usual.latency, usual.gap),
            true => (usual.latency.min(since_launch), since_ready),
            false => (since_launch, usual.gap.min(since_ready)),
        };
        let call_time = match call.end {
            Some(end) if !command.blocking => end.since(call.begin),
            _ => usual.call.min(latency),
        };
        // A scenario's latency holds its call, and under a flush on demand the rest counts from that flush.
        let latency =
            if self.flushes_on_demand && !command.blocking { latency + call_time } else { latency };
        let time = match own.ended {
            Time::MAX => usual.by_title.get(&command.title()).copied().unwrap_or_default(),
            ended => ended.since(own.started),
        };
        let time = Some(time).filter(|_| !command.kind().is_marker());
        StepTiming { time, call_time: Some(call_time), latency: Some(latency), gap: Some(gap) }
    }

    pub fn of_wait(&self, id: CallId) -> StepTiming {
        let (call, goal, usual) = (&self.log[id], self.goals[id.0], &self.usual);
        let (call_time, latency) = match call.end.filter(|_| goal != Time::MAX) {
            None => (usual.call, usual.wake),
            Some(end) if goal > call.begin => {
                (usual.call.min(goal.since(call.begin)), end.since(goal))
            }
            Some(end) => (end.since(call.begin), usual.wake.min(end.since(goal))),
        };
        StepTiming { call_time: Some(call_time), latency: Some(latency), ..StepTiming::default() }
    }

    /// When a wait returns in the replay, which is later than recorded only if the clocks disagree.
    pub fn return_of_wait(&self, id: CallId) -> Option<Time> {
        self.log[id]
            .end
            .map(|end| if self.goals[id.0] == Time::MAX { end } else { end.max(self.goals[id.0]) })
    }

    /// How long commands that were ready waited while another queue's ran, beyond what is usual.
    pub fn waits_for_the_device(&self) -> Duration {
        let ran = || {
            self.all()
                .filter(|(_, command, own)| own.ended != Time::MAX && !command.kind().is_marker())
        };
        let busy = Intervals::union(ran().map(|(.., own)| (own.started, own.ended)).collect());
        let waits = ran().map(|(call, _, own)| {
            (own.ready.max(self.launched(call, &own)) + self.usual.latency.min(IDLE), own.started)
        });
        Intervals::union(waits.collect()).shared_with(&busy)
    }
}
