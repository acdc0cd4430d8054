//! What a user asks for, at the command line or in Python, and the report that answers it. The two share all of
//! this, and so give the same bytes. Not a stable API.
#![allow(missing_docs, reason = "only the command and the Python package use it")]

mod check;
mod compare;
mod diff;
mod explain;
mod flags;
mod input;
mod options;
mod output;
mod picture;
mod replay;
mod report;
mod run;
mod sweep;
mod witnesses;

pub use check::{CheckReport, SearchArgs};
pub use compare::{AccuracyReport, ComparisonReport, Side};
pub use diff::{DiffLevel, DiffReport};
pub use explain::{ExplainReport, ExplainSubject};
pub use flags::{normalise_flags, parse_flags};
pub(crate) use flags::{pair, time};
pub use input::{Input, Loaded};
pub use options::{Options, RunSettings};
pub use output::{Format, Output};
pub(crate) use picture::style_flags;
pub use picture::{Picture, PictureArgs, PlotAxes, StyleArgs, View, Zoom};
pub(crate) use replay::TracePart;
pub use report::{Report, TableKind, render, save};
pub use run::RunReport;
pub use sweep::{SweepAxes, SweepReport};
pub use witnesses::WitnessFolder;

pub use crate::checker::cases::parts::GeneratedCase;
pub use crate::export::columns::{Cells, Columns};
pub use crate::interrupt::{InterruptCheck, replace_interrupt_check};

use crate::input::Diagnostic;

/// What is said beside a report.
#[derive(Clone, Debug)]
pub enum Notice {
    Line(String),
    /// A paragraph under the line before it.
    Detail(String),
    Warning(String),
    /// A warning as such a paragraph.
    DetailedWarning(String),
    /// What a page leaves out.
    Omission(String),
    /// With a place in a file.
    Placed(Diagnostic),
    /// The path of a file that has been written.
    Wrote(String),
}

impl Notice {
    fn warning(text: impl std::fmt::Display) -> Self {
        Self::Warning(text.to_string())
    }

    fn detailed_warning(text: impl std::fmt::Display) -> Self {
        Self::DetailedWarning(text.to_string())
    }
}

/// Hears each notice as it comes.
pub type Audience<'a> = &'a (dyn Fn(Notice) + Sync);
