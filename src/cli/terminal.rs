//! Standard output for results; standard error for diagnostics and progress.

use std::fmt::Display;
use std::io::{self, Write};

use crate::input::{Diagnostic, Error, ErrorKind, Severity, printable};

/// Prints a result. A reader that has gone away, such as `head`, is no fault.
pub(super) fn print(text: impl Display) -> Result<(), Error> {
    send(text.to_string().trim_end_matches('\n'))
}

pub(super) fn print_finding(diagnostic: &Diagnostic, severity: Severity) -> Result<(), Error> {
    send(&(diagnostic.render(severity, true) + "\n"))
}

fn send(text: &str) -> Result<(), Error> {
    let mut out = anstream::stdout().lock();
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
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
