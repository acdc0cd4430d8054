//! The critical path and the device's idle time in sum, and what they mean in plain words.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_models::Direction;
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use serde::Serialize;

use super::overlap::occupancy;
use super::path::{At, Part, Segment, Walker};
use super::report::{Ns, bar, percent, table};
use crate::input::{count, shorten};
use crate::trace::Trace;
use crate::trace::tables::State;

/// Time by part, and within each part by label; both largest first.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Breakdown(pub Vec<PartTotal>);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PartTotal {
    pub part: Part,
    pub duration_ns: Ns,
    pub labels: Vec<LabelTotal>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LabelTotal {
    pub label: String,
    pub duration_ns: Ns,
}

impl Breakdown {
    pub fn new<'t>(entries: impl IntoIterator<Item = (Part, &'t str, Duration)>) -> Self {
        let mut totals = HashMap::<(Part, &str), Duration>::default();
        entries
            .into_iter()
            .for_each(|(part, label, time)| *totals.entry((part, label)).or_default() += time);
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_unstable_by_key(|&((part, label), time)| (part, Reverse(time), label));
        let parts = totals.chunk_by(|a, b| a.0.0 == b.0.0).map(|entries| PartTotal {
            part: entries[0].0.0,
            duration_ns: Ns(entries.iter().map(|(_, time)| *time).sum()),
            labels: entries
                .iter()
                .map(|&((_, label), time)| LabelTotal {
                    label: label.to_owned(),
                    duration_ns: Ns(time),
                })
                .collect(),
        });
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|total| Reverse(total.duration_ns));
        Self(parts)
    }

    pub fn total(&self) -> Duration {
        self.0.iter().map(|total| total.duration_ns.0).sum()
    }

    pub fn of(&self, part: Part) -> Option<&PartTotal> {
        self.0.iter().find(|total| total.part == part)
    }

    pub fn write(&self, f: &mut impl fmt::Write, whole: Duration) -> fmt::Result {
        let rows = self.0.iter().map(|PartTotal { part, duration_ns: Ns(time), labels }| {
            let shown = labels.iter().take(2).map(|one| match labels.len() {
                1 => shorten(&one.label, 40),
                _ => format!(
                    "{} {}",
                    shorten(&one.label, 20),
                    percent(one.duration_ns.0.fraction_of(whole))
                ),
            });
            let more = (labels.len() > 2).then(|| format!("+{}", count(labels.len() - 2, "")));
            let fraction = time.fraction_of(whole);
            vec![
                part.to_string(),
                bar(fraction),
                percent(fraction),
                time.to_string(),
                shown.chain(more).collect::<Vec<_>>().join(", "),
            ]
        });
        table(f, "llrrl", &rows.collect::<Vec<_>>())
    }
}

/// For each stretch with no kernel or transfer running: what kept the next one from starting.
pub(crate) fn idle_causes(trace: &Trace) -> Breakdown {
    let mut starters = HashMap::<Time, _>::default();
    for command in trace.commands().rev() {
        starters.extend(command.busy().map(|(start, _)| (start, command.id())));
    }
    let (mut walker, gaps) = (Walker::new(trace), trace.device_busy().gaps(trace.end));
    let last = walker.last();
    let segments = gaps.spans().iter().flat_map(|&(start, end)| {
        walker.walk(
            starters.get(&end).filter(|_| end < trace.end).map_or(last, |&id| At::Command(id)),
            start,
            end,
        )
    });
    // While the host sits on a command, that is why the device is idle, whatever the host is doing.
    let cause = |segment: &Segment<'_>| {
        if segment.part == Part::FlushWait { segment.part } else { segment.activity }
    };
    Breakdown::new(segments.map(|segment| (cause(&segment), segment.label, segment.duration())))
}

/// The main cause of a run's length, and what to do about it.
pub(crate) fn headline(trace: &Trace, path: &[Segment<'_>]) -> String {
    /// A wait that the program could avoid outright is worth naming from this share on.
    const NOTABLE: f64 = 0.15;
    let share = |is_counted: &dyn Fn(&Segment<'_>) -> bool| {
        path.iter()
            .filter(|segment| is_counted(segment))
            .map(Segment::duration)
            .sum::<Duration>()
            .fraction_of(trace.makespan())
    };
    let (part, activity) =
        (|part| share(&|s| s.part == part), |activity| share(&|s| s.activity == activity));
    let by_activity = Breakdown::new(path.iter().map(|s| (s.activity, s.label, s.duration())));
    let largest = |part| {
        let label = by_activity
            .of(part)
            .and_then(|total| total.labels.first())
            .filter(|one| one.label != "Work");
        let notable =
            label.filter(|one| one.duration_ns.0.fraction_of(trace.makespan()) >= NOTABLE);
        notable
            .map(|one| {
                format!(
                    ", most of all {} ({})",
                    shorten(&one.label, 40),
                    percent(one.duration_ns.0.fraction_of(trace.makespan()))
                )
            })
            .unwrap_or_default()
    };
    let hung = share(&|s| {
        s.activity != Part::Latency && s.command.is_some_and(|id| trace[id].state == State::Reset)
    });
    if hung >= NOTABLE {
        return format!(
            "Bound by a hang: {} of the run waits for the watchdog to reset a hung command.",
            percent(hung)
        );
    }
    if part(Part::ChannelWait) >= NOTABLE {
        let (queues, channels) = (trace.program.queues.len(), trace.spec().channels.unwrap_or(0));
        return format!(
            "Bound by hardware channels: {queues} streams share {channels}, so ready kernels are stuck behind other streams' \
            waiting kernels for {} of the run. Raise CUDA_DEVICE_MAX_CONNECTIONS, use at most {channels} streams, or launch \
            breadth-first across them.",
            percent(part(Part::ChannelWait))
        );
    }
    if share(&|s| {
        s.part == Part::FlushWait && !matches!(s.activity, Part::Kernels | Part::Transfers)
    }) >= NOTABLE
    {
        return format!(
            "Bound by late flushes: commands sit on the host, not yet sent to the device, for {} of the run. Flush after \
            enqueuing, or call into the queue more often to refill its window.",
            percent(part(Part::FlushWait))
        );
    }
    let is_launch = |s: &Segment<'_>| {
        s.activity == Part::CallOverhead || s.activity == Part::Latency && s.label == "launch"
    };
    let (launches, work, clock) =
        (share(&is_launch), activity(Part::HostWork), activity(Part::ClockWait));
    let gaps = share(&|s| s.activity == Part::Latency && !is_launch(s));
    let (kernels, transfers) = (activity(Part::Kernels), activity(Part::Transfers));
    let syncs = match path.iter().filter(|segment| segment.sync.is_some()).count() {
        ..3 => String::new(),
        syncs => format!(
            " The host also stops {} to wait for the GPU; fewer syncs would let it run ahead.",
            count(syncs, "time")
        ),
    };
    let host = launches + work + gaps;
    if path.is_empty() {
        "Nothing in this run takes any time.".to_owned()
    } else if clock > host.max(kernels + transfers) {
        format!(
            "Bound by the clock: {} of the run waits for a loop's next release, a timeout or a set start. \
            Look at response times, not the makespan.",
            percent(clock)
        )
    } else if host > kernels + transfers && work > launches + gaps {
        format!(
            "Host-bound: the GPU waits for the CPU's own work for {} of the run{}, and for launches {}. Move that work off \
            the launching thread, or replay the launches as a CUDA graph; faster kernels will not help.{syncs}",
            percent(work),
            largest(Part::HostWork),
            percent(launches)
        )
    } else if host > kernels + transfers {
        format!(
            "Launch-bound: launch calls and latency take {} of the run, because the kernels are shorter than their launch \
            overhead. Fuse kernels or launch them as a CUDA graph; faster kernels will not help.{syncs}",
            percent(launches + gaps)
        )
    } else if transfers > kernels {
        transfer_bound(trace, path, transfers, &largest(Part::Transfers)) + &syncs
    } else {
        let held = path
            .iter()
            .filter(|s| s.part == Part::UnitWait && s.activity == Part::Kernels)
            .max_by_key(|s| s.duration());
        let advice = match held.and_then(|segment| segment.command).filter(|_| part(Part::UnitWait) >= NOTABLE) {
            Some(id) => format!(
                "The GPU is full ({} {}), so they run one after another and more streams will not help. Make the kernels faster or smaller.",
                shorten(&trace.at(id).title(), 40), occupancy(trace, id)),
            None if transfers >= NOTABLE => format!("Copies take another {}, in turn with them: overlap the two on separate streams.", percent(transfers)),
            None if trace.commands().filter(|command| command.kernels().next().is_some()).count() == 1 => "Only a faster kernel will help.".to_owned(),
            None if gaps + launches >= NOTABLE => format!("Make them faster, or fuse them: launches and gaps take {}.", percent(gaps + launches)),
            None => "They wait for each other in turn. Make them faster, or run independent ones on separate streams.".to_owned(),
        };
        format!(
            "Compute-bound: kernels take {} of the run{}. {advice}{syncs}",
            percent(kernels),
            largest(Part::Kernels)
        )
    }
}

fn transfer_bound(trace: &Trace, path: &[Segment<'_>], share: f64, largest: &str) -> String {
    let time = |direction| -> Duration {
        let goes = |s: &&Segment<'_>| {
            s.activity == Part::Transfers
                && s.command.and_then(|id| trace[id].kind.direction()) == Some(direction)
        };
        path.iter().filter(goes).map(Segment::duration).sum()
    };
    let ways = [
        (Direction::Write, "host-to-device"),
        (Direction::Read, "device-to-host"),
        (Direction::Local, "on-device"),
    ];
    let way =
        ways.into_iter().max_by_key(|&(direction, _)| time(direction)).map_or("", |(_, way)| way);
    let is_saturated = path.iter().any(|segment| segment.part == Part::EngineWait);
    let advice = if is_saturated {
        "They queue for one copy engine, so more streams will not help. Move fewer bytes, or use a faster link."
    } else {
        "Move fewer bytes, or overlap them with kernels on another stream, from pinned memory."
    };
    format!(
        "Transfer-bound: copies, mainly {way}, take {} of the run{largest}. {advice}",
        percent(share)
    )
}
