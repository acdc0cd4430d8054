//! A deferrable server as a policy, with property tests: `cargo test --example budget_server`.

use std::collections::VecDeque;

use cmdsim::policy::{Candidate, Policy};
use cmdsim::{Duration, Error, Scenario, Time};

/// Lets some commands go before all others, and preempt them, but only for a budget in each period.
#[derive(Clone)]
struct BudgetServer {
    is_served: fn(&Candidate) -> bool,
    budget: Duration,
    period: Duration,
    /// What was left of the budget at that time.
    left: (Duration, Time),
    /// How many served commands run.
    running: u32,
    /// The served commands, and the others.
    lines: [VecDeque<Candidate>; 2],
    /// The line whose front was last shown.
    shown: usize,
}

impl BudgetServer {
    fn new(is_served: fn(&Candidate) -> bool, budget: Duration, period: Duration) -> Self {
        Self {
            is_served,
            budget,
            period,
            left: (budget, Time::ZERO),
            running: 0,
            lines: Default::default(),
            shown: 0,
        }
    }

    fn period_start(&self, now: Time) -> Time {
        self.period.times(now.elapsed().as_ps() / self.period.as_ps()).into()
    }

    fn budget_left(&mut self, now: Time) -> Duration {
        let start = self.period_start(now);
        let (left, since) = if self.left.1 < start { (self.budget, start) } else { self.left };
        self.left = (if self.running > 0 { left - now.since(since).min(left) } else { left }, now);
        self.left.0
    }
}

impl Policy for BudgetServer {
    fn push(&mut self, candidate: Candidate) {
        self.lines[usize::from(!(self.is_served)(&candidate))].push_back(candidate);
    }

    fn peek(&mut self, now: Time) -> Option<Candidate> {
        self.shown = usize::from(self.lines[0].is_empty() || self.budget_left(now).is_zero());
        self.lines[self.shown].front().copied()
    }

    fn pop(&mut self) {
        self.lines[self.shown].pop_front();
    }

    fn wake_at(&mut self, now: Time) -> Option<Time> {
        let (left, refill) = (self.budget_left(now), self.period_start(now) + self.period);
        match self.running {
            0 => (!self.lines[0].is_empty() && left.is_zero()).then_some(refill),
            _ => Some(if left.is_zero() { refill } else { refill.min(now + left) }),
        }
    }

    fn started(&mut self, command: &Candidate, now: Time) {
        self.budget_left(now);
        self.running += u32::from((self.is_served)(command));
    }

    fn stopped(&mut self, command: &Candidate, now: Time) {
        self.ended(command, now);
    }

    fn ended(&mut self, command: &Candidate, now: Time) {
        self.budget_left(now);
        self.running -= u32::from((self.is_served)(command));
    }

    fn preempts(&mut self, waiting: &Candidate, running: &Candidate) -> bool {
        (self.is_served)(waiting) && !(self.is_served)(running)
    }

    fn evicts(&mut self, running: &Candidate, now: Time) -> bool {
        (self.is_served)(running) && self.budget_left(now).is_zero()
    }

    fn needs_longest_paths(&self) -> bool {
        false
    }
}

fn with_server(scenario: &Scenario, server: BudgetServer) -> Result<Scenario, Error> {
    let mut device = scenario.device().clone();
    device.set("preemption", "instant")?;
    device.set_policy("budget-server", move || server.clone());
    Ok(scenario.with_device(device))
}

/// When a burst of 5 ms, with a budget of 2 ms in every 10, and a batch of 12 ms end.
fn ends() -> Result<Vec<String>, Error> {
    let scenario: Scenario = r#"Scenario(queues: [(name: "q", order: OutOfOrder)], host: [
        Kernel(name: "batch", time: "12ms"), Work(time: "1ms"), Kernel(name: "burst", label: "served", time: "5ms"),
    ])"#.parse()?;
    let server = BudgetServer::new(
        |command| command.label() == Some("served"),
        Duration::from_ms(2),
        Duration::from_ms(10),
    );
    let trace = with_server(&scenario, server)?.run()?;
    Ok(trace
        .commands()
        .filter_map(|command| Some(format!("{} ends at {}", command.name(), command.finished()?)))
        .collect())
}

fn main() -> Result<(), Error> {
    println!("{}", ends()?.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use cmdsim::testing::{Coverage, for_all, invariants_hold};
    use cmdsim::{CommandKind, Outcome};

    use super::*;

    fn for_the_first_queue() -> BudgetServer {
        BudgetServer::new(
            |command| command.queue.index() == 0,
            Duration::from_us(2),
            Duration::from_us(7),
        )
    }

    #[test]
    fn a_burst_runs_from_1_to_3_and_10_to_12_and_20_to_21_ms() {
        assert_eq!(ends().unwrap(), ["batch ends at 16 ms", "burst ends at 21 ms"]);
    }

    #[test]
    fn the_invariants_hold_under_it() {
        // A kernel that hangs would be stopped and let go on for ever.
        let holds = |scenario: &Scenario| {
            invariants_hold(
                &with_server(scenario, for_the_first_queue())?
                    .with_time_limit(Duration::from_ms(1)),
            )
        };
        for_all(0..2_000, Coverage::Everything, holds).unwrap();
    }

    #[test]
    fn served_kernels_never_have_more_than_the_budget_and_all_finish() {
        let keeps_to_it = |scenario: &Scenario| {
            // A kernel that takes no room is no business of a policy's.
            let scenario: Scenario = scenario.text().replace("share: 0.0", "share: 1.0").parse()?;
            let trace = with_server(&scenario, for_the_first_queue())?.run()?;
            let served = trace
                .commands()
                .filter(|own| own.kind() == CommandKind::Kernel && own.queue_id().index() == 0);
            let nanoseconds = served
                .flat_map(|own| own.running_intervals())
                .flat_map(|span| span.start.elapsed().as_ns()..span.end.elapsed().as_ns());
            let nanoseconds = Vec::from_iter(std::collections::BTreeSet::from_iter(nanoseconds));
            assert!(
                nanoseconds
                    .chunk_by(|a, b| a / 7_000 == b / 7_000)
                    .all(|period| period.len() <= 2_000)
            );
            assert_eq!(trace.outcome(), Outcome::Finished);
            Ok(())
        };
        for_all(0..500, Coverage::Portable, keeps_to_it).unwrap();
    }
}
