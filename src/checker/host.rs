//! Each host thread against its script: the commands that it made, and when each call began and returned.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cmdsim_models::QueueId;
use cmdsim_models::spec::Flush;
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::{Checker, Invariant};
use crate::program::{Instance, Program, Step, StepId, ThreadId};
use crate::reference::unroll::{HostCall, Purpose, Request, ThreadScript, Unroller};
use crate::trace::{Command, Event, Owner, State, UserId};

/// What the script says of a thread's clock. It is one instant, unless other threads or the driver have a say.
#[derive(Clone, Copy, Debug, Default)]
struct TimeBounds {
    earliest: Time,
    latest: Time,
}

impl TimeBounds {
    fn at(time: Time) -> Self {
        Self { earliest: time, latest: time }
    }

    fn after(self, span: Duration) -> Self {
        Self { earliest: self.earliest + span, latest: self.latest + span }
    }

    fn max(self, other: Self) -> Self {
        Self { earliest: self.earliest.max(other.earliest), latest: self.latest.max(other.latest) }
    }

    fn or_later_if(self, is_open: bool) -> Self {
        Self { latest: if is_open { Time::MAX } else { self.latest }, ..self }
    }
}

/// What one thread has put in one queue.
#[derive(Default)]
struct Sent {
    last_end: Option<Time>,
    /// The latest ends, as many as the backlog holds.
    backlog: BinaryHeap<Reverse<Time>>,
}

/// A walk through every script, which takes from the trace only when commands ended.
struct Walk<'w, 'a> {
    checker: &'w mut Checker<'a>,
    program: &'a Program,
    unroller: Unroller<'a>,
    events: HashMap<Instance, Event>,
    bodies: HashMap<Instance, ThreadScript<'a>>,
    requests: Vec<Option<Request>>,
    /// Whether a queue may hold commands of other scripts, or markers of the timers.
    queues_are_shared: bool,
    /// Whether what a call names depends on how the threads interleave.
    names_may_differ: bool,
    /// Whether a wait may last for as long as the driver keeps its command with the host.
    may_park: bool,
    clock: TimeBounds,
    sent: HashMap<QueueId, Sent>,
    /// The last pass of each timed loop, since the trace alone tells how many a background loop has.
    passes: HashMap<StepId, u32>,
    /// The next release of each timed loop.
    releases: HashMap<StepId, TimeBounds>,
}

impl<'a> Checker<'a> {
    /// Checks the threads, and returns what the scenario asks of each command, if it asks for them all.
    pub(super) fn requests(&mut self, program: &'a Program) -> Option<Vec<Request>> {
        let trace = self.trace;
        let users = (0..trace.users.len() as u32).map(|id| UserId(id).into());
        let events = trace.commands().map(|command| command.event()).chain(users);
        let is_concurrent = program.threads.len() > 1 || !trace.callbacks.is_empty();
        let has_children = program.queues.iter().any(|queue| queue.parent.is_some());
        let mut walk = Walk {
            program,
            unroller: Unroller::new(program, self.spec, self.seed).with_draws(self.script.clone()),
            events: events.map(|event| (trace.instance(event), event)).collect(),
            bodies: HashMap::default(),
            requests: vec![None; trace.commands().len()],
            queues_are_shared: is_concurrent || trace.timers.is_some(),
            names_may_differ: is_concurrent && (has_children || !program.steps_by_name.is_empty()),
            may_park: self.spec.driver.parks_commands,
            clock: TimeBounds::default(),
            sent: HashMap::default(),
            releases: HashMap::default(),
            passes: trace.passes.iter().map(|pass| (pass.step, pass.index)).collect(),
            checker: self,
        };
        for thread in (0..program.threads.len() as u32).map(ThreadId) {
            walk.clock = TimeBounds::default();
            if walk.script(ThreadScript::of(program, thread)).is_some() {
                let name = || format!("the end of {}", program.thread_name(thread));
                walk.arrive(trace.threads[thread.index()].end, name);
            }
        }
        walk.callbacks();
        let requests = trace.commands().zip(walk.requests).map(|(command, request)| {
            let is_timer =
                matches!(program.steps[command.record().step.index()], Step::Timer { .. });
            let request = request.or_else(|| is_timer.then(|| Request::marker(command.queue_id())));
            self.expect_of(
                command,
                request.is_some(),
                Invariant::Stages,
                "is in no thread's steps",
            );
            request
        });
        requests.collect()
    }
}

impl<'a> Walk<'_, 'a> {
    fn callbacks(&mut self) -> Option<()> {
        let (trace, mut runs) = (self.checker.trace, HashMap::<StepId, u32>::default());
        let registrations = trace.callbacks.iter().map(|callback| {
            let ordinal = *runs.entry(callback.step).and_modify(|runs| *runs += 1).or_default();
            Instance { step: callback.step, ordinal }
        });
        let registrations: Vec<Instance> = registrations.collect();
        self.clock = TimeBounds::default();
        for firing in &trace.firings {
            self.clock = self.clock.max(TimeBounds::at(firing.at));
            let body = self.bodies.remove(&registrations[firing.callback.0 as usize])?;
            self.script(body)?;
        }
        Some(())
    }

    /// `None` if the run did not get to its end.
    fn script(&mut self, mut script: ThreadScript<'a>) -> Option<()> {
        self.sent.clear();
        while let Some(call) = self
            .unroller
            .next(&mut script, |pass| {
                self.passes.get(&pass.step).is_none_or(|&last| pass.ordinal > last)
            })
            .ok()?
        {
            self.call(call)?;
        }
        Some(())
    }

    /// Holds something that the thread did against its clock, which is exact from then on.
    fn arrive(&mut self, time: Option<Time>, what: impl Fn() -> String) -> Option<()> {
        let TimeBounds { earliest, latest } = self.clock;
        let Some(time) = time else {
            self.checker.expect(latest > self.checker.horizon(), Invariant::HostTime, || {
                format!("{} never came, though nothing held the thread past {latest:?}", what())
            });
            return None;
        };
        self.checker.expect((earliest..=latest).contains(&time), Invariant::HostTime, || {
            let (relation, due) =
                if time < earliest { ("before", earliest) } else { ("after", latest) };
            format!(
                "{} is at {time:?}, {relation} the {due:?} that the thread's steps give",
                what()
            )
        });
        self.clock = TimeBounds::at(time);
        Some(())
    }

    fn spend(&mut self, cost: Duration) {
        self.clock = self.clock.after(cost.scaled(self.program.call_scale.unwrap_or(1.0)));
    }

    fn call(&mut self, HostCall { instance, names, purpose }: HostCall<'a>) -> Option<()> {
        let (trace, calls) = (self.checker.trace, self.checker.spec.calls);
        let mut events = Vec::new();
        self.clock = self.clock.or_later_if(self.names_may_differ);
        for name in names.iter().filter(|_| !self.names_may_differ) {
            events.push(*self.events.get(name)?);
            self.clock = self.clock.max(self.creation(*self.events.get(name)?));
        }
        let made = self.events.get(&instance).copied();
        let name =
            || self.program.instance_name(instance).unwrap_or_else(|| "a command".to_owned());
        match purpose {
            Purpose::Enqueue(request) => {
                if made
                    .and_then(Event::command)
                    .is_none_or(|id| trace.record(id).state != State::Refused)
                {
                    self.unroller.note_enqueue(instance, request.queue);
                }
                let title = name();
                self.enqueue(
                    made.and_then(|event| trace.command_of(event)),
                    request,
                    events,
                    &title,
                )?;
            }
            Purpose::Work(time) => self.clock = self.clock.after(time),
            Purpose::UserEvent => {
                let title = name();
                let created = made.map(|event| self.creation(event).earliest);
                self.arrive(created, || format!("the creation of {title}"))?;
            }
            Purpose::Signal(_) => {
                self.spend(calls.signal);
                if let Some(&event) = events.first() {
                    self.arrive(trace.end_of(event), || {
                        format!("the signal of {}", trace.name_of(event))
                    })?;
                }
                self.clock = self.clock.or_later_if(self.may_park);
            }
            Purpose::Flush(_, replay) => self.spend(replay.call_time.unwrap_or(calls.flush)),
            Purpose::Finish(queue, replay) => {
                self.spend(replay.call_time.unwrap_or(calls.sync));
                self.finish(queue, instance.step, &events, replay.latency);
            }
            Purpose::Wait(timeout, replay) => {
                let called = self.clock;
                self.spend(replay.call_time.unwrap_or(calls.sync));
                let gives_up = timeout.map(|timeout| self.clock.max(called.after(timeout)));
                self.wait(&events, None, replay.latency);
                if let Some(gives_up) = gives_up {
                    self.time_out(gives_up, &events);
                }
            }
            Purpose::Poll(every) => {
                self.wait(&events, None, Some(Duration::ZERO));
                self.clock.latest = self.clock.latest + every;
                // A poll does not flush, so its command may get no further.
                self.clock = self.clock.or_later_if(trace.flush_policy() != Flush::Eager);
            }
            Purpose::Callback(_, body) => _ = self.bodies.insert(instance, body),
            Purpose::Timer(..) => self.clock = self.clock.or_later_if(true),
            Purpose::BeginPass { offset, period, jitter, .. } => {
                let next = self.releases.entry(instance.step).or_default();
                *next = offset.map_or(*next, |offset| self.clock.after(offset));
                let release = if offset.or(period).is_some() { *next } else { self.clock };
                self.clock = self.clock.max(release.after(jitter));
                *next = next.after(period.unwrap_or_default());
            }
            Purpose::EndPass => {}
        }
        Some(())
    }

    /// A command comes to exist somewhere within its call.
    fn creation(&self, event: Event) -> TimeBounds {
        let trace = self.checker.trace;
        match event.owner() {
            Owner::User(user) => TimeBounds::at(trace[user].created),
            Owner::Command(id) => {
                let record = trace.at(id).record();
                let latest = record.returned.or_never().min(record.flushed.or_never());
                TimeBounds { earliest: record.queued, latest }
            }
        }
    }

    /// Until these events have ended, and the commands whose last end is `also`.
    fn wait(&mut self, events: &[Event], also: Option<Time>, latency: Option<Duration>) {
        let end = |event: Event| self.checker.trace.end_of(event).unwrap_or(Time::MAX);
        let ends = events.iter().map(|&event| (end(event), event.command().is_none()));
        let Some((end, is_user)) = ends.chain(also.map(|end| (end, false))).max() else { return };
        let wake = if is_user { Duration::ZERO } else { self.checker.spec.latency.wake };
        let returns = match self.may_park {
            true => TimeBounds::at(end).or_later_if(true),
            false => TimeBounds::at(end + latency.unwrap_or(wake)),
        };
        self.clock = self.clock.max(returns);
    }

    fn finish(
        &mut self,
        queue: Option<QueueId>,
        step: StepId,
        events: &[Event],
        latency: Option<Duration>,
    ) {
        let last_end = match queue {
            Some(queue) => self.sent.get(&queue).and_then(|sent| sent.last_end),
            None => {
                let program = &self.checker.trace.program;
                let is_own = |queue: QueueId| {
                    program
                        .gpu_of_thread(program[step].thread)
                        .is_none_or(|gpu| program[queue].gpu == gpu)
                };
                self.sent
                    .iter()
                    .filter(|(queue, _)| is_own(**queue))
                    .filter_map(|(_, sent)| sent.last_end)
                    .max()
            }
        };
        let latency = if self.queues_are_shared { Some(Duration::ZERO) } else { latency };
        self.wait(events, last_end, latency);
        self.clock = self.clock.or_later_if(self.queues_are_shared);
    }

    /// The clock stands at the wait's return had it no timeout.
    fn time_out(&mut self, gives_up: TimeBounds, events: &[Event]) {
        let (trace, done) = (self.checker.trace, self.clock);
        let ends = events.iter().map(|&event| trace.end_of(event).unwrap_or(Time::MAX));
        let end = ends.max().unwrap_or_default();
        // Under a window the time limit starts only once the commands have been flushed.
        let is_late = self.may_park || matches!(trace.flush_policy(), Flush::Window(_));
        if end > gives_up.latest && !is_late {
            self.clock = gives_up;
        } else if end >= gives_up.earliest {
            self.clock = TimeBounds { earliest: gives_up.earliest, ..done.max(gives_up) };
        }
    }

    fn enqueue(
        &mut self,
        command: Option<Command<'_>>,
        request: Request,
        mut list: Vec<Event>,
        name: &str,
    ) -> Option<()> {
        let (trace, spec) = (self.checker.trace, self.checker.spec);
        if let Some(command) = command {
            self.arrive(Some(command.queued()), || format!("the call of {}", command.name()));
            if self.names_may_differ {
                list = command.wait_list().collect();
            }
            let is_listed = command.wait_list().eq(list.iter().copied());
            self.checker.expect_of(
                command,
                is_listed,
                Invariant::WaitLists,
                "has the wrong wait list",
            );
            self.requests[command.id().index()] = Some(request.clone());
        }
        let commands: Vec<Event> = list.iter().copied().filter(|e| e.command().is_some()).collect();
        if spec.driver.waits_on_host && (request.is_marker() || self.may_park) {
            self.clock = self.clock.or_later_if(true);
        } else if spec.driver.waits_on_host {
            self.wait(&commands, None, None);
        }
        let backlog = spec.backlog.filter(|_| !matches!(trace.flush_policy(), Flush::Window(_)));
        let sent = self.sent.entry(request.queue).or_default();
        if backlog == Some(sent.backlog.len() as u32) && !request.has_no_call() {
            let room = sent.backlog.peek().map(|end| end.0).unwrap_or_default();
            self.clock = self.clock.max(TimeBounds::at(room));
        }
        self.clock = self.clock.or_later_if(backlog.is_some() && self.queues_are_shared);
        let [before, after] = request.call_times(spec, commands.len(), list.len() - commands.len());
        self.spend(before);
        let Some(command) = command else {
            return self.arrive(None, || format!("the enqueue of {name}"));
        };
        self.spend(after);
        if command.record().state != State::Refused {
            let (sent, end) =
                (self.sent.entry(request.queue).or_default(), command.record().finished);
            sent.last_end = sent.last_end.max(Some(end.or_never()));
            sent.backlog.push(Reverse(end.or_never()));
            if sent.backlog.len() > backlog.unwrap_or(0) as usize {
                sent.backlog.pop();
            }
        }
        if request.blocks(spec) {
            self.wait(&[command.event()], None, None);
        } else if let Some((_, Some(rest))) = request.staging(spec) {
            let start = command.started().or(command.finished()).unwrap_or(Time::MAX);
            self.clock =
                self.clock.max(TimeBounds::at(start)).after(rest).or_later_if(self.may_park);
        }
        let returned = command.record().returned.get();
        self.arrive(returned, || format!("the return from the call of {}", command.name()))
    }
}
