//! PyTorch profiler traces, CUDA and ROCm, from the 2021 schema on.

use std::borrow::Cow;

use cmdsim_sim::stable_hash;
use cmdsim_sim::units::Decimal;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{EventReader, EventSink, Interruption, first};
use super::recording::{
    Correlation, GpuActivity, HostThread, Nanos, Note, Process, Recording, Span, StreamId,
    SyncRecord,
};
use super::scalar::Scalar;
use crate::input::{self, Error};
use crate::program::command::CommandKind;

/// A trace is of one process, whatever its `pid` fields say.
const PROCESS: Process = Process(0);
/// Operators outnumber GPU calls by far. Beyond this many they are left to a second pass.
const OPERATORS_KEPT: usize = 2_000_000;

/// For times, whose digits a float would lose, and names, whose escapes may be faulty.
type Raw<'t> = Option<&'t RawValue>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonEvent<'t> {
    #[serde(borrow)]
    ph: Scalar<'t>,
    cat: Scalar<'t>,
    name: Raw<'t>,
    pid: Scalar<'t>,
    tid: Scalar<'t>,
    ts: Raw<'t>,
    dur: Raw<'t>,
    args: Option<Args<'t>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'t> {
    #[serde(borrow)]
    correlation: Scalar<'t>,
    device: Scalar<'t>,
    stream: Scalar<'t>,
    wait_on_stream: Scalar<'t>,
    wait_on_cuda_event_record_corr_id: Scalar<'t>,
}

fn text(raw: Raw<'_>) -> Option<Cow<'_, str>> {
    let raw = raw?.get();
    match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => {
            Some(serde_json::from_str::<String>(raw).map_or(inner.into(), Cow::Owned))
        }
        inner => Some(inner.unwrap_or(raw).into()),
    }
}

/// Microseconds, read as text: epoch times with decimals have too many digits for a float.
fn nanos(raw: Raw<'_>) -> Option<Nanos> {
    let text = text(raw)?;
    let (micros, _) = Decimal::read(&text).filter(|(_, rest)| rest.is_empty())?;
    micros.times(1_000)?.try_into().ok().filter(|&ns| ns < Nanos::MAX / 4)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    Kernel,
    Memcpy,
    Memset,
    Call,
    Sync,
    Operator,
    Range,
}

#[derive(Deserialize)]
struct DeviceProperties {
    id: i64,
    name: String,
}

#[derive(PartialEq, Eq)]
enum Extent {
    Whole,
    Truncated,
}

struct Reader<'r> {
    recording: &'r mut Recording,
    /// In a second pass: the sorted calls whose operators are wanted.
    launches: Option<Vec<(HostThread, Nanos)>>,
    dropped_operators: bool,
}

/// Reads a trace; `again` opens it anew, if that can be done.
pub(super) fn read(
    stream: input::Stream,
    again: impl FnOnce() -> Option<input::Stream>,
) -> Result<Recording, Error> {
    let mut recording = Recording::default();
    let mut reader = Reader { recording: &mut recording, launches: None, dropped_operators: false };
    if reader.walk(stream)? == Extent::Truncated {
        let note = "warning: the trace is truncated; the events that are whole were read";
        reader.recording.notes.lines.push(note.to_owned());
    }
    if reader.dropped_operators {
        let mut launches: Vec<_> =
            reader.recording.calls.iter().map(|(call, _)| (call.thread, call.start)).collect();
        launches.sort_unstable();
        (reader.launches, reader.recording.operators) = (Some(launches), Vec::new());
        if again().map(|stream| reader.walk(stream)).transpose()?.is_none() {
            recording.notes.lines.push(
                "skipped the operators, which are too many for one pass; give a file, not a pipe"
                    .to_owned(),
            );
        }
    }
    Ok(recording)
}

impl EventSink for Reader<'_> {
    fn event<'t>(&mut self, text: impl serde_json::de::Read<'t>) -> serde_json::Result<usize> {
        let (event, length) = first::<JsonEvent<'_>>(text)?;
        if let Some(category) =
            self.category(&event).filter(|&c| self.launches.is_none() || c == Category::Operator)
            && self.add(category, event).is_none()
        {
            self.damaged(false);
        }
        Ok(length)
    }

    fn field(&mut self, key: &str, value: &RawValue) {
        if key == "deviceProperties" {
            // A GPU's name is only for show, so it may be missing.
            let devices: Vec<DeviceProperties> =
                serde_json::from_str(value.get()).unwrap_or_default();
            self.recording
                .gpu_names
                .extend(devices.into_iter().map(|device| (device.id, device.name)));
        }
    }

    fn damaged(&mut self, was_repaired: bool) {
        self.recording.notes.add(
            if was_repaired { Note::BadText } else { Note::Malformed },
            usize::from(self.launches.is_none()),
        );
    }
}

impl Reader<'_> {
    fn walk(&mut self, stream: input::Stream) -> Result<Extent, Error> {
        let (name, mut decoder) =
            (stream.name.clone(), encoding_rs_io::DecodeReaderBytesBuilder::new());
        let text = decoder.utf8_passthru(true).strip_bom(true).build(stream.into_reader());
        match EventReader::new(text).walk(self) {
            Ok(()) => Ok(Extent::Whole),
            Err(Interruption::Truncated) => Ok(Extent::Truncated),
            Err(Interruption::Unreadable(error)) => Err(Error::reading(&name, &error)),
            Err(Interruption::SeveralTraces) => Err(Error::input(format!(
                "{name} holds several traces, one after another; give one at a time"
            ))),
            Err(Interruption::NoEvents) => Err(Error::input(format!(
                "{name} is JSON, but has no list of `traceEvents`; give a trace that torch.profiler exported, or a scenario in RON, such as Scenario(host: [..])"
            ))),
            Err(Interruption::TooLarge) => Err(Error::limit(format!(
                "{name} is over the limit of 16 GiB unpacked, or 256 MiB for one value; record fewer steps"
            ))),
        }
    }

    fn category(&mut self, event: &JsonEvent<'_>) -> Option<Category> {
        if event.ph.text() != "X" {
            return None;
        }
        Some(match &*event.cat.text() {
            "kernel" | "Kernel" => Category::Kernel,
            "gpu_memcpy" | "Memcpy" => Category::Memcpy,
            "gpu_memset" | "Memset" => Category::Memset,
            "cuda_runtime" | "cuda_driver" | "Runtime" => Category::Call,
            "cuda_sync" => Category::Sync,
            "cpu_op" | "Operator" => Category::Operator,
            "user_annotation" => Category::Range,
            other => {
                self.recording.has_counters |= other == "cuda_profiler_range";
                return None;
            }
        })
    }

    /// `None` for an event that lacks what its category needs.
    fn add(&mut self, category: Category, event: JsonEvent<'_>) -> Option<()> {
        let (start, title, args) =
            (nanos(event.ts)?, text(event.name)?, event.args.unwrap_or_default());
        let end = start + nanos(event.dur)?;
        let thread = || {
            HostThread(
                PROCESS,
                event.tid.id().unwrap_or_else(|| stable_hash(event.tid.text().bytes()) as i64),
            )
        };
        let correlation = |field: &Scalar<'_>| field.id().map(|id| Correlation(PROCESS, id));
        let recording = &mut *self.recording;
        let mut span = || Span { name: recording.intern(&title), thread: thread(), start, end };
        let kind = match category {
            Category::Kernel => CommandKind::Kernel,
            Category::Memset => CommandKind::Fill,
            Category::Memcpy
                if title.contains("HtoD")
                    || title.contains("HtoA")
                    || title.contains("HostToDevice") =>
            {
                CommandKind::Write
            }
            Category::Memcpy
                if title.contains("DtoH")
                    || title.contains("AtoH")
                    || title.contains("DeviceToHost") =>
            {
                CommandKind::Read
            }
            Category::Memcpy => CommandKind::Copy,
            Category::Call => {
                let call = span();
                recording.calls.push((call, correlation(&args.correlation)));
                return Some(());
            }
            Category::Sync => {
                let source = args
                    .wait_on_stream
                    .id()
                    .map(StreamId)
                    .zip(correlation(&args.wait_on_cuda_event_record_corr_id));
                recording.syncs.insert(
                    correlation(&args.correlation)?,
                    SyncRecord { stream: args.stream.id().map(StreamId), source },
                );
                return Some(());
            }
            // The old schema lists annotations among the operators.
            Category::Operator | Category::Range
                if self.launches.is_none()
                    && (category == Category::Range || title.starts_with("ProfilerStep")) =>
            {
                let range = span();
                recording.ranges.push(range);
                return Some(());
            }
            Category::Operator | Category::Range => {
                let is_wanted = match &self.launches {
                    Some(calls) => calls
                        .get(calls.partition_point(|&call| call < (thread(), start)))
                        .is_some_and(|&call| call <= (thread(), end)),
                    None => !self.dropped_operators,
                };
                let operator = is_wanted.then(span);
                recording.operators.extend(operator);
                self.dropped_operators |= recording.operators.len() > OPERATORS_KEPT;
                return Some(());
            }
        };
        let (device, stream) = (
            args.device.id().or(event.pid.id()).unwrap_or(0),
            StreamId(args.stream.id().or(event.tid.id())?),
        );
        let (name, correlation) = (recording.intern(&title), correlation(&args.correlation));
        recording.activities.push(GpuActivity {
            kind,
            name,
            start,
            end,
            process: PROCESS,
            device,
            stream,
            correlation,
        });
        Some(())
    }
}
