//! Which lanes to show, from the words of `--lanes`.

use cmdsim_models::GpuId;
use indexmap::IndexSet;
use regex::Regex;
use strum::IntoEnumIterator;

use super::{Lane, LaneKind};
use crate::input::{Error, shorten};

/// The word that asks for the queues with a row for each command.
pub(crate) const COMMANDS: &str = "commands";
const NAMES_LISTED: usize = 12;

/// What a lane can be chosen by. The curves and rows of other charts have only a name.
#[derive(Clone, Copy, Default)]
pub(crate) struct LaneKey<'a> {
    pub kind: Option<LaneKind>,
    pub gpu: Option<GpuId>,
    pub name: &'a str,
}

impl Lane {
    pub fn key(&self) -> LaneKey<'_> {
        LaneKey { kind: Some(self.kind), gpu: self.gpu, name: &self.name }
    }
}

/// Whether each of `lanes` is chosen. A word is a kind of lane, or else a name, or else a regular expression for a
/// whole name, or else a GPU.
pub(crate) fn choose(words: &[String], lanes: &[LaneKey<'_>]) -> Result<Vec<bool>, Error> {
    let mut chosen = vec![false; lanes.len()];
    for word in words {
        let kind = LaneKind::iter().find(|kind| word.eq_ignore_ascii_case(&kind.to_string()));
        let kind = kind.or(word.eq_ignore_ascii_case(COMMANDS).then_some(LaneKind::Queues));
        let pattern = Regex::new(&format!("^(?:{word})$")).ok();
        let matches = |name: &str| pattern.as_ref().is_some_and(|own| own.is_match(name));
        let is_engine = |lane: &LaneKey<'_>| lane.kind == Some(LaneKind::Engines);
        let gpu = word
            .to_uppercase()
            .strip_prefix("GPU ")
            .and_then(|number| number.parse().ok())
            .map(GpuId);
        // An imported thread is known to be a GPU's by its name.
        let is_on_gpu = |lane: &LaneKey<'_>| {
            gpu.is_some_and(|gpu| {
                lane.gpu == Some(gpu) || lane.name.starts_with(&format!("GPU {} ", gpu.0))
            })
        };
        // Queues are often named after engines, and are then what is meant.
        let tests: [&dyn Fn(&LaneKey<'_>) -> bool; 5] = [
            &|lane| kind.is_some() && lane.kind == kind,
            &|lane| lane.name == word && !is_engine(lane),
            &|lane| matches(lane.name) && !is_engine(lane),
            &|lane| matches(lane.name),
            &|lane| is_on_gpu(lane) && !is_engine(lane),
        ];
        let test = tests.into_iter().find(|test| lanes.iter().any(test));
        let test = test.ok_or_else(|| no_such_lane(word, lanes))?;
        for (is_chosen, lane) in chosen.iter_mut().zip(lanes) {
            *is_chosen |= test(lane);
        }
    }
    Ok(chosen)
}

fn no_such_lane(word: &str, lanes: &[LaneKey<'_>]) -> Error {
    let kinds: IndexSet<_> = lanes.iter().filter_map(|lane| Some(lane.kind?.to_string())).collect();
    let names: IndexSet<_> =
        lanes.iter().map(|lane| lane.name).filter(|name| !name.is_empty()).collect();
    let listed = names.iter().take(NAMES_LISTED).map(|name| format!("{:?}", shorten(name, 30)));
    let more = (names.len() > NAMES_LISTED).then(|| "and so on".to_owned());
    let gpus = lanes
        .iter()
        .filter_map(|lane| lane.gpu)
        .max()
        .map(|last| format!("GPU 0 to GPU {}", last.0));
    let all: Vec<_> = kinds.into_iter().chain(gpus).chain(listed).chain(more).collect();
    let advice = if all.is_empty() {
        "leave the option out".to_owned()
    } else {
        format!("it has {}", all.join(", "))
    };
    let advice = match word.to_lowercase().as_str() {
        "path" => "`cmdsim explain` draws the critical path".to_owned(),
        "units" => "add --view units".to_owned(),
        _ => advice,
    };
    Error::input(format!("--lanes: this chart has no {:?}; {advice}", shorten(word, 60)))
}
