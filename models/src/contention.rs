//! How kernels that run together slow each other.
//!
//! Each unit's compute is a resource, and so is the bandwidth of the device's memory. As in any queue, the wait for
//! a resource grows as it gets busier, slowly at first and steeply near its peak. A kernel's time holds the waits
//! that it has alone, so it is slowed by how much longer they are now. A light user thus suffers beside a heavy one,
//! which had long waits already. Slower kernels ask for less, and the wait settles where the two agree.

use crate::spec::{Contention, PlacementRule, Units};
use crate::{Demand, Kernel, MigInstance};

/// The wait for a resource, as a multiple of the wait when it is idle.
#[derive(Clone, Copy, Debug)]
struct WaitCurve {
    steepness: f64,
}

impl WaitCurve {
    /// The wait would be endless at this share of the peak, so that one kernel can reach the peak itself.
    const POLE: f64 = 1.02;

    fn wait_at(self, used: f64) -> f64 {
        let part = used / Self::POLE;
        1.0 + self.steepness * (1.0 / (1.0 - part * part).sqrt() - 1.0)
    }

    /// The share of the peak that is used when the wait is this long.
    fn used_at(self, wait: f64) -> f64 {
        let inverse = self.steepness / (self.steepness + (wait - 1.0));
        (Self::POLE * (1.0 - inverse * inverse).sqrt()).min(1.0)
    }

    /// The wait at which the claims, slowed by it, use just as much as causes it.
    fn settled_wait(self, claims: &[Claim]) -> f64 {
        const HALVINGS: usize = 52;
        let mut users = claims.iter().filter(|claim| claim.demand > 0.0);
        if users.next().is_none_or(|first| first.demand <= first.alone) && users.next().is_none() {
            return 1.0;
        }
        // Of the wait's inverse, which has bounds.
        let (mut low, mut high) = (0.0, 1.0);
        for _ in 0..HALVINGS {
            let middle = (low + high) / 2.0;
            let wait = 1.0 / middle;
            let used: f64 = claims.iter().map(|claim| claim.demand / claim.stretch(wait)).sum();
            if used > self.used_at(wait) { high = middle } else { low = middle }
        }
        1.0 / high
    }
}

/// What a kernel asks of one resource.
#[derive(Clone, Copy, Debug, Default)]
struct Claim {
    /// As shares of the peak: what it asks now, and what it uses alone.
    demand: f64,
    alone: f64,
    wait_alone: f64,
    /// The part of its time that grows with the wait.
    exposure: f64,
}

impl Claim {
    fn new(alone: f64, exposure: f64, steepness: f64) -> Self {
        Self { demand: alone, alone, wait_alone: WaitCurve { steepness }.wait_at(alone), exposure }
    }

    /// With this part of the groups that it has alone.
    fn scaled(self, part: f64) -> Self {
        Self { demand: self.alone * part, ..self }
    }

    fn stretch(&self, wait: f64) -> f64 {
        1.0 + self.exposure * (wait / self.wait_alone - 1.0).max(0.0)
    }
}

/// The load of one kernel, spread over the groups that it has on the units.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contender {
    /// How many groups it runs at once when alone.
    pub full_wave: u32,
    /// How many of those are on its fullest unit.
    on_fullest: u32,
    compute: Claim,
    memory: Claim,
    /// It contends for memory only with the kernels of the same one.
    pub instance: Option<MigInstance>,
    /// For each unit: its groups there, and how much the unit's compute stretches them.
    pub groups: Vec<u32>,
    pub compute_stretch: Vec<f64>,
    pub memory_stretch: f64,
    /// Of the memory's peak, at the pace that the units allow.
    pub memory_demand: f64,
}

impl Contender {
    /// A kernel with a share counts as one group on each of `width` units.
    pub fn new(
        kernel: &Kernel,
        units: &Units,
        width: u32,
        instance: Option<MigInstance>,
        placement: PlacementRule,
        spec: &Contention,
    ) -> Self {
        /// A wait for memory is far longer than one for a unit, so a share of memory stands for more of the time.
        const MEMORY_WEIGHT: f64 = 3.0;
        let (full_wave, on_fullest) = match kernel.demand {
            Demand::Share(_) => (width, 1),
            Demand::Groups(grid) => {
                let at_once = units.groups_at_once(&grid);
                let wave = grid.groups.min(at_once);
                match placement {
                    PlacementRule::FirstFit => (wave, wave.min(at_once / units.count)),
                    _ => (wave, wave.div_ceil(units.count)),
                }
            }
        };
        // A load is a mean over all units, so it is higher on the few that a small kernel uses.
        let concentration = f64::from(units.count) * f64::from(on_fullest) / f64::from(full_wave);
        let (compute, memory) =
            ((kernel.load.compute() * concentration).min(1.0), kernel.load.memory());
        // The two waits overlap, so their parts of the time add up to more than the whole.
        let both = (compute + MEMORY_WEIGHT * memory).max(f64::MIN_POSITIVE);
        let [on_compute, on_memory] =
            [compute, MEMORY_WEIGHT * memory].map(|part| (part / both).sqrt());
        let count = units.count as usize;
        Self {
            full_wave,
            on_fullest,
            compute: Claim::new(compute, on_compute, spec.compute),
            memory: Claim::new(memory, on_memory, spec.memory),
            instance,
            groups: vec![0; count],
            compute_stretch: vec![1.0; count],
            memory_stretch: 1.0,
            memory_demand: 0.0,
        }
    }

    fn compute_claim(&self, unit: usize) -> Claim {
        self.compute.scaled(f64::from(self.groups[unit]) / f64::from(self.on_fullest))
    }

    pub fn compute_demand(&self, unit: usize) -> f64 {
        self.compute_claim(unit).demand
    }
}

/// Sets each kernel's stretches. The memory serves the groups at the pace that their units allow.
pub(crate) fn contend(kernels: &mut [&mut Contender], spec: &Contention) {
    /// Units are mostly loaded like one of the last few that differed.
    const REMEMBERED: usize = 16;
    let (mut claims, mut solved) = (Vec::new(), Vec::<(usize, f64)>::new());
    for unit in 0..kernels.first().map_or(0, |first| first.groups.len()) {
        let is_alike =
            |other: usize| kernels.iter().all(|kernel| kernel.groups[unit] == kernel.groups[other]);
        let known =
            solved.iter().rev().take(REMEMBERED).find(|&&(other, _)| is_alike(other)).copied();
        let (_, wait) = known.unwrap_or_else(|| {
            claims.clear();
            claims.extend(kernels.iter().map(|kernel| kernel.compute_claim(unit)));
            solved.push((unit, WaitCurve { steepness: spec.compute }.settled_wait(&claims)));
            solved[solved.len() - 1]
        });
        kernels
            .iter_mut()
            .for_each(|kernel| kernel.compute_stretch[unit] = kernel.compute.stretch(wait));
    }
    kernels.sort_by_key(|kernel| kernel.instance);
    for kernels in kernels.chunk_by_mut(|a, b| a.instance == b.instance) {
        let bandwidth = kernels[0].instance.map_or(1.0, |own| own.memory.fraction());
        claims.clear();
        for kernel in kernels.iter_mut() {
            let paces = kernel.groups.iter().zip(&kernel.compute_stretch);
            let pace: f64 = paces.map(|(&groups, stretch)| f64::from(groups) / stretch).sum();
            claims.push(kernel.memory.scaled(pace / f64::from(kernel.full_wave) / bandwidth));
        }
        let wait = WaitCurve { steepness: spec.memory }.settled_wait(&claims);
        for (kernel, claim) in kernels.iter_mut().zip(&claims) {
            (kernel.memory_demand, kernel.memory_stretch) = (claim.demand, claim.stretch(wait));
        }
    }
}
