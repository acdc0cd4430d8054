//! The few functions of the C library that `std` does not offer.

use std::ffi::{c_int, c_long, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::{NonNull, null_mut};

/// Room for glibc's `sigset_t`.
type SignalSet = [u64; 16];

unsafe extern "C" {
    fn mmap(
        at: *mut c_void,
        length: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, length: usize) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        in_parent: Option<extern "C" fn()>,
        in_child: Option<extern "C" fn()>,
    ) -> c_int;
}

/// Part of a file. What is written to it stays, even if the process is killed.
pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: it owns its memory as a box does.
unsafe impl Send for Mapping {}

impl Mapping {
    /// The file must have those bytes already, and nothing may shorten it.
    pub fn new(file: &File, offset: u64, length: usize) -> Option<Self> {
        const READ_AND_WRITE: c_int = 3;
        const SHARED: c_int = 1;
        let offset = offset.try_into().ok()?;
        // SAFETY: the system picks the address, so no other mapping is touched.
        let start =
            unsafe { mmap(null_mut(), length, READ_AND_WRITE, SHARED, file.as_raw_fd(), offset) };
        NonNull::new(start.cast())
            .filter(|_| start as isize != -1)
            .map(|start| Self { start, length })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: so much is mapped, and only through this value.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }

    /// Keeps it for good, as a `T`, for which any bytes must be valid.
    pub unsafe fn leak<T>(self) -> &'static T {
        // SAFETY: a mapping is aligned to a page, and this one is never unmapped.
        unsafe { std::mem::ManuallyDrop::new(self).start.cast().as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is what was mapped, and nothing borrows it.
        unsafe { munmap(self.start.as_ptr().cast(), self.length) };
    }
}

/// Starts a thread to which none of the program's signals can go.
pub fn spawn_without_signals(work: fn()) {
    const SET_MASK: c_int = 2;
    let mut old = [0; 16];
    // SAFETY: both sets are as large as the library's.
    unsafe { pthread_sigmask(SET_MASK, &[u64::MAX; 16], &raw mut old) };
    _ = std::thread::Builder::new().name("cmdsim".to_owned()).spawn(work);
    // SAFETY: likewise.
    unsafe { pthread_sigmask(SET_MASK, &raw const old, null_mut()) };
}
