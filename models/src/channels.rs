//! Hardware channels: a few in-order lanes that all queues share.
//!
//! A command leaves its channel when it is released and all those ahead of it have left. One that
//! waits at the head therefore holds up other queues' commands behind it. In a serial channel a kernel
//! stays at the head while it runs.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::spec::Spec;
use crate::{CommandId, Job, QueueId, Work};

#[derive(Debug)]
pub(crate) struct Channels {
    lanes: Vec<VecDeque<CommandId>>,
    /// For serial channels. Any other is a queue's for good.
    loans: Option<Loans>,
    /// How many of the lanes hold a command.
    pub occupied: u32,
    /// Commands that are done with waiting but not yet at the head; `None` for a cancelled one.
    held: HashMap<CommandId, Option<Job>>,
}

/// A queue keeps its channel until another queue takes it, and then takes the next in turn.
#[derive(Debug, Default)]
struct Loans {
    /// How many have been made.
    made: usize,
    /// Each queue's latest.
    latest: HashMap<QueueId, usize>,
    /// The lane of each command that is in one.
    lanes: HashMap<CommandId, usize>,
}

impl Loans {
    fn lend(&mut self, queue: QueueId, command: CommandId, count: usize) {
        let loan = self
            .latest
            .get(&queue)
            .copied()
            .filter(|loan| self.made - loan <= count)
            .unwrap_or(self.made);
        self.made = self.made.max(loan + 1);
        self.latest.insert(queue, loan);
        self.lanes.insert(command, loan % count);
    }
}

impl Channels {
    /// `None` where there is no limit on channels.
    pub fn new(spec: &Spec) -> Option<Self> {
        let (lanes, loans) = (
            vec![VecDeque::new(); spec.channels? as usize],
            spec.serial_channels.then(Loans::default),
        );
        Some(Self { lanes, loans, occupied: 0, held: HashMap::default() })
    }

    fn lane(&self, queue: QueueId, command: CommandId) -> usize {
        self.loans
            .as_ref()
            .map_or_else(|| queue.index() % self.lanes.len(), |loans| loans.lanes[&command])
    }

    pub fn submit(&mut self, queue: QueueId, command: CommandId) {
        if let Some(loans) = &mut self.loans {
            loans.lend(queue, command, self.lanes.len());
        }
        let lane = self.lane(queue, command);
        self.occupied += u32::from(self.lanes[lane].is_empty());
        self.lanes[lane].push_back(command);
    }

    /// Each released job that is still in its channel, with the command at that channel's head.
    pub fn held(&self) -> impl Iterator<Item = (CommandId, CommandId)> {
        self.held
            .values()
            .flatten()
            .map(|job| (job.id, self.lanes[self.lane(job.queue, job.id)][0]))
    }

    /// Lets a command go, or without a job gives up its place. Passes to `pass` each job that goes on
    /// to the engines as a result, with the command that had held it up.
    pub fn release(
        &mut self,
        queue: QueueId,
        command: CommandId,
        job: Option<Job>,
        mut pass: impl FnMut(Job, Option<CommandId>),
    ) {
        let lane = self.lane(queue, command);
        let (lane, mut next, mut behind) = (&mut self.lanes[lane], Some(job), None);
        if lane.front() != Some(&command) {
            self.held.insert(command, next.flatten());
            return;
        }
        while let Some(job) = next {
            if let Some(job) = job {
                let stays = self.loans.is_some() && !matches!(job.work, Work::Marker);
                pass(job, behind);
                if stays {
                    return;
                }
            }
            if let Some((gone, loans)) = lane.pop_front().zip(self.loans.as_mut()) {
                loans.lanes.remove(&gone);
            }
            (next, behind) = (lane.front().and_then(|head| self.held.remove(head)), Some(command));
        }
        self.occupied -= u32::from(lane.is_empty());
    }
}
