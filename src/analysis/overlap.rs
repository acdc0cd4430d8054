//! Why kernels on separate queues ran one after another.

use cmdsim_models::{CommandId, Demand, EngineId, Footprint, QueueId, Share, SwitchKind};
use cmdsim_sim::Time;
use serde::Serialize;

use crate::input::shorten;
use crate::report::percent;
use crate::trace::sharing::SetbackCause;
use crate::trace::{Command, Trace, Why};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Units,
    Turns,
    Channel,
    WaitList,
    Legacy,
    QueueOrder,
    Flush,
    Host,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Serialised {
    cause: Cause,
    pub kernels: usize,
    /// The first such kernel's story.
    pub example: String,
}

/// Finds the causes, from each kernel in order of start.
pub(super) struct Serialisations {
    found: Vec<Serialised>,
    /// For each GPU's units, by engine. Of the kernels so far, the one that ends last: its end and its queue.
    /// Before the first there is no kernel, in the queue 0.
    latest: Vec<(Option<CommandId>, Time, QueueId)>,
}

impl Serialisations {
    pub fn new(engines: usize) -> Self {
        Self { found: Vec::new(), latest: vec![(None, Time::ZERO, QueueId(0)); engines] }
    }

    #[inline(always)]
    pub fn add(
        &mut self,
        trace: &Trace,
        id: CommandId,
        (units, queue): (EngineId, QueueId),
        start: Time,
        end: Time,
    ) {
        let latest = &mut self.latest[units.index()];
        if latest.1 <= start && latest.2 != queue {
            let before = std::mem::replace(latest, (Some(id), end, queue)).0;
            return self.count(trace, id, before);
        }
        if latest.1 <= end {
            *latest = (Some(id), end, queue);
        }
        if !trace.stalls.is_empty() {
            self.count(trace, id, None);
        }
    }

    /// `before` is a kernel of another queue that it did not overlap.
    #[inline(never)]
    fn count(&mut self, trace: &Trace, id: CommandId, before: Option<CommandId>) {
        let record = trace.record(id);
        let stall = trace.stalls.get(&id).filter(|stall| {
            stall.until > record.released.or_never()
                && trace.record(stall.behind).queue != record.queue
        });
        let (cause, other) = match (stall, before) {
            (Some(stall), _) => (Cause::Channel, stall.behind),
            (None, Some(before)) => (cause_of(trace, trace.at(id), before), before),
            (None, None) => return,
        };
        match self.found.iter_mut().find(|known| known.cause == cause) {
            Some(known) => known.kernels += 1,
            None => self.found.push(Serialised {
                cause,
                kernels: 1,
                example: story(trace, cause, id, other),
            }),
        }
    }

    pub fn commonest_first(mut self) -> Vec<Serialised> {
        self.found.sort_by_key(|known| std::cmp::Reverse(known.kernels));
        self.found
    }
}

fn waited_for_its_turn(kernel: Command<'_>) -> bool {
    let setbacks = kernel.setbacks_before_start();
    setbacks.iter().any(|own| own.cause != SetbackCause::Switch(SwitchKind::Preemption))
}

fn cause_of(trace: &Trace, kernel: Command<'_>, before: CommandId) -> Cause {
    let record = kernel.record();
    let take_turns = || {
        let [own, other] =
            [record.queue, trace.record(before).queue].map(|own| trace.plan.tenancy(own));
        own.context != other.context && own.instance == other.instance
    };
    match record.why {
        _ if waited_for_its_turn(kernel) => Cause::Turns,
        _ if record.behind.get().is_some() || kernel.started() > kernel.ready() => Cause::Units,
        Why::Listed => Cause::WaitList,
        Why::Legacy => Cause::Legacy,
        Why::Order | Why::Barrier => Cause::QueueOrder,
        Why::Launch | Why::NotBefore if trace.plan.has_turns() && take_turns() => Cause::Turns,
        Why::Launch if record.flushed.or_never() > record.returned.or_never() => Cause::Flush,
        Why::Launch | Why::NotBefore => Cause::Host,
    }
}

fn story(trace: &Trace, cause: Cause, id: CommandId, other: CommandId) -> String {
    let name = |event| shorten(&trace.title_of(event), 32);
    let (kernel, record) = (name(id.into()), trace.record(id));
    match cause {
        Cause::Units => {
            let holder = record.behind.get().unwrap_or(other);
            format!("{kernel} found no room: {} {}", name(holder.into()), occupancy(trace, holder))
        }
        Cause::Turns if waited_for_its_turn(trace.at(id)) => format!(
            "{kernel} waited for the turn of its context, since only one context runs at a time"
        ),
        Cause::Turns => format!(
            "{kernel} and {} are in different contexts, and only one runs at a time",
            name(other.into())
        ),
        Cause::Channel => format!(
            "{kernel} was stuck behind {} in a channel that their queues share ({} queues, {} channels)",
            name(other.into()),
            trace.program.queues_beside(record.queue),
            trace.spec().channels.unwrap_or(0),
        ),
        Cause::WaitList => format!("{kernel} has {} in its wait list", name(record.cause)),
        Cause::Legacy => format!(
            "{kernel} waited for {} by the legacy queue's implicit order; a non_blocking queue would not",
            name(record.cause)
        ),
        Cause::QueueOrder => format!("{kernel} waited for {} in its own queue", name(record.cause)),
        Cause::Flush => format!("{kernel} was not flushed until {}", record.flushed.or_never()),
        Cause::Host => {
            format!("the host launched {kernel} too late to meet {}", name(other.into()))
        }
    }
}

/// What a kernel takes of the device, as a clause.
pub(super) fn occupancy(trace: &Trace, id: CommandId) -> String {
    if let Some(partition) = trace.at(id).partition() {
        return format!("held the partition {}", shorten(partition, 32));
    }
    let units = &trace.spec().units;
    match trace.at(id).kernels().next().map(|kernel| kernel.demand) {
        Some(Demand::Groups(grid)) => {
            let (Footprint(need), Footprint(have)) = (units.footprint(&grid), units.capacity());
            let scarce =
                (0..need.len()).min_by_key(|&r| have[r].checked_div(need[r]).unwrap_or(u32::MAX));
            let resource = Footprint::NAMES[scarce.unwrap_or(0)].trim_start_matches("bytes of ");
            let taken = f64::from(grid.groups) / f64::from(units.groups_at_once(&grid));
            format!("takes {} of the device's {resource}", percent(taken.min(1.0)))
        }
        Some(Demand::Share(share)) if share < Share::ALL => {
            format!("and those beside it held the device, {} each", percent(share.fraction()))
        }
        _ => "takes the whole device (share 1)".to_owned(),
    }
}

/// Whether a kernel leaves no room for another like it.
pub(super) fn fills_the_device(trace: &Trace, id: CommandId) -> bool {
    trace.at(id).kernels().any(|kernel| match kernel.demand {
        Demand::Groups(grid) => grid.groups >= trace.spec().units.groups_at_once(&grid),
        Demand::Share(share) => share == Share::ALL,
    })
}
