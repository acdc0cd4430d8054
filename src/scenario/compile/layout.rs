//! The first pass: gives every step its id and declares every name, so that any step can be named.

use std::borrow::Cow;

use cmdsim_models::unknown;

use super::{Compiler, FAULT_LIMIT, synonyms};
use crate::input::Place;

use crate::program::range::{RANGE_DEPTH_LIMIT, RangeId, RangeKind};
use crate::program::{Site, StepId, Text, ThreadId};
use crate::scenario::syntax::{Key, Kind, RonStruct};

const NESTING_LIMIT: u32 = 32;
const RECENT: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'r> {
    pub record: &'r RonStruct,
    /// The first step after it and its body.
    pub end: StepId,
    /// The loop or callback that it is directly in.
    pub parent: Option<StepId>,
    /// The thread that it is written in, even if a callback runs it.
    pub written_in: ThreadId,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Surroundings {
    parent: Option<StepId>,
    written_in: ThreadId,
    runs_in: ThreadId,
    callbacks: ThreadId,
    looped: bool,
    depth: u32,
    range: Option<RangeId>,
    range_depth: usize,
}

impl<'r> Compiler<'r> {
    pub(super) fn lay_out(&mut self, root: &'r RonStruct) {
        let Some(threads) = self.read_threads(root) else { return };
        let steps = threads.iter().map(|(.., steps)| steps.len()).sum();
        self.names.reserve(steps);
        self.entries.reserve(steps);
        self.program.reserve(steps);
        let callbacks = ThreadId(threads.len() as u32);
        for (id, (name, record, steps)) in (0..).map(ThreadId).zip(threads) {
            self.enter_copy(Some(id));
            let gpu = self.gpu_of(record);
            self.program.begin_thread(name, gpu);
            let around = Surroundings {
                parent: None,
                written_in: id,
                runs_in: id,
                callbacks,
                looped: false,
                depth: 0,
                range: None,
                range_depth: 0,
            };
            steps.iter().for_each(|step| self.lay_out_step(step, around));
        }
    }

    pub(super) fn lay_out_step(&mut self, record: &'r RonStruct, around: Surroundings) {
        if self.faults.len() > FAULT_LIMIT {
            return;
        }
        if record.kind == Kind::Unknown {
            let known = Kind::steps().iter().map(|kind| kind.into());
            let word = self.word_at(record.place);
            let message = synonyms::step(word).map_or_else(
                || unknown("step", word, known),
                |meant| format!("no step {word:?}; use {meant}"),
            );
            self.report(record.place.fault(message));
        } else {
            self.check_keys(record);
        }
        if record.kind == Kind::Graph {
            self.require(record, Key::Commands, "[..]");
            return self
                .sort_graph(record)
                .into_iter()
                .for_each(|command| self.lay_out_step(command.record, around));
        }
        if record.kind == Kind::Range {
            return self.lay_out_range(record, around);
        }
        if record.kind == Kind::GraphLaunch {
            return self.lay_out_launch(record, around);
        }
        let name = self.declare(record, self.next_id());
        self.add_entry(record, name, around);
    }

    pub(super) fn next_id(&self) -> StepId {
        StepId(self.entries.len() as u32)
    }

    /// A graph's commands are in a range of its label or name, so that a pattern for the graph finds them.
    pub(super) fn inside_launch(
        &mut self,
        launch: &RonStruct,
        around: Surroundings,
    ) -> Surroundings {
        let title = self.literal(launch, Key::Label).or_else(|| self.literal(launch, Key::Name));
        let title = title.map(|title| self.program.add_text(title));
        let range =
            title.map(|title| self.program.add_range(around.range, title, RangeKind::Annotation));
        Surroundings { range: range.or(around.range), ..around }
    }

    pub(super) fn add_entry(&mut self, record: &'r RonStruct, name: Text, around: Surroundings) {
        let (id, label) = (self.next_id(), self.literal(record, Key::Label));
        let label = self.label_in_copy(label.unwrap_or_default());
        let site = Site {
            name,
            label: self.program.add_text(&label),
            place: record.place,
            thread: around.runs_in,
            range: self.operators(record, around.range),
            looped: around.looped,
            keeps_passes: false,
        };
        self.program.declare(site);
        let Surroundings { parent, written_in, .. } = around;
        self.entries.push(Entry { record, end: StepId(id.0 + 1), parent, written_in });
        let inner = Surroundings { parent: Some(id), depth: around.depth + 1, ..around };
        let inner = match record.kind {
            Kind::Repeat => Surroundings { looped: true, ..inner },
            Kind::Callback => Surroundings { runs_in: around.callbacks, ..inner },
            _ => return,
        };
        if inner.depth > NESTING_LIMIT {
            return self
                .report(record.place.fault(format!("steps may nest only {NESTING_LIMIT} deep")));
        }
        record.records(Key::Steps).iter().for_each(|step| self.lay_out_step(step, inner));
        self.entries[id.index()].end = StepId(self.entries.len() as u32);
    }

    fn lay_out_range(&mut self, record: &'r RonStruct, around: Surroundings) {
        self.require(record, Key::Name, "\"forward\"");
        self.require(record, Key::Steps, "[..]");
        if around.range_depth == RANGE_DEPTH_LIMIT {
            return self.report(
                record.place.fault(format!("ranges may nest only {RANGE_DEPTH_LIMIT} deep")),
            );
        }
        let kind = self.variant(record, Key::Kind).unwrap_or(RangeKind::Annotation);
        let name = self.literal(record, Key::Name).unwrap_or_default();
        let name = self.program.add_text(name);
        let range = Some(self.program.add_range(around.range, name, kind));
        let inner = Surroundings { range, range_depth: around.range_depth + 1, ..around };
        record.records(Key::Steps).iter().for_each(|step| self.lay_out_step(step, inner));
    }

    /// A command's `operators` are ranges around it alone.
    fn operators(&mut self, record: &RonStruct, mut range: Option<RangeId>) -> Option<RangeId> {
        let Some(field) = record.get(Key::Operators) else { return range };
        for item in field.items() {
            let name = self.scalar(field, item).map(|name| self.program.add_text(name));
            range =
                name.map(|name| self.program.add_range(range, name, RangeKind::Operator)).or(range);
        }
        range
    }

    pub(super) fn declare(&mut self, record: &'r RonStruct, id: StepId) -> Text {
        let Some(field) = record.get(Key::Name) else { return Text::default() };
        let Some(name) = self.scalar(field, &field.node) else { return Text::default() };
        let mut name = self.name_in_copy(field, name);
        // A loop's name only titles its response times.
        let is_event = self.check_name(field.place, &name) && record.kind != Kind::Repeat;
        if let (Cow::Borrowed(written), true) = (&name, is_event) {
            name = self.local_name(written).map_or(name, Cow::Owned);
        }
        if is_event && self.names.insert(name.clone(), id).is_some() {
            let fault = field.place.fault(format!("there is already a step named {name:?}"));
            self.report(fault.help("names are unique; a `label` may repeat"));
        }
        self.program.add_text(&name)
    }

    pub(super) fn find(&mut self, place: Place, name: &str) -> Option<StepId> {
        if let Some(step) = self.find_local(name) {
            return Some(step);
        }
        // Most names are of a step just before, which is at hand while the table is cold.
        let recent = (self.current.0.saturating_sub(RECENT)..self.current.0).rev().map(StepId);
        let is_it = |&step: &StepId| {
            let ends_alike = |known: &&str| known.as_bytes().last() == name.as_bytes().last();
            self.program.name_of(step).filter(ends_alike) == Some(name)
                && self.entries[step.index()].record.kind != Kind::Repeat
        };
        if let Some(step) = recent.into_iter().find(is_it).or_else(|| self.names.get(name).copied())
        {
            return Some(step);
        }
        let program = &self.program;
        let known =
            (0..self.entries.len() as u32).map(StepId).filter_map(|step| program.name_of(step));
        let fault = place.fault(unknown("command or event", name, known)).about(name);
        self.keep(Err(fault))
    }
}
