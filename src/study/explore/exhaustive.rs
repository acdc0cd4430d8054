//! The search through all states of a run, for all values of its draws at once.
//!
//! States are taken in order of progress, so that those with one signature wait together and can be merged, as in a
//! schedule-abstraction graph (Nasri and Brandenburg, 2017). Each keeps the edges that led to it, along which the draws
//! of a witness are found backwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cmdsim_sim::symbolic::{
    self, Branch, Derivation, Doubt, Grain, Route, TooHard, Unknowns, Valuation,
};
use cmdsim_sim::{Duration, Script, Span, Tie};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::budget::Meter;
use super::judge::{Aim, Judge, WitnessRun};
use super::witness::Witness;
use crate::input::Error;
use crate::scenario::{DonePass, OpenRun, Reached};

/// About so many successors are made between two looks at the limits.
const BATCH: usize = 1_024;
/// These two bound the memory: the states that wait, and the ways through one stretch.
const MOST_WAITING: usize = 20_000;
const MOST_BRANCHES: usize = 4_096;

/// A state that has been expanded, by its position.
#[derive(Clone, Copy)]
struct StateId(usize);

struct Approach {
    from: StateId,
    derivation: Derivation,
    ties: Vec<Tie>,
    /// How many ties went against the rule on the way from the start. Witnesses with fewer are preferred.
    departures: u32,
}

struct OpenState<'j> {
    run: Box<OpenRun<'j>>,
    approaches: Vec<Approach>,
}

struct Successor<'j> {
    key: Option<Arc<[u8]>>,
    unknowns: Unknowns,
    state: OpenState<'j>,
}

/// How bad it can get, and the last stretch of the way there.
type Sighting = (Duration, Approach);

#[derive(Default)]
struct Expansion<'j> {
    successors: Vec<Successor<'j>>,
    sightings: BTreeMap<Aim, Sighting>,
    doubts: BTreeSet<Doubt>,
    steps: u64,
    is_cut_short: bool,
}

pub(super) struct StateSearch<'j> {
    judge: &'j Judge,
    /// By progress.
    waiting: BTreeMap<u64, Vec<Successor<'j>>>,
    expanded: Vec<Vec<Approach>>,
    sightings: BTreeMap<Aim, Sighting>,
    /// How many commands had ended in the last state that was expanded.
    reached: usize,
    pub doubts: BTreeSet<Doubt>,
}

fn is_worse(known: &BTreeMap<Aim, Sighting>, aim: Aim, value: Duration, departures: u32) -> bool {
    known.get(&aim).is_none_or(|(most, way)| (value, way.departures) > (*most, departures))
}

impl<'j> StateSearch<'j> {
    /// Searches everything, and says whether it came to the end of every run within this part of the budget.
    pub fn of_everything(
        judge: &'j Judge,
        meter: &mut Meter<'_>,
        part: f64,
    ) -> Result<(Self, bool), Error> {
        let (mut search, is_too_coarse) =
            (Self::new(judge, None, Grain::Nanosecond)?, |own: &Self| {
                own.doubts.contains(&Doubt::TooCoarse)
            });
        let mut is_done = search.run(meter, part, is_too_coarse)?;
        if is_too_coarse(&search) {
            search = Self::new(judge, None, Grain::Picosecond)?;
            is_done = search.run(meter, part, |_| false)?;
        }
        Ok((search, is_done))
    }

    /// With `draws`, it searches only the orders of ties.
    fn new(judge: &'j Judge, draws: Option<Arc<Script>>, grain: Grain) -> Result<Self, Error> {
        let run = Box::new(judge.scenario.open_run(draws)?);
        let start = Successor {
            key: None,
            unknowns: Unknowns::new(grain),
            state: OpenState { run, approaches: Vec::new() },
        };
        let (expanded, sightings, doubts) = Default::default();
        Ok(Self {
            judge,
            waiting: [(0, vec![start])].into(),
            expanded,
            sightings,
            reached: 0,
            doubts,
        })
    }

    pub fn sightings(&self) -> impl Iterator<Item = (Aim, Duration)> {
        self.sightings.iter().map(|(&aim, sighting)| (aim, sighting.0))
    }

    /// About how many commands it has followed to their ends in every run.
    pub fn reached(&self) -> usize {
        self.reached
    }

    /// Says whether it came to the end of every run, before this part of the budget was spent and before `is_enough`.
    fn run(
        &mut self,
        meter: &mut Meter<'_>,
        part: f64,
        is_enough: impl Fn(&Self) -> bool,
    ) -> Result<bool, Error> {
        let mut batch_size = 2;
        while let Some((_, layer)) = self.waiting.pop_first() {
            let mut states = merged(layer);
            while !states.is_empty() {
                let first = self.expanded.len();
                let batch: Vec<_> = states.drain(..states.len().min(batch_size)).collect();
                let expand =
                    |(position, Successor { unknowns, state, .. }): (usize, &Successor<'j>)| {
                        self.expand(StateId(first + position), unknowns, state, &|steps| {
                            meter.spent(steps) >= part
                        })
                    };
                let expansions: Vec<_> = batch.par_iter().enumerate().map(expand).collect();
                meter.states += batch.len() as u64;
                self.reached = batch[0].state.run.commands_ended();
                self.expanded.extend(batch.into_iter().map(|own| own.state.approaches));
                let (mut is_cut_short, mut widest) = (false, 1);
                for expansion in expansions {
                    let expansion = expansion?;
                    meter.spend(expansion.steps);
                    is_cut_short |= expansion.is_cut_short;
                    widest = widest.max(expansion.successors.len());
                    self.take_in(expansion);
                }
                batch_size = (BATCH / widest).clamp(2, 4 * batch_size);
                if is_cut_short || is_enough(self) || !self.make_room() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Merges the states that wait if they are many, and says whether they are then few enough.
    fn make_room(&mut self) -> bool {
        let count = |waiting: &BTreeMap<u64, Vec<_>>| waiting.values().map(Vec::len).sum::<usize>();
        if count(&self.waiting) <= MOST_WAITING {
            return true;
        }
        self.waiting.values_mut().for_each(|layer| *layer = merged(std::mem::take(layer)));
        count(&self.waiting) <= MOST_WAITING * 3 / 4
    }

    fn take_in(&mut self, Expansion { successors, sightings, doubts, .. }: Expansion<'j>) {
        self.doubts.extend(doubts);
        for successor in successors {
            self.waiting.entry(successor.state.run.progress()).or_default().push(successor);
        }
        for (aim, sighting) in sightings {
            if is_worse(&self.sightings, aim, sighting.0, sighting.1.departures) {
                self.sightings.insert(aim, sighting);
            }
        }
    }

    /// Follows every way through a state's next stretch.
    fn expand(
        &self,
        id: StateId,
        unknowns: &Unknowns,
        state: &OpenState<'j>,
        is_spent: &dyn Fn(u64) -> bool,
    ) -> Result<Expansion<'j>, Error> {
        let (mut routes, mut expansion) = (vec![Route::default()], Expansion::default());
        while let Some(route) = routes.pop() {
            if is_spent(expansion.steps) || expansion.successors.len() >= MOST_BRANCHES {
                expansion.is_cut_short = true;
                break;
            }
            let (mut run, mut passes) = (state.run.clone(), Vec::new());
            let ((reached, signature), mut branch) = symbolic::follow(unknowns, route, || {
                let reached = run.go_on(&mut passes);
                let signature = matches!(reached, Ok(Reached::Junction)).then(|| run.signature());
                (reached, signature)
            });
            let program = &self.judge.scenario.program;
            let reached = reached.map_err(|fault| {
                program.error(vec![fault]).within("with other durations or ties")
            })?;
            routes.append(&mut branch.others);
            expansion.doubts.append(&mut branch.doubts);
            expansion.steps += 1 + branch.size().pow(2) / 100 + run.commands_ended() as u64 / 500;

            let against_the_rule = branch.ties.iter().filter(|tie| tie.picked > 0).count() as u32;
            let (ties, departures) = (branch.ties.clone(), state.departures() + against_the_rule);
            let approach =
                |derivation| Approach { from: id, derivation, ties: ties.clone(), departures };
            let mut outcome = self.note(
                &mut expansion,
                &branch,
                self.aims(&run, &reached, &passes),
                (departures, &approach),
            );
            if let Some(signature) = signature {
                outcome =
                    outcome.and(branch.settle(signature).map(|(key, unknowns, derivation)| {
                        expansion.successors.push(Successor {
                            key: key.map(Into::into),
                            unknowns,
                            state: OpenState { run, approaches: vec![approach(derivation)] },
                        });
                    }));
            }
            expansion.doubts.extend(outcome.err().map(|TooHard| Doubt::TooHard));
        }
        Ok(expansion)
    }

    /// What a stretch has come to.
    fn aims(&self, run: &OpenRun<'j>, reached: &Reached, passes: &[DonePass]) -> Vec<(Aim, Span)> {
        let mut aims = Vec::new();
        for pass in passes {
            let step = self.judge.loop_of(pass.step);
            aims.extend(pass.is_finished.then_some((Aim::Response(step), pass.response)));
            aims.extend(pass.missed.then_some((Aim::Miss(step), pass.response)));
        }
        match *reached {
            Reached::Junction => return aims,
            Reached::End(makespan) => aims.push((Aim::Makespan, makespan)),
            Reached::Deadlock => aims.push((Aim::Deadlock, Span::ZERO)),
            Reached::CutOff => {}
        }
        if self.judge.has_user_events || self.judge.scenario.program.has_buffers() {
            aims.extend(
                Judge::order(&run.clone().into_trace(reached)).map(|aim| (aim, Span::ZERO)),
            );
        }
        aims
    }

    fn note(
        &self,
        expansion: &mut Expansion<'j>,
        branch: &Branch,
        aims: Vec<(Aim, Span)>,
        (departures, approach): (u32, &dyn Fn(Derivation) -> Approach),
    ) -> Result<(), TooHard> {
        for (aim, span) in aims {
            let most = branch.maximum(span)?;
            if [&self.sightings, &expansion.sightings]
                .iter()
                .all(|known| is_worse(known, aim, most, departures))
            {
                expansion
                    .sightings
                    .insert(aim, (most, approach(branch.where_at_least(span, most))));
            }
        }
        Ok(())
    }

    /// The draws and ties of one way to a sighting, last stretch first. The ties count only if no states were merged.
    fn way_to(&self, aim: Aim) -> Option<Script> {
        let (mut script, mut ties) = (Script::default(), Vec::new());
        let (mut approaches, mut point) =
            (std::slice::from_ref(&self.sightings.get(&aim)?.1), Valuation::default());
        while !approaches.is_empty() {
            let approach;
            (approach, point) =
                approaches.iter().find_map(|own| Some((own, own.derivation.before(&point)?)))?;
            script.draws.extend(approach.derivation.draws(&point));
            ties.extend(approach.ties.iter().rev());
            approaches = &self.expanded[approach.from.0];
        }
        script.ties = (0..)
            .zip(ties.into_iter().rev())
            .filter(|(_, tie): &(_, Tie)| tie.picked > 0)
            .collect();
        Some(script)
    }

    /// An ordinary run that should get as far as a sighting. A merged state stands for runs whose ties are numbered
    /// differently, so if the draws alone do not do it, the ties are searched again for just those draws.
    pub fn witness(&self, aim: Aim, meter: &Meter<'_>) -> Result<Option<Arc<WitnessRun>>, Error> {
        let Some(Script { draws, ties, .. }) = self.way_to(aim) else { return Ok(None) };
        let (seed, value) = (self.judge.scenario.settings.seed, self.sightings[&aim].0);
        let run = |ties| {
            self.judge.run(Witness::new(
                seed,
                Script { at_upper_bounds: true, draws: draws.clone(), ties },
            ))
        };
        for ties in [BTreeMap::new(), ties] {
            let run = run(ties)?;
            if run.reached.get(&aim) >= Some(&value) {
                return Ok(Some(run));
            }
        }
        let mut orders = StateSearch::new(
            self.judge,
            Some(Arc::new(Script {
                at_upper_bounds: true,
                draws: draws.clone(),
                ties: BTreeMap::new(),
            })),
            Grain::default(),
        )?;
        orders.run(&mut meter.aside(), 0.25, |search| {
            search.sightings.get(&aim).is_some_and(|own| own.0 >= value)
        })?;
        orders.way_to(aim).map(|script| run(script.ties)).transpose()
    }
}

impl OpenState<'_> {
    fn departures(&self) -> u32 {
        self.approaches.first().map_or(0, |approach| approach.departures)
    }
}

fn merged<'j>(mut layer: Vec<Successor<'j>>) -> Vec<Successor<'j>> {
    let (mut alike, mut all) =
        (IndexMap::<_, Vec<_>, foldhash::fast::RandomState>::default(), Vec::new());
    layer.sort_by_key(|own| own.state.departures());
    for own in layer {
        match own.key {
            Some(key) => alike.entry(key).or_default().push((own.unknowns, own.state)),
            None => all.push(own),
        }
    }
    let absorb = |first: &mut OpenState<'j>, second: OpenState<'j>| {
        first.approaches.extend(second.approaches);
        first.approaches.sort_by_key(|approach| approach.departures);
    };
    let merge = |(key, states): (Arc<[u8]>, _)| {
        symbolic::merge(states, absorb).into_iter().map(move |(unknowns, state)| Successor {
            key: Some(key.clone()),
            unknowns,
            state,
        })
    };
    all.par_extend(Vec::from_iter(alike).into_par_iter().flat_map_iter(merge));
    all
}
