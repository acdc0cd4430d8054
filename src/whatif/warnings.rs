//! What a what-if cannot change, and why its prediction may be off.

use super::{Change, WhatIf};
use crate::input::shorten;
use crate::program::range::RangeKind;
use crate::program::step::CommandStep;
use crate::program::{Program, Step, StepId};
use crate::scenario::Scenario;

impl WhatIf {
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
        let steps = program.ranges.iter().filter(|range| range.kind == RangeKind::Step);
        let has_several_steps =
            || foldhash::HashSet::from_iter(steps.map(|own| program.range_name(own))).len() > 1;
        let changes_some_ranks =
            matches!(self.0.change, Change::MedianRanks) || self.0.ranks.is_some();
        let doubts = [
            (changes_some_ranks && program.commands().any(is_uncoupled)).then_some(
                "some exchanges keep their recorded times, with the wait for their peers inside, so no other rank gains or \
                 loses through them; the real change may be far larger",
            ),
            (matches!(self.0.change, Change::MedianRanks) && has_several_steps()).then_some(
                "it goes by each rank's total over all steps; if a different rank is slow in each, \
                 pick one step with --range",
            ),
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
}
