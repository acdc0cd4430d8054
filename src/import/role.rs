//! What a name suggests. Whether a call really waited is for its timing to say.

use crate::program::command::CommandKind;

/// What a call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    DeviceSync,
    StreamSync,
    EventSync,
    Query,
    Record,
    StreamWait,
    /// Freeing memory, which may synchronise.
    Free,
    HostFunction,
    /// Launches in between make a graph, and run nothing.
    BeginCapture,
    EndCapture,
    Launch,
    Copy,
    Fill,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Self {
        const ROLES: [(&[&str], Role); 14] = [
            (&["DeviceSynchronize", "CtxSynchronize", "ThreadSynchronize"], Role::DeviceSync),
            (
                &["StreamSynchronize", "QueueFinish", "ListHostSynchronize", "QueueSynchronize"],
                Role::StreamSync,
            ),
            (
                &["EventSynchronize", "EventHostSynchronize", "urEventWait", "piEventsWait"],
                Role::EventSync,
            ),
            (&["EventQuery", "StreamQuery"], Role::Query),
            (&["EventRecord"], Role::Record),
            (&["StreamWaitEvent"], Role::StreamWait),
            // It takes its place in a stream.
            (&["FreeAsync"], Role::Other),
            (&["Free"], Role::Free),
            (&["LaunchHostFunc", "StreamAddCallback"], Role::HostFunction),
            (&["BeginCapture"], Role::BeginCapture),
            (&["EndCapture"], Role::EndCapture),
            (&["LaunchKernel", "KernelLaunch", "LaunchCooperative", "GraphLaunch"], Role::Launch),
            (&["Memcpy", "MemoryCopy"], Role::Copy),
            (&["Memset", "USMFill", "MemoryFill"], Role::Fill),
        ];
        let found = ROLES.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part)));
        found.map_or(Self::Other, |&(_, role)| role)
    }

    /// Of the call that launches such a command.
    pub fn launching(kind: CommandKind) -> Self {
        match kind {
            CommandKind::Kernel => Self::Launch,
            CommandKind::Fill => Self::Fill,
            _ => Self::Copy,
        }
    }

    pub fn is_sync(self) -> bool {
        matches!(self, Self::DeviceSync | Self::StreamSync | Self::EventSync)
    }
}

/// Whether a command exchanges data with other devices: NCCL, RCCL, oneCCL and the kernels that inference
/// servers use in their place.
pub(super) fn is_communication(name: &str) -> bool {
    const PARTS: [&str; 12] = [
        "nccl",
        "rccl",
        "oneccl",
        "msccl",
        "nvshmem",
        "deep_ep",
        "cross_device_reduce",
        "allreduce",
        "all_reduce_kernel",
        "multimem_all_",
        "all_gather_kernel",
        "memcpy ptop",
    ];
    // Template arguments may name anything.
    let name = name.split('<').next().unwrap_or_default().to_ascii_lowercase();
    PARTS.iter().any(|part| name.contains(part))
}

/// Which collective a kernel's name, or PyTorch's name of an operation, stands for. NCCL runs an all-to-all
/// as sends and receives.
pub(super) fn collective_kind(name: &str) -> Option<CommandKind> {
    const KINDS: [(&str, CommandKind); 7] = [
        ("allreduce", CommandKind::AllReduce),
        ("allgather", CommandKind::AllGather),
        ("reducescatter", CommandKind::ReduceScatter),
        ("alltoall", CommandKind::AllToAll),
        ("sendrecv", CommandKind::AllToAll),
        ("broadcast", CommandKind::Broadcast),
        ("reduce", CommandKind::AllReduce),
    ];
    let name = name.split(['<', '(']).next()?.to_ascii_lowercase().replace('_', "");
    KINDS.iter().find(|(part, _)| name.contains(part)).map(|&(_, kind)| kind)
}
