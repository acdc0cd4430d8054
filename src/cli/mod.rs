//! The command line: the only code that prints or picks an exit status. Not a stable API.

mod calibrate;
mod charts;
mod check;
mod compare;
mod devices;
mod diff;
mod explain;
mod hardware;
mod import;
mod load;
mod measure;
mod memory;
mod merge;
mod output;
mod record;
mod replay;
mod run;
mod slurm;
mod sweep;
mod terminal;
mod witnesses;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use memory::Allocator;

use crate::input::{Error, Severity};
use crate::trace::Trace;

/// Simulates a GPU command engine: when each command runs, why it waited, and what a change gains.
#[derive(Debug, Parser)]
#[command(name = "cmdsim", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

const EXAMPLES: &str = "\
Examples:
  cmdsim run blur.ron -o blur.svg          simulate a scenario and draw its timeline
  cmdsim explain trace.json.gz             say what bounds a profiled program
  cmdsim explain trace.json.gz -o t.html   explore its timeline in a browser
  cmdsim run trace.json.gz --drop-syncs    predict what a change would gain
  cmdsim diff before.json after.json       say what changed, and what it cost
  cmdsim sweep chunks.ron --vary chunks=1,2,4,8 -o chunks.csv

Exit status: 0 ran to its end; 1 a deadlock or a finding; 2 bad input or usage.";

#[derive(Debug, Subcommand)]
enum CliCommand {
    Run(run::RunArgs),
    Explain(explain::ExplainArgs),
    Diff(diff::DiffArgs),
    Compare(compare::CompareArgs),
    Check(check::CheckArgs),
    Import(import::ImportArgs),
    Record(record::RecordArgs),
    Sweep(sweep::SweepArgs),
    Merge(merge::MergeArgs),
    Measure(measure::MeasureArgs),
    Calibrate(calibrate::CalibrateArgs),
    Devices(devices::DevicesArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(cmdsim completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command that understood its input ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Fine,
    /// A deadlock, or a finding of `check`.
    Trouble,
    BadInput,
    /// The exit status of one that was recorded.
    Program(u8),
}

impl Verdict {
    fn status(self) -> u8 {
        match self {
            Self::Fine => 0,
            Self::Trouble => 1,
            Self::BadInput => 2,
            Self::Program(status) => status,
        }
    }

    /// Reports a deadlock, if there was one.
    fn of(trace: &Trace) -> Self {
        trace.deadlock().map_or(Self::Fine, |report| {
            terminal::note("");
            terminal::diagnose(report, Severity::Error);
            Self::Trouble
        })
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let verdict = execute(Cli::parse().command).unwrap_or_else(|error| {
        terminal::report(&error);
        Verdict::BadInput
    });
    ExitCode::from(verdict.status())
}

fn execute(command: CliCommand) -> Result<Verdict, Error> {
    match command {
        CliCommand::Run(run) => run.execute(),
        CliCommand::Explain(explain) => explain.execute(),
        CliCommand::Compare(compare) => compare.execute(),
        CliCommand::Diff(diff) => diff.execute(),
        CliCommand::Import(import) => import.execute(),
        CliCommand::Record(record) => record.execute(),
        CliCommand::Measure(measure) => measure.execute(),
        CliCommand::Calibrate(calibrate) => calibrate.execute(),
        CliCommand::Sweep(sweep) => sweep.execute(),
        CliCommand::Merge(merge) => merge.execute(),
        CliCommand::Check(check) => check.execute(),
        CliCommand::Devices(devices) => devices.execute(),
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cmdsim", &mut script);
            terminal::print(String::from_utf8_lossy(&script)).map(|()| Verdict::Fine)
        }
    }
}
