//! A deterministic discrete-event simulator of a GPU command engine.

mod analysis;
#[cfg(feature = "charts")]
mod chart;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod device;
mod export;
mod input;
mod program;
mod runtime;
mod scenario;
mod trace;

pub use analysis::response::{Pass, TimedLoop};
pub use analysis::{Summary, TimerReport};
#[cfg(feature = "charts")]
pub use chart::Chart;
pub use cmdsim_models::{CommandId, QueueId};
pub use cmdsim_sim::{Duration, Time};
pub use device::Device;
pub use input::{Diagnostic, Error, ErrorKind};
pub use program::command::CommandKind;
pub use program::op::{Stage, TimerCategory};
pub use scenario::Scenario;
pub use trace::{Command, Event, Outcome, Status, StatusChange, Ticks, Trace};

/// Scheduling policies of your own; see [`Device::set_policy`].
pub mod policy {
    pub use cmdsim_models::policy::{Candidate, Policy, Ranked};
}
