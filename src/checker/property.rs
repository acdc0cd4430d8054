//! Property tests: run generated cases, and shrink the first that fails.

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon::prelude::*;

use super::generate::{Coverage, generate};
use super::verify;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::scenario::syntax::{Node, RonStruct};

/// A generated scenario with its device. `Display` gives a RON file that says how to run it, but for any
/// change that a property makes itself, such as its policy.
#[derive(Clone, Debug)]
pub struct Case {
    scenario: RonStruct,
    settings: Vec<(&'static str, String)>,
}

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
        let (scenario, settings) = generate(seed, coverage);
        Self { scenario, settings }
    }

    /// The case on its device, set to record [details](Scenario::with_details).
    pub fn scenario(&self) -> Result<Scenario, Error> {
        let scenario: Scenario = self.scenario.to_string().parse()?;
        self.settings.iter().try_fold(scenario.with_details(), |scenario, (key, value)| {
            scenario.with_device_field(key, value)
        })
    }

    /// Drops steps, fields and settings for as long as `fails` still holds.
    fn shrink(mut self, fails: impl Fn(&Scenario) -> bool) -> Self {
        // A cut that leaves the scenario itself faulty proves nothing.
        let is_valid = |scenario: &Scenario| {
            !matches!(catch_unwind(AssertUnwindSafe(|| scenario.run())), Ok(Err(_)))
        };
        loop {
            let (mut position, mut shrank) = (0, false);
            while let Some(smaller) = self.without(position) {
                if smaller.scenario().is_ok_and(|scenario| is_valid(&scenario) && fails(&scenario))
                {
                    (self, shrank) = (smaller, true);
                } else {
                    position += 1;
                }
            }
            if !shrank {
                return self;
            }
        }
    }

    fn without(&self, mut position: usize) -> Option<Self> {
        let mut smaller = self.clone();
        if !remove(&mut smaller.scenario, &mut position) {
            (position < smaller.settings.len()).then(|| smaller.settings.remove(position))?;
        }
        Some(smaller)
    }
}

/// Removes the part that is `position` parts further on, counting down as it goes.
fn remove(record: &mut RonStruct, position: &mut usize) -> bool {
    let is_it =
        |position: &mut usize| position.checked_sub(1).map(|left| *position = left).is_none();
    for index in (0..record.fields.len()).rev() {
        if is_it(position) {
            record.fields.remove(index);
            return true;
        }
        let Node::Records(records) = &mut record.fields[index].node else { continue };
        for inner in (0..records.len()).rev() {
            if is_it(position) {
                *records = [&records[..inner], &records[inner + 1..]].concat().into();
                return true;
            }
            if remove(&mut records[inner], position) {
                return true;
            }
        }
    }
    false
}

/// Tries a property on the case of each seed, on every core. A panic counts as a failure.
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
        .find_first(|&seed| failure(&Case::generate(seed, coverage)).is_some())
    else {
        return Ok(());
    };
    let case = Case::generate(seed, coverage).shrink(|scenario| test(scenario).is_err());
    Err(Counterexample { seed, message: failure(&case).unwrap_or_default(), case })
}

/// The property that a scenario runs and that [`verify`] finds nothing in its trace.
pub fn invariants_hold(scenario: &Scenario) -> Result<(), Box<dyn std::error::Error>> {
    let trace = scenario.with_details().run()?;
    verify(scenario, &trace).into_iter().next().map_or(Ok(()), |violation| Err(violation.into()))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags: String =
            self.settings.iter().map(|(key, value)| format!(" --set '{key}={value}'")).collect();
        write!(f, "// cmdsim run FILE{flags}\n{}", self.scenario)
    }
}
