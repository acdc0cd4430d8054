//! What a command is, once every value of its step has been worked out.

use std::sync::Arc;

use cmdsim_models::{
    Amount, Demand, Direction, EngineId, Grid, Kernel, Load, QueueId, Routes, Share, Transfer, Work,
};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::StepId;
use super::exchange::Exchange;

/// As in CM.
pub(crate) const TASK_KERNEL_LIMIT: usize = 16;

/// What a command does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr,
)]
#[non_exhaustive]
pub enum CommandKind {
    /// One kernel.
    Kernel,
    /// Several concurrent kernels under one event, as in CM.
    Task,
    /// A transfer from host to device.
    Write,
    /// A transfer from device to host.
    Read,
    /// A copy within the device.
    Copy,
    /// A fill within the device.
    Fill,
    /// Mapping a buffer for the host, which costs as a `Read`.
    Map,
    /// Giving a mapped buffer back, which costs as a `Write`.
    Unmap,
    /// An event that ends when its prerequisites have.
    Marker,
    /// A marker that also holds back the later commands of its queue.
    Barrier,
    /// The event of a graph, which ends when all its commands have.
    GraphLaunch,
    /// A function that the driver's thread runs in queue order.
    HostFunction,
    /// A collective after which each member has the sum of all.
    AllReduce,
    /// A collective after which each member has the parts of all.
    AllGather,
    /// A collective after which each member has its part of the sum.
    ReduceScatter,
    /// A collective in which each member sends a part to each other.
    AllToAll,
    /// A collective in which one member sends to all.
    Broadcast,
    /// A kernel that sends to another GPU's `Receive`.
    Send,
    /// A kernel that receives from another GPU's `Send`.
    Receive,
}

impl CommandKind {
    /// In any case. The list is written out, since a derived one would make strum's traits part of the public API.
    pub(crate) fn named(name: &str) -> Option<Self> {
        use CommandKind::*;
        let on_one_gpu = [
            Kernel,
            Task,
            Write,
            Read,
            Copy,
            Fill,
            Map,
            Unmap,
            Marker,
            Barrier,
            GraphLaunch,
            HostFunction,
        ];
        let exchanges = [AllReduce, AllGather, ReduceScatter, AllToAll, Broadcast, Send, Receive];
        on_one_gpu
            .into_iter()
            .chain(exchanges)
            .find(|&kind| <&str>::from(kind).eq_ignore_ascii_case(name))
    }

    pub(crate) fn direction(self) -> Option<Direction> {
        match self {
            Self::Write | Self::Unmap => Some(Direction::Write),
            Self::Read | Self::Map => Some(Direction::Read),
            Self::Copy | Self::Fill => Some(Direction::Local),
            _ => None,
        }
    }

    /// Whether it crosses the link to the host.
    pub(crate) fn crosses_link(self) -> bool {
        matches!(self.direction(), Some(Direction::Write | Direction::Read))
    }

    /// Whether it runs on the compute units.
    pub(crate) fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel | Self::Task | Self::Send | Self::Receive)
            || self.is_collective()
    }

    /// Whether it only orders other commands, and occupies no engine.
    pub(crate) fn is_marker(self) -> bool {
        matches!(self, Self::Marker | Self::Barrier | Self::GraphLaunch)
    }

    /// Whether it keeps the GPU busy.
    pub(crate) fn is_device_work(self) -> bool {
        !self.is_marker() && self != Self::HostFunction
    }

    /// `None` for a marker.
    pub(crate) fn engine(self, routes: &Routes) -> Option<EngineId> {
        match self {
            Self::HostFunction => Some(routes.driver_thread),
            kind => (!kind.is_marker()).then(|| routes.engine(kind.direction())),
        }
    }
}

/// What one enqueue asks for. A step whose values never change has one for all its passes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor {
    /// Picoseconds, or bytes if `is_sized`. As an [`Amount`] it would take twice the room.
    amount: u64,
    is_sized: bool,
    pub kind: CommandKind,
    pub step: StepId,
    pub queue: QueueId,
    pub attributes: AttributesId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DescriptorId(pub u32);

impl Descriptor {
    pub fn new(
        step: StepId,
        kind: CommandKind,
        queue: QueueId,
        amount: Amount,
        attributes: AttributesId,
    ) -> Self {
        Self { amount: 0, is_sized: false, kind, step, queue, attributes }.with_amount(amount)
    }

    /// A transfer's size, or else the time of a transfer, a kernel or each of its groups.
    #[inline]
    pub fn amount(&self) -> Amount {
        if self.is_sized {
            Amount::Bytes(self.amount)
        } else {
            Amount::Time(Duration::from_ps(self.amount))
        }
    }

    pub fn with_amount(self, amount: Amount) -> Self {
        match amount {
            Amount::Time(time) => Self { amount: time.as_ps(), is_sized: false, ..self },
            Amount::Bytes(bytes) => Self { amount: bytes, is_sized: true, ..self },
        }
    }

    /// For a recorded copy from pageable memory: how much of its call the driver spends feeding the copy.
    pub fn staging(&self, attributes: &Attributes) -> Option<Duration> {
        let (Amount::Time(time), Replay { call_time, latency, .. }) =
            (self.amount(), attributes.replay())
        else {
            return None;
        };
        let during = time.min(call_time? - latency?);
        (self.kind.crosses_link() && during > Replay::LONGEST_USUAL_DELAY && during.times(2) > time)
            .then_some(during)
    }

    /// What an exchange that takes so long is to its own GPU.
    #[inline(never)]
    pub fn exchange_work(&self, share: Share, time: Duration) -> Work<'static> {
        match self.kind.direction() {
            Some(direction) => Work::Transfer(Transfer {
                direction,
                amount: Amount::Time(time),
                scale: 1.0,
                exclusive: true,
                pageable: false,
            }),
            None => Work::Kernel(Kernel { time, demand: Demand::Share(share), load: Load::NONE }),
        }
    }

    /// What the device has to do for it. For an exchange, only the plan knows how long that takes.
    #[inline(always)]
    pub fn work<'a>(&self, attributes: &'a Attributes) -> Work<'a> {
        match attributes.body {
            Body::Marker => Work::Marker,
            Body::HostFunction => Work::HostFunction(Duration::from_ps(self.amount)),
            Body::Kernel(demand, load) => {
                Work::Kernel(Kernel { time: Duration::from_ps(self.amount), demand, load })
            }
            Body::Task(ref kernels, _) => Work::Task(kernels),
            Body::Exchange(Exchange { share, .. }) => self.exchange_work(share, Duration::ZERO),
            Body::Transfer { direction, exclusive, pageable, scale } => Work::Transfer(Transfer {
                pageable,
                direction,
                amount: self.amount(),
                scale: scale.get(),
                exclusive,
            }),
        }
    }
}

/// All of a command but its queue, amount and wait list. Commands mostly share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attributes {
    pub kind: CommandKind,
    pub body: Body,
    pub priority: Option<i32>,
    pub blocking: bool,
    /// Whether it exchanges data with other devices.
    pub communication: bool,
    pub fault: Option<Injected>,
    pub graph: Option<GraphRole>,
    pub replay: Option<Arc<Replay>>,
}

/// A command's part in the graph that it is launched with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum GraphRole {
    /// Its call is the launch.
    First,
    /// Like the first, it waits for no other command of the graph.
    Root,
    /// It costs the host nothing.
    Inner,
    /// A marker before the first, for which all roots wait. It costs nothing either.
    Fork,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Body {
    Marker,
    HostFunction,
    Kernel(Demand, Load),
    /// The kernels, and their names.
    Task(Arc<[Kernel]>, Arc<[String]>),
    Exchange(Exchange),
    Transfer {
        direction: Direction,
        /// Whether it needs a copy engine.
        exclusive: bool,
        /// Only with a size.
        pageable: bool,
        /// On the time that its bytes take.
        scale: Factor,
    },
}

impl Body {
    pub fn transfer(direction: Direction, exclusive: bool) -> Self {
        Self::Transfer { direction, exclusive, pageable: false, scale: Factor::ONE }
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self, Self::Transfer { pageable: true, .. })
    }

    pub fn pin(&mut self) {
        if let Self::Transfer { pageable, .. } = self {
            *pageable = false;
        }
    }
}

/// A floating-point factor that can be compared and hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factor(u64);

impl Factor {
    pub const ONE: Self = Self(1f64.to_bits());

    pub fn new(factor: f64) -> Self {
        Self(factor.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// A fault that the scenario asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Injected {
    Hang,
    Error(i32),
}

/// Figures that replace the device's for one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Replay {
    pub call_time: Option<Duration>,
    pub latency: Option<Duration>,
    pub gap: Option<Duration>,
    /// A negative gap: how long before its predecessor's end the command may start.
    pub overlap: Option<Duration>,
    pub not_before: Option<Time>,
    /// The profiler's id of its launch.
    pub correlation: Option<u64>,
    /// What a transfer with a recorded time moved.
    pub bytes: Option<u64>,
    pub kernel: Option<RecordedKernel>,
}

/// What a kernel took of its GPU. Its recorded time holds the effects, so a plain replay does not use this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RecordedKernel {
    pub grid: Option<Grid>,
    pub load: Load,
    pub source: Option<LoadSource>,
    /// Whether no other stream's kernel ran meanwhile, so that its time is what it takes alone.
    pub ran_alone: bool,
}

/// What a load was estimated from.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub(crate) enum LoadSource {
    /// Of its operator's inputs.
    Shapes,
    /// The sort of kernel that its name tells.
    Kind,
}

impl Replay {
    /// A recorded delay beyond this is a wait for something that the profiler did not see.
    pub const LONGEST_USUAL_DELAY: Duration = Duration::from_us(100);
}

impl Attributes {
    pub fn new(kind: CommandKind, body: Body) -> Self {
        Self {
            kind,
            body,
            priority: None,
            blocking: false,
            communication: false,
            fault: None,
            graph: None,
            replay: None,
        }
    }

    /// Whether its call may wait for the device.
    pub fn may_block(&self) -> bool {
        self.blocking || self.body.is_pageable()
    }

    pub fn replay(&self) -> Replay {
        self.replay.as_deref().copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AttributesId(u32);

impl AttributesId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Each distinct [`Attributes`], once.
#[derive(Clone, Debug, Default)]
pub(crate) struct AttributeTable {
    all: Vec<Attributes>,
    ids: HashMap<Attributes, AttributesId>,
}

impl AttributeTable {
    pub fn intern(&mut self, attributes: Attributes) -> AttributesId {
        let next = AttributesId(self.all.len() as u32);
        // Replayed commands all differ, so looking for a twin would be wasted.
        if attributes.replay.is_none() {
            if let Some(&known) = self.ids.get(&attributes) {
                return known;
            }
            self.ids.insert(attributes.clone(), next);
        }
        self.all.push(attributes);
        next
    }

    pub fn all(&self) -> &[Attributes] {
        &self.all
    }
}

impl std::ops::Index<AttributesId> for AttributeTable {
    type Output = Attributes;

    #[inline]
    fn index(&self, id: AttributesId) -> &Attributes {
        &self.all[id.index()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Write,
}
