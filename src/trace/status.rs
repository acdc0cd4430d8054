//! Where a command is in its life, and how a run ended.

use cmdsim_models::Counter;
use cmdsim_sim::Time;

use super::Event;
use crate::program::stage::Stage;

/// The life of a command: `Queued`, `Flushed`, `Started`, `Finished`.
///
/// It may end in `Failed` from any of the first three, and in `Reset` from `Started`. A user event
/// begins as `Flushed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Enqueued, but still with the host.
    Queued,
    /// Handed to the device, where it may still wait for its prerequisites.
    Flushed,
    /// Running.
    Started,
    /// Ended well.
    Finished,
    /// Ended with this negative code.
    Failed(i32),
    /// Hung, and ended by the watchdog.
    Reset,
}

impl Status {
    pub(crate) fn is_failure(self) -> bool {
        self.error_code().is_some()
    }

    pub(crate) fn error_code(self) -> Option<i32> {
        Some(self.opencl_code()).filter(|&code| code < 0)
    }

    /// `CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST`.
    pub(crate) const DEPENDANT_CODE: i32 = -14;
    /// `CL_OUT_OF_RESOURCES`, which is how OpenCL drivers report a reset.
    pub(crate) const RESET_CODE: i32 = -5;

    /// Whether it has ended, well or not.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Finished | Self::Failed(_) | Self::Reset)
    }

    /// OpenCL's execution status: 3, 2, 1, 0, or negative.
    pub fn opencl_code(self) -> i32 {
        match self {
            Self::Queued => 3,
            Self::Flushed => 2,
            Self::Started => 1,
            Self::Finished => 0,
            Self::Failed(code) => code,
            Self::Reset => Self::RESET_CODE,
        }
    }

    /// The status with this OpenCL number.
    pub fn from_opencl_code(code: i32) -> Option<Self> {
        let life = [Self::Finished, Self::Started, Self::Flushed, Self::Queued];
        usize::try_from(code).map_or(Some(Self::Failed(code)), |code| life.get(code).copied())
    }

    /// CM's number, which is not in life order. CM has only `Reset` for any failure.
    pub fn cm_code(self) -> i32 {
        match self {
            Self::Queued => 0,
            Self::Flushed => 1,
            Self::Finished => 2,
            Self::Started => 3,
            Self::Failed(_) | Self::Reset => 4,
        }
    }

    pub(crate) fn has_reached(self, stage: Stage) -> bool {
        self.opencl_code() <= Self::from(stage).opencl_code()
    }
}

impl From<Stage> for Status {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Flushed => Self::Flushed,
            Stage::Started => Self::Started,
            Stage::Finished => Self::Finished,
        }
    }
}

/// A notice that an event has reached a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StatusChange {
    /// The command or user event.
    pub event: Event,
    /// What it has become.
    pub status: Status,
    /// When, on the host's clock.
    pub time: Time,
    /// When, in nanoseconds on the device's clock.
    pub device_ns: u64,
}

impl StatusChange {
    pub(crate) fn new(event: Event, status: Status, time: Time, counter: &Counter) -> Self {
        Self { event, status, time, device_ns: counter.clock_ns(time) }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, serde::Serialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// Every thread ended and every command finished.
    Finished,
    /// It ran to its end, but some commands failed or were reset.
    Failed,
    /// Work remained and nothing could advance.
    Deadlock,
    /// It was cut off at a set time.
    Stopped,
}
