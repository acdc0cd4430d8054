//! The explorer against brute force, which makes one ordinary run for every value and every order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use cmdsim_sim::{Duration, Script, Support, Tie, stream};
use rand::RngExt;
use regex::Regex;

use super::budget::Meter;
use super::exhaustive::StateSearch;
use super::judge::{Aim, Judge};
use super::{Budget, Explorer, Witness};
use crate::checker::cases::generator::{Generator, Mix};
use crate::scenario::Scenario;

type MostReached = BTreeMap<Aim, Duration>;

/// `CASES=100` tries a hundred times as many.
fn cases(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("CASES").map_or(1, |factor| factor.parse().unwrap())
}

/// With some of its times made ranges, and all of them in this unit.
fn with_ranges(scenario: &Scenario, unit: &str) -> Scenario {
    static DRAWN: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r#"(time|timeout|offset|gap|latency): "(3|5)us""#).unwrap()
    });
    let ranged = DRAWN.replace_all(scenario.text(), |found: &regex::Captures<'_>| {
        format!(
            "{}: \"{}\"",
            &found[1],
            if &found[2] == "3" { "uniform(2us, 4us)" } else { "uniform(0us, 3us)" }
        )
    });
    let in_unit = |text: &str| {
        (0..10).fold(text.replace("500ns", "1us"), |text, digit| {
            text.replace(&format!("{digit}us"), &format!("{digit}{unit}"))
        })
    };
    let fields = scenario
        .device()
        .overrides
        .iter()
        .filter(|(_, value)| !["random", "critical-path"].contains(&&**value));
    fields.fold(in_unit(&ranged).parse().unwrap(), |own: Scenario, (key, value)| {
        own.with_device_field(key, in_unit(value)).unwrap()
    })
}

fn note(worst: &mut MostReached, reached: &MostReached) {
    for (&aim, &value) in reached {
        worst.entry(aim).and_modify(|most| *most = value.max(*most)).or_insert(value);
    }
}

/// `None` if that takes more than so many runs.
fn brute_force(judge: &Judge, most_runs: usize) -> Option<MostReached> {
    let (mut worst, mut open, mut runs) = (MostReached::new(), vec![(Script::default(), 0)], 0);
    while let Some((script, settled)) = open.pop() {
        runs += 1;
        let run = judge.run(Witness::new(judge.scenario.settings.seed, script.clone())).unwrap();
        // Most scenarios that have too many runs show it in their first.
        let ties = run.log().ties.iter().map(|own| f64::from(own.0.among));
        if runs == 1
            && ties.product::<f64>() * 3f64.powi(run.log().draws.len() as i32) > most_runs as f64
        {
            return None;
        }
        if let Some(drawn) =
            run.log().draws.iter().find(|drawn| !script.draws.contains_key(&drawn.key))
        {
            let Support::Between(least, most) = drawn.support else { unreachable!() };
            for ns in least.as_ns()..=most.as_ns() {
                let mut script = script.clone();
                script.draws.insert(drawn.key, Duration::from_ns(ns));
                open.push((script, settled));
            }
        } else {
            note(&mut worst, &run.reached);
            for (position, &(Tie { among, .. }, _)) in (0..).zip(&run.log().ties).skip(settled) {
                for picked in 1..among {
                    let mut script = script.clone();
                    script.ties.insert(position, Tie { picked, among });
                    open.push((script, position as usize + 1));
                }
            }
        }
        if runs + open.len() > most_runs {
            return None;
        }
    }
    Some(worst)
}

/// What the exhaustive search alone claims, if it settles the scenario.
fn claims(judge: &Judge, steps: u64) -> Option<MostReached> {
    let (search, is_done) =
        StateSearch::of_everything(judge, &mut Meter::new(Budget::Steps(steps), &|_| {}), 1.0)
            .unwrap();
    (is_done && search.doubts.is_empty()).then(|| search.sightings().collect())
}

fn witnesses_replay(scenario: &Scenario) {
    let found = Explorer::new(scenario).run().unwrap();
    assert_eq!(found.caveats(), [""; 0]);
    let replay =
        |witness: &Witness| scenario.with_witness(&witness.to_string().parse().unwrap()).unwrap();
    for case in found.worst_cases() {
        let trace = replay(&case.witness).run().unwrap();
        let passes = trace
            .timed_loops()
            .into_iter()
            .filter(|own| Some(&own.name) == case.loop_name.as_ref())
            .flat_map(|own| own.passes);
        assert_eq!(
            passes.filter_map(|pass| pass.response()).max().unwrap_or(trace.makespan()),
            case.worst
        );
    }
    for hazard in found.hazards() {
        let kind = hazard.finding.kind;
        let kind = if kind == crate::FindingKind::MissedDeadline { None } else { Some(kind) };
        let steered = replay(&hazard.witness);
        let misses =
            steered.run().unwrap().timed_loops().iter().any(|own| own.deadline_misses() > 0);
        assert!(
            kind.map_or(misses, |kind| steered.check().unwrap().iter().any(|own| own.kind == kind))
        );
    }
}

#[test]
fn it_agrees_with_brute_force_and_every_witness_replays() {
    let (compared, mix) = (AtomicU64::new(0), Mix::new().draws(false).buffers(true));
    let agrees = |scenario: &Scenario| {
        let scenario = with_ranges(scenario, "ns");
        let judge = Judge::new(&scenario);
        if scenario.program.first_draw.is_some()
            && let Some(expected) = brute_force(&judge, 300)
        {
            assert_eq!(claims(&judge, 100_000), Some(expected));
            witnesses_replay(&scenario);
            compared.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    };
    mix.clone().steps(5).for_all(cases(6_000), agrees).unwrap();
    mix.clone().steps(2).timed_loops(1).for_all(cases(3_000), agrees).unwrap();
    mix.steps(1).timed_loops(2).for_all(cases(1_000), agrees).unwrap();
    assert!(compared.load(Ordering::Relaxed) > 2_000, "{compared:?}");
}

/// These are too large for brute force, and large enough for states to be merged.
#[test]
fn no_run_at_random_is_worse_than_it_says_and_every_witness_replays() {
    let (settled, mix) =
        (AtomicU64::new(0), Mix::new().draws(false).buffers(true).contention(false));
    let bounds = |scenario: &Scenario, unit| {
        let scenario = with_ranges(scenario, unit);
        let (judge, seed) = (Judge::new(&scenario), scenario.settings.seed);
        let Some(claimed) = claims(&judge, 1_500) else { return Ok(()) };
        let (mut seen, mut script, mut rng) =
            (claimed.clone(), Script::default(), stream(seed, 1, 1));
        for _ in 0..60 {
            let run = judge.run(Witness::new(seed, script))?;
            note(&mut seen, &run.reached);
            script = Script::clone(&run.witness.script);
            for drawn in &run.log().draws {
                let [least, most] = drawn.support.ends();
                if rng.random_bool(0.3) {
                    script.draws.insert(
                        drawn.key,
                        least
                            + Duration::from_ns(
                                (most - least).as_ns() * rng.random_range(0..=6) / 6,
                            ),
                    );
                }
            }
            for (position, &(Tie { among, .. }, _)) in (0..).zip(&run.log().ties) {
                if rng.random_bool(0.3) {
                    script.ties.insert(position, Tie { picked: rng.random_range(0..among), among });
                }
            }
        }
        assert_eq!(seen, claimed);
        witnesses_replay(&scenario);
        settled.fetch_add(1, Ordering::Relaxed);
        Ok(())
    };
    mix.clone().steps(12).for_all(cases(200), |scenario| bounds(scenario, "us")).unwrap();
    mix.steps(2).timed_loops(3).for_all(cases(150), |scenario| bounds(scenario, "ns")).unwrap();
    assert!(settled.load(Ordering::Relaxed) > 100, "{settled:?}");
}
