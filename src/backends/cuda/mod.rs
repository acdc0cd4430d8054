//! The CUDA back end, on the driver API, which is loaded at run time.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::CStr;

use cmdsim_models::spec::Spec;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::calls::{CallList, DriverCall, DriverCommand, Payload, grid, lacking};
use super::session::Session;
use super::{Gpu, failure};
use crate::input::Error;

const LARGEST_GROUP: u32 = 1024;

/// Calls the driver, naming the function in any error.
macro_rules! cuda {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: every handle and pointer passed here is owned by the caller and outlives its use.
        match unsafe { sys::$function($($argument),*) } {
            CUresult::CUDA_SUCCESS => Ok(()),
            error => Err(failure(format!("CUDA's {} failed with {error:?}", stringify!($function)))),
        }
    };
}

/// Calls a driver function whose first argument is its result.
macro_rules! made {
    ($empty:expr, $function:ident($($argument:expr),*)) => {{
        let mut result = $empty;
        cuda!($function(&raw mut result $(, $argument)*)).map(|()| result)
    }};
}

mod streams;

use streams::Streams;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cuda(sys::CUdevice);

pub(super) fn find() -> Result<Vec<Cuda>, Error> {
    // SAFETY: loading the driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(failure(
            "CUDA needs NVIDIA's driver, and its library libcuda was not found".to_owned(),
        ));
    }
    cuda!(cuInit(0)).map_err(|error| error.within("NVIDIA's driver found no usable GPU"))?;
    (0..made!(0, cuDeviceGetCount())?)
        .map(|ordinal| made!(0, cuDeviceGet(ordinal)).map(Cuda))
        .collect()
}

impl Cuda {
    fn attribute(self, attribute: Attribute) -> Result<u32, Error> {
        made!(0, cuDeviceGetAttribute(attribute, self.0)).map(i32::unsigned_abs)
    }
}

impl Gpu for Cuda {
    fn describe(&self) -> Result<Spec, Error> {
        let mut name = [0u8; 256];
        cuda!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.0))?;
        let name =
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let mut spec = Spec { name, ..Spec::default() };
        let units = &mut spec.units;
        for (field, attribute) in [
            (&mut units.count, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            (&mut units.threads, Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
            (&mut units.warp, Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            (&mut units.groups, Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            (&mut units.registers, Attribute::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            (
                &mut units.local_memory,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            ),
            (&mut units.reserve, Attribute::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK),
        ] {
            *field = self.attribute(attribute)?;
        }
        Ok(spec)
    }

    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error> {
        let most_memory =
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let queues = list
            .scenario
            .program
            .queues
            .iter()
            .filter(|queue| queue.out_of_order)
            .map(|queue| (queue.place, "an out-of-order queue"));
        let steps = list.steps.iter().filter_map(|step| match &step.call {
            DriverCall::Callback(..) => Some((step.place, "a Callback")),
            DriverCall::Enqueue(DriverCommand { work: Payload::Kernel(demand, _), .. }) => {
                let grid = grid(*demand, 1, 1);
                (grid.group_size > LARGEST_GROUP || grid.local_memory > most_memory)
                    .then_some((step.place, "a group this large"))
            }
            _ => None,
        });
        if let Some((place, what)) = queues.chain(steps).next() {
            return Err(list.refuse(lacking(place, "the CUDA back end", what)));
        }
        // A real stream can be stuck in a channel behind one that waits for a user event.
        let channels = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS")
            .ok()
            .filter(|count| matches!(count.parse(), Ok(1..=32u32)));
        list.check_it_ends(&[("channels", channels.as_deref().unwrap_or("8"))])?;
        Ok(Box::new(Streams::new(list, *self, most_memory)?))
    }
}
