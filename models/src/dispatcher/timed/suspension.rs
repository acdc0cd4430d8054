//! Timed kernels that are suspended, restart, or spin for an event.

use cmdsim_sim::{Duration, Time};

use super::{Running, report, wave};
use crate::dispatcher::{Dispatcher, KernelRun};
use crate::units::Reservation;
use crate::{Demand, Sink};

impl Running {
    /// With a share, these are no room of its own.
    pub(in crate::dispatcher) fn groups(&self) -> impl Iterator<Item = &Reservation> {
        self.cohorts.iter().map(|cohort| &cohort.groups)
    }

    pub(in crate::dispatcher) fn stands_still(&self) -> bool {
        self.next_end() == Time::MAX
    }

    /// `now` is when it was suspended, if it is.
    pub(in crate::dispatcher) fn stop_spinning(&mut self, now: Time) {
        self.cohorts.iter_mut().for_each(|cohort| cohort.stop_spinning(now));
        if let Some((since, excused)) = self.spin.take() {
            self.excused = excused + now.since(since);
        }
    }
}

impl Dispatcher {
    pub(in crate::dispatcher) fn timed_run(&self, slot: u32) -> Option<&Running> {
        self.timed.running.iter().find(|own| own.slot == slot)
    }

    /// The slot of the kernel that the timed kernels' alarm is for.
    pub(in crate::dispatcher) fn timed_due(&self, now: Time) -> u32 {
        self.timed.running[self.timed.first_due(now)].slot
    }

    pub(in crate::dispatcher) fn set_lifted(&mut self, slot: u32, is_lifted: bool) {
        let own = self.timed.running.iter_mut().filter(|own| own.slot == slot);
        own.for_each(|own| own.is_lifted = is_lifted);
    }

    /// In place of ending the groups that are due.
    pub(in crate::dispatcher) fn spin_timed(&mut self, sink: &mut impl Sink) {
        let (now, position) = (sink.now().pinned(), self.timed.first_due(sink.now().pinned()));
        let own = &mut self.timed.running[position];
        own.cohorts.iter_mut().filter(|cohort| cohort.end == now).for_each(|cohort| cohort.spin());
        own.spin.get_or_insert((now, own.excused));
        (self.timed.alarm, self.timed.has_changed) = (None, true);
        if self.timed.running.iter().any(|own| own.next_end() == now) {
            self.set_alarm(sink);
        }
    }

    pub(in crate::dispatcher) fn release_timed(&mut self, slot: u32, sink: &mut impl Sink) {
        if let Some(own) = self.timed.running.iter_mut().find(|own| own.slot == slot) {
            own.stop_spinning(sink.now().pinned());
            self.timed.has_changed = true;
        }
    }

    pub(in crate::dispatcher) fn suspend_timed(
        &mut self,
        slot: u32,
        sink: &mut impl Sink,
    ) -> Option<Running> {
        let position = self.timed.running.iter().position(|own| own.slot == slot)?;
        let (mut own, now) = (self.timed.running.remove(position), sink.now().pinned());
        for groups in own.groups().filter(|_| self.has_groups(slot)).collect::<Vec<_>>() {
            self.pool.free(groups);
            sink.occupied(own.command, groups.occupancy(&self.spec, now));
        }
        own.losses.close(now);
        (self.timed.has_changed, self.timed.has_lost_one) = (true, true);
        Some(own)
    }

    pub(in crate::dispatcher) fn resume_timed(
        &mut self,
        mut own: Running,
        pause: Duration,
        now: Time,
    ) {
        for cohort in &mut own.cohorts {
            cohort.resume_after(pause);
            cohort.groups.since = now;
            if self.has_groups(own.slot) {
                self.pool.take(&cohort.groups);
            }
        }
        own.excused += pause;
        own.settled.clear();
        self.timed.running.push(own);
        self.timed.has_changed = true;
    }

    /// Gives the groups back to their kernel, and returns how long the oldest had run.
    pub(in crate::dispatcher) fn discard_timed(
        &mut self,
        own: Running,
        sink: &mut impl Sink,
    ) -> Duration {
        let active = self.kernels[own.slot];
        if self.has_groups(own.slot) {
            let groups_left = own.groups_left + own.groups().map(Reservation::groups).sum::<u32>();
            self.kernels[own.slot].run = KernelRun::InWaves { groups_left, waves_running: 0 };
            for cohort in own.cohorts.iter().filter(|_| self.log_placement) {
                let wave = report(&active, cohort, sink);
                sink.wave_discarded(wave);
            }
        } else if self.log_placement {
            let wave = sink.wave_started(wave(&active, own.started, Time::MAX, 0));
            sink.wave_discarded(wave);
        }
        sink.now()
            .pinned()
            .since(own.cohorts.iter().map(|cohort| cohort.start).min().unwrap_or(Time::MAX))
    }

    /// At the end of a run.
    pub(in crate::dispatcher) fn report_suspended(
        &self,
        own: &mut Running,
        end: Time,
        sink: &mut impl Sink,
    ) {
        own.cohorts.iter_mut().for_each(|cohort| cohort.end = Time::MAX);
        own.report_unfinished(&self.kernels[own.slot], end, self.log_placement, sink);
    }

    pub(in crate::dispatcher) fn has_groups(&self, slot: u32) -> bool {
        matches!(self.kernels[slot].kernel.demand, Demand::Groups(_))
    }
}
