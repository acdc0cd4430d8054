//! All that runs inside the recorded program.
//!
//! Three rules keep the program as it was. Every call reaches the driver exactly once, whatever becomes of the log. A
//! panic ends the log and nothing else. And no lock that a call has to wait for is held while the driver runs, since
//! the driver may call back into the program with locks of its own.

mod cl;
pub(crate) mod dispatch;
mod enqueues;
mod events;
mod journal;
mod objects;
mod queues;
mod system;
mod watch;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::log::{ApiCall, Caller, Entry, Handle, Serial, Stop};

const SUCCESS: i32 = 0;

thread_local! {
    static CALLER: Cell<Option<Caller>> = const { Cell::new(None) };
}

/// Runs the layer's own code.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).inspect_err(|_| journal::stop(Stop::Fault)).ok()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn caller() -> Caller {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    let new = || Caller::Thread { number: THREADS.fetch_add(1, Ordering::Relaxed) };
    let caller = CALLER.get().unwrap_or_else(new);
    CALLER.set(Some(caller));
    caller
}

fn is_in_callback() -> bool {
    matches!(CALLER.get(), Some(Caller::Callback { .. }))
}

/// The entry is only made while the log goes on.
fn note(entry: impl FnOnce() -> Entry) -> Option<Serial> {
    journal::is_open().then(|| guarded(|| journal::append(&entry())))??
}

/// A call is logged before it is made, since it may never return.
fn begin(call: impl FnOnce() -> ApiCall) -> Option<Serial> {
    note(|| {
        events::forget_looks();
        Entry::Call { caller: caller(), call: call(), at: journal::now() }
    })
}

fn end(call: Option<Serial>, status: i32, [event, mapped]: [Handle; 2]) {
    if let Some(call) = call {
        note(|| Entry::Return { call, at: journal::now(), status, event, mapped });
    }
}

/// For a call that makes nothing.
fn logged(call: impl FnOnce() -> ApiCall, make: impl FnOnce() -> i32) -> i32 {
    let (call, status) = (begin(call), make());
    end(call, status, [Handle(0); 2]);
    status
}

/// A list that the program passes, which may be null if the call is a faulty one.
unsafe fn list<'a, T>(first: *const T, length: u32) -> &'a [T] {
    // SAFETY: OpenCL demands that a list that is not null has that length.
    if first.is_null() {
        &[]
    } else {
        unsafe { std::slice::from_raw_parts(first, length as usize) }
    }
}
