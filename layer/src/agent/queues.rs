//! Turns profiling on in every queue, and hides that and the layer's references from the program.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use super::cl;
use super::dispatch::{Info, Opaque, answer, hooks};
use super::events::note_look;
use super::watch::with_ended_released;
use super::{SUCCESS, guarded, lock, logged, note};
use crate::log::{ApiCall, Entry, Handle, QueueFacts};

const PROPERTIES: u32 = 0x1093;
const PROPERTIES_ARRAY: u32 = 0x1098;
const PRIORITY: u64 = 0x1096;
const OUT_OF_ORDER: u64 = 1;
const PROFILING: u64 = 2;
const PROFILING_INFO_NOT_AVAILABLE: i32 = -7;

/// The queues that profile only for the layer, each with the list of properties that the program gave.
static HIDDEN: Mutex<BTreeMap<Handle, Vec<u64>>> = Mutex::new(BTreeMap::new());

fn hidden(queue: Handle) -> Option<Vec<u64>> {
    lock(&HIDDEN).get(&queue).cloned()
}

fn property(list: &[u64], name: u64) -> u64 {
    list.as_chunks().0.iter().find(|[own, _]| *own == name).map_or(0, |&[_, value]| value)
}

/// With its closing 0, unless it is null.
unsafe fn property_list(first: *const u64) -> Vec<u64> {
    if first.is_null() {
        return Vec::new();
    }
    // SAFETY: OpenCL demands pairs, and then a 0.
    unsafe {
        let end = (0..).step_by(2).find(|&position| *first.add(position) == 0).unwrap_or(0);
        std::slice::from_raw_parts(first, end + 1).to_vec()
    }
}

fn with_profiling(list: &[u64]) -> Vec<u64> {
    let mut pairs = list.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|[name, _]| *name == PROPERTIES.into()) {
        Some([_, flags]) => *flags |= PROFILING,
        None => pairs.push([PROPERTIES.into(), PROFILING]),
    }
    pairs.into_iter().flatten().chain([0]).collect()
}

/// `make` is told whether to add profiling. If the driver refuses that, the program gets just what it asked for.
unsafe fn create(
    device: Handle,
    flags: u64,
    list: Vec<u64>,
    make: impl Fn(bool) -> Handle,
) -> Handle {
    let made = |handle: &Handle| *handle != Handle(0);
    let changed = (flags & PROFILING == 0).then(|| make(true)).filter(made);
    let Some(handle) = changed.or_else(|| Some(make(false)).filter(made)) else { return Handle(0) };
    // SAFETY: the driver has accepted the device, and these are the types of those names.
    note(|| unsafe {
        let queue = QueueFacts {
            device,
            device_name: Info::Device.text(device, cl::DEVICE_NAME),
            is_cpu: Info::Device
                .get::<u64>(device, cl::DEVICE_TYPE)
                .is_some_and(|types| types & 2 != 0),
            units: Info::Device.get(device, cl::DEVICE_MAX_COMPUTE_UNITS).unwrap_or(1),
            largest_group: Info::Device.get(device, cl::DEVICE_MAX_WORK_GROUP_SIZE).unwrap_or(1),
            out_of_order: flags & OUT_OF_ORDER != 0,
            profiling: flags & PROFILING != 0,
            priority: match property(&list, PRIORITY) {
                1 => 1,
                4 => -1,
                _ => 0,
            },
        };
        Entry::Queue { handle, queue }
    });
    guarded(|| match changed {
        Some(_) => lock(&HIDDEN).insert(handle, list),
        None => lock(&HIDDEN).remove(&handle),
    });
    handle
}

/// An event may hold a reference to any of these, so their counts are right only without the layer's events.
fn counted(name: u32, make: impl FnOnce() -> i32) -> i32 {
    const REFERENCE_COUNTS: [u32; 4] = [
        cl::CONTEXT_REFERENCE_COUNT,
        cl::QUEUE_REFERENCE_COUNT,
        cl::MEM_REFERENCE_COUNT,
        cl::KERNEL_REFERENCE_COUNT,
    ];
    if REFERENCE_COUNTS.contains(&name) {
        with_ended_released(Handle(0), |_| ())
    };
    make()
}

hooks! {
    7 => release_context(context: Handle) -> i32: |next| {
        super::watch::catch_up();
        next(context)
    };
    8 => get_context_info(context: Handle, name: u32, room: usize, out: Opaque, size: Opaque) -> i32: |next| {
        counted(name, || next(context, name, room, out, size))
    };
    9 => create_queue(context: Handle, device: Handle, flags: u64, status: Opaque) -> Handle: |next| {
        create(device, flags, Vec::new(), |adds| next(context, device, if adds { flags | PROFILING } else { flags }, status))
    };
    11 => release_queue(queue: Handle) -> i32: |next| {
        logged(|| ApiCall::ReleaseQueue { queue }, || next(queue))
    };
    12 => get_queue_info(queue: Handle, name: u32, room: usize, out: *mut c_void, size: *mut usize) -> i32: |next| {
        if let Some(list) = (name == PROPERTIES_ARRAY).then(|| hidden(queue)).flatten()
            && next(queue, name, 0, std::ptr::null_mut(), &mut 0) == SUCCESS
        {
            return answer(&list, room, out, size);
        }
        let (status, flags) = (counted(name, || next(queue, name, room, out, size)), out.cast::<u64>());
        if name == PROPERTIES && status == SUCCESS && !out.is_null() && hidden(queue).is_some() {
            flags.write_unaligned(flags.read_unaligned() & !PROFILING);
        }
        status
    };
    20 => get_memory_info(memory: Handle, name: u32, room: usize, out: Opaque, size: Opaque) -> i32: |next| {
        counted(name, || next(memory, name, room, out, size))
    };
    39 => get_kernel_info(kernel: Handle, name: u32, room: usize, out: Opaque, size: Opaque) -> i32: |next| {
        counted(name, || next(kernel, name, room, out, size))
    };
    45 => get_profiling_info(event: Handle, name: u32, room: usize, out: Opaque, size: Opaque) -> i32: |next| {
        const COMMAND_QUEUE: u32 = 0x11d0;
        match Info::Event.get(event, COMMAND_QUEUE).filter(|queue| lock(&HIDDEN).contains_key(queue)) {
            Some(_) => PROFILING_INFO_NOT_AVAILABLE,
            None => {
                let status = next(event, name, room, out, size);
                // Only an event that has ended has stamps.
                if [SUCCESS, PROFILING_INFO_NOT_AVAILABLE].contains(&status) {
                    guarded(|| note_look(event, status == SUCCESS));
                }
                status
            }
        }
    };
    123 => create_queue_with_properties(context: Handle, device: Handle, first: *const u64, status: Opaque) -> Handle: |next| {
        let list = property_list(first);
        let changed = with_profiling(&list);
        let make = |adds| next(context, device, if adds { changed.as_ptr() } else { first }, status);
        create(device, property(&list, PROPERTIES.into()), list, make)
    };
}
