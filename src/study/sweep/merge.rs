//! Joining a sweep's shards.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::Shard;
use super::axis::{is_what_if, scaled};
use super::results::{Row, SweepResults};
use super::saved::SavedTable;
use crate::input::{Error, Source, count};

/// The joined shards, and the headings of any columns that someone had added to them.
pub(crate) struct Merged {
    pub results: SweepResults,
    pub left_out: BTreeSet<String>,
}

/// Joins shards, given in any order, and names any that is missing. With a `hash`, the results of other
/// inputs do not count.
pub(crate) fn merge(
    sources: impl Iterator<Item = Result<Source, Error>>,
    hash: Option<&str>,
) -> Result<Merged, Error> {
    let tables = sources.map(|source| SavedTable::read(&source?)).collect::<Result<Vec<_>, _>>()?;
    let is_current = |table: &SavedTable| {
        hash.is_none_or(|hash| table.rows.iter().all(|row| row.figure("inputs_hash") == hash))
    };
    let (mut tables, stale): (Vec<_>, Vec<_>) = tables.into_iter().partition(is_current);
    tables.retain(|table| !table.rows.is_empty());
    check_one_sweep(&tables)?;
    check_complete(&tables, &stale)?;

    // A table whose columns stand as they were written knows best how the axes are ordered.
    tables.sort_by_key(|table| table.varies_device.is_none());
    let all: BTreeSet<&String> = tables.iter().flat_map(|table| &table.candidates).collect();
    let (axes, others): (BTreeSet<_>, BTreeSet<_>) =
        all.into_iter().cloned().partition(|heading| is_axis(heading, &tables));
    let left_out = others.into_iter().filter(|heading| !heading.is_empty()).collect();
    let order: Vec<String> =
        tables[0].candidates.iter().filter(|heading| axes.contains(*heading)).cloned().collect();
    let varies_device = tables[0].varies_device;
    if let Some((table, lacking)) = tables
        .iter()
        .find_map(|table| Some((table, axes.iter().find(|axis| !table.candidates.contains(axis))?)))
    {
        return Err(Error::input(format!(
            "{} has no column for the axis {lacking:?}, so it was edited; run its shard again",
            table.name
        )));
    }
    let mut rows = Vec::new();
    for table in tables {
        rows.extend(table.into_rows(&order)?);
    }
    unify_factors(&order, &mut rows);
    let mut results = SweepResults::new(order, rows);
    results.rows.dedup();
    if let Some(twice) = results.rows.windows(2).find(|pair| pair[0].point == pair[1].point) {
        return Err(Error::input(format!(
            "point {} has two different results, so a file was edited; run its shard again",
            twice[0].point
        )));
    }
    results.restore_axes(varies_device)?;
    Ok(Merged { results, left_out })
}

fn check_one_sweep(tables: &[SavedTable]) -> Result<(), Error> {
    let Some(first) = tables.first() else { return Ok(()) };
    let differs = |row: &Row| row.figure("inputs_hash") != first.rows[0].figure("inputs_hash");
    tables.iter().find(|table| table.rows.iter().any(differs)).map_or(Ok(()), |other| {
        Err(Error::input(format!(
            "{} and {} are of different sweeps; run them with the same file, options and version",
            other.name, first.name
        )))
    })
}

fn check_complete(tables: &[SavedTable], stale: &[SavedTable]) -> Result<(), Error> {
    let stale = stale.first().map_or(String::new(), |first| {
        format!(
            "; {} the results of other inputs, as {} does",
            match stale.len() {
                1 => "1 file holds".to_owned(),
                files => count(files, "file") + " hold",
            },
            first.name
        )
    });
    let Some(first) = tables.first() else {
        return Err(Error::input(format!(
            "no shard of this sweep has results{stale}; see why its jobs failed, and run them again"
        )));
    };
    let points = first.rows[0].figure("total_points").parse().unwrap_or(1).min(super::POINT_LIMIT);
    let shards = tables.iter().rev().find_map(|table| table.shard).map_or(1, |shard| shard.count);
    let present: HashSet<usize> =
        tables.iter().flat_map(|table| &table.rows).map(|row| row.point).collect();
    if let Some(point) = present.iter().filter(|&&point| point >= points).min() {
        return Err(Error::input(format!(
            "this sweep has no point {point}, so a file was edited; run its shard again"
        )));
    }
    let missing: BTreeSet<usize> =
        (0..points).filter(|point| !present.contains(point)).map(|point| point % shards).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let listed: Vec<_> =
        missing.iter().take(50).map(|&index| Shard { index, count: shards }.to_string()).collect();
    Err(Error::input(format!(
        "{} missing or incomplete: {}{stale}; run each with --shard and merge again",
        count(missing.len(), "shard"),
        listed.join(", ")
    )))
}

/// A factor that was saved as `1` in one shard and `1.0` in another takes its shortest spelling.
fn unify_factors(axes: &[String], rows: &mut [Row]) {
    for axis in (0..axes.len()).filter(|&axis| is_what_if(&axes[axis])) {
        let factor = |row: &Row| row.values[axis].parse().ok().map(f64::to_bits);
        let mut spellings = HashMap::<u64, BTreeSet<_>>::default();
        for (factor, row) in rows.iter().filter_map(|row| Some((factor(row)?, row))) {
            spellings
                .entry(factor)
                .or_default()
                .insert((row.values[axis].len(), row.values[axis].clone()));
        }
        for row in &mut *rows {
            if let Some((_, shortest)) = factor(row).and_then(|factor| spellings[&factor].first()) {
                row.values[axis] = shortest.clone();
            }
        }
    }
}

/// Every axis leaves a mark in the rows, which a column that someone has added does not.
fn is_axis(heading: &str, tables: &[SavedTable]) -> bool {
    let mut rows = tables.iter().flat_map(|table| &table.rows);
    heading == "device"
        || is_what_if(heading)
        || rows.any(|row| row.settings_of(heading).next().is_some())
}

impl Row {
    /// What follows each `key=` in the text of its parameters and overrides, for the axis with this heading.
    fn settings_of<'r>(&'r self, heading: &'r str) -> impl Iterator<Item = &'r str> {
        let key = heading.strip_prefix("param.").unwrap_or(heading);
        let starts =
            ["params", "overrides"].map(|name| self.figure(name)).into_iter().flat_map(|text| {
                std::iter::once(text).chain(text.match_indices(' ').map(|(at, _)| &text[at + 1..]))
            });
        starts.filter_map(move |text| text.strip_prefix(key)?.strip_prefix('='))
    }

    fn ran_with_factor(&self, heading: &str, factor: f64) -> bool {
        let what_if = scaled(heading, factor);
        let applied = format!("{} ", self.figure("what_ifs"));
        self.outcome().is_none()
            || what_if.is_some_and(|what_if| applied.contains(&format!("{what_if} ")))
    }

    /// A spreadsheet respells a cell such as `0.50` or `true`, but not the text in which it stands too.
    fn as_written(&self, heading: &str, cell: &str) -> Option<CompactString> {
        let is_whole = |rest: &str| {
            rest.strip_prefix(cell).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        if is_what_if(heading) && self.settings_of(heading).next().is_none() {
            return match cell.parse() {
                Ok(factor) => self.ran_with_factor(heading, factor).then(|| cell.into()),
                Err(_) if ["TRUE", "True", "FALSE", "False"].contains(&cell) => {
                    Some(cell.to_lowercase().into())
                }
                Err(_) => {
                    (cell.parse::<bool>().is_ok() || self.outcome().is_none()).then(|| cell.into())
                }
            };
        }
        if self.settings_of(heading).next().is_none()
            || self.outcome().is_none()
            || self.settings_of(heading).any(is_whole)
        {
            return Some(cell.into());
        }
        let number = |text: &str| text.parse::<f64>().ok();
        let is_it = |word: &&str| {
            word.eq_ignore_ascii_case(cell)
                || number(word).is_some() && number(word) == number(cell)
        };
        self.settings_of(heading)
            .filter_map(|rest| rest.split(' ').next())
            .find(is_it)
            .map(Into::into)
    }
}

impl SavedTable {
    /// With a value for each of these axes, all of which it has.
    fn into_rows(mut self, axes: &[String]) -> Result<Vec<Row>, Error> {
        let columns: Vec<usize> = axes
            .iter()
            .filter_map(|axis| self.candidates.iter().position(|own| own == axis))
            .collect();
        for row in &mut self.rows {
            let values = axes.iter().zip(&columns).map(|(axis, &column)| {
                let cell = &row.values[column];
                let written = if axis == "device" { Some(cell.clone()) } else { row.as_written(axis, cell) };
                written.ok_or_else(|| Error::input(format!(
                    "{}: {axis} is {cell:?} at point {}, which is not what that point ran with, so the file was edited; run its shard again",
                    self.name, row.point
                )))
            });
            row.values = values.collect::<Result<_, _>>()?;
        }
        Ok(self.rows)
    }
}

impl SweepResults {
    /// Drops `device` unless it is an axis, and puts moved axes back in their order, from slowest to fastest.
    fn restore_axes(&mut self, varies_device: Option<bool>) -> Result<(), Error> {
        let mut axes: Vec<usize> = (0..self.axes.len()).collect();
        let others: Vec<usize> =
            axes.iter().copied().filter(|&axis| self.axes[axis] != "device").collect();
        if !varies_device.unwrap_or_else(|| !self.tells_points_apart(&others)) {
            axes = others;
        }
        if !self.tells_points_apart(&axes) {
            return Err(Error::input(
                "two points have the same axes and seed, so the column of an axis was renamed or removed; run the shards again",
            ));
        }
        let stride = |&axis: &usize| {
            self.rows.iter().position(|row| row.values[axis] != self.rows[0].values[axis])
        };
        if !axes.iter().filter_map(stride).rev().is_sorted() {
            axes.sort_by_cached_key(|axis| stride(axis).map(Reverse));
        }
        self.axes = axes.iter().map(|&axis| self.axes[axis].clone()).collect();
        for row in &mut self.rows {
            row.values = axes.iter().map(|&axis| row.values[axis].clone()).collect();
        }
        Ok(())
    }

    fn tells_points_apart(&self, axes: &[usize]) -> bool {
        let mut seen = HashSet::default();
        let first_seed =
            self.rows.iter().filter(|row| row.figure("seed") == self.rows[0].figure("seed"));
        first_seed
            .map(|row| axes.iter().map(|&axis| &row.values[axis]).collect::<Vec<_>>())
            .all(|values| seen.insert(values))
    }
}
