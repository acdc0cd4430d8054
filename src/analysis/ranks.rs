//! Where each GPU's time went, and which one keeps the others waiting.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_sim::{Duration, Time};
use serde::Serialize;

use super::intervals::Intervals;
use super::report::{Ns, ReportTable, percent};
use crate::input::count;
use crate::program::exchange::Series;
use crate::trace::Trace;

/// Each instant counts once, as the first of these that goes on. So they add up to the makespan.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct RankTimes {
    pub gpu: usize,
    compute_ns: Ns,
    exposed_communication_ns: Ns,
    /// To and from the host, and within the GPU.
    transfers_ns: Ns,
    peer_wait_ns: Ns,
    idle_ns: Ns,
}

/// Empty for a single GPU.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Ranks(Vec<RankTimes>);

/// The GPU that costs its peers most by coming last to collectives.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Straggler {
    gpu: usize,
    /// How many collectives it came last to, and how many it was in.
    last_in: usize,
    collectives: usize,
    /// By how much it was later than the median member of those, in all.
    late_ns: Ns,
    /// What it spent more time on than the median GPU did.
    why: String,
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or_default()
}

impl Ranks {
    pub fn of(trace: &Trace) -> Self {
        let mut spans = vec![
            [const { Vec::<(Time, Time)>::new() }; 4];
            if trace.gpus() > 1 { trace.gpus() } else { 0 }
        ];
        for command in trace.commands().filter(|_| trace.gpus() > 1) {
            let [compute, communication, transfers, waits] = &mut spans[command.gpu_id().index()];
            let met = command.waits_for_peers().map_or(Time::ZERO, |(_, met)| met);
            for (start, end) in command.busy_intervals() {
                match (command.attributes().communication, command.is_kernel()) {
                    (true, _) => {
                        waits.push((start, end.min(met)));
                        communication.push((start.max(met), end));
                    }
                    (false, true) => compute.push((start, end)),
                    (false, false) => transfers.push((start, end)),
                }
            }
        }
        let rows = spans.into_iter().enumerate().map(|(gpu, spans)| {
            let mut covered = Intervals::default();
            let [compute_ns, exposed_communication_ns, transfers_ns, peer_wait_ns] =
                spans.map(|own| {
                    let before = covered.length();
                    covered = Intervals::join([&covered, &Intervals::union(own)]);
                    Ns(covered.length() - before)
                });
            let idle_ns = Ns(trace.makespan() - covered.length());
            RankTimes {
                gpu,
                compute_ns,
                exposed_communication_ns,
                transfers_ns,
                peer_wait_ns,
                idle_ns,
            }
        });
        Self(rows.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of many GPUs, those that wait least and most for their peers.
    pub fn table(&self) -> Option<ReportTable> {
        const SHOWN: usize = 16;
        let mut shown: Vec<_> = self.0.iter().collect();
        if shown.len() > SHOWN {
            shown.sort_by_key(|own| own.peer_wait_ns);
            shown.drain(SHOWN / 4..shown.len() - SHOWN / 4);
            shown.sort_by_key(|own| own.gpu);
        }
        let headings =
            ["GPU", "compute", "exposed communication", "transfers", "waiting for peers", "idle"];
        let rows = shown.iter().map(|own| {
            let times = [
                own.compute_ns,
                own.exposed_communication_ns,
                own.transfers_ns,
                own.peer_wait_ns,
                own.idle_ns,
            ];
            std::iter::once(own.gpu.to_string())
                .chain(times.map(|Ns(time)| time.to_string()))
                .collect()
        });
        let title = match shown.len() < self.0.len() {
            true => format!(
                "Of {}, those that wait least and most for peers; --json has them all",
                count(self.0.len(), "GPU")
            ),
            false => "Each GPU's time".to_owned(),
        };
        let rows = std::iter::once(headings.map(str::to_owned).to_vec()).chain(rows).collect();
        (!self.is_empty()).then_some(ReportTable {
            title,
            align: "rrrrrr",
            has_headings: true,
            rows,
        })
    }

    pub fn write(&self, f: &mut impl fmt::Write) -> fmt::Result {
        self.table().map_or(Ok(()), |table| writeln!(f).and_then(|()| table.write(f)))
    }
}

/// For each GPU, between its collectives: how long its kernels ran, its transfers did, and it had nothing to do.
fn lead_ups(trace: &Trace, ranks: &Ranks) -> Vec<[Duration; 3]> {
    // What follows a GPU's last collective makes it late for none.
    let mut last_start = vec![Time::ZERO; trace.gpus()];
    for command in trace.commands().filter(|own| own.kind().is_collective()) {
        last_start[command.gpu_id().index()] =
            command.started().unwrap_or_default().max(last_start[command.gpu_id().index()]);
    }
    let mut after = vec![Vec::new(); trace.gpus()];
    for command in trace.commands() {
        let gpu = command.gpu_id().index();
        after[gpu]
            .extend(command.busy_intervals().map(|(start, end)| (start.max(last_start[gpu]), end)));
    }
    let rows = ranks.0.iter().zip(after).zip(last_start).map(|((own, after), last)| {
        let idle_after = trace.end.since(last) - Intervals::union(after).length();
        [own.compute_ns.0, own.transfers_ns.0, own.idle_ns.0 - idle_after]
    });
    rows.collect()
}

impl Straggler {
    /// `None` unless one GPU's lateness is a notable part of the run.
    pub fn of(trace: &Trace) -> Option<Self> {
        const NOTABLE: f64 = 0.02;
        let mut tallies = vec![(Duration::ZERO, 0, 0); trace.gpus()];
        for meeting in
            trace.meetings.all.iter().filter(|own| matches!(own.series, Series::Collectives(_)))
        {
            let Some(last) = meeting.last.map(|id| trace.at(id)) else { continue };
            let members = || meeting.members.iter().map(|&id| trace.at(id));
            members().for_each(|own| tallies[own.gpu_id().index()].2 += 1);
            let late = median(
                members()
                    .filter(|own| own.id() != last.id())
                    .filter_map(|own| own.peer_wait())
                    .collect(),
            );
            let tally = &mut tallies[last.gpu_id().index()];
            (tally.0, tally.1) = (tally.0 + late, tally.1 + usize::from(!late.is_zero()));
        }
        let (gpu, &(late, last_in, collectives)) =
            tallies.iter().enumerate().max_by_key(|&(gpu, own)| (own.0, Reverse(gpu)))?;
        (late.fraction_of(trace.makespan()) >= NOTABLE).then_some(())?;
        let times = lead_ups(trace, &Ranks::of(trace));
        let excess = |part: usize| {
            let others = times.iter().enumerate().filter(|&(other, _)| other != gpu);
            times[gpu][part] - median(others.map(|(_, own)| own[part]).collect())
        };
        let why = match (0..3).map(|part| (excess(part), part)).max() {
            Some((time, _)) if time.times(4) < late => "It is no busier than the others in all, so its work comes at other times than theirs".to_owned(),
            Some((time, 0)) => format!("Its kernels run for {time} longer than the median GPU's"),
            Some((time, 1)) => format!("Its transfers take {time} longer than the median GPU's"),
            other => format!("It sits idle for {} longer than the median GPU, waiting for its host", other.unwrap_or_default().0),
        };
        Some(Self { gpu, last_in, collectives, late_ns: Ns(late), why })
    }

    pub fn sentence(&self, makespan: Duration) -> String {
        let Self { gpu, last_in, collectives, late_ns: Ns(late), why } = self;
        format!(
            "The others wait most for GPU {gpu}: it comes last to {last_in} of {}, by {late} in all ({} of the run). {why}.",
            count(*collectives, "collective"),
            percent(late.fraction_of(makespan))
        )
    }
}
