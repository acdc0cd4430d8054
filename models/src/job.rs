//! What passes between the device and its caller.

use cmdsim_sim::{Chooser, Duration, Moment, Ticket, Time};

use crate::spec::Spec;
use crate::{EngineId, RunSpan, Switch, UnitId};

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
    /// What the kernel's time is the time of.
    pub time_of: TimeOf,
}

/// What the time of a kernel with work-groups means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeOf {
    /// Each group runs for that long.
    Group,
    /// The whole kernel does, alone on the device.
    Kernel,
}

/// The shares of the device's peak compute and peak memory bandwidth that a kernel uses when alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load(
    /// Compute in the upper half and memory in the lower, since it is copied and tested with every kernel.
    u32,
);

impl Load {
    /// Of a kernel that contends only for room.
    pub const NONE: Self = Self(0);
    const PEAK: f64 = 10_000.0;

    /// To the nearest ten-thousandth.
    pub fn new(compute: Share, memory: Share) -> Self {
        let [compute, memory] =
            [compute, memory].map(|own| (own.fraction() * Self::PEAK + 0.5) as u32);
        Self(compute << 16 | memory)
    }

    /// From 0 to 1.
    pub fn compute(self) -> f64 {
        f64::from(self.0 >> 16) / Self::PEAK
    }

    /// From 0 to 1.
    pub fn memory(self) -> f64 {
        f64::from(self.0 & 0xffff) / Self::PEAK
    }
}

/// How a kernel occupies the compute units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Demand {
    /// This fraction of every unit.
    Share(Share),
    /// Work-groups, placed as room allows.
    Groups(Grid),
}

impl Demand {
    /// A share of zero takes none.
    pub fn takes_room(self) -> bool {
        self != Self::Share(Share::NONE)
    }

    /// Its work-groups, if it has any.
    #[inline]
    pub fn grid(self) -> Option<Grid> {
        if let Self::Groups(grid) = self { Some(grid) } else { None }
    }
}

/// One kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// How long the kernel runs, or each of its groups.
    pub time: Duration,
    /// What it occupies meanwhile.
    pub demand: Demand,
    /// What it uses of the units' compute and the device's memory.
    pub load: Load,
}

impl Kernel {
    /// Whether it runs as one timed whole, whose groups have no turnaround and may be slowed.
    #[inline(always)]
    pub fn is_timed(&self) -> bool {
        self.load != Load::NONE
            || matches!(self.demand, Demand::Groups(Grid { time_of: TimeOf::Kernel, .. }))
    }
}

/// Where a transfer moves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

impl Amount {
    /// Its size, if it is given as one.
    pub fn bytes(self) -> Option<u64> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

/// One transfer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// Which way it goes.
    pub direction: Direction,
    /// How long it is.
    pub amount: Amount,
    /// A factor on the time that its bytes take.
    pub scale: f64,
    /// Whether it needs an engine to itself; if not, it contends with nothing.
    pub exclusive: bool,
    /// Whether the host's end of it is memory that is not pinned.
    pub pageable: bool,
}

/// What a job does.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// Nothing. A marker ends as it leaves its channel, and reaches no engine.
    Marker,
    /// One kernel.
    Kernel(Kernel),
    /// Concurrent kernels; it ends with the last of them.
    Task(&'a [Kernel]),
    /// One transfer.
    Transfer(Transfer),
    /// A function on the driver's thread.
    HostFunction(Duration),
}

impl<'a> Work<'a> {
    /// Its kernels; none for a transfer or marker.
    #[inline]
    pub fn kernels(self) -> impl Iterator<Item = Kernel> + use<'a> {
        let (one, several) = match self {
            Self::Kernel(kernel) => (Some(kernel), &[][..]),
            Self::Task(kernels) => (None, kernels),
            Self::Marker | Self::Transfer(_) | Self::HostFunction(_) => (None, &[][..]),
        };
        one.into_iter().chain(several.iter().copied())
    }

    /// How long it runs with the device to itself.
    #[inline(always)]
    pub fn solo_time(&self, spec: &Spec) -> Duration {
        match self {
            Self::Marker => Duration::ZERO,
            Self::Kernel(kernel) => spec.units.solo_time(kernel),
            Self::Task(kernels) => {
                kernels.iter().map(|k| spec.units.solo_time(k)).max().unwrap_or_default()
            }
            Self::Transfer(transfer) => spec.transfer_time(transfer),
            Self::HostFunction(time) => *time,
        }
    }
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
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    /// The command.
    pub id: CommandId,
    /// Its queue.
    pub queue: QueueId,
    /// The engine that serves it.
    pub engine: EngineId,
    /// Higher is more urgent.
    pub priority: i32,
    /// What it does.
    pub work: Work<'a>,
    /// An injected hang.
    pub hang: Option<Hang>,
}

/// What only some policies ask of a job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Urgency {
    /// When its loop pass is due.
    pub deadline: Option<Moment>,
    /// The longest chain of work from its start to the end of the program.
    pub longest_path: Duration,
    /// Only under a user's policy.
    pub names: JobNames,
}

/// What the scenario calls a job, and where it is. A [`Candidate`](crate::policy::Candidate) has each of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "a candidate documents them")]
pub struct JobNames {
    pub name: Option<&'static str>,
    pub label: Option<&'static str>,
    pub queue: &'static str,
    pub context: Option<&'static str>,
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
    /// When they end, after any suspension; [`Time::MAX`] if they never do.
    pub end: Time,
    /// How many there are.
    pub groups: u32,
    /// The command that made room for them, if they had to wait.
    pub behind: Option<CommandId>,
    /// Whether a preemption ended them, so that they have to run again.
    pub is_discarded: bool,
}

/// Neighbouring units that each took as many groups of one wave.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// The wave.
    pub wave: WaveId,
    /// The first of the units.
    pub first: UnitId,
    /// How many they are.
    pub count: u32,
    /// How many groups each of them took.
    pub groups: u32,
}

impl Placed {
    /// Takes a wave's entries off the front of those that are left.
    pub fn take_wave<'a>(left: &mut &'a [Self], wave: WaveId) -> &'a [Self] {
        let own;
        (own, *left) = left.split_at(left.iter().take_while(|spot| spot.wave == wave).count());
        own
    }

    /// The positions of the units.
    pub fn units(&self) -> std::ops::Range<usize> {
        self.first.0 as usize..(self.first.0 + self.count) as usize
    }
}

/// What kernels that run together compete for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    /// Room on the units, for groups that have yet to start.
    Room,
    /// A unit's compute.
    Compute,
    /// The bandwidth of the device's memory.
    Memory,
}

/// A part of the time by which a timed kernel ran longer than it does alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slowdown {
    /// The kernel that took the most of the resource meanwhile. It is the slowed one itself if that only
    /// crowded its own groups together, or if no other timed kernel was there.
    pub by: CommandId,
    /// What it took.
    pub resource: Resource,
    /// How much time that cost.
    pub lost: Duration,
}

/// An event of the device's own, which the caller keeps in its calendar and hands back when due.
#[derive(Clone, Copy, Debug)]
pub struct Alarm {
    pub(crate) engine: EngineId,
    pub(crate) reason: AlarmReason,
    /// Where the engine keeps what the alarm is about.
    pub(crate) slot: u32,
}

impl Alarm {
    /// Whether it only has its engine dispatch again.
    pub fn is_reminder(self) -> bool {
        matches!(self.reason, AlarmReason::Review)
    }

    /// The engine that set it.
    pub fn engine(self) -> EngineId {
        self.engine
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum AlarmReason {
    /// A transfer, or a kernel with a share, ends.
    JobEnd,
    WaveEnd,
    /// A wave's room can be used again.
    Turnaround,
    /// Groups of a timed kernel end.
    TimedEnd,
    /// A slice, a switch or a policy's sleep is over.
    Review,
}

/// What an alarm has brought about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AlarmEffect {
    pub ended: Option<CommandId>,
    /// Whether it may let something start, or change a rate.
    pub needs_dispatch: bool,
}

/// The device's view of its caller, who owns the calendar and hears of progress as it happens.
pub trait Sink {
    /// The current instant.
    fn now(&self) -> Moment;
    /// Asks for [`Gpus::ring`](crate::Gpus::ring) to be called with `alarm` at `at`.
    fn schedule(&mut self, at: Moment, alarm: Alarm) -> Ticket;
    /// Takes back an alarm that has not rung.
    fn cancel(&mut self, ticket: Ticket);
    /// When anything but these alarms, which are in ascending order, may next happen.
    fn quiet_until(&self, own: &[Ticket]) -> Time;
    /// What decides ties and draws.
    fn chooser(&mut self) -> &mut Chooser;
    /// Asked only under a policy that may rank by it.
    fn urgency(&self, command: CommandId) -> Urgency;
    /// A job has started; after the command `behind`, if it waited for an engine or for units.
    fn started(&mut self, command: CommandId, behind: Option<CommandId>);
    /// A wave has started. Left out when it is the whole job, unless placement is logged. Those of a timed
    /// kernel are told of only for placement, and only once their ends are sure.
    fn wave_started(&mut self, wave: Wave) -> WaveId;
    /// A wave's end has moved. Unless placement is logged, the same kernel may just have taken its room again.
    fn wave_prolonged(&mut self, wave: WaveId, end: Time);
    /// A wave has lost its progress, and ends now.
    fn wave_discarded(&mut self, wave: WaveId);
    /// Where groups of a wave went. Only when placement is logged.
    fn placed(&mut self, placed: Placed);
    /// A timed kernel has ended late, or is late as the run ends.
    fn slowed(&mut self, command: CommandId, slowdown: Slowdown);
    /// A command has held so many of the device's threads for so long that it comes to all of them for `picoseconds`.
    /// Left out for a kernel with a share and no load, unless the GPU is shared.
    fn occupied(&mut self, command: CommandId, picoseconds: f64);
    /// A kernel has stopped. Left out when that span is its whole job.
    fn ran(&mut self, span: RunSpan);
    /// A switch has begun.
    fn switched(&mut self, switch: Switch);
    /// Groups have held their room for an event since `start`, when they were done, until now.
    fn spun(&mut self, command: CommandId, start: Time);
    /// A user's policy has shown nothing, though it holds a command.
    fn declined(&mut self);
}

impl Hang {
    /// How long work that should take `time` really does; `None` for ever.
    #[inline]
    pub(crate) fn run_time(hang: Option<Self>, time: Duration) -> Option<Duration> {
        match hang {
            None => Some(time),
            Some(Self::For(watchdog)) => Some(watchdog),
            Some(Self::Forever) => None,
        }
    }
}
