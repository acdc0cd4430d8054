//! A run whose draws and ties are left open. It goes on a stretch at a time, and can be copied between them.

use std::ops::ControlFlow;
use std::sync::Arc;

use cmdsim_models::CommandId;
use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Chooser, Duration, Moment, Script, Span};

use super::interpreter::Interpreter;
use super::past::Past;
use super::{Settings, prepare};
use crate::input::{Error, Fault};
use crate::program::{Program, StepId, ThreadId};
use crate::runtime::host::OpenPass;
use crate::runtime::lifecycle::{Ending, Life};
use crate::runtime::moves::{InstantState, Move};
use crate::runtime::signature::{SignatureInputs, command};
use crate::runtime::{Runtime, Stop};
use crate::trace::Trace;

/// Its methods must be called while a stretch is being [followed](cmdsim_sim::symbolic::follow).
#[derive(Clone)]
pub(crate) struct OpenRun<'p> {
    settings: &'p Settings,
    runtime: Runtime<'static>,
    interpreter: Interpreter<'p>,
    instant: InstantState,
    past: Past,
    passes: Passes,
    longest_gap: Option<Duration>,
    /// How many steps the threads have taken.
    calls: u64,
}

/// Where a stretch has ended.
pub(crate) enum Reached {
    /// At a new instant or at a tie, where other runs may have got to as well.
    Junction,
    /// With this makespan.
    End(Span),
    Deadlock,
    /// At the time limit.
    CutOff,
}

/// A pass of a timed loop that is done, or that the time limit has cut off after its deadline.
pub(crate) struct DonePass {
    pub step: StepId,
    pub response: Span,
    pub is_finished: bool,
    pub missed: bool,
}

#[derive(Clone, Default)]
struct Passes {
    /// How many have begun.
    begun: u32,
    open: Vec<WatchedPass>,
}

#[derive(Clone)]
struct WatchedPass {
    pass: OpenPass,
    thread: ThreadId,
    /// Those that have not ended.
    commands: Vec<CommandId>,
    has_failed: bool,
}

impl Passes {
    /// A thread's new commands belong to the passes that it is in.
    fn take_in(&mut self, runtime: &Runtime<'_>, thread: ThreadId, past: &mut Past) {
        let new = past.take_in(runtime);
        for &pass in &runtime.host[thread].passes {
            if pass.id.0 >= self.begun {
                self.begun = pass.id.0 + 1;
                self.open.push(WatchedPass {
                    pass,
                    thread,
                    commands: Vec::new(),
                    has_failed: false,
                });
            }
            self.open
                .iter_mut()
                .filter(|own| own.pass.id == pass.id)
                .for_each(|own| own.commands.extend(new.clone()));
        }
    }

    fn take_done(&mut self, runtime: &Runtime<'_>) -> impl Iterator<Item = WatchedPass> {
        self.open.extract_if(.., |own| {
            own.commands.retain(|&id| {
                let Life::Ended(_, ending) = runtime.commands[id].life else { return true };
                own.has_failed |= ending != Ending::Finished;
                false
            });
            own.commands.is_empty()
                && runtime.host[own.thread].passes.iter().all(|pass| pass.id != own.pass.id)
        })
    }
}

impl WatchedPass {
    /// `None` in the warm-up, and for one that is cut off in time.
    fn judge(&self, end: Moment, is_finished: bool, warm_up: Duration) -> Option<DonePass> {
        let OpenPass { step, release, own_deadline, .. } = self.pass;
        let is_late = |deadline| {
            self.has_failed || if is_finished { end > deadline } else { end >= deadline }
        };
        let missed = own_deadline.is_some_and(is_late);
        let counts = (is_finished || missed) && release.elapsed() >= warm_up.into();
        counts.then(|| DonePass { step, response: end.since(release), is_finished, missed })
    }
}

impl<'p> OpenRun<'p> {
    /// With `draws`, only the ties are open.
    pub fn new(
        program: &'p Arc<Program>,
        settings: &'p Settings,
        draws: Option<Arc<Script>>,
    ) -> Result<Self, Error> {
        let runtime = prepare(program, settings, Chooser::exploring(settings.seed, draws))?;
        Ok(Self {
            settings,
            longest_gap: runtime.plan.longest_gap(),
            runtime,
            interpreter: Interpreter::new(program, settings.level, &settings.device.spec),
            instant: InstantState::default(),
            past: Past::new(program),
            passes: Passes::default(),
            calls: 0,
        })
    }

    /// Runs the next stretch, and adds the passes that it ends to `done`.
    pub fn go_on(&mut self, done: &mut Vec<DonePass>) -> Result<Reached, Fault> {
        let Self { settings, runtime, interpreter, instant, past, passes, calls, .. } = self;
        let mut has_moved = false;
        while let moves @ [_, ..] = &runtime.moves(instant)[..] {
            if std::mem::replace(&mut has_moved, true) && moves.len() > 1 {
                return Ok(Reached::Junction);
            }
            let made = runtime.make_one_of(moves, instant, &mut |runtime, thread| {
                *calls += 1;
                passes.take_in(runtime, thread, past);
                interpreter.call_as_chosen(runtime, thread)
            });
            match made {
                ControlFlow::Break(fault) => return Err(fault),
                ControlFlow::Continue(Move::Turn(thread)) => passes.take_in(runtime, thread, past),
                ControlFlow::Continue(_) => {}
            }
            done.extend(
                passes
                    .take_done(runtime)
                    .filter_map(|own| own.judge(runtime.now(), true, settings.warm_up)),
            );
        }
        if runtime.host_end().is_some() {
            return Ok(Reached::End(runtime.now().elapsed()));
        }
        Ok(match runtime.jump_to_next_instant(instant) {
            Ok(()) => Reached::Junction,
            Err(Stop::Quiet) => Reached::Deadlock,
            Err(_) => {
                done.extend(passes.open.iter().filter_map(|own| {
                    own.judge(runtime.clock.horizon.into(), false, settings.warm_up)
                }));
                Reached::CutOff
            }
        })
    }

    /// It never falls, and runs that can be merged mostly have the same.
    pub fn progress(&self) -> u64 {
        self.calls + (self.past.names.len() + self.commands_ended()) as u64
    }

    pub fn commands_ended(&self) -> usize {
        self.past.names.len()
            - self.runtime.queues.iter().map(|queue| queue.unfinished as usize).sum::<usize>()
    }

    /// It also drops what no longer matters.
    pub fn signature(&mut self) -> Signature {
        self.past.digest_order(&self.runtime);
        self.past.forget(&self.runtime, self.longest_gap.unwrap_or_default());
        let mut signature = Signature::new(self.runtime.now(), self.past.names.as_slice().into());
        signature.leave_out_if(self.longest_gap.is_none());
        signature.add(self.past.digest);
        let inputs = SignatureInputs {
            commands: &self.past.present,
            users: &self.past.users,
            longest_gap: self.longest_gap.unwrap_or_default(),
            body: &|body, signature| self.interpreter.describe_body(body, signature),
        };
        self.runtime.describe(&inputs, &mut signature);
        self.interpreter.describe(&mut signature);
        self.instant.describe(&mut signature);
        signature.set(
            &self.passes.open,
            |signature, WatchedPass { pass, commands, has_failed, .. }| {
                signature.add((pass.step, pass.index, has_failed));
                signature.time(pass.release);
                signature.maybe(pass.own_deadline);
                signature.set(commands.iter().copied(), command);
            },
        );
        signature
    }

    /// For a run that can go no further. The trace's times are in the right order, but no more.
    pub fn into_trace(mut self, reached: &Reached) -> Trace {
        // A deadlock is left undiagnosed, as if the run were only cut off.
        let ending = self.runtime.conclude(if matches!(reached, Reached::CutOff) {
            Stop::Horizon
        } else {
            Stop::Abandoned
        });
        self.runtime.into_trace(ending, self.settings.device.clone(), self.settings.seed)
    }
}
