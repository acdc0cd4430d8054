//! `cmdsim measure` and `cmdsim calibrate`.

use std::path::PathBuf;

use super::load::Options;
use super::output::{Format, Output};
use super::{Verdict, terminal};
use crate::backends::plan::Plan;
use crate::backends::{Backend, Hardware};
use crate::input::{Error, ErrorKind};
use crate::study::calibrate::Calibration;

pub(super) const BACKENDS: [Backend; 2] = [Backend::Cuda, Backend::OpenCl];

#[derive(Clone, Copy, Debug, clap::Args)]
struct Choice {
    /// cuda or opencl; by default the first that has a device
    #[arg(long, value_parser = |text: &str| text.parse::<Backend>().map_err(|_| "choose cuda or opencl"))]
    backend: Option<Backend>,
    /// Which of the back end's devices, as `cmdsim devices` numbers them
    #[arg(long, value_name = "N", default_value_t = 0)]
    hardware: usize,
}

impl Choice {
    fn find(self) -> Result<Hardware, Error> {
        let mut missing = Vec::new();
        for backend in BACKENDS
            .into_iter()
            .filter(|&backend| self.backend.is_none_or(|chosen| chosen == backend))
        {
            match Hardware::find(backend) {
                Ok(found) => {
                    let absent = || {
                        Error::input(format!(
                            "{backend} has no device {}; `cmdsim devices` lists them",
                            self.hardware
                        ))
                    };
                    return found.into_iter().nth(self.hardware).ok_or_else(absent);
                }
                Err(error) => missing.extend_from_slice(error.diagnostics()),
            }
        }
        Err(Error::new(ErrorKind::Hardware, missing))
    }
}

/// Run a scenario on a real device, and write the times that `compare` reads
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  cmdsim measure blur.ron -o measured.csv && cmdsim compare blur.ron measured.csv"
)]
pub(super) struct Measure {
    /// A scenario; - for standard input
    file: PathBuf,
    /// The table to write (.csv)
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// How many runs to take the median of, after warming up
    #[arg(long, value_name = "N", default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..=1000))]
    runs: u16,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    options: Options,
}

impl Measure {
    pub fn execute(self) -> Result<Verdict, Error> {
        let output = Output::new(&self.output, &[Format::Csv], &[&self.file])?;
        let scenario = self.options.load(&self.file)?;
        // What no device could run is refused even where there is none.
        Plan::new(&scenario)?.check_it_ends(&[])?;
        let hardware = self.choice.find()?;
        let measurement = hardware.measure(&scenario, self.runs.into())?;
        output.write(|out| measurement.write_csv(out))?;
        terminal::print(format!(
            "{measurement}\nOn {}",
            crate::input::printable(&format!("{hardware:?}"))
        ))
        .map(|()| Verdict::Fine)
    }
}

/// Fit a device file to a real device, or to a folder of measurements
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim calibrate -o my-gpu.ron\n  cmdsim calibrate --from measurements/ -o my-gpu.ron"
)]
pub(super) struct Calibrate {
    /// The device file to write (.ron)
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Fit to the NAME.ron and NAME.csv in this folder, and touch no hardware
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["backend", "hardware"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

impl Calibrate {
    pub fn execute(self) -> Result<Verdict, Error> {
        let output = Output::new(&self.output, &[Format::Ron], &[])?;
        let bar = terminal::progress(1, "step {pos} of {len}");
        let progress = move |done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let calibration = match &self.from {
            Some(folder) => Calibration::from_folder(folder, progress),
            None => Calibration::measure(&self.choice.find()?, progress),
        }?;
        output.write(|out| out.write_all(calibration.to_ron().as_bytes()))?;
        terminal::print(calibration).map(|()| Verdict::Fine)
    }
}
