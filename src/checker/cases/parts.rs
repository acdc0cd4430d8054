//! A generated scenario whose parts can be left out, so that a library such as Hypothesis can shrink it.

use super::generator::{Generator, Mix};
use super::shrink::shrink;
use crate::input::Place;
use crate::scenario::build::ScenarioBuilder;
use crate::scenario::syntax::{Key, Node, RonStruct};

/// Its parts are its records, their fields, and the changes to its device.
#[derive(Clone, Debug)]
pub struct GeneratedCase {
    /// The place of each record and field is its position among the parts.
    builder: ScenarioBuilder,
    /// Those, with each value that shrinking could lower.
    written: Vec<CasePart>,
    /// What makes the timed loops that were asked for.
    essential: Vec<Place>,
}

type CasePart = (Place, Option<Node>);

fn number(record: &mut RonStruct, next: &mut impl FnMut() -> Place) {
    record.place = next();
    for field in &mut record.fields {
        field.place = next();
        if let Node::Records(records) = &mut field.node {
            records.iter_mut().for_each(|own| number(own, next));
        }
    }
}

fn parts(record: &RonStruct) -> Vec<CasePart> {
    let fields = record.fields.iter().flat_map(|field| match &field.node {
        Node::Records(records) => {
            [(field.place, None)].into_iter().chain(records.iter().flat_map(parts)).collect()
        }
        value => vec![(field.place, Some(value.clone()))],
    });
    [(record.place, None)].into_iter().chain(fields).collect()
}

/// If a thread is one timed loop: its name, its period, its deadline and its first kernel.
fn timed_loop(thread: &RonStruct) -> Option<[Place; 4]> {
    let [repeat] = thread.records(Key::Steps) else { return None };
    let place = |key| Some(repeat.get(key)?.place);
    Some([
        place(Key::Name)?,
        place(Key::Every)?,
        place(Key::Deadline)?,
        repeat.records(Key::Steps).first()?.place,
    ])
}

impl GeneratedCase {
    /// The case that a [`Mix`] has for this seed.
    pub fn new(mix: &Mix, seed: u64) -> Self {
        let (mut builder, mut places) = (mix.generate(seed), 0..);
        number(&mut builder.root, &mut || Place(places.next().unwrap_or_default()));
        let threads =
            builder.root.records(Key::Threads).iter().filter(|_| mix.timed_loops.is_some());
        let essential = threads.filter_map(timed_loop).flatten().collect();
        Self { written: parts(&builder.root), essential, builder }
    }

    /// How many parts it has.
    pub fn size(&self) -> usize {
        self.written.len() + self.builder.settings.len()
    }

    /// The RON and the changes to the device that are left once all that can go has gone, but for the parts
    /// that are `kept`. It still runs, and has the timed loops that were asked for.
    pub fn keeping(&self, kept: &[bool]) -> (String, Vec<(String, String)>) {
        let is_kept = |position: usize| {
            kept.get(position) == Some(&true) || self.essential.contains(&Place(position as u32))
        };
        let kept_parts = |case: &ScenarioBuilder| {
            let is_intact = |own: &CasePart| {
                is_kept(own.0.0 as usize) && *own == self.written[own.0.0 as usize]
            };
            let settings = (self.written.len()..).zip(&self.builder.settings);
            parts(&case.root).into_iter().filter(is_intact).count()
                + settings
                    .filter(|&(position, own)| is_kept(position) && case.settings.contains(own))
                    .count()
        };
        let all = kept_parts(&self.builder);
        let runs = |case: &ScenarioBuilder| case.build().and_then(|own| own.run()).is_ok();
        let left = shrink(self.builder.clone(), |case| kept_parts(case) == all && runs(case));
        (left.root.to_string(), left.settings)
    }
}
