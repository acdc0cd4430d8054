//! Mends the times in a recording that cannot be right.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::notes::Note;
use super::recording::{Correlation, Nanos, Recording};
use super::role::Role;
use crate::input::count;

/// A lost timestamp reads as zero, far from all the others.
pub(super) fn drop_zero_timestamps(recording: &mut Recording) {
    let starts = || {
        recording
            .activities
            .iter()
            .map(|a| a.start)
            .chain(recording.calls.iter().map(|call| call.span.start))
    };
    let (first, last) =
        (starts().filter(|&start| start != 0).min().unwrap_or(0), starts().max().unwrap_or(0));
    let is_lost =
        |start: Nanos, end: Nanos| start == 0 && (end == 0 || first > (last - first).max(500_000));
    let before = recording.activities.len() + recording.calls.len();
    recording.activities.retain(|activity| !is_lost(activity.start, activity.end));
    recording.calls.retain(|call| !is_lost(call.span.start, call.span.end));
    recording
        .notes
        .add(Note::ZeroTimestamp, before - recording.activities.len() - recording.calls.len());
}

/// Many early starts mean that the two clocks disagree, so all GPU times move; a few move alone.
pub(super) fn repair_early_starts(
    recording: &mut Recording,
    launches: &HashMap<Correlation, Nanos>,
) {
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
pub(super) fn repair_overlong(recording: &mut Recording) {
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

/// A command cannot outlast a device sync that follows its launch, if the process has only that device.
pub(super) fn clip_to_syncs(recording: &mut Recording, launches: &HashMap<Correlation, Nanos>) {
    /// Longer than the host's and the device's clocks can drift apart.
    const FAR: Nanos = 1_000_000;
    let mut roles = HashMap::default();
    let calls = recording.calls.iter().map(|call| call.span);
    let syncs: Vec<_> = calls
        .filter(|call| {
            *roles.entry(call.name).or_insert_with(|| Role::of(recording.text(call.name)))
                == Role::DeviceSync
        })
        .collect();
    let mut clipped = 0;
    for activity in &mut recording.activities {
        let Some(&launch) = activity.correlation.and_then(|id| launches.get(&id)) else { continue };
        if let Some(sync) = syncs.get(syncs.partition_point(|sync| sync.start <= launch))
            && activity.start < sync.end
            && activity.end - sync.end > FAR.max(sync.end - activity.start)
        {
            (activity.end, clipped) = (sync.end, clipped + 1);
        }
    }
    recording.caveats.extend((clipped > 0).then(|| format!(
        "The trace has {} running on long after a sync that waited for it, so its end is wrong and was moved to that sync's. Record again to get its true time.",
        count(clipped, "command")
    )));
}
