//! Cumulative distributions of times.

use cmdsim_sim::Duration;

use super::scale::{Scale, ScaleTicks};
use super::{Plot, PlotArea};
use crate::analysis::response::Responses;
use crate::chart::frame::time_unit;
use crate::chart::palette::{SERIES, SLATE};
use crate::chart::scene::Scene;
use crate::chart::symbol::Symbol;
use crate::chart::timeline::captions;
use crate::chart::{ChartStyle, Drawing};
use crate::input::{Error, grouped};
use crate::statistics::percentile;
use crate::trace::Trace;

/// A deadline beyond this many times the longest response would squeeze the curves, and is only named.
const FARTHEST_DEADLINE: f64 = 2.5;
/// Curves that differ by this factor go on a log scale.
const LOG_RATIO: f64 = 12.0;

pub(in crate::chart) struct Distributions {
    pub(super) title: String,
    pub(super) captions: Vec<String>,
    /// What is timed, and what there is one time of.
    pub(super) nouns: (String, &'static str),
    pub(super) samples: Vec<Sample>,
}

pub(super) struct Sample {
    pub name: String,
    /// What its legend adds to its name.
    pub remark: String,
    pub sorted: Vec<Duration>,
    /// With those that never ended, which keep the curve from reaching the top.
    pub total: usize,
    pub deadline: Option<Duration>,
}

impl Distributions {
    pub fn of_responses(trace: &Trace) -> Self {
        let samples = trace.timed_loops().into_iter().map(|timed| {
            let Responses { sorted, judged } = timed.responses();
            let deadline =
                timed.passes.iter().find_map(|pass| Some(pass.deadline?.since(pass.release)));
            let [missed, all] = [timed.deadline_misses(), timed.passes.len()].map(grouped);
            let remark =
                deadline.map(|_| format!(": {missed} of {all} missed")).unwrap_or_default();
            Sample { name: timed.name, remark, sorted, total: judged, deadline }
        });
        let nouns = ("Response time".to_owned(), "Passes");
        Self {
            title: trace.name().to_owned(),
            captions: captions(trace),
            nouns,
            samples: samples.collect(),
        }
    }

    /// The x axis, and the picoseconds in one of its units.
    fn x_scale(
        &self,
        samples: &[&Sample],
        times: &[Duration],
        is_log: Option<bool>,
    ) -> (Scale, f64) {
        let (least, most) = (
            times.iter().copied().min().unwrap_or_default(),
            times.iter().copied().max().unwrap_or_default(),
        );
        let medians = samples
            .iter()
            .filter(|own| !own.sorted.is_empty())
            .map(|own| percentile(&own.sorted, 0.5));
        let is_spread = medians
            .min()
            .is_some_and(|median| !least.is_zero() && most.fraction_of(median) > LOG_RATIO);
        if is_log.unwrap_or(is_spread) && !most.is_zero() {
            let positive =
                samples.iter().filter_map(|own| own.sorted.iter().find(|time| !time.is_zero()));
            let least = positive.chain(times).filter(|time| !time.is_zero()).min().unwrap_or(&most);
            return (
                Scale::log(&self.nouns.0, least.as_ps() as f64, most.as_ps() as f64)
                    .with(ScaleTicks::Times),
                1.0,
            );
        }
        let (unit, ps) = time_unit(most);
        // From zero, unless that would squeeze everything against the right edge.
        let low = if least > most.scaled(0.6) && least < most {
            least - (most - least).scaled(0.05)
        } else {
            Duration::ZERO
        };
        (
            Scale::linear(
                format!("{} ({unit})", self.nouns.0),
                low.as_ps() as f64 / ps,
                most.as_ps() as f64 / ps,
            ),
            ps,
        )
    }
}

impl Drawing for Distributions {
    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error> {
        scene.ignore([("--color-by", style.color_by.is_some())]);
        let mut samples = style.chosen(&self.samples, |sample| &sample.name)?;
        let mut notes = Vec::from_iter(
            (samples.len() > SERIES.len())
                .then(|| format!("These are the first {} of {}.", SERIES.len(), samples.len())),
        );
        samples.truncate(SERIES.len());
        let ends =
            samples.iter().flat_map(|own| own.sorted.first().into_iter().chain(own.sorted.last()));
        let mut times: Vec<Duration> = ends.copied().collect();
        let farthest =
            times.iter().max().map_or(Duration::LIMIT, |longest| longest.scaled(FARTHEST_DEADLINE));
        times.extend(samples.iter().filter_map(|own| own.deadline).filter(|&due| due <= farthest));
        let (x, ps) = self.x_scale(&samples, &times, style.log_x);
        let shows_tail = style.log_y == Some(true);
        let y = match samples.iter().map(|own| own.total).max().filter(|_| shows_tail) {
            Some(total) => Scale::log(
                format!("{} that take longer (%)", self.nouns.1),
                50.0 / total.max(1) as f64,
                100.0,
            ),
            None => Scale::linear(format!("{} done within it (%)", self.nouns.1), 0.0, 100.0),
        };
        scene.heading(&self.title, &self.captions);
        let (mut plot, mut legend, mut has_deadline) = (Plot::new(scene, x, y), Vec::new(), false);
        for (series, (sample, colour)) in samples.iter().zip(SERIES).enumerate() {
            let point = |plot: &Plot<'_>, time: Duration, rank: f64| {
                let share = 100.0 * rank / sample.total as f64;
                plot.at((time.as_ps() as f64 / ps, if shows_tail { 100.0 - share } else { share }))
            };
            let steps = (0..).map(f64::from).zip(&sample.sorted);
            let steps: Vec<_> = steps
                .flat_map(|(rank, &time)| [rank, rank + 1.0].map(|own| point(&plot, time, own)))
                .collect();
            plot.curve(steps, 2.0, colour);
            // Markers tell the curves apart in grey. Each series has its own heights for them.
            for share in
                [0.1, 0.4, 0.7].map(|share| share + 0.25 * series as f64 / samples.len() as f64)
            {
                let rank = share * sample.sorted.len() as f64;
                if let Some(&time) = sample.sorted.get(rank as usize).filter(|_| samples.len() > 1)
                {
                    plot.scene.symbol(Symbol::Point(series), point(&plot, time, rank));
                }
            }
            let symbol =
                if samples.len() > 1 { Symbol::Point(series) } else { Symbol::Rule(colour) };
            legend.push((symbol, format!("{}{}", sample.name, sample.remark)));
            match sample.deadline {
                Some(due) if due > farthest => {
                    notes.push(format!("The deadline of {} is {due}, off the scale.", sample.name))
                }
                Some(due) => {
                    let (x, PlotArea { top, bottom, .. }) =
                        (plot.at((due.as_ps() as f64 / ps, 1.0)).0, plot.area);
                    plot.scene.dashed((x, top), (x, bottom), colour);
                    plot.scene.symbol(
                        Symbol::HollowPoint(series),
                        (x, bottom - 6.0 - 9.0 * series as f64),
                    );
                    has_deadline = true;
                }
                None => {}
            }
        }
        legend.extend(has_deadline.then(|| (Symbol::Dashes(SLATE), "deadline".to_owned())));
        plot.finish(&legend, &notes);
        Ok(())
    }
}
