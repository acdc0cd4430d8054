//! Follows each command's event until it ends, and logs its stages.
//!
//! A callback on every event would cost too much, and makes some drivers flush. So the layer keeps a reference to each,
//! and looks at them after the program has waited, and from a thread of its own in case it never does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use super::cl;
use super::dispatch::{Info, target};
use super::{guarded, is_in_callback, journal, lock, system};
use crate::log::{Entry, Handle, HostTime, Serial, Stamps};

pub(super) const EXECUTION_STATUS: u32 = 0x11d3;
const QUEUED: i32 = 3;
const COMPLETE: i32 = 0;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// With their queues. This lock is never held for long.
static ARRIVALS: Mutex<Vec<(Handle, Watched)>> = Mutex::new(Vec::new());
/// Each queue's, oldest first. This one is held while the driver runs, so nobody waits for it without a limit.
static WATCHED: Mutex<WatchList> = Mutex::new(BTreeMap::new());
/// The driver may be gone.
static HAS_EXITED: AtomicBool = AtomicBool::new(false);

type WatchList = BTreeMap<Handle, VecDeque<Watched>>;

struct Watched {
    event: Handle,
    call: Serial,
    status: i32,
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// In each queue, up to the first that has not ended, as long as there is time.
    Oldest {
        until: HostTime,
    },
    All,
}

/// `slot` retains or releases the event, which must live.
unsafe fn count_reference(slot: usize, event: Handle) {
    // SAFETY: every loader has those slots.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(Handle) -> i32>(target(slot))(event)
    };
}

impl Watched {
    /// Tells whether it goes on. If not, its event has been released.
    fn look(&mut self) -> bool {
        // SAFETY: the layer holds a reference, and these are the types of those names.
        unsafe {
            let status = Info::Event.get(self.event, EXECUTION_STATUS).unwrap_or(COMPLETE);
            if status != std::mem::replace(&mut self.status, status) {
                let stamp = |name| Info::Profiling.get::<u64>(self.event, name);
                let stamps = || {
                    let [queued, submitted, started, ended] = [
                        cl::PROFILING_COMMAND_QUEUED,
                        cl::PROFILING_COMMAND_SUBMIT,
                        cl::PROFILING_COMMAND_START,
                        cl::PROFILING_COMMAND_END,
                    ]
                    .map(stamp);
                    Some(Stamps {
                        queued: queued?,
                        submitted: submitted?,
                        started: started?,
                        ended: ended?,
                    })
                };
                let stamps = (status == COMPLETE).then(stamps).flatten();
                journal::append(&Entry::Progress {
                    call: self.call,
                    at: journal::now(),
                    status,
                    stamps,
                });
            }
            if status <= COMPLETE {
                count_reference(RELEASE_EVENT, self.event);
            }
            status > COMPLETE
        }
    }
}

/// The event must live. If it is `shared` with the program, the layer takes a reference of its own.
pub(super) unsafe fn follow(queue: Handle, event: Handle, call: Serial, is_shared: bool) {
    static STARTED: Once = Once::new();
    if is_shared {
        // SAFETY: as the caller promises.
        unsafe { count_reference(RETAIN_EVENT, event) };
    }
    lock(&ARRIVALS).push((queue, Watched { event, call, status: QUEUED }));
    STARTED.call_once(|| {
        // Handlers run in reverse, so this one comes before the driver's.
        system::atexit(look_a_last_time);
        system::spawn_without_signals(keep_looking);
    });
}

/// `None` if the list stays busy for that long.
fn watch_list(patience: Duration) -> Option<MutexGuard<'static, WatchList>> {
    let mut since = None;
    while !journal::is_forked() && !HAS_EXITED.load(Ordering::Relaxed) {
        if let Ok(mut list) = WATCHED.try_lock() {
            for (queue, watched) in lock(&ARRIVALS).drain(..) {
                list.entry(queue).or_default().push_back(watched);
            }
            return Some(list).filter(|_| !HAS_EXITED.load(Ordering::Relaxed));
        }
        if since.get_or_insert_with(Instant::now).elapsed() >= patience {
            break;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    None
}

fn sweep(list: &mut WatchList, reach: Reach) {
    // The driver may hold an event's lock while it calls back.
    if is_in_callback() {
        return;
    }
    list.retain(|_, events| {
        match reach {
            Reach::Oldest { until } => {
                while journal::now() < until
                    && events.pop_front_if(|oldest| !oldest.look()).is_some()
                {}
            }
            Reach::All => events.retain_mut(Watched::look),
        }
        !events.is_empty()
    });
}

/// After a wait, so that what it waited for has its times even if the program then crashes. This holds the program
/// up, so one that waits often leaves them to the layer's thread.
pub(super) fn catch_up() {
    /// It may take a hundredth of the program's time, and a millisecond more.
    const SHARE: u64 = 100;
    const START_NS: u64 = 1_000_000;
    /// With more events than this not yet looked at, the program waits for that thread.
    const MOST_ARRIVALS: usize = 20_000;
    static SPENT_NS: AtomicU64 = AtomicU64::new(0);
    guarded(|| {
        let (start, is_behind) = (journal::now().0, lock(&ARRIVALS).len() > MOST_ARRIVALS);
        let allowed = (START_NS + start / SHARE).saturating_sub(SPENT_NS.load(Ordering::Relaxed));
        let patience = if is_behind { 100 * LOOK_EVERY } else { Duration::ZERO };
        let mut list = (allowed > 0 || is_behind).then(|| watch_list(patience))??;
        sweep(&mut list, Reach::Oldest { until: HostTime(start + allowed.min(START_NS)) });
        Some(SPENT_NS.fetch_add(journal::now().0 - start, Ordering::Relaxed))
    });
}

/// Releases every event that has ended, so that nothing lives or is counted for the layer's sake. Then makes a call, which is
/// told whether the layer still holds `event`.
pub(super) fn with_ended_released<T>(event: Handle, call: impl FnOnce(bool) -> T) -> T {
    let list = guarded(|| {
        let mut list = watch_list(20 * LOOK_EVERY)?;
        sweep(&mut list, Reach::All);
        Some(list)
    });
    let list = list.flatten();
    call(list.iter().flat_map(|list| list.values().flatten()).any(|own| own.event == event))
}

fn keep_looking() {
    let mut pause = LOOK_EVERY;
    while !HAS_EXITED.load(Ordering::Relaxed) {
        std::thread::sleep(pause);
        let left = guarded(|| {
            let mut list = watch_list(Duration::ZERO)?;
            sweep(&mut list, Reach::All);
            Some(list.values().map(VecDeque::len).sum::<usize>())
        });
        journal::note_life();
        // A long backlog is looked at less often.
        pause = LOOK_EVERY.max(Duration::from_micros(10 * left.flatten().unwrap_or(0) as u64));
    }
}

extern "C" fn look_a_last_time() {
    guarded(|| {
        let mut list = watch_list(300 * LOOK_EVERY);
        list.iter_mut().for_each(|list| sweep(list, Reach::All));
        HAS_EXITED.store(true, Ordering::Relaxed);
    });
}
