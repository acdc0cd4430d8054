//! Reading a sweep's shards, and joining them.

use std::collections::BTreeSet;

use super::Shard;
use super::results::{FIGURES, Row, SweepResults};
use crate::input::table::Table;
use crate::input::{Error, Source, count};

impl SweepResults {
    fn read(source: &Source) -> Result<(Self, Option<Shard>), Error> {
        let table = Table::new(source, &[&["point"][..], &FIGURES].concat())?;
        let axes = table.column("point").unwrap_or(0) + 1..table.column("seed").unwrap_or(0);
        let (mut rows, mut shard) = (Vec::new(), None);
        let (columns, shard_column) =
            (FIGURES.map(|name| table.column(name)), table.column("shard"));
        for row in table.rows() {
            let row = row?;
            let cell = |name: &str| row.text(table.column(name));
            if cell("point").parse::<usize>().is_err()
                || cell("total_points").parse::<usize>().is_err()
                || cell("inputs_hash").len() != "h".len() + 16
            {
                return Err(row.error(
                    "",
                    "this row is damaged or cut short; run its shard again".to_owned(),
                ));
            }
            shard = shard.or(row.text(shard_column).parse().ok());
            rows.push(Row {
                point: cell("point").parse().unwrap_or_default(),
                values: axes.clone().map(|column| row.text(Some(column)).into()).collect(),
                figures: columns.map(|column| row.text(column).into()).into(),
            });
        }
        Ok((Self::new(axes.map(|column| table.heading(column).to_owned()).collect(), rows), shard))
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
