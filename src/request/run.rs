//! One run, or with what-ifs a run before and after them.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use cmdsim_sim::Duration;
use serde::Serialize;

use super::picture::Window;
use super::replay::ReplayReport;
use super::{Format, Loaded, Picture, Report, TableKind, View};
use crate::analysis::Summary;
use crate::chart::Chart;
use crate::checker::{Violation, verify};
use crate::export::columns::Columns;
use crate::input::{Diagnostic, Error};
use crate::page::Page;
use crate::report::json;
use crate::scenario::Scenario;
use crate::study::prediction::Prediction;
use crate::trace::{Command, Trace};

pub struct RunReport {
    loaded: Loaded,
    runs: ReportedRuns,
    ranks_each: bool,
}

enum ReportedRuns {
    Plain(Arc<Trace>),
    Changed(Box<Prediction>),
}

#[derive(Serialize)]
struct RunJson<'a> {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    prediction: Option<&'a Prediction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay: Option<&'a ReplayReport>,
}

impl RunReport {
    pub const FORMATS: [Format; 7] = [
        Format::Svg,
        Format::Png,
        Format::Pdf,
        Format::Html,
        Format::Csv,
        Format::Json,
        Format::Dot,
    ];

    /// Without [details](Scenario::with_details), the unit view and `verify` need a second run.
    pub fn new(mut loaded: Loaded, ranks_each: bool, has_details: bool) -> Result<Self, Error> {
        if ranks_each && loaded.what_ifs.is_empty() {
            return Err(Error::input("--each ranks what-ifs; give some, such as --drop-syncs"));
        }
        if has_details {
            (loaded.scenario, loaded.replayed) = (loaded.scenario.with_details(), None);
        }
        let runs = match (loaded.what_ifs.is_empty(), loaded.replayed.take()) {
            (true, Some(trace)) => ReportedRuns::Plain(trace),
            (true, None) => ReportedRuns::Plain(loaded.scenario.run()?.into()),
            (false, _) => ReportedRuns::Changed(
                Prediction::new(&loaded.scenario, &loaded.what_ifs, ranks_each)?.into(),
            ),
        };
        Ok(Self { loaded, runs, ranks_each })
    }

    /// After any what-ifs.
    pub fn trace(&self) -> &Trace {
        match &self.runs {
            ReportedRuns::Plain(trace) => trace,
            ReportedRuns::Changed(prediction) => &prediction.after,
        }
    }

    fn prediction(&self) -> Option<&Prediction> {
        if let ReportedRuns::Changed(prediction) = &self.runs { Some(prediction) } else { None }
    }

    /// What its trace is a run of.
    pub fn loaded(&self) -> Loaded {
        let what_ifs = self.prediction().map(|own| own.applied.clone()).unwrap_or_default();
        Loaded { what_ifs, ..self.loaded.clone() }
    }

    fn scenario(&self) -> Result<Scenario, Error> {
        self.loaded().with_what_ifs(&drop)
    }

    fn detailed_trace(&self) -> Result<Cow<'_, Trace>, Error> {
        let trace = self.trace();
        if trace.placed.is_some() {
            return Ok(Cow::Borrowed(trace));
        }
        let again = self.scenario()?.with_details().run()?;
        check_same(trace, &again).map(|()| Cow::Owned(again))
    }

    /// Refuses a scenario that is to stand for this run, and no longer gives it.
    pub fn check_repeated_by(&self, loaded: &Loaded) -> Result<(), Error> {
        check_same(self.trace(), &loaded.with_what_ifs(&drop)?.run()?)
    }

    pub fn violations(&self) -> Result<Vec<Violation>, Error> {
        Ok(verify(&self.scenario()?, &*self.detailed_trace()?))
    }
}

pub(super) fn check_same(first: &Trace, second: &Trace) -> Result<(), Error> {
    let times = |own: Command<'_>| (own.started(), own.finished());
    let is_same = first.makespan() == second.makespan()
        && first.commands().map(times).eq(second.commands().map(times));
    is_same.then_some(()).ok_or_else(|| {
        Error::input(
            "this has to repeat the run, and a second run gave other times; \
             a device file has changed since, or a policy depends on more than it is told",
        )
    })
}

impl Report for RunReport {
    fn text(&self) -> String {
        let (summary, which) =
            (self.trace().summary(), if self.ranks_each { " the best" } else { "" });
        match self.prediction() {
            Some(prediction) => format!("{prediction}\nAfter{which}, {summary}"),
            None => summary.to_string(),
        }
    }

    fn json(&self) -> String {
        let (mut summary, replay) = (self.trace().summary(), self.loaded.replay.as_deref());
        summary.warnings.extend(replay.into_iter().flat_map(ReplayReport::warnings));
        json(&RunJson { summary, prediction: self.prediction(), replay })
    }

    fn formats(&self) -> Vec<Format> {
        Self::FORMATS.into()
    }

    fn deadlocks(&self) -> Vec<&Diagnostic> {
        Vec::from_iter(self.trace().deadlock())
    }

    fn extent(&self) -> Option<Duration> {
        let before = self.prediction().map(|own| own.before.makespan());
        Some(self.trace().makespan().max(before.unwrap_or_default()))
    }

    fn chart(&self, view: View, window: Window) -> Result<Chart, Error> {
        match (view, self.prediction()) {
            (View::Timeline, Some(own)) => {
                Ok(Chart::before_and_after(&own.before, &own.after, window))
            }
            (View::Timeline, None) => Ok(Chart::timeline(self.trace(), window)),
            (View::Units, _) => Chart::units(&*self.detailed_trace()?, window),
            (View::Response, _) => Chart::response_times(self.trace()),
        }
    }

    fn page(&self, picture: &Picture, window: Window) -> Result<Page, Error> {
        let before = self.loaded.scenario.explain()?;
        let after = self.prediction().map(|_| self.scenario()?.explain()).transpose()?;
        check_same(self.trace(), after.as_ref().unwrap_or(&before).trace())?;
        let page = match self.prediction().zip(after) {
            Some((prediction, after)) => {
                Page::before_and_after(&before, &after, window).with_prediction(prediction)
            }
            None => Page::new(&before, window),
        };
        let page = page.with_warnings(self.loaded.caveats().into_iter());
        Ok(match picture.view {
            View::Timeline => page,
            view => page.with_figure(&picture.figure(self.chart(view, window)?)?),
        })
    }

    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Json => self.trace().write_perfetto(out),
            Format::Dot => self.trace().write_dot(out),
            _ => self.trace().write_csv(out),
        }
    }

    fn table(&self, kind: TableKind) -> Columns<'_> {
        match kind {
            TableKind::Events => self.trace().event_columns(),
            TableKind::Passes => self.trace().pass_columns(),
            _ => self.trace().command_columns(),
        }
    }
}
