//! `cmdsim run`.

use std::path::PathBuf;

use super::Verdict;
use super::load::{load, open};
use super::terminal::notice;
use crate::input::Error;
use crate::request::{Format, Options, Output, PictureArgs, RunReport, View, save};

/// Simulate a scenario or replay a profiler trace, and summarise the run
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim run blur.ron -o blur.svg -o blur.csv
  cmdsim run blur.ron -o blur.pdf --width 3.33in --no-title --color-by label
  cmdsim run blur.ron --device h100 --set channels=32 --json
  cmdsim run trace.json.gz --scale 'gemm=0.5' --drop-syncs --each")]
pub(super) struct RunArgs {
    /// A scenario, a profiler trace or a folder of ranks; - for standard input
    file: PathBuf,
    /// Write a chart (.svg, .png, .pdf), a page to explore (.html), a table (.csv), a Perfetto trace (.json) or a graph (.dot)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Write every status change to this CSV file
    #[arg(long, value_name = "PATH")]
    events: Option<PathBuf>,
    /// Write the release, deadline and response time of every pass to this CSV file
    #[arg(long, value_name = "PATH")]
    passes: Option<PathBuf>,
    /// Rank the what-ifs one by one instead of combining them; the outputs show the best
    #[arg(long)]
    each: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    picture: PictureArgs,
}

impl RunArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let inputs = [self.file.as_path()];
        let outputs = Output::all(&self.output, &RunReport::FORMATS, &inputs)?;
        let table = |path: &Option<PathBuf>| Output::all(path.as_slice(), &[Format::Csv], &inputs);
        let (events, passes) = (table(&self.events)?, table(&self.passes)?);
        Output::check_distinct(outputs.iter().chain(&events).chain(&passes))?;
        let picture = self.picture.picture(Output::formats(&outputs), &notice)?;
        let loaded = load(open(&self.file)?, &self.options)?;
        let report = RunReport::new(loaded, self.each, picture.view == View::Units)?;
        save(&report, &outputs, &picture, &notice)?;
        let trace = report.trace();
        events
            .iter()
            .try_for_each(|output| output.write(&notice, |out| trace.write_events_csv(out)))?;
        passes
            .iter()
            .try_for_each(|output| output.write(&notice, |out| trace.write_passes_csv(out)))?;
        Verdict::print_report(&report, self.json)
    }
}
