//! What passes between the device and its caller.

use std::sync::Arc;

use cmdsim_sim::{Duration, Time};

use crate::UnitId;

/// A command's position in enqueue order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(#[doc(hidden)] pub u32);

/// A queue's position in order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(#[doc(hidden)] pub u32);

impl CommandId {
    /// The position, from 0.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl QueueId {
    /// The position, from 0.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A fraction in whole millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Share(pub u32);

impl Share {
    /// Contends with nothing.
    pub const NONE: Self = Self(0);
    /// Everything.
    pub const ALL: Self = Self(1_000_000);

    /// `None` outside 0 to 1. Rounds down, so that three thirds fit together, but never to nothing.
    pub fn new(fraction: f64) -> Option<Self> {
        let millionths = (fraction * f64::from(Self::ALL.0) + 1e-4) as u32;
        (0.0..=1.0).contains(&fraction).then(|| Self(millionths.max(u32::from(fraction > 0.0))))
    }

    /// From 0 to 1.
    pub fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ALL.0)
    }
}

/// The work-groups of a kernel, and what each needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// How many groups there are.
    pub groups: u32,
    /// Threads in a group.
    pub group_size: u32,
    /// Bytes of local memory for a group.
    pub local_memory: u32,
    /// Registers for a thread.
    pub registers: u32,
}

/// How a kernel occupies the compute units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Demand {
    /// This fraction of every unit.
    Share(Share),
    /// Work-groups, placed as room allows.
    Groups(Grid),
}

/// One kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// How long the kernel runs, or each of its groups.
    pub time: Duration,
    /// What it occupies meanwhile.
    pub demand: Demand,
}

/// Where a transfer moves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Host to device.
    Write,
    /// Device to host.
    Read,
    /// Within the device.
    Local,
}

/// How long a transfer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// Bytes, whose time depends on the device.
    Bytes(u64),
    /// A known time.
    Time(Duration),
}

/// One transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Which way it goes.
    pub direction: Direction,
    /// How long it is.
    pub amount: Amount,
    /// Whether it needs an engine to itself; if not, it contends with nothing.
    pub exclusive: bool,
}

/// A part of the device that runs commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Engine {
    /// The compute units.
    Compute,
    /// The copy engine towards the device, which serves both ways where it is the only one.
    Write,
    /// The copy engine towards the host.
    Read,
    /// The engine for copies and fills within the device.
    Local,
}

impl Engine {
    /// Every engine, in the order of its number.
    pub const ALL: [Self; 4] = [Self::Compute, Self::Write, Self::Read, Self::Local];
}

/// What a job does.
#[derive(Clone, Debug)]
pub enum Work {
    /// Nothing: it ends when it leaves its channel.
    Marker,
    /// One kernel.
    Kernel(Kernel),
    /// Concurrent kernels; it ends with the last of them.
    Task(Arc<[Kernel]>),
    /// One transfer.
    Transfer(Transfer),
}

/// A job that holds what it first takes and never completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hang {
    /// The watchdog ends it this long after its start.
    For(Duration),
    /// Nothing ends it.
    Forever,
}

/// A command whose prerequisites are done.
#[derive(Clone, Debug)]
pub struct Job {
    /// The command.
    pub id: CommandId,
    /// Its queue.
    pub queue: QueueId,
    /// Higher is more urgent.
    pub priority: i32,
    /// When its loop pass is due.
    pub deadline: Option<Time>,
    /// The longest chain of work from its start to the end of the program.
    pub longest_path: Duration,
    /// What it does.
    pub work: Work,
    /// An injected hang.
    pub hang: Option<Hang>,
}

/// A [`Wave`]'s position among those reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaveId(pub u32);

/// Groups of one kernel that started together; a kernel with a share is one wave of no groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wave {
    /// The kernel's command.
    pub command: CommandId,
    /// Its position within a task.
    pub kernel: u8,
    /// When the groups started.
    pub start: Time,
    /// When they end; [`Time::MAX`] if they never do.
    pub end: Time,
    /// How many there are.
    pub groups: u32,
    /// The command that made room for them, if they had to wait.
    pub behind: Option<CommandId>,
}

/// Progress that the device reports, each at the current instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A released job that was held in its channel has left it, after the given command.
    Unblocked(CommandId, CommandId),
    /// A job has started; after the given command, if it waited for an engine or for units.
    Started(CommandId, Option<CommandId>),
    /// A wave has started. Left out when it is the whole job, unless placement is logged.
    Wave(Wave),
    /// The same kernel has taken this wave's room again, until then. Never when placement is logged.
    Prolonged(WaveId, Time),
    /// Where groups of the latest wave went. Only when placement is logged.
    Placed {
        /// The first of some neighbouring units.
        first: UnitId,
        /// How many they are.
        units: u32,
        /// How many groups each of them took.
        groups: u32,
    },
    /// A job has ended.
    Ended(CommandId),
}

/// An event of the device's own, which the caller keeps in its calendar and hands back when due.
#[derive(Clone, Copy, Debug)]
pub struct Alarm(pub(crate) Due);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    /// A job that holds nothing ends.
    Ended(CommandId),
    KernelEnded(u32),
    WaveFreed(u32),
    /// Both at once, for a last wave on a device without turnaround.
    KernelEndedAndFreed(u32),
    TransferEnded {
        engine: u8,
        revision: u32,
    },
}

/// The device's view of its caller.
pub trait Sink {
    /// The current instant.
    fn now(&self) -> Time;
    /// Asks for [`Gpu::ring`](crate::Gpu::ring) to be called with `alarm` at `at`.
    fn schedule(&mut self, at: Time, alarm: Alarm);
    /// Reports progress.
    fn notify(&mut self, notice: Notice);
}

impl Hang {
    /// When work that should take `time` really ends.
    pub(crate) fn end(hang: Option<Self>, start: Time, time: Duration) -> Time {
        match hang {
            None => start + time,
            Some(Self::For(watchdog)) => start + watchdog,
            Some(Self::Forever) => Time::MAX,
        }
    }
}
