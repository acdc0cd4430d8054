//! A run can be led through other orders of ties.

use std::sync::Arc;

use cmdsim_sim::{Script, Tie, stream};
use rand::RngExt;

use super::generate::Coverage;
use super::property::for_all;
use super::verify;
use crate::scenario::Scenario;
use crate::trace::Trace;

fn following(scenario: &Scenario, script: &Script) -> Scenario {
    let mut scenario = scenario.clone();
    scenario.settings.script = Some(Arc::new(script.clone()));
    scenario
}

fn times(trace: &Trace) -> String {
    format!("{:?}", trace.commands().map(|own| own.record()).collect::<Vec<_>>())
}

#[test]
fn a_run_in_single_moves_is_the_usual_run() {
    let is_usual = |scenario: &Scenario| {
        assert_eq!(times(&following(scenario, &Script::default()).run()?), times(&scenario.run()?));
        Ok(())
    };
    for_all(0..5_000, Coverage::Everything, is_usual).unwrap();
}

#[test]
fn the_invariants_hold_when_ties_go_against_the_rule() {
    let holds = |scenario: &Scenario| {
        let (mut script, mut rng, mut next) =
            (Script::default(), stream(scenario.settings.seed, 0, 0), 0);
        loop {
            let steered = following(scenario, &script);
            let trace = steered.run()?;
            verify(&steered, &trace).into_iter().try_for_each(Err)?;
            next += rng.random_range(0..8);
            let Some(&(Tie { among, .. }, _)) = trace.choices.unwrap().ties.get(next as usize)
            else {
                return Ok(());
            };
            script.ties.insert(next, Tie { picked: rng.random_range(1..among), among });
            next += 1;
        }
    };
    for_all(0..1_500, Coverage::Everything, holds).unwrap();
}
