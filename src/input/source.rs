//! A file's text, and faults found at places in it.

use std::ops::Range;
use std::path::Path;

use ron::error::SpannedError;

use super::error::Excerpt;
use super::{Diagnostic, Error, ErrorKind, Stream};

/// The byte offset of a step or field name in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(pub u32);

impl Place {
    /// For what was not read from a file.
    pub const NOWHERE: Self = Self(u32::MAX);

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { place: self, culprit: None, message: message.into(), help: None }
    }
}

/// Something wrong at a place. Its line and column are worked out only when it is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fault {
    pub place: Place,
    /// The text to underline, if not the whole value.
    culprit: Option<Box<str>>,
    pub message: String,
    pub help: Option<Box<str>>,
}

impl Fault {
    pub fn about(self, culprit: &str) -> Self {
        Self { culprit: Some(culprit.into()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into().into()), ..self }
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

    /// The place of a slice of this text.
    pub fn place_of(&self, slice: &str) -> Place {
        Place((slice.as_ptr() as usize - self.text.as_ptr() as usize) as u32)
    }

    pub fn error(&self, mut faults: Vec<Fault>) -> Error {
        const SHOWN: usize = 30;
        faults.sort();
        faults.dedup();
        let mut diagnostics: Vec<_> = faults.iter().take(SHOWN).map(|f| self.locate(f)).collect();
        if faults.len() > SHOWN {
            diagnostics.push(Diagnostic::new(format!("and {} more faults", faults.len() - SHOWN)));
        }
        Error::new(ErrorKind::Input, diagnostics)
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
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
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

    /// A fault of syntax, in words that need no knowledge of RON's grammar.
    pub fn syntax_error(&self, error: &SpannedError, root: &str) -> Error {
        use ron::Error as Ron;
        let position = error.span.end;
        let line: usize =
            self.text.split_inclusive('\n').take(position.line - 1).map(str::len).sum();
        let column = self.text[line..].char_indices().nth(position.col - 1);
        let offset = column.map_or(self.text.len(), |(column, _)| line + column);
        let rest = &self.text[offset..];
        let next = rest.chars().next();
        let (message, help) = match &error.code {
            _ if self.text.trim().is_empty() => {
                ("the file is empty".to_owned(), format!("it should hold `{root}( .. )`"))
            }
            Ron::ExceededRecursionLimit => {
                ("this is nested too deeply".to_owned(), "steps may nest 32 deep".to_owned())
            }
            code @ (Ron::ExpectedNamedStructLike(_) | Ron::ExpectedDifferentStructName { .. }) => (
                code.to_string(),
                format!("the file is `{root}( .. )`, and entries are written `(name: \"x\", ..)`"),
            ),
            code => {
                let help = match (code, next) {
                    (_, None) => "the file ends early; close every quote, bracket and parenthesis",
                    (_, Some('“' | '”' | '‘' | '’' | '\'')) => {
                        "text goes in straight double quotes"
                    }
                    (_, Some('#' | ';')) => {
                        "comments start with //, and items are separated by commas"
                    }
                    (Ron::ExpectedStructLike, _) => "every step has parentheses, as in `Finish()`",
                    (Ron::ExpectedIdentifier | Ron::ExpectedMapColon, _) => {
                        "arguments are named, as in `Work(time: \"1ms\")`"
                    }
                    (Ron::InvalidEscape(_), _) => "write a backslash twice, or use / in a path",
                    (Ron::ExpectedArray, _) => "a list goes in square brackets",
                    _ if self.text[..offset].ends_with(|c: char| c.is_ascii_digit()) => {
                        "a quantity with a unit goes in quotes, as in \"250us\""
                    }
                    _ => "check the commas, quotes and brackets here and just before",
                };
                (code.to_string(), help.to_owned())
            }
        };
        let span = offset..offset + next.map_or(0, char::len_utf8);
        let diagnostic = Diagnostic { help: Some(help), ..self.diagnostic(span, message) };
        Error::new(ErrorKind::Input, vec![diagnostic])
    }
}
