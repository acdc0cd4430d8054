//! Instants and spans of virtual time, in whole picoseconds.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use crate::symbolic::TimeSymbol;
use crate::units::{self, UnitError};

const PS_PER_NS: u64 = 1_000;

/// An instant of virtual time, counted from the start of the run.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

/// A span of virtual time. It parses from text such as `"2.5us"`.
///
/// Sums saturate far beyond [`Duration::LIMIT`], so that one comparison detects any overflow.
/// Differences stop at zero.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

/// Where sums saturate. It is one short of [`Time::MAX`], which callers keep to mean "never".
pub const LATEST_PS: u64 = u64::MAX - 1;

impl Time {
    /// The start of a run.
    pub const ZERO: Self = Self(0);
    /// Later than any instant that a run can reach.
    pub const MAX: Self = Self(u64::MAX);

    pub(crate) const fn from_ps(ps: u64) -> Self {
        Self(ps)
    }

    /// The time since the start of the run.
    pub const fn elapsed(self) -> Duration {
        Duration(self.0)
    }

    /// The span from `earlier` to this instant, or zero if `earlier` is later.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self(0);
    /// The longest span that can be simulated: 100 days.
    pub const LIMIT: Self = Self(100 * 86_400 * 1_000_000_000_000);

    /// Arithmetic on a [stowed](crate::Span::stowed) symbol would go unseen by an exploration.
    const fn plain(self) -> u64 {
        debug_assert!(TimeSymbol::of(self.0).is_none());
        self.0
    }

    /// A span in picoseconds.
    pub const fn from_ps(ps: u64) -> Self {
        Self(ps)
    }

    /// A span in nanoseconds.
    pub const fn from_ns(ns: u64) -> Self {
        Self(ns.saturating_mul(PS_PER_NS))
    }

    /// A span in microseconds.
    pub const fn from_us(us: u64) -> Self {
        Self::from_ns(us.saturating_mul(1_000))
    }

    /// A span in milliseconds.
    pub const fn from_ms(ms: u64) -> Self {
        Self::from_us(ms.saturating_mul(1_000))
    }

    /// The nearest whole number of nanoseconds; zero for a negative figure.
    pub fn from_ns_f64(ns: f64) -> Self {
        Self::from_ns((ns + 0.5) as u64)
    }

    /// The exact length in picoseconds.
    pub const fn as_ps(self) -> u64 {
        self.0
    }

    /// The length in whole nanoseconds, rounded down.
    pub const fn as_ns(self) -> u64 {
        self.plain() / PS_PER_NS
    }

    /// The length in nanoseconds, with its fraction.
    pub fn as_ns_f64(self) -> f64 {
        self.plain() as f64 / PS_PER_NS as f64
    }

    /// Whether the span is empty.
    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// This span times `factor`, to the nearest picosecond.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { Self((self.plain() as f64 * factor + 0.5) as u64) }
    }

    /// This span `count` times over.
    pub const fn times(self, count: u64) -> Self {
        Self(self.plain().saturating_mul(count))
    }

    /// This span as a fraction of `whole`; zero if `whole` is empty.
    pub fn fraction_of(self, whole: Self) -> f64 {
        if whole.is_zero() { 0.0 } else { self.0 as f64 / whole.0 as f64 }
    }

    /// The distance between two spans.
    pub const fn abs_diff(self, other: Self) -> Self {
        Self(self.0.abs_diff(other.0))
    }

    /// Text that parses back to exactly this span. `Display` rounds to four digits instead.
    pub fn exact(self) -> String {
        units::TIME.exact(self.0)
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, span: Duration) -> Self {
        Self(self.elapsed().plain().saturating_add(span.plain()).min(LATEST_PS))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;
    /// Stops at the start of the run.
    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Add for Duration {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.plain().saturating_add(other.plain()))
    }
}

impl AddAssign for Duration {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Duration {
    type Output = Self;
    /// Stops at zero.
    fn sub(self, other: Self) -> Self {
        Self(self.plain().saturating_sub(other.plain()))
    }
}

impl Sum for Duration {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        spans.fold(Self::ZERO, Add::add)
    }
}

impl From<Duration> for Time {
    fn from(since_start: Duration) -> Self {
        Self::ZERO + since_start
    }
}

impl FromStr for Duration {
    type Err = UnitError;
    fn from_str(text: &str) -> Result<Self, UnitError> {
        units::TIME.parse(text).map(Self)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&units::TIME.rounded(self.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elapsed().fmt(f)
    }
}

impl fmt::Debug for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.exact())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.elapsed().fmt(f)
    }
}
