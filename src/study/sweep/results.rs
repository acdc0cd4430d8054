//! The rows of a sweep: as one tidy CSV, or as a shard of it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use cmdsim_sim::Duration;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Shard;
use super::metric::Metric;
use crate::input::{Error, escape_formula};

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
pub(super) const LOOP_FIGURES: [&str; 7] =
    ["passes", "misses", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"];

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
    pub cells: [CompactString; 7],
}

impl Row {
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
    /// which is the share of runs with no missed deadline. More is better for that and for `passes`, and less for the others.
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
        // `device` may be an axis.
        let is_kept = |column: &str| !self.axes.iter().any(|axis| axis == column);
        let names = self
            .axes
            .iter()
            .map(String::as_str)
            .chain(FIGURES.into_iter().filter(|column| is_kept(column)));
        let loops = self.loop_names();
        let of_loops = loops.iter().flat_map(|name| {
            LOOP_FIGURES.map(|figure| format!("{}.{figure}", escape_formula(name)))
        });
        let names = ["point"].into_iter().chain(names).map(str::to_owned).chain(of_loops);
        csv.write_record(names.chain(shard.map(|_| "shard".to_owned())))?;
        for row in &self.rows {
            let figures = FIGURES
                .iter()
                .zip(&row.figures)
                .filter(|(column, _)| is_kept(column))
                .map(|(_, cell)| cell);
            let of_loops = loops.iter().flat_map(|name| {
                row.loops
                    .iter()
                    .find(|own| own.name == name)
                    .map(|own| own.cells.clone())
                    .unwrap_or_default()
            });
            let cells = row.values.iter().chain(figures).map(|cell| {
                if cell.parse::<f64>().is_ok() {
                    cell.to_string()
                } else {
                    escape_formula(cell).into()
                }
            });
            csv.write_record(
                [row.point.to_string()]
                    .into_iter()
                    .chain(cells)
                    .chain(of_loops.map(String::from))
                    .chain(shard.map(|shard| shard.to_string())),
            )?;
        }
        csv.flush()
    }
}
