//! A file's text, and faults found at places in it.

use std::ops::Range;
use std::path::Path;

use super::error::Excerpt;
use super::{Diagnostic, Error, Stream, leading_word};

/// The byte offset of a step or field name in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(pub u32);

impl Place {
    /// For what was not read from a file.
    pub const NOWHERE: Self = Self(u32::MAX);

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault(Box::new(FaultParts {
            place: self,
            culprit: None,
            message: message.into(),
            help: None,
        }))
    }
}

/// Something wrong at a place. Its line and column are worked out only when it is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Deref)]
#[deref(forward)]
pub(crate) struct Fault(Box<FaultParts>);

/// Boxed, so that a result that may hold a fault is returned in registers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FaultParts {
    pub place: Place,
    /// The text to underline, if not the whole value.
    culprit: Option<Box<str>>,
    pub message: String,
    pub help: Option<Box<str>>,
}

impl Fault {
    pub fn at(mut self, place: Place) -> Self {
        self.0.place = place;
        self
    }

    pub fn about(mut self, culprit: &str) -> Self {
        self.0.culprit = Some(culprit.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into().into());
        self
    }
}

#[derive(Debug, Default)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Stream::open(path)?.into_source()
    }

    /// For text that came from no file.
    pub fn of_text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.trim_start_matches('\u{feff}').to_owned() }
    }

    /// The place of a slice of this text.
    pub fn place_of(&self, slice: &str) -> Place {
        Place((slice.as_ptr() as usize - self.text.as_ptr() as usize) as u32)
    }

    pub fn error(&self, mut faults: Vec<Fault>) -> Error {
        faults.sort();
        faults.dedup();
        Error::of_faults(faults.iter().map(|fault| self.locate(fault)))
    }

    pub fn locate(&self, fault: &Fault) -> Diagnostic {
        let mut diagnostic = match self.span(fault) {
            Some(span) => self.diagnostic(span, fault.message.clone()),
            None => Diagnostic::new(fault.message.clone()),
        };
        diagnostic.help = fault.help.as_deref().map(str::to_owned);
        diagnostic
    }

    /// A step's name, or a field's value.
    fn span(&self, fault: &Fault) -> Option<Range<usize>> {
        const SEARCHED: usize = 1 << 16;
        let start = fault.place.0 as usize;
        let rest = self.text.get(start..)?;
        let rest =
            &rest[..(0..=SEARCHED.min(rest.len())).rfind(|&end| rest.is_char_boundary(end))?];
        if let Some(culprit) = &fault.culprit
            && let Some(offset) = rest.find(&**culprit)
        {
            return Some(start + offset..start + offset + culprit.len());
        }
        let word = leading_word(rest).len();
        let Some(value) = rest[word..].trim_start().strip_prefix(':').map(str::trim_start) else {
            return Some(start..start + word);
        };
        let length = match value.chars().next() {
            Some('"') => value[1..].find('"').map(|end| end + 2),
            Some('[') => value.find(']').map(|end| end + 1),
            _ => value
                .find([',', ')', '\n'])
                .map(|end| end + usize::from(value[..end].contains('('))),
        };
        let from = start + rest.len() - value.len();
        Some(from..from + length.unwrap_or(value.len()))
    }

    pub fn diagnostic(&self, span: Range<usize>, message: String) -> Diagnostic {
        const CONTEXT: usize = 1_000;
        let (before, after) = self.text.split_at(span.start);
        let head = &before[before.rfind('\n').map_or(0, |end| end + 1)..];
        let tail = after.lines().next().unwrap_or_default();
        // A generated file may be one enormous line.
        let skipped = head.char_indices().rev().nth(CONTEXT).map_or(0, |(offset, _)| offset);
        let kept = tail.char_indices().nth(2 * CONTEXT).map_or(tail.len(), |(offset, _)| offset);
        let from = head.len() - skipped;
        let excerpt = Excerpt {
            file: self.name.clone(),
            line: 1 + before.bytes().filter(|&byte| byte == b'\n').count(),
            column: 1 + head.chars().count(),
            text: format!("{}{}", &head[skipped..], &tail[..kept]),
            span: from..from + span.len().min(kept),
        };
        Diagnostic { excerpt: Some(excerpt), ..Diagnostic::new(message) }
    }
}
