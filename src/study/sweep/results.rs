//! The rows of a sweep: as one tidy CSV, or as a shard of it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};

use cmdsim_sim::Duration;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Shard;
use super::metric::Metric;
use crate::input::{Error, escape_formula};
use crate::trace::Outcome;

/// The columns after `point` and the axes.
pub(super) const FIGURES: [&str; 16] = [
    "seed",
    "status",
    "commands",
    "makespan_ns",
    "device_span_ns",
    "failed_commands",
    "deadline_misses",
    "max_response_ns",
    "message",
    "device",
    "overrides",
    "params",
    "what_ifs",
    "version",
    "total_points",
    "inputs_hash",
];

/// The columns of each loop, after its name and a dot. They come last.
pub(super) const LOOP_FIGURES: [&str; 9] = [
    "passes",
    "deadline_misses",
    "mean_ns",
    "p50_ns",
    "p90_ns",
    "p99_ns",
    "max_ns",
    "per_second",
    "overloaded",
];

/// Begins the `message` of a run that was cut off before any deadline was decided. Saved rows are recognised by this
/// text, so it must stay as it is.
pub(super) const UNDECIDED: &str = "no deadline had been met or missed by the time limit";

pub(super) fn outcome_named(status: &str) -> Option<Outcome> {
    Some(match status {
        "finished" => Outcome::Finished,
        "failed" => Outcome::Failed,
        "deadlock" => Outcome::Deadlock,
        "stopped" => Outcome::Stopped,
        _ => return None,
    })
}

/// Whether a column of this name is there whatever the axes.
pub(super) fn is_reserved(column: &str) -> bool {
    FIGURES.contains(&column) || ["point", "shard"].contains(&column)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub point: usize,
    /// One for each axis.
    pub values: Box<[CompactString]>,
    /// One for each of [`FIGURES`].
    pub figures: Box<[CompactString]>,
    /// By name.
    #[serde(default)]
    pub loops: Box<[LoopCells]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoopCells {
    pub name: CompactString,
    /// One for each of [`LOOP_FIGURES`].
    pub cells: [CompactString; LOOP_FIGURES.len()],
}

impl LoopCells {
    pub fn figure(&self, name: &str) -> Option<&str> {
        LOOP_FIGURES.iter().position(|column| *column == name).map(|at| self.cells[at].as_str())
    }
}

impl Row {
    /// `None` for a point that could not run.
    pub fn outcome(&self) -> Option<Outcome> {
        outcome_named(self.figure("status"))
    }

    pub fn time(&self, name: &str) -> Option<Duration> {
        format!("{}ns", self.figure(name)).parse().ok()
    }

    pub fn figure(&self, name: &str) -> &str {
        FIGURES
            .iter()
            .zip(&self.figures)
            .find(|(column, _)| **column == name)
            .map_or("", |(_, cell)| cell)
    }
}

/// A row for each point of a [`Sweep`](crate::Sweep). `Display` gives statistics and the best point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SweepResults {
    pub(crate) axes: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// If one was chosen.
    pub(crate) metric: Option<Metric>,
}

impl SweepResults {
    pub(super) fn new(axes: Vec<String>, mut rows: Vec<Row>) -> Self {
        rows.sort_unstable_by_key(|row| row.point);
        Self { axes, rows, metric: None }
    }

    /// The same results, with the statistics, the best point and the chart going by this figure.
    ///
    /// That is a column such as `makespan_ns`, `deadline_misses` or `req.p99_ns`; or `schedulable` or `req.schedulable`,
    /// which is the share of runs with no missed deadline. More is better for that, for `passes` and for `per_second`, and less for the others.
    pub fn with_metric(self, name: &str) -> Result<Self, Error> {
        let metric = Some(Metric::named(name, self.loop_names().into_iter())?);
        Ok(Self { metric, ..self })
    }

    fn loop_names(&self) -> Vec<&str> {
        let names: BTreeSet<_> =
            self.rows.iter().flat_map(|row| &row.loops).map(|own| own.name.as_str()).collect();
        names.into_iter().collect()
    }

    /// Writes one tidy table, whose bytes do not depend on how the work was divided.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        self.write_shard(out, None)
    }

    /// A shard has one more column, which says which it is.
    pub(crate) fn write_shard(&self, out: impl Write, shard: Option<Shard>) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let (columns, shard) = (self.columns(), shard.map(|shard| shard.to_string()));
        let names = columns.iter().map(|(name, _)| escape_formula(name).into_owned());
        csv.write_record(names.chain(shard.iter().map(|_| "shard".to_owned())))?;
        for row in &self.rows {
            let cells = columns.iter().map(|(_, cell)| match cell(row) {
                number if number.parse::<f64>().is_ok() => number.into_owned(),
                text => escape_formula(&text).into_owned(),
            });
            csv.write_record(cells.chain(shard.clone()))?;
        }
        csv.flush()
    }

    /// Each heading, and how to get a row's cell under it.
    pub(crate) fn columns<'r>(&'r self) -> Vec<(String, RowCell<'r>)> {
        let mut all: Vec<(String, RowCell<'r>)> =
            vec![("point".to_owned(), Box::new(|row| row.point.to_string().into()))];
        for (position, axis) in self.axes.iter().enumerate() {
            all.push((axis.clone(), Box::new(move |row| row.values[position].as_str().into())));
        }
        // `device` may be an axis.
        for name in FIGURES.into_iter().filter(|name| !self.axes.iter().any(|axis| axis == name)) {
            all.push((name.to_owned(), Box::new(move |row| row.figure(name).into())));
        }
        for name in self.loop_names() {
            for (position, figure) in LOOP_FIGURES.into_iter().enumerate() {
                let cell = move |row: &'r Row| {
                    let own = row.loops.iter().find(|own| own.name == name);
                    own.map_or("", |own| &own.cells[position]).into()
                };
                all.push((format!("{name}.{figure}"), Box::new(cell)));
            }
        }
        all
    }
}

pub(crate) type RowCell<'r> = Box<dyn Fn(&'r Row) -> Cow<'r, str> + Send + Sync + 'r>;
