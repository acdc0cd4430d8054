//! What users hand us: files, their text, and errors that point into it.

mod error;
pub(crate) mod folder;
mod source;
mod stream;
mod syntax;
pub(crate) mod table;
mod text;

#[cfg(feature = "charts")]
pub(crate) use error::Severity;
pub use error::{Diagnostic, Error, ErrorKind, Location};
pub(crate) use source::{Fault, Place, Source};
#[cfg(feature = "import")]
pub(crate) use stream::Content;
pub(crate) use stream::Stream;
#[cfg(feature = "charts")]
pub(crate) use text::capitalised;
#[cfg(feature = "cli")]
pub(crate) use text::split_list;
pub(crate) use text::{
    count, escape_formula, grouped, is_word_char, leading_word, printable, range_ends,
    shell_quoted, shorten,
};
