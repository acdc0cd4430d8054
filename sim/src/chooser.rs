//! The one source of every draw, and of the order of every tie.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;

use crate::{Distribution, Duration, Span, Support, Time, stream, symbolic};

/// Which draw of a run it is. Each has a stream of its own, so that no draw disturbs another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DrawKey {
    /// Tells the field and its step.
    pub stream: u64,
    /// How often that step had run before.
    pub pass: u32,
}

/// A duration that a run asks for.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    /// Which one.
    pub key: DrawKey,
    /// The name of the field that it is for.
    pub field: &'static str,
    /// What it is drawn from.
    pub distribution: &'a Distribution,
    /// What it is then multiplied by.
    pub factor: f64,
}

/// Which of several things at one instant went first, counted in the order of the tie rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tie {
    /// From 0.
    pub picked: u32,
    /// How many there were.
    pub among: u32,
}

/// Where a run is to depart from its seed and from the tie rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// Whether the draws that it does not list are at their upper bounds, and not the seed's.
    pub at_upper_bounds: bool,
    /// The values of some draws.
    pub draws: BTreeMap<DrawKey, Duration>,
    /// The orders of some ties, by their position among all ties of the run.
    pub ties: BTreeMap<u32, Tie>,
}

/// All that a run under a [`Script`] chose, in order.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Every draw.
    pub draws: Vec<Drawn>,
    /// Every tie, with its instant.
    pub ties: Vec<(Tie, Time)>,
}

/// A draw that has been made.
#[derive(Clone, Debug)]
pub struct Drawn {
    /// Which one.
    pub key: DrawKey,
    /// The name of the field that it was for.
    pub field: &'static str,
    /// What it gave.
    pub value: Duration,
    /// What it could have given.
    pub support: Support,
    /// When it was made.
    pub at: Time,
    /// The caller's number for what made it.
    pub maker: u32,
}

/// Decides by the seed and the tie rule, unless it is steered.
#[derive(Clone, Debug)]
pub struct Chooser {
    seed: u64,
    steering: Option<Box<Steering>>,
}

#[derive(Clone, Debug)]
enum Steering {
    Script {
        script: Arc<Script>,
        log: Log,
        now: Time,
        attributed: usize,
    },
    /// Every order of ties, with the draws of this script.
    EveryTie(Arc<Script>),
    Everything,
}

impl Chooser {
    /// Draws from the seed, and breaks each tie in favour of the first.
    pub fn new(seed: u64) -> Self {
        Self { seed, steering: None }
    }

    /// Follows a script wherever that fits the run, and keeps a log.
    pub fn following(seed: u64, script: Arc<Script>) -> Self {
        let steering =
            Steering::Script { script, log: Log::default(), now: Time::ZERO, attributed: 0 };
        Self { seed, steering: Some(Box::new(steering)) }
    }

    /// Leaves every tie to the [exploration](symbolic) that is under way, and without a script every draw too.
    pub fn exploring(seed: u64, draws: Option<Arc<Script>>) -> Self {
        Self {
            seed,
            steering: Some(Box::new(draws.map_or(Steering::Everything, Steering::EveryTie))),
        }
    }

    /// Whether a tie may go against the rule.
    #[inline(always)]
    pub fn is_steered(&self) -> bool {
        self.steering.is_some()
    }

    /// What it chose, if it followed a script.
    pub fn into_log(self) -> Option<Log> {
        if let Steering::Script { log, .. } = *self.steering? { Some(log) } else { None }
    }

    /// For the log: the run has reached this instant.
    pub fn note_time(&mut self, time: Time) {
        if let Some(Steering::Script { now, .. }) = self.steering.as_deref_mut() {
            *now = time;
        }
    }

    /// For the log: the draws since the last call were made by this.
    pub fn note_maker(&mut self, maker: u32) {
        if let Some(Steering::Script { log, attributed, .. }) = self.steering.as_deref_mut() {
            let first = std::mem::replace(attributed, log.draws.len());
            log.draws[first..].iter_mut().for_each(|drawn| drawn.maker = maker);
        }
    }

    /// A duration.
    pub fn draw(&mut self, Draw { key, field, distribution, factor }: Draw<'_>) -> Span {
        let by_seed = || {
            distribution.sample(&mut stream(self.seed, key.stream, key.pass.into())).scaled(factor)
        };
        match self.steering.as_deref_mut() {
            None => by_seed().into(),
            Some(Steering::Everything) => {
                symbolic::draw(key, &distribution.support(factor), factor)
            }
            Some(Steering::EveryTie(script)) => {
                script.value(key, &distribution.support(factor)).unwrap_or_else(by_seed).into()
            }
            Some(Steering::Script { script, log, now, .. }) => {
                let support = distribution.support(factor);
                let value = script.value(key, &support).unwrap_or_else(by_seed);
                log.draws.push(Drawn { key, field, value, support, at: *now, maker: 0 });
                value.into()
            }
        }
    }

    /// The place of the thing with this number in a random order.
    pub fn rank(&self, number: u64) -> u64 {
        const RANKS: u64 = u64::MAX;
        stream(self.seed, RANKS, number).random()
    }

    /// Which of `among` tied things goes first.
    pub fn pick(&mut self, among: usize) -> usize {
        let among = among as u32;
        let picked = match self.steering.as_deref_mut().filter(|_| among > 1) {
            None => 0,
            Some(Steering::Everything | Steering::EveryTie(_)) => symbolic::pick(among),
            Some(Steering::Script { script, log, now, .. }) => {
                let listed = script.ties.get(&(log.ties.len() as u32));
                let picked = listed
                    .filter(|tie| tie.among == among && tie.picked < among)
                    .map_or(0, |tie| tie.picked);
                log.ties.push((Tie { picked, among }, *now));
                picked
            }
        };
        picked as usize
    }
}

impl Script {
    fn value(&self, key: DrawKey, support: &Support) -> Option<Duration> {
        let listed = self.draws.get(&key).copied().filter(|&value| support.has(value));
        listed.or(self.at_upper_bounds.then(|| support.ends()[1]))
    }
}

impl Log {
    /// Whether the run did all that this script says.
    pub fn follows(&self, script: &Script) -> bool {
        let is_listed = |drawn: &&Drawn| script.draws.get(&drawn.key) == Some(&drawn.value);
        self.draws.iter().filter(is_listed).count() == script.draws.len()
            && script.ties.iter().all(|(&position, tie)| {
                self.ties.get(position as usize).is_some_and(|own| own.0 == *tie)
            })
    }

    /// Leaves out of a script what the run did not do.
    pub fn trim(&self, script: &Script) -> Script {
        let listed =
            self.draws.iter().filter(|drawn| script.draws.get(&drawn.key) == Some(&drawn.value));
        let against_the_rule = (0..).zip(&self.ties).filter(|(_, (tie, _))| tie.picked > 0);
        Script {
            at_upper_bounds: script.at_upper_bounds,
            draws: listed.map(|drawn| (drawn.key, drawn.value)).collect(),
            ties: against_the_rule.map(|(position, &(tie, _))| (position, tie)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_followed_where_it_fits() {
        let [one, five, nine] = [1, 5, 9].map(Duration::from_ns);
        let (key, tie) =
            (|pass| DrawKey { stream: 7, pass }, |picked, among| Tie { picked, among });
        let script = Script {
            draws: [(key(0), five), (key(1), nine)].into(),
            ties: [(0, tie(2, 3)), (1, tie(1, 2))].into(),
            at_upper_bounds: false,
        };
        let mut chooser = Chooser::following(0, Arc::new(script.clone()));
        let distribution = &Distribution::Uniform(one, five);
        let drawn = [0, 1].map(|pass| {
            chooser.draw(Draw { key: key(pass), field: "time", distribution, factor: 1.0 }).pinned()
        });
        assert!(drawn[0] == five && drawn[1] <= five);
        assert_eq!([1, 3, 4, 2].map(|among| chooser.pick(among)), [0, 2, 0, 0]);
        let log = chooser.into_log().unwrap();
        assert!(!log.follows(&script) && log.follows(&log.trim(&script)));
        assert_eq!(
            log.trim(&script),
            Script { draws: [(key(0), five)].into(), ties: [(0, tie(2, 3))].into(), ..script }
        );
    }
}
