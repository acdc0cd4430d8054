//! `cmdsim merge`.

use std::path::{Path, PathBuf};

use super::sweep::write;
use super::{Verdict, terminal};
use crate::input::folder::paths_in;
use crate::input::{Error, Source};
use crate::request::{Output, PlotAxes, StyleArgs, SweepReport};
use crate::study::sweep::merge::{Merged, merge};

/// Join a sweep's shards into the table that one run would have written
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdsim merge shards/*.csv -o results.csv -o results.svg")]
pub(super) struct MergeArgs {
    /// The shards' tables, in any order, or a folder of them
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Write the table (.csv) or a chart (.svg, .png, .pdf)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Judge and chart by this column, such as req.p99_ns, or by schedulable, the share of runs with no miss
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Take only the shards with this inputs_hash
    #[arg(long, value_name = "HASH", hide = true)]
    inputs_hash: Option<String>,
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    axes: PlotAxes,
}

/// A file itself, or the tables in a folder.
fn tables(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = paths_in(path)?;
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv")));
    Ok(files)
}

impl MergeArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let files =
            self.shards.iter().map(|path| tables(path)).collect::<Result<Vec<_>, _>>()?.concat();
        let inputs: Vec<&Path> = files.iter().map(PathBuf::as_path).collect();
        let outputs = Output::all(&self.output, &SweepReport::FORMATS, &inputs)?;
        let style = self.style.style(&self.axes, Output::formats(&outputs), &terminal::notice)?;
        let Merged { results, left_out } =
            merge(inputs.iter().map(|path| Source::read(path)), self.inputs_hash.as_deref())?;
        for heading in left_out {
            terminal::note(&format!(
                "warning: left out the column {heading:?}, which is not the sweep's"
            ));
        }
        let results = match &self.metric {
            Some(name) => results.with_metric(name).map_err(|error| error.within("--metric"))?,
            None => results,
        };
        let title = self
            .output
            .first()
            .and_then(|path| path.file_stem())
            .unwrap_or_default()
            .to_string_lossy();
        let report = SweepReport { title: title.into_owned(), results, shard: None };
        write(&report, outputs, style)?;
        Verdict::print_report(&report, false)
    }
}
