//! What an import inferred, repaired or skipped.

use std::collections::BTreeMap;

use crate::input::count;

/// What the importer did that the user should know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Note {
    Malformed,
    ZeroTimestamp,
    DuplicateCall,
    IdleThread,
    BadText,
    BeforeLaunch,
    Overlong,
    StreamWait,
    Contention,
    SyncTarget,
    BlockedCall,
    Handover,
    MatchedByOrder,
    MissingLaunch,
    HostFunction,
    RecordedWait,
    Prelaunched,
}

#[derive(Debug, Default)]
pub(super) struct Notes {
    counts: BTreeMap<Note, usize>,
    pub lines: Vec<String>,
    /// The offsets of malformed events in the unpacked text.
    pub first_skip: Option<u64>,
    pub last_skip: Option<u64>,
}

/// A sentence without its numbers.
pub(super) fn wording(text: &str) -> String {
    // Advice on a flag may list a process's own names.
    let fact = text.split_once("; --").map_or(text, |(fact, _)| fact);
    fact.replace(|letter: char| letter.is_ascii_digit() || letter == ',', "")
}

impl Notes {
    pub fn add(&mut self, note: Note, times: usize) {
        if times > 0 {
            *self.counts.entry(note).or_default() += times;
        }
    }

    /// Counts add up. Of the lines that differ only in their numbers, the first stands for all.
    pub fn merge(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(note, times)| self.add(note, times));
        for line in other.lines {
            if self.lines.iter().all(|known| wording(known) != wording(&line)) {
                self.lines.push(line);
            }
        }
        self.first_skip = self.first_skip.or(other.first_skip);
    }

    pub fn into_lines(self) -> Vec<String> {
        let place = self
            .first_skip
            .map(|offset| format!(", the first at byte {offset} of the unpacked text"))
            .unwrap_or_default();
        let described = self.counts.into_iter().map(|(note, times)| {
            let (verb, noun, rest) = match note {
                Note::Malformed => ("skipped", "malformed event", place.as_str()),
                Note::ZeroTimestamp => ("skipped", "event", " with a zero timestamp"),
                Note::DuplicateCall => ("skipped", "call", " listed twice or nested in another"),
                Note::IdleThread => ("skipped", "thread", " that launched nothing"),
                Note::BadText => ("repaired", "event", " with invalid text"),
                Note::BeforeLaunch => ("repaired", "command", " that started before the launch"),
                Note::Overlong => ("repaired", "duration", " that ran far past the next command"),
                Note::StreamWait => ("inferred", "cross-stream wait", ""),
                Note::Contention => ("inferred", "start", " held up by another stream's work"),
                Note::SyncTarget => ("inferred", "sync target", ""),
                Note::BlockedCall => ("inferred", "wait", " inside a launch, poll or other call"),
                Note::Handover => ("inferred", "hand-over", " between threads"),
                Note::MissingLaunch => ("inferred", "launch call", " missing from the trace"),
                Note::MatchedByOrder => {
                    ("inferred", "launch", " from its order, for want of an id")
                }
                Note::HostFunction => ("inferred", "host function", " holding up a stream"),
                Note::RecordedWait => ("found", "recorded cross-stream wait", ""),
                Note::Prelaunched => ("found", "command", " launched before the start"),
            };
            format!("{verb} {}{rest}", count(times, noun))
        });
        self.lines.into_iter().chain(described).collect()
    }
}
