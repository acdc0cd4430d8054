//! The figures that can be read straight off measurements, with no model in between.

use std::collections::{BTreeMap, BTreeSet};

use cmdsim_sim::{Duration, Time};

use crate::analysis::timeline::Item;
use crate::backends::calls::{CallList, DriverCall, DriverCommand, ListedCall, Payload, StepIndex};
use crate::input::Error;
use crate::program::command::CommandKind;
use crate::statistics::median_by;
use crate::study::accuracy::Measured;

/// A wait that ends this long after its call has surely blocked, and one this long before has not.
const CLEARLY: Duration = Duration::from_us(6);
/// A driver's backlog is never this small.
const LEAST_BACKLOG: usize = 64;

#[derive(Default)]
pub(super) struct Samples {
    /// For each field: its samples in nanoseconds, a list for each scenario.
    times: BTreeMap<&'static str, Vec<Vec<f64>>>,
    /// How many commands were unfinished whenever a launch blocked.
    backlogs: Vec<f64>,
    /// For each launch of a graph with several roots: its time, and how many roots followed the first.
    wide_graphs: Vec<(f64, usize)>,
}

/// When a queue's work ends, as far as kernel stamps tell.
#[derive(Clone, Default)]
struct ObservedQueue {
    end: Option<Time>,
    kernel_ends: Vec<Time>,
}

impl Samples {
    /// Without `wants_all`, only the costs of graphs and host functions are taken from it.
    pub fn add(&mut self, measurement: &Measured, wants_all: bool) -> Result<(), Error> {
        let (list, rows) = (CallList::new(&measurement.scenario)?, &measurement.timeline.items);
        let is_call = |(step, row): (&ListedCall, &Item)| {
            row.call.is_some() != matches!(step.call, DriverCall::Node(_))
                && (row.kind.is_some() == step.call.command().is_some()
                    || step.call.kind() == "GraphLaunch")
        };
        if rows.len() < list.steps.len() || !list.steps.iter().zip(rows).all(is_call) {
            return Err(Error::input(format!(
                "{}.csv is not a measurement of its scenario, with a row for each step; make it with `cmdsim measure`",
                measurement.timeline.name
            )));
        }
        let (mut own, mut backlogs) = (BTreeMap::<&str, Vec<f64>>::new(), Vec::new());
        let mut queues = vec![
            ObservedQueue { end: Some(Time::ZERO), ..ObservedQueue::default() };
            measurement.scenario.program.queue_ids.len()
        ];
        let is_alone = queues.len() == 1;
        for (index, (step, row)) in list.steps.iter().zip(rows).enumerate() {
            let Some((called, returned)) = row.call else { continue };
            // The time between calls counts towards the earlier one.
            let next = rows[index + 1..]
                .iter()
                .find_map(|next| next.call)
                .map_or(returned, |(next, _)| next);
            let mut note = |key, time: Duration| own.entry(key).or_default().push(time.as_ns_f64());
            match &step.call {
                DriverCall::Enqueue(DriverCommand {
                    work: Payload::Graph, queue, after, ..
                }) => {
                    queues[queue.index()].end = None;
                    let mut seen = BTreeSet::new();
                    let is_root = |(_, node): &(_, &DriverCommand)| {
                        seen.insert(node.queue) && node.after.is_empty()
                    };
                    match list.nodes(StepIndex(index)).filter(is_root).count() {
                        _ if step.is_named || !after.is_empty() => {}
                        ..=1 => note("calls.graph", next.since(called)),
                        roots => self.wide_graphs.push((next.since(called).as_ns_f64(), roots - 1)),
                    }
                }
                DriverCall::Enqueue(command) => {
                    let queue = &mut queues[command.queue.index()];
                    if let Some(key) = cost_key(&list, command)
                        .filter(|_| !step.is_named || command.kind.is_marker())
                    {
                        note(key, next.since(called));
                    }
                    let Some((start, end)) =
                        row.run.filter(|_| command.kind == CommandKind::Kernel)
                    else {
                        queue.end = queue.end.filter(|_| {
                            matches!(command.work, Payload::Nothing) && command.after.is_empty()
                        });
                        continue;
                    };
                    match queue.end.filter(|_| is_alone && command.after.is_empty()) {
                        Some(idle) if idle <= called => note("latency.kernel", start.since(next)),
                        Some(busy) if busy > next + CLEARLY => {
                            note("latency.gap", start.since(busy))
                        }
                        _ => {}
                    }
                    let ended = |by: Time| queue.kernel_ends.partition_point(|&end| end <= by);
                    let unfinished = queue.kernel_ends.len() - ended(called);
                    if unfinished >= LEAST_BACKLOG
                        && ended(returned) > ended(called)
                        && returned.since(called) > CLEARLY.times(2)
                    {
                        backlogs.push(unfinished as f64);
                    }
                    queue.end = Some(end);
                    queue.kernel_ends.push(end);
                }
                DriverCall::Finish(queue) if is_alone || queue.is_some() => match queues
                    [queue.map_or(0, |queue| queue.index())]
                .end
                {
                    Some(end) if end + CLEARLY < called => note("calls.sync", next.since(called)),
                    Some(end) if end > called + CLEARLY => note("latency.wake", next.since(end)),
                    _ => {}
                },
                DriverCall::Signal(_) => note("calls.signal", next.since(called)),
                DriverCall::Flush(_) => note("calls.flush", next.since(called)),
                _ => {}
            }
        }
        // A blocked call can also be a stray slow one; a full queue blocks again and again.
        if backlogs.len() >= LEAST_BACKLOG {
            self.backlogs.extend(backlogs);
        }
        own.retain(|key, _| wants_all || ["calls.graph", "calls.host_function"].contains(key));
        own.into_iter().for_each(|(key, samples)| self.times.entry(key).or_default().push(samples));
        Ok(())
    }

    /// Each field's value, and the number of samples behind it.
    pub fn figures(&self) -> Vec<(&'static str, String, usize)> {
        let kernel = self.times.get("calls.kernel").map_or(0.0, |samples| typical(samples));
        let graph = self.times.get("calls.graph").map_or(0.0, |samples| typical(samples));
        // Each root is a sample, since the widest graphs show its cost best.
        let per_root = |&(time, roots): &(f64, usize)| {
            std::iter::repeat_n((time - graph).max(0.0) / roots as f64, roots)
        };
        let roots = [self.wide_graphs.iter().flat_map(per_root).collect()];
        let roots = (!self.wide_graphs.is_empty()).then_some(("calls.graph_root", &roots[..]));
        let figures =
            self.times.iter().map(|(&key, samples)| (key, &samples[..])).chain(roots).map(
                |(key, samples)| {
                    let own =
                        typical(samples) - if key.ends_with("dependency") { kernel } else { 0.0 };
                    (
                        key,
                        Duration::from_ns_f64((own / 10.0).round() * 10.0).exact(),
                        samples.iter().map(Vec::len).sum(),
                    )
                },
            );
        let backlog = (!self.backlogs.is_empty())
            .then(|| ("backlog", middle(&self.backlogs).to_string(), self.backlogs.len()));
        figures.chain(backlog).collect()
    }
}

fn cost_key(list: &CallList<'_>, command: &DriverCommand) -> Option<&'static str> {
    Some(match (command.kind, &command.after[..]) {
        _ if command.blocking || command.pageable => return None,
        (CommandKind::HostFunction, []) => "calls.host_function",
        (CommandKind::Kernel, []) => "calls.kernel",
        (CommandKind::Kernel, [event])
            if matches!(list.steps[event.0].call, DriverCall::UserEvent) =>
        {
            "calls.user_dependency"
        }
        (CommandKind::Kernel, [_]) => "calls.dependency",
        (kind, []) if kind.is_marker() => "calls.marker",
        (kind, []) if kind.crosses_link() => "calls.transfer",
        (_, []) => "calls.copy",
        _ => return None,
    })
}

fn middle(samples: &[f64]) -> f64 {
    median_by(samples.to_vec(), f64::total_cmp).unwrap_or_default()
}

/// A mean, since costs add up, but without calls that blocked, and with no long scenario outvoting the rest.
fn typical(scenarios: &[Vec<f64>]) -> f64 {
    const MOST_VOTES: usize = 100;
    let votes: Vec<f64> =
        scenarios.iter().flat_map(|samples| samples.iter().copied().take(MOST_VOTES)).collect();
    let limit = 3.0 * middle(&votes);
    let kept: Vec<f64> = votes.into_iter().filter(|&sample| sample <= limit).collect();
    kept.iter().sum::<f64>() / kept.len() as f64
}
