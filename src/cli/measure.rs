//! `cmdsim measure`.

use std::path::PathBuf;

use super::hardware::HardwareChoice;
use super::load::open;
use super::{Verdict, terminal};
use crate::backends::calls::CallList;
use crate::input::{Content, Error, printable};
use crate::request::{Format, Output, RunSettings};

/// Run a scenario on a real device, and write the times that `compare` reads
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  cmdsim measure blur.ron -o measured.csv && cmdsim compare blur.ron measured.csv"
)]
pub(super) struct MeasureArgs {
    /// A scenario; - for standard input
    file: PathBuf,
    /// The table to write (.csv)
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// How many runs to take the median of, after warming up
    #[arg(long, value_name = "N", default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..=1000))]
    runs: u16,
    #[command(flatten)]
    choice: HardwareChoice,
    #[command(flatten)]
    settings: RunSettings,
}

impl MeasureArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let output = Output::new(&self.output, &[Format::Csv], &[&self.file])?;
        let stream = open(&self.file)?;
        if stream.content() != Content::Ron {
            return Err(Error::input(format!(
                "{} is not a scenario, and only a scenario can be measured",
                stream.name
            )));
        }
        let scenario = self.settings.compile(&stream.into_source()?.into())?;
        // What no device could run is refused even where there is none.
        CallList::new(&scenario)?.check_it_ends(&[])?;
        let hardware = self.choice.find()?;
        let measurement = hardware.measure(&scenario, self.runs.into())?;
        output.write(&terminal::notice, |out| measurement.write_csv(out))?;
        terminal::print(format!("{measurement}\nOn {}", printable(&hardware.to_string())))
            .map(|()| Verdict::Fine)
    }
}
