//! How the queues of one GPU share its units, and what the device reports of that.

use std::ops::Range;

use cmdsim_sim::{Duration, Time};

use crate::spec::Preemption;
use crate::{CommandId, ContextId, GpuId, QueueId, Share};

/// How many context switches, preemptions and wake-ups of a policy a run may have together.
pub const INTERRUPTION_LIMIT: u64 = 10_000_000;

/// The terms on which a queue's kernels get the units.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenancy {
    /// Its GPU.
    pub gpu: GpuId,
    /// Its context, among that GPU's.
    pub context: ContextId,
    /// That context's priority. Higher takes the GPU at once, and equals take turns.
    pub priority: i32,
    /// That context's time slice, if it has a limit.
    pub timeslice: Option<Duration>,
    /// The units that it may use.
    pub units: Range<u32>,
    /// The MIG instance that those units are.
    pub instance: Option<MigInstance>,
    /// What becomes of its running kernels when a more urgent one needs their room.
    pub preemption: Preemption,
}

/// A partition with memory bandwidth of its own, whose contexts take turns apart from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MigInstance {
    /// Its first unit, which tells it from the others.
    pub first_unit: u32,
    /// Its part of the memory's bandwidth.
    pub memory: Share,
}

/// A span in which a kernel ran without being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunSpan {
    /// The kernel's command.
    pub command: CommandId,
    /// Its position within a task.
    pub kernel: u8,
    /// When it started or went on.
    pub start: Time,
    /// When it stopped.
    pub end: Time,
    /// `None` if it ended, or the run did.
    pub interruption: Option<Interruption>,
}

/// Why a kernel stopped before its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// Its context gave up the GPU.
    ContextSwitch,
    /// It had to give up its room.
    Preempted {
        /// For whom; `None` if a user's policy just stopped it.
        by: Option<CommandId>,
        /// If it has to restart: how long its oldest groups had run in vain.
        lost: Option<Duration>,
    },
}

/// A span in which units ran nothing, since their state was being saved or restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// When it began.
    pub start: Time,
    /// When it ends, which may be after the run.
    pub end: Time,
    /// A queue of the context that gets the GPU, or the queue of the command that preempts.
    pub queue: QueueId,
    /// What it is for.
    pub kind: SwitchKind,
}

/// What a [`Switch`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SwitchKind {
    /// Another context gets the GPU. The first gets it in no time.
    Context,
    /// Kernels were preempted.
    Preemption,
}
