//! What is still to happen: later, in the calendar, and at this instant, in a work list.

use std::collections::VecDeque;

use cmdsim_models::{Alarm, CommandId, Notice, QueueId, Sink, Wave, WaveId};
use cmdsim_sim::{Calendar, Time};
use foldhash::HashMap;

use crate::program::ThreadId;
use crate::trace::tables::{Placed, Stall};

#[derive(Clone, Copy, Debug)]
pub(super) enum Due {
    Device(Alarm),
    /// A command's latencies have passed.
    Release(CommandId),
    /// This command is near enough its end for its successor to start.
    Overlap(CommandId),
    Wake(ThreadId),
    Timeout(ThreadId, u32),
}

/// A consequence that has yet to be drawn. A list of them stands in for recursion.
#[derive(Clone, Copy, Debug)]
pub(super) enum Consequence {
    Started(CommandId, Option<CommandId>),
    Ended(CommandId),
    /// Its prerequisites are done, and one of them failed.
    Doomed(CommandId),
    /// A command that this queue's next one was held for has reached the device.
    Submittable(QueueId),
}

#[derive(Debug, Default)]
pub(super) struct Agenda {
    pub calendar: Calendar<Due>,
    pub consequences: VecDeque<Consequence>,
    pub stalls: HashMap<CommandId, Stall>,
    pub waves: Vec<Wave>,
    pub placed: Vec<Placed>,
}

impl Sink for Agenda {
    fn now(&self) -> Time {
        self.calendar.now()
    }

    fn schedule(&mut self, at: Time, alarm: Alarm) {
        self.calendar.schedule(at, Due::Device(alarm));
    }

    #[inline]
    fn notify(&mut self, notice: Notice) {
        match notice {
            Notice::Started(id, behind) => {
                self.consequences.push_back(Consequence::Started(id, behind))
            }
            Notice::Ended(id) => self.consequences.push_back(Consequence::Ended(id)),
            Notice::Unblocked(id, behind) => {
                self.stalls.insert(id, Stall { until: self.now(), behind });
            }
            Notice::Wave(wave) => self.waves.push(wave),
            Notice::Prolonged(wave, end) => self.waves[wave.0 as usize].end = end,
            Notice::Placed { first, units, groups } => {
                let wave = WaveId(self.waves.len() as u32 - 1);
                self.placed.push(Placed { wave, first, count: units, groups });
            }
        }
    }
}
