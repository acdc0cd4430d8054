//! The step-by-step API: host code that drives the runtime one call at a time.

pub(crate) mod cm;
mod error;
pub(crate) mod opencl;
mod operation;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use cmdsim_models::spec::OutOfOrder;
use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Chooser, Duration, Time};
use foldhash::HashMap;

pub use error::CallError;
pub use operation::{KernelSpec, Operation, QueueOptions};

use crate::device::Device;
use crate::input::Place;
use crate::plan::Plan;
use crate::program::command::Descriptor;
use crate::program::stage::{Stage, TimerCategory};
use crate::program::{Builder, Program, Site, StepId, ThreadId};
use crate::runtime::{BufferUse, Call, Runtime, Stop, SyncTiming};
use crate::trace::{Event, Level, Owner, Record, Status, StatusChange, Trace};

type Callback = Box<dyn FnOnce(&mut Context, Event, Status)>;

/// A host thread's view of a simulated device, in the manner of OpenCL host code.
///
/// Virtual time passes only inside calls. Queues and events are numbered within their context, so one
/// from another is refused only if this one has no such number. Callbacks need not be `Send`, so neither is it.
///
/// ```
/// use cmdsim::opencl::Profiling;
/// use cmdsim::{Context, Device, Duration, Operation, QueueOptions};
///
/// let mut context = Context::new(Device::default());
/// let queue = context.create_queue(QueueOptions::new("main"))?;
/// let upload = context.enqueue(queue, Operation::write(10_000_000))?;
/// let blur = context.enqueue(queue, Operation::kernel(Duration::from_us(250)).after([upload]))?;
/// context.wait(&[blur])?;
/// assert_eq!(context.profiling(blur, Profiling::Start)?, 1_000_000);
/// # Ok::<(), cmdsim::CallError>(())
/// ```
pub struct Context {
    runtime: Runtime<'static>,
    device: Device,
    /// The thread that calls are made on: main, or the callback thread inside a callback.
    thread: ThreadId,
    /// Whether main's call is over, and it only waits for callbacks to be.
    main_is_ready: bool,
    closures: Vec<Option<Callback>>,
    /// Reference counts other than the usual 1.
    references: HashMap<Event, u32>,
    /// What has stopped the context for good.
    halted: Option<CallError>,
    cm: cm::Observed,
}

impl Context {
    /// A context with no queues, at time zero.
    pub fn new(device: Device) -> Self {
        let mut program = Builder::new("context", Some(Arc::default()));
        program.begin_thread("main".to_owned(), None);
        let plan = Plan::new(Arc::new(program.build().expect("it is empty")), &device);
        Self {
            runtime: Runtime::new(plan, &device, Chooser::new(0), Level::Placement),
            device,
            thread: ThreadId::MAIN,
            main_is_ready: false,
            closures: Vec::new(),
            references: HashMap::default(),
            halted: None,
            cm: cm::Observed::default(),
        }
    }

    /// The host's clock.
    pub fn now(&self) -> Time {
        self.runtime.now().recorded()
    }

    /// Tells `observer` of every status change from now on, as it happens.
    pub fn observe(&mut self, observer: impl FnMut(&StatusChange) + 'static) {
        self.runtime.observe(Box::new(observer));
    }

    /// Makes a queue.
    pub fn create_queue(
        &mut self,
        QueueOptions(queue): QueueOptions,
    ) -> Result<QueueId, CallError> {
        let plan = &self.runtime.plan;
        let is_refused = queue.out_of_order
            && (queue.legacy || plan.spec.driver.out_of_order == OutOfOrder::Refused);
        if is_refused || queue.legacy && plan.program.queues.iter().any(|other| other.legacy) {
            return Err(CallError::InvalidQueueProperties);
        }
        let id = self.program().add_queue(queue);
        self.runtime.adopt_queues();
        Ok(id)
    }

    /// Enqueues a command. Only a blocking one can report a failure in its wait list.
    pub fn enqueue(&mut self, queue: QueueId, operation: Operation) -> Result<Event, CallError> {
        self.check_queue(queue)?;
        operation
            .after
            .iter()
            .try_for_each(|&event| self.check_event(event))
            .map_err(|_| CallError::InvalidWaitList)?;
        if self.runtime.refusal(&operation.after).is_some() {
            return Err(CallError::FailedEventInWaitList);
        }
        let (amount, attributes) = operation.describe(&self.runtime.plan.spec)?;
        if attributes.may_block() {
            self.check_may_block()?;
        }
        let (step, plan) =
            (self.add_site(&operation.name, &operation.label), &mut self.runtime.plan);
        let descriptor =
            Descriptor::new(step, attributes.kind, queue, amount, plan.intern(attributes));
        let call = Call::Enqueue(plan.add_descriptor(descriptor));
        let event = self.call(step, call, &operation.after, operation.buffers())?;
        let event = event.expect("an enqueue makes an event");
        self.query_oldest(queue);
        if operation.blocking { self.outcome(&[event]).map(|()| event) } else { Ok(event) }
    }

    /// Makes an event that the host completes.
    pub fn create_user_event(&mut self, name: &str) -> Result<Event, CallError> {
        let step = self.add_site(name, "");
        Ok(self.call(step, Call::UserEvent, &[], Vec::new())?.expect("the call makes an event"))
    }

    /// Completes a user event with 0, or fails it with a negative code.
    pub fn signal(&mut self, event: Event, code: i32) -> Result<(), CallError> {
        self.check_event(event)?;
        match event.owner() {
            Owner::Command(_) => Err(CallError::InvalidEvent),
            Owner::User(_) if code > 0 => {
                Err(CallError::invalid("a user event ends with 0 or a negative code"))
            }
            Owner::User(_) if self.runtime.status(event).is_done() => {
                Err(CallError::InvalidOperation)
            }
            Owner::User(_) => {
                self.plain_call(Call::Signal { error: (code < 0).then_some(code) }, &[event])
            }
        }
    }

    /// Hands a queue's commands to the device, without waiting for them.
    pub fn flush(&mut self, queue: QueueId) -> Result<(), CallError> {
        self.check_queue(queue)?;
        self.plain_call(Call::Flush { queue: Some(queue), timing: SyncTiming::default() }, &[])?;
        self.query_oldest(queue);
        Ok(())
    }

    /// Flushes a queue and waits for all its commands, however they end.
    pub fn finish(&mut self, queue: QueueId) -> Result<(), CallError> {
        self.check_queue(queue).and(self.check_may_block())?;
        self.plain_call(Call::Finish { queue: Some(queue), timing: SyncTiming::default() }, &[])
    }

    /// Flushes the events' queues and waits for all the events to end.
    pub fn wait(&mut self, events: &[Event]) -> Result<(), CallError> {
        self.wait_until(events, None)
    }

    /// The same for at most `timeout`. Timing out cancels nothing.
    pub fn wait_timeout(&mut self, events: &[Event], timeout: Duration) -> Result<(), CallError> {
        self.wait_until(events, Some(timeout))
    }

    fn wait_until(&mut self, events: &[Event], timeout: Option<Duration>) -> Result<(), CallError> {
        events.first().ok_or_else(|| CallError::invalid("a wait needs at least one event"))?;
        events.iter().try_for_each(|&event| self.check_event(event)).and(self.check_may_block())?;
        self.plain_call(Call::Wait { timeout, timing: SyncTiming::default() }, events)?;
        if self.runtime.timed_out(self.thread) {
            Err(CallError::TimedOut)
        } else {
            self.outcome(events)
        }
    }

    /// The host computes, or sleeps, for this long.
    pub fn work(&mut self, time: Duration) -> Result<(), CallError> {
        self.plain_call(Call::Work(time), &[])
    }

    /// An event's status as OpenCL reports it. This neither flushes nor takes time.
    pub fn status(&mut self, event: Event) -> Result<Status, CallError> {
        self.check_event(event)?;
        self.runtime.notice_callbacks(self.thread);
        self.drive()?;
        let status = self.runtime.status(event);
        if status.is_done() {
            self.runtime.learn_of(event);
        }
        Ok(if self.runtime.has_lazy_status(event) && !status.is_done() {
            Status::Queued
        } else {
            status
        })
    }

    /// Runs `callback` once, when the event reaches or passes `stage`, or fails.
    ///
    /// It is given the stage that it was registered for, or the failure. It may make any call that
    /// does not block. Registering flushes nothing.
    pub fn add_callback(
        &mut self,
        event: Event,
        stage: Stage,
        callback: impl FnOnce(&mut Self, Event, Status) + 'static,
    ) -> Result<(), CallError> {
        self.check_event(event).and(self.halted.clone().map_or(Ok(()), Err))?;
        self.closures.push(Some(Box::new(callback)));
        self.plain_call(
            Call::Callback { on: stage, body: self.closures.len() as u32 - 1 },
            &[event],
        )
    }

    /// Switches the Parboil timer, whose markers go in `queue`. A label names a sub-timer.
    pub fn switch_timer(
        &mut self,
        queue: QueueId,
        category: TimerCategory,
        label: Option<&str>,
    ) -> Result<(), CallError> {
        self.check_queue(queue).and(self.check_may_block())?;
        let step = self.add_site("", label.unwrap_or_default());
        self.call(step, Call::Timer { category, queue }, &[], Vec::new()).map(drop)
    }

    /// Adds a reference to an event, and returns how many it now has.
    pub fn retain(&mut self, event: Event) -> Result<u32, CallError> {
        self.check_event(event)?;
        let count = self.references.entry(event).or_insert(1);
        *count += 1;
        Ok(*count)
    }

    /// Gives up a reference, and returns how many are left. With none the handle is invalid, but the
    /// command goes on.
    pub fn release(&mut self, event: Event) -> Result<u32, CallError> {
        self.check_event(event)?;
        let count = self.references.entry(event).or_insert(1);
        *count -= 1;
        let left = *count;
        self.destroy_released();
        Ok(left)
    }

    /// Ends the host program, drains every queue, and gives the record of the run. One that met a
    /// limit is [stopped](crate::Outcome::Stopped) there.
    pub fn into_trace(mut self) -> Trace {
        let stop = match self.halted {
            Some(CallError::TimeLimit) => Stop::Horizon,
            Some(CallError::WaveLimit) => Stop::Waves,
            Some(_) => Stop::Quiet,
            None => {
                self.runtime.end_thread(ThreadId::MAIN);
                // With main ended, time passes until nothing is left to happen or a limit is met.
                let stop = self.pass_time().err().unwrap_or(Stop::Quiet);
                self.destroy_released();
                stop
            }
        };
        let ending = self.runtime.conclude(stop);
        self.runtime.into_trace(ending, self.device, 0)
    }

    /// It grows with each call, and nothing else holds it until the run is over.
    fn program(&mut self) -> &mut Program {
        Arc::make_mut(&mut self.runtime.plan.program)
    }

    /// A command's times so far.
    fn record(&self, id: CommandId) -> Record {
        self.runtime.recorder().so_far().0.get(id, &self.runtime.plan)
    }

    fn check_queue(&self, queue: QueueId) -> Result<(), CallError> {
        self.runtime.plan.queues.get(queue.index()).map(drop).ok_or(CallError::InvalidQueue)
    }

    fn check_event(&self, event: Event) -> Result<(), CallError> {
        (self.runtime.try_status(event).is_some() && self.references.get(&event) != Some(&0))
            .then_some(())
            .ok_or(CallError::InvalidEvent)
    }

    fn check_may_block(&self) -> Result<(), CallError> {
        (self.thread == ThreadId::MAIN).then_some(()).ok_or(CallError::InvalidOperation)
    }

    fn outcome(&self, events: &[Event]) -> Result<(), CallError> {
        let all_finished =
            events.iter().all(|&event| self.runtime.status(event) == Status::Finished);
        all_finished.then_some(()).ok_or(CallError::FailedEventInWaitList)
    }

    fn add_site(&mut self, name: &str, label: &str) -> StepId {
        let (thread, program) = (self.thread, self.program());
        let (name, label) = (program.add_text(name), program.add_text(label));
        program.add_site(Site { name, label, ..Site::new(thread, Place::NOWHERE) })
    }

    fn plain_call(&mut self, call: Call, events: &[Event]) -> Result<(), CallError> {
        let step = self.add_site("", "");
        self.call(step, call, events, Vec::new()).map(drop)
    }

    /// Returns the event that the thread made last.
    fn call(
        &mut self,
        step: StepId,
        call: Call,
        events: &[Event],
        buffers: Vec<BufferUse>,
    ) -> Result<Option<Event>, CallError> {
        self.halted.clone().map_or(Ok(()), Err)?;
        self.runtime.call(self.thread, step, call, events, buffers);
        self.drive()?;
        self.destroy_released();
        Ok(self.runtime.made_by(self.thread))
    }

    fn drive(&mut self) -> Result<(), CallError> {
        let error = match self.pass_time() {
            Ok(()) => return Ok(()),
            Err(Stop::Horizon) => CallError::TimeLimit,
            Err(Stop::Waves) => CallError::WaveLimit,
            Err(_) => CallError::Deadlock(Box::new(self.runtime.diagnose().report)),
        };
        Err(self.halted.get_or_insert(error).clone())
    }

    /// Runs until the calling thread's call is over, and any callbacks that are due have run.
    fn pass_time(&mut self) -> Result<(), Stop> {
        let caller = self.thread;
        loop {
            match self.runtime.advance(|_, thread| ControlFlow::Break(thread)) {
                ControlFlow::Break(ThreadId::MAIN)
                    if caller != ThreadId::MAIN || self.runtime.has_callbacks_due() =>
                {
                    self.runtime.suspend(ThreadId::MAIN);
                    self.main_is_ready = true;
                }
                ControlFlow::Break(thread) if thread == caller => return Ok(()),
                ControlFlow::Break(thread) => self.run_callback(thread),
                ControlFlow::Continue(stop) => return Err(stop),
            }
        }
    }

    fn run_callback(&mut self, thread: ThreadId) {
        let Some((body, event, status)) = self.runtime.take_callback() else {
            if std::mem::take(&mut self.main_is_ready) {
                self.runtime.resume(ThreadId::MAIN);
            }
            return;
        };
        self.thread = thread;
        self.closures[body as usize].take().expect("a callback runs once")(self, event, status);
        self.thread = ThreadId::MAIN;
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("device", &self.device.name())
            .field("now", &self.now())
            .finish_non_exhaustive()
    }
}
