//! Walks the events of a Chrome trace without holding the file, and survives damage to it.

use std::io::{self, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::de::{self, SliceRead, StrRead};
use serde_json::value::RawValue;

use super::repair_json::{event_length, mended};

const CHUNK: usize = 1 << 20;
/// So much is checked for UTF-8 at a time, which spares the parser a check of every field.
const WINDOW: usize = 1 << 15;
/// The largest single JSON value.
const VALUE_LIMIT: usize = 256 << 20;
/// The most that is read of one trace, after decompression.
pub(super) const SIZE_LIMIT: u64 = 16 << 30;

/// Why the walk ended early.
#[derive(Debug)]
pub(super) enum WalkError {
    Truncated,
    Unreadable(io::Error),
    /// Another list of events follows the first.
    SeveralTraces,
    NoEvents,
    /// It has `traceEvents`, but not as a list.
    NoList,
    TooLarge,
}

/// What takes each event. It is given text that starts with one, and says how long that event is.
pub(super) trait EventSink {
    fn event<'t>(&mut self, text: impl de::Read<'t>, offset: u64) -> serde_json::Result<usize>;
    /// The length of an event that it has no use for, where that is quicker to find than to read it.
    fn pass_over(&mut self, text: &str) -> Option<usize>;
    fn damaged(&mut self, was_repaired: bool, offset: u64);
    /// A field of the trace itself, beside its events.
    fn field(&mut self, key: &str, value: &RawValue);
}

/// The value at the start of `text`, and its length.
pub(super) fn first<'t, T: Deserialize<'t>>(
    text: impl de::Read<'t>,
) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::StreamDeserializer::new(text);
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
    Ok((value, values.byte_offset()))
}

/// Text that may end anywhere. A number cut off after its sign, point or exponent mark would be called
/// invalid, not incomplete.
fn unfinished(text: &[u8]) -> SliceRead<'_> {
    let cut = text.iter().rev().take(2).take_while(|byte| b"+-.eE".contains(byte)).count();
    SliceRead::new(&text[..text.len() - cut])
}

fn is_separator(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b',' | b':')
}

/// Reads the whole, valid events at the start of `text`, and returns their length.
fn valid_events(text: &[u8], offset: u64, events: &mut impl EventSink) -> usize {
    let window = &text[..text.len().min(WINDOW)];
    let valid =
        str::from_utf8(window).or_else(|error| str::from_utf8(&window[..error.valid_up_to()]));
    let (valid, mut read) = (valid.unwrap_or_default(), 0);
    while let Some(length) = events
        .pass_over(&valid[read..])
        .or_else(|| events.event(StrRead::new(&valid[read..]), offset + read as u64).ok())
    {
        read += length;
        read += valid[read..].bytes().take_while(|&byte| is_separator(byte)).count();
    }
    read
}

pub(super) struct EventReader<R> {
    reader: R,
    buffer: Vec<u8>,
    position: usize,
    /// How much of the buffer is text. The rest is kept, so that it need not be cleared for each read.
    filled: usize,
    total: u64,
    /// Whether the packed stream ended too early.
    is_truncated: bool,
}

impl<R: Read> EventReader<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), position: 0, filled: 0, total: 0, is_truncated: false }
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.position..self.filled]
    }

    /// Of what is next, in the unpacked text.
    fn offset(&self) -> u64 {
        self.total - self.rest().len() as u64
    }

    fn refill(&mut self) -> Result<(), WalkError> {
        self.buffer.copy_within(self.position..self.filled, 0);
        self.filled -= std::mem::take(&mut self.position);
        let before = self.filled;
        if before > VALUE_LIMIT || self.total > SIZE_LIMIT {
            return Err(WalkError::TooLarge);
        }
        let wanted = (before + CHUNK.max(before)).min(VALUE_LIMIT + 1);
        self.buffer.resize(wanted.max(self.buffer.len()), 0);
        while self.filled < wanted {
            match self.reader.read(&mut self.buffer[self.filled..wanted]) {
                Ok(0) => break,
                Ok(length) => self.filled += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // What was read before a truncated gzip stream ended is kept.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    self.is_truncated = true;
                    break;
                }
                Err(error) => return Err(WalkError::Unreadable(error)),
            }
        }
        self.total += (self.filled - before) as u64;
        if self.filled > before { Ok(()) } else { Err(WalkError::Truncated) }
    }

    /// The next byte that is not white space or a separator.
    fn peek(&mut self) -> Result<u8, WalkError> {
        loop {
            match self.rest().iter().position(|&byte| !is_separator(byte)) {
                Some(offset) => {
                    self.position += offset;
                    return Ok(self.buffer[self.position]);
                }
                None => self.position = self.filled,
            }
            self.refill()?;
        }
    }

    fn value<T: for<'t> Deserialize<'t>>(&mut self) -> Result<Option<T>, WalkError> {
        self.peek()?;
        loop {
            match first::<T>(unfinished(self.rest())) {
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

    /// Reads to the very end, where a packed file has its checksum. Damage explains any other fault.
    pub fn walk(mut self, events: &mut impl EventSink) -> Result<(), WalkError> {
        let walked = self.trace(events);
        if matches!(walked, Err(WalkError::TooLarge | WalkError::Unreadable(_))) {
            return walked;
        }
        let mut has_more_events = false;
        while self.find_events()? {
            has_more_events = true;
        }
        match walked {
            Ok(()) if has_more_events => Err(WalkError::SeveralTraces),
            Ok(()) if self.is_truncated => Err(WalkError::Truncated),
            walked => walked,
        }
    }

    /// Moves past the next key of a list of events, or else to the end of the file, and says which.
    fn find_events(&mut self) -> Result<bool, WalkError> {
        const KEY: &[u8] = b"\"traceEvents\"";
        loop {
            if let Some(offset) = memchr::memmem::find(self.rest(), KEY) {
                self.position += offset + KEY.len();
                return Ok(true);
            }
            self.position += self.rest().len().saturating_sub(KEY.len());
            match self.refill() {
                Err(WalkError::Truncated) => return Ok(false),
                result => result?,
            }
        }
    }

    /// Reads the trace's own fields, up to its events or to anything that is no field.
    fn fields(&mut self, events: &mut impl EventSink) -> Result<(), WalkError> {
        loop {
            let key = self.value::<String>()?.ok_or(WalkError::NoEvents)?;
            if key == "traceEvents" {
                return Ok(());
            }
            match self.value::<Box<RawValue>>()? {
                Some(value) => events.field(&key, &value),
                None => _ = self.value::<IgnoredAny>()?.ok_or(WalkError::NoEvents)?,
            }
        }
    }

    fn trace(&mut self, events: &mut impl EventSink) -> Result<(), WalkError> {
        if self.peek()? == b'{' {
            self.position += 1;
            match self.fields(events) {
                // A field before the events may hold a path or a name that was not escaped.
                Err(WalkError::NoEvents) if self.find_events()? => {}
                result => result?,
            }
            if self.peek()? != b'[' {
                return Err(WalkError::NoList);
            }
        }
        self.events(events)?;
        match self.fields(events) {
            Ok(()) => Err(WalkError::SeveralTraces),
            Err(WalkError::NoEvents | WalkError::Truncated) => Ok(()),
            fault => fault,
        }
    }

    fn events(&mut self, events: &mut impl EventSink) -> Result<(), WalkError> {
        if self.peek()? != b'[' {
            return Err(WalkError::NoEvents);
        }
        self.position += 1;
        while self.peek()? != b']' {
            let read = valid_events(self.rest(), self.offset(), events);
            self.position += read;
            if read > 0 {
                continue;
            }
            match events.event(unfinished(self.rest()), self.offset()) {
                Ok(length) => self.position += length,
                Err(error) if error.is_eof() => self.refill()?,
                Err(_) => self.recover(events)?,
            }
        }
        self.position += 1;
        Ok(())
    }

    /// Gets past an event that is not valid, reading it all the same if only its text is at fault.
    fn recover(&mut self, events: &mut impl EventSink) -> Result<(), WalkError> {
        let length = loop {
            let valid = first::<IgnoredAny>(unfinished(self.rest())).ok().map(|(_, length)| length);
            if let Some(length) = valid.or_else(|| event_length(self.rest())) {
                break length;
            }
            if let Err(stop) = self.refill() {
                events.damaged(false, self.offset());
                return Err(stop);
            }
        };
        let was_repaired =
            events.event(StrRead::new(&mended(&self.rest()[..length])), self.offset()).is_ok();
        events.damaged(was_repaired, self.offset());
        self.position += length;
        Ok(())
    }
}

#[test]
fn a_value_cut_anywhere_is_incomplete_and_not_invalid() {
    let text = r#"{"a": [-1.5e+3, 2E-1, true, null, "é\u00e9\n"]}"#.as_bytes();
    for length in 0..text.len() {
        assert!(first::<IgnoredAny>(unfinished(&text[..length])).unwrap_err().is_eof(), "{length}");
    }
}
