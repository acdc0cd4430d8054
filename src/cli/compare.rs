//! `cmdsim compare`.

use std::path::{Path, PathBuf};

use super::charts::{LogAxes, StyleArgs, Zoom, write_charts, write_pages};
use super::load::{Loaded, Options, changed, open};
use super::output::{Format, Output};
use super::{Verdict, terminal};
use crate::analysis::compare::Comparison;
use crate::analysis::report::json;
use crate::analysis::timeline::Timeline;
use crate::chart::{Chart, ChartStyle};
use crate::input::{Content, Error, Severity, Stream, count};
use crate::page::Page;
use crate::scenario::Scenario;
use crate::study::accuracy::{Accuracy, read_folder, unpaired};
use crate::whatif::WhatIf;

/// Set a prediction against a measurement, or any two runs against each other
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim compare blur.ron measured.csv -o both.svg
  cmdsim compare trace.json trace.json        the replay against its own recording
  cmdsim compare measurements/ --device my-gpu.ron -o accuracy.svg

What-ifs change only A. All other options change each side that is simulated.")]
pub(super) struct CompareArgs {
    /// A scenario, a profiler trace, a result CSV or a measured CSV; or a folder of NAME.ron with NAME.csv
    a: PathBuf,
    /// The reference, unless only A is a measurement
    b: Option<PathBuf>,
    /// In a folder, leave out the scenarios whose names start with FAMILY-
    #[arg(long, value_name = "FAMILY", conflicts_with = "b")]
    except: Vec<String>,
    /// Draw both timelines, or for a folder predicted against measured (.svg, .png, .pdf, or .html to explore)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    zoom: Zoom,
    #[command(flatten)]
    style: StyleArgs,
}

fn warn_of_rounding(timeline: &Timeline) {
    for diagnostic in timeline.rounded.iter().flat_map(Error::diagnostics) {
        terminal::diagnose(diagnostic, Severity::Note);
    }
}

impl CompareArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let outputs = Output::all(
            &self.output,
            &Format::charts_and(&[Format::Html]),
            &[&self.a, self.b.as_ref().unwrap_or(&self.a)],
        )?;
        let style = self.style.style(LogAxes::default(), &outputs)?;
        match &self.b {
            Some(b) => self.pair(b, &outputs, &style),
            None if self.a.is_file() => {
                Err(Error::input("compare needs a second file, or one folder"))
            }
            None => self.folder(&outputs, &style),
        }
    }

    fn pair(&self, b: &Path, outputs: &[Output], style: &ChartStyle) -> Result<Verdict, Error> {
        let (a, b, what_ifs) = (open(&self.a)?, open(b)?, self.options.what_ifs()?);
        let is_trace = |stream: &Stream| !matches!(stream.content(), Content::Ron | Content::Csv);
        // A trace stands for its recording, but against a trace, or with what-ifs, the first is replayed.
        let replays_first = is_trace(&b) || !what_ifs.is_empty();
        let mut worst = Verdict::Fine;
        let mut read = |stream: Stream, what_ifs: &[WhatIf], replays: bool| {
            if stream.content() == Content::Csv {
                return Ok((Timeline::parse(&stream.into_source()?)?, None));
            }
            let Loaded { scenario, replay } = self.options.read(stream)?;
            if let Some(replay) = replay.filter(|_| !replays) {
                return Ok((replay.recording, None));
            }
            let scenario = changed(&scenario, what_ifs)?;
            let trace = scenario.run()?;
            worst = worst.max(Verdict::of(&trace));
            Ok::<_, Error>((Timeline::from(&trace), Some(scenario)))
        };
        let (a, b) = (read(a, &what_ifs, replays_first)?, read(b, &[], false)?);
        [&a.0, &b.0].into_iter().for_each(warn_of_rounding);
        let (ours, theirs) = if a.0.is_measured && !b.0.is_measured { (b, a) } else { (a, b) };
        let comparison = Comparison::new(ours.0, theirs.0)?;
        let window = self
            .zoom
            .window(comparison.timelines[0].makespan.max(comparison.timelines[1].makespan))?;
        write_charts(outputs, style, || Ok(Chart::comparison(&comparison, window)))?;
        write_pages(outputs, style, || {
            let [ours, theirs] =
                [ours.1, theirs.1].map(|own| own.as_ref().map(Scenario::explain).transpose());
            Ok(Page::comparison(&comparison, [ours?.as_ref(), theirs?.as_ref()], window))
        })?;
        terminal::print(if self.json { comparison.to_json() } else { comparison.to_string() })
            .map(|()| worst)
    }

    fn folder(&self, outputs: &[Output], style: &ChartStyle) -> Result<Verdict, Error> {
        let measurements = read_folder(&self.a, &self.except, |path| self.options.load(path))?;
        let unmeasured = unpaired(&self.a)?;
        if let Some(first) = unmeasured.first() {
            let files = count(unmeasured.len(), "file");
            terminal::note(&format!(
                "warning: left out {files} without a scenario or a measurement to match, such as {}",
                first.display()
            ));
        }
        measurements.iter().for_each(|measured| warn_of_rounding(&measured.timeline));
        let scores = measurements
            .iter()
            .map(|measured| measured.score(&measured.scenario))
            .collect::<Result<Vec<_>, _>>()?;
        let accuracy = Accuracy::new(scores);
        let title =
            format!("Predicted against measured on {}", measurements[0].scenario.device().name());
        let chart = || Chart::predicted_against_measured(&title, &accuracy.scenarios);
        write_charts(outputs, style, || Ok(chart()))?;
        write_pages(outputs, style, || {
            Ok(Page::of_report(&title, &accuracy).with_figure(&chart()))
        })?;
        terminal::print(if self.json { json(&accuracy) } else { accuracy.to_string() })
            .map(|()| Verdict::Fine)
    }
}
