//! Standard output for results; standard error for diagnostics and progress.

use std::fmt::Display;
use std::io::{self, Write};

use crate::input::{Diagnostic, Error, ErrorKind, Severity, printable};

/// Prints a result. A reader that has gone away, such as `head`, is no fault.
pub(super) fn print(text: impl Display) -> Result<(), Error> {
    let text = text.to_string();
    let mut out = io::stdout().lock();
    match writeln!(out, "{}", text.trim_end_matches('\n')).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::of(ErrorKind::Io, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Colour is dropped for a pipe and under `NO_COLOR`. There is nowhere to report a failure to.
fn tell(text: &str) {
    _ = writeln!(anstream::stderr(), "{text}");
}

pub(super) fn report(error: &Error) {
    tell(&error.render(true));
}

pub(super) fn diagnose(diagnostic: &Diagnostic, severity: Severity) {
    tell(&(diagnostic.render(severity, true) + "\n"));
}

pub(super) fn note(text: &str) {
    tell(&printable(text));
}
