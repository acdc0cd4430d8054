//! The event state machine: the one runtime behind scenarios and the step-by-step API.
//!
//! It owns the calendar and never blocks: [`Runtime::advance`] asks its caller for each host thread's
//! next call. To follow a command, read `enqueue.rs` and then `lifecycle.rs`.
//!
//! **The tie rule.** Within an instant: everything that ends; then host steps (main, the other
//! threads in file order, then callbacks) and markers, until none can advance; then dispatch. That
//! repeats until nothing changes. Only then do timeouts expire. `moves.rs` has the other orders.

mod clock;
mod deadlock;
mod dependencies;
mod dialects;
mod enqueue;
mod exchanges;
mod failure;
mod feedback;
mod flush;
mod hints;
mod history;
mod host;
mod lifecycle;
mod moves;
mod order;
mod outcome;
mod script;
mod signature;
mod spins;

use std::ops::ControlFlow;

use cmdsim_models::{Channels, CommandId, Gpus, QueueId};
use cmdsim_sim::{Chooser, Duration, Moment, Time};
use foldhash::HashMap;
use send_wrapper::SendWrapper;

pub(crate) use host::{BufferUse, Call, SyncTiming};
pub(crate) use script::{DonePass, OpenRun, Reached, Settings, simulate};

use crate::device::Device;
use crate::interrupt;
use crate::plan::{Plan, QueuePlan};
use crate::program::{ThreadId, WAVE_LIMIT};
use crate::trace::tables::Failure;
use crate::trace::{Event, Level, MaybeCommand, Recorder, StatusChange};
use clock::{Clock, Due};

/// Hears of every status change as it happens.
pub(crate) type Observer<'o> = Box<dyn FnMut(&StatusChange) + 'o>;

/// Other runs are copied, and move between threads, as they are explored; one with an observer never is.
struct Listener<'o>(SendWrapper<Observer<'o>>);

impl Clone for Listener<'_> {
    fn clone(&self) -> Self {
        unreachable!("a run with an observer is not copied")
    }
}

/// Why a run can go no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Nothing is left that could advance.
    Quiet,
    /// The next event lies beyond the horizon.
    Horizon,
    /// More waves have started than the limit, which kernels can need beside each other though not alone.
    Waves,
    /// There have been more context switches, preemptions and wake-ups of a policy than the limit.
    Interruptions,
    /// The caller wants no more of it.
    Abandoned,
}

/// A queue's commands form a list in enqueue order, and these are places in it.
#[derive(Clone, Debug)]
struct QueueState {
    plan: QueuePlan,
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
    /// Flushed and not yet retired. It is exact only under a window.
    in_flight: u32,
    /// Threads to wake whenever one of its commands ends.
    watchers: Vec<ThreadId>,
}

impl QueueState {
    fn new(plan: QueuePlan) -> Self {
        const NONE: MaybeCommand = MaybeCommand::NONE;
        Self {
            plan,
            tail: NONE,
            oldest: NONE,
            unflushed: NONE,
            unsubmitted: NONE,
            unretired: NONE,
            demanded: NONE,
            last_flushed: NONE,
            last_ended: NONE,
            unfinished: 0,
            in_flight: 0,
            watchers: Vec::new(),
        }
    }

    /// Returns the command before it.
    #[inline(always)]
    fn append(&mut self, id: CommandId) -> Option<CommandId> {
        self.oldest.fill(id);
        self.unretired.fill(id);
        self.unfinished += 1;
        std::mem::replace(&mut self.tail, id.into()).get()
    }

    #[inline(always)]
    fn note_flush(&mut self, id: CommandId) {
        (self.last_flushed, self.in_flight) = (id.into(), self.in_flight + 1);
    }
}

/// What the queues of one context share.
#[derive(Clone)]
struct ContextState {
    channels: Option<Channels>,
    legacy: order::LegacyOrder,
    /// The failure after which nothing new runs, on a driver that loses its context.
    lost: Option<Event>,
}

#[derive(Clone)]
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
    /// Whether there is an observer, or any callback has had to wait for its status.
    has_listeners: bool,
    /// Whether any command or user event has failed.
    has_failures: bool,
    /// Whether none of those three holds, nor can the driver refuse an enqueue.
    enqueues_in_one_step: bool,
    observer: Option<Listener<'o>>,

    // What most runs never use.
    fences: HashMap<QueueId, order::Fences>,
    /// Queues whose next command must not enter its channel before this one has entered its own.
    held_for: HashMap<CommandId, Vec<QueueId>>,
    /// Each command that has failed, or will once its prerequisites have ended.
    failures: HashMap<CommandId, Failure>,
    last_flush: flush::LastFlush,
    hints: Option<hints::PolicyHints>,
    spins: spins::Spins,
    exchanges: exchanges::Exchanges,
    /// All commands before this one have ended, or are of background threads.
    foreground_from: CommandId,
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
        let holds_kernels = program.size.has_spins || program.size.has_exchanges;
        let is_annotated = level > Level::Times
            || program.size.has_timed_loops
            || hints.is_some()
            || holds_kernels;
        let mut runtime = Self {
            clock: Clock::new(chooser, Recorder::new(program.threads.len() + 1, level)),
            gpus: Gpus::new(
                &plan.spec,
                &plan.topology,
                &plan.tenancies,
                policy,
                level >= Level::Placement,
            ),
            contexts: (0..plan.topology.contexts()).map(context).collect(),
            queues: Vec::new(),
            commands: lifecycle::Commands::default(),
            users: Vec::new(),
            dependencies: Vec::new(),
            host: host::Threads::new(&program.threads),
            history: history::History::new(program),
            is_annotated,
            enqueues_in_one_step: !is_annotated && !plan.spec.driver.refuses_failed_waits,
            has_listeners: false,
            has_failures: false,
            observer: None,
            fences: HashMap::default(),
            held_for: HashMap::default(),
            failures: HashMap::default(),
            last_flush: flush::LastFlush::default(),
            hints,
            spins: spins::Spins::default(),
            exchanges: exchanges::Exchanges::default(),
            foreground_from: CommandId(0),
            callbacks: host::Callbacks::default(),
            beignet: dialects::Beignet::default(),
            parboil: dialects::Parboil::default(),
            leaving: Vec::new(),
            plan,
        };
        runtime.adopt_queues();
        if holds_kernels {
            runtime.start_listening();
        }
        runtime
    }

    /// Takes on the program's queues that are new since the last call.
    pub fn adopt_queues(&mut self) {
        for index in self.plan.lower_queues()..self.plan.queues.len() {
            match (self.queues.get_mut(index), self.plan.queues[index]) {
                (Some(known), plan) => known.plan = plan,
                (None, plan) => self.queues.push(QueueState::new(plan)),
            }
        }
    }

    pub fn observe(&mut self, observer: Observer<'o>) {
        self.observer = Some(Listener(SendWrapper::new(observer)));
        self.start_listening();
    }

    fn start_listening(&mut self) {
        (self.has_listeners, self.clock.starts_matter, self.enqueues_in_one_step) =
            (true, true, false);
    }

    #[inline(always)]
    pub fn now(&self) -> Moment {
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
            while let Some(thread) = self.host.take_turn() {
                self.run_thread(thread, &mut next_call)?;
            }
            if self.gpus.needs_dispatch() {
                let (gpus, mut feedback) = self.device();
                gpus.dispatch::<false>(&mut feedback);
                self.settle();
                if self.host.any_can_run() {
                    continue;
                }
            }
            if !self.clock.calendar.has_due() {
                if self.expire_a_timeout() {
                    continue;
                }
                if let Err(stop) = self.go_to_next_instant() {
                    return ControlFlow::Continue(stop);
                }
            }
            while let Some(due) = self.clock.calendar.pop_due() {
                match due {
                    Due::Device(alarm) => {
                        if self.ring(alarm).is_break() {
                            break;
                        }
                    }
                    Due::Release(command) => self.release_when_due(command),
                    Due::NearEnd(command) => self.let_successor_start_early(command),
                    Due::Exchange(meeting) => self.advance_exchange(meeting),
                    Due::Wake(thread) => self.host.make_runnable(thread),
                    Due::Timeout(thread) => self.host.note_timeout(thread),
                }
            }
            self.settle();
        }
    }

    #[inline(always)]
    fn go_to_next_instant(&mut self) -> Result<(), Stop> {
        if self.gpus.may_skip_waves() {
            self.skip_waves()?;
        }
        let next = self.clock.calendar.next_time().unwrap_or(Time::MAX).min(self.clock.sleeper.0);
        if next > self.clock.unchecked_until {
            return self.check_and_go_to(next);
        }
        self.go_to(next);
        Ok(())
    }

    #[inline(always)]
    fn go_to(&mut self, next: Time) {
        let (wake, sleeper) = self.clock.sleeper;
        self.clock.advance_to(next);
        if next == wake {
            self.clock.sleeper.0 = Time::MAX;
            self.host.make_runnable(sleeper);
        }
    }

    #[cold]
    #[inline(never)]
    fn check_and_go_to(&mut self, next: Time) -> Result<(), Stop> {
        interrupt::check();
        if next > self.clock.horizon {
            return Err(if next == Time::MAX { Stop::Quiet } else { Stop::Horizon });
        }
        self.go_to(next);
        Ok(())
    }

    #[inline(never)]
    fn skip_waves(&mut self) -> Result<(), Stop> {
        let (gpus, mut feedback) = self.device();
        if gpus.is_interrupted_too_often() {
            return Err(Stop::Interruptions);
        }
        if gpus.skip_waves(&mut feedback) > WAVE_LIMIT { Err(Stop::Waves) } else { Ok(()) }
    }

    /// No event after this is run, nor any after the limit of virtual time.
    fn stop_at(&mut self, horizon: Time) {
        self.clock.horizon = horizon.min(Duration::LIMIT.into());
        self.clock.unchecked_until = self.clock.unchecked_until.min(horizon);
    }
}
