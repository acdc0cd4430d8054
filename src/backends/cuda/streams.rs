//! A list's streams, events and buffers on a CUDA device.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use cmdsim_models::{ContextId, Direction, QueueId};
use cmdsim_sim::{Duration, Time};

use super::Cuda;
use super::contexts::{GreenContext, context};
use super::driver::{self, CudaHandle, DevicePointer};
use super::functions::HostFunction;
use super::graphs::Graph;
use super::kernels::{Kernels, Launch, STAMP_BYTES};
use crate::backends::calls::{CallList, DriverCall, DriverCommand, Payload, StepIndex};
use crate::backends::session::Session;
use crate::backends::{failure, since};
use crate::input::{Error, count};
use crate::program::command::CommandKind;
use crate::program::sharing::PartitionId;
use crate::program::stage::Stage;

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

/// What was made beforehand for a step.
enum Prepared {
    Nothing,
    Kernel(Launch),
    Function(Box<HostFunction>),
    Graph(Graph),
}

/// What each context needs a copy of.
struct ContextResources {
    handle: CudaHandle,
    kernels: Kernels,
    /// Each kernel's stamps, and two buffers.
    memory: Vec<DevicePointer>,
}

pub(super) struct Streams<'p> {
    list: &'p CallList<'p>,
    /// For each step.
    prepared: Vec<Prepared>,
    contexts: Vec<ContextResources>,
    current: Cell<Option<usize>>,
    partitions: Vec<GreenContext>,
    streams: Vec<CudaHandle>,
    /// For each step; null where it needs none.
    events: Vec<CudaHandle>,
    /// A word for each user event, the device's clock, and a buffer for each direction.
    pinned: Vec<Pinned>,
    /// A buffer for each direction, if any transfer needs one. The driver writes the second.
    pageable: [Vec<Cell<u8>>; 2],
    gates: DevicePointer,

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
    pub fn new(list: &'p CallList<'p>, device: Cuda) -> Result<Self, Error> {
        let mut streams = Self {
            list,
            prepared: Vec::new(),
            contexts: Vec::new(),
            current: Cell::new(None),
            partitions: Vec::new(),
            pageable: Default::default(),
            streams: Vec::new(),
            events: Vec::new(),
            pinned: Vec::new(),
            gates: 0,
            start: Instant::now(),
            origin: 0,
            watchdog: None,
            gave_up: Arc::default(),
        };
        streams.set_up(device)?;
        streams.prepare()?;
        Ok(streams)
    }

    /// Whatever is made before a failure is freed on drop.
    fn set_up(&mut self, device: Cuda) -> Result<(), Error> {
        let program = &self.list.scenario.program;
        let (queues, steps, buffer) =
            (&program.queues, self.list.steps.len().max(1), self.list.buffer_size());
        for id in 0..program.contexts.len().max(1) {
            let (handle, kernels) = (context(device, ContextId(id as u16))?, Kernels::new(device)?);
            self.contexts.push(ContextResources { handle, kernels, memory: Vec::new() });
            self.enter(id)?;
            for bytes in [STAMP_BYTES * steps, buffer, buffer] {
                self.contexts[id].memory.push(made!(0, cuMemAlloc_v2(bytes))?);
            }
        }
        self.partitions = GreenContext::all(self.list, device)?;
        let (has_legacy, priorities) =
            (queues.iter().any(|queue| queue.legacy), self.priorities()?);
        for queue in queues.iter().filter(|queue| !queue.is_branch) {
            let (flags, priority) =
                (u32::from(queue.non_blocking || !has_legacy), priorities[&queue.priority]);
            self.enter(queue.context.index())?;
            self.streams.push(match queue.partition {
                Some(PartitionId(id)) => self.partitions[usize::from(id)].stream(priority)?,
                None if queue.legacy => null_mut(),
                None => made!(null_mut(), cuStreamCreateWithPriority(flags, priority))?,
            });
        }
        for step in &self.list.steps {
            step.call.command().map(|command| self.enter_for(command.queue)).transpose()?;
            let needs_event = matches!(&step.call, DriverCall::Enqueue(command) if step.is_named || matches!(command.work, Payload::Nothing));
            self.events.push(if needs_event {
                made!(null_mut(), cuEventCreate(driver::EVENT_DISABLE_TIMING))?
            } else {
                null_mut()
            });
        }
        self.enter(0)?;
        for bytes in [4 * steps, 8, buffer, buffer] {
            self.pinned.push(Pinned(made!(
                null_mut(),
                cuMemHostAlloc(bytes, driver::HOST_ALLOC_PORTABLE | driver::HOST_ALLOC_DEVICE_MAP)
            )?));
        }
        self.gates = self.pinned[GATES].on_device()?;

        if self.list.commands().any(|(_, command)| command.pageable) {
            self.pageable = [(); 2].map(|()| vec![Cell::new(1); buffer]);
        }
        Ok(())
    }

    /// Makes a context the one that calls go to.
    fn enter(&self, context: usize) -> Result<(), Error> {
        if self.current.replace(Some(context)) == Some(context) {
            Ok(())
        } else {
            cuda!(cuCtxSetCurrent(self.contexts[context].handle))
        }
    }

    fn enter_for(&self, queue: QueueId) -> Result<usize, Error> {
        let context = self.list.scenario.program[queue].context.index();
        self.enter(context).map(|()| context)
    }

    fn prepare(&mut self) -> Result<(), Error> {
        let commands = || self.list.steps.iter().map(|step| step.call.command());
        for command in commands() {
            let context = command.map_or(Ok(0), |command| self.enter_for(command.queue))?;
            self.prepared.push(match command.map(|command| command.work) {
                Some(Payload::Kernel(kernel)) => {
                    Prepared::Kernel(self.contexts[context].kernels.prepare(&kernel)?)
                }
                Some(Payload::Function(time)) => Prepared::Function(HostFunction::new(time)),
                _ => Prepared::Nothing,
            });
        }
        for (step, command) in commands().enumerate() {
            let Some(&DriverCommand { work: Payload::Graph, queue, .. }) = command else {
                continue;
            };
            self.enter_for(queue)?;
            let issue = |node, command: &DriverCommand, stream| self.issue(node, command, stream);
            self.prepared[step] =
                Prepared::Graph(Graph::capture(self.list.nodes(StepIndex(step)), issue)?);
        }
        Ok(())
    }

    /// Puts a command's work in a stream.
    fn issue(
        &self,
        step: StepIndex,
        command: &DriverCommand,
        stream: CudaHandle,
    ) -> Result<(), Error> {
        let (&[.., upload, download], &[stamps, first, second]) =
            (&self.pinned[..], &self.contexts[self.enter_for(command.queue)?].memory[..])
        else {
            unreachable!("it is set up")
        };
        let bytes = match (&self.prepared[step.0], command.work) {
            (Prepared::Kernel(launch), _) => {
                return launch.start(stream, stamps + (STAMP_BYTES * step.0) as u64);
            }
            (Prepared::Function(function), _) => return function.enqueue(stream),
            (Prepared::Graph(graph), _) => return graph.launch(stream),
            (_, Payload::Bytes(bytes)) => bytes as usize,
            _ => return Ok(()),
        };
        let [upload, download] = match command.pageable {
            true => self.pageable.each_ref().map(|buffer| buffer.as_ptr().cast_mut().cast()),
            false => [upload.0, download.0],
        };
        match command.kind.direction() {
            Some(Direction::Write) => cuda!(cuMemcpyHtoDAsync_v2(first, upload, bytes, stream)),
            Some(Direction::Read) => cuda!(cuMemcpyDtoHAsync_v2(download, second, bytes, stream)),
            _ if command.kind == CommandKind::Fill => {
                cuda!(cuMemsetD8Async(first, 0, bytes, stream))
            }
            _ => cuda!(cuMemcpyDtoDAsync_v2(second, first, bytes, stream)),
        }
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

    /// A kernel keeps writing its clock to host memory; the freshest reading gives the offset.
    fn align_clocks(&mut self) -> Result<(), Error> {
        const LISTENING_NS: u64 = 200_000;
        // SAFETY: these eight pinned bytes are aligned, and live as long as the session.
        let reading = unsafe { AtomicU64::from_ptr(self.pinned[CLOCK].0.cast()) };
        reading.store(0, Ordering::SeqCst);
        // The context that runs first then has the GPU already, as in the model.
        let kernels = self.list.commands().filter(|(_, command)| command.kind.is_kernel());
        let first = kernels
            .map(|(_, command)| command.queue.index())
            .find(|&queue| queue < self.streams.len());
        let queue = QueueId(first.filter(|_| self.contexts.len() > 1).unwrap_or(0) as u32);
        let context = self.enter_for(queue)?;
        let clock = self.contexts[context].kernels.clock(Duration::from_ns(LISTENING_NS))?;
        clock.start(self.streams[queue.index()], self.pinned[CLOCK].on_device()?)?;
        let (base, mut origin, mut first) = (Instant::now(), 0, None);
        while base.elapsed() < PATIENCE {
            let (device, host) = (reading.load(Ordering::SeqCst), since(base).elapsed().as_ns());
            origin = origin.max(device.saturating_sub(host));
            if device != 0 && host - *first.get_or_insert(host) > LISTENING_NS {
                break;
            }
        }
        self.finish(queue)?;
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
        for (id, context) in self.contexts.iter().enumerate() {
            self.enter(id)?;
            cuda!(cuMemsetD8_v2(context.memory[STAMPS], 0, STAMP_BYTES * steps.max(1)))?;
            cuda!(cuCtxSynchronize())?;
        }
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
        self.enter_for(command.queue)?;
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
        self.issue(step, command, stream)?;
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
        self.enter_for(queue)?;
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
        for (id, context) in self.contexts.iter().enumerate() {
            let mut own = stamps.clone();
            self.enter(id)?;
            cuda!(cuMemcpyDtoH_v2(
                own.as_mut_ptr().cast(),
                context.memory[STAMPS],
                STAMP_BYTES * own.len()
            ))?;
            stamps.iter_mut().zip(own).for_each(|(all, own)| *all = own.max(*all));
        }
        let time = |ns: u64| Time::from(Duration::from_ns(ns.saturating_sub(self.origin)));
        let on_host = |instant: Instant| {
            Time::from(Duration::from_ns((instant - self.start).as_nanos() as u64))
        };
        let runs =
            stamps.into_iter().zip(&self.prepared).map(|([start, end], prepared)| match prepared {
                Prepared::Function(function) => {
                    function.take_run().map(|run| run.map(on_host).into())
                }
                _ => (end != 0).then(|| (time(!start), time(end))),
            });
        Ok(runs.collect())
    }

    fn warnings(&self) -> Vec<String> {
        const ENOUGH: f64 = 0.85;
        let parts = self.prepared.iter().filter_map(|prepared| match prepared {
            Prepared::Kernel(launch) if launch.load_reached < ENOUGH => Some(launch.load_reached),
            _ => None,
        });
        let short = |least: f64| {
            let (kernels, percent) = (count(parts.clone().count(), "kernel"), 100.0 * least);
            format!(
                "{kernels} could not do all the work of that load in that time and shape; the least did {percent:.0}% of it"
            )
        };
        Vec::from_iter(parts.clone().reduce(f64::min).map(short))
    }
}

impl Drop for Streams<'_> {
    fn drop(&mut self) {
        self.stop_watchdog();
        for id in 0..self.contexts.len() {
            _ = self.enter(id).and_then(|()| cuda!(cuCtxSynchronize()));
        }
        self.prepared.clear();
        self.events
            .iter()
            .filter(|event| !event.is_null())
            .for_each(|&event| _ = cuda!(cuEventDestroy_v2(event)));
        self.streams
            .iter()
            .filter(|stream| !stream.is_null())
            .for_each(|&stream| _ = cuda!(cuStreamDestroy_v2(stream)));
        self.pinned.iter().for_each(|pinned| _ = cuda!(cuMemFreeHost(pinned.0)));
        self.partitions.clear();
        while let Some(last) = self.contexts.len().checked_sub(1) {
            _ = self.enter(last);
            self.contexts
                .remove(last)
                .memory
                .into_iter()
                .for_each(|memory| _ = cuda!(cuMemFree_v2(memory)));
        }
    }
}
