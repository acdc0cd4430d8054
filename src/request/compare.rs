//! A prediction against a measurement, one by one or for a whole folder.

use std::path::Path;

use cmdsim_sim::Duration;

use super::input::Contents;
use super::picture::Window;
use super::{Audience, Input, Loaded, Notice, Options, Picture, Report, View};
use crate::analysis::compare::Comparison;
use crate::analysis::timeline::Timeline;
use crate::chart::Chart;
use crate::input::{Diagnostic, Error, count};
use crate::page::Page;
use crate::report::json;
use crate::scenario::Scenario;
use crate::study::accuracy::{Accuracy, read_folder, unpaired};

fn warn_of_rounding(timeline: &Timeline, audience: Audience<'_>) {
    for diagnostic in timeline.rounded.iter().flat_map(Error::diagnostics) {
        audience(Notice::Placed(diagnostic.clone()));
    }
}

/// One of the two that are compared.
pub enum Side {
    Table(Timeline),
    Program(Box<Loaded>),
}

impl Side {
    pub fn new(
        input: Input,
        load: impl FnOnce(Input) -> Result<Loaded, Error>,
    ) -> Result<Self, Error> {
        Ok(match &input.contents {
            Contents::Table(source) => Self::Table(Timeline::parse(source)?),
            _ => Self::Program(load(input)?.into()),
        })
    }

    fn is_trace(&self) -> bool {
        matches!(self, Self::Program(loaded) if loaded.replay.is_some())
    }
}

pub struct ComparisonReport {
    comparison: Comparison,
    /// Of the sides that were simulated.
    scenarios: [Option<Scenario>; 2],
    deadlocks: Vec<Diagnostic>,
}

impl ComparisonReport {
    /// `b` is the reference, unless only `a` is a measurement.
    pub fn new(a: Side, b: Side, audience: Audience<'_>) -> Result<Self, Error> {
        let mut deadlocks = Vec::new();
        let mut timeline = |side: Side, must_replay: bool| {
            let loaded = match side {
                Side::Table(timeline) => return Ok((timeline, None)),
                Side::Program(loaded) => loaded,
            };
            if let Some(replay) =
                loaded.replay.as_ref().filter(|_| !must_replay && loaded.what_ifs.is_empty())
            {
                return Ok((replay.recording.clone(), None));
            }
            let scenario = loaded.with_what_ifs(audience)?;
            let trace = scenario.run()?;
            deadlocks.extend(trace.deadlock().cloned());
            Ok::<_, Error>((Timeline::from(&trace), Some(scenario)))
        };
        // A trace stands for its recording, but with what-ifs, or as the first against a trace, it is replayed.
        let (a, b) = (timeline(a, b.is_trace())?, timeline(b, false)?);
        [&a.0, &b.0].into_iter().for_each(|own| warn_of_rounding(own, audience));
        let (ours, theirs) = if a.0.is_measured && !b.0.is_measured { (b, a) } else { (a, b) };
        Ok(Self {
            comparison: Comparison::new(ours.0, theirs.0)?,
            scenarios: [ours.1, theirs.1],
            deadlocks,
        })
    }
}

impl Report for ComparisonReport {
    fn text(&self) -> String {
        self.comparison.to_string()
    }

    fn json(&self) -> String {
        self.comparison.to_json()
    }

    fn deadlocks(&self) -> Vec<&Diagnostic> {
        self.deadlocks.iter().collect()
    }

    fn extent(&self) -> Option<Duration> {
        let [ours, theirs] = &self.comparison.timelines;
        Some(ours.makespan.max(theirs.makespan))
    }

    fn chart(&self, _: View, window: Window) -> Result<Chart, Error> {
        Ok(Chart::comparison(&self.comparison, window))
    }

    fn page(&self, _: &Picture, window: Window) -> Result<Page, Error> {
        let [ours, theirs] =
            self.scenarios.each_ref().map(|own| own.as_ref().map(Scenario::explain).transpose());
        Ok(Page::comparison(&self.comparison, [ours?.as_ref(), theirs?.as_ref()], window))
    }
}

pub struct AccuracyReport {
    title: String,
    accuracy: Accuracy,
}

impl AccuracyReport {
    /// Of each NAME.ron with a NAME.csv, but for the families in `except`.
    pub fn new(
        folder: &Path,
        except: &[String],
        options: &Options,
        audience: Audience<'_>,
    ) -> Result<Self, Error> {
        if folder.is_file() {
            return Err(Error::input("compare needs a second file, or one folder"));
        }
        let load = |path: &Path| {
            options.load(Input::open(path, options)?, audience)?.with_what_ifs(audience)
        };
        let (measurements, unmeasured) = (read_folder(folder, except, load)?, unpaired(folder)?);
        if let Some(first) = unmeasured.first() {
            let files = count(unmeasured.len(), "file");
            audience(Notice::warning(format!(
                "left out {files} without a scenario or a measurement to match, such as {}",
                first.display()
            )));
        }
        measurements.iter().for_each(|measured| warn_of_rounding(&measured.timeline, audience));
        let scores = measurements.iter().map(|measured| measured.score(&measured.scenario));
        let accuracy = Accuracy::new(scores.collect::<Result<_, _>>()?);
        let device = measurements[0].scenario.device().name();
        Ok(Self { title: format!("Predicted against measured on {device}"), accuracy })
    }
}

impl Report for AccuracyReport {
    fn text(&self) -> String {
        self.accuracy.to_string()
    }

    fn json(&self) -> String {
        json(&self.accuracy)
    }

    fn chart(&self, _: View, _: Window) -> Result<Chart, Error> {
        Ok(Chart::predicted_against_measured(&self.title, &self.accuracy.scenarios))
    }

    fn page(&self, picture: &Picture, window: Window) -> Result<Page, Error> {
        Ok(Page::of_report(&self.title, &self.accuracy)
            .with_figure(&picture.figure(self.chart(picture.view, window)?)?))
    }
}
