//! The discrete-event core of cmdsim: integer time, an event calendar, units and seeded draws.
//!
//! This crate knows nothing of GPUs. Its one ordering rule: events leave the [`Calendar`] by time,
//! and within an instant in the order they were scheduled, unless the [`Chooser`] says otherwise.
//!
//! It is an internal part of the `cmdsim` crate, which re-exports what is stable.

mod calendar;
mod chooser;
mod moment;
mod queue;
mod random;
pub mod symbolic;
mod time;
pub mod units;

pub use calendar::{Calendar, Ticket};
pub use chooser::{Chooser, Draw, DrawKey, Drawn, Log, Script, Tie};
pub use moment::{InstantKey, Moment, Span};
pub use queue::{Keyed, PriorityQueue};
pub use random::{Distribution, Support, stable_hash, stream, uunifast};
pub use time::{Duration, LATEST_PS, Time};
