//! What users hand us: files, their text, and errors that point into it.

mod error;
mod source;
mod stream;
pub(crate) mod table;
mod text;

pub(crate) use error::Severity;
pub use error::{Diagnostic, Error, ErrorKind};
pub(crate) use source::{Fault, Place, Source};
pub(crate) use stream::{Content, Stream};
pub(crate) use text::{count, inert, printable, shorten};
