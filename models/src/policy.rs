//! Which ready command goes next. A policy chooses; the engines act.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::Arc;

use cmdsim_sim::{Duration, Keyed, Time};

use crate::{CommandId, Job, QueueId, Urgency};

/// A command that is ready and waits for an engine or for compute units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its position in enqueue order. The kernels of one task share it.
    pub command: CommandId,
    /// Its queue.
    pub queue: QueueId,
    /// Higher is more urgent.
    pub priority: i32,
    /// When it reached the engine.
    pub ready: Time,
    /// How long it would run with the device to itself.
    pub duration: Duration,
    /// When the pass of its periodic loop is due.
    pub deadline: Option<Time>,
    /// The longest chain of work from its start to the end of the program, itself included. A
    /// `Context` cannot see ahead, so there it is just the command's own `duration`.
    pub longest_path: Duration,
    pub(crate) kernel: u8,
    pub(crate) slot: u32,
}

impl Candidate {
    pub(crate) fn new(
        job: &Job<'_>,
        urgency: Urgency,
        kernel: u8,
        slot: u32,
        duration: Duration,
        ready: Time,
    ) -> Self {
        let &Job { id: command, queue, priority, .. } = job;
        let (deadline, longest_path) = (urgency.deadline, urgency.longest_path.max(duration));
        Self { command, queue, priority, ready, duration, deadline, longest_path, kernel, slot }
    }
}

/// The ready commands of one engine, and the order in which they go.
///
/// The engine serves only the command that [`peek`](Policy::peek) shows, and pops it once all its
/// work has started. A kernel that does not fit therefore blocks those behind it, and running
/// work-groups are never preempted.
///
/// A policy must show only commands that it was given and has not popped, and one whenever it holds
/// any. A run under one that does not may panic.
pub trait Policy {
    /// Adds a command that has become ready.
    fn push(&mut self, candidate: Candidate);
    /// The command to go next; `None` only when there is none. It is asked whenever a command arrives or
    /// room frees up.
    fn peek(&mut self, now: Time) -> Option<Candidate>;
    /// Removes the command that `peek` last showed.
    fn pop(&mut self);
}

/// Makes a policy for each engine.
pub type PolicyFactory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

type Standing<K> = (K, Time, CommandId, u8);

/// The policy that ranks each command once, lowest first. Ties go by readiness, then enqueue order.
#[derive(Debug)]
pub struct Ranked<K, F> {
    rank: F,
    heap: BinaryHeap<Reverse<Keyed<Standing<K>, Candidate>>>,
}

impl<K: Ord, F: FnMut(&Candidate) -> K> Ranked<K, F> {
    /// A policy that serves commands in ascending order of `rank`.
    pub fn new(rank: F) -> Self {
        Self { rank, heap: BinaryHeap::new() }
    }
}

impl<K: Ord, F: FnMut(&Candidate) -> K> Policy for Ranked<K, F> {
    fn push(&mut self, candidate: Candidate) {
        let standing =
            ((self.rank)(&candidate), candidate.ready, candidate.command, candidate.kernel);
        self.heap.push(Reverse(Keyed(standing, candidate)));
    }

    fn peek(&mut self, _: Time) -> Option<Candidate> {
        self.heap.peek().map(|entry| entry.0.1)
    }

    fn pop(&mut self) {
        self.heap.pop();
    }
}

/// Stays with a queue while it has a transfer ready, then moves to the next queue that has one.
#[derive(Default)]
pub(crate) struct Sticky {
    queues: BTreeMap<QueueId, VecDeque<Candidate>>,
    current: Option<QueueId>,
}

impl Sticky {
    fn front(&self) -> Option<Candidate> {
        let onwards = self.queues.range(self.current.unwrap_or(QueueId(0))..);
        onwards.chain(&self.queues).next()?.1.front().copied()
    }
}

impl Policy for Sticky {
    fn push(&mut self, candidate: Candidate) {
        self.queues.entry(candidate.queue).or_default().push_back(candidate);
    }

    fn peek(&mut self, _: Time) -> Option<Candidate> {
        self.front()
    }

    fn pop(&mut self) {
        let Some(Candidate { queue, .. }) = self.front() else { return };
        self.current = Some(queue);
        let transfers = self.queues.entry(queue).or_default();
        transfers.pop_front();
        if transfers.is_empty() {
            self.queues.remove(&queue);
        }
    }
}
