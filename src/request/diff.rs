//! What changed between two runs.

use super::picture::Window;
use super::{Audience, Loaded, Picture, Report, View};
use crate::analysis::profile::Grouping;
use crate::chart::Chart;
use crate::input::Error;
use crate::page::Page;
use crate::scenario::Scenario;
use crate::study::diff::Diff;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct DiffLevel {
    /// What to group by; by default operators if both have them, and else kernels
    #[arg(long, value_enum, value_name = "LEVEL")]
    by: Option<Grouping>,
}

pub struct DiffReport {
    diff: Diff,
    scenarios: [Scenario; 2],
    caveats: Vec<String>,
}

impl DiffReport {
    pub fn new(
        sides: [Loaded; 2],
        level: DiffLevel,
        audience: Audience<'_>,
    ) -> Result<Self, Error> {
        let caveats = ["Before", "After"].into_iter().zip(&sides).flat_map(|(which, side)| {
            side.caveats().into_iter().map(move |own| format!("{which}: {own}"))
        });
        let caveats = caveats.collect();
        let [a, b] = sides.map(|side| side.with_what_ifs(audience));
        let (a, b) = (a?, b?);
        Ok(Self { diff: a.diff(&b, level.by)?, scenarios: [a, b], caveats })
    }
}

impl Report for DiffReport {
    fn text(&self) -> String {
        self.diff.to_string()
    }

    fn json(&self) -> String {
        self.diff.to_json()
    }

    fn chart(&self, _: View, _: Window) -> Result<Chart, Error> {
        Ok(Chart::diff(&self.diff))
    }

    fn page(&self, _: &Picture, _: Window) -> Result<Page, Error> {
        let [a, b] = &self.scenarios;
        Ok(Page::diff(&self.diff, &a.explain()?, &b.explain()?)
            .with_warnings(self.caveats.iter().cloned()))
    }
}
