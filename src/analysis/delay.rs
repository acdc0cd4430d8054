//! Where one command's time went between its enqueue and its start, and what slowed it after that.

use std::fmt;

use cmdsim_models::{CommandId, SwitchKind};
use cmdsim_sim::{Duration, Time};
use indexmap::IndexMap;
use serde::Serialize;

use super::contention::resource_name;
use super::report::{Ns, bar, percent, table};
use crate::input::{count, printable, shorten};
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
    waits: Vec<Wait>,
    /// What then kept it from getting on, in all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stops: Vec<Wait>,
    /// Why it then ran for longer than it does alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    slowdowns: Vec<SlowedBy>,
}

#[derive(Clone, Debug, Serialize)]
struct SlowedBy {
    by: String,
    resource: &'static str,
    lost_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct Wait {
    reason: Reason,
    duration_ns: Ns,
    behind: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
enum Reason {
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
    LostWork,
    #[strum(to_string = "spinning")]
    Spinning,
}

/// The sum for each reason and culprit, in order of their first time.
fn sums(trace: &Trace, setbacks: Vec<Setback>) -> Vec<Wait> {
    let mut sums = IndexMap::<SetbackCause, Duration>::new();
    setbacks
        .into_iter()
        .for_each(|own| *sums.entry(own.cause).or_default() += own.end.since(own.start));
    let name = |by: Option<CommandId>| {
        Some(by.map_or("the policy".to_owned(), |by| trace.name_of(by.into())))
    };
    let wait = |(cause, time)| {
        let (reason, behind) = match cause {
            SetbackCause::Turn(_) => {
                (Reason::SliceWait, Some(format!("context {}", trace.culprit(cause))))
            }
            SetbackCause::Switch(SwitchKind::Context) => (Reason::ContextSwitch, None),
            SetbackCause::Switch(SwitchKind::Preemption) => (Reason::PreemptionCost, None),
            SetbackCause::Preempted(by) => (Reason::Preempted, name(by)),
            SetbackCause::LostWork(by) => (Reason::LostWork, name(by)),
        };
        Wait { reason, duration_ns: Ns(time), behind }
    };
    sums.into_iter().map(wait).collect()
}

fn write_waits(f: &mut fmt::Formatter<'_>, waits: &[Wait]) -> fmt::Result {
    const SHOWN: usize = 12;
    let total = waits.iter().map(|wait| wait.duration_ns.0).sum();
    let rows = waits.iter().take(SHOWN).map(|Wait { reason, duration_ns: Ns(time), behind }| {
        let link = match reason {
            Reason::Preempted | Reason::LostWork => "by",
            Reason::Spinning => "for",
            _ => "behind",
        };
        let behind =
            behind.as_ref().map(|name| format!("{link} {}", shorten(name, 40))).unwrap_or_default();
        vec![
            reason.to_string(),
            bar(time.fraction_of(total)),
            percent(time.fraction_of(total)),
            time.to_string(),
            behind,
        ]
    });
    table(f, "llrrl", &rows.collect::<Vec<_>>())?;
    match waits.len().saturating_sub(SHOWN) {
        0 => Ok(()),
        more => writeln!(f, "  and {} more; --json has them all", count(more, "")),
    }
}

impl Delay {
    pub fn of(trace: &Trace, command: Command<'_>) -> Self {
        let record = command.record();
        let end = command.started().or(command.finished()).unwrap_or(trace.end);
        let flushed = record.flushed.or_never();
        let flush =
            trace.flushes.iter().find(|flush| flush.at == flushed && flush.queue == record.queue);
        let retired = flush.and_then(|flush| {
            if let Flusher::Retired(id) = flush.by { Some(id.into()) } else { None }
        });
        let mut earlier = trace
            .commands()
            .take(command.id().index())
            .filter(|other| other.record().queue == record.queue);
        let predecessor = earlier
            .next_back()
            .filter(|_| trace.is_in_order(record.queue))
            .map(|other| (other.event(), Why::Order));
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
                command.arrived().unwrap_or(end),
                trace.stalls.get(&command.id()).map(|stall| stall.behind.into()),
            ),
            (
                resource,
                end - turns.iter().map(|wait| wait.duration_ns.0).sum::<Duration>(),
                record.behind.get().map(Event::from),
            ),
        ];
        let mut reached = command.queued();
        let waits = stages.into_iter().filter_map(|(reason, until, behind): (_, Time, _)| {
            let time = until.min(end).since(reached);
            reached = reached + time;
            (!time.is_zero()).then(|| Wait {
                reason,
                duration_ns: Ns(time),
                behind: behind.map(|event| trace.name_of(event)),
            })
        });
        let setbacks = command.setbacks_after_start();
        let spin = command.spin().and_then(|(start, end, until)| {
            let stopped =
                setbacks.iter().map(|own| own.end.min(end).since(own.start.max(start))).sum();
            let (time, behind) =
                (end.since(start) - stopped, until.map(|event| trace.name_of(event)));
            (!time.is_zero()).then_some(Wait {
                reason: Reason::Spinning,
                duration_ns: Ns(time),
                behind,
            })
        });
        let slowdowns = command.slowdowns().iter().map(|slowdown| SlowedBy {
            by: trace.name_of(slowdown.by.into()),
            resource: resource_name(slowdown.resource),
            lost_ns: Ns(slowdown.lost),
        });
        Self {
            slowdowns: slowdowns.collect(),
            waits: waits.chain(turns).collect(),
            stops: sums(trace, setbacks).into_iter().chain(spin).collect(),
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
        let rows = self.slowdowns.iter().map(|SlowedBy { by, resource, lost_ns: Ns(time) }| {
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
