//! What-ifs: rewrites of a program that stand for a change to the real one.

mod pattern;
mod ranks;

use std::collections::BTreeSet;
use std::fmt;

use crate::input::{Error, shorten};
use crate::program::step::CommandStep;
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

    /// What it matches in a scenario but has to leave as it is, and why.
    pub fn warnings(&self, scenario: &Scenario) -> Vec<String> {
        let program = &*scenario.program;
        let Some(matches) =
            self.pattern().map(|pattern| self.confined(program, pattern.matches(program)))
        else {
            return self.doubts(program);
        };
        let fused = if let Change::Fuse(_) = self.0.change {
            program.fusable(&matches)
        } else {
            Vec::new()
        };
        let fused: foldhash::HashSet<StepId> =
            fused.into_iter().flat_map(<[StepId; 2]>::from).collect();
        let mut reasons = indexmap::IndexMap::new();
        for id in program.step_ids().filter(|id| matches[id.index()] && !fused.contains(id)) {
            if let Some(why) = self.why_it_leaves(program, id) {
                reasons.entry(why).or_insert((id, 0)).1 += 1;
            }
        }
        let lines = reasons.into_iter().map(|(why, (id, steps)): (_, (_, usize))| {
            let title =
                shorten(program.titles(id).next().unwrap_or_else(|| program.work_title(id)), 40);
            match steps {
                1 => format!("it leaves {title} as it is: {why}"),
                _ => format!("it leaves {title} and {} more as they are: {why}", steps - 1),
            }
        });
        let moves_kernels = matches!(self.0.change, Change::Overlap(_));
        let doubts = moves_kernels.then(|| program.doubts_about_contention(&matches));
        lines.chain(self.doubts(program)).chain(doubts.into_iter().flatten()).collect()
    }

    fn doubts(&self, program: &Program) -> Vec<String> {
        let moves_the_host =
            matches!(self.0.change, Change::ScaleHost(_) | Change::DropSyncs | Change::DropSync(_));
        let is_unrecorded_wait = |id: StepId| {
            matches!(program.steps[id.index()], Step::Work(_))
                && program.is_unrecorded(id)
                && !program.is_late_start(id)
        };
        let pins = || {
            let matches = self.matches(program);
            program.step_ids().any(|id| {
                program.is_pageable(id)
                    && program.is_sync(id)
                    && matches.as_ref().is_none_or(|all| all[id.index()])
            })
        };
        let is_uncoupled = |(_, own): (StepId, &CommandStep)| {
            program.attributes_of(own).communication && !program.is_exchange(own)
        };
        let doubts = [
            (matches!(self.0.change, Change::ScaleNetwork(_)) && program.commands().any(is_uncoupled)).then_some(
                "some exchanges keep their recorded times, with the wait for their peers inside; that wait is scaled too, so the real change is smaller",
            ),
            (matches!(self.0.change, Change::ScaleNetwork(factor) if factor < 1.0) && self.0.ranks.is_some())
                .then_some("an exchange lasts as long as its slowest part, so only those among these ranks alone get faster"),
            (matches!(self.0.change, Change::ScaleHost(_)) && self.0.ranks.is_some() && !program.is_replay())
                .then_some("on some ranks only, it changes the host's work and not the cost of its calls"),
            (moves_the_host && program.step_ids().any(is_unrecorded_wait)).then_some(
                "the host also waits for work that the trace does not show; that time stays as it is, so this gain is not to be trusted",
            ),
            (matches!(self.0.change, Change::DropSyncs | Change::DropSync(_)) && !program.is_replay() && pins())
                .then_some("it also pins the pageable transfers among them, since only a pinned one returns at once"),
            (matches!(self.0.change, Change::Graph(_)) && program.uses_graphs())
                .then_some("most of these commands are in graphs already, so it only joins those into larger ones"),
            (!matches!(self.0.change, Change::Overlap(_)) && program.was_recorded_sharing()).then_some(
                "many kernels ran beside others when recorded; those keep their times and their waits for room whatever they now meet, so the real gain may differ",
            ),
        ];
        doubts.into_iter().flatten().map(str::to_owned).collect()
    }

    fn why_it_leaves(&self, program: &Program, id: StepId) -> Option<&'static str> {
        let command = match &program.steps[id.index()] {
            Step::Command(command) => command,
            Step::Work(_)
                if matches!(self.0.change, Change::ScaleWork(..)) && program.is_unrecorded(id) =>
            {
                return Some("the trace does not show what took this time");
            }
            Step::Sync(sync)
                if matches!(self.0.change, Change::DropSync(_))
                    && !sync.events.is_empty()
                    && !program.is_sync(id) =>
            {
                return Some("a wait for another thread is no sync with the device");
            }
            _ => return None,
        };
        let is_in_graph = program.attributes_of(command).graph.is_some();
        let is_marker = program[command.descriptor].kind.is_marker();
        Some(match self.0.change {
            _ if is_marker && is_in_graph => return None,
            Change::Graph(_) if !program.can_capture(id) => {
                "a graph cannot hold a blocking command, or a transfer of pageable memory"
            }
            Change::Overlap(_) | Change::Remove(_) if is_marker => {
                "a marker or barrier stays in the queue that it orders"
            }
            Change::Overlap(_) if !program.can_move_aside(command) => {
                "in an out-of-order queue commands can already overlap"
            }
            Change::Scale(..) if is_marker => "a marker or barrier takes no time",
            Change::Fuse(_) => {
                "kernels are fused only where they follow each other in one thread, one in-order queue and one pass of a loop"
            }
            _ => return None,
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
            Change::Scale(pattern, factor) => write!(f, "--scale '{}={factor}'", pattern.quoted()),
            Change::ScaleHost(factor) => write!(f, "--scale-host {factor}"),
            Change::DropSyncs => f.write_str("--drop-syncs"),
            Change::Graph(pattern) => write!(f, "--graph '{}'", pattern.quoted()),
            Change::Pin => f.write_str("--pin"),
            Change::ScaleWork(pattern, factor) => {
                write!(f, "--scale-work '{}={factor}'", pattern.quoted())
            }
            Change::DropSync(pattern) => write!(f, "--drop-sync '{}'", pattern.quoted()),
            Change::Remove(pattern) => write!(f, "--remove '{}'", pattern.quoted()),
            Change::Fuse(pattern) => write!(f, "--fuse '{}'", pattern.quoted()),
            Change::Overlap(pattern) => write!(f, "--overlap '{}'", pattern.quoted()),
            Change::ScaleNetwork(factor) => write!(f, "--scale-network {factor}"),
            Change::MedianRanks => f.write_str("--median-ranks"),
        }?;
        let ranks = self
            .0
            .ranks
            .iter()
            .map(|ranks| ranks.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        ranks.into_iter().try_for_each(|ranks| write!(f, " --ranks {ranks}"))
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
        let run =
            matches!(what_if.0.change, Change::MedianRanks).then(|| self.run()).transpose()?;
        let factors = run.as_ref().map(factors_to_median).unwrap_or_default();
        Ok(self.edited(move |program| what_if.apply(program, &factors)))
    }

    pub(crate) fn with_what_ifs(&self, what_ifs: &[WhatIf]) -> Result<Self, Error> {
        what_ifs.iter().try_fold(self.clone(), |scenario, what_if| scenario.with_what_if(what_if))
    }
}
