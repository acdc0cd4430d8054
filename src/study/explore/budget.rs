//! How much a search may do, and how much it has done.

use std::str::FromStr;
use std::time::Instant;

use cmdsim_sim::Duration;

use crate::input::Error;
use crate::program::value::{Count, FieldType};

/// A limit on a search. It parses from a number of steps, or from a time such as `"30s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Budget {
    /// A step is about the work of one state of a small program, or of a run of 50 commands. The answer is the same
    /// on every machine.
    Steps(u64),
    /// Real time. How far the search gets then depends on the machine.
    Time(std::time::Duration),
}

impl Default for Budget {
    fn default() -> Self {
        Self::Steps(1_000_000)
    }
}

impl FromStr for Budget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let steps = Count::<1>::from_text(text).ok().map(|Count(steps)| Self::Steps(steps.into()));
        let time = text.parse().ok().filter(|time: &Duration| !time.is_zero());
        let budget =
            steps.or(time.map(|time| Self::Time(std::time::Duration::from_nanos(time.as_ns()))));
        budget.ok_or_else(|| {
            Error::input(format!(
                "a budget is a number of steps such as 100000, or a time such as 30s, not {text:?}"
            ))
        })
    }
}

pub(super) struct Meter<'a> {
    budget: Budget,
    began: Instant,
    progress: &'a (dyn Fn(f64) + Send + Sync),
    steps: u64,
    pub states: u64,
    pub runs: u64,
}

impl<'a> Meter<'a> {
    /// The part of the budget that the exhaustive search may have.
    pub const FOR_PROOF: f64 = 0.75;

    pub fn new(budget: Budget, progress: &'a (dyn Fn(f64) + Send + Sync)) -> Self {
        Self { budget, began: Instant::now(), progress, steps: 0, states: 0, runs: 0 }
    }

    /// For a side search, with the same budget over again.
    pub fn aside(&self) -> Meter<'static> {
        Meter::new(self.budget, &|_| {})
    }

    pub fn spend(&mut self, steps: u64) {
        self.steps += steps;
        (self.progress)(self.spent(0).min(1.0));
    }

    /// The part of the budget that is gone after so many more steps.
    pub fn spent(&self, more: u64) -> f64 {
        match self.budget {
            Budget::Steps(all) => (self.steps + more) as f64 / all.max(1) as f64,
            Budget::Time(all) => {
                self.began.elapsed().as_secs_f64() / all.as_secs_f64().max(f64::MIN_POSITIVE)
            }
        }
    }
}
