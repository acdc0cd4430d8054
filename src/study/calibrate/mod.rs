//! Fitting a device model to measurements, and testing it on others.

mod cuda_probes;
mod nccl_tests;
mod network;
mod observe;
mod probes;
mod search;
mod sharing_probes;
#[cfg(test)]
mod simulated;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use cmdsim_models::spec::{Spec, Units};

use self::nccl_tests::NcclTests;
use self::network::NetworkFit;
use super::accuracy::{Accuracy, Measured, has_measurements, read_folder};
use crate::backends::measure::measure;
use crate::backends::{Gpu, Hardware};
use crate::device::Device;
use crate::input::{Error, count, printable};
use crate::scenario::Scenario;

const RUNS: usize = 15;
/// Of a folder, every so many measurements are kept from the fit, to test it on.
const HOLD_OUT_EVERY: usize = 4;
const GEOMETRY: [&str; 8] = [
    "units.count",
    "units.threads",
    "units.warp",
    "units.groups",
    "units.registers",
    "units.local_memory",
    "units.reserve",
    "units.splits",
];

/// A fitted device, and how well it predicts scenarios that it was not fitted to.
///
/// ```no_run
/// use cmdsim::hardware::{Backend, Calibration, Hardware};
///
/// let calibration = Calibration::measure(&Hardware::find(Backend::Cuda)?[0], |_, _| {})?;
/// std::fs::write("my-gpu.ron", calibration.to_ron())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Calibration {
    device: Device,
    /// Where each field's value came from; the rest are assumed.
    sources: BTreeMap<&'static str, String>,
    origin: String,
    held_out: Option<Accuracy>,
    network: Option<NetworkFit>,
}

/// Those to fit to, and those to test the fit on.
fn hold_out<T>(all: impl IntoIterator<Item = T>) -> (Vec<T>, Vec<T>) {
    let mut positions = 1..;
    all.into_iter().partition(|_| positions.next().is_some_and(|own| own % HOLD_OUT_EVERY != 0))
}

impl Calibration {
    /// Queries a real device, runs probes on it and fits. `progress` is told steps done and in all.
    pub fn measure(hardware: &Hardware, progress: impl FnMut(usize, usize)) -> Result<Self, Error> {
        Self::probe(&*hardware.gpu, &hardware.to_string(), RUNS, progress)
    }

    fn probe(
        gpu: &dyn Gpu,
        what: &str,
        runs: usize,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Self, Error> {
        let spec = gpu.describe()?;
        let (mut probes, mut trials) = (probes::probes(&spec.units)?, probes::trials(&spec.units)?);
        if gpu.has_cuda_features() {
            probes.extend(cuda_probes::probes(&spec.units)?);
            trials.extend(cuda_probes::trials(&spec.units)?);
        }
        if gpu.has_contexts() {
            probes.extend(sharing_probes::probes(&spec.units)?);
            trials.extend(sharing_probes::context_trials(&spec.units)?);
        }
        if let Some(step) = gpu.partition_step() {
            trials.extend(sharing_probes::partition_trials(&spec.units, step)?);
        }
        // A partition may lie beyond the units of the device that a scenario has by default.
        let described = Device::from_spec(spec.clone());
        trials
            .iter_mut()
            .filter(|own| !own.program.partitions.is_empty())
            .for_each(|own| *own = own.with_device(described.clone()));
        let total = probes.len() + trials.len();
        let measured = probes.iter().chain(&trials).enumerate().map(|(done, scenario)| {
            progress(done, total + search::STEPS.len());
            Ok(Measured {
                scenario: scenario.clone(),
                timeline: measure(gpu, scenario, runs)?.timeline().clone(),
            })
        });
        let measured = measured.collect::<Result<Vec<_>, Error>>()?;
        let (fitted, held_out) = measured.split_at(probes.len());
        let origin = format!("{what}, fitted to {}", count(fitted.len(), "probe"));
        let fit =
            Fit { spec, geometry: "reported by the driver", guessed: gpu.guessed_fields(), origin };
        fit.run(fitted, held_out, |round| progress(total + round, total + search::STEPS.len()))
    }

    /// Fits to each `NAME.ron` with its measured `NAME.csv`, but for every fourth, which tests the fit.
    ///
    /// The compute units are taken from the scenarios' device, and nothing else is. The links between GPUs are fitted
    /// to what nccl-tests printed, if the folder holds such logs or the path is that of one.
    pub fn from_folder(
        folder: impl AsRef<Path>,
        progress: impl FnMut(usize, usize),
    ) -> Result<Self, Error> {
        Self::from_folders(&[folder], progress)
    }

    pub(crate) fn from_folders(
        paths: &[impl AsRef<Path>],
        progress: impl FnMut(usize, usize),
    ) -> Result<Self, Error> {
        let (mut tests, mut folders, mut has_logs) = (NcclTests::default(), Vec::new(), false);
        for path in paths.iter().map(AsRef::as_ref) {
            let is_log = tests.add(path)?;
            if !is_log || path.is_dir() && has_measurements(path)? {
                folders.push(path);
            }
            has_logs |= is_log;
        }
        let mut calibration = match &folders[..] {
            [] => Self::assumed(tests.gpu.as_deref().unwrap_or_default())?,
            folders => Self::from_scenarios(folders, progress)?,
        };
        if has_logs {
            let fit = NetworkFit::run(&mut calibration.device.spec, tests)?;
            let sources = fit.informed.iter().map(|&key| (key, "fitted to nccl-tests".to_owned()));
            calibration.sources.extend(sources);
            calibration.network = Some(fit);
        }
        Ok(calibration)
    }

    /// The preset that a GPU's name mentions, or else the ideal device.
    fn assumed(gpu: &str) -> Result<Self, Error> {
        let words = gpu.to_lowercase();
        let is_named = |preset: &&str| words.split([' ', '-']).any(|word| word == *preset);
        let preset = Device::presets().find(is_named).unwrap_or("ideal");
        Ok(Self {
            device: Device::from_spec(Device::load(preset)?.spec),
            sources: BTreeMap::new(),
            origin: format!(
                "{gpu}, with all that the logs do not tell as in the `{preset}` preset"
            ),
            held_out: None,
            network: None,
        })
    }

    fn from_scenarios(
        folders: &[&Path],
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Self, Error> {
        let (mut fitted, mut held_out) = (Vec::new(), Vec::new());
        for folder in folders {
            let (own, kept) = hold_out(read_folder(folder, &[], |path| Scenario::load(path))?);
            fitted.extend(own);
            held_out.extend(kept);
        }
        if held_out.is_empty() {
            return Err(Error::input(format!(
                "a fit needs at least {HOLD_OUT_EVERY} measured scenarios in one folder, and there are {}",
                fitted.len()
            )));
        }
        let (named, ideal) = (&fitted[0].scenario.device().spec, Spec::default());
        let Units { turnaround, staggered, crowd, crowd_delay, .. } = ideal.units;
        let spec = Spec {
            name: named.name.clone(),
            units: Units { turnaround, staggered, crowd, crowd_delay, ..named.units },
            ..ideal
        };
        let mut origin =
            format!("{}, fitted to {}", spec.name, count(fitted.len(), "measured scenario"));
        let is_long = |own: &&Measured| own.scenario.program.size.commands > search::MOST_COMMANDS;
        if let long @ 1.. = fitted.iter().filter(is_long).count() {
            let most = count(search::MOST_COMMANDS, "command");
            origin +=
                &format!(", of which {long} with over {most} gave only call costs and latencies");
        }
        Fit { spec, geometry: "as published for the scenarios' device", guessed: &[], origin }.run(
            &fitted,
            &held_out,
            |round| progress(round, search::STEPS.len()),
        )
    }

    /// The fitted device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The mean makespan error on the scenarios held out, as a fraction. With only nccl-tests, that on their sizes.
    pub fn held_out_error(&self) -> f64 {
        let scenarios = self.held_out.as_ref().map(|own| own.all.mean_makespan_error_pct / 100.0);
        scenarios.or(self.network.as_ref().map(|own| own.mean_error)).unwrap_or_default()
    }

    /// A device file that says where each number came from.
    pub fn to_ron(&self) -> String {
        let heading: String = self.to_string().lines().map(|line| format!("// {line}\n")).collect();
        heading
            + &self.device.spec.to_ron(|field| {
                self.sources.get(field.key).cloned().unwrap_or_else(|| "assumed".to_owned())
            })
    }
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", printable(&self.origin))?;
        if let Some(Accuracy { all, scenarios, .. }) = &self.held_out {
            write!(
                f,
                "\nOn {} that it was not fitted to: makespan error {:.2}% (worst {:.2}%), end error {:.2}%.",
                count(scenarios.len(), "scenario"),
                all.mean_makespan_error_pct,
                all.max_makespan_error_pct,
                all.mean_end_error_pct
            )?;
        }
        self.network.iter().try_for_each(|fit| write!(f, "\n{fit}"))
    }
}

struct Fit {
    spec: Spec,
    /// Where the units' limits come from.
    geometry: &'static str,
    guessed: &'static [&'static str],
    origin: String,
}

impl Fit {
    fn run(
        self,
        fitted: &[Measured],
        held_out: &[Measured],
        mut progress: impl FnMut(usize),
    ) -> Result<Calibration, Error> {
        let is_reported = |key: &&str| self.guessed.is_empty() || *key == "units.count";
        let mut sources: BTreeMap<_, _> = GEOMETRY
            .into_iter()
            .chain(["name"])
            .filter(is_reported)
            .map(|key| (key, self.geometry.to_owned()))
            .collect();
        let (mut device, mut samples) = (Device::from_spec(self.spec), observe::Samples::default());
        let has_plain = fitted.iter().any(|own| search::is_plain(&own.scenario.program));
        for own in fitted.iter().filter(|own| !own.timeline.is_device_only) {
            samples.add(own, !has_plain || search::is_plain(&own.scenario.program))?;
        }
        for (key, value, samples) in samples.figures() {
            device.set(key, &value)?;
            sources.insert(key, format!("measured, from {}", count(samples, "sample")));
        }
        let mut search = search::Search::new(device, fitted, self.guessed);
        for (round, step) in search::STEPS.into_iter().enumerate() {
            progress(round);
            search.round(step);
        }
        let (device, informed) = search.finish();
        sources
            .extend(informed.into_iter().map(|key| (key, "fitted to the measurements".to_owned())));
        let device = Device::from_spec(device.spec);
        let scores = held_out
            .iter()
            .map(|measured| measured.score(&measured.scenario.with_device(device.clone())));
        Ok(Calibration {
            held_out: Some(Accuracy::new(scores.collect::<Result<_, _>>()?)),
            network: None,
            device,
            sources,
            origin: self.origin,
        })
    }
}
