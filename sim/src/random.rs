//! Draws that are the same on every platform.

use std::collections::BTreeSet;
use std::str::FromStr;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Duration;
use crate::units::UnitError;

/// An independent stream for one use of randomness, so that no draw disturbs another.
pub fn stream(seed: u64, key: u64, pass: u64) -> impl Rng + Clone + Send + use<> {
    let mut bytes = [0; 32];
    for (chunk, word) in bytes.chunks_exact_mut(8).zip([seed, key, pass]) {
        chunk.copy_from_slice(&word.to_le_bytes());
    }
    ChaCha8Rng::from_seed(bytes)
}

/// 64-bit FNV-1a. Stored results depend on it, and the standard hasher may change between releases.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

const NAMES: [&str; 6] = ["uniform", "loguniform", "normal", "lognormal", "exponential", "choice"];
const NOT_A_DISTRIBUTION: &str = "is not a distribution; use uniform(low, high), loguniform(low, high), \
    normal(mean, deviation), lognormal(mean, deviation), exponential(mean) or choice(a, b, ..)";

/// A duration that may vary from draw to draw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Always the same.
    Fixed(Duration),
    /// Evenly between two bounds.
    Uniform(Duration, Duration),
    /// A mean and a standard deviation; a draw below zero becomes zero.
    Normal(Duration, Duration),
    /// Between two bounds, with its logarithm spread evenly.
    LogUniform(Duration, Duration),
    /// With a normal logarithm. The mean and standard deviation are those of the draws themselves.
    LogNormal(Duration, Duration),
    /// With this mean.
    Exponential(Duration),
    /// One of these, each as likely.
    Choice(Vec<Duration>),
}

/// The values that a draw can have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Support {
    /// Any from the first to the second.
    Between(Duration, Duration),
    /// Any at all, but only once in a million draws is it below the first, and as seldom above the second.
    Unbounded(Duration, Duration),
    /// Only these, in ascending order.
    OneOf(Vec<Duration>),
}

impl Support {
    /// The least value and the most, of those that an exploration tries.
    pub fn ends(&self) -> [Duration; 2] {
        match self {
            Self::Between(least, most) | Self::Unbounded(least, most) => [*least, *most],
            Self::OneOf(all) => [all[0], all[all.len() - 1]],
        }
    }

    /// Whether a draw can give this value.
    pub fn has(&self, value: Duration) -> bool {
        match self {
            Self::Between(least, most) => (least..=most).contains(&&value),
            Self::Unbounded(..) => value <= Duration::LIMIT,
            Self::OneOf(all) => all.contains(&value),
        }
    }
}

impl Distribution {
    /// The values of its draws, each times `factor`.
    pub fn support(&self, factor: f64) -> Support {
        const TAIL: f64 = 1e-6;
        /// A normal distribution has that tail beyond so many deviations.
        const DEVIATIONS: f64 = 4.7534;
        let unbounded = |ns: [f64; 2]| {
            let [least, most] =
                ns.map(|ns| Duration::from_ns_f64(ns * factor).min(Duration::LIMIT));
            Support::Unbounded(least, most)
        };
        match self {
            Self::Fixed(only)
            | Self::Normal(only, Duration::ZERO)
            | Self::LogNormal(only, Duration::ZERO) => Support::OneOf(vec![only.scaled(factor)]),
            Self::Uniform(low, high) | Self::LogUniform(low, high) => {
                Support::Between(low.scaled(factor), high.scaled(factor))
            }
            Self::Normal(mean, deviation) => unbounded(
                [-DEVIATIONS, DEVIATIONS].map(|z| mean.as_ns_f64() + z * deviation.as_ns_f64()),
            ),
            Self::LogNormal(mean, deviation) => {
                unbounded([-DEVIATIONS, DEVIATIONS].map(|z| log_normal(*mean, *deviation, z)))
            }
            Self::Exponential(mean) => {
                unbounded([1.0 - TAIL, TAIL].map(|above| -libm::log(above) * mean.as_ns_f64()))
            }
            Self::Choice(spans) => {
                let distinct: BTreeSet<_> = spans.iter().map(|span| span.scaled(factor)).collect();
                Support::OneOf(distinct.into_iter().collect())
            }
        }
    }

    /// The distribution written `name(spans..)`, or what is wrong with that.
    pub fn named(name: &str, spans: &[Duration]) -> Result<Self, &'static str> {
        match (name, spans) {
            ("uniform", &[low, high]) if low <= high => Ok(Self::Uniform(low, high)),
            ("loguniform" | "lognormal", &[first, _]) if first.is_zero() => {
                Err("has no logarithm at 0; begin with a time above it")
            }
            ("loguniform", &[low, high]) if low <= high => Ok(Self::LogUniform(low, high)),
            ("lognormal", &[mean, deviation]) => Ok(Self::LogNormal(mean, deviation)),
            ("uniform" | "loguniform", [_, _]) => {
                Err("has its bounds reversed; put the smaller first")
            }
            ("normal", &[mean, deviation]) => Ok(Self::Normal(mean, deviation)),
            ("exponential", &[mean]) => Ok(Self::Exponential(mean)),
            ("choice", _) => Ok(Self::Choice(spans.to_vec())),
            _ => Err(NOT_A_DISTRIBUTION),
        }
    }

    /// Draws a duration. Continuous distributions give whole nanoseconds.
    pub fn sample(&self, rng: &mut impl Rng) -> Duration {
        // In (0, 1], so that its logarithm is finite.
        let mut unit = || 1.0 - rng.random::<f64>();
        match self {
            Self::Fixed(span) => *span,
            Self::Uniform(low, high) => {
                let ns = low.as_ns_f64() + unit() * (*high - *low).as_ns_f64();
                Duration::from_ns_f64(ns).clamp(*low, *high)
            }
            Self::LogUniform(low, high) => {
                let ns = low.as_ns_f64() * libm::pow(high.fraction_of(*low), unit());
                Duration::from_ns_f64(ns).clamp(*low, *high)
            }
            Self::Normal(mean, deviation) => Duration::from_ns_f64(
                mean.as_ns_f64() + standard_normal(unit) * deviation.as_ns_f64(),
            ),
            Self::LogNormal(mean, deviation) => {
                Duration::from_ns_f64(log_normal(*mean, *deviation, standard_normal(unit)))
            }
            Self::Exponential(mean) => Duration::from_ns_f64(-libm::log(unit()) * mean.as_ns_f64()),
            Self::Choice(spans) => spans[rng.random_range(0..spans.len() as u64) as usize],
        }
    }
}

/// In nanoseconds, where its logarithm is `z` deviations above the middle.
fn log_normal(mean: Duration, deviation: Duration, z: f64) -> f64 {
    let spread = deviation.fraction_of(mean);
    let variance = libm::log1p(spread * spread);
    mean.as_ns_f64() * libm::exp(z * libm::sqrt(variance) - variance / 2.0)
}

/// Box-Muller, on libm because platform maths differs in the last bit.
fn standard_normal(mut unit: impl FnMut() -> f64) -> f64 {
    libm::sqrt(-2.0 * libm::log(unit())) * libm::cos(std::f64::consts::TAU * unit())
}

/// Bini and Buttazzo's UUniFast: `count` parts of `total`, with every way to split it as likely.
pub fn uunifast(count: usize, total: u64, rng: &mut impl Rng) -> Vec<u64> {
    let mut rest = total;
    let parts = (0..count).rev().map(|later| {
        let kept = if later == 0 { 0.0 } else { libm::pow(rng.random(), 1.0 / later as f64) };
        let next = ((rest as f64 * kept) as u64).min(rest);
        std::mem::replace(&mut rest, next) - next
    });
    parts.collect()
}

impl FromStr for Distribution {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let Some((name, rest)) = text.split_once('(') else {
            return text.parse().map(Self::Fixed);
        };
        let fail = |cause: &str| Err(UnitError(format!("{text:?} {cause}")));
        if !NAMES.contains(&name.trim()) {
            return fail(NOT_A_DISTRIBUTION);
        }
        let Some(list) = rest.trim_end().strip_suffix(')') else {
            return fail("lacks its closing parenthesis");
        };
        let spans = list.split(',').map(str::parse).collect::<Result<Vec<Duration>, _>>()?;
        Self::named(name.trim(), &spans).or_else(fail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_have_the_textbook_mean_and_deviation() {
        for (text, mean, deviation) in [
            ("uniform(1us, 2us)", 1500.0, 1000.0 / 12f64.sqrt()),
            ("normal(1us, 50ns)", 1000.0, 50.0),
            ("exponential(1us)", 1000.0, 1000.0),
            ("lognormal(1us, 400ns)", 1000.0, 400.0),
            // The mean is (b - a) / ln(b / a), and the mean square (b² - a²) / 2 ln(b / a).
            ("loguniform(1us, 10us)", 3908.7, 2494.0),
            ("choice(1us, 3us)", 2000.0, 1000.0),
        ] {
            let distribution: Distribution = text.parse().unwrap();
            let draws: Vec<f64> = (0..20_000)
                .map(|pass| distribution.sample(&mut stream(1, 2, pass)).as_ns_f64())
                .collect();
            let m = draws.iter().sum::<f64>() / 20_000.0;
            let d = (draws.iter().map(|x| (x - m).powi(2)).sum::<f64>() / 20_000.0).sqrt();
            assert!((m / mean - 1.0).abs() < 0.03, "{text}: mean {m}");
            assert!((d / deviation - 1.0).abs() < 0.03, "{text}: deviation {d}");
        }
    }

    #[test]
    fn uunifast_splits_evenly() {
        // Each of four parts follows Beta(1, 3): its mean is 1/4, and it is above a half once in 8 times.
        let sets: Vec<_> =
            (0..20_000).map(|pass| uunifast(4, 1_000_000, &mut stream(1, 2, pass))).collect();
        assert!(sets.iter().all(|set| set.iter().sum::<u64>() == 1_000_000));
        for part in 0..4 {
            let mean = sets.iter().map(|set| set[part]).sum::<u64>() / 20_000;
            let large = sets.iter().filter(|set| set[part] > 500_000).count();
            assert!(
                mean.abs_diff(250_000) < 5_000 && large.abs_diff(2_500) < 150,
                "{part}: {mean}, {large}"
            );
        }
    }

    #[test]
    fn the_hash_matches_the_published_vector() {
        assert_eq!(stable_hash(*b"a"), 0xaf63_dc4c_8601_ec8c);
    }
}
