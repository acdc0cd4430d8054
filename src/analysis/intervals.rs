//! Sets of instants, for questions of how long something was busy.

use cmdsim_sim::{Duration, Time};

use crate::trace::Trace;
use crate::trace::tables::Activity;

/// Disjoint intervals in ascending order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intervals(Vec<(Time, Time)>);

impl Intervals {
    pub fn union(mut spans: Vec<(Time, Time)>) -> Self {
        spans.retain(|(start, end)| start < end);
        spans.sort_unstable_by_key(|&(start, _)| start);
        spans.dedup_by(|&mut (start, end), (_, reach)| {
            let joins = start <= *reach;
            if joins {
                *reach = end.max(*reach);
            }
            joins
        });
        spans.shrink_to_fit();
        Self(spans)
    }

    pub fn spans(&self) -> &[(Time, Time)] {
        &self.0
    }

    pub fn length(&self) -> Duration {
        self.0.iter().map(|&(start, end)| end.since(start)).sum()
    }

    pub fn join<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut spans: Vec<_> = sets.into_iter().flat_map(|set| &set.0).copied().collect();
        // The stable sort merges runs that are already in order.
        spans.sort_by_key(|&(start, _)| start);
        Self::union(spans)
    }

    pub fn shared_with(&self, other: &Self) -> Duration {
        self.length() + other.length() - Self::join([self, other]).length()
    }

    /// How much of a stretch is covered.
    pub fn within(&self, start: Time, end: Time) -> Duration {
        let later = &self.0[self.0.partition_point(|span| span.1 <= start)..];
        later
            .iter()
            .take_while(|span| span.0 < end)
            .map(|span| span.1.min(end).since(span.0.max(start)))
            .sum()
    }

    /// The start of the gap that reaches up to `end`, which is `end` if there is none.
    pub fn uncovered_since(&self, end: Time) -> Time {
        let earlier = &self.0[..self.0.partition_point(|span| span.0 < end)];
        earlier.last().map_or(Time::ZERO, |span| span.1.min(end))
    }

    /// What is not covered, from the start of the run until `end`.
    pub fn gaps(&self, end: Time) -> Self {
        let starts = std::iter::once(Time::ZERO).chain(self.0.iter().map(|&(_, end)| end));
        let ends = self.0.iter().map(|&(start, _)| start).chain([end]);
        Self(starts.zip(ends).filter(|(start, end)| start < end).collect())
    }
}

/// The mean of each column, over the GPUs.
pub(crate) fn means<const N: usize>(
    all: impl ExactSizeIterator<Item = [Duration; N]>,
) -> [Duration; N] {
    let (count, mut sums) = (all.len().max(1) as u128, [0u128; N]);
    all.for_each(|own| {
        sums.iter_mut().zip(own).for_each(|(sum, time)| *sum += u128::from(time.as_ps()))
    });
    sums.map(|sum| Duration::from_ps((sum / count) as u64))
}

impl Trace {
    pub(crate) fn device_busy(&self) -> Intervals {
        Intervals::union(self.commands().flat_map(|command| command.busy_intervals()).collect())
    }

    /// When any GPU was busy with more than a wait for its peers.
    pub(crate) fn device_working(&self) -> Intervals {
        Intervals::union(self.commands().flat_map(|command| command.working_intervals()).collect())
    }

    /// Without communication, whose kernels mostly wait.
    pub(crate) fn kernels_busy(&self) -> Intervals {
        let kernels = self
            .commands()
            .filter(|command| command.is_kernel() && !command.attributes().communication);
        Intervals::union(kernels.flat_map(|command| command.busy_intervals()).collect())
    }

    /// When any host thread was working or in a call, and not waiting.
    pub(crate) fn host_busy(&self) -> Intervals {
        let threads: Vec<_> = (self.threads.iter())
            .map(|thread| {
                let waits = thread.spans.iter().filter(|span| span.activity != Activity::Work);
                let waits = Intervals::union(waits.map(|span| (span.start, span.end)).collect());
                waits.gaps(thread.end.unwrap_or(self.end))
            })
            .collect();
        Intervals::join(&threads)
    }
}
