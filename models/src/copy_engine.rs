//! A copy engine, which runs one transfer at a time.

use cmdsim_sim::Duration;

use crate::job::{AlarmEffect, AlarmReason};
use crate::progress::Progress;
use crate::ready::ReadyQueue;
use crate::slots::Slots;
use crate::spec::Spec;
use crate::{Alarm, Amount, CommandId, Direction, EngineId, Hang, Job, Share, Sink, Transfer};

impl Spec {
    /// How long a transfer takes with the link to itself. Bytes take whole nanoseconds.
    #[inline(always)]
    pub fn transfer_time(&self, transfer: &Transfer) -> Duration {
        let bytes = match transfer.amount {
            Amount::Time(time) => return time,
            Amount::Bytes(bytes) => bytes,
        };
        let (setup, bandwidth) = match transfer.direction {
            Direction::Write => (self.link.setup, self.link.write),
            Direction::Read => (self.link.setup, self.link.read),
            Direction::Local => (self.copy.setup, self.copy.bandwidth),
        };
        (setup + Duration::from_ns_f64(bytes as f64 * 1e9 / bandwidth as f64))
            .scaled(transfer.scale)
    }
}

#[derive(Clone, Copy, Debug)]
struct ActiveTransfer {
    command: CommandId,
    /// `None` if it hangs for ever.
    time: Option<Duration>,
    /// Whether traffic the other way slows it; a transfer of known time takes just that time.
    shares_link: bool,
    progress: Option<Progress>,
}

pub(crate) struct CopyEngine {
    id: EngineId,
    ready: ReadyQueue,
    transfers: Slots<ActiveTransfer>,
    waiting: u32,
    /// The slot of the transfer that holds the engine.
    running: Option<u32>,
    /// The transfer that held it last.
    previous: Option<CommandId>,
}

impl CopyEngine {
    pub fn new(id: EngineId, ready: ReadyQueue) -> Self {
        Self { id, ready, transfers: Slots::new(), waiting: 0, running: None, previous: None }
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Takes a transfer that would run for `time` alone, and says whether it has to be dispatched.
    #[inline(always)]
    pub fn accept(
        &mut self,
        job: &Job<'_>,
        transfer: &Transfer,
        time: Duration,
        sink: &mut impl Sink,
    ) -> bool {
        let slot = self.transfers.insert(ActiveTransfer {
            command: job.id,
            time: Hang::run_time(job.hang, time),
            shares_link: matches!(transfer.amount, Amount::Bytes(_)) && job.hang.is_none(),
            progress: None,
        });
        if transfer.exclusive {
            self.ready.push(job, 0, slot, || time, sink);
            self.waiting += 1;
        } else {
            self.start(slot, None, sink);
        }
        transfer.exclusive && !self.is_busy()
    }

    #[inline(always)]
    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        if self.is_busy() || self.waiting == 0 {
            return;
        }
        let next =
            self.ready.peek(sink.now()).expect("a policy must show a command while it holds one");
        self.ready.pop();
        self.waiting -= 1;
        self.running = Some(next.slot);
        self.start(next.slot, self.previous.filter(|_| next.ready < sink.now()), sink);
    }

    #[inline(always)]
    fn start(&mut self, slot: u32, behind: Option<CommandId>, sink: &mut impl Sink) {
        let transfer = &mut self.transfers[slot];
        assert!(transfer.progress.is_none(), "a policy must pop the command that it last showed");
        sink.started(transfer.command, behind);
        let alarm = Alarm { engine: self.id, reason: AlarmReason::JobEnd, slot };
        transfer.progress = Some(Progress::start(transfer.time, alarm, sink));
    }

    /// Sets how much of the link's speed the running transfer gets.
    pub fn set_link_share(&mut self, share: Share, sink: &mut impl Sink) {
        if let Some(slot) = self.running
            && let ActiveTransfer { shares_link: true, progress: Some(progress), .. } =
                &mut self.transfers[slot]
        {
            progress.set_rate(share, sink);
        }
    }

    /// Ends a transfer.
    #[inline(always)]
    pub fn end(&mut self, slot: u32) -> AlarmEffect {
        let command = self.transfers.free(slot).command;
        let held_it = self.running == Some(slot);
        if held_it {
            (self.running, self.previous) = (None, Some(command));
        }
        AlarmEffect { ended: Some(command), has_freed_room: held_it }
    }
}
