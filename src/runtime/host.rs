//! Host threads: each call becomes a few actions, any of which may take time or block.

use std::cmp::Reverse;

use cmdsim_models::spec::Flush;
use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};

use super::Runtime;
use super::agenda::Due;
use super::wait::{Target, Wait, WaitPlan};
use crate::program::command::CommandKind;
use crate::program::op::{Enqueue, Op, Release, TimerCategory};
use crate::program::{Instance, StepId, ThreadId};
use crate::trace::tables::Owner;
use crate::trace::tables::{
    Activity, Blocked, Flusher, HostSpan, Order, PassId, PassRecord, Signal, Stamp, UserId,
    UserRecord,
};
use crate::trace::{Event, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Runnable,
    /// Until a time in the calendar.
    Sleeping,
    /// Until something happens.
    Blocked,
    /// The callback thread, with nothing to run.
    Resting,
    Ended,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// Waits for other threads to create the events that the call names.
    Handover(Op),
    Spend(Duration),
    /// Waits for room in a queue's backlog.
    Room(QueueId),
    Enqueue(Enqueue),
    /// The enqueue call returns.
    Return,
    Signal(Option<i32>),
    Begin(WaitPlan),
    Await,
    /// The wait has returned.
    Observe,
    CheckTimer(TimerCategory),
    OpenTimer(TimerCategory, QueueId),
    /// The marker just enqueued belongs to the timers.
    TagMarker(TimerCategory),
}

#[derive(Debug)]
pub(super) struct Thread {
    pub phase: Phase,
    /// The rest of the current call, last action first.
    pub actions: Vec<Action>,
    pub step: StepId,
    pub called: Time,
    /// The events that the call names.
    pub events: Vec<Event>,
    /// Those that another thread has yet to create.
    pub missing: Vec<Instance>,
    /// The event that its latest call made.
    pub made: Option<Event>,
    pub wait: Wait,
    /// Since when the top action has been blocked.
    pub blocked_since: Option<Time>,
    /// The open passes of timed loops, outermost first.
    passes: Vec<PassId>,
    /// When the timed loop at each depth began, and its first pass.
    loop_starts: Vec<(Time, PassId)>,
}

impl Thread {
    pub fn new(is_scripted: bool) -> Self {
        Self {
            phase: if is_scripted { Phase::Runnable } else { Phase::Resting },
            actions: Vec::new(),
            step: StepId(0),
            called: Time::ZERO,
            events: Vec::new(),
            missing: Vec::new(),
            made: None,
            wait: Wait::default(),
            blocked_since: None,
            passes: Vec::new(),
            loop_starts: Vec::new(),
        }
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.phase, Phase::Resting | Phase::Ended)
    }

    /// The call that it is blocked in.
    pub fn blocked_in(&self) -> Option<Blocked> {
        match self.actions.last()? {
            Action::Handover(_) => Some(Blocked::Handover),
            Action::Room(_) => Some(Blocked::Backlog),
            Action::Await => Some(self.wait.call),
            _ => None,
        }
    }
}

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
        let waiting = |target, call, cost: crate::program::op::Cost| WaitPlan {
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
            Op::EndPass => {
                if let Some(pass) = self.threads[id.index()].passes.pop() {
                    self.trace.passes[pass.0 as usize].steps_done = now.into();
                }
                return;
            }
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

    pub(super) fn call_cost(&self, kind: CommandKind) -> Duration {
        let calls = &self.trace.spec().calls;
        match kind {
            CommandKind::Kernel | CommandKind::Task => calls.kernel,
            CommandKind::Copy | CommandKind::Fill => calls.copy,
            CommandKind::Marker | CommandKind::Barrier => calls.marker,
            _ => calls.transfer,
        }
    }

    pub(super) fn plan_enqueue(&mut self, id: ThreadId, command: Enqueue) {
        let (spec, detail) = (self.trace.spec(), &self.trace.details[command.detail]);
        let (call_time, latency) =
            detail.replay.as_ref().map_or((None, None), |r| (r.call_time, r.latency));
        let cost = call_time.unwrap_or_else(|| {
            let each = |event: &Event| match event.owner() {
                Owner::Command(_) => spec.calls.dependency,
                Owner::User(_) => spec.calls.user_dependency,
            };
            self.call_cost(command.kind) + self.threads[id.index()].events.iter().map(each).sum()
        });
        // A command can start before its call returns.
        let before = latency.map_or(cost, |latency| latency.min(cost));
        let blocks =
            detail.blocking || spec.driver.transfers_on_host && command.kind.crosses_link();
        let has_backlog = spec.backlog.is_some() && self.window().is_none();

        // Last action first.
        let actions = &mut self.threads[id.index()].actions;
        if blocks || before < cost {
            actions.push(Action::Return);
        }
        if blocks {
            actions.push(Action::Begin(WaitPlan::new(Target::Made, Blocked::Enqueue)));
        }
        if before < cost {
            actions.push(Action::Spend(cost - before));
        }
        let is_plain = actions.is_empty() && !has_backlog && !spec.driver.waits_on_host;
        if is_plain && before.is_zero() {
            return self.enqueue_for(id, &command);
        }
        actions.push(Action::Enqueue(command));
        if is_plain {
            return self.spend(id, before);
        }
        if !before.is_zero() {
            actions.push(Action::Spend(before));
        }
        if has_backlog {
            actions.push(Action::Room(command.queue));
        }
        if spec.driver.waits_on_host {
            let target =
                if command.kind.is_marker() { Target::Flushed } else { Target::Prerequisites };
            actions.push(Action::Begin(WaitPlan::new(target, Blocked::Enqueue)));
        }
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
                        self.trace[command].returned = self.now().into();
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

    fn spend(&mut self, id: ThreadId, time: Duration) {
        self.sleep_until(
            id,
            self.now() + time.scaled(self.trace.program.call_scale.unwrap_or(1.0)),
        );
    }

    fn enqueue_for(&mut self, id: ThreadId, command: &Enqueue) {
        let thread = &mut self.threads[id.index()];
        let (step, called, events) =
            (thread.step, thread.called, std::mem::take(&mut thread.events));
        let returns_later =
            matches!(thread.actions.last(), Some(Action::Spend(_) | Action::Begin(_)));
        if self.trace.program.size.has_timed_loops {
            self.trace.pass_of.push(thread.passes.last().copied());
        }
        let new = self.enqueue(step, command, called, &events);
        self.threads[id.index()].events = events;
        if !returns_later {
            self.trace[new].returned = self.now().into();
        }
        let instance = self.created(id, new.into());
        if let Some(lookahead) = &mut self.lookahead {
            lookahead.add(instance);
        }
        if self.flush_policy != Flush::OnDemand || self.draining.is_some() {
            let is_queued = self.queues[command.queue.index()].tail == Some(new);
            self.flush(command.queue, (!is_queued).then_some(Flusher::Thread(id)));
        }
    }

    fn create_user_event(&mut self, id: ThreadId) {
        let event = UserId(self.trace.users.len() as u32).into();
        let (step, created) = (self.threads[id.index()].step, self.now());
        self.trace.users.push(UserRecord { step, created, signal: None });
        self.dependencies.add_user_event();
        self.created(id, event);
        self.announce(event, Status::Flushed, created);
    }

    fn created(&mut self, id: ThreadId, event: Event) -> Instance {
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

    fn await_room(&mut self, id: ThreadId, queue: QueueId) {
        if self
            .trace
            .spec()
            .backlog
            .is_some_and(|most| self.queues[queue.index()].unfinished >= most)
        {
            self.watch_queue(id, queue);
            self.block(id, Action::Room(queue));
            // A driver with a full buffer has to flush it.
            return self.flush(queue, Some(Flusher::Thread(id)));
        }
        if let Some(since) = self.threads[id.index()].blocked_since.take() {
            let cause = self.queues[queue.index()].last_done.map(CommandId::into);
            self.add_span(id, since, self.now(), Activity::Blocked(Blocked::Backlog), cause);
        }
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

    fn release_pass(&mut self, id: ThreadId, Release { index, at, deadline }: Release) {
        let now = self.now();
        let thread = &mut self.threads[id.index()];
        let (depth, pass) = (thread.passes.len(), PassId(self.trace.passes.len() as u32));
        if index == 0 {
            thread.loop_starts.truncate(depth);
            thread.loop_starts.push((now, pass));
        }
        let (start, first) = thread.loop_starts[depth];
        let release = at.map_or(now, |offset| start + offset);
        let outer = thread.passes.last().copied();
        thread.passes.push(pass);
        self.trace.passes.push(PassRecord {
            step: thread.step,
            index,
            outer,
            release,
            deadline: deadline.map(|deadline| release + deadline),
            steps_done: Stamp::NEVER,
        });
        self.add_span(id, now, release, Activity::Sleep(first), None);
        self.sleep_until(id, release);
    }

    /// Ends a scripted thread. After the last, every queue is flushed and drained.
    pub fn end_thread(&mut self, id: ThreadId) {
        let now = self.now();
        self.threads[id.index()].phase = Phase::Ended;
        self.trace.threads[id.index()].end = Some(now);
        self.scripted_threads -= 1;
        if self.scripted_threads == 0 {
            self.draining = Some(now);
            self.look(id);
            for queue in self.queues_of(None) {
                self.flush(queue, Some(Flusher::Thread(id)));
                self.retire(queue, None);
            }
            self.settle();
        }
    }

    pub(super) fn rest(&mut self, id: ThreadId) {
        self.threads[id.index()].phase = Phase::Resting;
        self.trace.threads[id.index()].end = Some(self.now());
    }

    /// Sets a thread aside, to be taken up again by [`Runtime::make_runnable`].
    pub fn suspend(&mut self, id: ThreadId) {
        self.threads[id.index()].phase = Phase::Sleeping;
    }

    pub(super) fn rouse_callback_thread(&mut self) {
        let id = self.trace.program.callback_thread();
        if self.threads[id.index()].phase == Phase::Resting {
            self.make_runnable(id);
        }
    }

    pub fn make_runnable(&mut self, id: ThreadId) {
        self.threads[id.index()].phase = Phase::Runnable;
        if self.current != Some(id) {
            self.runnable.push(Reverse(id));
        }
    }

    /// Has a blocked thread look again at what it waits for. Waking it in vain does no harm.
    pub(super) fn wake(&mut self, id: ThreadId) {
        if self.threads[id.index()].phase == Phase::Blocked {
            self.make_runnable(id);
        }
    }

    /// Blocks a thread, to try `action` again when it is woken.
    pub(super) fn block(&mut self, id: ThreadId, action: Action) {
        let (now, thread) = (self.agenda.calendar.now(), &mut self.threads[id.index()]);
        thread.phase = Phase::Blocked;
        thread.blocked_since.get_or_insert(now);
        thread.actions.push(action);
    }

    pub(super) fn sleep_until(&mut self, id: ThreadId, time: Time) {
        if time > self.now() {
            self.threads[id.index()].phase = Phase::Sleeping;
            self.agenda.calendar.schedule(time, Due::Wake(id));
        }
    }

    pub(super) fn add_span(
        &mut self,
        id: ThreadId,
        start: Time,
        end: Time,
        activity: Activity,
        cause: Option<Event>,
    ) {
        if start < end || activity == Activity::TimedOut {
            let step = self.threads[id.index()].step;
            self.trace.threads[id.index()].spans.push(HostSpan {
                start,
                end,
                step,
                activity,
                cause,
            });
        }
    }

    #[inline]
    pub(super) fn log(&mut self, id: ThreadId, entry: Order) {
        if let Some(detailed) = &mut self.trace.detailed {
            detailed.order.push((id, self.threads[id.index()].step, entry));
        }
    }

    /// Records the waits that a deadlock or the horizon cut off.
    pub(super) fn close_threads(&mut self) {
        let end = self.trace.end;
        for id in (0..self.threads.len() as u32).map(ThreadId) {
            let thread = &self.threads[id.index()];
            if let (Some(since), Some(call)) = (thread.blocked_since, thread.blocked_in()) {
                self.add_span(id, since, end, Activity::Blocked(call), None);
            }
            let log = &mut self.trace.threads[id.index()];
            if let Some(last) = log.spans.last_mut() {
                last.end = last.end.min(end);
            }
            if self.threads[id.index()].phase == Phase::Resting {
                log.end.get_or_insert_default();
            }
        }
    }
}
