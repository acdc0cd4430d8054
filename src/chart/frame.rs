//! What every chart has: a heading, a legend, notes, and an axis with round ticks.

use cmdsim_sim::Duration;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::style::text_anchor::HPos;

use super::font::{BODY, Font, HEADING, QUIET};
use super::palette::SLATE;
use super::scene::Scene;
use super::symbol::Symbol;
use crate::input::printable;
use crate::report::wrap;

/// Where along an axis, and what it says.
pub(super) type Tick = (f64, String);

impl Scene {
    /// Starts the picture with a title and a few lines under it.
    pub fn heading(&mut self, title: &str, captions: &[String]) {
        self.height = self.margin.min(10.0);
        if self.has_title {
            let font = Font { size: self.wide_or(16.0, 13.0), ..HEADING };
            self.paragraphs(self.margin, &[title.to_owned()], font, 2);
            self.paragraphs(self.margin, captions, QUIET, self.wide_or(6, 12));
            self.height += self.wide_or(8.0, 3.0);
        }
    }

    /// Adds at most so many lines.
    pub fn paragraphs(&mut self, left: f64, texts: &[String], font: Font, most: usize) {
        let (room, pitch) = (self.width - self.margin - left, font.size * self.wide_or(1.45, 1.2));
        let lines =
            texts.iter().flat_map(|text| wrap(&printable(text), |line| font.width(line) <= room));
        let mut lines: Vec<_> = lines.take(most + 1).collect();
        if let Some(rest) = lines.get(most).cloned() {
            lines[most - 1] += &format!(" {rest}");
        }
        for line in lines.iter().take(most) {
            self.fitted((left, self.height + pitch / 2.0), HPos::Left, line, font, room);
            self.height += pitch;
        }
    }

    /// Ends the picture with a legend, and with what must be known to read it.
    pub fn legend(&mut self, left: f64, entries: &[(Symbol, String)], notes: &[String]) {
        let (left, pitch, gap) = self.wide_or((left, 20.0, 18.0), (self.margin + 1.0, 15.0, 10.0));
        let (mut x, reach, right) = (left, self.symbol_reach(), self.width - self.margin);
        let lead = 2.0 * reach + gap / 3.0;
        for (symbol, name) in entries {
            let room = if entries.len() > 6 && self.is_narrow() && name.len() > 36 {
                (right - left - gap) / 2.0
            } else {
                right - left
            };
            let name = BODY.fit(name, (room - lead).min(260.0)).unwrap_or_default();
            let width = lead + BODY.width(&name);
            if x + width > right {
                (x, self.height) = (left, self.height + pitch);
            }
            self.symbol(*symbol, (x + reach, self.height + pitch / 2.0));
            self.text((x + lead, self.height + pitch / 2.0), HPos::Left, &name, BODY);
            x += width + gap;
        }
        self.height += if entries.is_empty() { 0.0 } else { pitch };
        self.paragraphs(left, notes, QUIET, 16);
        self.height += self.margin.min(12.0);
    }

    /// Ends the plotting area with an axis at `y`, leaving out any label that would touch the one before.
    pub fn x_axis(&mut self, (left, right): (f64, f64), y: f64, ticks: &[Tick], title: &str) {
        const MOST_TICKS: usize = 60;
        self.rect((left, y - 0.4), (right, y + 0.4), SLATE);
        let widest = ticks.iter().map(|(_, label)| BODY.width(label)).fold(0.0, f64::max);
        let (mut last, mut reach, mut first) = (f64::MIN, f64::MIN, f64::MAX);
        for (x, label) in ticks {
            if ticks.len() <= MOST_TICKS {
                self.rect((x - 0.4, y), (x + 0.4, y + 3.5), SLATE);
            }
            let half = BODY.width(label) / 2.0;
            let middle = x.min(self.width - half - 0.5).max(half + 0.5);
            // Going by the widest keeps the labels that are left evenly spaced.
            if x - last >= widest + 3.0
                && middle - half >= reach + 3.0
                && 2.0 * half < self.width - 1.0
            {
                self.text((middle, y + 12.5), HPos::Center, label, BODY);
                (last, reach, first) = (*x, middle + half, first.min(middle - half));
            }
        }
        self.height = y + self.wide_or(23.0, 20.5);
        // In a column, a line is worth saving.
        if self.is_narrow() && self.margin + BODY.width(title) + 8.0 <= first.min(left) {
            return self.text((self.margin, y + 12.5), HPos::Left, title, BODY);
        }
        let room = self.width - 1.0;
        for (position, line) in wrap(title, |line| BODY.width(line) <= room).iter().enumerate() {
            self.height += if position > 0 { 14.0 } else { 0.0 };
            let half = BODY.width(line).min(room) / 2.0;
            let middle = ((left + right) / 2.0).min(self.width - half - 0.5);
            self.fitted((middle, self.height + 7.0), HPos::Center, line, BODY, room);
        }
        self.height += self.wide_or(22.0, 16.0);
    }
}

/// The unit that suits times up to `longest`: its name, and its length in picoseconds.
pub(super) fn time_unit(longest: Duration) -> (&'static str, f64) {
    let units = [("s", 1e12), ("ms", 1e9), ("µs", 1e6)];
    units.into_iter().find(|(_, ps)| longest.as_ps() as f64 >= 2.0 * ps).unwrap_or(("ns", 1e3))
}

/// At most `most` round values between two bounds, each with its label.
pub(super) fn ticks(low: f64, high: f64, most: usize) -> Vec<Tick> {
    // Plotters' search for round values never ends on a range too narrow for a float to divide.
    if high - low <= 1e-12 * high.abs().max(low.abs()) {
        return vec![(low, low.to_string())];
    }
    let values = RangedCoordf64::from(low..high).key_points(most);
    let step =
        if let [first, second, ..] = values[..] { second - first } else { (high - low) / 2.0 };
    let decimals = (0..12).find(|&digits| step * 10f64.powi(digits) > 0.99).unwrap_or(12) as usize;
    values.into_iter().map(|value| (value, format!("{:.decimals$}", value + 0.0))).collect()
}

/// As many as have room side by side along an axis of this length.
pub(super) fn ticks_across(low: f64, high: f64, length: f64) -> Vec<Tick> {
    let has_room = |ticks: &Vec<Tick>| {
        let widest = ticks.iter().map(|(_, label)| BODY.width(label)).fold(0.0, f64::max);
        (widest + 14.0) * ticks.len() as f64 <= length
    };
    (4..=12)
        .rev()
        .map(|most| ticks(low, high, most))
        .find(has_room)
        .unwrap_or_else(|| ticks(low, high, 4))
}
