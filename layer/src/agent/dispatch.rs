//! The layer's place in the loader's chain, as the `cl_loader_layers` extension has it. A slot is a position in
//! `cl_icd_dispatch`.

use std::ffi::c_void;
use std::mem::transmute;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::{SUCCESS, enqueues, events, guarded, objects, queues};
use crate::log::{self, Handle};

/// As of OpenCL 3.0.
const SLOTS: usize = 149;
const INVALID_VALUE: i32 = -30;

/// The functions of the next layer, or of the loader.
static TARGET: OnceLock<Vec<usize>> = OnceLock::new();

/// An argument that is only passed on: a pointer, a handle or a size.
pub(super) type Opaque = usize;

pub(super) fn target(slot: usize) -> usize {
    TARGET.get().and_then(|all| all.get(slot)).copied().unwrap_or(0)
}

/// Defines functions that stand in for OpenCL's, and `hooks`, which lists them with their slots. In each, the name between
/// the bars is the real one.
macro_rules! hooks {
    ($($slot:literal => $name:ident($($argument:ident: $type:ty),*) -> $result:ty: |$next:ident| $body:expr;)*) => {
        $(unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Real = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: a hook is installed only where its slot has a function, whose signature it shares. Its arguments
            // are what OpenCL demands of the program, or else null.
            unsafe {
                let $next = std::mem::transmute::<usize, Real>($crate::agent::dispatch::target($slot));
                $body
            }
        })*

        pub(super) fn hooks() -> Vec<(usize, usize)> {
            vec![$(($slot, $name as *const () as usize)),*]
        }
    };
}

pub(super) use hooks;

/// The slots of the functions that tell about an object. They all have one signature.
#[derive(Clone, Copy)]
pub(super) enum Info {
    Device = 3,
    Context = 8,
    Memory = 20,
    Image = 21,
    Kernel = 39,
    Event = 42,
    Profiling = 45,
}

impl Info {
    /// The object must be one of its kind that lives.
    unsafe fn ask(
        self,
        object: Handle,
        name: u32,
        size: usize,
        value: *mut c_void,
    ) -> Option<usize> {
        type Real = unsafe extern "C" fn(Handle, u32, usize, *mut c_void, *mut usize) -> i32;
        let mut whole = 0;
        // SAFETY: every loader has these slots, and `value` has room for `size` bytes.
        let status = unsafe {
            transmute::<usize, Real>(target(self as usize))(
                object,
                name,
                size,
                value,
                &raw mut whole,
            )
        };
        (status == SUCCESS).then_some(whole)
    }

    /// `T` must be the integer or the handle that OpenCL gives for that name.
    pub unsafe fn get<T: Default>(self, object: Handle, name: u32) -> Option<T> {
        let mut value = T::default();
        // SAFETY: as the caller promises.
        unsafe { self.ask(object, name, size_of::<T>(), (&raw mut value).cast()) }.map(|_| value)
    }

    /// Likewise, for a list of them.
    pub unsafe fn list<T: Default + Clone>(self, object: Handle, name: u32) -> Option<Vec<T>> {
        // SAFETY: as the caller promises.
        unsafe {
            let size = self.ask(object, name, 0, null_mut())?;
            let mut values = vec![T::default(); size.div_ceil(size_of::<T>())];
            self.ask(object, name, size, values.as_mut_ptr().cast()).map(|_| values)
        }
    }

    pub unsafe fn text(self, object: Handle, name: u32) -> String {
        // SAFETY: as the caller promises.
        let bytes = unsafe { self.list(object, name) }.unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']).to_owned()
    }
}

/// Answers a query for information as OpenCL does. Each pointer must be null or have room.
pub(super) unsafe fn answer<T>(
    values: &[T],
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> i32 {
    let length = size_of_val(values);
    if !out.is_null() && room < length {
        return INVALID_VALUE;
    }
    // SAFETY: as the caller promises.
    unsafe {
        if !out.is_null() {
            out.copy_from_nonoverlapping(values.as_ptr().cast(), length);
        }
        if let Some(size) = size.as_mut() {
            *size = length;
        }
    }
    SUCCESS
}

/// Tells the loader the layer's version and name.
///
/// # Safety
///
/// Each pointer is null or has room, as in any of OpenCL's queries.
#[cfg_attr(shared_library, unsafe(no_mangle))]
#[allow(non_snake_case, reason = "the loader looks for this name")]
pub unsafe extern "C" fn clGetLayerInfo(
    name: u32,
    room: usize,
    out: *mut c_void,
    size: *mut usize,
) -> i32 {
    const API_VERSION: u32 = 0x4240;
    const NAME: u32 = 0x4241;
    // SAFETY: as the caller promises.
    unsafe {
        match name {
            API_VERSION => answer(&[100u32], room, out, size),
            NAME => answer(b"cmdsim\0", room, out, size),
            _ => INVALID_VALUE,
        }
    }
}

/// Takes the functions that come after the layer, and gives its own. The loader fills in those that are null.
///
/// # Safety
///
/// `next` has `slots` entries, and the other two can be written.
#[cfg_attr(shared_library, unsafe(no_mangle))]
#[allow(non_snake_case, reason = "the loader looks for this name")]
pub unsafe extern "C" fn clInitLayer(
    slots: u32,
    next: *const usize,
    own_slots: *mut u32,
    own: *mut *const usize,
) -> i32 {
    let table = guarded(|| {
        // The program's standard error is its own.
        std::panic::set_hook(Box::new(|_| {}));
        std::fs::write(Path::new(&std::env::var_os(log::FOLDER)?).join(log::LOADED), []).ok()?;
        // SAFETY: as the caller promises.
        TARGET.get_or_init(|| unsafe { super::list(next, slots) }.to_vec());
        let mut table = vec![0; SLOTS];
        let hooks = [enqueues::hooks(), events::hooks(), objects::hooks(), queues::hooks()];
        for (slot, hook) in hooks.into_iter().flatten().filter(|&(slot, _)| target(slot) != 0) {
            table[slot] = hook;
        }
        Some(table.leak())
    });
    let Some(table) = table.flatten() else { return INVALID_VALUE };
    // SAFETY: as the caller promises.
    unsafe { (*own_slots, *own) = (slots.min(SLOTS as u32), table.as_ptr()) };
    SUCCESS
}
