//! Ties a GPU's events to the host's, where their own fields do not.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::import::recording::{Correlation, Nanos, Process, Recording};

/// A thread or stream, and a time at which something begins in it.
pub(super) type FlowEnd = (i64, Nanos);

/// The arrows that viewers draw from a call to its command, by id.
#[derive(Default)]
pub(super) struct Flows {
    pub starts: HashMap<i64, FlowEnd>,
    pub ends: HashMap<FlowEnd, i64>,
}

impl Flows {
    /// Gives each command that has no id the id of the call that its arrow comes from.
    pub fn join(&self, recording: &mut Recording) {
        let calls: HashMap<FlowEnd, usize> = (0..)
            .zip(&recording.calls)
            .map(|(position, call)| ((call.span.thread.1, call.span.start), position))
            .collect();
        for activity in
            recording.activities.iter_mut().filter(|activity| activity.correlation.is_none())
        {
            let flow = self.ends.get(&(activity.stream.0, activity.start));
            if let Some(&position) = flow.and_then(|flow| calls.get(self.starts.get(flow)?)) {
                let call = &mut recording.calls[position];
                // No recorded id is negative.
                let own = Correlation(call.span.thread.0, -1 - position as i64);
                activity.correlation = Some(*call.correlation.get_or_insert(own));
            }
        }
    }
}

/// A GPU's events have the GPU for a pid. Each such pid goes to the process whose calls fit its commands: most
/// of them before their start, and then the closest.
pub(super) fn assign_processes(recording: &mut Recording) {
    let hosts: BTreeSet<Process> = recording.calls.iter().map(|call| call.span.thread.0).collect();
    let first = hosts.first().copied().unwrap_or(Process(0));
    let mut fits = BTreeMap::<(Process, Process), (usize, Nanos)>::new();
    if hosts.len() > 1 {
        let launches: BTreeSet<(i64, Process, Nanos)> = recording
            .calls
            .iter()
            .filter_map(|call| Some((call.correlation?.1, call.span.thread.0, call.span.start)))
            .collect();
        for activity in
            recording.activities.iter().filter(|activity| !hosts.contains(&activity.process))
        {
            let Some(Correlation(_, id)) = activity.correlation else { continue };
            let namesakes =
                launches.range((id, Process(i64::MIN), 0)..).take_while(|launch| launch.0 == id);
            for &(_, host, start) in namesakes.filter(|launch| launch.2 <= activity.start) {
                let (commands, closeness) = fits.entry((activity.process, host)).or_default();
                (*commands, *closeness) =
                    (*commands + 1, closeness.saturating_sub(activity.start - start));
            }
        }
    }
    let mut fits = Vec::from_iter(fits);
    fits.sort_by_key(|&(_, fit)| fit);
    let best: HashMap<Process, Process> = fits.into_iter().map(|(pair, _)| pair).collect();
    let host = |own: Process| {
        if hosts.contains(&own) { own } else { best.get(&own).copied().unwrap_or(first) }
    };
    let moved = |Correlation(own, id)| Correlation(host(own), id);
    for activity in &mut recording.activities {
        (activity.process, activity.correlation) =
            (host(activity.process), activity.correlation.map(moved));
    }
    recording.syncs = std::mem::take(&mut recording.syncs)
        .into_iter()
        .map(|(call, mut record)| {
            record.source = record.source.map(|(stream, call)| (stream, moved(call)));
            (moved(call), record)
        })
        .collect();
    let spans = recording.spans.iter_mut().map(|(span, _)| span).chain(&mut recording.ranges);
    spans.filter(|_| hosts.len() <= 1).for_each(|span| span.thread.0 = first);
}
