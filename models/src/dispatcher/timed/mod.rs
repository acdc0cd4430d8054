//! Timed kernels: those with a load, or with one time for all their groups.
//!
//! The time is shared evenly among the waves that the kernel has when alone. Each group then runs at the rate
//! that [contention](crate::contention) gives its kernel on its unit. Since any start or end can move every other
//! end, they all share one alarm. None of this is linear, so its times are plain ones.

mod cohort;
mod losses;
mod suspension;

use cmdsim_sim::{Duration, Moment, Ticket, Time};

use super::waves::report_placement;
use super::{ActiveKernel, Dispatcher, Freed, KernelRun, WorkCounters};
use crate::contention::{Contender, contend};
use crate::job::{AlarmEffect, AlarmReason};
use crate::spec::{Contention, PlacementRule, Spec};
use crate::units::{KernelSplit, Reservation};
use crate::{Alarm, CommandId, Demand, Grid, Hang, Kernel, Load, Sink, UnitId, Wave, WaveId};
use cohort::{Cohort, Rate};
use losses::Losses;

/// A timed kernel from its start to its end.
#[derive(Clone, Debug)]
pub(super) struct Running {
    slot: u32,
    command: CommandId,
    started: Time,
    /// How long it has been suspended or spun, which is no slowdown.
    excused: Duration,
    /// When its first groups began to spin, and what was excused by then.
    spin: Option<(Time, Duration)>,
    /// Whether a preemption is being tried as if it were gone.
    is_lifted: bool,
    group_time: Duration,
    groups_left: u32,
    /// The part of a unit that each group takes.
    group_room: f64,
    /// In order of start.
    cohorts: Vec<Cohort>,
    contender: Contender,
    /// Its groups on each unit when the rates were last set.
    settled: Vec<u32>,
    /// If it has a load.
    split: Option<KernelSplit>,
    /// For each unit that it has run on, the split that it found or set there. It may always come back, since real
    /// groups end one by one and so never drain a unit between their waves.
    split_on: Vec<Option<u32>>,
    losses: Losses,
}

#[derive(Clone)]
pub(super) struct TimedKernels {
    contention: Contention,
    placement: PlacementRule,
    /// In order of start.
    running: Vec<Running>,
    alarm: Option<Ticket>,
    /// Whether groups have started or ended since the rates were set,
    pub has_changed: bool,
    /// and whether a whole kernel has ended.
    has_lost_one: bool,
}

impl TimedKernels {
    pub fn new(spec: &Spec) -> Self {
        Self {
            contention: spec.contention,
            placement: spec.placement,
            running: Vec::new(),
            alarm: None,
            has_changed: false,
            has_lost_one: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.has_changed || !self.running.is_empty()
    }

    fn first_due(&self, now: Time) -> usize {
        self.running
            .iter()
            .position(|own| own.next_end() == now)
            .expect("the alarm is for some groups")
    }

    /// What a unit is set to until it drains.
    fn split_of(&self, unit: UnitId) -> Option<u32> {
        let there = self
            .running
            .iter()
            .filter(|other| !other.is_lifted && other.contender.groups[unit.index()] > 0);
        there.filter_map(|other| other.split_on[unit.index()]).max()
    }

    /// The units that are set to too little local memory for a kernel that wants this split.
    fn closed_to(
        &self,
        slot: u32,
        split: Option<KernelSplit>,
        count: u32,
    ) -> impl Iterator<Item = UnitId> {
        let own = self.running.iter().find(|own| own.slot == slot);
        let split = split.filter(|&split| {
            self.running.iter().any(|other| other.split.is_some_and(|s| s.least < split.least))
        });
        split.into_iter().flat_map(move |split| {
            (0..count).map(UnitId).filter(move |&unit| {
                own.is_none_or(|own| own.split_on[unit.index()].is_none())
                    && self.split_of(unit).is_some_and(|set| set < split.least)
            })
        })
    }

    /// Notes the split of each unit that a kernel comes to for the first time.
    fn note_splits(&mut self, position: usize, groups: &Reservation) {
        let Some(split) = self.running[position].split else { return };
        for &(unit, _) in &groups.counts {
            if self.running[position].split_on[unit.index()].is_none() {
                self.running[position].split_on[unit.index()] =
                    self.split_of(unit).or(Some(split.chosen));
            }
        }
    }
}

impl Running {
    fn rate_on(&self, unit: UnitId) -> Rate {
        Rate::for_stretch(
            self.contender.compute_stretch[unit.index()] * self.contender.memory_stretch,
        )
    }

    fn next_end(&self) -> Time {
        self.cohorts.iter().map(|cohort| cohort.end).min().unwrap_or(Time::MAX)
    }
}

impl Dispatcher {
    /// Starts as much of a timed kernel as fits, and says whether all of it has now started.
    #[inline(never)]
    pub(super) fn start_timed(
        &mut self,
        slot: u32,
        has_waited: bool,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> bool {
        let ActiveKernel { command, mut kernel, in_task, hang, .. } = self.kernels[slot];
        let (now, time) = (sink.now().pinned(), self.spec.solo_time(&kernel));
        // A hung kernel only holds its room.
        kernel.load = if hang.is_some() { Load::NONE } else { kernel.load };
        let known = self.timed.running.iter().position(|running| running.slot == slot);
        let Some(mut groups) = self.reserve_timed(slot, &kernel, has_waited) else { return false };
        groups.since = now;
        let position = known.unwrap_or_else(|| {
            self.announce_start(command, in_task, self.behind(has_waited, sink.now()), sink);
            self.timed.running.push(self.begin_running(slot, &kernel, now));
            self.timed.running.len() - 1
        });

        self.timed.note_splits(position, &groups);
        let own = &mut self.timed.running[position];
        own.groups_left = if hang.is_some() { 0 } else { own.groups_left - groups.groups() };
        for &(unit, count) in &groups.counts {
            own.contender.groups[unit.index()] += count;
        }
        let work = match (own.groups_left, kernel.demand) {
            (0, Demand::Groups(grid)) => {
                time - own.group_time.times((self.spec.waves(&grid) - 1).into())
            }
            _ => own.group_time,
        };
        own.cohorts.push(Cohort::new(groups, Hang::run_time(hang, work), now));
        waves.started += 1;
        if known.is_none() && own.groups_left / 3 > own.contender.full_wave {
            waves.next_skip = 0;
        }
        self.timed.has_changed = true;
        own.groups_left == 0
    }

    /// How many of a kernel's groups have yet to start.
    pub(super) fn groups_left(&self, slot: u32, grid: &Grid) -> u32 {
        match (self.timed.running.iter().find(|own| own.slot == slot), self.kernels[slot].run) {
            (Some(own), _) => own.groups_left,
            (None, KernelRun::InWaves { groups_left, .. }) => groups_left,
            (None, _) => grid.groups,
        }
    }

    /// How many of those would fit now.
    pub(super) fn groups_that_fit(&mut self, slot: u32, grid: &Grid) -> u32 {
        let ActiveKernel { kernel, hang, .. } = &self.kernels[slot];
        let split = self.split(kernel).filter(|_| hang.is_none());
        let room = self.pool.room_for(grid, self.timed.closed_to(slot, split, self.spec.count));
        room.min(self.groups_left(slot, grid))
    }

    fn reserve_timed(
        &mut self,
        slot: u32,
        kernel: &Kernel,
        has_waited: bool,
    ) -> Option<Reservation> {
        let grid = match kernel.demand {
            Demand::Share(share) => {
                let units =
                    self.confinement.as_ref().map_or(0..self.spec.count, |own| own.units.clone());
                return self.pool.reserve_share(share).then(|| Reservation::of_share(share, units));
            }
            Demand::Groups(grid) => grid,
        };
        let (wanted, mut groups) =
            (self.groups_left(slot, &grid), self.spare.pop().unwrap_or_default());
        let closed = self.timed.closed_to(slot, self.split(kernel), self.spec.count);
        if self.pool.reserve_groups(&grid, wanted, has_waited, closed, &mut groups) == 0 {
            self.spare.push(groups);
            return None;
        }
        Some(groups)
    }

    fn split(&self, kernel: &Kernel) -> Option<KernelSplit> {
        let Demand::Groups(grid) = kernel.demand else { return None };
        (kernel.load != Load::NONE).then(|| self.spec.split(&grid))
    }

    fn begin_running(&self, slot: u32, kernel: &Kernel, now: Time) -> Running {
        let confinement = self.confinement.as_ref();
        let width = confinement.map_or(self.spec.count, |own| own.units.end - own.units.start);
        let (groups_left, group_room) = match kernel.demand {
            Demand::Share(share) => (width, confinement.map_or(share, |own| own.share).fraction()),
            Demand::Groups(grid) => (
                self.groups_left(slot, &grid),
                self.spec.footprint(&grid).fraction_of(self.spec.capacity()),
            ),
        };
        Running {
            slot,
            command: self.kernels[slot].command,
            started: now,
            excused: Duration::ZERO,
            spin: None,
            is_lifted: false,
            group_time: self.spec.group_time(kernel),
            groups_left,
            group_room,
            cohorts: Vec::new(),
            contender: Contender::new(
                kernel,
                &self.spec,
                width,
                confinement.and_then(|own| own.instance),
                self.timed.placement,
                &self.timed.contention,
            ),
            settled: Vec::new(),
            split: self.split(kernel),
            split_on: vec![None; self.spec.count as usize],
            losses: Losses::new(now),
        }
    }

    /// After a dispatch in which groups have started, or before which some ended.
    #[inline(never)]
    pub(super) fn set_rates(&mut self, sink: &mut impl Sink) {
        let (now, timed) = (sink.now().pinned(), &mut self.timed);
        // Mostly a kernel has just refilled its own room, and only its new groups need their rates.
        let is_same = !std::mem::take(&mut timed.has_lost_one)
            && timed.running.iter().all(|own| own.settled == own.contender.groups);
        if !is_same {
            let mut contenders: Vec<_> =
                timed.running.iter_mut().map(|own| &mut own.contender).collect();
            contend(&mut contenders, &timed.contention);
            timed.running.iter_mut().for_each(|own| own.settled.clone_from(&own.contender.groups));
            losses::note_causes(&mut timed.running, now);
        }
        for own in &mut timed.running {
            let mut cohorts = std::mem::take(&mut own.cohorts);
            let first =
                if is_same { cohorts.partition_point(|cohort| cohort.start < now) } else { 0 };
            for position in first..cohorts.len() {
                let others = cohorts[position].set_rates(now, |unit| own.rate_on(unit));
                cohorts.extend(others);
            }
            // Those that have split off belong among the older ones.
            cohorts[first..].sort_by_key(|cohort| cohort.start);
            own.cohorts = cohorts;
        }
        timed.has_changed = false;
        self.set_alarm(sink);
    }

    fn set_alarm(&mut self, sink: &mut impl Sink) {
        let next = self
            .timed
            .running
            .iter()
            .map(Running::next_end)
            .min()
            .filter(|&end| end < Time::MAX)
            .map(Moment::from);
        if next != self.timed.alarm.map(Ticket::at) {
            if let Some(ticket) = self.timed.alarm {
                sink.cancel(ticket);
            }
            let alarm = Alarm { engine: self.id, reason: AlarmReason::TimedEnd, slot: 0 };
            self.timed.alarm = next.map(|end| sink.schedule(end, alarm));
        }
    }

    /// Ends the groups that are due of one kernel: the first to have started that has any.
    #[inline(never)]
    pub(super) fn end_timed(&mut self, sink: &mut impl Sink) -> AlarmEffect {
        let now = sink.now().pinned();
        let is_due = |own: &Running| own.next_end() == now;
        let position = self.timed.first_due(now);
        let own = &mut self.timed.running[position];
        let (slot, command, started) = (own.slot, own.command, own.started);
        let active = self.kernels[slot];
        let has_groups = matches!(active.kernel.demand, Demand::Groups(_));
        for cohort in own.cohorts.extract_if(.., |cohort| cohort.end == now) {
            for &(unit, count) in &cohort.groups.counts {
                own.contender.groups[unit.index()] -= count;
            }
            sink.occupied(command, cohort.groups.occupancy(&self.spec, now));
            if has_groups {
                self.pool.free(&cohort.groups);
                self.last_freed =
                    Some(Freed { at: sink.now().key(), ticket: None, command, wave: None });
                if self.log_placement {
                    report(&active, &cohort, sink);
                }
            }
            self.spare.push(cohort.groups);
        }
        let mut ended = None;
        if own.groups_left == 0 && own.cohorts.is_empty() {
            let lost = now.since(started) - own.excused - self.spec.solo_time(&active.kernel);
            let slowdowns =
                self.timed.running.remove(position).losses.into_slowdowns(command, now, lost);
            slowdowns.filter(|_| active.hang.is_none()).for_each(|own| sink.slowed(command, own));
            if self.log_placement && !has_groups {
                sink.wave_started(wave(&active, started, now, 0));
            }
            (ended, self.timed.has_lost_one) = (self.end_kernel(slot, sink).ended, true);
        }
        (self.timed.alarm, self.timed.has_changed) = (None, true);
        if self.timed.running.iter().any(is_due) {
            self.set_alarm(sink);
        }
        AlarmEffect { ended, needs_dispatch: true }
    }

    /// While nothing else happens, each group of the front kernel is followed by another in its place and at its
    /// rate, so any number of them can pass in one step. `None` if none did.
    pub(super) fn skip_timed(&mut self, slot: u32, sink: &mut impl Sink) -> Option<()> {
        let (now, timed) = (sink.now().pinned(), &mut self.timed);
        let others =
            timed.running.iter().filter(|other| other.slot != slot).map(Running::next_end).min();
        let own =
            timed.running.iter_mut().find(|own| own.slot == slot && !own.group_time.is_zero())?;
        let (work, at_once) = (own.group_time, own.settled.iter().sum::<u32>());
        // Its last groups are left to start in the usual way.
        let spare = own.groups_left.checked_sub(2 * at_once + 1)?;
        let per_ps = |cohort: &Cohort| {
            f64::from(cohort.groups.groups()) / cohort.time_for(work).as_ps() as f64
        };
        let lasts = f64::from(spare) / own.cohorts.iter().map(per_ps).sum::<f64>();
        let until = (now + Duration::from_ps(lasts as u64))
            .min(others.unwrap_or(Time::MAX))
            .min(sink.quiet_until(&[timed.alarm?]));
        let skipped: u32 =
            own.cohorts.iter_mut().map(|cohort| cohort.repeat_until(work, until)).sum();
        own.groups_left -= skipped;
        own.cohorts.sort_by_key(|cohort| cohort.start);
        self.set_alarm(sink);
        (skipped > 0).then_some(())
    }

    pub(super) fn report_timed(&mut self, end: Time, sink: &mut impl Sink) {
        for own in &mut self.timed.running {
            for cohort in &own.cohorts {
                sink.occupied(own.command, cohort.groups.occupancy(&self.spec, end));
            }
            own.report_unfinished(&self.kernels[own.slot], end, self.log_placement, sink);
        }
    }
}

impl Running {
    /// What it has lost so far, and the ends that its groups would have if nothing changed.
    fn report_unfinished(
        &mut self,
        active: &ActiveKernel,
        end: Time,
        log_placement: bool,
        sink: &mut impl Sink,
    ) {
        if active.hang.is_none() {
            let mut losses = std::mem::replace(&mut self.losses, Losses::new(end));
            let lost = losses.lost_by(end).min(end.since(self.started));
            losses
                .into_slowdowns(self.command, end, lost)
                .for_each(|lost| sink.slowed(self.command, lost));
        }
        match active.kernel.demand {
            _ if !log_placement => {}
            Demand::Groups(_) => {
                self.cohorts.iter().for_each(|cohort| _ = report(active, cohort, sink))
            }
            Demand::Share(_) => {
                let end = self.cohorts.iter().map(|cohort| cohort.end).max().unwrap_or(Time::MAX);
                sink.wave_started(wave(active, self.started, end, 0));
            }
        }
    }
}

fn wave(active: &ActiveKernel, start: Time, end: Time, groups: u32) -> Wave {
    Wave {
        command: active.command,
        kernel: active.in_task.unwrap_or(0),
        start,
        end,
        groups,
        behind: None,
        is_discarded: false,
    }
}

fn report(active: &ActiveKernel, cohort: &Cohort, sink: &mut impl Sink) -> WaveId {
    let wave = sink.wave_started(wave(
        active,
        cohort.start - cohort.suspended,
        cohort.end,
        cohort.groups.groups(),
    ));
    report_placement(wave, &cohort.groups, sink);
    wave
}
