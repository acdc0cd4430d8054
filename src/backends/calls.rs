//! A scenario unrolled into the calls that a real driver gets, checked before any is made.

use cmdsim_models::{Amount, Demand, Grid, Kernel, QueueId, TimeOf};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use crate::input::{Error, ErrorKind, Fault, Place};
use crate::program::ThreadId;
use crate::program::command::{CommandKind, GraphRole, Replay};
use crate::program::stage::Stage;
use crate::reference::unroll::{HostCall, Purpose, Request, ThreadScript, Unroller};
use crate::scenario::Scenario;

/// Longer kernels trip display watchdogs, and a run is repeated many times.
const TIME_LIMIT: Duration = Duration::from_ms(10_000);
const STEP_LIMIT: usize = 200_000;
const ACROSS_GRAPHS: &str = "a wait between a command of a graph and anything outside it";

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
    pub pageable: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Payload {
    Nothing,
    Kernel(Kernel),
    Bytes(u64),
    Function(Duration),
    /// The [`DriverCall::Node`]s that follow it.
    Graph,
}

#[derive(Clone, Debug)]
pub(crate) enum DriverCall {
    Enqueue(DriverCommand),
    /// A command of the graph before it, with no call. It also follows the graph's earlier ones in its queue.
    Node(DriverCommand),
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
    pub fn command(&self) -> Option<&DriverCommand> {
        if let Self::Enqueue(command) | Self::Node(command) = self { Some(command) } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Enqueue(command) | Self::Node(command) => command.kind.into(),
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
            let least = Grid {
                groups: 1,
                group_size: 1,
                local_memory: 0,
                registers: 0,
                time_of: TimeOf::Group,
            };
            match (share.fraction() * f64::from(groups_that_fill) + 1e-3) as u32 {
                0 => least,
                groups => Grid { groups, group_size, ..least },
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
        self.steps.iter().filter_map(|step| Some((step, step.call.command()?)))
    }

    /// The commands of the graph that a step launches.
    pub fn nodes(
        &self,
        graph: StepIndex,
    ) -> impl Iterator<Item = (StepIndex, &DriverCommand)> + Clone {
        (graph.0 + 1..self.steps.len()).map_while(|index| match &self.steps[index].call {
            DriverCall::Node(command) => Some((StepIndex(index), command)),
            _ => None,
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
        if program.gpu_count() > 1 || program.size.has_exchanges {
            return lack(Place::NOWHERE, "several GPUs or a collective");
        }
        if let Some(step) = program.endless_loop() {
            return lack(program[step].place, "a background loop");
        }
        if let Some(queue) = program.queues.iter().find(|queue| queue.preemption.is_some()) {
            return lack(queue.place, "a queue's own `preemption`");
        }
        let mut unroller =
            Unroller::new(program, &self.scenario.device().spec, self.scenario.settings.seed);
        let mut script = ThreadScript::of(program, ThreadId::MAIN);
        let (mut made, mut loops) = (HashMap::default(), HashMap::default());
        let (mut commands, mut graph) = (0, None);
        while let Some(HostCall { instance, names, purpose }) =
            unroller.next(&mut script, |_| true)?
        {
            let (index, place) = (StepIndex(self.steps.len()), program[instance.step].place);
            let mut named: Vec<StepIndex> = Vec::new();
            for name in names {
                named.push(*made.get(&name).ok_or_else(|| program.too_early(instance.step, name))?);
            }
            commands += usize::from(matches!(purpose, Purpose::Enqueue(_)));
            // Once a graph's rows have come in another order than its commands, a row's place no longer names it.
            let name = program.instance_name(instance).or_else(|| match &purpose {
                Purpose::Enqueue(request) if graph.is_some() || request.graph.is_some() => {
                    Some(format!("{}@{}", request.kind, commands - 1))
                }
                _ => None,
            });
            if index.0 >= STEP_LIMIT {
                return lack(place, "more than 200,000 steps");
            }
            if let Purpose::Enqueue(request @ Request { graph: Some(role), .. }) = &purpose {
                let command = DriverCommand::new(request, named, program[request.queue].priority);
                let step = command.and_then(|command| {
                    self.add_to_graph(&mut graph, *role, command, name.unwrap_or_default(), place)
                });
                made.insert(instance, step.map_err(|what| lacking(place, "real hardware", what))?);
                continue;
            }
            if named.iter().any(|earlier| matches!(self.steps[earlier.0].call, DriverCall::Node(_)))
            {
                return lack(place, ACROSS_GRAPHS);
            }
            named.iter().for_each(|earlier| self.steps[earlier.0].is_named = true);
            let makes_event = matches!(purpose, Purpose::Enqueue(_) | Purpose::UserEvent);
            let call = match purpose {
                Purpose::Enqueue(request) => {
                    match DriverCommand::new(&request, named, program[request.queue].priority) {
                        Ok(command) => DriverCall::Enqueue(command),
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
                Purpose::BeginPass { offset: None, period: None, jitter, .. }
                    if !jitter.is_zero() =>
                {
                    DriverCall::Work(jitter)
                }
                Purpose::BeginPass { offset, period, jitter, .. } => {
                    let (start, release) =
                        offset.map_or_else(|| loops[&instance.step], |offset| (index, offset));
                    loops.insert(instance.step, (start, release + period.unwrap_or_default()));
                    DriverCall::Release(start, release + jitter)
                }
                Purpose::EndPass => continue,
            };
            made.extend(makes_event.then_some((instance, index)));
            let name = name.filter(|_| makes_event).unwrap_or_default();
            self.steps.push(ListedCall { name, call, place, is_named: false });
        }
        Ok(())
    }

    /// `graph` is the latest launch. Returns the step that stands for the command, which for the graph's own
    /// markers is that launch.
    fn add_to_graph(
        &mut self,
        graph: &mut Option<StepIndex>,
        role: GraphRole,
        mut command: DriverCommand,
        name: String,
        place: Place,
    ) -> Result<StepIndex, &'static str> {
        let is_node = |steps: &[ListedCall], step: &StepIndex| {
            matches!(steps[step.0].call, DriverCall::Node(_))
        };
        let was_forked = graph.is_some_and(|graph| graph.0 + 1 == self.steps.len());
        if role == GraphRole::Fork || role == GraphRole::First && !was_forked {
            let after = std::mem::take(&mut command.after);
            if after.iter().any(|step| is_node(&self.steps, step)) {
                return Err(ACROSS_GRAPHS);
            }
            after.iter().for_each(|earlier| self.steps[earlier.0].is_named = true);
            *graph = Some(StepIndex(self.steps.len()));
            let launch = DriverCommand {
                kind: CommandKind::GraphLaunch,
                work: Payload::Graph,
                after,
                ..command
            };
            self.steps.push(ListedCall {
                name: String::new(),
                call: DriverCall::Enqueue(launch),
                place,
                is_named: false,
            });
        }
        let launch = graph.ok_or("a graph that a what-if has changed")?;
        if command.kind == CommandKind::GraphLaunch {
            self.steps[launch.0].name = name;
        } else if role != GraphRole::Fork {
            command.after.retain(|&step| step != launch);
            if command.after.iter().any(|&step| step < launch) {
                return Err(ACROSS_GRAPHS);
            }
            self.steps.push(ListedCall {
                name,
                call: DriverCall::Node(command),
                place,
                is_named: false,
            });
            return Ok(StepIndex(self.steps.len() - 1));
        }
        Ok(launch)
    }
}

impl DriverCommand {
    /// The error names the feature that real hardware lacks.
    fn new(
        request: &Request,
        after: Vec<StepIndex>,
        queue_priority: i32,
    ) -> Result<Self, &'static str> {
        let work = match (request.amount, &request.kernels[..]) {
            _ if request.fault.is_some() => return Err("an injected fault"),
            _ if request.until.is_some() => return Err("a kernel with `until`"),
            _ if request.replay != Replay::default() => return Err("replay fields"),
            _ if request.priority != queue_priority => return Err("a priority on one command"),
            _ if request.kind == CommandKind::Task => return Err("a Task"),
            (Some(Amount::Time(time)), _) if request.is_host_function() => Payload::Function(time),
            (Some(Amount::Time(_)), _) => return Err("a transfer with a time and no size"),
            // Only more or fewer bytes can make a real transfer longer or shorter.
            (Some(Amount::Bytes(bytes)), _) => {
                Payload::Bytes(((bytes as f64 * request.scale + 0.5) as u64).max(1))
            }
            (_, [kernel]) => Payload::Kernel(*kernel),
            _ => Payload::Nothing,
        };
        let Request { kind, queue, blocking, pageable, .. } = *request;
        Ok(Self { kind, queue, work, after, blocking, pageable })
    }
}
