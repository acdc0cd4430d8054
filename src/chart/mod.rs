//! Charts as SVG and PNG, drawn with no system font or library.

mod comparison;
mod critical_path;
mod diff;
mod distribution;
mod figure;
mod frame;
mod legend;
mod load;
mod painter;
mod plot;
mod scene;
mod style;
mod sweep;
mod timeline;
mod units;

use std::ops::{Bound, RangeBounds};

use cmdsim_sim::{Duration, Time};

use crate::analysis::compare::{Comparison, Score};
use crate::input::Error;
use crate::study::diff::Diff;
use crate::study::sweep::results::SweepResults;
use crate::trace::Trace;
use scene::Scene;

/// A finished picture. The same trace always gives the same bytes. Needs the feature `charts`.
///
/// ```
/// use cmdsim::{Chart, Scenario};
///
/// let scenario: Scenario = r#"Scenario(host: [Kernel(name: "blur", time: "1ms")])"#.parse()?;
/// let svg = Chart::timeline(&scenario.run()?, ..).to_svg();
/// assert!(svg.contains("blur"));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chart(Scene);

fn bounds(window: &impl RangeBounds<Duration>) -> (Option<Time>, Option<Time>) {
    let time = |bound: Bound<&Duration>| match bound {
        Bound::Included(&time) | Bound::Excluded(&time) => Some(time.into()),
        Bound::Unbounded => None,
    };
    (time(window.start_bound()), time(window.end_bound()))
}

impl Chart {
    /// Lanes for host threads, queues and engines, within `window`; `..` shows the whole run.
    pub fn timeline(trace: &Trace, window: impl RangeBounds<Duration>) -> Self {
        let (from, to) = bounds(&window);
        let mut figure = timeline::blank(trace, from, to);
        timeline::Lanes::new(trace, &mut figure).add_all();
        Self(figure.draw(|_, _, _| {}))
    }

    /// The work-groups on each compute unit. The run needs [details](crate::Scenario::with_details).
    pub fn units(trace: &Trace, window: impl RangeBounds<Duration>) -> Result<Self, Error> {
        let (from, to) = bounds(&window);
        match trace.placed {
            Some(_) => Ok(Self(units::draw(trace, from, to))),
            None => {
                Err(Error::input("the unit view needs a run made with `Scenario::with_details`"))
            }
        }
    }

    /// The timeline with its [critical path](Trace::critical_path) marked.
    pub fn critical_path(trace: &Trace, window: impl RangeBounds<Duration>) -> Self {
        let (from, to) = bounds(&window);
        Self(critical_path::draw(trace, from, to))
    }

    /// Both timelines of a comparison on one axis.
    pub fn comparison(comparison: &Comparison, window: impl RangeBounds<Duration>) -> Self {
        let (from, to) = bounds(&window);
        Self(comparison::timelines(comparison, from, to))
    }

    /// A run above the same run after a what-if.
    pub fn before_and_after(
        before: &Trace,
        after: &Trace,
        window: impl RangeBounds<Duration>,
    ) -> Self {
        let (from, to) = bounds(&window);
        Self(comparison::before_and_after(before, after, from, to))
    }

    /// Each change's part in the change of the makespan.
    pub fn diff(diff: &Diff) -> Self {
        Self(diff::draw(diff))
    }

    /// A sweep's makespans, or worst responses: as a distribution, lines or a heat map, whichever suits its axes.
    pub fn sweep(title: &str, results: &SweepResults) -> Self {
        Self(sweep::draw(&sweep::HeatMap::new(title, results)))
    }

    pub(crate) fn predicted_against_measured(title: &str, scores: &[Score]) -> Self {
        Self(comparison::scatter(title, scores))
    }

    /// The distribution of response times of each timed loop.
    pub fn response_times(trace: &Trace) -> Result<Self, Error> {
        if trace.passes.is_empty() {
            return Err(Error::input(
                "there are no response times to draw; give a Repeat `every` or `deadline`",
            ));
        }
        Ok(Self(distribution::response_times(trace)))
    }

    /// The picture as SVG, with its text as text.
    pub fn to_svg(&self) -> String {
        self.0.to_svg()
    }

    /// The picture as PNG, at twice its nominal size.
    pub fn to_png(&self) -> Vec<u8> {
        self.0.to_png()
    }
}

#[cfg(test)]
mod tests {
    use super::Chart;
    use crate::checker::generate::Coverage;
    use crate::checker::property::for_all;

    #[test]
    fn labels_never_collide_or_leave_the_picture() {
        let is_tidy = |scenario: &crate::Scenario| {
            let trace = scenario.run().unwrap();
            let charts = [
                Ok(Chart::critical_path(&trace, ..)),
                Chart::units(&trace, ..),
                Chart::response_times(&trace),
            ];
            for Chart(scene) in charts.into_iter().flatten() {
                let boxes: Vec<_> = scene.text_boxes().collect();
                for (position, &(text, [left, top, right, bottom])) in boxes.iter().enumerate() {
                    assert!(
                        left >= 0.0 && top >= 0.0 && right <= scene.width && bottom <= scene.height,
                        "{text} is cut off"
                    );
                    for &(other, edges) in &boxes[..position] {
                        let is_apart = right <= edges[0]
                            || edges[2] <= left
                            || bottom <= edges[1]
                            || edges[3] <= top;
                        assert!(is_apart, "{text} collides with {other}");
                    }
                }
            }
            Ok(())
        };
        for_all(0..400, Coverage::Everything, is_tidy).unwrap();
    }
}
