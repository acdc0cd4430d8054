//! From a file and the options that every command shares to a scenario that is ready to run.

use std::path::Path;
use std::sync::Arc;

use cmdsim_sim::Duration;

use super::output::time;
use crate::device::Device;
use crate::input::{Error, Source, Stream};
use crate::scenario::{Choices, Scenario};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Simulation")]
pub(super) struct Options {
    /// A preset or a device file, in place of the scenario's
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// Change one field of the device, such as policy=edf or counter.bits=32
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// Give one of the scenario's `params` another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub param: Vec<(String, String)>,
    /// The seed of all draws, in place of the scenario's
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop at this virtual time, such as 20ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    pub until: Option<Duration>,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub(super) fn open(path: &Path) -> Result<Stream, Error> {
    if path == Path::new("-") {
        Stream::new("stdin".to_owned(), std::io::stdin(), 0)
    } else {
        Stream::open(path)
    }
}

impl Options {
    pub fn load(&self, path: &Path) -> Result<Scenario, Error> {
        self.compile(open(path)?.into_source()?)
    }

    pub fn compile(&self, source: Source) -> Result<Scenario, Error> {
        let device = self.device.as_ref().map(Device::load).transpose()?;
        let choices = Choices { params: self.param.clone(), device, seed: self.seed };
        let scenario = Scenario::compile(&Arc::new(source), choices)?;
        let mut device = scenario.device().clone();
        for (key, value) in &self.set {
            device
                .set(key, value)
                .map_err(|error| error.within(&format!("--set {key}={value}")))?;
        }
        let scenario = scenario.with_device(device);
        Ok(self.until.map_or_else(|| scenario.clone(), |until| scenario.with_time_limit(until)))
    }
}
