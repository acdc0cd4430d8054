//! Host calls: each becomes a few actions, any of which may take time or block.

mod callbacks;
mod passes;
mod signature;
mod thread;
mod wait;

use std::ops::ControlFlow;

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

pub(super) use callbacks::Callbacks;
pub(super) use passes::{OpenPass, PassTiming};
pub(super) use thread::{Action, ThreadStatus, Threads};
pub(super) use wait::{Goal, Target, WaitRequest};

use super::Runtime;
use super::dependencies::{Dependants, UserEventState};
use crate::program::command::{Access, DescriptorId};
use crate::program::stage::{Stage, TimerCategory};
use crate::program::{StepId, ThreadId};
use crate::trace::tables::{Activity, Blocked, Flusher, Order, Signal, UserRecord};
use crate::trace::{Event, Owner, Status, UserId};

/// A host call, with every value worked out. The events that it names travel beside it.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Call {
    Enqueue(DescriptorId),
    Work(Duration),
    UserEvent,
    Signal {
        error: Option<i32>,
    },
    /// Without a queue, all of them.
    Flush {
        queue: Option<QueueId>,
        timing: SyncTiming,
    },
    Finish {
        queue: Option<QueueId>,
        timing: SyncTiming,
    },
    Wait {
        timeout: Option<Duration>,
        timing: SyncTiming,
    },
    Poll {
        every: Duration,
    },
    /// `body` is the caller's own number for what is to run.
    Callback {
        on: Stage,
        body: u32,
    },
    Timer {
        category: TimerCategory,
        queue: QueueId,
    },
}

/// Figures that replace the device's for one call.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct SyncTiming {
    pub call_time: Option<Duration>,
    /// From the end of what it waits for to its return.
    pub latency: Option<Duration>,
}

/// A buffer's name, how it is used, and by which kernel of a task.
pub(crate) type BufferUse = (String, Access, Option<u8>);

impl Runtime<'_> {
    /// Runs a thread until it sleeps, blocks or ends.
    #[inline(always)]
    pub(super) fn run_thread<B>(
        &mut self,
        id: ThreadId,
        next_call: &mut impl FnMut(&mut Self, ThreadId) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        while let thread = &mut self.host[id]
            && thread.status == ThreadStatus::Runnable
        {
            match thread.actions.last() {
                None => next_call(self, id)?,
                Some(&Action::Enqueue { descriptor, returns }) => {
                    thread.actions.pop();
                    self.enqueue_after_cost(id, descriptor, returns);
                }
                Some(_) => self.take_action(id),
            }
            self.settle();
        }
        self.host.end_turn();
        ControlFlow::Continue(())
    }

    #[inline(never)]
    fn take_action(&mut self, id: ThreadId) {
        match self.host[id].actions.pop().expect("the thread has an action") {
            Action::Enqueue { .. } => unreachable!("a thread enqueues without this detour"),
            Action::AwaitEvents(call) => self.await_events(id, call),
            Action::Spend(cost) => self.sleep_until(id, self.now() + self.plan.on_this_host(cost)),
            Action::AwaitRoom(queue) => self.await_room(id, queue),
            Action::Return => {
                let command = self.host[id].made.and_then(Event::command);
                self.clock.recorder.returned(command.expect("the call has enqueued a command"));
            }
            Action::Signal(error) => self.signal(id, error),
            Action::BeginWait(request) => self.begin_wait(id, request),
            Action::Wait => self.go_on_waiting(id),
            Action::ReturnFromWait => self.return_from_wait(id),
            Action::Timer(action) => self.go_on_switching(id, action),
        }
    }

    /// Starts a call. The thread must have finished its last one.
    pub fn call(
        &mut self,
        id: ThreadId,
        step: StepId,
        call: Call,
        events: &[Event],
        buffers: Vec<BufferUse>,
    ) {
        let thread = &mut self.host[id];
        (thread.step, thread.buffers) = (step, buffers);
        events.clone_into(&mut thread.events);
        self.begin(id, call);
        self.settle();
    }

    /// The event that a thread's latest call made.
    pub fn made_by(&self, id: ThreadId) -> Option<Event> {
        self.host[id].made
    }

    /// Starts the call of the thread's `step`, which names its `events`.
    #[inline(never)]
    pub(super) fn begin(&mut self, id: ThreadId, call: Call) {
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        thread.called = now;
        for &event in &thread.events {
            self.clock.recorder.order(id, thread.step, Order::SawCreated(event));
        }
        if !matches!(call, Call::Work(_)) {
            self.notice_callbacks(id);
        }
        let calls = &self.plan.spec.calls;
        let sync = |target, call, timing: SyncTiming| WaitRequest {
            cost: timing.call_time.unwrap_or(calls.sync),
            latency: timing.latency,
            ..WaitRequest::new(target, call)
        };
        match call {
            Call::Enqueue(descriptor) => self.begin_enqueue(id, descriptor),
            Call::Work(time) => {
                let end = now + time;
                self.add_span(id, now, end, Activity::Work, None);
                self.sleep_until(id, end);
            }
            Call::UserEvent => self.create_user_event(id),
            Call::Signal { error } => {
                self.do_next(id, [Action::Spend(calls.signal), Action::Signal(error)])
            }
            Call::Flush { queue, timing } => {
                self.do_next(id, [Action::Spend(timing.call_time.unwrap_or(calls.flush))]);
                match queue {
                    Some(queue) => self.flush_queue(queue, Some(Flusher::Thread(id))),
                    None => self.flush_all(id),
                }
            }
            Call::Finish { queue, timing } => {
                self.begin_wait(id, sync(Target::Queues(queue), Blocked::Finish, timing));
            }
            Call::Wait { timeout, timing } => {
                self.begin_wait(
                    id,
                    WaitRequest { timeout, ..sync(Target::Named, Blocked::Wait, timing) },
                );
            }
            Call::Poll { every } => {
                let poll = WaitRequest::new(Target::Named, Blocked::Poll);
                self.begin_wait(id, WaitRequest { every: Some(every), ..poll });
            }
            Call::Callback { on, body } => self.register_callback(id, on, body),
            Call::Timer { category, queue } => self.switch_timer(id, category, queue),
        }
    }

    /// Puts actions ahead of the thread's others, to run in the order given.
    pub(super) fn do_next<const N: usize>(&mut self, id: ThreadId, actions: [Action; N]) {
        self.host[id].actions.extend(actions.into_iter().rev());
    }

    fn create_user_event(&mut self, id: ThreadId) {
        let (event, step) = (UserId(self.users.len() as u32).into(), self.host[id].step);
        let record = UserRecord { step, created: self.now().recorded(), signal: None };
        self.users.push(UserEventState { record, signalled: None, dependants: Dependants::NONE });
        self.created(id, event);
        self.log(id, Order::Created(event));
        self.announce(event, Status::Flushed, self.now());
    }

    /// Lets later steps name the event that a thread has just made.
    #[inline(always)]
    pub(super) fn created(&mut self, id: ThreadId, event: Event) {
        let thread = &mut self.host[id];
        let step = thread.step;
        thread.made = Some(event);
        self.history.add(step, event);
        if thread.is_in_loop {
            self.history.count(step);
            if self.history.keeps_passes && self.plan.program[step].keeps_passes {
                self.history.keep_pass(step, event);
            }
        }
        self.host.wake_watchers_of_step(step);
    }

    /// Holds a call until other threads have made the events that it still lacks.
    pub(super) fn await_events(&mut self, id: ThreadId, call: Call) {
        while let Some(&name) = self.host[id].missing.front() {
            let Some(event) = self.history.get(name) else {
                self.host.watch_step(id, name.step);
                return self.block(id, Action::AwaitEvents(call));
            };
            let thread = &mut self.host[id];
            thread.missing.pop_front();
            thread.events.push(event);
            if let Some(since) = thread.blocked_since.take() {
                self.add_span(
                    id,
                    since,
                    self.now(),
                    Activity::Blocked(Blocked::Handover),
                    Some(event),
                );
            }
        }
        self.begin(id, call);
    }

    fn signal(&mut self, id: ThreadId, error: Option<i32>) {
        let event = self.host[id].events[0];
        let Owner::User(user) = event.owner() else {
            unreachable!("only user events are signalled")
        };
        let (now, state) = (self.now(), &mut self.users[user.0 as usize]);
        assert!(state.signalled.replace(now).is_none(), "an event is signalled once");
        state.record.signal = Some(Signal { at: now.recorded(), by: id, error });
        let dependants = state.dependants;
        if error.is_some() {
            self.note_failure();
        }
        self.log(id, Order::Signalled(user));
        self.tell_waiters(event, dependants);
        self.run_unparked(id);
    }
}
