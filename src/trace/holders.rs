//! Who held the room that a timed kernel lacked, where that was a kernel of another sort.
//!
//! The dispatcher compares timed kernels only with each other, so that no other run pays for it. It puts any other
//! lack of room down to the kernel itself.

use std::cmp::Reverse;

use cmdsim_models::{CommandId, Resource, Slowdown};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::{Command, Trace};

/// Of the kernels that start during a run, and of those that began before it, only so many are looked at.
const MOST_HOLDERS: usize = 64;

/// A stretch in which a kernel that is not timed held room.
struct HeldRoom {
    start: Time,
    end: Time,
    kernel: CommandId,
}

fn holds_room_untimed(command: Command<'_>) -> bool {
    command.kernels().any(|own| !own.is_timed() && own.demand.takes_room())
}

impl Trace {
    pub(super) fn blame_untimed_holders(mut self) -> Self {
        let blames_itself = |id, own: &Slowdown| (own.by, own.resource) == (id, Resource::Room);
        if !self.slowdowns.iter().any(|(&id, all)| all.iter().any(|own| blames_itself(id, own))) {
            return self;
        }
        let mut holdings = HashMap::<_, Vec<_>>::default();
        for command in self.commands().filter(|&own| holds_room_untimed(own)) {
            let own = command.intervals().map(|(start, end)| HeldRoom {
                start,
                end,
                kernel: command.id(),
            });
            holdings
                .entry(self.program.context_on_gpu(command.queue_id()))
                .or_default()
                .extend(own);
        }
        holdings.values_mut().for_each(|own| own.sort_by_key(|holding| holding.start));
        let mut slowdowns = std::mem::take(&mut self.slowdowns);
        for (&id, all) in &mut slowdowns {
            let victim = self.at(id);
            let Some(holdings) = holdings.get(&self.program.context_on_gpu(victim.queue_id()))
            else {
                continue;
            };
            let mut left: Duration =
                all.extract_if(.., |own| blames_itself(id, own)).map(|own| own.lost).sum();
            for (by, overlap) in
                self.overlaps(victim, holdings).into_iter().chain([(id, Duration::LIMIT)])
            {
                let lost = overlap.min(left);
                left = left - lost;
                all.extend((!lost.is_zero()).then_some(Slowdown {
                    by,
                    resource: Resource::Room,
                    lost,
                }));
            }
        }
        Self { slowdowns, ..self }
    }

    /// For how long each holder had room on a kernel's units while that ran, the longest first.
    fn overlaps(&self, victim: Command<'_>, holdings: &[HeldRoom]) -> Vec<(CommandId, Duration)> {
        let Some((start, end)) = victim.run() else { return Vec::new() };
        let units = |command: Command<'_>| {
            let partition = self.program.partition_of(&self.program[command.queue_id()]);
            partition.map_or(0..u32::MAX, |own| own.units.clone())
        };
        let is_rival = |holding: &&HeldRoom| {
            let (own, other) = (units(victim), units(self.at(holding.kernel)));
            holding.kernel != victim.id() && own.start < other.end && other.start < own.end
        };
        let first = holdings.partition_point(|own| own.start < start);
        let near =
            &holdings[first.saturating_sub(MOST_HOLDERS)..holdings.len().min(first + MOST_HOLDERS)];
        let mut overlaps = indexmap::IndexMap::<_, Duration>::new();
        for holding in near.iter().filter(is_rival) {
            *overlaps.entry(holding.kernel).or_default() +=
                holding.end.min(end).since(holding.start.max(start));
        }
        overlaps.sort_by_key(|_, &overlap| Reverse(overlap));
        overlaps.into_iter().collect()
    }
}
