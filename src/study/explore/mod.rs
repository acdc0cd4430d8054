//! Can it ever go wrong? A search through every duration and every order of ties.
//!
//! `exhaustive.rs` settles a program if it can. Where it cannot, `guided.rs` spends the rest of the budget on likely
//! runs. Either only proposes: all that is reported has been seen in an ordinary run of its [`Witness`].

mod budget;
mod exhaustive;
mod guided;
mod judge;
mod report;
mod simplify;
mod story;
#[cfg(test)]
mod tests;
mod witness;

use std::collections::BTreeSet;
use std::sync::Arc;

use cmdsim_models::spec::PolicyName;
use cmdsim_sim::Script;
use cmdsim_sim::symbolic::Doubt;

use crate::input::Error;
use crate::scenario::Scenario;
pub use budget::Budget;
use budget::Meter;
use exhaustive::StateSearch;
use judge::{Judge, Worst};
use report::Caveat;
pub use report::{Exploration, Hazard, WorstCase};
pub use witness::Witness;

/// Every state of the exhaustive search is a copy of the run, so beyond this it gets nowhere.
const MOST_COMMANDS: u64 = 5_000;

/// The settings of a search for all that can go wrong. [`Scenario::explore`] uses the defaults.
#[derive(Clone, derive_more::Debug)]
#[must_use]
pub struct Explorer {
    scenario: Scenario,
    budget: Budget,
    #[debug(skip)]
    progress: Arc<dyn Fn(f64) + Send + Sync>,
}

impl Scenario {
    /// Searches every duration within its bounds, and every order of simultaneous events, for deadlocks, races and
    /// missed deadlines. It uses every core, and gives the same answer however many there are.
    ///
    /// ```
    /// let scenario: cmdsim::Scenario = r#"Scenario(host: [
    ///     Repeat(name: "frame", times: 2, every: "4ms", deadline: "6ms", steps: [Kernel(time: "uniform(1ms, 5ms)")]),
    /// ])"#.parse()?;
    /// let found = scenario.explore()?;
    /// assert!(found.is_exhaustive() && found.hazards().is_empty());
    /// assert_eq!(found.worst_response("frame").unwrap().worst.to_string(), "6 ms");
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn explore(&self) -> Result<Exploration, Error> {
        Explorer::new(self).run()
    }
}

impl Explorer {
    /// With the default budget.
    pub fn new(scenario: &Scenario) -> Self {
        let mut scenario = scenario.clone();
        scenario.settings.script = None;
        Self { scenario, budget: Budget::default(), progress: Arc::new(|_| {}) }
    }

    /// How much it may do before it settles for the worst that it has seen.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Has it tell, now and then, what part of its budget is spent.
    pub(crate) fn on_progress(self, progress: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    /// Searches. It is an error if the scenario cannot run, with its own draws or with others.
    pub fn run(&self) -> Result<Exploration, Error> {
        let (judge, mut meter) =
            (Judge::new(&self.scenario), Meter::new(self.budget, &*self.progress));
        let usual = judge.run(Witness::new(self.scenario.settings.seed, Script::default()))?;
        let longest = judge.run(Witness::new(
            usual.witness.seed,
            Script { at_upper_bounds: true, ..Script::default() },
        ))?;
        let mut worst = Worst::default();
        [&usual, &longest].into_iter().for_each(|run| worst.note(run));

        let mut caveats = BTreeSet::from_iter(self.obstacle());
        if caveats.is_empty() {
            search_everything(&judge, &mut meter, &mut worst, &mut caveats)?;
        }
        caveats.extend(self.scenario.program.has_drawn_values().then_some(Caveat::DrawnOnce));
        if caveats.iter().any(|&caveat| caveat != Caveat::Unbounded) {
            guided::search(&judge, &mut meter, &mut worst)?;
        }
        Ok(Exploration::new(&judge, worst, [&usual, &longest], caveats, &meter))
    }

    /// Why there can be no exhaustive search.
    fn obstacle(&self) -> Option<Caveat> {
        let (program, device) = (&self.scenario.program, self.scenario.device());
        match device.spec.policy {
            _ if device.policy.is_some() => Some(Caveat::UsersPolicy),
            PolicyName::Random => Some(Caveat::RandomPolicy),
            PolicyName::CriticalPath if program.first_draw.is_some() => Some(Caveat::LongestPaths),
            _ => (program.size.commands > MOST_COMMANDS).then_some(Caveat::TooLarge),
        }
    }
}

/// Adds to `caveats` all that keeps the result from being a proof.
fn search_everything(
    judge: &Judge,
    meter: &mut Meter<'_>,
    worst: &mut Worst,
    caveats: &mut BTreeSet<Caveat>,
) -> Result<(), Error> {
    let (search, is_done) = StateSearch::of_everything(judge, meter, Meter::FOR_PROOF)?;
    if !is_done {
        caveats.insert(Caveat::Unfinished {
            commands: search.reached(),
            is_out_of_budget: meter.spent(0) >= Meter::FOR_PROOF,
        });
    }
    caveats.extend(search.doubts.iter().map(|doubt| match doubt {
        Doubt::Unbounded => Caveat::Unbounded,
        Doubt::NotLinear => Caveat::NotLinear,
        Doubt::TooCoarse | Doubt::TooHard => Caveat::TooHard,
    }));
    for (aim, value) in search.sightings() {
        if !worst.reaches(aim, value) {
            search.witness(aim, meter)?.iter().for_each(|run| worst.note(run));
        }
        caveats.extend((!worst.reaches(aim, value)).then_some(Caveat::Unconfirmed));
    }
    let is_foreseen = |(aim, (value, _)): (&_, &(_, _))| {
        search.sightings().any(|own| own.0 == *aim && own.1 >= *value)
    };
    caveats.extend(
        (caveats.is_empty() && !worst.0.iter().all(is_foreseen)).then_some(Caveat::Unconfirmed),
    );
    Ok(())
}
