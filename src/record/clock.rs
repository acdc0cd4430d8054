//! Puts each device's stamps on the host's clock.

use cmdsim_layer::log::Stamps;
use cmdsim_sim::{Duration, Time};
use indexmap::IndexMap;

use super::calls::{CallId, CallLog, LoggedAction, LoggedCommand};

/// The clocks drift apart by at most one part in this many.
const DRIFT_DIVISOR: u64 = 5_000;

/// A command's stamps on the host's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostStamps {
    pub submitted: Time,
    pub started: Time,
    pub ended: Time,
}

/// A command whose end has a stamp.
struct Stamped {
    id: CallId,
    stamps: Stamps,
    /// What the host's clock is known to be ahead by at least, and at most, in nanoseconds.
    least: i128,
    most: i128,
}

impl Stamped {
    /// It is queued after its call began, starts after its user events were set, and ends before that is seen.
    fn new(log: &CallLog, id: CallId, command: &LoggedCommand) -> Option<Self> {
        // NVIDIA's driver leaves a marker unstamped as queued, and gives it the times of the command before it.
        let mut stamps = command.stamps.filter(|own| own.queued != 0 && own.ended >= own.queued)?;
        stamps.started = if stamps.started == 0 {
            stamps.ended
        } else {
            stamps.started.clamp(stamps.queued, stamps.ended)
        };
        stamps.submitted = stamps.submitted.clamp(stamps.queued, stamps.started);
        let ahead = |time: Time, stamp: u64| i128::from(time.elapsed().as_ns()) - i128::from(stamp);
        let signals = command.after.iter().filter_map(|&own| match log[own].action {
            LoggedAction::UserEvent(Some((at, _))) => Some(ahead(at, stamps.started)),
            _ => None,
        });
        let least = signals.fold(ahead(log[id].begin, stamps.queued), i128::max);
        Some(Self { id, stamps, least, most: ahead(command.seen?.1, stamps.ended) })
    }
}

/// What one command shows of the clocks holds for its neighbours too, less the drift between them.
fn pass_on<'a>(commands: impl Iterator<Item = &'a mut Stamped>) {
    let mut known = None::<(u64, i128)>;
    for own in commands {
        let drift = |at: u64| i128::from(at.abs_diff(own.stamps.queued) / DRIFT_DIVISOR);
        own.least =
            known.map_or(own.least, |(at, least)| own.least.max(least - drift(at))).min(own.most);
        known = Some((own.stamps.queued, own.least));
    }
}

/// For each call. The least offset between the clocks that all allow is taken. A command's own call is not enough to
/// go by, since NVIDIA's driver stamps it as queued only once no user event holds it.
pub(super) fn align(log: &CallLog) -> Vec<Option<HostStamps>> {
    let mut devices = IndexMap::<_, Vec<Stamped>>::new();
    for (id, _, command) in log.commands() {
        let device = log.queues[command.queue.index()].device;
        devices.entry(device).or_default().extend(Stamped::new(log, id, command));
    }
    let mut aligned = vec![None; log.calls.len()];
    for mut all in devices.into_values() {
        all.sort_by_key(|own| own.stamps.queued);
        pass_on(all.iter_mut());
        pass_on(all.iter_mut().rev());
        for Stamped { id, stamps, least, .. } in all {
            let time = |ns: u64| {
                let ns = (i128::from(ns) + least).clamp(0, Duration::LIMIT.as_ns().into());
                Time::from(Duration::from_ns(ns as u64)).max(log[id].begin)
            };
            let [submitted, started, ended] =
                [stamps.submitted, stamps.started, stamps.ended].map(time);
            aligned[id.0] = Some(HostStamps { submitted, started, ended });
        }
    }
    aligned
}
