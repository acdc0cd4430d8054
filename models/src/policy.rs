//! Which ready command goes next. A policy chooses; the engines act.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use cmdsim_sim::{Duration, Time, stream};
use rand::RngExt;

use crate::spec::PolicyName;
use crate::{CommandId, Job, QueueId};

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

impl Job {
    pub(crate) fn candidate(&self, ready: Time, duration: Duration, slot: u32) -> Candidate {
        let &Self { id: command, queue, priority, deadline, longest_path, .. } = self;
        Candidate {
            command,
            queue,
            priority,
            ready,
            duration,
            deadline,
            longest_path: longest_path.max(duration),
            kernel: 0,
            slot,
        }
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

/// The policy that ranks each command once, lowest first. Ties go by readiness, then enqueue order.
#[derive(Debug)]
pub struct Ranked<K, F> {
    rank: F,
    heap: BinaryHeap<Entry<K>>,
}

impl<K: Ord, F: FnMut(&Candidate) -> K> Ranked<K, F> {
    /// A policy that serves commands in ascending order of `rank`.
    pub fn new(rank: F) -> Self {
        Self { rank, heap: BinaryHeap::new() }
    }
}

impl<K: Ord, F: FnMut(&Candidate) -> K> Policy for Ranked<K, F> {
    fn push(&mut self, candidate: Candidate) {
        self.heap.push(Entry((self.rank)(&candidate), candidate));
    }

    fn peek(&mut self, _: Time) -> Option<Candidate> {
        self.heap.peek().map(|entry| entry.1)
    }

    fn pop(&mut self) {
        self.heap.pop();
    }
}

#[derive(Debug)]
struct Entry<K>(K, Candidate);

impl<K: Ord> Ord for Entry<K> {
    /// Reversed, since the heap yields its greatest entry first.
    fn cmp(&self, other: &Self) -> Ordering {
        let tie = |c: &Candidate| (c.ready, c.command, c.kernel);
        other.0.cmp(&self.0).then_with(|| tie(&other.1).cmp(&tie(&self.1)))
    }
}

impl<K: Ord> PartialOrd for Entry<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Ord> PartialEq for Entry<K> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K: Ord> Eq for Entry<K> {}

impl PolicyName {
    pub(crate) fn build(self, seed: u64) -> Box<dyn Policy> {
        use std::cmp::Reverse;
        const RANDOM_STREAM: u64 = u64::MAX;
        match self {
            Self::Priority => Box::new(Ranked::new(|c| Reverse(c.priority))),
            Self::Fifo => Box::new(Ranked::new(|_| ())),
            Self::Edf => Box::new(Ranked::new(|c| c.deadline.unwrap_or(Time::MAX))),
            Self::CriticalPath => Box::new(Ranked::new(|c| Reverse(c.longest_path))),
            Self::Shortest => Box::new(Ranked::new(|c| c.duration)),
            Self::Random => Box::new(Ranked::new(move |c| {
                stream(seed, RANDOM_STREAM, c.command.0.into()).random::<u64>()
            })),
        }
    }
}
