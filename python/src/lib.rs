//! `cmdsim._native`: what the Python package needs of the library. `cmdsim/_native.pyi` documents it.

mod errors;
mod generator;
mod policy;
mod report;
mod requests;
mod table;
mod worker;

use std::ffi::OsString;

use cmdsim::cli::{self, Invocation};
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: cli::Allocator = cli::Allocator;

#[pyfunction]
fn main(py: Python<'_>, launcher: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::run(&Invocation { launcher: Some(launcher), arguments }))
}

/// Rust's escapes are RON's.
#[pyfunction]
fn quote(text: &str) -> String {
    format!("{text:?}")
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::generator::Case;
    #[pymodule_export]
    use super::policy::{Candidate, is_built_in};
    #[pymodule_export]
    use super::report::{Report, Witness};
    #[pymodule_export]
    use super::requests::{
        Input, Request, accuracy, check, compare, diff, explain, normalise, run, sweep,
    };
    #[pymodule_export]
    use super::table::Table;
    #[pymodule_export]
    use super::{main, quote};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
