//! Faults of RON syntax, in words that need no knowledge of its grammar.

use ron::Error as Ron;
use ron::error::SpannedError;

use super::{Diagnostic, Error, ErrorKind, Source};

impl Source {
    /// `root` is what the file should hold: `Scenario` or `Device`.
    pub fn syntax_error(&self, error: &SpannedError, root: &str) -> Error {
        let position = error.span.end;
        let line: usize =
            self.text.split_inclusive('\n').take(position.line - 1).map(str::len).sum();
        let column = self.text[line..].char_indices().nth(position.col - 1);
        let offset = column.map_or(self.text.len(), |(column, _)| line + column);
        let (before, next) = (&self.text[..offset], self.text[offset..].chars().next());
        let (message, help) = if self.text.trim().is_empty() {
            ("the file is empty".to_owned(), format!("it should hold `{root}( .. )`"))
        } else {
            common_mistake(&error.code, next).unwrap_or_else(|| {
                (error.code.to_string(), advice(&error.code, before, next, root))
            })
        };
        let span = offset..offset + next.map_or(0, char::len_utf8);
        let diagnostic = Diagnostic { help: Some(help), ..self.diagnostic(span, message) };
        Error::new(ErrorKind::Input, vec![diagnostic])
    }
}

/// The message and help for what comes from another language or a word processor, where RON's own would mislead.
fn common_mistake(code: &Ron, next: Option<char>) -> Option<(String, String)> {
    let (message, help) = match (code, next) {
        (Ron::ExceededRecursionLimit, _) => ("this is nested too deeply", "steps may nest 32 deep"),
        (Ron::ExpectedChar, _) | (_, Some('“' | '”' | '‘' | '’' | '\'')) => {
            ("these are the wrong quotes", "text goes in straight double quotes")
        }
        (Ron::ExpectedAttribute, _) | (_, Some('#')) => {
            ("# does not start a comment", "comments start with //")
        }
        (_, Some('=')) => ("a field has no `=`", "write a colon, as in `Work(time: \"1ms\")`"),
        (Ron::SuggestRawIdentifier(name), _) => {
            let meant = name
                .split_once('.')
                .map_or(name.replace('-', "_"), |(group, field)| format!("{group}: ({field}: ..)"));
            return Some((format!("`{name}` is not a name"), format!("write `{meant}`")));
        }
        (_, Some(c)) if !c.is_ascii() && !c.is_alphanumeric() => {
            let what = if c.is_whitespace() {
                "an unusual space"
            } else {
                "a character that may stand only in quotes"
            };
            return Some((
                format!("this is {what}, U+{:04X}", u32::from(c)),
                "retype it, or remove it".to_owned(),
            ));
        }
        _ => return None,
    };
    Some((message.to_owned(), help.to_owned()))
}

fn advice(code: &Ron, before: &str, next: Option<char>, root: &str) -> String {
    let help = match (code, next) {
        (Ron::ExpectedNamedStructLike(_) | Ron::ExpectedDifferentStructName { .. }, _) => {
            return format!(
                "the file is `{root}( .. )`, and entries are written `(name: \"x\", ..)`"
            );
        }
        (_, None) => "the file ends early; close every quote, bracket and parenthesis",
        (_, Some(';')) => "items are separated by commas",
        (Ron::ExpectedStructLike, _) => "every step has parentheses, as in `Finish()`",
        (Ron::ExpectedIdentifier | Ron::ExpectedMapColon, _) => {
            "arguments are named, as in `Work(time: \"1ms\")`"
        }
        (Ron::InvalidEscape(_), _) => "write a backslash twice, or use / in a path",
        (Ron::ExpectedArray, _) => "a list goes in square brackets",
        _ if before.ends_with(|c: char| c.is_ascii_digit()) => {
            "a quantity with a unit goes in quotes, as in \"250us\""
        }
        _ => "check the commas, quotes and brackets here and just before",
    };
    help.to_owned()
}
