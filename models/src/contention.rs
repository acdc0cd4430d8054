//! How kernels that run together slow each other.
//!
//! Each unit's compute is a resource, and so is the bandwidth of the device's memory. A kernel spends a part of
//! its time waiting for a resource, and those waits stretch: a little with all that others ask of it, and past
//! its peak by as much as brings the demand back down to that.

use crate::spec::{Contention, PlacementRule, Units};
use crate::{Demand, Kernel};

/// What a kernel asks of one resource.
#[derive(Clone, Copy, Debug)]
struct Claim {
    /// A share of the peak.
    demand: f64,
    /// The part of its time that it waits for the resource.
    exposure: f64,
}

/// How much longer a kernel takes for each of `claims`, with `drag` as the stretch for each share that others use.
fn stretches(claims: &[Claim], peak: f64, drag: f64) -> impl Iterator<Item = f64> {
    const MOST_STEPS: usize = 64;
    // Newton's method nears the root from below, since the demand is convex in the stretch.
    let mut saturation = 0.0;
    for _ in 0..MOST_STEPS {
        let (excess, slope) = claims.iter().fold((-peak, 0.0), |(excess, slope), claim| {
            let stretch = 1.0 + claim.exposure * saturation;
            (
                excess + claim.demand / stretch,
                slope + claim.demand * claim.exposure / (stretch * stretch),
            )
        });
        if excess < 1e-14 {
            break;
        }
        saturation += excess / slope;
    }
    let total: f64 = claims.iter().map(|claim| claim.demand).sum();
    claims
        .iter()
        .map(move |claim| 1.0 + claim.exposure * saturation.max(drag * (total - claim.demand)))
}

/// The load of one kernel, spread over the groups that it has on the units.
#[derive(Debug, Default)]
pub(crate) struct Contender {
    /// How many groups it runs at once when alone.
    pub full_wave: u32,
    /// Of a unit's peak, for each group.
    group_compute: f64,
    compute_exposure: f64,
    memory: f64,
    /// For each unit: its groups there, and how much the unit's compute stretches them.
    pub groups: Vec<u32>,
    pub compute_stretch: Vec<f64>,
    pub memory_stretch: f64,
    /// Of the memory's peak, at the pace that the units allow.
    pub memory_demand: f64,
}

impl Contender {
    /// A kernel with a share counts as one group on each unit.
    pub fn new(kernel: &Kernel, units: &Units, placement: PlacementRule) -> Self {
        let (full_wave, on_fullest) = match kernel.demand {
            Demand::Share(_) => (units.count, 1),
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
        let (compute, count) =
            ((kernel.load.compute() * concentration).min(1.0), units.count as usize);
        Self {
            full_wave,
            group_compute: compute / f64::from(on_fullest),
            compute_exposure: exposure(compute),
            memory: kernel.load.memory(),
            groups: vec![0; count],
            compute_stretch: vec![1.0; count],
            memory_stretch: 1.0,
            memory_demand: 0.0,
        }
    }

    pub fn compute_demand(&self, unit: usize) -> f64 {
        self.group_compute * f64::from(self.groups[unit])
    }
}

/// A light user of a resource has little else in flight, so it waits for longer than its load says.
fn exposure(load: f64) -> f64 {
    load.sqrt()
}

/// Sets each kernel's stretches. The memory serves the groups at the pace that their units allow.
pub(crate) fn contend(kernels: &mut [&mut Contender], spec: &Contention) {
    let (mut claims, mut on_unit) = (Vec::new(), Vec::new());
    for unit in 0..kernels.first().map_or(0, |first| first.groups.len()) {
        // Neighbouring units are mostly loaded alike.
        if unit == 0 || kernels.iter().any(|kernel| kernel.groups[unit] != kernel.groups[unit - 1])
        {
            claims.clear();
            claims.extend(kernels.iter().map(|kernel| Claim {
                demand: kernel.compute_demand(unit),
                exposure: kernel.compute_exposure,
            }));
            on_unit.clear();
            on_unit.extend(stretches(&claims, 1.0, spec.compute));
        }
        kernels
            .iter_mut()
            .zip(&on_unit)
            .for_each(|(kernel, &stretch)| kernel.compute_stretch[unit] = stretch);
    }
    let mut peak = spec.bandwidth.fraction();
    claims.clear();
    for kernel in kernels.iter_mut() {
        let paces = kernel.groups.iter().zip(&kernel.compute_stretch);
        let pace: f64 = paces.map(|(&groups, stretch)| f64::from(groups) / stretch).sum();
        kernel.memory_demand = kernel.memory * pace / f64::from(kernel.full_wave);
        claims.push(Claim { demand: kernel.memory_demand, exposure: exposure(kernel.memory) });
        // What one kernel reaches alone can be reached.
        peak = if pace > 0.0 { peak.max(kernel.memory) } else { peak };
    }
    for (kernel, stretch) in kernels.iter_mut().zip(stretches(&claims, peak, spec.memory)) {
        kernel.memory_stretch = stretch;
    }
}
