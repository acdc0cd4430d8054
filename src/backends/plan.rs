//! A scenario unrolled into the calls that a real driver gets, checked before any is made.

use cmdsim_models::{Demand, Grid, QueueId};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use crate::input::{Error, ErrorKind, Fault, Place};
use crate::program::command::{Body, CommandKind};
use crate::program::op::{Op, Stage};
use crate::program::{Cursor, Instance, Step, Tally, ThreadId};
use crate::scenario::Scenario;

/// Longer kernels trip display watchdogs, and a run is repeated many times.
const TIME_LIMIT: Duration = Duration::from_ms(10_000);
const STEP_LIMIT: usize = 200_000;

/// A position in [`Plan::steps`]. An event is known by the step that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepIndex(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub kind: CommandKind,
    pub queue: QueueId,
    pub work: Work,
    pub after: Vec<StepIndex>,
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Work {
    Nothing,
    Kernel(Demand, Duration),
    Bytes(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Enqueue(Command),
    Work(Duration),
    /// Until this long after the start of the loop that began at that step.
    Release(StepIndex, Duration),
    UserEvent,
    Signal(StepIndex),
    Flush(Option<QueueId>),
    Finish(Option<QueueId>),
    Wait(Vec<StepIndex>),
    Poll(StepIndex, Duration),
    Callback(StepIndex, Stage),
}

#[derive(Clone, Debug)]
pub(crate) struct PlanStep {
    pub name: String,
    pub call: Call,
    pub place: Place,
    /// Whether a later step names its event.
    pub is_named: bool,
}

#[derive(Debug)]
pub(crate) struct Plan<'s> {
    pub scenario: &'s Scenario,
    pub steps: Vec<PlanStep>,
}

impl Call {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Enqueue(command) => command.kind.into(),
            Self::Work(_) => "Work",
            Self::Release(..) => "Repeat",
            Self::UserEvent => "UserEvent",
            Self::Signal(_) => "Signal",
            Self::Flush(_) => "Flush",
            Self::Finish(_) => "Finish",
            Self::Wait(_) => "Wait",
            Self::Poll(..) => "Poll",
            Self::Callback(..) => "Callback",
        }
    }
}

/// The groups that stand for a kernel: a share becomes that part of the largest groups that fill the device.
pub(super) fn grid(demand: Demand, group_size: u32, groups_that_fill: u32) -> Grid {
    match demand {
        Demand::Groups(grid) => grid,
        Demand::Share(share) => {
            match (share.fraction() * f64::from(groups_that_fill) + 1e-3) as u32 {
                0 => Grid { groups: 1, group_size: 1, local_memory: 0, registers: 0 },
                groups => Grid { groups, group_size, local_memory: 0, registers: 0 },
            }
        }
    }
}

pub(super) fn lacking(place: Place, who: &str, what: &str) -> Fault {
    place
        .fault(format!("{who} cannot run {what}"))
        .help("take it out to measure the rest; `cmdsim run` simulates it")
}

impl<'s> Plan<'s> {
    pub fn new(scenario: &'s Scenario) -> Result<Self, Error> {
        let mut plan = Self { scenario, steps: Vec::new() };
        plan.unroll().map_err(|fault| plan.refuse(fault))?;
        Ok(plan)
    }

    pub fn refuse(&self, fault: Fault) -> Error {
        self.scenario.program.source.error(vec![fault])
    }

    /// Simulates it with each of these changes to its device, and refuses it if it could hang.
    pub fn check_it_ends(&self, drivers: &[(&str, &str)]) -> Result<(), Error> {
        for change in std::iter::once(None).chain(drivers.iter().map(Some)) {
            let changed = change.map(|(key, value)| self.scenario.with_device_field(key, value));
            let mut scenario = changed.unwrap_or_else(|| Ok(self.scenario.clone()))?;
            scenario.settings.until = None;
            let trace = scenario.run()?;
            if let Some(report) = trace.deadlock() {
                return Err(Error::new(
                    ErrorKind::Input,
                    vec![report.clone().within("not measured, since it could hang the device")],
                ));
            }
            if trace.makespan() > TIME_LIMIT {
                return Err(Error::limit(format!(
                    "one run would take {}, and the limit for measuring is {TIME_LIMIT}",
                    trace.makespan()
                )));
            }
        }
        Ok(())
    }

    pub fn commands(&self) -> impl Iterator<Item = (&PlanStep, &Command)> {
        self.steps.iter().filter_map(|step| {
            if let Call::Enqueue(command) = &step.call { Some((step, command)) } else { None }
        })
    }

    /// The largest transfer, which one buffer serves for all.
    pub fn buffer_size(&self) -> usize {
        self.commands()
            .map(
                |(_, command)| {
                    if let Work::Bytes(bytes) = command.work { bytes as usize } else { 0 }
                },
            )
            .fold(4096, usize::max)
    }

    fn unroll(&mut self) -> Result<(), Fault> {
        let program = &self.scenario.program;
        let lack = |place, what: &str| Err(lacking(place, "real hardware", what));
        if let Some(site) = program.sites.iter().find(|site| site.thread != ThreadId::MAIN) {
            return lack(site.place, "steps outside the main thread");
        }
        if program.work_scale.is_some() || program.queues.iter().any(|queue| queue.side.is_some()) {
            return lack(Place::NOWHERE, "--scale-host or --overlap");
        }
        let (mut cursor, mut tally) = (
            Cursor::new(program, ThreadId::MAIN),
            Tally::new(program, self.scenario.settings.seed),
        );
        let mut details = program.details.clone();
        let (mut made, mut runs, mut loops) =
            (HashMap::default(), HashMap::default(), HashMap::default());
        while let Some((step, op)) = cursor.next(program, &mut tally, &mut details)? {
            let (index, place) = (StepIndex(self.steps.len()), program[step].place);
            let named: Vec<StepIndex> =
                cursor.named.iter().map(|instance| made[instance]).collect();
            named.iter().for_each(|earlier| self.steps[earlier.0].is_named = true);
            let call = match op {
                _ if index.0 == STEP_LIMIT => return lack(place, "more than 200,000 steps"),
                Op::Enqueue(enqueue) => {
                    let detail = &details[enqueue.detail];
                    let work = match detail.body {
                        _ if enqueue.fault.is_some() => return lack(place, "an injected fault"),
                        _ if detail.replay.is_some() => return lack(place, "replay fields"),
                        _ if detail.priority.is_some() => {
                            return lack(place, "a priority on one command");
                        }
                        Body::Task(..) => return lack(place, "a Task"),
                        Body::Transfer { in_bytes: false, .. } => {
                            return lack(place, "a transfer with a time and no size");
                        }
                        Body::Kernel(Demand::Groups(Grid { registers: 1.., .. })) => {
                            return lack(place, "a set number of registers");
                        }
                        Body::Kernel(demand) => Work::Kernel(demand, enqueue.length.time()),
                        Body::Transfer { .. } => Work::Bytes(enqueue.length.0.max(1)),
                        Body::Marker => Work::Nothing,
                    };
                    Call::Enqueue(Command {
                        kind: enqueue.kind,
                        queue: enqueue.queue,
                        work,
                        after: named,
                        blocking: detail.blocking,
                    })
                }
                Op::Work(time) => Call::Work(time),
                Op::UserEvent => Call::UserEvent,
                Op::Signal { error: None }
                    if matches!(self.steps[named[0].0].call, Call::UserEvent) =>
                {
                    Call::Signal(named[0])
                }
                Op::Signal { .. } => return lack(place, "a failure"),
                Op::Flush { queue, .. } => Call::Flush(queue),
                Op::Finish { queue, .. } => Call::Finish(queue),
                Op::Wait { timeout: Some(_), .. } => return lack(place, "a wait with a timeout"),
                Op::Wait { .. } => Call::Wait(named),
                Op::Poll { every } => named
                    .first()
                    .map_or(Call::Work(Duration::ZERO), |&event| Call::Poll(event, every)),
                Op::Callback { on } => Call::Callback(named[0], on),
                Op::Timer { .. } => return lack(place, "a Timer"),
                Op::Release(release) => {
                    let start = if release.index == 0 {
                        *loops.entry(step).insert_entry(index).get()
                    } else {
                        loops[&step]
                    };
                    Call::Release(start, release.at.unwrap_or_default())
                }
                Op::EndPass => continue,
            };
            let ordinal = runs.entry(step).and_modify(|ordinal| *ordinal += 1).or_insert(0);
            let instance = Instance { step, ordinal: *ordinal };
            let makes_event =
                matches!(program.steps[step.index()], Step::Command(_) | Step::UserEvent);
            made.extend(makes_event.then_some((instance, index)));
            let name = program.instance_name(instance).filter(|_| makes_event).unwrap_or_default();
            self.steps.push(PlanStep { name, call, place, is_named: false });
        }
        Ok(())
    }
}
