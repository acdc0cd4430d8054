//! Picks one process of a recording, and its GPUs.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::recording::{Correlation, Nanos, Process, Recording, StreamId};
use super::{GpuChoice, ImportOptions};
use crate::input::{Error, count, shorten};

const LISTED: usize = 16;

/// The busy time and the commands of each GPU of each process.
type GpuLoads = BTreeMap<(Process, i64), (Nanos, usize)>;

/// Keeps the GPU that was asked for; or else the busiest, and any other that the same threads launch on, since
/// they wait for it too. Says whether the process has only one.
pub(super) fn pick(recording: &mut Recording, options: &ImportOptions) -> Result<bool, Error> {
    let mut loads = GpuLoads::new();
    for activity in &recording.activities {
        let (busy, commands) = loads.entry((activity.process, activity.device)).or_default();
        (*busy, *commands) = (busy.saturating_add(activity.end - activity.start), *commands + 1);
    }
    let processes: BTreeSet<Process> = loads.keys().map(|&(process, _)| process).collect();
    let names = processes
        .iter()
        .take(LISTED)
        .map(|&process| format!("{:?}", shorten(&recording.process_name(process), 40)));
    let names = names.collect::<Vec<_>>().join(", ");
    if let Some(wanted) = &options.process {
        let fitting = |fits: &dyn Fn(&str) -> bool| {
            Vec::from_iter(
                processes.iter().filter(|&&process| fits(&recording.process_name(process))),
            )
        };
        let exact = fitting(&|name| name == wanted);
        let [&only] =
            if exact.is_empty() { fitting(&|name| name.contains(wanted.as_str())) } else { exact }
                [..]
        else {
            return Err(Error::input(format!(
                "{wanted:?} does not name one process with GPU work; choose from {names}"
            )));
        };
        loads.retain(|&(process, _), _| process == only);
    }
    let wanted = if let Some(GpuChoice::One(id)) = options.gpu { Some(id) } else { None };
    let candidates =
        loads.iter().filter(|((_, device), _)| wanted.is_none_or(|id| *device == i64::from(id)));
    let Some((&(process, device), _)) = candidates.rev().max_by_key(|(_, (busy, _))| *busy) else {
        return Err(Error::input(format!(
            "the trace has no work on GPU {}; its GPUs are {}",
            wanted.unwrap_or(0),
            listed(&loads)
        )));
    };
    if processes.len() > 1 {
        let name = shorten(&recording.process_name(process), 40);
        recording
            .notes
            .lines
            .push(format!("picked the process {name:?} of {names}; --process picks another, and --gpu all replays them together"));
    }
    loads.retain(|&(own, _), _| own == process);
    recording.activities.retain(|activity| activity.process == process);
    recording.calls.retain(|call| call.span.thread.0 == process);
    recording.ranges.retain(|range| range.thread.0 == process);
    recording.spans.retain(|(span, _)| span.thread.0 == process);
    recording.gpu = device;
    if options.gpu == Some(GpuChoice::All) {
        keep(recording, &loads.keys().map(|&(_, device)| device).collect());
    } else if loads.len() > 1 {
        let kept =
            if options.gpu.is_some() { [device].into() } else { driven_with(recording, device) };
        let picked = kept.iter().take(LISTED).map(i64::to_string).collect::<Vec<_>>().join(" and ");
        recording.notes.lines.push(match (kept.len(), options.gpu) {
            (1, None) => format!(
                "picked GPU {picked}, the busiest, of {}; --gpu picks another",
                listed(&loads)
            ),
            (1, _) => format!("picked GPU {picked} of {}; --gpu picks another", listed(&loads)),
            _ => format!(
                "picked GPUs {picked}, which the same threads launch on, of {}; --gpu picks one",
                listed(&loads)
            ),
        });
        keep(recording, &kept);
    }
    Ok(loads.len() == 1)
}

fn listed(loads: &GpuLoads) -> String {
    let gpus = loads
        .iter()
        .take(LISTED)
        .map(|((_, device), (_, commands))| format!("{device} ({})", count(*commands, "command")));
    gpus.collect::<Vec<_>>().join(", ")
}

fn driven_with(recording: &Recording, device: i64) -> BTreeSet<i64> {
    let threads: HashMap<Correlation, _> = recording
        .calls
        .iter()
        .filter_map(|call| Some((call.correlation?, call.span.thread)))
        .collect();
    let uses: HashSet<_> = recording
        .activities
        .iter()
        .filter_map(|activity| Some((*threads.get(&activity.correlation?)?, activity.device)))
        .collect();
    let shared = uses.iter().filter(|&&(thread, _)| uses.contains(&(thread, device)));
    shared.map(|&(_, other)| other).chain([device]).collect()
}

fn keep(recording: &mut Recording, devices: &BTreeSet<i64>) {
    let dropped =
        recording.activities.extract_if(.., |activity| !devices.contains(&activity.device));
    recording.elsewhere.extend(dropped.filter_map(|activity| activity.correlation));
    // ROCm numbers each GPU's streams from 0.
    let mut owners = HashMap::default();
    recording.activities.sort_by_key(|activity| activity.device != recording.gpu);
    for activity in &mut recording.activities {
        if *owners.entry(activity.stream).or_insert(activity.device) != activity.device {
            activity.stream =
                StreamId(activity.stream.0 ^ activity.device.saturating_add(1) << StreamId::BITS);
        }
    }
}
