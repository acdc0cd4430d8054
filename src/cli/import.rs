//! `cmdsim import`.

use std::path::PathBuf;

use super::load::open;
use super::{Verdict, terminal};
use crate::input::Error;
use crate::request::{Format, Output, TracePart};

/// Turn a profiler trace into a scenario that you can read and edit
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim import trace.json.gz -o step.ron --range 'ProfilerStep#3'\n  cmdsim import report.sqlite --gpu 1 -o gpu1.ron"
)]
pub(super) struct ImportArgs {
    /// A PyTorch profiler trace or an Nsight Systems SQLite export, plain or gzipped; or a folder of them, one for each rank
    trace: PathBuf,
    /// The scenario to write (.ron); by default it is printed
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    part: TracePart,
}

impl ImportArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let output = self
            .output
            .map(|path| Output::new(&path, &[Format::Ron], &[&self.trace]))
            .transpose()?;
        let replay =
            terminal::while_reading(open(&self.trace)?, |stream| self.part.import(stream))?;
        replay.report.tell(&terminal::notice);
        let scenario = replay.scenario;
        match output {
            Some(output) => {
                output.write(&terminal::notice, |out| out.write_all(scenario.text().as_bytes()))?
            }
            None => terminal::print(scenario.text())?,
        }
        Ok(Verdict::Fine)
    }
}
