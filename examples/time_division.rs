//! Time division as a policy, with property tests: `cargo test --example time_division`.

use std::collections::VecDeque;

use cmdsim::policy::{Candidate, Policy};
use cmdsim::{Duration, Error, Scenario, Time};

/// Deals slots out to the queues in turn. One that its queue does not use stays idle.
struct TimeDivision {
    slot: Duration,
    /// For each slot of a round.
    lines: Vec<VecDeque<Candidate>>,
    /// The line whose front was last shown.
    shown: usize,
}

impl TimeDivision {
    fn slots_before(&self, now: Time) -> u64 {
        now.elapsed().as_ps() / self.slot.as_ps()
    }

    fn owner(&self, now: Time) -> usize {
        self.slots_before(now) as usize % self.lines.len()
    }

    fn line_of(&self, command: &Candidate) -> usize {
        command.queue.index() % self.lines.len()
    }
}

impl Policy for TimeDivision {
    fn push(&mut self, candidate: Candidate) {
        let line = self.line_of(&candidate);
        self.lines[line].push_back(candidate);
    }

    fn peek(&mut self, now: Time) -> Option<Candidate> {
        self.shown = self.owner(now);
        self.lines[self.shown].front().copied()
    }

    fn pop(&mut self) {
        self.lines[self.shown].pop_front();
    }

    fn wake_at(&mut self, now: Time) -> Option<Time> {
        Some(self.slot.times(self.slots_before(now) + 1).into())
    }

    fn evicts(&mut self, running: &Candidate, now: Time) -> bool {
        self.line_of(running) != self.owner(now)
    }

    fn needs_longest_paths(&self) -> bool {
        false
    }
}

fn with_slots(scenario: &Scenario, slots: usize, slot: Duration) -> Result<Scenario, Error> {
    let mut device = scenario.device().clone();
    device.set("preemption", "instant")?;
    device.set_policy("time-division", move || TimeDivision {
        slot,
        lines: vec![VecDeque::new(); slots],
        shown: 0,
    });
    Ok(scenario.with_device(device))
}

/// When a kernel of 3 ms ends in slots of 1 ms, with a neighbour that has this much to do.
fn end_beside(neighbour: &str) -> Result<Time, Error> {
    let scenario: Scenario =
        r#"Scenario(params: {"other": "0s"}, queues: [(name: "q", count: 2)], host: [
        Kernel(queue: "q0", time: "{other}"), Kernel(name: "own", queue: "q1", time: "3ms"),
    ])"#
        .parse()?;
    let trace =
        with_slots(&scenario.with_param("other", neighbour)?, 2, Duration::from_ms(1))?.run()?;
    Ok(trace.command("own").and_then(|own| own.finished()).unwrap_or_default())
}

fn main() -> Result<(), Error> {
    println!(
        "It ends at {} alone, and at {} beside a busy neighbour",
        end_beside("0s")?,
        end_beside("1s")?
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use cmdsim::testing::{Coverage, for_all, invariants_hold};
    use cmdsim::{CommandKind, Outcome};

    use super::*;

    #[test]
    fn a_neighbour_makes_no_difference() {
        assert_eq!(["0s", "1s"].map(|other| end_beside(other).unwrap().to_string()), ["6 ms"; 2]);
    }

    #[test]
    fn the_invariants_hold_under_it() {
        // A kernel that hangs would be stopped and let go on for ever.
        let holds = |scenario: &Scenario| {
            invariants_hold(
                &with_slots(scenario, 2, Duration::from_us(3))?
                    .with_time_limit(Duration::from_ms(1)),
            )
        };
        for_all(0..2_000, Coverage::Everything, holds).unwrap();
    }

    #[test]
    fn kernels_run_only_in_their_own_slots_and_all_finish() {
        let keeps_to_them = |scenario: &Scenario| {
            // A kernel that takes no room is no business of a policy's.
            let scenario: Scenario = scenario.text().replace("share: 0.0", "share: 1.0").parse()?;
            let trace = with_slots(&scenario, 3, Duration::from_us(2))?.run()?;
            for kernel in trace.commands().filter(|own| own.kind() == CommandKind::Kernel) {
                for span in kernel.running_intervals() {
                    let slot = span.start.elapsed().as_ns() / 2_000;
                    assert_eq!(slot as usize % 3, kernel.queue_id().index() % 3);
                    assert!(span.end.elapsed().as_ns() <= (slot + 1) * 2_000);
                }
            }
            assert_eq!(trace.outcome(), Outcome::Finished);
            Ok(())
        };
        for_all(0..500, Coverage::Portable, keeps_to_them).unwrap();
    }
}
