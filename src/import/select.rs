//! Narrows a recording to what is to be replayed.

use std::cmp::Reverse;

use cmdsim_models::unknown;
use foldhash::HashMap;

use super::recording::{Correlation, HostInterval, Nanos, Recording};
use super::repair_times::{
    clip_to_syncs, drop_zero_timestamps, repair_early_starts, repair_overlong,
};
use super::{ImportOptions, gpus};
use crate::input::{Error, shorten};

/// Leaves only what is to be replayed. Returns the range, if one was asked for.
pub(super) fn select(
    recording: &mut Recording,
    name: &str,
    options: &ImportOptions,
) -> Result<Option<HostInterval>, Error> {
    drop_zero_timestamps(recording);
    if recording.activities.is_empty() {
        let advice = if recording.has_counters {
            "it was recorded in counter mode, which has no kernel times; record again without profiler metrics"
        } else {
            "record with torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]), or `nsys profile -t cuda,nvtx`"
        };

        return Err(Error::input(format!(
            "{name} {}has no GPU work, so there is nothing to replay; {advice}",
            if recording.is_truncated { "is truncated and " } else { "" }
        )));
    }
    let has_one_gpu = gpus::pick(recording, options)?;
    recording.calls.sort_by_key(|call| (call.span.start, Reverse(call.span.end)));
    let launches = launch_times(recording);
    repair_early_starts(recording, &launches);
    repair_overlong(recording);
    if has_one_gpu {
        clip_to_syncs(recording, &launches);
    }
    let Some(range) = pick_range(recording, options.range.as_deref())? else { return Ok(None) };
    let launched = |correlation: Option<Correlation>| {
        correlation.and_then(|correlation| launches.get(&correlation)).copied()
    };
    // Earlier work that is still pending holds up the range's own.
    recording.activities.retain(|a| {
        launched(a.correlation).unwrap_or(a.start) <= range.end
            && (a.end > range.start || launched(a.correlation) >= Some(range.start))
    });
    recording.calls.retain(|call| (range.start..=range.end).contains(&call.span.start));
    recording.spans.retain(|(span, _)| span.start < range.end && span.end > range.start);
    if recording.activities.is_empty() {
        return Err(Error::input(format!(
            "the range {:?} has no GPU work; pick another",
            recording.text(range.name)
        )));
    }
    Ok(Some(range))
}

fn launch_times(recording: &Recording) -> HashMap<Correlation, Nanos> {
    recording
        .calls
        .iter()
        .rev()
        .filter_map(|call| Some((call.correlation?, call.span.start)))
        .collect()
}

fn pick_range(
    recording: &mut Recording,
    wanted: Option<&str>,
) -> Result<Option<HostInterval>, Error> {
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
    let called = |name: &str| -> Vec<&HostInterval> {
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
