//! What a profiler saw, in one form for all profilers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cmdsim_models::{Grid, TimeOf};
use foldhash::{HashMap, HashSet};

use super::notes::Notes;
use super::properties::GpuProperties;
use crate::program::command::CommandKind;
use crate::program::range::RangeKind;

/// Nanoseconds on the profiler's clock, whose epoch times are too large for [`crate::Time`].
pub(super) type Nanos = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Process(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HostThread(pub Process, pub i64);

impl HostThread {
    /// Stands for whatever launched commands in mid-trace whose calls the profiler missed.
    pub const UNRECORDED: Self = Self(Process(-1), 0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct StreamId(pub i64);

impl StreamId {
    /// The bits above these tell apart the streams of two GPUs that have one number.
    pub const BITS: u32 = 48;
}

/// The operator that a call was made in, or that a command came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct OperatorId(pub i64);

/// An operator's name, and the JSON of its inputs' dimensions and types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct OperatorInputs(pub [Name; 3]);

/// A kernel's launch shape, unless a figure of it is missing or cannot be.
pub(super) fn launch_shape(
    [groups, group_size]: [Option<i64>; 2],
    registers: Option<i64>,
    local_memory: Option<i64>,
) -> Option<Grid> {
    let [groups, group_size] =
        [groups, group_size].map(|count| count?.try_into().ok().filter(|&count| count > 0));
    let [registers, local_memory] =
        [registers, local_memory].map(|amount| amount.unwrap_or(0).try_into().ok());
    Some(Grid {
        groups: groups?,
        group_size: group_size?,
        registers: registers?,
        local_memory: local_memory?,
        time_of: TimeOf::Kernel,
    })
}

/// What ties a call to the GPU work that it launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Correlation(pub Process, pub i64);

/// A position in [`Recording::collectives`].
#[derive(Clone, Copy, Debug)]
pub(super) struct CollectiveIndex(pub u32);

/// What PyTorch notes on a communication kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct CollectiveArgs {
    /// Such as `_allgather_base`.
    pub operation: Name,
    /// Its name, and the text that lists its ranks.
    pub group: [Name; 2],
    pub group_size: Option<i64>,
    pub sequence: Option<i64>,
    /// The other rank of a send or a receive.
    pub peer: Option<i64>,
}

/// A process's place in its job.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub(super) struct DistributedInfo {
    pub rank: i64,
    pub world_size: Option<usize>,
}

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
    pub operator: Option<OperatorId>,
    pub bytes: Option<u64>,
    pub grid: Option<Grid>,
    pub collective: Option<CollectiveIndex>,
    /// Whether it is a whole graph, whose kernels were not recorded.
    pub is_opaque: bool,
}

impl GpuActivity {
    pub fn new(
        kind: CommandKind,
        name: Name,
        (start, end): (Nanos, Nanos),
        process: Process,
        stream: StreamId,
    ) -> Self {
        Self {
            kind,
            name,
            start,
            end,
            process,
            device: 0,
            stream,
            correlation: None,
            operator: None,
            bytes: None,
            grid: None,
            collective: None,
            is_opaque: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RecordedCall {
    pub span: HostInterval,
    pub correlation: Option<Correlation>,
    pub operator: Option<OperatorId>,
}

/// Something that a host thread did: an API call, an operator or an annotated range.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostInterval {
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
    pub calls: Vec<RecordedCall>,
    pub syncs: HashMap<Correlation, SyncRecord>,
    /// Annotations, modules, frames and operators.
    pub spans: Vec<(HostInterval, RangeKind)>,
    /// Those that `--range` can pick.
    pub ranges: Vec<HostInterval>,
    /// The GPU that was picked, or the busiest of them.
    pub gpu: i64,
    /// The launches whose commands were recorded but not picked.
    pub elsewhere: HashSet<Correlation>,
    /// Whether any call is of a sort that launches nothing.
    pub has_other_calls: bool,
    pub is_truncated: bool,
    pub caveats: Vec<String>,
    pub process_names: BTreeMap<Process, String>,
    /// Whether the profiler was collecting counters, which replaces kernel times.
    pub has_counters: bool,
    pub gpus: BTreeMap<i64, GpuProperties>,
    pub inputs: HashMap<(Process, OperatorId), OperatorInputs>,
    pub collectives: Vec<CollectiveArgs>,
    pub distributed: Option<DistributedInfo>,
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

    pub fn process_name(&self, process: Process) -> String {
        // Nsight keeps the machine's number above the pid.
        self.process_names
            .get(&process)
            .cloned()
            .unwrap_or_else(|| (process.0 & 0xff_ffff).to_string())
    }

    /// A recording for each process with GPU work.
    pub fn split(mut self) -> Vec<Self> {
        let processes = BTreeSet::from_iter(self.activities.iter().map(|own| own.process));
        if processes.len() < 2 {
            return vec![self];
        }
        let mut part = |process: Process| Self {
            activities: self.activities.extract_if(.., |own| own.process == process).collect(),
            calls: self.calls.extract_if(.., |own| own.span.thread.0 == process).collect(),
            syncs: self.syncs.extract_if(|own, _| own.0 == process).collect(),
            spans: self.spans.extract_if(.., |(own, _)| own.thread.0 == process).collect(),
            ranges: self.ranges.extract_if(.., |own| own.thread.0 == process).collect(),
            is_truncated: self.is_truncated,
            caveats: self.caveats.clone(),
            process_names: self.process_names.clone(),
            gpus: self.gpus.clone(),
            inputs: self.inputs.extract_if(|own, _| own.0 == process).collect(),
            collectives: self.collectives.clone(),
            notes: std::mem::take(&mut self.notes),
            names: self.names.clone(),
            ids: self.ids.clone(),
            ..Self::default()
        };
        processes.into_iter().map(&mut part).collect()
    }

    pub fn shared_text(&self, name: Name) -> Arc<str> {
        self.names[name.0 as usize].clone()
    }
}
