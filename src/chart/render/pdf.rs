//! PDF, as vectors and text, with the glyphs that it uses embedded.

use krilla::color::rgb;
use krilla::configure::{ConfigurationBuilder, PdfVersion};
use krilla::geom::{PathBuilder, Point as PdfPoint};
use krilla::page::PageSettings;
use krilla::paint::{Fill, LineJoin, Paint, Stroke};
use krilla::text::{self, TextDirection};
use krilla::{Document, SerializeSettings};

use crate::chart::font::Font;
use crate::chart::palette::{Colour, WHITE};
use crate::chart::scene::{Point, Scene, Shape, left_edge};

/// How far a text's baseline lies under its middle, in ems.
const BASELINE: f64 = 0.35;

fn paint(colour: Colour) -> Paint {
    rgb::Color::new(colour.0, colour.1, colour.2).into()
}

impl Scene {
    pub fn to_pdf(&self) -> Vec<u8> {
        // Hundredths of a point are finer than any printer, and keep the file small.
        let points = |length: f64| ((length * self.scale * 100.0).round() / 100.0) as f32;
        let fonts = [false, true].map(|bold| {
            text::Font::new(Font::file(bold).into(), 0).expect("the bundled font is valid")
        });
        // pdfTeX warns of any later version than it writes itself.
        let configuration = ConfigurationBuilder::new()
            .with_version(PdfVersion::Pdf15)
            .finish()
            .expect("no standard is asked for");
        let mut document =
            Document::new_with(SerializeSettings { configuration, ..SerializeSettings::default() });
        let size = PageSettings::from_wh(points(self.width), points(self.height));
        let mut page = document.start_page_with(size.expect("a scene has an area"));
        let mut surface = page.surface();
        let path = |corners: &[Point]| {
            let mut path = PathBuilder::new();
            let (first, rest) = corners.split_first()?;
            path.move_to(points(first.0), points(first.1));
            rest.iter().for_each(|&(x, y)| path.line_to(points(x), points(y)));
            path.finish()
        };
        let background = Shape::Rect((0.0, 0.0), (self.width, self.height), WHITE);
        for shape in std::iter::once(&background).chain(&self.shapes) {
            let (fill, stroke) = match *shape {
                Shape::Rect(.., colour)
                | Shape::Polygon(_, colour)
                | Shape::Text(.., Font { colour, .. }) => {
                    (Some(Fill { paint: paint(colour), ..Fill::default() }), None)
                }
                Shape::Line(_, width, colour) => (
                    None,
                    Some(Stroke {
                        paint: paint(colour),
                        width: points(width),
                        line_join: LineJoin::Round,
                        ..Stroke::default()
                    }),
                ),
            };
            surface.set_fill(fill);
            surface.set_stroke(stroke);
            let outline = match shape {
                &Shape::Rect(from, to, _) => path(&[from, (to.0, from.1), to, (from.0, to.1)]),
                Shape::Polygon(corners, _) | Shape::Line(corners, ..) => path(corners),
                Shape::Text((x, y), side, text, font) => {
                    let at = PdfPoint::from_xy(
                        points(left_edge(*x, *side, text, *font)),
                        points(y + BASELINE * font.size),
                    );
                    let face = fonts[usize::from(font.bold)].clone();
                    surface.draw_text(
                        at,
                        face,
                        points(font.size),
                        text,
                        false,
                        TextDirection::Auto,
                    );
                    None
                }
            };
            if let Some(outline) = outline {
                surface.draw_path(&outline);
            }
        }
        surface.finish();
        page.finish();
        document.finish().expect("the document holds only shapes and the bundled font")
    }
}
