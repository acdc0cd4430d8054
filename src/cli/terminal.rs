//! Standard output for results; standard error for diagnostics and progress.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::input::{Diagnostic, Error, ErrorKind, Severity, Stream, printable};
use crate::request::Notice;

/// Prints a result. A reader that has gone away, such as `head`, is no fault.
pub(super) fn print(text: impl Display) -> Result<(), Error> {
    let mut out = anstream::stdout().lock();
    match writeln!(out, "{}", text.to_string().trim_end_matches('\n')).and_then(|()| out.flush()) {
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

pub(super) fn notice(notice: Notice) {
    match notice {
        Notice::Line(text) => note(&text),
        Notice::Detail(text) => paragraph("  ", &text),
        Notice::Warning(text) => note(&format!("warning: {text}")),
        Notice::DetailedWarning(text) => paragraph("  ", &format!("warning: {text}")),
        Notice::Omission(text) => paragraph("note: ", &text),
        Notice::Placed(diagnostic) => diagnose(&diagnostic, Severity::Note),
        Notice::Wrote(path) => note(&format!("wrote {path}")),
    }
}

pub(super) fn note(text: &str) {
    tell(&printable(text));
}

pub(super) fn paragraph(lead: &str, text: &str) {
    let mut lines = String::new();
    _ = crate::report::paragraph(&mut lines, lead, &printable(text));
    tell(lines.trim_end());
}

/// A bar that shows only on a terminal, and leaves nothing behind.
pub(super) fn progress(length: u64, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{bar:32}} {counts}, {{eta}} left {{msg}}"))
        .expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Shows how far `read` has got through a large file.
pub(super) fn while_reading<T>(stream: Stream, read: impl FnOnce(Stream) -> T) -> T {
    const LARGE: u64 = 4 << 20;
    if stream.size < LARGE {
        return read(stream);
    }
    let (bar, position) =
        (progress(stream.size, "{bytes} of {total_bytes}"), stream.progress.clone());
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(std::time::Duration::from_millis(100))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                bar.set_position(position.load(Ordering::Relaxed));
            }
        });
        let _working = working;
        read(stream)
    })
}
