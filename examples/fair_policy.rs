//! A scheduling policy of your own, with a property test: `cargo test --example fair_policy`.

use std::collections::{BTreeMap, VecDeque};

use cmdsim::policy::{Candidate, Policy};
use cmdsim::{Duration, Error, QueueId, Scenario, Time};

/// Serves the queue that has had the least time so far.
#[derive(Default)]
struct FairShare {
    queues: BTreeMap<QueueId, (Duration, VecDeque<Candidate>)>,
}

impl FairShare {
    fn neediest(&mut self) -> Option<&mut (Duration, VecDeque<Candidate>)> {
        self.queues
            .values_mut()
            .filter(|(_, ready)| !ready.is_empty())
            .min_by_key(|(served, _)| *served)
    }
}

impl Policy for FairShare {
    fn push(&mut self, candidate: Candidate) {
        self.queues.entry(candidate.queue).or_default().1.push_back(candidate);
    }

    fn peek(&mut self, _now: Time) -> Option<Candidate> {
        self.neediest()?.1.front().copied()
    }

    fn pop(&mut self) {
        if let Some((served, ready)) = self.neediest() {
            *served += ready.pop_front().map(|candidate| candidate.duration).unwrap_or_default();
        }
    }
}

fn with_fair_share(scenario: &Scenario) -> Scenario {
    let mut device = scenario.device().clone();
    device.set_policy("fair-share", FairShare::default);
    scenario.with_device(device)
}

const TENANTS: &str = r#"Scenario(queues: [(name: "batch"), (name: "chat")], host: [
    Repeat(times: 4, steps: [Kernel(queue: "batch", time: "4ms"), Kernel(name: "reply", queue: "chat", time: "1ms")]),
])"#;

fn last_reply(scenario: &Scenario) -> Result<Duration, Error> {
    Ok(scenario
        .run()?
        .command("reply#3")
        .and_then(|reply| reply.finished())
        .unwrap_or_default()
        .elapsed())
}

fn main() -> Result<(), Error> {
    let scenario: Scenario = TENANTS.parse()?;
    println!(
        "The last reply takes {}, or {} with fair share",
        last_reply(&scenario)?,
        last_reply(&with_fair_share(&scenario))?
    );
    Ok(())
}

#[test]
fn short_kernels_catch_up() {
    let scenario: Scenario = TENANTS.parse().unwrap();
    let times = [&scenario, &with_fair_share(&scenario)]
        .map(|scenario| last_reply(scenario).unwrap().to_string());
    assert_eq!(times, ["20 ms", "8 ms"]);
}

#[test]
fn the_invariants_hold_under_it() {
    use cmdsim::testing::{Coverage, for_all, invariants_hold};
    for_all(0..2_000, Coverage::Everything, |scenario| invariants_hold(&with_fair_share(scenario)))
        .unwrap();
}
