//! The draws and the orders of ties that make one run, and their file.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use cmdsim_sim::{DrawKey, Script, Tie};
use serde::Deserialize;

use crate::input::{Error, Place, Source, printable};
use crate::scenario::Scenario;

const ROOT: &str = "Witness";

/// What makes a scenario run in one particular way. `Display` gives its file, and [`str::parse`] reads that.
///
/// ```
/// let scenario: cmdsim::Scenario = r#"Scenario(host: [Kernel(time: "uniform(1ms, 5ms)")])"#.parse()?;
/// let file = scenario.explore()?.worst_makespan().unwrap().witness.to_string();
/// assert_eq!(scenario.with_witness(&file.parse()?)?.run()?.makespan().to_string(), "5 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Witness {
    pub(super) seed: u64,
    pub(super) script: Arc<Script>,
    /// The scenario's file, from the witness's folder, and the flags that the command is to load it with.
    pub(crate) origin: Option<(String, Vec<String>)>,
    /// For comments: what it shows, and what each draw is.
    pub(super) title: String,
    pub(super) subjects: BTreeMap<DrawKey, String>,
}

#[derive(Deserialize)]
#[serde(rename = "Witness", deny_unknown_fields)]
struct WitnessFile {
    version: u32,
    #[serde(default)]
    scenario: String,
    #[serde(default)]
    options: Vec<String>,
    seed: u64,
    #[serde(default)]
    at_upper_bounds: bool,
    #[serde(default)]
    draws: Vec<DrawEntry>,
    #[serde(default)]
    ties: Vec<TieEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DrawEntry {
    stream: u64,
    pass: u32,
    time: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TieEntry {
    position: u32,
    picked: u32,
    among: u32,
}

impl Witness {
    pub(super) fn new(seed: u64, script: Script) -> Self {
        Self { seed, script: Arc::new(script), ..Self::default() }
    }

    /// Whether a RON file is one.
    pub(crate) fn is_in(source: &Source) -> bool {
        let mut lines = source.text.lines().map(str::trim_start);
        lines
            .find(|line| !line.is_empty() && !line.starts_with("//"))
            .is_some_and(|line| line.starts_with(ROOT))
    }

    pub(crate) fn read(source: &Source) -> Result<Self, Error> {
        let file: WitnessFile =
            ron::from_str(&source.text).map_err(|error| source.syntax_error(&error, ROOT))?;
        let fault = |about: &str, message: String| {
            let place =
                source.text.rfind(about).map_or(Place::NOWHERE, |offset| Place(offset as u32));
            source.error(vec![place.fault(message)])
        };
        if file.version != 1 {
            return Err(fault(
                "version",
                format!("this cmdsim reads version 1, not {}; upgrade cmdsim", file.version),
            ));
        }
        let draw = |DrawEntry { stream, pass, time }| {
            let value = time.parse().map_err(|cause: cmdsim_sim::units::UnitError| {
                fault(&format!("{time:?}"), cause.to_string())
            })?;
            Ok((DrawKey { stream, pass }, value))
        };
        let script = Script {
            at_upper_bounds: file.at_upper_bounds,
            draws: file.draws.into_iter().map(draw).collect::<Result<_, Error>>()?,
            ties: file
                .ties
                .into_iter()
                .map(|TieEntry { position, picked, among }| (position, Tie { picked, among }))
                .collect(),
        };
        let origin = (!file.scenario.is_empty()).then_some((file.scenario, file.options));
        Ok(Self { origin, ..Self::new(file.seed, script) })
    }
}

impl FromStr for Witness {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::read(&Source::of_text("witness", text))
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.title.lines().try_for_each(|line| writeln!(f, "// {}", printable(line)))?;
        writeln!(f, "{ROOT}(\n    version: 1,")?;
        if let Some((scenario, options)) = &self.origin {
            // Rust's escapes are RON's.
            writeln!(f, "    scenario: {scenario:?},\n    options: {options:?},")?;
        }
        writeln!(
            f,
            "    seed: {},\n    at_upper_bounds: {},\n    draws: [",
            self.seed, self.script.at_upper_bounds
        )?;
        for (key @ DrawKey { stream, pass }, time) in &self.script.draws {
            let comment =
                self.subjects.get(key).map(|subject| format!(" // {}", printable(subject)));
            writeln!(
                f,
                "        (stream: {stream:#x}, pass: {pass}, time: {:?}),{}",
                time.exact(),
                comment.unwrap_or_default()
            )?;
        }
        writeln!(f, "    ],\n    ties: [")?;
        for (position, Tie { picked, among }) in &self.script.ties {
            writeln!(f, "        (position: {position}, picked: {picked}, among: {among}),")?;
        }
        writeln!(f, "    ],\n)")
    }
}

impl Scenario {
    /// The same, to run as a witness says. It is an error if that does not fit it, as after most edits.
    pub fn with_witness(&self, witness: &Witness) -> Result<Self, Error> {
        let steered = self.following(witness);
        let log = steered.run()?.choices.unwrap_or_default();
        if log.follows(&witness.script) {
            return Ok(steered);
        }
        let refused = log.draws.iter().find_map(|drawn| {
            witness.script.draws.get(&drawn.key).filter(|&&time| time != drawn.value)
        });
        let cause = refused.map_or("lacks one of its draws or ties".to_owned(), |time| {
            format!("cannot draw {} there", time.exact())
        });
        Err(Error::input(format!(
            "the witness does not fit {}, which {cause}; if that has changed, explore it again",
            self.program.source().name
        )))
    }

    pub(super) fn following(&self, witness: &Witness) -> Self {
        let mut steered = if witness.seed == self.settings.seed {
            self.clone()
        } else {
            self.with_seed(witness.seed)
        };
        steered.settings.script = Some(witness.script.clone());
        steered
    }
}
