//! A trace in other programs' formats.

pub(crate) mod columns;
mod dot;
mod perfetto;
pub(crate) mod table;
