//! The reference simulator: the rules of cmdsim written a second time, as plainly as possible.
//!
//! It unrolls every loop, places work-groups one by one, and answers every question by scanning all
//! commands, so it suits only small programs. It reads the program and the device's figures, and
//! shares no code with the runtime, its cursor or the device model. Property tests demand equal times
//! from both.

mod commands;
pub(crate) mod exchanges;
mod host;
mod kernels;
mod timed;
pub(crate) mod timing;
mod turns;
mod units;
pub(crate) mod unroll;
mod work;

use std::collections::VecDeque;

use cmdsim_models::QueueId;
use cmdsim_models::spec::{Flush, PolicyName, Spec};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use crate::input::Fault;
use crate::program::{Instance, Program};
use commands::{Enqueued, Handle, UserEvent};
use host::{Host, Turn};
use work::NaiveGpu;

/// What a run of the reference gives.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Expected {
    /// In enqueue order.
    pub commands: Vec<Times>,
    /// When each callback fell due, in that order.
    pub callbacks: Vec<Time>,
    /// `None` for a run that deadlocks or is cut off.
    pub makespan: Option<Time>,
}

/// One command's times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Times {
    pub queued: Time,
    pub returned: Option<Time>,
    pub flushed: Option<Time>,
    pub released: Option<Time>,
    pub started: Option<Time>,
    pub finished: Option<Time>,
    pub completed: Option<Time>,
    /// The negative code that it ended with.
    pub error: Option<i32>,
}

/// Something that is due at a known time. Numbers are positions in the simulator's lists; what is on the
/// units has its GPU's first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scheduled {
    Wake(usize),
    Timeout(usize),
    Release(usize),
    /// The command is so near its end that a successor with a negative gap may go.
    NearEnd(usize),
    /// The wave that holds this room ends.
    WaveEnd(usize, usize),
    /// Some groups of a timed kernel end.
    TimedEnd(usize),
    /// A transfer or a host function ends.
    TransferEnd(usize),
    FreeRoom(usize, usize, turns::Seat),
    /// A slice, a switch or the cost of a preemption is over.
    Review(usize),
    /// The latency of an exchange is over, or its bytes have arrived. It goes by its first member.
    Latency(usize),
    FlowEnd(usize),
}

/// Something that has happened at this instant, and whose effects on other commands are still to come.
#[derive(Clone, Copy, Debug)]
enum Effect {
    Started(usize),
    Ended(usize),
    /// It can never run, and has nothing left to wait for.
    Cancelled(usize),
    /// What this queue's next command had to follow into the channels has gone ahead.
    MaySubmit(QueueId),
}

struct Simulator<'a> {
    program: &'a Program,
    spec: &'a Spec,
    flush: Flush,
    seed: u64,
    /// For the critical-path policy.
    longest_paths: HashMap<Instance, Duration>,
    now: Time,
    /// In the order in which they were made, which breaks ties.
    calendar: Vec<(Time, Scheduled)>,
    effects: VecDeque<Effect>,
    commands: Vec<Enqueued>,
    users: Vec<UserEvent>,
    /// Queues whose next command is parked, in the order in which that happened.
    parked: Vec<QueueId>,
    /// Queues that submit nothing until a command of another queue has been submitted.
    held: Vec<(QueueId, usize)>,
    /// For each context, the failure that lost it.
    lost: Vec<Option<Handle>>,
    host: Host<'a>,
    gpus: Vec<NaiveGpu>,
    /// The GPU that is being looked at.
    at: usize,
    /// In order of start.
    flows: Vec<exchanges::NaiveFlow>,
}

/// Simulates a program under a built-in policy, up to and including the instant `until`.
pub(crate) fn simulate(
    program: &Program,
    spec: &Spec,
    flush: Flush,
    seed: u64,
    until: Time,
) -> Result<Expected, Fault> {
    let mut simulator = Simulator::new(program, spec, flush, seed);
    if spec.policy == PolicyName::CriticalPath {
        let by_priority = Spec { policy: PolicyName::Priority, ..spec.clone() };
        let mut trial = Simulator::new(program, &by_priority, flush, seed);
        trial.run(if program.has_background() { until } else { Time::MAX })?;
        simulator.longest_paths = trial.longest_paths();
    }
    simulator.run(until)?;
    let mut commands: Vec<Times> = simulator.commands.iter().map(|command| command.times).collect();
    let is_cut_off = !simulator.calendar.is_empty();
    let under_way = simulator.host.calls_under_way().filter(|_| is_cut_off);
    commands.extend(under_way.map(|queued| Times { queued, ..Times::default() }));
    let ends = commands.iter().map(|times| times.finished).chain(simulator.host.ends());
    let makespan = ends.collect::<Option<Vec<Time>>>().and_then(|ends| ends.into_iter().max());
    Ok(Expected { commands, callbacks: simulator.host.callback_times(), makespan })
}

impl<'a> Simulator<'a> {
    fn new(program: &'a Program, spec: &'a Spec, flush: Flush, seed: u64) -> Self {
        let contexts = program.contexts.len().max(1);
        Self {
            program,
            spec,
            flush,
            seed,
            longest_paths: HashMap::default(),
            now: Time::ZERO,
            calendar: Vec::new(),
            effects: VecDeque::new(),
            commands: Vec::new(),
            users: Vec::new(),
            parked: Vec::new(),
            held: Vec::new(),
            lost: vec![None; program.context_count()],
            host: Host::new(program, spec, seed),
            gpus: (0..program.gpu_count()).map(|_| NaiveGpu::new(spec, contexts)).collect(),
            at: 0,
            flows: Vec::new(),
        }
    }

    /// The tie rule: host threads, then dispatch, then what is due, and timeouts only when all is still.
    fn run(&mut self, until: Time) -> Result<(), Fault> {
        loop {
            while let Some(thread) = self.host.first_that_can_run() {
                while self.host.turn(thread) == Turn::CanRun {
                    self.advance_thread(thread)?;
                    self.take_effects();
                }
            }
            self.on_each_gpu(|this| {
                this.dispatch_kernels();
                this.set_rates();
                this.dispatch_transfers();
            });
            self.on_each_gpu(Self::share_link);
            self.take_effects();
            if self.host.first_that_can_run().is_some() || self.run_due_events() {
                continue;
            }
            if self.expire_a_timeout() {
                continue;
            }
            match self.calendar.iter().map(|&(at, _)| at).min() {
                Some(next) if next <= until => {
                    self.on_each_gpu(|this| this.work_until(next));
                    self.now = next;
                }
                _ => return Ok(()),
            }
            self.run_due_events();
        }
    }

    /// Runs all of this instant but the timeouts, and says whether there were any.
    fn run_due_events(&mut self) -> bool {
        let now = self.now;
        let is_due =
            |&(at, event): &(Time, Scheduled)| at == now && !matches!(event, Scheduled::Timeout(_));
        let any = self.calendar.iter().any(is_due);
        while let Some(position) = self.calendar.iter().position(is_due) {
            match self.calendar.remove(position).1 {
                Scheduled::Wake(thread) => self.host.end_sleep(thread),
                Scheduled::Timeout(_) => unreachable!("timeouts are left for later"),
                Scheduled::Release(command) => self.release(command),
                Scheduled::NearEnd(command) => self.let_successor_go(command),
                Scheduled::WaveEnd(gpu, holding) => self.on(gpu).end_wave(holding),
                Scheduled::TimedEnd(gpu) => self.on(gpu).end_timed_groups(),
                Scheduled::TransferEnd(command) => self.end_transfer(command),
                Scheduled::FreeRoom(gpu, holding, _) => self.on(gpu).free_room(holding, true),
                Scheduled::Review(_) => {}
                Scheduled::Latency(first) => self.begin_flow(first),
                Scheduled::FlowEnd(first) => self.end_flow(first),
            }
        }
        self.take_effects();
        any
    }

    fn take_effects(&mut self) {
        while let Some(effect) = self.effects.pop_front() {
            match effect {
                Effect::Started(command) => self.start(command),
                Effect::Ended(command) => self.end(command),
                Effect::Cancelled(command) => self.cancel(command),
                Effect::MaySubmit(queue) => self.submit_in_order(queue),
            }
        }
    }

    fn on(&mut self, gpu: usize) -> &mut Self {
        self.at = gpu;
        self
    }

    fn on_each_gpu(&mut self, act: impl Fn(&mut Self)) {
        (0..self.gpus.len()).for_each(|gpu| act(self.on(gpu)));
    }

    fn gpu_of(&self, command: usize) -> usize {
        self.program[self.commands[command].request.queue].gpu.index()
    }

    fn unschedule(&mut self, event: Scheduled) {
        self.calendar.retain(|&(_, listed)| listed != event);
    }
}
