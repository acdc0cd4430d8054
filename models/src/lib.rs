//! The modelled GPU of cmdsim: hardware channels, compute units with their work-group dispatcher,
//! copy engines on a shared link, and the tick counter.
//!
//! This crate knows nothing of events, wait lists, scenarios or files. Its caller releases a
//! [`Job`] once the job may run, owns the calendar, and hears of progress through a [`Sink`].
//!
//! It is an internal part of the `cmdsim` crate, which re-exports what is stable.

mod channels;
mod counter;
mod dispatcher;
mod engines;
mod gpu;
mod identifier;
mod job;
mod placement;
pub mod policy;
pub mod spec;
mod suggest;
mod units;

pub use counter::Counter;
pub use gpu::Gpu;
pub use identifier::Identifier;
pub use job::{
    Alarm, Amount, CommandId, Demand, Direction, Engine, Grid, Hang, Job, Kernel, Notice, QueueId,
    Share, Sink, Transfer, Wave, WaveId, Work,
};
pub use suggest::{nearest, unknown};
pub use units::{Footprint, UnitId};
