//! Work that leaves Python free meanwhile, and that Ctrl-C abandons.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cmdsim::Error;
use cmdsim::request::{Audience, Notice, replace_interrupt_check};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{exception, warn_of};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// As a main thread has, for which the limits on nesting are set.
const STACK_BYTES: usize = 8 << 20;

/// Where work is done. Each call has threads of its own, so abandoned work holds up no other, and a
/// process that was forked misses none.
#[derive(Clone, Copy)]
pub enum Threads {
    /// The caller's, so that Ctrl-C and a debugger reach a policy's code.
    Calling,
    /// One that Python knows of throughout, and need not meet anew at each call. More would only queue for its lock.
    ForPolicies,
    Exactly(usize),
    EveryCore,
}

impl Threads {
    pub const ONE: Self = Self::Exactly(1);

    pub fn or_for_policies(self, has_policies: bool) -> Self {
        if has_policies { Self::ForPolicies } else { self }
    }
}

/// How much is done, and of how much.
#[derive(Clone, Default)]
pub struct Progress(Arc<Mutex<(usize, usize)>>);

impl Progress {
    pub fn set(&self, done: usize, total: usize) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *known = (done, total).max(*known);
    }

    fn get(&self) -> (usize, usize) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a function that calls `listener` whenever there is news.
    pub fn relay(
        &self,
        listener: Option<Py<PyAny>>,
    ) -> impl FnMut(Python<'_>) -> PyResult<()> + use<> {
        let (progress, mut told) = (self.clone(), (0, 0));
        move |py| {
            let now = progress.get();
            match &listener {
                Some(listener) if std::mem::replace(&mut told, now) != now => {
                    listener.call1(py, now).map(drop)
                }
                _ => Ok(()),
            }
        }
    }
}

/// Calls Python from within the work. An exception ends that, and reaches its caller as it is.
pub fn in_python<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
    let result = Python::attach(|py| py.check_signals().and_then(|()| call(py)));
    result.unwrap_or_else(|error| resume_unwind(Box::new(error)))
}

pub fn work<T: Send + 'static>(
    py: Python<'_>,
    threads: Threads,
    task: impl FnOnce(Audience<'_>) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    watch(py, threads, |_| Ok(()), task).map(|(result, _)| result)
}

/// The same, calling `meanwhile` now and then and at the end. It also returns the notices that are no warnings.
pub fn watch<T: Send + 'static>(
    py: Python<'_>,
    threads: Threads,
    meanwhile: impl FnMut(Python<'_>) -> PyResult<()>,
    task: impl FnOnce(Audience<'_>) -> Result<T, Error> + Send + 'static,
) -> PyResult<(T, Vec<String>)> {
    let attempt = move || {
        let (speaker, notices) = mpsc::channel::<Notice>();
        let result = catch_unwind(AssertUnwindSafe(|| task(&|notice| _ = speaker.send(notice))));
        (result, Vec::from_iter(notices.try_iter()))
    };
    let (result, notices) = match threads {
        Threads::Calling => py.detach(|| on_this_thread(attempt)),
        Threads::ForPolicies => for_policies(py, meanwhile, attempt)?,
        Threads::Exactly(count) => on_threads(py, count, meanwhile, attempt)?,
        Threads::EveryCore => on_threads(py, 0, meanwhile, attempt)?,
    };
    let result = result.map_err(|payload| {
        *payload.downcast::<PyErr>().unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    Ok((result.map_err(exception)?, warn_of(py, notices)?))
}

/// The task must not unwind.
fn on_this_thread<T>(task: impl FnOnce() -> T) -> T {
    let looked = Cell::new(Instant::now());
    let outer = replace_interrupt_check(Some(Rc::new(move || {
        if looked.get().elapsed() >= LOOK_EVERY {
            in_python(|_| Ok(()));
            looked.set(Instant::now());
        }
    })));
    let result = task();
    replace_interrupt_check(outer);
    result
}

/// Abandoned work must not be left in Python's code: that might never return, or outlive the interpreter.
fn for_policies<T: Send + 'static>(
    py: Python<'_>,
    meanwhile: impl FnMut(Python<'_>) -> PyResult<()>,
    task: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    // The worker's id, once it has one. It lets go of this when it has left Python for good.
    let id = Arc::new(AtomicU64::new(0));
    let shared = id.clone();
    let result = on_threads(py, 1, meanwhile, move || {
        let result = Python::attach(|py| {
            shared.store(
                py.import("threading")?.call_method0("get_ident")?.extract()?,
                Ordering::Relaxed,
            );
            Ok(py.detach(task))
        });
        drop(shared);
        result
    });
    while Arc::strong_count(&id) > 1 && result.is_err() {
        py.import("cmdsim._policy")?.call_method1("interrupt", (id.load(Ordering::Relaxed),))?;
        py.detach(|| std::thread::sleep(LOOK_EVERY));
        py.check_signals()?;
    }
    result?
}

fn on_threads<T: Send + 'static>(
    py: Python<'_>,
    count: usize,
    mut meanwhile: impl FnMut(Python<'_>) -> PyResult<()>,
    task: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (is_abandoned, (sender, mut receiver)) =
        (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let shared = is_abandoned.clone();
    let heed = move |_| {
        let is_abandoned = shared.clone();
        replace_interrupt_check(Some(Rc::new(move || {
            if is_abandoned.load(Ordering::Relaxed) {
                resume_unwind(Box::new(()));
            }
        })));
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES);
    let pool = pool.start_handler(heed).build();
    let pool = pool
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start the threads: {error}")))?;
    pool.spawn(move || _ = sender.send(task()));
    loop {
        let receiver = &mut receiver;
        let received = py.detach(move || receiver.recv_timeout(LOOK_EVERY));
        py.check_signals()
            .and_then(|()| meanwhile(py))
            .inspect_err(|_| is_abandoned.store(true, Ordering::Relaxed))?;
        match received {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => unreachable!("the task catches its own panics"),
        }
    }
}
