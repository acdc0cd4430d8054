//! Choosing a real device.

use crate::backends::{Backend, DeviceType, Hardware};
use crate::input::{Error, ErrorKind};

pub(super) const BACKENDS: [Backend; 2] = [Backend::Cuda, Backend::OpenCl];

#[derive(Clone, Debug, clap::Args)]
pub(super) struct HardwareChoice {
    /// cuda or opencl; by default the first that has such a device
    #[arg(long, value_parser = backend)]
    backend: Option<Backend>,
    /// An OpenCL platform, by part of its name, and after a hyphen part of its version
    #[arg(long, value_name = "NAME[-VERSION]")]
    platform: Option<String>,
    /// A device: its number, part of its name, or gpu, cpu or accelerator; `cmdsim devices` lists them
    #[arg(long, value_name = "DEVICE", default_value = "0")]
    gpu: String,
}

fn backend(name: &str) -> Result<Backend, &'static str> {
    BACKENDS
        .into_iter()
        .find(|backend| backend.to_string().eq_ignore_ascii_case(name))
        .ok_or("choose cuda or opencl")
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.trim().to_lowercase())
}

fn listed(mut names: Vec<String>) -> String {
    names.sort();
    names.dedup();
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// Those that `title` calls just `wanted`, or else all that `fits`, if they are of one title.
fn narrow(
    devices: Vec<Hardware>,
    wanted: &str,
    title: impl Fn(&Hardware) -> String,
    fits: impl Fn(&Hardware) -> bool,
) -> Result<Vec<Hardware>, Error> {
    let (exact, others): (Vec<_>, Vec<_>) =
        devices.into_iter().partition(|device| title(device).eq_ignore_ascii_case(wanted));
    let found = if exact.is_empty() { others.into_iter().filter(fits).collect() } else { exact };
    if found.iter().any(|device| title(device) != title(&found[0])) {
        let titles = listed(found.iter().map(title).collect());
        return Err(Error::input(format!(
            "{wanted:?} could be any of {titles}; give more of the name"
        )));
    }
    Ok(found)
}

impl HardwareChoice {
    pub fn find(&self) -> Result<Hardware, Error> {
        if self.platform.is_some() && self.backend == Some(Backend::Cuda) {
            return Err(Error::input(
                "only OpenCL has platforms; leave out --platform or --backend cuda",
            ));
        }
        let chosen = self.platform.as_ref().map(|_| Backend::OpenCl).or(self.backend);
        let (mut missing, mut seen) = (Vec::new(), Vec::new());
        for backend in
            BACKENDS.into_iter().filter(|&backend| chosen.is_none_or(|chosen| chosen == backend))
        {
            let found = match Hardware::find(backend) {
                Ok(found) => self.on_platform(found)?,
                Err(error) => {
                    missing.extend_from_slice(error.diagnostics());
                    continue;
                }
            };
            seen.extend(found.iter().map(|device| device.name().to_owned()));
            if let Some(device) = self.pick(found, backend)? {
                return Ok(device);
            }
        }
        Err(match seen.is_empty() {
            true => Error::new(ErrorKind::Hardware, missing),
            false => {
                Error::input(format!("no device is {:?}; choose from {}", self.gpu, listed(seen)))
            }
        })
    }

    fn on_platform(&self, devices: Vec<Hardware>) -> Result<Vec<Hardware>, Error> {
        let Some(wanted) = &self.platform else { return Ok(devices) };
        let title = |device: &Hardware| device.gpu.platform().unwrap_or_default().to_string();
        let known = listed(devices.iter().map(title).collect());
        // A name and a version may have hyphens of their own.
        let fits = |device: &Hardware| {
            let platform = device.gpu.platform().unwrap_or_default();
            let mut halves = wanted
                .match_indices('-')
                .map(|(at, _)| (&wanted[..at], &wanted[at + 1..]))
                .chain([(&**wanted, "")]);
            // PoCL, for one, gives its usual name only in its version.
            halves.any(|(name, version)| {
                contains(&title(device), name) && contains(&platform.version, version)
            })
        };
        Some(narrow(devices, wanted, title, fits)?).filter(|found| !found.is_empty()).ok_or_else(
            || {
                Error::input(format!(
                    "no OpenCL platform with a device is {wanted:?}; choose from {known}"
                ))
            },
        )
    }

    fn pick(&self, devices: Vec<Hardware>, backend: Backend) -> Result<Option<Hardware>, Error> {
        let wanted = self.gpu.trim();
        let by_name = |devices| {
            narrow(
                devices,
                wanted,
                |device| device.name().to_owned(),
                |device| contains(device.name(), wanted),
            )
        };
        if let Ok(number) = wanted.parse::<usize>() {
            let within = if self.platform.is_some() {
                "that platform".to_owned()
            } else {
                backend.to_string()
            };
            let absent = format!("{within} has no device {number}; `cmdsim devices` lists them");
            return devices.into_iter().nth(number).map(Some).ok_or_else(|| Error::input(absent));
        }
        Ok(match wanted.parse::<DeviceType>() {
            Ok(kind) => devices.into_iter().find(|device| device.gpu.device_type() == kind),
            Err(_) => by_name(devices)?.into_iter().next(),
        })
    }
}
