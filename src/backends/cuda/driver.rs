//! The functions of NVIDIA's driver library that cmdsim calls, as `cuda.h` declares them.
//!
//! A result is a plain number, since each driver release adds codes. A function may be missing from an old one.

use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::backends::failure;
use crate::input::Error;

/// A context, module, function, stream, event or graph.
pub(super) type CudaHandle = *mut c_void;
pub(super) type DevicePointer = u64;

/// CUDA 11.7 brought `cuStreamWaitValue32_v2`, by which a stream waits for a user event.
const OLDEST: &str = "cmdsim needs driver 515 (CUDA 11.7) or later";

pub(super) const NOT_READY: i32 = 600;
pub(super) const EVENT_DISABLE_TIMING: u32 = 2;
pub(super) const HOST_ALLOC_PORTABLE: u32 = 1;
pub(super) const HOST_ALLOC_DEVICE_MAP: u32 = 2;
pub(super) const RESOURCE_TYPE_SM: u32 = 1;
pub(super) const GREEN_CTX_DEFAULT_STREAM: u32 = 1;
pub(super) const COMPUTE_MODE_DEFAULT: u32 = 0;
pub(super) const STREAM_NON_BLOCKING: u32 = 1;
pub(super) const CAPTURE_MODE_RELAXED: i32 = 2;
pub(super) const WAIT_VALUE_AT_LEAST: u32 = 0;
pub(super) const MAX_DYNAMIC_SHARED_SIZE: i32 = 8;
pub(super) const PREFERRED_SHARED_MEMORY_CARVEOUT: i32 = 9;

#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub(super) enum Attribute {
    WarpSize = 10,
    Multiprocessors = 16,
    ComputeMode = 20,
    MemoryClockKilohertz = 36,
    MemoryBusBits = 37,
    ThreadsPerMultiprocessor = 39,
    ComputeCapabilityMajor = 75,
    SharedMemoryPerMultiprocessor = 81,
    RegistersPerMultiprocessor = 82,
    SharedMemoryPerBlockOptIn = 97,
    BlocksPerMultiprocessor = 106,
    ReservedSharedMemoryPerBlock = 111,
}

/// A `CUdevResource` of multiprocessors.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct UnitSet {
    _head: [u32; 24],
    pub count: u32,
    _tail: [u32; 11],
}

impl UnitSet {
    pub const EMPTY: Self = Self { _head: [0; 24], count: 0, _tail: [0; 11] };
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $($optional:ident)?;)*) => {
        #[allow(non_snake_case, reason = "these are the driver's names")]
        pub(super) struct Driver {
            $(pub $name: Option<unsafe extern "system" fn($($argument),*) -> i32>,)*
            _library: Library,
        }

        impl Driver {
            fn new(library: Library) -> Self {
                // SAFETY: each function has the type given here, and the library stays loaded.
                Self { $($name: unsafe { library.get(stringify!($name)) }.ok().map(|function| *function),)* _library: library }
            }

            /// Refuses a driver that would fail only in the middle of a run.
            pub fn check_complete(&self) -> Result<(), Error> {
                $(if self.$name.is_none() && stringify!($($optional)?).is_empty() {
                    return Err(lacks(stringify!($name)));
                })*
                Ok(())
            }
        }
    };
}

functions! {
    cuInit(u32);
    cuGetErrorName(i32, *mut *const c_char);
    cuDeviceGetCount(*mut i32);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetName(*mut c_char, i32, i32);
    cuDeviceGetAttribute(*mut i32, Attribute, i32);
    cuDevicePrimaryCtxRetain(*mut CudaHandle, i32);
    cuCtxCreate_v2(*mut CudaHandle, u32, i32);
    cuDeviceGetDevResource(i32, *mut UnitSet, u32) optional;
    cuDevSmResourceSplitByCount(*mut UnitSet, *mut u32, *const UnitSet, *mut UnitSet, u32, u32) optional;
    cuDevResourceGenerateDesc(*mut CudaHandle, *const UnitSet, u32) optional;
    cuGreenCtxCreate(*mut CudaHandle, CudaHandle, i32, u32) optional;
    cuGreenCtxStreamCreate(*mut CudaHandle, CudaHandle, u32, i32) optional;
    cuGreenCtxDestroy(CudaHandle) optional;
    cuCtxSetCurrent(CudaHandle);
    cuCtxSynchronize();
    cuCtxGetStreamPriorityRange(*mut i32, *mut i32);
    cuModuleLoadData(*mut CudaHandle, *const c_void);
    cuModuleGetFunction(*mut CudaHandle, CudaHandle, *const c_char);
    cuModuleUnload(CudaHandle);
    cuFuncSetAttribute(CudaHandle, i32, i32);
    cuLaunchKernel(CudaHandle, u32, u32, u32, u32, u32, u32, u32, CudaHandle, *mut *mut c_void, *mut *mut c_void);
    cuLaunchHostFunc(CudaHandle, extern "system" fn(*mut c_void), *mut c_void);
    cuStreamBeginCapture_v2(CudaHandle, i32);
    cuStreamEndCapture(CudaHandle, *mut CudaHandle);
    cuGraphInstantiateWithFlags(*mut CudaHandle, CudaHandle, u64);
    cuGraphUpload(CudaHandle, CudaHandle);
    cuGraphLaunch(CudaHandle, CudaHandle);
    cuGraphExecDestroy(CudaHandle);
    cuGraphDestroy(CudaHandle);
    cuStreamCreateWithPriority(*mut CudaHandle, u32, i32);
    cuStreamWaitEvent(CudaHandle, CudaHandle, u32);
    cuStreamWaitValue32_v2(CudaHandle, DevicePointer, u32, u32);
    cuStreamSynchronize(CudaHandle);
    cuStreamDestroy_v2(CudaHandle);
    cuEventCreate(*mut CudaHandle, u32);
    cuEventRecord(CudaHandle, CudaHandle);
    cuEventQuery(CudaHandle);
    cuEventSynchronize(CudaHandle);
    cuEventDestroy_v2(CudaHandle);
    cuMemAlloc_v2(*mut DevicePointer, usize);
    cuMemFree_v2(DevicePointer);
    cuMemHostAlloc(*mut *mut c_void, usize, u32);
    cuMemHostGetDevicePointer_v2(*mut DevicePointer, *mut c_void, u32);
    cuMemFreeHost(*mut c_void);
    cuMemcpyHtoDAsync_v2(DevicePointer, *const c_void, usize, CudaHandle);
    cuMemcpyDtoHAsync_v2(*mut c_void, DevicePointer, usize, CudaHandle);
    cuMemcpyDtoDAsync_v2(DevicePointer, DevicePointer, usize, CudaHandle);
    cuMemcpyDtoH_v2(*mut c_void, DevicePointer, usize);
    cuMemsetD8_v2(DevicePointer, u8, usize);
    cuMemsetD8Async(DevicePointer, u8, usize, CudaHandle);
}

pub(super) fn driver() -> Result<&'static Driver, Error> {
    static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(|| {
        // SAFETY: loading the driver runs only its own initialisers.
        let load = |name: &str| unsafe { Library::new(name) };
        let library = match cfg!(windows) {
            true => load("nvcuda.dll"),
            false => load("libcuda.so.1").or_else(|error| load("libcuda.so").map_err(|_| error)),
        };
        library.map(Driver::new).map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })
    });
    DRIVER.as_ref().map_err(|cause| match cause.contains("No such file") {
        true => {
            failure("CUDA needs NVIDIA's driver, and its library libcuda was not found".to_owned())
        }
        false => {
            failure(format!("CUDA needs NVIDIA's driver, and its library did not load: {cause}"))
        }
    })
}

pub(super) fn lacks(function: &str) -> Error {
    failure(format!("NVIDIA's driver is too old, since it lacks {function}; {OLDEST}"))
}

pub(super) fn check(function: &str, code: i32) -> Result<(), Error> {
    if code == 0 {
        return Ok(());
    }
    let mut name = std::ptr::null();
    // SAFETY: the driver points `name` at a string of its own, or leaves it null for a code that it does not know.
    let name = unsafe {
        let is_named = driver()?.cuGetErrorName.is_some_and(|ask| ask(code, &raw mut name) == 0);
        (is_named && !name.is_null())
            .then(|| format!(", {}", CStr::from_ptr(name).to_string_lossy()))
    };
    Err(failure(format!("CUDA's {function} failed with error {code}{}", name.unwrap_or_default())))
}
