//! How far one timeline is from another.

use std::cmp::Reverse;
use std::fmt;

use foldhash::HashMap;
use serde::Serialize;

use super::timeline::{Item, Timeline};
use crate::input::{Error, count, shorten};
use crate::program::command::CommandKind;
use crate::report::{Ns, ReportTable, TimeChange, json};

const DIFFERENCES_SHOWN: usize = 5;

/// A timeline set against a reference, command by command by name. `Display` gives the report.
///
/// ```
/// use cmdsim::{Comparison, Scenario, Timeline};
///
/// let predicted = Timeline::from(&Scenario::load("tests/data/h100/fanout-1.ron.gz")?.run()?);
/// let comparison = Comparison::new(predicted, Timeline::load("tests/data/h100/fanout-1.csv.gz")?)?;
/// assert!(comparison.makespan_error() < 0.01);
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    #[serde(skip)]
    pub(crate) timelines: [Timeline; 2],
    #[serde(flatten)]
    pub(crate) score: Score,
    matched: usize,
    /// Those that the end error is over.
    kernels: usize,
    /// Kernels that ended in only one of the two.
    unfinished: usize,
    unmatched: usize,
    differences: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Score {
    pub name: String,
    pub makespan_ns: Ns,
    pub reference_makespan_ns: Ns,
    pub makespan_error_pct: f64,
    pub end_error_pct: f64,
    /// Whether either run ended before its program did.
    pub cut_off: bool,
}

#[derive(Clone, Debug, Serialize)]
struct Difference {
    name: String,
    label: Option<String>,
    finished_ns: Ns,
    reference_finished_ns: Ns,
}

impl Comparison {
    /// Errors are relative to `reference`. Timelines with no command in common are refused.
    pub fn new(timeline: Timeline, reference: Timeline) -> Result<Self, Error> {
        let [timeline, reference] = match timeline.is_device_only || reference.is_device_only {
            true => [timeline, reference].map(Timeline::on_device_only),
            false => [timeline, reference],
        };
        let ends: HashMap<&str, _> = reference
            .items
            .iter()
            .filter(|item| item.kind.is_some())
            .map(|item| (item.name.as_str(), item.run))
            .collect();
        let commands = || timeline.items.iter().filter(|item| item.kind.is_some());
        let matched = commands().filter(|item| ends.contains_key(item.name.as_str())).count();
        // The marker that begins a graph's branches is no step of the program, so a measurement may lack it.
        let is_work = |item: &&Item| item.kind.is_some_and(|kind| !kind.is_marker());
        let shared =
            commands().filter(is_work).filter(|item| ends.contains_key(item.name.as_str())).count();
        let unmatched =
            (commands().chain(&reference.items).filter(is_work).count()).saturating_sub(2 * shared);
        if matched == 0 && commands().count() + ends.len() > 0
            || reference.makespan.is_zero() && !timeline.makespan.is_zero()
        {
            let cause = if matched == 0 {
                "have no command name in common"
            } else {
                "cannot be compared: the second takes no time"
            };
            return Err(Error::input(format!(
                "{} and {} {cause}; compare runs of one program",
                timeline.name, reference.name
            )));
        }
        let pairs = timeline.runs().filter_map(|(item, kind, (_, end))| {
            Some((item, kind, end.elapsed(), (*ends.get(item.name.as_str())?)?.1.elapsed()))
        });
        let mut pairs: Vec<_> = pairs.collect();
        let kernels = pairs
            .iter()
            .filter(|(_, kind, ..)| matches!(kind, CommandKind::Kernel | CommandKind::Task));
        let errors: Vec<f64> = kernels
            .map(|&(.., ours, theirs)| ours.abs_diff(theirs).fraction_of(reference.makespan))
            .collect();
        pairs.retain(|(.., ours, theirs)| ours != theirs);
        pairs.sort_by_key(|&(.., ours, theirs)| Reverse(ours.abs_diff(theirs)));
        let differences =
            pairs.iter().take(DIFFERENCES_SHOWN).map(|&(item, _, ours, theirs)| Difference {
                name: item.name.clone(),
                label: item.label.as_deref().map(str::to_owned),
                finished_ns: Ns(ours),
                reference_finished_ns: Ns(theirs),
            });
        let score = Score {
            name: timeline.name.clone(),
            cut_off: timeline.is_cut_off || reference.is_cut_off,
            makespan_ns: Ns(timeline.makespan),
            reference_makespan_ns: Ns(reference.makespan),
            makespan_error_pct: 100.0
                * timeline.makespan.abs_diff(reference.makespan).fraction_of(reference.makespan),
            end_error_pct: 100.0 * errors.iter().fold(0.0, |sum, error| sum + error)
                / errors.len().max(1) as f64,
        };
        let is_compute =
            |item: &&Item| matches!(item.kind, Some(CommandKind::Kernel | CommandKind::Task));
        let differs = |item: &&Item| {
            ends.get(item.name.as_str()).is_some_and(|run| run.is_some() != item.run.is_some())
        };
        let unfinished = commands().filter(is_compute).filter(differs).count();
        Ok(Self {
            score,
            kernels: errors.len(),
            unfinished,
            matched,
            unmatched,
            differences: differences.collect(),
            timelines: [timeline, reference],
        })
    }

    /// The difference in makespan, as a fraction of the reference's.
    pub fn makespan_error(&self) -> f64 {
        self.score.makespan_error_pct / 100.0
    }

    /// The mean difference in a kernel's end, as a fraction of the reference's makespan.
    pub fn end_error(&self) -> f64 {
        self.score.end_error_pct / 100.0
    }

    pub(crate) fn title(&self) -> String {
        format!("{} against {}", self.timelines[0].name, self.timelines[1].name)
    }

    pub(crate) fn headline(&self) -> String {
        let Score { makespan_error_pct, end_error_pct, cut_off, .. } = self.score;
        let caveat = if cut_off { ", but a run was cut off" } else { "" };
        format!("Makespan error {makespan_error_pct:.2}%, end error {end_error_pct:.2}%{caveat}")
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let unfinished = (self.unfinished > 0).then(|| {
            format!(
                "{} ended in only one of the two; was a run cut off?",
                count(self.unfinished, "kernel")
            )
        });
        let unmatched = (self.unmatched > 0).then(|| {
            format!("{} in only one of the two, and left out", count(self.unmatched, "command"))
        });
        unfinished.into_iter().chain(unmatched)
    }

    /// The largest differences, if there are any.
    pub(crate) fn table(&self) -> Option<ReportTable> {
        let mut rows =
            vec![["command", "ends at", "against", "difference", ""].map(String::from).to_vec()];
        rows.extend(self.differences.iter().map(
            |Difference {
                 name,
                 label,
                 finished_ns: Ns(ours),
                 reference_finished_ns: Ns(theirs),
             }| {
                vec![
                    shorten(name, 32),
                    ours.to_string(),
                    theirs.to_string(),
                    TimeChange::between(*theirs, *ours).to_string(),
                    shorten(label.as_deref().unwrap_or_default(), 40),
                ]
            },
        ));
        (rows.len() > 1).then(|| ReportTable {
            title: "Largest differences".to_owned(),
            align: "lrrrl",
            has_headings: true,
            rows,
        })
    }

    /// What `cmdsim compare --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }
}

/// A scenario's name up to its first hyphen.
pub(crate) fn family(name: &str) -> &str {
    name.split('-').next().unwrap_or_default()
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Score {
            makespan_ns: Ns(ours),
            reference_makespan_ns: Ns(theirs),
            makespan_error_pct,
            end_error_pct,
            ..
        } = self.score;
        let [name, reference] =
            self.timelines.each_ref().map(|timeline| shorten(&timeline.name, 80));
        writeln!(f, "{name} against {reference}")?;
        if self.score.cut_off {
            writeln!(
                f,
                "warning: a run was cut off, so these are not the errors of the whole program"
            )?;
        }
        let span = if self.timelines[1].is_device_only { "Device span" } else { "Makespan" };
        writeln!(f, "{span} error {makespan_error_pct:.2}%: {ours} against {theirs}")?;
        match self.kernels {
            0 => writeln!(f, "No end error, since no kernel ended in both"),
            kernels => {
                writeln!(f, "End error {end_error_pct:.2}%, over {}", count(kernels, "kernel"))
            }
        }?;
        self.warnings().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        self.table().map_or(Ok(()), |table| writeln!(f).and_then(|()| table.write(f)))
    }
}
