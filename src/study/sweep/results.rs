//! The rows of a sweep: as one tidy CSV, as shards, and merged again.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::Shard;
use crate::input::table::Table;
use crate::input::{Error, Source, count, inert};

/// The columns after `point` and the axes.
pub(super) const FIGURES: [&str; 14] = [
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
    "version",
    "points",
    "inputs",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub point: usize,
    /// One for each axis.
    pub values: Vec<String>,
    /// One for each of [`FIGURES`].
    pub figures: Vec<String>,
}

impl Row {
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
        rows.sort_by_key(|row| row.point);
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
                if cell.parse::<f64>().is_ok() { cell.clone() } else { inert(cell).into() }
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

    fn read(source: &Source) -> Result<(Self, Option<Shard>), Error> {
        let table = Table::new(source, &[&["point"][..], &FIGURES].concat())?;
        let axes = table.column("point").unwrap_or(0) + 1..table.column("seed").unwrap_or(0);
        let (mut rows, mut shard) = (Vec::new(), None);
        for row in table.rows() {
            let row = row?;
            let cell = |name: &str| row.text(table.column(name));
            if cell("point").parse::<usize>().is_err()
                || cell("points").parse::<usize>().is_err()
                || cell("inputs").len() != "h".len() + 16
            {
                return Err(row.error(
                    "",
                    "this row is damaged or cut short; run its shard again".to_owned(),
                ));
            }
            shard = shard.or(cell("shard").parse().ok());
            rows.push(Row {
                point: cell("point").parse().unwrap_or_default(),
                values: axes.clone().map(|column| row.text(Some(column)).to_owned()).collect(),
                figures: FIGURES.map(|name| cell(name).to_owned()).into(),
            });
        }
        Ok((Self::new(axes.map(|column| table.heading(column).to_owned()).collect(), rows), shard))
    }

    /// Joins shards, given in any order, and names any that is missing.
    pub(crate) fn merge(sources: &[Source]) -> Result<Self, Error> {
        let (mut all, mut shards, mut first) =
            (Self::new(Vec::new(), Vec::new()), 1, None::<(&str, String)>);
        for source in sources {
            let (part, shard) = Self::read(source)?;
            for row in &part.rows {
                let (name, inputs) =
                    first.get_or_insert_with(|| (&source.name, row.figure("inputs").to_owned()));
                if row.figure("inputs") != inputs {
                    return Err(Error::input(format!(
                        "{} and {name} are of different sweeps; run them with the same file, options and version",
                        source.name
                    )));
                }
            }
            shards = shard.map_or(shards, |shard| shard.count);
            all = Self::new(part.axes, [all.rows, part.rows].concat());
        }
        all.rows.dedup();
        if let Some(twice) = all.rows.windows(2).find(|pair| pair[0].point == pair[1].point) {
            return Err(Error::input(format!(
                "point {} has two different results, so a file was edited; run its shard again",
                twice[0].point
            )));
        }
        let points = all
            .rows
            .first()
            .and_then(|row| row.figure("points").parse::<usize>().ok())
            .unwrap_or(1)
            .min(super::POINT_LIMIT);
        let is_missing =
            |point: &usize| all.rows.binary_search_by_key(point, |row| row.point).is_err();
        let missing: BTreeSet<usize> =
            (0..points).filter(is_missing).map(|point| point % shards).collect();
        if missing.is_empty() {
            return Ok(all);
        }
        let listed: Vec<_> = missing
            .iter()
            .take(50)
            .map(|&index| Shard { index, count: shards }.to_string())
            .collect();
        Err(Error::input(format!(
            "{} missing or incomplete: {}; run each with --shard and merge again",
            count(missing.len(), "shard"),
            listed.join(", ")
        )))
    }
}
