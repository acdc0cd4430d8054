//! What a run gains as each of its groups is cut down to its time in the other run.

use std::cmp::Reverse;

use cmdsim_sim::Duration;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::groups::{GroupSteps, Grouped};
use crate::analysis::profile::StepTimes;
use crate::input::Error;
use crate::program::{Program, Step};

/// So many groups are cut one by one. The others are cut together, and share that gain by their size.
const SIMULATED: usize = 10;

impl Grouped<'_> {
    /// What the makespan gains, in picoseconds, as each group is cut down to its time in `other`. Gains depend on
    /// each other, so they are the mean of cutting the largest first and cutting it last.
    pub fn gains(&self, other: &Self) -> Result<IndexMap<&str, i64>, Error> {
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
                    program.scale_call(step, host);
                }
                Step::Work(time) => time.scale(host),
                _ => {}
            }
        }
    }
}
