//! The rows that a run records.

use std::ops::{Index, IndexMut, Range};

use cmdsim_models::{CommandId, QueueId, UnitId, WaveId};
use cmdsim_sim::{Duration, Time};
use indexmap::IndexMap;

use super::Status;
use crate::program::command::{Access, CommandKind, DetailId, Length};
use crate::program::op::{Stage, TimerCategory};
use crate::program::{StepId, ThreadId};

/// A command or a user event: something that can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UserId(pub u32);

/// An [`Event`], unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Command(CommandId),
    User(UserId),
}

impl Event {
    const USER: u32 = 1 << 31;

    pub(crate) fn owner(self) -> Owner {
        match self.0 & Self::USER {
            0 => Owner::Command(CommandId(self.0)),
            _ => Owner::User(UserId(self.0 & !Self::USER)),
        }
    }

    /// The command, unless this is a user event.
    pub fn command(self) -> Option<CommandId> {
        (self.0 & Self::USER == 0).then_some(CommandId(self.0))
    }

    /// A number that tells this event from all others of its run.
    pub(crate) fn handle(self) -> u32 {
        self.0
    }
}

impl From<CommandId> for Event {
    fn from(command: CommandId) -> Self {
        Self(command.0)
    }
}

impl From<UserId> for Event {
    fn from(user: UserId) -> Self {
        Self(user.0 | Self::USER)
    }
}

/// An `Option<Time>` in eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl From<Time> for Stamp {
    fn from(time: Time) -> Self {
        Self(time)
    }
}

/// An `Option<CommandId>` in four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link(u32);

impl Link {
    pub const NONE: Self = Self(u32::MAX);

    pub fn get(self) -> Option<CommandId> {
        (self != Self::NONE).then_some(CommandId(self.0))
    }
}

impl From<Option<CommandId>> for Link {
    fn from(command: Option<CommandId>) -> Self {
        command.map_or(Self::NONE, |command| Self(command.0))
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// One command. Every command has one, so its size decides the memory of a long run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    /// The start of its enqueue call.
    pub queued: Time,
    pub returned: Stamp,
    pub flushed: Stamp,
    /// When its prerequisites and latencies let it go to the device. Until then, the bound so far.
    pub released: Time,
    pub started: Stamp,
    pub finished: Stamp,
    /// When the host learnt of its end.
    pub completed: Stamp,
    pub length: Length,
    pub step: StepId,
    pub queue: QueueId,
    pub detail: DetailId,
    /// The prerequisite that set `released`, where `why` is one.
    pub cause: Event,
    /// The command whose end gave it an engine or units, if it had to wait for them.
    pub behind: Link,
    pub kind: CommandKind,
    pub state: State,
    pub why: Why,
    pub is_released: bool,
}

/// Every command's record, in enqueue order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records(pub Vec<Record>);

impl Records {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.0.iter()
    }
}

impl Index<CommandId> for Records {
    type Output = Record;

    fn index(&self, id: CommandId) -> &Record {
        &self.0[id.index()]
    }
}

impl IndexMut<CommandId> for Records {
    fn index_mut(&mut self, id: CommandId) -> &mut Record {
        &mut self.0[id.index()]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct UserRecord {
    pub step: StepId,
    pub created: Time,
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub at: Time,
    pub by: ThreadId,
    pub error: Option<i32>,
}

/// Dependencies, in order of their dependant. Queue order is left implicit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edges {
    pub from: Vec<Event>,
    pub to: Vec<CommandId>,
    pub why: Vec<Why>,
}

impl Edges {
    fn range(&self, command: CommandId) -> Range<usize> {
        let start = self.to.partition_point(|&to| to < command);
        start..start + self.to[start..].iter().take_while(|&&to| to == command).count()
    }

    pub fn of(&self, command: CommandId) -> impl Iterator<Item = (Event, Why)> + Clone + '_ {
        self.range(command).map(|edge| (self.from[edge], self.why[edge]))
    }

    pub fn all(&self) -> impl Iterator<Item = (Event, CommandId, Why)> + '_ {
        (0..self.to.len()).map(|edge| (self.from[edge], self.to[edge], self.why[edge]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub code: i32,
    pub origin: Event,
}

/// A stretch of a host thread. What no span covers, between a thread's start and end, is calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostSpan {
    pub start: Time,
    pub end: Time,
    pub step: StepId,
    pub activity: Activity,
    /// The event that ended a wait.
    pub cause: Option<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Work,
    /// Until the release of a pass, in the loop whose first pass this is.
    Sleep(PassId),
    /// The callback thread, until the firing at this position.
    Idle(u32),
    Blocked(Blocked),
    /// A wait that ended by its timeout.
    TimedOut,
}

/// The call in which a thread waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocked {
    Wait,
    Finish,
    Poll,
    /// In an enqueue: a blocking transfer, or a driver that waits on the host.
    Enqueue,
    Backlog,
    /// For another thread to enqueue what this one names.
    Handover,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ThreadLog {
    pub spans: Vec<HostSpan>,
    /// `None` if it never ended.
    pub end: Option<Time>,
}

/// A flush by anything but the command's own enqueue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlushRecord {
    pub at: Time,
    pub queue: QueueId,
    pub by: Flusher,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flusher {
    Thread(ThreadId),
    /// A waiting host, as soon as this command made room in the window.
    Retired(CommandId),
}

/// Time that a released command spent behind another in its channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    pub until: Time,
    pub behind: CommandId,
}

/// Neighbouring units that each took as many groups of one wave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    pub wave: WaveId,
    pub first: UnitId,
    pub count: u32,
    pub groups: u32,
}

impl Placed {
    /// Takes a wave's entries off the front of those that are left.
    pub fn take_wave<'a>(left: &mut &'a [Self], wave: WaveId) -> &'a [Self] {
        let own;
        (own, *left) = left.split_at(left.iter().take_while(|spot| spot.wave == wave).count());
        own
    }

    pub fn units(&self) -> Range<usize> {
        self.first.0 as usize..(self.first.0 + self.count) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PassId(pub u32);

/// One pass of a timed loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PassRecord {
    pub step: StepId,
    pub index: u32,
    pub outer: Option<PassId>,
    pub release: Time,
    pub deadline: Option<Time>,
    pub steps_done: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallbackId(pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct CallbackRecord {
    pub step: StepId,
    pub event: Event,
    pub on: Stage,
    pub registered: Time,
}

/// A callback that has fallen due.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Firing {
    pub callback: CallbackId,
    pub at: Time,
    /// Its argument.
    pub status: Status,
    /// The thread whose call set it off, unless its event did.
    pub by: Option<ThreadId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub command: CommandId,
    pub buffer: String,
    pub access: Access,
    pub kernel: Option<u8>,
}

/// What a host thread did or learnt, for questions of ordering.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Order {
    Created(Event),
    /// It waited for another thread to create this.
    SawCreated(Event),
    SawEnd(Event),
    /// It saw this command end, and all before it in its queue.
    SawDrained(CommandId),
    Signalled(UserId),
    Registered(CallbackId),
    Began(CallbackId),
}

/// The totals of the Parboil timers.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimerTotals {
    /// In order of first use. The empty label is the category's own time.
    pub entries: IndexMap<(TimerCategory, String), Duration>,
    pub overlap: Duration,
}
