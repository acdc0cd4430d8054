//! Picks one GPU and one range of a recording, and repairs what cannot be right.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cmdsim_models::unknown;
use foldhash::HashMap;

use super::ImportOptions;
use super::recording::{Correlation, Nanos, Note, Process, Recording, Span};
use crate::input::{Error, count, shorten};

/// Leaves only what is to be replayed. Returns the start of the range, if one was asked for.
pub(super) fn select(
    recording: &mut Recording,
    name: &str,
    options: &ImportOptions,
) -> Result<Option<Nanos>, Error> {
    drop_zero_timestamps(recording);
    if recording.activities.is_empty() {
        let advice = if recording.has_counters {
            "it was recorded in counter mode, which has no kernel times; record again without profiler metrics"
        } else {
            "record with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]), or `nsys profile -t cuda,nvtx`"
        };
        let is_cut = recording.notes.lines.iter().any(|line| line.contains("truncated"));
        return Err(Error::input(format!(
            "{name} {}has no GPU work, so there is nothing to replay; {advice}",
            if is_cut { "is truncated and " } else { "" }
        )));
    }
    let process = pick_gpu(recording, options.gpu)?;
    recording.calls.retain(|(call, _)| call.thread.0 == process);
    recording.ranges.retain(|range| range.thread.0 == process);
    recording.calls.sort_by_key(|(call, _)| (call.start, Reverse(call.end)));
    let launches = launch_times(recording);
    repair_early_starts(recording, &launches);
    repair_overlong(recording);
    let Some(range) = pick_range(recording, options.range.as_deref())? else { return Ok(None) };
    let launched = |correlation: Option<Correlation>| {
        correlation.and_then(|correlation| launches.get(&correlation)).copied()
    };
    // Earlier work that is still pending holds up the range's own.
    recording.activities.retain(|a| {
        launched(a.correlation).unwrap_or(a.start) <= range.end
            && (a.end > range.start || launched(a.correlation) >= Some(range.start))
    });
    recording.calls.retain(|(call, _)| (range.start..=range.end).contains(&call.start));
    if recording.activities.is_empty() {
        return Err(Error::input(format!(
            "the range {:?} has no GPU work; pick another",
            recording.text(range.name)
        )));
    }
    Ok(Some(range.start))
}

fn launch_times(recording: &Recording) -> HashMap<Correlation, Nanos> {
    recording
        .calls
        .iter()
        .rev()
        .filter_map(|(call, correlation)| Some(((*correlation)?, call.start)))
        .collect()
}

/// A lost timestamp reads as zero, far from all the others.
fn drop_zero_timestamps(recording: &mut Recording) {
    let starts = || {
        recording
            .activities
            .iter()
            .map(|a| a.start)
            .chain(recording.calls.iter().map(|(call, _)| call.start))
    };
    let (first, last) =
        (starts().filter(|&start| start != 0).min().unwrap_or(0), starts().max().unwrap_or(0));
    let is_lost =
        |start: Nanos, end: Nanos| start == 0 && (end == 0 || first > (last - first).max(500_000));
    let before = recording.activities.len() + recording.calls.len();
    recording.activities.retain(|activity| !is_lost(activity.start, activity.end));
    recording.calls.retain(|(call, _)| !is_lost(call.start, call.end));
    recording
        .notes
        .add(Note::ZeroTimestamp, before - recording.activities.len() - recording.calls.len());
}

fn pick_gpu(recording: &mut Recording, wanted: Option<u32>) -> Result<Process, Error> {
    let mut gpus = BTreeMap::<(i64, Process), (Nanos, usize)>::new();
    for activity in &recording.activities {
        let (busy, commands) = gpus.entry((activity.device, activity.process)).or_default();
        (*busy, *commands) = (busy.saturating_add(activity.end - activity.start), *commands + 1);
    }
    let listed = gpus
        .iter()
        .take(16)
        .map(|((device, _), (_, commands))| format!("{device} ({})", count(*commands, "command")));
    let listed = listed.collect::<Vec<_>>().join(", ");
    let candidates = gpus
        .iter()
        .filter(|((device, _), _)| wanted.is_none_or(|wanted| *device == i64::from(wanted)));
    let Some((&(device, process), _)) = candidates.rev().max_by_key(|(_, (busy, _))| *busy) else {
        return Err(Error::input(format!(
            "the trace has no work on GPU {}; its GPUs are {listed}",
            wanted.unwrap_or(0)
        )));
    };
    if gpus.len() > 1 {
        let how = if wanted.is_some() { "" } else { ", the busiest," };
        recording
            .notes
            .lines
            .push(format!("picked GPU {device}{how} of {listed}; --gpu picks another"));
    }
    recording
        .activities
        .retain(|activity| (activity.device, activity.process) == (device, process));
    Ok(process)
}

fn pick_range(recording: &mut Recording, wanted: Option<&str>) -> Result<Option<Span>, Error> {
    const LISTED: usize = 4;
    let mut ranges = std::mem::take(&mut recording.ranges);
    ranges.sort_by_key(|range| (range.start, Reverse(range.end)));
    let mut longest_first = ranges.clone();
    longest_first.sort_by_key(|range| range.start - range.end);
    let mut seen = foldhash::HashSet::default();
    let names: Vec<&str> = longest_first
        .iter()
        .filter(|range| seen.insert(range.name))
        .map(|range| recording.text(range.name))
        .collect();
    let mut unlisted = names.iter().filter(|name| Some(**name) != wanted);
    let mut others: Vec<_> =
        unlisted.by_ref().take(LISTED).map(|name| format!("{:?}", shorten(name, 80))).collect();
    others.sort();
    others.extend(unlisted.next().map(|_| "...".to_owned()));
    let others = if others.is_empty() {
        String::new()
    } else {
        format!("; --range picks one of {}", others.join(", "))
    };
    let Some(wanted) = wanted else {
        recording
            .notes
            .lines
            .extend((!others.is_empty()).then(|| format!("picked the whole trace{others}")));
        return Ok(None);
    };
    // The whole name; or that name and an occurrence, as in "step#2"; or a part of a name.
    let called = |name: &str| -> Vec<&Span> {
        ranges.iter().filter(|range| recording.text(range.name) == name).collect()
    };
    let numbered =
        wanted.rsplit_once('#').and_then(|(name, index)| Some((called(name), index.parse().ok()?)));
    let holds = |name: &str| {
        let is_cut_number =
            |rest: &str| wanted.ends_with(char::is_numeric) && rest.starts_with(char::is_numeric);
        name.split_once(wanted.trim_end_matches('…')).is_some_and(|(_, rest)| !is_cut_number(rest))
    };
    let containing = ranges.iter().filter(|range| holds(recording.text(range.name))).collect();
    let mut choices =
        [Some((called(wanted), 0)), numbered, Some((containing, 0))].into_iter().flatten();
    let Some((range, index)) =
        choices.find_map(|(found, index): (_, usize)| Some((**found.get(index)?, index)))
    else {
        return Err(Error::input(unknown("range", wanted, names.iter().copied())));
    };
    let which = match called(recording.text(range.name)).len() {
        1 => String::new(),
        of => format!(" (number {index} of {of} so called, from 0; NAME#N picks another)"),
    };
    let line =
        format!("picked the range {:?}{which}{others}", shorten(recording.text(range.name), 60));
    recording.notes.lines.push(line);
    Ok(Some(range))
}

/// Many early starts mean that the two clocks disagree, so all GPU times move; a few move alone.
fn repair_early_starts(recording: &mut Recording, launches: &HashMap<Correlation, Nanos>) {
    const MANY: usize = 3;
    let leads = recording
        .activities
        .iter()
        .map(|a| a.correlation.and_then(|c| launches.get(&c)).map_or(0, |launch| launch - a.start));
    let leads: Vec<Nanos> = leads.collect();
    let mut early: Vec<Nanos> = leads.iter().copied().filter(|&lead| lead > 0).collect();
    early.sort_unstable_by_key(|&lead| Reverse(lead));
    let skew = early.get(MANY - 1).copied().unwrap_or(0);
    for (activity, lead) in recording.activities.iter_mut().zip(leads) {
        (activity.start, activity.end) =
            (activity.start + lead.max(skew), activity.end + lead.max(skew));
    }
    recording.notes.add(Note::BeforeLaunch, early.len());
}

/// Commands of one stream overlap by microseconds at most. One that outlasts the next by far is wrong.
fn repair_overlong(recording: &mut Recording) {
    const FAR: Nanos = 100_000;
    recording.activities.sort_by_key(|activity| {
        (activity.stream, activity.start, activity.correlation, activity.end)
    });
    for position in (1..recording.activities.len()).rev() {
        let (next, activity) =
            (recording.activities[position], &mut recording.activities[position - 1]);
        if activity.stream == next.stream
            && activity.correlation != next.correlation
            && activity.end > next.end + FAR
        {
            activity.end = next.start;
            recording.notes.add(Note::Overlong, 1);
        }
    }
}
