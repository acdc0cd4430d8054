//! The record of a run. Every report, chart and check reads this and nothing else.

mod command;
mod event;
mod graph;
mod holders;
mod kernels;
pub(crate) mod meetings;
mod recorder;
mod records;
pub(crate) mod sharing;
mod slots;
mod status;
pub(crate) mod tables;

use std::ops::Index;
use std::sync::{Arc, OnceLock};

use cmdsim_models::spec::{Flush, Spec};
use cmdsim_models::{CommandId, Placed, QueueId, Slowdown, Wave};
use cmdsim_sim::{Duration, Log, Time};
use foldhash::HashMap;

pub use command::{Command, Ticks};
pub use event::Event;
pub(crate) use event::{MaybeCommand, Ordinals, Owner, UserId};
pub use kernels::{KernelInfo, Placement};
pub(crate) use recorder::{Conclusion, EnqueueProgress, Recorder};
pub(crate) use records::{InstantId, Record, Records, Stamp, State, Why};
pub use status::{Outcome, Status, StatusChange};

use crate::device::Device;
use crate::input::Diagnostic;
use crate::plan::Plan;
use crate::program::{Instance, Program, StepId, ThreadId};
use tables::{
    Binding, CallbackRecord, Edges, Failure, Firing, FlushRecord, Order, PassId, PassRecord, Stall,
    ThreadLog, TimerTotals, UserRecord,
};

/// What happened in one run.
///
/// ```
/// let scenario: cmdsim::Scenario = r#"Scenario(host: [
///     Write(name: "upload", size: "10MB"),
///     Kernel(name: "blur", time: "250us"),
/// ])"#.parse()?;
/// let trace = scenario.run()?;
/// assert_eq!(trace.makespan().as_ns(), 1_250_000);
/// let blur = trace.command("blur").unwrap();
/// assert_eq!(blur.started().unwrap().to_string(), "1 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Trace {
    pub(crate) program: Arc<Program>,
    pub(crate) device: Device,
    pub(crate) plan: Plan,
    pub(crate) seed: u64,
    /// For a run that followed a script: all that it chose.
    pub(crate) choices: Option<Log>,
    pub(crate) outcome: Outcome,
    pub(crate) end: Time,
    pub(crate) deadlock: Option<Deadlock>,
    pub(crate) records: Records,
    pub(crate) users: Vec<UserRecord>,
    pub(crate) edges: Edges,
    pub(crate) failures: HashMap<CommandId, Failure>,
    pub(crate) threads: Vec<ThreadLog>,
    pub(crate) flushes: Vec<FlushRecord>,
    pub(crate) stalls: HashMap<CommandId, Stall>,
    /// Why timed kernels took longer than they do alone.
    pub(crate) slowdowns: HashMap<CommandId, Vec<Slowdown>>,
    /// In order of start. Without placement, only of commands that have several and are not timed, and joined.
    pub(crate) waves: Vec<Wave>,
    /// At [`Level::Placement`], in order of wave.
    pub(crate) placed: Option<Vec<Placed>>,
    pub(crate) sharing: sharing::SharingLog,
    pub(crate) meetings: meetings::Meetings,
    pub(crate) passes: Vec<PassRecord>,
    /// Passes that were released before this are left out of their loop's figures.
    pub(crate) warm_up: Duration,
    /// For each command, if the program has timed loops.
    pub(crate) pass_of: Vec<Option<PassId>>,
    pub(crate) callbacks: Vec<CallbackRecord>,
    pub(crate) firings: Vec<Firing>,
    pub(crate) timers: Option<TimerTotals>,
    pub(crate) detailed: Option<Detailed>,
    /// Of the first commands, and of all. A summary names a few, and in a long loop mostly early ones.
    ordinals: [OnceLock<Ordinals>; 2],
}

/// How much a run records. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    #[default]
    Times,
    /// Buffers, and what each host thread did and learnt.
    Order,
    /// Every wave, and the units that it ran on.
    Placement,
}

/// What is recorded from [`Level::Order`] on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Detailed {
    pub bindings: Vec<Binding>,
    pub order: Vec<(ThreadId, StepId, Order)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Deadlock {
    pub report: Diagnostic,
    /// The events of the chain, in order.
    pub chain: Vec<Event>,
}

impl Trace {
    /// The scenario's name.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// The device that it ran on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A replay's steps bring their own figures, so it runs on the GPU that was recorded, if that is known.
    pub(crate) fn gpu_name(&self) -> Option<&str> {
        let is_replay = self.program.is_replay() && self.device.origin() == "ideal";
        if is_replay { self.program.recorded_on.as_deref() } else { Some(self.device.name()) }
    }

    /// What reports say that it ran on.
    pub(crate) fn device_title(&self) -> &str {
        self.gpu_name().unwrap_or("its recorded timing")
    }

    /// How the run ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// For a deadlock: who waits for what, where, and what would fix it.
    pub fn deadlock(&self) -> Option<&Diagnostic> {
        self.deadlock.as_ref().map(|deadlock| &deadlock.report)
    }

    /// The time at which host and device were both done, or at which the run stalled or was cut off.
    pub fn makespan(&self) -> Duration {
        self.end.elapsed()
    }

    /// From the first start to the last end of a kernel or transfer.
    pub fn device_span(&self) -> Duration {
        self.device_window().map_or(Duration::ZERO, |(start, end)| end.since(start))
    }

    pub(crate) fn reached_its_end(&self) -> bool {
        matches!(self.outcome, Outcome::Finished | Outcome::Failed)
    }

    pub(crate) fn failed_commands(&self) -> usize {
        self.failures.keys().filter(|&&id| self.record(id).state.is_done()).count()
    }

    pub(crate) fn device_window(&self) -> Option<(Time, Time)> {
        let runs = self.commands().filter_map(|command| command.busy());
        runs.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
    }

    /// Every command, in enqueue order.
    pub fn commands(
        &self,
    ) -> impl ExactSizeIterator<Item = Command<'_>> + DoubleEndedIterator + Clone {
        (0..self.records.len() as u32).map(|id| self.at(CommandId(id)))
    }

    /// The command of this name, such as `blur` or `encode#3`.
    pub fn command(&self, name: &str) -> Option<Command<'_>> {
        let stem = name.split('#').next();
        self.commands().find(|command| {
            let written = self.program.name_of(command.record().step);
            (written.is_none() || written == stem) && command.name() == name
        })
    }

    /// The command behind an event of this run; `None` for a user event.
    pub fn command_of(&self, event: Event) -> Option<Command<'_>> {
        event.command().filter(|id| id.index() < self.records.len()).map(|id| self.at(id))
    }

    /// Every status change in order of time. A stage that was never reached has none.
    pub fn status_changes(&self) -> Vec<StatusChange> {
        let mut changes = Vec::new();
        for (id, user) in (0..).map(UserId).zip(&self.users) {
            changes.push(self.change(id.into(), Status::Flushed, user.created));
            changes
                .extend(user.signal.map(|s| self.change(id.into(), self.status(id.into()), s.at)));
        }
        for command in self.commands() {
            let stages = [
                (Status::Queued, Some(command.queued())),
                (Status::Flushed, command.flushed()),
                (Status::Started, command.started()),
                (command.status(), command.finished()),
            ];
            let reached = stages.into_iter().filter_map(|(status, time)| Some((status, time?)));
            changes
                .extend(reached.map(|(status, time)| self.change(command.event(), status, time)));
        }
        changes.sort_by_key(|change| change.time);
        changes
    }

    fn change(&self, event: Event, status: Status, time: Time) -> StatusChange {
        StatusChange::new(event, status, time, &self.spec().counter)
    }

    pub(crate) fn at(&self, id: CommandId) -> Command<'_> {
        Command { trace: self, id }
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.device.spec
    }

    pub(crate) fn flush_policy(&self) -> Flush {
        self.plan.flush
    }

    /// Whether a queue runs in order on this device.
    pub(crate) fn is_in_order(&self, queue: QueueId) -> bool {
        self.plan.queue(queue).in_order
    }

    #[inline(always)]
    pub(crate) fn record(&self, id: CommandId) -> Record {
        self.records.get(id, &self.plan)
    }

    pub(crate) fn status(&self, event: Event) -> Status {
        match event.owner() {
            Owner::Command(id) => match self.record(id).state {
                State::Queued => Status::Queued,
                State::Flushed => Status::Flushed,
                State::Started => Status::Started,
                State::Finished => Status::Finished,
                State::Failed | State::Refused => Status::Failed(self.failures[&id].code),
                State::Reset => Status::Reset,
            },
            Owner::User(id) => self[id].status(),
        }
    }

    pub(crate) fn end_of(&self, event: Event) -> Option<Time> {
        match event.owner() {
            Owner::Command(id) => self.record(id).finished.get(),
            Owner::User(id) => self[id].signal.map(|signal| signal.at),
        }
    }

    pub(crate) fn step_of(&self, event: Event) -> StepId {
        match event.owner() {
            Owner::Command(id) => self.record(id).step,
            Owner::User(id) => self[id].step,
        }
    }

    pub(crate) fn instance(&self, event: Event) -> Instance {
        const EARLY: usize = 4_096;
        let step = self.step_of(event);
        if !self.program[step].looped {
            return Instance { step, ordinal: 0 };
        }
        let is_early = event.command().is_none_or(|id| id.index() < EARLY);
        let (ordinals, counted) =
            if is_early { (&self.ordinals[0], EARLY) } else { (&self.ordinals[1], usize::MAX) };
        let ordinals = ordinals.get_or_init(|| {
            let commands = self
                .records
                .rows
                .iter()
                .take(counted)
                .map(|row| self.plan.descriptor(row.descriptor).step);
            Ordinals::new(&self.program, commands, self.users.iter().map(|user| user.step))
        });
        Instance { step, ordinal: ordinals.of(event) }
    }

    /// What a person would call an event: its label where it has one, or else its name.
    pub(crate) fn title_of(&self, event: Event) -> String {
        self.program
            .label_of(self.step_of(event))
            .map_or_else(|| self.name_of(event), str::to_owned)
    }

    /// What reports call an event: its own name, or else its kind and position.
    pub(crate) fn name_of(&self, event: Event) -> String {
        let kind = self.command_of(event).map(|command| command.kind());
        self.program.event_name(event, self.instance(event), kind)
    }
}

impl Index<UserId> for Trace {
    type Output = UserRecord;
    fn index(&self, id: UserId) -> &UserRecord {
        &self.users[id.0 as usize]
    }
}
