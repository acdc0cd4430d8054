//! A sweep's table or shard, read back as it was written or as a spreadsheet saved it.

use std::collections::BTreeMap;

use compact_str::{CompactString, ToCompactString};

use super::Shard;
use super::results::{FIGURES, LOOP_FIGURES, LoopCells, Row, is_reserved, outcome_named};
use crate::input::table::{CsvRow, Table};
use crate::input::{Error, Source};
use crate::report::Ns;

pub(super) struct SavedTable {
    pub name: String,
    /// The headings that may be axes, in the file's order. Each row has a value for each.
    pub candidates: Vec<String>,
    /// Whether `device` stands among the axes; `None` if columns were moved, so that its place says nothing.
    pub varies_device: Option<bool>,
    pub rows: Vec<Row>,
    pub shard: Option<Shard>,
}

impl SavedTable {
    pub fn read(source: &Source) -> Result<Self, Error> {
        let table = Table::new(source, &[&["point"][..], &FIGURES].concat())?;
        let [point, shard_column, device, seed] =
            ["point", "shard", "device", "seed"].map(|name| table.column(name));
        let columns = FIGURES.map(|name| table.column(name));
        let of_loop = |column| {
            let name = table.heading(column).strip_suffix(".passes")?;
            let columns = LOOP_FIGURES.map(|figure| table.column(&format!("{name}.{figure}")));
            columns.iter().all(Option::is_some).then_some((name, columns))
        };
        let loops: BTreeMap<_, _> = (0..table.width()).filter_map(of_loop).collect();
        let is_candidate = |&column: &usize| {
            let is_known = loops.values().any(|own| own.contains(&Some(column)))
                || columns.contains(&Some(column))
                || is_reserved(table.heading(column));
            Some(column) == device || !is_known && Some(column) != point
        };
        let candidates: Vec<usize> = (0..table.width()).filter(is_candidate).collect();
        let (mut rows, mut shard) = (Vec::new(), None);
        for cells in table.rows() {
            let cells = cells?;
            let is_error = cells.text(table.column("status")) == "error";
            let figures =
                FIGURES.iter().zip(columns).map(|(name, at)| figure(&cells, name, at, is_error));
            let has_run = loops.iter().filter(|(_, columns)| !cells.text(columns[0]).is_empty());
            rows.push(Row {
                loops: has_run
                    .map(|(name, columns)| loop_cells(&cells, name, columns))
                    .collect::<Result<_, _>>()?,
                point: whole(&cells, "point", point)? as usize,
                figures: figures.collect::<Result<_, _>>()?,
                values: candidates.iter().map(|&at| cells.number(Some(at)).into()).collect(),
            });
            shard = shard.or(cells.text(shard_column).parse().ok());
        }
        let fixed = std::iter::once(point).chain(columns).filter(|&column| column != device);
        Ok(Self {
            name: source.name.clone(),
            candidates: candidates.iter().map(|&at| table.heading(at).to_owned()).collect(),
            varies_device: fixed.is_sorted().then_some(device < seed),
            rows,
            shard,
        })
    }
}

fn damaged(cells: &CsvRow<'_>, name: &str, column: Option<usize>) -> Error {
    let cell = cells.text(column);
    cells.error(cell, format!("{name} is {cell:?}, which no sweep writes, so the file was edited or cut short; run its shard again"))
}

/// pandas writes `4.0` for a 4 in a column with gaps.
fn whole(cells: &CsvRow<'_>, name: &str, column: Option<usize>) -> Result<u64, Error> {
    cells.refuse_rounded(column)?;
    let text = cells.number(column);
    let digits =
        text.split_once('.').filter(|(_, rest)| *rest == "0").map_or(&*text, |(digits, _)| digits);
    digits.parse().map_err(|_| damaged(cells, name, column))
}

fn loop_cells(
    cells: &CsvRow<'_>,
    name: &str,
    columns: &[Option<usize>; LOOP_FIGURES.len()],
) -> Result<LoopCells, Error> {
    let mut own = LoopCells { name: name.into(), cells: Default::default() };
    for ((cell, kind), &column) in own.cells.iter_mut().zip(LOOP_FIGURES).zip(columns) {
        let heading = format!("{name}.{kind}");
        cells.refuse_rounded(column)?;
        *cell = match kind.ends_with("_ns").then(|| cells.time(column)) {
            Some(time) => time
                .map_err(|_| damaged(cells, &heading, column))?
                .map(|time| Ns::from(time).to_compact_string())
                .unwrap_or_default(),
            None if cells.text(column).is_empty() && kind == "per_second" => continue,
            None if kind == "per_second" => {
                let rate = cells
                    .number(column)
                    .parse::<f64>()
                    .ok()
                    .filter(|rate| rate.is_finite() && *rate >= 0.0);
                rate.ok_or_else(|| damaged(cells, &heading, column))?.to_string().into()
            }
            None => whole(cells, &heading, column)?.to_compact_string(),
        };
    }
    Ok(own)
}

/// The cell as the sweep wrote it. A point that could not run has no figures.
fn figure(
    cells: &CsvRow<'_>,
    name: &str,
    column: Option<usize>,
    is_error: bool,
) -> Result<CompactString, Error> {
    let text = cells.text(column);
    let is_sound = match name {
        "status" => text == "error" || outcome_named(text).is_some(),
        "inputs_hash" => text.len() == "h".len() + 16,
        "seed" | "total_points" => return Ok(whole(cells, name, column)?.to_compact_string()),
        "commands" | "failed_commands" | "deadline_misses" if !is_error => {
            return Ok(whole(cells, name, column)?.to_compact_string());
        }
        "makespan_ns" | "device_span_ns" | "max_response_ns" => {
            cells.refuse_rounded(column)?;
            match cells.time(column) {
                Ok(Some(time)) => return Ok(Ns::from(time).to_compact_string()),
                Ok(None) if is_error || name == "max_response_ns" => {
                    return Ok(CompactString::default());
                }
                _ => false,
            }
        }
        _ => true,
    };
    is_sound.then(|| text.into()).ok_or_else(|| damaged(cells, name, column))
}
