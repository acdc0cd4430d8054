//! What a search looks for, and how far one ordinary run gets in each.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdsim_sim::{Duration, Log};
use foldhash::HashMap;

use super::witness::Witness;
use crate::input::Error;
use crate::program::{Step, StepId};
use crate::scenario::Scenario;
use crate::study::check::{FindingKind, faults_of_order};
use crate::trace::{Level, Trace};

/// Each comes with a time, of which more is worse. A loop is known by its [first copy](Judge::loop_of).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Aim {
    Deadlock,
    Race,
    NeverSignalled,
    /// With the response of the pass that misses.
    Miss(StepId),
    Response(StepId),
    Makespan,
}

impl Aim {
    pub fn fault(self) -> Option<FindingKind> {
        match self {
            Self::Deadlock => Some(FindingKind::Deadlock),
            Self::Race => Some(FindingKind::Race),
            Self::NeverSignalled => Some(FindingKind::NeverSignalled),
            Self::Miss(_) => Some(FindingKind::MissedDeadline),
            Self::Response(_) | Self::Makespan => None,
        }
    }
}

/// An ordinary run of a witness.
pub(super) struct WitnessRun {
    /// With only what the run followed.
    pub witness: Witness,
    pub trace: Trace,
    pub reached: BTreeMap<Aim, Duration>,
}

impl WitnessRun {
    pub fn log(&self) -> &Log {
        self.trace.choices.as_ref().expect("the run followed a script")
    }

    /// What it costs of a budget.
    pub fn steps(&self) -> u64 {
        1 + (self.trace.records.len() + self.log().draws.len()) as u64 / 100
    }
}

pub(super) struct Judge {
    /// It records its order only if it has buffers.
    pub scenario: Scenario,
    pub has_user_events: bool,
    first_copies: HashMap<StepId, StepId>,
}

impl Judge {
    pub fn new(scenario: &Scenario) -> Self {
        let (program, mut scenario) = (&scenario.program, scenario.clone());
        scenario.settings.level = if program.has_buffers() { Level::Order } else { Level::Times };
        let has_user_events = program.steps.iter().any(|step| matches!(step, Step::UserEvent));
        Self { scenario, has_user_events, first_copies: program.first_copies_of_loops() }
    }

    /// A loop that has one name in all copies of a thread is one loop.
    pub fn loop_of(&self, step: StepId) -> StepId {
        self.first_copies.get(&step).copied().unwrap_or(step)
    }

    /// The faults that show in a trace's order, whatever its times.
    pub fn order(trace: &Trace) -> impl Iterator<Item = Aim> + use<> {
        let aim = |kind| if kind == FindingKind::Race { Aim::Race } else { Aim::NeverSignalled };
        faults_of_order(trace, 1).into_iter().map(move |finding| aim(finding.kind))
    }

    pub fn run(&self, witness: Witness) -> Result<Arc<WitnessRun>, Error> {
        let is_usual =
            witness.seed == self.scenario.settings.seed && *witness.script == Default::default();
        let trace = self.scenario.following(&witness).run();
        let trace = trace.map_err(|error| {
            if is_usual { error } else { error.within("with other durations or ties") }
        })?;
        let mut reached: BTreeMap<_, _> =
            Self::order(&trace).map(|aim| (aim, Duration::ZERO)).collect();
        reached.extend(trace.deadlock().map(|_| (Aim::Deadlock, Duration::ZERO)));
        reached.extend(trace.reached_its_end().then(|| (Aim::Makespan, trace.makespan())));
        for timed in trace.timed_loops() {
            let step = self.loop_of(timed.step);
            reached.extend(
                timed
                    .passes
                    .iter()
                    .filter_map(|pass| pass.response())
                    .max()
                    .map(|time| (Aim::Response(step), time)),
            );
            // What a deadlock keeps from being done is no finding of its own.
            let misses = timed
                .passes
                .iter()
                .filter(|pass| pass.missed && (pass.done.is_some() || trace.deadlock().is_none()));
            let worst = misses.map(|pass| pass.response_by(trace.end)).max();
            reached.extend(worst.map(|time| (Aim::Miss(step), time)));
        }
        let script =
            trace.choices.as_ref().map(|log| log.trim(&witness.script)).unwrap_or_default();
        Ok(Arc::new(WitnessRun { witness: Witness::new(witness.seed, script), trace, reached }))
    }
}

/// For each aim, the first run that got furthest.
#[derive(Default)]
pub(super) struct Worst(pub BTreeMap<Aim, (Duration, Arc<WitnessRun>)>);

impl Worst {
    pub fn reaches(&self, aim: Aim, value: Duration) -> bool {
        self.0.get(&aim).is_some_and(|known| known.0 >= value)
    }

    pub fn note(&mut self, run: &Arc<WitnessRun>) {
        for (&aim, &value) in &run.reached {
            if !self.reaches(aim, value) {
                self.0.insert(aim, (value, run.clone()));
            }
        }
    }
}
