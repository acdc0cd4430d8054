//! Generated cases for property tests, and their shrinking.

pub(crate) mod generator;
pub(crate) mod parts;
pub(crate) mod property;
pub(crate) mod random_scenario;
mod shrink;
