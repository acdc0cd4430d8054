//! Response times of the passes of timed loops.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_sim::{Duration, Time};
use num_traits::Zero;
use serde::Serialize;

use crate::input::{grouped, shorten};
use crate::program::step::Repeat;
use crate::program::{Step, StepId, ThreadId};
use crate::report::{Ns, table};
use crate::statistics::nearest_rank;
use crate::trace::{State, Trace};

pub(crate) const OVERLOADED: &str = "is overloaded: its passes come faster than they are done, so its response times grow with the length of the run";

/// One pass of a `Repeat` that has `every`, `offset`, `jitter`, `deadline` or `background`.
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
    /// Whether one of its commands failed or was reset.
    pub failed: bool,
    /// Whether it has a deadline, and was late or failed.
    pub missed: bool,
    /// The thread that runs it.
    pub(crate) thread: ThreadId,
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
    /// Of the run.
    end: Time,
    /// Not a background loop without a deadline, whose passes are only there to keep the GPU busy.
    is_urgent: bool,
    /// Whether it has an `every`.
    is_periodic: bool,
}

/// A loop's response times. Passes that the run ended without finishing count as slower than all others.
pub(crate) struct Responses {
    /// Of the passes that were done, ascending.
    pub sorted: Vec<Duration>,
    /// With the unfinished passes, but for those too recent to have been done even as fast as the fastest.
    pub judged: usize,
}

impl Responses {
    /// `None` unless every pass that is judged was done.
    pub fn mean(&self) -> Option<Duration> {
        let total: u128 = self.sorted.iter().map(|time| u128::from(time.as_ps())).sum();
        let ps =
            total.checked_div(self.judged as u128).filter(|_| self.judged == self.sorted.len())?;
        Some(Duration::from_ps(ps as u64))
    }

    /// `None` where that rank is an unfinished pass's.
    pub fn percentile(&self, fraction: f64) -> Option<Duration> {
        self.sorted.get(nearest_rank(self.judged, fraction)).copied()
    }
}

impl Pass {
    /// Its response time, or its time so far if it was not done by the run's `end`.
    pub(crate) fn response_by(&self, end: Time) -> Duration {
        self.done.unwrap_or(end).since(self.release)
    }

    /// From its release until it was done.
    pub fn response(&self) -> Option<Duration> {
        self.done.map(|done| done.since(self.release))
    }
}

impl TimedLoop {
    /// How many passes missed their deadline.
    pub fn deadline_misses(&self) -> usize {
        self.passes.iter().filter(|pass| pass.missed).count()
    }

    /// How many passes were done in a second, from the first release to the last end.
    pub(crate) fn per_second(&self) -> Option<f64> {
        let ends = self.passes.iter().filter_map(|pass| pass.done);
        let time = ends.clone().max()?.since(self.passes.first()?.release);
        (!time.is_zero()).then(|| ends.count() as f64 * 1e9 / time.as_ns_f64())
    }

    /// Whether passes come faster than they are done, so that its response times grow with the length of the run. Its
    /// backlog is then long throughout its last quarter, and longer than it mostly was in its first half.
    pub(crate) fn is_overloaded(&self) -> bool {
        const LONG: usize = 10;
        let mut ends = Vec::from_iter(self.passes.iter().filter_map(|pass| pass.done));
        ends.sort_unstable();
        let backlog = |(earlier, pass): (usize, &Pass)| {
            earlier.saturating_sub(ends.partition_point(|&end| end <= pass.release))
        };
        let mut backlogs = Vec::from_iter(self.passes.iter().enumerate().map(backlog));
        let quarter = backlogs.len() / 4;
        let least = backlogs[3 * quarter..].iter().copied().min().unwrap_or(0);
        backlogs[..2 * quarter].sort_unstable();
        self.is_periodic && least >= LONG && least > 2 * backlogs[quarter]
    }

    pub(crate) fn responses(&self) -> Responses {
        let mut sorted: Vec<_> = self.passes.iter().filter_map(Pass::response).collect();
        sorted.sort_unstable();
        let is_judged = |pass: &&Pass| {
            pass.done.is_some()
                || pass.missed
                || sorted.first().is_none_or(|&fastest| self.end.since(pass.release) >= fastest)
        };
        Responses { judged: self.passes.iter().filter(is_judged).count(), sorted }
    }

    /// The first pass with the longest response of any urgent loop. An unfinished one counts with its time so far.
    pub(crate) fn worst(loops: &[Self]) -> Option<(&Self, &Pass, Duration)> {
        let passes = loops
            .iter()
            .filter(|own| own.is_urgent)
            .flat_map(|own| own.passes.iter().map(move |pass| (own, pass)));
        passes
            .map(|(own, pass)| (own, pass, pass.response_by(own.end)))
            .min_by_key(|&(.., response)| Reverse(response))
    }
}

impl Trace {
    /// The name of the loop that has the worst response, for a heading.
    pub(crate) fn worst_loop(&self) -> Option<String> {
        TimedLoop::worst(&self.timed_loops()).map(|(worst, ..)| shorten(&worst.name, 40))
    }

    /// Every timed loop, in file order. A loop that has one name in all copies of a thread is one loop. Passes that
    /// were released in the [warm-up](crate::Scenario::with_warm_up) are left out.
    ///
    /// ```
    /// let scenario: cmdsim::Scenario = r#"Scenario(host: [
    ///     Repeat(times: 3, every: "2ms", deadline: "4ms", steps: [Kernel(time: "3ms")]),
    /// ])"#.parse()?;
    /// // The responses are 3, 4 and 5 ms.
    /// assert_eq!(scenario.run()?.timed_loops()[0].deadline_misses(), 1);
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn timed_loops(&self) -> Vec<TimedLoop> {
        if self.passes.is_empty() {
            return Vec::new();
        }
        let mut done: Vec<Time> =
            self.passes.iter().map(|pass| pass.steps_done.or_never()).collect();
        let mut failed = vec![false; self.passes.len()];
        for (record, pass) in self.commands().map(|command| command.record()).zip(&self.pass_of) {
            if let Some(pass) = pass {
                failed[pass.0 as usize] |= record.state > State::Finished;
                done[pass.0 as usize] = done[pass.0 as usize].max(record.finished.or_never());
            }
        }
        // An inner pass comes after its outer one.
        for (id, pass) in self.passes.iter().enumerate().rev() {
            if let Some(outer) = pass.outer {
                failed[outer.0 as usize] |= failed[id];
                done[outer.0 as usize] = done[outer.0 as usize].max(done[id]);
            }
        }
        let mut loops = std::collections::BTreeMap::<StepId, Vec<Pass>>::new();
        let first_copies = self.program.first_copies_of_loops();
        for ((pass, done), failed) in self
            .passes
            .iter()
            .zip(done)
            .zip(failed)
            .filter(|((pass, _), _)| pass.release <= self.end)
        {
            let step = first_copies.get(&pass.step).copied().unwrap_or(pass.step);
            let passes = loops.entry(step).or_default();
            passes.extend((pass.release.elapsed() >= self.warm_up).then_some(Pass {
                thread: self.program[pass.step].thread,
                index: pass.index,
                release: pass.release,
                deadline: pass.deadline,
                done: (done != Time::MAX).then_some(done),
                failed,
                missed: pass.deadline.is_some_and(|deadline| {
                    failed || done > deadline && (deadline <= self.end || self.deadlock.is_some())
                }),
            }));
        }
        let mut seen = foldhash::HashMap::<&str, u32>::default();
        let named = loops.into_iter().map(|(step, mut passes)| {
            passes.sort_by_key(|pass| pass.release);
            let is = |test: fn(&Repeat) -> bool| matches!(&self.program.steps[step.index()], Step::Repeat(repeat) if test(repeat));
            let (is_urgent, is_periodic) = (is(Repeat::is_urgent), is(|own| own.every.is_some()));
            let name = self
                .program
                .name_of(step)
                .unwrap_or(self.program.thread_name(self.program[step].thread));
            let uses = seen.entry(name).and_modify(|uses| *uses += 1).or_insert(1);
            let name = if *uses > 1 { format!("{name} ({uses})") } else { name.to_owned() };
            TimedLoop { name, passes, step, end: self.end, is_urgent, is_periodic }
        });
        named.collect()
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LoopFigures {
    name: String,
    passes: usize,
    #[serde(skip_serializing_if = "Zero::is_zero")]
    unfinished: usize,
    deadline_misses: usize,
    mean_response_ns: Option<Ns>,
    p50_response_ns: Option<Ns>,
    p90_response_ns: Option<Ns>,
    p99_response_ns: Option<Ns>,
    max_response_ns: Option<Ns>,
}

impl LoopFigures {
    pub fn of(loops: Vec<TimedLoop>) -> Vec<Self> {
        let figures = |timed: TimedLoop| {
            let responses = timed.responses();
            let at = |fraction| responses.percentile(fraction).map(Ns);
            Self {
                passes: timed.passes.len(),
                unfinished: timed.passes.len() - responses.sorted.len(),
                deadline_misses: timed.deadline_misses(),
                name: timed.name,
                mean_response_ns: responses.mean().map(Ns),
                p50_response_ns: at(0.5),
                p90_response_ns: at(0.9),
                p99_response_ns: at(0.99),
                max_response_ns: at(1.0),
            }
        };
        loops.into_iter().map(figures).collect()
    }

    /// A table under its heading, if there are any loops.
    pub fn write(f: &mut fmt::Formatter<'_>, loops: &[Self], warm_up: Duration) -> fmt::Result {
        const SHOWN: usize = 20;
        if loops.is_empty() {
            return Ok(());
        }
        let mut rows = vec![
            ["loop", "passes", "median", "p90", "p99", "max", "misses", "unfinished"]
                .map(String::from)
                .to_vec(),
        ];
        rows.extend(loops.iter().take(SHOWN).map(|timed| {
            let times = [
                timed.p50_response_ns,
                timed.p90_response_ns,
                timed.p99_response_ns,
                timed.max_response_ns,
            ];
            let times = times.map(|time| time.map_or("-".to_owned(), |Ns(time)| time.to_string()));
            let counts = [timed.deadline_misses, timed.unfinished].map(grouped);
            [&[shorten(&timed.name, 24), grouped(timed.passes)], &times[..], &counts].concat()
        }));
        writeln!(
            f,
            "\nResponse times{}{}",
            if warm_up.is_zero() {
                String::new()
            } else {
                format!(" after a warm-up of {warm_up}")
            },
            if loops.len() > SHOWN { " (all loops are in --json)" } else { "" }
        )?;
        let any_unfinished = loops.iter().any(|timed| timed.unfinished > 0);
        table(f, if any_unfinished { "lrrrrrrr" } else { "lrrrrrr" }, &rows)
    }
}
