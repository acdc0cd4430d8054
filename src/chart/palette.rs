//! What everything looks like. Most hues are Okabe and Ito's, which stay apart under colour blindness. Fills that are
//! alike in lightness differ in hatching, so they stay apart in grey too.

use plotters::style::RGBColor;

use super::symbol::Symbol;
use crate::lanes::BarRole;
use crate::lanes::categories::MOST_CATEGORIES;

pub(crate) type Colour = RGBColor;

pub(super) const BLUE: Colour = RGBColor(0, 114, 178);
pub(super) const ORANGE: Colour = RGBColor(230, 159, 0);
const GREEN: Colour = RGBColor(0, 158, 115);
const PINK: Colour = RGBColor(204, 121, 167);
const SKY: Colour = RGBColor(86, 180, 233);
pub(super) const VERMILION: Colour = RGBColor(213, 94, 0);
pub(super) const YELLOW: Colour = RGBColor(240, 228, 66);
const INDIGO: Colour = RGBColor(51, 34, 136);
const WINE: Colour = RGBColor(118, 22, 72);
const MINT: Colour = RGBColor(190, 238, 208);
const PALE_BLUE: Colour = RGBColor(160, 205, 236);
const LILAC: Colour = RGBColor(219, 213, 238);
const SAND: Colour = RGBColor(238, 228, 204);
pub(super) const TAN: Colour = RGBColor(205, 190, 150);

const BLACK: Colour = RGBColor(10, 10, 10);
pub(super) const INK: Colour = RGBColor(30, 30, 30);
pub(super) const SLATE: Colour = RGBColor(92, 98, 108);
const STEEL: Colour = RGBColor(114, 120, 130);
pub(super) const GREY: Colour = RGBColor(150, 154, 160);
pub(super) const SILVER: Colour = RGBColor(212, 215, 220);
pub(super) const GRID: Colour = RGBColor(230, 232, 235);
pub(super) const BAND: Colour = RGBColor(247, 248, 250);
pub(super) const WHITE: Colour = RGBColor(255, 255, 255);

/// For curves and points, which also differ in their markers.
pub(super) const SERIES: [Colour; 8] = [BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, SLATE, WINE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hatch {
    None,
    Rising,
    Falling,
    Crossed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fill(pub Colour, pub Hatch);

impl From<Colour> for Fill {
    fn from(colour: Colour) -> Self {
        Self(colour, Hatch::None)
    }
}

const CATEGORIES: [Fill; MOST_CATEGORIES] = [
    Fill(BLUE, Hatch::None),
    Fill(ORANGE, Hatch::None),
    Fill(WINE, Hatch::None),
    Fill(MINT, Hatch::None),
    Fill(GREEN, Hatch::Rising),
    Fill(PINK, Hatch::Falling),
    Fill(YELLOW, Hatch::Rising),
    Fill(INDIGO, Hatch::Falling),
    Fill(SKY, Hatch::Rising),
    Fill(TAN, Hatch::Falling),
];

/// Of the category at a position, or of all that is in none.
pub(crate) fn category_fill(position: Option<usize>) -> Fill {
    position.map_or(Fill(SILVER, Hatch::Crossed), |position| CATEGORIES[position % MOST_CATEGORIES])
}

pub(crate) fn symbol_of(role: BarRole) -> Symbol {
    let bar = |colour, hatch| Symbol::Bar(Fill(colour, hatch));
    match role {
        BarRole::Range => bar(LILAC, Hatch::None),
        BarRole::HostWork | BarRole::HostFunction => bar(STEEL, Hatch::None),
        BarRole::Call => bar(PALE_BLUE, Hatch::None),
        BarRole::Kernel => bar(BLUE, Hatch::None),
        BarRole::LostWork => bar(RGBColor(140, 192, 230), Hatch::Crossed),
        BarRole::Spinning => bar(PALE_BLUE, Hatch::Rising),
        BarRole::PeerWait => bar(LILAC, Hatch::Crossed),
        BarRole::Switch => bar(BLACK, Hatch::None),
        BarRole::Write => bar(ORANGE, Hatch::None),
        BarRole::Read => bar(GREEN, Hatch::Rising),
        BarRole::Copy => bar(PINK, Hatch::Falling),
        BarRole::Communication => bar(INDIGO, Hatch::None),
        BarRole::Response => bar(SAND, Hatch::None),
        BarRole::Late => bar(VERMILION, Hatch::Falling),
        BarRole::Failed => bar(VERMILION, Hatch::Crossed),
        BarRole::Latency => bar(GREY, Hatch::Rising),
        BarRole::ResourceWait => bar(YELLOW, Hatch::Falling),
        BarRole::ClockWait | BarRole::LeadIn => bar(GRID, Hatch::Rising),
        BarRole::HostWait => Symbol::Rule(SKY),
        BarRole::Queued => Symbol::Rule(SLATE),
        BarRole::Slack => Symbol::Rule(TAN),
        BarRole::Flushed => Symbol::Band(SILVER.into()),
        BarRole::SliceWait | BarRole::Stopped => Symbol::Band(Fill(YELLOW, Hatch::Falling)),
        BarRole::Stuck => Symbol::Band(VERMILION.into()),
        BarRole::Marker => Symbol::Tick,
        BarRole::Signal => Symbol::Diamond,
        BarRole::Release => Symbol::Release,
        BarRole::Deadline => Symbol::Deadline,
        BarRole::Failure => Symbol::Cross,
    }
}

/// Its level in grey, from 0 to 255, by the weights of ITU-R BT.601.
pub(super) fn lightness(RGBColor(r, g, b): Colour) -> f64 {
    0.299 * f64::from(r) + 0.587 * f64::from(g) + 0.114 * f64::from(b)
}

pub(super) fn mix(from: Colour, to: Colour, share: f64) -> Colour {
    let level =
        |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * share) as u8;
    RGBColor(level(from.0, to.0), level(from.1, to.1), level(from.2, to.2))
}

/// What stands for a colour on a dark ground, where the darkest would vanish and the palest would glare.
pub(crate) fn on_dark(colour: Colour) -> Colour {
    match lightness(colour) {
        ..40.0 => mix(colour, WHITE, 0.85),
        ..80.0 => mix(colour, WHITE, 0.3),
        210.0.. if colour != YELLOW => mix(colour, INK, 0.5),
        _ => colour,
    }
}

impl Fill {
    /// Mixed with white, but never so much that its hue is lost.
    pub(super) fn paler(self, by: f64) -> Self {
        let most = if lightness(self.0) > 200.0 { 0.45 } else { 0.75 };
        Self(mix(self.0, WHITE, by.clamp(0.0, most)), self.1)
    }

    pub(super) fn stripes(self) -> Colour {
        if lightness(self.0) > 180.0 { mix(self.0, INK, 0.4) } else { mix(self.0, WHITE, 0.65) }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn fills_that_one_legend_can_have_stay_apart_in_grey() {
        let look = |symbol| match symbol {
            Symbol::Bar(fill) | Symbol::Band(fill) => Some((std::mem::discriminant(&symbol), fill)),
            Symbol::Rule(colour) => Some((std::mem::discriminant(&symbol), colour.into())),
            _ => None,
        };
        // A range is in no legend, since its lane and its label say what it is.
        let roles = BarRole::iter().filter(|&role| role != BarRole::Range).map(symbol_of);
        let categories =
            (0..MOST_CATEGORIES).map(Some).chain([None]).map(|own| Symbol::Bar(category_fill(own)));
        let host = [BarRole::HostWork, BarRole::Call, BarRole::Failed].map(symbol_of);
        for legend in [roles.collect::<Vec<_>>(), categories.chain(host).collect()] {
            let looks: Vec<_> = legend.into_iter().filter_map(look).collect();
            for (a, b) in looks.iter().flat_map(|a| looks.iter().map(move |b| (a, b))) {
                let is_apart = a.0 != b.0
                    || a.1.1 != b.1.1
                    || (lightness(a.1.0) - lightness(b.1.0)).abs() >= 24.0;
                assert!(a == b || is_apart, "{a:?} and {b:?}");
            }
        }
    }
}
