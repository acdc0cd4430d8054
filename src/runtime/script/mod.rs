//! Runs a program: each thread's steps become the runtime's calls, one at a time.

mod cursor;
mod interpreter;
mod names;

use std::ops::ControlFlow;
use std::sync::Arc;

use cmdsim_models::spec::PolicyName;
use cmdsim_models::{Demand, INTERRUPTION_LIMIT, Kernel};
use cmdsim_sim::{Choice, Chooser, Duration, Time};

use super::hints::PolicyHints;
use super::host::ThreadStatus;
use super::{Observer, Runtime, Stop};
use crate::device::Device;
use crate::input::{Error, ErrorKind, Place, count};
use crate::plan::Plan;
use crate::program::{Program, StepId};
use crate::trace::{Level, Outcome, Status, Trace};
use interpreter::Interpreter;

/// All that decides a run, beside the program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub device: Device,
    pub seed: u64,
    pub until: Option<Time>,
    pub warm_up: Duration,
    pub level: Level,
    /// Draws and orders of ties to replay. The trace then has all that the run chose.
    pub choices: Option<Vec<Choice>>,
}

pub(crate) fn simulate(
    program: &Arc<Program>,
    settings: &Settings,
    observer: Option<Observer<'_>>,
) -> Result<Trace, Error> {
    let Settings { device, seed, until, warm_up, level, choices } = settings;
    program.check_against(&device.spec)?;
    if let (Some(step), None) = (program.endless_loop(), until) {
        let fault = program[step].place.fault(
            "this background loop would never end, since no other thread is there to end it",
        );
        return Err(program.error(vec![
            fault.help("add a thread without one, give it `times` instead, or use --until"),
        ]));
    }
    let chooser =
        choices.clone().map_or(Chooser::new(*seed), |choices| Chooser::replaying(*seed, choices));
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
        runtime.hints.iter_mut().for_each(|hints| hints.learn_from(&trial));
    }
    observer.into_iter().for_each(|observer| runtime.observe(observer));
    match until {
        Some(until) => runtime.stop_at(*until),
        // A run that is cut off may need far less.
        None => runtime.reserve(program)?,
    }

    let mut interpreter = Interpreter::new(program, *level, &device.spec);
    let stop = runtime.advance(
        #[inline(always)]
        |runtime, thread| match interpreter.next_call(runtime, thread) {
            Ok(()) => ControlFlow::Continue(()),
            Err(fault) => ControlFlow::Break(fault),
        },
    );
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
            count(INTERRUPTION_LIMIT, "")
        ))),
        _ if trace.outcome == Outcome::Stopped && until.is_none_or(|until| until > trace.end) => {
            Err(too_long(&trace, asleep))
        }
        _ => Ok(trace),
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
    let groups =
        |kernel: Kernel| if let Demand::Groups(grid) = kernel.demand { grid.groups } else { 0 };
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
