//! What no schedule of a run's commands could beat.

use cmdsim_models::{Demand, Footprint, Kernel, Work};
use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::report::Ns;
use crate::trace::{State, Trace};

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
    // In picoseconds.
    let (mut resources, mut engines) =
        ([0.0f64; 4], vec![0.0f64; trace.plan.topology.engines().len()]);
    let mut add = |kernel: &Kernel| {
        let parts = match kernel.demand {
            Demand::Share(share) => [share.fraction(); 4],
            Demand::Groups(grid) => std::array::from_fn(|resource| {
                let need = f64::from(units.footprint(&grid).0[resource]) * f64::from(grid.groups);
                need / (f64::from(capacity[resource].max(1)) * f64::from(units.count))
            }),
        };
        let time = kernel.time.as_ps() as f64;
        resources.iter_mut().zip(parts).for_each(|(load, part)| *load += time * part);
    };
    for command in trace.commands().filter(|command| command.state() == State::Finished) {
        match command.work() {
            Work::Kernel(kernel) => add(&kernel),
            Work::Task(kernels) => kernels.iter().for_each(&mut add),
            Work::Transfer(transfer) => {
                if let Some(engine) = command.engine().filter(|_| transfer.exclusive) {
                    engines[engine.index()] += trace.spec().transfer_time(&transfer).as_ps() as f64;
                }
            }
            Work::Marker => {}
        }
    }
    let scarcest = resources.into_iter().chain(engines).fold(0.0, f64::max);
    Duration::from_ns((scarcest / 1e3 + 1e-3) as u64)
}
