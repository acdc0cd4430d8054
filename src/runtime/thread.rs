//! A host thread: its state, how it sleeps, blocks and wakes, and the log of its time.

use std::cmp::Reverse;

use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};

use super::Runtime;
use super::agenda::Due;
use super::wait::{Wait, WaitPlan};
use crate::program::op::{Enqueue, Op, TimerCategory};
use crate::program::{Instance, StepId, ThreadId};
use crate::trace::Event;
use crate::trace::tables::{Activity, Blocked, Flusher, HostSpan, Order, PassId};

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
    pub passes: Vec<PassId>,
    /// When the timed loop at each depth began, and its first pass.
    pub loop_starts: Vec<(Time, PassId)>,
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
