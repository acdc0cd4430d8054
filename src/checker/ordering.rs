//! Nothing goes before its prerequisites, which are those that the scenario names.

use cmdsim_sim::Time;
use foldhash::HashMap;

use super::prerequisites::Prerequisites;
use super::{Checker, Invariant};
use crate::program::op::Op;
use crate::program::{Cursor, Instance, StepId, Tally, ThreadId};
use crate::scenario::Scenario;
use crate::trace::Event;
use crate::trace::tables::{State, UserId, Why};

/// A second walk through the program, which knows only what the trace says of each name.
struct Replay<'a> {
    scenario: &'a Scenario,
    tally: Tally,
    events: HashMap<Instance, Event>,
    runs: HashMap<StepId, u32>,
    bodies: HashMap<Instance, Cursor>,
}

impl Checker<'_> {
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
}

fn next_run(counts: &mut HashMap<StepId, u32>, step: StepId) -> Instance {
    let count = counts.entry(step).or_default();
    *count += 1;
    Instance { step, ordinal: *count - 1 }
}
