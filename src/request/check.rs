//! The faults that a lucky run hides, and those that a search finds.

use std::path::PathBuf;

use serde_json::json;

use super::flags::parsed;
use super::{Format, Report};
use crate::input::{Error, Severity, count, printable};
use crate::report;
use crate::scenario::Scenario;
use crate::study::check::{Finding, FindingKind};
use crate::study::explore::{Budget, Exploration, Explorer, Hazard, Witness};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct SearchArgs {
    /// Search every duration within its bounds, and every order of simultaneous events
    #[arg(long)]
    pub explore: bool,
    /// Stop the search after this many steps, or after a time such as 30s [default: 1000000]
    #[arg(long, value_name = "N|TIME", requires = "explore", value_parser = parsed::<Budget>)]
    budget: Option<Budget>,
}

pub struct CheckReport {
    file: String,
    pub(super) scenario: Scenario,
    findings: Vec<Finding>,
    pub(super) exploration: Option<Exploration>,
    /// The files of the hazards' witnesses and then of the worst cases', if they were written.
    pub witness_files: Option<Vec<PathBuf>>,
}

impl CheckReport {
    /// `progress` hears what part of a search's budget is spent.
    pub fn new(
        file: &str,
        scenario: Scenario,
        search: SearchArgs,
        progress: impl Fn(f64) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let mut findings = scenario.check_with_timing()?;
        let explorer = Explorer::new(&scenario).budget(search.budget.unwrap_or_default());
        let exploration =
            search.explore.then(|| explorer.on_progress(progress).run()).transpose()?;
        if let Some(found) = &exploration {
            // The search says more on these.
            findings.retain(|own| {
                !matches!(own.kind, FindingKind::MissInThisRun | FindingKind::Unexplored)
                    && found.hazards().iter().all(|hazard| hazard.finding != *own)
            });
        }
        Ok(Self { file: file.to_owned(), scenario, findings, exploration, witness_files: None })
    }

    fn hazards(&self) -> &[Hazard] {
        self.exploration.as_ref().map_or(&[], Exploration::hazards)
    }

    /// The hazards', and then the worst cases'.
    pub fn witnesses(&self) -> impl Iterator<Item = &Witness> {
        let cases = self.exploration.iter().flat_map(Exploration::worst_cases);
        self.hazards().iter().map(|own| &own.witness).chain(cases.map(|own| &own.witness))
    }

    fn notes(&self) -> usize {
        self.findings.iter().filter(|own| !own.kind.is_fault()).count()
    }

    pub fn faults(&self) -> usize {
        self.findings.len() - self.notes() + self.hazards().len()
    }

    pub(crate) fn render(&self, styled: bool) -> String {
        let hazards = self.hazards().iter().map(|own| {
            own.finding.diagnostic.clone().with_note(&own.story).render(Severity::Error, styled)
        });
        let findings = self.findings.iter().map(|own| {
            own.diagnostic
                .render(if own.kind.is_fault() { Severity::Error } else { Severity::Note }, styled)
        });
        let mut text: String = hazards.chain(findings).map(|own| own + "\n\n").collect();
        text.extend(
            self.exploration
                .iter()
                .map(|found| format!("{}\n", found.to_string().trim_end_matches('\n'))),
        );
        let tally = match self.faults() {
            0 if self.exploration.as_ref().is_some_and(|found| !found.is_exhaustive()) => {
                "no fault found".to_owned()
            }
            0 => "ok".to_owned(),
            faults => count(faults, "fault"),
        };
        let notes = (self.notes() > 0).then(|| format!(", {}", count(self.notes(), "note")));
        let hint = (self.witness_files.is_none() && !self.hazards().is_empty())
            .then_some("; -o FOLDER writes the witnesses");
        format!(
            "{text}{}: {tally}{}{}",
            printable(&self.file),
            notes.unwrap_or_default(),
            hint.unwrap_or_default()
        )
    }
}

impl Report for CheckReport {
    fn text(&self) -> String {
        self.render(false)
    }

    fn json(&self) -> String {
        let findings: Vec<_> = self.findings.iter().map(Finding::json).collect();
        let mut all = json!({"file": self.file, "faults": self.faults(), "findings": findings});
        if let Some(found) = &self.exploration {
            let (mut found, mut files) = (found.json(), self.witness_files.iter().flatten());
            for list in ["hazards", "worst_cases"] {
                for entry in found[list].as_array_mut().into_iter().flatten() {
                    entry["witness"] = files.next().map(|path| path.to_string_lossy()).into();
                }
            }
            all["exploration"] = found;
        }
        report::json(&all)
    }

    fn formats(&self) -> Vec<Format> {
        Vec::new()
    }
}
