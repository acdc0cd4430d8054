//! A thread that waits for the device.

use cmdsim_models::QueueId;
use cmdsim_models::spec::{Calls, Flush};
use cmdsim_sim::{Duration, Time};

use super::{CallPart, Turn};
use crate::program::command::Replay;
use crate::reference::commands::Handle;
use crate::reference::{Scheduled, Simulator};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitedFor {
    /// The events that the call names.
    Named,
    /// The commands among them.
    Prerequisites,
    /// The command that the thread enqueued last.
    Made,
    /// All of one queue or of every queue, and the events named.
    Queues(Option<QueueId>),
    /// All of a queue that has been flushed.
    Flushed(QueueId),
}

#[derive(Clone, Copy, Default)]
pub(super) struct WaitOptions {
    cost: Duration,
    /// In place of the device's wake-up.
    latency: Option<Duration>,
    timeout: Option<Duration>,
    poll: Option<Duration>,
    /// Whether a command's start will do, which tells the host nothing of its end.
    is_for_start: bool,
}

impl WaitOptions {
    pub fn of_sync(calls: &Calls, replay: Replay, timeout: Option<Duration>) -> Self {
        let cost = replay.call_time.unwrap_or(calls.sync);
        Self { cost, latency: replay.latency, timeout, ..Self::default() }
    }

    pub fn of_staging(rest: Duration) -> Self {
        Self { latency: Some(rest), is_for_start: true, ..Self::default() }
    }

    pub fn of_poll(every: Duration) -> Self {
        Self { poll: Some(every), ..Self::default() }
    }
}

/// A wait under way.
pub(super) struct Waiting {
    options: WaitOptions,
    /// Each event, and whether all before it in its queue are awaited too.
    goals: Vec<(Handle, bool)>,
    /// The queues that it refills, and the last command that it needs of each.
    needs: Vec<(QueueId, usize)>,
    /// The event that settled each of the first goals.
    reached: Vec<Handle>,
    /// Whether it refills windows to its end, and not only until its commands have been flushed.
    always_refills: bool,
    /// How often the thread looks, if nothing wakes it.
    every: Option<Duration>,
    since: Option<Time>,
    /// Whether it has had to wait for room in a window, which delays its timeout.
    was_held_up: bool,
}

impl Simulator<'_> {
    pub(super) fn begin_wait(&mut self, id: usize, awaited: WaitedFor, options: WaitOptions) {
        let (thread, driver) = (&self.host.threads[id], &self.spec.driver);
        let named = thread.events.iter().map(|&event| (event, false));
        let tails = |queues: Vec<QueueId>, only_flushed: bool| {
            let counts = |&c: &usize| !only_flushed || self.commands[c].times.flushed.is_some();
            let tails =
                queues.into_iter().filter_map(|q| self.members(q).into_iter().rfind(counts));
            tails.map(|tail| (Handle::Command(tail), true)).collect::<Vec<_>>()
        };
        let goals: Vec<(Handle, bool)> = match awaited {
            WaitedFor::Named => named.collect(),
            WaitedFor::Prerequisites => {
                named.filter(|goal| matches!(goal.0, Handle::Command(_))).collect()
            }
            WaitedFor::Made => vec![(Handle::Command(thread.made), false)],
            WaitedFor::Queues(queue) => {
                let gpu = self
                    .program
                    .threads
                    .get(id)
                    .and_then(|own| own.gpu)
                    .filter(|_| queue.is_none());
                let mut queues = self.queues(queue);
                queues.retain(|&queue| gpu.is_none_or(|gpu| self.program[queue].gpu == gpu));
                tails(queues, false).into_iter().chain(named).collect()
            }
            WaitedFor::Flushed(queue) => tails(vec![queue], true),
        };
        let mut needs = self.needs(&goals);
        if awaited == WaitedFor::Queues(None) && self.has_window() {
            needs.retain(|&(_, last)| !self.commands[last].is_retired);
        }
        if options.poll.is_none() && !matches!(awaited, WaitedFor::Flushed(_)) {
            needs.iter().for_each(|&(queue, _)| self.flush_queue(queue));
        }
        let polls_parked = driver.parks_commands
            && !driver.parked_poll.is_zero()
            && needs.iter().any(|&(_, last)| self.commands[last].is_with_the_host());
        let waiting = Waiting {
            options,
            goals,
            needs,
            reached: Vec::new(),
            always_refills: options.poll.is_some() || matches!(awaited, WaitedFor::Queues(_)),
            every: options.poll.or(polls_parked.then_some(driver.parked_poll)),
            since: None,
            was_held_up: false,
        };
        self.do_next(id, [CallPart::Spend(options.cost), CallPart::Wait(waiting)]);
    }

    /// The last command of each queue among the goals.
    fn needs(&self, goals: &[(Handle, bool)]) -> Vec<(QueueId, usize)> {
        let last = |queue: QueueId| {
            let is_goal = |c: usize| goals.iter().any(|goal| goal.0 == Handle::Command(c));
            (0..self.commands.len())
                .rfind(|&c| self.commands[c].request.queue == queue && is_goal(c))
        };
        self.queues(None).into_iter().filter_map(|queue| Some((queue, last(queue)?))).collect()
    }

    pub(super) fn wait(&mut self, id: usize, mut waiting: Waiting) {
        let mut next_poll = *waiting.since.get_or_insert(self.now);
        while let Some(every) = waiting.every.filter(|_| next_poll < self.now) {
            next_poll = next_poll + every;
        }
        if next_poll > self.now {
            self.do_next(id, [CallPart::Wait(waiting)]);
            return self.sleep(id, next_poll);
        }
        for queue in self.queues(None) {
            let is_shared = self.flush != Flush::Eager && self.program.waits_flush_every_queue;
            if is_shared
                || self.has_window()
                    && (self.partner(queue).is_some() || self.program.has_branches())
            {
                self.flush_queue(queue);
                self.host.threads[id].watched_queues.push(queue);
            }
        }
        let is_held_up = self.has_window() && self.refill_windows(id, &waiting);
        // What needs no engine has started with its arrival, which this very look may have brought about.
        let has_started = |made: usize| {
            let own = &self.commands[made];
            own.times.started.is_some() || own.has_arrived && !own.request.needs_engine
        };
        let made = self.host.threads[id].made;
        if waiting.options.is_for_start && has_started(made) {
            self.host.threads[id].watched_events.retain(|&event| event != Handle::Command(made));
            return self.wake_up(id, waiting);
        }
        while let Some(event) =
            waiting.goals.get(waiting.reached.len()).and_then(|&g| self.reach(id, g))
        {
            waiting.reached.push(event);
        }
        if waiting.reached.len() == waiting.goals.len() {
            return self.wake_up(id, waiting);
        }
        waiting.was_held_up |= is_held_up;
        if let Some(timeout) = waiting.options.timeout.take_if(|_| !is_held_up) {
            let from = if waiting.was_held_up { self.now } else { self.host.threads[id].called };
            self.calendar.push(((from + timeout).max(self.now), Scheduled::Timeout(id)));
        }
        self.block(id, CallPart::Wait(waiting));
    }

    /// Says whether any awaited command is still with the host.
    fn refill_windows(&mut self, id: usize, waiting: &Waiting) -> bool {
        let mut is_held_up = false;
        for &(queue, last) in &waiting.needs {
            if waiting.always_refills || self.commands[last].is_with_the_host() {
                self.flush_queue(queue);
            }
            let is_with_the_host = self.commands[last].is_with_the_host();
            if waiting.always_refills || is_with_the_host {
                self.host.threads[id].watched_queues.push(queue);
            }
            is_held_up |= is_with_the_host;
        }
        is_held_up
    }

    /// The event that settled a goal. If none has, the thread watches for one.
    fn reach(&mut self, id: usize, (event, with_queue): (Handle, bool)) -> Option<Handle> {
        if self.end_of(event).is_none() {
            self.host.threads[id].watched_events.push(event);
            return None;
        }
        let (Handle::Command(last), true) = (event, with_queue) else { return Some(event) };
        let queue = self.commands[last].request.queue;
        if self.unfinished(queue).iter().any(|&other| other < last) {
            self.host.threads[id].watched_queues.push(queue);
            return None;
        }
        let done = self.members(queue).into_iter().filter(|&c| self.commands[c].is_done());
        let latest = done.max_by_key(|&c| self.commands[c].ends_before)?;
        Some(Handle::Command(latest.min(last)))
    }

    fn wake_up(&mut self, id: usize, waiting: Waiting) {
        let last = waiting.reached.iter().filter_map(|&e| Some((self.end_of(e)?, e))).max();
        if let Some(rest) = waiting.options.latency.filter(|_| waiting.options.is_for_start) {
            self.sleep(id, self.now + rest);
        } else if let Some((end, event)) = last {
            let is_woken = waiting.every.is_none() && matches!(event, Handle::Command(_));
            let usual = self.spec.latency.wake.times(is_woken.into());
            self.sleep(id, end + waiting.options.latency.unwrap_or(usual));
        }
        self.unschedule(Scheduled::Timeout(id));
        self.do_next(id, [CallPart::EndWait(waiting)]);
    }

    pub(super) fn end_wait(&mut self, waiting: &Waiting) {
        for &(event, with_queue) in waiting.goals.iter().filter(|_| !waiting.options.is_for_start) {
            let Handle::Command(command) = event else { continue };
            self.learn_of(command);
            if with_queue && !self.has_window() {
                self.retire(self.commands[command].request.queue, command);
            }
        }
        if self.has_window() {
            waiting.needs.iter().for_each(|&(queue, _)| self.flush_queue(queue));
        }
        self.notice_callbacks();
    }

    /// Ends the wait of the first thread whose timeout is now, and says whether there was one.
    pub(in crate::reference) fn expire_a_timeout(&mut self) -> bool {
        let is_due = |&id: &usize| self.calendar.contains(&(self.now, Scheduled::Timeout(id)));
        let Some(id) = (0..self.host.threads.len()).find(is_due) else { return false };
        self.unschedule(Scheduled::Timeout(id));
        let thread = &mut self.host.threads[id];
        if thread.turn == Turn::Blocked {
            thread.parts.pop_front();
            thread.turn = Turn::CanRun;
        } else if let Some(CallPart::Wait(waiting)) = thread.parts.front_mut() {
            // It is between two polls, and gives up at the next.
            waiting.options.timeout = Some(Duration::ZERO);
        }
        true
    }
}
