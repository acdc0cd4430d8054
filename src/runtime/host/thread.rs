//! Host threads: their state, how they sleep, block and wake, and the log of their time.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Moment, PriorityQueue, Time};
use foldhash::HashMap;

use super::passes::OpenPass;
use super::wait::{LastFinish, OngoingWait, WaitRequest};
use super::{BufferUse, Call};
use crate::program::command::DescriptorId;
use crate::program::{Instance, StepId, Thread, ThreadId};
use crate::runtime::Runtime;
use crate::runtime::dialects::TimerAction;
use crate::trace::tables::{Activity, Blocked, Flusher, HostSpan, Order, PassId};
use crate::trace::{Event, InstantId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::runtime) enum ThreadStatus {
    #[default]
    Runnable,
    /// Until a time in the calendar.
    Sleeping,
    /// Until something happens.
    Blocked,
    /// It has run all its steps. The callback thread is taken up again when it has more.
    Done,
}

/// A part of a call.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::runtime) enum Action {
    /// Waits for other threads to make the events that the call names.
    AwaitEvents(Call),
    Spend(Duration),
    /// Waits for room in a queue's backlog.
    AwaitRoom(QueueId),
    /// `returns` if the call ends with it.
    Enqueue {
        descriptor: DescriptorId,
        returns: bool,
    },
    /// An enqueue call returns.
    Return,
    Signal(Option<i32>),
    BeginWait(WaitRequest),
    Wait,
    ReturnFromWait,
    Timer(TimerAction),
}

#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct ThreadState {
    pub status: ThreadStatus,
    /// The rest of the current call, last action first.
    pub actions: Vec<Action>,
    pub step: StepId,
    pub is_in_loop: bool,
    pub called: Moment,
    /// For an enqueue call: that time as the trace knows it.
    pub called_instant: InstantId,
    /// The events that the call names.
    pub events: Vec<Event>,
    /// The rest of them, from the first that another thread has yet to make.
    pub missing: VecDeque<Instance>,
    /// What its command reads and writes, if that is recorded.
    pub buffers: Vec<BufferUse>,
    /// The event until whose end its kernel keeps its room.
    pub until: Option<Instance>,
    /// The event that its latest call made.
    pub made: Option<Event>,
    pub wait: OngoingWait,
    pub last_finish: LastFinish,
    /// The queues that it watched in which a command has since ended.
    pub advanced_queues: Vec<QueueId>,
    /// How many commands had been enqueued when it last flushed the queues that every wait flushes.
    pub shared_flush: Option<usize>,
    /// Since when the top action has been blocked.
    pub blocked_since: Option<Moment>,
    /// The passes of timed loops that it is in, outermost first.
    pub passes: Vec<OpenPass>,
    /// When the timed loop at each depth began, and its first pass.
    pub loop_starts: Vec<(Moment, PassId)>,
    /// When it was last done.
    pub done_at: Time,
}

impl ThreadState {
    /// The call that it is blocked in.
    pub fn blocked_in(&self) -> Option<Blocked> {
        match self.actions.last()? {
            Action::AwaitEvents(_) => Some(Blocked::Handover),
            Action::AwaitRoom(_) => Some(Blocked::Backlog),
            Action::Wait => Some(self.wait.call),
            _ => None,
        }
    }
}

/// The program's threads, and last the one that runs callbacks.
#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct Threads {
    all: Vec<ThreadState>,
    /// The one whose turn it is.
    current: Option<ThreadId>,
    runnable: PriorityQueue<ThreadId, ()>,
    /// How many of the program's threads have yet to end.
    unfinished: u32,
    unfinished_in_background: u32,
    /// Whether any thread has steps and no background loop.
    has_foreground: bool,
    /// Threads to wake when an event ends.
    event_watchers: HashMap<Event, Vec<ThreadId>>,
    /// Threads to wake when a step next makes an event.
    step_watchers: HashMap<StepId, Vec<ThreadId>>,
    /// Threads whose timeout has fallen due at this instant.
    pub(super) timed_out: PriorityQueue<ThreadId, ()>,
}

impl Threads {
    pub fn new(threads: &[Thread]) -> Self {
        let (count, in_background) =
            (threads.len() as u32, threads.iter().filter(|own| own.is_background).count());
        let mut threads = Self {
            unfinished: count,
            unfinished_in_background: in_background as u32,
            has_foreground: threads.iter().any(Thread::is_foreground),
            ..Self::default()
        };
        threads.all.resize_with(count as usize + 1, ThreadState::default);
        threads[ThreadId(count)].status = ThreadStatus::Done;
        (0..count).for_each(|id| threads.runnable.push(ThreadId(id), ()));
        threads
    }

    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, &ThreadState)> {
        (0..).map(ThreadId).zip(&self.all)
    }

    /// Whether all the program's threads have. Callbacks may still run.
    #[inline(always)]
    pub fn have_ended(&self) -> bool {
        self.unfinished == 0
    }

    /// When the last thread was done, if all are.
    pub fn end(&self) -> Option<Time> {
        let are_done = self.all.iter().all(|thread| thread.status == ThreadStatus::Done);
        self.all.iter().map(|thread| thread.done_at).max().filter(|_| are_done)
    }

    #[inline(always)]
    pub fn any_can_run(&self) -> bool {
        !self.runnable.is_empty()
    }

    /// The thread to run: the one that was interrupted, or else the first that can.
    #[inline(always)]
    pub fn take_turn(&mut self) -> Option<ThreadId> {
        if self.current.is_none() && self.any_can_run() {
            self.current = self.runnable.pop().map(|(id, ())| id);
        }
        self.current
    }

    /// Those that can run, and those whose timeout is due.
    pub fn ready(&self) -> [Vec<ThreadId>; 2] {
        [&self.runnable, &self.timed_out].map(|queue| {
            let mut threads: Vec<_> = queue.entries().into_iter().map(|(id, ())| id).collect();
            threads.sort_unstable();
            threads
        })
    }

    /// For one that can run.
    pub fn give_turn(&mut self, id: ThreadId) {
        self.runnable.remove(id);
        self.current = Some(id);
    }

    #[inline(always)]
    pub(super) fn end_turn(&mut self) {
        self.current = None;
    }

    #[inline(always)]
    pub fn make_runnable(&mut self, id: ThreadId) {
        self[id].status = ThreadStatus::Runnable;
        if self.current != Some(id) {
            self.runnable.push(id, ());
        }
    }

    /// Has a blocked thread check again what it waits for. Waking it in vain does no harm.
    #[inline(never)]
    pub fn wake(&mut self, id: ThreadId) {
        if self[id].status == ThreadStatus::Blocked {
            self.make_runnable(id);
        }
    }

    #[inline(never)]
    pub fn tell_of_end_in(&mut self, id: ThreadId, queue: QueueId) {
        self[id].advanced_queues.push(queue);
        self.wake(id);
    }

    pub(super) fn watch_event(&mut self, id: ThreadId, event: Event) {
        let watchers = self.event_watchers.entry(event).or_default();
        watchers.extend((watchers.last() != Some(&id)).then_some(id));
    }

    pub(super) fn watch_step(&mut self, id: ThreadId, step: StepId) {
        self.step_watchers.entry(step).or_default().push(id);
    }

    #[inline(always)]
    pub fn wake_watchers_of(&mut self, event: Event) {
        if !self.event_watchers.is_empty() {
            let watchers = self.event_watchers.remove(&event);
            self.wake_all(watchers);
        }
    }

    #[inline(always)]
    pub(super) fn wake_watchers_of_step(&mut self, step: StepId) {
        if !self.step_watchers.is_empty() {
            let watchers = self.step_watchers.remove(&step);
            self.wake_all(watchers);
        }
    }

    #[inline(never)]
    fn wake_all(&mut self, threads: Option<Vec<ThreadId>>) {
        threads.into_iter().flatten().for_each(|id| self.wake(id));
    }

    /// It expires only once nothing else can happen at this instant.
    #[inline(never)]
    pub fn note_timeout(&mut self, id: ThreadId) {
        (self[id].wait.timeout_ticket, self[id].wait.timeout_is_due) = (None, true);
        self.timed_out.push(id, ());
    }
}

impl Index<ThreadId> for Threads {
    type Output = ThreadState;

    #[inline(always)]
    fn index(&self, id: ThreadId) -> &ThreadState {
        &self.all[id.index()]
    }
}

impl IndexMut<ThreadId> for Threads {
    #[inline(always)]
    fn index_mut(&mut self, id: ThreadId) -> &mut ThreadState {
        &mut self.all[id.index()]
    }
}

impl Runtime<'_> {
    /// Ends one of the program's threads. After the last, every queue is flushed and drained.
    pub fn end_thread(&mut self, id: ThreadId) {
        self.mark_done(id);
        self.host.unfinished -= 1;
        self.host.unfinished_in_background -=
            u32::from(self.plan.program.threads[id.index()].is_background);
        if self.host.have_ended() {
            self.notice_callbacks(id);
            if self.plan.window().is_none() {
                self.retire_all();
            }
            for queue in self.all_queues() {
                self.flush_queue(queue, Some(Flusher::Thread(id)));
                self.retire(queue, None);
            }
            self.settle();
        }
    }

    /// Whether the threads without a background loop have ended, and so has all that they flushed.
    pub(in crate::runtime) fn is_foreground_over(&mut self) -> bool {
        let program = &self.plan.program;
        if self.host.unfinished > self.host.unfinished_in_background || !self.host.has_foreground {
            return false;
        }
        let is_pending = |&id: &CommandId| {
            !self.commands[id].life.has_ended()
                && !program.is_in_background(self.descriptor(id).step)
        };
        let mut pending = (self.foreground_from.0..self.commands.next_id().0)
            .map(CommandId)
            .filter(is_pending)
            .peekable();
        let first = pending.peek().copied().unwrap_or(self.commands.next_id());
        let is_over = pending.all(|id| self.commands[id].life.is_with_the_host());
        self.foreground_from = first;
        is_over
    }

    /// The first command outside the background threads that has not ended, with its queue.
    pub(in crate::runtime) fn oldest_in_foreground(&self) -> Option<String> {
        let program = &self.plan.program;
        let id = self.commands.ids().find(|&id| {
            !self.commands[id].life.has_ended()
                && !program.is_in_background(self.descriptor(id).step)
        })?;
        let command = self.descriptor(id);
        let title = program.name_of(command.step).or(program.label_of(command.step));
        Some(format!("{} on {}", title.unwrap_or(command.kind.into()), program[command.queue].name))
    }

    pub(super) fn mark_done(&mut self, id: ThreadId) {
        (self.host[id].status, self.host[id].done_at) = (ThreadStatus::Done, self.now().recorded());
    }

    /// Sets a thread aside, to be taken up again by [`resume`](Self::resume).
    pub fn suspend(&mut self, id: ThreadId) {
        self.host[id].status = ThreadStatus::Sleeping;
    }

    pub fn resume(&mut self, id: ThreadId) {
        self.host.make_runnable(id);
    }

    /// Blocks a thread, to try `action` again when it is woken.
    pub(in crate::runtime) fn block(&mut self, id: ThreadId, action: Action) {
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        thread.status = ThreadStatus::Blocked;
        thread.blocked_since.get_or_insert(now);
        thread.actions.push(action);
    }

    #[inline(always)]
    pub(in crate::runtime) fn sleep_until(&mut self, id: ThreadId, time: Moment) {
        if time > self.now() {
            self.host[id].status = ThreadStatus::Sleeping;
            self.clock.wake_at(time, id);
        }
    }

    pub(in crate::runtime) fn watch_queue(&mut self, id: ThreadId, queue: QueueId) {
        let watchers = &mut self.queues[queue.index()].watchers;
        watchers.extend((!watchers.contains(&id)).then_some(id));
    }

    pub(in crate::runtime) fn add_span(
        &mut self,
        id: ThreadId,
        start: Moment,
        end: Moment,
        activity: Activity,
        cause: Option<Event>,
    ) {
        let (start, end) = (start.recorded(), end.recorded());
        if start < end || activity == Activity::TimedOut {
            self.clock
                .recorder
                .span(id, HostSpan { start, end, step: self.host[id].step, activity, cause });
        }
    }

    pub(super) fn log(&mut self, id: ThreadId, entry: Order) {
        self.clock.recorder.order(id, self.host[id].step, entry);
    }

    /// Records the waits that a deadlock or the horizon cut off.
    pub(in crate::runtime) fn close_threads(&mut self, end: Time) {
        for id in (0..self.host.all.len() as u32).map(ThreadId) {
            let thread = &self.host[id];
            if thread.status == ThreadStatus::Done {
                self.clock.recorder.thread_end(id, thread.done_at);
            } else if let Some((since, call)) = thread.blocked_since.zip(thread.blocked_in()) {
                self.add_span(id, since, end.into(), Activity::Blocked(call), None);
            }
        }
    }
}
