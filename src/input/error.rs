//! Errors that name a place, a cause and a fix.

use std::fmt;
use std::io;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::text::{controls_the_display, printable};

/// Why something could not be done. `Display` gives the full report, with the offending lines.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A scenario, device, trace or argument is wrong.
    Input,
    /// A file could not be read or written.
    Io,
    /// The input is past one of the stated limits.
    Limit,
    /// A driver is missing, or real hardware refused.
    Hardware,
}

/// One message, with its place in a file if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub(super) message: String,
    pub(super) note: Option<String>,
    pub(super) help: Option<String>,
    pub(super) excerpt: Option<Excerpt>,
}

/// A place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location<'d> {
    /// Its path as given.
    pub file: &'d str,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub text: String,
    pub span: Range<usize>,
}

/// How serious a [`Diagnostic`] is where it is shown.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Severity {
    Error,
    Note,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, diagnostics: Vec<Diagnostic>) -> Self {
        Self { kind, diagnostics }
    }

    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(kind, vec![Diagnostic::new(message.into())])
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Input, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Limit, message)
    }

    pub(crate) fn reading(name: &str, error: &io::Error) -> Self {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "there is no such file; check the path".to_owned(),
            io::ErrorKind::IsADirectory => "it is a folder; name a file in it".to_owned(),
            _ => error.to_string(),
        };
        Self::of(ErrorKind::Io, format!("cannot read {name}: {cause}"))
    }

    /// The first few faults of a file, and how many more it has.
    pub(crate) fn of_faults(mut faults: impl ExactSizeIterator<Item = Diagnostic>) -> Self {
        const SHOWN: usize = 30;
        let mut diagnostics = Vec::from_iter(faults.by_ref().take(SHOWN));
        let more = faults.len();
        diagnostics.extend((more > 0).then(|| Diagnostic::new(format!("and {more} more faults"))));
        Self::new(ErrorKind::Input, diagnostics)
    }

    /// Both values, or the faults of both.
    pub(crate) fn both<A, B>(a: Result<A, Self>, b: Result<B, Self>) -> Result<(A, B), Self> {
        match (a, b) {
            (Err(a), Err(b)) => Err(Self::new(a.kind, [b.diagnostics, a.diagnostics].concat())),
            (a, b) => Ok((a?, b?)),
        }
    }

    /// The same, saying what was being done.
    pub(crate) fn within(mut self, context: &str) -> Self {
        self.diagnostics = self.diagnostics.into_iter().map(|d| d.within(context)).collect();
        self
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Each fault, in file order.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn first_message(&self) -> &str {
        self.diagnostics[0].message()
    }

    pub(crate) fn render(&self, styled: bool) -> String {
        let reports = self.diagnostics.iter().map(|d| d.render(Severity::Error, styled));
        reports.collect::<Vec<_>>().join("\n\n")
    }
}

impl Diagnostic {
    pub(crate) fn new(message: String) -> Self {
        Self { message, note: None, help: None, excerpt: None }
    }

    pub(crate) fn with_note(self, note: &str) -> Self {
        Self { note: Some(note.to_owned()), ..self }
    }

    pub(crate) fn within(self, context: &str) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// How to mend it, where the message does not say.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Where it is, if in a file.
    pub fn location(&self) -> Option<Location<'_>> {
        self.excerpt.as_ref().map(|&Excerpt { ref file, line, column, .. }| Location {
            file,
            line,
            column,
        })
    }

    pub(crate) fn render(&self, severity: Severity, styled: bool) -> String {
        let level = match severity {
            Severity::Error => Level::ERROR,
            Severity::Note => Level::NOTE,
        };
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        if let Some(Excerpt { file, line, column, text, span }) = &self.excerpt {
            // One character stands for each that would steer the terminal, to keep the column true.
            let parts = [&text[..span.start], &text[span.clone()], &text[span.end..]];
            let parts = parts
                .map(|part| part.replace(|c| c != '\t' && controls_the_display(c), "\u{fffd}"));
            let mark =
                AnnotationKind::Primary.span(parts[0].len()..parts[0].len() + parts[1].len());
            let snippet = Snippet::source(parts.concat()).line_start(*line).annotation(mark);
            group = if parts[0].chars().count() + 1 == *column {
                group.element(snippet.path(printable(file)))
            } else {
                group
                    .element(Origin::path(printable(file)).line(*line).char_column(*column))
                    .element(snippet)
            };
        }
        if let Some(note) = &self.note {
            group = group.element(Level::NOTE.message(printable(note)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help)));
        }
        if styled { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Severity::Error, false))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

/// The same as `Display`, so that `?` in `main` and `unwrap` show the report.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
