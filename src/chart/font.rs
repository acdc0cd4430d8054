//! The bundled font, and how much room text takes in it.

use std::sync::Once;

use plotters::style::{FontDesc, FontFamily, FontStyle, register_font};
use unicode_width::UnicodeWidthChar;

use super::palette::{Colour, INK, SLATE, WHITE, lightness};
use crate::input::{printable, shorten};

/// The size of ordinary text. Layouts are in units of a twelfth of that, whatever it is on paper.
pub(super) const EM: f64 = 12.0;
/// Plotters sizes a font by its line height; we size it by the em.
pub(super) const LINE_HEIGHT: f64 = 1.164;
/// The name that the font is registered under, which SVG viewers read as a list of fallbacks.
const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

pub(super) const HEADING: Font = Font { size: EM, bold: true, colour: INK };
pub(super) const BODY: Font = Font { size: EM, bold: false, colour: INK };
pub(super) const QUIET: Font = Font { size: EM, bold: false, colour: SLATE };

#[derive(Clone, Copy, Debug)]
pub(super) struct Font {
    pub size: f64,
    pub bold: bool,
    pub colour: Colour,
}

impl Font {
    /// Text that can be read on `background`.
    pub fn on(background: Colour) -> Self {
        Self { colour: if lightness(background) > 140.0 { INK } else { WHITE }, ..BODY }
    }

    pub fn file(bold: bool) -> &'static [u8] {
        if bold { dejavu::sans::bold() } else { dejavu::sans::regular() }
    }

    pub fn face(self, scale: f64) -> FontDesc<'static> {
        static REGISTER: Once = Once::new();
        let style = |bold| if bold { FontStyle::Bold } else { FontStyle::Normal };
        REGISTER.call_once(|| {
            for bold in [false, true] {
                let registered = register_font(FAMILY, style(bold), Self::file(bold));
                assert!(registered.is_ok(), "the bundled font is valid");
            }
        });
        FontDesc::new(FontFamily::Name(FAMILY), self.size * scale, style(self.bold))
    }

    /// The first character that the font has no glyph for.
    pub fn first_missing(self, text: &str) -> Option<char> {
        if text.is_ascii() {
            return None;
        }
        let face = ttf_parser::Face::parse(Self::file(self.bold), 0).ok()?;
        text.chars().find(|&c| face.glyph_index(c).is_none())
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
