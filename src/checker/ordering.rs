//! The order of stages, of prerequisites, and of failures along them.

use cmdsim_models::{Demand, Share};
use cmdsim_sim::Time;
use foldhash::HashMap;

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::program::op::Op;
use crate::program::{Cursor, Injected, Instance, StepId, Tally, ThreadId};
use crate::scenario::Scenario;
use crate::trace::tables::{State, UserId, Why};
use crate::trace::{Command, Event, Status};

/// A second walk through the program, which knows only what the trace says of each name.
struct Replay<'a> {
    scenario: &'a Scenario,
    tally: Tally,
    events: HashMap<Instance, Event>,
    runs: HashMap<StepId, u32>,
    bodies: HashMap<Instance, Cursor>,
}

impl Checker<'_> {
    pub(super) fn stages(&mut self) {
        for command in self.trace.commands() {
            let times =
                [command.flushed(), command.started(), command.finished(), command.completed()];
            let in_order =
                std::iter::once(command.queued()).chain(times.into_iter().flatten()).is_sorted();
            self.expect_of(command, in_order, Invariant::Stages, "has its stages out of order");
            let agrees = match (command.status(), times.map(|time| time.is_some())) {
                (Status::Queued, stages) => stages == [false; 4],
                (Status::Flushed, stages) => stages == [true, false, false, false],
                (Status::Started, stages) => stages == [true, true, false, false],
                (Status::Finished | Status::Reset, [flushed, started, ended, _]) => {
                    flushed && started && ended
                }
                (Status::Failed(_), [flushed, started, ended, _]) => ended && (flushed || !started),
            };
            self.expect_of(command, agrees, Invariant::Stages, "has times that its status denies");
            let Some(duration) = command.duration() else { continue };
            let is_rigid = command.bytes().is_none()
                && command.kernels().count() <= 1
                && command.kernels().all(|kernel| matches!(kernel.demand, Demand::Share(_)));
            let is_right = match command.status() {
                Status::Reset => Some(duration) == self.spec.watchdog,
                _ if is_rigid
                    || command.bytes().is_some() && self.spec.link.duplex == Share::ALL =>
                {
                    duration == command.solo_time()
                }
                // A transfer's time is rounded each time the link changes speed.
                _ => duration.as_ns() + 2 >= command.solo_time().as_ns(),
            };
            self.expect_of(command, is_right, Invariant::Stages, "did not run for its time");
        }
    }

    /// The trace's wait lists are the scenario's, and no thread ran on past a wait too early.
    pub(super) fn wait_lists(&mut self, scenario: &Scenario) {
        let (trace, program) = (self.trace, &scenario.program);
        // Which pass a computed name means can depend on how threads interleave.
        if !program.step_ids.is_empty()
            && (program.threads.len() > 1 || !trace.callbacks.is_empty())
        {
            return;
        }
        let users = (0..trace.users.len() as u32).map(|id| UserId(id).into());
        let events = trace.commands().map(|command| command.event()).chain(users);
        let mut replay = Replay {
            scenario,
            tally: Tally::new(program, trace.seed),
            events: events.map(|event| (trace.instance(event), event)).collect(),
            runs: HashMap::default(),
            bodies: HashMap::default(),
        };
        for thread in 0..program.threads.len() as u32 {
            self.walk(&mut replay, Cursor::new(program, ThreadId(thread)));
        }
        let mut counts = HashMap::default();
        let registrations: Vec<_> =
            trace.callbacks.iter().map(|callback| next_run(&mut counts, callback.step)).collect();
        for firing in &trace.firings {
            if let Some(body) = replay.bodies.remove(&registrations[firing.callback.0 as usize]) {
                self.walk(&mut replay, body);
            }
        }
    }

    fn walk(&mut self, replay: &mut Replay<'_>, mut cursor: Cursor) {
        let (trace, program) = (self.trace, &replay.scenario.program);
        let (mut details, mut waited_until) = (program.details.clone(), Time::ZERO);
        while let Ok(Some((step, op))) = cursor.next(program, &mut replay.tally, &mut details) {
            let instance = next_run(&mut replay.runs, step);
            let named: Option<Vec<Event>> =
                cursor.named.iter().map(|name| replay.events.get(name).copied()).collect();
            // The run stopped before it got here.
            let Some(named) = named else { return };
            match op {
                Op::Enqueue(_) => {
                    let Some(command) =
                        replay.events.get(&instance).and_then(|&e| trace.command_of(e))
                    else {
                        return;
                    };
                    self.expect_of(
                        command,
                        command.wait_list().eq(named),
                        Invariant::WaitLists,
                        "has the wrong wait list",
                    );
                    let is_late_enough = command.queued() >= waited_until;
                    self.expect_of(
                        command,
                        is_late_enough,
                        Invariant::WaitLists,
                        "was enqueued before a wait could end",
                    );
                }
                Op::Wait { timeout: None, .. } | Op::Poll { .. } => {
                    let ends = named.iter().map(|&event| trace.end_of(event).unwrap_or(Time::MAX));
                    waited_until = ends.fold(waited_until, Time::max);
                }
                Op::Callback { .. } => {
                    _ = replay.bodies.insert(instance, cursor.fork(program, &replay.tally, step))
                }
                _ => {}
            }
        }
    }

    pub(super) fn order(&mut self, prerequisites: &Prerequisites) {
        let trace = self.trace;
        for command in trace.commands().filter(|command| command.record().state != State::Refused) {
            let Some(went) = command.started().or(command.finished()) else { continue };
            for &(event, why) in prerequisites.get(command.id()) {
                let overlap = command.detail().replay().overlap.filter(|_| why != Why::Listed);
                let is_after = match (overlap, trace.command_of(event)) {
                    (Some(_), Some(earlier)) => {
                        earlier.started().or(earlier.finished()).is_some_and(|start| start <= went)
                    }
                    _ => trace.end_of(event).is_some_and(|end| end <= went),
                };
                let invariant =
                    if why == Why::Listed { Invariant::WaitLists } else { Invariant::QueueOrder };
                self.expect(is_after, invariant, || {
                    format!(
                        "{} went at {went}, before {} ended ({why:?})",
                        command.name(),
                        trace.name_of(event)
                    )
                });
            }
        }
    }

    pub(super) fn failures(&mut self, prerequisites: &Prerequisites) {
        let trace = self.trace;
        let failed = trace
            .commands()
            .filter(|c| c.status().opencl_code() < 0 && c.record().state != State::Refused);
        let lost = failed
            .filter_map(|command| command.finished())
            .min()
            .filter(|_| self.spec.driver.loses_context);
        for command in trace.commands() {
            // The enqueue took effect somewhere within its call, so a failure meanwhile may go either way.
            let (called, returned) = (command.queued(), command.record().returned.or_never());
            let (mut must, mut may) =
                (lost.is_some_and(|at| at < called), lost.is_some_and(|at| at <= returned));
            for &(event, why) in prerequisites.get(command.id()) {
                match (trace.status(event), why, trace.end_of(event)) {
                    (Status::Failed(_) | Status::Reset, Why::Listed, _) => {
                        (must, may) = (true, true)
                    }
                    (Status::Failed(_), _, Some(end)) => {
                        (must, may) = (must || end > returned, may || end >= called)
                    }
                    _ => {}
                }
            }
            if command.started().is_some() {
                self.expect_of(
                    command,
                    !must,
                    Invariant::Failures,
                    "ran although a prerequisite failed",
                );
                self.own_failure(command);
            } else if let Status::Failed(code) = command.status() {
                self.expect_of(
                    command,
                    may,
                    Invariant::Failures,
                    "failed although no prerequisite did",
                );
                let origin =
                    command.failure_origin().map(|origin| trace.status(origin).opencl_code());
                let inherits =
                    self.spec.driver.inherits_error && command.record().state != State::Refused;
                let is_right = origin.is_some_and(|origin| {
                    origin < 0 && code == if inherits { origin } else { -14 }
                });
                self.expect_of(
                    command,
                    is_right,
                    Invariant::Failures,
                    "has the wrong code or origin",
                );
            }
        }
    }

    fn own_failure(&mut self, command: Command<'_>) {
        let expected = match self.trace.program.faults.get(&self.trace.instance(command.event())) {
            _ if command.finished().is_none() => Status::Started,
            Some(Injected::Hang) => Status::Reset,
            Some(&Injected::Error(code)) => Status::Failed(code),
            None => Status::Finished,
        };
        self.expect_of(
            command,
            command.status() == expected,
            Invariant::Failures,
            "did not end as the scenario asks",
        );
    }

    pub(super) fn ticks(&mut self) {
        let counter = self.spec.counter;
        let elapsed = |time: Time| {
            u128::from(time.elapsed().as_ps()) * u128::from(counter.frequency) / 10u128.pow(12)
        };
        let shown =
            |time: Time| (elapsed(time) + u128::from(counter.start)) & ((1 << counter.bits) - 1);
        for command in self.trace.commands() {
            let expected = command.started().zip(command.finished());
            let expected = expected.map(|(start, end)| {
                [shown(start), shown(end), elapsed(end).wrapping_sub(elapsed(start))]
            });
            let reported =
                expected.filter(|[.., span]| span >> 127 == 0).and_then(|_| command.ticks());
            let reported =
                reported.map(|ticks| [ticks.start, ticks.end, ticks.duration].map(u128::from));
            self.expect_of(
                command,
                reported == expected,
                Invariant::Ticks,
                "has ticks that disagree with its times",
            );
        }
    }
}

fn next_run(counts: &mut HashMap<StepId, u32>, step: StepId) -> Instance {
    let count = counts.entry(step).or_default();
    *count += 1;
    Instance { step, ordinal: *count - 1 }
}
