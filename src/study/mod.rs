//! Everything that simulates more than once.

pub(crate) mod accuracy;
pub(crate) mod check;
pub(crate) mod explain;
pub(crate) mod prediction;
