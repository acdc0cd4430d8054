//! Reading a sweep's shards, and joining them.

use std::collections::BTreeSet;

use super::Shard;
use super::results::{FIGURES, Row, SweepResults};
use crate::input::table::Table;
use crate::input::{Error, Source, count};

impl Row {
    fn is_sound(&self, column: &str) -> bool {
        let cell = self.figure(column);
        let is_time = || self.time(column).is_some();
        match column {
            "status" => ["finished", "failed", "deadlock", "stopped", "error"].contains(&cell),
            "seed" | "total_points" => cell.parse::<u64>().is_ok(),
            "inputs_hash" => cell.len() == "h".len() + 16,
            _ if self.figure("status") == "error" => true,
            "commands" | "failed_commands" | "deadline_misses" => cell.parse::<u64>().is_ok(),
            "makespan_ns" | "device_span_ns" => is_time(),
            "max_response_ns" => cell.is_empty() || is_time(),
            _ => true,
        }
    }
}

impl SweepResults {
    fn read(source: &Source) -> Result<(Self, Option<Shard>), Error> {
        let table = Table::new(source, &[&["point"][..], &FIGURES].concat())?;
        let (columns, point) = (FIGURES.map(|name| table.column(name)), table.column("point"));
        let (mut rows, mut shard, shard_column) = (Vec::new(), None, table.column("shard"));
        let is_axis = |&column: &usize| match Some(column) {
            // It is an axis if it stands among them.
            known if known == table.column("device") => known < table.column("seed"),
            known => {
                known != point
                    && known != shard_column
                    && !columns.contains(&known)
                    && !table.heading(column).is_empty()
            }
        };
        let axes: Vec<usize> = (0..table.width()).filter(is_axis).collect();
        for cells in table.rows() {
            let cells = cells?;
            let damaged = |column: &str| {
                let cell = cells.text(table.column(column));
                cells.error(cell, format!("{column} is {cell:?}, which no sweep writes, so the file was edited or cut short; run its shard again"))
            };
            let row = Row {
                point: cells.text(point).parse().map_err(|_| damaged("point"))?,
                values: axes.iter().map(|&column| cells.text(Some(column)).into()).collect(),
                figures: columns.map(|column| cells.text(column).into()).into(),
            };
            if let Some(column) = FIGURES.into_iter().find(|column| !row.is_sound(column)) {
                return Err(damaged(column));
            }
            shard = shard.or(cells.text(shard_column).parse().ok());
            rows.push(row);
        }
        Ok((
            Self::new(axes.iter().map(|&column| table.heading(column).to_owned()).collect(), rows),
            shard,
        ))
    }

    /// Joins shards, given in any order, and names any that is missing.
    pub(crate) fn merge(
        sources: impl Iterator<Item = Result<Source, Error>>,
    ) -> Result<Self, Error> {
        let (mut all, mut shards, mut first) =
            (Self::new(Vec::new(), Vec::new()), 1, None::<(String, String)>);
        for source in sources {
            let source = source?;
            let (part, shard) = Self::read(&source)?;
            for row in &part.rows {
                let (name, inputs) = first.get_or_insert_with(|| {
                    (source.name.clone(), row.figure("inputs_hash").to_owned())
                });
                if row.figure("inputs_hash") != inputs {
                    return Err(Error::input(format!(
                        "{} and {name} are of different sweeps; run them with the same file, options and version",
                        source.name
                    )));
                }
            }
            shards = shard.map_or(shards, |shard| shard.count);
            if !all.rows.is_empty() && all.axes != part.axes {
                return Err(Error::input(format!(
                    "{} has the axes {:?}, and those before it {:?}, so one was edited; run its shard again",
                    source.name, part.axes, all.axes
                )));
            }
            all.axes = part.axes;
            all.rows.extend(part.rows);
        }
        let mut all = Self::new(all.axes, all.rows);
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
            .and_then(|row| row.figure("total_points").parse::<usize>().ok())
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
