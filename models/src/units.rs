//! The compute units, and what is reserved on them.

use std::ops::Range;

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Span, Time};

use crate::placement::{place, place_as_freed};
use crate::spec::{PlacementRule, Units};
use crate::{Demand, Grid, Kernel, Share, TimeOf};

/// A compute unit's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitId(pub u32);

impl UnitId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// How much of a unit's store a kernel wants as local memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelSplit {
    /// It joins no unit that is set to less. This holds all the groups that fit.
    pub least: u32,
    /// What it sets an empty unit to.
    pub chosen: u32,
}

/// An amount of each resource of a unit: threads, group slots, local memory and registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint(pub [u32; 4]);

impl Footprint {
    /// The resources, in order.
    pub const NAMES: [&str; 4] = ["threads", "group slots", "bytes of local memory", "registers"];
    const THREADS: usize = 0;
    const LOCAL_MEMORY: usize = 2;
    const REGISTERS: usize = 3;

    /// How many of `need` fit in this.
    pub fn holds(self, need: Self) -> u32 {
        (0..4).filter_map(|r| self.0[r].checked_div(need.0[r])).min().unwrap_or(0)
    }

    /// The largest fraction that this takes of any resource of `capacity`.
    pub fn fraction_of(self, capacity: Self) -> f64 {
        (0..4).map(|r| f64::from(self.0[r]) / f64::from(capacity.0[r].max(1))).fold(0.0, f64::max)
    }

    fn zip(self, other: Self, f: impl Fn(u32, u32) -> u32) -> Self {
        Self(std::array::from_fn(|r| f(self.0[r], other.0[r])))
    }
}

impl Units {
    /// What an empty unit has.
    pub fn capacity(&self) -> Footprint {
        Footprint([self.threads, self.groups, self.local_memory, self.registers])
    }

    /// What one group takes. Threads count in whole warps.
    pub fn footprint(&self, grid: &Grid) -> Footprint {
        let threads = grid.group_size.div_ceil(self.warp).saturating_mul(self.warp);
        let memory = grid.local_memory.saturating_add(self.reserve);
        Footprint([threads, 1, memory, threads.saturating_mul(grid.registers)])
    }

    /// How many groups of a kernel the empty device holds at once.
    pub fn groups_at_once(&self, grid: &Grid) -> u32 {
        self.capacity().holds(self.footprint(grid)) * self.count
    }

    /// How many waves a kernel needs with the device to itself.
    pub fn waves(&self, grid: &Grid) -> u32 {
        grid.groups.div_ceil(self.groups_at_once(grid).max(1))
    }

    /// The split that a kernel needs and the one that it asks for. Both are 0 where units have no splits.
    pub(crate) fn split(&self, grid: &Grid) -> KernelSplit {
        /// Going by which kernels join which on an H100, the driver leaves room for this many times the groups.
        const SLACK: u32 = 3;
        let (need, splits) = (self.footprint(grid), self.splits.sizes());
        let (groups, each) = (self.capacity().holds(need), need.0[Footprint::LOCAL_MEMORY]);
        let holding = |bytes: u32| {
            splits.iter().find(|&&split| split >= bytes).or(splits.last()).copied().unwrap_or(0)
        };
        let roomy = (SLACK * groups).min(self.groups).saturating_mul(each);
        let least = holding(groups * each);
        KernelSplit { least, chosen: holding(roomy.min(self.local_memory / 2)).max(least) }
    }

    /// How long each group of a timed kernel runs at the full rate, but for the last ones, which take what this
    /// leaves. It is whole nanoseconds, unless that would leave much.
    pub fn group_time(&self, kernel: &Kernel) -> Duration {
        let Demand::Groups(grid) = kernel.demand else { return kernel.time };
        let waves = u64::from(self.waves(&grid));
        let exact = Duration::from_ps(self.solo_time(kernel).as_ps() / waves);
        if waves > 1_000 && exact.as_ns() < 100 { exact } else { Duration::from_ns(exact.as_ns()) }
    }

    /// How long a kernel runs with the device to itself.
    #[inline]
    pub fn solo_time(&self, kernel: &Kernel) -> Duration {
        match kernel.demand {
            Demand::Share(_) => kernel.time,
            Demand::Groups(grid) if grid.time_of == TimeOf::Kernel => kernel.time,
            Demand::Groups(grid) => {
                let period = Span::from(kernel.time) + self.turnaround;
                (period.times(self.waves(&grid).into()) - self.turnaround).stowed()
            }
        }
    }
}

/// Groups of one kernel on some units, or its share of each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reservation {
    need: Footprint,
    /// In millionths.
    share: u32,
    pub counts: Vec<(UnitId, u32)>,
    /// Since when it has held that room.
    pub since: Time,
}

impl Reservation {
    pub fn of_share(Share(share): Share, units: Range<u32>) -> Self {
        Self { share, counts: units.map(|unit| (UnitId(unit), 1)).collect(), ..Self::default() }
    }

    /// For how many picoseconds all the device's threads would be held, to match what it has held until `now`.
    pub fn occupancy(&self, spec: &Units, now: Time) -> f64 {
        let each = f64::from(self.need.0[Footprint::THREADS]) / f64::from(spec.threads)
            + Share(self.share).fraction();
        each * f64::from(self.groups()) / f64::from(spec.count)
            * now.since(self.since).as_ps() as f64
    }

    pub fn describe(&self, signature: &mut Signature) {
        signature.add((self.need.0, self.share));
        signature.list(self.runs(), |signature, (first, units, groups)| {
            signature.add((first.0, groups, units))
        });
    }

    /// Neighbouring units that hold as many groups each: the first, how many they are, and the groups on each.
    pub fn runs(&self) -> impl Iterator<Item = (UnitId, u32, u32)> {
        let runs = self.counts.chunk_by(|a, b| a.0.0 + 1 == b.0.0 && a.1 == b.1);
        runs.map(|run| (run[0].0, run.len() as u32, run[0].1))
    }

    /// Takes out the units from this position on.
    pub fn split_off(&mut self, position: usize) -> Self {
        Self { counts: self.counts.split_off(position), ..*self }
    }

    pub fn groups(&self) -> u32 {
        self.counts.iter().map(|&(_, count)| count).sum()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Pool {
    spec: Units,
    rule: PlacementRule,
    used: Vec<Footprint>,
    /// Millionths of every unit that kernels with a share hold.
    shared: u32,
    /// In place of that where the GPU is shared: what they hold of each unit.
    shared_on: Vec<u32>,
    /// Where it is shared: the units that the next kernel may use.
    pub open: Vec<bool>,
    resident_groups: u64,
    turn: usize,
    room: Vec<u32>,
}

impl Pool {
    pub fn new(spec: Units, rule: PlacementRule) -> Self {
        let used = vec![Footprint::default(); spec.count as usize];
        let (shared_on, open, room) = Default::default();
        Self { spec, rule, used, shared: 0, shared_on, open, resident_groups: 0, turn: 0, room }
    }

    /// Writes only the turn of round robin. The kernels and waves describe the room that they hold.
    pub fn describe(&self, signature: &mut Signature) {
        signature.add((self.rule == PlacementRule::RoundRobin).then_some(self.turn));
    }

    /// From now on, shares are [taken](Self::take) unit by unit, and groups go only to `open` units.
    pub fn tell_units_apart(&mut self) {
        (self.shared_on, self.open) = (vec![0; self.used.len()], vec![true; self.used.len()]);
    }

    /// What is left of each unit for groups, beside `shared` millionths.
    fn beside(&self, shared: u32) -> Footprint {
        let left = u64::from(Share::ALL.0 - shared);
        Footprint(
            self.spec.capacity().0.map(|c| (u64::from(c) * left / u64::from(Share::ALL.0)) as u32),
        )
    }

    #[inline(never)]
    fn groups_fit_beside(&self, shared: u32) -> bool {
        let left = self.beside(shared);
        self.used.iter().all(|used| (0..4).all(|r| used.0[r] <= left.0[r]))
    }

    #[inline]
    pub fn reserve_share(&mut self, share: Share) -> bool {
        let total = self.shared + share.0;
        let fits =
            total <= Share::ALL.0 && (self.resident_groups == 0 || self.groups_fit_beside(total));
        if fits {
            self.shared = total;
        }
        fits
    }

    pub fn free_share(&mut self, share: Share) {
        self.shared -= share.0;
    }

    /// Fills in `room`: how many more groups of this size each unit holds.
    fn find_room(&mut self, need: Footprint, closed: impl Iterator<Item = UnitId>) {
        let mut room = std::mem::take(&mut self.room);
        let holds = |shared, used| self.beside(shared).zip(used, |c, u| c - u).holds(need);
        // Neighbouring units are mostly loaded alike, which spares the divisions.
        let mut known =
            (self.shared, Footprint::default(), holds(self.shared, Footprint::default()));
        room.clear();
        room.extend(self.used.iter().enumerate().map(|(unit, &used)| {
            let shared = self.shared_on.get(unit).copied().unwrap_or(self.shared);
            if (shared, used) != (known.0, known.1) {
                known = (shared, used, holds(shared, used));
            }
            known.2
        }));
        room.iter_mut().zip(&self.open).for_each(|(room, &is_open)| *room *= u32::from(is_open));
        closed.for_each(|unit| room[unit.index()] = 0);
        self.room = room;
    }

    /// How many more groups of a kernel would fit.
    pub fn room_for(&mut self, grid: &Grid, closed: impl Iterator<Item = UnitId>) -> u32 {
        self.find_room(self.spec.footprint(grid), closed);
        self.room.iter().sum()
    }

    /// Places as many of `groups` as fit into `reservation`, and returns how many that is. None go
    /// to a unit that is `closed`.
    pub fn reserve_groups(
        &mut self,
        grid: &Grid,
        groups: u32,
        has_waited: bool,
        closed: impl Iterator<Item = UnitId>,
        into: &mut Reservation,
    ) -> u32 {
        let need = self.spec.footprint(grid);
        self.find_room(need, closed);
        if has_waited && self.spec.staggered && self.room.iter().sum::<u32>() > groups {
            place_as_freed(&mut self.room, groups);
        } else {
            place(self.rule, &mut self.room, groups, &mut self.turn);
        }

        (into.need, into.share) = (need, 0);
        into.counts.clear();
        let mut placed = 0;
        for (unit, &count) in self.room.iter().enumerate().filter(|&(_, &count)| count > 0) {
            self.used[unit] = self.used[unit].zip(need, |used, need| used + need * count);
            into.counts.push((UnitId(unit as u32), count));
            placed += count;
        }
        self.resident_groups += u64::from(placed);
        placed
    }

    pub fn free(&mut self, reservation: &Reservation) {
        self.change(reservation, u32::wrapping_sub);
        self.resident_groups -= u64::from(reservation.groups());
    }

    /// Takes just that room, whether or not it is free.
    pub fn take(&mut self, reservation: &Reservation) {
        self.change(reservation, u32::wrapping_add);
        self.resident_groups += u64::from(reservation.groups());
    }

    #[inline(always)]
    fn change(&mut self, reservation: &Reservation, by: fn(u32, u32) -> u32) {
        // A kernel with a share needs nothing else.
        if reservation.need != Footprint::default() {
            for &(unit, count) in &reservation.counts {
                let used = &mut self.used[unit.index()];
                *used = used.zip(reservation.need, |used, need| by(used, need * count));
            }
        }
        if reservation.share > 0 {
            for (unit, _) in &reservation.counts {
                self.shared_on[unit.index()] = by(self.shared_on[unit.index()], reservation.share);
            }
        }
    }

    /// Whether all of these could be taken together, on open units.
    pub fn fits(&mut self, reservations: &[Reservation]) -> bool {
        reservations.iter().for_each(|own| self.take(own));
        let fits = reservations.iter().flat_map(|own| &own.counts).all(|(unit, _)| {
            let (shared, used) = (self.shared_on[unit.index()], self.used[unit.index()]);
            self.open[unit.index()]
                && shared <= Share::ALL.0
                && (used == Footprint::default()
                    || (0..4).all(|r| used.0[r] <= self.beside(shared).0[r]))
        });
        reservations.iter().for_each(|own| self.free(own));
        fits
    }

    /// How much state these have on `units` units: the most that they take of their threads, local memory or
    /// registers.
    pub fn state_of(&self, reservations: &[Reservation], units: u32) -> Share {
        let all = u128::from(Share::ALL.0);
        let taken = |resource: usize| {
            let capacity = u128::from(self.spec.capacity().0[resource]).max(1);
            let each = |own: &Reservation| {
                u128::from(own.need.0[resource]) * all + u128::from(own.share) * capacity
            };
            let total: u128 =
                reservations.iter().map(|own| each(own) * u128::from(own.groups())).sum();
            total / (capacity * u128::from(units))
        };
        Share(
            taken(Footprint::THREADS)
                .max(taken(Footprint::LOCAL_MEMORY))
                .max(taken(Footprint::REGISTERS)) as u32,
        )
    }
}
