//! A scenario as written: records of named fields, each with its place in the file.
//!
//! Every kind of record has this one shape. That keeps a step as small as the fields it uses, and
//! lets unknown names and wrong types be reported together instead of ending the parse.

use std::fmt;

use compact_str::CompactString;
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::input::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
pub(crate) enum Kind {
    Kernel,
    Task,
    Write,
    Read,
    Copy,
    Fill,
    Map,
    Unmap,
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast,
    Send,
    Receive,
    HostFunction,
    Marker,
    Barrier,
    GraphLaunch,
    Work,
    UserEvent,
    Signal,
    Flush,
    Finish,
    Wait,
    Poll,
    Callback,
    Timer,
    Repeat,
    Graph,
    Range,
    // Not steps.
    Scenario,
    Queue,
    Context,
    Partition,
    Communicator,
    Thread,
    Fault,
    TaskKernel,
    Load,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Key {
    Name,
    Queue,
    Time,
    After,
    Label,
    Share,
    Size,
    Groups,
    GroupSize,
    GroupTime,
    LocalMemory,
    Registers,
    Load,
    Compute,
    Memory,
    From,
    EstimatedFrom,
    Recorded,
    RecordedQueue,
    Priority,
    Reads,
    Writes,
    Operators,
    Kernels,
    Blocking,
    Pageable,
    CallTime,
    Latency,
    Gap,
    NotBefore,
    Correlation,
    Bytes,
    Communication,
    Kind,
    Caveats,
    Unchecked,
    Event,
    Events,
    Error,
    Timeout,
    Every,
    On,
    Steps,
    Category,
    Times,
    Index,
    Offset,
    Deadline,
    Commands,
    Version,
    Device,
    RecordedOn,
    RecordedDevice,
    Seed,
    Flush,
    Params,
    Faults,
    Queues,
    Host,
    Threads,
    Order,
    Profiling,
    Count,
    Legacy,
    NonBlocking,
    Command,
    Hang,
    Contexts,
    Context,
    Timeslice,
    Partitions,
    Partition,
    Units,
    Preemption,
    Until,
    Background,
    Jitter,
    Draws,
    Gpus,
    Gpu,
    Communicators,
    Communicator,
    Stride,
    To,
    #[strum(serialize = "?")]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    /// In quotes.
    Text(CompactString),
    /// A number, `true`, or a word such as `High`.
    Bare(CompactString),
    List(Box<[Node]>),
    Records(Box<[RonStruct]>),
    Params(Box<[(String, Node)]>),
    /// `None`, which is as good as leaving the field out.
    Absent,
    /// Anything that no field takes.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub key: Key,
    pub place: Place,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RonStruct {
    pub kind: Kind,
    pub place: Place,
    pub fields: Vec<Field>,
    /// A bit for each key of its kind that has a value, since most look-ups are for one that has none.
    present: u128,
}

impl Kind {
    pub fn steps() -> &'static [Self] {
        &Self::VARIANTS[..Self::Scenario as usize]
    }

    pub fn is_command(self) -> bool {
        self as u8 <= Self::GraphLaunch as u8
    }

    pub fn can_fail(self) -> bool {
        self as u8 <= Self::HostFunction as u8
    }

    pub fn takes(self, key: Key) -> bool {
        /// A bit for each key, for each kind.
        const MASKS: [u128; Kind::VARIANTS.len()] = {
            let (mut masks, mut kind) = ([0; Kind::VARIANTS.len()], 0);
            while kind < masks.len() {
                let ([own, shared], mut position) = (Kind::VARIANTS[kind].keys(), 0);
                while position < own.len() + shared.len() {
                    let key = if position < own.len() {
                        own[position]
                    } else {
                        shared[position - own.len()]
                    };
                    masks[kind] |= 1 << key as u8;
                    position += 1;
                }
                kind += 1;
            }
            masks
        };
        MASKS[self as usize] >> key as u8 & 1 == 1
    }

    /// The fields that it takes, in two parts.
    pub const fn keys(self) -> [&'static [Key]; 2] {
        use Key::*;
        const COMMAND: &[Key] = &[
            Name,
            Queue,
            After,
            Label,
            Priority,
            Reads,
            Writes,
            Operators,
            CallTime,
            Latency,
            Gap,
            NotBefore,
            Correlation,
            Communication,
            RecordedQueue,
        ];
        const KERNEL: &[Key] =
            &[Time, Share, Groups, GroupSize, GroupTime, LocalMemory, Registers, Load];
        let own: &[Key] = match self {
            Self::Kernel => {
                return [
                    &[
                        Time,
                        Share,
                        Groups,
                        GroupSize,
                        GroupTime,
                        LocalMemory,
                        Registers,
                        Load,
                        Blocking,
                        Recorded,
                        Until,
                    ],
                    COMMAND,
                ];
            }
            Self::TaskKernel => return [KERNEL, &[Name, Label, Reads, Writes]],
            Self::Task => return [&[Kernels], COMMAND],
            Self::AllReduce
            | Self::AllGather
            | Self::ReduceScatter
            | Self::AllToAll
            | Self::Broadcast => {
                return [&[Size, Time, Share, Communicator], COMMAND];
            }
            Self::Send => return [&[To, Size, Time, Share, Communicator], COMMAND],
            Self::Receive => return [&[From, Size, Time, Share, Communicator], COMMAND],
            Self::Copy => return [&[Size, Time, Blocking, Pageable, Share, Bytes, To], COMMAND],
            Self::Write | Self::Read | Self::Fill | Self::Map | Self::Unmap => {
                return [&[Size, Time, Blocking, Pageable, Share, Bytes], COMMAND];
            }
            Self::HostFunction => return [&[Time], COMMAND],
            Self::Marker | Self::Barrier => COMMAND,
            Self::GraphLaunch => &[Name, Queue, After, Label, Commands],
            Self::Load => &[Compute, Memory, EstimatedFrom],
            Self::Work => &[Time, Label],
            Self::UserEvent => &[Name, Label],
            Self::Signal => &[Event, Error],
            Self::Flush => &[Queue, CallTime, Label],
            Self::Finish => &[Queue, CallTime, Latency, Label],
            Self::Wait => &[Events, Timeout, CallTime, Latency, Label],
            Self::Poll => &[Event, Every, Label],
            Self::Callback => &[Event, On, Steps],
            Self::Timer => &[Category, Label, Queue],
            Self::Repeat => {
                &[Times, Steps, Name, Index, Every, Offset, Deadline, Jitter, Background]
            }
            Self::Graph => &[Commands],
            Self::Range => &[Name, Key::Kind, Steps],
            Self::Scenario => &[
                Name,
                Device,
                Queues,
                Host,
                Threads,
                Params,
                Faults,
                Flush,
                Seed,
                Version,
                RecordedOn,
                RecordedDevice,
                Caveats,
                Unchecked,
                Contexts,
                Partitions,
                Draws,
                Gpus,
                Communicators,
            ],
            Self::Queue => &[
                Name,
                Order,
                Priority,
                Profiling,
                Count,
                Legacy,
                NonBlocking,
                Context,
                Partition,
                Preemption,
                Gpu,
            ],
            Self::Context => &[Name, Priority, Timeslice, Count],
            Self::Partition => &[Name, Units, Memory, Count],
            Self::Communicator => &[Name, Gpus, Stride, Count],
            Self::Thread => &[Name, Steps, Count, Index, Gpu],
            Self::Fault => &[Command, Hang, Error],
            Self::Unknown => &[],
        };
        [own, &[]]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queue => "a queue",
            Self::Context => "a context",
            Self::Partition => "a partition",
            Self::Communicator => "a communicator",
            Self::Thread => "a thread",
            Self::Fault => "a fault",
            Self::Load => "a load",
            Self::TaskKernel => "a task's kernel",
            _ => self.into(),
        })
    }
}

impl RonStruct {
    pub fn at(kind: Kind, place: Place) -> Self {
        Self { kind, place, fields: Vec::new(), present: 0 }
    }

    pub fn push(&mut self, field: Field) {
        self.present |= u128::from(self.kind.takes(field.key)) << field.key as u8;
        self.fields.push(field);
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&Field> {
        if self.present >> key as u8 & 1 == 0 {
            return None;
        }
        self.fields.iter().find(|field| field.key == key && !matches!(field.node, Node::Absent))
    }

    /// The records in a field; none if it is left out.
    pub fn records(&self, key: Key) -> &[Self] {
        match self.get(key) {
            Some(Field { node: Node::Records(records), .. }) => records,
            _ => &[],
        }
    }
}

impl Field {
    /// The items of a list. One item will do for a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.node {
            Node::List(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}
