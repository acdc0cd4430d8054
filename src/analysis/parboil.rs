//! The report of Parboil's timers, in its layout, with the exact overlap beside its estimate.

use std::fmt;

use cmdsim_sim::Duration;
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::input::printable;
use crate::program::stage::TimerCategory;
use crate::trace::Trace;
use crate::trace::tables::TimerTotals;

const ORDER: [(TimerCategory, &str); 6] = [
    (TimerCategory::IO, "IO"),
    (TimerCategory::Kernel, "Kernel"),
    (TimerCategory::Copy, "Copy"),
    (TimerCategory::Driver, "Driver"),
    (TimerCategory::CopyAsync, "Copy Async"),
    (TimerCategory::Compute, "Compute"),
];

/// What a program's `Timer` steps measured. `Display` gives Parboil's own report.
#[derive(Clone, Debug)]
pub struct TimerReport {
    totals: TimerTotals,
    exact_overlap: Duration,
    wall: Duration,
}

impl Trace {
    /// The Parboil timers, if the program switched any.
    pub fn timers(&self) -> Option<TimerReport> {
        let totals = self.timers.clone()?;
        let exact_overlap = self.host_busy().shared_with(&self.device_busy());
        Some(TimerReport { totals, exact_overlap, wall: self.makespan() })
    }
}

fn whole_us(time: Duration) -> Duration {
    Duration::from_us(time.as_ns() / 1_000)
}

impl TimerReport {
    fn entries(&self, category: TimerCategory) -> impl Iterator<Item = (&str, Duration)> + Clone {
        let entries = self.totals.entries.iter().filter(move |((of, _), _)| *of == category);
        entries.map(|((_, label), time)| (label.as_str(), *time))
    }

    /// A category's time with its sub-timers, in whole microseconds.
    pub fn total(&self, category: TimerCategory) -> Duration {
        whole_us(self.entries(category).map(|(_, time)| time).sum())
    }

    /// One sub-timer's time.
    pub fn sub_timer(&self, category: TimerCategory, label: &str) -> Option<Duration> {
        self.entries(category).find(|(known, _)| *known == label).map(|(_, time)| whole_us(time))
    }

    /// Parboil's estimate of how long host and device were both at work.
    pub fn estimated_overlap(&self) -> Duration {
        whole_us(self.totals.overlap)
    }

    /// The true figure, from the timeline.
    pub fn exact_overlap(&self) -> Duration {
        self.exact_overlap
    }
}

pub(super) fn seconds(time: Duration) -> String {
    let us = time.as_ns() / 1_000;
    format!("{}.{:06}", us / 1_000_000, us % 1_000_000)
}

impl fmt::Display for TimerReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (category, name) in
            ORDER.into_iter().filter(|&(category, _)| !self.total(category).is_zero())
        {
            writeln!(f, "{name:<10}: {}", seconds(self.total(category)))?;
            let subs = self.entries(category).filter(|(label, _)| !label.is_empty());
            let width = subs
                .clone()
                .map(|(label, _)| label.chars().count())
                .fold(10, usize::max)
                .min(1_000);
            for (label, time) in subs {
                writeln!(f, " -{:<width$}: {}", printable(label), seconds(time))?;
            }
        }
        if !self.estimated_overlap().is_zero() {
            writeln!(f, "CPU/Kernel Overlap: {}", seconds(self.estimated_overlap()))?;
        }
        writeln!(f, "Timer Wall Time: {}", seconds(self.wall))
    }
}

impl Serialize for TimerReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (category, name) in ORDER {
            let key = name.to_lowercase().replace(' ', "_") + "_ns";
            map.serialize_entry(&key, &self.total(category).as_ns())?;
        }
        map.serialize_entry("estimated_overlap_ns", &self.estimated_overlap().as_ns())?;
        map.serialize_entry("exact_overlap_ns", &crate::report::Ns(self.exact_overlap))?;
        map.end()
    }
}
