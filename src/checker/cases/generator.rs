//! Where the cases of a property test come from: the built-in generator with its settings, or the user's own.

use std::ops::{Range, RangeInclusive};

use cmdsim_sim::{Duration, stream};
use rand::{Rng, RngExt};

use super::property::{Counterexample, find_counterexample};
use super::random_scenario::{Coverage, generate};
use crate::scenario::Scenario;
use crate::scenario::build::ScenarioBuilder;

/// Makes a scenario from a seed. A [`Coverage`] is one, so is a [`Mix`], and so is a function of [`Dice`].
///
/// ```
/// use cmdsim::Duration;
/// use cmdsim::build::{HostStep, ScenarioBuilder};
/// use cmdsim::testing::{Dice, Generator};
///
/// let us = Duration::from_us;
/// let frames = |dice: &mut Dice| {
///     let kernel = HostStep::kernel(dice.time(us(1)..=us(9)));
///     ScenarioBuilder::new().host([HostStep::repeat(dice.number(1..=20), [kernel]).every(us(10))])
/// };
/// frames.for_all(0..100, |scenario| {
///     assert!(scenario.run()?.commands().all(|command| command.ready() == command.started()));
///     Ok(())
/// })?;
/// # Ok::<(), cmdsim::testing::Counterexample>(())
/// ```
pub trait Generator: Sync {
    /// The same seed must give the same scenario.
    fn generate(&self, seed: u64) -> ScenarioBuilder;

    /// Tries a property on the scenario of each seed, on every core, and shrinks the first that fails. A panic
    /// counts as a failure.
    fn for_all(
        &self,
        seeds: Range<u64>,
        property: impl Fn(&Scenario) -> Result<(), Box<dyn std::error::Error>> + Sync,
    ) -> Result<(), Counterexample>
    where
        Self: Sized,
    {
        find_counterexample(seeds, self, &property)
    }
}

/// Settings for the built-in generator. It starts as [`Coverage::Everything`].
///
/// ```
/// use cmdsim::testing::{Generator, Mix};
///
/// Mix::new().timed_loops(2).failures(false).for_all(0..100, |scenario| {
///     assert!(scenario.run()?.commands().all(|command| command.failure_origin().is_none()));
///     Ok(())
/// })?;
/// # Ok::<(), cmdsim::testing::Counterexample>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Mix {
    pub(super) coverage: Coverage,
    pub(super) timed_loops: Option<u32>,
    pub(super) steps: u32,
    pub(super) queues: RangeInclusive<u32>,
    pub(super) failures: bool,
    pub(super) draws: bool,
    pub(super) callbacks: bool,
    pub(super) sharing: bool,
    pub(super) contention: bool,
    pub(super) several_gpus: bool,
    pub(super) buffers: bool,
    pub(super) random_device: bool,
}

impl Default for Mix {
    fn default() -> Self {
        Self::new()
    }
}

impl Mix {
    /// With every feature but buffers.
    pub fn new() -> Self {
        Self {
            coverage: Coverage::Everything,
            timed_loops: None,
            steps: 24,
            queues: 1..=4,
            failures: true,
            draws: true,
            callbacks: true,
            sharing: true,
            contention: true,
            several_gpus: true,
            buffers: false,
            random_device: true,
        }
    }

    /// Exactly so many timed loops, named `loop0`, `loop1` and so on. Each has a thread of its own, a period, a
    /// deadline and at least one kernel.
    pub fn timed_loops(self, count: u32) -> Self {
        Self { timed_loops: Some(count), ..self }
    }

    /// The most steps of the main thread, 24 unless changed. Other threads, loops and callbacks are shorter.
    pub fn steps(self, most: u32) -> Self {
        Self { steps: most.max(1), ..self }
    }

    /// How many queues, 1 to 4 unless changed. There is always one.
    pub fn queues(self, count: RangeInclusive<u32>) -> Self {
        let least = (*count.start()).max(1);
        Self { queues: least..=least.max(*count.end()), ..self }
    }

    /// Whether commands may fail or hang, and user events be set to errors. Deadlocks are possible without them.
    pub fn failures(self, failures: bool) -> Self {
        Self { failures, ..self }
    }

    /// Whether times may be drawn.
    pub fn draws(self, draws: bool) -> Self {
        Self { draws, ..self }
    }

    /// Whether there may be callbacks.
    pub fn callbacks(self, callbacks: bool) -> Self {
        Self { callbacks, ..self }
    }

    /// Whether there may be contexts, partitions, preemption and kernels that spin.
    pub fn sharing(self, sharing: bool) -> Self {
        Self { sharing, ..self }
    }

    /// Whether kernels may have a load, or one time for all their groups.
    pub fn contention(self, contention: bool) -> Self {
        Self { contention, ..self }
    }

    /// Whether there may be several GPUs, with collectives, sends and peer copies.
    pub fn several_gpus(self, several_gpus: bool) -> Self {
        Self { several_gpus, ..self }
    }

    /// Whether commands may read and write buffers, and so race.
    pub fn buffers(self, buffers: bool) -> Self {
        Self { buffers, ..self }
    }

    /// Whether the device's fields are changed at random. If not, it is the `ideal` one.
    pub fn random_device(self, random_device: bool) -> Self {
        Self { random_device, ..self }
    }
}

impl Generator for Mix {
    fn generate(&self, seed: u64) -> ScenarioBuilder {
        generate(seed, self)
    }
}

impl Generator for Coverage {
    fn generate(&self, seed: u64) -> ScenarioBuilder {
        generate(seed, &Mix { coverage: *self, ..Mix::new() })
    }
}

impl<F: Fn(&mut Dice) -> ScenarioBuilder + Sync> Generator for F {
    fn generate(&self, seed: u64) -> ScenarioBuilder {
        self(&mut Dice(Box::new(stream(seed, 0, 0))))
    }
}

/// Random values for a [`Generator`] of your own. They are the same on every platform.
#[derive(derive_more::Debug)]
pub struct Dice(#[debug(skip)] Box<dyn Rng>);

impl Dice {
    /// Any in the range, which must not be empty.
    pub fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.random_range(range)
    }

    /// Any whole number of nanoseconds in the range, which must not be empty.
    pub fn time(&mut self, range: RangeInclusive<Duration>) -> Duration {
        Duration::from_ns(self.0.random_range(range.start().as_ns()..=range.end().as_ns()))
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random::<f64>() < probability
    }

    /// One of the items, of which there must be one.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.0.random_range(0..items.len() as u32) as usize].clone()
    }
}
