//! One thing that a sweep varies.

use cmdsim_models::spec::FIELDS;
use cmdsim_models::unknown;

use super::results::is_reserved;
use crate::device::Device;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::whatif::WhatIf;

/// The column of a sweep over several files.
pub(super) const FILES: &str = "scenario";

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub column: String,
    pub values: Vec<String>,
    target: Varied,
}

/// Its debug form goes into the sweep's fingerprint, which no address may.
#[derive(Clone, derive_more::Debug)]
enum Varied {
    Param(String),
    /// Each loaded once, so that a file which changes meanwhile cannot mix two devices in one sweep.
    Device(Vec<Device>),
    Scenario(#[debug(skip)] Vec<Scenario>),
    Field(String),
    ScaleHost,
    ScaleNetwork,
    DropSyncs,
    Pin,
    Scaled(#[debug(skip)] Scaling, String),
    Switched(#[debug(skip)] MakeWhatIf, String),
    MedianRanks,
    /// A what-if on these ranks only.
    Confined(Box<Varied>, Vec<u32>),
}

type Scaling = fn(&str, f64) -> Result<WhatIf, Error>;
type MakeWhatIf = fn(&str) -> Result<WhatIf, Error>;

/// The what-if of a key such as `scale:gemm`.
fn with_pattern(key: &str) -> Option<Varied> {
    let (name, pattern) = key.split_once(':')?;
    Some(match name.replace('_', "-").as_str() {
        "scale" => Varied::Scaled(WhatIf::scale, pattern.to_owned()),
        "scale-work" => Varied::Scaled(WhatIf::scale_work, pattern.to_owned()),
        "overlap" => Varied::Switched(WhatIf::overlap, pattern.to_owned()),
        "drop-sync" => Varied::Switched(WhatIf::drop_sync, pattern.to_owned()),
        "remove" => Varied::Switched(WhatIf::remove, pattern.to_owned()),
        "fuse" => Varied::Switched(WhatIf::fuse, pattern.to_owned()),
        "graph" => Varied::Switched(WhatIf::graph, pattern.to_owned()),
        _ => return None,
    })
}

/// What a key that takes a factor stands for.
pub(super) fn scaled(key: &str, factor: f64) -> Result<WhatIf, Error> {
    match with_pattern(key) {
        Some(Varied::Scaled(make, pattern)) => make(&pattern, factor),
        _ if key.ends_with("network") => WhatIf::scale_network(factor),
        _ => WhatIf::scale_host(factor),
    }
}

/// What one value of each axis does to the scenario.
#[derive(Default)]
pub(super) struct Changes {
    scenario: Option<Scenario>,
    params: Vec<(String, String)>,
    device: Option<Device>,
    fields: Vec<(String, String)>,
    what_ifs: Vec<WhatIf>,
}

/// Whether a key names a what-if.
pub(crate) fn is_what_if(key: &str) -> bool {
    with_pattern(key).is_some()
        || ["scale-host", "scale-network", "median-ranks", "drop-syncs", "pin"]
            .contains(&key.replace('_', "-").as_str())
}

impl Axis {
    pub fn of_files(names: Vec<String>, scenarios: Vec<Scenario>) -> Self {
        Self { column: FILES.to_owned(), values: names, target: Varied::Scenario(scenarios) }
    }

    pub fn new(key: &str, values: Vec<String>, scenario: &Scenario) -> Result<Self, Error> {
        let params = &scenario.program.declared_params;
        let fields = FIELDS.iter().map(|field| field.key);
        let target = match (key.replace('_', "-").as_str(), with_pattern(key)) {
            _ if params.iter().any(|param| param == key) => Varied::Param(key.to_owned()),
            _ if fields.clone().any(|field| field == key) => Varied::Field(key.to_owned()),
            ("device", _) => {
                Varied::Device(values.iter().map(Device::load).collect::<Result<_, _>>()?)
            }
            ("scale-host", _) => Varied::ScaleHost,
            ("scale-network", _) => Varied::ScaleNetwork,
            ("drop-syncs", _) => Varied::DropSyncs,
            ("median-ranks", _) => Varied::MedianRanks,
            ("pin", _) => Varied::Pin,
            (_, Some(what_if)) => what_if,
            _ => {
                let others = [
                    "device",
                    "seed",
                    "scale-host",
                    "scale-network",
                    "median-ranks",
                    "scale:REGEX",
                    "drop-syncs",
                    "overlap:REGEX",
                    "scale-work:REGEX",
                    "drop-sync:REGEX",
                    "remove:REGEX",
                    "fuse:REGEX",
                    "graph:REGEX",
                    "pin",
                ];
                let known = params.iter().map(String::as_str).chain(others).chain(fields);
                return Err(Error::input(unknown("parameter or field to vary", key, known)));
            }
        };
        let clashes = matches!(target, Varied::Param(_)) && is_reserved(key);
        Ok(Self {
            column: if clashes { format!("param.{key}") } else { key.to_owned() },
            values,
            target,
        })
    }

    /// No ranks stand for all.
    pub fn on_ranks(self, ranks: &[u32]) -> Self {
        match is_what_if(&self.column) && !ranks.is_empty() {
            true => Self { target: Varied::Confined(self.target.into(), ranks.to_vec()), ..self },
            false => self,
        }
    }

    pub fn choose(&self, position: usize, changes: &mut Changes) -> Result<(), Error> {
        self.choose_for(&self.target, position, changes)
    }

    fn choose_for(
        &self,
        target: &Varied,
        position: usize,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        let value = &self.values[position];
        let factor = || {
            value.parse().map_err(|_| Error::input(format!("a factor is a number, not {value:?}")))
        };
        let is_on = || {
            value
                .parse::<bool>()
                .map_err(|_| Error::input(format!("this needs true or false, not {value:?}")))
        };
        match target {
            Varied::Confined(target, ranks) => {
                let before = changes.what_ifs.len();
                self.choose_for(target, position, changes)?;
                for own in &mut changes.what_ifs[before..] {
                    *own = own.clone().on_ranks(ranks.iter().copied());
                }
            }
            Varied::MedianRanks => changes.what_ifs.extend(is_on()?.then(WhatIf::median_ranks)),
            Varied::Param(name) => changes.params.push((name.clone(), value.clone())),
            Varied::Device(devices) => changes.device = Some(devices[position].clone()),
            Varied::Scenario(scenarios) => changes.scenario = Some(scenarios[position].clone()),
            Varied::Field(key) => changes.fields.push((key.clone(), value.clone())),
            Varied::Scaled(make, pattern) => changes.what_ifs.push(make(pattern, factor()?)?),
            Varied::ScaleHost => changes.what_ifs.push(WhatIf::scale_host(factor()?)?),
            Varied::ScaleNetwork => changes.what_ifs.push(WhatIf::scale_network(factor()?)?),
            Varied::DropSyncs => changes.what_ifs.extend(is_on()?.then(WhatIf::drop_syncs)),
            Varied::Pin => changes.what_ifs.extend(is_on()?.then(WhatIf::pin)),
            Varied::Switched(make, pattern) => {
                changes.what_ifs.extend(is_on()?.then_some(make(pattern)?))
            }
        }
        Ok(())
    }
}

impl Changes {
    pub fn apply(self, original: &Scenario) -> Result<Scenario, Error> {
        let original = self.scenario.as_ref().unwrap_or(original);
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
