//! Finds the long regular stretches of a thread, which read better as loops.

use std::ops::Range;

use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::steps::RecordedStep;
use super::timing::StepTiming;
use crate::statistics::percentile;

const FEWEST_PASSES: usize = 16;
const MOST_STEPS_A_PASS: usize = 128;

/// Passes that differ only in their times. Each names only its own events.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FoldedLoop {
    /// Among the thread's steps.
    pub first_pass: Range<usize>,
    pub passes: usize,
}

fn figures(timing: StepTiming) -> [Option<Duration>; 4] {
    [timing.time, timing.call_time, timing.latency, timing.gap]
}

impl FoldedLoop {
    pub fn end(&self) -> usize {
        self.first_pass.start + self.passes * self.first_pass.len()
    }

    /// The position of one step of the first pass in every pass.
    pub fn twins(&self, position: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        (position..self.end()).step_by(self.first_pass.len())
    }

    pub fn mean_timing(&self, steps: &[RecordedStep], position: usize) -> StepTiming {
        let [time, call_time, latency, gap] = std::array::from_fn(|which| {
            let all = self.twins(position).map(|own| figures(steps[own].timing)[which]);
            let total = all.sum::<Option<Duration>>()?.as_ns();
            Some(Duration::from_ns((total + self.passes as u64 / 2) / self.passes as u64))
        });
        StepTiming { time, call_time, latency, gap }
    }

    /// Without the passes that stand out, such as a first one in which the driver compiles. A mean would hide those.
    fn regular_parts(&self, steps: &[RecordedStep], most_drift: Duration) -> Vec<Self> {
        let length = self.first_pass.len();
        let total = |pass: &[RecordedStep]| {
            pass.iter().flat_map(|own| figures(own.timing)).flatten().sum::<Duration>()
        };
        let totals =
            Vec::from_iter(steps[self.first_pass.start..self.end()].chunks(length).map(total));
        let mut sorted = totals.clone();
        sorted.sort_unstable();
        let most = percentile(&sorted, 0.5).times(3) + Duration::from_ms(1);
        let (mut start, mut parts) = (self.first_pass.start, Vec::new());
        for regular in totals.split(|&own| own > most) {
            for passes in steady_parts(regular, most_drift) {
                parts.push(Self { first_pass: start..start + length, passes });
                start += passes * length;
            }
            start += length;
        }
        parts.retain(|own| own.passes >= FEWEST_PASSES);
        parts
    }
}

/// The lengths of parts in which passes of the mean length never get further than this ahead or behind.
fn steady_parts(totals: &[Duration], most_drift: Duration) -> Vec<usize> {
    let mean = totals.iter().copied().sum::<Duration>().scaled(1.0 / totals.len().max(1) as f64);
    let mut so_far = Duration::ZERO;
    let drifts = (1..).zip(totals).any(|(passes, &own)| {
        so_far += own;
        so_far.abs_diff(mean.times(passes)) > most_drift
    });
    if !drifts || totals.len() < 2 * FEWEST_PASSES {
        return vec![totals.len()];
    }
    let (first, second) = totals.split_at(totals.len() / 2);
    [steady_parts(first, most_drift), steady_parts(second, most_drift)].concat()
}

/// In order. Where loops nest, the inner one is found.
pub(super) fn find(steps: &[RecordedStep]) -> Vec<FoldedLoop> {
    let makers =
        steps.iter().enumerate().filter_map(|(position, step)| Some((step.makes?, position)));
    let makers = HashMap::from_iter(makers);
    let back = |position: usize| {
        steps[position]
            .names
            .iter()
            .map(|own| position.checked_sub(*makers.get(own)?))
            .collect::<Option<Vec<_>>>()
    };
    let distances =
        Vec::from_iter((0..steps.len()).map(|own| back(own).filter(|_| steps[own].body.is_none())));
    let at = |start: usize, length: usize| {
        let is_twin = |own: usize| {
            steps[own].form == steps[own - length].form
                && distances[own] == distances[own - length]
                && distances[own].is_some()
        };
        let stays_within = |own: usize| {
            distances[own].as_ref().is_some_and(|all| all.iter().all(|&back| back <= own - start))
        };
        let second = start + length;
        (second < steps.len() && is_twin(second) && (start..second).all(stays_within))
            .then_some(())?;
        let passes = 1 + (second..steps.len()).take_while(|&own| is_twin(own)).count() / length;
        (passes >= FEWEST_PASSES).then_some(FoldedLoop { first_pass: start..second, passes })
    };
    let most_drift =
        steps.iter().flat_map(|own| figures(own.timing)).flatten().sum::<Duration>().scaled(0.005);
    let (mut loops, mut start) = (Vec::new(), 0);
    while start < steps.len() {
        let found = (1..=MOST_STEPS_A_PASS).find_map(|length| at(start, length));
        start = found.as_ref().map_or(start + 1, FoldedLoop::end);
        loops.extend(found.into_iter().flat_map(|own| own.regular_parts(steps, most_drift)));
    }
    loops
}
