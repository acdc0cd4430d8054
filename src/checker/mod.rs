//! Checks a trace against its scenario with bookkeeping of its own, sharing no logic with the runtime.

pub(crate) mod agreement;
mod callbacks;
mod capacity;
pub(crate) mod cases;
mod dispatch;
mod exchanges;
mod failures;
mod host;
mod latency;
pub(crate) mod order;
mod ordering;
pub(crate) mod prerequisites;
mod progress;
mod sharing;
mod stages;
#[cfg(test)]
mod tests;
mod waves;

use std::sync::Arc;

use cmdsim_models::spec::Spec;
use cmdsim_sim::{Duration, Script, Time};

use crate::analysis::timeline::Timeline;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::trace::{Command, Outcome, Stamp, Status, Trace};
use prerequisites::Prerequisites;

/// A rule that every trace must obey.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Invariant {
    /// A command's stages come in order, agree with its status, and it runs for its time.
    Stages,
    /// Nothing starts before the end of what its wait list names, or of what the host waited for.
    WaitLists,
    /// Nothing overtakes in an in-order queue, or passes a barrier or the legacy queue.
    QueueOrder,
    /// No engine, unit or in-flight window holds more than it can.
    Capacity,
    /// Nothing is idle while a command waits that could run on it.
    NoIdling,
    /// Waiting commands go in the policy's order.
    DispatchOrder,
    /// Each callback runs exactly once, when its event gets there.
    Callbacks,
    /// A failure reaches exactly its dependants.
    Failures,
    /// Ticks agree with times.
    Ticks,
    /// A deadlock is reported exactly when work is stuck.
    Deadlock,
    /// Each host call begins and returns when the thread's work, call costs and waits say.
    HostTime,
    /// No command goes sooner after its flush or a prerequisite than the device's latencies allow.
    Latency,
    /// A context runs only in its turns, and is not starved of them by contexts of its own priority or a lower one.
    Turns,
    /// A kernel is preempted only for a more urgent one, and loses no work unless it has to restart.
    Preemption,
    /// The commands of an exchange between GPUs meet in order, and end together once it has taken its time.
    Exchanges,
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{invariant:?}: {message}")]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub invariant: Invariant,
    /// Where and how.
    pub message: String,
}

/// Every violation in a trace of `scenario`; none for a correct run.
///
/// The checks on compute units need a run [with details](Scenario::with_details), and report a
/// violation without them.
///
/// ```
/// let scenario = cmdsim::Scenario::load("scenarios/work-groups.ron")?.with_details();
/// assert_eq!(cmdsim::testing::verify(&scenario, &scenario.run()?), []);
/// # Ok::<(), cmdsim::Error>(())
/// ```
pub fn verify(scenario: &Scenario, trace: &Trace) -> Vec<Violation> {
    let mut checker = Checker::new(scenario, trace);
    let facts =
        || [&scenario.program, &trace.program].map(|p| (&p.source().text, &p.params, &p.what_ifs));
    if !Arc::ptr_eq(&scenario.program, &trace.program) && facts()[0] != facts()[1] {
        return vec![Violation {
            invariant: Invariant::Stages,
            message: "the trace is of another scenario".to_owned(),
        }];
    }
    let prerequisites = Prerequisites::of(trace);
    checker.stages();
    if let Some(requests) = checker.requests(&scenario.program) {
        checker.durations(&requests);
        checker.exchanges(&requests);
        checker.releases(&prerequisites, &requests);
    }
    checker.channel_order(&prerequisites);
    checker.order(&prerequisites);
    checker.failures(&prerequisites);
    checker.ticks();
    checker.copy_engines();
    checker.windows();
    checker.serial_channels();
    checker.compute_units();
    checker.sharing();
    checker.slowdowns();
    checker.callbacks();
    checker.outcome();
    checker.violations
}

/// The ordering invariants on a measured run: wait lists, queue order, barriers and the legacy queue.
///
/// Every command that finishes in the simulator must have run in the measurement too.
pub fn verify_measured(scenario: &Scenario, measured: &Timeline) -> Result<Vec<Violation>, Error> {
    let simulated = scenario.run()?;
    let runs: foldhash::HashMap<&str, _> =
        measured.items.iter().map(|item| (item.name.as_str(), item.run)).collect();
    let mut trace = simulated.clone();
    for command in simulated.commands() {
        let mut record = command.record();
        let run = runs.get(command.name().as_str()).copied().flatten();
        (record.started, record.finished) =
            run.map_or((Stamp::NEVER, Stamp::NEVER), |(start, end)| (start.into(), end.into()));
        trace.records.overwrite(command.id(), &record);
    }
    // A signal's call lies on the host's clock, which is only roughly aligned with the device's.
    trace
        .users
        .iter_mut()
        .flat_map(|user| &mut user.signal)
        .for_each(|signal| signal.at = Time::ZERO);
    let mut checker = Checker::new(scenario, &trace);
    checker.order(&Prerequisites::of(&trace));
    for command in trace.commands() {
        let agrees = command.finished().is_some() == (command.status() == Status::Finished);
        checker.expect_of(command, agrees, Invariant::Stages, "did not end as in the simulator");
    }
    Ok(checker.violations)
}

struct Checker<'a> {
    trace: &'a Trace,
    /// The scenario's, not the trace's own copy.
    spec: &'a Spec,
    seed: u64,
    script: Option<Arc<Script>>,
    violations: Vec<Violation>,
}

impl<'a> Checker<'a> {
    fn new(scenario: &'a Scenario, trace: &'a Trace) -> Self {
        let (spec, seed) = (&scenario.device().spec, scenario.settings.seed);
        Self { trace, spec, seed, script: scenario.settings.script.clone(), violations: Vec::new() }
    }

    /// Whether every tie went by the rule, as it does but in the run of a witness.
    fn follows_the_tie_rule(&self) -> bool {
        self.script.as_ref().is_none_or(|script| script.ties.is_empty())
    }

    /// What has not happened by then never will, or is past the end of a run that was cut off.
    fn horizon(&self) -> Time {
        if self.trace.outcome == Outcome::Stopped { self.trace.end } else { Duration::LIMIT.into() }
    }

    fn expect(&mut self, holds: bool, invariant: Invariant, message: impl FnOnce() -> String) {
        const MOST: usize = 1_000;
        if !holds && self.violations.len() < MOST {
            self.violations.push(Violation { invariant, message: message() });
        }
    }

    fn expect_of(&mut self, command: Command<'_>, holds: bool, invariant: Invariant, fault: &str) {
        self.expect(holds, invariant, || format!("{} {fault}: {command:?}", command.name()));
    }
}
