//! The parts of a change of the makespan, as bars to either side of zero.

use cmdsim_sim::Duration;
use plotters::style::text_anchor::HPos;

use crate::chart::font::{BODY, QUIET};
use crate::chart::frame::{ticks_across, time_unit};
use crate::chart::palette::{BLUE, GRID, INK, ORANGE};
use crate::chart::scene::Scene;
use crate::chart::symbol::Symbol;
use crate::chart::{ChartStyle, Drawing};
use crate::input::Error;
use crate::report::TimeChange;
use crate::study::diff::Diff;

pub(in crate::chart) struct DiffBars {
    title: String,
    headline: String,
    rows: Vec<(String, TimeChange)>,
}

impl DiffBars {
    pub fn new(diff: &Diff) -> Self {
        let (shown, others) = diff.shown();
        let rows =
            shown.iter().map(|change| (change.title(44), change.change_ns)).chain(others).collect();
        Self { title: diff.title(), headline: diff.headline(), rows }
    }
}

impl Drawing for DiffBars {
    fn usual_width(&self) -> f64 {
        860.0
    }

    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error> {
        scene.ignore([
            ("--color-by", style.color_by.is_some()),
            ("--log-x", style.log_x.is_some()),
            ("--log-y", style.log_y.is_some()),
        ]);
        let rows = style.chosen(&self.rows, |(name, _)| name)?;
        scene.heading(&self.title, std::slice::from_ref(&self.headline));
        if rows.is_empty() {
            scene.paragraphs(scene.margin, &["Nothing has changed.".to_owned()], BODY, 1);
        }
        let (least, most) = rows
            .iter()
            .fold((0, 0), |(least, most), (_, part)| (part.ps.min(least), part.ps.max(most)));
        let (unit, picoseconds) = time_unit(Duration::from_ps(most.max(-least) as u64));
        // The names and their figures are two columns, to the left of the bars.
        let figures =
            rows.iter().map(|(_, part)| QUIET.width(&part.to_string())).fold(0.0, f64::max);
        let names = rows
            .iter()
            .map(|(name, _)| BODY.width(name))
            .fold(0.0, f64::max)
            .min(0.72 * scene.width - figures - 20.0)
            .min(290.0);
        let (left, right) =
            (scene.margin + names + figures + 16.0, scene.width - scene.margin - 6.0);
        let x =
            |ps: f64| left + (right - left) * (ps - least as f64) / (most - least).max(1) as f64;
        let number = rows.len().max(1) as f64;
        let row = scene.stretched(scene.wide_or(24.0, 16.0) * number, 13.0 * number) / number;
        let (top, bottom) = (scene.height, scene.height + row * number + 3.0);
        let ticks =
            ticks_across(least as f64 / picoseconds, most as f64 / picoseconds, right - left);
        let ticks: Vec<_> =
            ticks.into_iter().map(|(value, label)| (x(value * picoseconds), label)).collect();
        ticks.iter().for_each(|&(at, _)| scene.rect((at - 0.4, top), (at + 0.4, bottom), GRID));
        for (position, (name, part)) in (0..).map(f64::from).zip(&rows) {
            let (y, zero, end, half) =
                (top + row * (position + 0.5), x(0.0), x(part.ps as f64), (row / 3.0).min(16.0));
            scene.fitted((scene.margin, y), HPos::Left, name, BODY, names);
            scene.text((left - 8.0, y), HPos::Right, &part.to_string(), QUIET);
            scene.rect(
                (zero.min(end), y - half),
                (zero.max(end), y + half),
                if part.ps < 0 { BLUE } else { ORANGE },
            );
        }
        scene.rect((x(0.0) - 0.5, top), (x(0.0) + 0.5, bottom), INK);
        scene.x_axis(
            (left, right),
            bottom,
            &ticks,
            &format!("Part in the change of the makespan ({unit})"),
        );
        let legend = [(BLUE, "saves time"), (ORANGE, "costs time")];
        scene.legend(
            left,
            &legend.map(|(colour, name)| (Symbol::Bar(colour.into()), name.to_owned())),
            &[],
        );
        Ok(())
    }
}
