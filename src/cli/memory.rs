//! Running out of memory is an error with advice, not an abort.
#![allow(unsafe_code, reason = "stable Rust has no other hook for a failed allocation")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Verdict;

const MESSAGE: &str = "error: out of memory; a run keeps about 120 bytes for each command, and reports need a few times that
help: shorten it with fewer passes, --until or --range; run fewer at once with --jobs or RAYON_NUM_THREADS; or allow it more memory
";

/// Python's interpreter is not the command's to end, unless it only runs the command.
static OWNS_THE_PROCESS: AtomicBool = AtomicBool::new(false);

pub(super) fn end_when_it_runs_out() {
    OWNS_THE_PROCESS.store(true, Ordering::Relaxed);
}

/// The system's allocator, which ends the command when that refuses.
#[derive(Debug)]
pub struct Allocator;

#[inline]
fn checked(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() && OWNS_THE_PROCESS.load(Ordering::Relaxed) { give_up() } else { pointer }
}

#[cold]
fn give_up() -> ! {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    if HAS_FAILED.swap(true, Ordering::SeqCst) {
        // Another thread is ending the process, unless this is that thread failing again.
        std::thread::sleep(std::time::Duration::from_secs(5));
        std::process::abort();
    }
    _ = std::io::stderr().write_all(MESSAGE.as_bytes());
    std::process::exit(Verdict::BadInput.status().into())
}

// SAFETY: every call goes to the system's allocator unchanged, and a failure never unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}
