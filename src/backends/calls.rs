//! A scenario unrolled into the calls that a real driver gets, checked before any is made.

use cmdsim_models::{Amount, Demand, Grid, Kernel, QueueId};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use crate::input::{Error, ErrorKind, Fault, Place};
use crate::program::ThreadId;
use crate::program::command::{CommandKind, Replay};
use crate::program::stage::Stage;
use crate::reference::unroll::{HostCall, Purpose, Request, Script, Unroller};
use crate::scenario::Scenario;

/// Longer kernels trip display watchdogs, and a run is repeated many times.
const TIME_LIMIT: Duration = Duration::from_ms(10_000);
const STEP_LIMIT: usize = 200_000;

/// A position in [`CallList::steps`]. An event is known by the step that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepIndex(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct DriverCommand {
    pub kind: CommandKind,
    pub queue: QueueId,
    pub work: Payload,
    pub after: Vec<StepIndex>,
    pub blocking: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Payload {
    Nothing,
    Kernel(Demand, Duration),
    Bytes(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum DriverCall {
    Enqueue(DriverCommand),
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
pub(crate) struct ListedCall {
    pub name: String,
    pub call: DriverCall,
    pub place: Place,
    /// Whether a later step names its event.
    pub is_named: bool,
}

#[derive(Debug)]
pub(crate) struct CallList<'s> {
    pub scenario: &'s Scenario,
    pub steps: Vec<ListedCall>,
}

impl DriverCall {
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

impl<'s> CallList<'s> {
    pub fn new(scenario: &'s Scenario) -> Result<Self, Error> {
        let mut list = Self { scenario, steps: Vec::new() };
        list.unroll().map_err(|fault| list.refuse(fault))?;
        Ok(list)
    }

    pub fn refuse(&self, fault: Fault) -> Error {
        self.scenario.program.error(vec![fault])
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

    pub fn commands(&self) -> impl Iterator<Item = (&ListedCall, &DriverCommand)> {
        self.steps.iter().filter_map(|step| {
            if let DriverCall::Enqueue(command) = &step.call { Some((step, command)) } else { None }
        })
    }

    /// The largest transfer, which one buffer serves for all.
    pub fn buffer_size(&self) -> usize {
        self.commands()
            .map(
                |(_, command)| {
                    if let Payload::Bytes(bytes) = command.work { bytes as usize } else { 0 }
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
        if program.call_scale.is_some() || program.queues.iter().any(|queue| queue.parent.is_some())
        {
            return lack(Place::NOWHERE, "--scale-host or --overlap");
        }
        let mut unroller = Unroller::new(program, self.scenario.settings.seed);
        let mut script = Script::of(program, ThreadId::MAIN);
        let (mut made, mut loops) = (HashMap::default(), HashMap::default());
        while let Some(HostCall { instance, names, purpose }) = unroller.next(&mut script)? {
            let (index, place) = (StepIndex(self.steps.len()), program[instance.step].place);
            let mut named: Vec<StepIndex> = Vec::new();
            for name in names {
                named.push(*made.get(&name).ok_or_else(|| program.too_early(instance.step, name))?);
            }
            named.iter().for_each(|earlier| self.steps[earlier.0].is_named = true);
            let makes_event = matches!(purpose, Purpose::Enqueue(_) | Purpose::UserEvent);
            let call = match purpose {
                _ if index.0 == STEP_LIMIT => return lack(place, "more than 200,000 steps"),
                Purpose::Enqueue(request) => {
                    match work(&request, program[request.queue].priority) {
                        Ok(work) => {
                            let Request { kind, queue, blocking, .. } = request;
                            DriverCall::Enqueue(DriverCommand {
                                kind,
                                queue,
                                work,
                                after: named,
                                blocking,
                            })
                        }
                        Err(what) => return lack(place, what),
                    }
                }
                Purpose::Work(time) => DriverCall::Work(time),
                Purpose::UserEvent => DriverCall::UserEvent,
                Purpose::Signal(None)
                    if matches!(self.steps[named[0].0].call, DriverCall::UserEvent) =>
                {
                    DriverCall::Signal(named[0])
                }
                Purpose::Signal(_) => return lack(place, "a failure"),
                Purpose::Flush(queue, _) => DriverCall::Flush(queue),
                Purpose::Finish(queue, _) => DriverCall::Finish(queue),
                Purpose::Wait(Some(_), _) => return lack(place, "a wait with a timeout"),
                Purpose::Wait(..) => DriverCall::Wait(named),
                Purpose::Poll(every) => {
                    named.first().map_or(DriverCall::Work(Duration::ZERO), |&event| {
                        DriverCall::Poll(event, every)
                    })
                }
                Purpose::Callback(on, _) => DriverCall::Callback(named[0], on),
                Purpose::Timer(..) => return lack(place, "a Timer"),
                Purpose::BeginPass { offset, period, .. } => {
                    let (start, release) =
                        offset.map_or_else(|| loops[&instance.step], |offset| (index, offset));
                    loops.insert(instance.step, (start, release + period.unwrap_or_default()));
                    DriverCall::Release(start, release)
                }
                Purpose::EndPass => continue,
            };
            made.extend(makes_event.then_some((instance, index)));
            let name = program.instance_name(instance).filter(|_| makes_event).unwrap_or_default();
            self.steps.push(ListedCall { name, call, place, is_named: false });
        }
        Ok(())
    }
}

/// Or what it has that real hardware lacks.
fn work(request: &Request, queue_priority: i32) -> Result<Payload, &'static str> {
    match (request.amount, &request.kernels[..]) {
        _ if request.fault.is_some() => Err("an injected fault"),
        _ if request.replay != Replay::default() => Err("replay fields"),
        _ if request.priority != queue_priority => Err("a priority on one command"),
        _ if request.kind == CommandKind::Task => Err("a Task"),
        (Some(Amount::Time(_)), _) => Err("a transfer with a time and no size"),
        // Only more or fewer bytes can make a real transfer longer or shorter.
        (Some(Amount::Bytes(bytes)), _) => {
            Ok(Payload::Bytes(((bytes as f64 * request.scale + 0.5) as u64).max(1)))
        }
        (_, [Kernel { demand: Demand::Groups(Grid { registers: 1.., .. }), .. }]) => {
            Err("a set number of registers")
        }
        (_, [kernel]) => Ok(Payload::Kernel(kernel.demand, kernel.time)),
        _ => Ok(Payload::Nothing),
    }
}
