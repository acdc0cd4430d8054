//! Hardware channels: a few in-order lanes that all queues share.
//!
//! A command leaves its channel when it is released and all those ahead of it have left. One that
//! waits at the head therefore holds up other queues' commands behind it.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::spec::Spec;
use crate::{CommandId, Job, QueueId};

impl Spec {
    /// The channel that a queue's kernels and markers pass through, if channels are limited.
    pub fn channel(&self, queue: QueueId) -> Option<u32> {
        self.channels.map(|count| queue.0 % count)
    }
}

#[derive(Debug)]
pub(crate) struct Channels {
    lanes: Vec<VecDeque<CommandId>>,
    /// How many of the lanes hold a command.
    pub occupied: u32,
    /// Commands that are done with waiting but not yet at the head; `None` for a cancelled one.
    held: HashMap<CommandId, Option<Job>>,
}

impl Channels {
    pub fn new(count: u32) -> Self {
        Self { lanes: vec![VecDeque::new(); count as usize], occupied: 0, held: HashMap::default() }
    }

    pub fn submit(&mut self, channel: u32, command: CommandId) {
        let lane = &mut self.lanes[channel as usize];
        self.occupied += u32::from(lane.is_empty());
        lane.push_back(command);
    }

    pub fn head(&self, channel: u32) -> Option<CommandId> {
        self.lanes[channel as usize].front().copied()
    }

    pub fn held(&self) -> impl Iterator<Item = &Job> {
        self.held.values().flatten()
    }

    /// Lets a command go, and passes to `leave` each job that leaves the channel as a result, with
    /// the command that had held it up.
    pub fn release(
        &mut self,
        channel: u32,
        command: CommandId,
        job: Option<Job>,
        mut leave: impl FnMut(Job, Option<CommandId>),
    ) {
        if self.head(channel) != Some(command) {
            self.held.insert(command, job);
            return;
        }
        let lane = &mut self.lanes[channel as usize];
        lane.pop_front();
        if let Some(job) = job {
            leave(job, None);
        }
        while let Some(next) = lane.front().and_then(|head| self.held.remove(head)) {
            lane.pop_front();
            if let Some(job) = next {
                leave(job, Some(command));
            }
        }
        self.occupied -= u32::from(lane.is_empty());
    }
}
