//! A host thread waiting for the device: `Wait`, `Finish`, `Poll` and blocking enqueues.

use std::cmp::Reverse;

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Moment, Span, Ticket};

use super::{Action, ThreadStatus};
use crate::program::ThreadId;
use crate::runtime::Runtime;
use crate::runtime::clock::Due;
use crate::runtime::lifecycle::Life;
use crate::trace::Event;
use crate::trace::tables::{Activity, Blocked, Flusher, Order};

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::runtime) enum Target {
    /// The events that the call names.
    Named,
    /// The commands among them.
    Prerequisites,
    /// The command that the call has just enqueued.
    Made,
    /// The start of that command.
    StartOfMade,
    /// All that is in one queue or in every queue, and the events named.
    Queues(Option<QueueId>),
    /// All of a queue that has been flushed.
    Flushed(QueueId),
}

#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::runtime) struct WaitRequest {
    pub target: Target,
    pub call: Blocked,
    pub cost: Duration,
    pub latency: Option<Duration>,
    pub timeout: Option<Duration>,
    /// The period of a poll.
    pub every: Option<Duration>,
}

impl WaitRequest {
    pub fn new(target: Target, call: Blocked) -> Self {
        Self { target, call, cost: Duration::ZERO, latency: None, timeout: None, every: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) enum Goal {
    End(Event),
    /// A command's start, or its end if it never runs.
    Start(CommandId),
    /// This command and all before it in its queue.
    Drain(CommandId),
}

impl Goal {
    pub fn event(self) -> Event {
        match self {
            Self::End(event) => event,
            Self::Start(command) | Self::Drain(command) => command.into(),
        }
    }
}

/// A thread's latest `Finish()` of all queues.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::runtime) struct LastFinish {
    /// How many commands had been enqueued when it was called.
    next_command: usize,
    cause: Option<Event>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct OngoingWait {
    pub call: Blocked,
    pub goals: Vec<Goal>,
    /// How many of the goals have been reached.
    pub reached: usize,
    /// The last command that it needs of each queue.
    pub needs: Vec<(QueueId, CommandId)>,
    /// Whether it has refilled the windows of those queues once.
    pub has_refilled: bool,
    /// For a `Finish()` of all queues: how many commands had been enqueued.
    finishes_all_before: Option<usize>,
    /// The event that ended last.
    pub(super) cause: Option<(Moment, Event)>,
    pub(super) latency: Option<Duration>,
    /// A timeout that has yet to be put in the calendar.
    pub(super) timeout: Option<Duration>,
    pub(super) timeout_ticket: Option<Ticket>,
    /// Whether the timeout has left the calendar, and waits for the end of the instant.
    pub(super) timeout_is_due: bool,
    /// The period at which the host polls, if it is not woken.
    pub(super) every: Option<Duration>,
    /// Whether its last poll found it still waiting.
    pub(super) has_polled: bool,
    /// Whether it has had to wait for room in a window.
    pub(super) was_held_up: bool,
    timed_out: bool,
}

impl Runtime<'_> {
    pub(in crate::runtime) fn begin_wait(&mut self, id: ThreadId, request: WaitRequest) {
        let WaitRequest { target, call, cost, latency, timeout, every } = request;
        let OngoingWait { mut goals, mut needs, .. } = std::mem::take(&mut self.host[id].wait);
        goals.clear();
        self.list_goals(id, target, &mut goals);

        needs.clear();
        let commands = goals.iter().filter_map(|goal| goal.event().command());
        needs.extend(commands.map(|command| (self.commands[command].queue, command)));
        needs.sort_unstable_by_key(|&(queue, command)| (queue, Reverse(command)));
        needs.dedup_by_key(|&mut (queue, _)| queue);
        let finishes_all_before =
            (target == Target::Queues(None)).then(|| self.commands.next_id().index());
        if finishes_all_before.is_some() && self.plan.window().is_some() {
            needs.retain(|&(queue, _)| self.oldest_unretired(queue).is_some());
        }
        if call != Blocked::Poll && !matches!(target, Target::Flushed(_)) {
            needs.iter().for_each(|&(queue, _)| self.flush_queue(queue, Some(Flusher::Thread(id))));
        }

        let every = every.or_else(|| self.parked_poll(&needs));
        self.host[id].wait = OngoingWait {
            call,
            goals,
            needs,
            finishes_all_before,
            latency,
            timeout,
            every,
            ..OngoingWait::default()
        };
        self.do_next(id, [Action::Spend(cost), Action::Wait]);
    }

    fn list_goals(&self, id: ThreadId, target: Target, goals: &mut Vec<Goal>) {
        let named = self.host[id].events.iter().copied();
        match target {
            Target::Named => goals.extend(named.map(Goal::End)),
            Target::Prerequisites => {
                goals.extend(named.filter(|event| event.command().is_some()).map(Goal::End));
            }
            Target::Made => goals.extend(self.host[id].made.map(Goal::End)),
            Target::StartOfMade => {
                goals.extend(self.host[id].made.and_then(Event::command).map(Goal::Start))
            }
            Target::Queues(queue) => {
                let queues = queue.map_or_else(|| self.queues_to_finish(id), |queue| vec![queue]);
                let tails = queues.iter().filter_map(|queue| self.queues[queue.index()].tail.get());
                goals.extend(tails.map(Goal::Drain).chain(named.map(Goal::End)));
            }
            Target::Flushed(queue) => {
                goals.extend(self.queues[queue.index()].last_flushed.get().map(Goal::Drain));
            }
        }
    }

    /// Only queues used since the thread's last `Finish()` can hold it up, and the one that ended that call,
    /// whose wake-up may not be over.
    fn queues_to_finish(&self, id: ThreadId) -> Vec<QueueId> {
        if let Some(gpu) = self.plan.program.gpu_of_thread(id) {
            return self.plan.queues_of_gpu[gpu.index()].clone();
        }
        let LastFinish { next_command, cause } = self.host[id].last_finish;
        let cause = cause.and_then(Event::command).map(|cause| self.commands[cause].queue);
        self.queues_used_since(next_command, Vec::from_iter(cause))
    }

    pub(super) fn go_on_waiting(&mut self, id: ThreadId) {
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        let since = *thread.blocked_since.get_or_insert(now);
        // Polls that would find nothing new are skipped: the thread wakes at the first after a change.
        if let Some(every) = thread.wait.every {
            let every = Span::from(every);
            let mut poll = since + every.times(now.since(since).periods(every));
            // A poll at the very instant of the change may just miss it.
            if std::mem::take(&mut thread.wait.has_polled)
                && poll == now
                && self.clock.chooser.pick(2) == 1
            {
                poll = poll + every;
            }
            if poll > now {
                thread.actions.push(Action::Wait);
                return self.sleep_until(id, poll);
            }
        }
        let advanced = std::mem::take(&mut self.host[id].advanced_queues);
        self.flush_shared_queues(id, &advanced);
        let is_held_up = self.refill_while_waiting(id, &advanced);
        if self.reach_goals(id) {
            return self.end_wait(id);
        }
        self.block(id, Action::Wait);
        let thread = &mut self.host[id];
        thread.wait.was_held_up |= is_held_up;
        thread.wait.has_polled = thread.wait.every.is_some();
        // As in CM, the time limit starts only once the task has left the host.
        if let Some(timeout) = thread.wait.timeout.take_if(|_| !is_held_up) {
            let deadline = if thread.wait.was_held_up { now } else { thread.called } + timeout;
            thread.wait.timeout_ticket =
                Some(self.clock.calendar.schedule(deadline.max(now), Due::Timeout(id)));
        }
    }

    /// Passes the goals that are reached, watches the first that is not, and says if none is left.
    fn reach_goals(&mut self, id: ThreadId) -> bool {
        while let Some(&goal) = self.host[id].wait.goals.get(self.host[id].wait.reached) {
            let mut event = goal.event();
            let reached = match goal {
                Goal::Start(command) => {
                    matches!(self.commands[command].life, Life::Running(_) | Life::Ended(..))
                        .then(|| self.now())
                }
                _ => self.end_of(event),
            };
            if reached.is_none() {
                self.host.watch_event(id, event);
                return false;
            }
            if let Goal::Drain(last) = goal {
                let queue = self.commands[last].queue;
                let state = &self.queues[queue.index()];
                if state.oldest.get().is_some_and(|oldest| oldest <= last) {
                    self.watch_queue(id, queue);
                    return false;
                }
                event = state.last_ended.get().map_or(last, |ended| ended.min(last)).into();
            }
            let time = if let Goal::Drain(_) = goal { self.end_of(event) } else { reached };
            let cause = time.map(|time| (time, event));
            let wait = &mut self.host[id].wait;
            (wait.cause, wait.reached) = (wait.cause.max(cause), wait.reached + 1);
        }
        true
    }

    fn end_wait(&mut self, id: ThreadId) {
        if std::mem::take(&mut self.host[id].wait.timeout_is_due) {
            self.host.timed_out.remove(id);
        }
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        if let Some(ticket) = thread.wait.timeout_ticket.take() {
            self.clock.calendar.cancel(ticket);
        }
        let OngoingWait { call, cause, latency, every, .. } = thread.wait;
        let since = thread.blocked_since.take().unwrap_or(now);
        let returns = cause.map_or(now, |(end, event)| {
            let is_woken = every.is_none() && event.command().is_some();
            let usual = if is_woken { self.plan.spec.latency.wake } else { Duration::ZERO };
            now.max(end + latency.unwrap_or(usual))
        });
        thread.actions.push(Action::ReturnFromWait);
        self.add_span(id, since, returns, Activity::Blocked(call), cause.map(|(_, event)| event));
        self.sleep_until(id, returns);
    }

    /// What the host knows, and does, on returning from a wait.
    pub(super) fn return_from_wait(&mut self, id: ThreadId) {
        for position in 0..self.host[id].wait.goals.len() {
            let goal = self.host[id].wait.goals[position];
            match goal {
                Goal::Start(_) => {}
                Goal::End(event) => {
                    self.learn_of(event);
                    self.log(id, Order::SawEnd(event));
                }
                Goal::Drain(last) => {
                    self.learn_of(last.into());
                    if self.plan.window().is_none() {
                        self.retire(self.commands[last].queue, Some(last));
                    }
                    self.log(id, Order::SawDrained(last));
                }
            }
        }
        let thread = &mut self.host[id];
        if let Some(next_command) = thread.wait.finishes_all_before {
            thread.last_finish =
                LastFinish { next_command, cause: thread.wait.cause.map(|(_, event)| event) };
        }
        self.refill_after_waiting(id);
        self.notice_callbacks(id);
    }

    /// Ends the first wait whose timeout fell due at this instant, and says whether there was one.
    #[inline(always)]
    pub(in crate::runtime) fn expire_a_timeout(&mut self) -> bool {
        !self.host.timed_out.is_empty() && self.expire_first_timeout()
    }

    #[inline(never)]
    fn expire_first_timeout(&mut self) -> bool {
        while let Some(&(id, ())) = self.host.timed_out.peek() {
            if self.expire_timeout(id) {
                return true;
            }
        }
        false
    }

    /// For a thread whose timeout is due. Says whether that ends its wait.
    pub(in crate::runtime) fn expire_timeout(&mut self, id: ThreadId) -> bool {
        self.host.timed_out.remove(id);
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        thread.wait.timeout_is_due = false;
        if thread.status != ThreadStatus::Blocked {
            // It is about to look again, as between two polls, and gives up then.
            thread.wait.timeout = Some(Duration::ZERO);
            return false;
        }
        thread.actions.pop();
        thread.wait.timed_out = true;
        let since = thread.blocked_since.take().unwrap_or(now);
        self.add_span(id, since, now, Activity::TimedOut, None);
        self.host.make_runnable(id);
        true
    }

    /// Whether a thread's latest wait ended by its timeout.
    pub fn timed_out(&self, id: ThreadId) -> bool {
        self.host[id].wait.timed_out
    }
}
