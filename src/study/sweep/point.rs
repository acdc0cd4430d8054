//! One row of a sweep, for reading in code.

use std::fmt;

use cmdsim_sim::Duration;

use super::metric::{Metric, Quantity};
use super::report::Variant;
use super::results::{Row, SweepResults};
use crate::trace::Outcome;

/// One run of a sweep. A point that could not run has no outcome and no times.
#[derive(Clone, Copy)]
pub struct SweepPoint<'r> {
    axes: &'r [String],
    row: &'r Row,
}

impl SweepResults {
    /// Every run, in the order of the table.
    pub fn points(&self) -> impl ExactSizeIterator<Item = SweepPoint<'_>> + Clone {
        self.rows.iter().map(|row| SweepPoint { axes: &self.axes, row })
    }

    /// The first run of the variant that always finishes, misses the fewest deadlines, and then has the
    /// shortest mean makespan, or with timed loops the shortest worst response. With a [metric](Self::with_metric), it is
    /// the best by that alone.
    pub fn best(&self) -> Option<SweepPoint<'_>> {
        let variants = self.variants();
        let best = Variant::best(&variants)?;
        self.points().find(|point| *point.row.values == *best.values)
    }
}

impl<'r> SweepPoint<'r> {
    /// Its value on the axis that was varied under this key.
    pub fn value(&self, key: &str) -> Option<&'r str> {
        let is_it = |column: &String| column == key || column.strip_prefix("param.") == Some(key);
        self.axes.iter().position(is_it).map(|axis| self.row.values[axis].as_str())
    }

    pub(crate) fn position(&self) -> usize {
        self.row.point
    }

    /// Its seed.
    pub fn seed(&self) -> u64 {
        self.row.figure("seed").parse().unwrap_or_default()
    }

    /// How it ended.
    pub fn outcome(&self) -> Option<Outcome> {
        self.row.outcome()
    }

    /// Why it deadlocked or could not run, or else why its figures are in doubt.
    pub fn message(&self) -> Option<&'r str> {
        Some(self.row.figure("message")).filter(|message| !message.is_empty())
    }

    /// See [`Trace::makespan`](crate::Trace::makespan).
    pub fn makespan(&self) -> Option<Duration> {
        self.row.time("makespan_ns")
    }

    /// See [`Trace::device_span`](crate::Trace::device_span).
    pub fn device_span(&self) -> Option<Duration> {
        self.row.time("device_span_ns")
    }

    /// The longest response of any pass of a timed loop.
    pub fn max_response(&self) -> Option<Duration> {
        self.row.time("max_response_ns")
    }

    /// A figure of this run by the name of its column, such as `req.p99_ns`, or any other [metric](SweepResults::with_metric).
    pub fn figure(&self, name: &str) -> Option<f64> {
        let metric =
            Metric::named(name, self.row.loops.iter().map(|own| own.name.as_str())).ok()?;
        metric
            .of(self.row)
            .map(|value| if metric.quantity() == Quantity::Time { value / 1e3 } else { value })
    }

    /// How many passes missed their deadline.
    pub fn deadline_misses(&self) -> usize {
        self.row.figure("deadline_misses").parse().unwrap_or_default()
    }
}

impl fmt::Debug for SweepPoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.row.fmt(f)
    }
}
