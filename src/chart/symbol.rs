//! How something is drawn, in a chart and in its legend.

use super::palette::{Colour, Fill, INK, SERIES, VERMILION, WHITE, YELLOW};
use super::scene::{Point, Scene};

/// A table, since the platform's sine might round a pixel differently.
const COSINES: [f64; 16] = [
    1.0, 0.924, 0.707, 0.383, 0.0, -0.383, -0.707, -0.924, -1.0, -0.924, -0.707, -0.383, 0.0,
    0.383, 0.707, 0.924,
];

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Symbol {
    Bar(Fill),
    /// A thick wait.
    Band(Fill),
    /// A thin wait, or a plain curve.
    Rule(Colour),
    /// A point of the series at this position.
    Point(usize),
    HollowPoint(usize),
    Diamond,
    Cross,
    Tick,
    Release,
    Deadline,
    Arrow,
    Outline,
    Dashes(Colour),
}

impl Symbol {
    pub fn fill(self) -> Fill {
        match self {
            Self::Bar(fill) | Self::Band(fill) => fill,
            Self::Rule(colour) | Self::Dashes(colour) => colour.into(),
            Self::Point(series) | Self::HollowPoint(series) => SERIES[series % SERIES.len()].into(),
            Self::Diamond => YELLOW.into(),
            Self::Cross => VERMILION.into(),
            Self::Tick | Self::Release | Self::Deadline | Self::Arrow | Self::Outline => INK.into(),
        }
    }
}

/// The corners of a series' marker, of about the same area as a disc of radius 1.
fn marker(series: usize) -> Vec<Point> {
    let on_circle = |radius: f64, step: usize| {
        (radius * COSINES[step % 16], radius * COSINES[(step + 12) % 16])
    };
    let up = [(0.0, -1.4), (1.3, 0.9), (-1.3, 0.9)];
    match series % SERIES.len() {
        0 => (0..16).map(|step| on_circle(1.0, step)).collect(),
        1 => (0..4).map(|corner| on_circle(1.25, 4 * corner + 2)).collect(),
        2 => up.into(),
        3 => (0..4).map(|corner| on_circle(1.3, 4 * corner)).collect(),
        4 => up.map(|(x, y)| (x, -y)).into(),
        5 => (0..8).map(|corner| on_circle([1.6, 0.65][corner % 2], 2 * corner)).collect(),
        6 => up.map(|(x, y)| (y, x)).into(),
        _ => up.map(|(x, y)| (-y, x)).into(),
    }
}

impl Scene {
    /// Half the width of a symbol in a legend.
    pub fn symbol_reach(&self) -> f64 {
        self.wide_or(10.0, 7.0)
    }

    pub fn symbol(&mut self, symbol: Symbol, (x, y): Point) {
        let (fill, reach, rise) = (symbol.fill(), self.symbol_reach(), self.wide_or(9.5, 7.5));
        let (colour, radius) = (fill.0, self.wide_or(3.7, 3.1));
        let mut block = |half: f64| self.fill((x - reach, y - half), (x + reach, y + half), fill);
        match symbol {
            Symbol::Bar(_) => block(5.5),
            Symbol::Band(_) => block(3.0),
            Symbol::Rule(_) => block(0.9),
            Symbol::Point(series) => {
                self.marker(series, (x, y), [(radius + 0.7, WHITE), (radius, colour)])
            }
            Symbol::HollowPoint(series) => {
                self.marker(series, (x, y), [(radius + 0.5, colour), (radius - 1.0, WHITE)])
            }
            Symbol::Diamond => {
                self.marker(3, (x, y), [(radius + 1.7, INK), (radius + 0.6, colour)])
            }
            Symbol::Cross => {
                for (width, reach, colour) in
                    [(4.5, radius + 1.6, WHITE), (2.25, radius + 0.8, colour)]
                {
                    self.line(vec![(x - reach, y - reach), (x + reach, y + reach)], width, colour);
                    self.line(vec![(x - reach, y + reach), (x + reach, y - reach)], width, colour);
                }
            }
            Symbol::Tick => self.rect((x - 1.0, y - rise + 1.0), (x + 1.0, y + rise - 1.0), colour),
            Symbol::Release => self.arrow(vec![(x, y + rise), (x, y - rise)]),
            Symbol::Deadline => self.arrow(vec![(x, y - rise), (x, y + rise)]),
            Symbol::Arrow => self.arrow(vec![(x - reach, y), (x + reach, y)]),
            Symbol::Outline => {
                self.outline((x - reach, y - 5.0), (x + reach, y + 5.0), 1.5, colour)
            }
            Symbol::Dashes(_) => self.dashed((x, y - 6.5), (x, y + 6.5), colour),
        }
    }

    /// Once for each radius and colour.
    fn marker(&mut self, series: usize, (x, y): Point, layers: [(f64, Colour); 2]) {
        for (radius, colour) in layers {
            let corners =
                marker(series).into_iter().map(|(dx, dy)| (x + radius * dx, y + radius * dy));
            self.polygon(corners.collect(), colour);
        }
    }

    /// A line with a head at its last point.
    pub fn arrow(&mut self, mut points: Vec<Point>) {
        let [.., from, tip] = points[..] else { return };
        let length = ((tip.0 - from.0).powi(2) + (tip.1 - from.1).powi(2)).sqrt().max(1e-6);
        let head = self.wide_or(6.0, 4.8) / length;
        let (dx, dy) = ((tip.0 - from.0) * head, (tip.1 - from.1) * head);
        let base = (tip.0 - dx, tip.1 - dy);
        points.pop();
        points.push(base);
        self.line(points, self.wide_or(1.0, 0.8), INK);
        let barb = |side: f64| (base.0 - side * 0.46 * dy, base.1 + side * 0.46 * dx);
        self.polygon(vec![tip, barb(1.0), barb(-1.0)], INK);
    }
}
