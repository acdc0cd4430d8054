//! Plots with two axes: curves, scatter and heat maps.

use plotters::style::text_anchor::HPos;

use super::frame::{Symbol, ticks};
use super::scene::{Colour, Point, Scene};
use super::style::{BODY, GRID, MARGIN};

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 380.0;

#[derive(Clone, Debug)]
pub(super) struct Scale {
    pub title: String,
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Scale {
    /// From `low` to a little past `high`.
    pub fn linear(title: impl Into<String>, low: f64, high: f64) -> Self {
        let high = if high > low { high + 0.05 * (high - low) } else { low + 1.0 };
        Self { title: title.into(), low, high, ticks: ticks(low, high, 9) }
    }

    /// A slot for each name, at 0, 1, 2 and so on.
    pub fn named(title: impl Into<String>, names: &[String]) -> Self {
        let ticks = (0..)
            .map(f64::from)
            .zip(names.iter().map(|name| crate::input::shorten(name, 18)))
            .collect();
        Self { title: title.into(), low: -0.5, high: names.len() as f64 - 0.5, ticks }
    }
}

pub(super) struct Plot {
    pub scene: Scene,
    x: Scale,
    y: Scale,
    /// Left, top, right, bottom.
    pub area: [f64; 4],
}

impl Plot {
    pub fn new(title: &str, captions: &[String], x: Scale, y: Scale) -> Self {
        let mut scene = Scene::new(WIDTH);
        scene.heading(title, captions);
        let left =
            MARGIN + 10.0 + y.ticks.iter().map(|(_, label)| BODY.width(label)).fold(20.0, f64::max);
        let top = scene.height + 28.0;
        let (right, bottom) = (WIDTH - MARGIN - 10.0, top + HEIGHT);
        let mut plot = Self { scene, x, y, area: [left, top, right, bottom] };
        let fit = |title: &str| BODY.fit(title, right - left).unwrap_or_default();
        plot.scene.text((MARGIN, top - 17.0), HPos::Left, &fit(&plot.y.title), BODY);
        let mut reach = f64::INFINITY;
        for (value, label) in plot.y.ticks.clone() {
            let (_, y) = plot.at((0.0, value));
            if y < reach {
                plot.scene.rect((left, y - 0.4), (right, y + 0.4), GRID);
                plot.scene.text((left - 7.0, y), HPos::Right, &label, BODY);
                reach = y - 15.0;
            }
        }
        let labels: Vec<_> = plot
            .x
            .ticks
            .iter()
            .map(|(value, label)| (plot.at((*value, 0.0)).0, label.clone()))
            .collect();
        let title = fit(&plot.x.title);
        plot.scene.x_axis((left, right), bottom, labels, &title);
        plot
    }

    pub fn at(&self, (x, y): Point) -> Point {
        let [left, top, right, bottom] = self.area;
        let along = |scale: &Scale, value: f64| {
            ((value - scale.low) / (scale.high - scale.low)).clamp(0.0, 1.0)
        };
        (left + (right - left) * along(&self.x, x), bottom - (bottom - top) * along(&self.y, y))
    }

    pub fn curve(&mut self, points: impl IntoIterator<Item = Point>, width: f64, colour: Colour) {
        let mut points: Vec<_> = points.into_iter().map(|point| self.at(point)).collect();
        points.dedup_by(|a, b| (a.0 - b.0).abs() < 0.4 && (a.1 - b.1).abs() < 0.4);
        self.scene.line(points, width, colour);
    }

    pub fn finish(mut self, legend: &[(Symbol, String)]) -> Scene {
        self.scene.legend(self.area[0], legend);
        self.scene
    }
}
