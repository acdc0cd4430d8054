//! The compute units, filled one work-group at a time.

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
    /// Millionths of every unit.
    share: u64,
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

    /// What each unit has left if `share` is taken too; `None` if that does not fit.
    fn left(&self, spec: &Spec, share: Share) -> Option<Vec<Resources>> {
        let shared: u64 = self.waves.iter().map(|wave| wave.share).sum();
        let unshared = MILLION.checked_sub(shared + u64::from(share.0))?;
        let empty = unit_has(spec).map(|amount| amount * unshared / MILLION);
        let mut left = vec![empty; spec.units.count as usize];
        for wave in &self.waves {
            for &unit in &wave.groups {
                for (left, need) in left[unit].iter_mut().zip(wave.need) {
                    *left = left.checked_sub(need)?;
                }
            }
        }
        Some(left)
    }

    pub fn take_share(&mut self, spec: &Spec, share: Share) -> bool {
        let fits = self.left(spec, share).is_some();
        self.waves.extend(fits.then(|| Holding { share: share.0.into(), ..Holding::default() }));
        fits
    }

    /// Places as many of `wanted` groups as fit, and returns the unit of each.
    pub fn take_groups(
        &mut self,
        spec: &Spec,
        grid: &Grid,
        wanted: usize,
        has_waited: bool,
        closed: &[usize],
    ) -> Vec<usize> {
        let need = group_needs(spec, grid);
        let left = self.left(spec, Share::NONE).expect("what runs fits");
        let mut room: Vec<u64> = left.into_iter().map(|free| how_many_fit(free, need)).collect();
        closed.iter().for_each(|&unit| room[unit] = 0);
        let groups =
            if has_waited && spec.units.staggered && room.iter().sum::<u64>() > wanted as u64 {
                first_to_free_up(&room, wanted)
            } else {
                self.place(spec.placement, room, wanted)
            };
        if !groups.is_empty() {
            self.waves.push(Holding { share: 0, need, groups: groups.clone() });
        }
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
