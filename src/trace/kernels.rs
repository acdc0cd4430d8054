//! A command's kernels, and where their groups ran.

use cmdsim_models::{CommandId, Demand};
use cmdsim_sim::Time;

use super::Command;
use super::tables::Binding;
use crate::plan::Plan;
use crate::program::command::{Access, Body, Descriptor};

/// One kernel of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its own name in a task, or else the command's.
    pub name: String,
    /// As CM gives it: threads in a group (width, height) and groups (width, height); zeros for a share.
    pub thread_space: [u32; 4],
    /// The buffers that it reads, if the run recorded [details](crate::Scenario::with_details).
    pub reads: Vec<String>,
    /// The buffers that it writes, likewise.
    pub writes: Vec<String>,
}

/// Work-groups of one kernel that started together on one compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The unit, from 0.
    pub unit: u32,
    /// How many groups.
    pub groups: u32,
    /// When they started.
    pub start: Time,
}

impl Command<'_> {
    /// Where and when its groups ran, if the run recorded [details](crate::Scenario::with_details).
    pub fn placements(&self) -> Vec<Placement> {
        let placed = self.trace.placed.iter().flatten();
        let own = placed
            .map(|spot| (spot, self.trace.waves[spot.wave.0 as usize]))
            .filter(|(_, wave)| wave.command == self.id);
        own.flat_map(|(spot, wave)| {
            spot.units().map(move |unit| Placement {
                unit: unit as u32,
                groups: spot.groups,
                start: wave.start,
            })
        })
        .collect()
    }

    /// Its kernels; none for a transfer or marker.
    pub fn kernel_info(&self) -> Vec<KernelInfo> {
        let bindings = self.trace.detailed.as_ref().map_or(&[][..], |detailed| &detailed.bindings);
        KernelInfo::of(self.id, &self.name(), self.descriptor(), &self.trace.plan, bindings)
    }
}

impl KernelInfo {
    pub(crate) fn of(
        id: CommandId,
        name: &str,
        descriptor: &Descriptor,
        plan: &Plan,
        bindings: &[Binding],
    ) -> Vec<Self> {
        let bindings: Vec<_> = bindings.iter().filter(|binding| binding.command == id).collect();
        let info = (0..).zip(plan.work(descriptor).kernels()).map(|(position, kernel)| {
            let buffers = |access| {
                let own = bindings
                    .iter()
                    .filter(|b| b.access == access && b.kernel.is_none_or(|k| k == position));
                own.map(|binding| binding.buffer.clone()).collect()
            };
            Self {
                name: match &plan.attributes(descriptor).body {
                    Body::Task(_, names) => names[usize::from(position)].clone(),
                    _ => name.to_owned(),
                },
                thread_space: match kernel.demand {
                    Demand::Groups(grid) => [grid.group_size, 1, grid.groups, 1],
                    Demand::Share(_) => [0; 4],
                },
                reads: buffers(Access::Read),
                writes: buffers(Access::Write),
            }
        });
        info.collect()
    }
}
