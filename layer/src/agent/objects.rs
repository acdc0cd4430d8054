//! Memory objects, programs, kernels and their arguments.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use super::cl;
use super::dispatch::{Info, Opaque, hooks, target};
use super::{SUCCESS, list, logged, note};
use crate::log::{self, ApiCall, Entry, Handle, MemoryFacts, Qualifier, Region};

/// For one that has just been made, or null. It returns that handle.
unsafe fn memory(handle: Handle) -> Handle {
    const BUFFER: u32 = 0x10f0;
    const WRITE_ONLY: u64 = 2;
    const READ_ONLY: u64 = 4;
    // SAFETY: the object lives, and these are the types of those names.
    let describe = || unsafe {
        let of_image = |name| Info::Image.get::<usize>(handle, name).unwrap_or(0).max(1);
        let pixel = (Info::Memory.get(handle, cl::MEM_TYPE) != Some(BUFFER))
            .then(|| of_image(cl::IMAGE_ELEMENT_SIZE));
        let pixels = || {
            [cl::IMAGE_WIDTH, cl::IMAGE_HEIGHT, cl::IMAGE_DEPTH, cl::IMAGE_ARRAY_SIZE]
                .map(of_image)
                .into_iter()
                .fold(1, usize::saturating_mul)
        };
        let size = pixel
            .map(|pixel| pixel.saturating_mul(pixels()))
            .or_else(|| Info::Memory.get(handle, cl::MEM_SIZE));
        let parent = Info::Memory
            .get(handle, cl::MEM_ASSOCIATED_MEMOBJECT)
            .filter(|&own| own != Handle(0) && pixel.is_none());
        let within = parent
            .map(|memory| Region { memory, offset: Info::Memory.get(handle, cl::MEM_OFFSET) });
        let flags = match Info::Memory.get::<u64>(handle, cl::MEM_FLAGS).unwrap_or(0) {
            flags if flags & READ_ONLY != 0 => Qualifier::Reads,
            flags if flags & WRITE_ONLY != 0 => Qualifier::Writes,
            _ => Qualifier::Unknown,
        };
        Entry::Memory {
            handle,
            memory: MemoryFacts { size: size.unwrap_or(0), pixel, within, flags },
        }
    };
    (handle != Handle(0)).then(|| note(describe));
    handle
}

/// The kernel must live, on a driver of OpenCL 1.2 or later.
unsafe fn qualifier(kernel: Handle, index: u32) -> Qualifier {
    type Real = unsafe extern "C" fn(Handle, u32, u32, usize, *mut c_void, *mut usize) -> i32;
    const GLOBAL: u32 = 0x119b;
    const CONSTANT: u32 = 0x119d;
    const READ_ONLY: u32 = 0x11a0;
    const CONST: u64 = 1;
    // SAFETY: this is clGetKernelArgInfo, and each value has the size that is given.
    let ask = |name, size, value| unsafe {
        let real = std::mem::transmute::<usize, Option<Real>>(target(101));
        real.is_some_and(|real| real(kernel, index, name, size, value, null_mut()) == SUCCESS)
    };
    let (mut address, mut access, mut types) = (0u32, 0u32, 0u64);
    let is_told = ask(cl::KERNEL_ARG_ADDRESS_QUALIFIER, 4, (&raw mut address).cast())
        && ask(cl::KERNEL_ARG_ACCESS_QUALIFIER, 4, (&raw mut access).cast())
        && ask(cl::KERNEL_ARG_TYPE_QUALIFIER, 8, (&raw mut types).cast());
    match address {
        _ if !is_told => Qualifier::Unknown,
        CONSTANT => Qualifier::Reads,
        GLOBAL if access == READ_ONLY || types & CONST != 0 => Qualifier::Reads,
        GLOBAL => Qualifier::Writes,
        _ => Qualifier::NoMemory,
    }
}

/// For one that has just been made, or null. It returns that handle.
unsafe fn kernel(handle: Handle) -> Handle {
    // SAFETY: the kernel lives, and these are the types of those names.
    let describe = || unsafe {
        let context = Info::Kernel.get(handle, cl::KERNEL_CONTEXT);
        let device =
            context.and_then(|own| Info::Context.list(own, cl::CONTEXT_DEVICES)?.first().copied());
        let is_recent =
            device.is_some_and(|own| *Info::Device.text(own, cl::DEVICE_VERSION) >= *"OpenCL 1.2");
        let argument =
            |index| if is_recent { qualifier(handle, index) } else { Qualifier::Unknown };
        let arguments = (0..Info::Kernel.get(handle, cl::KERNEL_NUM_ARGS).unwrap_or(0u32))
            .map(argument)
            .collect();
        Entry::Kernel {
            handle,
            name: Info::Kernel.text(handle, cl::KERNEL_FUNCTION_NAME),
            arguments,
        }
    };
    (handle != Handle(0)).then(|| note(describe));
    handle
}

/// `make` gets the program's options, with one more if the user has asked for it.
unsafe fn build(options: *const c_char, make: impl FnOnce(*const c_char) -> i32) -> i32 {
    let changed = std::env::var_os(log::ARGUMENT_INFO).and_then(|_| {
        // SAFETY: OpenCL demands a C string, or null.
        let own = if options.is_null() { c"" } else { unsafe { CStr::from_ptr(options) } };
        CString::new([own.to_bytes(), b" -cl-kernel-arg-info"].concat()).ok()
    });
    logged(|| ApiCall::Build, || make(changed.as_deref().map_or(options, CStr::as_ptr)))
}

unsafe fn extension(name: *const c_char, function: Opaque) -> Opaque {
    // SAFETY: the driver has found a function of that name, so it is a C string.
    let name = (function != 0).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    if let Some(name) = name.filter(|name| name.starts_with("clEnqueue")) {
        note(|| Entry::Extension { name: name.into_owned() });
    }
    function
}

hooks! {
    14 => create_buffer(context: Handle, flags: u64, size: usize, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, flags, size, host, status));
    15 => create_image_2d(context: Handle, flags: u64, format: Opaque, width: usize, height: usize, row: usize, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, flags, format, width, height, row, host, status));
    16 => create_image_3d(context: Handle, flags: u64, format: Opaque, width: usize, height: usize, depth: usize, row: usize, slice: usize, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, flags, format, width, height, depth, row, slice, host, status));
    66 => create_from_gl_buffer(context: Handle, flags: u64, buffer: u32, status: Opaque) -> Handle:
        |next| memory(next(context, flags, buffer, status));
    82 => create_sub_buffer(buffer: Handle, flags: u64, kind: u32, region: Opaque, status: Opaque) -> Handle:
        |next| memory(next(buffer, flags, kind, region, status));
    96 => create_image(context: Handle, flags: u64, format: Opaque, shape: Opaque, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, flags, format, shape, host, status));
    108 => create_from_gl_texture(context: Handle, flags: u64, kind: u32, level: i32, texture: u32, status: Opaque) -> Handle:
        |next| memory(next(context, flags, kind, level, texture, status));
    146 => create_buffer_with_properties(context: Handle, properties: Opaque, flags: u64, size: usize, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, properties, flags, size, host, status));
    147 => create_image_with_properties(context: Handle, properties: Opaque, flags: u64, format: Opaque, shape: Opaque, host: Opaque, status: Opaque) -> Handle:
        |next| memory(next(context, properties, flags, format, shape, host, status));

    30 => build_program(program: Handle, count: u32, devices: Opaque, options: *const c_char, notify: Opaque, data: Opaque) -> i32:
        |next| build(options, |options| next(program, count, devices, options, notify, data));
    98 => compile_program(program: Handle, count: u32, devices: Opaque, options: *const c_char, inputs: u32, headers: Opaque, names: Opaque, notify: Opaque, data: Opaque) -> i32:
        |next| build(options, |options| next(program, count, devices, options, inputs, headers, names, notify, data));

    34 => create_kernel(program: Handle, name: Opaque, status: Opaque) -> Handle: |next| kernel(next(program, name, status));
    35 => create_kernels_in_program(program: Handle, room: u32, kernels: *mut Handle, count: *mut u32) -> i32: |next| {
        let mut own = 0;
        let count = if count.is_null() { &raw mut own } else { count };
        let status = next(program, room, kernels, count);
        if status == SUCCESS {
            list(kernels, room.min(*count)).iter().for_each(|&own| _ = kernel(own));
        }
        status
    };
    137 => clone_kernel(of: Handle, status: Opaque) -> Handle: |next| {
        let handle = next(of, status);
        note(|| Entry::Clone { handle, of });
        handle
    };
    38 => set_kernel_argument(kernel: Handle, index: u32, size: usize, value: *const Handle) -> i32: |next| {
        let status = next(kernel, index, size, value);
        if status == SUCCESS && size == size_of::<Handle>() {
            note(|| Entry::Argument { kernel, index, value: if value.is_null() { Handle(0) } else { value.read_unaligned() } });
        }
        status
    };
    134 => set_kernel_svm_pointer(kernel: Handle, index: u32, value: Handle) -> i32: |next| {
        note(|| Entry::Argument { kernel, index, value });
        next(kernel, index, value)
    };

    65 => get_extension(name: *const c_char) -> Opaque: |next| extension(name, next(name));
    107 => get_platforms_extension(platform: Handle, name: *const c_char) -> Opaque: |next| extension(name, next(platform, name));
}
