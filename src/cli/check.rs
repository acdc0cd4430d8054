//! `cmdsim check`.

use std::path::{Path, PathBuf};

use super::{Verdict, load, terminal};
use crate::input::Error;
use crate::request::{CheckReport, Options, Report, SearchArgs, WitnessFolder};

/// Find what a lucky run hides: races, missing flushes and hangs, and with --explore all that other timings bring
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim check scenarios/*.ron
  cmdsim check pipeline.ron --param depth=2
  cmdsim check --explore tasks.ron -o witnesses")]
pub(super) struct CheckArgs {
    /// Scenarios or profiler traces; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    search: SearchArgs,
    /// Write a witness of each fault and worst case, which `run` replays, and its chart to this folder
    #[arg(short, long, value_name = "FOLDER", requires = "explore")]
    output: Option<PathBuf>,
    /// Print the findings as JSON, one object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

impl CheckArgs {
    /// `flags` are its options as they were written, for the witnesses to repeat.
    pub fn execute(self, flags: &[String]) -> Result<Verdict, Error> {
        let mut folder =
            self.output.as_deref().map(|path| WitnessFolder::new(path, &self.files)).transpose()?;
        let verdicts = self.files.iter().map(|file| {
            self.check(file, flags, folder.as_mut()).unwrap_or_else(|error| {
                terminal::report(&error);
                Verdict::BadInput
            })
        });
        Ok(verdicts.max().unwrap_or(Verdict::Fine))
    }

    fn check(
        &self,
        file: &Path,
        flags: &[String],
        folder: Option<&mut WitnessFolder>,
    ) -> Result<Verdict, Error> {
        const STEPS: f64 = 1_000.0;
        let scenario = load::scenario(file, &self.options)?;
        let bar = self
            .search
            .explore
            .then(|| terminal::progress(STEPS as u64, "{percent}% of the budget"));
        let progress =
            move |spent| bar.iter().for_each(|bar| bar.set_position((spent * STEPS) as u64));
        let mut report =
            CheckReport::new(&file.to_string_lossy(), scenario, self.search, progress)?;
        report.witness_files = folder
            .map(|folder| folder.write(file, flags, &report, &terminal::notice))
            .transpose()?;
        terminal::print(if self.json { report.json() } else { report.render(true) })?;
        Ok(if report.faults() == 0 { Verdict::Fine } else { Verdict::Trouble })
    }
}
