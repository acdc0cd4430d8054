//! Which lanes to show, from the words of `--lanes`.

use indexmap::IndexSet;
use regex::Regex;
use strum::IntoEnumIterator;

use super::LaneKind;
use crate::input::{Error, shorten};

/// The word that asks for the queues with a row for each command.
pub(crate) const COMMANDS: &str = "commands";
const NAMES_LISTED: usize = 12;

type LaneTest<'a> = &'a dyn Fn(Option<LaneKind>, &str) -> bool;

/// Whether each of `lanes` is chosen. A word is a kind of lane, or else a name, or else a regular expression for a
/// whole name. The curves and rows of other charts have no kind.
pub(crate) fn choose(
    words: &[String],
    lanes: &[(Option<LaneKind>, &str)],
) -> Result<Vec<bool>, Error> {
    let mut chosen = vec![false; lanes.len()];
    for word in words {
        let kind = LaneKind::iter().find(|kind| word.eq_ignore_ascii_case(&kind.to_string()));
        let kind = kind.or(word.eq_ignore_ascii_case(COMMANDS).then_some(LaneKind::Queues));
        let pattern = Regex::new(&format!("^(?:{word})$")).ok();
        let matches = |name: &str| pattern.as_ref().is_some_and(|own| own.is_match(name));
        let is_engine = |own: Option<LaneKind>| own == Some(LaneKind::Engines);
        // Queues are often named after engines, and are then what is meant.
        let tests: [LaneTest<'_>; 4] = [
            &|own, _| own.is_some() && own == kind,
            &|own, name| name == word && !is_engine(own),
            &|own, name| matches(name) && !is_engine(own),
            &|_, name| matches(name),
        ];
        let test = tests.into_iter().find(|test| lanes.iter().any(|&(own, name)| test(own, name)));
        let test = test.ok_or_else(|| no_such_lane(word, lanes))?;
        for (is_chosen, &(own, name)) in chosen.iter_mut().zip(lanes) {
            *is_chosen |= test(own, name);
        }
    }
    Ok(chosen)
}

fn no_such_lane(word: &str, lanes: &[(Option<LaneKind>, &str)]) -> Error {
    let kinds: IndexSet<_> =
        lanes.iter().filter_map(|(kind, _)| Some((*kind)?.to_string())).collect();
    let names: IndexSet<_> =
        lanes.iter().map(|&(_, name)| name).filter(|name| !name.is_empty()).collect();
    let listed = names.iter().take(NAMES_LISTED).map(|name| format!("{:?}", shorten(name, 30)));
    let more = (names.len() > NAMES_LISTED).then(|| "and so on".to_owned());
    let all: Vec<_> = kinds.into_iter().chain(listed).chain(more).collect();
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
