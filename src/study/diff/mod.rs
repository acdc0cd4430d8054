//! What changed between two runs, and what each change cost.
//!
//! In each run, whatever takes longer than in the other is cut down to the other's time, a group at a time, and
//! each cut is simulated. What the two then still differ by is their order and overlap.

mod report;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cmdsim_models::GpuId;
use cmdsim_sim::Duration;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::profile::{Grouping, StepTimes};
use crate::analysis::report::{Ns, SignedNs};
use crate::input::{Error, count, shorten};
use crate::program::range::{RangeKind, frame_parts};
use crate::program::{Program, Step, StepId};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::ranks_of;

/// So many groups are cut one by one. The others are cut together, and share that gain by their size.
const SIMULATED: usize = 10;
const HOST: &str = "the host's work and launches";

/// What `cmdsim diff` says of two runs. `Display` gives the report.
///
/// ```
/// let [a, b] = ["1ms", "3ms"].map(|time| format!(r#"Scenario(host: [Kernel(name: "blur", time: "{time}")])"#));
/// let diff = a.parse::<cmdsim::Scenario>()?.diff(&b.parse()?, None)?;
/// assert_eq!(diff.parts().next(), Some(("blur", 2e6)));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub(crate) a: DiffSide,
    pub(crate) b: DiffSide,
    by: Grouping,
    pub(crate) change_ns: SignedNs,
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
    status: Presence,
    /// Its part in the change of the makespan.
    pub part_ns: SignedNs,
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
    waits: usize,
    gpu_ns: Ns,
    host_ns: Ns,
}

#[derive(Clone, Default)]
struct GroupSteps {
    steps: Vec<StepId>,
    times: StepTimes,
}

/// One run, with its steps in groups.
struct Grouped<'a> {
    scenario: &'a Scenario,
    trace: &'a Trace,
    groups: IndexMap<&'a str, GroupSteps>,
    /// Each group again, rank by rank. Runs with different ranks count as one rank each.
    by_rank: HashMap<&'a str, BTreeMap<Option<GpuId>, GroupSteps>>,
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
        let [steps_a, steps_b] = traces.each_ref().map(|trace| {
            trace
                .program
                .commands()
                .filter_map(|(step, _)| Grouping::Step.of(&trace.program, step))
                .collect::<HashSet<_>>()
                .len()
        });
        warnings.extend((steps_a != steps_b).then(|| format!("one has {} and the other {steps_b}, which is part of every change; pick one of each with --range", count(steps_a, "step"))));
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
        let whole = SignedNs::between(traces[0].makespan(), traces[1].makespan());
        let rest = whole.0 - changes.iter().map(|change| change.part_ns.0).sum::<i64>();
        changes.push(order_and_overlap(&traces, rest));
        changes.sort_by_key(|change| Reverse(change.part_ns.0.abs()));
        // What the runs were made to differ in comes before its side effects, which pull the other way.
        if let Some(first) =
            changes.iter().position(|change| change.part_ns.0.signum() == whole.0.signum())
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

impl<'a> Grouped<'a> {
    /// An annotation, module or operator that the other run lacks is one group, with all that is in it.
    fn new(
        scenario: &'a Scenario,
        trace: &'a Trace,
        other: &Program,
        by: Grouping,
        renamed: &HashMap<&str, &'a str>,
    ) -> Self {
        let program = &*trace.program;
        let known: HashSet<&str> =
            other.ranges.iter().map(|range| other.range_class(range)).collect();
        let kinds: HashSet<RangeKind> = other.ranges.iter().map(|range| range.kind).collect();
        let sizes = Self::commands_by_class(program);
        let others = Self::commands_by_class(other)
            .into_iter()
            .filter(|(name, _)| !sizes.contains_key(name));
        let sizes_gone: HashSet<usize> = others.map(|(_, size)| size).collect();
        let own = program.inherit(None, |outer, range| {
            let name = program.range_class(range);
            let is_comparable = range.kind == RangeKind::Annotation
                || matches!(range.kind, RangeKind::Module | RangeKind::Operator)
                    && by != Grouping::Kernel
                    && kinds.contains(&range.kind);
            // One that holds most of the run, or just as many commands as an annotation that is gone, has been renamed.
            let size = sizes.get(name).copied().unwrap_or(0);
            let is_part = 2 * size < program.descriptors.len()
                && !(range.kind == RangeKind::Annotation && sizes_gone.contains(&size));
            outer.or((is_comparable && is_part && !known.contains(name)).then_some(name))
        });
        let mut groups = IndexMap::<_, GroupSteps>::new();
        let mut by_rank = HashMap::<_, BTreeMap<_, GroupSteps>>::default();
        let ranks = comparable_ranks(program, other);
        for (step, times) in program
            .step_ids()
            .zip(trace.step_times(&[]))
            .filter(|(_, times)| times.commands + times.waits > 0 || !times.host.is_zero())
        {
            let otherwise = || match program.steps[step.index()] {
                Step::Work(_)
                    if by == Grouping::Kernel
                        && program.is_replay()
                        && !program.is_in_idle_annotation(step) =>
                {
                    HOST
                }
                Step::Work(_) => program.work_title(step),
                Step::Sync(_) if program[step].range.is_some() => program.work_title(step),
                _ => {
                    Grouping::Kernel.of(program, step).or(program.label_of(step)).unwrap_or("waits")
                }
            };
            let name = program[step]
                .range
                .and_then(|range| own[range.index()])
                .or_else(|| by.of(program, step))
                .unwrap_or_else(otherwise);
            let name = renamed.get(name).copied().unwrap_or(name);
            let rank = ranks.get(step.index()).copied().flatten();
            let of_rank = by_rank.entry(name).or_default().entry(rank).or_default();
            for group in [groups.entry(name).or_default(), of_rank] {
                group.steps.push(step);
                group.times += times;
            }
        }
        Self { scenario, trace, groups, by_rank }
    }

    fn times_on(&self, group: &str, rank: Option<GpuId>) -> StepTimes {
        let own = self.by_rank.get(group).and_then(|ranks| ranks.get(&rank));
        own.map(|own| own.times).unwrap_or_default()
    }

    /// The GPU, if any, that has most of what a group's times differ by.
    fn most_changed_rank(&self, other: &Self, group: &str) -> Option<GpuId> {
        let changes = self.by_rank.get(group)?.iter().map(|(&rank, own)| {
            let (own, other) = (own.times, other.times_on(group, rank));
            (
                own.gpu.as_ps().abs_diff(other.gpu.as_ps())
                    + own.host.as_ps().abs_diff(other.host.as_ps()),
                rank,
            )
        });
        let (most, rank) = changes.clone().max()?;
        let all: u128 = changes.map(|(change, _)| u128::from(change)).sum();
        rank.filter(|_| 3 * u128::from(most) > 2 * all)
    }

    fn commands_by_class(program: &Program) -> HashMap<&str, usize> {
        let mut sizes = HashMap::default();
        for range in program.commands().flat_map(|(step, _)| program.ranges_around(step)) {
            *sizes.entry(program.range_class(range)).or_default() += 1;
        }
        sizes
    }

    /// What the makespan gains, in picoseconds, as each group is cut down to its time in `other`. Gains depend on
    /// each other, so they are the mean of cutting the largest first and cutting it last.
    fn gains(&self, other: &Self) -> Result<IndexMap<&str, i64>, Error> {
        let cuts = self.groups.keys().map(|&name| {
            let ranks = self.by_rank[name].iter();
            let ranks =
                ranks.map(|(&rank, own)| RankCut { own, target: other.times_on(name, rank) });
            Cut { name, ranks: ranks.collect() }
        });
        let mut cuts: Vec<_> =
            cuts.filter(|cut| cut.drops_waits() || !cut.excess().is_zero()).collect();
        cuts.sort_by_key(|cut| Reverse((cut.drops_waits(), cut.excess())));
        let (large, small) = cuts.split_at(cuts.len().min(SIMULATED));
        let batches: Vec<&[Cut<'_>]> =
            large.chunks(1).chain((!small.is_empty()).then_some(small)).collect();
        let makespan = |batches: &[&[Cut<'_>]]| {
            let mut program = self.scenario.program.copy_to_rewrite();
            let cuts = batches.iter().copied().flatten().flat_map(|cut| &cut.ranks);
            cuts.for_each(|cut| cut.apply(&mut program));
            let trace = self.scenario.with_program(program).run()?;
            // A cut that cannot work gains nothing.
            Ok(if trace.reached_its_end() { trace.makespan() } else { self.trace.makespan() }
                .as_ps() as i64)
        };
        let makespans = (0..=batches.len())
            .into_par_iter()
            .map(|split| Ok((makespan(&batches[..split])?, makespan(&batches[split..])?)));
        let makespans = makespans.collect::<Result<Vec<_>, Error>>()?;
        let mut gains = IndexMap::new();
        for (batch, pair) in batches.iter().zip(makespans.windows(2)) {
            let gain = (pair[0].0 - pair[1].0).midpoint(pair[1].1 - pair[0].1);
            let weight = |cut: &Cut<'_>| i128::from(cut.excess().as_ps().max(1));
            let (total, mut so_far, mut shared): (i128, _, _) =
                (batch.iter().map(weight).sum(), 0, 0);
            for cut in *batch {
                so_far += weight(cut);
                let due = (i128::from(gain) * so_far / total) as i64;
                gains.insert(cut.name, due - std::mem::replace(&mut shared, due));
            }
        }
        Ok(gains)
    }

    /// The command of a group that takes longest, of those that the other's has none of.
    fn own_kernel(&self, other: &Self, group: &str) -> Option<&'a str> {
        let kernels = |side: &Grouped<'a>| {
            let (program, steps) = (
                &*side.trace.program,
                side.groups.get(group).map_or(&[][..], |group| &group.steps),
            );
            let labelled = steps.iter().filter_map(|&step| Grouping::Kernel.of(program, step));
            labelled.collect::<Vec<_>>()
        };
        let known: HashSet<_> = kernels(other).into_iter().collect();
        let mut own: Vec<_> =
            kernels(self).into_iter().filter(|kernel| !known.contains(kernel)).collect();
        own.sort_unstable();
        own.chunk_by(PartialEq::eq).max_by_key(|same| same.len()).map(|same| same[0])
    }
}

/// Most edits move lines, so a frame that only `b` has goes by the name of `a`'s in the same file and function.
fn moved_frames<'a>(a: &'a Program, b: &'a Program) -> HashMap<&'a str, &'a str> {
    let frames = |program: &'a Program| -> BTreeSet<&'a str> {
        program
            .ranges
            .iter()
            .filter(|range| range.kind == RangeKind::Line)
            .map(|range| program.range_name(range))
            .collect()
    };
    let (before, after) = (frames(a), frames(b));
    let function = |frame: &'a str| frame_parts(frame).map(|[file, _, function]| (file, function));
    let gone: HashMap<_, _> =
        before.difference(&after).filter_map(|&frame| Some((function(frame)?, frame))).collect();
    after
        .difference(&before)
        .filter_map(|&frame| Some((frame, *gone.get(&function(frame)?)?)))
        .collect()
}

/// Its name in `b` and in `a`, if just one annotation that launches nothing is new and just one is gone, and they
/// occur equally often.
fn renamed_annotation<'a>(a: &'a Program, b: &'a Program) -> Option<(&'a str, &'a str)> {
    let [before, after] = [a, b].map(|program| {
        let mut uses = HashMap::<&str, usize>::default();
        let idle = program
            .ranges
            .iter()
            .filter(|range| range.kind == RangeKind::Annotation && !range.launches);
        idle.for_each(|range| *uses.entry(program.range_name(range)).or_default() += 1);
        uses
    });
    let [new, gone] = [(&after, &before), (&before, &after)].map(|(own, other)| {
        Vec::from_iter(own.iter().filter(|(name, _)| !other.contains_key(*name)))
    });
    match (&new[..], &gone[..]) {
        (&[(&new, uses)], &[(&old, old_uses)]) if uses == old_uses => Some((new, old)),
        _ => None,
    }
}

/// Each step's rank; or nothing, unless both programs have the same GPUs and tell which each command is on.
fn comparable_ranks(program: &Program, other: &Program) -> Vec<Option<GpuId>> {
    let known = |program: &Program| {
        let ranks = ranks_of(program);
        program.commands().all(|(step, _)| ranks[step.index()].is_some()).then_some(ranks)
    };
    let is_alike = program.gpu_count() > 1 && program.gpu_count() == other.gpu_count();
    is_alike.then(|| known(other).and(known(program))).flatten().unwrap_or_default()
}

struct Cut<'a> {
    name: &'a str,
    ranks: Vec<RankCut<'a>>,
}

/// A group on one rank, and its times in the other run.
struct RankCut<'a> {
    own: &'a GroupSteps,
    target: StepTimes,
}

impl Cut<'_> {
    fn excess(&self) -> Duration {
        let excess = |RankCut { own, target }: &RankCut<'_>| {
            (own.times.gpu - target.gpu) + (own.times.host - target.host)
        };
        self.ranks.iter().map(excess).sum()
    }

    fn drops_waits(&self) -> bool {
        self.ranks.iter().any(|cut| cut.own.times.waits > cut.target.waits)
    }
}

impl RankCut<'_> {
    fn apply(&self, program: &mut Program) {
        let (own, target) = (self.own.times, self.target);
        let factor = |own: Duration, target: Duration| {
            if target < own { target.fraction_of(own) } else { 1.0 }
        };
        let (gpu, host) = (factor(own.gpu, target.gpu), factor(own.host, target.host));
        // Which of its waits the other lacks is not known, so those that stay are spread evenly.
        let syncs: Vec<_> =
            self.own.steps.iter().copied().filter(|&step| program.is_sync(step)).collect();
        let kept = |syncs: usize| (syncs * target.waits).div_ceil(own.waits.max(1));
        for (before, &step) in syncs.iter().rev().enumerate() {
            if kept(before + 1) == kept(before) {
                program.drop_sync(step);
            }
        }
        for &step in &self.own.steps {
            match &mut program.steps[step.index()] {
                Step::Command(_) => {
                    program.scale_command(step, gpu);
                    program.shorten_call(step, host);
                }
                Step::Work(time) => time.scale(host),
                _ => {}
            }
        }
    }
}

fn change(name: &str, [a, b]: [&Grouped<'_>; 2], part: i64) -> GroupChange {
    let [before, after] = [a, b].map(|side| side.groups.get(name).map(|group| group.times));
    let figures = |times: StepTimes| GroupFigures {
        commands: times.commands,
        waits: times.waits,
        gpu_ns: Ns(times.gpu),
        host_ns: Ns(times.host),
    };
    let (status, note) = match (before, after) {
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
                        count(before, "")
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
        status,
        part_ns: SignedNs(part),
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
    GroupChange { name, status: Presence::Both, part_ns: SignedNs(part), a: None, b: None, note }
}
