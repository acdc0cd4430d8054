//! `cmdsim check`.

use std::path::{Path, PathBuf};

use super::load::Options;
use super::{Verdict, terminal};
use crate::input::{Error, Severity, count, printable};

/// Find what a lucky run hides: races, missing flushes, unset user events and endless polls
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim check scenarios/*.ron\n  cmdsim check pipeline.ron --param depth=2"
)]
pub(super) struct CheckArgs {
    /// Scenarios or profiler traces; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl CheckArgs {
    pub fn execute(self) -> Verdict {
        let verdicts = self.files.iter().map(|file| {
            self.check(file).unwrap_or_else(|error| {
                terminal::report(&error);
                Verdict::BadInput
            })
        });
        verdicts.max().unwrap_or(Verdict::Fine)
    }

    fn check(&self, file: &Path) -> Result<Verdict, Error> {
        let findings = self.options.load(file)?.check()?;
        for finding in &findings {
            terminal::print_finding(
                &finding.diagnostic,
                if finding.kind.is_fault() { Severity::Error } else { Severity::Note },
            )?;
        }
        let faults = findings.iter().filter(|finding| finding.kind.is_fault()).count();
        let tally = if faults == 0 { "ok".to_owned() } else { count(faults, "fault") };
        let notes = if findings.len() > faults {
            format!(", {}", count(findings.len() - faults, "note"))
        } else {
            String::new()
        };
        terminal::print(format!("{}: {tally}{notes}", printable(&file.to_string_lossy())))?;
        Ok(if faults == 0 { Verdict::Fine } else { Verdict::Trouble })
    }
}
