//! Keeps the order in which threads and callbacks took their turns.
//!
//! The layer sees no lock, join or condition variable. Without some order in their place, a replay would let one thread
//! overtake another, and a search for races would report what a lock prevents. So where two touch the same queue or the
//! same memory, the later waits for the point that the earlier had reached.

use std::collections::{BTreeMap, BTreeSet};

use cmdsim_models::QueueId;
use cmdsim_sim::Time;
use foldhash::HashMap;

use super::calls::{CallId, CallLog, CallerId, LoggedAction, LoggedCall};
use super::memory::MemoryId;
use crate::program::command::Access;

/// How many of the latest callers that waited on a queue are taken to have passed its completion on to other threads.
const WITNESSES: usize = 4;

pub(super) type Handovers = BTreeMap<CallId, Handover>;

/// The calls of others that one call follows.
#[derive(Default)]
pub(super) struct Handover {
    pub after: BTreeSet<CallId>,
    /// Whether its thread seems to have been waiting for them. If not, it was at work, and they only came first.
    pub is_wait: bool,
}

#[derive(Default)]
struct QueueTurns {
    last_to_enqueue: Option<CallerId>,
    witnesses: Vec<CallerId>,
}

/// Who wrote an object last, and who has read it since, each with the queue that they did it in.
#[derive(Default)]
struct MemoryTurns {
    writer: Option<(CallerId, QueueId)>,
    readers: BTreeSet<(CallerId, QueueId)>,
}

pub(super) fn find(log: &CallLog) -> Handovers {
    let mut handovers = Handovers::new();
    let mut queues = HashMap::<QueueId, QueueTurns>::default();
    let mut memory = HashMap::<MemoryId, MemoryTurns>::default();
    let mut calls_of = vec![Vec::<CallId>::new(); log.callers.len()];
    // For a thread: the latest callback that it registered and that has begun. For two callers: the last hand-over.
    let (mut called_back, mut handed) = (HashMap::default(), HashMap::default());
    let mut last_calls = vec![CallId(0); log.callers.len()];
    log.all().for_each(|(id, call)| last_calls[call.caller.0] = id);
    // The last calls of the threads that have made theirs.
    let mut ended = Vec::<CallId>::new();
    for (id, call) in log.all().filter(|_| log.callers.len() > 1) {
        let (own, mut before) = (call.caller, BTreeSet::new());
        let latest = |CallerId(other)| {
            let calls: &Vec<CallId> = &calls_of[other];
            calls
                .iter()
                .rev()
                .copied()
                .find(|&other| log[other].end.is_some_and(|end| end <= call.begin))
        };
        match latest(own) {
            None => before.extend((own != CallerId(0)).then_some(CallerId(0))),
            Some(last) => {
                let is_cause = |&callback: &CallerId| {
                    latest(callback).is_some_and(|woke| is_woken(&log[last], &log[woke], call))
                };
                before.extend(called_back.get(&own).copied().filter(is_cause));
                // It has joined those that ended meanwhile.
                let meanwhile =
                    ended.iter().rev().take_while(|&&other| log[other].end >= log[last].end);
                if meanwhile.clone().any(|&other| is_woken(&log[last], &log[other], call)) {
                    before.extend(meanwhile.map(|&other| log[other].caller));
                }
            }
        }
        if let LoggedAction::Enqueue(command) = &call.action {
            before.extend(queues.entry(command.queue).or_default().last_to_enqueue.replace(own));
            for (object, access) in log.memory.roots(&command.uses) {
                let turns = memory.entry(object).or_default();
                let readers = if access == Access::Write {
                    std::mem::take(&mut turns.readers)
                } else {
                    BTreeSet::new()
                };
                for (other, queue) in turns.writer.into_iter().chain(readers) {
                    before.insert(other);
                    if queue != command.queue || log.queues[queue.index()].out_of_order {
                        before.extend(&queues[&queue].witnesses);
                    }
                }
                match access {
                    Access::Write => turns.writer = Some((own, command.queue)),
                    Access::Read => _ = turns.readers.insert((own, command.queue)),
                }
            }
        }
        if let LoggedAction::Finish(queue) = call.action {
            before.extend(queues.get(&queue).and_then(|turns| turns.last_to_enqueue));
        }
        // A callback cannot wait.
        for other in
            before.into_iter().filter(|&other| other != own && log.registration(own).is_none())
        {
            if let Some(from) =
                latest(other).filter(|&from| handed.insert((own, other), from) != Some(from))
            {
                let handover = handovers.entry(id).or_default();
                handover.after.insert(from);
                handover.is_wait |=
                    latest(own).is_none_or(|last| is_woken(&log[last], &log[from], call));
            }
        }
        let registered = log.registration(own).filter(|_| calls_of[own.0].is_empty());
        called_back.extend(registered.map(|registration| (log[registration].caller, own)));
        for queue in queues_seen(log, registered.unwrap_or(id), registered.is_some()) {
            let witnesses = &mut queues.entry(queue).or_default().witnesses;
            witnesses.retain(|&other| other != own);
            witnesses.insert(0, own);
            witnesses.truncate(WITNESSES);
        }
        calls_of[own.0].push(id);
        ended.extend((last_calls[own.0] == id && log.registration(own).is_none()).then_some(id));
    }
    handovers
}

/// Whether a thread that was silent since `last` went on just after another's call: in the last quarter of that silence.
fn is_woken(last: &LoggedCall, other: &LoggedCall, next: &LoggedCall) -> bool {
    let since = last.end.unwrap_or(last.begin);
    let is_just_before = |at: Time| next.begin.since(at).times(4) <= next.begin.since(since);
    other.end.is_some_and(|at| since < at && at <= next.begin && is_just_before(at))
}

/// The queues of which a call tells that commands have ended. A registration does once its callback `has_begun`.
fn queues_seen(log: &CallLog, id: CallId, has_begun: bool) -> Vec<QueueId> {
    let queues = |events: &[CallId]| {
        events.iter().filter_map(|&own| Some(log.command(own)?.queue)).collect()
    };
    match &log[id].action {
        LoggedAction::Finish(queue) => vec![*queue],
        LoggedAction::Enqueue(command) if command.blocking => vec![command.queue],
        LoggedAction::Wait(events) => queues(events),
        LoggedAction::Poll(event, _) => queues(&[*event]),
        LoggedAction::Callback { event, .. } if has_begun => queues(&[*event]),
        _ => Vec::new(),
    }
}
