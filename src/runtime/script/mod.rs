//! Runs a program: each thread's steps become the runtime's calls, one at a time.

mod cursor;
mod interpreter;
mod names;
mod open_run;
mod past;

use std::ops::ControlFlow;
use std::sync::Arc;

use cmdsim_models::spec::PolicyName;
use cmdsim_models::{INTERRUPTION_LIMIT, Kernel};
use cmdsim_sim::{Chooser, Duration, Script, Time};

use super::hints::PolicyHints;
use super::host::ThreadStatus;
use super::moves::InstantState;
use super::{Observer, Runtime, Stop};
use crate::device::Device;
use crate::input::{Error, ErrorKind, Fault, Place, count, grouped};
use crate::plan::Plan;
use crate::program::{Program, StepId, ThreadId};
use crate::trace::{Level, Outcome, Status, Trace};
use interpreter::Interpreter;
pub(crate) use open_run::{DonePass, OpenRun, Reached};

/// All that decides a run, beside the program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub device: Device,
    pub seed: u64,
    pub until: Option<Time>,
    pub warm_up: Duration,
    pub level: Level,
    /// Draws and orders of ties to follow. The trace then has all that the run chose.
    pub script: Option<Arc<Script>>,
}

/// A runtime at the start of a program.
fn prepare<'o>(
    program: &Arc<Program>,
    settings: &Settings,
    chooser: Chooser,
) -> Result<Runtime<'o>, Error> {
    let Settings { device, seed, until, level, .. } = settings;
    program.check_against(&device.spec)?;
    if let (Some(step), None) = (program.endless_loop(), until) {
        let fault = program[step].place.fault(
            "this background loop would never end, since no other thread is there to end it",
        );
        return Err(program.error(vec![
            fault.help("add a thread without one, give it `times` instead, or use --until"),
        ]));
    }

    let mut runtime = Runtime::new(Plan::new(program.clone(), device), device, chooser, *level);
    if PolicyHints::needs_trial(device) {
        let mut trial = Settings {
            device: device.clone(),
            seed: *seed,
            until: until.filter(|_| program.has_background()),
            ..Settings::default()
        };
        (trial.device.policy, trial.device.spec.policy) = (None, PolicyName::Priority);
        let trial = simulate(program, &trial, None)?;
        if let Some(hints) = &mut runtime.hints {
            hints.learn_from(&trial);
        }
    }
    if let Some(until) = *until {
        runtime.stop_at(until);
    }
    Ok(runtime)
}

pub(crate) fn simulate(
    program: &Arc<Program>,
    settings: &Settings,
    observer: Option<Observer<'_>>,
) -> Result<Trace, Error> {
    let Settings { device, seed, until, warm_up, level, script } = settings;
    let chooser =
        script.clone().map_or(Chooser::new(*seed), |script| Chooser::following(*seed, script));
    let mut runtime = prepare(program, settings, chooser)?;
    if let Some(observer) = observer {
        runtime.observe(observer);
    }
    // A run that is cut off may need far less.
    if until.is_none() {
        runtime.reserve(program)?;
    }

    let mut interpreter = Interpreter::new(program, *level, &device.spec);
    let stop = if script.is_some() {
        interpreter.run_as_chosen(&mut runtime)
    } else {
        interpreter.run(&mut runtime)
    };
    let stop = match stop {
        ControlFlow::Continue(stop) => stop,
        ControlFlow::Break(fault) => return Err(program.error(vec![fault])),
    };
    let asleep = runtime.host.iter().find(|(_, thread)| thread.status == ThreadStatus::Sleeping);
    let asleep = asleep.map(|(_, thread)| thread.step);
    let (outcome, end) = runtime.conclude(stop);
    // A run that has met a limit is an error below, and may have any number of passes left.
    if outcome != Outcome::Stopped || *until == Some(end) {
        interpreter
            .release_due_passes(&mut runtime, end)
            .map_err(|fault| program.error(vec![fault]))?;
    }
    let mut trace = runtime.into_trace((outcome, end), device.clone(), *seed);
    trace.warm_up = *warm_up;
    match stop {
        Stop::Waves => Err(too_many_waves(&trace)),
        Stop::Interruptions => Err(Error::limit(format!(
            "{}: by {end}, the run has met the limit of {} context switches, preemptions and wake-ups of a policy; lengthen the slices, or shorten the run",
            program.source().name,
            grouped(INTERRUPTION_LIMIT)
        ))),
        _ if trace.outcome == Outcome::Stopped && until.is_none_or(|until| until > trace.end) => {
            Err(too_long(&trace, asleep))
        }
        _ => Ok(trace),
    }
}

impl Interpreter<'_> {
    #[inline(never)]
    fn run(&mut self, runtime: &mut Runtime<'_>) -> ControlFlow<Fault, Stop> {
        runtime.advance(
            #[inline(always)]
            |runtime, thread| {
                self.next_call(runtime, thread)
                    .map_or_else(ControlFlow::Break, ControlFlow::Continue)
            },
        )
    }

    #[inline(never)]
    fn run_as_chosen(&mut self, runtime: &mut Runtime<'_>) -> ControlFlow<Fault, Stop> {
        let mut instant = InstantState::default();
        loop {
            let moves = runtime.moves(&mut instant);
            if !moves.is_empty() {
                runtime.make_one_of(&moves, &mut instant, &mut |runtime, thread| {
                    self.call_as_chosen(runtime, thread)
                })?;
                continue;
            }
            let skipped = if runtime.gpus.may_skip_waves() { runtime.skip_waves() } else { Ok(()) };
            if let Err(stop) = skipped.and_then(|()| runtime.jump_to_next_instant(&mut instant)) {
                return ControlFlow::Continue(stop);
            }
        }
    }

    #[inline(never)]
    fn call_as_chosen(
        &mut self,
        runtime: &mut Runtime<'_>,
        thread: ThreadId,
    ) -> ControlFlow<Fault> {
        self.next_call(runtime, thread).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        runtime.clock.chooser.note_maker(runtime.host[thread].step.0);
        ControlFlow::Continue(())
    }
}

impl Runtime<'_> {
    /// Sizes the tables exactly, since growing by doubling would double the peak.
    fn reserve(&mut self, program: &Program) -> Result<(), Error> {
        let (commands, edges) = (program.size.commands as usize, program.size.edges as usize);
        let reserved = (self.clock.recorder.reserve(commands))
            .and(self.commands.reserve(commands))
            .and(self.dependencies.try_reserve_exact(edges));
        reserved.map_err(|_| {
            let commands = count(commands, "command");
            Error::limit(format!(
                "there is not enough memory for {commands}; each takes about 120 bytes"
            ))
        })
    }
}

fn too_many_waves(trace: &Trace) -> Error {
    let groups = |kernel: Kernel| kernel.demand.grid().map_or(0, |grid| grid.groups);
    let running = trace.commands().filter(|command| command.status() == Status::Started);
    let culprit = running.max_by_key(|command| command.kernels().map(groups).max());
    trace
        .program
        .too_many_waves(culprit.map_or(Place::NOWHERE, |c| trace.program[c.record().step].place))
}

fn too_long(trace: &Trace, asleep: Option<StepId>) -> Error {
    let running = trace.commands().find(|c| !c.status().is_done()).map(|c| c.record().step);
    let place = running.or(asleep).map_or(Place::NOWHERE, |step| trace.program[step].place);
    let fault = place.fault("the run would pass the limit of 100 days of virtual time");
    trace.program.error(vec![fault.help("shorten it, or use --until")]).with_kind(ErrorKind::Limit)
}
