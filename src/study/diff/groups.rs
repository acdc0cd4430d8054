//! A run's steps in groups, under names that match those of the other run.

use std::collections::{BTreeMap, BTreeSet};

use cmdsim_models::GpuId;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::analysis::profile::{Grouping, StepTimes};
use crate::program::range::{RangeKind, frame_parts};
use crate::program::{Program, Step, StepId};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::ranks_of;

pub(super) const HOST: &str = "the host's work and launches";

#[derive(Clone, Default)]
pub(super) struct GroupSteps {
    pub steps: Vec<StepId>,
    pub times: StepTimes,
}

/// One run, with its steps in groups.
pub(super) struct Grouped<'a> {
    pub scenario: &'a Scenario,
    pub trace: &'a Trace,
    pub groups: IndexMap<&'a str, GroupSteps>,
    /// Each group again, rank by rank. A run whose steps cannot be told apart by rank counts as one rank.
    pub by_rank: HashMap<&'a str, BTreeMap<Option<GpuId>, GroupSteps>>,
}

impl<'a> Grouped<'a> {
    /// An annotation, module or operator that the other run lacks is one group, with all that is in it.
    pub fn new(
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

    pub fn times_on(&self, group: &str, rank: Option<GpuId>) -> StepTimes {
        let own = self.by_rank.get(group).and_then(|ranks| ranks.get(&rank));
        own.map(|own| own.times).unwrap_or_default()
    }

    /// The GPU, if any, that has most of what a group's times differ by.
    pub fn most_changed_rank(&self, other: &Self, group: &str) -> Option<GpuId> {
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

    /// The commonest kernel of a group, of those that the other run's group lacks.
    pub fn own_kernel(&self, other: &Self, group: &str) -> Option<&'a str> {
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
pub(super) fn moved_frames<'a>(a: &'a Program, b: &'a Program) -> HashMap<&'a str, &'a str> {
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
pub(super) fn renamed_annotation<'a>(a: &'a Program, b: &'a Program) -> Option<(&'a str, &'a str)> {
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

/// Each step's rank; or nothing, unless both programs tell which each command is on.
fn comparable_ranks(program: &Program, other: &Program) -> Vec<Option<GpuId>> {
    let known = |program: &Program| {
        let ranks = ranks_of(program);
        program.commands().all(|(step, _)| ranks[step.index()].is_some()).then_some(ranks)
    };
    let has_ranks = program.gpu_count() > 1;
    has_ranks.then(|| known(other).and(known(program))).flatten().unwrap_or_default()
}
