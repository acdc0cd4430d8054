//! Who had how much of the compute units.

use std::fmt;

use cmdsim_models::{Demand, Interruption, Kernel, QueueId, SwitchKind};
use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::intervals::Intervals;
use crate::input::{count, shorten};
use crate::report::{Ns, bar, paragraph, percent, table};
use crate::trace::{Outcome, Status, Trace};

const SHOWN: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Shares {
    /// How many of the units' threads were held, as a mean over the run.
    pub occupancy_pct: f64,
    /// Those that held any.
    queues: Vec<Holder>,
    contexts: Vec<Holder>,
    context_switches: usize,
    preemptions: usize,
    /// What the switches and the preemptions cost together.
    switching_ns: Ns,
    /// The work that restarts threw away, by the oldest groups of each.
    restarted_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct Holder {
    name: String,
    /// Its part of the whole occupancy.
    share_pct: f64,
    occupancy_pct: f64,
    /// How long any of its kernels ran. Only on a GPU that is divided or preempted.
    #[serde(skip_serializing_if = "Option::is_none")]
    running_ns: Option<Ns>,
}

/// What the device does not report by itself: the picoseconds of all its threads that a kernel with a share holds.
pub(super) fn unreported(kernel: Kernel, time: Duration) -> f64 {
    match kernel.demand {
        Demand::Share(share) if !kernel.is_timed() => share.fraction() * time.as_ps() as f64,
        _ => 0.0,
    }
}

impl Shares {
    /// `held` has for each queue what is [`unreported`] of its kernels that finished.
    pub fn of(trace: &Trace, mut held: Vec<f64>) -> Self {
        let (program, log, is_scheduled) =
            (&trace.program, &trace.sharing, !trace.plan.tenancies.is_empty());
        let mut spans = vec![Vec::new(); if is_scheduled { held.len() } else { 0 }];
        if is_scheduled {
            held.fill(0.0);
            trace
                .commands()
                .filter(|own| own.is_kernel())
                .for_each(|own| spans[own.queue_id().index()].extend(own.intervals()));
        } else if trace.outcome != Outcome::Finished {
            for command in trace.commands().filter(|command| command.status() != Status::Finished) {
                let (time, is_task) = (command.running_time(), command.kernels().count() > 1);
                let each = |kernel: Kernel| {
                    unreported(kernel, if is_task { time.min(kernel.time) } else { time })
                };
                held[command.queue_id().index()] += command.kernels().map(each).sum::<f64>();
            }
        }
        held.iter_mut().zip(&log.occupancy).for_each(|(all, reported)| *all += reported);
        let (total, makespan): (f64, _) = (held.iter().sum(), trace.makespan().as_ps() as f64);
        let pct = |part: f64, whole: f64| if part > 0.0 { 100.0 * part / whole } else { 0.0 };
        let holder = |name: &str, queues: &[usize]| {
            let own = queues.iter().map(|&queue| held[queue]).sum();
            let running = || {
                Intervals::union(queues.iter().flat_map(|&queue| &spans[queue]).copied().collect())
                    .length()
            };
            Holder {
                name: name.to_owned(),
                share_pct: pct(own, total),
                occupancy_pct: pct(own, makespan),
                running_ns: is_scheduled.then(|| Ns(running())),
            }
        };
        let mut members = vec![Vec::new(); program.contexts.len()];
        for (index, queue) in program.queues.iter().enumerate() {
            members
                .get_mut(queue.context.index())
                .into_iter()
                .for_each(|queues| queues.push(index));
        }
        let preemptions = || {
            log.runs.iter().filter_map(|span| {
                if let Some(Interruption::Preempted { lost, .. }) = span.interruption {
                    Some(lost)
                } else {
                    None
                }
            })
        };
        let holding = (0..held.len()).filter(|&queue| held[queue] > 0.0);
        Self {
            occupancy_pct: pct(total, makespan * trace.gpus() as f64),
            queues: holding
                .map(|queue| holder(&program[QueueId(queue as u32)].name, &[queue]))
                .collect(),
            contexts: program
                .contexts
                .iter()
                .zip(members)
                .map(|(context, queues)| holder(&context.name, &queues))
                .collect(),
            context_switches: trace
                .switches()
                .filter(|switch| switch.kind == SwitchKind::Context)
                .count(),
            preemptions: preemptions().count(),
            switching_ns: Ns(trace
                .switches()
                .map(|switch| switch.end.min(trace.end).since(switch.start))
                .sum()),
            restarted_ns: Ns(preemptions().flatten().sum()),
        }
    }

    pub fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for (noun, all) in [("context", &self.contexts), ("queue", &self.queues)]
            .into_iter()
            .filter(|(_, all)| all.len() > 1)
        {
            let mut largest: Vec<_> = all.iter().collect();
            if all.len() > SHOWN {
                largest.sort_by(|a, b| b.share_pct.total_cmp(&a.share_pct));
                largest.truncate(SHOWN / 2);
            }
            rows.extend(largest.iter().map(|own| {
                let running =
                    own.running_ns.map(|Ns(time)| format!("ran for {time}")).unwrap_or_default();
                vec![
                    format!("{noun} {}", shorten(&own.name, 24)),
                    bar(own.share_pct / 100.0),
                    percent(own.share_pct / 100.0),
                    running,
                ]
            }));
            rows.extend(
                (largest.len() < all.len())
                    .then(|| vec![count(all.len() - largest.len(), &format!("more {noun}"))]),
            );
        }
        if !rows.is_empty() {
            writeln!(f, "\nShares of the units' occupancy")?;
            table(f, "llrl", &rows)?;
        }
        let counts = [(self.context_switches, "context switch"), (self.preemptions, "preemption")];
        let counts: Vec<_> = counts
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun))
            .collect();
        if counts.is_empty() {
            return Ok(());
        }
        let lost = Some(self.restarted_ns.0)
            .filter(|time| !time.is_zero())
            .map(|time| format!(", and restarts lost {time}"));
        paragraph(
            f,
            "",
            &format!(
                "{} cost {}{}",
                counts.join(" and "),
                self.switching_ns.0,
                lost.unwrap_or_default()
            ),
        )
    }
}
