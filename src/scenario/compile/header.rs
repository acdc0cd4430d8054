//! The fields of a scenario outside its steps: version, parameters, draws and faults.

use std::path::Path;

use cmdsim_models::spec::Spec;
use cmdsim_models::unknown;

use super::{Compiler, FAULT_LIMIT};
use crate::input::{Error, is_word_char};

use crate::program::expr::{Draws, Expr, Law};
use crate::program::value::{ErrorCode, FieldType, PassNumber};
use crate::program::{Injected, Instance};
use crate::scenario::syntax::{Key, Node, RonStruct};

const PARAM_LENGTH_LIMIT: usize = 64 << 10;

/// Whether an expression could name it.
pub(super) fn is_word(name: &str) -> bool {
    name.chars().all(is_word_char) && name.starts_with(|c: char| !c.is_numeric())
}

impl Compiler<'_> {
    /// A later version may mean anything, so nothing else is reported about it.
    pub(super) fn check_version(&mut self, root: &RonStruct) -> Result<(), Error> {
        match (root.get(Key::Version), self.literal(root, Key::Version)) {
            (Some(field), Some(version)) if version != "1" => {
                let fault =
                    field.place.fault(format!("this cmdsim reads version 1, not {version}"));
                Err(self.source.error(vec![fault.help("upgrade cmdsim, or write `version: 1`")]))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn read_params(
        &mut self,
        root: &RonStruct,
        overrides: &[(String, String)],
    ) -> Result<(), Error> {
        let field = root.get(Key::Params);
        let declared = match field.map(|field| (field, &field.node)) {
            Some((_, Node::Params(entries))) => &entries[..],
            Some((field, _)) => {
                self.report(field.place.fault("`params` is written {\"name\": value, ..}"));
                &[]
            }
            None => &[],
        };
        let names = declared.iter().map(|(name, _)| name.as_str());
        if let Some((name, _)) =
            overrides.iter().find(|(name, _)| !names.clone().any(|known| known == name))
        {
            return Err(Error::input(format!(
                "{}: {}",
                self.source.name,
                unknown("parameter", name, names)
            )));
        }
        for ((name, node), field) in declared.iter().zip(field.iter().cycle()) {
            if !is_word(name) {
                let message = "a parameter's name is letters, digits and _, in quotes";
                self.report(field.place.fault(message).about(name));
            } else if self.params.contains_key(name) {
                self.report(
                    field
                        .place
                        .fault(format!("the parameter {name:?} is declared twice; keep one")),
                );
            }
            let given =
                overrides.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str());
            // A parameter may build on those before it.
            let text = given.or_else(|| self.scalar(field, node));
            let value = text.and_then(|text| {
                self.exact_number(text).or_else(|| Some(self.expand(field, text)?.ok()?.into()))
            });
            if value.as_ref().is_some_and(|value| value.len() > PARAM_LENGTH_LIMIT) {
                return Err(self
                    .source
                    .error(vec![field.place.fault(format!("{name:?} is over 64 KiB long"))]));
            }
            self.params.insert(name.clone(), value.unwrap_or_else(|| "1".to_owned()));
            if self.faults.len() > FAULT_LIMIT {
                break;
            }
        }
        self.program.set_params(self.params.keys().cloned().collect(), overrides.to_vec());
        Ok(())
    }

    /// A faulty draw has no value, so nothing is reported about the steps.
    pub fn read_draws(&mut self, root: &RonStruct, seed: u64) -> Result<(), Error> {
        self.read_laws(root, seed);
        let entries = match root.get(Key::Draws).map(|field| &field.node) {
            Some(Node::Params(entries)) => &entries[..],
            _ => &[],
        };
        match entries.iter().all(|(name, _)| self.draws.has(name)) {
            true => Ok(()),
            false => Err(self.source.error(std::mem::take(&mut self.faults))),
        }
    }

    fn read_laws(&mut self, root: &RonStruct, seed: u64) -> Option<()> {
        self.draws = Draws::new(seed);
        let field = root.get(Key::Draws)?;
        let Node::Params(entries) = &field.node else {
            return self.keep(Err(field
                .place
                .fault("`draws` is written {\"period\": \"uniform(1ms, 2ms)\", ..}")));
        };
        for (name, node) in entries {
            let fault = |cause: String| field.place.fault(cause).about(name);
            if !is_word(name) {
                self.report(fault("a draw's name is letters, digits and _, in quotes".to_owned()));
            } else if self.params.contains_key(name) || self.draws.has(name) {
                self.report(fault(format!(
                    "there is already a parameter or a draw {name:?}; rename one"
                )));
            }
            let text = self.scalar(field, node).and_then(|text| self.expand(field, text)?.ok());
            let law = text
                .and_then(|text| self.keep(Law::parse(name, &text, self.scope()).map_err(fault)));
            match law {
                Some(law) => self.draws.add(name, law),
                None => _ = self.params.insert(name.clone(), "1".to_owned()),
            }
            if self.faults.len() > FAULT_LIMIT {
                break;
            }
        }
        Some(())
    }

    /// A parameter that is one plain number in braces keeps all of it, so that a third times 3 is 1.
    fn exact_number(&self, text: &str) -> Option<String> {
        let inner = text.strip_prefix('{')?.strip_suffix('}')?;
        Expr::parse(inner, self.scope()).ok()?.spell_exactly()
    }

    /// The `device` field, with parameters filled in.
    pub fn device_name(&mut self, root: &RonStruct) -> Option<String> {
        self.constant(root, Key::Device)
    }

    /// The device that the file's `recorded_device` describes.
    pub fn recorded_device(&mut self, root: &RonStruct) -> Spec {
        let (mut spec, mut fields) = (Spec::default(), Vec::new());
        match root.get(Key::RecordedDevice).map(|field| (field, &field.node)) {
            Some((field, Node::Params(entries))) => {
                for (key, node) in entries {
                    let Some(value) = self.scalar(field, node) else { continue };
                    self.keep(
                        spec.set(key, value).map_err(|cause| field.place.fault(cause).about(key)),
                    );
                    fields.push((key.clone(), value.to_owned()));
                }
            }
            Some((field, _)) => self.report(
                field.place.fault("`recorded_device` is written {\"units.count\": 132, ..}"),
            ),
            None => {}
        }
        self.program.set_recorded_device(fields);
        spec
    }

    pub fn seed(&mut self, root: &RonStruct) -> Option<u64> {
        self.parsed(root, Key::Seed, |text| {
            text.parse().map_err(|_| format!("a seed is a whole number from 0, not {text}"))
        })
    }

    fn sentences(&mut self, root: &RonStruct, key: Key) -> Vec<String> {
        let Some(field) = root.get(key) else { return Vec::new() };
        field
            .items()
            .iter()
            .filter_map(|item| self.scalar(field, item).map(str::to_owned))
            .collect()
    }

    pub(super) fn read_header(&mut self, root: &RonStruct) {
        let stem = Path::new(&self.source.name).file_stem().unwrap_or_default();
        let name = self.constant(root, Key::Name).unwrap_or_else(|| stem.to_string_lossy().into());
        self.program.set_name(name);
        let gpu = self.literal(root, Key::RecordedOn).map(str::to_owned);
        self.program.set_recorded_on(gpu);
        for caveat in self.sentences(root, Key::Caveats) {
            self.program.add_caveat(caveat);
        }
        let unchecked = self.sentences(root, Key::Unchecked);
        self.program.set_unchecked(unchecked);
        if let (Some(field), Some(text)) =
            (root.get(Key::Flush), self.constant::<String>(root, Key::Flush))
        {
            let flush =
                text.replace('"', "").parse().map_err(|cause: String| field.place.fault(cause));
            let flush = self.keep(flush);
            self.program.set_flush(flush);
        }
        self.read_queues(root);
    }

    pub(super) fn read_fault(&mut self, record: &RonStruct) -> Option<()> {
        self.check_keys(record);
        let hangs = self.constant(record, Key::Hang);
        let error = self.constant(record, Key::Error).map(|ErrorCode(code)| code);
        let place = self.require(record, Key::Command, "\"encode#100\"")?.place;
        let text: String = self.constant(record, Key::Command)?;
        let (name, pass) =
            text.split_once('#').map_or((&*text, None), |(name, pass)| (name, Some(pass)));
        let step = self.find(place, name)?;
        let kind = self.entries[step.index()].record.kind;
        let instance = match pass {
            _ if !kind.can_fail() => {
                Err(format!("{name:?} is a {kind}; only a kernel or transfer can have a fault"))
            }
            Some(pass) => PassNumber::from_text(pass)
                .map(|pass| pass.0.map(|ordinal| Instance { step, ordinal })),
            None if self.program[step].looped => Err(format!("say which pass, as in \"{name}#0\"")),
            None => Ok(Some(Instance { step, ordinal: 0 })),
        };
        let instance = self.keep(instance.map_err(|cause| place.fault(cause)))??;
        let fault = match (hangs, error) {
            (Some(true), None) => Ok(Injected::Hang),
            (Some(false) | None, Some(code)) => Ok(Injected::Error(code)),
            // Lets a parameter switch the fault off.
            (Some(false), None) => return None,
            (None, None) if record.fields.len() > 1 => return None,
            _ => Err(place.fault("a fault needs one of `hang: true` and `error: -5`")),
        };
        let fault = self.keep(fault)?;
        self.program.add_fault(instance, fault)?;
        self.keep(Err(place.fault(format!("{text:?} already has a fault; keep one"))))
    }
}
