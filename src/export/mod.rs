//! A trace in other programs' formats.

mod dot;
mod perfetto;
pub(crate) mod table;
