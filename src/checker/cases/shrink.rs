//! Makes a scenario smaller for as long as it still fails.

use crate::scenario::build::ScenarioBuilder;
use crate::scenario::syntax::{Key, Kind, Node, RonStruct};

/// Drops steps, fields and changes to the device, lowers counts, and puts a loop's steps in its place.
pub(super) fn shrink(
    mut case: ScenarioBuilder,
    fails: impl Fn(&ScenarioBuilder) -> bool,
) -> ScenarioBuilder {
    loop {
        let (mut position, mut shrank) = (0, false);
        while let Some(smaller) = with_cut(&case, position) {
            if fails(&smaller) {
                (case, shrank) = (smaller, true);
            } else {
                position += 1;
            }
        }
        if !shrank {
            return case;
        }
    }
}

/// `None` if there are not that many ways to cut it.
fn with_cut(case: &ScenarioBuilder, mut position: usize) -> Option<ScenarioBuilder> {
    let mut smaller = case.clone();
    if !cut(&mut smaller.root, &mut position) {
        (position < smaller.settings.len()).then(|| smaller.settings.remove(position))?;
    }
    Some(smaller)
}

/// Makes the cut that is `position` cuts further on, counting down as it goes.
fn cut(record: &mut RonStruct, position: &mut usize) -> bool {
    let is_it =
        |position: &mut usize| position.checked_sub(1).map(|left| *position = left).is_none();
    for index in (0..record.fields.len()).rev() {
        if is_it(position) {
            record.fields.remove(index);
            return true;
        }
        let field = &mut record.fields[index];
        match &mut field.node {
            Node::Bare(text) if [Key::Times, Key::Count, Key::Groups].contains(&field.key) => {
                let count: u32 = text.parse().unwrap_or(0);
                let mut lower = [1, count / 2, count.saturating_sub(1)]
                    .into_iter()
                    .filter(|lower| (1..count).contains(lower));
                if let Some(lower) = lower.find(|_| is_it(position)) {
                    field.node = lower.into();
                    return true;
                }
            }
            Node::Records(records) => {
                for inner in (0..records.len()).rev() {
                    let own = &records[inner];
                    let mut rests = std::iter::once(&[][..])
                        .chain((own.kind == Kind::Repeat).then(|| own.records(Key::Steps)));
                    if let Some(rest) = rests.find(|_| is_it(position)) {
                        *records = [&records[..inner], rest, &records[inner + 1..]].concat().into();
                        return true;
                    }
                    if cut(&mut records[inner], position) {
                        return true;
                    }
                }
            }
            _ => {}
        }
    }
    false
}
