//! What other APIs call our steps and fields, for suggestions only.

use crate::scenario::syntax::{Key, Kind};

const FIELDS: &[(Key, &[&str])] = &[
    (Key::Time, &["duration", "length", "runtime", "cost", "wcet"]),
    (Key::Queue, &["stream"]),
    (Key::Queues, &["streams"]),
    (
        Key::After,
        &["depends_on", "depends", "deps", "dependencies", "wait", "wait_for", "wait_list"],
    ),
    (Key::Groups, &["blocks", "grid", "grid_size", "work_groups"]),
    (Key::GroupSize, &["threads", "block", "block_size", "local_size"]),
    (Key::LocalMemory, &["shared", "shared_memory", "smem"]),
    (Key::Size, &["bytes"]),
    (Key::Times, &["count", "n", "iterations"]),
    (Key::Every, &["period", "interval"]),
    (Key::Steps, &["body", "do", "commands"]),
    (Key::Host, &["steps", "commands", "program"]),
    (Key::Timeslice, &["slice", "time_slice", "quantum"]),
    (Key::Units, &["sms", "cus", "mask"]),
    (Key::Gpus, &["ranks", "devices", "world_size", "members"]),
    (Key::Gpu, &["rank", "device"]),
    (Key::Communicator, &["group", "comm"]),
    (Key::Communicators, &["groups", "comms"]),
    (Key::To, &["dst", "dest", "destination", "peer"]),
    (Key::From, &["src", "source", "peer"]),
    (Key::Contexts, &["processes"]),
    (Key::Background, &["forever", "endless"]),
    (Key::Params, &["parameters", "vars"]),
    (Key::Events, &["after", "for", "on", "name"]),
];

const STEPS: &[(&str, &[&str])] = &[
    ("Write (to the device), Read (to the host) or Copy", &["Memcpy", "MemcpyAsync", "Transfer"]),
    ("Write", &["Upload", "HtoD", "H2D"]),
    ("Read", &["Download", "DtoH", "D2H"]),
    ("Receive", &["Recv"]),
    ("Send, with a Receive on the other GPU", &["SendRecv"]),
    ("Copy, with `to`", &["PeerCopy", "MemcpyPeer"]),
    ("Fill", &["Memset"]),
    ("Kernel", &["Launch", "Compute", "Dispatch"]),
    (
        "Finish, or Wait for some events",
        &["Sync", "Synchronize", "DeviceSynchronize", "StreamSynchronize"],
    ),
    ("HostFunction", &["HostFunc", "LaunchHostFunc", "NativeKernel"]),
    ("GraphLaunch", &["CudaGraph", "LaunchGraph", "CommandBuffer"]),
    ("Marker", &["Event", "Record", "EventRecord"]),
    ("Repeat", &["Loop", "For", "Periodic"]),
    ("Work", &["Sleep", "Delay", "Cpu", "Host"]),
];

fn is_among(word: &str, synonyms: &[&str]) -> bool {
    synonyms.iter().any(|synonym| synonym.eq_ignore_ascii_case(word))
}

pub(super) fn field(kind: Kind, word: &str) -> Option<&'static str> {
    FIELDS
        .iter()
        .find(|(key, synonyms)| kind.takes(*key) && is_among(word, synonyms))
        .map(|(key, _)| key.into())
}

pub(super) fn step(word: &str) -> Option<&'static str> {
    STEPS.iter().find(|(_, synonyms)| is_among(word, synonyms)).map(|(meant, _)| *meant)
}
