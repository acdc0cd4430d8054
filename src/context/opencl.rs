//! OpenCL's view of events, with the numbers that OpenCL and JOCL give each value.

use cmdsim_models::QueueId;

use super::{CallError, Context};
use crate::program::command::CommandKind;
use crate::trace::{Event, Status};

/// Declares an enum that converts to and from its OpenCL number.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal, $constant:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`CL_", $constant, "`")] $variant = $code,)*
        }

        impl $name {
            /// Its OpenCL number.
            pub fn code(self) -> u32 {
                self as u32
            }

            /// The value with this OpenCL number.
            pub fn from_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|value| value.code() == code)
            }
        }
    };
}

numbered! {
    /// A timestamp of `clGetEventProfilingInfo`.
    Profiling {
        Queued = 0x1280, "PROFILING_COMMAND_QUEUED";
        Submit = 0x1281, "PROFILING_COMMAND_SUBMIT";
        Start = 0x1282, "PROFILING_COMMAND_START";
        End = 0x1283, "PROFILING_COMMAND_END";
        Complete = 0x1284, "PROFILING_COMMAND_COMPLETE";
    }
}

numbered! {
    /// What `CL_EVENT_COMMAND_TYPE` can say.
    CommandType {
        NdrangeKernel = 0x11F0, "COMMAND_NDRANGE_KERNEL";
        Task = 0x11F1, "COMMAND_TASK";
        NativeKernel = 0x11F2, "COMMAND_NATIVE_KERNEL";
        ReadBuffer = 0x11F3, "COMMAND_READ_BUFFER";
        WriteBuffer = 0x11F4, "COMMAND_WRITE_BUFFER";
        CopyBuffer = 0x11F5, "COMMAND_COPY_BUFFER";
        ReadImage = 0x11F6, "COMMAND_READ_IMAGE";
        WriteImage = 0x11F7, "COMMAND_WRITE_IMAGE";
        CopyImage = 0x11F8, "COMMAND_COPY_IMAGE";
        CopyImageToBuffer = 0x11F9, "COMMAND_COPY_IMAGE_TO_BUFFER";
        CopyBufferToImage = 0x11FA, "COMMAND_COPY_BUFFER_TO_IMAGE";
        MapBuffer = 0x11FB, "COMMAND_MAP_BUFFER";
        MapImage = 0x11FC, "COMMAND_MAP_IMAGE";
        UnmapMemObject = 0x11FD, "COMMAND_UNMAP_MEM_OBJECT";
        Marker = 0x11FE, "COMMAND_MARKER";
        AcquireGlObjects = 0x11FF, "COMMAND_ACQUIRE_GL_OBJECTS";
        ReleaseGlObjects = 0x1200, "COMMAND_RELEASE_GL_OBJECTS";
        ReadBufferRect = 0x1201, "COMMAND_READ_BUFFER_RECT";
        WriteBufferRect = 0x1202, "COMMAND_WRITE_BUFFER_RECT";
        CopyBufferRect = 0x1203, "COMMAND_COPY_BUFFER_RECT";
        User = 0x1204, "COMMAND_USER";
        Barrier = 0x1205, "COMMAND_BARRIER";
        MigrateMemObjects = 0x1206, "COMMAND_MIGRATE_MEM_OBJECTS";
        FillBuffer = 0x1207, "COMMAND_FILL_BUFFER";
        FillImage = 0x1208, "COMMAND_FILL_IMAGE";
        SvmFree = 0x1209, "COMMAND_SVM_FREE";
        SvmMemcpy = 0x120A, "COMMAND_SVM_MEMCPY";
        SvmMemfill = 0x120B, "COMMAND_SVM_MEMFILL";
        SvmMap = 0x120C, "COMMAND_SVM_MAP";
        SvmUnmap = 0x120D, "COMMAND_SVM_UNMAP";
        SvmMigrateMem = 0x120E, "COMMAND_SVM_MIGRATE_MEM";
        GlFenceSyncObject = 0x200D, "COMMAND_GL_FENCE_SYNC_OBJECT_KHR";
    }
}

impl From<CommandKind> for CommandType {
    fn from(kind: CommandKind) -> Self {
        match kind {
            CommandKind::Task => Self::Task,
            CommandKind::Write => Self::WriteBuffer,
            CommandKind::Read => Self::ReadBuffer,
            CommandKind::Copy => Self::CopyBuffer,
            CommandKind::Fill => Self::FillBuffer,
            CommandKind::Map => Self::MapBuffer,
            CommandKind::Unmap => Self::UnmapMemObject,
            CommandKind::Marker | CommandKind::GraphLaunch => Self::Marker,
            CommandKind::HostFunction => Self::NativeKernel,
            CommandKind::Barrier => Self::Barrier,
            // An exchange between GPUs runs as a kernel too.
            _ => Self::NdrangeKernel,
        }
    }
}

impl Context {
    /// A timestamp in nanoseconds on the device's clock, in whole ticks and never wrapped.
    pub fn profiling(&mut self, event: Event, stamp: Profiling) -> Result<u64, CallError> {
        let is_finished = self.status(event)? == Status::Finished;
        let plan = &self.runtime.plan;
        let record = event.command().map(|id| self.record(id));
        let record = record.filter(|record| is_finished && plan.program[record.queue].profiling);
        let time = record.and_then(|record| match stamp {
            Profiling::Queued => Some(record.queued),
            Profiling::Submit => record.flushed.get(),
            Profiling::Start => record.started.get(),
            Profiling::End | Profiling::Complete => record.finished.get(),
        });
        time.map(|time| plan.spec.counter.clock_ns(time)).ok_or(CallError::ProfilingNotAvailable)
    }

    /// What kind of command an event stands for.
    pub fn command_type(&self, event: Event) -> Result<CommandType, CallError> {
        self.check_event(event)?;
        Ok(event.command().map_or(CommandType::User, |id| self.record(id).kind.into()))
    }

    /// An event's queue; a user event has none.
    pub fn queue_of(&self, event: Event) -> Result<Option<QueueId>, CallError> {
        self.check_event(event)?;
        Ok(event.command().map(|id| self.record(id).queue))
    }
}
