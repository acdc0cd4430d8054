//! One host call, with every value worked out: what a program yields and the runtime takes.

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

use super::Injected;
use super::command::{CommandKind, DetailId, Length};

/// A stage of a command's life that a callback can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[non_exhaustive]
pub enum Stage {
    /// Handed to the device: OpenCL's `CL_SUBMITTED`.
    Flushed,
    /// `CL_RUNNING`.
    Started,
    /// `CL_COMPLETE`.
    Finished,
}

/// A Parboil timer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimerCategory {
    /// No timer runs. Switching to it waits for the device.
    #[default]
    None,
    /// Input and output, on the host's clock.
    IO,
    /// Kernels, timed between markers on the device.
    Kernel,
    /// Blocking copies, on the host's clock. Switching to it waits for the device.
    Copy,
    /// Host time spent in the driver.
    Driver,
    /// Asynchronous copies, timed between markers on the device.
    CopyAsync,
    /// Host computation.
    Compute,
}

/// A call. The events that it names travel beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Enqueue(Enqueue),
    Work(Duration),
    UserEvent,
    Signal {
        error: Option<i32>,
    },
    Flush {
        queue: Option<QueueId>,
        cost: Cost,
    },
    Finish {
        queue: Option<QueueId>,
        cost: Cost,
    },
    Wait {
        timeout: Option<Duration>,
        cost: Cost,
    },
    Poll {
        every: Duration,
    },
    Callback {
        on: Stage,
    },
    Timer {
        category: TimerCategory,
        queue: QueueId,
    },
    /// A pass of a timed loop begins.
    Release(Release),
    /// The steps of that pass are done.
    EndPass,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Enqueue {
    pub kind: CommandKind,
    pub queue: QueueId,
    pub length: Length,
    pub detail: DetailId,
    pub fault: Option<Injected>,
}

/// Figures that replace the device's for one waiting call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub call_time: Option<Duration>,
    /// From the end of what it waits for to its return.
    pub latency: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    pub index: u32,
    /// From the loop's start; `None` when the pass follows the one before at once.
    pub at: Option<Duration>,
    pub deadline: Option<Duration>,
}
