//! How long things take, straight from the device's figures.

use cmdsim_models::spec::Spec;
use cmdsim_models::{Amount, Demand, Grid, Kernel};
use cmdsim_sim::Duration;

use super::unroll::Request;
use crate::program::command::CommandKind::{
    Barrier, Copy, Fill, Kernel as OneKernel, Map, Marker, Read, Task, Unmap, Write,
};

impl Request {
    pub fn is_marker(&self) -> bool {
        matches!(self.kind, Marker | Barrier)
    }

    pub fn uploads(&self) -> bool {
        matches!(self.kind, Write | Unmap)
    }

    pub fn downloads(&self) -> bool {
        matches!(self.kind, Read | Map)
    }

    fn crosses_link(&self) -> bool {
        self.uploads() || self.downloads()
    }

    /// Whether its call returns only once it has ended.
    pub fn blocks(&self, spec: &Spec) -> bool {
        self.blocking || spec.driver.blocking_transfers && self.crosses_link()
    }

    fn bare_call_time(&self, spec: &Spec) -> Duration {
        self.replay.call_time.unwrap_or(match self.kind {
            OneKernel | Task => spec.calls.kernel,
            Write | Read | Map | Unmap => spec.calls.transfer,
            Copy | Fill => spec.calls.copy,
            Marker | Barrier => spec.calls.marker,
        })
    }

    /// What its call costs before the command is in its queue and after, given how many commands and
    /// user events it lists.
    pub fn call_times(&self, spec: &Spec, commands: usize, users: usize) -> [Duration; 2] {
        let list = spec.calls.dependency.times(commands as u64)
            + spec.calls.user_dependency.times(users as u64);
        let whole = self.replay.call_time.unwrap_or(self.bare_call_time(spec) + list);
        let before = whole.min(self.replay.latency.unwrap_or(whole));
        [before, whole - before]
    }

    /// From its flush to its earliest start.
    pub fn launch_latency(&self, spec: &Spec) -> Duration {
        match self.replay.latency {
            Some(from_call) => from_call - self.bare_call_time(spec),
            None if self.is_marker() => spec.latency.marker,
            None if self.crosses_link() => spec.latency.transfer,
            None => spec.latency.kernel,
        }
    }

    /// From the end of a command, or of a user event, to its earliest start.
    pub fn gap(&self, spec: &Spec, after: Option<&Self>, occupied_channels: usize) -> Duration {
        let latency = &spec.latency;
        if self.replay.gap.is_some() || self.replay.overlap.is_some() {
            return self.replay.gap.unwrap_or_default();
        }
        let Some(after) = after else { return latency.signal };
        let is_same_way =
            self.uploads() && after.uploads() || self.downloads() && after.downloads();
        if self.is_marker() || is_same_way {
            Duration::ZERO
        } else if self.crosses_link() || after.crosses_link() {
            latency.handover
        } else {
            latency.gap
                + latency.cross_queue.times((self.queue != after.queue).into())
                + latency.scan.times(occupied_channels.saturating_sub(1) as u64)
        }
    }

    /// How long it runs with the device to itself.
    pub fn time_alone(&self, spec: &Spec) -> Duration {
        let (setup, bandwidth) = match self.kind {
            Write | Unmap => (spec.link.setup, spec.link.write),
            Read | Map => (spec.link.setup, spec.link.read),
            _ => (spec.copy.setup, spec.copy.bandwidth),
        };
        match self.amount {
            Some(Amount::Time(time)) => time,
            Some(Amount::Bytes(bytes)) => (setup
                + Duration::from_ns_f64(bytes as f64 * 1e9 / bandwidth as f64))
            .scaled(self.scale),
            None => self.kernels.iter().map(|k| kernel_alone(spec, k)).max().unwrap_or_default(),
        }
    }
}

/// Threads, group slots, bytes of local memory and registers.
pub(crate) type Resources = [u64; 4];

pub(crate) fn unit_has(spec: &Spec) -> Resources {
    let units = &spec.units;
    [units.threads, units.groups, units.local_memory, units.registers].map(u64::from)
}

pub(crate) fn group_needs(spec: &Spec, grid: &Grid) -> Resources {
    let threads = u64::from(grid.group_size).next_multiple_of(spec.units.warp.into());
    let memory = u64::from(grid.local_memory) + u64::from(spec.units.reserve);
    [threads, 1, memory, threads * u64::from(grid.registers)]
}

pub(super) fn how_many_fit(free: Resources, need: Resources) -> u64 {
    (0..4).filter(|&r| need[r] > 0).map(|r| free[r] / need[r]).min().unwrap_or(0)
}

pub(crate) fn kernel_alone(spec: &Spec, kernel: &Kernel) -> Duration {
    let Demand::Groups(grid) = kernel.demand else { return kernel.time };
    let on_a_unit = how_many_fit(unit_has(spec), group_needs(spec, &grid));
    let waves = u64::from(grid.groups).div_ceil((on_a_unit * u64::from(spec.units.count)).max(1));
    kernel.time.times(waves) + spec.units.turnaround.times(waves - 1)
}
