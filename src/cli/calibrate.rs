//! `cmdsim calibrate`.

use std::path::PathBuf;

use super::hardware::HardwareChoice;
use super::output::{Format, Output};
use super::{Verdict, terminal};
use crate::input::Error;
use crate::study::calibrate::Calibration;

/// Fit a device file to a real device, or to a folder of measurements
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim calibrate -o my-gpu.ron\n  cmdsim calibrate --from measurements/ -o my-gpu.ron"
)]
pub(super) struct CalibrateArgs {
    /// The device file to write (.ron)
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Fit to the NAME.ron and NAME.csv in this folder, and touch no hardware
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["backend", "gpu"])]
    from: Option<PathBuf>,
    #[command(flatten)]
    choice: HardwareChoice,
}

impl CalibrateArgs {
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
