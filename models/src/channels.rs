//! Hardware channels: a few in-order lanes that the queues of a context share.
//!
//! A kernel or marker leaves its channel when it is released and all those ahead of it have left. One
//! that waits at the head therefore holds up other queues' commands behind it. In a serial channel a
//! kernel stays at the head while it runs.

use std::collections::VecDeque;

use cmdsim_sim::symbolic::Signature;
use foldhash::HashMap;

use crate::spec::Spec;
use crate::{CommandId, QueueId};

/// The channels of one context.
#[derive(Clone, Debug)]
pub struct Channels {
    lanes: Vec<VecDeque<CommandId>>,
    /// Only for serial channels. Otherwise a queue always uses the same one.
    rotation: Option<Rotation>,
    occupied: u32,
    /// Commands that are done with waiting but not yet at the head, and their lanes.
    held: HashMap<CommandId, (usize, Departure)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Departure {
    /// It goes on to its engine.
    Leaves,
    /// It goes on to its engine, and keeps the head until it ends.
    Stays,
    /// It will never run, or has ended.
    Vacates,
}

/// A queue keeps its channel until another queue is given it, and then takes the next in turn.
#[derive(Clone, Debug, Default)]
struct Rotation {
    turns: usize,
    /// The turn at which each queue was last given a channel.
    turn_of: HashMap<QueueId, usize>,
    lane_of: HashMap<CommandId, usize>,
}

impl Rotation {
    fn assign(&mut self, queue: QueueId, command: CommandId, lanes: usize) {
        let kept = self.turn_of.get(&queue).copied().filter(|turn| self.turns - turn <= lanes);
        let turn = kept.unwrap_or(self.turns);
        self.turns = self.turns.max(turn + 1);
        self.turn_of.insert(queue, turn);
        self.lane_of.insert(command, turn % lanes);
    }
}

impl Channels {
    /// `None` where there is no limit on channels.
    pub fn new(spec: &Spec) -> Option<Self> {
        Some(Self {
            lanes: vec![VecDeque::new(); spec.channels? as usize],
            rotation: spec.serial_channels.then(Rotation::default),
            occupied: 0,
            held: HashMap::default(),
        })
    }

    /// How many hold a command.
    pub fn occupied(&self) -> u32 {
        self.occupied
    }

    fn lane(&self, queue: QueueId, command: CommandId) -> usize {
        match &self.rotation {
            Some(rotation) => rotation.lane_of[&command],
            None => (queue.0 % self.lanes.len() as u32) as usize,
        }
    }

    /// Gives a kernel or marker its place.
    pub fn submit(&mut self, queue: QueueId, command: CommandId) {
        if let Some(rotation) = &mut self.rotation {
            rotation.assign(queue, command, self.lanes.len());
        }
        let lane = self.lane(queue, command);
        self.occupied += u32::from(self.lanes[lane].is_empty());
        self.lanes[lane].push_back(command);
    }

    /// Lets a command go. Each that goes on to its engine as a result is passed to `go`, in order.
    pub fn release(
        &mut self,
        queue: QueueId,
        command: CommandId,
        is_kernel: bool,
        go: impl FnMut(CommandId),
    ) {
        let stays = is_kernel && self.rotation.is_some();
        self.depart(queue, command, if stays { Departure::Stays } else { Departure::Leaves }, go);
    }

    /// Gives up the place of a command that will never run, or of a kernel that has ended in a serial
    /// channel. Those that it held up are passed to `go`.
    pub fn vacate(&mut self, queue: QueueId, command: CommandId, go: impl FnMut(CommandId)) {
        self.depart(queue, command, Departure::Vacates, go);
    }

    fn depart(
        &mut self,
        queue: QueueId,
        command: CommandId,
        departure: Departure,
        mut go: impl FnMut(CommandId),
    ) {
        let position = self.lane(queue, command);
        let (lane, mut next) = (&mut self.lanes[position], Some((command, departure)));
        if lane.front() != Some(&command) {
            self.held.insert(command, (position, departure));
            return;
        }
        while let Some((head, departure)) = next {
            if departure != Departure::Vacates {
                go(head);
            }
            if departure == Departure::Stays {
                return;
            }
            lane.pop_front();
            if let Some(rotation) = &mut self.rotation {
                rotation.lane_of.remove(&head);
            }
            let behind = lane.front().filter(|_| !self.held.is_empty());
            next = behind.and_then(|head| Some((*head, self.held.remove(head)?.1)));
        }
        self.occupied -= u32::from(lane.is_empty());
    }

    /// Writes out their state.
    pub fn describe(&self, signature: &mut Signature) {
        for lane in &self.lanes {
            signature.list(lane, |signature, command| {
                signature.name(command.index());
                signature.add(self.held.get(command).map(|held| held.1));
            });
        }
        if let Some(Rotation { turns, turn_of, .. }) = &self.rotation {
            let ages = turn_of.iter().map(|(queue, turn)| (queue, turns - turn));
            signature.add(turns % self.lanes.len());
            signature.set(ages.filter(|&(_, age)| age <= self.lanes.len()), Signature::add);
        }
    }

    /// Each released command that is still in its channel, with the command at that channel's head.
    pub fn held(&self) -> impl Iterator<Item = (CommandId, CommandId)> {
        let released = self.held.iter().filter(|(_, held)| held.1 != Departure::Vacates);
        released.map(|(&command, &(lane, _))| (command, self.lanes[lane][0]))
    }
}
