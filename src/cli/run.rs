//! `cmdsim run`.

use std::path::PathBuf;

use serde::Serialize;

use super::charts::{LogAxes, StyleArgs, Zoom, write_charts, write_pages};
use super::load::{Loaded, Options, open};
use super::output::{Format, Output};
use super::replay::ReplayReport;
use super::{Verdict, terminal};
use crate::analysis::Summary;
use crate::analysis::report::json;
use crate::chart::Chart;
use crate::input::Error;
use crate::page::Page;
use crate::study::prediction::Prediction;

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
    zoom: Zoom,
    /// What the chart shows
    #[arg(long, value_enum, default_value_t)]
    view: View,
    #[command(flatten)]
    style: StyleArgs,
    #[command(flatten)]
    axes: LogAxes,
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

impl RunArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let inputs = [self.file.as_path()];
        let outputs = Output::all(
            &self.output,
            &Format::charts_and(&[Format::Html, Format::Csv, Format::Json, Format::Dot]),
            &inputs,
        )?;
        let table = |path: &Option<PathBuf>| Output::all(path.as_slice(), &[Format::Csv], &inputs);
        let (events, passes) = (table(&self.events)?, table(&self.passes)?);
        Output::check_distinct(outputs.iter().chain(&events).chain(&passes))?;
        let style = self.style.style(self.axes, &outputs)?;
        let what_ifs = self.options.what_ifs()?;
        if self.each && what_ifs.is_empty() {
            return Err(Error::input("--each ranks what-ifs; give some, such as --drop-syncs"));
        }
        let Loaded { scenario, mut replay } = self.options.read(open(&self.file)?)?;
        let replayed = replay
            .as_mut()
            .and_then(|replay| replay.trace.take())
            .filter(|_| self.view != View::Units);
        let scenario = if self.view == View::Units { scenario.with_details() } else { scenario };
        let prediction = (!what_ifs.is_empty())
            .then(|| Prediction::new(&scenario, &what_ifs, self.each))
            .transpose()?;
        let trace = match &prediction {
            Some(prediction) => &prediction.after,
            None => &replayed.map_or_else(|| scenario.run(), Ok)?,
        };

        let before = prediction.as_ref().map(|prediction| &prediction.before);
        let window = self.zoom.window(trace.makespan().max(before.unwrap_or(trace).makespan()))?;
        let chart = || match self.view {
            View::Timeline => Ok(before.map_or_else(
                || Chart::timeline(trace, window),
                |before| Chart::before_and_after(before, trace, window),
            )),
            View::Units => Chart::units(trace, window),
            View::Response => Chart::response_times(trace),
        };
        write_charts(&outputs, &style, chart)?;
        write_pages(&outputs, &style, || {
            let before = scenario.explain()?;
            let page = match &prediction {
                Some(prediction) => {
                    let after = scenario.with_what_ifs(&prediction.applied)?.explain()?;
                    Page::before_and_after(&before, &after, window).with_prediction(prediction)
                }
                None => Page::new(&before, window),
            };
            let page = page.with_warnings(replay.iter().flat_map(ReplayReport::caveats));
            Ok(if self.view == View::Timeline { page } else { page.with_figure(&chart()?) })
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
        let mut summary = trace.summary();
        // On the terminal they have been shown already.
        summary
            .warnings
            .extend(replay.iter().filter(|_| self.json).flat_map(ReplayReport::warnings));
        terminal::print(match &prediction {
            _ if self.json => json(&Report { summary, prediction: prediction.as_ref(), replay }),
            Some(prediction) => format!(
                "{prediction}\nAfter{}, {summary}",
                if self.each { " the best" } else { "" }
            ),
            None => summary.to_string(),
        })?;
        Ok(Verdict::of(trace))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    prediction: Option<&'a Prediction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<ReplayReport>,
}
