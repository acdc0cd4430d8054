//! SVG and PNG, which plotters draws.

use plotters::prelude::{BitMapBackend, DrawingBackend, SVGBackend, ShapeStyle};
use plotters::style::Color as _;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::chart::font::LINE_HEIGHT;
use crate::chart::length::{Length, LengthUnit};
use crate::chart::palette::WHITE;
use crate::chart::scene::{Point, Scene, Shape, left_edge};

/// Plotters draws on whole pixels, so an SVG has at least this many to each of our units.
const GRID: f64 = 4.0;
/// What plotters divides a size by when it writes SVG.
const SVG_LINE_HEIGHT: f64 = 1.24;
/// Of a bitmap in memory.
const MOST_PIXELS: f64 = 1e8;

impl Scene {
    fn draw<B: DrawingBackend>(&self, backend: &mut B, zoom: f64, is_svg: bool) {
        let pixel = |&(x, y): &Point| ((x * zoom).round() as i32, (y * zoom).round() as i32);
        let (width, height) = backend.get_size();
        let background =
            Shape::Rect((0.0, 0.0), (f64::from(width) / zoom, f64::from(height) / zoom), WHITE);
        for shape in std::iter::once(&background).chain(&self.shapes) {
            let drawn = match shape {
                Shape::Rect(from, to, colour) => {
                    backend.draw_rect(pixel(from), pixel(to), &colour.filled(), true)
                }
                Shape::Polygon(points, colour) => {
                    backend.fill_polygon(points.iter().map(pixel), &colour.filled())
                }
                Shape::Line(points, width, colour) => {
                    let style =
                        ShapeStyle::from(colour).stroke_width((width * zoom).max(1.0) as u32);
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
                    let (scale, rise, x, side) = if is_svg {
                        (SVG_LINE_HEIGHT, 0.41, *x, *side)
                    } else {
                        (LINE_HEIGHT, 0.23, left_edge(*x, *side, text, *font), HPos::Left)
                    };
                    let style =
                        font.face(scale * zoom).color(&font.colour).pos(Pos::new(side, VPos::Top));
                    backend.draw_text(text, &style, pixel(&(x, y - rise * font.size)))
                }
            };
            assert!(drawn.is_ok(), "drawing into memory cannot fail");
        }
        assert!(backend.present().is_ok(), "drawing into memory cannot fail");
    }

    pub fn to_svg(&self) -> String {
        let [width, height] = [self.width, self.height].map(|side| (side * GRID).round() as u32);
        let mut svg = String::new();
        self.draw(&mut SVGBackend::with_string(&mut svg, (width, height)), GRID, true);
        // The view box keeps the fine grid; the picture itself is shown at its own size.
        let [shown_width, shown_height] = [self.width, self.height].map(|side| {
            let length =
                Length::from_points(side * self.scale, self.unit.unwrap_or(LengthUnit::Px));
            length.to_string().replace("px", "")
        });
        let shown = format!("width=\"{shown_width}\" height=\"{shown_height}\"");
        svg.replacen(&format!("width=\"{width}\" height=\"{height}\""), &shown, 1)
            .replace(" opacity=\"1\"", "")
            .replace(" stroke=\"none\"", "")
    }

    pub fn to_png(&self) -> Vec<u8> {
        let wanted_dpi: f64 = match self.unit {
            None => 192.0,
            Some(LengthUnit::Px) => 96.0,
            Some(_) => 300.0,
        };
        let [width_in, height_in] = [self.width, self.height].map(|side| side * self.scale / 72.0);
        let most_dpi = (MOST_PIXELS / (width_in * height_in)).sqrt();
        let dpi = wanted_dpi.min(most_dpi.floor());
        // Each pixel is the mean of a square of finer ones, which smooths the edges.
        let fineness = (384.0 / dpi).ceil().min((most_dpi / dpi).floor()) as usize;
        let [width, height] = [width_in, height_in].map(|side| (side * dpi).round() as usize);
        let fine_row = 3 * width * fineness;
        let mut fine = vec![0; fine_row * height * fineness];
        let (size, zoom) = (
            ((width * fineness) as u32, (height * fineness) as u32),
            dpi * fineness as f64 * self.scale / 72.0,
        );
        self.draw(&mut BitMapBackend::with_buffer(&mut fine, size), zoom, false);
        let mut pixels = Vec::with_capacity(3 * width * height);
        for rows in fine.chunks_exact(fine_row * fineness) {
            let mut sums = vec![[0; 3]; width];
            for row in rows.chunks_exact(fine_row) {
                for (x, pixel) in row.chunks_exact(3).enumerate() {
                    (0..3).for_each(|channel| {
                        sums[x / fineness][channel] += usize::from(pixel[channel])
                    });
                }
            }
            pixels.extend(sums.as_flattened().iter().map(|sum| (sum / fineness.pow(2)) as u8));
        }
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
        let per_metre = (dpi / 0.0254).round() as u32;
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: per_metre,
            yppu: per_metre,
            unit: png::Unit::Meter,
        }));
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        written.expect("encoding into memory cannot fail");
        bytes
    }
}
