//! What a run records beside each command's [`Record`](super::records::Record).

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};
use indexmap::IndexMap;

use super::{Event, Stamp, Status, UserId, Why};
use crate::program::command::Access;
use crate::program::stage::{Stage, TimerCategory};
use crate::program::{StepId, ThreadId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct UserRecord {
    pub step: StepId,
    pub created: Time,
    pub signal: Option<Signal>,
}

impl UserRecord {
    pub fn status(&self) -> Status {
        self.signal
            .map_or(Status::Flushed, |signal| signal.error.map_or(Status::Finished, Status::Failed))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub at: Time,
    pub by: ThreadId,
    pub error: Option<i32>,
}

/// A command's dependency on an event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: Event,
    pub to: CommandId,
    pub why: Why,
}

/// Dependencies, in order of their dependant. Queue order is left implicit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edges(pub Vec<Edge>);

impl Edges {
    pub fn of(&self, command: CommandId) -> impl Iterator<Item = (Event, Why)> + Clone + '_ {
        let later = &self.0[self.0.partition_point(|edge| edge.to < command)..];
        later.iter().take_while(move |edge| edge.to == command).map(|edge| (edge.from, edge.why))
    }

    pub fn all(&self) -> impl Iterator<Item = (Event, CommandId, Why)> + '_ {
        self.0.iter().map(|edge| (edge.from, edge.to, edge.why))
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Blocked {
    #[default]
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
