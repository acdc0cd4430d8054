//! The event state machine: the one runtime behind scenarios and the step-by-step API.
//!
//! It owns the calendar and never blocks. [`Runtime::advance`] runs until a host thread needs its
//! next call, which a driver supplies through [`Runtime::call`].
//!
//! **The tie rule.** Within an instant: everything that ends; then host steps (main, the other
//! threads in file order, then callbacks) and markers, until none can advance; then dispatch. That
//! repeats until nothing changes. Only then do timeouts expire.

mod agenda;
mod callbacks;
mod dependencies;
mod enqueue;
mod failure;
mod flush;
mod host;
mod instances;
mod lifecycle;
mod lookahead;
mod order;
mod passes;
mod run;
mod stall;
mod thread;
mod timers;
mod wait;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use cmdsim_models::spec::Flush;
use cmdsim_models::{CommandId, Gpu, QueueId};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

pub(crate) use run::{Settings, simulate};

use crate::device::Device;
use crate::program::{Injected, Program, StepId, ThreadId, WAVE_LIMIT};
use crate::trace::tables::{Link, Stall};
use crate::trace::{Event, Level, Outcome, StatusChange, Trace};
use agenda::{Agenda, Due};

/// Hears of every status change as it happens.
pub(crate) type Observer<'o> = Box<dyn FnMut(&StatusChange) + 'o>;

/// Why [`Runtime::advance`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// This thread has finished its call.
    Needs(ThreadId),
    /// Nothing is left that could advance.
    Quiet,
    /// The next event lies beyond the horizon.
    Horizon,
    /// More waves have started than the limit, which kernels can need beside each other though not alone.
    Waves,
}

/// A queue's commands form a list in enqueue order, and these are places in it.
#[derive(Clone, Debug, Default)]
struct QueueState {
    in_order: bool,
    tail: Option<CommandId>,
    /// The first command that is not done.
    oldest: Option<CommandId>,
    unflushed: Option<CommandId>,
    unsubmitted: Option<CommandId>,
    /// The first command whose end the host has not learnt of.
    unretired: Option<CommandId>,
    /// The last command that the host has asked to have flushed.
    demanded: Option<CommandId>,
    last_flushed: Option<CommandId>,
    last_done: Option<CommandId>,
    unfinished: u32,
    /// Flushed and not yet retired, under a window.
    in_flight: u32,
    /// Threads to wake whenever one of its commands ends.
    watchers: Vec<ThreadId>,
}

pub(crate) struct Runtime<'o> {
    pub trace: Trace,
    pub observer: Option<Observer<'o>>,
    /// No event after this is run.
    pub horizon: Time,
    flush_policy: Flush,
    agenda: Agenda,
    gpu: Gpu,
    queues: Vec<QueueState>,
    /// For each command, the one after it in its queue.
    next: Vec<Link>,
    dependencies: dependencies::Dependencies,
    ordering: order::Ordering,
    flushing: flush::Flushing,
    injected: HashMap<CommandId, Injected>,
    instances: instances::Instances,
    lookahead: Option<lookahead::Lookahead>,
    callbacks: callbacks::Callbacks,
    timers: timers::Timers,
    threads: Vec<thread::Thread>,
    current: Option<ThreadId>,
    runnable: BinaryHeap<Reverse<ThreadId>>,
    /// Threads to wake when an event ends.
    watchers: HashMap<Event, Vec<ThreadId>>,
    /// Threads to wake when a step next creates an event.
    handovers: HashMap<StepId, Vec<ThreadId>>,
    /// How many scripted threads have yet to end.
    scripted_threads: u32,
    /// Timeouts that fell due at this instant, each with the number of its wait.
    expiring: Vec<(ThreadId, u32)>,
    /// When the last scripted thread ended.
    draining: Option<Time>,
}

impl Runtime<'_> {
    pub fn new(program: Arc<Program>, device: Device, seed: u64, level: Level) -> Self {
        let gpu = Gpu::new(
            &device.spec,
            seed,
            device.policy.as_ref().map(|own| &own.make),
            level >= Level::Placement,
        );
        let trace = Trace::new(program, device, seed, level);
        let scripted = trace.program.threads.len() as u32;
        let mut runtime = Self {
            observer: None,
            horizon: Duration::LIMIT.into(),

            flush_policy: trace.flush_policy(),
            agenda: Agenda::default(),
            gpu,
            queues: Vec::new(),
            next: Vec::new(),
            dependencies: dependencies::Dependencies::default(),
            ordering: order::Ordering::default(),
            flushing: flush::Flushing::default(),
            injected: HashMap::default(),
            instances: instances::Instances::new(trace.program.sites.len()),
            lookahead: None,
            callbacks: callbacks::Callbacks::default(),
            timers: timers::Timers::default(),
            threads: (0..=scripted).map(|id| thread::Thread::new(id < scripted)).collect(),
            current: None,
            runnable: (0..scripted).map(|id| Reverse(ThreadId(id))).collect(),
            watchers: HashMap::default(),
            handovers: HashMap::default(),
            scripted_threads: scripted,
            expiring: Vec::new(),
            draining: None,
            trace,
        };
        runtime.adopt_queues();
        runtime
    }

    /// Takes on the program's queues that are new since the last call.
    pub fn adopt_queues(&mut self) {
        for queue in
            (self.queues.len()..self.trace.program.queues.len()).map(|id| QueueId(id as u32))
        {
            self.ordering.has_legacy |= self.trace.program[queue].legacy;
            self.queues.push(QueueState {
                in_order: self.trace.is_in_order(queue),
                ..QueueState::default()
            });
        }
    }

    pub fn now(&self) -> Time {
        self.agenda.calendar.now()
    }

    pub fn advance(&mut self) -> Stop {
        loop {
            while let Some(thread) = self.current.or_else(|| self.runnable.pop().map(|t| t.0)) {
                self.current = Some(thread);
                if self.resume(thread) {
                    return Stop::Needs(thread);
                }
                self.current = None;
            }
            self.gpu.dispatch(&mut self.agenda);
            self.settle();
            if !self.runnable.is_empty() {
                continue;
            }
            if self.gpu.waves_started() > WAVE_LIMIT {
                return Stop::Waves;
            }
            let now = self.now();
            if self.agenda.calendar.next_time() != Some(now) {
                if self.expire_timeouts() {
                    continue;
                }
                self.skip_waves();
                match self.next_time() {
                    None => return Stop::Quiet,
                    Some(time) if time > self.horizon => return Stop::Horizon,
                    Some(time) => self.agenda.calendar.advance_to(time),
                }
            }
            while let Some(due) = self.agenda.calendar.pop_due() {
                match due {
                    Due::Device(alarm) => self.gpu.ring(alarm, &mut self.agenda),
                    Due::Release(command) => self.release(command),
                    Due::Overlap(predecessor) => self.let_successor_overlap(predecessor),
                    Due::Wake(thread) => self.make_runnable(thread),
                    Due::Timeout(thread, wait) => self.expiring.push((thread, wait)),
                }
            }
            self.settle();
        }
    }

    /// Lets a long kernel run ahead to whatever else happens next.
    #[inline]
    fn skip_waves(&mut self) {
        let Some(is_steady) = self.gpu.steady_alarms(self.now()) else { return };
        let is_steady = |due: &Due| matches!(*due, Due::Device(alarm) if is_steady(alarm));
        let others = self.agenda.calendar.iter().filter(|(_, due)| !is_steady(due));
        let until = others.map(|(time, _)| time).fold(self.horizon, Time::min);
        if let Some(delay) = self.gpu.skip_waves(until, &mut self.agenda) {
            self.agenda.calendar.postpone(delay, is_steady);
        }
    }

    /// The time of the next event that still matters, so that a stale one never moves the clock.
    fn next_time(&mut self) -> Option<Time> {
        loop {
            let is_stale = match *self.agenda.calendar.peek()? {
                Due::Device(alarm) => self.gpu.is_stale(alarm),
                Due::Timeout(thread, wait) => !self.threads[thread.index()].is_in_wait(wait),
                _ => false,
            };
            if !is_stale {
                return self.agenda.calendar.next_time();
            }
            self.agenda.calendar.pop();
        }
    }

    /// Whether every thread has ended and every command is done.
    fn is_over(&self) -> bool {
        self.threads.iter().all(thread::Thread::is_at_rest)
            && self.queues.iter().all(|queue| queue.oldest.is_none())
    }

    /// Ends the run where `stop` left it.
    pub fn into_trace(mut self, stop: Stop) -> Trace {
        for (command, behind) in self.gpu.held() {
            self.agenda.stalls.insert(command, Stall { until: Time::MAX, behind });
        }
        self.trace.stalls = std::mem::take(&mut self.agenda.stalls);
        self.trace.waves = std::mem::take(&mut self.agenda.waves);
        if let Some(placed) = &mut self.trace.placed {
            *placed = std::mem::take(&mut self.agenda.placed);
        }
        self.trace.outcome = match (self.is_over(), stop) {
            (true, _) if self.trace.failures.is_empty() => Outcome::Finished,
            (true, _) => Outcome::Failed,
            (false, Stop::Quiet) => Outcome::Deadlock,
            (false, _) => Outcome::Stopped,
        };
        let hosts = self.trace.threads.iter().filter_map(|thread| thread.end);
        let queues = self
            .queues
            .iter()
            .filter_map(|queue| self.trace.records[queue.last_done?].finished.get());
        self.trace.end = match self.trace.outcome {
            Outcome::Finished | Outcome::Failed => hosts.chain(queues).max().unwrap_or_default(),
            Outcome::Stopped if stop == Stop::Horizon => self.horizon,
            Outcome::Deadlock | Outcome::Stopped => self.now(),
        };
        if self.trace.outcome == Outcome::Deadlock {
            self.trace.deadlock = Some(self.diagnose());
        }
        self.close_threads();
        self.trace
    }
}
