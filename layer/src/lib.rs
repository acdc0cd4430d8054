//! A layer for the OpenCL loader, which logs a program's calls and the progress of its commands.
//!
//! It only writes down what happens; `cmdsim record` makes a scenario of that. This crate is internal to cmdsim.

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "it stands between a C program and a C library")]
mod agent;
pub mod log;
mod wire;

#[cfg(target_os = "linux")]
pub use agent::dispatch::{clGetLayerInfo, clInitLayer};

/// The layer as a shared library. It is empty on a system that it does not run on.
#[cfg(not(shared_library))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.so"));
