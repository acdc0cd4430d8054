//! Finds the call that launched each command: by its id, else by order, and else a call is assumed.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::call_graph::ApiCall;
use super::notes::Note;
use super::recording::{
    Correlation, GpuActivity, HostInterval, HostThread, Nanos, OperatorId, Recording,
};
use super::role::Role;

/// How long before its start a command with no call is taken to have been launched.
const ASSUMED_LATENCY: Nanos = 10_000;

/// For each activity, which come sorted by stream and start, a position in `calls`. `None` for one that was
/// launched before the recording began.
pub(super) fn find(
    calls: &mut Vec<ApiCall>,
    by_id: &HashMap<Correlation, usize>,
    recording: &mut Recording,
) -> Vec<Option<usize>> {
    let activities = &recording.activities;
    let mut found: Vec<_> =
        activities.iter().map(|activity| by_id.get(&activity.correlation?).copied()).collect();
    if !found.contains(&None) {
        return found;
    }
    recording.notes.add(Note::MatchedByOrder, match_by_order(calls, activities, &mut found));

    // Ids rise with time, so one below all the calls' is from before them.
    let (first_id, first_call) =
        (by_id.keys().min().copied(), calls.first().map_or(Nanos::MAX, |call| call.span.start));
    for (position, activity) in activities.iter().enumerate() {
        if found[position].is_some() {
            continue;
        }
        let previous =
            position.checked_sub(1).filter(|&before| activities[before].stream == activity.stream);
        let (start, its_call) =
            (activity.start - ASSUMED_LATENCY, previous.and_then(|before| found[before]));
        let is_backlog = previous.is_some_and(|before| start <= activities[before].end);
        let is_earlier = match activity.correlation.zip(first_id) {
            Some((id, first)) => id < first || start < first_call,
            None => start < first_call || is_backlog,
        };
        if its_call.is_none() && is_earlier {
            continue;
        }
        recording.notes.add(Note::MissingLaunch, 1);
        found[position] = its_call.filter(|_| is_backlog).or_else(|| {
            let span = HostInterval {
                name: activity.name,
                thread: HostThread::UNRECORDED,
                start,
                end: start,
            };
            calls.push(ApiCall::new(span, None, Role::Other));
            Some(calls.len() - 1)
        });
    }
    found
}

/// A command with no id takes the first idle call of its sort that can have launched it, in the same operator
/// if both name one. Returns how many did.
fn match_by_order(
    calls: &[ApiCall],
    activities: &[GpuActivity],
    found: &mut [Option<usize>],
) -> usize {
    let mut orphans: Vec<_> =
        (0..found.len()).filter(|&position| activities[position].correlation.is_none()).collect();
    if orphans.is_empty() {
        return 0;
    }
    orphans.sort_by_key(|&position| activities[position].start);
    let mut is_idle = vec![true; calls.len()];
    found.iter().flatten().for_each(|&call| is_idle[call] = false);
    let keys = |call: usize| {
        [None, calls[call].operator].map(|operator| (calls[call].role, operator, call))
    };
    let mut idle: BTreeSet<(Role, Option<OperatorId>, usize)> = (0..calls.len())
        .filter(|&call| is_idle[call] && !calls[call].has_work_elsewhere)
        .flat_map(keys)
        .collect();
    let mut matched = 0;
    for position in orphans {
        let (activity, role) = (&activities[position], Role::launching(activities[position].kind));
        let previous =
            position.checked_sub(1).filter(|&before| activities[before].stream == activity.stream);
        let earliest = previous.and_then(|before| found[before]).unwrap_or(0);
        let first_in = |operator| {
            let first = idle.range((role, operator, earliest)..(role, operator, usize::MAX)).next();
            first.map(|&(.., call)| call).filter(|&call| calls[call].span.start <= activity.start)
        };
        found[position] = first_in(activity.operator).or_else(|| first_in(None));
        for key in found[position].into_iter().flat_map(keys) {
            idle.remove(&key);
        }
        matched += usize::from(found[position].is_some());
    }
    matched
}
