//! Kernels of work-groups, which run in waves: as many groups at a time as there is room for.

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Ticket, Time};

use super::{Dispatcher, Freed, KernelRun};
use crate::job::{AlarmEffect, AlarmReason};
use crate::progress::Progress;
use crate::ready::Front;
use crate::units::Reservation;
use crate::{Alarm, CommandId, Grid, Hang, Placed, Sink, Wave, WaveId};

/// Groups that hold room on the units.
#[derive(Clone, Debug)]
pub(super) struct ResidentWave {
    /// Where its kernel is kept, until its groups have ended.
    kernel_slot: Option<u32>,
    /// Its start is later by any time that it was suspended.
    wave: Wave,
    /// Where it was reported, if it was.
    report: Option<WaveId>,
    groups: Reservation,
    /// Of its groups, and then of the turnaround.
    progress: Progress,
    /// Of the end of its groups.
    ticket: Option<Ticket>,
}

/// Groups that have given up their room for now.
#[derive(Clone, Debug)]
pub(super) struct SuspendedWave {
    wave: ResidentWave,
    /// The time that they still need, unless they stand still.
    pub left: Option<Duration>,
}

impl SuspendedWave {
    pub fn groups(&self) -> &Reservation {
        &self.wave.groups
    }
}

pub(super) fn report_placement(wave: WaveId, groups: &Reservation, sink: &mut impl Sink) {
    for (first, count, groups) in groups.runs() {
        sink.placed(Placed { wave, first, count, groups });
    }
}

impl Dispatcher {
    /// Starts as many of a kernel's groups as fit. If any do, returns how many are left.
    #[inline(never)]
    pub(super) fn start_wave(
        &mut self,
        slot: u32,
        grid: &Grid,
        has_waited: bool,
        behind: Option<CommandId>,
        sink: &mut impl Sink,
    ) -> Option<u32> {
        let active = self.kernels[slot];
        let (wanted, running) = match active.run {
            KernelRun::InWaves { groups_left, waves_running } => (groups_left, waves_running),
            _ => (grid.groups, 0),
        };
        let mut groups = self.spare.pop().unwrap_or_default();
        let count =
            self.pool.reserve_groups(grid, wanted, has_waited, std::iter::empty(), &mut groups);
        if count == 0 {
            self.spare.push(groups);
            return None;
        }
        groups.since = sink.now().recorded();
        // A hung kernel gets no further than its first wave.
        let groups_left = if active.hang.is_some() { 0 } else { wanted - count };
        self.kernels[slot].run = KernelRun::InWaves { groups_left, waves_running: running + 1 };
        let (command, is_first) = (active.command, wanted == grid.groups);
        if is_first {
            self.announce_start(command, active.in_task, behind, sink);
        }

        let time = Hang::run_time(active.hang, self.wave_time(&active.kernel, &groups));
        let wave_slot = self.waves.vacant_key() as u32;
        let alarm = Alarm { engine: self.id, reason: AlarmReason::WaveEnd, slot: wave_slot };
        let (progress, kernel) = (Progress::start(time, alarm, sink), active.in_task.unwrap_or(0));
        let wave = Wave {
            command,
            kernel,
            start: sink.now().recorded(),
            end: progress.end(),
            groups: count,
            behind,
            is_discarded: false,
        };
        let is_whole_job = is_first && groups_left == 0 && active.in_task.is_none();
        let report = (self.log_placement || !is_whole_job).then(|| self.report(wave, sink));
        if let Some(wave) = report.filter(|_| self.log_placement) {
            report_placement(wave, &groups, sink);
        }
        let ticket = progress.ticket();
        self.waves.insert(ResidentWave {
            kernel_slot: Some(slot),
            wave,
            report,
            groups,
            progress,
            ticket,
        });
        Some(groups_left)
    }

    /// A wave that takes the room of its kernel's last one prolongs that, so memory does not grow with waves.
    #[inline(never)]
    pub(super) fn report(&mut self, wave: Wave, sink: &mut impl Sink) -> WaveId {
        if let Some(freed) = self.last_freed.as_mut().filter(|_| !self.log_placement)
            && (freed.command, freed.at) == (wave.command, sink.now().key())
            && let Some((_, earlier)) = freed.wave.take_if(|(kernel, _)| *kernel == wave.kernel)
        {
            sink.wave_prolonged(earlier, wave.end);
            return earlier;
        }
        sink.wave_started(wave)
    }

    /// A kernel ends with the last of its waves to end.
    #[inline(never)]
    pub(super) fn end_wave(&mut self, slot: u32, sink: &mut impl Sink) -> AlarmEffect {
        let kernel_slot = self.waves[slot as usize].kernel_slot.take().expect("a wave ends once");
        let KernelRun::InWaves { groups_left, waves_running } = &mut self.kernels[kernel_slot].run
        else {
            unreachable!("a wave belongs to a kernel of groups")
        };
        *waves_running -= 1;
        let is_last = (*groups_left, *waves_running) == (0, 0);
        let ended = is_last.then(|| self.end_kernel(kernel_slot, sink).ended).flatten();
        if self.spec.turnaround.is_zero() {
            return self.free_wave(slot, ended, sink);
        }
        let alarm = Alarm { engine: self.id, reason: AlarmReason::Turnaround, slot };
        self.waves[slot as usize].progress =
            Progress::start(Some(self.spec.turnaround), alarm, sink);
        AlarmEffect { ended, needs_dispatch: false }
    }

    #[inline(never)]
    pub(super) fn free_wave(
        &mut self,
        slot: u32,
        ended: Option<CommandId>,
        sink: &mut impl Sink,
    ) -> AlarmEffect {
        let now = sink.now();
        let ResidentWave { wave, report, groups, ticket, .. } = self.waves.remove(slot as usize);
        self.pool.free(&groups);
        sink.occupied(wave.command, groups.occupancy(&self.spec, now.recorded()));
        self.spare.push(groups);
        let report = report.map(|report| (wave.kernel, report));
        let rival =
            self.last_freed.filter(|other| other.at == now.key()).and_then(|other| other.ticket);
        if !ticket.zip(rival).is_some_and(|(own, rival)| own.is_older_than(rival)) {
            self.last_freed =
                Some(Freed { at: now.key(), ticket, command: wave.command, wave: report });
        }
        AlarmEffect { ended, needs_dispatch: self.has_waiting() }
    }

    /// While nothing else happens, each wave of the front kernel is followed by one just like it in the
    /// same room, so any number of such rounds can pass in one step. Returns how many waves did.
    pub(super) fn skip_waves(&mut self, front: Front, sink: &mut impl Sink) -> Option<u64> {
        let (command, kernel) = (front.command, self.kernels[front.slot].in_task.unwrap_or(0));
        let is_own =
            |own: &&mut ResidentWave| (own.wave.command, own.wave.kernel) == (command, kernel);
        let mut own: Vec<_> = self.waves.iter_mut().map(|(_, wave)| wave).filter(is_own).collect();
        own.sort_unstable_by_key(|own| own.wave.start);
        let (last, length) = (own.last()?.wave, |wave: Wave| wave.end.since(wave.start));
        // Waves that end together, now or by drifting, would become one.
        let stay_apart = own.windows(2).all(|pair| {
            pair[0].wave.start < pair[1].wave.start && length(pair[0].wave) == length(pair[1].wave)
        });
        let run = &mut self.kernels[front.slot].run;
        let (KernelRun::InWaves { groups_left, .. }, true) = (run, stay_apart) else { return None };

        let mut tickets: Vec<Ticket> = own.iter().filter_map(|own| own.progress.ticket()).collect();
        tickets.sort_unstable();
        // A wave that is in its turnaround stays so after the skip. Its groups' new end must therefore come before the
        // next event, which could otherwise have preempted them.
        let since = |own: &&mut ResidentWave| {
            if own.kernel_slot.is_some() { own.wave.start } else { own.wave.end }
        };
        let latest = own.iter().map(since).max()?;
        let quiet_ps = sink.quiet_until(&tickets).since(latest).as_ps().checked_sub(1)?;
        let groups: u32 = own.iter().map(|own| own.wave.groups).sum();
        let period = length(last) + self.spec.turnaround;
        let rounds =
            quiet_ps.checked_div(period.as_ps())?.min(((*groups_left - 1) / groups).into());
        let delay = Some(period.times(rounds)).filter(|_| rounds > 0)?;
        *groups_left -= rounds as u32 * groups;
        for ResidentWave { wave, report, progress, ticket, .. } in
            own.iter_mut().map(|own| &mut **own)
        {
            (wave.start, wave.end) = (wave.start + delay, wave.end + delay);
            progress.postpone(delay, sink);
            *ticket = progress.ticket();
            sink.wave_prolonged(report.expect("a kernel of several waves reports them"), wave.end);
        }
        Some(rounds * own.len() as u64)
    }

    pub(super) fn report_resident_waves(&self, end: Time, sink: &mut impl Sink) {
        for (_, own) in &self.waves {
            sink.occupied(own.wave.command, own.groups.occupancy(&self.spec, end));
        }
    }

    pub(super) fn describe_wave(&self, wave: &ResidentWave, signature: &mut Signature) {
        signature.list(wave.kernel_slot, |signature, slot| self.describe_kernel(slot, signature));
        wave.groups.describe(signature);
        wave.progress.describe(signature);
    }

    pub(super) fn kernel_of_wave(&self, slot: u32) -> Option<u32> {
        self.waves[slot as usize].kernel_slot
    }

    /// The waves of a kernel whose groups have not ended: their slots, their room, and whether they stand still.
    pub(super) fn waves_of(&self, kernel: u32) -> impl Iterator<Item = (u32, &Reservation, bool)> {
        let own = self.waves.iter().filter(move |(_, own)| own.kernel_slot == Some(kernel));
        own.map(|(slot, own)| (slot as u32, &own.groups, own.progress.ticket().is_none()))
    }

    /// The waves on these units whose groups have ended, but whose room is not yet free.
    pub(super) fn in_turnaround(&self, units: &std::ops::Range<u32>) -> Vec<u32> {
        let is_there = |own: &ResidentWave| {
            own.kernel_slot.is_none() && units.contains(&own.groups.counts[0].0.0)
        };
        self.waves.iter().filter(|(_, own)| is_there(own)).map(|(slot, _)| slot as u32).collect()
    }

    pub(super) fn cut_turnaround(&mut self, slot: u32, sink: &mut impl Sink) {
        self.waves[slot as usize].progress.stop(sink);
        self.free_wave(slot, None, sink);
    }

    /// Lets a wave that has no alarm run for this long; for `None`, it stands still.
    pub(super) fn run_wave(&mut self, slot: u32, time: Option<Duration>, sink: &mut impl Sink) {
        let own = &mut self.waves[slot as usize];
        own.progress = Progress::start(
            time,
            Alarm { engine: self.id, reason: AlarmReason::WaveEnd, slot },
            sink,
        );
        (own.ticket, own.wave.end) = (own.progress.ticket(), own.progress.end());
        if let Some(report) = own.report {
            sink.wave_prolonged(report, own.wave.end);
        }
    }

    pub(super) fn suspend_waves(
        &mut self,
        kernel: u32,
        sink: &mut impl Sink,
    ) -> Vec<SuspendedWave> {
        let slots: Vec<u32> = self.waves_of(kernel).map(|(slot, ..)| slot).collect();
        let suspend = |slot: u32| {
            let own = self.waves.remove(slot as usize);
            self.pool.free(&own.groups);
            sink.occupied(
                own.wave.command,
                own.groups.occupancy(&self.spec, sink.now().recorded()),
            );
            if let Some(report) = own.report {
                sink.wave_prolonged(report, Time::MAX);
            }
            let left = own.progress.stop(sink);
            SuspendedWave { wave: own, left }
        };
        slots.into_iter().map(suspend).collect()
    }

    pub(super) fn resume_wave(
        &mut self,
        SuspendedWave { wave: mut own, left }: SuspendedWave,
        pause: Duration,
        sink: &mut impl Sink,
    ) {
        (own.wave.start, own.groups.since) = (own.wave.start + pause, sink.now().recorded());
        self.pool.take(&own.groups);
        let slot = self.waves.insert(own) as u32;
        self.run_wave(slot, left, sink);
    }

    /// Gives the groups back to their kernel, and returns how long they had run.
    pub(super) fn discard_wave(
        &mut self,
        kernel: u32,
        SuspendedWave { wave: own, .. }: SuspendedWave,
        sink: &mut impl Sink,
    ) -> Duration {
        if let KernelRun::InWaves { groups_left, waves_running } = &mut self.kernels[kernel].run {
            (*groups_left, *waves_running) = (*groups_left + own.wave.groups, *waves_running - 1);
        }
        if let Some(report) = own.report {
            sink.wave_discarded(report);
        }
        sink.now().recorded().since(own.wave.start)
    }
}
