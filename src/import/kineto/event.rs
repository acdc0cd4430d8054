//! One event of a PyTorch trace, as it is written.

use std::borrow::Cow;

use cmdsim_models::Grid;
use cmdsim_sim::stable_hash;
use cmdsim_sim::units::Decimal;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::import::recording::{
    CollectiveArgs, CollectiveIndex, Nanos, OperatorId, Process, Recording, launch_shape,
};
use crate::import::scalar::Scalar;

/// For times, whose digits a float would lose, and names, whose escapes may be faulty.
type Raw<'t> = Option<&'t RawValue>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct JsonEvent<'t> {
    #[serde(borrow)]
    pub ph: Scalar<'t>,
    pub cat: Scalar<'t>,
    pub name: Raw<'t>,
    pub pid: Scalar<'t>,
    pub tid: Scalar<'t>,
    pub ts: Raw<'t>,
    pub dur: Raw<'t>,
    /// Of a flow.
    pub id: Scalar<'t>,
    /// Boxed, since an event is moved many times as it is read.
    pub args: Option<Box<Args<'t>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Args<'t> {
    #[serde(borrow)]
    pub correlation: Scalar<'t>,
    #[serde(rename = "External id")]
    external_id: Scalar<'t>,
    #[serde(rename = "external id")]
    old_external_id: Scalar<'t>,
    pub device: Scalar<'t>,
    pub stream: Scalar<'t>,
    pub bytes: Scalar<'t>,
    grid: Raw<'t>,
    block: Raw<'t>,
    #[serde(rename = "registers per thread")]
    registers: Scalar<'t>,
    #[serde(rename = "shared memory")]
    shared_memory: Scalar<'t>,
    #[serde(rename = "Input Dims")]
    pub input_dimensions: Raw<'t>,
    #[serde(rename = "Input type")]
    pub input_types: Raw<'t>,
    pub wait_on_stream: Scalar<'t>,
    pub wait_on_cuda_event_record_corr_id: Scalar<'t>,
    /// Frames between semicolons, innermost first, in traces that have no events for them.
    #[serde(rename = "Call stack")]
    pub call_stack: Raw<'t>,
    #[serde(rename = "Collective name")]
    collective: Raw<'t>,
    #[serde(rename = "Process Group Name")]
    group_name: Raw<'t>,
    #[serde(rename = "Process Group Ranks")]
    group_ranks: Raw<'t>,
    #[serde(rename = "Group size")]
    group_size: Raw<'t>,
    #[serde(rename = "Seq")]
    sequence: Raw<'t>,
    #[serde(rename = "Src Rank")]
    source_rank: Raw<'t>,
    #[serde(rename = "Dst Rank")]
    target_rank: Raw<'t>,
}

impl JsonEvent<'_> {
    /// A merged trace puts each rank's name before its pids, as in `[TP00] 100`.
    pub fn process(&self) -> Process {
        let Scalar::Text(pid) = &self.pid else { return Process(self.pid.id().unwrap_or(0)) };
        let rank = pid.rsplit_once(' ').map_or(&**pid, |(rank, _)| rank);
        Process(rank.parse().unwrap_or_else(|_| stable_hash(rank.bytes()) as i64))
    }

    /// Its thread, or on a GPU its stream.
    pub fn lane(&self) -> i64 {
        self.tid.id().unwrap_or_else(|| stable_hash(self.tid.text().bytes()) as i64)
    }
}

impl Args<'_> {
    pub fn launch_shape(&self) -> Option<Grid> {
        let size = |list: Raw<'_>| {
            let mut sides = list?.get().trim_matches(['[', ']']).split([',']);
            sides.try_fold(1i64, |size, side| {
                size.checked_mul(Scalar::Text(side.trim_ascii().trim_matches('"').into()).id()?)
            })
        };
        launch_shape(
            [self.grid, self.block].map(size),
            self.registers.id(),
            self.shared_memory.id(),
        )
    }

    pub fn note_collective(&self, recording: &mut Recording) -> Option<CollectiveIndex> {
        let number = |raw: Raw<'_>| Scalar::Text(text(raw)?).id();
        let args = CollectiveArgs {
            operation: recording.intern(&text(self.collective)?),
            group: [self.group_name, self.group_ranks]
                .map(|raw| recording.intern(&text(raw).unwrap_or_default())),
            group_size: number(self.group_size),
            sequence: number(self.sequence),
            peer: number(self.source_rank).or(number(self.target_rank)),
        };
        recording.collectives.push(args);
        Some(CollectiveIndex(recording.collectives.len() as u32 - 1))
    }

    pub fn operator(&self) -> Option<OperatorId> {
        self.external_id.id().or(self.old_external_id.id()).filter(|&id| id != 0).map(OperatorId)
    }
}

pub(super) fn text(raw: Raw<'_>) -> Option<Cow<'_, str>> {
    let raw = raw?.get();
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => {
            Some(serde_json::from_str::<String>(raw).map_or(inner.into(), Cow::Owned))
        }
        inner => Some(inner.unwrap_or(raw).into()),
    }
}

/// Microseconds, read as text: epoch times with decimals have too many digits for a float.
pub(super) fn nanos(raw: Raw<'_>) -> Option<Nanos> {
    let text = text(raw)?;
    let (micros, _) = Decimal::read(&text).filter(|(_, rest)| rest.is_empty())?;
    micros.times(1_000)?.try_into().ok().filter(|&ns| ns < Nanos::MAX / 4)
}

/// The length of the flow event at the start of `text`, if it can be skipped without parsing. Flow events are two
/// fifths of a trace.
pub(super) fn flow_length(text: &str) -> Option<usize> {
    let phase =
        text.strip_prefix('{')?.trim_ascii_start().strip_prefix("\"ph\":")?.trim_ascii_start();
    let end = (phase.starts_with("\"f\"") || phase.starts_with("\"s\""))
        .then(|| memchr::memchr(b'}', text.as_bytes()))??;
    let inside = &text.as_bytes()[1..end];
    let (is_in_text, is_odd) = inside.iter().fold((0, 0), |(quotes, odd), &byte| {
        (quotes ^ u8::from(byte == b'"'), odd | u8::from(byte == b'{') | u8::from(byte == b'\\'))
    });
    (is_in_text | is_odd == 0).then_some(end + 1)
}
