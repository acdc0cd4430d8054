//! Sorts the communication kernels of all GPUs into series, within which they can be matched.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdsim_models::GpuId;
use foldhash::HashMap;

use super::{ClockId, JobPlace};
use crate::import::call_graph::CommandIndex;
use crate::import::process::TracedProcess;
use crate::import::recording::{HostInterval, Nanos};
use crate::import::role::{collective_kind, is_communication};
use crate::program::command::CommandKind;
use crate::program::range::RangeKind;
use crate::program::template::safe_name;

#[derive(Clone, Copy, Debug)]
pub(super) struct CommunicationKernel {
    /// Its position in the job.
    pub process: usize,
    pub command: CommandIndex,
    pub gpu: GpuId,
    pub clock: ClockId,
    pub kind: CommandKind,
    pub start: Nanos,
    pub end: Nanos,
    pub sequence: Option<i64>,
    /// The number of the `ProfilerStep` in which it was launched.
    pub step: Option<u32>,
}

/// A process group's name, and the text that lists its ranks. Groups that were split from one share a name.
type ProcessGroup = [Arc<str>; 2];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SeriesKey {
    Group(ProcessGroup),
    /// From the first GPU to the second.
    Sends(ProcessGroup, [GpuId; 2]),
    /// Nothing says who took part, so all are taken to have.
    Ungrouped(CommandKind),
    /// Sends and receives whose other end is not among the traces.
    Unanswered,
}

#[derive(Debug)]
pub(super) struct KernelSeries {
    pub key: SeriesKey,
    /// How many GPUs take part, traced or not.
    pub size: usize,
    /// Each one's kernels, in the order of their launch.
    pub members: BTreeMap<GpuId, Vec<CommunicationKernel>>,
    /// Whether some ranks that take part have no trace.
    pub lacks_ranks: bool,
}

impl KernelSeries {
    pub fn kernels(&self) -> usize {
        self.members.values().map(Vec::len).sum()
    }

    /// For its communicator.
    pub fn name(&self) -> String {
        let name = match &self.key {
            SeriesKey::Group([name, _]) => format!("group {name}"),
            SeriesKey::Sends(_, [from, to]) => format!("{} to {}", from.0, to.0),
            SeriesKey::Ungrouped(kind) => format!("every {kind}"),
            SeriesKey::Unanswered => unreachable!("these are never matched"),
        };
        safe_name(name.trim_end())
    }
}

pub(super) fn world_size(processes: &[(TracedProcess, JobPlace)]) -> Option<usize> {
    processes.iter().filter_map(|(own, _)| own.recording.distributed?.world_size).max()
}

/// In order, each with its number.
fn profiler_steps(process: &TracedProcess) -> Vec<(HostInterval, u32)> {
    let spans = process.nesting.iter().filter_map(|own| own.threads.get(&own.main)).flatten();
    let steps = spans.filter(|(_, kind)| *kind == RangeKind::Step).filter_map(|&(span, _)| {
        Some((span, process.recording.text(span.name).strip_prefix("ProfilerStep#")?.parse().ok()?))
    });
    let mut steps = Vec::from_iter(steps);
    steps.sort_by_key(|(span, _)| span.start);
    steps
}

pub(super) fn of(processes: &[(TracedProcess, JobPlace)], clocks: &[ClockId]) -> Vec<KernelSeries> {
    let gpus: usize = processes.iter().map(|(own, _)| own.devices.len()).sum();
    let world = world_size(processes).unwrap_or(0).max(gpus);
    let gpu_of_rank: HashMap<i64, GpuId> = processes
        .iter()
        .filter_map(|(own, place)| {
            Some((own.recording.distributed?.rank, place.gpu(own, own.recording.gpu)?))
        })
        .collect();
    let mut all = BTreeMap::<SeriesKey, KernelSeries>::new();
    for (position, (process, place)) in processes.iter().enumerate() {
        let (recording, mut kinds) = (&process.recording, HashMap::default());
        let steps = profiler_steps(process);
        for (command, launched) in (0..).map(CommandIndex).zip(&process.program.commands) {
            let activity = &launched.activity;
            let named = *kinds.entry(activity.name).or_insert_with(|| {
                let name = recording.text(activity.name);
                is_communication(name).then(|| collective_kind(name))
            });
            let Some(named) = named.filter(|_| activity.kind.is_kernel()) else { continue };
            let gpu = place.gpu(process, activity.device).unwrap_or_default();
            let args = activity.collective.map(|own| recording.collectives[own.0 as usize]);
            let mut kind = named.unwrap_or(CommandKind::AllReduce);
            let (mut key, mut size) = (SeriesKey::Ungrouped(kind), world);
            if let Some(args) = args {
                let operation = recording.text(args.operation);
                let group = args.group.map(|text| recording.shared_text(text));
                let peer = args.peer.map(|rank| gpu_of_rank.get(&rank).filter(|&&own| own != gpu));
                kind = collective_kind(operation).unwrap_or(kind);
                size = args.group_size.map_or(world, |size| size as usize);
                (key, kind, size) = match (operation, peer) {
                    ("send", Some(Some(&to))) => {
                        (SeriesKey::Sends(group, [gpu, to]), CommandKind::Send, 2)
                    }
                    ("recv", Some(Some(&from))) => {
                        (SeriesKey::Sends(group, [from, gpu]), CommandKind::Receive, 2)
                    }
                    ("send" | "recv", Some(None)) => (SeriesKey::Unanswered, kind, usize::MAX),
                    _ if group.iter().all(|text| text.is_empty()) && size < world => {
                        (key, kind, size)
                    }
                    _ => (SeriesKey::Group(group), kind, size),
                };
            }
            let series = all.entry(key).or_insert_with_key(|key| KernelSeries {
                key: key.clone(),
                size,
                members: BTreeMap::new(),
                lacks_ranks: false,
            });
            series.members.entry(gpu).or_default().push(CommunicationKernel {
                process: position,
                command,
                gpu,
                clock: clocks[position],
                kind,
                start: activity.start,
                end: activity.end,
                sequence: args.and_then(|args| args.sequence),
                step: launched.call.and_then(|call| {
                    let at = process.program.calls[call.0].span.start;
                    let &(span, number) =
                        steps[..steps.partition_point(|own| own.0.start <= at)].last()?;
                    (at <= span.end).then_some(number)
                }),
            });
        }
    }
    let mut all = Vec::from_iter(all.into_values());
    for series in &mut all {
        series.lacks_ranks = world > gpus && series.members.len() < series.size;
    }
    all
}
