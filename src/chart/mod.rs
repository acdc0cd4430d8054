//! Charts as SVG, PNG and PDF, drawn with no system font or library.

mod font;
mod frame;
mod length;
pub(crate) mod palette;
mod plots;
mod render;
mod scene;
mod style;
mod symbol;
#[cfg(test)]
mod tests;
mod timeline;

use std::ops::{Bound, RangeBounds};
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use cmdsim_sim::{Duration, Time};

pub use length::Length;
pub use style::ChartStyle;

use crate::analysis::compare::{Comparison, Score};
use crate::input::Error;
use crate::study::diff::Diff;
use crate::study::sweep::results::SweepResults;
use crate::trace::Trace;
use plots::diff::DiffBars;
use plots::distribution::Distributions;
use plots::scatter::Scatter;
use plots::sweep::SweepGrid;
use scene::Scene;
use timeline::Figure;

/// A picture. The same trace always gives the same bytes. Needs the feature `charts`.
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
pub struct Chart(Box<LazyScene>);

#[derive(Clone, derive_more::Debug)]
struct LazyScene {
    #[debug(skip)]
    drawing: Arc<dyn Drawing>,
    /// In the default style, it is laid out only once that is needed.
    scene: OnceLock<Scene>,
}

/// What a chart shows, apart from its size.
trait Drawing: Send + Sync + RefUnwindSafe {
    /// In pixels.
    fn usual_width(&self) -> f64 {
        760.0
    }

    /// In the default style this cannot fail.
    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error>;
}

/// The start and the end of a window, where they are given.
pub(crate) type Limits = (Option<Time>, Option<Time>);

pub(crate) fn limits(window: &impl RangeBounds<Duration>) -> Limits {
    let time = |bound: Bound<&Duration>| match bound {
        Bound::Included(&time) | Bound::Excluded(&time) => Some(time.into()),
        Bound::Unbounded => None,
    };
    (time(window.start_bound()), time(window.end_bound()))
}

impl Chart {
    fn of(drawing: impl Drawing + 'static) -> Self {
        Self(LazyScene { drawing: Arc::new(drawing), scene: OnceLock::new() }.into())
    }

    /// Lanes for host threads, queues and engines, within `window`; `..` shows the whole run.
    pub fn timeline(trace: &Trace, window: impl RangeBounds<Duration>) -> Self {
        Self::of(Figure::of(trace, limits(&window)))
    }

    /// The work-groups on each compute unit. The run needs [details](crate::Scenario::with_details).
    pub fn units(trace: &Trace, window: impl RangeBounds<Duration>) -> Result<Self, Error> {
        const MOST_GPUS: usize = 16;
        match trace.placed {
            _ if trace.gpus() > MOST_GPUS => Err(Error::limit(format!(
                "the unit view shows at most {MOST_GPUS} GPUs; use the timeline"
            ))),
            Some(_) => Ok(Self::of(Figure::with_units(trace, limits(&window)))),
            None => {
                Err(Error::input("the unit view needs a run made with `Scenario::with_details`"))
            }
        }
    }

    /// The timeline with its [critical path](Trace::critical_path) marked.
    pub fn critical_path(trace: &Trace, window: impl RangeBounds<Duration>) -> Self {
        Self::of(Figure::with_path(trace, limits(&window)))
    }

    /// Both timelines of a comparison on one axis.
    pub fn comparison(comparison: &Comparison, window: impl RangeBounds<Duration>) -> Self {
        Self::of(Figure::comparison(comparison, limits(&window)))
    }

    /// A run above the same run after a what-if.
    pub fn before_and_after(
        before: &Trace,
        after: &Trace,
        window: impl RangeBounds<Duration>,
    ) -> Self {
        Self::of(Figure::before_and_after(before, after, limits(&window)))
    }

    /// Each change's part in the change of the makespan.
    pub fn diff(diff: &Diff) -> Self {
        Self::of(DiffBars::new(diff))
    }

    /// A sweep's makespans, or worst responses: as a distribution, lines or a heat map, whichever suits its axes.
    pub fn sweep(title: &str, results: &SweepResults) -> Self {
        Self::of(SweepGrid::new(title, results))
    }

    pub(crate) fn predicted_against_measured(title: &str, scores: &[Score]) -> Self {
        Self::of(Scatter::new(title, scores))
    }

    /// The distribution of response times of each timed loop.
    pub fn response_times(trace: &Trace) -> Result<Self, Error> {
        if trace.passes.is_empty() {
            return Err(Error::input(
                "there are no response times to draw; give a Repeat `every` or `deadline`",
            ));
        }
        Ok(Self::of(Distributions::of_responses(trace)))
    }

    /// The same chart, laid out anew. It fails if the size is too small for it, or a chosen lane is not in it.
    pub fn with_style(&self, style: &ChartStyle) -> Result<Self, Error> {
        let (scene, drawing) = (style.lay_out(&*self.0.drawing)?.into(), self.0.drawing.clone());
        Ok(Self(LazyScene { drawing, scene }.into()))
    }

    /// What its style asks for and does not get, such as colours in a chart without commands.
    pub fn warnings(&self) -> &[String] {
        &self.scene().warnings
    }

    /// A character of its text that PNG and PDF cannot show, since the bundled font lacks it.
    pub(crate) fn missing_glyph(&self) -> Option<char> {
        self.scene().texts().find_map(|(text, font, _)| font.first_missing(text))
    }

    fn scene(&self) -> &Scene {
        self.0.scene.get_or_init(|| {
            ChartStyle::default()
                .lay_out(&*self.0.drawing)
                .expect("the default style asks for nothing")
        })
    }

    /// The picture as SVG, with its text as text.
    pub fn to_svg(&self) -> String {
        self.scene().to_svg()
    }

    /// The picture as PNG: of the pixels that its style gives, or else at 300 dpi, or without a size at twice its nominal one.
    pub fn to_png(&self) -> Vec<u8> {
        self.scene().to_png()
    }

    /// The picture as a one-page PDF, with vectors and embedded fonts.
    pub fn to_pdf(&self) -> Vec<u8> {
        self.scene().to_pdf()
    }
}
