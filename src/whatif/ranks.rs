//! Which rank each step belongs to, and making the slower ranks as fast as the median.

use std::collections::BTreeMap;

use cmdsim_models::GpuId;
use cmdsim_sim::Duration;

use crate::program::{Program, Step, StepId};
use crate::trace::Trace;

/// For each step: a command's GPU, and for any other the one GPU that its thread drives. `None` where that is not one.
pub(crate) fn ranks_of(program: &Program) -> Vec<Option<GpuId>> {
    let gpu_of = |step: &Step| match step {
        Step::Command(command) => {
            let is_fixed = !command.has_varying_queue();
            Some(is_fixed.then(|| program[program[command.descriptor].queue].gpu))
        }
        _ => None,
    };
    let mut ranks = vec![None; program.steps.len()];
    for thread in &program.threads {
        let own = thread.steps.start as usize..thread.steps.end as usize;
        let driven = program.steps[own.clone()]
            .iter()
            .filter_map(gpu_of)
            .reduce(|all, one| all.filter(|_| all == one));
        for step in own {
            ranks[step] = gpu_of(&program.steps[step]).unwrap_or(thread.gpu.or(driven.flatten()));
        }
    }
    ranks
}

/// A factor for each step that is to be faster. Kernels, transfers and host work are each taken by their label, and a rank
/// whose time in one is above the median of the ranks that have it is brought down to that.
pub(super) fn factors_to_median(trace: &Trace) -> Vec<(StepId, f64)> {
    let (program, times) = (&trace.program, trace.step_times(&[]));
    let mut groups = BTreeMap::<_, BTreeMap<GpuId, (Duration, Vec<StepId>)>>::new();
    for (id, rank) in program.step_ids().zip(ranks_of(program)) {
        let (group, time) = match &program.steps[id.index()] {
            Step::Command(command) if !program.attributes_of(command).communication => (
                (Some(program[command.descriptor].kind), program.label_of(id)),
                times[id.index()].gpu,
            ),
            Step::Work(_) => ((None, Some(program.work_title(id))), times[id.index()].host),
            _ => continue,
        };
        if let Some(own) =
            rank.map(|rank| groups.entry(group).or_default().entry(rank).or_default())
        {
            own.0 += time;
            own.1.push(id);
        }
    }
    let factors = groups.into_values().flat_map(|ranks| {
        let mut totals: Vec<_> = ranks.values().map(|own| own.0).collect();
        totals.sort_unstable();
        let median = totals[(totals.len() - 1) / 2];
        let slower = ranks.into_values().filter(move |own| own.0 > median);
        slower.flat_map(move |(total, steps)| {
            steps.into_iter().map(move |id| (id, median.fraction_of(total)))
        })
    });
    factors.collect()
}
