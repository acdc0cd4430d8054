//! What a program's order of commands allows, whatever their times: races, and waits that add nothing.

pub(crate) mod happens_before;
pub(crate) mod races;
mod reachability;
mod redundant;
