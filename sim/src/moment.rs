//! The times that a run computes with. They are [`Time`] and [`Duration`], but for one thing: while every duration
//! is being [explored](crate::symbolic), a value may be a symbol that stands for a sum of draws. Arithmetic on
//! symbols is then tracked, and each comparison is decided for all values of the draws at once.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Sub};

use crate::symbolic::{self, TimeSymbol};
use crate::{Duration, Time};

/// A span of time in a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span(pub(crate) u64);

/// An instant of a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment(Span);

/// Which of a run's instants something happened at. Keys are in the order of their instants, and comparing them
/// needs no draw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstantKey(u64);

/// Symbols are beyond the limit of virtual time, so that one test rules them out.
#[inline(always)]
fn are_plain(a: Span, b: Span) -> bool {
    (a.0 | b.0).cast_signed() >= 0
}

impl Span {
    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// As a duration that must only be stored or turned back into a span, since it may be a symbol.
    #[inline(always)]
    pub fn stowed(self) -> Duration {
        Duration::from_ps(self.0)
    }

    /// Its value, for arithmetic that is not linear. An exploration has to try the values one by one.
    #[inline]
    pub fn pinned(self) -> Duration {
        Duration::from_ps(if TimeSymbol::of(self.0).is_some() {
            symbolic::pin(self).0
        } else {
            self.0
        })
    }

    /// Its value, for a record by which nothing is decided. A symbol gives only its number.
    #[inline]
    pub fn recorded(self) -> Duration {
        Duration::from_ps(TimeSymbol::of(self.0).map_or(self.0, |symbol| symbol.0.into()))
    }

    /// This span `count` times over.
    pub fn times(self, count: u64) -> Self {
        match TimeSymbol::of(self.0) {
            Some(_) => symbolic::multiply(self, count),
            None => self.stowed().times(count).into(),
        }
    }

    /// How many periods it takes to cover this span. A period must be longer than 0.
    pub fn periods(self, period: Self) -> u64 {
        if are_plain(self, period) {
            return self.0.div_ceil(period.0);
        }
        let covers = |count| period.times(count) >= self;
        let (mut least, mut most) = (0, 0u64);
        while most < u64::MAX && !covers(most) {
            (least, most) = (most + 1, most.saturating_mul(2).saturating_add(1));
        }
        while least < most {
            let middle = least.midpoint(most);
            if covers(middle) { most = middle } else { least = middle + 1 }
        }
        most
    }
}

impl Moment {
    /// The start of a run.
    pub const ZERO: Self = Self(Span::ZERO);
    /// Later than any instant that a run can reach.
    pub const NEVER: Self = Self(Span(u64::MAX));

    /// The time since the start of the run.
    #[inline(always)]
    pub fn elapsed(self) -> Span {
        self.0
    }

    /// The span from `earlier` to this instant, or zero if `earlier` is later.
    #[inline]
    pub fn since(self, earlier: Self) -> Span {
        self.0 - earlier.0
    }

    /// See [`Span::stowed`].
    #[inline(always)]
    pub fn stowed(self) -> Time {
        Time::from_ps(self.0.0)
    }

    /// See [`Span::pinned`].
    #[inline]
    pub fn pinned(self) -> Time {
        Time::from_ps(self.0.pinned().as_ps())
    }

    /// See [`Span::recorded`]. The instants that a run reaches stay in their order.
    #[inline]
    pub fn recorded(self) -> Time {
        Time::from_ps(self.0.recorded().as_ps())
    }

    /// For an instant that the run has reached.
    #[inline(always)]
    pub fn key(self) -> InstantKey {
        InstantKey(self.0.0)
    }

    /// The earliest of some moments, fit to be the next that the run reaches.
    pub fn earliest(moments: &[Self]) -> Option<Self> {
        let spans: Vec<Span> = moments.iter().map(|own| own.0).collect();
        (!spans.is_empty()).then(|| Self(symbolic::earliest(&spans)))
    }
}

macro_rules! ordered {
    ($($type:ty: |$own:ident| $span:expr;)*) => {$(
        impl PartialEq for $type {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.cmp(other).is_eq()
            }
        }

        impl Eq for $type {}

        impl Ord for $type {
            #[inline(always)]
            fn cmp(&self, other: &Self) -> Ordering {
                let [a, b] = [*self, *other].map(#[inline(always)] |$own| $span);
                if are_plain(a, b) { a.0.cmp(&b.0) } else { symbolic::compare(a, b) }
            }
        }

        // These have two outcomes to explore, where `cmp` has three.
        impl PartialOrd for $type {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }

            #[inline(always)]
            fn lt(&self, other: &Self) -> bool {
                let [a, b] = [*self, *other].map(#[inline(always)] |$own| $span);
                // If the greater is plain, both are.
                if a.0 < b.0 { are_plain(b, b) || symbolic::is_less(a, b) } else { !are_plain(a, a) && symbolic::is_less(a, b) }
            }

            #[inline(always)]
            fn le(&self, other: &Self) -> bool {
                !other.lt(self)
            }

            #[inline(always)]
            fn gt(&self, other: &Self) -> bool {
                other.lt(self)
            }

            #[inline(always)]
            fn ge(&self, other: &Self) -> bool {
                !self.lt(other)
            }
        }
    )*};
}

ordered! {
    Span: |own| own;
    Moment: |own| own.0;
}

impl<T: Into<Self>> Add<T> for Span {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: T) -> Self {
        let other = other.into();
        if are_plain(self, other) { Self(self.0 + other.0) } else { symbolic::add(self, other) }
    }
}

impl<T: Into<Self>> AddAssign<T> for Span {
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Self>> Sub<T> for Span {
    type Output = Self;

    /// Stops at zero.
    #[inline]
    fn sub(self, other: T) -> Self {
        let other = other.into();
        if are_plain(self, other) {
            Self(self.0.saturating_sub(other.0))
        } else {
            symbolic::subtract(self, other)
        }
    }
}

impl<T: Into<Span>> Add<T> for Moment {
    type Output = Self;

    #[inline(always)]
    fn add(self, span: T) -> Self {
        Self(self.0 + span)
    }
}

impl<T: Into<Span>> Sub<T> for Moment {
    type Output = Self;

    /// Stops at the start of the run.
    fn sub(self, span: T) -> Self {
        Self(self.0 - span)
    }
}

impl From<Duration> for Span {
    #[inline(always)]
    fn from(duration: Duration) -> Self {
        Self(duration.as_ps())
    }
}

impl From<Time> for Moment {
    #[inline(always)]
    fn from(time: Time) -> Self {
        Self(time.elapsed().into())
    }
}

impl From<Moment> for Span {
    fn from(moment: Moment) -> Self {
        moment.0
    }
}
