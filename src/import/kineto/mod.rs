//! PyTorch profiler traces, on CUDA, ROCm and Intel XPU, from the 2021 schema on.

mod event;
mod joins;

use serde_json::value::RawValue;

use super::json::{EventReader, EventSink, WalkError, first};
use super::notes::Note;
use super::properties::GpuProperties;
use super::recording::{
    Correlation, GpuActivity, HostInterval, HostThread, Nanos, OperatorInputs, RecordedCall,
    Recording, StreamId, SyncRecord,
};
use super::scalar::Scalar;
use crate::input::{self, Error};
use crate::program::command::CommandKind;
use crate::program::range::{RangeKind, is_library_frame};
use event::{Args, JsonEvent, flow_length, nanos, text};
use joins::Flows;

const NOT_A_TRACE: &str = "is JSON, but has no list of `traceEvents`; give a trace that torch.profiler exported, or a scenario in RON, such as Scenario(host: [..])";

/// Whether a file was refused as JSON of another kind, such as a job's configuration.
pub(super) fn is_other_json(error: &Error) -> bool {
    error.first_message().ends_with(NOT_A_TRACE)
}

/// Operators and frames outnumber GPU calls by far. Beyond this many they are left to a second pass,
const SPANS_KEPT: usize = 2_000_000;
/// which keeps those around a call, and those that are at least this long.
const LONG_SPAN: Nanos = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    Kernel,
    Memcpy,
    Memset,
    Call,
    Sync,
    Operator,
    Frame,
    Annotation,
    Flow,
}

#[derive(PartialEq, Eq)]
enum Extent {
    Whole,
    Truncated,
}

/// What a second pass looks for.
struct SecondPass {
    /// The calls whose operators and frames are wanted, sorted.
    calls: Option<Vec<(i64, Nanos)>>,
    flows: Option<Flows>,
}

#[derive(Default)]
struct Reader {
    recording: Recording,
    second_pass: Option<SecondPass>,
    dropped_spans: bool,
    has_flows: bool,
    /// A maker whose devices' events are not read.
    foreign: Option<&'static str>,
}

/// Reads a trace; `again` opens it anew, if that can be done.
pub(super) fn read(
    stream: input::Stream,
    again: impl FnOnce() -> Option<input::Stream>,
) -> Result<Recording, Error> {
    let (mut reader, name) = (Reader::default(), stream.name.clone());
    if reader.walk(stream)? == Extent::Truncated {
        let caveat = "The trace is truncated, so only the events that are whole were read. Copy or export it again.";
        reader.recording.caveats.push(caveat.to_owned());
        reader.recording.is_truncated = true;
    }
    if let Some(maker) = reader.foreign.filter(|_| reader.recording.activities.is_empty()) {
        return Err(Error::input(format!(
            "{name} is a trace of {maker}, whose events are not read; export one that torch.profiler recorded on CUDA, ROCm or Intel XPU"
        )));
    }
    let needs_flows = reader.has_flows
        && reader.recording.activities.iter().any(|activity| activity.correlation.is_none());
    if reader.dropped_spans || needs_flows {
        reader.read_again(again(), needs_flows)?;
    }
    joins::assign_processes(&mut reader.recording);
    Ok(reader.recording)
}

impl EventSink for Reader {
    fn pass_over(&mut self, text: &str) -> Option<usize> {
        let is_wanted = self.second_pass.as_ref().is_some_and(|pass| pass.flows.is_some());
        // Until there is a command, a flow may be all that shows whose trace this is.
        flow_length(text)
            .filter(|_| !is_wanted && self.has_flows && !self.recording.activities.is_empty())
    }

    fn event<'t>(
        &mut self,
        text: impl serde_json::de::Read<'t>,
        offset: u64,
    ) -> serde_json::Result<usize> {
        let (event, length) = first::<JsonEvent<'_>>(text)?;
        if let Some(category) = self.category(&event).filter(|&category| self.is_wanted(category))
            && self.add(category, &event).is_none()
        {
            self.damaged(false, offset);
        }
        Ok(length)
    }

    fn field(&mut self, key: &str, value: &RawValue) {
        if key == "deviceProperties" {
            // A replay needs none of this, so it may be missing.
            let gpus: Vec<_> = serde_json::from_str(value.get()).unwrap_or_default();
            self.recording
                .gpus
                .extend(gpus.iter().map(GpuProperties::from_json).map(|gpu| (gpu.id, gpu)));
        } else if key == "distributedInfo" {
            self.recording.distributed = serde_json::from_str(value.get()).ok();
        }
    }

    fn damaged(&mut self, was_repaired: bool, offset: u64) {
        let notes = &mut self.recording.notes;
        // An event that is skipped once its text has been mended counts only as skipped.
        if self.second_pass.is_none() && notes.last_skip != Some(offset) {
            notes.add(if was_repaired { Note::BadText } else { Note::Malformed }, 1);
            if !was_repaired {
                (notes.first_skip, notes.last_skip) =
                    (notes.first_skip.or(Some(offset)), Some(offset));
            }
        }
    }
}

impl Reader {
    fn walk(&mut self, stream: input::Stream) -> Result<Extent, Error> {
        let (name, mut decoder) =
            (stream.name.clone(), encoding_rs_io::DecodeReaderBytesBuilder::new());
        let text = decoder.utf8_passthru(true).strip_bom(true).build(stream.into_reader());
        match EventReader::new(text).walk(self) {
            Ok(()) => Ok(Extent::Whole),
            Err(WalkError::Truncated) => Ok(Extent::Truncated),
            Err(WalkError::Unreadable(error)) => Err(Error::reading(&name, &error)),
            Err(WalkError::SeveralTraces) => Err(Error::input(format!(
                "{name} holds several traces, one after another; give one at a time"
            ))),
            Err(WalkError::NoEvents) => Err(Error::input(format!("{name} {NOT_A_TRACE}"))),
            Err(WalkError::NoList) => Err(Error::input(format!(
                "{name} is damaged: its `traceEvents` is no list; export it again"
            ))),
            Err(WalkError::TooLarge) => Err(Error::limit(format!(
                "{name} is over the limit of 16 GiB unpacked, or 256 MiB for one value; record fewer steps"
            ))),
        }
    }

    fn read_again(
        &mut self,
        stream: Option<input::Stream>,
        needs_flows: bool,
    ) -> Result<(), Error> {
        let calls = self.dropped_spans.then(|| {
            self.recording.spans.retain(|(_, kind)| *kind == RangeKind::Annotation);
            let mut calls: Vec<_> = self
                .recording
                .calls
                .iter()
                .map(|call| (call.span.thread.1, call.span.start))
                .collect();
            calls.sort_unstable();
            calls
        });
        self.second_pass = Some(SecondPass { calls, flows: needs_flows.then(Flows::default) });
        let note = match stream.map(|stream| self.walk(stream)).transpose()? {
            Some(_) => {
                "skipped the short operators and frames that make no call, since there are over 2,000,000"
            }
            None => {
                "skipped the operators, which are too many for one pass; give a file, not a pipe"
            }
        };
        self.recording.notes.lines.extend(self.dropped_spans.then(|| note.to_owned()));
        if let Some(SecondPass { flows: Some(flows), .. }) = &self.second_pass {
            flows.join(&mut self.recording);
        }
        Ok(())
    }

    fn category(&mut self, event: &JsonEvent<'_>) -> Option<Category> {
        let (phase, category) = (event.ph.text(), event.cat.text());
        Some(match (&*phase, &*category) {
            ("X", "kernel" | "Kernel") => Category::Kernel,
            ("X", "gpu_memcpy" | "Memcpy") => Category::Memcpy,
            ("X", "gpu_memset" | "Memset") => Category::Memset,
            ("X", "cuda_runtime" | "cuda_driver" | "Runtime" | "xpu_runtime" | "xpu_driver") => {
                Category::Call
            }
            ("X", "cuda_sync") => Category::Sync,
            ("X", "cpu_op" | "Operator") => Category::Operator,
            ("X", "python_function") => Category::Frame,
            ("X", "user_annotation") => Category::Annotation,
            ("s" | "f", "ac2g" | "async_cpu_to_gpu" | "async") => {
                self.has_flows = true;
                Category::Flow
            }
            (_, other) => {
                match other {
                    "cuda_profiler_range" => self.recording.has_counters = true,
                    "async_npu" | "async_task_queue" | "enqueue" | "dequeue" => {
                        self.foreign = Some("a Huawei Ascend NPU")
                    }
                    _ if other.starts_with("mtia_") => self.foreign = Some("Meta's MTIA"),
                    _ => {}
                }
                return None;
            }
        })
    }

    fn is_wanted(&self, category: Category) -> bool {
        match (&self.second_pass, category) {
            (None, _) => category != Category::Flow,
            (Some(pass), Category::Flow) => pass.flows.is_some(),
            (Some(pass), Category::Operator | Category::Frame) => pass.calls.is_some(),
            _ => false,
        }
    }

    /// `None` for an event that lacks what its category needs.
    fn add(&mut self, category: Category, event: &JsonEvent<'_>) -> Option<()> {
        let (start, process) = (nanos(event.ts)?, event.process());
        if category == Category::Flow {
            let (flows, id) =
                (self.second_pass.as_mut()?.flows.as_mut()?, event.id.id().filter(|&id| id != 0)?);
            match &*event.ph.text() {
                "s" => _ = flows.starts.insert(id, (event.lane(), start)),
                _ => _ = flows.ends.insert((event.lane(), start), id),
            }
            return Some(());
        }
        let (title, end, no_args) = (text(event.name)?, start + nanos(event.dur)?, Args::default());
        let (args, thread) =
            (event.args.as_deref().unwrap_or(&no_args), HostThread(process, event.lane()));
        // ROCm writes 0 where it has lost the id.
        let correlation = |field: &Scalar<'_>| {
            field.id().filter(|&id| id != 0).map(|id| Correlation(process, id))
        };
        let recording = &mut self.recording;
        let kind = match category {
            Category::Kernel => CommandKind::Kernel,
            Category::Memset => CommandKind::Fill,
            Category::Memcpy => copy_kind(&title),
            Category::Call => {
                let span = HostInterval { name: recording.intern(&title), thread, start, end };
                if recording.calls.last().is_none_or(|last| last.span.thread.0 != process) {
                    recording
                        .process_names
                        .entry(process)
                        .or_insert_with(|| event.pid.text().into());
                }
                recording.calls.push(RecordedCall {
                    span,
                    correlation: correlation(&args.correlation),
                    operator: args.operator(),
                });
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
            _ if category == Category::Annotation
                || category == Category::Operator && is_annotation(&title) =>
            {
                if self.second_pass.is_none() {
                    let span = HostInterval { name: recording.intern(&title), thread, start, end };
                    recording.ranges.push(span);
                    recording.spans.push((span, RangeKind::Annotation));
                }
                return Some(());
            }
            _ => {
                if let (Some(dimensions), Some(types), false) =
                    (args.input_dimensions, args.input_types, self.dropped_spans)
                    && let Some(operator) = args.operator().filter(|_| may_launch(&title))
                {
                    let inputs =
                        [&*title, dimensions.get(), types.get()].map(|text| recording.intern(text));
                    recording.inputs.insert((process, operator), OperatorInputs(inputs));
                }
                if let Some(stack) = text(args.call_stack)
                    && let Some(frame) = stack
                        .split(';')
                        .find(|frame| frame.contains("): ") && !is_library_frame(frame))
                {
                    self.add_span(frame, RangeKind::Line, thread, (start, end));
                }
                let (name, kind) = match title.strip_prefix("nn.Module: ") {
                    _ if category == Category::Operator => (&*title, RangeKind::Operator),
                    Some(module) => (module, RangeKind::Module),
                    // An address would give every tensor's method a name of its own.
                    None if title.starts_with('<') => {
                        (title.split(" at 0x").next()?, RangeKind::Line)
                    }
                    None => (&*title, RangeKind::Line),
                };
                self.add_span(name, kind, thread, (start, end));
                return Some(());
            }
        };
        let (name, collective) = (recording.intern(&title), args.note_collective(recording));
        recording.activities.push(GpuActivity {
            collective,
            device: args.device.id().or(event.pid.id()).unwrap_or(0),
            correlation: correlation(&args.correlation),
            operator: args.operator(),
            grid: args.launch_shape(),
            bytes: args.bytes.id().map(|bytes| bytes as u64),
            ..GpuActivity::new(
                kind,
                name,
                (start, end),
                process,
                StreamId(args.stream.id().or(event.tid.id())?),
            )
        });
        Some(())
    }

    fn add_span(
        &mut self,
        name: &str,
        kind: RangeKind,
        thread: HostThread,
        (start, end): (Nanos, Nanos),
    ) {
        let is_wanted = match self.second_pass.as_ref().and_then(|pass| pass.calls.as_ref()) {
            Some(calls) => {
                end - start >= LONG_SPAN
                    || calls
                        .get(calls.partition_point(|&call| call < (thread.1, start)))
                        .is_some_and(|&call| call <= (thread.1, end))
            }
            None => !self.dropped_spans,
        };
        if is_wanted {
            let span = HostInterval { name: self.recording.intern(name), thread, start, end };
            self.recording.spans.push((span, kind));
            self.dropped_spans |= self.recording.spans.len() > SPANS_KEPT;
        }
    }
}

/// The commonest operators only describe a tensor.
fn may_launch(operator: &str) -> bool {
    const VIEWS: [&str; 12] = [
        "empty",
        "empty_strided",
        "empty_like",
        "view",
        "as_strided",
        "reshape",
        "t",
        "transpose",
        "slice",
        "select",
        "expand",
        "detach",
    ];
    operator.strip_prefix("aten::").is_some_and(|name| !VIEWS.contains(&name))
}

fn is_annotation(name: &str) -> bool {
    ["ProfilerStep", "enumerate(DataLoader)", "Optimizer."]
        .iter()
        .any(|start| name.starts_with(start))
}

/// Intel writes M for memory that it did not allocate, and H for the host's.
fn copy_kind(name: &str) -> CommandKind {
    let has = |parts: [&str; 5]| parts.iter().any(|part| name.contains(part));
    if has(["HtoD", "HtoA", "HostToDevice", "H2D", "M2D"]) {
        CommandKind::Write
    } else if has(["DtoH", "AtoH", "DeviceToHost", "D2H", "D2M"]) {
        CommandKind::Read
    } else {
        CommandKind::Copy
    }
}
