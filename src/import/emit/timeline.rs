//! The recording as a timeline, on the program's clock and with its names.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdsim_sim::{Duration, Time};

use super::{Emitter, span};
use crate::analysis::timeline::Item;
use crate::import::call_graph::CommandIndex;
use crate::import::recording::{Nanos, StreamId};

impl Emitter<'_> {
    fn recorded_end(&self, index: CommandIndex) -> Nanos {
        self.program[index].end + self.place.couplings.get(&index).map_or(0, |own| own.tail)
    }

    /// `None` past the longest run.
    pub fn makespan(&self) -> Option<Duration> {
        let commands = (0..self.program.commands.len()).map(CommandIndex);
        let ends = self.steps().map(|(_, call)| call.span.end);
        let ends = ends.chain(commands.map(|index| self.recorded_end(index)));
        let end = ends.fold(self.process.end.max(self.origin), Nanos::max);
        Some(span(end.saturating_sub(self.place.zero))).filter(|&time| time <= Duration::LIMIT)
    }

    pub fn recorded_items(&self) -> impl Iterator<Item = Item> {
        let time = |ns: Nanos| Time::from(span(ns - self.place.zero));
        let mut queues = BTreeMap::<StreamId, Arc<str>>::new();
        (0..self.program.commands.len()).map(CommandIndex).map(move |index| {
            let activity = &self.program[index];
            let queue =
                queues.entry(activity.stream).or_insert_with(|| self.queue_name(activity).into());
            Item {
                name: self.name(index),
                label: Some(self.recording.shared_text(activity.name)),
                kind: Some(self.place.couplings.get(&index).map_or(activity.kind, |own| own.kind)),
                queue: Some(queue.clone()),
                call: None,
                run: Some((time(activity.start), time(self.recorded_end(index)))),
            }
        })
    }
}
