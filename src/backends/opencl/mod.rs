//! The OpenCL back end, with event profiling for its timestamps. The loader is found at run time.
#![allow(unsafe_code, reason = "the driver is a C library")]

mod queues;

use cmdsim_models::Demand;
use cmdsim_models::spec::Spec;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::ClError;

use super::calls::{CallList, Payload, lacking};
use super::session::Session;
use super::{Gpu, failure};
use crate::input::Error;
use queues::Queues;

fn refused(error: impl Into<ClError>) -> Error {
    failure(format!("an OpenCL call failed with {}", error.into()))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OpenCl(Device);

/// GPUs first.
pub(super) fn find() -> Result<Vec<OpenCl>, Error> {
    let platforms = opencl3::platform::get_platforms().unwrap_or_default();
    let ids = platforms
        .iter()
        .flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
    let mut devices: Vec<_> = ids.map(|id| OpenCl(Device::new(id))).collect();
    devices.sort_by_key(|device| {
        !device.0.dev_type().is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0)
    });
    if devices.is_empty() {
        return Err(failure("OpenCL needs the loader libOpenCL and a vendor's driver (or PoCL), and found no device".to_owned()));
    }
    Ok(devices)
}

impl OpenCl {
    fn is_nvidia(self) -> bool {
        self.0.vendor().is_ok_and(|vendor| vendor.contains("NVIDIA"))
    }
}

impl Gpu for OpenCl {
    /// OpenCL does not say how many groups a unit holds, so calibration fits that.
    fn describe(&self) -> Result<Spec, Error> {
        let mut spec = Spec { name: self.0.name().map_err(refused)?, ..Spec::default() };
        let largest = self.0.max_work_group_size().map_err(refused)? as u32;
        spec.units.count = self.0.max_compute_units().map_err(refused)?.min(4096);
        spec.units.local_memory = self.0.local_mem_size().map_err(refused)?.min(1 << 30) as u32;
        spec.units.threads = largest;
        Ok(spec)
    }

    fn guessed_fields(&self) -> &'static [&'static str] {
        &["units.threads", "units.groups", "units.local_memory"]
    }

    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error> {
        let (units, program) = (self.describe()?.units, &list.scenario.program);
        let queues = program.queues.iter().filter(|queue| queue.legacy || queue.priority != 0);
        let too_large = list.commands().filter(|(_, command)| {
            matches!(command.work, Payload::Kernel(Demand::Groups(grid), _) if grid.group_size > units.threads || grid.local_memory >= units.local_memory)
        });
        let lacks = queues.map(|queue| (queue.place, "queue priorities or a legacy queue"));
        if let Some((place, what)) =
            lacks.chain(too_large.map(|(step, _)| (step.place, "a group this large"))).next()
        {
            return Err(list.refuse(lacking(place, "the OpenCL back end", what)));
        }
        list.check_it_ends(&[("driver.out_of_order", "in-order")])?;

        Ok(Box::new(Queues::new(list, *self, units)?))
    }
}
