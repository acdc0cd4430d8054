//! Where things go in a timeline: times across, and lanes down.

use cmdsim_sim::Time;

use super::Figure;
use super::arrange::{Section, ShownLane};
use super::stems::{self, Stem};
use crate::chart::font::BODY;
use crate::chart::scene::Scene;
use crate::lanes::{Bar, LaneKind, Rows};

/// A lane with more bars than this to each unit of its length shows how busy it is instead.
const DENSEST: f64 = 0.42;
/// So does one that needs more rows than this.
const MOST_ROWS: usize = 32;
/// The height of the lowest row that has room for text.
pub(super) const TEXT_ROW: f64 = 14.0;

/// Maps time to x.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChartAxis {
    pub window: (Time, Time),
    pub left: f64,
    pub right: f64,
}

impl ChartAxis {
    pub fn x(&self, time: Time) -> f64 {
        let (from, to) = self.window;
        self.left + self.length() * time.min(to).since(from).fraction_of(to.since(from))
    }

    pub fn length(&self) -> f64 {
        self.right - self.left
    }

    pub fn shows(&self, start: Time, end: Time) -> bool {
        start <= self.window.1 && end >= self.window.0
    }

    pub fn solids<'a>(self, bars: &'a [Bar]) -> impl Iterator<Item = &'a Bar> + Clone + use<'a> {
        bars.iter().filter(move |bar| bar.is_solid() && self.shows(bar.start, bar.end))
    }
}

pub(super) enum LaneBody {
    Rows(Rows),
    /// Too many bars to tell apart.
    Load,
    /// Too many passes to lay side by side.
    Stems(Vec<Stem>),
    Units,
}

pub(super) struct PlacedLane<'a> {
    pub lane: &'a ShownLane<'a>,
    pub body: LaneBody,
    pub top: f64,
    /// Without the strip.
    pub height: f64,
    /// The height of the strip for its waits, or zero.
    pub strip: f64,
}

impl PlacedLane<'_> {
    pub fn row_height(&self) -> f64 {
        if let LaneBody::Rows(rows) = &self.body {
            self.height / rows.count as f64
        } else {
            self.height
        }
    }

    /// The middle of the row of the bar at a position.
    pub fn middle(&self, bar: usize) -> f64 {
        let row = if let LaneBody::Rows(rows) = &self.body { rows.of[bar] } else { 0 };
        self.top + self.row_height() * (f64::from(row) + 0.5)
    }
}

pub(super) struct TimelineLayout<'a> {
    pub axis: ChartAxis,
    /// Where the lanes' names begin, and their room.
    pub names: (f64, f64),
    /// Each section's title, with the top and the bottom of its lanes.
    pub sections: Vec<(&'a str, f64, f64)>,
    pub lanes: Vec<PlacedLane<'a>>,
    pub bottom: f64,
}

impl<'a> TimelineLayout<'a> {
    pub fn new(figure: &Figure, sections: &'a [Section<'a>], scene: &Scene) -> Self {
        let shown = || sections.iter().flat_map(|section| &section.lanes);
        let widest =
            shown().map(|lane| BODY.width(&lane.name)).fold(scene.wide_or(40.0, 24.0), f64::max);
        let (indent, gap) = scene.wide_or((10.0, 12.0), (5.0, 6.0));
        let names = (scene.margin + indent, widest.min((0.25 * scene.width).clamp(70.0, 200.0)));
        let right = scene.width - scene.margin - indent;
        let axis = ChartAxis { window: figure.window, left: names.0 + names.1 + gap, right };
        let bodies: Vec<_> = shown().map(|lane| body(lane, axis, scene)).collect();
        let heights: Vec<_> = bodies.iter().map(|body| heights(body, figure, scene)).collect();
        let (usual, least) =
            heights.iter().fold((0.0, 0.0), |all, own| (all.0 + own.0, all.1 + own.1));
        let whole = scene.stretched(usual, least);
        let mut rest = bodies.into_iter().zip(heights).map(|(body, own)| match whole >= usual {
            true => (body, own.0 * whole / usual),
            false => (body, own.1 + (own.0 - own.1) * (whole - least) / (usual - least)),
        });
        let mut layout =
            Self { axis, names, sections: Vec::new(), lanes: Vec::new(), bottom: scene.height };
        for section in sections {
            layout.bottom += scene.wide_or(21.0, 16.0);
            let first = layout.bottom;
            for (lane, (body, height)) in section.lanes.iter().zip(&mut rest) {
                let strip = if lane.has_strip() { scene.wide_or(7.0, 5.0) } else { 0.0 };
                layout.lanes.push(PlacedLane { lane, body, top: layout.bottom, height, strip });
                layout.bottom += height + strip + scene.wide_or(2.0, 0.5);
            }
            layout.sections.push((&section.title, first, layout.bottom));
            layout.bottom += scene.wide_or(2.0, 1.0);
        }
        layout
    }
}

fn body(lane: &ShownLane<'_>, axis: ChartAxis, scene: &Scene) -> LaneBody {
    if lane.kind == LaneKind::Units {
        return LaneBody::Units;
    }
    let (densest, most_rows) = match lane.kind {
        LaneKind::Loops => (DENSEST / 3.0, scene.wide_or(4, 3)),
        _ => (DENSEST, MOST_ROWS),
    };
    // An overlap too small to see is not worth a row.
    let tolerance = axis.window.1.since(axis.window.0).scaled(1.0 / axis.length());
    let is_sparse = axis.solids(&lane.bars).nth((densest * axis.length()) as usize).is_none();
    match is_sparse
        .then(|| Rows::new(lane.kind, &lane.bars, tolerance))
        .filter(|rows| rows.count <= most_rows)
    {
        Some(rows) => LaneBody::Rows(rows),
        None if lane.kind == LaneKind::Loops => LaneBody::Stems(stems::of(&lane.bars, axis)),
        None => LaneBody::Load,
    }
}

/// Its usual height, and its least.
fn heights(body: &LaneBody, figure: &Figure, scene: &Scene) -> (f64, f64) {
    let (row, lower_row, most_with_text) = scene.wide_or((22.0, 18.0, 8), (17.0, 15.0, 3));
    match body {
        LaneBody::Rows(Rows { count, .. }) => {
            let rows = *count as f64;
            let usual = match *count {
                1..=2 => rows * row,
                count if count <= most_with_text => rows * lower_row,
                _ => scene.wide_or(88.0, 40.0),
            };
            (usual, TEXT_ROW.max(1.2 * rows))
        }
        LaneBody::Load => (row + scene.wide_or(8.0, 3.0), TEXT_ROW),
        LaneBody::Stems(_) => (scene.wide_or(56.0, 40.0), 2.0 * TEXT_ROW),
        LaneBody::Units => {
            let (each, most) = scene.wide_or((96.0, 530.0), (52.0, 0.5 * scene.width));
            let usual =
                (each * figure.units.as_ref().map_or(1, |panel| panel.count) as f64).min(most);
            (usual, usual.min(40.0))
        }
    }
}
