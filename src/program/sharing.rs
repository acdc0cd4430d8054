//! The contexts and partitions in which a program's queues share the GPU.

use std::ops::Range;

use cmdsim_models::spec::Spec;
use cmdsim_models::{ContextId, MigInstance, QueueId, Share, Tenancy};
use cmdsim_sim::Duration;

use super::{Program, Queue};
use crate::input::{Fault, Place, count};

/// Of contexts, and of partitions.
pub(crate) const TENANT_LIMIT: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct GpuContext {
    pub name: String,
    pub priority: i32,
    /// In place of the device's.
    pub timeslice: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub name: String,
    pub place: Place,
    pub units: Range<u32>,
    /// Its part of the memory's bandwidth, which makes it a MIG instance.
    pub memory: Option<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionId(pub u16);

impl GpuContext {
    /// Its own or else the device's, unless that has no limit.
    pub fn slice(&self, spec: &Spec) -> Option<Duration> {
        self.timeslice.or(spec.timeslice).filter(|&slice| slice < Duration::LIMIT)
    }
}

impl Program {
    /// The name of a queue's context, if the program has any.
    pub fn context_name(&self, queue: QueueId) -> Option<&str> {
        Some(&self.contexts.get(self[queue].context.index())?.name)
    }

    pub fn partition_of(&self, queue: &Queue) -> Option<&Partition> {
        queue.partition.map(|PartitionId(id)| &self.partitions[usize::from(id)])
    }

    pub fn tenancy(&self, queue: &Queue, spec: &Spec) -> Tenancy {
        let (context, partition) =
            (self.contexts.get(queue.context.index()), self.partition_of(queue));
        Tenancy {
            gpu: queue.gpu,
            context: queue.context,
            priority: context.map_or(0, |own| own.priority),
            timeslice: context.map_or(spec.timeslice, |own| own.slice(spec)),
            units: partition.map_or(0..spec.units.count, |own| own.units.clone()),
            instance: partition.and_then(|own| {
                Some(MigInstance { first_unit: own.units.start, memory: own.memory? })
            }),
            preemption: queue.preemption.unwrap_or(spec.preemption),
        }
    }

    /// Puts all queues in one context, unless there is a legacy queue, whose order would then reach the queues of other contexts.
    pub fn join_contexts(&mut self) {
        if self.queues.iter().all(|queue| !queue.legacy) {
            self.contexts.clear();
            self.queues.iter_mut().for_each(|queue| queue.context = ContextId::default());
        }
    }

    /// The first partition that reaches beyond a device's units.
    pub(super) fn partition_beyond(&self, spec: &Spec) -> Option<Fault> {
        let Partition { name, place, units, .. } =
            self.partitions.iter().find(|own| own.units.end > spec.units.count)?;
        let (first, last, there) = (units.start, units.end - 1, count(spec.units.count, "unit"));
        let fault = place.fault(format!("the partition {name:?} is units {first} to {last}, but {} has only {there}, counted from 0", spec.name));
        Some(fault.help("make the partitions smaller, or choose a larger device; a range includes both its ends"))
    }
}
