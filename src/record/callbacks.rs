//! Callbacks that ran only because the driver was eager.

use cmdsim_models::QueueId;
use foldhash::HashMap;

use super::calls::{CallId, CallLog, LoggedAction, LoggedCommand};
use crate::input::shorten;

/// What the calls so far have flushed.
struct Flushes<'l> {
    log: &'l CallLog,
    /// For each queue, its latest flush and its latest command.
    flushed: HashMap<QueueId, CallId>,
    tails: HashMap<QueueId, CallId>,
    /// For each command that has not been looked at, what it waits for.
    prerequisites: HashMap<CallId, Vec<CallId>>,
}

impl<'l> Flushes<'l> {
    fn take(&mut self, id: CallId) {
        let log = self.log;
        let queues = match &log[id].action {
            LoggedAction::Flush(queue)
            | LoggedAction::Release(queue)
            | LoggedAction::Finish(queue) => {
                vec![*queue]
            }
            LoggedAction::Wait(events) => {
                events.iter().filter_map(|&event| Some(log.command(event)?.queue)).collect()
            }
            LoggedAction::Enqueue(command) => {
                let is_in_order = !log.queues[command.queue.index()].out_of_order;
                let previous = self.tails.insert(command.queue, id).filter(|_| is_in_order);
                self.prerequisites
                    .insert(id, command.after.iter().copied().chain(previous).collect());
                Vec::from_iter(command.blocking.then_some(command.queue))
            }
            _ => return,
        };
        self.flushed.extend(queues.into_iter().map(|queue| (queue, id)));
    }

    /// An unflushed command without which an event cannot end, but for those in the queue `spared`.
    fn lacking(&mut self, event: CallId, spared: Option<QueueId>) -> Option<&'l LoggedCommand> {
        let mut open = vec![event];
        while let Some(id) = open.pop() {
            let Some((command, earlier)) = self.log.command(id).zip(self.prerequisites.remove(&id))
            else {
                continue;
            };
            if Some(command.queue) != spared && self.flushed.get(&command.queue) < Some(&id) {
                return Some(command);
            }
            open.extend(earlier);
        }
        None
    }
}

/// The queue that a thread flushes right after a call. It cannot have been waiting in between.
fn flushed_next(log: &CallLog, call: CallId) -> Option<QueueId> {
    let next = log.calls[call.0 + 1..].iter().find(|own| own.caller == log[call].caller)?;
    if let LoggedAction::Flush(queue) = next.action { Some(queue) } else { None }
}

/// A note on the first callback that ran before all that it needs had been flushed. A recording need not show that a
/// thread was waiting for it.
pub(super) fn ran_unflushed(log: &CallLog) -> Option<String> {
    // Most programs have no callback, and are spared the tables.
    log.callers.values().find(|registration| registration.is_some())?;
    let (flushed, tails, prerequisites) = Default::default();
    let mut flushes = Flushes { log, flushed, tails, prerequisites };
    log.all().find_map(|(id, call)| {
        flushes.take(id);
        let registration = log.registration(call.caller)?;
        let LoggedAction::Callback { event, .. } = log[registration].action else { return None };
        // An event that has been looked at needs no second search for the next call.
        flushes.prerequisites.get(&event)?;
        let command = flushes.lacking(event, flushed_next(log, registration))?;
        Some(format!(
            "A callback that needs {} ran before that command's queue was flushed. If a thread waits for the callback, it \
             hangs on a driver that does not flush eagerly, so call clFlush first.",
            shorten(&command.name(), 60)
        ))
    })
}
