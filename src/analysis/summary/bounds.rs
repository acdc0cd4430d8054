//! What no schedule of a run's commands could beat.

use cmdsim_models::spec::{Spec, Units};
use cmdsim_models::{Demand, EngineId, Footprint, Grid, Kernel, Share, TimeOf, Work};
use cmdsim_sim::Duration;
use serde::Serialize;

use crate::report::Ns;
use crate::trace::Trace;

#[derive(Clone, Debug, Serialize)]
pub(super) struct LowerBounds {
    pub longest_path_ns: Ns,
    pub work_over_capacity_ns: Ns,
}

impl LowerBounds {
    pub fn of(trace: &Trace, loads: &Loads) -> Self {
        Self {
            longest_path_ns: Ns(trace.longest_path()),
            work_over_capacity_ns: Ns(loads.scarcest()),
        }
    }
}

/// For each resource, the picoseconds that it needs for all the work, were it never idle.
pub(super) struct Loads {
    /// By engine.
    units: Vec<UnitLoads>,
    engines: Vec<Duration>,
}

#[derive(Clone, Copy, Default)]
struct UnitLoads {
    /// Of kernels with a share, which take every resource of the units alike, in millionths.
    shares: u128,
    /// Of work-groups, for each resource of the units.
    groups: [f64; 4],
}

impl Loads {
    pub fn new(engines: usize) -> Self {
        Self { units: vec![UnitLoads::default(); engines], engines: vec![Duration::ZERO; engines] }
    }

    /// Adds some work, that many times over.
    pub fn add(&mut self, work: Work<'_>, times: u32, engine: EngineId, spec: &Spec) {
        match work {
            Work::Kernel(kernel) => {
                self.units[engine.index()].add_kernel(kernel, times, &spec.units)
            }
            Work::Task(kernels) => kernels.iter().for_each(|&kernel| {
                self.units[engine.index()].add_kernel(kernel, times, &spec.units)
            }),
            Work::Transfer(transfer) if transfer.exclusive => {
                self.engines[engine.index()] += spec.transfer_time(&transfer).times(times.into());
            }
            Work::HostFunction(time) => self.engines[engine.index()] += time.times(times.into()),
            Work::Transfer(_) | Work::Marker => {}
        }
    }

    fn scarcest(&self) -> Duration {
        let units = self.units.iter().flat_map(|own| {
            own.groups.map(|groups| groups + own.shares as f64 / f64::from(Share::ALL.0))
        });
        let engines = self.engines.iter().map(|time| time.as_ps() as f64);
        Duration::from_ns((units.chain(engines).fold(0.0, f64::max) / 1e3 + 1e-3) as u64)
    }
}

impl UnitLoads {
    fn add_kernel(&mut self, kernel: Kernel, times: u32, units: &Units) {
        let ps = u128::from(kernel.time.as_ps()) * u128::from(times);
        match kernel.demand {
            Demand::Share(share) => self.shares += ps * u128::from(share.0),
            Demand::Groups(grid) if grid.time_of == TimeOf::Kernel => {
                let group_ps = units.group_time(&kernel).as_ps();
                self.add_groups(group_ps as f64 * f64::from(times), grid, units);
            }
            Demand::Groups(grid) => self.add_groups(ps as f64, grid, units),
        }
    }

    fn add_groups(&mut self, ps: f64, grid: Grid, units: &Units) {
        let (Footprint(need), Footprint(capacity)) = (units.footprint(&grid), units.capacity());
        for (load, (need, capacity)) in self.groups.iter_mut().zip(need.into_iter().zip(capacity)) {
            let all = f64::from(capacity.max(1)) * f64::from(units.count);
            *load += ps * (f64::from(need) * f64::from(grid.groups) / all);
        }
    }
}
