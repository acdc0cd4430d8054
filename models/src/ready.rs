//! The jobs that wait for one engine, in the order of its policy.

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Chooser, Duration, InstantKey, Moment, PriorityQueue, Span};

use crate::policy::{Candidate, Policy, Sticky, UsersPolicy};
use crate::spec::PolicyName;
use crate::{CommandId, Job, Sink};

/// So many jobs that have left may stay in a line, so that a short one is seldom moved.
const SLACK: usize = 32;

/// The job at the front.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Front {
    pub command: CommandId,
    /// Where its engine keeps it.
    pub slot: u32,
    /// When it reached the engine.
    pub ready: InstantKey,
}

/// A job's place under a built-in policy. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Precedence {
    pub rank: Span,
    ready: InstantKey,
    /// Enqueue order, and position in a task.
    order: u64,
}

type Waiter = (Precedence, (CommandId, u32));

/// The jobs of a built-in policy, which ranks each once.
#[derive(Clone)]
pub(crate) struct RankedJobs {
    policy: PolicyName,
    /// Ascending from `head`. Most jobs belong at the back, or just before it.
    line: Vec<Waiter>,
    /// How many of the line have left it. A `VecDeque` would cost a call for each push.
    head: usize,
    /// Those that belong further ahead.
    others: PriorityQueue<Precedence, (CommandId, u32)>,
    /// Under a chooser that is steered: for each tie that it has broken, the commands in it, the winner first.
    broken_ties: Vec<Vec<CommandId>>,
}

// A plain tag is quicker to test than one hidden in a field.
#[derive(Clone)]
#[repr(u8)]
pub(crate) enum ReadyQueue {
    Ranked(RankedJobs),
    Custom(Box<Arbiter>),
}

/// A policy that keeps its own jobs.
#[derive(Clone)]
pub(crate) enum Arbiter {
    Sticky(Sticky),
    Own(UsersPolicy),
}

impl Arbiter {
    fn policy(&mut self) -> &mut dyn Policy {
        match self {
            Self::Sticky(sticky) => sticky,
            Self::Own(own) => &mut **own,
        }
    }
}

impl ReadyQueue {
    pub fn ranked(policy: PolicyName) -> Self {
        Self::Ranked(RankedJobs {
            policy,
            line: Vec::new(),
            head: 0,
            others: PriorityQueue::default(),
            broken_ties: Vec::new(),
        })
    }

    /// Adds a job, or the kernel at position `kernel` of a task. Kernels under a user's policy come by [`insert`](Self::insert).
    #[inline(always)]
    pub fn push(
        &mut self,
        job: &Job<'_>,
        kernel: u8,
        slot: u32,
        duration: impl FnOnce() -> Duration,
        sink: &mut impl Sink,
    ) {
        let jobs = match self {
            Self::Ranked(jobs) => jobs,
            Self::Custom(arbiter) => {
                let urgency = sink.urgency(job.id);
                return arbiter.policy().push(Candidate::new(
                    job,
                    urgency,
                    (kernel, None),
                    slot,
                    duration(),
                    sink.now(),
                ));
            }
        };
        let rank = match jobs.policy {
            PolicyName::Priority => by_priority(job.priority),
            other => rank(other, job.id, duration(), sink),
        };
        let order = enqueue_order(job.id, kernel);
        let new = (Precedence { rank, ready: sink.now().key(), order }, (job.id, slot));
        if jobs.line.last().is_none_or(|last| last.0.is_before(new.0)) {
            jobs.line.push(new);
        } else {
            jobs.push_ahead(new);
        }
    }

    /// Under a user's policy, all begin with one rank.
    pub fn precedence(&self, job: &Candidate, sink: &mut impl Sink) -> Precedence {
        let rank = match self {
            Self::Ranked(RankedJobs { policy: PolicyName::Priority, .. }) => {
                by_priority(job.priority)
            }
            Self::Ranked(jobs) => rank(jobs.policy, job.command, job.duration, sink),
            Self::Custom(_) => Duration::LIMIT.into(),
        };
        Precedence { rank, ready: job.arrival(), order: enqueue_order(job.command, job.kernel) }
    }

    /// Adds a job whose precedence its engine keeps, since it may come back.
    pub fn insert(&mut self, job: Candidate, precedence: Precedence) {
        match self {
            Self::Custom(arbiter) => arbiter.policy().push(job),
            Self::Ranked(jobs) => jobs.others.push(precedence, (job.command, job.slot)),
        }
    }

    /// The policy, if it keeps its own jobs.
    pub fn policy(&mut self) -> Option<&mut dyn Policy> {
        if let Self::Custom(arbiter) = self { Some(arbiter.policy()) } else { None }
    }

    /// Whether it is sure to hold nothing. A user's policy is always asked.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Ranked(jobs) if jobs.line.is_empty() && jobs.others.is_empty())
    }

    #[inline(always)]
    pub fn peek(&mut self, now: Moment) -> Option<Front> {
        match self {
            Self::Ranked(jobs) => {
                let front =
                    if jobs.other_leads() { jobs.others.peek() } else { jobs.line.get(jobs.head) };
                front.map(|&(place, (command, slot))| Front { command, slot, ready: place.ready })
            }
            Self::Custom(arbiter) => arbiter.policy().peek(now.stowed()).map(|c| Front {
                command: c.command,
                slot: c.slot,
                ready: c.arrival(),
            }),
        }
    }

    /// Removes what [`peek`](Self::peek) last showed.
    #[inline(always)]
    pub fn pop(&mut self) {
        match self {
            Self::Ranked(jobs) if jobs.other_leads() => _ = jobs.others.pop(),
            Self::Ranked(jobs) => jobs.leave_line(),
            Self::Custom(arbiter) => arbiter.policy().pop(),
        }
    }

    /// Before a [`peek`](Self::peek): lets the chooser say which of the commands that tie for the front has it.
    pub fn break_tie(&mut self, chooser: &mut Chooser) {
        if let Self::Ranked(jobs) = self
            && chooser.is_steered()
        {
            jobs.break_tie(chooser);
        }
    }

    /// `job` adds what its engine keeps in a slot.
    pub fn describe(&self, signature: &mut Signature, job: impl Fn(&mut Signature, u32)) {
        let waiter = |signature: &mut Signature, (command, slot): (CommandId, u32)| {
            signature.name(command.index());
            job(signature, slot);
        };
        match self {
            Self::Ranked(jobs) => {
                signature.list(jobs.in_order().chunk_by(are_tied), |signature, tie| {
                    let (Precedence { rank, ready, .. }, (first, _)) = tie[0];
                    signature.time(rank);
                    signature.add(ready == signature.now().key());
                    signature.list(jobs.is_broken(tie).then_some(first.index()), Signature::name);
                    signature.set(tie.iter().map(|own| own.1), waiter);
                })
            }
            Self::Custom(arbiter) => {
                let Arbiter::Sticky(Sticky { queues, current }) = &**arbiter else {
                    return signature.leave_out_if(true);
                };
                signature.add(current);
                signature
                    .list(queues.values().flatten().map(|own| (own.command, own.slot)), waiter);
            }
        }
    }
}

/// By command, and within a task by kernel.
#[inline(always)]
fn enqueue_order(command: CommandId, kernel: u8) -> u64 {
    u64::from(command.0) << 8 | u64::from(kernel)
}

#[inline(always)]
fn by_priority(priority: i32) -> Span {
    Duration::from_ps(i32::MAX.abs_diff(priority).into()).into()
}

/// It is a span, since it may be a time that depends on draws.
#[inline(never)]
fn rank(policy: PolicyName, command: CommandId, duration: Duration, sink: &mut impl Sink) -> Span {
    match policy {
        PolicyName::Priority | PolicyName::Fifo => Span::ZERO,
        PolicyName::Edf => sink.urgency(command).deadline.unwrap_or(Moment::NEVER).elapsed(),
        PolicyName::CriticalPath => {
            Duration::from_ps(!sink.urgency(command).longest_path.max(duration).as_ps()).into()
        }
        PolicyName::Shortest => duration.into(),
        PolicyName::Random => Duration::from_ps(sink.chooser().rank(command.0.into())).into(),
    }
}

impl Precedence {
    /// The same as `<`, and quicker where the ranks are plainly equal, as they mostly are.
    #[inline(always)]
    fn is_before(self, other: Self) -> bool {
        if self.rank.stowed() == other.rank.stowed() {
            (self.ready, self.order) < (other.ready, other.order)
        } else {
            self < other
        }
    }

    /// Whether only enqueue order tells them apart.
    pub fn ties_with(self, other: Self) -> bool {
        self.ready == other.ready && self.rank == other.rank
    }
}

fn are_tied(a: &Waiter, b: &Waiter) -> bool {
    a.0.ties_with(b.0)
}

impl RankedJobs {
    #[inline(always)]
    fn other_leads(&self) -> bool {
        self.others.peek().is_some_and(|other| {
            self.line.get(self.head).is_none_or(|first| other.0.is_before(first.0))
        })
    }

    #[inline(always)]
    fn leave_line(&mut self) {
        self.head += 1;
        if self.head == self.line.len() {
            self.line.clear();
            self.head = 0;
        } else if self.head > SLACK + self.line.len() / 2 {
            self.close_up();
        }
    }

    #[cold]
    fn close_up(&mut self) {
        self.line.drain(..std::mem::take(&mut self.head));
    }

    #[inline(never)]
    fn push_ahead(&mut self, new: Waiter) {
        let length = self.line.len();
        if length < self.head + 2 || self.line[length - 2].0 < new.0 {
            self.line.push(new);
            self.line.swap(length - 1, length);
        } else {
            self.others.push(new.0, new.1);
        }
    }

    fn in_order(&self) -> Vec<Waiter> {
        let mut all = self.line[self.head..].to_vec();
        for other in self.others.entries() {
            all.insert(all.partition_point(|own| own.0 < other.0), other);
        }
        all
    }

    /// Whether the first of a tie has been chosen from among all that are now in it.
    fn is_broken(&self, tie: &[Waiter]) -> bool {
        self.broken_ties.iter().any(|commands| {
            commands[0] == tie[0].1.0 && tie.iter().all(|own| commands.contains(&own.1.0))
        })
    }

    /// A tie is broken only once it is at the front, which spares an exploration the orders of all behind. The jobs
    /// change places and the keys stay, so the line is still ascending.
    fn break_tie(&mut self, chooser: &mut Chooser) {
        if !self.others.is_empty() {
            (self.line, self.head, self.others) = (self.in_order(), 0, PriorityQueue::default());
        }
        let line = &self.line[self.head..];
        self.broken_ties.retain(|commands| line.iter().any(|own| own.1.0 == commands[0]));
        let Some(tie) =
            line.chunk_by(are_tied).next().filter(|tie| tie.len() > 1 && !self.is_broken(tie))
        else {
            return;
        };
        let mut jobs: Vec<_> = tie.iter().map(|own| own.1).collect();
        let mut commands: Vec<_> = jobs.iter().map(|job| job.0).collect();
        commands.sort_unstable();
        commands.dedup();
        let winner = chooser.pick(commands.len());
        commands.swap(0, winner);
        // A task's kernels stay together, and in their order.
        jobs.sort_by_key(|job| (job.0 != commands[0], job.0));
        self.line[self.head..].iter_mut().zip(jobs).for_each(|(own, job)| own.1 = job);
        self.broken_ties.retain(|earlier| !commands.contains(&earlier[0]));
        self.broken_ties.push(commands);
    }
}
