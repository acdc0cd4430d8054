//! Taking a kernel off the units, and putting it back.

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Moment, Span, Time};

use super::{Residence, Scheduler};
use crate::dispatcher::timed::Running;
use crate::dispatcher::waves::SuspendedWave;
use crate::dispatcher::{ActiveTask, KernelRun};
use crate::job::AlarmReason;
use crate::progress::Progress;
use crate::spec::Preemption;
use crate::units::Reservation;
use crate::{Alarm, CommandId, Interruption, RunSpan, Sink};

/// What a kernel had under way. It goes on all at once, on the same units.
#[derive(Clone)]
pub(super) struct Suspended {
    since: Time,
    work: SuspendedWork,
}

#[derive(Clone)]
enum SuspendedWork {
    /// With the time that it has left, unless it stands still.
    Whole(Option<Duration>),
    Waves(Vec<SuspendedWave>),
    Timed(Box<Running>),
}

impl SuspendedWork {
    /// Only a timed kernel goes by how long it was suspended. For others that is just for the record.
    fn time_at(&self, now: Moment) -> Time {
        if matches!(self, Self::Timed(_)) { now.pinned() } else { now.recorded() }
    }
}

impl Suspended {
    pub fn describe(&self, signature: &mut Signature) {
        match &self.work {
            SuspendedWork::Whole(left) => signature.maybe(*left),
            SuspendedWork::Waves(waves) => signature.set(waves, |signature, wave| {
                wave.groups().describe(signature);
                signature.maybe(wave.left);
            }),
            SuspendedWork::Timed(_) => signature.leave_out_if(true),
        }
    }
}

impl Scheduler {
    /// What a kernel holds on the units, or needs to go on, or with a share, to start.
    pub(super) fn room_of(&self, slot: u32) -> Vec<Reservation> {
        let own = &self.tenants[slot as usize];
        if !self.dispatcher.has_groups(slot) {
            return own.share.iter().map(|(_, room)| room.clone()).collect();
        }
        let suspended =
            if let Residence::Suspended(own) = &own.residence { Some(&own.work) } else { None };
        match (suspended, self.dispatcher.timed_run(slot)) {
            (Some(SuspendedWork::Waves(waves)), _) => {
                waves.iter().map(|wave| wave.groups().clone()).collect()
            }
            (Some(SuspendedWork::Timed(run)), _) => run.groups().cloned().collect(),
            (_, Some(run)) => run.groups().cloned().collect(),
            _ => self.dispatcher.waves_of(slot).map(|(_, groups, _)| groups.clone()).collect(),
        }
    }

    /// Whether none of a running kernel's groups will end by itself.
    pub(super) fn stands_still(&self, slot: u32) -> bool {
        match (self.dispatcher.kernels[slot].run, self.dispatcher.timed_run(slot)) {
            (_, Some(run)) => run.stands_still(),
            (KernelRun::Whole(progress), _) => progress.ticket().is_none(),
            _ => self.dispatcher.waves_of(slot).all(|(.., stands_still)| stands_still),
        }
    }

    pub(super) fn enter_units(&mut self, slot: u32, now: Moment) {
        let (own, now) = (&mut self.tenants[slot as usize], now.recorded());
        own.residence = Residence::Running(now);
        if let Some((_, room)) = &mut own.share {
            room.since = now;
            self.dispatcher.pool.take(room);
        }
        self.tell_policy(slot, |policy, own| policy.started(own, now));
    }

    pub(super) fn leave_units(
        &mut self,
        slot: u32,
        interruption: Option<Interruption>,
        next: Residence,
        sink: &mut impl Sink,
    ) {
        self.tenants[slot as usize].was_stopped |= interruption.is_some();
        self.report_run(slot, sink.now().recorded(), interruption, sink);
        let own = &mut self.tenants[slot as usize];
        own.residence = next;
        if let Some((_, room)) = &own.share {
            self.dispatcher.pool.free(room);
        }
        if interruption.is_some() {
            self.tell_policy(slot, |policy, own| policy.stopped(own, sink.now().stowed()));
        }
    }

    fn report_run(
        &self,
        slot: u32,
        end: Time,
        interruption: Option<Interruption>,
        sink: &mut impl Sink,
    ) {
        let own = &self.tenants[slot as usize];
        let (Residence::Running(start), command) = (&own.residence, own.candidate.command) else {
            return;
        };
        own.share
            .iter()
            .for_each(|(_, room)| sink.occupied(command, room.occupancy(&self.spec.units, end)));
        if own.was_stopped || self.dispatcher.kernels[slot].in_task.is_some() {
            sink.ran(RunSpan {
                command,
                kernel: own.candidate.kernel,
                start: *start,
                end,
                interruption,
            });
        }
    }

    /// At the end of a run.
    pub(super) fn report_unfinished(&mut self, slot: u32, end: Time, sink: &mut impl Sink) {
        self.report_run(slot, end, None, sink);
        if let Residence::Suspended(own) = &mut self.tenants[slot as usize].residence
            && let SuspendedWork::Timed(run) = &mut own.work
        {
            self.dispatcher.report_suspended(run, end, sink);
        }
    }

    /// Lets a kernel with a share that has no alarm run for this long; for `None`, it stands still.
    pub(super) fn run_whole(&mut self, slot: u32, time: Option<Duration>, sink: &mut impl Sink) {
        let progress = Progress::start(
            time,
            Alarm { engine: self.dispatcher.id, reason: AlarmReason::JobEnd, slot },
            sink,
        );
        self.dispatcher.kernels[slot].run = KernelRun::Whole(progress);
        self.tenants[slot as usize]
            .report
            .into_iter()
            .for_each(|wave| sink.wave_prolonged(wave, progress.end()));
    }

    fn take_work(&mut self, slot: u32, sink: &mut impl Sink) -> SuspendedWork {
        if let Some(run) = self.dispatcher.suspend_timed(slot, sink) {
            return SuspendedWork::Timed(Box::new(run));
        }
        let KernelRun::Whole(progress) = self.dispatcher.kernels[slot].run else {
            return SuspendedWork::Waves(self.dispatcher.suspend_waves(slot, sink));
        };
        let left = progress.stop(sink);
        self.run_whole(slot, None, sink);
        SuspendedWork::Whole(left)
    }

    pub(super) fn suspend(&mut self, slot: u32, why: Interruption, sink: &mut impl Sink) {
        let work = self.take_work(slot, sink);
        let suspended = Suspended { since: work.time_at(sink.now()), work };
        self.leave_units(slot, Some(why), Residence::Suspended(Box::new(suspended)), sink);
    }

    pub(super) fn resume(&mut self, slot: u32, sink: &mut impl Sink) {
        let residence =
            std::mem::replace(&mut self.tenants[slot as usize].residence, Residence::Waiting);
        let Residence::Suspended(own) = residence else {
            unreachable!("only what was suspended goes on")
        };
        let now = own.work.time_at(sink.now());
        let pause = now.since(own.since);
        match own.work {
            SuspendedWork::Whole(left) => self.run_whole(slot, left, sink),
            SuspendedWork::Waves(waves) => {
                waves.into_iter().for_each(|wave| self.dispatcher.resume_wave(wave, pause, sink))
            }
            SuspendedWork::Timed(run) => self.dispatcher.resume_timed(*run, pause, now),
        }
        self.enter_units(slot, sink.now());
    }

    /// A hung kernel has no progress to lose, and its watchdog goes on counting where it was.
    pub(super) fn preempt(&mut self, slot: u32, by: Option<CommandId>, sink: &mut impl Sink) {
        let active = self.dispatcher.kernels[slot];
        if self.tenants[slot as usize].preemption == Preemption::Instant || active.hang.is_some() {
            return self.suspend(slot, Interruption::Preempted { by, lost: None }, sink);
        }
        let lost = match self.take_work(slot, sink) {
            SuspendedWork::Whole(left) => {
                self.tenants[slot as usize]
                    .report
                    .take()
                    .into_iter()
                    .for_each(|wave| sink.wave_discarded(wave));
                self.dispatcher.kernels[slot].run = KernelRun::Waiting;
                let time = Span::from(active.kernel.time).recorded();
                match (left, &self.tenants[slot as usize].residence) {
                    // Its spinning is lost with it.
                    (None, &Residence::Running(since)) => {
                        sink.now().recorded().since(since).max(time)
                    }
                    _ => time - Span::from(left.unwrap_or_default()).recorded(),
                }
            }
            SuspendedWork::Waves(waves) => waves
                .into_iter()
                .map(|wave| self.dispatcher.discard_wave(slot, wave, sink))
                .max()
                .unwrap_or_default(),
            SuspendedWork::Timed(run) => self.dispatcher.discard_timed(*run, sink),
        };
        // From now on it is like a kernel of a task that has started, whose own start is no news.
        if self.dispatcher.kernels[slot].in_task.replace(active.in_task.unwrap_or(0)).is_none() {
            self.dispatcher
                .tasks
                .insert(active.command, ActiveTask { unfinished: 1, has_started: true });
        }
        self.leave_units(
            slot,
            Some(Interruption::Preempted { by, lost: Some(lost) }),
            Residence::Waiting,
            sink,
        );
    }

    /// Lets the groups end that have only waited for an event.
    pub(super) fn stop_spinning(&mut self, slot: u32, sink: &mut impl Sink) {
        const AT_ONCE: Option<Duration> = Some(Duration::ZERO);
        match &mut self.tenants[slot as usize].residence {
            Residence::Suspended(own) => match &mut own.work {
                SuspendedWork::Whole(left) => *left = left.or(AT_ONCE),
                SuspendedWork::Waves(waves) => {
                    waves.iter_mut().for_each(|wave| wave.left = wave.left.or(AT_ONCE))
                }
                SuspendedWork::Timed(run) => run.stop_spinning(own.since),
            },
            Residence::Running(_) => {
                if matches!(self.dispatcher.kernels[slot].run, KernelRun::Whole(own) if own.ticket().is_none())
                {
                    self.run_whole(slot, AT_ONCE, sink);
                }
                let waves =
                    self.dispatcher.waves_of(slot).filter(|&(.., stands_still)| stands_still);
                for wave in waves.map(|(wave, ..)| wave).collect::<Vec<_>>() {
                    self.dispatcher.run_wave(wave, AT_ONCE, sink);
                }
                self.dispatcher.release_timed(slot, sink);
            }
            Residence::Waiting | Residence::Ended => {}
        }
    }
}
