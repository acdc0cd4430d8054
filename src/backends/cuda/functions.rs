//! Host functions, which spin on the driver's thread.

use std::ffi::c_void;
use std::sync::Mutex;
use std::time::Instant;

use cmdsim_sim::Duration;

use super::driver::{self, CudaHandle};
use crate::input::Error;

pub(super) struct HostFunction {
    time: std::time::Duration,
    /// The start and end of its latest run.
    run: Mutex<Option<[Instant; 2]>>,
}

extern "system" fn spin(function: *mut c_void) {
    // SAFETY: `enqueue` passes a function that outlives the run.
    let (function, start) = (unsafe { &*function.cast::<HostFunction>() }, Instant::now());
    while start.elapsed() < function.time {
        std::hint::spin_loop();
    }
    if let Ok(mut run) = function.run.lock() {
        *run = Some([start, Instant::now()]);
    }
}

impl HostFunction {
    pub fn new(time: Duration) -> Box<Self> {
        Box::new(Self {
            time: std::time::Duration::from_nanos(time.as_ns()),
            run: Mutex::default(),
        })
    }

    /// It must stay where it is until the stream has drained.
    pub fn enqueue(&self, stream: CudaHandle) -> Result<(), Error> {
        cuda!(cuLaunchHostFunc(stream, spin, std::ptr::from_ref(self).cast_mut().cast()))
    }

    pub fn take_run(&self) -> Option<[Instant; 2]> {
        self.run.lock().ok()?.take()
    }
}
