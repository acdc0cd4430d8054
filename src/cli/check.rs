//! `cmdsim check`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::load::Options;
use super::witnesses::WitnessFolder;
use super::{Verdict, terminal};
use crate::analysis::report;
use crate::input::{Error, Severity, count, printable};
use crate::scenario::Scenario;
use crate::study::check::{Finding, FindingKind};
use crate::study::explore::{Budget, Exploration, Explorer};

/// Find what a lucky run hides: races, missing flushes and hangs, and with --explore all that other timings bring
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  cmdsim check scenarios/*.ron
  cmdsim check pipeline.ron --param depth=2
  cmdsim check --explore tasks.ron -o witnesses")]
pub(super) struct CheckArgs {
    /// Scenarios or profiler traces; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Search every duration within its bounds, and every order of simultaneous events
    #[arg(long)]
    explore: bool,
    /// Stop the search after this many steps, or after a time such as 30s [default: 1000000]
    #[arg(long, value_name = "N|TIME", requires = "explore", value_parser = budget)]
    budget: Option<Budget>,
    /// Write a witness of each fault and worst case, which `run` replays, and its chart to this folder
    #[arg(short, long, value_name = "FOLDER", requires = "explore")]
    output: Option<PathBuf>,
    /// Print the findings as JSON, one object for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

fn budget(text: &str) -> Result<Budget, String> {
    text.parse().map_err(|error: Error| error.diagnostics()[0].message().to_owned())
}

fn show(finding: &Finding) -> Result<(), Error> {
    terminal::print_finding(
        &finding.diagnostic,
        if finding.kind.is_fault() { Severity::Error } else { Severity::Note },
    )
}

impl CheckArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let mut folder =
            self.output.as_deref().map(|path| WitnessFolder::new(path, &self.files)).transpose()?;
        let verdicts = self.files.iter().map(|file| {
            self.check(file, folder.as_mut()).unwrap_or_else(|error| {
                terminal::report(&error);
                Verdict::BadInput
            })
        });
        Ok(verdicts.max().unwrap_or(Verdict::Fine))
    }

    fn check(&self, file: &Path, folder: Option<&mut WitnessFolder>) -> Result<Verdict, Error> {
        let scenario = self.options.load(file)?;
        let (mut findings, found) = (
            scenario.check_with_timing()?,
            self.explore.then(|| self.search(&scenario)).transpose()?,
        );
        let hazards = found.as_ref().map_or(&[][..], Exploration::hazards);
        // The search says more on these.
        let is_superseded = |own: &Finding| {
            matches!(own.kind, FindingKind::MissInThisRun | FindingKind::Unexplored)
                || hazards.iter().any(|hazard| hazard.finding == *own)
        };
        findings.retain(|own| !self.explore || !is_superseded(own));
        let notes = findings.iter().filter(|own| !own.kind.is_fault()).count();
        let faults = findings.len() - notes + hazards.len();
        let written = folder
            .zip(found.as_ref())
            .map(|(folder, found)| folder.write(file, &scenario, found))
            .transpose()?;
        if self.json {
            let findings: Vec<_> = findings.iter().map(Finding::json).collect();
            let mut all =
                json!({"file": file.to_string_lossy(), "faults": faults, "findings": findings});
            if let Some(found) = &found {
                all["exploration"] = with_witnesses(found.json(), written.unwrap_or_default());
            }
            terminal::print(report::json(&all))?;
        } else {
            for hazard in hazards {
                terminal::print_finding(
                    &hazard.finding.diagnostic.clone().with_note(&hazard.story),
                    Severity::Error,
                )?;
            }
            findings.iter().try_for_each(show)?;
            found.iter().try_for_each(terminal::print)?;
            let tally = match faults {
                0 if found.as_ref().is_some_and(|found| !found.is_exhaustive()) => {
                    "no fault found".to_owned()
                }
                0 => "ok".to_owned(),
                _ => count(faults, "fault"),
            };
            let notes =
                if notes > 0 { format!(", {}", count(notes, "note")) } else { String::new() };
            let hint = if written.is_none() && !hazards.is_empty() {
                "; -o FOLDER writes the witnesses"
            } else {
                ""
            };
            terminal::print(format!(
                "{}: {tally}{notes}{hint}",
                printable(&file.to_string_lossy())
            ))?;
        }
        Ok(if faults == 0 { Verdict::Fine } else { Verdict::Trouble })
    }

    fn search(&self, scenario: &Scenario) -> Result<Exploration, Error> {
        const STEPS: f64 = 1_000.0;
        let bar = terminal::progress(STEPS as u64, "{percent}% of the budget");
        let explorer = Explorer::new(scenario).budget(self.budget.unwrap_or_default());
        explorer.on_progress(move |spent| bar.set_position((spent * STEPS) as u64)).run()
    }
}

/// `paths` are those of the hazards, and then of the worst cases.
fn with_witnesses(mut exploration: Value, paths: Vec<PathBuf>) -> Value {
    let mut paths = paths.into_iter();
    for list in ["hazards", "worst_cases"] {
        for entry in exploration[list].as_array_mut().into_iter().flatten() {
            entry["witness"] = paths.next().map(|path| path.to_string_lossy().into_owned()).into();
        }
    }
    exploration
}
