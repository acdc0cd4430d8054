//! Which unit each work-group goes to. Each rule costs by units, not by groups.

use crate::spec::PlacementRule;

/// Spreads `groups` over the units, lowering each entry of `room` to what is placed there.
///
/// `turn` is where round robin goes on from.
pub(crate) fn place(rule: PlacementRule, room: &mut [u32], groups: u32, turn: &mut usize) {
    let total: u64 = room.iter().map(|&r| u64::from(r)).sum();
    match rule {
        PlacementRule::RoundRobin => round_robin(room, u64::from(groups).min(total), turn),
        _ if total <= u64::from(groups) => {}
        PlacementRule::MostRoom => most_room(room, groups),
        PlacementRule::FirstFit => {
            let mut left = groups;
            for slot in room {
                *slot = left.min(*slot);
                left -= *slot;
            }
        }
    }
}

/// The least level from 0 to `highest` that satisfies a test which stays true above it.
fn least(highest: u32, holds: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, highest);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

/// Giving each group in turn to the roomiest unit levels the room off from the top.
fn most_room(room: &mut [u32], groups: u32) {
    let above = |level: u32| room.iter().map(|r| r.saturating_sub(level)).sum::<u32>();
    let level = least(room.iter().copied().max().unwrap_or(0), |level| above(level) <= groups);
    let mut left = groups - above(level);
    for slot in room {
        let extra = u32::from(left > 0 && *slot >= level);
        left -= extra;
        *slot = slot.saturating_sub(level) + extra;
    }
}

/// Places `groups` in the order in which room frees up as a wave ends.
///
/// Measured groups of a wave end within a fraction of a microsecond, in no fixed order but clumped by
/// unit. Here the units start freeing at evenly spread moments within one step, and each takes a
/// step to free all its room.
pub(crate) fn place_as_freed(room: &mut [u32], groups: u32) {
    const STEP: u64 = 1 << 16;
    /// A step over the golden ratio, which spreads the first few units as evenly as all of them.
    const STRIDE: u64 = 40_503;
    let freed = |unit: usize, room: u32, by: u32| {
        let since = u64::from(by).saturating_sub(unit as u64 * STRIDE % STEP);
        (since.min(STEP) * u64::from(room)).div_ceil(STEP) as u32
    };
    let total =
        |by| room.iter().enumerate().map(|(unit, &room)| freed(unit, room, by)).sum::<u32>();
    let by = least(2 * STEP as u32, |by| total(by) >= groups);
    let mut left = groups - total(by - 1);
    for (unit, slot) in room.iter_mut().enumerate() {
        let before = freed(unit, *slot, by - 1);
        let extra = left.min(freed(unit, *slot, by) - before);
        left -= extra;
        *slot = before + extra;
    }
}

fn round_robin(room: &mut [u32], groups: u64, turn: &mut usize) {
    let within = |rounds: u32| room.iter().map(|&r| u64::from(r.min(rounds))).sum::<u64>();
    let rounds = least(room.iter().copied().max().unwrap_or(0), |r| within(r) >= groups);
    let whole = rounds.saturating_sub(1);
    let mut left = groups - within(whole);
    for unit in (*turn..room.len()).chain(0..*turn) {
        let extra = left > 0 && room[unit] > whole;
        room[unit] = room[unit].min(whole) + u32::from(extra);
        if extra {
            left -= 1;
            *turn = (unit + 1) % room.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules as their names state them, one group at a time.
    fn one_by_one(
        rule: PlacementRule,
        mut room: Vec<u32>,
        groups: u32,
        turn: &mut usize,
    ) -> Vec<u32> {
        let mut placed = vec![0; room.len()];
        for _ in 0..groups {
            let n = room.len();
            let unit = match rule {
                PlacementRule::MostRoom => (0..n).rev().max_by_key(|&u| room[u]),
                PlacementRule::FirstFit => (0..n).find(|&u| room[u] > 0),
                PlacementRule::RoundRobin => (0..n).map(|u| (u + *turn) % n).find(|&u| room[u] > 0),
            };
            let Some(unit) = unit.filter(|&u| room[u] > 0) else { break };
            room[unit] -= 1;
            placed[unit] += 1;
            if rule == PlacementRule::RoundRobin {
                *turn = (unit + 1) % n;
            }
        }
        placed
    }

    #[test]
    fn placing_as_room_frees_up_fills_some_units_and_leaves_others_empty() {
        for (groups, placed) in [(172, 172), (9_999, 528)] {
            let mut room = [4; 132];
            place_as_freed(&mut room, groups);
            assert_eq!(room.iter().sum::<u32>(), placed);
            // A third of an H100's room was seen to leave 30 to 52 of its units empty.
            let empty = room.iter().filter(|&&groups| groups == 0).count();
            assert!(if placed == 172 { (30..=52).contains(&empty) } else { empty == 0 }, "{empty}");
        }
    }

    #[test]
    fn bulk_placement_equals_placing_one_group_at_a_time() {
        for rule in [PlacementRule::MostRoom, PlacementRule::FirstFit, PlacementRule::RoundRobin] {
            for code in 0..256u32 {
                let room: Vec<u32> = (0..4).map(|u| code >> (2 * u) & 3).collect();
                for (groups, start) in (1..14).flat_map(|g| (0..4).map(move |t| (g, t))) {
                    let (mut bulk, mut turn, mut expected_turn) = (room.clone(), start, start);
                    place(rule, &mut bulk, groups, &mut turn);
                    let expected = one_by_one(rule, room.clone(), groups, &mut expected_turn);
                    assert_eq!(
                        (bulk, turn),
                        (expected, expected_turn),
                        "{rule:?} {room:?} {groups}"
                    );
                }
            }
        }
    }
}
