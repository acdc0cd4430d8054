//! Kernels on the units: which start, which have to give up their room, and how their waves end.

use std::ops::Range;

use cmdsim_models::spec::Preemption;
use cmdsim_models::{Demand, Kernel, Share};
use cmdsim_sim::{Duration, Time};

use super::timing::{in_partition, is_timed, kernel_alone};
use super::turns::Seat;
use super::{Effect, Scheduled, Simulator};

/// A kernel that has reached the dispatcher.
pub(super) struct Arrival {
    pub command: usize,
    /// As it runs in its partition.
    pub kernel: Kernel,
    pub seat: Seat,
    pub units: Range<usize>,
    /// On the whole device.
    alone: Duration,
    at: Time,
    /// A kernel with a share counts as one group.
    pub groups_left: usize,
    has_started: bool,
    pub has_ended: bool,
    /// Since when it has been suspended.
    pub stopped: Option<Time>,
    /// Whether any of its groups have had to wait for its `until`.
    pub has_spun: bool,
}

/// Groups of a kernel that is not timed, from their start to their end.
pub(super) struct NaiveWave {
    pub kernel: usize,
    pub holding: usize,
    /// While it is suspended: the time that it has left, unless it hangs or spins.
    left: Option<Duration>,
}

impl Simulator<'_> {
    pub(super) fn kernel_arrives(&mut self, command: usize, kernel: Kernel) {
        let queue = &self.program[self.commands[command].request.queue];
        let units = self
            .program
            .partition_of(queue)
            .map_or(0..self.spec.units.count, |own| own.units.clone());
        let (position, seat) = (self.gpus[self.at].kernels.len(), self.seat_of(queue));
        self.gpus[self.at].kernels.push(Arrival {
            command,
            kernel: in_partition(kernel, self.spec.units.count.into(), units.len() as u128),
            seat,
            units: units.start as usize..units.end as usize,
            alone: kernel_alone(self.spec, &kernel),
            at: self.now,
            groups_left: if let Demand::Groups(grid) = kernel.demand { grid.groups } else { 1 }
                as usize,
            has_started: false,
            has_ended: false,
            stopped: None,
            has_spun: false,
        });
        self.gpus[self.at].turns.wake(seat);
        if !self.needs_room(position) && self.seats_beside(seat).len() == 1 {
            self.start_kernel(position, &[]);
        }
    }

    fn needs_room(&self, kernel: usize) -> bool {
        self.gpus[self.at].kernels[kernel].kernel.demand != Demand::Share(Share::NONE)
    }

    fn standing(&self, kernel: usize) -> ((i128, Time, usize), usize) {
        let own = &self.gpus[self.at].kernels[kernel];
        (self.rank(own.command, own.alone, own.at), kernel)
    }

    /// Starts groups of the front kernel of the context that has the GPU, and goes on to the next once all have
    /// started. One that cannot keeps those behind it off its units.
    pub(super) fn serve(&mut self, seat: Seat) {
        let own = |simulator: &Self| {
            let kernels = simulator.gpus[simulator.at].kernels.iter().enumerate();
            let waits = kernels.filter(|(_, own)| {
                own.seat == seat && (own.groups_left > 0 || own.stopped.is_some())
            });
            waits.map(|(position, _)| position).collect::<Vec<_>>()
        };
        for kernel in own(self) {
            if !self.needs_room(kernel) {
                self.start_kernel(kernel, &[]);
            }
        }
        let mut blocked: Vec<Range<usize>> = Vec::new();
        loop {
            let waiting = own(self)
                .into_iter()
                .filter(|&kernel| !blocked.contains(&self.gpus[self.at].kernels[kernel].units));
            let Some(front) = waiting.min_by_key(|&kernel| self.standing(kernel)) else { return };
            let units = self.gpus[self.at].kernels[front].units.clone();
            let saving = self.gpus[self.at].turns.saving(seat, self.now);
            let is_closed = |unit: &usize| {
                !units.contains(unit)
                    || blocked.iter().chain(&saving).any(|other| other.contains(unit))
            };
            let closed: Vec<usize> =
                (0..self.spec.units.count as usize).filter(is_closed).collect();
            let victims = self.victims(front, &closed);
            if !victims.is_empty() {
                victims.into_iter().for_each(|victim| self.preempt(victim));
                self.gpus[self.at].turns.save(seat, units, self.now + self.spec.preemption_cost);
                blocked.clear();
            } else if self.room_for(front, &closed) > 0 {
                self.start_kernel(front, &closed);
            } else {
                blocked.push(units);
            }
        }
    }

    /// How many of its groups could start. One that was suspended needs all its old room at once.
    fn room_for(&mut self, kernel: usize, closed: &[usize]) -> usize {
        let (spec, own) = (self.spec, &self.gpus[self.at].kernels[kernel]);
        match own.kernel.demand {
            _ if own.stopped.is_some() => {
                self.gpus[self.at].units.fits_again(spec, kernel, closed).into()
            }
            Demand::Share(share) => {
                let units = own.units.clone();
                self.gpus[self.at].units.share_fits(spec, share, units, closed).into()
            }
            Demand::Groups(grid) => {
                let room = self.gpus[self.at].units.room(
                    spec,
                    &grid,
                    &[closed, &self.closed_units(kernel)].concat(),
                );
                own.groups_left.min(room.iter().sum::<u64>() as usize)
            }
        }
    }

    fn preemption_of(&self, kernel: usize) -> Preemption {
        let queue = self.commands[self.gpus[self.at].kernels[kernel].command].request.queue;
        self.program[queue].preemption.unwrap_or(self.spec.preemption)
    }

    /// Of the kernels of lower rank, the most urgent stay, as long as they cost this one nothing.
    fn victims(&mut self, kernel: usize, closed: &[usize]) -> Vec<usize> {
        let (own, rank) = (&self.gpus[self.at].kernels[kernel], self.standing(kernel).0.0);
        let mut rivals = self.residents(own.seat);
        rivals.retain(|&other| {
            self.preemption_of(other) != Preemption::Group
                && self.gpus[self.at].kernels[other].command != own.command
                && self.needs_room(other)
                && self.standing(other).0.0 > rank
        });
        rivals.sort_by_key(|&rival| self.standing(rival));
        rivals.iter().for_each(|&rival| self.lift(rival, true));
        let most = self.room_for(kernel, closed);
        rivals.retain(|&rival| {
            self.lift(rival, false);
            let is_in_the_way = self.room_for(kernel, closed) < most;
            self.lift(rival, is_in_the_way);
            is_in_the_way
        });
        rivals.iter().for_each(|&victim| self.lift(victim, false));
        rivals
    }

    fn lift(&mut self, kernel: usize, is_lifted: bool) {
        self.gpus[self.at].units.lift(kernel, is_lifted);
        self.gpus[self.at]
            .timed
            .iter_mut()
            .filter(|own| own.arrival == kernel)
            .for_each(|own| own.is_lifted = is_lifted);
    }

    /// In order of start.
    pub(super) fn residents(&self, seat: Seat) -> Vec<usize> {
        self.gpus[self.at]
            .residents
            .iter()
            .copied()
            .filter(|&kernel| self.gpus[self.at].kernels[kernel].seat == seat)
            .collect()
    }

    fn preempt(&mut self, kernel: usize) {
        self.suspend(kernel);
        self.gpus[self.at].residents.retain(|&other| other != kernel);
        if self.preemption_of(kernel) == Preemption::Restart
            && !self.hangs(self.gpus[self.at].kernels[kernel].command)
        {
            let gpu = &mut self.gpus[self.at];
            gpu.waves.retain(|wave| wave.kernel != kernel);
            gpu.suspended.retain(|own| own.arrival != kernel);
            gpu.kernels[kernel].groups_left += gpu.units.discard(kernel);
            gpu.kernels[kernel].stopped = None;
        }
    }

    fn holdings_of(&self, kernel: usize) -> Vec<usize> {
        self.gpus[self.at]
            .waves
            .iter()
            .filter(|wave| wave.kernel == kernel)
            .map(|wave| wave.holding)
            .collect()
    }

    fn end_of_wave(&self, holding: usize) -> Option<Time> {
        self.calendar
            .iter()
            .find(|(_, event)| *event == Scheduled::WaveEnd(self.at, holding))
            .map(|&(end, _)| end)
    }

    pub(super) fn suspend(&mut self, kernel: usize) {
        for position in 0..self.gpus[self.at].waves.len() {
            if let NaiveWave { kernel: owner, holding, .. } = self.gpus[self.at].waves[position]
                && owner == kernel
            {
                self.gpus[self.at].waves[position].left =
                    self.end_of_wave(holding).map(|end| end.since(self.now));
                self.unschedule(Scheduled::WaveEnd(self.at, holding));
            }
        }
        let gpu = &mut self.gpus[self.at];
        gpu.suspended.extend(gpu.timed.extract_if(.., |own| own.arrival == kernel));
        gpu.units.lift(kernel, true);
        gpu.kernels[kernel].stopped = Some(self.now);
    }

    pub(super) fn resume(&mut self, kernel: usize) {
        let (gpu, now) = (&mut self.gpus[self.at], self.now);
        let pause = now.since(gpu.kernels[kernel].stopped.take().expect("it was suspended"));
        for wave in gpu.waves.iter().filter(|wave| wave.kernel == kernel) {
            self.calendar.extend(
                wave.left.map(|left| (now + left, Scheduled::WaveEnd(self.at, wave.holding))),
            );
        }
        gpu.timed.extend(
            gpu.suspended
                .extract_if(.., |own| own.arrival == kernel)
                .map(|own| own.later_by(pause)),
        );
        gpu.units.lift(kernel, false);
    }

    /// Whether none of its groups will end by itself.
    pub(super) fn stands_still(&self, kernel: usize) -> bool {
        self.holdings_of(kernel).into_iter().all(|holding| self.end_of_wave(holding).is_none())
            && self.gpus[self.at]
                .timed
                .iter()
                .all(|own| own.arrival != kernel || own.next_end(self.now).is_none())
    }

    /// Some of it must fit.
    fn start_kernel(&mut self, position: usize, closed: &[usize]) {
        if !self.gpus[self.at].residents.contains(&position) {
            self.gpus[self.at].residents.push(position);
        }
        let closed = [closed, &self.closed_units(position)].concat();
        let (spec, &Arrival { command, kernel, at, groups_left, stopped, ref units, .. }) =
            (self.spec, &self.gpus[self.at].kernels[position]);
        let (units, follows) =
            (units.clone(), at < self.now && self.gpus[self.at].freed_at == self.now);
        let (placed, count) = match kernel.demand {
            _ if stopped.is_some() => return self.resume(position),
            Demand::Share(share) => {
                self.gpus[self.at].units.take_share(position, share, units.clone());
                (units.collect(), 1)
            }
            Demand::Groups(grid) => {
                let placed = self.gpus[self.at].units.take_groups(
                    spec,
                    (position, &grid),
                    groups_left,
                    follows,
                    &closed,
                );
                (placed.clone(), placed.len())
            }
        };
        if !self.gpus[self.at]
            .kernels
            .iter()
            .any(|other| other.command == command && other.has_started)
        {
            self.effects.push_back(Effect::Started(command));
        }
        self.gpus[self.at].kernels[position].groups_left =
            if self.hangs(command) { 0 } else { groups_left - count };
        self.gpus[self.at].kernels[position].has_started = true;
        if is_timed(&kernel) {
            return self.start_timed(position, placed);
        }
        let on = |unit: &usize| placed.iter().filter(|&other| other == unit).count();
        let is_crowded = matches!(kernel.demand, Demand::Groups(_))
            && (spec.units.crowd)
                .is_some_and(|most| placed.iter().any(|unit| on(unit) > most as usize));
        let time = kernel.time + spec.units.crowd_delay.min(kernel.time).times(is_crowded.into());
        let holding = self.gpus[self.at].units.newest();
        self.gpus[self.at].waves.push(NaiveWave { kernel: position, holding, left: None });
        self.calendar.extend(
            self.end_of_work(command, time).map(|end| (end, Scheduled::WaveEnd(self.at, holding))),
        );
    }

    /// Whether groups that are done have to keep their room.
    pub(super) fn has_to_spin(&mut self, kernel: usize) -> bool {
        let command = self.gpus[self.at].kernels[kernel].command;
        let spins = (self.commands[command].until.is_some()
            || self.commands[command].awaits_exchange)
            && !self.hangs(command);
        self.gpus[self.at].kernels[kernel].has_spun |= spins;
        spins
    }

    /// The event that a command's `until` names has ended, or its exchange has.
    pub(super) fn stop_spinning(&mut self, command: usize) {
        (self.commands[command].until, self.commands[command].awaits_exchange) = (None, false);
        self.at = self.gpu_of(command);
        let Some(kernel) = self.gpus[self.at]
            .kernels
            .iter()
            .position(|own| own.command == command && own.has_spun)
        else {
            return;
        };
        for holding in self.holdings_of(kernel) {
            if self.gpus[self.at].kernels[kernel].stopped.is_none()
                && self.end_of_wave(holding).is_none()
            {
                self.calendar.push((self.now, Scheduled::WaveEnd(self.at, holding)));
            }
        }
        let gpu = &mut self.gpus[self.at];
        for wave in gpu.waves.iter_mut().filter(|wave| wave.kernel == kernel) {
            wave.left.get_or_insert(Duration::ZERO);
        }
        gpu.timed
            .iter_mut()
            .chain(&mut gpu.suspended)
            .filter(|own| own.arrival == kernel)
            .for_each(|own| own.stop_spinning());
        gpu.turns.wake(gpu.kernels[kernel].seat);
    }

    pub(super) fn end_wave(&mut self, holding: usize) {
        let position = self.gpus[self.at]
            .waves
            .iter()
            .position(|wave| wave.holding == holding)
            .expect("the wave runs");
        let kernel = self.gpus[self.at].waves[position].kernel;
        if self.has_to_spin(kernel) {
            return;
        }
        self.gpus[self.at].waves.remove(position);
        let Arrival { kernel: Kernel { demand, .. }, seat, groups_left, .. } =
            self.gpus[self.at].kernels[kernel];
        if matches!(demand, Demand::Share(_)) || self.spec.units.turnaround.is_zero() {
            self.free_room(holding, self.needs_room(kernel));
        } else {
            self.gpus[self.at].units.disown(holding);
            self.calendar.push((
                self.now + self.spec.units.turnaround,
                Scheduled::FreeRoom(self.at, holding, seat),
            ));
        }
        if groups_left == 0 && self.holdings_of(kernel).is_empty() {
            self.end_kernel(kernel);
        }
    }

    pub(super) fn free_room(&mut self, holding: usize, held_room: bool) {
        self.gpus[self.at].units.free(holding);
        if held_room {
            self.gpus[self.at].freed_at = self.now;
        }
    }

    pub(super) fn end_kernel(&mut self, kernel: usize) {
        let gpu = &mut self.gpus[self.at];
        gpu.residents.retain(|&other| other != kernel);
        gpu.kernels[kernel].has_ended = true;
        let Arrival { command, seat, .. } = gpu.kernels[kernel];
        gpu.turns.wake(seat);
        if gpu.kernels.iter().all(|other| other.command != command || other.has_ended) {
            self.effects.push_back(Effect::Ended(command));
        }
    }
}
