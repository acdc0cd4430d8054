//! The recording as a timeline, on the program's clock and with its names.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdsim_sim::{Duration, Time};

use super::{Emitter, queue, span};
use crate::analysis::timeline::{Item, Timeline};
use crate::import::program::CommandIndex;
use crate::import::recording::{Nanos, StreamId};

impl Emitter<'_> {
    pub fn makespan(&self) -> Duration {
        let ends = self
            .steps()
            .map(|(_, call)| call.span.end)
            .chain(self.program.commands.iter().map(|command| command.activity.end));
        span(ends.fold(self.end.max(self.origin), Nanos::max) - self.origin)
    }

    pub fn timeline(&self, name: &str) -> Timeline {
        let time = |ns: Nanos| Time::from(span(ns - self.origin));
        let mut queues = BTreeMap::<StreamId, Arc<str>>::new();
        let items =
            (0..).map(CommandIndex).zip(&self.program.commands).map(|(index, command)| Item {
                name: self.name(index),
                label: Some(self.recording.shared_text(command.activity.name)),
                kind: Some(command.activity.kind),
                queue: Some(
                    queues
                        .entry(command.activity.stream)
                        .or_insert_with(|| queue(self.recording, &command.activity).into())
                        .clone(),
                ),
                call: None,
                run: Some((time(command.activity.start), time(command.activity.end))),
            });
        Timeline {
            name: format!("{name} as recorded"),
            is_measured: true,
            is_device_only: false,
            is_cut_off: false,
            rounded: None,
            makespan: self.makespan(),
            items: items.collect(),
        }
    }
}
