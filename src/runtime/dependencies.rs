//! Each command's prerequisites: how many are left, and when the last of them lets it go.

use std::collections::TryReserveError;

use cmdsim_models::CommandId;
use cmdsim_sim::{Duration, Time};

use super::Runtime;
use crate::program::StepId;
use crate::program::op::Enqueue;
use crate::trace::tables::{Link, Owner, Record, Stamp, State, Why};
use crate::trace::{Event, Status};

/// The end of a list of waiting edges.
pub(super) const NO_EDGE: u32 = u32::MAX;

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

#[derive(Debug, Default)]
pub(super) struct Dependencies {
    waiting: Vec<Waiting>,
    pub flags: Vec<Flags>,
    user_dependants: Vec<u32>,
    /// For each edge of the trace, the next that waits for the same event.
    next_edge: Vec<u32>,
    /// The failure after which nothing new runs, on a driver that loses its context.
    pub lost: Option<Event>,
    scratch: Vec<u32>,
}

impl Dependencies {
    pub fn is_ready(&self, command: CommandId) -> bool {
        self.waiting[command.index()].pending == 0
    }

    pub fn add_pending(&mut self, command: CommandId) {
        self.waiting[command.index()].pending += 1;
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
        self.trace.records.0.try_reserve_exact(commands)?;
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
        self.trace.records.0.push(Record {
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
        self.take_turn(id, command, list.is_empty());
        if let Some(origin) = self.dependencies.lost {
            self.doom(id, origin);
        }
        if self.dependencies.is_ready(id) {
            self.proceed(id);
        }
        id
    }

    pub(super) fn depend(&mut self, id: CommandId, on: Event, why: Why) {
        let Some(end) = self.trace.end_of(on) else {
            let edge = self.trace.edges.to.len() as u32;
            let next = std::mem::replace(self.dependencies.dependants(on), edge);
            self.dependencies.add_pending(id);
            return self.add_edge(on, id, why, next);
        };
        self.raise_bound(id, on, why, end);
        // Only a wait list carries a failure from before the enqueue.
        if why == Why::Listed {
            self.add_edge(on, id, why, NO_EDGE);
            self.inherit_failure(id, on, why);
        }
    }

    pub(super) fn add_edge(&mut self, from: Event, to: CommandId, why: Why, next: u32) {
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

    pub(super) fn satisfy(&mut self, id: CommandId, by: Event, why: Why) {
        self.inherit_failure(id, by, why);
        self.raise_bound(id, by, why, self.now());
        let pending = &mut self.dependencies.waiting[id.index()].pending;
        *pending -= 1;
        if *pending == 0 {
            if self.is_doomed(id) {
                (self.trace.records[id].cause, self.trace.records[id].why) = (by, why);
            }
            self.proceed(id);
        }
    }

    /// Keeps a command from being released until the gap after a prerequisite's end has passed.
    pub(super) fn raise_bound(&mut self, id: CommandId, by: Event, why: Why, end: Time) {
        let bound = end + self.gap(by, id);
        let record = &mut self.trace.records[id];
        if bound >= record.released {
            (record.released, record.cause, record.why) = (bound, by, why);
        }
    }

    fn gap(&self, after: Event, id: CommandId) -> Duration {
        let (latency, record) = (&self.trace.spec().latency, &self.trace.records[id]);
        if let Some(replay) = &self.trace.details[record.detail].replay
            && (replay.gap.is_some() || replay.overlap.is_some())
        {
            return replay.gap.unwrap_or_default();
        }
        let Some(before) = after.command() else { return latency.signal };
        let (from, to) = (self.trace.records[before].kind, record.kind);
        match (from.crosses_link(), to.crosses_link()) {
            _ if to.is_marker() => Duration::ZERO,
            (false, false) => {
                let crosses = self.trace.records[before].queue != record.queue;
                let others = self.gpu.occupied_channels().saturating_sub(1);
                latency.gap
                    + latency.cross_queue.times(crosses.into())
                    + latency.scan.times(others.into())
            }
            (true, true) if from.direction() == to.direction() => Duration::ZERO,
            _ => latency.handover,
        }
    }
}
