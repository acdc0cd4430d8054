//! A run can be led through other orders of ties.

use std::sync::Arc;

use cmdsim_sim::{Script, Tie, stream};
use rand::RngExt;

use crate::checker::cases::property::for_all;
use crate::checker::cases::random_scenario::Coverage;
use crate::checker::verify;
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
fn each_kind_of_tie_can_go_the_other_way() {
    let queues = r#"queues: [(name: "q", count: 2)]"#;
    let [a, b] = [("a", 0), ("b", 1)]
        .map(|(name, queue)| format!(r#"Kernel(name: "{name}", queue: "q{queue}", time: "1us")"#));
    let one_queue = b.replace("q1", "q0");
    for fields in [
        // Two kernels of one rank, ready together.
        format!("{queues}, host: [{a}, {b}]"),
        // Two threads that can run.
        format!(r#"{queues}, host: [{a}], threads: [(name: "t", steps: [{one_queue}])]"#),
    ] {
        let scenario: Scenario = format!("Scenario({fields})").parse().unwrap();
        let b_starts = |script: Script| {
            let trace = following(&scenario, &script).run().unwrap();
            trace.command("b").unwrap().started().unwrap().to_string()
        };
        assert_eq!(b_starts(Script::default()), "1 µs");
        let ties = [(0, Tie { picked: 1, among: 2 })].into();
        assert_eq!(b_starts(Script { ties, ..Script::default() }), "0");
    }
}

#[test]
fn a_run_is_decided_by_its_script_whatever_the_seed() {
    let repeats = |scenario: &Scenario| {
        // No script holds random ranks, the draws of the trial run for longest paths, or values drawn once a run.
        let policy = scenario.device().get("policy");
        if matches!(policy.as_deref(), Some("random" | "critical-path"))
            || scenario.program.has_drawn_values()
        {
            return Ok(());
        }
        let first = following(scenario, &Script::default()).run()?;
        let made = &first.choices.as_ref().unwrap().draws;
        let draws = made.iter().map(|drawn| (drawn.key, drawn.value)).collect();
        let script = Script { draws, ..Script::default() };
        let second = following(&scenario.with_seed(u64::MAX), &script).run()?;
        assert_eq!(times(&second), times(&first));
        assert!(second.choices.unwrap().follows(&script));
        Ok(())
    };
    for_all(0..1_000, Coverage::Everything, repeats).unwrap();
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
