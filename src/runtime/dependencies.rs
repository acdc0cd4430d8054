//! What each command waits for: its wait list, its queue, barriers and the legacy queue.

use std::collections::{TryReserveError, VecDeque};

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::Runtime;
use super::agenda::Due;
use crate::program::StepId;
use crate::program::command::CommandKind;
use crate::program::op::Enqueue;
use crate::trace::tables::{Failure, Link, Owner, Record, Stamp, State, Why};
use crate::trace::{Event, Status};

/// The end of a list of waiting edges.
const NO_EDGE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Waiting {
    /// How many prerequisites are not done.
    pending: u32,
    /// The newest edge that waits for this command.
    dependants: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags {
    /// It waits for the command before it, or as a marker for all before it.
    pub awaits_order: bool,
    pub submitted: bool,
}

/// What orders an out-of-order queue.
#[derive(Debug, Default)]
struct Fences {
    barrier: Option<CommandId>,
    /// Markers and barriers that wait for everything before them, oldest first.
    sweeps: VecDeque<CommandId>,
}

#[derive(Debug, Default)]
pub(super) struct Dependencies {
    waiting: Vec<Waiting>,
    pub flags: Vec<Flags>,
    user_dependants: Vec<u32>,
    /// For each edge of the trace, the next that waits for the same event.
    next_edge: Vec<u32>,
    fences: HashMap<QueueId, Fences>,
    pub has_legacy: bool,
    last_legacy: Option<CommandId>,
    /// The commands of blocking queues since then.
    since_legacy: Vec<CommandId>,
    /// The failure after which nothing new runs, on a driver that loses its context.
    pub lost: Option<Event>,
    scratch: Vec<u32>,
}

impl Dependencies {
    pub fn is_ready(&self, command: CommandId) -> bool {
        self.waiting[command.index()].pending == 0
    }

    pub fn add_user_event(&mut self) {
        self.user_dependants.push(NO_EDGE);
    }

    fn dependants(&mut self, event: Event) -> &mut u32 {
        match event.owner() {
            Owner::Command(id) => &mut self.waiting[id.index()].dependants,
            Owner::User(id) => &mut self.user_dependants[id.0 as usize],
        }
    }
}

impl Runtime<'_> {
    /// Sizes the tables exactly, since growing by doubling would double the peak.
    pub(super) fn reserve(&mut self, commands: usize, edges: usize) -> Result<(), TryReserveError> {
        self.trace.records.try_reserve_exact(commands)?;
        self.next.try_reserve_exact(commands)?;
        self.dependencies.waiting.try_reserve_exact(commands)?;
        self.dependencies.flags.try_reserve_exact(commands)?;
        self.dependencies.next_edge.try_reserve_exact(edges)?;
        self.trace.edges.from.try_reserve_exact(edges)?;
        self.trace.edges.to.try_reserve_exact(edges)?;
        self.trace.edges.why.try_reserve_exact(edges)
    }

    /// Adds a command to its queue, behind all that it must wait for.
    pub(super) fn enqueue(
        &mut self,
        step: StepId,
        command: &Enqueue,
        called: Time,
        list: &[Event],
    ) -> CommandId {
        let id = CommandId(self.trace.records.len() as u32);
        let not_before =
            self.trace.details[command.detail].replay.as_ref().and_then(|r| r.not_before);
        self.trace.records.push(Record {
            queued: called,
            returned: Stamp::NEVER,
            flushed: Stamp::NEVER,
            released: not_before.unwrap_or_default(),
            started: Stamp::NEVER,
            finished: Stamp::NEVER,
            completed: Stamp::NEVER,
            length: command.length,
            step,
            queue: command.queue,
            detail: command.detail,
            cause: id.into(),
            behind: Link::NONE,
            kind: command.kind,
            state: State::Queued,
            why: if not_before.is_some() { Why::NotBefore } else { Why::Launch },
            is_released: false,
        });
        self.next.push(Link::NONE);
        self.dependencies.waiting.push(Waiting { pending: 0, dependants: NO_EDGE });
        self.dependencies.flags.push(Flags::default());
        if let Some(fault) = command.fault {
            self.injected.insert(id, fault);
        }
        self.announce(id.into(), Status::Queued, called);
        if let Some(failed) = self.refusal(list) {
            self.refuse(id, failed, list);
            return id;
        }

        for &event in list {
            self.depend(id, event, Why::Listed);
        }
        let previous = self.append(command.queue, id);
        if self.queues[command.queue.index()].in_order {
            self.follow(id, previous);
        } else {
            self.fence(id, command, list.is_empty());
        }
        if self.dependencies.has_legacy {
            self.order_with_legacy(id, command.queue, previous);
        }
        if let Some(origin) = self.dependencies.lost {
            self.doom(id, origin);
        }
        if self.dependencies.is_ready(id) {
            self.proceed(id);
        }
        id
    }

    /// The failed event for which this driver would refuse an enqueue.
    pub fn refusal(&self, list: &[Event]) -> Option<Event> {
        let refuses = self.trace.spec().driver.refuses_failed_waits;
        list.iter().copied().find(|&event| refuses && self.trace.status(event).opencl_code() < 0)
    }

    fn refuse(&mut self, id: CommandId, failed: Event, list: &[Event]) {
        for &event in list {
            self.add_edge(event, id, Why::Listed, NO_EDGE);
        }
        let origin = self.failure_of(failed).origin;
        self.trace.failures.insert(id, Failure { code: Status::DEPENDANT_CODE, origin });
        let (now, record) = (self.agenda.calendar.now(), &mut self.trace[id]);
        (record.state, record.finished, record.completed) =
            (State::Refused, now.into(), now.into());
        self.announce(id.into(), Status::Failed(Status::DEPENDANT_CODE), now);
    }

    /// Returns the queue's previous tail.
    fn append(&mut self, queue: QueueId, id: CommandId) -> Option<CommandId> {
        let queue = &mut self.queues[queue.index()];
        let previous = queue.tail.replace(id);
        if let Some(previous) = previous {
            self.next[previous.index()] = Some(id).into();
        }
        for place in
            [&mut queue.oldest, &mut queue.unflushed, &mut queue.unsubmitted, &mut queue.unretired]
        {
            place.get_or_insert(id);
        }
        queue.unfinished += 1;
        previous
    }

    fn follow(&mut self, id: CommandId, previous: Option<CommandId>) {
        let Some(previous) = previous else { return };
        let state = self.trace[previous].state;
        if let Some(end) = self.trace[previous].finished.get() {
            return self.raise_bound(id, previous.into(), Why::Order, end);
        }
        self.await_order(id);
        if state == State::Started {
            self.plan_overlap(previous);
        }
    }

    fn await_order(&mut self, id: CommandId) {
        self.dependencies.flags[id.index()].awaits_order = true;
        self.dependencies.waiting[id.index()].pending += 1;
    }

    fn fence(&mut self, id: CommandId, command: &Enqueue, list_is_empty: bool) {
        let fences = self.dependencies.fences.entry(command.queue).or_default();
        let barrier = fences.barrier;
        if command.kind == CommandKind::Barrier {
            fences.barrier = Some(id);
        }
        let is_oldest = self.queues[command.queue.index()].oldest == Some(id);
        if command.kind.is_marker() && list_is_empty && !is_oldest {
            fences.sweeps.push_back(id);
            self.await_order(id);
        }
        if let Some(barrier) = barrier {
            self.depend(id, barrier.into(), Why::Barrier);
        }
    }

    fn order_with_legacy(&mut self, id: CommandId, queue: QueueId, previous: Option<CommandId>) {
        let description = &self.trace.program[queue];
        if description.legacy {
            for earlier in std::mem::take(&mut self.dependencies.since_legacy) {
                // In an in-order queue the last command stands for all.
                let state = &self.queues[self.trace[earlier].queue.index()];
                if !state.in_order || state.tail == Some(earlier) {
                    self.depend(id, earlier.into(), Why::Legacy);
                }
            }
            self.dependencies.last_legacy = Some(id);
        } else if !description.non_blocking {
            let follows_one_that_waits =
                |legacy| self.queues[queue.index()].in_order && previous > Some(legacy);
            if let Some(legacy) =
                self.dependencies.last_legacy.filter(|&l| !follows_one_that_waits(l))
            {
                self.depend(id, legacy.into(), Why::Legacy);
            }
            self.dependencies.since_legacy.push(id);
        }
    }

    fn depend(&mut self, id: CommandId, on: Event, why: Why) {
        let Some(end) = self.trace.end_of(on) else {
            let edge = self.trace.edges.to.len() as u32;
            let next = std::mem::replace(self.dependencies.dependants(on), edge);
            self.dependencies.waiting[id.index()].pending += 1;
            return self.add_edge(on, id, why, next);
        };
        self.raise_bound(id, on, why, end);
        // Only a wait list carries a failure from before the enqueue.
        if why == Why::Listed {
            self.add_edge(on, id, why, NO_EDGE);
            self.inherit_failure(id, on, why);
        }
    }

    fn add_edge(&mut self, from: Event, to: CommandId, why: Why, next: u32) {
        self.trace.edges.from.push(from);
        self.trace.edges.to.push(to);
        self.trace.edges.why.push(why);
        self.dependencies.next_edge.push(next);
    }

    /// Tells all that waits for `event` that it has ended.
    pub(super) fn notify_dependants(&mut self, event: Event) {
        let mut edge = std::mem::replace(self.dependencies.dependants(event), NO_EDGE);
        let mut edges = std::mem::take(&mut self.dependencies.scratch);
        while edge != NO_EDGE {
            edges.push(edge);
            edge = self.dependencies.next_edge[edge as usize];
        }
        while let Some(edge) = edges.pop() {
            let (dependant, why) =
                (self.trace.edges.to[edge as usize], self.trace.edges.why[edge as usize]);
            self.satisfy(dependant, event, why);
        }
        self.dependencies.scratch = edges;
    }

    /// Tells the commands behind `done` in its queue that it has ended.
    pub(super) fn notify_queue(&mut self, done: CommandId, queue: QueueId) {
        let state = &self.queues[queue.index()];
        if state.in_order {
            return self.let_successor_overlap(done);
        }
        let oldest = state.oldest;
        let sweeps = &mut self.dependencies.fences.entry(queue).or_default().sweeps;
        let covering = sweeps.get(sweeps.partition_point(|&sweep| sweep < done)).copied();
        let swept = sweeps.pop_front_if(|sweep| Some(*sweep) == oldest);
        // Later sweeps wait for this one in turn, so the failure reaches them through it.
        if let Some(sweep) = covering {
            self.inherit_failure(sweep, done.into(), Why::Order);
        }
        if let Some(sweep) = swept {
            self.dependencies.flags[sweep.index()].awaits_order = false;
            self.satisfy(sweep, done.into(), Why::Order);
        }
    }

    /// Stops the next command of an in-order queue from waiting for this one.
    pub(super) fn let_successor_overlap(&mut self, command: CommandId) {
        if let Some(next) = self.next[command.index()].get()
            && std::mem::take(&mut self.dependencies.flags[next.index()].awaits_order)
        {
            self.satisfy(next, command.into(), Why::Order);
        }
    }

    /// If the successor of a running command has a negative gap, lets it go that long before the end.
    pub(super) fn plan_overlap(&mut self, running: CommandId) {
        let Some(next) = self.next[running.index()].get() else { return };
        let overlap =
            self.trace.at(next).detail().replay.as_ref().and_then(|replay| replay.overlap);
        if let Some(overlap) = overlap
            && self.queues[self.trace[next].queue.index()].in_order
            && !self.injected.contains_key(&running)
        {
            let end = self.trace[running].started.or_never() + self.trace.at(running).solo_time();
            self.agenda.calendar.schedule((end - overlap).max(self.now()), Due::Overlap(running));
        }
    }

    fn satisfy(&mut self, id: CommandId, by: Event, why: Why) {
        self.inherit_failure(id, by, why);
        self.raise_bound(id, by, why, self.now());
        let pending = &mut self.dependencies.waiting[id.index()].pending;
        *pending -= 1;
        if *pending == 0 {
            if self.is_doomed(id) {
                (self.trace[id].cause, self.trace[id].why) = (by, why);
            }
            self.proceed(id);
        }
    }

    /// Keeps a command from being released until the gap after a prerequisite's end has passed.
    fn raise_bound(&mut self, id: CommandId, by: Event, why: Why, end: Time) {
        let bound = end + self.gap(by, id);
        let record = &mut self.trace[id];
        if bound >= record.released {
            (record.released, record.cause, record.why) = (bound, by, why);
        }
    }

    fn gap(&self, after: Event, id: CommandId) -> Duration {
        let (latency, record) = (&self.trace.spec().latency, &self.trace[id]);
        if let Some(replay) = &self.trace.details[record.detail].replay
            && (replay.gap.is_some() || replay.overlap.is_some())
        {
            return replay.gap.unwrap_or_default();
        }
        let Some(before) = after.command() else { return latency.signal };
        let (from, to) = (self.trace[before].kind, record.kind);
        match (from.crosses_link(), to.crosses_link()) {
            _ if to.is_marker() => Duration::ZERO,
            (false, false) => {
                let crosses = self.trace[before].queue != record.queue;
                let others = self.gpu.occupied_channels().saturating_sub(1);
                latency.gap
                    + latency.cross_queue.times(crosses.into())
                    + latency.scan.times(others.into())
            }
            (true, true) if from.direction() == to.direction() => Duration::ZERO,
            _ => latency.handover,
        }
    }

    pub(super) fn is_doomed(&self, id: CommandId) -> bool {
        !self.trace.failures.is_empty() && self.trace.failures.contains_key(&id)
    }

    fn inherit_failure(&mut self, id: CommandId, from: Event, why: Why) {
        let carries = match from.owner() {
            Owner::Command(command) => match self.trace[command].state {
                State::Failed | State::Refused => true,
                // The commands behind a reset survive it.
                State::Reset => why == Why::Listed,
                _ => false,
            },
            Owner::User(user) => {
                self.trace[user].signal.is_some_and(|signal| signal.error.is_some())
            }
        };
        if carries {
            self.doom(id, from);
        }
    }

    fn doom(&mut self, id: CommandId, failed: Event) {
        let Failure { code, origin } = self.failure_of(failed);
        let code =
            if self.trace.spec().driver.inherits_error { code } else { Status::DEPENDANT_CODE };
        self.trace.failures.entry(id).or_insert(Failure { code, origin });
    }

    fn failure_of(&self, failed: Event) -> Failure {
        let own = Failure { code: self.trace.status(failed).opencl_code(), origin: failed };
        failed.command().and_then(|id| self.trace.failures.get(&id)).copied().unwrap_or(own)
    }
}
