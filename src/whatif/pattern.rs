//! The regular expression by which a what-if picks its steps.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use regex::Regex;

use crate::input::{Error, is_word_char, shorten};
use crate::program::command::Body;
use crate::program::range::{HostRange, RangeKind, source_line};
use crate::program::step::BodyValue;
use crate::program::{Program, Step, StepId};

#[derive(Clone, Debug, derive_more::Display)]
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, Error> {
        Regex::new(text).map(Self).map_err(|error| {
            let report = error.to_string();
            let cause = report.rsplit("error: ").next().unwrap_or_default();
            Error::input(format!(
                "{text:?} is not a regular expression ({cause}); put \\ before a literal ( [ + or *"
            ))
        })
    }

    /// A name pasted from a report matches too, brackets and all.
    fn is_match(&self, title: &str) -> bool {
        self.0.is_match(title) || title == self.0.as_str()
    }

    /// For each step, whether it or a range around it matches.
    pub fn matches(&self, program: &Program) -> Vec<bool> {
        let mut known = HashMap::default();
        // `ProfilerStep#1` does not mean `ProfilerStep#10` too.
        let text = self.0.as_str();
        let is_whole = text.ends_with(char::is_numeric)
            && program.ranges.iter().any(|range| program.range_name(range) == text);
        let is_match = |range: &HostRange| match program.range_name(range) {
            name if is_whole => name == text,
            name => [name, program.range_class(range), &source_line(name)]
                .iter()
                .any(|title| self.is_match(title)),
        };
        let ranges = program.inherit(false, |outer, range| {
            outer || *known.entry((range.name, range.kind)).or_insert_with(|| is_match(range))
        });
        let is_match = |id: StepId| {
            program[id].range.is_some_and(|range| ranges[range.index()])
                || program.titles(id).any(|title| self.is_match(title))
        };
        program.step_ids().map(is_match).collect()
    }
}

/// Every name that a pattern could match in a program.
pub(crate) struct Titles<'p>(HashSet<&'p str>);

impl<'p> Titles<'p> {
    pub fn of(program: &'p Program) -> Self {
        let ranges = program.ranges.iter().map(|range| program.range_class(range));
        Self(program.step_ids().flat_map(|id| program.titles(id)).chain(ranges).collect())
    }

    /// A pattern for just this name, that is short if it can be.
    pub fn pattern_for(&self, name: &str) -> String {
        const SHORT: usize = 28;
        const WORDS_TRIED: usize = 24;
        let frame = name.rfind("): ").and_then(|end| name[..=end].rsplit(['/', '\\']).next());
        let words = name.split(|c| !is_word_char(c)).filter(|word| (6..=40).contains(&word.len()));
        let mut words: Vec<_> = words.take(WORDS_TRIED).collect();
        // Names of classes say more than the words around them.
        words.sort_by_key(|word| !word.starts_with(char::is_uppercase));
        let parts = if name.len() <= SHORT && frame.is_none() {
            vec![name]
        } else {
            frame.into_iter().chain(words).collect()
        };
        let is_unique =
            |part: &&str| self.0.iter().all(|title| *title == name || !title.contains(part));
        parts
            .into_iter()
            .find(is_unique)
            .map_or_else(|| format!("^{}$", regex::escape(name)), regex::escape)
    }
}

impl Program {
    /// A step's label and name, and the names of a task's kernels.
    pub(super) fn titles(&self, id: StepId) -> impl Iterator<Item = &str> {
        let kernels = match &self.steps[id.index()] {
            Step::Command(command) => {
                match (
                    command.varying_attributes().map(|own| &own.body),
                    &self.attributes_of(command).body,
                ) {
                    (Some(BodyValue::Task(_, names)), _) | (_, Body::Task(_, names)) => &names[..],
                    _ => &[],
                }
            }
            _ => &[],
        };
        self.label_of(id)
            .into_iter()
            .chain(self.name_of(id))
            .chain(kernels.iter().map(String::as_str))
    }

    /// What a pattern for these steps might have been meant to say.
    pub(super) fn commonest_names(&self, steps: impl Iterator<Item = StepId>) -> Option<String> {
        const LISTED: usize = 12;
        let mut uses = HashMap::<&str, usize>::default();
        for id in steps {
            let ranges = [RangeKind::Operator, RangeKind::Module, RangeKind::Annotation]
                .into_iter()
                .filter_map(|kind| Some(self.range_class(self.innermost(id, kind)?)));
            self.titles(id)
                .take(1)
                .chain(ranges)
                .for_each(|title| *uses.entry(title).or_default() += 1);
        }
        let mut names: Vec<_> =
            uses.into_iter().map(|(name, uses)| (Reverse(uses), name)).collect();
        names.sort_unstable();
        let listed = names
            .iter()
            .take(LISTED)
            .map(|(uses, name)| format!("{} ({})", shorten(name, 40), uses.0));
        (!names.is_empty()).then(|| listed.collect::<Vec<_>>().join(", "))
    }
}
