//! Runs a program under the layer, and collects the logs that its processes leave.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cmdsim_layer::log;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::processes::{is_running, loader_of, with_descendants, with_variable};
use crate::input::{Error, ErrorKind};

const LAYERS: &str = "OPENCL_LAYERS";
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How long a program that is told to end has before it is killed.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct LaunchOptions<'a> {
    /// The program, and then its arguments.
    pub command: &'a [OsString],
    pub timeout: Option<Duration>,
    pub most_commands: u64,
    pub argument_info: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProgramEnd {
    Exited(i32),
    Signalled(i32),
    /// Stopped by the user or by the time limit; and the status that a shell would give.
    Stopped {
        timed_out: bool,
        status: i32,
    },
}

/// A program that has ended. Its logs go with this.
pub(crate) struct EndedProgram {
    pub end: ProgramEnd,
    folder: tempfile::TempDir,
    /// A loader that the program was seen to use while the layer was not loaded.
    loader: Option<PathBuf>,
}

impl ProgramEnd {
    pub fn shell_status(self) -> i32 {
        match self {
            Self::Exited(status) | Self::Stopped { status, .. } => status,
            Self::Signalled(signal) => 128 + signal,
        }
    }
}

fn io_error(what: &str, error: &std::io::Error) -> Error {
    Error::of(ErrorKind::Io, format!("cannot {what}: {error}"))
}

impl LaunchOptions<'_> {
    pub fn run(&self) -> Result<EndedProgram, Error> {
        let temporary = "write to the temporary folder, which TMPDIR names";
        let folder = tempfile::Builder::new()
            .prefix("cmdsim-record-")
            .tempdir()
            .map_err(|error| io_error(temporary, &error))?;
        let layer = folder.path().join("libcmdsim_layer.so");
        std::fs::write(&layer, cmdsim_layer::LIBRARY)
            .map_err(|error| io_error(temporary, &error))?;
        // The last layer in the list is the nearest to the program.
        let others = std::env::var_os(LAYERS).unwrap_or_default();
        let others = std::env::split_paths(&others).filter(|own| !own.as_os_str().is_empty());
        let layers = std::env::join_paths(others.chain([layer]));
        let layers = layers.map_err(|_| {
            Error::input("the temporary folder has a colon in its path; set TMPDIR to another")
        })?;

        let interrupt = Arc::new(AtomicUsize::new(0));
        let handle =
            |signal| signal_hook::flag::register_usize(signal, interrupt.clone(), signal as usize);
        [SIGINT, SIGTERM, SIGHUP]
            .into_iter()
            .try_for_each(|own| handle(own).map(drop))
            .map_err(|error| io_error("handle signals", &error))?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env(LAYERS, layers).env(log::FOLDER, folder.path());
        command
            .env(log::MOST_COMMANDS, self.most_commands.to_string())
            .envs(self.argument_info.then_some((log::ARGUMENT_INFO, "1")));
        let name = Path::new(&self.command[0]);
        let child = command.spawn().map_err(|error| {
            match name.is_file() && name.components().count() == 1 {
                true => Error::input(format!(
                    "{0} is not on the PATH; write it as ./{0}",
                    name.display()
                )),
                false => io_error(&format!("run {}", name.display()), &error),
            }
        })?;
        let mut program = EndedProgram { end: ProgramEnd::Exited(0), folder, loader: None };
        program.end = program
            .wait(child, self.timeout, &interrupt)
            .map_err(|error| io_error("wait for the program", &error))?;
        // From here on, they end cmdsim as usual.
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            _ = signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()));
        }
        Ok(program)
    }
}

impl EndedProgram {
    fn wait(
        &mut self,
        mut child: Child,
        timeout: Option<Duration>,
        interrupt: &AtomicUsize,
    ) -> std::io::Result<ProgramEnd> {
        let (start, id) = (Instant::now(), child.id() as i32);
        let shell_status =
            |status: ExitStatus| status.code().unwrap_or(128 + status.signal().unwrap_or(0));
        loop {
            let (status, signal) = (child.try_wait()?, interrupt.load(Ordering::Relaxed) as i32);
            let timed_out =
                status.is_none() && timeout.is_some_and(|limit| start.elapsed() >= limit);
            if timed_out || signal != 0 {
                self.stop(status.is_none().then_some(id), signal);
                return Ok(ProgramEnd::Stopped { timed_out, status: shell_status(child.wait()?) });
            }
            if let Some(status) = status {
                return Ok(status
                    .signal()
                    .map_or(ProgramEnd::Exited(shell_status(status)), ProgramEnd::Signalled));
            }
            if self.loader.is_none() && !self.was_loaded() {
                self.loader = with_descendants(id).into_iter().find_map(loader_of);
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// Ends the program and every process of it. A terminal has sent its Ctrl-C to them all, so that is not sent again.
    fn stop(&self, program: Option<i32>, signal: i32) {
        let mut all =
            Vec::from_iter(program.into_iter().flat_map(with_descendants).chain(self.survivors()));
        for (next, patience) in [
            (Signal::TERM, if signal == SIGINT { GRACE } else { Duration::ZERO }),
            (Signal::KILL, GRACE),
        ] {
            let since = Instant::now();
            while since.elapsed() < patience && all.iter().any(|&own| is_running(own)) {
                std::thread::sleep(LOOK_EVERY);
            }
            all.retain(|&own| is_running(own));
            all.iter()
                .filter_map(|&own| Pid::from_raw(own))
                .for_each(|own| _ = kill_process(own, next));
        }
    }

    fn was_loaded(&self) -> bool {
        self.folder.path().join(log::LOADED).exists()
    }

    /// Each with the id of its process, in that order.
    pub fn logs(&self) -> Vec<(i32, PathBuf)> {
        let files = std::fs::read_dir(self.folder.path()).into_iter().flatten().flatten();
        let mut logs = Vec::from_iter(files.filter_map(|own| {
            Some((own.file_name().to_str()?.split_once('.')?.0.parse().ok()?, own.path()))
        }));
        logs.sort();
        logs
    }

    /// The processes that it has started and that still run. They are known by the folder in their environment.
    pub fn survivors(&self) -> Vec<i32> {
        with_variable(&format!("{}={}", log::FOLDER, self.folder.path().display()))
    }

    /// For a program that left no command.
    pub fn why_nothing(&self) -> String {
        const LOADER: &str = "Layers need ocl-icd 2.3, or the Khronos loader of 2021 or later. To put the system's first, set LD_PRELOAD to its libOpenCL.so.1";
        let lacks_layers = |loader: &&PathBuf| {
            std::fs::read(loader)
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, LAYERS.as_bytes()).is_none())
        };
        match self.loader.as_ref().filter(lacks_layers) {
            _ if self.was_loaded() => "it used OpenCL, but enqueued no command".to_owned(),
            Some(loader) => {
                format!("its OpenCL loader, {}, has no layers. {LOADER}", loader.display())
            }
            None if self.end != ProgramEnd::Exited(0) => {
                "it made no OpenCL call that the layer could see before then".to_owned()
            }
            None => format!(
                "it made no OpenCL call that the layer could see. If it does make some, its loader may have no layers, its environment may have been cleared, or TMPDIR may be mounted noexec. {LOADER}"
            ),
        }
    }
}
