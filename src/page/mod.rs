//! One HTML file with a verdict and a timeline to explore. Rust works out all that is said, and the script in
//! `script/` only shows it.

mod events;
mod html;
mod layers;
mod looks;
mod path;
mod run;
mod summary;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::ops::RangeBounds;
use std::sync::Arc;

use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::compare::Comparison;
use crate::chart::{Chart, ChartStyle, limits};
use crate::input::{Error, Severity, capitalised};
use crate::lanes::categories::ColorBy;
use crate::lanes::choice::choose;
use crate::report::ReportTable;
use crate::study::diff::Diff;
use crate::study::explain::Explanation;
use crate::study::prediction::Prediction;
use crate::trace::Command;
use run::{RunSource, Runs};

/// A page has room for more of a name or a flag than a terminal.
const LONGEST_CELL: usize = 120;

/// A page for a browser: one file that needs no network. The same runs always give the same bytes. Needs the
/// feature `charts`.
///
/// ```
/// let explanation = cmdsim::Scenario::load("scenarios/blur.ron")?.explain()?;
/// let html = cmdsim::Page::new(&explanation, ..).to_html();
/// assert!(html.starts_with("<!doctype html>"));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[must_use]
pub struct Page {
    top: PageTop,
    #[debug(skip)]
    runs: Arc<Runs>,
    /// For each lane of each run, if `--lanes` has chosen among them.
    shown: Option<Vec<bool>>,
    color_by: ColorBy,
    /// The command that is chosen at first.
    chosen: Option<String>,
}

/// What stands above the timeline.
#[derive(Clone, Debug, Default, Serialize)]
struct PageTop {
    title: String,
    facts: String,
    verdict: String,
    /// Each as the terminal shows it, with its place and its fix.
    deadlocks: Vec<String>,
    warnings: Vec<String>,
    tables: Vec<ReportTable>,
    notes: Vec<String>,
    /// In SVG.
    figure: Option<String>,
    reports: Vec<String>,
}

impl PageTop {
    /// `which` tells one of two runs from the other.
    fn add(&mut self, explanation: &Explanation, which: Option<&str>) {
        let lead = |text: &str| which.map_or(text.to_owned(), |which| format!("{which}: {text}"));
        let (deadlock, headline) =
            (explanation.trace().deadlock(), capitalised(explanation.headline()));
        match which {
            None => self.verdict = headline,
            Some(_) => self.notes.push(lead(&headline)),
        }
        self.deadlocks.extend(deadlock.map(|report| report.render(Severity::Error, false)));
        self.warnings.extend(explanation.warnings.iter().map(|warning| lead(warning)));
        self.reports.push(lead(&explanation.to_string()));
    }

    fn add_both(&mut self, before: &Explanation, after: &Explanation) {
        self.add(before, Some("Before"));
        self.add(after, Some("After"));
        let advice = after.advice(LONGEST_CELL);
        self.tables.extend(
            advice.map(|own| ReportTable { title: format!("After: {}", own.title), ..own }),
        );
    }
}

impl Page {
    fn of(top: PageTop, runs: Runs) -> Self {
        Self { top, runs: Arc::new(runs), shown: None, color_by: ColorBy::Kind, chosen: None }
    }

    /// One run. It opens on `window`, and `..` is the whole. Of a run that is too large for a page, it holds only
    /// that window, or else a summary; [`notice`](Self::notice) says which.
    pub fn new(explanation: &Explanation, window: impl RangeBounds<Duration>) -> Self {
        let trace = explanation.trace();
        let mut top =
            PageTop { title: trace.name().to_owned(), facts: trace.facts(), ..PageTop::default() };
        top.add(explanation, None);
        top.tables
            .extend(explanation.advice(LONGEST_CELL).into_iter().chain(explanation.ranks.table()));
        Self::of(top, Runs::new(&[RunSource::simulated(explanation, None)], limits(&window)))
    }

    /// A run above the same run after a what-if, on one axis.
    pub fn before_and_after(
        before: &Explanation,
        after: &Explanation,
        window: impl RangeBounds<Duration>,
    ) -> Self {
        let facts = format!("What if: {}", after.trace().program.what_ifs.join(" "));
        let mut top =
            PageTop { title: before.trace().name().to_owned(), facts, ..PageTop::default() };
        top.verdict =
            format!("{}. {}.", before.trace().heading("Before"), after.trace().heading("After"));
        top.add_both(before, after);
        Self::of(top, Runs::new(&RunSource::pair(before, after), limits(&window)))
    }

    /// What changed between two runs, above both on one axis.
    pub(crate) fn diff(diff: &Diff, before: &Explanation, after: &Explanation) -> Self {
        let mut top = PageTop {
            title: diff.title(),
            verdict: diff.headline() + ".",
            warnings: diff.warnings.clone(),
            tables: Some(diff.table(LONGEST_CELL))
                .into_iter()
                .filter(|own| own.rows.len() > 1)
                .collect(),
            reports: vec![diff.to_string()],
            ..PageTop::default()
        };
        top.add_both(before, after);
        Self::of(top, Runs::new(&RunSource::pair(before, after), (None, None)))
    }

    /// Both timelines of a comparison on one axis. For each that was simulated, its explanation adds why commands waited.
    pub(crate) fn comparison(
        comparison: &Comparison,
        explanations: [Option<&Explanation>; 2],
        window: impl RangeBounds<Duration>,
    ) -> Self {
        let mut top = PageTop {
            title: comparison.title(),
            verdict: comparison.headline() + ".",
            warnings: comparison.warnings().collect(),
            tables: comparison.table().into_iter().collect(),
            reports: vec![comparison.to_string()],
            ..PageTop::default()
        };
        for (explanation, timeline) in explanations.iter().zip(&comparison.timelines) {
            if let Some(explanation) = &explanation {
                top.add(explanation, Some(&timeline.name));
            }
        }
        let sources =
            [0, 1].map(|side| RunSource::compared(&comparison.timelines, side, explanations[side]));
        Self::of(top, Runs::new(&sources, limits(&window)))
    }

    /// Without a timeline.
    pub(crate) fn of_report(title: &str, report: &impl Display) -> Self {
        let top = PageTop {
            title: title.to_owned(),
            reports: vec![report.to_string()],
            ..PageTop::default()
        };
        Self::of(top, Runs::default())
    }

    pub(crate) fn with_figure(mut self, chart: &Chart) -> Self {
        self.top.figure = Some(chart.to_svg());
        self
    }

    pub(crate) fn with_warnings(mut self, warnings: impl Iterator<Item = String>) -> Self {
        self.top.warnings.extend(warnings);
        self
    }

    pub(crate) fn with_prediction(mut self, prediction: &Prediction) -> Self {
        self.top.tables.insert(0, prediction.table());
        for (position, (assumption, warnings)) in prediction.caveats().enumerate() {
            self.top.notes.insert(position, assumption);
            self.top.warnings.extend(warnings);
        }
        self
    }

    pub(crate) fn with_chosen(mut self, command: Option<Command<'_>>) -> Self {
        let missing =
            command.filter(|own| !self.runs.all.iter().any(|run| run.events.has(&own.name())));
        self.top.warnings.extend(missing.map(|own| {
            let time = own.started().unwrap_or(own.queued());
            format!(
                "{} is not in this page; it is at {time}, so give --from and --to around that",
                own.name()
            )
        }));
        Self { chosen: command.map(|command| command.name()), ..self }
    }

    /// With a style's lanes and colours; its size is the browser's. It fails if a chosen lane is not in it.
    pub fn with_style(self, style: &ChartStyle) -> Result<Self, Error> {
        let lanes = self.runs.all.iter().flat_map(|run| &run.lanes.lanes);
        let names: Vec<_> = lanes.map(|lane| lane.key()).collect();
        let shown =
            (!style.lanes.is_empty() && !names.is_empty()).then(|| choose(&style.lanes, &names));
        Ok(Self {
            shown: shown.transpose()?,
            color_by: style.color_by.unwrap_or(ColorBy::Kind),
            ..self
        })
    }

    /// What it leaves out, if the run is too large for it. The page says the same.
    pub fn notice(&self) -> Option<&str> {
        self.runs.notice.as_deref()
    }
}
