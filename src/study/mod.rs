//! Everything that simulates more than once.

pub(crate) mod accuracy;
pub(crate) mod blame;
#[cfg(feature = "hardware")]
pub(crate) mod calibrate;
mod changes;
pub(crate) mod check;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod explore;
pub(crate) mod prediction;
pub(crate) mod sweep;
mod unprofiled;
