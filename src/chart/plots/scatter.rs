//! Many predictions against their measurements, on logarithmic axes, since makespans differ a thousandfold.

use cmdsim_sim::Duration;
use indexmap::IndexMap;

use super::Plot;
use super::scale::{Scale, ScaleTicks};
use crate::analysis::compare::{Score, family};
use crate::chart::palette::{GREY, SERIES};
use crate::chart::scene::Scene;
use crate::chart::symbol::Symbol;
use crate::chart::{ChartStyle, Drawing};
use crate::input::{Error, count};

pub(in crate::chart) struct Scatter {
    title: String,
    families: Vec<(String, Vec<Score>)>,
}

impl Scatter {
    pub fn new(title: &str, scores: &[Score]) -> Self {
        let mut families = IndexMap::<String, Vec<Score>>::new();
        for score in scores {
            families.entry(family(&score.name).to_owned()).or_default().push(score.clone());
        }
        Self { title: title.to_owned(), families: families.into_iter().collect() }
    }
}

impl Drawing for Scatter {
    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error> {
        scene.ignore([
            ("--color-by", style.color_by.is_some()),
            ("--log-x", style.log_x == Some(false)),
            ("--log-y", style.log_y == Some(false)),
        ]);
        let families = style.chosen(&self.families, |(name, _)| name)?;
        let scores = families.iter().flat_map(|(_, scores)| scores);
        let value = |time: Duration| time.as_ps().max(1_000) as f64;
        let point = |score: &Score| [score.reference_makespan_ns.0, score.makespan_ns.0].map(value);
        let all = scores.clone().flat_map(point);
        let (low, high) = (all.clone().reduce(f64::min).unwrap_or(1.0), all.fold(1.0, f64::max));
        let number = scores.clone().count();
        let mean = scores.map(|score| score.makespan_error_pct).sum::<f64>() / number.max(1) as f64;
        scene.heading(
            &self.title,
            &[format!("{}, mean makespan error {mean:.2}%", count(number, "scenario"))],
        );
        let scale = |title: &str| Scale::log(title, low, high).with(ScaleTicks::Times);
        let mut plot = Plot::new(scene, scale("Measured makespan"), scale("Predicted makespan"));
        plot.curve([(0.0, 0.0), (f64::MAX, f64::MAX)].map(|corner| plot.at(corner)), 1.0, GREY);
        let mut legend = Vec::new();
        for (position, (name, scores)) in families.iter().enumerate() {
            let symbol = if position < SERIES.len() {
                Symbol::Point(position)
            } else {
                Symbol::HollowPoint(position)
            };
            for score in scores {
                plot.scene.symbol(symbol, plot.at(point(score).into()));
            }
            legend.push((symbol, name.clone()));
        }
        // Beyond these the markers repeat, so a legend would mislead.
        if legend.len() > 2 * SERIES.len() {
            legend.clear();
        }
        legend.push((Symbol::Rule(GREY), "no error".to_owned()));
        plot.finish(&legend, &[]);
        Ok(())
    }
}
