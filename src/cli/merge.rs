//! `cmdsim merge`.

use std::path::{Path, PathBuf};

use super::output::Output;
use super::sweep::{FORMATS, write};
use super::{Verdict, terminal};
use crate::input::{Error, Source};
use crate::study::sweep::results::SweepResults;

/// Join a sweep's shards into the table that one run would have written
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdsim merge shards/*.csv -o results.csv -o results.svg")]
pub(super) struct MergeArgs {
    /// The shards' tables, in any order
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Write the table (.csv) or a chart (.svg, .png)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
}

impl MergeArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let inputs: Vec<&Path> = self.shards.iter().map(PathBuf::as_path).collect();
        let outputs = Output::all(&self.output, &FORMATS, &inputs)?;
        let results = SweepResults::merge(inputs.iter().map(|path| Source::read(path)))?;
        let title = self
            .output
            .first()
            .and_then(|path| path.file_stem())
            .unwrap_or_default()
            .to_string_lossy();
        write(&results, &title, &outputs, None)?;
        terminal::print(results).map(|()| Verdict::Fine)
    }
}
