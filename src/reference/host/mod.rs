//! Host threads. Each call is a short list of parts, any of which may take time or block.

mod callbacks;
mod waiting;

use std::collections::VecDeque;

use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};

use super::commands::{Handle, UserEvent};
use super::unroll::{HostCall, Purpose, Request, ThreadScript, Unroller};
use super::{Scheduled, Simulator};
use crate::input::Fault;
use crate::program::stage::TimerCategory;
use crate::program::{Instance, Program, StepId, ThreadId};
use callbacks::Registration;
use waiting::{WaitOptions, WaitedFor, Waiting};

pub(super) struct Host<'a> {
    pub unroller: Unroller<'a>,
    /// The last one runs callbacks.
    threads: Vec<NaiveThread<'a>>,
    callbacks: Vec<Registration<'a>>,
    /// Callbacks that a lazy driver has yet to notice.
    unnoticed: Vec<usize>,
    /// Callbacks that have fallen due, and when.
    due: Vec<(usize, Time)>,
    timer: TimerCategory,
    /// The latest marker of Parboil's timers, until they have been read.
    timer_marker: Option<usize>,
    timers_were_awaited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    CanRun,
    Asleep,
    Blocked,
    /// It has had nothing to do since then.
    Idle(Time),
}

struct NaiveThread<'a> {
    turn: Turn,
    script: ThreadScript<'a>,
    parts: VecDeque<CallPart<'a>>,
    /// The current call's step, when it began, and the events that it names.
    step: StepId,
    called: Time,
    events: Vec<Handle>,
    /// The command that it enqueued last.
    made: usize,
    /// Whose ends make it look again, if it is blocked.
    watched_events: Vec<Handle>,
    watched_queues: Vec<QueueId>,
    /// The deadline of each pass that it is in.
    deadlines: Vec<Option<Time>>,
    /// The next release of the timed loop at each depth.
    releases: Vec<Time>,
}

enum CallPart<'a> {
    Call(HostCall<'a>),
    Spend(Duration),
    AwaitRoom(QueueId),
    Enqueue(Request),
    Return,
    Signal(Option<i32>),
    BeginWait(WaitedFor, WaitOptions),
    Wait(Waiting),
    EndWait(Waiting),
    ReadTimers(TimerCategory),
    StartTimer(TimerCategory, QueueId),
    NoteTimerMarker,
}

impl<'a> Host<'a> {
    pub fn new(program: &'a Program, spec: &'a cmdsim_models::spec::Spec, seed: u64) -> Self {
        let thread = |id: usize| NaiveThread {
            turn: if id < program.threads.len() { Turn::CanRun } else { Turn::Idle(Time::ZERO) },
            script: ThreadScript::of(program, ThreadId(id as u32)),
            parts: VecDeque::new(),
            step: StepId(0),
            called: Time::ZERO,
            events: Vec::new(),
            made: 0,
            watched_events: Vec::new(),
            watched_queues: Vec::new(),
            deadlines: Vec::new(),
            releases: Vec::new(),
        };
        Self {
            unroller: Unroller::new(program, spec, seed),
            threads: (0..=program.threads.len()).map(thread).collect(),
            callbacks: Vec::new(),
            unnoticed: Vec::new(),
            due: Vec::new(),
            timer: TimerCategory::None,
            timer_marker: None,
            timers_were_awaited: false,
        }
    }

    pub fn turn(&self, thread: usize) -> Turn {
        self.threads[thread].turn
    }

    pub fn first_that_can_run(&self) -> Option<usize> {
        self.threads.iter().position(|thread| thread.turn == Turn::CanRun)
    }

    /// When each thread ended, if it has.
    pub fn ends(&self) -> impl Iterator<Item = Option<Time>> {
        self.threads.iter().map(|t| if let Turn::Idle(since) = t.turn { Some(since) } else { None })
    }

    /// When each enqueue call began whose command is not yet in its queue.
    pub fn calls_under_way(&self) -> impl Iterator<Item = Time> {
        let enqueues = |part: &CallPart<'_>| matches!(part, CallPart::Enqueue(_));
        self.threads
            .iter()
            .filter(move |thread| thread.parts.iter().any(enqueues))
            .map(|t| t.called)
    }

    /// Whether every thread of the scenario has ended. Callbacks may still run.
    pub fn has_ended(&self) -> bool {
        self.ends().take(self.callback_thread()).all(|end| end.is_some())
    }

    fn callback_thread(&self) -> usize {
        self.threads.len() - 1
    }

    pub fn end_sleep(&mut self, thread: usize) {
        self.threads[thread].turn = Turn::CanRun;
    }

    /// Wakes each blocked thread for which `concerns` holds.
    fn wake(&mut self, mut concerns: impl FnMut(&mut NaiveThread<'a>) -> bool) {
        for thread in &mut self.threads {
            if concerns(thread) && thread.turn == Turn::Blocked {
                thread.turn = Turn::CanRun;
            }
        }
    }

    pub fn hear_of_event(&mut self, event: Handle) {
        self.wake(|thread| thread.watched_events.contains(&event));
    }

    pub fn hear_of_queue(&mut self, queue: QueueId) {
        self.wake(|thread| thread.watched_queues.extract_if(.., |q| *q == queue).count() > 0);
    }

    fn hear_of_new_event(&mut self) {
        self.wake(|thread| matches!(thread.parts.front(), Some(CallPart::Call(_))));
    }
}

impl<'a> Simulator<'a> {
    /// Does one part of a thread.
    pub(super) fn advance_thread(&mut self, id: usize) -> Result<(), Fault> {
        let is_over = self.program.threads.get(id).is_some_and(|own| own.is_background)
            && self.is_foreground_over();
        let thread = &mut self.host.threads[id];
        match thread.parts.pop_front() {
            None => match self.host.unroller.next(&mut thread.script, |_| is_over)? {
                Some(call) => self.call(id, call),
                None if id == self.host.callback_thread() => self.take_callback(),
                None => self.end_thread(id),
            },
            Some(CallPart::Call(call)) => self.call(id, call),
            Some(CallPart::Spend(time)) => {
                let time = time.scaled(self.program.call_scale.unwrap_or(1.0));
                self.sleep(id, self.now + time);
            }
            Some(CallPart::AwaitRoom(queue)) => self.await_room(id, queue),
            Some(CallPart::Enqueue(request)) => self.enqueue_for(id, request),
            Some(CallPart::Return) => self.commands[thread.made].times.returned = Some(self.now),
            Some(CallPart::Signal(error)) => self.signal(id, error),
            Some(CallPart::BeginWait(awaited, options)) => self.begin_wait(id, awaited, options),
            Some(CallPart::Wait(waiting)) => self.wait(id, waiting),
            Some(CallPart::EndWait(waiting)) => self.end_wait(&waiting),
            Some(CallPart::ReadTimers(new)) => self.read_timers(id, new),
            Some(CallPart::StartTimer(new, queue)) => self.start_timer(id, new, queue),
            Some(CallPart::NoteTimerMarker) => self.host.timer_marker = Some(thread.made),
        }
        Ok(())
    }

    fn do_next(&mut self, id: usize, parts: impl IntoIterator<Item = CallPart<'a>>) {
        let later = &mut self.host.threads[id].parts;
        *later = parts.into_iter().chain(later.drain(..)).collect();
    }

    fn block(&mut self, id: usize, retry: CallPart<'a>) {
        self.do_next(id, [retry]);
        self.host.threads[id].turn = Turn::Blocked;
    }

    fn sleep(&mut self, id: usize, until: Time) {
        if until > self.now {
            self.host.threads[id].turn = Turn::Asleep;
            self.calendar.push((until, Scheduled::Wake(id)));
        }
    }

    fn queues(&self, one: Option<QueueId>) -> Vec<QueueId> {
        let all = (0..self.program.queues.len() as u32).map(QueueId);
        all.filter(|&queue| one.is_none_or(|one| one == queue)).collect()
    }

    pub(super) fn find(&self, name: Instance) -> Option<Handle> {
        let command = self.commands.iter().position(|command| command.instance == name);
        let user = self.users.iter().position(|user| user.instance == name);
        command.map(Handle::Command).or(user.map(Handle::User))
    }

    /// A call begins once other threads have made all the events that it names.
    fn call(&mut self, id: usize, call: HostCall<'a>) {
        let Some(events) = call.names.iter().map(|&name| self.find(name)).collect() else {
            return self.block(id, CallPart::Call(call));
        };
        let (thread, calls) = (&mut self.host.threads[id], &self.spec.calls);
        (thread.step, thread.called, thread.events) = (call.instance.step, self.now, events);
        if !matches!(call.purpose, Purpose::Work(_) | Purpose::BeginPass { .. } | Purpose::EndPass)
        {
            self.notice_callbacks();
        }
        match call.purpose {
            Purpose::Enqueue(request) => self.begin_enqueue(id, request),
            Purpose::Work(time) => self.sleep(id, self.now + time),
            Purpose::UserEvent => {
                self.users.push(UserEvent {
                    instance: call.instance,
                    signalled: None,
                    error: None,
                });
                self.host.hear_of_new_event();
            }
            Purpose::Signal(error) => {
                self.do_next(id, [CallPart::Spend(calls.signal), CallPart::Signal(error)]);
            }
            Purpose::Flush(queue, replay) => {
                self.queues(queue).into_iter().for_each(|queue| self.flush_queue(queue));
                self.do_next(id, [CallPart::Spend(replay.call_time.unwrap_or(calls.flush))]);
            }
            Purpose::Finish(queue, replay) => {
                self.begin_wait(
                    id,
                    WaitedFor::Queues(queue),
                    WaitOptions::of_sync(calls, replay, None),
                );
            }
            Purpose::Wait(timeout, replay) => {
                self.begin_wait(id, WaitedFor::Named, WaitOptions::of_sync(calls, replay, timeout));
            }
            Purpose::Poll(every) => {
                self.begin_wait(id, WaitedFor::Named, WaitOptions::of_poll(every))
            }
            Purpose::Callback(on, body) => self.register(self.host.threads[id].events[0], on, body),
            Purpose::Timer(new, queue) => {
                self.do_next(id, [CallPart::ReadTimers(new), CallPart::StartTimer(new, queue)]);
                if is_on_device(self.host.timer) {
                    self.begin_timer_marker(id, queue);
                }
            }
            Purpose::BeginPass { offset, period, deadline, jitter } => {
                let release = self.begin_pass(id, offset, period, deadline);
                self.sleep(id, release + jitter);
            }
            Purpose::EndPass => _ = self.host.threads[id].deadlines.pop(),
        }
    }

    /// Returns its release.
    fn begin_pass(
        &mut self,
        id: usize,
        offset: Option<Duration>,
        period: Option<Duration>,
        deadline: Option<Duration>,
    ) -> Time {
        let thread = &mut self.host.threads[id];
        let depth = thread.deadlines.len();
        if let Some(offset) = offset {
            thread.releases.truncate(depth);
            thread.releases.push(self.now + offset);
        }
        let release = if offset.or(period).is_some() { thread.releases[depth] } else { self.now };
        thread.releases[depth] = release + period.unwrap_or_default();
        thread.deadlines.push(deadline.map(|deadline| release + deadline));
        release
    }

    fn begin_enqueue(&mut self, id: usize, request: Request) {
        let (spec, events) = (self.spec, &self.host.threads[id].events);
        let users = events.iter().filter(|event| matches!(event, Handle::User(_))).count();
        let [before, after] = request.call_times(spec, events.len() - users, users);
        let will_park = spec.driver.parks_commands && events.iter().any(|&event| self.parks(event));
        let waits = spec.driver.waits_on_host && !will_park;
        let wait = |awaited| CallPart::BeginWait(awaited, WaitOptions::default());
        let (queue, blocks) = (request.queue, request.blocks(spec));
        let awaits_room = !self.has_window() && !request.has_no_call();
        let after_start = request.staging(spec).and_then(|(_, rest)| rest).filter(|_| !blocks);
        let parts = [
            waits.then(|| wait(WaitedFor::Prerequisites)),
            (waits && request.is_marker()).then(|| wait(WaitedFor::Flushed(queue))),
            awaits_room.then_some(CallPart::AwaitRoom(queue)),
            Some(CallPart::Spend(before)),
            Some(CallPart::Enqueue(request)),
            Some(CallPart::Spend(after)),
            blocks.then(|| wait(WaitedFor::Made)),
            after_start
                .map(|rest| CallPart::BeginWait(WaitedFor::Made, WaitOptions::of_staging(rest))),
            Some(CallPart::Return),
        ];
        self.do_next(id, parts.into_iter().flatten());
    }

    fn await_room(&mut self, id: usize, queue: QueueId) {
        if self.spec.backlog.is_some_and(|most| self.unfinished(queue).len() >= most as usize) {
            self.host.threads[id].watched_queues.push(queue);
            self.block(id, CallPart::AwaitRoom(queue));
            self.flush_queue(queue);
        }
    }

    fn enqueue_for(&mut self, id: usize, request: Request) {
        let NaiveThread { step, called, ref events, ref deadlines, .. } = self.host.threads[id];
        let earlier = self.commands.iter().filter(|command| command.instance.step == step).count();
        let (instance, list) = (Instance { step, ordinal: earlier as u32 }, events.clone());
        let deadline = deadlines.iter().rev().find_map(|&deadline| deadline);
        self.host.threads[id].made = self.enqueue(instance, request, &list, called, deadline);
        self.host.hear_of_new_event();
    }

    fn signal(&mut self, id: usize, error: Option<i32>) {
        let event = self.host.threads[id].events[0];
        if let Handle::User(user) = event {
            (self.users[user].signalled, self.users[user].error) = (Some(self.now), error);
        }
        self.tell_dependants(event);
        // What was parked runs inside this call, unless that would block a callback.
        let awaited = self.unpark().into_iter().map(WaitedFor::Flushed);
        if id != self.host.callback_thread() {
            self.do_next(
                id,
                awaited.map(|queue| CallPart::BeginWait(queue, WaitOptions::default())),
            );
        }
    }

    fn end_thread(&mut self, id: usize) {
        self.host.threads[id].turn = Turn::Idle(self.now);
        if self.host.has_ended() {
            self.notice_callbacks();
            for queue in self.queues(None) {
                self.flush_queue(queue);
                self.retire(queue, usize::MAX);
            }
        }
    }

    fn begin_timer_marker(&mut self, id: usize, queue: QueueId) {
        self.host.threads[id].called = self.now;
        self.do_next(id, [CallPart::NoteTimerMarker]);
        self.begin_enqueue(id, Request::marker(queue));
    }

    /// A switch to `Copy` or `None` waits for the last marker. Any other reads it only if it has ended.
    fn read_timers(&mut self, id: usize, new: TimerCategory) {
        let blocks = matches!(new, TimerCategory::Copy | TimerCategory::None);
        match self.host.timer_marker.filter(|_| blocks || !is_on_device(self.host.timer)) {
            Some(marker) if self.commands[marker].is_done() => self.host.timer_marker = None,
            Some(marker) if blocks => {
                (self.host.threads[id].made, self.host.timers_were_awaited) = (marker, true);
                self.do_next(id, [CallPart::BeginWait(WaitedFor::Made, WaitOptions::default())]);
            }
            _ => {}
        }
    }

    fn start_timer(&mut self, id: usize, new: TimerCategory, queue: QueueId) {
        if std::mem::take(&mut self.host.timers_were_awaited) {
            self.host.timer_marker = None;
        }
        self.host.timer = new;
        if is_on_device(new) && self.host.timer_marker.is_none() {
            self.begin_timer_marker(id, queue);
        }
    }
}

fn is_on_device(timer: TimerCategory) -> bool {
    matches!(timer, TimerCategory::Kernel | TimerCategory::CopyAsync)
}
