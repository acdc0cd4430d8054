//! The one source of every draw, and of the order of every tie.

use rand::RngExt;

use crate::{Distribution, Duration, PriorityQueue, stream};

/// One decision of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// A drawn duration.
    Draw(Duration),
    /// A drawn place in a random order.
    Rank(u64),
    /// Which of several things at one instant went first, counted in the order of the tie rule.
    Tie {
        /// From 0.
        picked: usize,
        /// How many there were.
        among: usize,
    },
}

/// Decides by the seed and the tie rule, or replays a list of choices.
#[derive(Clone, Debug)]
pub struct Chooser {
    seed: u64,
    /// In a replay: the choices made so far, then those still to be made.
    choices: Option<Vec<Choice>>,
    made: usize,
}

impl Chooser {
    /// Draws from the seed, and breaks each tie in favour of the first.
    pub fn new(seed: u64) -> Self {
        Self { seed, choices: None, made: 0 }
    }

    /// Makes these choices, in turn. From the first that does not fit the run it goes on as
    /// [`new`](Self::new) does, but still notes what it chose.
    pub fn replaying(seed: u64, choices: Vec<Choice>) -> Self {
        Self { choices: Some(choices), ..Self::new(seed) }
    }

    /// Whether it replays, so that a tie may go against the rule.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.choices.is_some()
    }

    /// All that a replay chose.
    pub fn into_choices(self) -> Option<Vec<Choice>> {
        self.choices.map(|choices| choices[..self.made].to_vec())
    }

    /// A duration. Each `key` and `pass` has a stream of its own, so that no draw disturbs another.
    pub fn draw(&mut self, key: u64, pass: u64, distribution: &Distribution) -> Duration {
        let drawn = distribution.sample(&mut stream(self.seed, key, pass));
        self.decide(drawn, Choice::Draw, |choice| match choice {
            Choice::Draw(duration) => Some(duration),
            _ => None,
        })
    }

    /// The place of the thing with this number in a random order.
    pub fn rank(&mut self, number: u64) -> u64 {
        const RANKS: u64 = u64::MAX;
        let drawn = stream(self.seed, RANKS, number).random();
        self.decide(drawn, Choice::Rank, |choice| match choice {
            Choice::Rank(rank) => Some(rank),
            _ => None,
        })
    }

    /// Which of `among` tied things goes first.
    pub fn pick(&mut self, among: usize) -> usize {
        if among < 2 {
            return 0;
        }
        self.decide(
            0,
            |picked| Choice::Tie { picked, among },
            |choice| match choice {
                Choice::Tie { picked, among: listed } if listed == among && picked < among => {
                    Some(picked)
                }
                _ => None,
            },
        )
    }

    /// Removes a queue's first entry, or another that `is_tied` with it.
    #[inline(always)]
    pub fn take<K: Ord + Copy, V: Copy>(
        &mut self,
        queue: &mut PriorityQueue<K, V>,
        is_tied: impl Fn(&K) -> bool + Copy,
    ) -> Option<(K, V)> {
        if self.is_replaying() { self.take_any(queue, is_tied) } else { queue.pop() }
    }

    #[cold]
    #[inline(never)]
    fn take_any<K: Ord + Copy, V: Copy>(
        &mut self,
        queue: &mut PriorityQueue<K, V>,
        is_tied: impl Fn(&K) -> bool,
    ) -> Option<(K, V)> {
        let mut tied = queue.entries();
        tied.retain(|(key, _)| is_tied(key));
        tied.sort_unstable_by_key(|&(key, _)| key);
        tied.get(self.pick(tied.len())).copied().inspect(|&(key, _)| queue.remove(key))
    }

    fn decide<T: Copy>(
        &mut self,
        usual: T,
        note: impl FnOnce(T) -> Choice,
        read: impl FnOnce(Choice) -> Option<T>,
    ) -> T {
        let Some(choices) = &mut self.choices else { return usual };
        let listed = choices.get(self.made).copied().and_then(read);
        if listed.is_none() {
            choices.truncate(self.made);
            choices.push(note(usual));
        }
        self.made += 1;
        listed.unwrap_or(usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_follows_its_list_until_that_no_longer_fits() {
        let (five, one) = (Duration::from_ns(5), Distribution::Fixed(Duration::from_ns(1)));
        let tie = |picked, among| Choice::Tie { picked, among };
        let listed = vec![Choice::Draw(five), tie(2, 3), tie(1, 2), tie(1, 2)];
        let mut chooser = Chooser::replaying(0, listed);
        assert_eq!(chooser.draw(0, 0, &one), five);
        assert_eq!([1, 3, 4, 2].map(|among| chooser.pick(among)), [0, 2, 0, 0]);
        let made = vec![Choice::Draw(five), tie(2, 3), tie(0, 4), tie(0, 2)];
        assert_eq!(chooser.into_choices(), Some(made));
    }
}
