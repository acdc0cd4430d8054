//! Timed kernels, whose groups each run at a rate of their own.

use std::collections::BTreeMap;

use cmdsim_models::spec::PlacementRule;
use cmdsim_models::{Demand, Grid, Load};
use cmdsim_sim::{Duration, Time};

use super::timing::{chosen_split, group_time, groups_at_once, kernel_alone, least_split, waves};
use super::{Scheduled, Simulator};

/// The full rate.
const FULL: u128 = 720_720;

pub(super) struct TimedKernel {
    /// Its position among the kernels that have reached the dispatcher.
    pub arrival: usize,
    /// Whether a preemption is being tried as if it were gone.
    pub is_lifted: bool,
    groups: Vec<RunningGroup>,
    /// With a load: every unit that it has had a group on, and the split that it found or set there.
    visited: BTreeMap<usize, u64>,
}

struct RunningGroup {
    unit: usize,
    /// Where its room is kept.
    holding: usize,
    /// In picoseconds at the full rate, times that rate. `None` if it hangs for ever, or spins.
    work: Option<u128>,
    rate: u128,
    start: Time,
    /// Its time is rounded up to this many picoseconds.
    grain: u64,
}

impl RunningGroup {
    fn end(&self, now: Time) -> Option<Time> {
        let length = now.since(self.start).as_ps() + self.work?.div_ceil(self.rate) as u64;
        Some(self.start + Duration::from_ps(length.next_multiple_of(self.grain)))
    }
}

impl TimedKernel {
    pub fn next_end(&self, now: Time) -> Option<Time> {
        self.groups.iter().filter_map(|group| group.end(now)).min()
    }

    pub fn later_by(mut self, pause: Duration) -> Self {
        self.groups.iter_mut().for_each(|group| group.start = group.start + pause);
        self
    }

    pub fn stop_spinning(&mut self) {
        self.groups.iter_mut().for_each(|group| _ = group.work.get_or_insert(0));
    }
}

/// For each `(use now, use alone, exposure)` of one resource, how much longer it takes.
fn stretches(claims: &[(f64, f64, f64)], steepness: f64) -> Vec<f64> {
    let wait_at =
        |used: f64| 1.0 + steepness * ((1.0 - (used / 1.02).powi(2)).sqrt().recip() - 1.0);
    let waits_alone = Vec::from_iter(claims.iter().map(|&(_, alone, _)| wait_at(alone)));
    let stretches_at = |wait: f64| {
        claims.iter().zip(&waits_alone).map(move |(&(.., exposure), alone)| {
            f64::max(1.0, 1.0 + exposure * (wait / alone - 1.0))
        })
    };
    let (mut low, mut high) = (1.0, 1e15);
    while high - low > 1e-15 * high {
        let middle = (low + high) / 2.0;
        let used: f64 =
            claims.iter().zip(stretches_at(middle)).map(|(claim, stretch)| claim.0 / stretch).sum();
        if used > 1.0 || wait_at(used) > middle { low = middle } else { high = middle }
    }
    stretches_at(high).collect()
}

impl Simulator<'_> {
    fn load_of(&self, arrival: usize) -> Load {
        let own = &self.gpus[self.at].kernels[arrival];
        if self.hangs(own.command) { Load::NONE } else { own.kernel.load }
    }

    fn loaded_grid(&self, arrival: usize) -> Option<Grid> {
        match self.gpus[self.at].kernels[arrival].kernel.demand {
            Demand::Groups(grid) if self.load_of(arrival) != Load::NONE => Some(grid),
            _ => None,
        }
    }

    /// The local memory that a unit is set to, unless it is empty.
    fn split_of(&self, unit: usize) -> Option<u64> {
        let there = self.gpus[self.at]
            .timed
            .iter()
            .filter(|own| !own.is_lifted && own.groups.iter().any(|group| group.unit == unit));
        there.filter_map(|own| own.visited.get(&unit).copied()).max()
    }

    /// The units that are set to too little local memory for a kernel.
    pub(super) fn closed_units(&self, arrival: usize) -> Vec<usize> {
        let least = self.loaded_grid(arrival).map_or(0, |grid| least_split(self.spec, &grid));
        let is_closed = |unit: &usize| {
            let mut own = self.gpus[self.at].timed.iter().filter(|own| own.arrival == arrival);
            self.split_of(*unit).is_some_and(|split| split < least)
                && !own.any(|own| own.visited.contains_key(unit))
        };
        (0..self.spec.units.count as usize).filter(is_closed).collect()
    }

    /// Starts a group on each of `units`, in the room that was taken last.
    pub(super) fn start_timed(&mut self, arrival: usize, units: Vec<usize>) {
        let (spec, kernel) = (self.spec, self.gpus[self.at].kernels[arrival].kernel);
        let own = &self.gpus[self.at].kernels[arrival];
        let (command, usual) = (own.command, group_time(spec, &kernel));
        let time = match own.groups_left {
            0 => kernel_alone(spec, &kernel) - usual.times(waves(spec, &kernel) - 1),
            _ => usual,
        };
        let (start, ps) =
            (self.now, self.end_of_work(command, time).map(|end| end.since(self.now).as_ps()));
        let work = ps.map(|ps| u128::from(ps) * FULL);
        let grain = if ps.is_some_and(|ps| ps % 1_000 == 0) { 1_000 } else { 1 };
        if self.gpus[self.at].timed.iter().all(|known| known.arrival != arrival) {
            self.gpus[self.at].timed.push(TimedKernel {
                arrival,
                groups: Vec::new(),
                visited: BTreeMap::new(),
                is_lifted: false,
            });
        }
        let holding = self.gpus[self.at].units.newest();
        let splits: Vec<_> = (units.iter())
            .filter_map(|&unit| {
                let chosen = chosen_split(spec, &self.loaded_grid(arrival)?);
                Some((unit, self.split_of(unit).unwrap_or(chosen)))
            })
            .collect();
        for own in self.gpus[self.at].timed.iter_mut().filter(|own| own.arrival == arrival) {
            own.groups.extend(units.iter().map(|&unit| RunningGroup {
                unit,
                holding,
                work,
                rate: FULL,
                start,
                grain,
            }));
            for &(unit, split) in &splits {
                own.visited.entry(unit).or_insert(split);
            }
        }
    }

    /// A kernel's compute load on the fullest unit when it is alone, its groups there, and its groups in all.
    fn spread(&self, arrival: usize) -> (f64, f64, f64) {
        let units = u64::from(self.spec.units.count);
        let (all, fullest) = match self.gpus[self.at].kernels[arrival].kernel.demand {
            Demand::Share(_) => (self.gpus[self.at].kernels[arrival].units.len() as u64, 1),
            Demand::Groups(grid) => {
                let all = groups_at_once(self.spec, &grid).min(grid.groups.into());
                match self.spec.placement {
                    PlacementRule::FirstFit => {
                        (all, all.min(groups_at_once(self.spec, &grid) / units))
                    }
                    _ => (all, all.div_ceil(units)),
                }
            }
        };
        let compute = self.load_of(arrival).compute() * (units * fullest) as f64 / all as f64;
        (compute.min(1.0), fullest as f64, all as f64)
    }

    /// The parts of its time that grow with the wait for its units, and with that for memory.
    fn exposures(&self, arrival: usize) -> (f64, f64) {
        let (compute, memory) = (self.spread(arrival).0, 3.0 * self.load_of(arrival).memory());
        let part = |own: f64| if own == 0.0 { 0.0 } else { (own / (compute + memory)).sqrt() };
        (part(compute), part(memory))
    }

    /// The part of the memory's bandwidth that its MIG instance has.
    fn bandwidth_for(&self, arrival: usize) -> f64 {
        let queue = self.commands[self.gpus[self.at].kernels[arrival].command].request.queue;
        self.program
            .partition_of(&self.program[queue])
            .and_then(|own| own.memory)
            .map_or(1.0, |share| share.fraction())
    }

    pub(super) fn set_rates(&mut self) {
        let (timed, contention) = (&self.gpus[self.at].timed, self.spec.contention);
        let on_unit = |unit: usize| {
            let claims = timed.iter().map(|own| {
                let (compute, fullest, _) = self.spread(own.arrival);
                let groups = own.groups.iter().filter(|group| group.unit == unit).count();
                (compute * groups as f64 / fullest, compute, self.exposures(own.arrival).0)
            });
            stretches(&claims.collect::<Vec<_>>(), contention.compute)
        };
        let by_compute: Vec<_> = (0..self.spec.units.count as usize).map(on_unit).collect();
        let memory = |own: &TimedKernel| self.load_of(own.arrival).memory();
        let claims = timed.iter().enumerate().map(|(position, own)| {
            let pace: f64 =
                own.groups.iter().map(|group| 1.0 / by_compute[group.unit][position]).sum();
            (
                memory(own) * pace / self.spread(own.arrival).2 / self.bandwidth_for(own.arrival),
                memory(own),
                self.exposures(own.arrival).1,
            )
        });

        let claims: Vec<_> = claims.collect();
        let instance =
            |position: usize| self.gpus[self.at].kernels[timed[position].arrival].seat.instance;
        let by_memory = (0..timed.len()).map(|own| {
            let near = (0..timed.len()).map(|other| {
                if instance(other) == instance(own) { claims[other] } else { Default::default() }
            });
            stretches(&near.collect::<Vec<_>>(), contention.memory)[own]
        });
        let by_memory: Vec<_> = by_memory.collect();
        for (position, own) in self.gpus[self.at].timed.iter_mut().enumerate() {
            for group in &mut own.groups {
                let stretch = by_compute[group.unit][position] * by_memory[position];
                group.rate = ((FULL as f64 / stretch + 1e-3) as u128).max(1);
            }
        }
        self.schedule_timed_end();
    }

    fn next_timed_end(&self) -> Option<Time> {
        self.gpus[self.at].timed.iter().filter_map(|own| own.next_end(self.now)).min()
    }

    fn schedule_timed_end(&mut self) {
        let entry = self.next_timed_end().map(|end| (end, Scheduled::TimedEnd(self.at)));
        if !entry.is_some_and(|entry| self.calendar.contains(&entry)) {
            self.unschedule(Scheduled::TimedEnd(self.at));
            self.calendar.extend(entry);
        }
    }

    pub(super) fn work_until(&mut self, time: Time) {
        let passed = u128::from(time.since(self.now).as_ps());
        for group in self.gpus[self.at].timed.iter_mut().flat_map(|own| &mut own.groups) {
            group.work = group.work.map(|work| work.saturating_sub(passed * group.rate));
        }
    }

    /// Of the first kernel that has any that are done.
    pub(super) fn end_timed_groups(&mut self) {
        let now = self.now;
        let is_done = |group: &RunningGroup| group.end(now) == Some(now);
        let position = self.gpus[self.at]
            .timed
            .iter()
            .position(|own| own.groups.iter().any(is_done))
            .expect("some groups are due");
        let arrival = self.gpus[self.at].timed[position].arrival;
        let (spins, gpu) = (self.has_to_spin(arrival), &mut self.gpus[self.at]);
        let own = &mut gpu.timed[position];
        own.groups
            .iter_mut()
            .filter(|group| spins && is_done(group))
            .for_each(|group| group.work = None);
        for group in own.groups.extract_if(.., |group| is_done(group)) {
            gpu.units.free_group(group.holding, group.unit);
            if matches!(gpu.kernels[arrival].kernel.demand, Demand::Groups(_)) {
                gpu.freed_at = self.now;
            }
        }
        if own.groups.is_empty() && gpu.kernels[arrival].groups_left == 0 {
            gpu.timed.remove(position);
            gpu.units.discard(arrival);
            if gpu.kernels[arrival].kernel.demand != Demand::Share(cmdsim_models::Share::NONE) {
                gpu.freed_at = self.now;
            }
            self.end_kernel(arrival);
        }
        if self.next_timed_end() == Some(self.now) {
            self.schedule_timed_end();
        }
    }
}
