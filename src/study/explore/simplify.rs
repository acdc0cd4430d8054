//! Cuts a witness down to what its finding needs.

use std::sync::Arc;

use cmdsim_sim::{Duration, Script};

use super::judge::{Aim, Judge, WitnessRun};
use super::witness::Witness;

/// In the steps of a budget.
const EFFORT: u64 = 2_000;

struct Simplifier<'j> {
    judge: &'j Judge,
    aim: Aim,
    least: Duration,
    best: Arc<WitnessRun>,
    spent: u64,
}

/// A run that reaches the aim by at least `least`, with as few ties against the rule, and as few draws that it
/// has to list, as some tries can find.
pub(super) fn simplified(
    judge: &Judge,
    run: Arc<WitnessRun>,
    aim: Aim,
    least: Duration,
) -> Arc<WitnessRun> {
    let mut simplifier = Simplifier { judge, aim, least, best: run, spent: 0 };
    simplifier.drop_ties();
    simplifier.drop_draws();
    simplifier.round_draws();
    simplifier.drop_ties();
    simplifier.best
}

impl Simplifier<'_> {
    /// Keeps a change if the aim is still reached, and says so.
    fn keeps(&mut self, change: impl FnOnce(&mut Script)) -> bool {
        if self.spent > EFFORT {
            return false;
        }
        let mut script = Script::clone(&self.best.witness.script);
        change(&mut script);
        self.spent += self.best.steps();
        let run = self.judge.run(Witness::new(self.best.witness.seed, script)).ok();
        let run = run.filter(|run| run.reached.get(&self.aim) >= Some(&self.least));
        run.map(|run| self.best = run).is_some()
    }

    fn drop_ties(&mut self) {
        if self.best.witness.script.ties.is_empty() || self.keeps(|script| script.ties.clear()) {
            return;
        }
        // What a tie does, a nanosecond mostly does too, and that is easier to believe.
        let (run, step) = (self.best.clone(), Duration::from_ns(1));
        for drawn in run.log().draws.iter().take(100) {
            for value in [drawn.value - step, drawn.value + step]
                .into_iter()
                .filter(|&value| drawn.support.has(value))
            {
                let nudge = |script: &mut Script| {
                    script.ties.clear();
                    script.draws.insert(drawn.key, value);
                };
                if self.keeps(nudge) {
                    return;
                }
            }
        }
        for position in run.witness.script.ties.keys().rev() {
            self.keeps(|script| _ = script.ties.remove(position));
        }
    }

    /// Bounds are easier to read than values in between.
    fn round_draws(&mut self) {
        for drawn in self.best.clone().log().draws.iter().take(100) {
            let least = drawn.support.ends()[0];
            if self.best.witness.script.draws.get(&drawn.key).is_some_and(|&value| value > least) {
                self.keeps(|script| _ = script.draws.insert(drawn.key, least));
            }
        }
    }

    fn drop_draws(&mut self) {
        let run = self.best.clone();
        let keys: Vec<_> = run.log().draws.iter().map(|drawn| drawn.key).collect();
        let mut parts = std::collections::VecDeque::from([&keys[..]]);
        while let Some(part) = parts.pop_front() {
            let is_listed = part.iter().any(|key| self.best.witness.script.draws.contains_key(key));
            if is_listed
                && !self.keeps(|script| part.iter().for_each(|key| _ = script.draws.remove(key)))
                && part.len() > 1
            {
                parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2)));
            }
        }
    }
}
