//! `cmdsim run`.

use std::path::PathBuf;

use super::load::Options;
use super::output::{Format, Output, Zoom, write_charts};
use super::{Verdict, terminal};
use crate::chart::Chart;
use crate::input::{Error, Severity};
use crate::trace::Trace;

const FORMATS: [Format; 5] = [Format::Svg, Format::Png, Format::Csv, Format::Json, Format::Dot];

/// Simulate a scenario or replay a profiler trace, and summarise the run
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim run blur.ron -o blur.svg -o blur.csv
  cmdsim run blur.ron --device h100 --set channels=32 --json
  cmdsim run trace.json.gz --scale 'gemm=0.5' --drop-syncs --each")]
pub(super) struct Run {
    /// A scenario or a profiler trace; - for standard input
    file: PathBuf,
    /// Write a chart (.svg, .png), a table (.csv), a Perfetto trace (.json) or a graph (.dot)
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
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    zoom: Zoom,
    /// What the chart shows
    #[arg(long, value_enum, default_value_t)]
    view: View,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum View {
    /// Host threads, queues and engines over time
    #[default]
    Timeline,
    /// The work-groups on each compute unit over time
    Units,
    /// The distribution of each timed loop's response times
    Response,
}

impl Run {
    pub fn execute(self) -> Result<Verdict, Error> {
        let inputs = [self.file.as_path()];
        let outputs = Output::all(&self.output, &FORMATS, &inputs)?;
        let table = |path: &Option<PathBuf>| Output::all(path.as_slice(), &[Format::Csv], &inputs);
        let (events, passes) = (table(&self.events)?, table(&self.passes)?);
        let scenario = self.options.load(&self.file)?;
        let scenario = if self.view == View::Units { scenario.with_details() } else { scenario };
        let trace = scenario.run()?;

        let window = self.zoom.window(trace.makespan())?;
        write_charts(&outputs, || match self.view {
            View::Timeline => Ok(Chart::timeline(&trace, window)),
            View::Units => Chart::units(&trace, window),
            View::Response => Chart::response_times(&trace),
        })?;
        for output in &outputs {
            match output.format {
                Format::Csv => output.write(|out| trace.write_csv(out))?,
                Format::Json => output.write(|out| trace.write_perfetto(out))?,
                Format::Dot => output.write(|out| trace.write_dot(out))?,
                _ => {}
            }
        }
        events.iter().try_for_each(|output| output.write(|out| trace.write_events_csv(out)))?;
        passes.iter().try_for_each(|output| output.write(|out| trace.write_passes_csv(out)))?;
        let summary = trace.summary();
        terminal::print(if self.json { summary.to_json() } else { summary.to_string() })?;
        Ok(verdict(&trace))
    }
}

/// Reports a deadlock, if there was one.
pub(super) fn verdict(trace: &Trace) -> Verdict {
    trace.deadlock().map_or(Verdict::Fine, |report| {
        terminal::note("");
        terminal::diagnose(report, Severity::Error);
        Verdict::Trouble
    })
}
