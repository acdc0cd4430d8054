//! What-ifs: rewrites of a program that stand for a change to the real one.

mod pattern;
mod ranks;
mod warnings;

use std::collections::BTreeSet;
use std::fmt;

use crate::input::{Error, shell_quoted};
use crate::program::{Program, Step, StepId};
use crate::scenario::Scenario;
use pattern::Pattern;
pub(crate) use pattern::Titles;
use ranks::factors_to_median;
pub(crate) use ranks::ranks_of;

/// A change whose effect is to be predicted. A pattern is a regular expression, found anywhere in a step's
/// name or label, or in a range around it: a profiler step, an annotation, a module, a frame or an operator.
///
/// ```
/// use cmdsim::{Scenario, WhatIf};
///
/// let before: Scenario = r#"Scenario(host: [Kernel(label: "sgemm", time: "4ms")])"#.parse()?;
/// let after = before.with_what_if(&WhatIf::scale("gemm", 0.25)?)?;
/// assert_eq!(after.run()?.makespan().to_string(), "1 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct WhatIf(ScopedChange);

/// The fields of a [`WhatIf`], which was released as a tuple struct.
#[derive(Clone, Debug)]
struct ScopedChange {
    change: Change,
    /// The GPUs that it is confined to, in ascending order.
    ranks: Option<Vec<u32>>,
}

#[derive(Clone, Debug)]
enum Change {
    Scale(Pattern, f64),
    ScaleHost(f64),
    DropSyncs,
    Overlap(Pattern),
    ScaleWork(Pattern, f64),
    DropSync(Pattern),
    Remove(Pattern),
    Fuse(Pattern),
    Graph(Pattern),
    Pin,
    ScaleNetwork(f64),
    MedianRanks,
}

fn checked(factor: f64) -> Result<f64, Error> {
    let error = || {
        Error::input(format!(
            "a factor is a number from 0 to 1e9, such as 0.5 for twice as fast, not {factor}"
        ))
    };
    (0.0..=1e9).contains(&factor).then_some(factor).ok_or_else(error)
}

impl WhatIf {
    fn of(change: Change) -> Self {
        Self(ScopedChange { change, ranks: None })
    }

    /// Matching commands take `factor` times as long.
    pub fn scale(pattern: &str, factor: f64) -> Result<Self, Error> {
        Ok(Self::of(Change::Scale(Pattern::new(pattern)?, checked(factor)?)))
    }

    /// The host's work and calls take `factor` times as long.
    pub fn scale_host(factor: f64) -> Result<Self, Error> {
        Ok(Self::of(Change::ScaleHost(checked(factor)?)))
    }

    /// The host waits for the device only the last time.
    pub fn drop_syncs() -> Self {
        Self::of(Change::DropSyncs)
    }

    /// Matching commands move to a queue of their own. What followed them still waits for them.
    pub fn overlap(pattern: &str) -> Result<Self, Error> {
        Ok(Self::of(Change::Overlap(Pattern::new(pattern)?)))
    }

    /// Host work in matching ranges, or with a matching label, takes `factor` times as long.
    pub fn scale_work(pattern: &str, factor: f64) -> Result<Self, Error> {
        Ok(Self::of(Change::ScaleWork(Pattern::new(pattern)?, checked(factor)?)))
    }

    /// The host no longer waits for the device in matching calls or ranges.
    pub fn drop_sync(pattern: &str) -> Result<Self, Error> {
        Ok(Self::of(Change::DropSync(Pattern::new(pattern)?)))
    }

    /// Matching commands go, and so do the host work and the waits in matching ranges.
    pub fn remove(pattern: &str) -> Result<Self, Error> {
        Ok(Self::of(Change::Remove(Pattern::new(pattern)?)))
    }

    /// Each run of matching kernels becomes one launch, which takes as long as they did together.
    pub fn fuse(pattern: &str) -> Result<Self, Error> {
        Ok(Self::of(Change::Fuse(Pattern::new(pattern)?)))
    }

    /// Each run of matching launches is replayed as a graph: one call, and a graph's gaps.
    pub fn graph(pattern: &str) -> Result<Self, Error> {
        Ok(Self::of(Change::Graph(Pattern::new(pattern)?)))
    }

    /// Pageable transfers become pinned.
    pub fn pin() -> Self {
        Self::of(Change::Pin)
    }

    /// Exchanges between GPUs take `factor` times as long, apart from their waits for peers.
    pub fn scale_network(factor: f64) -> Result<Self, Error> {
        Ok(Self::of(Change::ScaleNetwork(checked(factor)?)))
    }

    /// No rank's kernels, transfers or host work of one label take longer than the median rank's.
    pub fn median_ranks() -> Self {
        Self::of(Change::MedianRanks)
    }

    /// The same change, only to these GPUs and the threads that drive them.
    #[must_use]
    pub fn on_ranks(self, gpus: impl IntoIterator<Item = u32>) -> Self {
        Self(ScopedChange {
            ranks: Some(BTreeSet::from_iter(gpus).into_iter().collect()),
            ..self.0
        })
    }

    /// What must be true for the prediction to hold.
    pub fn assumption(&self) -> &str {
        match self.0.change {
            Change::Scale(..) => {
                "only the matching commands change, and their launches cost the same"
            }
            Change::ScaleHost(_) => {
                "all host work and calls change alike, and the device's times stay"
            }
            Change::DropSyncs => {
                "the host needs no result until the end, and no sync is what orders two queues"
            }
            Change::ScaleWork(..) => {
                "only the host's own work there changes, and not its launches, its waits or the device's times"
            }
            Change::DropSync(_) => {
                "the host does not need those results yet, and those waits order no two queues"
            }
            Change::Remove(_) => {
                "nothing needs what the matching steps made, and all else takes as long as before"
            }
            Change::Fuse(_) => {
                "a fused kernel takes as long as its parts together, and the host's work between them goes; add --scale for the memory traffic that it saves"
            }
            Change::Overlap(_) => {
                "the matching commands need nothing from their old queue, and have buffers enough; kernels that then meet slow each other only by their shapes and loads"
            }
            Change::Graph(_) => {
                "the same launches can be replayed every time, so that the host's short work between them goes"
            }
            Change::ScaleNetwork(_) => {
                "the latency and the bandwidth of the links change alike, and nothing else does"
            }
            Change::MedianRanks => {
                "the ranks do like work under like labels, so that a slower one could be as fast as the median"
            }
            Change::Pin => {
                "the data is in pinned memory already, and the host does not need those copies to block"
            }
        }
    }

    fn pattern(&self) -> Option<&Pattern> {
        match &self.0.change {
            Change::ScaleHost(_)
            | Change::DropSyncs
            | Change::Pin
            | Change::ScaleNetwork(_)
            | Change::MedianRanks => None,
            Change::Scale(pattern, _)
            | Change::ScaleWork(pattern, _)
            | Change::DropSync(pattern)
            | Change::Overlap(pattern)
            | Change::Remove(pattern)
            | Change::Graph(pattern)
            | Change::Fuse(pattern) => Some(pattern),
        }
    }

    /// Whether a step is of the sort that its pattern has to find.
    fn aims_at(&self, program: &Program, id: StepId) -> bool {
        let step = &program.steps[id.index()];
        match self.0.change {
            Change::ScaleWork(..) => matches!(step, Step::Work(_)),
            Change::DropSync(_) => program.is_sync(id),
            Change::Remove(_) => {
                matches!(step, Step::Work(_) | Step::Command(_)) || program.is_sync(id)
            }
            _ => matches!(step, Step::Command(_)),
        }
    }

    /// For each step whether it is aimed at and matches, unless the change is to the whole program.
    pub(crate) fn matches(&self, program: &Program) -> Option<Vec<bool>> {
        let own: Vec<_> = match self.0.change {
            Change::Pin => program.step_ids().map(|id| program.is_pageable(id)).collect(),
            Change::ScaleNetwork(_) => {
                let is_exchange = |step: &Step| matches!(step, Step::Command(own) if program.attributes_of(own).communication);
                program.steps.iter().map(is_exchange).collect()
            }
            _ => {
                let matches = program.step_ids().zip(self.pattern()?.matches(program));
                matches.map(|(id, is_match)| is_match && self.aims_at(program, id)).collect()
            }
        };
        Some(self.confined(program, own))
    }

    /// Of some steps, those that are on its ranks.
    fn confined(&self, program: &Program, mut steps: Vec<bool>) -> Vec<bool> {
        if let Some(chosen) = &self.0.ranks {
            for (is_in, rank) in steps.iter_mut().zip(ranks_of(program)) {
                *is_in &= rank.is_some_and(|gpu| chosen.binary_search(&gpu.0.into()).is_ok());
            }
        }
        steps
    }

    /// Why it cannot be confined to its ranks, or has no ranks to compare.
    fn check_ranks(&self, program: &Program) -> Result<(), Error> {
        if matches!(self.0.change, Change::MedianRanks) && program.gpu_count() < 2 {
            return Err(Error::input(
                "--median-ranks needs several GPUs; give a folder of ranks, or a scenario with `gpus`",
            ));
        }
        if let Some(&gpu) =
            self.0.ranks.iter().flatten().find(|&&gpu| gpu as usize >= program.gpu_count())
        {
            let last = program.gpu_count() - 1;
            return Err(Error::input(format!(
                "--ranks names GPU {gpu}, but the last is {last}; they count from 0"
            )));
        }
        if self.0.ranks.is_none() && !matches!(self.0.change, Change::MedianRanks) {
            return Ok(());
        }
        let matches = Self::of(self.0.change.clone()).matches(program);
        let is_changed = |id: StepId| match (&matches, &self.0.change) {
            (Some(matches), _) => matches[id.index()],
            (None, Change::DropSyncs) => program.is_sync(id),
            (None, Change::MedianRanks) => matches!(program.steps[id.index()], Step::Command(_)),
            (None, _) => matches!(program.steps[id.index()], Step::Work(_)),
        };
        let shared = program
            .step_ids()
            .zip(ranks_of(program))
            .find(|&(id, rank)| rank.is_none() && is_changed(id));
        shared.map_or(Ok(()), |(id, _)| {
            let fault = program[id].place.fault(format!("{self} has to tell ranks apart, and this step is not of one GPU"));
            Err(program.error(vec![fault.help("give each GPU a thread of its own, as with `count`, or write the step once for each")]))
        })
    }

    /// Whether it takes away an order between commands, on which the program may rely.
    pub(crate) fn loosens_order(&self) -> bool {
        matches!(
            self.0.change,
            Change::DropSyncs
                | Change::DropSync(_)
                | Change::Overlap(_)
                | Change::Remove(_)
                | Change::Pin
        )
    }

    fn matched_nothing(&self, program: &Program) -> Error {
        let noun = match self.0.change {
            Change::Pin => {
                return Error::input(
                    "--pin finds no pageable transfer; in a scenario, those are the ones with a `size` and `pageable: true`",
                );
            }
            Change::ScaleNetwork(_) => {
                return Error::input(format!("{self} finds no exchange between GPUs"));
            }
            Change::ScaleWork(..) => "host work",
            Change::DropSync(_) => "wait for the device",
            Change::Remove(_) => "command or host work",
            _ => "command",
        };
        let matches = self.pattern().map(|pattern| pattern.matches(program)).unwrap_or_default();
        let is_work = |(step, is_match): (&Step, bool)| is_match && matches!(step, Step::Work(_));
        let advice = if matches!(self.0.change, Change::Scale(..))
            && program.steps.iter().zip(matches).any(is_work)
        {
            "it matches only host work, which --scale-work changes".to_owned()
        } else {
            program.commonest_names(program.step_ids().filter(|&id| self.aims_at(program, id))).map_or(
                "give the steps a `name` or a `label`, or put them in a Range".to_owned(),
                |names| format!("a pattern matches a step in all its passes, and the most common names are {names}"),
            )
        };
        Error::input(format!("{self} matches no {noun}; {advice}"))
    }

    /// `factors` are those that bring ranks to the median.
    fn apply(&self, program: &mut Program, factors: &[(StepId, f64)]) {
        let on_ranks = self.confined(program, vec![true; program.steps.len()]);
        let found =
            |pattern: &Pattern, program: &Program| self.confined(program, pattern.matches(program));
        let matches = self.matches(program).unwrap_or_default();
        let steps =
            program.step_ids().zip(&matches).filter_map(|(id, is_match)| is_match.then_some(id));
        program.what_ifs.push(self.to_string());
        match &self.0.change {
            Change::Scale(_, factor) | Change::ScaleNetwork(factor) => {
                program.scale(*factor, |command| matches[command.step.index()])
            }
            Change::MedianRanks => {
                for &(id, factor) in factors.iter().filter(|(id, _)| on_ranks[id.index()]) {
                    program.scale_step(id, factor);
                }
            }
            Change::ScaleHost(factor) if self.0.ranks.is_some() => {
                program.scale_host_in(&on_ranks, *factor)
            }
            Change::DropSyncs if self.0.ranks.is_some() => program.drop_syncs_in(&on_ranks),
            Change::ScaleHost(factor) => program.scale_host(*factor, *factor),
            Change::ScaleWork(_, factor) => steps.for_each(|id| program.scale_work(id, *factor)),
            Change::DropSyncs => program.drop_syncs(),
            Change::DropSync(_) => steps.for_each(|id| program.drop_sync(id)),
            Change::Overlap(_) => program.move_aside(|command| matches[command.step.index()]),
            Change::Remove(_) => program.remove(steps),
            Change::Graph(pattern) => program.capture(&found(pattern, program)),
            Change::Pin => steps.for_each(|id| program.pin(id)),
            Change::Fuse(pattern) => program.fuse(&found(pattern, program)),
        }
    }
}

/// As on the command line.
impl fmt::Display for WhatIf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.change {
            Change::Scale(pattern, factor) => {
                write!(f, "--scale {}", shell_quoted(&format!("{pattern}={factor}")))
            }
            Change::ScaleHost(factor) => write!(f, "--scale-host {factor}"),
            Change::DropSyncs => f.write_str("--drop-syncs"),
            Change::Graph(pattern) => write!(f, "--graph {}", shell_quoted(&pattern.to_string())),
            Change::Pin => f.write_str("--pin"),
            Change::ScaleWork(pattern, factor) => {
                write!(f, "--scale-work {}", shell_quoted(&format!("{pattern}={factor}")))
            }
            Change::DropSync(pattern) => {
                write!(f, "--drop-sync {}", shell_quoted(&pattern.to_string()))
            }
            Change::Remove(pattern) => write!(f, "--remove {}", shell_quoted(&pattern.to_string())),
            Change::Fuse(pattern) => write!(f, "--fuse {}", shell_quoted(&pattern.to_string())),
            Change::Overlap(pattern) => {
                write!(f, "--overlap {}", shell_quoted(&pattern.to_string()))
            }
            Change::ScaleNetwork(factor) => write!(f, "--scale-network {factor}"),
            Change::MedianRanks => f.write_str("--median-ranks"),
        }?;
        let Some(ranks) = &self.0.ranks else { return Ok(()) };
        write!(f, " --ranks {}", ranks.iter().map(u32::to_string).collect::<Vec<_>>().join(","))
    }
}

impl Scenario {
    /// The same after a change. A pattern that matches nothing is an error.
    pub fn with_what_if(&self, what_if: &WhatIf) -> Result<Self, Error> {
        what_if.check_ranks(&self.program)?;
        if what_if.matches(&self.program).is_some_and(|matches| !matches.contains(&true)) {
            return Err(what_if.matched_nothing(&self.program));
        }
        let what_if = what_if.clone();
        self.rewritten(move |scenario, program| {
            // Another value of a parameter may give other ranks, with other times.
            what_if.check_ranks(program)?;
            let run = matches!(what_if.0.change, Change::MedianRanks).then(|| scenario.run());
            what_if.apply(
                program,
                &run.transpose()?.as_ref().map(factors_to_median).unwrap_or_default(),
            );
            Ok(())
        })
    }

    pub(crate) fn with_what_ifs(&self, what_ifs: &[WhatIf]) -> Result<Self, Error> {
        what_ifs.iter().try_fold(self.clone(), |scenario, what_if| scenario.with_what_if(what_if))
    }
}
