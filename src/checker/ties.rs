//! The chooser can replay a run, and lead it through other orders of ties.

use cmdsim_sim::Choice;

use super::generate::Coverage;
use super::property::for_all;
use super::{Invariant, Violation, verify};
use crate::scenario::Scenario;
use crate::trace::Trace;

fn replay(scenario: &Scenario, choices: &[Choice]) -> (Trace, Vec<Choice>) {
    let mut scenario = scenario.clone();
    scenario.settings.choices = Some(choices.to_vec());
    let trace = scenario.run().unwrap();
    let made = trace.choices.clone().unwrap();
    (trace, made)
}

fn times(trace: &Trace) -> String {
    format!("{:?}", trace.commands().collect::<Vec<_>>())
}

#[test]
fn each_kind_of_tie_can_go_the_other_way() {
    let queues = r#"queues: [(name: "q", count: 2)]"#;
    let [a, b] = [("a", 0), ("b", 1)]
        .map(|(name, queue)| format!(r#"Kernel(name: "{name}", queue: "q{queue}", time: "1us")"#));
    let one_queue = b.replace("q1", "q0");
    for (fields, other_way) in [
        // Two kernels of one rank, ready together.
        (format!("{queues}, host: [{a}, {b}]"), &[1][..]),
        // Two threads that can run.
        (format!(r#"{queues}, host: [{a}], threads: [(name: "t", steps: [{one_queue}])]"#), &[1]),
    ] {
        let scenario: Scenario = format!("Scenario({fields})").parse().unwrap();
        let b_starts = |trace: Trace| trace.command("b").unwrap().started().unwrap().to_string();
        assert_eq!(b_starts(replay(&scenario, &[]).0), "1 µs");
        let choices: Vec<_> =
            other_way.iter().map(|&picked| Choice::Tie { picked, among: 2 }).collect();
        assert_eq!(b_starts(replay(&scenario, &choices).0), "0");
    }
}

#[test]
fn a_run_is_decided_by_its_choices_whatever_the_seed() {
    let repeats = |scenario: &Scenario| {
        let (first, made) = replay(scenario, &[]);
        assert_eq!(times(&first), times(&scenario.run()?));
        // The trial run for longest paths still draws from the seed.
        if scenario.device().get("policy").as_deref() != Some("critical-path") {
            let mut reseeded = scenario.clone();
            reseeded.settings.seed = u64::MAX;
            let (second, again) = replay(&reseeded, &made);
            assert_eq!((times(&second), again), (times(&first), made));
        }
        Ok(())
    };
    for_all(0..1_000, Coverage::Everything, repeats).unwrap();
}

#[test]
fn the_invariants_hold_when_ties_go_against_the_rule() {
    let holds = |scenario: &Scenario| {
        let mut choices = Vec::new();
        for _ in 0..8 {
            let (trace, made) = replay(scenario, &choices);
            // These take the kernel at the front of the line to be the one that the rule puts there.
            let assumes_the_rule = |found: &Violation| {
                found.invariant == Invariant::DispatchOrder
                    || found.message.contains("though it fits")
            };
            if let Some(violation) =
                verify(scenario, &trace).into_iter().find(|v| !assumes_the_rule(v))
            {
                return Err(violation.into());
            }
            let is_tie = |choice: &Choice| matches!(choice, Choice::Tie { .. });
            let Some(next) = (choices.len()..made.len()).find(|&at| is_tie(&made[at])) else {
                break;
            };
            choices = made[..=next].to_vec();
            if let Choice::Tie { picked, among } = &mut choices[next] {
                *picked = *among - 1;
            }
        }
        Ok(())
    };
    for_all(0..1_000, Coverage::Everything, holds).unwrap();
}
