//! A picture as plain shapes, drawn by plotters as SVG or PNG with the bundled font.

use std::sync::Once;

use plotters::prelude::{BitMapBackend, DrawingBackend, RGBColor, SVGBackend, ShapeStyle};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters::style::{Color as _, FontDesc, FontFamily, FontStyle, register_font};
use unicode_width::UnicodeWidthChar;

use crate::input::{printable, shorten};

/// Plotters draws on whole pixels, so it is given this many to each of ours.
const OVERSAMPLE: f64 = 4.0;
/// The name that the font is registered under, which SVG viewers read as a list of fallbacks.
const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";
/// Plotters sizes a font by its line height; we size it by the em.
const LINE_HEIGHT: f64 = 1.164;
/// What plotters divides a size by when it writes SVG.
const SVG_LINE_HEIGHT: f64 = 1.24;

pub(super) type Colour = RGBColor;
pub(super) type Point = (f64, f64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Font {
    pub size: f64,
    pub bold: bool,
    pub colour: Colour,
}

#[derive(Clone)]
enum Shape {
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
    shapes: Vec<Shape>,
}

impl Font {
    fn face(self, scale: f64) -> FontDesc<'static> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for (style, bytes) in [
                (FontStyle::Normal, dejavu::sans::regular()),
                (FontStyle::Bold, dejavu::sans::bold()),
            ] {
                assert!(register_font(FAMILY, style, bytes).is_ok(), "the bundled font is valid");
            }
        });
        let style = if self.bold { FontStyle::Bold } else { FontStyle::Normal };
        FontDesc::new(FontFamily::Name(FAMILY), self.size * scale, style)
    }

    pub fn width(self, text: &str) -> f64 {
        const PRECISION: f64 = 10.0;
        let (measured, _) = self.face(LINE_HEIGHT * PRECISION).box_size(text).unwrap_or_default();
        // The font lacks wide scripts, and a viewer's own glyphs for them are wider than its stand-in.
        let wide = text.chars().filter(|c| c.width() == Some(2)).count();
        f64::from(measured) / PRECISION + wide as f64 * 0.5 * self.size
    }

    /// The text, cut to fit; `None` if too little of it would be left to mean anything.
    pub fn fit(self, text: &str, room: f64) -> Option<String> {
        const LEAST: usize = 6;
        if text.len() < 400 && self.width(&printable(text)) <= room {
            return Some(printable(text).into_owned());
        }
        let most = (room / (0.3 * self.size)) as usize;
        let candidates =
            (LEAST.min(most)..=most.min(160)).rev().map(|columns| shorten(text, columns));
        let mut useful =
            candidates.filter(|short| !short.ends_with('…') || short.chars().count() >= LEAST);
        useful.find(|short| self.width(short) <= room)
    }
}

impl Scene {
    pub fn new(width: f64) -> Self {
        Self { width, height: 0.0, shapes: Vec::new() }
    }

    pub fn rect(&mut self, from: Point, to: Point, colour: Colour) {
        self.shapes.push(Shape::Rect(from, to, colour));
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

    pub fn dashed(&mut self, x: f64, top: f64, bottom: f64, colour: Colour) {
        for dash in 0..((bottom - top) / 8.0).ceil() as u32 {
            let y = top + f64::from(dash) * 8.0;
            self.rect((x - 0.6, y), (x + 0.6, bottom.min(y + 5.0)), colour);
        }
    }

    /// A regular polygon: a diamond with 4 corners, a disc with many.
    pub fn dot(&mut self, (x, y): Point, radius: f64, corners: usize, colour: Colour) {
        // A table, since the platform's sine might round a pixel differently.
        const COSINES: [f64; 16] = [
            1.0, 0.924, 0.707, 0.383, 0.0, -0.383, -0.707, -0.924, -1.0, -0.924, -0.707, -0.383,
            0.0, 0.383, 0.707, 0.924,
        ];
        let corner = |k: usize| (x + radius * COSINES[k], y + radius * COSINES[(k + 12) % 16]);
        self.polygon((0..16).step_by(16 / corners).map(corner).collect(), colour);
    }

    /// Text whose lower-case middle is at `at`.
    pub fn text(&mut self, at: Point, side: HPos, text: &str, font: Font) {
        self.shapes.push(Shape::Text(at, side, printable(text).into_owned(), font));
    }

    /// The box of each text: left, top, right, bottom.
    #[cfg(test)]
    pub fn text_boxes(&self) -> impl Iterator<Item = (&str, [f64; 4])> {
        self.shapes.iter().filter_map(|shape| {
            let Shape::Text((x, y), side, text, font) = shape else { return None };
            let (left, half) = (x - font.width(text) * lead(*side), font.size / 2.0);
            Some((text.as_str(), [left, y - half, left + font.width(text), y + half]))
        })
    }

    fn size(&self) -> (u32, u32) {
        ((self.width.ceil() * OVERSAMPLE) as u32, (self.height.ceil() * OVERSAMPLE) as u32)
    }

    fn draw<B: DrawingBackend>(&self, backend: &mut B, is_svg: bool) {
        let pixel =
            |&(x, y): &Point| ((x * OVERSAMPLE).round() as i32, (y * OVERSAMPLE).round() as i32);
        let background = Shape::Rect(
            (0.0, 0.0),
            (self.width.ceil(), self.height.ceil()),
            RGBColor(255, 255, 255),
        );
        for shape in std::iter::once(&background).chain(&self.shapes) {
            let drawn = match shape {
                Shape::Rect(from, to, colour) => {
                    backend.draw_rect(pixel(from), pixel(to), &colour.filled(), true)
                }
                Shape::Polygon(points, colour) => {
                    backend.fill_polygon(points.iter().map(pixel), &colour.filled())
                }
                Shape::Line(points, width, colour) => {
                    let style = ShapeStyle::from(colour).stroke_width((width * OVERSAMPLE) as u32);
                    if is_svg {
                        backend.draw_path(points.iter().map(pixel), &style)
                    } else {
                        // Plotters' bitmap joins spike at sharp corners.
                        points
                            .windows(2)
                            .try_for_each(|ends| backend.draw_path(ends.iter().map(pixel), &style))
                    }
                }
                Shape::Text((x, y), side, text, font) => {
                    // The two back ends differ in what a size means and in where a top edge lies.
                    let (scale, rise) =
                        if is_svg { (SVG_LINE_HEIGHT, 0.41) } else { (LINE_HEIGHT, 0.23) };
                    let (x, side) = if is_svg {
                        (*x, *side)
                    } else {
                        (x - font.width(text) * lead(*side), HPos::Left)
                    };
                    let style = font
                        .face(scale * OVERSAMPLE)
                        .color(&font.colour)
                        .pos(Pos::new(side, VPos::Top));
                    backend.draw_text(text, &style, pixel(&(x, y - rise * font.size)))
                }
            };
            assert!(drawn.is_ok(), "drawing into memory cannot fail");
        }
        assert!(backend.present().is_ok(), "drawing into memory cannot fail");
    }

    pub fn to_svg(&self) -> String {
        let (mut svg, (width, height)) = (String::new(), self.size());
        self.draw(&mut SVGBackend::with_string(&mut svg, (width, height)), true);
        // The view box keeps the fine grid; the picture itself is shown at its own size.
        let shown = format!("width=\"{}\" height=\"{}\"", self.width.ceil(), self.height.ceil());
        svg.replacen(&format!("width=\"{width}\" height=\"{height}\""), &shown, 1)
            .replace(" opacity=\"1\"", "")
            .replace(" stroke=\"none\"", "")
    }

    /// At twice the nominal size, for print. Averaging four pixels into one smooths the edges.
    pub fn to_png(&self) -> Vec<u8> {
        let (width, height) = self.size();
        let row = width as usize * 3;
        let mut fine = vec![0; row * height as usize];
        self.draw(&mut BitMapBackend::with_buffer(&mut fine, (width, height)), false);
        let mut pixels = Vec::with_capacity(fine.len() / 4);
        for rows in fine.chunks_exact(2 * row) {
            for (upper, lower) in rows[..row].chunks_exact(6).zip(rows[row..].chunks_exact(6)) {
                let sum = |c: usize| {
                    [upper[c], upper[c + 3], lower[c], lower[c + 3]]
                        .map(u16::from)
                        .iter()
                        .sum::<u16>()
                };
                pixels.extend([0, 1, 2].map(|channel| (sum(channel) / 4) as u8));
            }
        }
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width / 2, height / 2);
        encoder.set_color(png::ColorType::Rgb);
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        written.expect("encoding into memory cannot fail");
        bytes
    }
}

/// How much of a text lies left of its anchor.
fn lead(side: HPos) -> f64 {
    match side {
        HPos::Left => 0.0,
        HPos::Center => 0.5,
        HPos::Right => 1.0,
    }
}
