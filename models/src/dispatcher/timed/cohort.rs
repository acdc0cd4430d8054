//! Groups of one kernel that started together and have run at one rate ever since, so that they end together.

use cmdsim_sim::{Duration, Time};

use crate::UnitId;
use crate::units::Reservation;

/// A fraction of the full rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rate(u32);

impl Rate {
    /// Every number up to 16 divides it, so that simple stretches are exact.
    const FULL: Self = Self(720_720);

    /// The margin keeps an error in the last bit from changing the result.
    pub fn for_stretch(stretch: f64) -> Self {
        Self(((f64::from(Self::FULL.0) / stretch + 1e-3) as u32).max(1))
    }

    /// What gets done in this time.
    fn work_in(self, time: Duration) -> u128 {
        u128::from(time.as_ps()) * u128::from(self.0)
    }

    fn time_for(self, work: u128) -> Duration {
        Duration::from_ps(work.div_ceil(self.0.into()).try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Cohort {
    pub groups: Reservation,
    /// Later than it really was by the time that it has been `suspended`.
    pub start: Time,
    pub suspended: Duration,
    /// If its rate stays; [`Time::MAX`] if it hangs for ever, or spins.
    pub end: Time,
    rate: Rate,
    /// When it got that rate, and how much work it then had left.
    since: Time,
    work: u128,
    /// Whether its time is whole nanoseconds, and is kept so however it is slowed.
    is_whole: bool,
}

fn is_whole(time: Duration) -> bool {
    time == Duration::from_ns(time.as_ns())
}

fn rounded(time: Duration, to_whole: bool) -> Duration {
    if to_whole { Duration::from_ns(time.as_ps().div_ceil(1_000)) } else { time }
}

impl Cohort {
    /// At the full rate. Without a time, it hangs.
    pub fn new(groups: Reservation, time: Option<Duration>, now: Time) -> Self {
        let (end, work) = (
            time.map_or(Time::MAX, |time| now + time),
            Rate::FULL.work_in(time.unwrap_or_default()),
        );
        Self {
            groups,
            start: now,
            suspended: Duration::ZERO,
            end,
            rate: Rate::FULL,
            since: now,
            work,
            is_whole: time.is_some_and(is_whole),
        }
    }

    /// How long this much work takes at its rate.
    pub fn time_for(&self, work: Duration) -> Duration {
        rounded(self.rate.time_for(Rate::FULL.work_in(work)), is_whole(work))
    }

    fn set_rate(&mut self, now: Time, rate: Rate) {
        if rate != self.rate && self.end < Time::MAX {
            self.work = self.work.saturating_sub(self.rate.work_in(now.since(self.since)));
            let length = now.since(self.start) + rate.time_for(self.work);
            (self.rate, self.since, self.end) =
                (rate, now, self.start + rounded(length, self.is_whole));
        }
    }

    pub fn resume_after(&mut self, pause: Duration) {
        (self.start, self.since, self.suspended) =
            (self.start + pause, self.since + pause, self.suspended + pause);
        self.end = if self.end < Time::MAX { self.end + pause } else { self.end };
    }

    /// Its work is done, and it ends as soon as it is let.
    pub fn spin(&mut self) {
        (self.end, self.work) = (Time::MAX, 0);
    }

    pub fn stop_spinning(&mut self, now: Time) {
        if self.end == Time::MAX {
            (self.since, self.end) =
                (now, self.start + rounded(now.since(self.start), self.is_whole));
        }
    }

    /// Gives each unit's groups their rate. It keeps those of one rate, and returns the others.
    pub fn set_rates(&mut self, now: Time, rate_on: impl Fn(UnitId) -> Rate) -> Vec<Self> {
        let (mut others, first) = (Vec::new(), rate_on(self.groups.counts[0].0));
        if self.groups.counts[1..].iter().all(|&(unit, _)| rate_on(unit) == first) {
            self.set_rate(now, first);
            return others;
        }
        self.groups.counts.sort_by_cached_key(|&(unit, _)| rate_on(unit));
        loop {
            let rate = rate_on(self.groups.counts[self.groups.counts.len() - 1].0);
            let slower = self.groups.counts.partition_point(|&(unit, _)| rate_on(unit) < rate);
            if slower == 0 {
                self.set_rate(now, rate);
                return others;
            }
            let mut fastest = Self { groups: self.groups.split_off(slower), ..*self };
            fastest.set_rate(now, rate);
            others.push(fastest);
        }
    }

    /// Stands for the groups that would have taken its place, one after another, before `until`. Returns how
    /// many those are.
    pub fn repeat_until(&mut self, work: Duration, until: Time) -> u32 {
        let period = self.time_for(work);
        let rounds = until.since(self.end).as_ps().div_ceil(period.as_ps());
        if rounds > 0 {
            self.start = self.end + period.times(rounds - 1);
            (self.since, self.end, self.work) =
                (self.start, self.start + period, Rate::FULL.work_in(work));
        }
        rounds as u32 * self.groups.groups()
    }
}
