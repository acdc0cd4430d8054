//! A program's loops written out, and each step's values worked out as its thread reaches it.

use std::iter;
use std::ops::Range;

use std::sync::Arc;

use cmdsim_models::spec::Spec;
use cmdsim_models::{Amount, Kernel, QueueId, Work};
use cmdsim_sim::{Chooser, Duration, Script};
use foldhash::HashMap;

use super::exchanges::NaiveExchange;
use crate::input::Fault;
use crate::program::command::{CommandKind, GraphRole, Replay};
use crate::program::stage::{Stage, TimerCategory};
use crate::program::step::{CommandStep, SyncCall};
use crate::program::value::{DurationValue, Iteration};
use crate::program::{Injected, Instance, Program, Reference, Step, StepId, ThreadId};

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
    Callback(Stage, ThreadScript<'a>),
    Timer(TimerCategory, QueueId),
    /// A pass of a timed loop, whose release is the first's `offset` and every earlier `period` after
    /// the loop's start.
    BeginPass {
        offset: Option<Duration>,
        period: Option<Duration>,
        deadline: Option<Duration>,
        jitter: Duration,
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
    /// For a transfer or a host function.
    pub amount: Option<Amount>,
    /// On the time that its bytes take.
    pub scale: f64,
    pub needs_engine: bool,
    pub blocking: bool,
    pub pageable: bool,
    pub graph: Option<GraphRole>,
    pub replay: Replay,
    pub fault: Option<Injected>,
    pub until: Option<Instance>,
    pub exchange: Option<Box<NaiveExchange>>,
}

impl Request {
    pub fn marker(queue: QueueId) -> Self {
        Self {
            kind: CommandKind::Marker,
            queue,
            priority: 0,
            kernels: Vec::new(),
            amount: None,
            scale: 1.0,
            needs_engine: false,
            blocking: false,
            pageable: false,
            graph: None,
            replay: Replay::default(),
            fault: None,
            until: None,
            exchange: None,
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
pub(crate) struct ThreadScript<'a> {
    visits: Visits<'a>,
    /// For a callback: how often the steps that it names had run when it was registered.
    runs_then: HashMap<StepId, u32>,
}

impl<'a> ThreadScript<'a> {
    pub fn of(program: &'a Program, thread: ThreadId) -> Self {
        let steps = program.threads.get(thread.index()).map_or(0..0, |thread| thread.steps.clone());
        Self { visits: unroll(program, steps, Vec::new(), true), runs_then: HashMap::default() }
    }
}

fn unroll(program: &Program, steps: Range<u32>, indices: Vec<u64>, is_last: bool) -> Visits<'_> {
    let next = |&step: &u32| match &program.steps.get(step as usize)? {
        Step::Repeat(repeat) => Some(repeat.end.0),
        Step::Callback(callback) => Some(callback.end.0),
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
    spec: &'a Spec,
    seed: u64,
    script: Option<Arc<Script>>,
    runs: HashMap<StepId, u32>,
    /// For each queue, the latest command enqueued in its child.
    aside: HashMap<QueueId, Instance>,
    /// Which of those each thread has waited for.
    joined: HashMap<(ThreadId, QueueId), Instance>,
}

impl<'a> Unroller<'a> {
    /// With those draws of a witness in place of the seed's.
    pub fn with_draws(self, script: Option<Arc<Script>>) -> Self {
        Self { script, ..self }
    }

    pub fn new(program: &'a Program, spec: &'a Spec, seed: u64) -> Self {
        Self {
            program,
            spec,
            seed,
            script: None,
            runs: HashMap::default(),
            aside: HashMap::default(),
            joined: HashMap::default(),
        }
    }

    pub fn note_enqueue(&mut self, instance: Instance, queue: QueueId) {
        self.aside.extend(self.program[queue].parent.map(|parent| (parent, instance)));
    }

    fn unjoined(&self, thread: ThreadId, queue: QueueId) -> Option<Instance> {
        self.aside
            .get(&queue)
            .copied()
            .filter(|last| self.joined.get(&(thread, queue)) != Some(last))
    }

    /// `None` at the script's end. `is_over` says whether a background loop ends in place of this pass.
    pub fn next(
        &mut self,
        script: &mut ThreadScript<'a>,
        is_over: impl Fn(Instance) -> bool,
    ) -> Result<Option<HostCall<'a>>, Fault> {
        while let Some(visit) = script.visits.next().transpose()? {
            let (program, step) = (self.program, visit.step);
            if let Step::Repeat(repeat) = &program.steps[step.index()]
                && repeat.is_background
                && visit.begins
                && is_over(Instance { step, ordinal: self.runs(step, script) })
            {
                let rest = repeat.end.0..program.threads[program[step].thread.index()].steps.end;
                script.visits = unroll(program, rest, Vec::new(), true);
                continue;
            }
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

    fn runs(&self, step: StepId, script: &ThreadScript<'_>) -> u32 {
        script.runs_then.get(&step).or(self.runs.get(&step)).copied().unwrap_or(0)
    }

    fn call(&mut self, visit: &Visit, script: &ThreadScript<'_>) -> Result<HostCall<'a>, Fault> {
        let (program, indices) = (self.program, &visit.indices[..]);
        let instance = Instance { step: visit.step, ordinal: self.runs(visit.step, script) };
        let at = &mut Iteration {
            indices,
            ordinal: instance.ordinal,
            chooser: &mut self
                .script
                .clone()
                .map_or(Chooser::new(self.seed), |script| Chooser::following(self.seed, script)),
        };
        let mut optional =
            |value: &Option<DurationValue>| DurationValue::get_optional(value.as_ref(), at);
        let (mut names, thread) = (Vec::new(), program[visit.step].thread);
        let purpose = match &program.steps[visit.step.index()] {
            Step::Command(command) => {
                names = self.names(&command.after, indices, script)?;
                let mut request = self.request(command, instance, at)?;
                let until =
                    command.varying.as_ref().map_or(&[][..], |varying| varying.until.as_slice());
                request.until = self.instances(until, indices, script)?.pop();
                if let Some(last) = self.unjoined(thread, request.queue) {
                    self.joined.insert((thread, request.queue), last);
                    names.push(last);
                }
                Purpose::Enqueue(request)
            }
            Step::Work(time) => Purpose::Work(time.get(at)?),
            Step::UserEvent => Purpose::UserEvent,
            Step::Signal { event, error } => {
                names = self.names(event, indices, script)?;
                Purpose::Signal(error.map(|code| code.0))
            }
            step @ (Step::Sync(sync) | Step::LastPass(sync, _)) => {
                let sync = match step {
                    Step::LastPass(_, other) if !visit.is_last_pass => other,
                    _ => sync,
                };
                names = self.names(&sync.events, indices, script)?;
                let queue =
                    sync.queue.as_ref().map(|queue| queue.get(program, indices)).transpose()?;
                let (call_time, latency) = (optional(&sync.call_time)?, optional(&sync.latency)?);
                let replay = Replay { call_time, latency, ..Replay::default() };
                match &sync.call {
                    SyncCall::Flush => Purpose::Flush(queue, replay),
                    SyncCall::Finish => {
                        names.extend(queue.and_then(|queue| self.unjoined(thread, queue)));
                        Purpose::Finish(queue, replay)
                    }
                    SyncCall::Wait { timeout } => Purpose::Wait(optional(timeout)?, replay),
                    SyncCall::Poll { every } => {
                        Purpose::Poll(every.get(at)?.max(Duration::from_ps(1)))
                    }
                }
            }
            Step::Callback(callback) => {
                names = self.names(&callback.event, indices, script)?;
                let visits =
                    unroll(program, visit.step.0 + 1..callback.end.0, indices.to_vec(), true);
                let runs_then =
                    callback.captures.iter().map(|&step| (step, self.runs(step, script)));
                Purpose::Callback(
                    callback.on,
                    ThreadScript { visits, runs_then: runs_then.collect() },
                )
            }
            Step::Timer { category, queue } => {
                Purpose::Timer(*category, queue.get(program, indices)?)
            }
            Step::Repeat(repeat) if visit.begins => Purpose::BeginPass {
                offset: match indices.last() {
                    Some(0) => Some(optional(&repeat.offset)?.unwrap_or_default()),
                    _ => None,
                },
                period: optional(&repeat.every)?,
                deadline: optional(&repeat.deadline)?,
                jitter: optional(&repeat.jitter)?.unwrap_or_default(),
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
        at: &mut Iteration<'_>,
    ) -> Result<Request, Fault> {
        let program = self.program;
        let (mut descriptor, mut attributes) =
            (program[command.descriptor], program.attributes_of(command).clone());
        if let Some(varying) = &command.varying {
            if let Some(queue) = &varying.queue {
                descriptor.queue = queue.get(program, at.indices)?;
            }
            if let Some(amount) = &varying.amount {
                descriptor = descriptor.with_amount(amount.get(at)?);
            }
            if let Some(own) = &varying.attributes {
                attributes = own.get(at)?;
            }
            if varying.graph_depth.is_some_and(|depth| at.indices[depth..].iter().sum::<u64>() > 0)
            {
                attributes.graph = Some(GraphRole::Inner);
            }
        }
        program
            .check_exchange(&attributes, descriptor.queue)
            .map_err(|cause| program[instance.step].place.fault(cause))?;
        let exchange = attributes
            .exchange()
            .map(|own| Box::new(NaiveExchange::new(program, self.spec, &descriptor, own)));
        let work = match attributes.exchange().zip(exchange.as_ref()) {
            Some((own, exchange)) => {
                descriptor.exchange_work(own.share, exchange.latency + exchange.flow)
            }
            None => descriptor.work(&attributes),
        };
        let transfer = if let Work::Transfer(transfer) = work { Some(transfer) } else { None };
        Ok(Request {
            kind: descriptor.kind,
            queue: descriptor.queue,
            priority: attributes.priority.unwrap_or(program[descriptor.queue].priority),
            kernels: work.kernels().collect(),
            amount: match work {
                Work::HostFunction(time) => Some(Amount::Time(time)),
                _ => transfer.map(|transfer| transfer.amount),
            },
            scale: transfer.map_or(1.0, |transfer| transfer.scale),
            needs_engine: transfer.is_some_and(|transfer| transfer.exclusive),
            blocking: attributes.blocking,
            pageable: transfer.is_some_and(|transfer| transfer.pageable),
            graph: attributes.graph,
            replay: attributes.replay(),
            fault: program.injected.get(&instance).copied(),
            until: None,
            exchange,
        })
    }

    fn names(
        &self,
        references: &Range<u32>,
        indices: &[u64],
        script: &ThreadScript<'_>,
    ) -> Result<Vec<Instance>, Fault> {
        self.instances(self.program.references(references), indices, script)
    }

    fn instances(
        &self,
        references: &[Reference],
        indices: &[u64],
        script: &ThreadScript<'_>,
    ) -> Result<Vec<Instance>, Fault> {
        let (program, mut names) = (self.program, Vec::new());
        for reference in references {
            let (step, pass) = match reference {
                Reference::Once(step) | Reference::Latest(step) => (*step, None),
                Reference::Pass(step, pass) => (*step, Some(&**pass)),
                Reference::Computed(computed) => {
                    let (name, pass) = &**computed;
                    (name.read(indices, |name| program.find_step(name))?, pass.as_ref())
                }
            };
            let ordinal = match pass {
                Some(pass) => pass.get(indices)?.0,
                None if program[step].looped => self.runs(step, script).checked_sub(1),
                None => Some(0),
            };
            names.extend(ordinal.map(|ordinal| Instance { step, ordinal }));
        }
        Ok(names)
    }
}
