//! A host thread waiting for the device: `Wait`, `Finish`, `Poll` and blocking enqueues.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};

use super::Runtime;
use super::agenda::Due;
use super::thread::{Action, Phase, Thread};
use crate::program::ThreadId;
use crate::trace::Event;
use crate::trace::tables::{Activity, Blocked, Flusher, Order, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// The events that the call names.
    Named,
    /// The commands among them, but for parked ones.
    Prerequisites,
    /// The command that the call has just enqueued.
    Made,
    /// All that is in one queue or in every queue, and the events named.
    Queues(Option<QueueId>),
    /// All that has been flushed.
    Flushed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WaitPlan {
    pub target: Target,
    pub call: Blocked,
    pub cost: Duration,
    pub latency: Option<Duration>,
    pub timeout: Option<Duration>,
    /// The period of a poll.
    pub every: Option<Duration>,
}

impl WaitPlan {
    pub fn new(target: Target, call: Blocked) -> Self {
        Self { target, call, cost: Duration::ZERO, latency: None, timeout: None, every: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Goal {
    End(Event),
    /// This command and all before it in its queue.
    Drain(CommandId),
}

#[derive(Debug)]
pub(super) struct Wait {
    pub call: Blocked,
    pub goals: Vec<Goal>,
    /// How many of the goals have been reached.
    pub reached: usize,
    /// The last command that it needs of each queue.
    needs: Vec<(QueueId, CommandId)>,
    /// The event that ended last.
    cause: Option<(Time, Event)>,
    latency: Option<Duration>,
    /// A timeout that has yet to be put in the calendar.
    timeout: Option<Duration>,
    /// The period at which the host looks, if it is not woken.
    every: Option<Duration>,
    was_spinning: bool,
    timed_out: bool,
    /// Tells this wait's timeout from those of earlier ones.
    number: u32,
}

impl Default for Wait {
    fn default() -> Self {
        Self {
            call: Blocked::Wait,
            goals: Vec::new(),
            reached: 0,
            needs: Vec::new(),
            cause: None,
            latency: None,
            timeout: None,
            every: None,
            was_spinning: false,
            timed_out: false,
            number: 0,
        }
    }
}

impl Thread {
    pub fn is_in_wait(&self, number: u32) -> bool {
        self.wait.number == number && matches!(self.actions.last(), Some(Action::Await))
    }
}

impl Runtime<'_> {
    pub(super) fn begin_wait(&mut self, id: ThreadId, plan: WaitPlan) {
        let WaitPlan { target, call, cost, latency, timeout, mut every } = plan;
        let previous = std::mem::take(&mut self.threads[id.index()].wait);
        let (mut goals, mut needs) = (previous.goals, previous.needs);
        goals.clear();
        self.list_goals(id, target, &mut goals);

        needs.clear();
        needs.extend(
            goals
                .iter()
                .filter_map(|goal| goal.event().command())
                .map(|c| (self.trace.records[c].queue, c)),
        );
        needs.sort_unstable_by_key(|&(queue, command)| (queue, std::cmp::Reverse(command)));
        needs.dedup_by_key(|&mut (queue, _)| queue);
        if call != Blocked::Poll && target != Target::Flushed {
            for &(queue, _) in &needs {
                self.flush(queue, Some(Flusher::Thread(id)));
            }
        }

        let driver = self.trace.spec().driver;
        let is_parked =
            |&(_, command): &(_, CommandId)| self.trace.records[command].state == State::Queued;
        if driver.parks_commands && !driver.parked_poll.is_zero() && needs.iter().any(is_parked) {
            every = every.or(Some(driver.parked_poll));
        }
        let number = previous.number.wrapping_add(1);
        self.threads[id.index()].wait =
            Wait { call, goals, needs, latency, timeout, every, number, ..Wait::default() };
        self.plan(id, [Action::Spend(cost), Action::Await]);
    }

    fn list_goals(&self, id: ThreadId, target: Target, goals: &mut Vec<Goal>) {
        let thread = &self.threads[id.index()];
        let named = thread.events.iter().copied();
        let parks = self.trace.spec().driver.parks_commands;
        let is_unparked = |c: CommandId| !parks || self.trace.records[c].state != State::Queued;
        match target {
            Target::Named => goals.extend(named.map(Goal::End)),
            Target::Prerequisites => {
                goals.extend(
                    named.filter(|event| event.command().is_some_and(is_unparked)).map(Goal::End),
                );
            }
            Target::Made => goals.extend(thread.made.map(Goal::End)),
            Target::Queues(queue) => {
                let tails =
                    self.queues_of(queue).filter_map(|queue| self.queues[queue.index()].tail);
                goals.extend(tails.map(Goal::Drain).chain(named.map(Goal::End)));
            }
            Target::Flushed => {
                goals.extend(
                    self.queues.iter().filter_map(|queue| queue.last_flushed).map(Goal::Drain),
                );
            }
        }
    }

    pub(super) fn go_on_waiting(&mut self, id: ThreadId) {
        let now = self.now();
        let thread = &mut self.threads[id.index()];
        let since = *thread.blocked_since.get_or_insert(now);
        // Looks that would change nothing are skipped: the thread wakes at the first after a change.
        if let Some(every) = thread.wait.every {
            let look = since + every.times(now.since(since).as_ps().div_ceil(every.as_ps()));
            if look > now {
                thread.actions.push(Action::Await);
                return self.sleep_until(id, look);
            }
        }
        let is_spinning = self.window().is_some() && self.pump_while_waiting(id);
        if self.reach_goals(id) {
            return self.end_wait(id);
        }
        self.block(id, Action::Await);
        let thread = &mut self.threads[id.index()];
        thread.wait.was_spinning |= is_spinning;
        // As in CM, the time limit starts only once the task has left the host.
        if let Some(timeout) = thread.wait.timeout.take_if(|_| !is_spinning) {
            let deadline = if thread.wait.was_spinning { now } else { thread.called } + timeout;
            self.agenda.calendar.schedule(deadline.max(now), Due::Timeout(id, thread.wait.number));
        }
    }

    /// Refills the windows that a wait needs, and says whether any of its commands is still queued.
    fn pump_while_waiting(&mut self, id: ThreadId) -> bool {
        let now = self.now();
        let call = self.threads[id.index()].wait.call;
        let mut any_queued = false;
        for position in 0..self.threads[id.index()].wait.needs.len() {
            let (queue, last) = self.threads[id.index()].wait.needs[position];
            let pumps = |runtime: &Self| {
                runtime.trace.records[last].state == State::Queued
                    || matches!(call, Blocked::Finish | Blocked::Poll)
            };
            if pumps(self) {
                let just_done = self.queues[queue.index()]
                    .last_done
                    .filter(|&c| self.trace.records[c].finished == now.into());
                self.flush(queue, Some(just_done.map_or(Flusher::Thread(id), Flusher::Retired)));
            }
            if pumps(self) {
                self.watch_queue(id, queue);
            }
            any_queued |= self.trace.records[last].state == State::Queued;
        }
        any_queued
    }

    /// Passes the goals that are reached, watches the first that is not, and says if none is left.
    fn reach_goals(&mut self, id: ThreadId) -> bool {
        loop {
            let wait = &self.threads[id.index()].wait;
            let Some(&goal) = wait.goals.get(wait.reached) else { return true };
            let mut event = goal.event();
            if self.trace.end_of(event).is_none() {
                let watchers = self.watchers.entry(event).or_default();
                if watchers.last() != Some(&id) {
                    watchers.push(id);
                }
                return false;
            }
            if let Goal::Drain(last) = goal {
                let queue = self.trace.records[last].queue;
                let state = &self.queues[queue.index()];
                if state.oldest.is_some_and(|oldest| oldest <= last) {
                    self.watch_queue(id, queue);
                    return false;
                }
                event = state.last_done.map_or(last, |done| done.min(last)).into();
            }
            let wait = &mut self.threads[id.index()].wait;
            wait.cause = wait.cause.max(self.trace.end_of(event).map(|end| (end, event)));
            wait.reached += 1;
        }
    }

    pub(super) fn watch_queue(&mut self, id: ThreadId, queue: QueueId) {
        let watchers = &mut self.queues[queue.index()].watchers;
        if !watchers.contains(&id) {
            watchers.push(id);
        }
    }

    fn end_wait(&mut self, id: ThreadId) {
        let (now, wake) = (self.now(), self.trace.spec().latency.wake);
        let thread = &mut self.threads[id.index()];
        let Wait { call, cause, latency, every, .. } = thread.wait;
        let since = thread.blocked_since.take().unwrap_or(now);
        let returns = cause.map_or(now, |(end, event)| {
            let is_woken = every.is_none() && event.command().is_some();
            now.max(end + latency.unwrap_or(if is_woken { wake } else { Duration::ZERO }))
        });
        thread.actions.push(Action::Observe);
        self.add_span(id, since, returns, Activity::Blocked(call), cause.map(|(_, event)| event));
        self.sleep_until(id, returns);
    }

    /// What the host knows, and does, on returning from a wait.
    pub(super) fn observe(&mut self, id: ThreadId) {
        let wait = std::mem::take(&mut self.threads[id.index()].wait);
        for &goal in &wait.goals {
            self.learn_of(goal.event());
            match goal {
                Goal::End(event) => self.log(id, Order::SawEnd(event)),
                Goal::Drain(last) if self.window().is_none() => {
                    self.retire(self.trace.records[last].queue, Some(last));
                    self.log(id, Order::SawDrained(last));
                }
                Goal::Drain(last) => self.log(id, Order::SawDrained(last)),
            }
        }
        if self.window().is_some() {
            for &(queue, _) in &wait.needs {
                self.flush(queue, Some(Flusher::Thread(id)));
            }
        }
        self.threads[id.index()].wait = wait;
        self.look(id);
    }

    /// Ends the first wait whose timeout fell due at this instant, and says whether there was one.
    #[inline]
    pub(super) fn expire_timeouts(&mut self) -> bool {
        if self.expiring.is_empty() {
            return false;
        }
        let now = self.now();
        self.expiring.sort_unstable_by(|a, b| b.cmp(a));
        while let Some((id, number)) = self.expiring.pop() {
            let thread = &mut self.threads[id.index()];
            if !thread.is_in_wait(number) || thread.phase != Phase::Blocked {
                continue;
            }
            thread.actions.pop();
            thread.wait.timed_out = true;
            let since = thread.blocked_since.take().unwrap_or(now);
            self.add_span(id, since, now, Activity::TimedOut, None);
            self.make_runnable(id);
            return true;
        }
        false
    }

    /// Whether a thread's latest wait ended by its timeout.
    pub fn timed_out(&self, id: ThreadId) -> bool {
        self.threads[id.index()].wait.timed_out
    }
}

impl Goal {
    pub fn event(self) -> Event {
        match self {
            Self::End(event) => event,
            Self::Drain(last) => last.into(),
        }
    }
}
