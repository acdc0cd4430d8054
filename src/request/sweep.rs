//! A grid of runs, and its table.

use std::io::{self, Write};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::picture::Window;
use super::{Audience, Format, Notice, Options, Report, TableKind, View};
use crate::chart::Chart;
use crate::export::columns::{Cells, Columns};
use crate::input::Error;
use crate::scenario::Scenario;
use crate::study::sweep::results::{Row, RowCell, SweepResults};
use crate::study::sweep::{Shard, Sweep, check_size, is_what_if};

/// What is to be varied, and what the runs are judged by.
pub struct SweepAxes {
    pub axes: Vec<(String, Vec<String>)>,
    pub seeds: Option<usize>,
    pub metric: Option<String>,
}

impl SweepAxes {
    /// Refuses a grid from the lengths of its axes, before they are spelt out.
    pub fn check_size(
        lengths: impl IntoIterator<Item = usize>,
        seeds: Option<usize>,
    ) -> Result<(), Error> {
        check_size(lengths.into_iter().fold(seeds.unwrap_or(1), usize::saturating_mul))
    }

    /// To load its scenarios with: `--ranks` may confine a what-if that is an axis.
    pub fn options(&self, options: &Options) -> Options {
        options.with_more_what_ifs(self.axes.iter().any(|(key, _)| is_what_if(key)))
    }

    /// Several scenarios are an axis of their own, under these names.
    pub fn sweep(&self, scenarios: &[(String, Scenario)], ranks: &[u32]) -> Result<Sweep, Error> {
        if self.seeds.is_some() && self.axes.iter().any(|(key, _)| key == "seed") {
            return Err(Error::input("give --seeds or --vary seed=.., not both"));
        }
        let sweep = match scenarios {
            [(_, only)] => Sweep::new(only),
            _ => Sweep::over(scenarios.iter().map(|(name, scenario)| (name, scenario)))?,
        };
        let sweep = sweep.seeds(self.seeds.unwrap_or(1))?;
        let sweep = self
            .axes
            .iter()
            .try_fold(sweep, |sweep, (key, values)| sweep.vary_on_ranks(key, values, ranks))?;
        self.metric.iter().try_for_each(|name| {
            sweep.check_metric(name).map_err(|error| error.within("--metric"))
        })?;
        Ok(sweep)
    }

    /// `progress` hears how many runs are done, and how many there are.
    pub fn run(
        &self,
        scenarios: &[(String, Scenario)],
        ranks: &[u32],
        progress: impl Fn(usize, usize) + Send + Sync,
        audience: Audience<'_>,
    ) -> Result<SweepReport, Error> {
        let (sweep, done) = (self.sweep(scenarios, ranks)?, AtomicUsize::new(0));
        let results = sweep.run_counted(|| {
            progress(done.fetch_add(1, Ordering::Relaxed) + 1, sweep.point_count())
        });
        Ok(self.report(scenarios, results, None, audience))
    }

    /// Where no run got as far as the metric's loop, the results are still worth having.
    pub(crate) fn report(
        &self,
        scenarios: &[(String, Scenario)],
        results: SweepResults,
        shard: Option<Shard>,
        audience: Audience<'_>,
    ) -> SweepReport {
        let results = match self.metric.as_ref().filter(|_| shard.is_none()) {
            None => results,
            Some(name) => results.clone().with_metric(name).unwrap_or_else(|_| {
                audience(Notice::warning(format!("no run has {name}, so --metric is left out")));
                results
            }),
        };
        let seed = |(_, own): &(String, Scenario)| own.settings.seed;
        if scenarios.iter().any(|own| seed(own) != seed(&scenarios[0]))
            && self.axes.iter().all(|(key, _)| key != "seed")
        {
            audience(Notice::warning(
                "the scenarios have different seeds, and all ran with those of the first",
            ));
        }
        let title = scenarios.iter().map(|(_, own)| own.name()).collect::<Vec<_>>().join(", ");
        SweepReport { title, results, shard }
    }
}

pub struct SweepReport {
    pub(crate) title: String,
    pub(crate) results: SweepResults,
    pub(crate) shard: Option<Shard>,
}

impl SweepReport {
    pub const FORMATS: [Format; 4] = [Format::Csv, Format::Svg, Format::Png, Format::Pdf];
}

impl Report for SweepReport {
    fn text(&self) -> String {
        let Some(shard) = self.shard else { return self.results.to_string() };
        // The statistics of one shard would pass for the whole sweep's.
        let runs = crate::input::count(self.results.rows.len(), "run");
        format!("Shard {shard}: {runs}; `cmdsim merge` joins the shards")
    }

    /// The command has no JSON for a sweep. This has what its table lacks.
    fn json(&self) -> String {
        json!({"axes": self.results.axes, "best": self.results.best().map(|own| own.position())})
            .to_string()
    }

    fn formats(&self) -> Vec<Format> {
        Self::FORMATS.into()
    }

    fn chart(&self, _: View, _: Window) -> Result<Chart, Error> {
        Ok(Chart::sweep(&self.title, &self.results))
    }

    fn write(&self, _: Format, out: &mut dyn Write) -> io::Result<()> {
        self.results.write_shard(out, self.shard)
    }

    fn table(&self, _: TableKind) -> Columns<'_> {
        let rows = &self.results.rows;
        let columns = self.results.columns().into_iter().map(|(name, cell)| {
            let cells = typed(rows, name.ends_with("_ns"), cell);
            (name, cells)
        });
        Columns::new(rows.len(), columns)
    }
}

/// A sweep keeps its cells as text, so a column is of the narrowest type that they all have.
fn typed<'r>(rows: &'r [Row], is_time: bool, cell: RowCell<'r>) -> Cells<'r> {
    fn parsed<'r, T: FromStr>(
        rows: &'r [Row],
        cell: &Arc<RowCell<'r>>,
    ) -> Option<impl Fn(usize) -> Option<T> + Send + Sync + use<'r, T>> {
        let cell = cell.clone();
        let fits =
            rows.iter().map(&**cell).all(|text| text.is_empty() || text.parse::<T>().is_ok());
        fits.then_some(move |row: usize| cell(&rows[row]).parse().ok())
    }
    let cell = Arc::new(cell);
    let number = || parsed(rows, &cell).map(Cells::number);
    let numeric = match is_time {
        true => number(),
        false if rows.iter().all(|row| cell(row).is_empty()) => None,
        false => parsed(rows, &cell)
            .map(Cells::integer)
            .or_else(|| parsed(rows, &cell).map(Cells::unsigned))
            .or_else(number),
    };
    numeric.unwrap_or_else(|| {
        Cells::text(move |row| Some(cell(&rows[row])).filter(|text| !text.is_empty()))
    })
}
