//! The compute units, filled one work-group at a time.

use std::ops::Range;

use cmdsim_models::spec::{PlacementRule, Spec};
use cmdsim_models::{Grid, Share};

use super::timing::{Resources, group_needs, how_many_fit, unit_has};

const MILLION: u64 = 1_000_000;

/// What kernels hold, wave by wave. A wave that has ended holds nothing.
#[derive(Default)]
pub(super) struct Occupancy {
    waves: Vec<Holding>,
    /// Where round robin goes on from.
    turn: usize,
}

#[derive(Default)]
struct Holding {
    /// The kernel's position among those that have reached the dispatcher, until these groups have ended.
    owner: Option<usize>,
    /// Whether it has given up its room for now.
    is_lifted: bool,
    /// Millionths of each of `shared_units`.
    share: u64,
    shared_units: Range<usize>,
    need: Resources,
    /// The unit of each group.
    groups: Vec<usize>,
}

impl Occupancy {
    /// The position of the wave that was taken last.
    pub fn newest(&self) -> usize {
        self.waves.len() - 1
    }

    pub fn free(&mut self, wave: usize) {
        self.waves[wave] = Holding::default();
    }

    pub fn free_group(&mut self, wave: usize, unit: usize) {
        let groups = &mut self.waves[wave].groups;
        if let Some(position) = groups.iter().position(|&other| other == unit) {
            groups.remove(position);
        }
    }

    /// Its groups have ended, but its room is not yet free.
    pub fn disown(&mut self, wave: usize) {
        self.waves[wave].owner = None;
    }

    fn of(&mut self, owner: usize) -> impl Iterator<Item = &mut Holding> {
        self.waves.iter_mut().filter(move |wave| wave.owner == Some(owner))
    }

    /// Takes all of a kernel off the units, or puts it back.
    pub fn lift(&mut self, owner: usize, is_lifted: bool) {
        self.of(owner).for_each(|wave| wave.is_lifted = is_lifted);
    }

    /// Frees all of a kernel, and returns how many groups that was. A share counts as one.
    pub fn discard(&mut self, owner: usize) -> usize {
        self.of(owner)
            .map(std::mem::take)
            .map(|wave| wave.groups.len() + usize::from(wave.share > 0))
            .sum()
    }

    /// Whether a kernel that was lifted could be put back, with nothing of it on a closed unit.
    pub fn fits_again(&mut self, spec: &Spec, owner: usize, closed: &[usize]) -> bool {
        self.lift(owner, false);
        let fits = self.left(spec).is_some();
        self.lift(owner, true);
        fits && self
            .of(owner)
            .flat_map(|wave| wave.groups.iter().copied().chain(wave.shared_units.clone()))
            .all(|unit| !closed.contains(&unit))
    }

    /// In millionths: the most that these kernels take of the threads, local memory or registers of so many units.
    pub fn state_of(&self, spec: &Spec, owners: &[usize], units: usize) -> u128 {
        let taken = |resource: usize| {
            let has = u128::from(unit_has(spec)[resource]).max(1);
            let own = self
                .waves
                .iter()
                .filter(|wave| wave.owner.is_some_and(|owner| owners.contains(&owner)));
            let each = own.map(|wave| {
                u128::from(wave.need[resource] * MILLION) * wave.groups.len() as u128
                    + u128::from(wave.share) * has * wave.shared_units.len() as u128
            });
            each.sum::<u128>() / (has * units as u128)
        };
        taken(0).max(taken(2)).max(taken(3))
    }

    /// What each unit has left; `None` if one holds too much.
    fn left(&self, spec: &Spec) -> Option<Vec<Resources>> {
        let waves = || self.waves.iter().filter(|wave| !wave.is_lifted);
        let beside_shares = |unit: usize| {
            let shared: u64 = waves()
                .filter(|wave| wave.shared_units.contains(&unit))
                .map(|wave| wave.share)
                .sum();
            let unshared = MILLION.checked_sub(shared)?;
            Some(unit_has(spec).map(|amount| amount * unshared / MILLION))
        };
        let mut left =
            (0..spec.units.count as usize).map(beside_shares).collect::<Option<Vec<_>>>()?;
        for wave in waves() {
            for &unit in &wave.groups {
                for (left, need) in left[unit].iter_mut().zip(wave.need) {
                    *left = left.checked_sub(need)?;
                }
            }
        }
        Some(left)
    }

    pub fn take_share(&mut self, owner: usize, Share(share): Share, shared_units: Range<usize>) {
        self.waves.push(Holding {
            owner: Some(owner),
            share: share.into(),
            shared_units,
            ..Holding::default()
        });
    }

    pub fn share_fits(
        &mut self,
        spec: &Spec,
        share: Share,
        units: Range<usize>,
        closed: &[usize],
    ) -> bool {
        self.take_share(usize::MAX, share, units);
        let fits = self.fits_again(spec, usize::MAX, closed);
        self.waves.pop();
        fits
    }

    /// How many more groups each unit holds.
    pub fn room(&self, spec: &Spec, grid: &Grid, closed: &[usize]) -> Vec<u64> {
        let left = self.left(spec).expect("what runs fits");
        let mut room: Vec<u64> =
            left.into_iter().map(|free| how_many_fit(free, group_needs(spec, grid))).collect();
        closed.iter().for_each(|&unit| room[unit] = 0);
        room
    }

    /// Places as many of `wanted` groups as fit, and returns the unit of each.
    pub fn take_groups(
        &mut self,
        spec: &Spec,
        (owner, grid): (usize, &Grid),
        wanted: usize,
        has_waited: bool,
        closed: &[usize],
    ) -> Vec<usize> {
        let (need, room) = (group_needs(spec, grid), self.room(spec, grid, closed));
        let groups =
            if has_waited && spec.units.staggered && room.iter().sum::<u64>() > wanted as u64 {
                first_to_free_up(&room, wanted)
            } else {
                self.place(spec.placement, room, wanted)
            };
        self.waves.push(Holding {
            owner: Some(owner),
            need,
            groups: groups.clone(),
            ..Holding::default()
        });
        groups
    }

    fn place(&mut self, rule: PlacementRule, mut room: Vec<u64>, wanted: usize) -> Vec<usize> {
        let mut groups = Vec::new();
        while groups.len() < wanted {
            let mut open = (0..room.len()).filter(|&unit| room[unit] > 0);
            let chosen = match rule {
                PlacementRule::MostRoom => open.rev().max_by_key(|&unit| room[unit]),
                PlacementRule::FirstFit => open.next(),
                PlacementRule::RoundRobin => open.min_by_key(|&unit| (unit < self.turn, unit)),
            };
            let Some(unit) = chosen else { break };
            room[unit] -= 1;
            self.turn = unit + 1;
            groups.push(unit);
        }
        groups
    }
}

/// Units begin to free their room at moments spread by the golden ratio over one step, and each frees
/// it evenly over a step.
fn first_to_free_up(room: &[u64], wanted: usize) -> Vec<usize> {
    const STEP: u64 = 65_536;
    const STEP_OVER_GOLDEN_RATIO: u64 = 40_503;
    let mut places = Vec::new();
    for (unit, &room) in room.iter().enumerate() {
        let begins = unit as u64 * STEP_OVER_GOLDEN_RATIO % STEP;
        places.extend((0..room).map(|place| (begins + place * STEP / room, unit)));
    }
    places.sort_unstable();
    places.into_iter().take(wanted).map(|(_, unit)| unit).collect()
}
