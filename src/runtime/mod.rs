//! The event state machine: the one runtime behind scenarios and the step-by-step API.
//!
//! It owns the calendar and never blocks: [`Runtime::advance`] asks its caller for each host thread's
//! next call. To follow a command, read `enqueue.rs` and then `lifecycle.rs`.
//!
//! **The tie rule.** Within an instant: everything that ends; then host steps (main, the other
//! threads in file order, then callbacks) and markers, until none can advance; then dispatch. That
//! repeats until nothing changes. Only then do timeouts expire.

mod clock;
mod deadlock;
mod dependencies;
mod dialects;
mod enqueue;
mod failure;
mod flush;
mod hints;
mod history;
mod host;
mod lifecycle;
mod order;
mod outcome;
mod script;

use std::ops::ControlFlow;

use cmdsim_models::{Channels, CommandId, Gpus, QueueId};
use cmdsim_sim::{Chooser, Duration, Time};
use foldhash::HashMap;

pub(crate) use host::{BufferUse, Call, SyncTiming};
pub(crate) use script::{Settings, simulate};

use crate::device::Device;
use crate::plan::Plan;
use crate::program::{ThreadId, WAVE_LIMIT};
use crate::trace::tables::Failure;
use crate::trace::{Event, Level, MaybeCommand, Recorder, StatusChange};
use clock::{Clock, Due};

/// Trying to skip waves looks at the whole calendar, so it is done only once in this many.
const WAVES_BETWEEN_SKIPS: u64 = 256;

/// Hears of every status change as it happens.
pub(crate) type Observer<'o> = Box<dyn FnMut(&StatusChange) + 'o>;

/// Why a run can go no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Nothing is left that could advance.
    Quiet,
    /// The next event lies beyond the horizon.
    Horizon,
    /// More waves have started than the limit, which kernels can need beside each other though not alone.
    Waves,
}

/// A queue's commands form a list in enqueue order, and these are places in it.
#[derive(Debug, Default)]
struct QueueState {
    tail: MaybeCommand,
    /// The first command that has not ended.
    oldest: MaybeCommand,
    unflushed: MaybeCommand,
    unsubmitted: MaybeCommand,
    /// The first command whose end the host has not learnt of.
    unretired: MaybeCommand,
    /// The last command that the host has asked to have flushed.
    demanded: MaybeCommand,
    last_flushed: MaybeCommand,
    last_ended: MaybeCommand,
    unfinished: u32,
    /// Flushed and not yet retired.
    in_flight: u32,
    /// Threads to wake whenever one of its commands ends.
    watchers: Vec<ThreadId>,
}

/// What the queues of one context share.
struct ContextState {
    channels: Option<Channels>,
    legacy: order::LegacyOrder,
    /// The failure after which nothing new runs, on a driver that loses its context.
    lost: Option<Event>,
}

pub(crate) struct Runtime<'o> {
    pub plan: Plan,
    clock: Clock,
    gpus: Gpus,
    contexts: Vec<ContextState>,
    queues: Vec<QueueState>,
    commands: lifecycle::Commands,
    users: Vec<dependencies::UserEventState>,
    dependencies: Vec<dependencies::Dependency>,
    host: host::Threads,
    history: history::History,
    /// Whether an enqueue has anything to note beyond its command's record.
    is_annotated: bool,
    /// Whether there is an observer, or a callback that waits for a status.
    has_listeners: bool,
    /// Whether any command or user event has failed.
    has_failures: bool,
    observer: Option<Observer<'o>>,
    /// How many waves must have started before the next try at skipping some.
    next_skip: u64,

    // What most runs never use.
    fences: HashMap<QueueId, order::Fences>,
    /// Queues whose next command must not enter its channel before this one has entered its own.
    held_for: HashMap<CommandId, Vec<QueueId>>,
    /// Each command that has failed, or will once its prerequisites have ended.
    failures: HashMap<CommandId, Failure>,
    hints: Option<hints::PolicyHints>,
    callbacks: host::Callbacks,
    beignet: dialects::Beignet,
    parboil: dialects::Parboil,
    /// Commands on their way from a channel to an engine.
    leaving: Vec<CommandId>,
}

impl<'o> Runtime<'o> {
    pub fn new(plan: Plan, device: &Device, chooser: Chooser, level: Level) -> Self {
        let (program, policy) = (&plan.program, device.policy.as_ref().map(|own| &own.make));
        let context = |_| ContextState {
            channels: Channels::new(&plan.spec),
            legacy: order::LegacyOrder::default(),
            lost: None,
        };
        let hints = hints::PolicyHints::if_needed(device);
        let mut runtime = Self {
            clock: Clock::new(chooser, Recorder::new(program.threads.len() + 1, level)),
            gpus: Gpus::new(&plan.spec, &plan.topology, policy, level >= Level::Placement),
            contexts: (0..plan.topology.contexts()).map(context).collect(),
            queues: Vec::new(),
            commands: lifecycle::Commands::default(),
            users: Vec::new(),
            dependencies: Vec::new(),
            host: host::Threads::new(program.threads.len() as u32),
            history: history::History::new(program.steps.len()),
            is_annotated: level > Level::Times || program.size.has_timed_loops || hints.is_some(),
            has_listeners: false,
            has_failures: false,
            observer: None,
            next_skip: 0,
            fences: HashMap::default(),
            held_for: HashMap::default(),
            failures: HashMap::default(),
            hints,
            callbacks: host::Callbacks::default(),
            beignet: dialects::Beignet::default(),
            parboil: dialects::Parboil::default(),
            leaving: Vec::new(),
            plan,
        };
        runtime.adopt_queues();
        runtime
    }

    /// Takes on the program's queues that are new since the last call.
    pub fn adopt_queues(&mut self) {
        self.plan.lower_queues();
        self.queues.resize_with(self.plan.queues.len(), QueueState::default);
    }

    pub fn observe(&mut self, observer: Observer<'o>) {
        (self.observer, self.has_listeners) = (Some(observer), true);
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.clock.calendar.now()
    }

    /// The trace as far as it has been written.
    pub fn recorder(&self) -> &Recorder {
        &self.clock.recorder
    }

    /// Runs until it cannot, or until `next_call` breaks off. That is asked whenever a thread has finished
    /// a call, and must begin another, end the thread or suspend it.
    #[inline(always)]
    pub fn advance<B>(
        &mut self,
        mut next_call: impl FnMut(&mut Self, ThreadId) -> ControlFlow<B>,
    ) -> ControlFlow<B, Stop> {
        loop {
            while let Some(thread) = self.host.take_turn(&mut self.clock.chooser) {
                self.run_thread(thread, &mut next_call)?;
            }
            if self.gpus.needs_dispatch() {
                self.gpus.dispatch(&mut self.clock);
                self.settle();
                if self.host.any_can_run() {
                    continue;
                }
            }
            if self.clock.calendar.next_time() != Some(self.now()) {
                if self.expire_a_timeout() {
                    continue;
                }
                if let Err(stop) = self.go_to_next_instant() {
                    return ControlFlow::Continue(stop);
                }
            }
            while let Some(due) = self.clock.pop_due() {
                match due {
                    Due::Device(alarm) => self.gpus.ring(alarm, &mut self.clock),
                    Due::Release(command) => self.release_after_latency(command),
                    Due::NearEnd(command) => self.let_successor_start_early(command),
                    Due::Wake(thread) => self.host.make_runnable(thread),
                    Due::Timeout(thread) => self.host.note_timeout(thread),
                }
            }
            self.settle();
        }
    }

    #[inline(always)]
    fn go_to_next_instant(&mut self) -> Result<(), Stop> {
        if self.gpus.waves_started() > self.next_skip {
            self.skip_waves()?;
        }
        match self.clock.calendar.next_time() {
            None => Err(Stop::Quiet),
            Some(time) if time > self.clock.horizon => Err(Stop::Horizon),
            Some(time) => {
                self.clock.advance_to(time);
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn skip_waves(&mut self) -> Result<(), Stop> {
        self.gpus.skip_waves(&mut self.clock);
        let waves = self.gpus.waves_started();
        self.next_skip = (waves + WAVES_BETWEEN_SKIPS).min(WAVE_LIMIT);
        if waves > WAVE_LIMIT { Err(Stop::Waves) } else { Ok(()) }
    }

    /// No event after this is run, nor any after the limit of virtual time.
    fn stop_at(&mut self, horizon: Time) {
        self.clock.horizon = horizon.min(Duration::LIMIT.into());
    }
}
