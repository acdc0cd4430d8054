//! What the layer writes: a file for each process, with a [`Header`] and then its [entries](Entry) in order.
//!
//! The same build of cmdsim writes and reads it, so it has no version.
#![allow(missing_docs, reason = "most names are OpenCL's")]

use std::sync::atomic::AtomicU64;

use crate::wire::{Wire, wire};

/// The environment variable that names the folder for the logs, which are called `PID.N.log`.
pub const FOLDER: &str = "CMDSIM_RECORD_FOLDER";
/// The one with the number of commands after which a log ends.
pub const MOST_COMMANDS: &str = "CMDSIM_RECORD_COMMANDS";
/// The one that, if set, has programs built with `-cl-kernel-arg-info`.
pub const ARGUMENT_INFO: &str = "CMDSIM_RECORD_ARG_INFO";
/// The file that the layer leaves in the folder as soon as it is loaded.
pub const LOADED: &str = "loaded";

/// It is updated in place, so that it is right however the process ends.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Header {
    /// Of the entries that are whole, in bytes.
    pub length: AtomicU64,
    /// When the process was last known to live.
    pub alive_ns: AtomicU64,
    /// 0, or why the log ends before the process does.
    pub stop: AtomicU64,
    /// 1 if a child that was forked, and ran no other program, went on using OpenCL.
    pub has_forked_user: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Limit = 1,
    DiskFull,
    /// The layer panicked.
    Fault,
}

/// A log as read back.
#[derive(Debug)]
pub struct Log<'b> {
    pub alive: HostTime,
    pub stop: Option<Stop>,
    pub has_forked_user: bool,
    entries: &'b [u8],
}

impl<'b> Log<'b> {
    /// `None` if it has no whole header.
    pub fn read(bytes: &'b [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_at_checked(size_of::<Header>())?;
        let word =
            |offset: usize| u64::from_ne_bytes(header.as_chunks().0[offset / size_of::<u64>()]);
        let stops = [Stop::Limit, Stop::DiskFull, Stop::Fault];
        Some(Self {
            alive: HostTime(word(std::mem::offset_of!(Header, alive_ns))),
            stop: stops
                .into_iter()
                .find(|&stop| stop as u64 == word(std::mem::offset_of!(Header, stop))),
            has_forked_user: word(std::mem::offset_of!(Header, has_forked_user)) != 0,
            entries: &rest[..rest.len().min(word(std::mem::offset_of!(Header, length)) as usize)],
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<'b> {
        let mut rest = self.entries;
        std::iter::from_fn(move || Entry::take(&mut rest))
    }
}

wire! {
    /// An OpenCL object, or an address. Once an object is gone, another may get its handle.
    struct Handle(usize);

    /// The position of an entry in its log.
    struct Serial(u64);

    /// Nanoseconds since the log began.
    struct HostTime(u64);

    enum Entry {
        Process { name: String },
        Queue { handle: Handle, queue: QueueFacts },
        Memory { handle: Handle, memory: MemoryFacts },
        Kernel { handle: Handle, name: String, arguments: Vec<Qualifier> },
        Clone { handle: Handle, of: Handle },
        /// One of a pointer's size, which may be a memory object.
        Argument { kernel: Handle, index: u32, value: Handle },
        /// The program has looked up a function that enqueues, whose calls pass the layer by.
        Extension { name: String },
        Call { caller: Caller, at: HostTime, call: ApiCall },
        /// `event` is the one that the call made, and `mapped` the address that it gave.
        Return { call: Serial, at: HostTime, status: i32, event: Handle, mapped: Handle },
        /// A command was seen at a new stage. Once it is complete it has stamps, if the driver gives them.
        Progress { call: Serial, at: HostTime, status: i32, stamps: Option<Stamps> },
        /// The first of some reads of a status that found the event unfinished.
        PollBegins { caller: Caller, at: HostTime, event: Handle },
        /// A read that found it ended, after so many that did not.
        PollEnds { caller: Caller, at: HostTime, event: Handle, failed_polls: u64 },
        CallbackBegins { registration: Serial, at: HostTime },
        CallbackEnds { registration: Serial, at: HostTime },
    }

    #[derive(Copy, Hash)]
    enum Caller {
        Thread { number: u32 },
        Callback { registration: Serial },
    }

    enum ApiCall {
        Enqueue { command: Enqueued },
        Flush { queue: Handle },
        /// It flushes too.
        ReleaseQueue { queue: Handle },
        Finish { queue: Handle },
        Wait { events: Vec<Handle> },
        CreateUserEvent,
        SetUserEvent { event: Handle, status: i32 },
        SetCallback { event: Handle, status: i32 },
        Build,
    }

    struct Enqueued {
        function: EnqueueFunction,
        queue: Handle,
        after: Vec<Handle>,
        blocking: bool,
        payload: Payload,
    }

    /// Each is named as it is after `clEnqueue`.
    #[derive(Copy)]
    enum EnqueueFunction {
        NDRangeKernel, Task, NativeKernel,
        ReadBuffer, ReadBufferRect, ReadImage,
        WriteBuffer, WriteBufferRect, WriteImage,
        CopyBuffer, CopyBufferRect, CopyImage, CopyImageToBuffer, CopyBufferToImage,
        FillBuffer, FillImage,
        MapBuffer, MapImage, UnmapMemObject, MigrateMemObjects,
        SVMMemcpy, SVMMemFill, SVMMap, SVMUnmap, SVMMigrateMem, SVMFree,
        AcquireGLObjects, ReleaseGLObjects, AcquireEGLObjectsKHR, ReleaseEGLObjectsKHR,
        Marker, MarkerWithWaitList, Barrier, BarrierWithWaitList, WaitForEvents,
    }

    enum Payload {
        Nothing,
        /// `local` is empty if it is left to the driver.
        Launch { kernel: Handle, global: Vec<usize>, local: Vec<usize>, has_offset: bool },
        /// Of so many bytes, or pixels if an image takes part.
        Transfer { size: usize, source: Option<Region>, target: Option<Region> },
        Unmap { memory: Handle, mapped: Handle },
    }

    #[derive(Copy)]
    struct Region {
        memory: Handle,
        /// `None` for a rectangle or a box.
        offset: Option<usize>,
    }

    /// On the device's clock, in nanoseconds.
    #[derive(Copy)]
    struct Stamps {
        queued: u64,
        submitted: u64,
        started: u64,
        ended: u64,
    }

    struct QueueFacts {
        device: Handle,
        device_name: String,
        is_cpu: bool,
        units: u32,
        largest_group: usize,
        out_of_order: bool,
        /// Whether the program itself asked for it.
        profiling: bool,
        /// -1, 0 or 1.
        priority: i32,
    }

    #[derive(Copy)]
    struct MemoryFacts {
        size: usize,
        /// For an image, the bytes of a pixel.
        pixel: Option<usize>,
        /// For a sub-buffer.
        within: Option<Region>,
        /// What its flags let a kernel do.
        flags: Qualifier,
    }

    /// What a kernel may do with an argument.
    #[derive(Copy)]
    enum Qualifier {
        Unknown,
        NoMemory,
        Reads,
        Writes,
    }
}
