//! `cmdsim sweep`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::charts::{LogAxes, StyleArgs, flags, write_charts};
use super::load::{Options, pair};
use super::output::{Format, Output};
use super::{Verdict, slurm, terminal};
use crate::chart::{Chart, ChartStyle};
use crate::input::{Error, count};
use crate::scenario::Scenario;
use crate::study::sweep::journal::Journal;
use crate::study::sweep::results::SweepResults;
use crate::study::sweep::{self, Shard};

pub(super) const FORMATS: [Format; 4] = [Format::Csv, Format::Svg, Format::Png, Format::Pdf];

/// Run a scenario or trace over a grid of parameters, devices, what-if factors and seeds
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim sweep chunks.ron --vary chunks=1,2,4,8 --vary queues=1..4 -o chunks.csv -o chunks.svg
  cmdsim sweep tasks.ron --vary policy=fifo,edf --seeds 1000 -o tasks.csv --slurm 16
  cmdsim sweep slices.ron mps.ron --vary load=0.2,0.4,0.6 --metric req.p99_ns -o latency.svg
  cmdsim sweep trace.json --vary 'scale:gemm=1,0.5,0.25' -o gemm.csv

Run the same command again to resume a sweep that was interrupted. A point that deadlocks is a row,
and the exit status is still 0.")]
pub(super) struct SweepArgs {
    /// A scenario, a profiler trace or a folder of ranks; several are an axis of their own
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An axis: a parameter, a device field, device, seed, or a what-if such as scale:REGEX, graph:REGEX or pin
    #[arg(long, value_name = "KEY=V1,V2", value_parser = pair)]
    vary: Vec<(String, String)>,
    /// Run each variant with this many seeds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seeds: Option<u32>,
    /// Judge and chart by this column, such as req.p99_ns, or by schedulable, the share of runs with no miss
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Write the table (.csv) or a chart (.svg, .png, .pdf)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Run only every Nth point, from the Ith; `cmdsim merge` joins the shards
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Submit it to Slurm as an array of N shards, and a job that merges them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slurm: Option<u32>,
    /// Pass this to sbatch, such as --sbatch=--partition=short
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// How many threads to use; by default every core
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    axes: LogAxes,
}

/// One item of a list of values.
enum Values<'a> {
    One(&'a str),
    Range(RangeInclusive<i64>),
}

impl<'a> Values<'a> {
    /// Splits at commas outside parentheses.
    fn parse_list(key: &str, list: &'a str) -> Result<Vec<Self>, Error> {
        let mut depth = 0;
        let items = list.split(move |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let parse = |item: &'a str| {
            Self::parse(item).map_err(|cause| Error::input(format!("--vary {key}={item}: {cause}")))
        };
        items.map(str::trim).map(parse).collect()
    }

    fn parse(item: &'a str) -> Result<Self, &'static str> {
        let Some((low, high)) = item.split_once("..").filter(|_| !item.contains(['/', '\\']))
        else {
            return Ok(Self::One(item));
        };
        match (low.parse(), high.trim_start_matches('=').parse()) {
            (Ok(low), Ok(high)) if low <= high => Ok(Self::Range(low..=high)),
            (Ok(_), Ok(_)) => Err("a range goes upwards, as in 1..8"),
            _ => Err(
                "a range is of whole numbers, with no step, as in 1..8; list other values with commas",
            ),
        }
    }

    fn spelt_out(&self) -> Box<dyn Iterator<Item = String> + '_> {
        match self {
            Self::One(value) => Box::new(std::iter::once((*value).to_owned())),
            Self::Range(range) => Box::new(range.clone().map(|number| number.to_string())),
        }
    }
}

impl SweepArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let files: Vec<&Path> = self.files.iter().map(PathBuf::as_path).collect();
        let mut outputs = Output::all(&self.output, &FORMATS, &files)?;
        let style = self.style.style(self.axes, &outputs)?;
        let table = outputs
            .iter()
            .find(|output| output.format == Format::Csv)
            .map(|output| output.path.clone());
        if self.seeds.is_some() && self.vary.iter().any(|(key, _)| key == "seed") {
            return Err(Error::input("give --seeds or --vary seed=.., not both"));
        }
        let lists = self.vary.iter().map(|(key, list)| Ok((key, Values::parse_list(key, list)?)));
        let (lists, seeds) =
            (lists.collect::<Result<Vec<_>, Error>>()?, self.seeds.unwrap_or(1) as usize);
        let length = |list: &[Values<'_>]| {
            list.iter().map(|item| item.spelt_out().size_hint().0).fold(0, usize::saturating_add)
        };
        sweep::check_size(
            lists.iter().map(|(_, list)| length(list)).fold(seeds, usize::saturating_mul),
        )?;
        let varies_what_ifs = self.vary.iter().any(|(key, _)| sweep::is_what_if(key));
        let (options, ranks) =
            (self.options.with_more_what_ifs(varies_what_ifs), self.options.ranks());
        let scenarios =
            files.iter().map(|file| options.load(file)).collect::<Result<Vec<_>, _>>()?;
        let sweep = match &scenarios[..] {
            [only] => sweep::Sweep::new(only),
            _ => sweep::Sweep::over(files.iter().map(|file| file.display()).zip(&scenarios))?,
        };
        let sweep = sweep.seeds(seeds)?;
        let sweep = lists.iter().try_fold(sweep, |sweep, (key, list)| {
            sweep.vary_on_ranks(key, list.iter().flat_map(Values::spelt_out), &ranks)
        })?;
        self.metric.iter().try_for_each(|name| {
            sweep.check_metric(name).map_err(|error| error.within("--metric"))
        })?;
        let needs_table = || Error::input("shards need a table to write; add -o results.csv");
        let table = match (self.slurm, self.shard) {
            (Some(_), None) if files.contains(&Path::new("-")) => {
                return Err(Error::input("Slurm's jobs cannot read standard input; name a file"));
            }
            (Some(shards), None) => {
                let table = table.ok_or_else(needs_table)?;
                let metric = self.metric.iter().map(|name| format!("--metric={name}"));
                return slurm::submit(
                    &sweep,
                    shards as usize,
                    &table,
                    (&self.output, metric.chain(flags(&style)).collect()),
                    &self.sbatch,
                )
                .map(|()| Verdict::Fine);
            }
            // This is one of the array's jobs.
            (Some(_), Some(shard)) => {
                let path = slurm::shard_path(&table.ok_or_else(needs_table)?, shard.index);
                outputs = vec![Output::new(&path, &FORMATS, &[])?];
                Some(path)
            }
            (None, Some(_)) => Some(table.ok_or_else(needs_table)?),
            (None, None) => table,
        };
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(self.jobs.unwrap_or(0).into()).build();
        let threads = threads.map_err(|error| {
            Error::input(format!("cannot start the threads ({error}); lower --jobs"))
        })?;
        let mut journal =
            table.map(|table| Journal::open(&table, &sweep, self.shard)).transpose()?;
        let results = threads.install(|| {
            let Some(journal) = &mut journal else { return Ok(sweep.run()) };
            if journal.resumed() > 0 {
                terminal::note(&format!(
                    "resuming after {}",
                    count(journal.resumed(), "finished run")
                ));
            }
            let bar =
                terminal::progress(journal.pending.len() as u64, "{human_pos} of {human_len} runs");
            journal.complete(&sweep, || bar.inc(1))
        })?;
        let results = judged(results, self.metric.as_deref().filter(|_| self.shard.is_none()));
        let title = scenarios.iter().map(Scenario::name).collect::<Vec<_>>().join(", ");
        write(&results, &title, &outputs, &style, self.shard)?;
        journal.map(Journal::remove).transpose()?;
        // The statistics of one shard would pass for the whole sweep's.
        let runs = count(results.rows.len(), "run");
        let report = self.shard.map_or_else(
            || results.to_string(),
            |shard| format!("Shard {shard}: {runs}; `cmdsim merge` joins the shards"),
        );
        terminal::print(report).map(|()| Verdict::Fine)
    }
}

/// Where no run got as far as the metric's loop, the results are still worth having.
fn judged(results: SweepResults, metric: Option<&str>) -> SweepResults {
    let Some(name) = metric else { return results };
    results.clone().with_metric(name).unwrap_or_else(|_| {
        terminal::note(&format!("warning: no run has {name}, so --metric is left out"));
        results
    })
}

pub(super) fn write(
    results: &SweepResults,
    title: &str,
    outputs: &[Output],
    style: &ChartStyle,
    shard: Option<Shard>,
) -> Result<(), Error> {
    let mut tables = outputs.iter().filter(|output| output.format == Format::Csv);
    tables.try_for_each(|output| output.write(|out| results.write_shard(out, shard)))?;
    write_charts(outputs, style, || Ok(Chart::sweep(title, results)))
}
