//! The CUDA back end, on the driver API, which is loaded at run time.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::CStr;

use cmdsim_models::spec::{Preset, Spec};
use cmdsim_models::{Demand, Load, Share};

use super::calls::{CallList, DriverCall, Payload, grid, lacking};
use super::session::Session;
use super::{Gpu, failure, set_reported};
use crate::input::Error;

const LARGEST_GROUP: u32 = 1024;
const MOST_REGISTERS: u32 = 255;

/// Calls the driver, naming the function in any error.
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {
        driver::driver().and_then(|loaded| loaded.$function.ok_or_else(|| driver::lacks(stringify!($function))))
            // SAFETY: every handle and pointer passed here is owned by the caller and outlives its use.
            .and_then(|function| driver::check(stringify!($function), unsafe { function($($argument),*) }))
    };
}

/// Calls a driver function whose first argument is its result.
macro_rules! made {
    ($empty:expr, $function:ident($($argument:expr),*)) => {{
        let mut result = $empty;
        cuda!($function(&raw mut result $(, $argument)*)).map(|()| result)
    }};
}

mod contexts;
mod driver;
mod functions;
mod graphs;
mod kernels;
mod streams;

use driver::Attribute;
use streams::Streams;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cuda(i32);

pub(super) fn find() -> Result<Vec<Cuda>, Error> {
    let loaded = driver::driver()?;
    cuda!(cuInit(0)).map_err(|error| error.within("NVIDIA's driver found no usable GPU"))?;
    loaded.check_complete()?;
    (0..made!(0, cuDeviceGetCount())?)
        .map(|ordinal| made!(0, cuDeviceGet(ordinal)).map(Cuda))
        .collect()
}

impl Cuda {
    fn attribute(self, attribute: Attribute) -> Result<u32, Error> {
        let value = made!(0, cuDeviceGetAttribute(attribute, self.0))?;
        value.try_into().map_err(|_| {
            failure(format!("the driver gives {value} for {attribute:?}, which cannot be"))
        })
    }
}

impl Gpu for Cuda {
    fn describe(&self) -> Result<Spec, Error> {
        let mut name = [0u8; 256];
        cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.0))?;
        let name =
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let mut spec = Spec { name, ..Spec::default() };
        for (key, attribute, unit) in [
            ("units.count", Attribute::Multiprocessors, ""),
            ("units.threads", Attribute::ThreadsPerMultiprocessor, ""),
            ("units.warp", Attribute::WarpSize, ""),
            ("units.groups", Attribute::BlocksPerMultiprocessor, ""),
            ("units.registers", Attribute::RegistersPerMultiprocessor, ""),
            ("units.local_memory", Attribute::SharedMemoryPerMultiprocessor, "B"),
            ("units.reserve", Attribute::ReservedSharedMemoryPerBlock, "B"),
        ] {
            set_reported(&mut spec, key, &format!("{}{unit}", self.attribute(attribute)?))?;
        }
        if self.has_cuda_features() {
            spec.units.splits = Preset::named("h100").expect("it is a preset").spec().units.splits;
        }
        Ok(spec)
    }

    /// Volta brought the one store for cache and local memory, and the sleep that timed kernels need.
    fn has_cuda_features(&self) -> bool {
        self.attribute(Attribute::ComputeCapabilityMajor).is_ok_and(|major| major >= 7)
    }

    fn has_contexts(&self) -> bool {
        self.attribute(Attribute::ComputeMode)
            .is_ok_and(|mode| mode == driver::COMPUTE_MODE_DEFAULT)
    }

    fn partition_step(&self) -> Option<u32> {
        Some(contexts::smallest_parts(*self).ok().filter(|parts| parts.len() >= 4)?[0].count)
    }

    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error> {
        let most_memory = self.attribute(Attribute::SharedMemoryPerBlockOptIn)?;
        let queues = list
            .scenario
            .program
            .queues
            .iter()
            .filter(|queue| queue.out_of_order)
            .map(|queue| (queue.place, "an out-of-order queue"));
        let is_recent = self.has_cuda_features();
        let steps = list.steps.iter().filter_map(|step| {
            let what = match (&step.call, step.call.command().map(|command| command.work)) {
                (DriverCall::Callback(..), _) => "a Callback",
                (_, Some(Payload::Kernel(kernel))) => match grid(kernel.demand, 1, 1) {
                    grid if grid.group_size > LARGEST_GROUP || grid.local_memory > most_memory => {
                        "a group this large"
                    }
                    grid if grid.registers > MOST_REGISTERS => {
                        "more than 255 registers for a thread"
                    }
                    _ if kernel.is_timed() && !is_recent => {
                        "a load, or a time with groups, on a GPU this old"
                    }
                    _ if kernel.load != Load::NONE
                        && kernel.demand == Demand::Share(Share::NONE) =>
                    {
                        "a load that takes no room"
                    }
                    _ => return None,
                },
                _ => return None,
            };
            Some((step.place, what))
        });
        if let Some((place, what)) = queues.chain(steps).next() {
            return Err(list.refuse(lacking(place, "the CUDA back end", what)));
        }
        if let Some(fault) = contexts::unsupported(list) {
            return Err(list.refuse(fault));
        }
        let all = &list.scenario.program.queues;
        let lowest = all.iter().map(|queue| queue.priority).min().unwrap_or(0);
        if let Some(legacy) = all.iter().find(|queue| queue.legacy && queue.priority > lowest) {
            let fault = legacy.place.fault("in CUDA the legacy queue has the lowest priority, but here another has a lower one");
            return Err(
                list.refuse(fault.help("give no queue a lower priority than the legacy queue"))
            );
        }
        // A real stream can be stuck in a channel behind one that waits for a user event.
        let channels = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS")
            .ok()
            .filter(|count| matches!(count.parse(), Ok(1..=32u32)));
        list.check_it_ends(&[("channels", channels.as_deref().unwrap_or("8"))])?;
        Ok(Box::new(Streams::new(list, *self)?))
    }
}
