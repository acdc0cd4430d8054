//! A deterministic discrete-event simulator of a GPU command engine.
//!
//! Given a host program and a device, cmdsim says when each command runs and why it waited. Kernel
//! times are inputs; everything between them is predicted.
//!
//! ```
//! let scenario: cmdsim::Scenario = r#"Scenario(device: "h100", host: [Kernel(time: "1ms"), Finish()])"#.parse()?;
//! let trace = scenario.run()?;
//! println!("{}", trace.summary());
//! # Ok::<(), cmdsim::Error>(())
//! ```
//!
//! - [`Scenario`] runs a RON file, and [`Context`] takes one call at a time. Both give a [`Trace`].
//! - [`Device`] is the modelled GPU, with a [`policy`] of your own if you like.
//! - [`WhatIf`], [`Sweep`], [`Scenario::explain`], [`Scenario::diff`] and [`Scenario::check`] run variants of a scenario.
//! - [`Scenario::explore`] searches every duration and every order of ties.
//! - [`testing`] generates scenarios and checks traces.
//!
//! The features `charts`, `import` and `hardware` add pictures, profiler traces and real devices.
//! The default, `cli`, adds the command and all three.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "some internals serve only the features")
)]

mod analysis;
#[cfg(feature = "hardware")]
mod backends;
#[cfg(feature = "charts")]
mod chart;
mod checker;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod context;
mod device;
mod export;
#[cfg(feature = "import")]
mod import;
mod input;
mod interrupt;
mod lanes;
#[cfg(feature = "charts")]
mod page;
mod plan;
mod program;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod record;
mod reference;
mod report;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod request;
mod runtime;
mod scenario;
mod statistics;
mod study;
mod trace;
mod whatif;

pub use analysis::Summary;
pub use analysis::compare::Comparison;
pub use analysis::path::{Part, Segment};
pub use analysis::profile::{Grouping, Profile};
pub use analysis::response::{Pass, TimedLoop};
pub use analysis::timeline::Timeline;
#[cfg(feature = "charts")]
pub use chart::{Chart, ChartStyle, Length};
pub use cmdsim_models::{CommandId, QueueId};
pub use cmdsim_sim::units::UnitError;
pub use cmdsim_sim::{Duration, Time};
pub use context::{CallError, Context, KernelSpec, Operation, QueueOptions};
pub use device::Device;
#[cfg(feature = "import")]
pub use import::{Import, ImportOptions};
pub use input::{Diagnostic, Error, ErrorKind, Location};
#[cfg(feature = "charts")]
pub use lanes::categories::ColorBy;
#[cfg(feature = "charts")]
pub use page::Page;
pub use program::command::CommandKind;
pub use program::stage::Stage;
pub use scenario::Scenario;
pub use study::check::{Finding, FindingKind};
pub use study::diff::Diff;
pub use study::explain::{Explanation, Suggestion};
pub use study::explore::{Budget, Exploration, Explorer, Hazard, Witness, WorstCase};
pub use study::sweep::Sweep;
pub use study::sweep::point::SweepPoint;
pub use study::sweep::results::SweepResults;
pub use trace::{
    Command, Event, KernelInfo, Outcome, Placement, Status, StatusChange, Ticks, Trace,
};
pub use whatif::WhatIf;

/// Scenarios written in Rust, for generators and for programs that make them.
pub mod build {
    pub use crate::scenario::build::{
        ContextSpec, HostStep, PartitionSpec, QueueSpec, ScenarioBuilder, ThreadSpec, Timing,
    };
}

/// Intel CM's view of a [`Context`]'s events.
pub mod cm {
    pub use crate::context::cm::{CmEvent, DEFAULT_TIMEOUT, Timestamp};
}

/// Measuring scenarios on real devices, and fitting a [`Device`] to them. Needs the feature `hardware`.
#[cfg(feature = "hardware")]
pub mod hardware {
    pub use crate::backends::measure::Measurement;
    pub use crate::backends::{Backend, Hardware};
    pub use crate::study::calibrate::Calibration;
}

/// OpenCL's numbers for command types and profiling queries.
pub mod opencl {
    pub use crate::context::opencl::{CommandType, Profiling};
}

/// Parboil's timers.
pub mod parboil {
    pub use crate::analysis::TimerReport;
    pub use crate::program::stage::TimerCategory;
}

/// Scheduling policies of your own. One that only ranks is a closure; any other implements [`Policy`](policy::Policy).
///
/// ```
/// use cmdsim::policy::Ranked;
/// use cmdsim::{Device, Scenario};
///
/// let scenario: Scenario = r#"Scenario(queues: [(name: "q", order: OutOfOrder)], host: [
///     Kernel(name: "short", time: "1ms"), Kernel(name: "long", time: "5ms"),
/// ])"#.parse()?;
/// let mut device = Device::default();
/// device.set_policy("longest", || Ranked::new(|command| std::cmp::Reverse(command.duration)));
/// let trace = scenario.with_device(device).run()?;
/// assert_eq!(trace.command("short").unwrap().started().unwrap().to_string(), "5 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
pub mod policy {
    pub use cmdsim_models::policy::{Candidate, Policy, Ranked};
}

/// A generator of scenarios and an independent checker of traces, for property tests.
pub mod testing {
    pub use crate::checker::agreement::agrees_with_reference;
    pub use crate::checker::cases::generator::{Dice, Generator, Mix};
    pub use crate::checker::cases::property::{Case, Counterexample, for_all, invariants_hold};
    pub use crate::checker::cases::random_scenario::Coverage;
    pub use crate::checker::{Invariant, Violation, verify, verify_measured};
}
