//! Host calls: each becomes a few actions, any of which may take time or block.

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

use super::Runtime;
use super::thread::{Action, Phase, Thread};
use super::wait::{Target, WaitPlan};
use crate::program::op::{Cost, Op};
use crate::program::{Instance, StepId, ThreadId};
use crate::trace::tables::Owner;
use crate::trace::tables::{Activity, Blocked, Flusher, Order, Signal, UserId, UserRecord};
use crate::trace::{Event, Status};

impl Runtime<'_> {
    /// Starts a call that names events by the steps that made them.
    #[inline]
    pub fn call_by_name(&mut self, id: ThreadId, step: StepId, op: Op, names: &[Instance]) {
        let thread = &mut self.threads[id.index()];
        thread.step = step;
        thread.events.clear();
        for (position, &name) in names.iter().enumerate() {
            let Some(event) = self.instances.get(name) else {
                thread.missing.extend(names[position..].iter().rev());
                return thread.actions.push(Action::Handover(op));
            };
            thread.events.push(event);
        }
        self.begin(id, op);
    }

    /// Starts a call. The thread must have finished its last one.
    pub fn call(&mut self, id: ThreadId, step: StepId, op: Op, events: &[Event]) {
        let thread = &mut self.threads[id.index()];
        thread.step = step;
        events.clone_into(&mut thread.events);
        self.begin(id, op);
    }

    /// The event that a thread's latest call made.
    pub fn made_by(&self, id: ThreadId) -> Option<Event> {
        self.threads[id.index()].made
    }

    fn begin(&mut self, id: ThreadId, op: Op) {
        let now = self.now();
        self.threads[id.index()].called = now;
        if let Some(detailed) = &mut self.trace.detailed {
            let Thread { events, step, .. } = &self.threads[id.index()];
            detailed
                .order
                .extend(events.iter().map(|&event| (id, *step, Order::SawCreated(event))));
        }
        let calls = &self.trace.spec().calls;
        let waiting = |target, call, cost: Cost| WaitPlan {
            cost: cost.call_time.unwrap_or(calls.sync),
            latency: cost.latency,
            ..WaitPlan::new(target, call)
        };
        match op {
            Op::Enqueue(command) => {
                self.look(id);
                self.plan_enqueue(id, command);
            }
            Op::Work(time) => {
                let end = now + time.scaled(self.trace.program.work_scale.unwrap_or(1.0));
                self.add_span(id, now, end, Activity::Work, None);
                return self.sleep_until(id, end);
            }
            Op::Release(release) => return self.release_pass(id, release),
            Op::EndPass => return self.end_pass(id),
            Op::UserEvent => self.create_user_event(id),
            Op::Signal { error } => {
                self.plan(id, [Action::Spend(calls.signal), Action::Signal(error)])
            }
            Op::Flush { queue, cost } => {
                self.plan(id, [Action::Spend(cost.call_time.unwrap_or(calls.flush))]);
                for queue in self.queues_of(queue) {
                    self.flush(queue, Some(Flusher::Thread(id)));
                }
            }
            Op::Finish { queue, cost } => {
                self.plan(
                    id,
                    [Action::Begin(waiting(Target::Queues(queue), Blocked::Finish, cost))],
                );
            }
            Op::Wait { timeout, cost } => {
                let plan = WaitPlan { timeout, ..waiting(Target::Named, Blocked::Wait, cost) };
                self.plan(id, [Action::Begin(plan)]);
            }
            Op::Poll { every } => {
                let plan =
                    WaitPlan { every: Some(every), ..WaitPlan::new(Target::Named, Blocked::Poll) };
                self.plan(id, [Action::Begin(plan)]);
            }
            Op::Callback { on } => {
                self.look(id);
                let thread = &self.threads[id.index()];
                self.register_callback(id, thread.step, thread.events[0], on);
            }
            Op::Timer { category, queue } => self.close_timer(id, category, queue),
        }
        self.look(id);
        self.settle();
    }

    /// Puts actions ahead of the thread's others, to run in the order given.
    #[inline]
    pub(super) fn plan<const N: usize>(&mut self, id: ThreadId, actions: [Action; N]) {
        self.threads[id.index()].actions.extend(actions.into_iter().rev());
    }

    pub(super) fn queues_of(
        &self,
        queue: Option<QueueId>,
    ) -> impl Iterator<Item = QueueId> + use<> {
        queue.map_or(0..self.queues.len() as u32, |queue| queue.0..queue.0 + 1).map(QueueId)
    }

    /// Runs a thread's actions, and says whether it needs its next call.
    pub(super) fn resume(&mut self, id: ThreadId) -> bool {
        while self.threads[id.index()].phase == Phase::Runnable {
            let Some(action) = self.threads[id.index()].actions.pop() else { return true };
            match action {
                Action::Handover(op) => self.await_handover(id, op),
                Action::Spend(time) => self.spend(id, time),
                Action::Room(queue) => self.await_room(id, queue),
                Action::Enqueue(command) => self.enqueue_for(id, &command),
                Action::Return => {
                    if let Some(command) = self.made_by(id).and_then(Event::command) {
                        self.trace.records[command].returned = self.now().into();
                    }
                }
                Action::Signal(error) => self.signal(id, error),
                Action::Begin(plan) => self.begin_wait(id, plan),
                Action::Await => self.go_on_waiting(id),
                Action::Observe => self.observe(id),
                Action::CheckTimer(category) => self.check_timer(id, category),
                Action::OpenTimer(category, queue) => self.open_timer(id, category, queue),
                Action::TagMarker(category) => self.tag_marker(id, category),
            }
            self.settle();
        }
        false
    }

    pub(super) fn spend(&mut self, id: ThreadId, time: Duration) {
        self.sleep_until(
            id,
            self.now() + time.scaled(self.trace.program.call_scale.unwrap_or(1.0)),
        );
    }

    fn create_user_event(&mut self, id: ThreadId) {
        let event = UserId(self.trace.users.len() as u32).into();
        let (step, created) = (self.threads[id.index()].step, self.now());
        self.trace.users.push(UserRecord { step, created, signal: None });
        self.dependencies.add_user_event();
        self.created(id, event);
        self.announce(event, Status::Flushed, created);
    }

    pub(super) fn created(&mut self, id: ThreadId, event: Event) -> Instance {
        let thread = &mut self.threads[id.index()];
        let step = thread.step;
        thread.made = Some(event);
        self.log(id, Order::Created(event));
        if let Some(waiting) = self.awaiting_step(step) {
            waiting.into_iter().for_each(|thread| self.wake(thread));
        }
        self.instances.add(step, self.trace.program[step].indexed, event)
    }

    fn awaiting_step(&mut self, step: StepId) -> Option<Vec<ThreadId>> {
        if self.handovers.is_empty() { None } else { self.handovers.remove(&step) }
    }

    fn await_handover(&mut self, id: ThreadId, op: Op) {
        let now = self.now();
        while let Some(&name) = self.threads[id.index()].missing.last() {
            let thread = &mut self.threads[id.index()];
            let Some(event) = self.instances.get(name) else {
                self.handovers.entry(name.step).or_default().push(id);
                return self.block(id, Action::Handover(op));
            };
            thread.missing.pop();
            thread.events.push(event);
            if let Some(since) = thread.blocked_since.take() {
                self.add_span(id, since, now, Activity::Blocked(Blocked::Handover), Some(event));
            }
        }
        self.begin(id, op);
    }

    fn signal(&mut self, id: ThreadId, error: Option<i32>) {
        let event = self.threads[id.index()].events[0];
        let Owner::User(user) = event.owner() else {
            unreachable!("drivers signal only user events")
        };
        let signal = Signal { at: self.now(), by: id, error };
        assert!(self.trace[user].signal.is_none(), "drivers signal an event once");
        self.trace.users[user.0 as usize].signal = Some(signal);
        self.log(id, Order::Signalled(user));
        self.conclude(event);
        let is_callback = id == self.trace.program.callback_thread();
        if self.unpark(Flusher::Thread(id)) && !is_callback {
            self.plan(id, [Action::Begin(WaitPlan::new(Target::Flushed, Blocked::Enqueue))]);
        }
    }
}
