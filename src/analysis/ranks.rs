//! Where each GPU's time went, and which one keeps the others waiting.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_sim::{Duration, Time};
use serde::Serialize;

use super::intervals::Intervals;
use crate::input::count;
use crate::report::{Ns, ReportTable, percent};
use crate::statistics::median;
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

/// How many exchanges a GPU came last to, and how many it was in.
#[derive(Clone, Copy, Debug, Default, Serialize)]
struct ExchangeTally {
    last_in_exchanges: usize,
    exchanges: usize,
}

/// The GPU that takes longest over its own part, so that its peers wait for it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Straggler {
    gpu: usize,
    #[serde(flatten)]
    tally: ExchangeTally,
    /// By how much it takes longer than the median of the others.
    late_ns: Ns,
    /// What it spent more time on than the median GPU did.
    why: String,
    /// The other GPUs that are more than half as far behind.
    also_late: Vec<usize>,
}

impl Trace {
    /// For each GPU of a replayed job, by how much its trace begins after the first one.
    pub(crate) fn late_starts(&self) -> Vec<Duration> {
        let mut late = vec![Duration::ZERO; self.gpus()];
        for (thread, log) in self.program.threads.iter().zip(&self.threads) {
            let span = log.spans.iter().find(|span| self.program.is_late_start(span.step));
            if let Some((gpu, span)) = thread.gpu.zip(span) {
                late[gpu.index()] = span.end.since(span.start);
            }
        }
        late
    }
}

impl Ranks {
    pub fn of(trace: &Trace) -> Self {
        Self::until(trace, &vec![trace.end; trace.gpus()])
    }

    /// Each GPU's time before its own end.
    fn until(trace: &Trace, ends: &[Time]) -> Self {
        let mut spans = vec![
            [const { Vec::<(Time, Time)>::new() }; 4];
            if trace.gpus() > 1 { trace.gpus() } else { 0 }
        ];
        for command in trace.commands().filter(|_| trace.gpus() > 1) {
            let [compute, communication, transfers, waits] = &mut spans[command.gpu_id().index()];
            let met = command.waits_for_peers().map_or(Time::ZERO, |(_, met)| met);
            for (start, end) in command.busy_intervals() {
                let end = end.min(ends[command.gpu_id().index()]);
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
            let idle_ns = Ns(ends[gpu].since(Time::ZERO) - covered.length());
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

impl Straggler {
    /// `None` unless one GPU's lateness is a notable part of the run. Coming last is no proof, since a pipeline's
    /// later stages always do; so it goes by the time that each spends neither communicating nor waiting to.
    pub fn of(trace: &Trace) -> Option<Self> {
        const NOTABLE: f64 = 0.02;
        // What follows a GPU's last exchange makes it late for none.
        let (mut tallies, mut ends) =
            (vec![ExchangeTally::default(); trace.gpus()], vec![Time::ZERO; trace.gpus()]);
        for meeting in trace.meetings.all.iter().filter(|own| own.members.len() > 1) {
            let Some(last) = meeting.last.map(|id| trace.at(id)) else { continue };
            let mut was_awaited = false;
            for member in meeting.members.iter().map(|&id| trace.at(id)) {
                let gpu = member.gpu_id().index();
                tallies[gpu].exchanges += 1;
                ends[gpu] = ends[gpu].max(member.started().unwrap_or_default());
                was_awaited |= member.started() < last.started();
            }
            tallies[last.gpu_id().index()].last_in_exchanges += usize::from(was_awaited);
        }
        let Ranks(mut rows) = Ranks::until(trace, &ends);
        // When a rank's profiler began says nothing of how fast the rank is.
        let late_starts = trace.late_starts();
        for (own, &unseen) in rows.iter_mut().zip(&late_starts) {
            own.idle_ns = Ns(own.idle_ns.0 - unseen);
        }
        rows.retain(|own| tallies[own.gpu].exchanges > 0);
        let parts = |own: &RankTimes| [own.compute_ns.0, own.transfers_ns.0, own.idle_ns.0];
        let total = |own: &RankTimes| parts(own).into_iter().sum::<Duration>();
        let awaited = rows.iter().filter(|own| tallies[own.gpu].last_in_exchanges > 0);
        let slowest = awaited.max_by_key(|own| (total(own), Reverse(own.gpu)))?;
        let excess = |time: &dyn Fn(&RankTimes) -> Duration| {
            let others = rows.iter().filter(|own| own.gpu != slowest.gpu);
            time(slowest) - median(others.map(time).collect()).unwrap_or_default()
        };
        let late =
            Some(excess(&total)).filter(|own| own.fraction_of(trace.makespan()) >= NOTABLE)?;
        // While they wait for it, its peers' hosts get on with their work unseen, which makes it look slower.
        if excess(&|own| late_starts[own.gpu]) > late {
            return None;
        }
        let why = match (0..3).map(|part| (excess(&|own| parts(own)[part]), part)).max()? {
            (time, 0) => format!("Its kernels run for {time} longer"),
            (time, 1) => format!("Its transfers take {time} longer"),
            (time, _) => format!("It sits idle for {time} longer, waiting for its host"),
        };
        let is_near = |own: &&RankTimes| {
            own.gpu != slowest.gpu && (total(slowest) - total(own)).times(2) < late
        };
        let also_late = rows.iter().filter(is_near).map(|own| own.gpu).collect();
        Some(Self {
            gpu: slowest.gpu,
            tally: tallies[slowest.gpu],
            late_ns: Ns(late),
            why,
            also_late,
        })
    }

    pub fn sentence(&self, makespan: Duration) -> String {
        let Self {
            gpu,
            tally: ExchangeTally { last_in_exchanges: last_in, exchanges },
            late_ns: Ns(late),
            why,
            also_late,
        } = self;
        let others = match also_late[..] {
            [] => String::new(),
            [other] => {
                format!(" GPU {other} is late too, and would hold the others up in its place.")
            }
            [other, ref more @ ..] => format!(
                " GPU {other} and {} more are late too, and would hold the others up in its place.",
                more.len()
            ),
        };
        format!(
            "The others wait most for GPU {gpu}: it comes last to {last_in} of {}, \
             and falls {late} behind the median GPU ({} of the run). {why}.{others}",
            count(*exchanges, "exchange"),
            percent(late.fraction_of(makespan))
        )
    }
}
