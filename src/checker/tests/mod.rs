//! Tests of the checker that need the inside of a trace.

mod corrupted;
mod longest_paths;
mod ties;
