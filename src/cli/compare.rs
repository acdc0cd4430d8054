//! `cmdsim compare`.

use std::path::{Path, PathBuf};

use super::load::{Loaded, Options, changed, open};
use super::output::{Format, Output, Zoom, write_charts};
use super::{Verdict, terminal};
use crate::analysis::compare::Comparison;
use crate::analysis::report::json;
use crate::analysis::timeline::Timeline;
use crate::chart::Chart;
use crate::input::{Content, Error, Severity, Stream, count};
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
    /// Draw both timelines, or for a folder predicted against measured (.svg, .png)
    #[arg(short, long, value_name = "PATH")]
    output: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    zoom: Zoom,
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
            &Format::CHARTS,
            &[&self.a, self.b.as_ref().unwrap_or(&self.a)],
        )?;
        match &self.b {
            Some(b) => self.pair(b, &outputs),
            None if self.a.is_file() => {
                Err(Error::input("compare needs a second file, or one folder"))
            }
            None => self.folder(&outputs),
        }
    }

    fn pair(&self, b: &Path, outputs: &[Output]) -> Result<Verdict, Error> {
        let (a, b, what_ifs) = (open(&self.a)?, open(b)?, self.options.what_ifs()?);
        let is_trace = |stream: &Stream| !matches!(stream.content(), Content::Ron | Content::Csv);
        // A trace stands for its recording, but against a trace, or with what-ifs, the first is replayed.
        let replays_first = is_trace(&b) || !what_ifs.is_empty();
        let mut worst = Verdict::Fine;
        let mut read = |stream: Stream, what_ifs: &[WhatIf], replays: bool| {
            if stream.content() == Content::Csv {
                return Timeline::parse(&stream.into_source()?);
            }
            let Loaded { scenario, replay } = self.options.read(stream)?;
            if let Some(replay) = replay.filter(|_| !replays) {
                return Ok(replay.recording);
            }
            let trace = changed(&scenario, what_ifs)?.run()?;
            worst = worst.max(Verdict::of(&trace));
            Ok(Timeline::from(&trace))
        };
        let (a, b) = (read(a, &what_ifs, replays_first)?, read(b, &[], false)?);
        [&a, &b].into_iter().for_each(warn_of_rounding);
        let comparison = if a.is_measured && !b.is_measured {
            Comparison::new(b, a)
        } else {
            Comparison::new(a, b)
        }?;
        let window = self
            .zoom
            .window(comparison.timelines[0].makespan.max(comparison.timelines[1].makespan))?;
        write_charts(outputs, || Ok(Chart::comparison(&comparison, window)))?;
        terminal::print(if self.json { comparison.to_json() } else { comparison.to_string() })
            .map(|()| worst)
    }

    fn folder(&self, outputs: &[Output]) -> Result<Verdict, Error> {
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
        write_charts(outputs, || {
            Ok(Chart::predicted_against_measured(&title, &accuracy.scenarios))
        })?;
        terminal::print(if self.json { json(&accuracy) } else { accuracy.to_string() })
            .map(|()| Verdict::Fine)
    }
}
