//! The CUDA contexts and green contexts that stand for a scenario's contexts and partitions.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use cmdsim_models::ContextId;

use super::Cuda;
use super::driver::{self, CudaHandle, UnitSet};
use crate::backends::calls::{CallList, Payload, lacking};
use crate::backends::failure;
use crate::input::{Error, Fault, Place};
use crate::program::sharing::Partition;

/// Each takes some hundred megabytes of the GPU's memory.
const CONTEXT_LIMIT: usize = 16;

/// The first is the device's primary one. They are kept for the life of the process, since making one takes a second.
pub(super) fn context(device: Cuda, id: ContextId) -> Result<CudaHandle, Error> {
    static MADE: Mutex<BTreeMap<(i32, ContextId), usize>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let context = match made.get(&(device.0, id)) {
        Some(&known) => std::ptr::with_exposed_provenance_mut(known),
        None if id.index() == 0 => made!(null_mut(), cuDevicePrimaryCtxRetain(device.0))?,
        None => made!(null_mut(), cuCtxCreate_v2(0, device.0))?,
    };
    made.insert((device.0, id), context.expose_provenance());
    Ok(context)
}

/// The smallest parts that the driver splits a device into.
pub(super) fn smallest_parts(device: Cuda) -> Result<Vec<UnitSet>, Error> {
    if driver::driver()?.cuGreenCtxStreamCreate.is_none() {
        return Err(failure(
            "partitions need green contexts, which came with NVIDIA's driver 555 (CUDA 12.5)"
                .to_owned(),
        ));
    }
    let mut all = UnitSet::EMPTY;
    cuda!(cuDeviceGetDevResource(device.0, &raw mut all, driver::RESOURCE_TYPE_SM))?;
    let (mut parts, mut count) = (vec![UnitSet::EMPTY; all.count as usize], all.count);
    cuda!(cuDevSmResourceSplitByCount(
        parts.as_mut_ptr(),
        &raw mut count,
        &raw const all,
        null_mut(),
        0,
        1
    ))?;
    parts.truncate(count as usize);
    Ok(parts)
}

/// The first thing in a list's contexts and partitions that CUDA has no way to ask for.
pub(super) fn unsupported(list: &CallList<'_>) -> Option<Fault> {
    let program = &list.scenario.program;
    let (contexts, partitions) = (&program.contexts, &program.partitions);
    let overlaps = |own: &&Partition| {
        partitions
            .iter()
            .filter(|other| other.units.start < own.units.end && own.units.start < other.units.end)
            .count()
            > 1
    };
    let in_graph = list.commands().find(|(_, command)| {
        matches!(command.work, Payload::Graph) && program[command.queue].partition.is_some()
    });
    let whole = |is_so: bool| is_so.then_some(Place::NOWHERE);
    let faults = [
        (whole(contexts.len() > CONTEXT_LIMIT), "more than 16 contexts"),
        (
            whole(contexts.iter().any(|own| own.priority != 0 || own.timeslice.is_some())),
            "a context with a priority or a slice of its own",
        ),
        (
            partitions.first().filter(|_| contexts.len() > 1).map(|own| own.place),
            "partitions beside several contexts",
        ),
        (
            partitions.iter().find(|own| own.memory.is_some()).map(|own| own.place),
            "MIG instances, which an administrator has to set up",
        ),
        (partitions.iter().find(overlaps).map(|own| own.place), "partitions that overlap"),
        (
            program
                .queues
                .iter()
                .find(|own| own.legacy && !partitions.is_empty())
                .map(|own| own.place),
            "a legacy queue beside partitions",
        ),
        (in_graph.map(|(step, _)| step.place), "a graph in a partition"),
    ];
    faults.into_iter().find_map(|(place, what)| Some(lacking(place?, "the CUDA back end", what)))
}

pub(super) struct GreenContext(CudaHandle);

impl GreenContext {
    /// One for each of a list's partitions.
    pub fn all(list: &CallList<'_>, device: Cuda) -> Result<Vec<Self>, Error> {
        let partitions = &list.scenario.program.partitions;
        let parts = if partitions.is_empty() { Vec::new() } else { smallest_parts(device)? };
        let step = parts.first().map_or(1, |part| part.count.max(1));
        let make = |Partition { units, place, .. }: &Partition| {
            let own = parts.get((units.start / step) as usize..(units.end / step) as usize);
            let Some(own) = own.filter(|_| units.start % step == 0 && units.end % step == 0) else {
                let fault = place
                    .fault(format!("this GPU splits into {} parts of {step} units", parts.len()));
                return Err(list.refuse(fault.help(format!(
                    "give each partition a multiple of {step}, and {} at most in all",
                    parts.len() as u32 * step
                ))));
            };
            let description =
                made!(null_mut(), cuDevResourceGenerateDesc(own.as_ptr(), own.len() as u32))?;
            made!(
                null_mut(),
                cuGreenCtxCreate(description, device.0, driver::GREEN_CTX_DEFAULT_STREAM)
            )
            .map(Self)
        };
        partitions.iter().map(make).collect()
    }

    pub fn stream(&self, priority: i32) -> Result<CudaHandle, Error> {
        made!(null_mut(), cuGreenCtxStreamCreate(self.0, driver::STREAM_NON_BLOCKING, priority))
    }
}

impl Drop for GreenContext {
    fn drop(&mut self) {
        _ = cuda!(cuGreenCtxDestroy(self.0));
    }
}
