//! The stages that callbacks wait for, and the categories of Parboil's timers.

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
