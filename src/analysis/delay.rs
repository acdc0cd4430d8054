//! Where one command's time went between its enqueue and its start, and what slowed it after that.

use std::fmt;

use cmdsim_models::{CommandId, QueueId, SwitchKind, Wave};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use indexmap::IndexMap;
use serde::Serialize;

use super::contention::Shortage;
use crate::input::{printable, shorten};
use crate::program::command::CommandKind;
use crate::report::{Ns, bar, omitted, percent, table};
use crate::trace::sharing::{Setback, SetbackCause};
use crate::trace::tables::Flusher;
use crate::trace::{Command, Event, Trace, Why};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Delay {
    name: String,
    status: String,
    failure_origin: Option<String>,
    queued_ns: Ns,
    started_ns: Option<Ns>,
    finished_ns: Option<Ns>,
    /// In order, and adding up to the whole delay.
    pub waits: Vec<Wait>,
    /// What then kept it from getting on, in all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stops: Vec<Wait>,
    /// Why it then ran for longer than it does alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slowdowns: Vec<SlowedBy>,
    /// The last event that held it back.
    #[serde(skip)]
    pub cause: Option<Event>,
}

/// What the delays of one run's commands share, so that each costs little.
pub(crate) struct DelayFinder<'t> {
    trace: &'t Trace,
    /// For each command, the one before it in its queue.
    predecessors: Vec<Option<CommandId>>,
    flushers: HashMap<(Time, QueueId), Flusher>,
    /// For each engine, the commands that started on it, in order of their end.
    ends: Vec<Vec<(Time, CommandId)>>,
    waves: HashMap<CommandId, Vec<&'t Wave>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct SlowedBy {
    by: String,
    #[serde(skip)]
    pub command: CommandId,
    pub resource: Shortage,
    pub lost_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Wait {
    pub reason: Reason,
    pub duration_ns: Ns,
    pub behind: Option<String>,
    /// What it is behind, if that is an event.
    #[serde(skip)]
    pub event: Option<Event>,
}

impl Wait {
    fn new(trace: &Trace, reason: Reason, time: Duration, event: Option<Event>) -> Self {
        Self {
            reason,
            duration_ns: Ns(time),
            behind: event.map(|event| trace.name_of(event)),
            event,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    #[strum(to_string = "the enqueue call")]
    Call,
    #[strum(to_string = "waiting for a flush")]
    FlushWait,
    #[strum(to_string = "waiting for its wait list")]
    WaitList,
    #[strum(to_string = "waiting for a barrier")]
    Barrier,
    #[strum(to_string = "waiting for the legacy queue's order")]
    LegacyOrder,
    #[strum(to_string = "waiting for its turn in the queue")]
    QueueOrder,
    #[strum(to_string = "not_before")]
    NotBefore,
    #[strum(to_string = "latency")]
    Latency,
    #[strum(to_string = "waiting for a channel")]
    ChannelWait,
    #[strum(to_string = "waiting for units")]
    UnitWait,
    #[strum(to_string = "waiting for an engine")]
    EngineWait,
    #[strum(to_string = "waiting for the driver's thread")]
    DriverThreadWait,
    #[strum(to_string = "waiting for its slice")]
    SliceWait,
    #[strum(to_string = "context switches")]
    ContextSwitch,
    #[strum(to_string = "the cost of preempting")]
    PreemptionCost,
    #[strum(to_string = "preempted")]
    Preempted,
    #[strum(to_string = "work lost to a restart")]
    Restarted,
    #[strum(to_string = "spinning")]
    Spinning,
    #[strum(to_string = "waiting for peers")]
    PeerWait,
}

impl Reason {
    /// The word between it and its culprit.
    pub fn preposition(self) -> &'static str {
        match self {
            Self::Preempted | Self::Restarted => "by",
            Self::Spinning => "for",
            Self::PeerWait => "the last being",
            _ => "behind",
        }
    }
}

fn takes_room(command: Command<'_>) -> bool {
    command.needs_copy_engine()
        || command.kind() == CommandKind::HostFunction
        || command.kernels().any(|kernel| kernel.demand.takes_room())
}

/// The sum for each reason and culprit, in order of their first time.
fn sums(trace: &Trace, setbacks: Vec<Setback>) -> Vec<Wait> {
    let mut sums = IndexMap::<SetbackCause, Duration>::new();
    setbacks
        .into_iter()
        .for_each(|own| *sums.entry(own.cause).or_default() += own.end.since(own.start));
    let wait = |(cause, time)| {
        let (reason, by, other) = match cause {
            SetbackCause::Turn(_) => {
                (Reason::SliceWait, None, Some(format!("context {}", trace.culprit(cause))))
            }
            SetbackCause::Switch(SwitchKind::Context) => (Reason::ContextSwitch, None, None),
            SetbackCause::Switch(SwitchKind::Preemption) => (Reason::PreemptionCost, None, None),
            SetbackCause::Preempted(by) => (Reason::Preempted, by, Some("the policy".to_owned())),
            SetbackCause::LostWork(by) => (Reason::Restarted, by, Some("the policy".to_owned())),
        };
        let wait = Wait::new(trace, reason, time, by.map(Event::from));
        Wait { behind: wait.behind.or(other), ..wait }
    };
    sums.into_iter().map(wait).collect()
}

fn write_waits(f: &mut fmt::Formatter<'_>, waits: &[Wait]) -> fmt::Result {
    const SHOWN: usize = 12;
    let total = waits.iter().map(|wait| wait.duration_ns.0).sum();
    let rows =
        waits.iter().take(SHOWN).map(|Wait { reason, duration_ns: Ns(time), behind, .. }| {
            let link = reason.preposition();
            let behind = behind
                .as_ref()
                .map(|name| format!("{link} {}", shorten(name, 40)))
                .unwrap_or_default();
            vec![
                reason.to_string(),
                bar(time.fraction_of(total)),
                percent(time.fraction_of(total)),
                time.to_string(),
                behind,
            ]
        });
    table(f, "llrrl", &rows.collect::<Vec<_>>())?;
    omitted(f, waits.len().saturating_sub(SHOWN))
}

impl<'t> DelayFinder<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut latest = vec![None; trace.program.queues.len()];
        let predecessors = trace
            .commands()
            .map(|command| latest[command.queue_id().index()].replace(command.id()));
        // Of several flushes in one instant, the first did the work.
        let flushers = trace.flushes.iter().rev().map(|flush| ((flush.at, flush.queue), flush.by));
        let mut ends = vec![Vec::new(); trace.plan.topology.engines().len()];
        for command in
            trace.commands().filter(|command| command.started().is_some() && takes_room(*command))
        {
            let end = (command.record().finished.or_never(), command.id());
            if let Some(engine) = command.engine() {
                ends[engine.index()].push(end);
            }
        }
        ends.iter_mut().for_each(|own| own.sort_unstable());
        Self {
            trace,
            predecessors: predecessors.collect(),
            flushers: flushers.collect(),
            ends,
            waves: trace.untimed_waves(),
        }
    }

    /// The last to end by this time, of those that ran where a command does.
    fn holder_until(&self, command: Command<'_>, time: Time) -> Option<(Time, CommandId)> {
        let ends = &self.ends[command.engine()?.index()];
        ends[..ends.partition_point(|&(end, _)| end <= time)].last().copied()
    }

    /// Who had a command's engine or room from its arrival on, and until when; the last first. The earliest of
    /// very many go unnamed.
    fn holders(&self, command: Command<'_>, end: Time) -> Vec<(Time, Option<CommandId>)> {
        const MOST_NAMED: usize = 8;
        let is_kept_out = command.started().is_none() && command.finished().is_none();
        let unended = self
            .holder_until(command, Time::MAX)
            .filter(|&(end, _)| end == Time::MAX && is_kept_out);
        let mut holders = vec![(end, command.record().behind.get().or(unended.map(|(_, id)| id)))];
        let arrived = command.ready().unwrap_or(end);
        while let Some(&(until, Some(holder))) = holders.last()
            && let Some(start) =
                self.trace.at(holder).started().filter(|&start| arrived < start && start < until)
        {
            let ended = self
                .holder_until(command, start)
                .filter(|&(end, _)| end > arrived)
                .map(|(_, id)| id);
            let earlier = self.trace.record(holder).behind.get().or(ended);
            holders.push((start, earlier.filter(|_| holders.len() < MOST_NAMED)));
        }
        holders
    }

    /// When a kernel that had started had no groups on the units, and who then made room for it.
    fn gaps_between_waves(&self, command: Command<'_>) -> Vec<(Time, Time, Option<CommandId>)> {
        // A task's timed kernels may run meanwhile.
        let is_untimed = command.kernels().all(|kernel| !kernel.is_timed());
        let mut waves =
            self.waves.get(&command.id()).filter(|_| is_untimed).cloned().unwrap_or_default();
        waves.sort_by_key(|wave| wave.start);
        let (turnaround, mut gaps) = (self.trace.spec().units.turnaround, Vec::new());
        let mut freed = waves.first().map_or(Time::ZERO, |first| first.start);
        for wave in waves {
            gaps.extend((freed < wave.start).then_some((freed, wave.start, wave.behind)));
            freed = freed.max(wave.end + turnaround);
        }
        gaps
    }

    pub fn of(&self, command: Command<'_>) -> Delay {
        let (trace, record) = (self.trace, command.record());
        let end = command.started().or(command.finished()).unwrap_or(trace.end);
        let flushed = record.flushed.or_never();
        let retired = match self.flushers.get(&(flushed, record.queue)) {
            Some(&Flusher::Retired(id)) => Some(id.into()),
            _ => None,
        };
        let predecessor = self.predecessors[command.id().index()]
            .filter(|_| trace.is_in_order(record.queue))
            .map(|other| (other.into(), Why::Order));
        let binding = (record.cause != command.event()).then_some((record.cause, Why::Order));
        let ends = |&(event, _): &(Event, Why)| trace.end_of(event).unwrap_or(Time::MAX);
        let last = binding
            .into_iter()
            .chain(predecessor)
            .chain(trace.edges.of(command.id()))
            .max_by_key(ends);
        let reason = match last.map(|(_, why)| why) {
            Some(Why::Listed) => Reason::WaitList,
            Some(Why::Barrier) => Reason::Barrier,
            Some(Why::Legacy) => Reason::LegacyOrder,
            _ => Reason::QueueOrder,
        };
        let released = record.released.get().unwrap_or(end);
        let resource = match command.kind() {
            kind if kind.is_kernel() => Reason::UnitWait,
            kind if kind.is_device_work() => Reason::EngineWait,
            _ => Reason::DriverThreadWait,
        };
        let turns = sums(trace, command.setbacks_before_start());
        let stages = [
            (Reason::Call, record.returned.or_never().min(flushed), None),
            (Reason::FlushWait, flushed, retired),
            (
                reason,
                last.as_ref().map(ends).unwrap_or_default().min(released),
                last.map(|(event, _)| event),
            ),
            (
                if record.why == Why::NotBefore { Reason::NotBefore } else { Reason::Latency },
                released,
                None,
            ),
            (
                Reason::ChannelWait,
                command.ready().unwrap_or(end),
                trace.stalls.get(&command.id()).map(|stall| stall.behind.into()),
            ),
        ];
        // Turns of other contexts come in between, so with those only the sum is known.
        let holders = match turns.iter().map(|wait| wait.duration_ns.0).sum::<Duration>() {
            Duration::ZERO => self.holders(command, end),
            away => vec![(end - away, record.behind.get())],
        };
        let held =
            holders.into_iter().rev().map(|(until, by)| (resource, until, by.map(Event::from)));
        let mut reached = command.queued();
        let waits =
            stages.into_iter().chain(held).filter_map(|(reason, until, behind): (_, Time, _)| {
                let time = until.min(end).since(reached);
                reached = reached + time;
                (!time.is_zero()).then(|| Wait::new(trace, reason, time, behind))
            });
        let waits: Vec<_> = waits.chain(turns).collect();
        let unmet = last.map(|(event, _)| event).filter(|&event| trace.end_of(event).is_none());
        let setbacks = command.setbacks_after_start();
        let unstopped = |reason, start: Time, end: Time, event| {
            let stopped =
                setbacks.iter().map(|own| own.end.min(end).since(own.start.max(start))).sum();
            let time = end.since(start) - stopped;
            (!time.is_zero()).then(|| Wait::new(trace, reason, time, event))
        };
        let spin = command
            .spin()
            .and_then(|(start, end, until)| unstopped(Reason::Spinning, start, end, until));
        let peers = command.waits_for_peers().and_then(|(start, end)| {
            unstopped(Reason::PeerWait, start, end, command.last_peer().map(|last| last.event()))
        });
        let mut starved = IndexMap::<_, Duration>::new();
        for (start, end, behind) in self.gaps_between_waves(command) {
            if let Some(wait) = unstopped(Reason::UnitWait, start, end, None) {
                *starved.entry(behind).or_default() += wait.duration_ns.0;
            }
        }
        let starved = starved.into_iter().map(|(behind, time)| {
            Wait::new(trace, Reason::UnitWait, time, behind.map(Event::from))
        });
        let slowdowns = command.slowdowns().iter().map(|slowdown| SlowedBy {
            by: trace.name_of(slowdown.by.into()),
            command: slowdown.by,
            resource: Shortage::of(command, slowdown),
            lost_ns: Ns(slowdown.lost),
        });
        Delay {
            slowdowns: slowdowns.collect(),
            cause: command
                .failure_origin()
                .filter(|&origin| origin != command.event())
                .or(unmet)
                .or(waits.iter().rev().find_map(|wait| wait.event)),
            waits,
            stops: sums(trace, setbacks)
                .into_iter()
                .chain(starved)
                .chain(spin)
                .chain(peers)
                .collect(),
            name: command.name(),
            status: command.status().to_string(),
            failure_origin: command.failure_origin().map(|origin| trace.name_of(origin)),
            queued_ns: command.queued().into(),
            started_ns: command.started().map(Into::into),
            finished_ns: command.finished().map(Into::into),
        }
    }
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, queued) = (printable(&self.name), self.queued_ns.0);
        let total: Duration = self.waits.iter().map(|wait| wait.duration_ns.0).sum();
        match self.started_ns {
            Some(Ns(start)) if start == queued => {
                writeln!(f, "{name} started as soon as it was enqueued, at {queued}")?
            }
            Some(Ns(start)) => writeln!(
                f,
                "{name} was enqueued at {queued} and started {total} later, at {start}"
            )?,
            None => {
                let origin = self.failure_origin.as_deref().map(printable);
                let cause = origin.map(|name| format!(" because of {name}")).unwrap_or_default();
                let status = &self.status;
                writeln!(f, "{name} was enqueued at {queued} and never started ({status}{cause})")?
            }
        }
        write_waits(f, &self.waits)?;
        if !self.stops.is_empty() {
            let time: Duration = self.stops.iter().map(|stop| stop.duration_ns.0).sum();
            writeln!(f, "It then got no further for {time}")?;
            write_waits(f, &self.stops)?;
        }
        if self.slowdowns.is_empty() {
            return Ok(());
        }
        let lost: Duration = self.slowdowns.iter().map(|slowdown| slowdown.lost_ns.0).sum();
        writeln!(f, "It then ran for {lost} longer than it does alone")?;
        let rows =
            self.slowdowns.iter().map(|SlowedBy { by, resource, lost_ns: Ns(time), .. }| {
                let part = time.fraction_of(lost);
                vec![
                    format!("short of {resource}"),
                    bar(part),
                    percent(part),
                    time.to_string(),
                    if *by == self.name {
                        "by itself".to_owned()
                    } else {
                        format!("beside {}", shorten(by, 40))
                    },
                ]
            });
        table(f, "llrrl", &rows.collect::<Vec<_>>())
    }
}
