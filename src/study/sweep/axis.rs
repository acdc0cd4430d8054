//! One thing that a sweep varies.

use cmdsim_models::spec::FIELDS;
use cmdsim_models::unknown;

use super::results::is_reserved;
use crate::device::Device;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::whatif::WhatIf;

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub column: String,
    pub values: Vec<String>,
    target: Target,
}

#[derive(Clone, Debug)]
enum Target {
    Param(String),
    /// Each loaded once, so that a file which changes meanwhile cannot mix two devices in one sweep.
    Device(Vec<Device>),
    Field(String),
    Scale(String),
    ScaleHost,
    DropSyncs,
    Overlap(String),
}

/// What one value of each axis does to the scenario.
#[derive(Default)]
pub(super) struct Changes {
    params: Vec<(String, String)>,
    device: Option<Device>,
    fields: Vec<(String, String)>,
    what_ifs: Vec<WhatIf>,
}

impl Axis {
    pub fn new(key: &str, values: Vec<String>, scenario: &Scenario) -> Result<Self, Error> {
        let params = &scenario.program.declared_params;
        let fields = FIELDS.iter().map(|field| field.key);
        let target = match (key.replace('_', "-").as_str(), key.split_once(':')) {
            _ if params.iter().any(|param| param == key) => Target::Param(key.to_owned()),
            _ if fields.clone().any(|field| field == key) => Target::Field(key.to_owned()),
            ("device", _) => {
                Target::Device(values.iter().map(Device::load).collect::<Result<_, _>>()?)
            }
            ("scale-host", _) => Target::ScaleHost,
            ("drop-syncs", _) => Target::DropSyncs,
            (_, Some(("scale", pattern))) => Target::Scale(pattern.to_owned()),
            (_, Some(("overlap", pattern))) => Target::Overlap(pattern.to_owned()),
            _ => {
                let others =
                    ["device", "seed", "scale-host", "scale:REGEX", "drop-syncs", "overlap:REGEX"];
                let known = params.iter().map(String::as_str).chain(others).chain(fields);
                return Err(Error::input(unknown("parameter or field to vary", key, known)));
            }
        };
        let clashes = matches!(target, Target::Param(_)) && is_reserved(key);
        Ok(Self {
            column: if clashes { format!("param.{key}") } else { key.to_owned() },
            values,
            target,
        })
    }

    pub fn choose(&self, position: usize, changes: &mut Changes) -> Result<(), Error> {
        let value = &self.values[position];
        let factor = || {
            value.parse().map_err(|_| Error::input(format!("a factor is a number, not {value:?}")))
        };
        let is_on = || {
            value
                .parse::<bool>()
                .map_err(|_| Error::input(format!("this needs true or false, not {value:?}")))
        };
        match &self.target {
            Target::Param(name) => changes.params.push((name.clone(), value.clone())),
            Target::Device(devices) => changes.device = Some(devices[position].clone()),
            Target::Field(key) => changes.fields.push((key.clone(), value.clone())),
            Target::Scale(pattern) => changes.what_ifs.push(WhatIf::scale(pattern, factor()?)?),
            Target::ScaleHost => changes.what_ifs.push(WhatIf::scale_host(factor()?)?),
            Target::DropSyncs => changes.what_ifs.extend(is_on()?.then(WhatIf::drop_syncs)),
            Target::Overlap(pattern) => {
                changes.what_ifs.extend(is_on()?.then_some(WhatIf::overlap(pattern)?))
            }
        }
        Ok(())
    }
}

impl Changes {
    pub fn apply(self, original: &Scenario) -> Result<Scenario, Error> {
        let mut scenario = original.with_params(&self.params)?;
        if let Some(device) = self.device {
            scenario = scenario.with_device(device.changed_like(original.device())?);
        }
        for (key, value) in &self.fields {
            scenario = scenario.with_device_field(key, value)?;
        }
        scenario.with_what_ifs(&self.what_ifs)
    }
}
