//! `cmdsim record`.

use std::ffi::OsString;
use std::path::PathBuf;

use cmdsim_sim::Duration;

use super::Verdict;
use crate::input::Error;
use crate::request::time;

/// Run an unmodified OpenCL program, and write it as a scenario
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim record -o app.ron -- ./app ARGS && cmdsim check app.ron\n  cmdsim record -o app.ron -o app.csv --timeout 10s -- python3 script.py\n\nThe exit status is the program's; or 1 if it hung, and 2 if nothing was recorded."
)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "it only refuses"))]
pub(super) struct RecordArgs {
    /// The scenario to write (.ron), and the measured times for `compare` (.csv)
    #[arg(short, long, value_name = "PATH", required = true)]
    output: Vec<PathBuf>,
    /// Stop the program after this long, as for one that hangs
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Build its kernels with -cl-kernel-arg-info, so that the driver tells what they write
    #[arg(long)]
    arg_info: bool,
    /// Keep the times of every step, and write no loops
    #[arg(long)]
    flat: bool,
    /// Record only so many commands; the program runs on
    #[arg(long, value_name = "N", default_value_t = 500_000, value_parser = clap::value_parser!(u64).range(1..=2_000_000))]
    max_commands: u64,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// The usual advice for a bare number is in microseconds, which nobody means here.
fn timeout(text: &str) -> Result<Duration, String> {
    time(text).map_err(|error| match text.parse::<f64>() {
        Ok(_) => format!("it needs a unit; write it like {text}s"),
        Err(_) => error.to_string(),
    })
}

impl RecordArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        #[cfg(target_os = "linux")]
        if !cmdsim_layer::LIBRARY.is_empty() {
            return linux::record(&self);
        }
        Err(Error::input("this build cannot record, which needs Linux with the GNU C library"))
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::cmp::Reverse;
    use std::path::Path;

    use super::RecordArgs;
    use crate::cli::{Verdict, terminal};
    use crate::input::{Error, Severity};
    use crate::record::RecordedProcess;
    use crate::record::launch::{LaunchOptions, ProgramEnd};
    use crate::request::{Format, Output};

    pub fn record(args: &RecordArgs) -> Result<Verdict, Error> {
        let inputs =
            Vec::from_iter(args.command.iter().map(Path::new).filter(|own| *own != Path::new("-")));
        let outputs = Output::all(&args.output, &[Format::Ron, Format::Csv], &inputs)?;
        outputs.iter().try_for_each(Output::check_writable)?;
        let options = LaunchOptions {
            command: &args.command,
            timeout: args.timeout.map(|own| std::time::Duration::from_nanos(own.as_ns())),
            most_commands: args.max_commands,
            argument_info: args.arg_info,
        };
        let (program, name) = (options.run()?, args.command[0].to_string_lossy());
        terminal::note(&format!("{name} {}", ending(program.end)));
        if !program.survivors().is_empty() {
            terminal::note(
                "warning: a process that it started still runs, and what that does from now on is not recorded",
            );
        }
        let (mut logs, mut hangs) = (program.logs(), Vec::new());
        // To put the busiest first, several are read twice, so that only one is ever in memory.
        if logs.len() > 1 {
            logs.sort_by_cached_key(|(_, path)| {
                Reverse(RecordedProcess::read(path).ok().flatten().map(|own| own.commands()))
            });
        }
        for (position, (id, path)) in logs.iter().enumerate() {
            let Some(process) = RecordedProcess::read(path)? else { continue };
            let of_process = |own: &Output| {
                let path = own.path.with_extension(format!("{id}-{position}.{}", own.format));
                if position == 0 { own.clone() } else { Output { path, ..*own } }
            };
            let outputs = Vec::from_iter(outputs.iter().map(of_process));
            hangs.push(write(&process, &outputs, program.end, args.flat)?);
        }
        if hangs.is_empty() {
            let why = program.why_nothing();
            return Err(Error::input(format!("nothing of {name} was recorded: {why}")));
        }
        Ok(match hangs.contains(&true) {
            true => Verdict::Trouble,
            false => Verdict::Program(program.end.shell_status() as u8),
        })
    }

    fn ending(end: ProgramEnd) -> String {
        match end {
            ProgramEnd::Exited(status) => format!("exited with status {status}"),
            ProgramEnd::Signalled(signal) => {
                let name =
                    signal_hook::low_level::signal_name(signal).map(|name| format!(" ({name})"));
                format!("was killed by signal {signal}{}", name.unwrap_or_default())
            }
            ProgramEnd::Stopped { timed_out: true, .. } => {
                "was stopped at its --timeout".to_owned()
            }
            ProgramEnd::Stopped { .. } => "was interrupted".to_owned(),
        }
    }

    /// Tells whether it hung.
    fn write(
        process: &RecordedProcess,
        outputs: &[Output],
        end: ProgramEnd,
        is_flat: bool,
    ) -> Result<bool, Error> {
        let file = outputs.iter().find(|own| own.format == Format::Ron).unwrap_or(&outputs[0]);
        let recorded = process.to_scenario(
            &file.path.with_extension("ron").to_string_lossy(),
            end,
            !is_flat,
        )?;
        terminal::note(&recorded.notes[0]);
        recorded.notes[1..].iter().for_each(|note| terminal::paragraph("  ", note));
        recorded
            .warnings
            .iter()
            .for_each(|own| terminal::paragraph("  ", &format!("warning: {own}")));
        for output in outputs {
            let bytes = if output.format == Format::Ron {
                recorded.source.text.as_bytes()
            } else {
                recorded.table.as_bytes()
            };
            output.write(&terminal::notice, |out| out.write_all(bytes))?;
        }
        if let Some(report) = recorded.replay?.deadlock() {
            terminal::note("");
            terminal::diagnose(report, Severity::Error);
        }
        Ok(recorded.is_hung)
    }
}
