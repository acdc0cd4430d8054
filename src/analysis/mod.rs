//! What a trace means. These modules read the trace and never simulate.

pub(crate) mod breakdown;
pub(crate) mod communication;
pub(crate) mod compare;
pub(crate) mod contention;
pub(crate) mod delay;
pub(crate) mod figures;
pub(crate) mod headline;
pub(crate) mod intervals;
mod overlap;
mod parboil;
pub(crate) mod path;
pub(crate) mod profile;
pub(crate) mod ranks;
pub(crate) mod response;
mod summary;
pub(crate) mod timeline;
pub(crate) mod tree;
pub(crate) mod warnings;

pub use parboil::TimerReport;
pub use summary::Summary;
