//! Response times of the passes of timed loops.

use cmdsim_sim::{Duration, Time};
use serde::Serialize;

use super::report::{Ns, percentile};
use crate::program::StepId;
use crate::trace::Trace;

/// One pass of a `Repeat` that has `every`, `offset` or `deadline`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pass {
    /// Its position in its loop, from 0.
    pub index: u32,
    /// When it was due to begin, even if its thread was late.
    pub release: Time,
    /// When it was due to be done.
    pub deadline: Option<Time>,
    /// When its steps and commands were done; `None` if the run ended first.
    pub done: Option<Time>,
    /// Whether it was not done by its deadline.
    pub missed: bool,
}

/// The passes of one timed loop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedLoop {
    /// The loop's `name`, or else its thread's.
    pub name: String,
    /// In order of release.
    pub passes: Vec<Pass>,
    pub(crate) step: StepId,
}

impl Pass {
    /// From its release until it was done.
    pub fn response(&self) -> Option<Duration> {
        self.done.map(|done| done.since(self.release))
    }
}

impl TimedLoop {
    /// How many passes missed their deadline.
    pub fn misses(&self) -> usize {
        self.passes.iter().filter(|pass| pass.missed).count()
    }

    pub(crate) fn sorted_responses(&self) -> Vec<Duration> {
        let mut responses: Vec<_> = self.passes.iter().filter_map(Pass::response).collect();
        responses.sort_unstable();
        responses
    }
}

impl Trace {
    /// Every timed loop, in file order.
    pub fn timed_loops(&self) -> Vec<TimedLoop> {
        let mut done: Vec<Time> =
            self.passes.iter().map(|pass| pass.steps_done.or_never()).collect();
        for (record, pass) in self.records.iter().zip(&self.pass_of) {
            if let Some(pass) = pass {
                done[pass.0 as usize] = done[pass.0 as usize].max(record.finished.or_never());
            }
        }
        // An inner pass comes after its outer one.
        for (id, pass) in self.passes.iter().enumerate().rev() {
            if let Some(outer) = pass.outer {
                done[outer.0 as usize] = done[outer.0 as usize].max(done[id]);
            }
        }
        let mut loops = std::collections::BTreeMap::<StepId, Vec<Pass>>::new();
        for (pass, done) in
            self.passes.iter().zip(done).filter(|(pass, _)| pass.release <= self.end)
        {
            loops.entry(pass.step).or_default().push(Pass {
                index: pass.index,
                release: pass.release,
                deadline: pass.deadline,
                done: (done != Time::MAX).then_some(done),
                missed: pass.deadline.is_some_and(|deadline| {
                    done > deadline && (deadline <= self.end || self.deadlock.is_some())
                }),
            });
        }
        let mut seen = foldhash::HashMap::<&str, u32>::default();
        let named = loops.into_iter().map(|(step, passes)| {
            let name = self
                .program
                .name_of(step)
                .unwrap_or(self.program.thread_name(self.program[step].thread));
            let uses = seen.entry(name).and_modify(|uses| *uses += 1).or_insert(1);
            let name = if *uses > 1 { format!("{name} ({uses})") } else { name.to_owned() };
            TimedLoop { name, passes, step }
        });
        named.collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct LoopFigures {
    pub name: String,
    pub passes: usize,
    pub misses: usize,
    pub p50_ns: Ns,
    pub p90_ns: Ns,
    pub p99_ns: Ns,
    pub max_ns: Ns,
}

impl From<TimedLoop> for LoopFigures {
    fn from(timed: TimedLoop) -> Self {
        let sorted = timed.sorted_responses();
        let [p50_ns, p90_ns, p99_ns, max_ns] =
            [0.5, 0.9, 0.99, 1.0].map(|p| Ns(percentile(&sorted, p)));
        Self {
            passes: timed.passes.len(),
            misses: timed.misses(),
            name: timed.name,
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns,
        }
    }
}
