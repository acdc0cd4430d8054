//! Walks the events of a Chrome trace without holding the file, and survives damage to it.

use std::io::Read;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

const CHUNK: usize = 1 << 20;
/// The largest single JSON value.
const VALUE_LIMIT: usize = 256 << 20;
/// The most that is read of one trace, after decompression.
pub(super) const SIZE_LIMIT: u64 = 16 << 30;

/// What Python and C++ write for a figure that is not finite, which JSON does not allow.
static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("\s*:\s*)-?(?:NaN|nan|Infinity|inf)"#).expect("the pattern is valid")
});

/// Why the walk ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Interruption {
    Truncated,
    NoEvents,
    TooLarge,
}

/// What takes each event. It is given text that starts with one, and says how long that event is.
pub(super) trait EventSink {
    fn event(&mut self, text: &[u8]) -> serde_json::Result<usize>;
    fn damaged(&mut self, was_repaired: bool);
}

/// The value at the start of `text`, and its length.
pub(super) fn first<'t, T: Deserialize<'t>>(text: &'t [u8]) -> serde_json::Result<(T, usize)> {
    // A number cut off after its sign, point or exponent mark would be called invalid, not incomplete.
    let cut = text.iter().rev().take(2).take_while(|byte| b"+-.eE".contains(byte)).count();
    let text = &text[..text.len() - cut];
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
    Ok((value, values.byte_offset()))
}

pub(super) struct EventReader<R> {
    reader: R,
    buffer: Vec<u8>,
    position: usize,
    total: u64,
}

impl<R: Read> EventReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), position: 0, total: 0 }
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    fn refill(&mut self) -> Result<(), Interruption> {
        self.buffer.drain(..std::mem::take(&mut self.position));
        let before = self.buffer.len();
        if before > VALUE_LIMIT || self.total > SIZE_LIMIT {
            return Err(Interruption::TooLarge);
        }
        // What was read before a broken gzip stream ended is kept.
        let wanted = CHUNK.max(before).min(VALUE_LIMIT + 1 - before);
        _ = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        self.total += (self.buffer.len() - before) as u64;
        if self.buffer.len() > before { Ok(()) } else { Err(Interruption::Truncated) }
    }

    /// The next byte that is not white space or a separator.
    fn peek(&mut self) -> Result<u8, Interruption> {
        loop {
            match self
                .rest()
                .iter()
                .position(|byte| !byte.is_ascii_whitespace() && !b",:".contains(byte))
            {
                Some(offset) => {
                    self.position += offset;
                    return Ok(self.buffer[self.position]);
                }
                None => self.position = self.buffer.len(),
            }
            self.refill()?;
        }
    }

    fn value<T: for<'t> Deserialize<'t>>(&mut self) -> Result<Option<T>, Interruption> {
        self.peek()?;
        loop {
            match first::<T>(self.rest()) {
                // A number may go on in the next chunk.
                Ok((value, length)) if length < self.rest().len() => {
                    self.position += length;
                    return Ok(Some(value));
                }
                Err(error) if !error.is_eof() => return Ok(None),
                _ => self.refill()?,
            }
        }
    }

    pub fn walk(&mut self, events: &mut impl EventSink) -> Result<(), Interruption> {
        if self.peek()? == b'{' {
            self.position += 1;
            while self.value::<String>()?.ok_or(Interruption::NoEvents)? != "traceEvents" {
                self.value::<IgnoredAny>()?.ok_or(Interruption::NoEvents)?;
            }
        }
        if self.peek()? != b'[' {
            return Err(Interruption::NoEvents);
        }
        self.position += 1;
        while self.peek()? != b']' {
            match events.event(self.rest()) {
                Ok(length) => self.position += length,
                Err(error) if error.is_eof() => self.refill()?,
                Err(_) => self.recover(events)?,
            }
        }
        Ok(())
    }

    /// Gets past an event that is not valid, reading it all the same if only its text is at fault.
    fn recover(&mut self, events: &mut impl EventSink) -> Result<(), Interruption> {
        let length = loop {
            let valid = first::<IgnoredAny>(self.rest()).ok().map(|(_, length)| length);
            if let Some(length) = valid.or_else(|| boundary(self.rest())) {
                break length;
            }
            if let Err(stop) = self.refill() {
                events.damaged(false);
                return Err(stop);
            }
        };
        let mended = String::from_utf8_lossy(&self.rest()[..length]).replace(char::is_control, " ");
        let was_repaired =
            events.event(NOT_FINITE.replace_all(&mended, "${1}null").as_bytes()).is_ok();
        events.damaged(was_repaired);
        self.position += length;
        Ok(())
    }
}

/// The end of the first `}` that is followed by `, {` or by `]`.
fn boundary(text: &[u8]) -> Option<usize> {
    let mut ends =
        text.iter().enumerate().filter(|&(_, &byte)| byte == b'}').map(|(offset, _)| offset + 1);
    ends.find(|&end| {
        let next = text[end..].trim_ascii_start();
        next.starts_with(b"]")
            || next.strip_prefix(b",").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
    })
}

#[test]
fn a_value_cut_anywhere_is_incomplete_and_not_invalid() {
    let text = r#"{"a": [-1.5e+3, 2E-1, true, null, "é\u00e9\n"]}"#.as_bytes();
    for length in 0..text.len() {
        assert!(first::<IgnoredAny>(&text[..length]).unwrap_err().is_eof(), "{length}");
    }
}
