//! A picture as plain shapes, which grows downwards as it is drawn.

use plotters::style::text_anchor::HPos;

use super::font::Font;
use super::length::LengthUnit;
use super::palette::{Colour, Fill, Hatch};
use crate::input::printable;

/// Below this width a chart is laid out for a column: tight, and with fewer rows.
const NARROW: f64 = 620.0;

pub(super) type Point = (f64, f64);

#[derive(Clone)]
pub(super) enum Shape {
    Rect(Point, Point, Colour),
    Polygon(Vec<Point>, Colour),
    Line(Vec<Point>, f64, Colour),
    Text(Point, HPos, String, Font),
}

#[derive(Clone, derive_more::Debug)]
#[debug("{} shapes on {width} by {height}", shapes.len())]
pub(super) struct Scene {
    pub width: f64,
    pub height: f64,
    /// How many points make one of its units.
    pub scale: f64,
    /// That in which its size was given, if it was.
    pub unit: Option<LengthUnit>,
    pub margin: f64,
    /// How much higher it should be than it would be by itself.
    pub spare: f64,
    /// Whether the usual layout proved too high.
    pub is_low: bool,
    pub has_title: bool,
    /// The user's titles for the x and y axes, until a plot takes them.
    pub axis_labels: [Option<String>; 2],
    pub warnings: Vec<String>,
    pub shapes: Vec<Shape>,
}

impl Scene {
    pub fn new(width: f64, scale: f64, unit: Option<LengthUnit>) -> Self {
        // A paper has margins of its own.
        let is_for_paper = unit.is_some_and(|unit| unit != LengthUnit::Px);
        let margin = if is_for_paper || width < NARROW { 2.0 } else { 18.0 };
        Self {
            width,
            height: 0.0,
            scale,
            unit,
            margin,
            spare: 0.0,
            is_low: false,
            has_title: true,
            axis_labels: [None, None],
            warnings: Vec::new(),
            shapes: Vec::new(),
        }
    }

    pub fn is_narrow(&self) -> bool {
        self.width < NARROW
    }

    /// One of two figures: for a wide chart, and for a narrow one.
    pub fn wide_or<T>(&self, wide: T, narrow: T) -> T {
        if self.is_narrow() { narrow } else { wide }
    }

    /// The height of the one part of a chart that can stretch.
    pub fn stretched(&self, usual: f64, least: f64) -> f64 {
        (usual + self.spare).max(least)
    }

    /// Warns of each option that was given and that this chart has no use for.
    pub fn ignore<const N: usize>(&mut self, options: [(&str, bool); N]) {
        let given = options.into_iter().filter(|&(_, is_given)| is_given);
        self.warnings.extend(given.map(|(flag, _)| format!("{flag} has no effect on this chart")));
    }

    pub fn rect(&mut self, from: Point, to: Point, colour: Colour) {
        self.shapes.push(Shape::Rect(from, to, colour));
    }

    pub fn fill(&mut self, from: Point, to: Point, fill: Fill) {
        self.rect(from, to, fill.0);
        if (to.0 - from.0).min(to.1 - from.1) >= 2.5 {
            self.hatch(from, to, fill, |_| true);
        }
    }

    /// Stripes over the part of a rectangle that `is_inside` accepts. They run on from one rectangle to the next.
    pub fn hatch(
        &mut self,
        (left, top): Point,
        (right, bottom): Point,
        fill: Fill,
        is_inside: impl Fn(Point) -> bool,
    ) {
        const SPACING: f64 = 6.5;
        const INSET: f64 = 0.3;
        let slopes: &[f64] = match fill.1 {
            Hatch::None => &[],
            Hatch::Rising => &[-1.0],
            Hatch::Falling => &[1.0],
            Hatch::Crossed => &[-1.0, 1.0],
        };
        let (left, top, right, bottom) = (left + INSET, top + INSET, right - INSET, bottom - INSET);
        for &slope in slopes {
            // Along a stripe, x less y times the slope stays the same.
            let (low, high) =
                ((slope * top).min(slope * bottom), (slope * top).max(slope * bottom));
            let stripes =
                ((left - high) / SPACING).ceil() as i32..=((right - low) / SPACING).floor() as i32;
            for offset in stripes.map(|stripe| f64::from(stripe) * SPACING) {
                let (from, to) = ((offset + low).max(left), (offset + high).min(right));
                let steps = (2.0 * (to - from)).ceil().max(1.0);
                let xs =
                    (0..=steps as u32).map(|step| from + (to - from) * f64::from(step) / steps);
                let points: Vec<Point> = xs.map(|x| (x, (x - offset) * slope)).collect();
                for part in points.split(|&point| !is_inside(point)) {
                    if let [first, .., last] = *part {
                        self.line(vec![first, last], 0.75, fill.stripes());
                    }
                }
            }
        }
    }

    pub fn outline(&mut self, (x0, y0): Point, (x1, y1): Point, width: f64, colour: Colour) {
        let half = width / 2.0;
        for (from, to) in
            [((x0, y0), (x1, y0)), ((x0, y1), (x1, y1)), ((x0, y0), (x0, y1)), ((x1, y0), (x1, y1))]
        {
            self.rect((from.0 - half, from.1 - half), (to.0 + half, to.1 + half), colour);
        }
    }

    pub fn polygon(&mut self, points: Vec<Point>, colour: Colour) {
        self.shapes.push(Shape::Polygon(points, colour));
    }

    pub fn line(&mut self, points: Vec<Point>, width: f64, colour: Colour) {
        self.shapes.push(Shape::Line(points, width, colour));
    }

    /// Straight down or straight across.
    pub fn dashed(&mut self, from: Point, to: Point, colour: Colour) {
        let (length, is_down) = (to.0 - from.0 + to.1 - from.1, to.0 == from.0);
        for start in (0..(length / 8.0).ceil() as u32).map(|dash| f64::from(dash) * 8.0) {
            let end = length.min(start + 5.0);
            if is_down {
                self.rect((from.0 - 0.6, from.1 + start), (from.0 + 0.6, from.1 + end), colour);
            } else {
                self.rect((from.0 + start, from.1 - 0.4), (from.0 + end, from.1 + 0.4), colour);
            }
        }
    }

    /// Text whose lower-case middle is at `at`.
    pub fn text(&mut self, at: Point, side: HPos, text: &str, font: Font) {
        self.shapes.extend(
            (!text.is_empty()).then(|| Shape::Text(at, side, printable(text).into_owned(), font)),
        );
    }

    /// The same, cut to fit, or left out if it cannot be.
    pub fn fitted(&mut self, at: Point, side: HPos, text: &str, font: Font, room: f64) {
        self.text(at, side, &font.fit(text, room).unwrap_or_default(), font);
    }

    /// Each text with its font and its box: left, top, right, bottom.
    pub fn texts(&self) -> impl Iterator<Item = (&str, Font, [f64; 4])> {
        self.shapes.iter().filter_map(|shape| {
            let Shape::Text((x, y), side, text, font) = shape else { return None };
            let (left, half) = (left_edge(*x, *side, text, *font), font.size / 2.0);
            Some((text.as_str(), *font, [left, y - half, left + font.width(text), y + half]))
        })
    }
}

/// Of a text that is anchored at `x`.
pub(super) fn left_edge(x: f64, side: HPos, text: &str, font: Font) -> f64 {
    match side {
        HPos::Left => x,
        HPos::Center => x - font.width(text) / 2.0,
        HPos::Right => x - font.width(text),
    }
}
