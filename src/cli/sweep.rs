//! `cmdsim sweep`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::terminal::notice;
use super::{Invocation, Verdict, load, slurm, terminal};
use crate::chart::ChartStyle;
use crate::input::{Error, count, range_ends, split_list};
use crate::request::{
    Format, Options, Output, Picture, PlotAxes, StyleArgs, SweepAxes, SweepReport, pair, save,
    style_flags,
};
use crate::study::sweep::Shard;
use crate::study::sweep::journal::Journal;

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
    axes: PlotAxes,
}

/// One item of a list of values.
enum Values<'a> {
    One(&'a str),
    Range(RangeInclusive<i64>),
}

impl<'a> Values<'a> {
    /// Splits at commas outside parentheses.
    fn parse_list(key: &str, list: &'a str) -> Result<Vec<Self>, Error> {
        let parse = |item: &'a str| {
            Self::parse(item).map_err(|cause| Error::input(format!("--vary {key}={item}: {cause}")))
        };
        split_list(list, ['(', ')']).map(parse).collect()
    }

    fn parse(item: &'a str) -> Result<Self, &'static str> {
        if !item.contains("..") || item.contains(['/', '\\']) {
            return Ok(Self::One(item));
        }
        let [low, high] = range_ends(item).map(str::parse);
        match (low, high) {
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
    pub fn execute(self, invocation: &Invocation) -> Result<Verdict, Error> {
        let files: Vec<&Path> = self.files.iter().map(PathBuf::as_path).collect();
        let mut outputs = Output::all(&self.output, &SweepReport::FORMATS, &files)?;
        let style = self.style.style(&self.axes, Output::formats(&outputs), &notice)?;
        let table = outputs
            .iter()
            .find(|output| output.format == Format::Csv)
            .map(|output| output.path.clone());
        let grid = self.grid()?;
        let options = grid.options(&self.options);
        let named =
            |file: &&Path| Ok((file.display().to_string(), load::scenario(file, &options)?));
        let scenarios = files.iter().map(named).collect::<Result<Vec<_>, Error>>()?;
        let sweep = grid.sweep(&scenarios, &options.ranks())?;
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
                    (&self.output, metric.chain(style_flags(&style)).collect()),
                    &self.sbatch,
                    invocation,
                )
                .map(|()| Verdict::Fine);
            }
            // This is one of the array's jobs.
            (Some(_), Some(shard)) => {
                let path = slurm::shard_path(&table.ok_or_else(needs_table)?, shard.index);
                outputs = vec![Output::new(&path, &SweepReport::FORMATS, &[])?];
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
        let report = grid.report(&scenarios, results, self.shard, &notice);
        write(&report, outputs, style)?;
        journal.map(Journal::remove).transpose()?;
        Verdict::print_report(&report, false)
    }

    fn grid(&self) -> Result<SweepAxes, Error> {
        let lists = self.vary.iter().map(|(key, list)| Ok((key, Values::parse_list(key, list)?)));
        let (lists, seeds) =
            (lists.collect::<Result<Vec<_>, Error>>()?, self.seeds.map(|own| own as usize));
        let length = |list: &[Values<'_>]| {
            list.iter().map(|item| item.spelt_out().size_hint().0).fold(0, usize::saturating_add)
        };
        SweepAxes::check_size(lists.iter().map(|(_, list)| length(list)), seeds)?;
        let axes = lists.iter().map(|&(key, ref list)| {
            (key.clone(), list.iter().flat_map(Values::spelt_out).collect())
        });
        Ok(SweepAxes { axes: axes.collect(), seeds, metric: self.metric.clone() })
    }
}

/// The table first, so that a chart which cannot be drawn loses no run.
pub(super) fn write(
    report: &SweepReport,
    outputs: Vec<Output>,
    style: ChartStyle,
) -> Result<(), Error> {
    let (charts, tables): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|own| own.format.is_chart());
    let picture = Picture { style, ..Picture::default() };
    [tables, charts].iter().try_for_each(|outputs| save(report, outputs, &picture, &notice))
}
