//! The compute units, instant by instant: capacity, idleness and the order of dispatch.

use std::collections::{BTreeMap, BTreeSet};

use cmdsim_models::{CommandId, Demand, GpuId, Kernel, Load, Placed, Share, Wave, WaveId};
use cmdsim_sim::Time;

use super::capacity::Rank;
use super::{Checker, Invariant};
use crate::program::Injected;
use crate::reference::timing::{group_needs, kernel_alone, least_split, unit_has};

const MILLION: u64 = 1_000_000;

/// One kernel of a command.
type KernelId = (CommandId, u8);

#[derive(Default)]
struct Instant<'a> {
    arrivals: Vec<(KernelId, Demand, Option<Rank>)>,
    starts: Vec<&'a Wave>,
    /// Room that a wave takes, at its start or when it goes on.
    takes: Vec<(&'a Wave, &'a [Placed])>,
    frees: Vec<(&'a Wave, &'a [Placed])>,
    discards: Vec<&'a Wave>,
}

struct ReadyCommand {
    demand: Demand,
    rank: Option<Rank>,
    /// Groups yet to start, or 1 for a share.
    left: u32,
}

/// What is in use: threads, groups, memory and registers of each unit, and millionths of each.
struct InUse {
    units: Vec<[u64; 4]>,
    shared: Vec<u64>,
    /// For each unit: the kernels with a load that have run on it, with their groups there now.
    loaded: Vec<BTreeMap<KernelId, u64>>,
}

impl Checker<'_> {
    pub(super) fn compute_units(&mut self) {
        let trace = self.trace;
        let Some(placed) = &trace.placed else {
            return self.expect(false, Invariant::Capacity, || {
                "unchecked: run the scenario with details".to_owned()
            });
        };
        self.wave_times(placed);
        (0..trace.gpus() as u16).for_each(|gpu| self.units_of_gpu(GpuId(gpu), placed));
    }

    fn units_of_gpu(&mut self, gpu: GpuId, placed: &[Placed]) {
        let trace = self.trace;
        let count = self.spec.units.count as usize;
        let mut load = InUse {
            units: vec![[0; 4]; count],
            shared: vec![0; count],
            loaded: vec![BTreeMap::new(); count],
        };
        let mut waiting = BTreeMap::<KernelId, ReadyCommand>::new();
        let (mut by_rank, is_undivided) = (BTreeSet::new(), self.is_undivided());
        for (now, instant) in
            self.instants(gpu, placed).into_iter().filter(|(now, _)| *now <= trace.end)
        {
            for (id, demand, rank) in instant.arrivals {
                let left = if let Demand::Groups(grid) = demand { grid.groups } else { 1 };
                waiting.insert(id, ReadyCommand { demand, rank, left });
                by_rank.insert((rank, id));
            }
            let mut worst_started = None;
            for wave in instant.discards {
                let Some(demand) = self.demand(wave) else { continue };
                waiting
                    .entry((wave.command, wave.kernel))
                    .or_insert(ReadyCommand { demand, rank: None, left: 0 })
                    .left += wave.groups.max(1);
            }
            instant
                .takes
                .iter()
                .for_each(|(wave, placed)| self.apply(&mut load, wave, placed, u64::wrapping_add));
            for wave in instant.starts {
                let id = (wave.command, wave.kernel);
                let Some(kernel) = waiting.get_mut(&id) else {
                    self.expect_of(
                        trace.at(id.0),
                        false,
                        Invariant::Stages,
                        "ran groups that it did not have",
                    );
                    continue;
                };
                worst_started = worst_started.max(Some((kernel.rank, id)));
                kernel.left = kernel.left.saturating_sub(wave.groups.max(1));
                if kernel.left == 0 || self.hangs(id.0) {
                    by_rank.remove(&(kernel.rank, id));
                    waiting.remove(&id);
                }
            }
            instant
                .frees
                .iter()
                .for_each(|(wave, placed)| self.apply(&mut load, wave, placed, u64::wrapping_sub));
            let is_within = self.room(&load, [0; 4], 0).all(|fits| fits);
            self.expect(is_within, Invariant::Capacity, || {
                format!("a compute unit is over capacity at {now}")
            });

            let Some(&(rank, front)) = by_rank.first().filter(|_| is_undivided) else { continue };
            let rank = rank.filter(|_| self.follows_the_tie_rule());
            let is_stuck = match rank {
                Some(_) => !self.fits(&load, front, waiting[&front].demand),
                // Whichever the policy put first, that one does not fit.
                None => waiting.iter().any(|(&id, kernel)| !self.fits(&load, id, kernel.demand)),
            };
            self.expect_of(
                trace.at(front.0),
                is_stuck,
                Invariant::NoIdling,
                &format!("waits at {now} though it fits"),
            );
            let was_overtaken =
                rank.is_some_and(|rank| rank.1 < now) && worst_started > Some((rank, front));
            self.expect_of(
                trace.at(front.0),
                !was_overtaken,
                Invariant::DispatchOrder,
                &format!("was overtaken at {now}"),
            );
        }
        for (id, _) in waiting.keys() {
            self.expect_of(
                trace.at(*id),
                !trace.record(*id).state.is_done(),
                Invariant::Stages,
                "ended with groups left",
            );
        }
    }

    pub(super) fn hangs(&self, id: CommandId) -> bool {
        self.trace.program.injected.get(&self.trace.instance(id.into())) == Some(&Injected::Hang)
    }

    pub(super) fn kernel_of(&self, wave: &Wave) -> Option<Kernel> {
        let command = self.trace.at(wave.command);
        command.kernels().nth(wave.kernel.into()).map(|kernel| self.confined(command, kernel))
    }

    fn demand(&self, wave: &Wave) -> Option<Demand> {
        self.kernel_of(wave).map(|kernel| kernel.demand)
    }

    /// The least local memory that a kernel's units are set to, if it has a load.
    fn split(&self, (command, position): KernelId) -> Option<u64> {
        let kernel = self.trace.at(command).kernels().nth(position.into())?;
        let Demand::Groups(grid) = kernel.demand else { return None };
        (kernel.load != Load::NONE && !self.hangs(command)).then(|| least_split(self.spec, &grid))
    }

    fn instants<'a>(&self, gpu: GpuId, mut placed: &'a [Placed]) -> BTreeMap<Time, Instant<'a>>
    where
        Self: 'a,
    {
        let mut instants = BTreeMap::<Time, Instant<'_>>::new();
        for command in self.trace.commands().filter(|command| command.gpu_id() == gpu) {
            let kernels =
                command.kernels().take(if self.hangs(command.id()) { 1 } else { usize::MAX });
            for (position, kernel) in
                (0..).zip(kernels).filter(|(_, k)| k.demand != Demand::Share(Share::NONE))
            {
                let Some(arrived) = command.ready() else { break };
                let rank = self.rank(command, kernel_alone(self.spec, &kernel));
                instants.entry(arrived).or_default().arrivals.push((
                    (command.id(), position),
                    kernel.demand,
                    rank,
                ));
            }
        }
        for (index, wave) in (0..).zip(&self.trace.waves) {
            let own = Placed::take_wave(&mut placed, WaveId(index));
            if matches!(self.demand(wave), Some(Demand::Share(Share::NONE)) | None)
                || self.trace.at(wave.command).gpu_id() != gpu
            {
                continue;
            }
            instants.entry(wave.start).or_default().starts.push(wave);
            if wave.is_discarded {
                instants.entry(wave.end).or_default().discards.push(wave);
            }
            for (start, end) in
                self.trace.pieces(wave).into_iter().chain([(wave.end, self.freed(wave))])
            {
                instants.entry(start).or_default().takes.push((wave, own));
                instants.entry(end).or_default().frees.push((wave, own));
            }
        }
        instants
    }

    fn apply(&self, load: &mut InUse, wave: &Wave, placed: &[Placed], change: fn(u64, u64) -> u64) {
        match self.demand(wave) {
            Some(Demand::Share(share)) => {
                let units = self.units_of(self.trace.at(wave.command).queue_id());
                load.shared[units]
                    .iter_mut()
                    .for_each(|shared| *shared = change(*shared, share.0.into()));
            }
            Some(Demand::Groups(grid)) => {
                let id = Some((wave.command, wave.kernel)).filter(|&id| self.split(id).is_some());
                for (spot, unit) in
                    placed.iter().flat_map(|spot| spot.units().map(move |unit| (spot, unit)))
                {
                    if let Some(id) = id {
                        load.loaded[unit].retain(|&(other, _), &mut groups| {
                            groups > 0 || self.trace.record(other).finished.or_never() >= wave.start
                        });
                        let groups = load.loaded[unit].entry(id).or_default();
                        *groups = change(*groups, spot.groups.into());
                    }
                    for (used, need) in
                        load.units[unit].iter_mut().zip(group_needs(self.spec, &grid))
                    {
                        *used = change(*used, need * u64::from(spot.groups));
                    }
                }
            }
            None => {}
        }
    }

    /// For each unit, whether it could take this much more.
    fn room<'a>(
        &self,
        load: &'a InUse,
        need: [u64; 4],
        share: u64,
    ) -> impl Iterator<Item = bool> + use<'a> {
        let capacity = unit_has(self.spec);
        load.units.iter().zip(&load.shared).map(move |(used, shared)| {
            MILLION.checked_sub(shared + share).is_some_and(|left| {
                (0..4).all(|r| (used[r] + need[r]) * MILLION <= capacity[r] * left)
            })
        })
    }

    fn fits(&self, load: &InUse, id: KernelId, demand: Demand) -> bool {
        match demand {
            Demand::Share(share) => self.room(load, [0; 4], share.0.into()).all(|fits| fits),
            Demand::Groups(grid) => {
                // A unit may be set to more than its kernels need, but a trace does not tell.
                let is_open = |there: &BTreeMap<KernelId, u64>| {
                    let running = there.iter().filter(|(_, groups)| **groups > 0);
                    let widest = running.filter_map(|(&other, _)| self.split(other)).max();
                    widest.is_none() || self.split(id) <= widest || there.contains_key(&id)
                };
                let room = self.room(load, group_needs(self.spec, &grid), 0);
                room.zip(&load.loaded).any(|(fits, there)| fits && is_open(there))
            }
        }
    }
}
