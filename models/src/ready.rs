//! The jobs that wait for one engine, in the order of its policy.

use cmdsim_sim::{Chooser, Duration, PriorityQueue, Time};

use crate::policy::{Candidate, Policy};
use crate::spec::PolicyName;
use crate::{CommandId, Job, Sink};

/// The job at the front.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Front {
    pub command: CommandId,
    /// Where its engine keeps it.
    pub slot: u32,
    /// When it reached the engine.
    pub ready: Time,
}

/// The policy's rank, then readiness, then enqueue order and position in a task.
type Precedence = (u64, Time, u64);

pub(crate) enum ReadyQueue {
    /// A built-in policy, which ranks each job once.
    Ranked(PolicyName, PriorityQueue<Precedence, (CommandId, u32)>),
    Custom(Box<dyn Policy>),
}

impl ReadyQueue {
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
        let (policy, queue) = match self {
            Self::Ranked(policy, queue) => (policy, queue),
            Self::Custom(policy) => {
                return policy.push(Candidate::new(job, kernel, slot, duration(), sink.now()));
            }
        };
        let rank = match policy {
            PolicyName::Priority => i32::MAX.abs_diff(job.priority).into(),
            PolicyName::Fifo => 0,
            PolicyName::Edf => job.deadline.unwrap_or(Time::MAX).elapsed().as_ps(),
            PolicyName::CriticalPath => !job.longest_path.max(duration()).as_ps(),
            PolicyName::Shortest => duration().as_ps(),
            PolicyName::Random => sink.chooser().rank(job.id.0.into()),
        };
        let precedence = (rank, sink.now(), u64::from(job.id.0) << 8 | u64::from(kernel));
        queue.push(precedence, (job.id, slot));
        if sink.chooser().is_replaying() {
            choose_place(queue, precedence, sink.chooser());
        }
    }

    #[inline(always)]
    pub fn peek(&mut self, now: Time) -> Option<Front> {
        match self {
            Self::Ranked(_, queue) => {
                queue.peek().map(|&((_, ready, _), (command, slot))| Front { command, slot, ready })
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
            Self::Ranked(_, queue) => _ = queue.pop(),
            Self::Custom(policy) => policy.pop(),
        }
    }
}

/// Lets the chooser move a new job among those of its rank that became ready with it.
#[cold]
fn choose_place<V: Copy>(
    queue: &mut PriorityQueue<Precedence, V>,
    new: Precedence,
    chooser: &mut Chooser,
) {
    let mut tied = queue.entries();
    tied.retain(|&((rank, ready, _), _)| (rank, ready) == (new.0, new.1));
    tied.sort_unstable_by_key(|&(precedence, _)| precedence);
    let (places, mut jobs): (Vec<_>, Vec<_>) = tied.into_iter().unzip();
    let usual = places.partition_point(|&place| place < new);
    let job = jobs.remove(usual);
    jobs.insert((usual + chooser.pick(places.len())) % places.len(), job);
    let untied = queue.entries().into_iter().filter(|(place, _)| !places.contains(place));
    let mut reordered = PriorityQueue::default();
    untied
        .chain(places.iter().copied().zip(jobs))
        .for_each(|(place, job)| reordered.push(place, job));
    *queue = reordered;
}
