//! What changed between two runs, and what each change cost.
//!
//! In each run, whatever takes longer than in the other is cut down to the other's time, a group at a time, and
//! each cut is simulated. What the two then still differ by is their order and overlap.

mod cuts;
mod groups;
mod report;

use std::cmp::Reverse;

use cmdsim_sim::Duration;
use foldhash::HashSet;
use indexmap::IndexMap;
use serde::Serialize;

use crate::analysis::profile::{Grouping, StepTimes, launching_steps};
use crate::input::{Error, count, grouped, shorten};
use crate::report::{Ns, TimeChange};
use crate::scenario::Scenario;
use crate::trace::Trace;
use groups::{Grouped, HOST, moved_frames, renamed_annotation};

/// What `cmdsim diff` says of two runs. `Display` gives the report.
///
/// ```
/// let [a, b] = ["1ms", "3ms"].map(|time| format!(r#"Scenario(host: [Kernel(name: "blur", time: "{time}")])"#));
/// let diff = a.parse::<cmdsim::Scenario>()?.diff(&b.parse()?, None)?;
/// assert_eq!(diff.changes_ns().next(), Some(("blur", 2e6)));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub(crate) a: DiffSide,
    pub(crate) b: DiffSide,
    by: Grouping,
    pub(crate) change_ns: TimeChange,
    pub(crate) changes: Vec<GroupChange>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct DiffSide {
    pub name: String,
    pub makespan_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct GroupChange {
    pub name: String,
    presence: Presence,
    /// Its part in the change of the makespan.
    pub change_ns: TimeChange,
    a: Option<GroupFigures>,
    b: Option<GroupFigures>,
    note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Presence {
    Both,
    New,
    Gone,
}

#[derive(Clone, Copy, Debug, Serialize)]
struct GroupFigures {
    commands: usize,
    host_waits: usize,
    gpu_ns: Ns,
    host_ns: Ns,
}

impl Scenario {
    /// Runs both, and splits the change of the makespan among operators or modules. Without `by`, it is
    /// operators if both runs have them, and else kernels.
    pub fn diff(&self, other: &Self, by: Option<Grouping>) -> Result<Diff, Error> {
        let traces = [self.run()?, other.run()?];
        if let Some(cut) = traces.iter().find(|trace| !trace.reached_its_end()) {
            return Err(Error::input(format!(
                "{} does not reach its end, so it has no makespan to compare; `cmdsim run` says why",
                cut.name()
            )));
        }
        if let [a, b] = traces.each_ref().map(Trace::gpus)
            && a != b
        {
            return Err(Error::input(format!(
                "{} has {} and {} has {b}, so their totals cannot be set against each other; \
                 give one rank of each, or runs on as many GPUs",
                traces[0].name(),
                count(a, "GPU"),
                traces[1].name()
            )));
        }
        let covers = |trace: &Trace, by: Grouping| {
            let inside =
                trace.program.commands().filter(|&(step, _)| by.of(&trace.program, step).is_some());
            2 * inside.count() > trace.program.commands().count()
        };
        let mut warnings: Vec<String> = traces
            .iter()
            .flat_map(|trace| {
                trace.program.caveats.iter().map(|caveat| format!("in {}: {caveat}", trace.name()))
            })
            .collect();
        let wanted = by.unwrap_or(Grouping::Operator);
        let lacking = traces.iter().find(|trace| !covers(trace, wanted));
        warnings.extend(by.zip(lacking).map(|(by, trace)| {
            format!("most commands of {} are in no {by}, so this goes by kernel", trace.name())
        }));
        let by = if lacking.is_some() { Grouping::Kernel } else { wanted };
        let mut renamed = moved_frames(&traces[0].program, &traces[1].program);
        if let Some((new, old)) = renamed_annotation(&traces[0].program, &traces[1].program) {
            warnings.push(format!(
                "{} is taken to be {} under a new name",
                shorten(new, 60),
                shorten(old, 60)
            ));
            renamed.insert(new, old);
        }
        let [steps_a, steps_b] =
            traces.each_ref().map(|trace| launching_steps(&trace.program).len());
        if steps_a != steps_b {
            warnings.push(format!(
                "one has {} and the other {steps_b}, which is part of every change; \
                 pick one of each with --range",
                count(steps_a, "step")
            ));
        }
        let [a, b] = [(self, 0), (other, 1)].map(|(scenario, own)| {
            Grouped::new(scenario, &traces[own], &traces[1 - own].program, by, &renamed)
        });
        let (savings, costs) = (a.gains(&b)?, b.gains(&a)?);

        let names: indexmap::IndexSet<&str> =
            a.groups.keys().chain(b.groups.keys()).copied().collect();
        let part = |gains: &IndexMap<&str, i64>, name: &str| gains.get(name).copied().unwrap_or(0);
        let mut changes: Vec<_> = names
            .into_iter()
            .map(|name| change(name, [&a, &b], part(&costs, name) - part(&savings, name)))
            .collect();
        let whole = TimeChange::between(traces[0].makespan(), traces[1].makespan());
        let rest = whole.ps - changes.iter().map(|change| change.change_ns.ps).sum::<i64>();
        changes.push(order_and_overlap(&traces, rest));
        changes.sort_by_key(|change| Reverse(change.change_ns.ps.abs()));
        // What the runs were made to differ in comes before its side effects, which pull the other way.
        if let Some(first) =
            changes.iter().position(|change| change.change_ns.ps.signum() == whole.ps.signum())
        {
            changes[..=first].rotate_right(1);
        }
        let [a, b] = traces.each_ref().map(|trace| DiffSide {
            name: trace.name().to_owned(),
            makespan_ns: Ns(trace.makespan()),
        });
        Ok(Diff { a, b, by, change_ns: whole, changes, warnings })
    }
}

fn change(name: &str, [a, b]: [&Grouped<'_>; 2], part: i64) -> GroupChange {
    let [before, after] = [a, b].map(|side| side.groups.get(name).map(|group| group.times));
    let figures = |times: StepTimes| GroupFigures {
        commands: times.commands,
        host_waits: times.waits,
        gpu_ns: Ns(times.gpu),
        host_ns: Ns(times.host),
    };
    let (presence, note) = match (before, after) {
        (None, _) => (Presence::New, None),
        (_, None) => (Presence::Gone, None),
        _ if name == HOST => {
            let [before, after] = [a, b].map(|side| launch_calls(side.trace));
            let graphs = if 2 * after < before {
                ", as a graph"
            } else if 2 * before < after {
                ", in place of a graph"
            } else {
                ""
            };
            (
                Presence::Both,
                (before != after).then(|| {
                    format!(
                        "{} in place of {}{graphs}",
                        count(after, "launch call"),
                        grouped(before)
                    )
                }),
            )
        }
        _ => {
            let kernels = b.own_kernel(a, name).zip(a.own_kernel(b, name));
            (
                Presence::Both,
                kernels.map(|(new, old)| {
                    format!("{} in place of {}", shorten(new, 40), shorten(old, 40))
                }),
            )
        }
    };
    let note = note.or_else(|| {
        let gpu = a.most_changed_rank(b, name).filter(|_| part != 0)?;
        Some(format!("the change is mostly on GPU {}", gpu.0))
    });
    GroupChange {
        name: name.to_owned(),
        presence,
        change_ns: TimeChange { ps: part },
        a: before.map(figures),
        b: after.map(figures),
        note,
    }
}

/// Of a graph's commands, only one has a call.
fn launch_calls(trace: &Trace) -> usize {
    trace
        .commands()
        .filter(|command| {
            command.attributes().replay().call_time.is_some_and(|time| !time.is_zero())
        })
        .count()
}

fn order_and_overlap(traces: &[Trace; 2], part: i64) -> GroupChange {
    let [before, after] = traces.each_ref().map(|trace| {
        let streams: HashSet<_> = trace.commands().map(|command| command.queue_id()).collect();
        let busy: Duration = trace.commands().filter_map(|command| command.duration()).sum();
        (streams.len(), busy - trace.device_busy().length())
    });
    let name = match before.0 == after.0 {
        true => "order, overlap and gaps".to_owned(),
        false => format!("overlap: {} in place of {}", count(after.0, "stream"), before.0),
    };
    let note = (before.1 != after.1 && traces.iter().all(|trace| trace.gpus() == 1))
        .then(|| format!("commands overlap for {} in place of {}", after.1, before.1));
    GroupChange {
        name,
        presence: Presence::Both,
        change_ns: TimeChange { ps: part },
        a: None,
        b: None,
        note,
    }
}
