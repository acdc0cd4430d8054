//! A program's GPUs, and the commands by which they exchange data: collectives, sends and peer copies.

use std::sync::Arc;

use cmdsim_models::{ContextId, GpuId, QueueId, Routing, Share, unknown};
use indexmap::IndexMap;

use super::command::{Attributes, Body, CommandKind, Factor};
use super::step::{BodyValue, CommandStep};
use super::value::{Count, Value};
use super::{Program, Queue, ThreadId};
use crate::input::{Fault, Place, count};

pub(crate) const GPU_LIMIT: u32 = 4_096;
/// About the 16 of an H100's 132 units that NCCL takes.
pub(crate) const USUAL_SHARE: Share = Share(125_000);

/// Each with its GPUs, in ascending order. The first is that of all GPUs, and has no name.
pub(crate) type Communicators = IndexMap<String, Vec<GpuId>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CommunicatorId(pub u32);

/// One GPU's part in an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Exchange {
    pub communicator: CommunicatorId,
    /// The other GPU of a `Send`, a `Receive` or a `Copy`.
    pub peer: Option<GpuId>,
    /// Of its GPU's units. A `Copy` takes a copy engine instead.
    pub share: Share,
    /// On the time that its bytes take.
    pub scale: Factor,
}

/// The same, as it is written.
#[derive(Clone, Debug)]
pub(crate) struct ExchangeValue {
    pub communicator: Option<(Value<String>, Arc<Communicators>)>,
    pub peer: Option<Value<Count<0>>>,
    pub share: Value<Share>,
    pub scale: Factor,
    pub place: Place,
}

/// The commands that are matched with each other: the n-th that each party enqueues meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Series {
    Collectives(CommunicatorId),
    /// From the first GPU to the second.
    Sends(CommunicatorId, [GpuId; 2]),
    /// Peer copies from the first GPU to the second. Only the sender enqueues them.
    Copies([GpuId; 2]),
}

impl CommandKind {
    /// Whether all members of a communicator take part.
    pub(crate) fn is_collective(self) -> bool {
        matches!(
            self,
            Self::AllReduce
                | Self::AllGather
                | Self::ReduceScatter
                | Self::AllToAll
                | Self::Broadcast
        )
    }

    /// For an exchange.
    pub(crate) fn routing(self) -> Routing {
        match self {
            Self::AllReduce => Routing::AllReduce,
            Self::AllGather | Self::ReduceScatter => Routing::Ring,
            Self::AllToAll => Routing::AllToAll,
            Self::Broadcast => Routing::Broadcast,
            Self::Send | Self::Receive => Routing::Send,
            _ => Routing::Copy,
        }
    }
}

impl Exchange {
    /// For a command of this kind on this GPU.
    pub fn series(&self, kind: CommandKind, gpu: GpuId) -> Series {
        match (kind, self.peer) {
            (_, None) => Series::Collectives(self.communicator),
            (CommandKind::Send, Some(to)) => Series::Sends(self.communicator, [gpu, to]),
            (CommandKind::Receive, Some(from)) => Series::Sends(self.communicator, [from, gpu]),
            (_, Some(to)) => Series::Copies([gpu, to]),
        }
    }
}

impl ExchangeValue {
    pub fn get(&self, indices: &[u64]) -> Result<Exchange, Fault> {
        let mut communicator = CommunicatorId::default();
        if let Some((name, all)) = &self.communicator {
            let name = name.get(indices)?;
            let position =
                all.get_index_of(&name).filter(|&position| position > 0).ok_or_else(|| {
                    match all.len() {
                        1 => format!(
                            "there is no communicator {name:?}; declare it in `communicators`"
                        ),
                        _ => unknown("communicator", &name, all.keys().skip(1).map(String::as_str)),
                    }
                });
            communicator.0 = position.map_err(|cause| self.place.fault(cause))? as u32;
        }
        let peer = self.peer.as_ref().map(|peer| peer.get(indices)).transpose()?;
        let gpu = |Count(number): Count<0>| {
            number
                .try_into()
                .map(GpuId)
                .map_err(|_| self.place.fault(format!("there is no GPU {number}")))
        };
        let peer = peer.map(gpu).transpose()?;
        Ok(Exchange { communicator, peer, share: self.share.get(indices)?, scale: self.scale })
    }
}

impl Attributes {
    pub fn exchange(&self) -> Option<&Exchange> {
        if let Body::Exchange(exchange) = &self.body { Some(exchange) } else { None }
    }
}

impl Program {
    pub fn gpu_count(&self) -> usize {
        self.communicators.first().map_or(1, |(_, all)| all.len())
    }

    /// Each GPU has each context once.
    pub fn context_count(&self) -> usize {
        self.gpu_count() * self.contexts.len().max(1)
    }

    /// A queue's context among those of all GPUs.
    pub fn context_on_gpu(&self, queue: QueueId) -> ContextId {
        ContextId(
            (self[queue].gpu.index() * self.contexts.len().max(1) + self[queue].context.index())
                as u16,
        )
    }

    /// How many queues share the channels of a queue's context, itself included.
    pub fn queues_beside(&self, queue: QueueId) -> usize {
        let place = |queue: &Queue| (queue.gpu, queue.context);
        self.queues.iter().filter(|other| place(other) == place(&self[queue])).count()
    }

    pub fn gpu_of_thread(&self, thread: ThreadId) -> Option<GpuId> {
        self.threads.get(thread.index())?.gpu
    }

    pub fn is_exchange(&self, command: &CommandStep) -> bool {
        let varying = command.varying_attributes();
        varying.map_or(self.attributes_of(command).exchange().is_some(), |own| {
            matches!(own.body, BodyValue::Exchange(_))
        })
    }

    pub fn members(&self, CommunicatorId(id): CommunicatorId) -> &[GpuId] {
        self.communicators.get_index(id as usize).map_or(&[GpuId(0)], |(_, gpus)| gpus)
    }

    /// The GPUs that each enqueue a command for every meeting of a series.
    pub fn parties<'a>(&'a self, series: &'a Series) -> &'a [GpuId] {
        match series {
            Series::Collectives(communicator) => self.members(*communicator),
            Series::Sends(_, pair) => pair,
            Series::Copies([from, _]) => std::slice::from_ref(from),
        }
    }

    /// Such as ` on "tp0"`, or nothing for that of all GPUs.
    pub fn on_communicator(&self, CommunicatorId(id): CommunicatorId) -> String {
        let named = self.communicators.get_index(id as usize).filter(|_| id > 0);
        named.map(|(name, _)| format!(" on {name:?}")).unwrap_or_default()
    }

    /// Why a command cannot be in this queue.
    pub fn check_exchange(&self, attributes: &Attributes, queue: QueueId) -> Result<(), String> {
        let Some(&Exchange { communicator, peer, .. }) = attributes.exchange() else {
            return Ok(());
        };
        let (own, name) = (self[queue].gpu, &self.written_queue(queue).name);
        let is_member = |gpu| self.members(communicator).binary_search(&gpu).is_ok();
        match peer {
            Some(peer) if peer.index() >= self.gpu_count() => Err(self.no_such_gpu(peer.0.into())),
            Some(peer) if peer == own => Err(format!(
                "this is in the queue {name:?}, which is on GPU {} itself; name another GPU, or give the queue its `gpu`",
                own.0
            )),
            _ => [own].into_iter().chain(peer).find(|&gpu| !is_member(gpu)).map_or(Ok(()), |gpu| {
                let communicator = self.on_communicator(communicator);
                Err(format!("GPU {} takes part in this{communicator}, but is not in that communicator; add it to its `gpus`", gpu.0))
            }),
        }
    }

    pub fn no_such_gpu(&self, gpu: u32) -> String {
        format!(
            "there is no GPU {gpu}: the scenario has {}, counted from 0; raise `gpus`",
            count(self.gpu_count(), "GPU")
        )
    }
}
