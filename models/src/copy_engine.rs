//! A copy engine, which runs one transfer at a time. The driver's thread runs host functions in the same way.

use cmdsim_sim::Duration;
use cmdsim_sim::symbolic::Signature;

use crate::job::{AlarmEffect, AlarmReason};
use crate::progress::Progress;
use crate::ready::ReadyQueue;
use crate::slots::Slots;
use crate::spec::Spec;
use crate::{Alarm, Amount, CommandId, Direction, EngineId, Hang, Job, Share, Sink, Transfer};

#[inline(always)]
fn time_for(bytes: u64, bandwidth: u64) -> Duration {
    Duration::from_ns_f64(bytes as f64 * 1e9 / bandwidth as f64)
}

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
        let time = match transfer.pageable {
            true => self.staged_time(transfer.direction, bytes, bandwidth),
            false => time_for(bytes, bandwidth),
        };
        (setup + time).scaled(transfer.scale)
    }

    /// The link moves one buffer by itself, and the rest at the pace of the host's copy.
    #[inline(never)]
    fn staged_time(&self, direction: Direction, bytes: u64, bandwidth: u64) -> Duration {
        let Some(buffer) = self.link.staging else { return time_for(bytes, bandwidth) };
        let (first, rest) = (bytes.min(buffer), bytes.saturating_sub(buffer));
        time_for(first, bandwidth)
            + match direction {
                Direction::Write => time_for(rest, self.link.staged_write.min(bandwidth)),
                _ => time_for(bytes, self.link.staged_read).max(time_for(rest, bandwidth)),
            }
    }

    /// For an upload that is staged: how long the host copies before it is enqueued, and, if it does not fit
    /// the buffer, after it has started.
    pub fn staging_times(&self, transfer: &Transfer) -> Option<(Duration, Option<Duration>)> {
        let (Amount::Bytes(bytes), Direction::Write, true) =
            (transfer.amount, transfer.direction, transfer.pageable)
        else {
            return None;
        };
        let (buffer, pace) = (self.link.staging?, self.link.staged_write);
        let rest = (bytes > buffer).then(|| time_for(bytes - buffer, pace.min(self.link.write)));
        Some((
            time_for(bytes.min(buffer), pace).scaled(transfer.scale),
            rest.map(|rest| rest.scaled(transfer.scale)),
        ))
    }
}

#[derive(Clone, Copy, Debug)]
struct ActiveTransfer {
    command: CommandId,
    /// `None` if it hangs for ever.
    time: Option<Duration>,
    /// Whether traffic the other way slows it. It slows neither one of known time nor one that is staged.
    shares_link: bool,
    progress: Option<Progress>,
}

#[derive(Clone)]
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

    /// Takes a transfer and says whether it has to be dispatched.
    #[inline(always)]
    pub fn accept(
        &mut self,
        job: &Job<'_>,
        transfer: &Transfer,
        spec: &Spec,
        sink: &mut impl Sink,
    ) -> bool {
        let (slot, time) = self.admit(job, transfer, spec);
        if transfer.exclusive {
            self.ready.push(job, 0, slot, || time, sink);
            self.waiting += 1;
        } else {
            self.start(slot, None, sink);
        }
        transfer.exclusive && !self.is_busy()
    }

    /// Gives a transfer its slot, and returns its time too.
    #[inline(always)]
    pub fn admit(&mut self, job: &Job<'_>, transfer: &Transfer, spec: &Spec) -> (u32, Duration) {
        let time = spec.transfer_time(transfer);
        let slot = self.transfers.insert(ActiveTransfer {
            command: job.id,
            time: Hang::run_time(job.hang, time),
            shares_link: matches!(transfer.amount, Amount::Bytes(_))
                && job.hang.is_none()
                && !(transfer.pageable && spec.link.staging.is_some()),
            progress: None,
        });
        (slot, time)
    }

    /// Takes a host function, likewise.
    #[inline(never)]
    pub fn accept_function(&mut self, job: Job<'_>, time: Duration, sink: &mut impl Sink) -> bool {
        let (command, run_time) = (job.id, Hang::run_time(job.hang, time));
        let function =
            ActiveTransfer { command, time: run_time, shares_link: false, progress: None };
        self.ready.push(&job, 0, self.transfers.insert(function), || time, sink);
        self.waiting += 1;
        !self.is_busy()
    }

    #[inline(always)]
    pub fn dispatch<const STEERED: bool>(&mut self, sink: &mut impl Sink) {
        if self.is_busy() || self.waiting == 0 {
            return;
        }
        if STEERED {
            self.ready.break_tie(sink.chooser());
        }
        let next =
            self.ready.peek(sink.now()).expect("a policy must show a command while it holds one");
        self.ready.pop();
        self.waiting -= 1;
        self.occupy(next.slot, next.ready < sink.now().key(), sink);
    }

    /// Starts a transfer that needs the engine, which must be free. It `follows` the last one if it has waited for it.
    #[inline(always)]
    pub fn occupy(&mut self, slot: u32, follows: bool, sink: &mut impl Sink) {
        self.running = Some(slot);
        self.start(slot, self.previous.filter(|_| follows), sink);
    }

    #[inline(always)]
    pub fn start(&mut self, slot: u32, behind: Option<CommandId>, sink: &mut impl Sink) {
        let transfer = &mut self.transfers[slot];
        assert!(transfer.progress.is_none(), "a policy must pop the command that it last showed");
        sink.started(transfer.command, behind);
        let alarm = Alarm { engine: self.id, reason: AlarmReason::JobEnd, slot };
        transfer.progress = Some(Progress::start(transfer.time, alarm, sink));
    }

    /// Lets the running transfer end now.
    pub fn release(&mut self, sink: &mut impl Sink) {
        let slot = self.running.expect("a transfer holds the engine");
        let alarm = Alarm { engine: self.id, reason: AlarmReason::JobEnd, slot };
        self.transfers[slot].progress = Some(Progress::start(Some(Duration::ZERO), alarm, sink));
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

    /// `under_way` has the slots of the transfers that have an alarm.
    pub fn describe(&self, under_way: &[u32], signature: &mut Signature) {
        self.ready
            .describe(signature, |signature, slot| signature.maybe(self.transfers[slot].time));
        signature.list(self.running, |signature, slot| {
            signature.name(self.transfers[slot].command.index())
        });
        signature.set(under_way, |signature, &slot| {
            let ActiveTransfer { command, shares_link, progress, .. } = &self.transfers[slot];
            signature.name(command.index());
            signature.add(shares_link);
            signature.list(progress, |signature, progress| progress.describe(signature));
        });
    }

    /// Ends a transfer.
    #[inline(always)]
    pub fn end(&mut self, slot: u32) -> AlarmEffect {
        let command = self.transfers.free(slot).command;
        let held_it = self.running == Some(slot);
        if held_it {
            (self.running, self.previous) = (None, Some(command));
        }
        AlarmEffect { ended: Some(command), needs_dispatch: held_it }
    }
}
