//! The jobs that wait for one engine, in the order of its policy.

use cmdsim_sim::{Chooser, Duration, PriorityQueue, Time};

use crate::policy::{Candidate, Policy};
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
    pub ready: Time,
}

/// A job's place under a built-in policy. The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Precedence {
    pub rank: u64,
    ready: Time,
    /// Enqueue order, and position in a task.
    order: u64,
}

type Waiter = (Precedence, (CommandId, u32));

/// The jobs of a built-in policy, which ranks each once.
pub(crate) struct RankedJobs {
    policy: PolicyName,
    /// Ascending from `head`. Most jobs belong at the back, or just before it.
    line: Vec<Waiter>,
    /// How many of the line have left it. A `VecDeque` would cost a call for each push.
    head: usize,
    /// Those that belong further ahead.
    others: PriorityQueue<Precedence, (CommandId, u32)>,
}

// A plain tag is quicker to test than one hidden in a field.
#[repr(u8)]
pub(crate) enum ReadyQueue {
    Ranked(RankedJobs),
    Custom(Box<dyn Policy>),
}

impl ReadyQueue {
    pub fn ranked(policy: PolicyName) -> Self {
        Self::Ranked(RankedJobs {
            policy,
            line: Vec::new(),
            head: 0,
            others: PriorityQueue::default(),
        })
    }

    /// Adds a job, or the kernel at position `kernel` of a task.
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
            Self::Custom(policy) => {
                let urgency = sink.urgency(job.id);
                return policy.push(Candidate::new(
                    job,
                    urgency,
                    kernel,
                    slot,
                    duration(),
                    sink.now(),
                ));
            }
        };
        let rank = match jobs.policy {
            PolicyName::Priority => i32::MAX.abs_diff(job.priority).into(),
            other => rank(other, job.id, duration(), sink),
        };
        let order = u64::from(job.id.0) << 8 | u64::from(kernel);
        let new = (Precedence { rank, ready: sink.now(), order }, (job.id, slot));
        if jobs.line.last().is_none_or(|last| last.0 < new.0) && !sink.chooser().is_replaying() {
            jobs.line.push(new);
        } else {
            jobs.push_ahead(new, sink.chooser());
        }
    }

    /// Under a user's policy, all begin with one rank.
    pub fn precedence(&self, job: &Candidate, sink: &mut impl Sink) -> Precedence {
        let rank = match self {
            Self::Ranked(RankedJobs { policy: PolicyName::Priority, .. }) => {
                i32::MAX.abs_diff(job.priority).into()
            }
            Self::Ranked(jobs) => rank(jobs.policy, job.command, job.duration, sink),
            Self::Custom(_) => u64::MAX,
        };
        Precedence {
            rank,
            ready: job.ready,
            order: u64::from(job.command.0) << 8 | u64::from(job.kernel),
        }
    }

    /// Adds a job whose precedence its engine keeps, since it may come back. Only a new one has ties to choose.
    pub fn insert(
        &mut self,
        job: Candidate,
        precedence: Precedence,
        chooser: Option<&mut Chooser>,
    ) {
        let entry = (job.command, job.slot);
        match (self, chooser.filter(|chooser| chooser.is_replaying())) {
            (Self::Custom(policy), _) => policy.push(job),
            (Self::Ranked(jobs), Some(chooser)) => {
                jobs.push_by_choice((precedence, entry), chooser)
            }
            (Self::Ranked(jobs), None) => jobs.others.push(precedence, entry),
        }
    }

    /// The user's policy, if it is one.
    pub fn policy(&mut self) -> Option<&mut dyn Policy> {
        if let Self::Custom(policy) = self { Some(&mut **policy) } else { None }
    }

    /// Whether it is sure to hold nothing. A user's policy is always asked.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Ranked(jobs) if jobs.line.is_empty() && jobs.others.is_empty())
    }

    #[inline(always)]
    pub fn peek(&mut self, now: Time) -> Option<Front> {
        match self {
            Self::Ranked(jobs) => {
                let front =
                    if jobs.other_leads() { jobs.others.peek() } else { jobs.line.get(jobs.head) };
                front.map(|&(place, (command, slot))| Front { command, slot, ready: place.ready })
            }
            Self::Custom(policy) => {
                policy.peek(now).map(|c| Front { command: c.command, slot: c.slot, ready: c.ready })
            }
        }
    }

    /// Removes what [`peek`](Self::peek) last showed.
    #[inline(always)]
    pub fn pop(&mut self) {
        match self {
            Self::Ranked(jobs) if jobs.other_leads() => _ = jobs.others.pop(),
            Self::Ranked(jobs) => jobs.leave_line(),
            Self::Custom(policy) => policy.pop(),
        }
    }
}

#[inline(never)]
fn rank(policy: PolicyName, command: CommandId, duration: Duration, sink: &mut impl Sink) -> u64 {
    match policy {
        PolicyName::Priority | PolicyName::Fifo => 0,
        PolicyName::Edf => sink.urgency(command).deadline.unwrap_or(Time::MAX).elapsed().as_ps(),
        PolicyName::CriticalPath => !sink.urgency(command).longest_path.max(duration).as_ps(),
        PolicyName::Shortest => duration.as_ps(),
        PolicyName::Random => sink.chooser().rank(command.0.into()),
    }
}

impl RankedJobs {
    #[inline(always)]
    fn other_leads(&self) -> bool {
        self.others
            .peek()
            .is_some_and(|other| self.line.get(self.head).is_none_or(|first| other.0 < first.0))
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
    fn push_ahead(&mut self, new: Waiter, chooser: &mut Chooser) {
        let length = self.line.len();
        if chooser.is_replaying() {
            self.push_by_choice(new, chooser);
        } else if length < self.head + 2 || self.line[length - 2].0 < new.0 {
            self.line.push(new);
            self.line.swap(length - 1, length);
        } else {
            self.others.push(new.0, new.1);
        }
    }

    /// Lets the chooser move a new job among those of its rank that became ready with it.
    fn push_by_choice(&mut self, new: Waiter, chooser: &mut Chooser) {
        self.close_up();
        let usual = self.line.partition_point(|other| other.0 < new.0);
        self.line.insert(usual, new);
        let (line, tie) = (&mut self.line, |own: &Waiter| (own.0.rank, own.0.ready));
        let first = line.partition_point(|other| tie(other) < tie(&new));
        let among = line[first..].partition_point(|other| tie(other) == tie(&new));
        let mut jobs: Vec<_> = line[first..first + among].iter().map(|own| own.1).collect();
        let job = jobs.remove(usual - first);
        // A task's kernels stay together, and in their order.
        let place = jobs
            .iter()
            .rposition(|other| other.0 == job.0)
            .map(|sibling| sibling + 1)
            .unwrap_or_else(|| {
                let is_between_commands = |&place: &usize| {
                    place == 0 || jobs.get(place).is_none_or(|next| next.0 != jobs[place - 1].0)
                };
                let places: Vec<usize> = (0..among).filter(is_between_commands).collect();
                let usual = places.partition_point(|&place| place < usual - first);
                places[(usual + chooser.pick(places.len())) % places.len()]
            });
        jobs.insert(place, job);
        line[first..].iter_mut().zip(jobs).for_each(|(own, job)| own.1 = job);
    }
}
