//! Which commands met in each exchange between GPUs, and when.

use cmdsim_models::{CommandId, GpuId};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::{Command, Trace};
use crate::program::exchange::Series;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MeetingId(pub u32);

#[derive(Clone, Debug)]
pub(crate) struct Meeting {
    pub series: Series,
    /// Its position in that series.
    pub ordinal: u32,
    /// Those that were enqueued, in that order.
    pub members: Vec<CommandId>,
    /// The last to start, if all did and they matched.
    pub last: Option<CommandId>,
    /// When the data had arrived.
    pub done: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Meetings {
    pub all: Vec<Meeting>,
    pub of: HashMap<CommandId, MeetingId>,
}

impl std::ops::Index<MeetingId> for Meetings {
    type Output = Meeting;
    fn index(&self, id: MeetingId) -> &Meeting {
        &self.all[id.0 as usize]
    }
}

impl Trace {
    /// How many GPUs it ran on.
    pub fn gpus(&self) -> usize {
        self.program.gpu_count()
    }

    /// Such as `8 × h100`.
    pub(crate) fn machine_title(&self) -> String {
        match self.gpus() {
            1 => self.device_title().to_owned(),
            gpus if self.gpu_name().is_none() => crate::input::count(gpus, "GPU"),
            gpus => format!("{} × {}", crate::input::grouped(gpus), self.device_title()),
        }
    }
}

impl<'t> Command<'t> {
    /// The number of its queue's GPU, from 0.
    pub fn gpu(&self) -> u32 {
        self.gpu_id().0.into()
    }

    /// For a collective, a `Send` or a `Receive` that has started: how long it then waited for the last of its peers to start.
    pub fn peer_wait(&self) -> Option<Duration> {
        self.waits_for_peers().map(|(start, end)| end.since(start))
    }

    pub(crate) fn gpu_id(&self) -> GpuId {
        self.trace.program[self.queue_id()].gpu
    }

    pub(crate) fn meeting(&self) -> Option<&'t Meeting> {
        let meetings = &self.trace.meetings;
        (!meetings.all.is_empty()).then(|| meetings.of.get(&self.id))?.map(|&id| &meetings[id])
    }

    /// The member of its meeting that started last, if they all met.
    pub(crate) fn last_peer(&self) -> Option<Self> {
        Some(self.trace.at(self.meeting()?.last?))
    }

    /// When it kept the GPU busy, less its wait for peers.
    pub(crate) fn working_intervals(&self) -> impl Iterator<Item = (Time, Time)> + use<'t> {
        let met = self.waits_for_peers().map_or(Time::ZERO, |(_, met)| met);
        self.busy_intervals()
            .filter(move |&(_, end)| end > met)
            .map(move |(start, end)| (start.max(met), end))
    }

    pub(crate) fn waits_for_peers(&self) -> Option<(Time, Time)> {
        self.meeting().filter(|own| !matches!(own.series, Series::Copies(_)))?;
        let met = self.last_peer().and_then(|last| last.started());
        Some((self.started()?, met.or(self.finished()).unwrap_or(self.trace.end)))
    }
}
