//! Which ready command goes next. A policy chooses; the engines act.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cmdsim_sim::{Duration, InstantKey, Keyed, Moment, Time};
use send_wrapper::SendWrapper;

use crate::{CommandId, Job, JobNames, Kernel, Load, QueueId, Urgency};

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
    /// How many work-groups it has, if it is a kernel that has any.
    pub groups: Option<u32>,
    names: JobNames,
    load: Load,
    pub(crate) kernel: u8,
    pub(crate) slot: u32,
}

impl Candidate {
    /// `own` is its kernel, if it has one, which is at the position `kernel` of a task. It is inlined, so that the
    /// job need not be in memory.
    #[inline(always)]
    pub(crate) fn new(
        job: &Job<'_>,
        urgency: Urgency,
        (kernel, own): (u8, Option<&Kernel>),
        slot: u32,
        duration: Duration,
        ready: Moment,
    ) -> Self {
        let (&Job { id: command, queue, priority, .. }, Urgency { deadline, names, .. }) =
            (job, urgency);
        let longest_path = urgency.longest_path.max(duration);
        let groups = own.and_then(|own| own.demand.grid()).map(|grid| grid.groups);
        let load = own.map_or(Load::NONE, |own| own.load);
        Self {
            command,
            queue,
            priority,
            ready: ready.stowed(),
            duration,
            deadline: deadline.map(Moment::stowed),
            longest_path,
            names,
            groups,
            load,
            kernel,
            slot,
        }
    }

    /// Its name as it is written, without its pass.
    pub fn name(&self) -> Option<&str> {
        self.names.name
    }

    /// Its label.
    pub fn label(&self) -> Option<&str> {
        self.names.label
    }

    /// The name of its queue.
    pub fn queue_name(&self) -> &str {
        self.names.queue
    }

    /// The name of its context, if the scenario has contexts.
    pub fn context(&self) -> Option<&str> {
        self.names.context
    }

    pub(crate) fn arrival(&self) -> InstantKey {
        Moment::from(self.ready).key()
    }

    /// The share of the device's peak compute that it uses when alone, or 0 without a `load`.
    pub fn compute_load(&self) -> f64 {
        self.load.compute()
    }

    /// The same for the bandwidth of the device's memory.
    pub fn memory_load(&self) -> f64 {
        self.load.memory()
    }
}

/// The ready commands of one engine, and the order in which they go.
///
/// The engine serves only the command that [`peek`](Policy::peek) shows, and pops it once all its
/// work has started. A kernel that does not fit therefore blocks those behind it.
///
/// Each copy engine has a policy of its own, and so do the kernels of each context in each partition.
/// Kernels can be stopped only if the device's `preemption`, or their queue's, is `instant` or `restart`;
/// transfers never are.
///
/// A policy must show only commands that it was given and has not popped. A run under one that does not
/// may panic.
#[allow(unused_variables, reason = "the names document the arguments")]
pub trait Policy {
    /// Adds a command that has become ready, or one that it had popped and that has been preempted.
    fn push(&mut self, candidate: Candidate);
    /// The command to go next, or `None` to start nothing for now. It is asked whenever a command arrives,
    /// room frees up or the policy wakes, and may be asked again at any time.
    fn peek(&mut self, now: Time) -> Option<Candidate>;
    /// Removes the command that `peek` last showed.
    fn pop(&mut self);

    /// When to be asked again, even if nothing else happens. That must be later than `now`, and counts
    /// only while one of its commands waits or runs.
    fn wake_at(&mut self, now: Time) -> Option<Time> {
        None
    }

    /// One of its commands has started, or goes on after it was stopped.
    fn started(&mut self, command: &Candidate, now: Time) {}

    /// One of its kernels has been stopped before its end, by a preemption or a context switch.
    fn stopped(&mut self, command: &Candidate, now: Time) {}

    /// One of its commands has ended.
    fn ended(&mut self, command: &Candidate, now: Time) {}

    /// Whether the kernel that `peek` shows may take the room of one that runs. Of those that it may, the
    /// latest to start are stopped, and no more than it needs.
    fn preempts(&mut self, waiting: &Candidate, running: &Candidate) -> bool {
        false
    }

    /// Whether to stop a running kernel now, even if no other needs its room.
    fn evicts(&mut self, running: &Candidate, now: Time) -> bool {
        false
    }

    /// Whether it reads [`Candidate::longest_path`], for which the scenario is simulated once beforehand.
    fn needs_longest_paths(&self) -> bool {
        true
    }
}

/// Makes a policy for each engine.
pub type PolicyFactory = Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>;

/// A user's policy in a run. Other runs are copied, and move between threads, as they are explored; one with this
/// never is.
pub(crate) struct UsersPolicy(SendWrapper<Box<dyn Policy>>);

impl UsersPolicy {
    pub fn new(make: &PolicyFactory) -> Self {
        Self(SendWrapper::new(make()))
    }
}

impl Clone for UsersPolicy {
    fn clone(&self) -> Self {
        unreachable!("a run under a user's policy is not copied")
    }
}

impl Deref for UsersPolicy {
    type Target = dyn Policy;

    fn deref(&self) -> &Self::Target {
        &**self.0
    }
}

impl DerefMut for UsersPolicy {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut **self.0
    }
}

type Standing<K> = (K, Time, CommandId, u8);

/// The policy that ranks each command as it arrives, lowest first. Ties go by readiness, then enqueue order.
///
/// Where kernels can be preempted, a lower rank preempts a higher one, and commands are ranked again for that.
#[derive(Debug)]
pub struct Ranked<K, F> {
    rank: F,
    needs_longest_paths: bool,
    heap: BinaryHeap<Reverse<Keyed<Standing<K>, Candidate>>>,
}

impl<K: Ord, F: FnMut(&Candidate) -> K> Ranked<K, F> {
    /// A policy that serves commands in ascending order of `rank`.
    pub fn new(rank: F) -> Self {
        Self { rank, needs_longest_paths: true, heap: BinaryHeap::new() }
    }

    /// The same for a rank that does not read [`Candidate::longest_path`], which spares a simulation.
    #[must_use]
    pub fn without_longest_paths(self) -> Self {
        Self { needs_longest_paths: false, ..self }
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

    fn preempts(&mut self, waiting: &Candidate, running: &Candidate) -> bool {
        (self.rank)(waiting) < (self.rank)(running)
    }

    fn needs_longest_paths(&self) -> bool {
        self.needs_longest_paths
    }
}

/// Stays with a queue while it has a transfer ready, then moves to the next queue that has one.
#[derive(Clone, Default)]
pub(crate) struct Sticky {
    pub queues: BTreeMap<QueueId, VecDeque<Candidate>>,
    pub current: Option<QueueId>,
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
