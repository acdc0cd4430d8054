//! Everything that simulates more than once.

pub(crate) mod check;
