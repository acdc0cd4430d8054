//! The steps of a host thread, whose values may differ from pass to pass.

use std::ops::Range;
use std::sync::Arc;

use cmdsim_models::{Amount, Demand, Grid, Kernel, Load, Share, TimeOf};
use cmdsim_sim::Time;

use super::StepId;
use super::command::{
    Access, Attributes, Body, CommandKind, DescriptorId, GraphRole, RecordedKernel, Replay,
};
use super::exchange::ExchangeValue;
use super::expr::Period;
use super::stage::{Stage, TimerCategory};
use super::template::Template;
use super::value::{
    Bytes, Count, DurationValue, ErrorCode, Iteration, PassNumber, Priority, QueueValue, Value,
};
use crate::input::Fault;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Command(CommandStep),
    Work(DurationValue),
    UserEvent,
    Signal {
        event: Range<u32>,
        error: Option<ErrorCode>,
    },
    Sync(Box<SyncStep>),
    /// The first in the last pass of the loops around it, and the second in every other pass.
    LastPass(Box<SyncStep>, Box<SyncStep>),
    Callback(Box<CallbackStep>),
    Timer {
        category: TimerCategory,
        queue: QueueValue,
    },
    Repeat(Box<Repeat>),
    /// Holds the place of a step that did not compile. No such program runs.
    Faulty,
}

/// A step that enqueues a command.
#[derive(Clone, Debug)]
pub(crate) struct CommandStep {
    /// Its values, but for those in `varying`.
    pub descriptor: DescriptorId,
    /// Its wait list, within the program's references.
    pub after: Range<u32>,

    pub varying: Option<Box<VaryingCommand>>,
}

/// What has to be worked out for each pass of a command step.
#[derive(Clone, Debug, Default)]
pub(crate) struct VaryingCommand {
    pub queue: Option<QueueValue>,
    pub amount: Option<AmountValue>,
    pub attributes: Option<AttributesValue>,
    pub buffers: Vec<BufferValue>,
    /// The event until whose end a kernel keeps its room.
    pub until: Option<Reference>,
    /// If the loops from this depth inwards are all one graph, which only their first pass launches.
    pub graph_depth: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum AmountValue {
    Time(DurationValue),
    Size(Value<Bytes>),
}

#[derive(Clone, Debug)]
pub(crate) struct BufferValue {
    pub name: Value<String>,
    pub access: Access,
    /// The kernel of a task that it is bound to, if not all of them.
    pub kernel: Option<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct AttributesValue {
    pub kind: CommandKind,
    pub body: BodyValue,
    pub priority: Option<Value<Priority>>,
    pub blocking: bool,
    pub communication: bool,
    pub graph: Option<GraphRole>,
    pub replay: Option<Box<ReplayValue>>,
}

#[derive(Clone, Debug)]
pub(crate) enum BodyValue {
    Fixed(Body),
    Exchange(Box<ExchangeValue>),
    Kernel(KernelValue),
    Task(Vec<(DurationValue, KernelValue)>, Arc<[String]>),
}

#[derive(Clone, Debug)]
pub(crate) struct KernelValue {
    pub demand: DemandValue,
    /// Compute, and memory.
    pub load: [Value<Share>; 2],
}

#[derive(Clone, Debug)]
pub(crate) enum DemandValue {
    Share(Value<Share>),
    Groups {
        groups: Value<Count<1>>,
        group_size: Value<Count<1>>,
        local_memory: Value<Bytes>,
        registers: Value<Count<0>>,
        time_of: TimeOf,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplayValue {
    pub call_time: Option<DurationValue>,
    pub latency: Option<DurationValue>,
    pub gap: Option<DurationValue>,
    pub overlap: Option<DurationValue>,
    pub not_before: Option<DurationValue>,
    pub correlation: Option<u64>,
    pub bytes: Option<u64>,
    pub kernel: Option<RecordedKernel>,
}

/// A host call that flushes, waits or polls.
#[derive(Clone, Debug)]
pub(crate) struct SyncStep {
    pub call: SyncCall,
    /// `None` for all queues, or where the call names events.
    pub queue: Option<QueueValue>,
    pub events: Range<u32>,
    /// In place of the device's cost of the call.
    pub call_time: Option<DurationValue>,
    /// In place of the device's time from the end of what it waits for to its return.
    pub latency: Option<DurationValue>,
}

#[derive(Clone, Debug)]
pub(crate) enum SyncCall {
    Flush,
    Finish,
    Wait { timeout: Option<DurationValue> },
    Poll { every: DurationValue },
}

#[derive(Clone, Debug)]
pub(crate) struct CallbackStep {
    pub event: Range<u32>,
    pub on: Stage,
    /// The first step after its body.
    pub end: StepId,
    /// The steps outside it that its body names. A name means the pass that registered the callback.
    pub captures: Vec<StepId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Repeat {
    pub times: Value<Count<0>>,
    /// The first step after its body.
    pub end: StepId,
    pub every: Option<DurationValue>,
    pub offset: Option<DurationValue>,
    pub deadline: Option<DurationValue>,
    /// How long after its release a pass begins.
    pub jitter: Option<DurationValue>,
    /// Whether it goes on until the other threads have ended. `times` is then only its limit.
    pub is_background: bool,
    /// Whether its passes are recorded only for a sweep's columns.
    pub is_watched: bool,
}

impl Repeat {
    /// Whether its passes have releases, and so response times.
    pub fn is_timed(&self) -> bool {
        self.every.is_some()
            || self.offset.is_some()
            || self.deadline.is_some()
            || self.jitter.is_some()
            || self.is_background
            || self.is_watched
    }

    /// Whether its response times are what its author cares about, and not only how fast it goes round.
    pub fn is_urgent(&self) -> bool {
        self.deadline.is_some() || !(self.is_background || self.is_watched)
    }
}

/// A name in a wait list or a host call.
#[derive(Clone, Debug)]
pub(crate) enum Reference {
    /// A step outside any loop.
    Once(StepId),
    /// The step's latest run, or nothing before its first.
    Latest(StepId),
    /// `name#pass`.
    Pass(StepId, Box<Value<PassNumber>>),
    /// The name itself depends on a loop's index. It may have a `#pass` too.
    Computed(Box<(Template, Option<Value<PassNumber>>)>),
}

impl Reference {
    /// The step that it names, unless that depends on the pass.
    pub fn step(&self) -> Option<StepId> {
        match self {
            Self::Once(step) | Self::Latest(step) | Self::Pass(step, _) => Some(*step),
            Self::Computed(_) => None,
        }
    }
}

impl CommandStep {
    /// What stands in for its descriptor's attributes, if any of them differ from pass to pass.
    pub fn varying_attributes(&self) -> Option<&AttributesValue> {
        self.varying.as_ref()?.attributes.as_ref()
    }

    pub fn has_varying_queue(&self) -> bool {
        self.varying.as_ref().is_some_and(|varying| varying.queue.is_some())
    }
}

impl VaryingCommand {
    /// Whether an earlier pass has launched the graph that this one is in.
    pub fn continues_graph(&self, indices: &[u64]) -> bool {
        self.graph_depth.is_some_and(|depth| indices[depth..].iter().any(|&index| index > 0))
    }

    /// In the innermost loop, which is at this depth.
    pub fn period(&self, depth: usize) -> Option<Period> {
        let amount = match (&self.amount, &self.attributes) {
            _ if self.graph_depth.is_some() => return None,
            (None, None) => Period::CONSTANT,
            (Some(AmountValue::Time(time)), None) => time.period(depth)?,
            _ => return None,
        };
        amount
            .with(self.queue.as_ref().map_or(Some(Period::CONSTANT), |queue| queue.period(depth))?)
    }
}

impl AmountValue {
    #[inline(always)]
    pub fn get(&self, at: &mut Iteration<'_>) -> Result<Amount, Fault> {
        match self {
            Self::Time(time) => time.span(at).map(|span| Amount::Time(span.stowed())),
            Self::Size(size) => size.get(at.indices).map(|Bytes(bytes)| Amount::Bytes(bytes)),
        }
    }
}

impl AttributesValue {
    pub fn is_pageable(&self) -> bool {
        matches!(&self.body, BodyValue::Fixed(body) if body.is_pageable())
    }

    pub fn may_block(&self) -> bool {
        self.blocking || self.is_pageable()
    }

    pub fn get(&self, at: &mut Iteration<'_>) -> Result<Attributes, Fault> {
        let body = match &self.body {
            BodyValue::Fixed(body) => body.clone(),
            BodyValue::Exchange(own) => Body::Exchange(own.get(at.indices)?),
            BodyValue::Kernel(kernel) => {
                kernel.get(at.indices).map(|(demand, load)| Body::Kernel(demand, load))?
            }
            BodyValue::Task(kernels, names) => {
                let kernels = kernels.iter().map(|(time, kernel)| {
                    let (time, (demand, load)) = (time.span(at)?, kernel.get(at.indices)?);
                    let kernel = Kernel { time: time.stowed(), demand, load };
                    Ok(if kernel.is_timed() {
                        Kernel { time: time.pinned(), ..kernel }
                    } else {
                        kernel
                    })
                });
                Body::Task(kernels.collect::<Result<_, Fault>>()?, names.clone())
            }
        };
        let priority = self.priority.as_ref().map(|value| value.get(at.indices)).transpose()?;
        Ok(Attributes {
            priority: priority.map(|Priority(level)| level),
            blocking: self.blocking,
            communication: self.communication,
            graph: self.graph,
            replay: self.replay.as_ref().map(|replay| replay.get(at).map(Arc::new)).transpose()?,
            ..Attributes::new(self.kind, body)
        })
    }
}

impl KernelValue {
    pub fn get(&self, indices: &[u64]) -> Result<(Demand, Load), Fault> {
        let [compute, memory] = &self.load;
        Ok((self.demand.get(indices)?, Load::new(compute.get(indices)?, memory.get(indices)?)))
    }
}

impl DemandValue {
    fn get(&self, indices: &[u64]) -> Result<Demand, Fault> {
        Ok(match self {
            Self::Share(share) => Demand::Share(share.get(indices)?),
            Self::Groups { groups, group_size, local_memory, registers, time_of } => {
                Demand::Groups(Grid {
                    time_of: *time_of,
                    groups: groups.get(indices)?.0,
                    group_size: group_size.get(indices)?.0,
                    local_memory: local_memory.get(indices)?.0.try_into().unwrap_or(u32::MAX),
                    registers: registers.get(indices)?.0,
                })
            }
        })
    }
}

impl ReplayValue {
    fn get(&self, at: &mut Iteration<'_>) -> Result<Replay, Fault> {
        let mut get =
            |value: &Option<DurationValue>| DurationValue::get_optional(value.as_ref(), at);
        Ok(Replay {
            call_time: get(&self.call_time)?,
            latency: get(&self.latency)?,
            gap: get(&self.gap)?,
            overlap: get(&self.overlap)?,
            not_before: get(&self.not_before)?.map(Time::from),
            correlation: self.correlation,
            bytes: self.bytes,
            kernel: self.kernel,
        })
    }
}
