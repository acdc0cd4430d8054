//! `cmdsim devices`.

use cmdsim_models::spec::{PRESETS, Preset};

use super::hardware::BACKENDS;
use super::{Verdict, terminal};
use crate::backends::{Backend, Hardware, platforms};
use crate::device::Device;
use crate::input::{Error, count, printable};
use crate::report::table;
use crate::request::pair;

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
    _ = table(&mut text, "ll", &BACKENDS.into_iter().flat_map(hardware).collect::<Vec<_>>());
    let rows = platforms().into_iter().map(|(platform, devices)| {
        let devices =
            devices.map_or_else(|error| cause(&error), |devices| count(devices, "device"));
        vec![
            printable(&platform.name).into_owned(),
            devices,
            printable(&platform.version).into_owned(),
        ]
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        text += "\nOpenCL platforms and their versions, for --platform\n";
        _ = table(&mut text, "lll", &rows);
    }
    text
}

fn cause(error: &Error) -> String {
    printable(error.first_message()).into_owned()
}

fn hardware(backend: Backend) -> Vec<Vec<String>> {
    let mut numbers = 0..;
    let row = |device: Result<Hardware, Error>| match device {
        Ok(device) => {
            let (kind, units) = (device.gpu.device_type(), count(device.spec.units.count, "unit"));
            let platform = device.gpu.platform().map(|platform| format!(", on {}", platform.name));
            let facts =
                format!("{}: {kind}, {units}{}", device.name(), platform.unwrap_or_default());
            vec![
                format!("{backend} {}", numbers.next().unwrap_or(0)),
                printable(&facts).into_owned(),
            ]
        }
        Err(error) => vec![backend.to_string(), format!("unusable: {}", cause(&error))],
    };
    match Hardware::survey(backend) {
        Ok(devices) => devices.into_iter().map(row).collect(),
        Err(error) => vec![vec![backend.to_string(), format!("none: {}", cause(&error))]],
    }
}
