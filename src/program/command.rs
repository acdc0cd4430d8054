//! What a command is: as a step of a program, and as enqueued in one pass.

use std::ops::Range;
use std::sync::Arc;

use cmdsim_models::{Demand, Direction, Grid, Kernel, QueueId, Share};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::value::{Bytes, Count, Pass, Priority, Span, Value};
use crate::input::Fault;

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
}

impl CommandKind {
    /// In any case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        use CommandKind::{Barrier, Copy, Fill, Kernel, Map, Marker, Read, Task, Unmap, Write};
        let kinds = [Kernel, Task, Write, Read, Copy, Fill, Map, Unmap, Marker, Barrier];
        kinds.into_iter().find(|&kind| <&str>::from(kind).eq_ignore_ascii_case(name))
    }

    pub(crate) fn direction(self) -> Option<Direction> {
        match self {
            Self::Write | Self::Unmap => Some(Direction::Write),
            Self::Read | Self::Map => Some(Direction::Read),
            Self::Copy | Self::Fill => Some(Direction::Local),
            Self::Kernel | Self::Task | Self::Marker | Self::Barrier => None,
        }
    }

    /// Whether it crosses the link to the host.
    pub(crate) fn crosses_link(self) -> bool {
        matches!(self.direction(), Some(Direction::Write | Direction::Read))
    }

    /// Whether it only orders other commands, and occupies no engine.
    pub(crate) fn is_marker(self) -> bool {
        matches!(self, Self::Marker | Self::Barrier)
    }
}

/// All of a command but its queue, length and wait list. Commands mostly share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Detail {
    pub body: Body,
    pub priority: Option<i32>,
    pub blocking: bool,
    pub replay: Option<Box<Replay>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Body {
    #[default]
    Marker,
    Kernel(Demand),
    /// The kernels, and their names.
    Task(Arc<[Kernel]>, Arc<[String]>),
    Transfer {
        in_bytes: bool,
        exclusive: bool,
    },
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
}

impl Replay {
    /// A recorded delay beyond this is a wait for something that the profiler did not see.
    pub const LONGEST_USUAL_DELAY: Duration = Duration::from_us(100);
}

impl Detail {
    pub fn replay(&self) -> Replay {
        self.replay.as_deref().copied().unwrap_or_default()
    }

    /// The kernels of a command of this length.
    pub fn kernels(&self, length: Length) -> impl Iterator<Item = Kernel> + '_ {
        let (one, many) = match &self.body {
            Body::Kernel(demand) => {
                (Some(Kernel { time: length.time(), demand: *demand }), &[][..])
            }
            Body::Task(kernels, _) => (None, &kernels[..]),
            Body::Marker | Body::Transfer { .. } => (None, &[][..]),
        };
        one.into_iter().chain(many.iter().copied())
    }
}

/// Picoseconds or bytes, as the command's [`Body`] says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Length(pub u64);

impl Length {
    pub fn time(self) -> Duration {
        Duration::from_ps(self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DetailId(u32);

/// Each distinct [`Detail`], once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    all: Vec<Detail>,
    ids: HashMap<Detail, DetailId>,
}

impl Details {
    pub fn intern(&mut self, detail: Detail) -> DetailId {
        let next = DetailId(self.all.len() as u32);
        // Replayed commands all differ, so looking for a twin would be wasted.
        if detail.replay.is_none() {
            if let Some(&known) = self.ids.get(&detail) {
                return known;
            }
            self.ids.insert(detail.clone(), next);
        }
        self.all.push(detail);
        next
    }
}

impl std::ops::Index<DetailId> for Details {
    type Output = Detail;
    fn index(&self, id: DetailId) -> &Detail {
        &self.all[id.0 as usize]
    }
}

/// A step that enqueues a command.
#[derive(Clone, Debug)]
pub(crate) struct CommandStep {
    pub kind: CommandKind,
    pub queue: Value<QueueId>,
    pub length: LengthPlan,
    /// Its wait list, within the program's references.
    pub after: Range<u32>,
    pub detail: DetailId,
    pub extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug)]
pub(crate) enum LengthPlan {
    Time(Span),
    Size(Value<Bytes>),
}

/// What few commands have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    /// Replaces the step's detail, where that changes from pass to pass.
    pub detail: Option<DetailPlan>,
    pub buffers: Vec<BufferPlan>,
    /// The operators that a profiler saw around it, outermost first.
    pub operators: Vec<String>,
    /// A what-if's factor on its length.
    pub scale: Option<f64>,
    /// Whether a what-if moves it to its queue's side queue.
    pub aside: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct BufferPlan {
    pub name: Value<String>,
    pub access: Access,
    /// The kernel of a task that it is bound to, if not all of them.
    pub kernel: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub(crate) struct DetailPlan {
    pub body: BodyPlan,
    pub priority: Option<Value<Priority>>,
    pub blocking: bool,
    pub replay: Option<Box<ReplayPlan>>,
}

#[derive(Clone, Debug)]
pub(crate) enum BodyPlan {
    Ready(Body),
    Kernel(DemandPlan),
    Task(Vec<(Span, DemandPlan)>, Arc<[String]>),
}

#[derive(Clone, Debug)]
pub(crate) enum DemandPlan {
    Share(Value<Share>),
    Groups {
        groups: Value<Count<1>>,
        group_size: Value<Count<1>>,
        local_memory: Value<Bytes>,
        registers: Value<Count<0>>,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplayPlan {
    pub call_time: Option<Span>,
    pub latency: Option<Span>,
    pub gap: Option<Span>,
    pub overlap: Option<Span>,
    pub not_before: Option<Span>,
}

impl LengthPlan {
    pub fn get(&self, pass: Pass<'_>) -> Result<Length, Fault> {
        match self {
            Self::Time(span) => span.get(pass).map(|time| Length(time.as_ps())),
            Self::Size(size) => size.get(pass.indices).map(|Bytes(bytes)| Length(bytes)),
        }
    }
}

impl DetailPlan {
    pub fn get(&self, pass: Pass<'_>) -> Result<Detail, Fault> {
        let body = match &self.body {
            BodyPlan::Ready(body) => body.clone(),
            BodyPlan::Kernel(demand) => Body::Kernel(demand.get(pass.indices)?),
            BodyPlan::Task(kernels, names) => {
                let kernels = kernels.iter().map(|(time, demand)| {
                    Ok(Kernel { time: time.get(pass)?, demand: demand.get(pass.indices)? })
                });
                Body::Task(kernels.collect::<Result<_, Fault>>()?, names.clone())
            }
        };
        let priority = self.priority.as_ref().map(|value| value.get(pass.indices)).transpose()?;
        let replay = self.replay.as_ref().map(|plan| plan.get(pass).map(Box::new)).transpose()?;
        Ok(Detail { body, priority: priority.map(|p| p.0), blocking: self.blocking, replay })
    }
}

impl DemandPlan {
    fn get(&self, indices: &[u64]) -> Result<Demand, Fault> {
        Ok(match self {
            Self::Share(share) => Demand::Share(share.get(indices)?),
            Self::Groups { groups, group_size, local_memory, registers } => Demand::Groups(Grid {
                groups: groups.get(indices)?.0,
                group_size: group_size.get(indices)?.0,
                local_memory: local_memory.get(indices)?.0.try_into().unwrap_or(u32::MAX),
                registers: registers.get(indices)?.0,
            }),
        })
    }
}

impl ReplayPlan {
    pub fn get(&self, pass: Pass<'_>) -> Result<Replay, Fault> {
        let get = |span: &Option<Span>| Span::get_optional(span.as_ref(), pass);
        Ok(Replay {
            call_time: get(&self.call_time)?,
            latency: get(&self.latency)?,
            gap: get(&self.gap)?,
            overlap: get(&self.overlap)?,
            not_before: get(&self.not_before)?.map(Time::from),
        })
    }
}
