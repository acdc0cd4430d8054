//! A stand-in for NVIDIA's driver, with one GPU of three priorities that runs nothing. `INIT` sets what
//! `cuInit` returns, and `WARP` the warp size. With `--cfg old` it is from before CUDA 11.7.
#![allow(non_snake_case)]

use std::ffi::c_char;

fn setting(name: &str, usual: i32) -> i32 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

#[unsafe(no_mangle)]
extern "system" fn cuInit(_flags: u32) -> i32 {
    setting("INIT", 0)
}

#[unsafe(no_mangle)]
extern "system" fn cuGetErrorName(code: i32, name: &mut *const c_char) -> i32 {
    *name = if code == 36 {
        c"CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER".as_ptr()
    } else {
        std::ptr::null()
    };
    i32::from(name.is_null())
}

#[unsafe(no_mangle)]
extern "system" fn cuDeviceGetCount(count: &mut i32) -> i32 {
    *count = 1;
    0
}

#[unsafe(no_mangle)]
extern "system" fn cuDeviceGetName(name: &mut [u8; 9], _length: i32, _device: i32) -> i32 {
    *name = *b"Fake GPU\0";
    0
}

#[unsafe(no_mangle)]
extern "system" fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, _device: i32) -> i32 {
    *value = if attribute == 10 { setting("WARP", 32) } else { 1024 };
    0
}

#[unsafe(no_mangle)]
extern "system" fn cuCtxGetStreamPriorityRange(least: &mut i32, greatest: &mut i32) -> i32 {
    (*least, *greatest) = (0, -2);
    0
}

/// Tells which priority it was given, through the code that it fails with.
#[unsafe(no_mangle)]
extern "system" fn cuStreamCreateWithPriority(_stream: usize, _flags: u32, priority: i32) -> i32 {
    1000 - priority
}

macro_rules! succeed {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "system" fn $name() -> i32 {
            0
        }
    )*};
}

#[cfg(not(old))]
succeed!(cuStreamWaitValue32_v2);

succeed! {
    cuDeviceGet cuDevicePrimaryCtxRetain cuCtxSetCurrent cuCtxSynchronize cuModuleLoadData cuModuleGetFunction
    cuModuleUnload cuFuncSetAttribute cuLaunchKernel cuStreamWaitEvent cuStreamSynchronize cuStreamDestroy_v2
    cuEventCreate cuEventRecord cuEventQuery cuEventSynchronize cuEventDestroy_v2 cuMemAlloc_v2 cuMemFree_v2
    cuMemHostAlloc cuMemHostGetDevicePointer_v2 cuMemFreeHost cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuMemcpyDtoDAsync_v2 cuMemcpyDtoH_v2 cuMemsetD8_v2 cuMemsetD8Async cuLaunchHostFunc
    cuStreamBeginCapture_v2 cuStreamEndCapture cuGraphInstantiateWithFlags cuGraphUpload cuGraphLaunch
    cuGraphExecDestroy cuGraphDestroy cuCtxCreate_v2
}
