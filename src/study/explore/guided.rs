//! The search for programs that cannot be settled: it varies the worst run so far, near where that is worst.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdsim_models::spec::PolicyName;
use cmdsim_sim::{DrawKey, Drawn, Duration, Script, Support, Tie, Time, stream};
use foldhash::HashMap;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rayon::prelude::*;

use super::budget::Meter;
use super::judge::{Aim, Judge, WitnessRun, Worst};
use super::witness::Witness;
use crate::analysis::response::Pass;
use crate::input::Error;
use crate::program::{Instance, StepId};
use crate::trace::Command;

/// Variants of one run that are tried side by side.
const BROOD: u64 = 8;
/// More than this seldom finds anything, and each is a whole run.
const MOST_RUNS: u64 = 50_000;
const NANOSECOND: Duration = Duration::from_ns(1);

pub(super) fn search(judge: &Judge, meter: &mut Meter<'_>, worst: &mut Worst) -> Result<(), Error> {
    let mut parents = BTreeMap::<Aim, Arc<WitnessRun>>::new();
    for round in 0.. {
        let is_graded = |aim: &Aim| aim.fault().is_none() || worst.0.len() == 1;
        let aims: Vec<_> = worst.0.keys().copied().filter(is_graded).collect();
        if meter.spent(0) >= 1.0 || meter.runs >= MOST_RUNS {
            break;
        }
        // A run that is cut off before any pass is done has reached nothing.
        let aim = aims.get(round as usize % aims.len().max(1)).copied().unwrap_or(Aim::Makespan);
        let best = worst.0.get(&aim).map(|own| &own.1);
        let is_as_bad = |own: &&Arc<WitnessRun>| {
            best.is_none_or(|best| own.reached.get(&aim) >= best.reached.get(&aim))
        };
        let parent = match parents.get(&aim).filter(is_as_bad).or(best) {
            Some(known) => known.clone(),
            None => judge.run(Witness::new(judge.scenario.settings.seed, Script::default()))?,
        };
        let breeder = Breeder::new(judge, &parent, aim);
        let child = |number| {
            judge.run(breeder.vary(&mut stream(judge.scenario.settings.seed, round, number)))
        };
        for child in (0..BROOD).into_par_iter().map(child).collect::<Vec<_>>() {
            let child = child?;
            meter.runs += 1;
            meter.spend(child.steps());
            worst.note(&child);
            // One that is only as bad moves the search on, too.
            if child.reached.get(&aim) >= worst.0.get(&aim).map(|own| &own.0) {
                parents.insert(aim, child);
            }
        }
    }
    Ok(())
}

/// Makes variants of one run.
struct Breeder<'t> {
    parent: &'t WitnessRun,
    /// Each draw, in order of when it takes effect, and its command if it is one's time.
    draws: Vec<(Time, &'t Drawn, Option<Command<'t>>)>,
    by_command: HashMap<usize, &'t Drawn>,
    /// Of the loop that is aimed at, the worst first.
    passes: Vec<Pass>,
    /// Whether the seed decides something that no script can: random ranks, or values drawn once a run.
    needs_seeds: bool,
}

impl<'t> Breeder<'t> {
    fn new(judge: &Judge, parent: &'t WitnessRun, aim: Aim) -> Self {
        let trace = &parent.trace;
        let commands: HashMap<_, _> =
            trace.commands().map(|own| (trace.instance(own.event()), own)).collect();
        let place = |drawn: &'t Drawn| {
            let command = commands
                .get(&Instance { step: StepId(drawn.maker), ordinal: drawn.key.pass })
                .copied();
            (command.and_then(|own| own.started()).unwrap_or(drawn.at), drawn, command)
        };
        let mut draws: Vec<_> = parent.log().draws.iter().map(place).collect();
        draws.sort_by_key(|own| own.0);
        let loops = trace
            .timed_loops()
            .into_iter()
            .filter(|own| aim == Aim::Makespan || aim == Aim::Response(judge.loop_of(own.step)));
        let mut passes: Vec<_> = loops.flat_map(|own| own.passes).collect();
        passes.sort_by_key(|pass| {
            std::cmp::Reverse(if aim == Aim::Makespan {
                pass.done.unwrap_or(trace.end).elapsed()
            } else {
                pass.response_by(trace.end)
            })
        });
        let by_command = draws
            .iter()
            .filter_map(|&(_, drawn, command)| Some((command?.id().index(), drawn)))
            .collect();
        let by_seed = [PolicyName::Random, PolicyName::CriticalPath].contains(&trace.spec().policy);
        Self {
            parent,
            draws,
            by_command,
            passes,
            needs_seeds: by_seed || trace.program.drawn.is_some(),
        }
    }

    fn vary(&self, rng: &mut impl Rng) -> Witness {
        let (mut seed, mut script) =
            (self.parent.witness.seed, Script::clone(&self.parent.witness.script));
        let pass = if rng.random_bool(0.6) { self.passes.first() } else { self.passes.choose(rng) };
        let anywhere = Time::from(self.parent.trace.makespan().scaled(rng.random()));
        let (from, to) = pass
            .map_or((anywhere, anywhere), |pass| (pass.release, pass.done.unwrap_or(pass.release)));
        match rng.random_range(0..if self.needs_seeds { 24 } else { 16 }) {
            16.. => seed = rng.random::<u32>().into(),
            // A fresh start.
            0 => (seed, script) = (rng.random::<u32>().into(), Script::default()),
            1 => {
                script.draws.extend(self.draws.iter().map(|own| (own.1.key, any_value(own.1, rng))))
            }
            2..4 => self.break_a_tie(from, &mut script, rng),
            4..9 => self.align(from, to, &mut script.draws, rng),
            _ if self.draws.is_empty() => seed = rng.random::<u32>().into(),
            _ => {
                for _ in 0..1 << rng.random_range(0..3) {
                    script.draws.extend(self.before(to, rng).map(|place| {
                        (self.draws[place].1.key, any_value(self.draws[place].1, rng))
                    }));
                }
            }
        }
        Witness::new(seed, script)
    }

    /// The place of a draw that takes effect by then, and mostly not long before.
    fn before(&self, time: Time, rng: &mut impl Rng) -> Option<usize> {
        let earlier = self.draws.partition_point(|own| own.0 <= time);
        let reach = 1u32 << rng.random_range(1..7);
        Some(earlier.checked_sub(1)?.saturating_sub(rng.random_range(0..reach) as usize))
    }

    fn break_a_tie(&self, near: Time, script: &mut Script, rng: &mut impl Rng) {
        let ties = &self.parent.log().ties;
        let first = ties.partition_point(|own| own.1 < near) as u32;
        let position = if rng.random() {
            first + rng.random_range(0..6)
        } else {
            rng.random_range(0..=ties.len() as u32)
        };
        if let Some(&(Tie { among, .. }, _)) = ties.get(position as usize) {
            script.ties.insert(position, Tie { picked: rng.random_range(0..among), among });
        }
    }

    /// Has a command end just before an instant, so that whatever follows it gets in first; and makes what runs from
    /// then `until` as long as can be. Windows like that are too narrow for chance to hit.
    fn align(
        &self,
        instant: Time,
        until: Time,
        draws: &mut BTreeMap<DrawKey, Duration>,
        rng: &mut impl Rng,
    ) {
        let earlier = self.draws.partition_point(|own| own.0 < instant);
        let Some(place) = earlier.checked_sub(1 + rng.random_range(0..3u32) as usize) else {
            return;
        };
        let (mut command, target) = (self.draws[place].2, instant - NANOSECOND);
        let Some(end) = command.and_then(|own| own.finished()) else { return };
        let later = self.draws[place + 1..].iter().take_while(|own| own.0 <= until.max(end));
        draws.extend(later.map(|own| (own.1.key, own.1.support.ends()[1])));
        let mut shift = end.elapsed().abs_diff(target.elapsed());
        while let Some(own) = command.filter(|_| !shift.is_zero()) {
            if let Some(drawn) = self
                .by_command
                .get(&own.id().index())
                .filter(|drawn| !matches!(drawn.support, Support::OneOf(_)))
            {
                let [least, most] = drawn.support.ends();
                let value = if end < target { drawn.value + shift } else { drawn.value - shift }
                    .clamp(least, most);
                shift = shift - value.abs_diff(drawn.value);
                draws.insert(drawn.key, value);
            }
            let record = own.record();
            let holder =
                record.behind.get().or(record.cause.command()).map(|id| self.parent.trace.at(id));
            command = holder.filter(|holder| holder.started() < own.started());
        }
    }
}

/// Mostly one of the ends.
fn any_value(drawn: &Drawn, rng: &mut impl Rng) -> Duration {
    let [least, most] = drawn.support.ends();
    match (&drawn.support, rng.random_range(0..4)) {
        (_, 0) => least,
        (_, 1) => most,
        (Support::OneOf(values), _) => values.choose(rng).copied().unwrap_or(most),
        _ => most - Duration::from_ns(rng.random_range(0..=(most - least).as_ns())),
    }
}
