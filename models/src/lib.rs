//! The modelled GPU of cmdsim: hardware channels, compute units with their work-group dispatcher,
//! copy engines on a shared link, the tick counter, and the links between GPUs.
//!
//! This crate knows nothing of events, wait lists, scenarios or files. Its caller passes commands
//! through their context's [`Channels`], hands each [`Job`] that comes out to the [`Gpus`], owns the
//! calendar, and hears of progress through a [`Sink`].
//!
//! It is an internal part of the `cmdsim` crate, which re-exports what is stable.

mod channels;
mod contention;
mod copy_engine;
mod counter;
mod dispatcher;
mod gpus;
mod identifier;
mod job;
mod links;
mod network;
mod placement;
pub mod policy;
mod policy_copy_engine;
mod progress;
mod ready;
mod sharing;
mod slots;
pub mod spec;
mod suggest;
mod topology;
mod units;

pub use channels::Channels;
pub use counter::Counter;
pub use gpus::Gpus;
pub use identifier::Identifier;
pub use job::{
    Alarm, Amount, CommandId, Demand, Direction, Grid, Hang, Job, JobNames, Kernel, Load, Placed,
    QueueId, Resource, Share, Sink, Slowdown, TimeOf, Transfer, Urgency, Wave, WaveId, Work,
};
pub use links::{FlowId, Links};
pub use network::{Routing, Spread, Traffic};
pub use sharing::{
    INTERRUPTION_LIMIT, Interruption, MigInstance, RunSpan, Switch, SwitchKind, Tenancy,
};
pub use suggest::{nearest, unknown};
pub use topology::{ContextId, EngineId, EngineInfo, EngineKind, GpuId, Routes, Topology};
pub use units::{Footprint, UnitId};
