//! A lane with too many bars to tell apart, as how busy it was.

use std::collections::BTreeMap;

use super::colours::LegendEntry;
use super::painter::Painter;
use super::placed::PlacedLane;
use crate::lanes::Bar;

/// A bar of this length has room for a word.
const LONG: f64 = 26.0;

impl Painter<'_> {
    /// Stacked areas: the share of each column's time that the bars of each colour cover.
    pub(super) fn load(&mut self, placed: &PlacedLane<'_>) {
        let (axis, lane) = (self.layout.axis, placed.lane);
        let long = self.long_bars(&lane.bars);
        let (top, bottom) = (placed.top + 1.5, placed.top + placed.height - 1.5);
        let short = axis.solids(&lane.bars).filter(|&bar| {
            axis.x(bar.end) - axis.x(bar.start) < LONG
                || !long.iter().any(|&own| std::ptr::eq(own, bar))
        });
        // Columns hold several bars each, or the picture would be moiré.
        let columns = (short.clone().count() as f64 / 24.0)
            .clamp(axis.length() / 5.0, axis.length() / 2.0) as usize;
        let step = axis.length() / columns as f64;
        let mut layers = BTreeMap::<LegendEntry, Vec<f64>>::new();
        for bar in short {
            let covers = layers
                .entry(self.colours.entry(lane.run, bar))
                .or_insert_with(|| vec![0.0; columns]);
            let [from, to] = [bar.start, bar.end].map(|time| (axis.x(time) - axis.left) / step);
            for (column, cover) in
                covers.iter_mut().enumerate().take(to as usize + 1).skip(from as usize)
            {
                *cover += (to.min(column as f64 + 1.0) - from.max(column as f64)).max(0.0);
            }
        }
        let totals: Vec<f64> =
            (0..columns).map(|c| layers.values().map(|cover| cover[c]).sum()).collect();
        // Tallest first, so that each layer is painted over those stacked on it.
        let mut heights = totals.clone();
        for (&entry, cover) in layers.iter().rev() {
            let edge = |(height, total): (&f64, &f64)| {
                let share = if *height > 1e-9 { (height / total.max(1.0)).max(0.04) } else { 0.0 };
                bottom - (4.0 * share * (bottom - top)).round() / 4.0
            };
            let edges: Vec<f64> = heights.iter().zip(&totals).map(edge).collect();
            let mut points = vec![(axis.left, bottom)];
            for (column, &y) in edges.iter().enumerate() {
                let x = axis.left + step * column as f64;
                match &mut points[..] {
                    [.., before, last] if before.1 == y && last.1 == y => last.0 = x + step,
                    _ => points.extend([(x, y), (x + step, y)]),
                }
            }
            points.push((axis.right, bottom));
            let fill = self.colours.take(entry).fill();
            self.scene.polygon(points, fill.0);
            let column = |x: f64| (((x - axis.left) / step) as usize).min(columns - 1);
            self.scene.hatch((axis.left, top), (axis.right, bottom), fill, |(x, y)| {
                y >= edges[column(x)] && cover[column(x)] > 0.0
            });
            heights.iter_mut().zip(cover).for_each(|(height, cover)| *height -= cover);
        }
        long.into_iter().for_each(|bar| self.bar(placed, bar, placed.top + placed.height / 2.0));
        self.note("In a crowded lane, height is the share of the time that it was busy.");
    }

    /// Those that can still be drawn as themselves, with their labels, since they would hide no other.
    fn long_bars<'b>(&self, bars: &'b [Bar]) -> Vec<&'b Bar> {
        let axis = self.layout.axis;
        let span = |bar: &Bar| (axis.x(bar.start), axis.x(bar.end));
        let mut long: Vec<_> =
            axis.solids(bars).filter(|bar| span(bar).1 - span(bar).0 >= LONG).collect();
        long.sort_by_key(|bar| bar.start);
        long.dedup_by(|next, kept| span(next).0 + 1.0 < span(kept).1);
        for bar in axis.solids(bars) {
            let (left, right) = span(bar);
            let first = long.partition_point(|own| span(own).1 - 1.0 <= left);
            let last = long.partition_point(|own| span(own).0 + 1.0 < right).max(first);
            long.extract_if(first..last, |own| !std::ptr::eq(*own, bar)).for_each(drop);
        }
        long
    }
}
