//! How long things take, straight from the device's figures.

use cmdsim_models::spec::Spec;
use cmdsim_models::{Amount, Demand, Grid, Kernel, Load, Share, TimeOf};
use cmdsim_sim::Duration;

use super::unroll::Request;
use crate::program::command::CommandKind::{
    AllGather, AllReduce, AllToAll, Barrier, Broadcast, Copy, Fill, GraphLaunch, HostFunction,
    Kernel as OneKernel, Map, Marker, Read, Receive, ReduceScatter, Send, Task, Unmap, Write,
};
use crate::program::command::GraphRole;

impl Request {
    pub fn is_marker(&self) -> bool {
        matches!(self.kind, Marker | Barrier | GraphLaunch)
    }

    pub fn is_host_function(&self) -> bool {
        self.kind == HostFunction
    }

    /// Whether another command's call launches its graph.
    pub fn has_no_call(&self) -> bool {
        self.graph.is_some_and(|role| role != GraphRole::First)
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
        self.blocking
            || self.pageable && self.staging(spec).is_none()
            || spec.driver.blocking_transfers && self.crosses_link()
    }

    /// The size of the buffer that it goes through, if any.
    pub fn staging_buffer(&self, spec: &Spec) -> Option<u64> {
        spec.link.staging.filter(|_| self.pageable)
    }

    /// For a staged upload: the host's time before its enqueue, and after its start if it overflows the buffer.
    pub fn staging(&self, spec: &Spec) -> Option<(Duration, Option<Duration>)> {
        let (Some(Amount::Bytes(bytes)), true) = (self.amount, self.uploads()) else { return None };
        let (buffer, link) = (self.staging_buffer(spec)?, &spec.link);
        let rest = bytes.checked_sub(buffer).filter(|&rest| rest > 0);
        Some((
            moving(bytes.min(buffer), link.staged_write).scaled(self.scale),
            rest.map(|rest| moving(rest, link.staged_write.min(link.write)).scaled(self.scale)),
        ))
    }

    fn bare_call_time(&self, spec: &Spec) -> Duration {
        self.replay.call_time.unwrap_or(match self.kind {
            _ if self.graph == Some(GraphRole::First) => spec.calls.graph,
            _ if self.graph == Some(GraphRole::Root) => spec.calls.graph_root,
            _ if self.graph.is_some() => Duration::ZERO,
            HostFunction => spec.calls.host_function,
            OneKernel | Task | AllReduce | AllGather | ReduceScatter | AllToAll | Broadcast
            | Send | Receive => spec.calls.kernel,
            Write | Read | Map | Unmap => spec.calls.transfer,
            Copy | Fill => spec.calls.copy,
            Marker | Barrier | GraphLaunch => spec.calls.marker,
        })
    }

    /// What its call costs before the command is in its queue and after, given how many commands and
    /// user events it lists.
    pub fn call_times(&self, spec: &Spec, commands: usize, users: usize) -> [Duration; 2] {
        let list = spec.calls.dependency.times(commands as u64)
            + spec.calls.user_dependency.times(users as u64);
        let list = if self.has_no_call() { Duration::ZERO } else { list };
        let whole = self.replay.call_time.unwrap_or(self.bare_call_time(spec) + list);
        let before = whole.min(self.replay.latency.unwrap_or(whole));
        [before + self.staging(spec).unwrap_or_default().0, whole - before]
    }

    /// From its flush to its earliest start.
    pub fn launch_latency(&self, spec: &Spec) -> Duration {
        match self.replay.latency {
            Some(from_call) => from_call - self.bare_call_time(spec),
            None if self.is_marker() => spec.latency.marker,
            None if self.crosses_link() => spec.latency.transfer,
            None if self.is_host_function() => spec.latency.host_function,
            None if self.graph.is_some() => spec.latency.graph,
            None => spec.latency.kernel,
        }
    }

    /// From the end of a command, or of a user event, to its earliest start.
    pub fn gap(&self, spec: &Spec, after: Option<&Self>, occupied_channels: usize) -> Duration {
        let latency = &spec.latency;
        if self.replay.gap.is_some() || self.replay.overlap.is_some() {
            return self.replay.gap.unwrap_or_default();
        }
        if self.is_host_function() && after.is_none_or(|after| !after.is_host_function()) {
            return latency.host_function;
        }
        let Some(after) = after else { return latency.signal };
        let is_same_way =
            self.uploads() && after.uploads() || self.downloads() && after.downloads();
        if self.is_marker() || is_same_way {
            Duration::ZERO
        } else if self.crosses_link() || after.crosses_link() || after.is_host_function() {
            latency.handover
        } else if self.graph == Some(GraphRole::Inner) && !matches!(after.kind, Copy | Fill) {
            latency.graph_gap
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
            Some(Amount::Bytes(bytes)) => {
                let first = self.staging_buffer(spec).map_or(bytes, |buffer| buffer.min(bytes));
                let staged = match self.staging_buffer(spec) {
                    None => Duration::ZERO,
                    Some(_) if self.uploads() => moving(bytes - first, spec.link.staged_write),
                    Some(_) => moving(bytes, spec.link.staged_read),
                };
                (setup + moving(first, bandwidth) + staged.max(moving(bytes - first, bandwidth)))
                    .scaled(self.scale)
            }
            None => self.kernels.iter().map(|k| kernel_alone(spec, k)).max().unwrap_or_default(),
        }
    }
}

fn moving(bytes: u64, bandwidth: u64) -> Duration {
    Duration::from_ns_f64(bytes as f64 * 1e9 / bandwidth as f64)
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

pub(super) fn groups_at_once(spec: &Spec, grid: &Grid) -> u64 {
    how_many_fit(unit_has(spec), group_needs(spec, grid)) * u64::from(spec.units.count)
}

/// When it is alone.
pub(crate) fn waves(spec: &Spec, kernel: &Kernel) -> u64 {
    let Demand::Groups(grid) = kernel.demand else { return 1 };
    u64::from(grid.groups).div_ceil(groups_at_once(spec, &grid).max(1))
}

fn has_whole_time(kernel: &Kernel) -> bool {
    matches!(kernel.demand, Demand::Groups(Grid { time_of: TimeOf::Kernel, .. }))
}

pub(crate) fn is_timed(kernel: &Kernel) -> bool {
    has_whole_time(kernel) || kernel.load != Load::NONE
}

pub(crate) fn kernel_alone(spec: &Spec, kernel: &Kernel) -> Duration {
    let waves = if has_whole_time(kernel) { 1 } else { waves(spec, kernel) };
    kernel.time.times(waves) + spec.units.turnaround.times(waves - 1)
}

/// Of a timed kernel, at the full rate.
pub(crate) fn group_time(spec: &Spec, kernel: &Kernel) -> Duration {
    let (ps, waves) = (kernel_alone(spec, kernel).as_ps(), waves(spec, kernel));
    let keeps_fractions =
        matches!(kernel.demand, Demand::Share(_)) || waves > 1_000 && ps / waves < 100_000;
    if keeps_fractions {
        Duration::from_ps(ps / waves)
    } else {
        Duration::from_ns(ps / waves / 1_000)
    }
}

/// The least local memory that a unit must be set to for a kernel with a load.
pub(crate) fn least_split(spec: &Spec, grid: &Grid) -> u64 {
    split_for(
        spec,
        groups_at_once(spec, grid) / u64::from(spec.units.count) * group_needs(spec, grid)[2],
    )
}

/// What it sets an empty unit to: enough for three times its groups, up to half of the most there is.
pub(super) fn chosen_split(spec: &Spec, grid: &Grid) -> u64 {
    let groups = (3 * groups_at_once(spec, grid) / u64::from(spec.units.count))
        .min(spec.units.groups.into());
    let wanted = (groups * group_needs(spec, grid)[2]).min(u64::from(spec.units.local_memory) / 2);
    split_for(spec, wanted).max(least_split(spec, grid))
}

fn split_for(spec: &Spec, wanted: u64) -> u64 {
    let splits = spec.units.splits.sizes().iter().map(|&size| u64::from(size));
    splits.clone().filter(|&size| size >= wanted).min().or(splits.max()).unwrap_or(0)
}

/// In a partition, a share of the whole device takes more of each unit; and if that is not enough, more time.
pub(crate) fn in_partition(kernel: Kernel, device: u128, partition: u128) -> Kernel {
    let Demand::Share(Share(share)) = kernel.demand else { return kernel };
    let (wanted, there) = (u128::from(share) * device, 1_000_000 * partition);
    if wanted <= there {
        return Kernel { demand: Demand::Share(Share((wanted / partition) as u32)), ..kernel };
    }
    let [compute, memory] = [kernel.load.compute(), kernel.load.memory()]
        .map(|load| Share::new(load * there as f64 / wanted as f64).unwrap_or(Share::ALL));
    let time = Duration::from_ps((u128::from(kernel.time.as_ps()) * wanted / there) as u64);
    Kernel { time, demand: Demand::Share(Share::ALL), load: Load::new(compute, memory) }
}
