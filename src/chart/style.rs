//! Colours and type. The hues are Okabe and Ito's, which stay apart under colour blindness.

use plotters::style::RGBColor;

use super::scene::{Colour, Font};

pub(super) const BLUE: Colour = RGBColor(0, 114, 178);
pub(super) const ORANGE: Colour = RGBColor(230, 159, 0);
pub(super) const GREEN: Colour = RGBColor(0, 158, 115);
pub(super) const PINK: Colour = RGBColor(204, 121, 167);
pub(super) const SKY: Colour = RGBColor(86, 180, 233);
pub(super) const VERMILION: Colour = RGBColor(213, 94, 0);
pub(super) const YELLOW: Colour = RGBColor(240, 228, 66);

/// From Paul Tol's muted scheme, since those seven are taken.
pub(super) const INDIGO: Colour = RGBColor(51, 34, 136);

pub(super) const INK: Colour = RGBColor(30, 30, 30);
pub(super) const SLATE: Colour = RGBColor(92, 98, 108);
pub(super) const GREY: Colour = RGBColor(150, 154, 160);
pub(super) const SILVER: Colour = RGBColor(212, 215, 220);
pub(super) const SAND: Colour = RGBColor(232, 220, 192);
pub(super) const GRID: Colour = RGBColor(230, 232, 235);
pub(super) const BAND: Colour = RGBColor(247, 248, 250);
pub(super) const WHITE: Colour = RGBColor(255, 255, 255);

/// For things that differ only in being different.
pub(super) const SERIES: [Colour; 8] = [BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, SLATE, YELLOW];

pub(super) const TITLE: Font = Font { size: 16.0, bold: true, colour: INK };
pub(super) const HEADING: Font = Font { size: 11.5, bold: true, colour: INK };
pub(super) const BODY: Font = Font { size: 12.0, bold: false, colour: INK };
pub(super) const QUIET: Font = Font { size: 12.0, bold: false, colour: SLATE };

pub(super) const MARGIN: f64 = 18.0;

/// A colour mixed with white, but never so much that its hue is lost.
pub(super) fn paler(RGBColor(r, g, b): Colour, by: f64) -> Colour {
    let [r, g, b] = [r, g, b].map(|level| level + (f64::from(255 - level) * by.min(0.75)) as u8);
    RGBColor(r, g, b)
}

/// Small text that can be read on `background`.
pub(super) fn on(background: Colour) -> Font {
    let RGBColor(r, g, b) = background;
    let is_light = 299 * u32::from(r) + 587 * u32::from(g) + 114 * u32::from(b) > 140_000;
    Font { size: 11.0, bold: false, colour: if is_light { INK } else { WHITE } }
}
