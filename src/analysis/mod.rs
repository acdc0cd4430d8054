//! What a trace means. These modules read the trace and never simulate.

mod intervals;
mod overlap;
mod parboil;
pub(crate) mod report;
pub(crate) mod response;
mod summary;
mod warnings;

pub use parboil::TimerReport;
pub use summary::Summary;
