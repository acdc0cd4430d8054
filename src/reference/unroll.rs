//! A program's loops written out, and each step's values worked out as its thread reaches it.

use std::iter;
use std::ops::Range;

use cmdsim_models::{Amount, Kernel, QueueId};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use crate::input::Fault;
use crate::program::command::{Body, CommandKind, CommandStep, Replay};
use crate::program::op::{Stage, TimerCategory};
use crate::program::value::{Pass, Span};
use crate::program::{Injected, Instance, Program, Reference, Step, StepId, SyncCall, ThreadId};

/// One call of a host thread.
pub(crate) struct HostCall<'a> {
    pub instance: Instance,
    /// The events that it names.
    pub names: Vec<Instance>,
    pub purpose: Purpose<'a>,
}

pub(crate) enum Purpose<'a> {
    Enqueue(Request),
    Work(Duration),
    UserEvent,
    Signal(Option<i32>),
    Flush(Option<QueueId>, Replay),
    Finish(Option<QueueId>, Replay),
    Wait(Option<Duration>, Replay),
    Poll(Duration),
    Callback(Stage, Script<'a>),
    Timer(TimerCategory, QueueId),
    /// A pass of a timed loop, whose release is the first's `offset` and every earlier `period` after
    /// the loop's start.
    BeginPass {
        offset: Option<Duration>,
        period: Option<Duration>,
        deadline: Option<Duration>,
    },
    EndPass,
}

/// A command as the scenario asks for it.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub kind: CommandKind,
    pub queue: QueueId,
    pub priority: i32,
    pub kernels: Vec<Kernel>,
    /// For a transfer.
    pub amount: Option<Amount>,
    pub needs_engine: bool,
    pub blocking: bool,
    pub replay: Replay,
    pub fault: Option<Injected>,
}

impl Request {
    pub fn marker(queue: QueueId) -> Self {
        Self {
            kind: CommandKind::Marker,
            queue,
            priority: 0,
            kernels: Vec::new(),
            amount: None,
            needs_engine: false,
            blocking: false,
            replay: Replay::default(),
            fault: None,
        }
    }
}

/// A step in one pass of each loop around it.
#[derive(Clone)]
struct Visit {
    step: StepId,
    indices: Vec<u64>,
    is_last_pass: bool,
    /// For a loop: whether a pass begins here, or ends.
    begins: bool,
}

type Visits<'a> = Box<dyn Iterator<Item = Result<Visit, Fault>> + 'a>;

/// What a thread, or one callback, has yet to do.
pub(crate) struct Script<'a> {
    visits: Visits<'a>,
    /// For a callback: how often the steps that it names had run when it was registered.
    runs_then: HashMap<StepId, u32>,
}

impl<'a> Script<'a> {
    pub fn of(program: &'a Program, thread: ThreadId) -> Self {
        let steps = program.threads.get(thread.index()).map_or(0..0, |thread| thread.steps.clone());
        Self { visits: unroll(program, steps, Vec::new(), true), runs_then: HashMap::default() }
    }
}

fn unroll(program: &Program, steps: Range<u32>, indices: Vec<u64>, is_last: bool) -> Visits<'_> {
    let next = |&step: &u32| match &program.steps.get(step as usize)? {
        Step::Repeat(repeat) => Some(repeat.end.0),
        Step::Callback { end, .. } => Some(end.0),
        _ => Some(step + 1),
    };
    let steps = iter::successors(Some(steps.start), next).take_while(move |&step| step < steps.end);
    Box::new(steps.map(StepId).flat_map(move |step| -> Visits<'_> {
        let visit = Visit { step, indices: indices.clone(), is_last_pass: is_last, begins: true };
        let Step::Repeat(repeat) = &program.steps[step.index()] else {
            return Box::new(iter::once(Ok(visit)));
        };
        let times = match repeat.times.get(&indices) {
            Ok(times) => u64::from(times.0),
            Err(fault) => return Box::new(iter::once(Err(fault))),
        };
        Box::new((0..times).flat_map(move |index| {
            let indices = [&visit.indices[..], &[index]].concat();
            let edge = |begins| {
                let edge = Visit { indices: indices.clone(), begins, ..visit.clone() };
                repeat.is_timed().then_some(Ok(edge)).into_iter()
            };
            let is_last = is_last && index + 1 == times;
            let body = unroll(program, step.0 + 1..repeat.end.0, indices.clone(), is_last);
            edge(true).chain(body).chain(edge(false))
        }))
    }))
}

/// Turns the scripts of one run into calls.
pub(crate) struct Unroller<'a> {
    program: &'a Program,
    seed: u64,
    runs: HashMap<StepId, u32>,
    /// For each queue, the latest command of its child queue that it has yet to wait for.
    unjoined: HashMap<QueueId, Instance>,
}

impl<'a> Unroller<'a> {
    pub fn new(program: &'a Program, seed: u64) -> Self {
        Self { program, seed, runs: HashMap::default(), unjoined: HashMap::default() }
    }

    /// `None` at the script's end.
    pub fn next(&mut self, script: &mut Script<'a>) -> Result<Option<HostCall<'a>>, Fault> {
        while let Some(visit) = script.visits.next().transpose()? {
            let call = self.call(&visit, script)?;
            // A negative pass names nothing, and there is then nothing to signal or to hear of.
            if call.names.is_empty()
                && matches!(call.purpose, Purpose::Signal(_) | Purpose::Callback(..))
            {
                continue;
            }
            *self.runs.entry(visit.step).or_default() += u32::from(visit.begins);
            return Ok(Some(call));
        }
        Ok(None)
    }

    fn runs(&self, step: StepId, script: &Script<'_>) -> u32 {
        script.runs_then.get(&step).or(self.runs.get(&step)).copied().unwrap_or(0)
    }

    fn call(&mut self, visit: &Visit, script: &Script<'_>) -> Result<HostCall<'a>, Fault> {
        let (program, indices) = (self.program, &visit.indices[..]);
        let instance = Instance { step: visit.step, ordinal: self.runs(visit.step, script) };
        let pass = Pass { indices, seed: self.seed, ordinal: instance.ordinal };
        let optional = |span: &Option<Span>| Span::get_optional(span.as_ref(), pass);
        let mut names = Vec::new();
        let purpose = match &program.steps[visit.step.index()] {
            Step::Command(command) => {
                names = self.names(&command.after, indices, script)?;
                let mut request = self.request(command, instance, pass)?;
                match program[request.queue].side {
                    Some(side) if command.extras.as_ref().is_some_and(|extras| extras.aside) => {
                        self.unjoined.insert(request.queue, instance);
                        request.queue = side;
                    }
                    _ => names.extend(self.unjoined.remove(&request.queue)),
                }
                Purpose::Enqueue(request)
            }
            Step::Work(time) => {
                Purpose::Work(time.get(pass)?.scaled(program.work_scale.unwrap_or(1.0)))
            }
            Step::UserEvent => Purpose::UserEvent,
            Step::Signal { event, error } => {
                names = self.names(event, indices, script)?;
                Purpose::Signal(error.map(|code| code.0))
            }
            Step::Sync(sync) => {
                names = self.names(&sync.events, indices, script)?;
                let queue = sync.queue.as_ref().map(|queue| program.queue(queue, indices));
                let (queue, replay) = (queue.transpose()?, sync.replay.get(pass)?);
                match &sync.call {
                    _ if sync.only_in_last_pass && !visit.is_last_pass => Purpose::Flush(
                        None,
                        Replay { call_time: Some(Duration::ZERO), ..Replay::default() },
                    ),
                    SyncCall::Flush => Purpose::Flush(queue, replay),
                    SyncCall::Finish => {
                        names.extend(queue.and_then(|queue| self.unjoined.get(&queue)));
                        Purpose::Finish(queue, replay)
                    }
                    SyncCall::Wait { timeout } => Purpose::Wait(optional(timeout)?, replay),
                    SyncCall::Poll { every } => {
                        Purpose::Poll(every.get(pass)?.max(Duration::from_ps(1)))
                    }
                }
            }
            Step::Callback { event, on, end, captures } => {
                names = self.names(event, indices, script)?;
                let visits = unroll(program, visit.step.0 + 1..end.0, indices.to_vec(), true);
                let runs_then = captures.iter().map(|&step| (step, self.runs(step, script)));
                Purpose::Callback(*on, Script { visits, runs_then: runs_then.collect() })
            }
            Step::Timer { category, queue } => {
                Purpose::Timer(*category, program.queue(queue, indices)?)
            }
            Step::Repeat(repeat) if visit.begins => Purpose::BeginPass {
                offset: match indices.last() {
                    Some(0) => Some(optional(&repeat.offset)?.unwrap_or_default()),
                    _ => None,
                },
                period: optional(&repeat.every)?,
                deadline: optional(&repeat.deadline)?,
            },
            Step::Repeat(_) => Purpose::EndPass,
            Step::Faulty => unreachable!("a faulty program was run"),
        };
        Ok(HostCall { instance, names, purpose })
    }

    fn request(
        &self,
        command: &CommandStep,
        instance: Instance,
        pass: Pass<'_>,
    ) -> Result<Request, Fault> {
        let (program, extras) = (self.program, command.extras.as_deref());
        let queue = program.queue(&command.queue, pass.indices)?;
        let detail = match extras.and_then(|extras| extras.detail.as_ref()) {
            Some(plan) => plan.get(pass)?,
            None => program.details[command.detail].clone(),
        };
        let factor = extras.and_then(|extras| extras.scale).unwrap_or(1.0);
        let length = command.length.get(pass)?;
        let scaled = length.time().scaled(factor);
        let kernels = detail.kernels(length);
        Ok(Request {
            kind: command.kind,
            queue,
            priority: detail.priority.unwrap_or(program[queue].priority),
            kernels: kernels.map(|k| Kernel { time: k.time.scaled(factor), ..k }).collect(),
            amount: match detail.body {
                Body::Transfer { in_bytes: true, .. } => Some(Amount::Bytes(scaled.as_ps())),
                Body::Transfer { .. } => Some(Amount::Time(scaled)),
                _ => None,
            },
            needs_engine: matches!(detail.body, Body::Transfer { exclusive: true, .. }),
            blocking: detail.blocking,
            replay: detail.replay(),
            fault: program.faults.get(&instance).copied(),
        })
    }

    fn names(
        &self,
        references: &Range<u32>,
        indices: &[u64],
        script: &Script<'_>,
    ) -> Result<Vec<Instance>, Fault> {
        let program = self.program;
        let latest =
            |step| self.runs(step, script).checked_sub(1).map(|ordinal| Instance { step, ordinal });
        let names = program.references(references).iter().map(|reference| match reference {
            Reference::Latest(step) => Ok(latest(*step)),
            Reference::Exact(instance) => Ok(Some(*instance)),
            Reference::Pass(step, pass) => pass.read(indices, |text| step.pass(text)),
            Reference::Computed(name) => name.read(indices, |text| {
                let (name, pass) = text.split_once('#').map_or((text, None), |(n, p)| (n, Some(p)));
                let step = *program.step_ids.get(name).ok_or("no such event")?;
                match pass {
                    Some(pass) => step.pass(pass),
                    None if program[step].looped => Ok(latest(step)),
                    None => Ok(Some(Instance { step, ordinal: 0 })),
                }
            }),
        });
        names.filter_map(Result::transpose).collect()
    }
}
