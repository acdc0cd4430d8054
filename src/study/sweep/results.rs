//! The rows of a sweep: as one tidy CSV, or as a shard of it.

use std::io::{self, Write};

use cmdsim_sim::Duration;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::input::escape_formula;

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
}

impl SweepResults {
    pub(super) fn new(axes: Vec<String>, mut rows: Vec<Row>) -> Self {
        rows.sort_unstable_by_key(|row| row.point);
        Self { axes, rows }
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
        csv.write_record(["point"].into_iter().chain(names).chain(shard.map(|_| "shard")))?;
        for row in &self.rows {
            let figures = FIGURES
                .iter()
                .zip(&row.figures)
                .filter(|(column, _)| is_kept(column))
                .map(|(_, cell)| cell);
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
                    .chain(shard.map(|shard| shard.to_string())),
            )?;
        }
        csv.flush()
    }
}
