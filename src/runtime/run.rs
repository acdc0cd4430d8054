//! Drives the runtime from a program, with one cursor for each thread.

use std::sync::Arc;

use cmdsim_models::spec::PolicyName;
use cmdsim_models::{CommandId, Demand, Kernel};
use cmdsim_sim::Time;
use foldhash::{HashMap, HashSet};

use super::lookahead::Lookahead;
use super::thread::Phase;
use super::{Observer, Runtime, Stop};
use crate::device::Device;
use crate::input::{Error, ErrorKind, Fault, Place, count};
use crate::program::command::Access;
use crate::program::op::{Enqueue, Op};
use crate::program::{Cursor, Instance, Program, Step, StepId, Tally, ThreadId, check_fit};
use crate::trace::tables::{Binding, CallbackId};
use crate::trace::{Level, Outcome, Status, Trace};

/// All that decides a run, beside the program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub device: Device,
    pub seed: u64,
    pub until: Option<Time>,
    pub level: Level,
}

pub(crate) fn simulate(
    program: &Arc<Program>,
    settings: &Settings,
    observer: Option<Observer<'_>>,
) -> Result<Trace, Error> {
    let Settings { device, seed, until, level } = settings;
    program.check_against(&device.spec)?;
    let mut runtime = Runtime::new(program.clone(), device.clone(), *seed, *level);
    if device.policy.is_some() || device.spec.policy == PolicyName::CriticalPath {
        let mut trial = Settings { until: None, level: Level::Times, ..settings.clone() };
        (trial.device.policy, trial.device.spec.policy) = (None, PolicyName::Priority);
        runtime.lookahead = Some(Lookahead::from_trial(&simulate(program, &trial, None)?));
    }
    runtime.observer = observer;
    runtime.horizon = until.unwrap_or(Time::MAX).min(runtime.horizon);
    // A run that is cut off may need far less.
    if until.is_none() {
        runtime.reserve(program.size.commands as usize, program.size.edges as usize).map_err(
            |_| {
                let commands = count(program.size.commands, "command");
                Error::limit(format!(
                    "there is not enough memory for {commands}; each takes about 120 bytes"
                ))
            },
        )?;
    }
    let mut driver = Driver::new(program, *seed);
    let stop = loop {
        match runtime.advance() {
            Stop::Needs(thread) => {
                driver
                    .feed(&mut runtime, thread)
                    .map_err(|fault| program.source.error(vec![fault]))?;
            }
            stop => break stop,
        }
    };
    let busy =
        runtime.threads.iter().find(|thread| thread.phase == Phase::Sleeping).map(|t| t.step);
    let mut trace = runtime.into_trace(stop);
    if stop == Stop::Waves {
        let running = trace.commands().filter(|command| command.status() == Status::Started);
        let culprit = running.max_by_key(|command| command.kernels().map(groups).max());
        return Err(program
            .too_many_waves(culprit.map_or(Place::NOWHERE, |c| program[c.record().step].place)));
    }
    if trace.outcome == Outcome::Stopped && until.is_none_or(|until| until > trace.end) {
        let running = trace.commands().find(|c| !c.status().is_done()).map(|c| c.record().step);
        let place = running.or(busy).map_or(Place::NOWHERE, |step| program[step].place);
        let fault = place.fault("the run would pass the limit of 100 days of virtual time");
        return Err(program
            .source
            .error(vec![fault.help("shorten it, or use --until")])
            .with_kind(ErrorKind::Limit));
    }
    driver.bind_buffers(&mut trace);
    Ok(trace)
}

fn groups(kernel: Kernel) -> u32 {
    if let Demand::Groups(grid) = kernel.demand { grid.groups } else { 0 }
}

/// A buffer's name, how it is used, and by which kernel of a task.
type Buffer = (String, Access, Option<u8>);

struct Driver<'p> {
    program: &'p Program,
    tally: Tally,
    /// The last one is the callback thread's.
    cursors: Vec<Cursor>,
    /// The body of each callback that has yet to run.
    bodies: HashMap<CallbackId, Cursor>,
    /// The callback that each thread is about to register, once what it names exists.
    registering: Vec<Option<Cursor>>,
    signalled: HashSet<Instance>,
    /// For each step, the buffers of each of its runs.
    buffers: HashMap<StepId, Vec<Vec<Buffer>>>,
}

impl<'p> Driver<'p> {
    fn new(program: &'p Program, seed: u64) -> Self {
        let threads =
            (0..program.threads.len() as u32).map(|id| Cursor::new(program, ThreadId(id)));
        Self {
            program,
            tally: Tally::new(program, seed),
            cursors: threads.chain([Cursor::default()]).collect(),
            bodies: HashMap::default(),
            registering: vec![None; program.threads.len() + 1],
            signalled: HashSet::default(),
            buffers: HashMap::default(),
        }
    }

    /// Gives a thread its next call, or ends it.
    #[inline]
    fn feed(&mut self, runtime: &mut Runtime<'_>, thread: ThreadId) -> Result<(), Fault> {
        // A registration takes no time, so it is the latest one when its thread comes back.
        if let Some(body) = self.registering[thread.index()].take() {
            self.bodies.insert(CallbackId(runtime.trace.callbacks.len() as u32 - 1), body);
        }
        let cursor = &mut self.cursors[thread.index()];
        let Some((step, op)) =
            cursor.next(self.program, &mut self.tally, &mut runtime.trace.details)?
        else {
            if thread != self.program.callback_thread() {
                runtime.end_thread(thread);
            } else if let Some(firing) = runtime.take_callback() {
                *cursor = self.bodies.remove(&firing.callback).expect("a callback runs once");
            }
            return Ok(());
        };
        match (op, &self.program.steps[step.index()]) {
            (Op::Enqueue(enqueue), Step::Command(command)) if command.extras.is_some() => {
                self.check_varying(runtime, thread, step, enqueue)?;
            }
            (Op::Callback { .. }, _) => {
                self.registering[thread.index()] =
                    Some(cursor.fork(self.program, &self.tally, step));
            }
            (Op::Signal { .. }, _) => {
                let target = cursor.named[0];
                self.check_signal(step, target)?;
            }
            _ => {}
        }
        runtime.call_by_name(thread, step, op, &self.cursors[thread.index()].named);
        Ok(())
    }

    fn check_signal(&mut self, step: StepId, target: Instance) -> Result<(), Fault> {
        let cause = match self.program.steps[target.step.index()] {
            Step::UserEvent if self.signalled.insert(target) => return Ok(()),
            Step::UserEvent => "is signalled twice (error -59); make a UserEvent for each Signal",
            _ => "is a command; only a user event can be signalled (error -58)",
        };
        let name = self.program.instance_name(target).unwrap_or_default();
        Err(self.program[step].place.fault(format!("{name:?} {cause}")))
    }

    /// What could not be checked or worked out before this pass.
    fn check_varying(
        &mut self,
        runtime: &Runtime<'_>,
        thread: ThreadId,
        step: StepId,
        enqueue: Enqueue,
    ) -> Result<(), Fault> {
        let Step::Command(command) = &self.program.steps[step.index()] else { return Ok(()) };
        let Some(extras) = &command.extras else { return Ok(()) };
        let (trace, place) = (&runtime.trace, self.program[step].place);
        for kernel in trace.details[enqueue.detail]
            .kernels(enqueue.length)
            .filter(|_| extras.detail.is_some())
        {
            check_fit(trace.spec(), &kernel).map_err(|cause| place.fault(cause))?;
        }
        if trace.detailed.is_some() && !extras.buffers.is_empty() {
            let indices = &self.cursors[thread.index()].indices;
            let buffers =
                extras.buffers.iter().map(|b| Ok((b.name.get(indices)?, b.access, b.kernel)));
            self.buffers.entry(step).or_default().push(buffers.collect::<Result<_, Fault>>()?);
        }
        Ok(())
    }

    fn bind_buffers(mut self, trace: &mut Trace) {
        let mut bindings = Vec::new();
        for command in
            (0..if self.buffers.is_empty() { 0 } else { trace.records.len() as u32 }).map(CommandId)
        {
            let instance = trace.instance(command.into());
            let Some(runs) = self.buffers.get_mut(&instance.step) else { continue };
            for (buffer, access, kernel) in std::mem::take(&mut runs[instance.ordinal as usize]) {
                bindings.push(Binding { command, buffer, access, kernel });
            }
        }
        if let Some(detailed) = &mut trace.detailed {
            detailed.bindings = bindings;
        }
    }
}
