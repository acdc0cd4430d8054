//! One thing that a sweep varies.

use cmdsim_models::spec::FIELDS;
use cmdsim_models::unknown;

use super::results::is_reserved;
use crate::device::Device;
use crate::input::Error;
use crate::scenario::Scenario;
use crate::whatif::WhatIf;
use MakeWhatIf::{Scaled, Switched};

/// The column of a sweep over several files.
pub(super) const FILES: &str = "scenario";

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub column: String,
    pub values: Vec<String>,
    target: Varied,
}

/// Its debug form goes into the sweep's fingerprint, so function pointers are skipped.
#[derive(Clone, derive_more::Debug)]
enum Varied {
    Param(String),
    /// Each loaded once, so that a file which changes meanwhile cannot mix two devices in one sweep.
    Device(Vec<Device>),
    Scenario(#[debug(skip)] Vec<Scenario>),
    Field(String),
    /// With its pattern, which is empty if it takes none. The axis's column tells which what-if it is.
    WhatIf(#[debug(skip)] MakeWhatIf, String),
    /// A what-if on these ranks only.
    Confined(Box<Varied>, Vec<u32>),
}

/// Makes a what-if from its pattern.
#[derive(Clone, Copy)]
enum MakeWhatIf {
    /// The axis's values are its factors.
    Scaled(fn(&str, f64) -> Result<WhatIf, Error>),
    /// The axis's values turn it on and off.
    Switched(fn(&str) -> Result<WhatIf, Error>),
}

const WHAT_IFS: [(&str, MakeWhatIf); 12] = [
    ("scale-host", Scaled(|_, factor| WhatIf::scale_host(factor))),
    ("scale-network", Scaled(|_, factor| WhatIf::scale_network(factor))),
    ("median-ranks", Switched(|_| Ok(WhatIf::median_ranks()))),
    ("scale:REGEX", Scaled(WhatIf::scale)),
    ("drop-syncs", Switched(|_| Ok(WhatIf::drop_syncs()))),
    ("overlap:REGEX", Switched(WhatIf::overlap)),
    ("scale-work:REGEX", Scaled(WhatIf::scale_work)),
    ("drop-sync:REGEX", Switched(WhatIf::drop_sync)),
    ("remove:REGEX", Switched(WhatIf::remove)),
    ("fuse:REGEX", Switched(WhatIf::fuse)),
    ("graph:REGEX", Switched(WhatIf::graph)),
    ("pin", Switched(|_| Ok(WhatIf::pin()))),
];

/// The what-if of a key such as `scale:gemm`, and its pattern.
fn what_if_of(key: &str) -> Option<(MakeWhatIf, &str)> {
    let (name, suffix, pattern) =
        key.split_once(':').map_or((key, "", ""), |(name, pattern)| (name, ":REGEX", pattern));
    let wanted = name.replace('_', "-") + suffix;
    WHAT_IFS.iter().find(|(known, _)| *known == wanted).map(|&(_, make)| (make, pattern))
}

/// What a key that takes a factor stands for.
pub(super) fn scaled(key: &str, factor: f64) -> Option<WhatIf> {
    let (Scaled(make), pattern) = what_if_of(key)? else { return None };
    make(pattern, factor).ok()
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
    what_if_of(key).is_some()
}

impl Axis {
    pub fn of_files(names: Vec<String>, scenarios: Vec<Scenario>) -> Self {
        Self { column: FILES.to_owned(), values: names, target: Varied::Scenario(scenarios) }
    }

    pub fn new(key: &str, values: Vec<String>, scenario: &Scenario) -> Result<Self, Error> {
        let params = &scenario.program.declared_params;
        let fields = FIELDS.iter().map(|field| field.key);
        let target = match (key, what_if_of(key)) {
            _ if params.iter().any(|param| param == key) => Varied::Param(key.to_owned()),
            _ if fields.clone().any(|field| field == key) => Varied::Field(key.to_owned()),
            ("device", _) => {
                Varied::Device(values.iter().map(Device::load).collect::<Result<_, _>>()?)
            }
            (_, Some((make, pattern))) => Varied::WhatIf(make, pattern.to_owned()),
            _ => {
                let others = ["device", "seed"].into_iter().chain(WHAT_IFS.map(|(key, _)| key));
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

    /// Confines a what-if to these ranks. An empty list means all of them.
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
            Varied::Param(name) => changes.params.push((name.clone(), value.clone())),
            Varied::Device(devices) => changes.device = Some(devices[position].clone()),
            Varied::Scenario(scenarios) => changes.scenario = Some(scenarios[position].clone()),
            Varied::Field(key) => changes.fields.push((key.clone(), value.clone())),
            Varied::WhatIf(Scaled(make), pattern) => {
                changes.what_ifs.push(make(pattern, factor()?)?)
            }
            Varied::WhatIf(Switched(make), pattern) => {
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
