//! Why kernels on separate queues ran one after another.

use cmdsim_models::{CommandId, Demand, Engine, Footprint, Share};
use serde::Serialize;

use super::report::percent;
use crate::input::shorten;
use crate::trace::tables::Why;
use crate::trace::{Command, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Units,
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

/// The causes, commonest first.
pub(super) fn serialised(trace: &Trace) -> Vec<Serialised> {
    let is_kernel = |command: &Command<'_>| command.engine() == Some(Engine::Compute);
    let kernels = trace.commands().filter(is_kernel).filter_map(|k| Some((k.started()?, k.id())));
    let mut kernels: Vec<_> = kernels.filter(|_| trace.program.queues.len() > 1).collect();
    kernels.sort_unstable();
    let mut found: Vec<Serialised> = Vec::new();
    let mut latest: Option<CommandId> = None;
    for &(start, id) in &kernels {
        let record = &trace.records[id];
        let is_other_queue = |other: &CommandId| trace.records[*other].queue != record.queue;
        let blocker = (!trace.stalls.is_empty()).then(|| trace.stalls.get(&id)).flatten();
        let blocker =
            blocker.filter(|stall| stall.until > record.released).map(|stall| stall.behind);
        let before = latest
            .filter(is_other_queue)
            .filter(|&other| trace.records[other].finished.or_never() <= start);
        let cause = match (blocker.filter(is_other_queue), before) {
            (Some(blocker), _) => Some((Cause::Channel, blocker)),
            (None, Some(before)) => Some((cause_of(trace.at(id)), before)),
            (None, None) => None,
        };
        if let Some((cause, other)) = cause {
            match found.iter_mut().find(|known| known.cause == cause) {
                Some(known) => known.kernels += 1,
                None => found.push(Serialised {
                    cause,
                    kernels: 1,
                    example: story(trace, cause, id, other),
                }),
            }
        }
        if latest.is_none_or(|other| {
            trace.records[other].finished.or_never() <= record.finished.or_never()
        }) {
            latest = Some(id);
        }
    }
    found.sort_by_key(|known| std::cmp::Reverse(known.kernels));
    found
}

fn cause_of(kernel: Command<'_>) -> Cause {
    let record = kernel.record();
    match record.why {
        _ if record.behind.get().is_some() => Cause::Units,
        Why::Listed => Cause::WaitList,
        Why::Legacy => Cause::Legacy,
        Why::Order | Why::Barrier => Cause::QueueOrder,
        Why::Launch if record.flushed.or_never() > record.returned.or_never() => Cause::Flush,
        Why::Launch | Why::NotBefore => Cause::Host,
    }
}

fn story(trace: &Trace, cause: Cause, id: CommandId, other: CommandId) -> String {
    let name = |event| shorten(&trace.title_of(event), 32);
    let (kernel, record) = (name(id.into()), &trace.records[id]);
    match cause {
        Cause::Units => {
            let holder = record.behind.get().unwrap_or(other);
            format!("{kernel} found no room: {} {}", name(holder.into()), occupancy(trace, holder))
        }
        Cause::Channel => format!(
            "{kernel} was stuck behind {} in a channel that their queues share ({} queues, {} channels)",
            name(other.into()),
            trace.program.queues.len(),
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
