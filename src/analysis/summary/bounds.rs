//! What no schedule of a run's commands could beat.

use cmdsim_models::{Demand, Footprint};
use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::report::Ns;
use crate::trace::{Status, Trace};

#[derive(Clone, Debug, Serialize)]
pub(super) struct LowerBounds {
    pub longest_path_ns: Ns,
    pub work_over_capacity_ns: Ns,
}

impl LowerBounds {
    pub fn of(trace: &Trace) -> Self {
        Self {
            longest_path_ns: Ns(trace.longest_paths().into_iter().max().unwrap_or_default()),
            work_over_capacity_ns: Ns(work_over_capacity(trace)),
        }
    }
}

/// The time that the scarcest resource needs for all the work, were it never idle.
fn work_over_capacity(trace: &Trace) -> Duration {
    let units = &trace.spec().units;
    let Footprint(capacity) = units.capacity();
    // In picoseconds: each resource of the units, then each copy engine.
    let mut loads = [0.0f64; 7];
    for command in trace.commands().filter(|command| command.status() == Status::Finished) {
        for kernel in command.kernels() {
            let time = kernel.time.as_ps() as f64;
            for (resource, load) in loads[..capacity.len()].iter_mut().enumerate() {
                *load += time
                    * match kernel.demand {
                        Demand::Share(share) => share.fraction(),
                        Demand::Groups(grid) => {
                            let need = f64::from(units.footprint(&grid).0[resource])
                                * f64::from(grid.groups);
                            need / (f64::from(capacity[resource].max(1)) * f64::from(units.count))
                        }
                    };
            }
        }
        if let Some(engine) = command.engine().filter(|_| command.needs_copy_engine()) {
            loads[capacity.len() + engine as usize - 1] += command.solo_time().as_ps() as f64;
        }
    }
    Duration::from_ns((loads.into_iter().fold(0.0, f64::max) / 1e3 + 1e-3) as u64)
}
