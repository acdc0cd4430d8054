//! What a profiler saw, in one form for all profilers.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::input::count;
use crate::program::command::CommandKind;

/// Nanoseconds on the profiler's clock, whose epoch times are too large for [`crate::Time`].
pub(super) type Nanos = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Process(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HostThread(pub Process, pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct StreamId(pub i64);

/// What ties a call to the GPU work that it launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Correlation(pub Process, pub i64);

/// A kernel, copy or memset.
#[derive(Clone, Copy, Debug)]
pub(super) struct GpuActivity {
    pub kind: CommandKind,
    pub name: Name,
    pub start: Nanos,
    pub end: Nanos,
    pub process: Process,
    pub device: i64,
    pub stream: StreamId,
    pub correlation: Option<Correlation>,
}

/// Something that a host thread did: an API call, an operator or an annotated range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub name: Name,
    pub thread: HostThread,
    pub start: Nanos,
    pub end: Nanos,
}

/// What the profiler noted of a wait, where it noted anything.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SyncRecord {
    /// The stream that waits, or that the host waits for.
    pub stream: Option<StreamId>,
    /// The stream that the event was recorded in, and the call that recorded it.
    pub source: Option<(StreamId, Correlation)>,
}

#[derive(Debug, Default)]
pub(super) struct Recording {
    pub activities: Vec<GpuActivity>,
    pub calls: Vec<(Span, Option<Correlation>)>,
    pub syncs: HashMap<Correlation, SyncRecord>,
    pub operators: Vec<Span>,
    pub ranges: Vec<Span>,
    /// Whether the profiler was collecting counters, which replaces kernel times.
    pub has_counters: bool,
    /// What the driver calls each device.
    pub gpu_names: BTreeMap<i64, String>,
    pub notes: Notes,
    names: Vec<Arc<str>>,
    ids: HashMap<Arc<str>, Name>,
}

impl Recording {
    pub fn intern(&mut self, text: &str) -> Name {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let name = Name(self.names.len() as u32);
            let text = Arc::<str>::from(text);
            self.names.push(text.clone());
            self.ids.insert(text, name);
            name
        })
    }

    pub fn text(&self, name: Name) -> &str {
        &self.names[name.0 as usize]
    }

    pub fn shared_text(&self, name: Name) -> Arc<str> {
        self.names[name.0 as usize].clone()
    }
}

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
    MissingLaunch,
    RecordedWait,
    Prelaunched,
}

#[derive(Debug, Default)]
pub(super) struct Notes {
    counts: BTreeMap<Note, usize>,
    pub lines: Vec<String>,
}

impl Notes {
    pub fn add(&mut self, note: Note, times: usize) {
        if times > 0 {
            *self.counts.entry(note).or_default() += times;
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        let described = self.counts.into_iter().map(|(note, times)| {
            let (verb, noun, rest) = match note {
                Note::Malformed => ("skipped", "malformed event", ""),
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
                Note::RecordedWait => ("found", "recorded cross-stream wait", ""),
                Note::Prelaunched => {
                    ("found", "command", " launched before the start, pinned with not_before")
                }
            };
            format!("{verb} {}{rest}", count(times, noun))
        });
        self.lines.into_iter().chain(described).collect()
    }
}
