//! The command line: the only code that prints or picks an exit status. Not a stable API.

mod calibrate;
mod check;
mod compare;
mod devices;
mod diff;
mod explain;
mod hardware;
mod help;
mod import;
mod load;
mod measure;
mod memory;
mod merge;
mod record;
mod run;
mod slurm;
mod sweep;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use memory::Allocator;

use crate::input::{Error, Severity};
use crate::request::{Options, Report};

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

/// How a subcommand ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Fine,
    /// A deadlock, or a finding of `check`.
    Trouble,
    BadInput,
    /// The exit status of the program that `record` ran.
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

    /// Prints a report, and then its deadlocks.
    fn print_report(report: &dyn Report, is_json: bool) -> Result<Self, Error> {
        terminal::print(if is_json { report.json() } else { report.text() })?;
        let deadlocks = report.deadlocks();
        for deadlock in &deadlocks {
            terminal::note("");
            terminal::diagnose(deadlock, Severity::Error);
        }
        Ok(if deadlocks.is_empty() { Self::Fine } else { Self::Trouble })
    }
}

/// How the command was started.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The words that start it again, unless it is this process's executable.
    pub launcher: Option<Vec<OsString>>,
    /// Without the program's name.
    pub arguments: Vec<OsString>,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    run(&Invocation { launcher: None, arguments: std::env::args_os().skip(1).collect() }).into()
}

/// Returns the exit status, unless it has ended the process.
pub fn run(invocation: &Invocation) -> u8 {
    memory::end_when_it_runs_out();
    let words = ["cmdsim".into()].into_iter().chain(invocation.arguments.iter().cloned());
    let matches = help::shortened(Cli::command()).try_get_matches_from(words);
    let matches = matches.unwrap_or_else(|error| help::with_folder_tip(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let verdict = execute(cli.command, &matches, invocation).unwrap_or_else(|error| {
        terminal::report(&error);
        Verdict::BadInput
    });
    verdict.status()
}

fn execute(
    command: CliCommand,
    matches: &ArgMatches,
    invocation: &Invocation,
) -> Result<Verdict, Error> {
    match command {
        CliCommand::Run(run) => run.execute(),
        CliCommand::Explain(explain) => explain.execute(),
        CliCommand::Compare(compare) => compare.execute(),
        CliCommand::Diff(diff) => diff.execute(),
        CliCommand::Import(import) => import.execute(),
        CliCommand::Record(record) => record.execute(),
        CliCommand::Measure(measure) => measure.execute(),
        CliCommand::Calibrate(calibrate) => calibrate.execute(),
        CliCommand::Sweep(sweep) => sweep.execute(invocation),
        CliCommand::Merge(merge) => merge.execute(),
        CliCommand::Check(check) => check
            .execute(&matches.subcommand().map(|(_, own)| Options::given(own)).unwrap_or_default()),
        CliCommand::Devices(devices) => devices.execute(),
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cmdsim", &mut script);
            terminal::print(String::from_utf8_lossy(&script)).map(|()| Verdict::Fine)
        }
    }
}
