//! Device files in RON, and the presets.

use std::fmt;
use std::ops::Range;

use ron::error::SpannedError;
use ron::value::RawValue;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::{FIELDS, Spec};

/// A device that ships with cmdsim.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// The name to ask for.
    pub name: &'static str,
    /// What it is, in a line.
    pub summary: &'static str,
    /// Its device file, which says where each number comes from.
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal: $summary:literal,)*) => {
        /// Every preset.
        pub const PRESETS: &[Preset] = &[$(Preset {
            name: $name,
            summary: $summary,
            text: include_str!(concat!("../../presets/", $name, ".ron")),
        }),*];
    };
}

presets! {
    "ideal": "No overheads, for reasoning by hand: 16 units, 10 GB/s each way",
    "h100": "NVIDIA H100 80GB HBM3 under CUDA, fitted to measurements",
    "h200": "NVIDIA H200 under CUDA, as `calibrate` found it",
    "tx2": "NVIDIA Jetson TX2 as published, without overheads",
    "cm-gen9": "Intel Gen9 under the CM runtime: an in-flight window, a 12 MHz counter",
    "beignet-gen7": "Intel Gen7 under Beignet: waits on the host, a 32-bit counter",
}

impl Preset {
    /// The preset of that name.
    pub fn named(name: &str) -> Option<Self> {
        PRESETS.iter().copied().find(|preset| preset.name == name)
    }

    /// Its figures.
    pub fn spec(&self) -> Spec {
        let mut spec = Spec::default();
        for Assignment { key, value, .. } in DeviceFile::parse(self.text).expect("presets parse").0
        {
            spec.set(&key, &value).expect("presets are valid");
        }
        spec
    }
}

/// One `key: value` of a device file.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// The dotted key.
    pub key: String,
    /// The value, as [`Spec::set`] takes it.
    pub value: String,
    /// The bytes of the file that it stands in.
    pub span: Range<usize>,
}

/// A device file as a flat list, in which `base` and `version` are keys like the others.
#[derive(Clone, Debug)]
pub struct DeviceFile(pub Vec<Assignment>);

impl DeviceFile {
    /// Reads the syntax only: keys and values are checked as they are applied.
    pub fn parse(text: &str) -> Result<Self, SpannedError> {
        let mut assignments = Vec::new();
        let group = Group { text, prefix: None, assignments: &mut assignments };
        ron::Options::default().from_str_seed(text, group)?;
        Ok(Self(assignments))
    }
}

struct Group<'t, 'a> {
    text: &'t str,
    prefix: Option<&'t str>,
    assignments: &'a mut Vec<Assignment>,
}

impl<'t> DeserializeSeed<'t> for Group<'t, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_struct("Device", &[], self)
    }
}

impl<'t> Visitor<'t> for Group<'t, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fields in parentheses")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { text, prefix, assignments } = self;
        let offset = |part: &str| part.as_ptr() as usize - text.as_ptr() as usize;
        while let Some(name) = map.next_key_seed(crate::Identifier)? {
            let is_group = |key: &str| key.split_once('.').is_some_and(|(group, _)| group == name);
            if prefix.is_none() && FIELDS.iter().any(|field| is_group(field.key)) {
                map.next_value_seed(Group { text, prefix: Some(name), assignments })?;
                continue;
            }
            let raw = map.next_value::<&RawValue>()?.trim().get_ron();
            let inner = raw.strip_prefix("Some(").and_then(|rest| rest.strip_suffix(')'));
            let inner = inner.unwrap_or(raw);
            assignments.push(Assignment {
                key: prefix.map_or(name.to_owned(), |group| format!("{group}.{name}")),
                value: ron::from_str(inner).unwrap_or_else(|_| inner.to_owned()),
                span: offset(name)..offset(raw) + raw.len(),
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_preset_prints_as_a_file_that_reads_back() {
        for preset in PRESETS {
            let spec = preset.spec();
            let printed = spec.to_ron(|field| field.meaning.to_owned());
            let text = Box::leak(printed.into_boxed_str());
            assert_eq!(Preset { text, ..*preset }.spec(), spec);
            assert_eq!(spec.name, preset.name);
        }
    }

    #[test]
    fn the_ideal_preset_states_the_defaults() {
        assert_eq!(Preset::named("ideal").unwrap().spec(), Spec::default());
    }
}
