//! A sweep over two long axes, as a shade for each point.

use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::Plot;
use super::scale::Scale;
use super::sweep::{MOST_VALUES, SweepGrid};
use crate::chart::font::{BODY, Font};
use crate::chart::palette::{Fill, INK, category_fill, mix};
use crate::chart::scene::Scene;
use crate::chart::symbol::Symbol;
use crate::study::sweep::metric::Quantity;

/// From light for the shortest to dark for the longest, in one hue, so that it reads in grey too.
fn shade(fraction: f64) -> Fill {
    mix(RGBColor(236, 244, 252), RGBColor(8, 60, 120), fraction).into()
}

impl SweepGrid {
    pub(super) fn heat_map(&self, scene: &mut Scene) {
        let means = || self.cells.iter().filter_map(|cell| cell.mean);
        let (least, most) =
            (means().reduce(f64::min).unwrap_or_default(), means().fold(0.0, f64::max));
        let (unit, size) = self.unit(most);
        let [x, y] = [0, 1].map(|axis| Scale::named(&self.axes[axis].0, &self.axes[axis].1));
        let strides = [0, 1].map(|axis| self.axes[axis].1.len().div_ceil(MOST_VALUES));
        scene.heading(&self.title, &self.captions);
        let (plot, unfinished) = (Plot::new(scene, x, y), category_fill(None));
        // A cell that is drawn stands for those after it that are not.
        let corners = |plot: &Plot<'_>, at: [usize; 2]| {
            let [x, y] = [0, 1].map(|axis| (at[axis] - at[axis] % strides[axis]) as f64 - 0.5);
            (plot.at((x, y + strides[1] as f64)), plot.at((x + strides[0] as f64, y)))
        };
        for cell in self
            .cells
            .iter()
            .filter(|cell| cell.at[0] % strides[0] == 0 && cell.at[1] % strides[1] == 0)
        {
            let (from, to) = corners(&plot, cell.at);
            let fill = cell.mean.map_or(unfinished, |mean| {
                shade((mean - least) / (most - least).max(f64::MIN_POSITIVE))
            });
            // Each reaches a little under the next, to leave no seam.
            plot.scene.fill(from, (to.0 + 0.2, to.1 + 0.2), fill);
            let text = cell.mean.map(|mean| mean / size).map(|number| {
                format!("{number:.*}", usize::from(number < 100.0) + usize::from(number < 10.0))
            });
            if let Some(text) =
                text.filter(|text| to.1 - from.1 >= 14.0 && BODY.width(text) < to.0 - from.0 - 2.0)
            {
                let middle = ((from.0 + to.0) / 2.0, (from.1 + to.1) / 2.0);
                plot.scene.text(middle, HPos::Center, &text, Font::on(fill.0));
            }
        }
        let best = Some(if self.is_higher_better { most } else { least });
        if let Some(cell) = self.cells.iter().find(|cell| cell.mean == best) {
            let (from, to) = corners(&plot, cell.at);
            plot.scene.outline(from, to, 1.75, INK);
        }
        let shades = [0.0, 0.25, 0.5, 0.75, 1.0].map(|fraction| {
            (Symbol::Bar(shade(fraction)), self.quantity.show(least + (most - least) * fraction))
        });
        let mut legend = shades.to_vec();
        legend.push((
            Symbol::Outline,
            if self.quantity == Quantity::Time { "shortest" } else { "best" }.to_owned(),
        ));
        legend.extend(
            self.cells
                .iter()
                .any(|cell| cell.mean.is_none())
                .then(|| (Symbol::Bar(unfinished), "did not finish".to_owned())),
        );
        let what = format!(
            "{}{}.",
            self.heading(),
            unit.map(|unit| format!(" in {unit}")).unwrap_or_default()
        );
        let thinned = self.axes.iter().zip(strides).filter(|&(_, stride)| stride > 1);
        let thinned = thinned
            .map(|((name, _), stride)| format!("Only one value of {name} in {stride} is drawn."));
        plot.finish(&legend, &[&[what], &Vec::from_iter(thinned)[..], &self.notes[..]].concat());
    }
}
