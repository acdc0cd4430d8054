//! Waits, polls, user events and callbacks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::c_void;

use super::dispatch::{Opaque, hooks};
use super::journal::now;
use super::watch::{self, EXECUTION_STATUS};
use super::{CALLER, SUCCESS, begin, caller, end, guarded, list, logged, note};
use crate::log::{ApiCall, Caller, Entry, Handle, Serial};

const REFERENCE_COUNT: u32 = 0x11d2;

type Notify = unsafe extern "C" fn(Handle, i32, Opaque);

/// A callback of the program's, on its way through the driver.
struct Registered {
    notify: Notify,
    data: Opaque,
    registration: Serial,
}

// A polling loop may look millions of times, so only its first look and what it finds are logged.
thread_local! {
    static FAILED_POLLS: Cell<u64> = const { Cell::new(0) };
    static SEEN: RefCell<BTreeSet<Handle>> = const { RefCell::new(BTreeSet::new()) };
}

/// Any other call ends a polling loop.
pub(super) fn forget_looks() {
    FAILED_POLLS.set(0);
    _ = SEEN.try_with(|seen| seen.borrow_mut().clear());
}

pub(super) fn note_look(event: Handle, has_ended: bool) {
    if !has_ended {
        if FAILED_POLLS.replace(FAILED_POLLS.get() + 1) == 0 {
            note(|| Entry::PollBegins { caller: caller(), at: now(), event });
        }
    } else if SEEN.try_with(|seen| seen.borrow_mut().insert(event)).unwrap_or(false) {
        note(|| Entry::PollEnds {
            caller: caller(),
            at: now(),
            event,
            failed_polls: FAILED_POLLS.take(),
        });
        watch::catch_up();
    }
}

fn waited(call: impl FnOnce() -> ApiCall, make: impl FnOnce() -> i32) -> i32 {
    let status = logged(call, make);
    watch::catch_up();
    status
}

unsafe extern "C" fn call_back(event: Handle, status: i32, own: Opaque) {
    // SAFETY: this is the box that `set_event_callback` made, and a callback runs once.
    let Registered { notify, data, registration } =
        *unsafe { Box::from_raw(own as *mut Registered) };
    let outer = CALLER.replace(Some(Caller::Callback { registration }));
    note(|| Entry::CallbackBegins { registration, at: now() });
    // SAFETY: the program asked for this call.
    unsafe { notify(event, status, data) };
    note(|| Entry::CallbackEnds { registration, at: now() });
    CALLER.set(outer);
}

hooks! {
    41 => wait_for_events(count: u32, events: *const Handle) -> i32: |next| {
        waited(|| ApiCall::Wait { events: list(events, count).to_vec() }, || next(count, events))
    };
    42 => get_event_info(event: Handle, name: u32, room: usize, out: *mut c_void, size: Opaque) -> i32: |next| {
        if name == REFERENCE_COUNT && !out.is_null() {
            return watch::with_ended_released(event, |is_held| {
                let (status, count) = (next(event, name, room, out, size), out.cast::<u32>());
                if status == SUCCESS && is_held {
                    count.write_unaligned(count.read_unaligned().saturating_sub(1));
                }
                status
            });
        }
        let status = next(event, name, room, out, size);
        if name == EXECUTION_STATUS && status == SUCCESS && !out.is_null() {
            guarded(|| note_look(event, out.cast::<i32>().read_unaligned() <= 0));
        }
        status
    };
    46 => flush(queue: Handle) -> i32: |next| logged(|| ApiCall::Flush { queue }, || next(queue));
    47 => finish(queue: Handle) -> i32: |next| waited(|| ApiCall::Finish { queue }, || next(queue));
    81 => set_event_callback(event: Handle, stage: i32, notify: Option<Notify>, data: Opaque) -> i32: |next| {
        let call = notify.and_then(|_| begin(|| ApiCall::SetCallback { event, status: stage }));
        let Some((notify, registration)) = notify.zip(call) else {
            return next(event, stage, notify, data);
        };
        let own = Box::into_raw(Box::new(Registered { notify, data, registration }));
        let status = next(event, stage, Some(call_back), own as Opaque);
        if status != SUCCESS {
            drop(Box::from_raw(own));
        }
        end(call, status, [Handle(0); 2]);
        status
    };
    84 => create_user_event(context: Handle, status: Opaque) -> Handle: |next| {
        let (call, event) = (begin(|| ApiCall::CreateUserEvent), next(context, status));
        end(call, -i32::from(event == Handle(0)), [event, Handle(0)]);
        event
    };
    85 => set_user_event_status(event: Handle, status: i32) -> i32: |next| {
        logged(|| ApiCall::SetUserEvent { event, status }, || next(event, status))
    };
}
