//! Every call that puts a command in a queue.

use super::dispatch::{Opaque, hooks};
use super::{SUCCESS, begin, end, guarded, list, logged, watch};
use crate::log::{ApiCall, EnqueueFunction, Enqueued, Handle, Payload, Region};

/// Three sizes, or null in a faulty call.
type Sides = *const usize;

/// `make` is given where to put the event, and returns its status and any address that it has mapped.
unsafe fn enqueue(
    queue: Handle,
    blocking: bool,
    event: *mut Handle,
    describe: impl FnOnce() -> Enqueued,
    make: impl FnOnce(*mut Handle) -> (i32, Handle),
) -> (i32, Handle) {
    let Some(call) = begin(|| ApiCall::Enqueue { command: describe() }) else { return make(event) };
    let mut own = Handle(0);
    let place = if event.is_null() { &raw mut own } else { event };
    let (status, mapped) = make(place);
    // SAFETY: the driver has written it.
    let made = if status == SUCCESS { unsafe { *place } } else { Handle(0) };
    end(Some(call), status, [made, mapped]);
    if made != Handle(0) {
        // SAFETY: the program has not had the event yet, so it lives.
        guarded(|| unsafe { watch::follow(queue, made, call, !event.is_null()) });
    }
    if blocking {
        watch::catch_up();
    }
    (status, mapped)
}

fn part(memory: Handle, offset: usize) -> Option<Region> {
    Some(Region { memory, offset: Some(offset) })
}

fn rectangle(memory: Handle) -> Option<Region> {
    Some(Region { memory, offset: None })
}

fn transfer(size: usize, source: Option<Region>, target: Option<Region>) -> Payload {
    Payload::Transfer { size, source, target }
}

unsafe fn volume(sides: Sides) -> usize {
    // SAFETY: as the type says.
    unsafe { list(sides, 3) }.iter().fold(1, |all, &side| all.saturating_mul(side))
}

/// A mapping that the host may write to counts as a write.
fn mapping(flags: u64, size: usize, region: Option<Region>) -> Payload {
    const READ: u64 = 1;
    if flags == READ { transfer(size, region, None) } else { transfer(size, None, region) }
}

/// Each has a queue before the arguments shown, and a wait list and an event after them. After the arrow comes whether it
/// blocks, and what it does. Those that map memory end in a place for their status, and the others are plain hooks.
macro_rules! enqueues {
    (
        $($slot:literal => $name:ident $function:ident($($argument:ident: $type:ty),*) => $blocking:expr, $payload:expr;)*
        maps:
        $($map_slot:literal => $map_name:ident $map_function:ident($($map_argument:ident: $map_type:ty),*) => $map_blocking:expr, $map_payload:expr;)*
        others:
        $($others:tt)*
    ) => {
        hooks! {
            $($slot => $name(queue: Handle, $($argument: $type,)* count: u32, after: *const Handle, event: *mut Handle) -> i32: |next| {
                let (function, blocking) = (EnqueueFunction::$function, $blocking != 0);
                let describe = || Enqueued { function, queue, after: list(after, count).to_vec(), blocking, payload: $payload };
                enqueue(queue, blocking, event, describe, |event| (next(queue, $($argument,)* count, after, event), Handle(0))).0
            };)*
            $($map_slot => $map_name(queue: Handle, $($map_argument: $map_type,)* count: u32, after: *const Handle, event: *mut Handle, status: *mut i32) -> Handle: |next| {
                let (function, blocking, mut own) = (EnqueueFunction::$map_function, $map_blocking != 0, SUCCESS);
                let describe = || Enqueued { function, queue, after: list(after, count).to_vec(), blocking, payload: $map_payload };
                let status = if status.is_null() { &raw mut own } else { status };
                let make = |event| {
                    let mapped = next(queue, $($map_argument,)* count, after, event, status);
                    (*status, mapped)
                };
                enqueue(queue, blocking, event, describe, make).1
            };)*
            $($others)*
        }
    };
}

/// For the forms of OpenCL 1.0.
fn fence(function: EnqueueFunction, queue: Handle, after: &[Handle]) -> Enqueued {
    Enqueued { function, queue, after: after.to_vec(), blocking: false, payload: Payload::Nothing }
}

enqueues! {
    59 => nd_range_kernel NDRangeKernel(kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize) => 0, {
        let [offset, global, local] = [offset, global, local].map(|own| list(own, if dimensions <= 3 { dimensions } else { 0 }));
        Payload::Launch { kernel, global: global.to_vec(), local: local.to_vec(), has_offset: offset.iter().any(|&own| own > 0) }
    };
    60 => task Task(kernel: Handle) => 0, Payload::Launch { kernel, global: vec![1], local: vec![1], has_offset: false };
    61 => native_kernel NativeKernel(run: Opaque, data: Opaque, size: usize, objects: u32, memory: Opaque, places: Opaque) => 0, Payload::Nothing;

    48 => read_buffer ReadBuffer(buffer: Handle, blocks: u32, offset: usize, size: usize, host: Opaque) => blocks, transfer(size, part(buffer, offset), None);
    49 => write_buffer WriteBuffer(buffer: Handle, blocks: u32, offset: usize, size: usize, host: Opaque) => blocks, transfer(size, None, part(buffer, offset));
    50 => copy_buffer CopyBuffer(source: Handle, target: Handle, from: usize, to: usize, size: usize) => 0, transfer(size, part(source, from), part(target, to));
    102 => fill_buffer FillBuffer(buffer: Handle, pattern: Opaque, period: usize, offset: usize, size: usize) => 0, transfer(size, None, part(buffer, offset));
    86 => read_buffer_rect ReadBufferRect(buffer: Handle, blocks: u32, from: Opaque, to: Opaque, sides: Sides, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Opaque)
        => blocks, transfer(volume(sides), rectangle(buffer), None);
    87 => write_buffer_rect WriteBufferRect(buffer: Handle, blocks: u32, to: Opaque, from: Opaque, sides: Sides, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Opaque)
        => blocks, transfer(volume(sides), None, rectangle(buffer));
    88 => copy_buffer_rect CopyBufferRect(source: Handle, target: Handle, from: Opaque, to: Opaque, sides: Sides, row: usize, slice: usize, target_row: usize, target_slice: usize)
        => 0, transfer(volume(sides), rectangle(source), rectangle(target));

    51 => read_image ReadImage(image: Handle, blocks: u32, from: Opaque, sides: Sides, row: usize, slice: usize, host: Opaque) => blocks, transfer(volume(sides), rectangle(image), None);
    52 => write_image WriteImage(image: Handle, blocks: u32, to: Opaque, sides: Sides, row: usize, slice: usize, host: Opaque) => blocks, transfer(volume(sides), None, rectangle(image));
    53 => copy_image CopyImage(source: Handle, target: Handle, from: Opaque, to: Opaque, sides: Sides) => 0, transfer(volume(sides), rectangle(source), rectangle(target));
    54 => copy_image_to_buffer CopyImageToBuffer(image: Handle, buffer: Handle, from: Opaque, sides: Sides, to: usize) => 0, transfer(volume(sides), rectangle(image), part(buffer, to));
    55 => copy_buffer_to_image CopyBufferToImage(buffer: Handle, image: Handle, from: usize, to: Opaque, sides: Sides) => 0, transfer(volume(sides), part(buffer, from), rectangle(image));
    103 => fill_image FillImage(image: Handle, colour: Opaque, to: Opaque, sides: Sides) => 0, transfer(volume(sides), None, rectangle(image));

    58 => unmap UnmapMemObject(memory: Handle, mapped: Handle) => 0, Payload::Unmap { memory, mapped };
    104 => migrate MigrateMemObjects(objects: u32, memory: Opaque, flags: u64) => 0, Payload::Nothing;
    105 => marker_with_wait_list MarkerWithWaitList() => 0, Payload::Nothing;
    106 => barrier_with_wait_list BarrierWithWaitList() => 0, Payload::Nothing;

    128 => svm_free SVMFree(number: u32, pointers: Opaque, free: Opaque, data: Opaque) => 0, Payload::Nothing;
    129 => svm_copy SVMMemcpy(blocks: u32, to: Handle, from: Handle, size: usize) => blocks, transfer(size, part(from, 0), part(to, 0));
    130 => svm_fill SVMMemFill(to: Handle, pattern: Opaque, period: usize, size: usize) => 0, transfer(size, None, part(to, 0));
    131 => svm_map SVMMap(blocks: u32, flags: u64, pointer: Handle, size: usize) => blocks, mapping(flags, size, part(pointer, 0));
    132 => svm_unmap SVMUnmap(pointer: Opaque) => 0, Payload::Nothing;
    139 => svm_migrate SVMMigrateMem(number: u32, pointers: Opaque, sizes: Opaque, flags: u64) => 0, Payload::Nothing;

    72 => acquire_gl AcquireGLObjects(objects: u32, memory: Opaque) => 0, Payload::Nothing;
    73 => release_gl ReleaseGLObjects(objects: u32, memory: Opaque) => 0, Payload::Nothing;
    120 => acquire_egl AcquireEGLObjectsKHR(objects: u32, memory: Opaque) => 0, Payload::Nothing;
    121 => release_egl ReleaseEGLObjectsKHR(objects: u32, memory: Opaque) => 0, Payload::Nothing;
    maps:
    56 => map_buffer MapBuffer(buffer: Handle, blocks: u32, flags: u64, offset: usize, size: usize) => blocks, mapping(flags, size, part(buffer, offset));
    57 => map_image MapImage(image: Handle, blocks: u32, flags: u64, from: Opaque, sides: Sides, row: Opaque, slice: Opaque) => blocks, mapping(flags, volume(sides), rectangle(image));
    others:
    62 => marker(queue: Handle, event: *mut Handle) -> i32: |next| {
        // Without a place for its event the call is a faulty one, and has to stay so.
        if event.is_null() {
            return next(queue, event);
        }
        enqueue(queue, false, event, || fence(EnqueueFunction::Marker, queue, &[]), |event| (next(queue, event), Handle(0))).0
    };
    63 => wait_for_events(queue: Handle, count: u32, after: *const Handle) -> i32: |next| {
        let command = || fence(EnqueueFunction::WaitForEvents, queue, list(after, count));
        logged(|| ApiCall::Enqueue { command: command() }, || next(queue, count, after))
    };
    64 => barrier(queue: Handle) -> i32: |next| {
        logged(|| ApiCall::Enqueue { command: fence(EnqueueFunction::Barrier, queue, &[]) }, || next(queue))
    };
}
