//! The errors of host calls, with their numbers in OpenCL and CM.

use crate::input::Diagnostic;

/// Why a call on a [`Context`](crate::Context) failed. Unless it says otherwise, nothing changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// `CL_INVALID_VALUE`.
    #[error("{0}")]
    InvalidValue(String),
    /// `CL_INVALID_QUEUE_PROPERTIES`.
    #[error("the device does not support such a queue")]
    InvalidQueueProperties,
    /// `CL_INVALID_COMMAND_QUEUE`.
    #[error("the queue is not one of this context's")]
    InvalidQueue,
    /// `CL_INVALID_EVENT_WAIT_LIST`.
    #[error("the wait list holds an event that was released or is not this context's")]
    InvalidWaitList,
    /// `CL_INVALID_EVENT`.
    #[error("the event was released, is not this context's, or is of the wrong kind")]
    InvalidEvent,
    /// `CL_INVALID_OPERATION`.
    #[error("a user event was signalled twice, or a callback tried to block")]
    InvalidOperation,
    /// `CL_INVALID_WORK_GROUP_SIZE`.
    #[error("{0}")]
    InvalidWorkGroup(String),
    /// `CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST`. A wait that gives this has still waited.
    #[error("an event that the call depends on has failed")]
    FailedEventInWaitList,
    /// `CL_PROFILING_INFO_NOT_AVAILABLE`, and CM's plain failure.
    #[error("times need a finished command in a queue with profiling")]
    ProfilingNotAvailable,
    /// CM's `CM_EXCEED_MAX_KERNEL_PER_ENQUEUE`.
    #[error("a task holds at most 16 kernels")]
    TooManyKernels,
    /// CM's `CM_INVALID_PARAM_SIZE`.
    #[error("the task has no kernel at that position")]
    NoSuchKernel,
    /// CM's `CM_EXCEED_MAX_TIMEOUT`. The time has passed.
    #[error("the wait timed out")]
    TimedOut,
    /// The call would never return on a real device. Every later call gives the same error.
    #[error("{}", .0.message())]
    Deadlock(Box<Diagnostic>),
    /// The clock would pass 100 days. Every later call gives the same error.
    #[error("the run would pass the limit of 100 days of virtual time")]
    TimeLimit,
    /// Over 100 million waves of work-groups have run. Every later call gives the same error.
    #[error("the run is over the limit of 100,000,000 waves")]
    WaveLimit,
}

impl CallError {
    pub(super) fn invalid(rule: &str) -> Self {
        Self::InvalidValue(rule.to_owned())
    }

    /// The OpenCL error code, where OpenCL has this error.
    pub fn opencl_code(&self) -> Option<i32> {
        Some(match self {
            Self::ProfilingNotAvailable => -7,
            Self::FailedEventInWaitList => -14,
            Self::InvalidValue(_) => -30,
            Self::InvalidQueueProperties => -35,
            Self::InvalidQueue => -36,
            Self::InvalidWorkGroup(_) => -54,
            Self::InvalidWaitList => -57,
            Self::InvalidEvent => -58,
            Self::InvalidOperation => -59,
            Self::TooManyKernels
            | Self::NoSuchKernel
            | Self::TimedOut
            | Self::Deadlock(_)
            | Self::TimeLimit
            | Self::WaveLimit => return None,
        })
    }

    /// The CM return code; -1 for whatever CM has no code of its own for.
    pub fn cm_code(&self) -> i32 {
        match self {
            Self::InvalidValue(_) => -10,
            Self::TooManyKernels => -21,
            Self::TimedOut => -26,
            Self::FailedEventInWaitList => -44,
            Self::InvalidEvent | Self::InvalidQueue => -90,
            Self::NoSuchKernel => -92,
            _ => -1,
        }
    }
}
