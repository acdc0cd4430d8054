//! Property tests: run generated cases, and shrink the first that fails.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use rayon::prelude::*;

use super::generator::Generator;
use super::random_scenario::Coverage;
use super::shrink::shrink;
use crate::checker::verify;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::scenario::build::ScenarioBuilder;

/// A generated scenario with its device. `Display` gives a RON file that says how to run it again: by the command, and in
/// Rust under a policy of your own.
#[derive(Clone, Debug)]
pub struct Case {
    builder: ScenarioBuilder,
}

type Property<'a> = dyn Fn(&Scenario) -> Result<(), Box<dyn std::error::Error>> + Sync + 'a;

/// A small case for which a property fails. `Debug` shows the RON file too, so that `unwrap` prints it.
#[derive(Clone, derive_more::Debug, thiserror::Error)]
#[error("// Seed {seed}: {}\n{case}", message.replace('\n', "\n// "))]
#[debug("\n{self}")]
#[non_exhaustive]
pub struct Counterexample {
    /// The seed of the case that it was shrunk from.
    pub seed: u64,
    /// The shrunken case.
    pub case: Case,
    /// What the property said of it.
    pub message: String,
}

impl Case {
    /// The same seed gives the same case, within one release.
    pub fn generate(seed: u64, coverage: Coverage) -> Self {
        Self { builder: coverage.generate(seed) }
    }

    /// The case on its device, set to record [details](Scenario::with_details).
    pub fn scenario(&self) -> Result<Scenario, Error> {
        Ok(self.builder.build()?.with_details())
    }
}

/// Tries a property on the case of each seed, on every core. A panic counts as a failure.
/// [`Generator::for_all`] does the same for other settings, or for a generator of your own.
///
/// ```
/// use cmdsim::testing::{Coverage, for_all, invariants_hold};
///
/// for_all(0..100, Coverage::Everything, invariants_hold)?;
/// # Ok::<(), cmdsim::testing::Counterexample>(())
/// ```
pub fn for_all(
    seeds: Range<u64>,
    coverage: Coverage,
    property: impl Fn(&Scenario) -> Result<(), Box<dyn std::error::Error>> + Sync,
) -> Result<(), Counterexample> {
    coverage.for_all(seeds, property)
}

pub(super) fn find_counterexample(
    seeds: Range<u64>,
    generator: &dyn Generator,
    property: &Property<'_>,
) -> Result<(), Counterexample> {
    let test = |scenario: &Scenario| {
        catch_unwind(AssertUnwindSafe(|| property(scenario).map_err(|error| error.to_string())))
            .unwrap_or_else(|panic| {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                Err(format!("panicked: {}", text.unwrap_or_default()))
            })
    };
    let failure = |case: &Case| {
        case.scenario().map_err(|error| error.to_string()).and_then(|s| test(&s)).err()
    };
    let Some(seed) = seeds
        .into_par_iter()
        .find_first(|&seed| failure(&Case { builder: generator.generate(seed) }).is_some())
    else {
        return Ok(());
    };
    // A cut that leaves the scenario itself faulty proves nothing.
    let is_valid = |scenario: &Scenario| {
        !matches!(catch_unwind(AssertUnwindSafe(|| scenario.run())), Ok(Err(_)))
    };
    let fails = |smaller: &ScenarioBuilder| {
        smaller.build().is_ok_and(|own| is_valid(&own) && test(&own.with_details()).is_err())
    };
    quietly(|| {
        let case = Case { builder: shrink(generator.generate(seed), fails) };
        Err(Counterexample { seed, message: failure(&case).unwrap_or_default(), case })
    })
}

/// Keeps this thread's panics from being printed meanwhile, since shrinking causes hundreds.
fn quietly<T>(work: impl FnOnce() -> T) -> T {
    thread_local! {
        static IS_QUIET: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_QUIET.get() {
                usual(panic)
            }
        }));
    });
    let was_quiet = IS_QUIET.replace(true);
    let result = work();
    IS_QUIET.set(was_quiet);
    result
}

/// The property that a scenario runs and that [`verify`] finds nothing in its trace.
pub fn invariants_hold(scenario: &Scenario) -> Result<(), Box<dyn std::error::Error>> {
    let trace = scenario.with_details().run()?;
    verify(scenario, &trace).into_iter().next().map_or(Ok(()), |violation| Err(violation.into()))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self
            .builder
            .settings
            .iter()
            .map(|(key, value)| format!(".with_device_field({key:?}, {value:?})?"));
        writeln!(
            f,
            "// No file holds a policy of your own. If your property sets one, run this again by calling it:"
        )?;
        writeln!(
            f,
            "//   property(&cmdsim::Scenario::load(FILE)?{}.with_details())",
            fields.collect::<String>()
        )?;
        writeln!(f, "// Otherwise:")?;
        self.builder.fmt(f)
    }
}
