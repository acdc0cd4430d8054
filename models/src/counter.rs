//! The hardware timestamp counter.

use cmdsim_sim::{Duration, Time};

const PS_PER_SECOND: u128 = 1_000_000_000_000;

/// A free-running tick counter of limited width.
///
/// Ticks are derived from true time in 128 bits, so no run is too long for the arithmetic. Width
/// applies only to what the counter shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// Ticks a second.
    pub frequency: u64,
    /// Width, 1 to 64.
    pub bits: u32,
    /// The reading at the start of a run.
    pub start: u64,
}

impl Counter {
    fn unwrapped(&self, time: Time) -> u128 {
        let ps = u128::from(time.elapsed().as_ps());
        u128::from(self.start) + ps * u128::from(self.frequency) / PS_PER_SECOND
    }

    /// What the counter shows at `time`.
    pub fn reading(&self, time: Time) -> u64 {
        (self.unwrapped(time) % (1 << self.bits)) as u64
    }

    /// The true number of ticks between two instants, however often the counter wrapped.
    pub fn ticks_between(&self, start: Time, end: Time) -> u64 {
        (self.unwrapped(end) - self.unwrapped(start)) as u64
    }

    /// Whether the counter passes through zero between two instants.
    pub fn wraps_between(&self, start: Time, end: Time) -> bool {
        self.unwrapped(start) >> self.bits != self.unwrapped(end) >> self.bits
    }

    /// Whether a span is a whole period or more, so that no correction of two readings recovers it.
    pub fn overflows_between(&self, start: Time, end: Time) -> bool {
        (self.unwrapped(end) - self.unwrapped(start)) >> self.bits > 0
    }

    /// Whole nanoseconds in a number of ticks, rounded down as drivers do.
    pub fn ticks_to_ns(&self, ticks: u64) -> u64 {
        let ns = u128::from(ticks) * 1_000_000_000 / u128::from(self.frequency);
        ns.try_into().unwrap_or(u64::MAX)
    }

    /// The device's clock at `time` in nanoseconds: whole ticks, never wrapped.
    pub fn clock_ns(&self, time: Time) -> u64 {
        (self.unwrapped(time) * 1_000_000_000 / u128::from(self.frequency)) as u64
    }

    /// The time between two wraps, if a run can be that long.
    pub fn period(&self) -> Option<Duration> {
        let ps = (PS_PER_SECOND << self.bits) / u128::from(self.frequency);
        ps.try_into().ok().map(Duration::from_ps)
    }
}
