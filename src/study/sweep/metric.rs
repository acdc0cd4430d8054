//! The figure by which a sweep's variants are judged.

use cmdsim_models::unknown;
use cmdsim_sim::Duration;

use super::results::{Row, UNDECIDED};
use crate::input::{Error, grouped, shorten};
use crate::report::percent;
use crate::trace::Outcome;

const SCHEDULABLE: &str = "schedulable";
/// With what reports call them.
const OF_A_RUN: [(&str, &str); 6] = [
    ("makespan_ns", "makespan"),
    ("device_span_ns", "device span"),
    ("max_response_ns", "worst response"),
    ("deadline_misses", "number of missed deadlines"),
    ("failed_commands", "number of failed commands"),
    (SCHEDULABLE, "share of runs with no miss"),
];
const OF_A_LOOP: [(&str, &str); 9] = [
    ("per_second", "passes a second"),
    ("passes", "number of passes"),
    ("deadline_misses", "number of misses"),
    ("mean_ns", "response"),
    ("p50_ns", "median response"),
    ("p90_ns", "p90 response"),
    ("p99_ns", "p99 response"),
    ("max_ns", "worst response"),
    (SCHEDULABLE, "share of runs with no miss"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Metric {
    of_loop: Option<String>,
    figure: &'static str,
    noun: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// In picoseconds.
    Time,
    Count,
    /// A run counts as 1 or 0.
    Share,
}

impl Quantity {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Time => Duration::from_ps(value as u64).to_string(),
            Self::Count if value.fract() == 0.0 => grouped(value as u64),
            Self::Count => format!("{value:.2}"),
            Self::Share => percent(value),
        }
    }
}

impl Metric {
    /// A column, `schedulable` or `LOOP.schedulable`, in a sweep that has these loops.
    pub fn named<'a>(
        name: &str,
        loops: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Self, Error> {
        let (of_loop, figure) =
            name.rsplit_once('.').map_or((None, name), |(own, figure)| (Some(own), figure));
        let known = if of_loop.is_some() { &OF_A_LOOP[..] } else { &OF_A_RUN };
        let found = known
            .iter()
            .find(|(own, _)| *own == figure)
            .filter(|_| of_loop.is_none_or(|own| loops.clone().any(|known| known == own)));
        found
            .map(|&(figure, noun)| Self { of_loop: of_loop.map(str::to_owned), figure, noun })
            .ok_or_else(|| {
                let of_loops: Vec<_> = loops
                    .flat_map(|own| OF_A_LOOP.map(|(figure, _)| format!("{own}.{figure}")))
                    .collect();
                Error::input(unknown(
                    "metric",
                    name,
                    of_loops.iter().map(String::as_str).chain(OF_A_RUN.map(|(own, _)| own)),
                ))
            })
    }

    /// Under timed loops the clock sets the makespan.
    pub fn usual(is_timed: bool) -> Self {
        let name = if is_timed { "max_response_ns" } else { "makespan_ns" };
        Self::named(name, std::iter::empty()).expect("every run has these")
    }

    pub fn is_worst_response(&self) -> bool {
        self.figure == "max_response_ns"
    }

    /// Whether it says itself how many deadlines were missed.
    pub fn counts_misses(&self) -> bool {
        ["deadline_misses", SCHEDULABLE].contains(&self.figure)
    }

    pub fn quantity(&self) -> Quantity {
        match self.figure {
            SCHEDULABLE => Quantity::Share,
            time if time.ends_with("_ns") => Quantity::Time,
            _ => Quantity::Count,
        }
    }

    pub fn is_higher_better(&self) -> bool {
        ["passes", "per_second", SCHEDULABLE].contains(&self.figure)
    }

    pub fn title(&self) -> String {
        let link = if self.quantity() == Quantity::Share { "in" } else { "of" };
        self.of_loop.as_ref().map_or(self.noun.to_owned(), |name| {
            format!("{} {link} {}", self.noun, shorten(name, 40))
        })
    }

    /// Whether a run has its loop, or without one any loop, but no pass of it after the warm-up.
    fn lacks_passes(&self, row: &Row) -> bool {
        self.all_judged_loops_have(row, "passes", "0")
    }

    fn all_judged_loops_have(&self, row: &Row, figure: &str, cell: &str) -> bool {
        let is_judged = |name: &str| self.of_loop.as_ref().is_none_or(|own| own == name);
        !row.loops.is_empty()
            && row.loops.iter().all(|own| !is_judged(&own.name) || own.figure(figure) == Some(cell))
    }

    /// Whether a run was cut off before any pass that is judged was done or had missed its deadline.
    fn is_undecided(&self, row: &Row) -> bool {
        self.counts_misses()
            && row.outcome() == Some(Outcome::Stopped)
            && self.misses(row) == Some(0)
            && (row.figure("message").starts_with(UNDECIDED)
                || self.all_judged_loops_have(row, "per_second", ""))
    }

    /// How many deadlines of its loop a run missed, or without one, of all.
    fn misses(&self, row: &Row) -> Option<u64> {
        self.cell(row, "deadline_misses")?.parse().ok()
    }

    fn cell<'r>(&self, row: &'r Row, figure: &str) -> Option<&'r str> {
        let Some(name) = &self.of_loop else { return Some(row.figure(figure)) };
        row.loops.iter().find(|own| own.name == name)?.figure(figure)
    }

    /// `None` for a run that cannot give it. One that was cut off still has its loops' figures so far.
    pub fn of(&self, row: &Row) -> Option<f64> {
        let is_of_passes = self.of_loop.is_some() || self.counts_misses();
        let has_figures = match row.outcome()? {
            Outcome::Finished | Outcome::Failed => true,
            Outcome::Stopped => is_of_passes,
            Outcome::Deadlock => false,
        };
        match self.quantity() {
            Quantity::Share if row.outcome() == Some(Outcome::Deadlock) => Some(0.0),
            _ if !has_figures
                || is_of_passes && self.lacks_passes(row)
                || self.is_undecided(row) =>
            {
                None
            }
            Quantity::Share => Some(f64::from(u8::from(self.misses(row)? == 0))),
            Quantity::Count => self.cell(row, self.figure)?.parse().ok(),
            Quantity::Time => format!("{}ns", self.cell(row, self.figure)?)
                .parse::<Duration>()
                .ok()
                .map(|time| time.as_ps() as f64),
        }
    }
}
