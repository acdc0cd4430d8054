//! A deterministic discrete-event simulator of a GPU command engine.

mod analysis;
#[cfg(feature = "charts")]
mod chart;
mod checker;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod context;
mod device;
mod export;
#[cfg(feature = "hardware")]
pub mod hardware;
#[cfg(feature = "import")]
mod import;
mod input;
mod program;
mod runtime;
mod scenario;
mod study;
mod trace;
mod whatif;

pub use analysis::compare::Comparison;
pub use analysis::path::{Part, Segment};
pub use analysis::response::{Pass, TimedLoop};
pub use analysis::timeline::Timeline;
pub use analysis::{Summary, TimerReport};
#[cfg(feature = "charts")]
pub use chart::Chart;
pub use cmdsim_models::{CommandId, QueueId};
pub use cmdsim_sim::{Duration, Time};
pub use context::{CallError, Context, KernelSpec, Operation, QueueOptions};
pub use device::Device;
#[cfg(feature = "import")]
pub use import::{Import, ImportOptions};
pub use input::{Diagnostic, Error, ErrorKind};
pub use program::command::CommandKind;
pub use program::op::{Stage, TimerCategory};
pub use scenario::Scenario;
pub use study::check::{Finding, FindingKind};
pub use study::explain::{Explanation, Suggestion};
pub use study::sweep::Sweep;
pub use study::sweep::results::SweepResults;
pub use trace::{
    Command, Event, KernelInfo, Outcome, Placement, Status, StatusChange, Ticks, Trace,
};
pub use whatif::WhatIf;

/// Scheduling policies of your own; see [`Device::set_policy`].
pub mod policy {
    pub use cmdsim_models::policy::{Candidate, Policy, Ranked};
}

/// Intel CM's view of a [`Context`]'s events.
pub mod cm {
    pub use crate::context::cm::{CmEvent, DEFAULT_TIMEOUT, Timestamp};
}

/// OpenCL's numbers for command types and profiling queries.
pub mod opencl {
    pub use crate::context::opencl::{CommandType, Profiling};
}

/// A generator of scenarios and an independent checker of traces, for property tests.
pub mod testing {
    pub use crate::checker::generate::Coverage;
    pub use crate::checker::property::{Case, Counterexample, for_all, invariants_hold};
    pub use crate::checker::{Invariant, Violation, verify, verify_measured};
}
