//! What a name in a wait list or a host call refers to.

use std::ops::Range;

use super::Compiler;
use crate::input::Place;
use crate::program::template::Template;
use crate::program::value::{FieldType, PassNumber, Value};
use crate::program::{Reference, StepId};
use crate::scenario::syntax::{Field, Kind};

impl Compiler<'_> {
    pub(super) fn references(&mut self, field: Option<&Field>) -> Range<u32> {
        let references = field.map(|field| self.read_references(field));
        self.add_references(references.unwrap_or_default())
    }

    pub(super) fn read_references(&mut self, field: &Field) -> Vec<Reference> {
        let read = |item| self.scalar(field, item).and_then(|text| self.reference(field, text));
        field.items().iter().filter_map(read).collect()
    }

    pub(super) fn add_references(&mut self, references: Vec<Reference>) -> Range<u32> {
        let start = self.program.references.len() as u32;
        references.into_iter().for_each(|reference| self.program.add_reference(reference));
        start..self.program.references.len() as u32
    }

    /// Unlike a wait list, it may name what its own thread makes only later.
    pub(super) fn until(&mut self, field: &Field) -> Option<Reference> {
        let text = self.scalar(field, &field.node)?;
        let name = self.expand(field, text)?.ok().filter(|name| !name.contains('#'));
        let Some(name) = name else { return self.reference(field, text) };
        match self.find(field.place, &name)? {
            step if step <= self.current => self.reference(field, text),
            step if !self.program[step].looped => Some(Reference::Once(step)),
            _ => {
                let fault = field.place.fault(format!("{name:?} comes later, in a loop"));
                self.keep(Err(fault.help(format!("say which pass, as in \"{name}#{{i}}\""))))
            }
        }
    }

    fn reference(&mut self, field: &Field, text: &str) -> Option<Reference> {
        let place = field.place;
        let text = match self.expand(field, text)? {
            Ok(text) => text,
            Err(template) => return self.computed_reference(template),
        };
        let Some((name, pass)) = text.split_once('#') else {
            let step = self.find(place, &text)?;
            return self.bare_reference(place, &text, step);
        };
        let step = self.find(place, name)?;
        self.program.keep_passes(step);
        let number = PassNumber::from_text(pass).map_err(|cause| place.fault(cause).about(&text));
        match (self.keep(number)?.0?, self.program[step].looped) {
            (ordinal, true) => {
                Some(Reference::Pass(step, Box::new(Value::Constant(PassNumber(Some(ordinal))))))
            }
            (0, false) => Some(Reference::Once(step)),
            (_, false) => {
                let message =
                    format!("{name:?} is not in a Repeat, so it has no pass {pass}; drop the #");
                self.keep(Err(place.fault(message).about(&text)))
            }
        }
    }

    fn computed_reference(&mut self, template: Template) -> Option<Reference> {
        let (name, pass) = match template.split_once('#') {
            Some((name, pass)) => (name, Some(Value::Computed(Box::new(pass)))),
            None => (template, None),
        };
        if let Some(pass) = pass.clone().filter(|_| name.is_constant()) {
            let step = self.find(name.place, name.prefix())?;
            self.program.keep_passes(step);
            return Some(Reference::Pass(step, Box::new(pass)));
        }
        // A computed name may turn out to be any step's.
        if self.program.steps_by_name.is_empty() {
            let names = self.names.iter().map(|(name, &step)| (name.to_string(), step));
            self.program.allow_computed_names(names.collect());
        }
        Some(Reference::Computed(Box::new((name, pass))))
    }

    fn bare_reference(&mut self, place: Place, name: &str, target: StepId) -> Option<Reference> {
        let (from, to) = (self.entries[self.current.index()], self.entries[target.index()]);
        if from.parent.is_none()
            && to.parent.is_none()
            && from.written_in == to.written_in
            && target < self.current
        {
            return Some(Reference::Once(target));
        }
        let around = |step: StepId, kind: Kind| -> Vec<StepId> {
            let parents = std::iter::successors(self.entries[step.index()].parent, |p| {
                self.entries[p.index()].parent
            });
            parents.filter(|parent| self.entries[parent.index()].record.kind == kind).collect()
        };
        let holds =
            |outer: StepId, step: StepId| (outer..self.entries[outer.index()].end).contains(&step);
        let callbacks = around(self.current, Kind::Callback);
        let runs_elsewhere = from.written_in != to.written_in
            || around(target, Kind::Callback).iter().any(|callback| !callbacks.contains(callback));
        let shares_a_loop =
            around(self.current, Kind::Repeat).into_iter().any(|repeat| holds(repeat, target));
        let fault = match (runs_elsewhere, self.program[target].looped) {
            (true, false) => return Some(Reference::Once(target)),
            (true, true) => place
                .fault(format!("{name:?} is in a loop of another thread or callback"))
                .help(format!("say which pass, as in \"{name}#0\" or \"{name}#{{i}}\"")),
            _ if self.has_faulty_graph => return None,
            _ if target == self.current && !shares_a_loop => {
                place.fault(format!("{name:?} cannot wait for itself"))
            }
            _ if target > self.current && !shares_a_loop => place
                .fault(format!("{name:?} comes later than this step, so it does not exist yet"))
                .help("move it up, or put the commands in a Graph, which takes them in any order"),
            _ => {
                // A callback means the pass that registered it, however late it runs.
                for callback in callbacks.into_iter().filter(|&callback| !holds(callback, target)) {
                    self.program.capture_in_callback(callback, target);
                }
                return Some(Reference::Latest(target));
            }
        };
        self.keep(Err(fault.about(name)))
    }
}
