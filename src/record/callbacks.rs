//! Callbacks that ran only because the driver was eager.

use super::calls::{CallId, CallLog, LoggedAction};
use crate::input::shorten;

/// A note on the first callback that ran before anything had flushed its command. A recording need not show that a
/// thread was waiting for it.
pub(super) fn ran_unflushed(log: &CallLog) -> Option<String> {
    let mut last_flush = vec![None::<CallId>; log.queues.len()];
    for (id, call) in log.all() {
        if let Some(registration) = log.registration(call.caller)
            && let LoggedAction::Callback { event, .. } = log[registration].action
            && let Some(command) = log.command(event)
            && last_flush[command.queue.index()] < Some(event)
        {
            return Some(format!(
                "A callback on {} ran before its queue was flushed. If a thread waits for that callback, it hangs on a driver \
                 that does not flush eagerly, so call clFlush first.",
                shorten(&command.name(), 60)
            ));
        }
        match &call.action {
            LoggedAction::Flush(queue)
            | LoggedAction::Release(queue)
            | LoggedAction::Finish(queue) => last_flush[queue.index()] = Some(id),
            LoggedAction::Enqueue(command) if command.blocking => {
                last_flush[command.queue.index()] = Some(id)
            }
            LoggedAction::Wait(events) => {
                for command in events.iter().filter_map(|&event| log.command(event)) {
                    last_flush[command.queue.index()] = Some(id);
                }
            }
            _ => {}
        }
    }
    None
}
