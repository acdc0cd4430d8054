//! The copy engines, and the link that the two directions share.

use std::collections::{BTreeMap, VecDeque};

use cmdsim_sim::{Duration, Time};
use slab::Slab;

use crate::job::Due;
use crate::policy::{Candidate, Policy};
use crate::spec::{Arbitration, Spec};
use crate::{
    Alarm, Amount, CommandId, Direction, Engine, Hang, Job, Notice, QueueId, Share, Sink, Transfer,
};

impl Spec {
    /// The engine that serves a direction.
    pub fn engine(&self, direction: Direction) -> Engine {
        match direction {
            Direction::Local => Engine::Local,
            Direction::Read if self.link.engines > 1 => Engine::Read,
            Direction::Read | Direction::Write => Engine::Write,
        }
    }

    /// How long a transfer takes with the link to itself, to the nanosecond.
    pub fn transfer_time(&self, direction: Direction, amount: Amount) -> Duration {
        let (setup, bandwidth) = match direction {
            Direction::Write => (self.link.setup, self.link.write),
            Direction::Read => (self.link.setup, self.link.read),
            Direction::Local => (self.copy.setup, self.copy.bandwidth),
        };
        match amount {
            Amount::Time(time) => time,
            Amount::Bytes(bytes) => {
                setup + Duration::from_ns_f64(bytes as f64 * 1e9 / bandwidth as f64)
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Waiting {
    hang: Option<Hang>,
    /// Whether traffic the other way slows it; a transfer of known time takes just that time.
    elastic: bool,
}

#[derive(Clone, Copy, Debug)]
struct Running {
    command: CommandId,
    end: Time,
    elastic: bool,
    slowed: bool,
}

struct CopyEngine {
    ready: Box<dyn Policy>,
    waiting: u32,
    running: Option<Running>,
    previous: Option<CommandId>,
    /// Tells the alarm for the current end from those it replaced.
    revision: u32,
}

const WRITE: usize = 0;
const READ: usize = 1;

pub(crate) struct CopyEngines {
    engines: [CopyEngine; 3],
    waiting: Slab<Waiting>,
    duplex: Share,
    changed: bool,
}

impl CopyEngines {
    pub fn new(spec: &Spec, policy: &dyn Fn() -> Box<dyn Policy>) -> Self {
        let engines = std::array::from_fn(|_| {
            let ready = match spec.link.arbitration {
                Arbitration::Policy => policy(),
                Arbitration::Sticky => Box::new(Sticky::default()),
            };
            CopyEngine { ready, waiting: 0, running: None, previous: None, revision: 0 }
        });
        Self { engines, waiting: Slab::default(), duplex: spec.link.duplex, changed: false }
    }

    pub fn accept(&mut self, spec: &Spec, job: &Job, transfer: Transfer, sink: &mut impl Sink) {
        let time = spec.transfer_time(transfer.direction, transfer.amount);
        if !transfer.exclusive {
            sink.notify(Notice::Started(job.id, None));
            let end = Hang::end(job.hang, sink.now(), time);
            if end != Time::MAX {
                sink.schedule(end, Alarm(Due::Ended(job.id)));
            }
            return;
        }
        let elastic = matches!(transfer.amount, Amount::Bytes(_)) && job.hang.is_none();
        let slot = self.waiting.insert(Waiting { hang: job.hang, elastic }) as u32;
        let engine = &mut self.engines[spec.engine(transfer.direction) as usize - 1];
        engine.ready.push(job.candidate(sink.now(), time, slot));
        engine.waiting += 1;
        self.changed = true;
    }

    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        let now = sink.now();
        for (index, engine) in (0..).zip(&mut self.engines) {
            if engine.running.is_some() || engine.waiting == 0 {
                continue;
            }
            let next =
                engine.ready.peek(now).expect("a policy must show a command while it holds one");
            engine.ready.pop();
            engine.waiting -= 1;
            let Waiting { hang, elastic } = self
                .waiting
                .try_remove(next.slot as usize)
                .expect("a policy must pop the command that it last showed");
            sink.notify(Notice::Started(
                next.command,
                engine.previous.filter(|_| next.ready < now),
            ));
            let end = Hang::end(hang, now, next.duration);
            engine.run(index, Running { command: next.command, end, elastic, slowed: false }, sink);
        }
        if self.duplex < Share::ALL {
            self.share_link(sink);
        }
    }

    /// Stretches or shrinks what is left of each transfer when the other direction starts or stops.
    fn share_link(&mut self, sink: &mut impl Sink) {
        let slowed = self.engines[WRITE].running.is_some() && self.engines[READ].running.is_some();
        let speed = self.duplex.fraction();
        for (index, engine) in (0..).zip(&mut self.engines[WRITE..=READ]) {
            if let Some(running) = engine.running.filter(|r| r.elastic && r.slowed != slowed) {
                let left = running.end.since(sink.now()).as_ns_f64();
                let left = Duration::from_ns_f64(if slowed { left / speed } else { left * speed });
                engine.run(index, Running { end: sink.now() + left, slowed, ..running }, sink);
            }
        }
    }

    pub fn is_current(&self, engine: u8, revision: u32) -> bool {
        self.engines[usize::from(engine)].revision == revision
    }

    pub fn end(&mut self, engine: u8, sink: &mut impl Sink) {
        let engine = &mut self.engines[usize::from(engine)];
        let running = engine.running.take().expect("the current alarm belongs to a transfer");
        engine.previous = Some(running.command);
        self.changed = true;
        sink.notify(Notice::Ended(running.command));
    }
}

impl CopyEngine {
    fn run(&mut self, engine: u8, running: Running, sink: &mut impl Sink) {
        self.running = Some(running);
        self.revision = self.revision.wrapping_add(1);
        if running.end != Time::MAX {
            sink.schedule(
                running.end,
                Alarm(Due::TransferEnded { engine, revision: self.revision }),
            );
        }
    }
}

/// Stays with a queue while it has a transfer ready, then moves to the next queue that has one.
#[derive(Default)]
struct Sticky {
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
