//! A list's streams, events and buffers on a CUDA device.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use cmdsim_models::{Direction, QueueId};
use cmdsim_sim::{Duration, Time};

use super::Cuda;
use super::driver::{self, CudaHandle, DevicePointer};
use crate::backends::calls::{CallList, DriverCall, DriverCommand, Payload, StepIndex, grid};
use crate::backends::session::Session;
use crate::backends::{Gpu, failure, since};
use crate::input::{Error, count};
use crate::program::command::CommandKind;
use crate::program::stage::Stage;

const PTX: &str = concat!(include_str!("spin.ptx"), "\0");

/// After this long a run's user events are all set, so that nothing can leave the device waiting.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

/// Pinned host memory, which the device can read and write too.
#[derive(Clone, Copy)]
struct Pinned(*mut c_void);

// SAFETY: it is shared between threads only as atomics.
unsafe impl Send for Pinned {}

impl Pinned {
    fn word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: the session allocates a word for each step, and frees them after its last use.
        unsafe { AtomicU32::from_ptr(self.0.cast::<u32>().add(index)) }
    }

    fn on_device(self) -> Result<DevicePointer, Error> {
        made!(0, cuMemHostGetDevicePointer_v2(self.0, 0))
    }
}

struct Watchdog {
    stop: mpsc::Sender<()>,
    thread: std::thread::JoinHandle<()>,
}

pub(super) struct Streams<'p> {
    list: &'p CallList<'p>,
    module: CudaHandle,
    spin: CudaHandle,
    clock: CudaHandle,
    groups_that_fill: u32,
    streams: Vec<CudaHandle>,
    /// For each step; null where it needs none.
    events: Vec<CudaHandle>,
    /// A word for each user event, the device's clock, and a buffer for each direction.
    pinned: Vec<Pinned>,
    gates: DevicePointer,
    /// Each kernel's stamps, and two buffers.
    memory: Vec<DevicePointer>,
    start: Instant,
    /// The device's clock at `start`.
    origin: u64,
    watchdog: Option<Watchdog>,
    gave_up: Arc<AtomicBool>,
}

const GATES: usize = 0;
const CLOCK: usize = 1;
const STAMPS: usize = 0;

impl<'p> Streams<'p> {
    pub fn new(list: &'p CallList<'p>, device: Cuda, most_memory: u32) -> Result<Self, Error> {
        let units = device.describe()?.units;
        // The context is kept for the life of the process, since making one takes a second.
        let context = made!(null_mut(), cuDevicePrimaryCtxRetain(device.0))?;
        cuda!(cuCtxSetCurrent(context))?;
        let mut streams = Self {
            list,
            module: null_mut(),
            spin: null_mut(),
            clock: null_mut(),
            groups_that_fill: units.count * (units.threads / 512).max(1),
            streams: Vec::new(),
            events: Vec::new(),
            pinned: Vec::new(),
            gates: 0,
            memory: Vec::new(),
            start: Instant::now(),
            origin: 0,
            watchdog: None,
            gave_up: Arc::default(),
        };
        streams.set_up(most_memory)?;
        Ok(streams)
    }

    /// Whatever is made before a failure is freed on drop.
    fn set_up(&mut self, most_memory: u32) -> Result<(), Error> {
        self.module = made!(null_mut(), cuModuleLoadData(PTX.as_ptr().cast()))?;
        self.spin = made!(null_mut(), cuModuleGetFunction(self.module, c"spin".as_ptr()))?;
        self.clock = made!(null_mut(), cuModuleGetFunction(self.module, c"tell_time".as_ptr()))?;
        cuda!(cuFuncSetAttribute(self.spin, driver::MAX_DYNAMIC_SHARED_SIZE, most_memory as i32))?;
        // One split of cache and shared memory for all, since a unit must drain to change it.
        cuda!(cuFuncSetAttribute(self.spin, driver::PREFERRED_SHARED_MEMORY_CARVEOUT, 100))?;
        let queues = &self.list.scenario.program.queues;
        let (has_legacy, priorities) =
            (queues.iter().any(|queue| queue.legacy), self.priorities()?);
        for queue in queues {
            let (flags, priority) =
                (u32::from(queue.non_blocking || !has_legacy), priorities[&queue.priority]);
            self.streams.push(if queue.legacy {
                null_mut()
            } else {
                made!(null_mut(), cuStreamCreateWithPriority(flags, priority))?
            });
        }
        for step in &self.list.steps {
            let needs_event = matches!(&step.call, DriverCall::Enqueue(command) if step.is_named || command.kind.is_marker());
            self.events.push(if needs_event {
                made!(null_mut(), cuEventCreate(driver::EVENT_DISABLE_TIMING))?
            } else {
                null_mut()
            });
        }
        let (steps, buffer) = (self.list.steps.len().max(1), self.list.buffer_size());
        for bytes in [4 * steps, 8, buffer, buffer] {
            self.pinned.push(Pinned(made!(
                null_mut(),
                cuMemHostAlloc(bytes, driver::HOST_ALLOC_DEVICE_MAP)
            )?));
        }
        self.gates = self.pinned[GATES].on_device()?;
        for bytes in [16 * steps, buffer, buffer] {
            self.memory.push(made!(0, cuMemAlloc_v2(bytes))?);
        }
        Ok(())
    }

    /// CUDA's priority for each of the scenario's. Lower numbers are more urgent there, and one beyond the
    /// device's range would silently become its last.
    fn priorities(&self) -> Result<BTreeMap<i32, i32>, Error> {
        let (queues, mut greatest) = (&self.list.scenario.program.queues, 0);
        let least = made!(0, cuCtxGetStreamPriorityRange(&raw mut greatest))?;
        let levels: BTreeSet<i32> = queues.iter().map(|queue| queue.priority).collect();
        let priorities: BTreeMap<i32, i32> =
            levels.into_iter().zip((greatest..=least).rev()).collect();
        match queues.iter().find(|queue| !priorities.contains_key(&queue.priority)) {
            Some(queue) => {
                let fault = queue.place.fault(format!(
                    "this GPU has only {} of priority",
                    count(priorities.len(), "level")
                ));
                Err(self.list.refuse(fault.help("let some queues share one")))
            }
            None => Ok(priorities),
        }
    }

    fn launch(
        function: CudaHandle,
        shape: [u32; 3],
        stream: CudaHandle,
        mut arguments: [u64; 2],
    ) -> Result<(), Error> {
        let [groups, group_size, memory] = shape;
        let mut pointers =
            arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast::<c_void>());
        cuda!(cuLaunchKernel(
            function,
            groups,
            1,
            1,
            group_size,
            1,
            1,
            memory,
            stream,
            pointers.as_mut_ptr(),
            null_mut()
        ))
    }

    /// A kernel keeps writing its clock to host memory; the freshest reading gives the offset.
    fn align_clocks(&mut self) -> Result<(), Error> {
        const LISTENING_NS: u64 = 200_000;
        // SAFETY: these eight pinned bytes are aligned, and live as long as the session.
        let reading = unsafe { AtomicU64::from_ptr(self.pinned[CLOCK].0.cast()) };
        reading.store(0, Ordering::SeqCst);
        Self::launch(
            self.clock,
            [1, 1, 0],
            self.streams[0],
            [self.pinned[CLOCK].on_device()?, LISTENING_NS],
        )?;
        let (base, mut origin, mut first) = (Instant::now(), 0, None);
        while base.elapsed() < PATIENCE {
            let (device, host) = (reading.load(Ordering::SeqCst), since(base).elapsed().as_ns());
            origin = origin.max(device.saturating_sub(host));
            if device != 0 && host - *first.get_or_insert(host) > LISTENING_NS {
                break;
            }
        }
        cuda!(cuCtxSynchronize())?;
        if first.is_none() {
            return Err(failure(
                "a kernel could not tell the device's time, so nothing can be timed".to_owned(),
            ));
        }
        self.start = Instant::now();
        self.origin = origin + self.start.duration_since(base).as_nanos() as u64;
        Ok(())
    }

    fn stop_watchdog(&mut self) {
        if let Some(Watchdog { stop, thread }) = self.watchdog.take() {
            drop(stop);
            _ = thread.join();
        }
    }

    fn is_user_event(&self, step: StepIndex) -> bool {
        matches!(self.list.steps[step.0].call, DriverCall::UserEvent)
    }
}

impl Session for Streams<'_> {
    fn begin(&mut self) -> Result<(), Error> {
        let (gates, steps, gave_up) =
            (self.pinned[GATES], self.list.steps.len(), self.gave_up.clone());
        (0..steps).for_each(|step| gates.word(step).store(0, Ordering::SeqCst));
        cuda!(cuMemsetD8_v2(self.memory[STAMPS], 0, 16 * steps.max(1)))?;
        cuda!(cuCtxSynchronize())?;
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            gave_up.store(
                stopped.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout),
                Ordering::SeqCst,
            );
            (0..steps).for_each(|step| gates.word(step).store(1, Ordering::SeqCst));
        });
        self.watchdog = Some(Watchdog { stop, thread });
        self.align_clocks()
    }

    fn now(&self) -> Time {
        since(self.start)
    }

    fn enqueue(&mut self, step: StepIndex, command: &DriverCommand) -> Result<(), Error> {
        let stream = self.streams[command.queue.index()];
        for &earlier in &command.after {
            if self.is_user_event(earlier) {
                cuda!(cuStreamWaitValue32_v2(
                    stream,
                    self.gates + 4 * earlier.0 as u64,
                    1,
                    driver::WAIT_VALUE_AT_LEAST
                ))?;
            } else {
                cuda!(cuStreamWaitEvent(stream, self.events[earlier.0], 0))?;
            }
        }
        let (&[.., upload, download], &[stamps, first, second]) =
            (&self.pinned[..], &self.memory[..])
        else {
            unreachable!("it is set up")
        };
        match (command.work, command.kind.direction()) {
            (Payload::Kernel(demand, time), _) => {
                let grid = grid(demand, 512, self.groups_that_fill);
                Self::launch(
                    self.spin,
                    [grid.groups, grid.group_size, grid.local_memory],
                    stream,
                    [stamps + 16 * step.0 as u64, time.as_ns()],
                )
            }
            (Payload::Bytes(bytes), Some(Direction::Write)) => {
                cuda!(cuMemcpyHtoDAsync_v2(first, upload.0, bytes as usize, stream))
            }
            (Payload::Bytes(bytes), Some(Direction::Read)) => {
                cuda!(cuMemcpyDtoHAsync_v2(download.0, second, bytes as usize, stream))
            }
            (Payload::Bytes(bytes), _) if command.kind == CommandKind::Fill => {
                cuda!(cuMemsetD8Async(first, 0, bytes as usize, stream))
            }
            (Payload::Bytes(bytes), _) => {
                cuda!(cuMemcpyDtoDAsync_v2(second, first, bytes as usize, stream))
            }
            (Payload::Nothing, _) => Ok(()),
        }?;
        if !self.events[step.0].is_null() {
            cuda!(cuEventRecord(self.events[step.0], stream))?;
        }
        if command.blocking { self.finish(command.queue) } else { Ok(()) }
    }

    fn create_user_event(&mut self, _: StepIndex) -> Result<(), Error> {
        Ok(())
    }

    fn signal(&mut self, event: StepIndex) -> Result<(), Error> {
        self.pinned[GATES].word(event.0).store(1, Ordering::SeqCst);
        Ok(())
    }

    fn flush(&mut self, _: QueueId) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&mut self, queue: QueueId) -> Result<(), Error> {
        cuda!(cuStreamSynchronize(self.streams[queue.index()]))
    }

    /// With one thread, a user event that is waited for has been set: anything else was refused.
    fn wait(&mut self, event: StepIndex) -> Result<(), Error> {
        if self.is_user_event(event) {
            Ok(())
        } else {
            cuda!(cuEventSynchronize(self.events[event.0]))
        }
    }

    fn is_done(&mut self, event: StepIndex) -> Result<bool, Error> {
        if self.is_user_event(event) {
            return Ok(true);
        }
        let query = driver::driver()?.cuEventQuery.ok_or_else(|| driver::lacks("cuEventQuery"))?;
        // SAFETY: the event belongs to this session.
        match unsafe { query(self.events[event.0]) } {
            driver::NOT_READY => Ok(false),
            code => driver::check("cuEventQuery", code).map(|()| true),
        }
    }

    fn add_callback(&mut self, _: StepIndex, _: Stage) -> Result<(), Error> {
        unreachable!("a list with callbacks is refused")
    }

    fn end(&mut self) -> Result<Vec<Option<(Time, Time)>>, Error> {
        self.stop_watchdog();
        if self.gave_up.load(Ordering::SeqCst) {
            return Err(failure(
                "the run hung on the device, and its user events were set to free it".to_owned(),
            ));
        }
        let mut stamps = vec![[0u64; 2]; self.list.steps.len()];
        cuda!(cuMemcpyDtoH_v2(stamps.as_mut_ptr().cast(), self.memory[STAMPS], 16 * stamps.len()))?;
        let time = |ns: u64| Time::from(Duration::from_ns(ns.saturating_sub(self.origin)));
        Ok(stamps
            .into_iter()
            .map(|[start, end]| (end != 0).then(|| (time(!start), time(end))))
            .collect())
    }
}

impl Drop for Streams<'_> {
    fn drop(&mut self) {
        self.stop_watchdog();
        _ = cuda!(cuCtxSynchronize());
        self.events
            .iter()
            .filter(|event| !event.is_null())
            .for_each(|&event| _ = cuda!(cuEventDestroy_v2(event)));
        self.streams
            .iter()
            .filter(|stream| !stream.is_null())
            .for_each(|&stream| _ = cuda!(cuStreamDestroy_v2(stream)));
        self.pinned.iter().for_each(|pinned| _ = cuda!(cuMemFreeHost(pinned.0)));
        self.memory.iter().for_each(|&memory| _ = cuda!(cuMemFree_v2(memory)));
        if !self.module.is_null() {
            _ = cuda!(cuModuleUnload(self.module));
        }
    }
}
