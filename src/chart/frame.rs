//! What every chart has: a heading, a legend and axes with round ticks.

use cmdsim_sim::Duration;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::style::text_anchor::HPos;

use super::scene::{Colour, Point, Scene};
use super::style::{BODY, INK, MARGIN, QUIET, SLATE, TITLE, VERMILION, WHITE};
use crate::analysis::report::wrap;
use crate::input::printable;

/// How something is drawn, in the chart and in its legend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Symbol {
    Bar(Colour),
    /// A flushed command, or a waiting host.
    Band(Colour),
    /// A queued command, or a curve.
    Rule(Colour),
    Diamond(Colour),
    Disc(Colour),
    Cross,
    /// A marker or barrier.
    Tick,
    Release,
    Deadline(Colour),
    Arrow,
    Outline,
    Dashes(Colour),
}

impl Scene {
    /// Starts the picture with a title and a few lines under it.
    pub(super) fn heading(&mut self, title: &str, captions: &[String]) {
        let room = self.width - 2.0 * MARGIN;
        self.text((MARGIN, 24.0), HPos::Left, &TITLE.fit(title, room).unwrap_or_default(), TITLE);
        self.height = 36.0;
        let lines = captions
            .iter()
            .flat_map(|caption| wrap(&printable(caption), |line| QUIET.width(line) <= room));
        for line in lines.take(6).filter_map(|line| QUIET.fit(&line, room)) {
            self.text((MARGIN, self.height + 9.0), HPos::Left, &line, QUIET);
            self.height += 17.0;
        }
        self.height += 8.0;
    }

    /// Ends the picture with a legend.
    pub(super) fn legend(&mut self, left: f64, entries: &[(Symbol, String)]) {
        let mut x = left;
        for (symbol, name) in entries {
            let name = BODY.fit(name, 260.0).unwrap_or_default();
            let width = 26.0 + BODY.width(&name);
            if x + width > self.width - MARGIN {
                (x, self.height) = (left, self.height + 20.0);
            }
            self.symbol(*symbol, (x + 10.0, self.height + 10.0));
            self.text((x + 26.0, self.height + 10.0), HPos::Left, &name, BODY);
            x += width + 18.0;
        }
        self.height += if entries.is_empty() { 6.0 } else { 32.0 };
    }

    pub(super) fn symbol(&mut self, symbol: Symbol, (x, y): Point) {
        let mut block =
            |half: f64, colour| self.rect((x - 10.0, y - half), (x + 10.0, y + half), colour);
        match symbol {
            Symbol::Bar(colour) => block(6.0, colour),
            Symbol::Band(colour) => block(3.5, colour),
            Symbol::Rule(colour) => block(0.9, colour),
            Symbol::Diamond(colour) => {
                self.dot((x, y), 7.0, 4, INK);
                self.dot((x, y), 5.6, 4, colour);
            }
            Symbol::Disc(colour) => {
                self.dot((x, y), 4.4, 16, WHITE);
                self.dot((x, y), 3.7, 16, colour);
            }
            Symbol::Cross => {
                for (width, reach, colour) in [(4.5, 5.3, WHITE), (2.25, 4.5, VERMILION)] {
                    self.line(vec![(x - reach, y - reach), (x + reach, y + reach)], width, colour);
                    self.line(vec![(x - reach, y + reach), (x + reach, y - reach)], width, colour);
                }
            }
            Symbol::Tick => self.rect((x - 1.0, y - 8.0), (x + 1.0, y + 8.0), INK),
            Symbol::Release => self.arrow(vec![(x, y + 9.0), (x, y - 10.0)], INK),
            Symbol::Deadline(colour) => self.arrow(vec![(x, y - 9.0), (x, y + 10.0)], colour),
            Symbol::Arrow => self.arrow(vec![(x - 10.0, y), (x + 10.0, y)], INK),
            Symbol::Outline => self.outline((x - 10.0, y - 6.0), (x + 10.0, y + 6.0), 1.75, INK),
            Symbol::Dashes(colour) => self.dashed(x, y - 7.0, y + 7.0, colour),
        }
    }

    /// Ends the plotting area with an axis at `y`, leaving out any label that would touch the one before.
    pub(super) fn x_axis(
        &mut self,
        (left, right): (f64, f64),
        y: f64,
        ticks: Vec<(f64, String)>,
        title: &str,
    ) {
        const MOST_TICKS: usize = 60;
        self.rect((left, y - 0.4), (right, y + 0.4), SLATE);
        let mut reach = 0.0;
        for (x, label) in &ticks {
            if ticks.len() <= MOST_TICKS {
                self.rect((x - 0.4, y), (x + 0.4, y + 4.0), SLATE);
            }
            let half = BODY.width(label) / 2.0;
            if x - half > reach && x + half < self.width {
                self.text((*x, y + 14.0), HPos::Center, label, BODY);
                reach = x + half + 8.0;
            }
        }
        self.text(((left + right) / 2.0, y + 32.0), HPos::Center, title, BODY);
        self.height = y + 46.0;
    }

    /// A line with a head at its last point.
    pub(super) fn arrow(&mut self, mut points: Vec<Point>, colour: Colour) {
        let [.., from, tip] = points[..] else { return };
        let length = ((tip.0 - from.0).powi(2) + (tip.1 - from.1).powi(2)).sqrt().max(1e-6);
        let (dx, dy) = ((tip.0 - from.0) / length, (tip.1 - from.1) / length);
        let base = (tip.0 - 6.0 * dx, tip.1 - 6.0 * dy);
        points.pop();
        points.push(base);
        self.line(points, 1.0, colour);
        self.polygon(
            vec![
                tip,
                (base.0 - 2.8 * dy, base.1 + 2.8 * dx),
                (base.0 + 2.8 * dy, base.1 - 2.8 * dx),
            ],
            colour,
        );
    }
}

/// The unit that suits times up to `longest`: its name, and its length in picoseconds.
pub(super) fn time_unit(longest: Duration) -> (&'static str, f64) {
    let units = [("s", 1e12), ("ms", 1e9), ("µs", 1e6)];
    units.into_iter().find(|(_, ps)| longest.as_ps() as f64 >= 2.0 * ps).unwrap_or(("ns", 1e3))
}

/// At most `most` round values between two bounds, each with its label.
pub(super) fn ticks(low: f64, high: f64, most: usize) -> Vec<(f64, String)> {
    // Plotters' search for round values never ends on a range too narrow for a float to divide.
    if high - low <= 1e-12 * high.abs().max(low.abs()) {
        return vec![(low, low.to_string())];
    }
    let values = RangedCoordf64::from(low..high).key_points(most);
    let step = if let [first, second, ..] = values[..] { second - first } else { high - low };
    let decimals = (0..12).find(|&digits| step * 10f64.powi(digits) > 0.99).unwrap_or(12) as usize;
    values.into_iter().map(|value| (value, format!("{:.decimals$}", value + 0.0))).collect()
}
