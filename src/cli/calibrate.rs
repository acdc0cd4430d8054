//! `cmdsim calibrate`.

use std::path::PathBuf;

use super::hardware::HardwareChoice;
use super::{Verdict, terminal};
use crate::input::Error;
use crate::request::{Format, Output};
use crate::study::calibrate::Calibration;

/// Fit a device file to a real device, to a folder of measurements, or to nccl-tests
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdsim calibrate -o my-gpu.ron\n  cmdsim calibrate --from measurements/ -o my-gpu.ron\n  cmdsim calibrate --from all_reduce.log --from all_gather.log -o my-node.ron"
)]
pub(super) struct CalibrateArgs {
    /// The device file to write (.ron)
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Fit to the NAME.ron and NAME.csv in this folder, or to logs of nccl-tests, and touch no hardware; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["backend", "platform", "gpu"])]
    from: Vec<PathBuf>,
    #[command(flatten)]
    choice: HardwareChoice,
}

impl CalibrateArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        // A scenario of the folder is an input if it has a measurement.
        let mut twins =
            self.from.iter().filter_map(|folder| Some(folder.join(self.output.file_name()?)));
        let twin = twins.find(|scenario| {
            ["csv", "csv.gz"].iter().any(|ending| scenario.with_extension(ending).exists())
        });
        let output = Output::new(&self.output, &[Format::Ron], twin.as_deref().as_slice())?;
        let bar = terminal::progress(1, "step {pos} of {len}");
        let progress = move |done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let calibration = match &self.from[..] {
            [] => Calibration::measure(&self.choice.find()?, progress),
            folders => Calibration::from_folders(folders, progress),
        }?;
        output.write(&terminal::notice, |out| out.write_all(calibration.to_ron().as_bytes()))?;
        terminal::print(calibration).map(|()| Verdict::Fine)
    }
}
