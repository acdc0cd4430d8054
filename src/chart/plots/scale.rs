//! One axis of a plot: where values lie along it, and its ticks.

use cmdsim_sim::Duration;

use crate::chart::frame::{Tick, ticks, ticks_across};
use crate::input::shorten;

#[derive(Clone, Debug)]
pub(super) struct Scale {
    title: String,
    low: f64,
    high: f64,
    is_log: bool,
    pub ticks: ScaleTicks,
}

#[derive(Clone, Debug)]
pub(super) enum ScaleTicks {
    Round,
    /// Round times, each with its own unit, for values in picoseconds.
    Times,
    /// At these values, ascending.
    Values(Vec<Tick>),
    Names(Vec<Tick>),
}

impl Scale {
    /// From `low` to a little past `high`.
    pub fn linear(title: impl Into<String>, low: f64, high: f64) -> Self {
        let high = if high > low { high + 0.04 * (high - low) } else { low + 1.0 };
        Self { title: title.into(), low, high, is_log: false, ticks: ScaleTicks::Round }
    }

    /// A little past both, which must be above zero.
    pub fn log(title: impl Into<String>, low: f64, high: f64) -> Self {
        let margin = libm::pow(high / low, 0.04).max(1.02);
        Self {
            title: title.into(),
            low: low / margin,
            high: high * margin,
            is_log: true,
            ticks: ScaleTicks::Round,
        }
    }

    /// A slot for each name, at 0, 1, 2 and so on.
    pub fn named(title: impl Into<String>, names: &[String]) -> Self {
        let ticks = (0..).map(f64::from).zip(names.iter().map(|name| shorten(name, 18))).collect();
        Self {
            title: title.into(),
            low: -0.5,
            high: names.len() as f64 - 0.5,
            is_log: false,
            ticks: ScaleTicks::Names(ticks),
        }
    }

    pub fn with(self, ticks: ScaleTicks) -> Self {
        Self { ticks, ..self }
    }

    pub fn full_title(&self) -> String {
        if self.is_log { format!("{}, log scale", self.title) } else { self.title.clone() }
    }

    /// From 0 at its start to 1 at its end.
    pub fn along(&self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        match self.is_log {
            true => libm::log(value / self.low) / libm::log(self.high / self.low),
            false => (value - self.low) / (self.high - self.low),
        }
    }

    pub fn ticks_up(&self, height: f64) -> Vec<Tick> {
        let most = ((height / 20.0) as usize).clamp(3, 9);
        self.ticks_or(most, || ticks(self.low, self.high, most))
    }

    pub fn ticks_across(&self, length: f64) -> Vec<Tick> {
        self.ticks_or(((length / 48.0) as usize).max(3), || {
            ticks_across(self.low, self.high, length)
        })
    }

    fn ticks_or(&self, most: usize, linear: impl Fn() -> Vec<Tick>) -> Vec<Tick> {
        let round = || {
            self.is_log
                .then(|| self.log_ticks(most))
                .filter(|own| own.len() >= 2)
                .unwrap_or_else(&linear)
        };
        match &self.ticks {
            ScaleTicks::Round => round(),
            ScaleTicks::Times => round()
                .into_iter()
                .map(|(ps, _)| (ps, Duration::from_ps(ps.round() as u64).to_string()))
                .collect(),
            ScaleTicks::Values(ticks) | ScaleTicks::Names(ticks) => ticks.clone(),
        }
    }

    /// At 1, 2 and 5 times the powers of ten, or as few of those as there is room for.
    fn log_ticks(&self, most: usize) -> Vec<Tick> {
        let powers = libm::log10(self.low).floor() as i32..=libm::log10(self.high).ceil() as i32;
        let at = |digits: &[u8], every: i32| {
            let powers = powers.clone().filter(|power| power % every == 0);
            let values = powers.flat_map(|power| {
                digits.iter().filter_map(move |digit| format!("{digit}e{power}").parse().ok())
            });
            values
                .filter(|value| (self.low..=self.high).contains(value))
                .map(|value: f64| (value, value.to_string()))
                .collect::<Vec<_>>()
        };
        let choices = [at(&[1, 2, 5], 1), at(&[1, 3], 1), at(&[1], 1), at(&[1], 2), at(&[1], 3)];
        choices.into_iter().find(|own| own.len() <= most).unwrap_or_else(|| at(&[1], 6))
    }
}
