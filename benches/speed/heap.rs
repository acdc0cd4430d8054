//! The pipeline workload written for itself alone, on a bare binary heap.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::pipeline::{COMMANDS, ENGINES, ENQUEUE, LOOK_BACK, QUEUES, command};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Happening {
    Ended(usize),
    Enqueued(usize),
}

/// The workload's state, apart from the calendar.
pub struct Model {
    /// Enqueued, ready, started and ended.
    stamps: Vec<[u64; 4]>,
    waits: Vec<u8>,
    free: [usize; 2],
    ready: [VecDeque<usize>; 2],
}

impl Model {
    pub fn new() -> Self {
        let waits =
            (0..COMMANDS).map(|i| 1 + u8::from(i >= QUEUES) + u8::from(i >= LOOK_BACK)).collect();
        Self { stamps: vec![[0; 4]; COMMANDS], waits, free: ENGINES, ready: Default::default() }
    }

    fn satisfy(&mut self, i: usize, now: u64) {
        let Some(waits) = self.waits.get_mut(i) else { return };
        *waits -= 1;
        if *waits == 0 {
            self.stamps[i][1] = now;
            self.ready[command(i).0].push_back(i);
        }
    }

    /// `schedule` takes a delay.
    pub fn handle(
        &mut self,
        happening: Happening,
        now: u64,
        mut schedule: impl FnMut(u64, Happening),
    ) {
        match happening {
            Happening::Enqueued(i) => {
                self.stamps[i][0] = now;
                self.satisfy(i, now);
                if i + 1 < COMMANDS {
                    schedule(ENQUEUE, Happening::Enqueued(i + 1));
                }
            }
            Happening::Ended(i) => {
                self.stamps[i][3] = now;
                self.free[command(i).0] += 1;
                self.satisfy(i + QUEUES, now);
                self.satisfy(i + LOOK_BACK, now);
            }
        }
        for pool in 0..ENGINES.len() {
            while self.free[pool] > 0
                && let Some(i) = self.ready[pool].pop_front()
            {
                self.free[pool] -= 1;
                self.stamps[i][2] = now;
                schedule(command(i).1, Happening::Ended(i));
            }
        }
    }
}

pub fn run() -> u64 {
    let (mut model, mut end) = (Model::new(), 0);
    let mut calendar = BinaryHeap::from([Reverse((ENQUEUE, Happening::Enqueued(0)))]);
    while let Some(Reverse((now, happening))) = calendar.pop() {
        model.handle(happening, now, |delay, next| calendar.push(Reverse((now + delay, next))));
        end = now;
    }
    std::hint::black_box(&model.stamps);
    end
}
