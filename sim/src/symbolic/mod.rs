//! Runs a stretch of a simulation for all values of its draws at once.
//!
//! A draw is a variable, and while the order of events stays the same, every time is linear in the draws. So a
//! [`Span`](crate::Span) can be a symbol for such a sum. Where a comparison of two can go either way, the run takes
//! one way, narrows the values that the variables may have, and notes the other as a [`Route`] still to be followed.
//!
//! Between stretches, [`Branch::settle`] forgets all but the times in the run's [`Signature`]. Runs that differed
//! only in their past can then be [merged](merge), which is what keeps their number down.

mod branch;
mod linear;
mod signature;
mod solver;
mod tracer;
mod unknowns;
mod zone;

pub use branch::{Branch, Derivation, Doubt, Route, Valuation};
pub use signature::Signature;
pub use solver::TooHard;
pub use tracer::follow;
pub(crate) use tracer::{add, compare, draw, earliest, is_less, multiply, pick, pin, subtract};
pub(crate) use unknowns::TimeSymbol;
pub use unknowns::{Grain, Unknowns, merge};
