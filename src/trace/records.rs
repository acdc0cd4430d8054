//! Each command's times, and what it waited for.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::Time;

use super::event::{Event, MaybeCommand};
use crate::plan::Plan;
use crate::program::StepId;
use crate::program::command::{CommandKind, DescriptorId};

/// An `Option<Time>` in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::From)]
pub(crate) struct Stamp(Time);

impl Stamp {
    pub const NEVER: Self = Self(Time::MAX);

    pub fn get(self) -> Option<Time> {
        (self != Self::NEVER).then_some(self.0)
    }

    /// The time, or one later than any other.
    pub fn or_never(self) -> Time {
        self.0
    }
}

/// A [`Status`] without its code, in life order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Queued,
    Flushed,
    Started,
    Finished,
    Failed,
    Reset,
    /// Failed, because the driver would not enqueue it. It is in no queue.
    Refused,
}

impl State {
    pub fn is_done(self) -> bool {
        self >= Self::Finished
    }
}

/// What a command waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Why {
    /// Its flush, and the latency after that.
    Launch,
    /// An event in its wait list.
    Listed,
    /// An earlier command of its queue.
    Order,
    /// A barrier in its out-of-order queue.
    Barrier,
    /// The implicit order around the legacy queue.
    Legacy,
    /// Its `not_before`.
    NotBefore,
}

/// One command.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    /// The start of its enqueue call.
    pub queued: Time,
    pub returned: Stamp,
    pub flushed: Stamp,
    /// When its prerequisites and latencies let it go to the device.
    pub released: Stamp,
    pub started: Stamp,
    pub finished: Stamp,
    /// When the host learnt of its end.
    pub completed: Stamp,
    pub step: StepId,
    pub queue: QueueId,
    pub kind: CommandKind,
    /// The prerequisite that set its release, where `why` is one.
    pub cause: Event,
    /// The command whose end gave it an engine or units, if it had to wait for them.
    pub behind: MaybeCommand,
    pub state: State,
    pub why: Why,
}

/// The part of a [`Record`] that tells of the device.
pub(crate) struct CommandRun {
    pub descriptor: DescriptorId,
    pub started: Time,
    /// Later than any other time, if it has not.
    pub finished: Time,
    pub state: State,
}

/// An instant's position among those at which anything was recorded. It is half the size of a time, and
/// sorting by it is only counting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct InstantId(pub(super) u32);

impl InstantId {
    pub(super) const NEVER: Self = Self(u32::MAX);
}

/// A [`Record`] as it is stored. Every command has one, so its size decides the memory of a long run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordRow {
    pub queued: InstantId,
    pub returned: InstantId,
    pub flushed: InstantId,
    pub released: InstantId,
    pub started: InstantId,
    pub finished: InstantId,
    pub completed: InstantId,
    pub descriptor: DescriptorId,
    pub cause: Event,
    pub behind: MaybeCommand,
    pub state: State,
    pub why: Why,
}

/// Every command's record, in enqueue order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records {
    pub(super) rows: Vec<RecordRow>,
    /// Ascending.
    pub(super) instants: Vec<Time>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub(super) fn stamp(&self, instant: InstantId) -> Stamp {
        self.instants.get(instant.0 as usize).map_or(Stamp::NEVER, |&time| time.into())
    }

    #[inline(always)]
    pub fn get(&self, id: CommandId, plan: &Plan) -> Record {
        let row = &self.rows[id.index()];
        let descriptor = plan.descriptor(row.descriptor);
        Record {
            queued: self.stamp(row.queued).or_never(),
            returned: self.stamp(row.returned),
            flushed: self.stamp(row.flushed),
            released: self.stamp(row.released),
            started: self.stamp(row.started),
            finished: self.stamp(row.finished),
            completed: self.stamp(row.completed),
            step: descriptor.step,
            queue: descriptor.queue,
            kind: descriptor.kind,
            cause: row.cause,
            behind: row.behind,
            state: row.state,
            why: row.why,
        }
    }

    /// For a command that has started.
    #[inline(always)]
    pub fn run(&self, id: CommandId) -> CommandRun {
        let RecordRow { descriptor, started, finished, state, .. } = self.rows[id.index()];
        let [started, finished] = [started, finished].map(|instant| self.stamp(instant).or_never());
        CommandRun { descriptor, started, finished, state }
    }

    /// The commands that started, in order of their start and then of their enqueue.
    pub fn by_start(&self) -> Vec<CommandId> {
        let mut places = vec![0u32; self.instants.len()];
        for row in &self.rows {
            if let Some(count) = places.get_mut(row.started.0 as usize) {
                *count += 1;
            }
        }
        let mut total = 0;
        for place in &mut places {
            total += std::mem::replace(place, total);
        }
        let mut order = vec![CommandId(0); total as usize];
        for (id, row) in (0..).map(CommandId).zip(&self.rows) {
            if let Some(place) = places.get_mut(row.started.0 as usize) {
                order[*place as usize] = id;
                *place += 1;
            }
        }
        order
    }

    /// Replaces what a run recorded, to check other times against its program. The order of instants
    /// is lost, so nothing but the checker may read the result.
    pub fn overwrite(&mut self, id: CommandId, record: &Record) {
        let mut instant = |stamp: Stamp| {
            self.instants.extend(stamp.get());
            stamp.get().map_or(InstantId::NEVER, |_| InstantId(self.instants.len() as u32 - 1))
        };
        let row = &mut self.rows[id.index()];
        *row = RecordRow {
            queued: instant(record.queued.into()),
            returned: instant(record.returned),
            flushed: instant(record.flushed),
            released: instant(record.released),
            started: instant(record.started),
            finished: instant(record.finished),
            completed: instant(record.completed),
            state: record.state,
            ..*row
        };
    }
}
