//! Intel CM's view of events: what the host has seen, which lags what is true.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::{CallError, Context};
use crate::program::Instance;
use crate::runtime::{Call, SyncTiming};
use crate::trace::{Event, KernelInfo, Record, Status, Ticks};

/// How long `GetStatus` waits for a task in flight.
const STATUS_WAIT: Duration = Duration::from_us(10);

/// The default limit of `WaitForTaskFinished`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_ms(2_000);

#[derive(Default)]
pub(super) struct Observed {
    /// Statuses that a query has read from the device.
    seen: HashMap<CommandId, Status>,
    on_destroy: Vec<(CommandId, Box<dyn FnOnce()>)>,
}

/// A timestamp of a task, on the host's clock, with its selector in `GetProfilingInfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timestamp {
    /// The device's start, in whole ticks after the submit.
    HardwareStart = 0,
    /// The device's end, likewise.
    HardwareEnd = 1,
    /// When the task was flushed.
    Submit = 2,
    /// When the host retired it; zero until then.
    Complete = 3,
    /// When it was enqueued.
    Enqueue = 4,
}

/// A command, seen as a `CmEvent`.
///
/// ```
/// use cmdsim::{Context, Device, Duration, Operation, QueueOptions, Status, cm};
///
/// let mut context = Context::new(Device::load("cm-gen9")?);
/// let queue = context.create_queue(QueueOptions::new("render"))?;
/// let task = context.enqueue(queue, Operation::task([Duration::from_ms(1).into()]))?;
/// let mut event = context.cm_event(task)?;
/// assert_eq!(event.cached_status(), Status::Flushed);
/// event.wait(cm::DEFAULT_TIMEOUT)?;
/// assert_eq!(event.execution_ticks()?, 12_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CmEvent<'c> {
    context: &'c mut Context,
    id: CommandId,
}

impl Context {
    /// CM's view of a command.
    pub fn cm_event(&mut self, event: Event) -> Result<CmEvent<'_>, CallError> {
        self.check_event(event)?;
        Ok(CmEvent { id: event.command().ok_or(CallError::InvalidEvent)?, context: self })
    }

    /// CM's `CleanQueue`: flushes everything, then allows two seconds for each task in flight.
    pub fn clean_queue(&mut self, queue: QueueId) -> Result<(), CallError> {
        self.flush(queue).and(self.check_may_block())?;
        let left: Vec<Event> = self.runtime.unfinished(queue).map(Event::from).collect();
        let in_flight =
            self.runtime.plan.window().map_or(left.len(), |size| left.len().min(size as usize));
        let timeout = Some(DEFAULT_TIMEOUT.times(in_flight as u64));
        self.plain_call(Call::Wait { timeout, timing: SyncTiming::default() }, &left)?;
        if self.runtime.timed_out(self.thread) { Err(CallError::TimedOut) } else { Ok(()) }
    }

    /// Every refill of a window queries the oldest task in flight.
    pub(super) fn query_oldest(&mut self, queue: QueueId) {
        if let Some(oldest) = self.runtime.oldest_unretired(queue) {
            self.query(oldest);
        }
    }

    fn query(&mut self, id: CommandId) {
        let status = self.runtime.status(id.into());
        if matches!(status, Status::Started) || status.is_done() {
            self.cm.seen.insert(id, status);
        }
    }

    /// An event is destroyed once both the program and its queue have let go of it.
    pub(super) fn destroy_released(&mut self) {
        let mut callbacks = std::mem::take(&mut self.cm.on_destroy);
        let is_free = |id: CommandId| {
            self.references.get(&id.into()) == Some(&0) && self.record(id).completed.get().is_some()
        };
        let destroyed: Vec<_> = callbacks.extract_if(.., |(id, _)| is_free(*id)).collect();
        self.cm.on_destroy = callbacks;
        destroyed.into_iter().for_each(|(_, callback)| callback());
    }
}

impl CmEvent<'_> {
    fn record(&self) -> Record {
        self.context.record(self.id)
    }

    fn true_status(&self) -> Status {
        self.context.runtime.status(self.id.into())
    }

    /// `GetStatusWithoutFlush`: what the host last saw. This changes nothing.
    pub fn cached_status(&self) -> Status {
        let record = self.record();
        match self.context.cm.seen.get(&self.id) {
            _ if record.completed.get().is_some() => self.true_status(),
            Some(&seen) => seen,
            None if record.flushed.get().is_some() => Status::Flushed,
            None => Status::Queued,
        }
    }

    /// `GetStatus`: waits up to 10 µs for a task in flight, then refills its queue.
    pub fn status(&mut self) -> Result<Status, CallError> {
        if matches!(self.cached_status(), Status::Flushed | Status::Started) {
            match self.context.wait_timeout(&[self.id.into()], STATUS_WAIT) {
                Ok(()) | Err(CallError::FailedEventInWaitList) => self.context.query(self.id),
                Err(CallError::TimedOut | CallError::InvalidOperation) => {}
                Err(error) => return Err(error),
            }
        }
        self.context.flush(self.record().queue)?;
        Ok(self.cached_status())
    }

    /// `GetStatusNoFlush`: queries a task in flight and, despite its name, refills for a queued one.
    pub fn status_no_flush(&mut self) -> Result<Status, CallError> {
        match self.cached_status() {
            Status::Queued => self.context.flush(self.record().queue)?,
            _ => self.context.query(self.id),
        }
        Ok(self.cached_status())
    }

    /// `WaitForTaskFinished`. The limit starts once the task is flushed; a reset reads as a timeout.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), CallError> {
        match self.context.wait_timeout(&[self.id.into()], timeout) {
            Err(CallError::FailedEventInWaitList) if self.true_status() == Status::Reset => {
                Err(CallError::TimedOut)
            }
            outcome => outcome.map(|()| self.context.query(self.id)),
        }
    }

    fn finished(&mut self) -> Result<Record, CallError> {
        (self.status_no_flush()? == Status::Finished)
            .then(|| self.record())
            .ok_or(CallError::ProfilingNotAvailable)
    }

    /// `GetExecutionTickTime`, correct across any wrap of the counter.
    pub fn execution_ticks(&mut self) -> Result<u64, CallError> {
        Ticks::of(&self.finished()?, &self.context.runtime.plan.spec.counter)
            .map(|ticks| ticks.duration)
            .ok_or(CallError::ProfilingNotAvailable)
    }

    /// `GetExecutionTime`: those ticks in nanoseconds, rounded down.
    pub fn execution_ns(&mut self) -> Result<u64, CallError> {
        self.execution_ticks()
            .map(|ticks| self.context.runtime.plan.spec.counter.ticks_to_ns(ticks))
    }

    /// One of the five timestamps of a finished task.
    pub fn timestamp(&mut self, which: Timestamp) -> Result<Time, CallError> {
        let counter = self.context.runtime.plan.spec.counter;
        let record = self.finished()?;
        let submit = record.flushed.get().unwrap_or_default();
        let mapped = |time| {
            submit + Duration::from_ns(counter.ticks_to_ns(counter.ticks_between(submit, time)))
        };
        let time = match which {
            Timestamp::HardwareStart => record.started.get().map(mapped),
            Timestamp::HardwareEnd => record.finished.get().map(mapped),
            Timestamp::Submit => Some(submit),
            Timestamp::Complete => record.completed.get(),
            Timestamp::Enqueue => Some(record.queued),
        };
        Ok(time.unwrap_or_default())
    }

    /// The driver's slot, once the task has been flushed into a window.
    pub fn driver_slot(&self) -> Option<u32> {
        self.context.runtime.recorder().so_far().0.driver_slots(&self.context.runtime.plan)
            [self.id.index()]
    }

    /// How many kernels the task has.
    pub fn kernel_count(&self) -> usize {
        self.context.runtime.plan.work(self.context.runtime.descriptor(self.id)).kernels().count()
    }

    /// The name, thread space and surfaces of one kernel.
    pub fn kernel(&self, position: usize) -> Result<KernelInfo, CallError> {
        let (runtime, descriptor) =
            (&self.context.runtime, self.context.runtime.descriptor(self.id));
        let instance = Instance { step: descriptor.step, ordinal: 0 };
        let name = runtime.plan.program.event_name(self.id.into(), instance, Some(descriptor.kind));
        let kernels = KernelInfo::of(
            self.id,
            &name,
            descriptor,
            &runtime.plan,
            runtime.recorder().so_far().1,
        );
        kernels.into_iter().nth(position).ok_or(CallError::NoSuchKernel)
    }

    /// Sets the one callback, replacing any other. It runs when the event is destroyed, which is
    /// after its last [release](Context::release) and its retirement, not when the task ends.
    pub fn set_release_callback(&mut self, callback: impl FnOnce() + 'static) {
        self.context.cm.on_destroy.retain(|(id, _)| *id != self.id);
        self.context.cm.on_destroy.push((self.id, Box::new(callback)));
    }
}
