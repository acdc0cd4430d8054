//! Plots with two axes: curves, scatter and heat maps.

pub(super) mod diff;
pub(super) mod distribution;
mod heat_map;
mod lines;
mod scale;
pub(super) mod scatter;
pub(super) mod sweep;

use plotters::style::text_anchor::HPos;

use super::font::BODY;
use super::palette::{Colour, GRID};
use super::scene::{Point, Scene};
use super::symbol::Symbol;
use scale::{Scale, ScaleTicks};

struct Plot<'a> {
    scene: &'a mut Scene,
    x: Scale,
    y: Scale,
    area: PlotArea,
}

#[derive(Clone, Copy)]
struct PlotArea {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
}

impl<'a> Plot<'a> {
    fn new(scene: &'a mut Scene, x: Scale, y: Scale) -> Self {
        scene.height += scene.wide_or(4.0, 0.0);
        let [x_label, y_label] = std::mem::take(&mut scene.axis_labels);
        scene.paragraphs(scene.margin, &[y_label.unwrap_or_else(|| y.full_title())], BODY, 3);
        let top = scene.height + scene.wide_or(8.0, 7.0);
        let height = scene.stretched((0.5 * scene.width).clamp(130.0, 380.0), 50.0);
        let mut ticks = y.ticks_up(height);
        ticks
            .iter_mut()
            .for_each(|(_, label)| *label = BODY.fit(label, 0.3 * scene.width).unwrap_or_default());
        let widest = ticks.iter().map(|(_, label)| BODY.width(label)).fold(8.0, f64::max);
        let (left, right) =
            (scene.margin + widest + 7.0, scene.width - scene.margin - scene.wide_or(10.0, 4.0));
        let plot = Self { scene, x, y, area: PlotArea { left, top, right, bottom: top + height } };
        let mut reach = f64::INFINITY;
        for (value, label) in ticks {
            let y = top + height * (1.0 - plot.y.along(value));
            if y < reach {
                plot.scene.rect((left, y - 0.4), (right, y + 0.4), GRID);
                plot.scene.text((left - 5.0, y), HPos::Right, &label, BODY);
                reach = y - 13.0;
            }
        }
        let x_label = x_label.unwrap_or_else(|| plot.x.full_title());
        plot.with_x_axis(&x_label)
    }

    fn with_x_axis(self, title: &str) -> Self {
        let PlotArea { left, right, bottom, .. } = self.area;
        let ticks = self.x.ticks_across(right - left).into_iter();
        let mut ticks: Vec<_> = ticks
            .map(|(value, label)| (left + (right - left) * self.x.along(value), label))
            .collect();
        // Names cannot be guessed from their neighbours, so they are cut short before any is left out.
        if let ScaleTicks::Names(_) = self.x.ticks {
            let room = (right - left) / ticks.len() as f64 - 3.5;
            for (_, label) in &mut ticks {
                *label = BODY.fit(label, room).unwrap_or(label.clone());
            }
        }
        self.scene.x_axis((left, right), bottom, &ticks, title);
        self
    }

    fn at(&self, (x, y): Point) -> Point {
        let PlotArea { left, top, right, bottom } = self.area;
        (left + (right - left) * self.x.along(x), bottom - (bottom - top) * self.y.along(y))
    }

    /// Through points that are placed already.
    fn curve(&mut self, points: impl IntoIterator<Item = Point>, width: f64, colour: Colour) {
        let mut points: Vec<_> = points.into_iter().collect();
        points.dedup_by(|a, b| (a.0 - b.0).abs() < 0.4 && (a.1 - b.1).abs() < 0.4);
        self.scene.line(points, width * self.scene.wide_or(1.0, 0.75), colour);
    }

    fn finish(self, legend: &[(Symbol, String)], notes: &[String]) {
        self.scene.legend(self.area.left, legend, notes);
    }
}
