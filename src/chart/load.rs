//! A lane with too many bars to tell apart, as how busy it was.

use super::figure::{ChartAxis, Lane};
use super::scene::{Colour, Scene};

/// Stacked areas: the share of each column's time that bars of each colour cover.
/// Returns the colours used.
pub(super) fn draw(
    scene: &mut Scene,
    axis: ChartAxis,
    lane: &Lane,
    top: f64,
    bottom: f64,
) -> Vec<Colour> {
    let ChartAxis { left, right, .. } = axis;
    // Columns hold several bars each, or the picture would be moiré.
    let visible = || lane.bars.iter().filter(|bar| axis.shows(bar.start, bar.end));
    let columns = (visible().count() / 24).clamp(100, 450);
    let step = (right - left) / columns as f64;
    let mut layers: Vec<(Colour, Vec<f64>)> = Vec::new();
    for bar in visible() {
        let layer =
            layers.iter().position(|(colour, _)| *colour == bar.colour).unwrap_or_else(|| {
                layers.push((bar.colour, vec![0.0; columns]));
                layers.len() - 1
            });
        let [from, to] = [bar.start, bar.end].map(|time| (axis.x(time) - left) / step);
        for (column, cover) in
            layers[layer].1.iter_mut().enumerate().take(to as usize + 1).skip(from as usize)
        {
            *cover += (to.min(column as f64 + 1.0) - from.max(column as f64)).max(0.0);
        }
    }
    // In the same order in every lane.
    layers.sort_by_key(|(colour, _)| (colour.0, colour.1, colour.2));
    let totals: Vec<f64> =
        (0..columns).map(|c| layers.iter().map(|(_, cover)| cover[c]).sum()).collect();
    // Tallest first, so that each layer is painted over those stacked on it.
    let mut heights = totals.clone();
    for (colour, cover) in layers.iter().rev() {
        let mut points = vec![(left, bottom)];
        for (column, (height, total)) in heights.iter().zip(&totals).enumerate() {
            let share = if *height > 1e-9 { (height / total.max(1.0)).max(0.04) } else { 0.0 };
            let (x, y) = (
                left + step * column as f64,
                ((bottom - share * (bottom - top)) * 4.0).round() / 4.0,
            );
            match &mut points[..] {
                [.., before, last] if before.1 == y && last.1 == y => last.0 = x + step,
                _ => points.extend([(x, y), (x + step, y)]),
            }
        }
        points.push((right, bottom));
        scene.polygon(points, *colour);

        heights.iter_mut().zip(cover).for_each(|(height, cover)| *height -= cover);
    }
    layers.into_iter().map(|(colour, _)| colour).collect()
}
