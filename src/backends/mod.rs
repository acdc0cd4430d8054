//! Real devices. Their drivers are loaded at run time, so building needs no SDK.

pub(crate) mod calls;
mod cuda;
pub(crate) mod measure;
mod opencl;
pub(crate) mod session;

use std::time::Instant;

use cmdsim_models::spec::Spec;
use cmdsim_sim::{Duration, Time};

use crate::input::{Error, ErrorKind};
use crate::scenario::Scenario;
use calls::CallList;
use measure::Measurement;
#[cfg(feature = "cli")]
pub(crate) use opencl::platforms;
use session::Session;

/// An API through which real hardware is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// NVIDIA's driver API. Work-groups stamp their own start and end.
    Cuda,
    /// Any vendor's OpenCL, with event profiling.
    OpenCl,
}

/// As OpenCL sorts devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub(crate) enum DeviceType {
    Gpu,
    Accelerator,
    Cpu,
    Custom,
}

/// One vendor's OpenCL driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Display)]
#[display("{name}-{version}")]
pub(crate) struct Platform {
    pub name: String,
    pub version: String,
}

pub(crate) trait Gpu {
    fn device_type(&self) -> DeviceType {
        DeviceType::Gpu
    }
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only the command picks a platform")
    )]
    fn platform(&self) -> Option<Platform> {
        None
    }
    /// What the driver says of itself; all timing is left at zero.
    fn describe(&self) -> Result<Spec, Error>;
    /// The fields of that description that are only lower bounds or guesses.
    fn guessed_fields(&self) -> &'static [&'static str] {
        &[]
    }
    /// Whether it runs graphs, host functions, pageable transfers and kernels with a load.
    fn has_cuda_features(&self) -> bool {
        false
    }
    /// Whether it runs several contexts.
    fn has_contexts(&self) -> bool {
        false
    }
    /// If it runs partitions: the number of units that they must be multiples of.
    fn partition_step(&self) -> Option<u32> {
        None
    }
    /// Refuses a list that it cannot run, before touching the device.
    fn open<'p>(&self, list: &'p CallList<'p>) -> Result<Box<dyn Session + 'p>, Error>;
}

/// A real device.
///
/// ```no_run
/// use cmdsim::Scenario;
/// use cmdsim::hardware::{Backend, Hardware};
///
/// let gpu = Hardware::find(Backend::Cuda)?.remove(0);
/// println!("{}", gpu.measure(&Scenario::load("blur.ron")?, 21)?);
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(derive_more::Debug, derive_more::Display)]
#[display("{} through {backend}", self.name())]
#[debug("{self}")]
pub struct Hardware {
    backend: Backend,
    pub(crate) spec: Spec,
    pub(crate) gpu: Box<dyn Gpu>,
}

impl Hardware {
    /// A back end's devices, GPUs first. Where there is none, the error says what is missing.
    pub fn find(backend: Backend) -> Result<Vec<Self>, Error> {
        let (mut usable, mut fault) = (Vec::new(), None);
        for device in Self::survey(backend)? {
            match device {
                Ok(device) => usable.push(device),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        fault.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
    }

    /// Each device, or why it cannot be used. One faulty driver does not hide another's devices.
    pub(crate) fn survey(backend: Backend) -> Result<Vec<Result<Self, Error>>, Error> {
        let mut gpus: Vec<Box<dyn Gpu>> = match backend {
            Backend::Cuda => cuda::find()?.into_iter().map(|gpu| Box::new(gpu) as _).collect(),
            Backend::OpenCl => opencl::find()?.into_iter().map(|gpu| Box::new(gpu) as _).collect(),
        };
        if gpus.is_empty() {
            return Err(failure(format!("the {backend} driver found no device")));
        }
        gpus.sort_by_key(|gpu| gpu.device_type() != DeviceType::Gpu);
        Ok(gpus.into_iter().map(|gpu| Ok(Self { backend, spec: gpu.describe()?, gpu })).collect())
    }

    /// What its driver calls it.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// How it is reached.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Warms up, runs the scenario `runs` times and keeps the median run.
    ///
    /// A scenario that could deadlock, or that needs what the back end lacks, is refused first.
    pub fn measure(&self, scenario: &Scenario, runs: usize) -> Result<Measurement, Error> {
        measure::measure(&*self.gpu, scenario, runs)
    }
}

fn failure(message: String) -> Error {
    Error::of(ErrorKind::Hardware, message)
}

/// Holds a figure from a driver to the same range as one from a file.
fn set_reported(spec: &mut Spec, key: &str, value: &str) -> Result<(), Error> {
    spec.set(key, value).map_err(|cause| {
        failure(format!("the driver gives {} a figure that cannot be right: {cause}", spec.name))
    })
}

fn since(start: Instant) -> Time {
    Duration::from_ns(start.elapsed().as_nanos() as u64).into()
}
