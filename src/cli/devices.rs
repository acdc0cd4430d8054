//! `cmdsim devices`.

use cmdsim_models::spec::{PRESETS, Preset};

use super::hardware::BACKENDS;
use super::load::pair;
use super::{Verdict, terminal};
use crate::analysis::report::table;
use crate::backends::Hardware;
use crate::device::Device;
use crate::input::{Error, count, printable};

/// List the device presets and the hardware found, or print one device as RON
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cmdsim devices\n  cmdsim devices h100 --all > my-gpu.ron")]
pub(super) struct DevicesArgs {
    /// A preset, printed with the source of each number, or a device file
    name: Option<String>,
    /// Print every field, with what it means
    #[arg(long, requires = "name")]
    all: bool,
    /// Change one field first
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair, requires = "name")]
    set: Vec<(String, String)>,
}

impl DevicesArgs {
    pub fn execute(self) -> Result<Verdict, Error> {
        let text = match &self.name {
            None => list(),
            Some(name) => match Preset::named(name).filter(|_| !self.all && self.set.is_empty()) {
                Some(preset) => preset.text.to_owned(),
                None => {
                    let mut device = Device::load(name)?;
                    self.set
                        .iter()
                        .try_for_each(|(key, value)| device.set(key, value).map(drop))?;
                    device.to_ron()
                }
            },
        };
        terminal::print(text).map(|()| Verdict::Fine)
    }
}

fn list() -> String {
    let mut text = "Presets\n".to_owned();
    let rows: Vec<_> = PRESETS
        .iter()
        .map(|preset| vec![preset.name.to_owned(), preset.summary.to_owned()])
        .collect();
    _ = table(&mut text, "ll", &rows);
    text += "\nHardware, for measure and calibrate\n";
    let rows = BACKENDS.into_iter().flat_map(|backend| match Hardware::find(backend) {
        Ok(found) => (0..)
            .zip(found)
            .map(|(number, gpu)| {
                vec![
                    format!("{backend} {number}"),
                    format!("{}, {}", printable(gpu.name()), count(gpu.spec.units.count, "unit")),
                ]
            })
            .collect(),
        Err(error) => {
            vec![vec![backend.to_string(), format!("none: {}", error.diagnostics()[0].message())]]
        }
    });
    _ = table(&mut text, "ll", &rows.collect::<Vec<_>>());
    text
}
