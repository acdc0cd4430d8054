//! The OpenCL back end, with event profiling for its timestamps. The loader is found at run time.
#![allow(unsafe_code, reason = "the driver is a C library")]

mod queues;
mod spin;

use std::sync::Mutex;

use cmdsim_models::spec::Spec;
use opencl3::device::{
    CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device,
};
use opencl3::error_codes::ClError;

use super::calls::{CallList, Payload, grid, lacking};
use super::session::Session;
use super::{DeviceType, Gpu, Platform, failure, set_reported};
use crate::input::Error;
use crate::program::Queue;
use queues::Queues;

fn refused(error: impl Into<ClError>) -> Error {
    failure(format!("an OpenCL call failed with {}", error.into()))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenCl(Device);

/// From `cl_intel_device_attribute_query`.
const EUS_PER_SUBSLICE: u32 = 0x4254;

fn describe_platform(platform: opencl3::platform::Platform) -> Platform {
    let text = |text: Result<String, ClError>| {
        text.map_or("unknown".to_owned(), |text| text.trim().to_owned())
    };
    Platform { name: text(platform.name()), version: text(platform.version()) }
}

/// Each platform, with its devices or why it cannot say.
fn discover() -> Vec<(opencl3::platform::Platform, Result<Vec<OpenCl>, ClError>)> {
    // PoCL sets its devices up when first asked, and shows a second thread half-made ones meanwhile.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let devices = |platform: opencl3::platform::Platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL)?;
        Ok(ids.into_iter().map(|id| OpenCl(Device::new(id))).collect())
    };
    let all = opencl3::platform::get_platforms().unwrap_or_default();
    all.into_iter().map(|platform| (platform, devices(platform))).collect()
}

/// Each platform, with how many devices it has or why it cannot say.
#[cfg(feature = "cli")]
pub(crate) fn platforms() -> Vec<(Platform, Result<usize, Error>)> {
    let count = |devices: Result<Vec<_>, _>| devices.map(|all| all.len()).map_err(refused);
    discover().into_iter().map(|(own, devices)| (describe_platform(own), count(devices))).collect()
}

pub(super) fn find() -> Result<Vec<OpenCl>, Error> {
    let answers: Vec<_> = discover().into_iter().map(|(_, devices)| devices).collect();
    let devices: Vec<_> = answers.iter().flatten().flatten().copied().collect();
    if !devices.is_empty() {
        return Ok(devices);
    }
    Err(answers.into_iter().find_map(Result::err).map_or_else(
        || failure("OpenCL needs the loader libOpenCL and a vendor's driver (or PoCL), and found no device".to_owned()),
        refused,
    ))
}

impl OpenCl {
    fn is_nvidia(self) -> bool {
        self.0.vendor().is_ok_and(|vendor| vendor.contains("NVIDIA"))
    }

    /// Intel counts each EU as a compute unit, but a work-group lives on a subslice of several.
    fn unit_count(self) -> Result<u32, Error> {
        let has_query =
            self.0.extensions().is_ok_and(|all| all.contains("cl_intel_device_attribute_query"));
        let answer =
            has_query.then(|| self.0.get_data(EUS_PER_SUBSLICE).ok()?.try_into().ok()).flatten();
        Ok(self
            .0
            .max_compute_units()
            .map_err(refused)?
            .div_ceil(answer.map_or(1, u32::from_ne_bytes).max(1)))
    }
}

impl Gpu for OpenCl {
    fn device_type(&self) -> DeviceType {
        match self.0.dev_type().unwrap_or(0) {
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceType::Gpu,
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceType::Cpu,
            bits if bits & CL_DEVICE_TYPE_ACCELERATOR != 0 => DeviceType::Accelerator,
            _ => DeviceType::Custom,
        }
    }

    fn platform(&self) -> Option<Platform> {
        self.0.platform().ok().map(|id| describe_platform(opencl3::platform::Platform::new(id)))
    }

    /// OpenCL does not say how many groups a unit holds, so calibration fits that.
    fn describe(&self) -> Result<Spec, Error> {
        let mut spec = Spec { name: self.0.name().map_err(refused)?, ..Spec::default() };
        // A CPU's local memory is just its memory, and may be more than a unit's can be.
        let memory = self.0.local_mem_size().map_err(refused)?.min(1 << 30);
        set_reported(&mut spec, "units.local_memory", &format!("{memory}B"))?;
        set_reported(&mut spec, "units.count", &self.unit_count()?.to_string())?;
        set_reported(
            &mut spec,
            "units.threads",
            &self.0.max_work_group_size().map_err(refused)?.to_string(),
        )?;
        Ok(spec)
    }

    fn guessed_fields(&self) -> &'static [&'static str] {
        &["units.threads", "units.groups", "units.local_memory"]
    }

    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error> {
        let (units, program) = (self.describe()?.units, &list.scenario.program);
        let queues = program.queues.iter().filter(|queue| queue.legacy || queue.priority != 0);
        let steps = list.commands().filter_map(|(step, command)| {
            let what = match command.work {
                _ if command.pageable => "a pageable transfer, as CUDA can",
                Payload::Graph => "a GraphLaunch, as CUDA can",
                Payload::Function(_) => "a HostFunction, as CUDA can",
                Payload::Kernel(kernel) => match grid(kernel.demand, 1, 1) {
                    _ if kernel.is_timed() => "a load, or a time with groups, as CUDA can",
                    grid if grid.registers > 0 => "a set number of registers, as CUDA can",
                    grid if grid.group_size > units.threads
                        || grid.local_memory >= units.local_memory.max(1) =>
                    {
                        "a group this large"
                    }
                    _ => return None,
                },
                _ => return None,
            };
            Some((step.place, what))
        });
        let lacks = queues.map(|queue| (queue.place, "queue priorities or a legacy queue"));
        let is_apart = |queue: &&Queue| queue.partition.is_some() || queue.context.index() > 0;
        let shared = program
            .queues
            .iter()
            .filter(is_apart)
            .map(|queue| (queue.place, "contexts or partitions, as CUDA can"));
        if let Some((place, what)) = lacks.chain(shared).chain(steps).next() {
            return Err(list.refuse(lacking(place, "the OpenCL back end", what)));
        }
        list.check_it_ends(&[("driver.out_of_order", "in-order")])?;

        Ok(Box::new(Queues::new(list, *self, units)?))
    }
}
