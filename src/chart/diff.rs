//! The parts of a change of the makespan, as bars to either side of zero.

use cmdsim_sim::Duration;
use plotters::style::text_anchor::HPos;

use super::frame::{Symbol, ticks, time_unit};
use super::scene::Scene;
use super::style::{BLUE, BODY, GRID, INK, MARGIN, QUIET, VERMILION};
use crate::study::diff::Diff;

const WIDTH: f64 = 860.0;
const NAMES: f64 = 290.0;
/// Beside the longest bar on either side, for its figure.
const FIGURE: f64 = 84.0;
const ROW: f64 = 24.0;

pub(super) fn draw(diff: &Diff) -> Scene {
    let mut scene = Scene::new(WIDTH);
    scene.heading(&format!("From {} to {}", diff.a.name, diff.b.name), &[diff.headline()]);
    let (shown, others) = diff.shown();
    let rows: Vec<_> =
        shown.iter().map(|change| (change.title(44), change.part_ns)).chain(others).collect();
    let (least, most) =
        rows.iter().fold((0, 0), |(least, most), (_, part)| (part.0.min(least), part.0.max(most)));
    let (unit, picoseconds) = time_unit(Duration::from_ps(most.max(-least) as u64));
    let (left, right) = (MARGIN + NAMES, WIDTH - MARGIN);
    let x = |ps: f64| {
        left + FIGURE
            + (right - left - 2.0 * FIGURE) * (ps - least as f64) / (most - least).max(1) as f64
    };
    let (top, bottom) = (scene.height, scene.height + ROW * rows.len() as f64 + 6.0);
    let marks = ticks(least as f64 / picoseconds, most as f64 / picoseconds, 8);
    let marks: Vec<_> =
        marks.into_iter().map(|(value, label)| (x(value * picoseconds), label)).collect();
    marks.iter().for_each(|&(at, _)| scene.rect((at - 0.4, top), (at + 0.4, bottom), GRID));
    for (row, (name, part)) in rows.iter().enumerate() {
        let (y, zero, end) = (top + ROW * (row as f64 + 0.5), x(0.0), x(part.0 as f64));
        let (colour, side, gap) =
            if part.0 < 0 { (BLUE, HPos::Right, -6.0) } else { (VERMILION, HPos::Left, 6.0) };
        scene.text(
            (left - 8.0, y),
            HPos::Right,
            &BODY.fit(name, NAMES - 8.0).unwrap_or_default(),
            BODY,
        );
        scene.rect((zero.min(end), y - 8.0), (zero.max(end), y + 8.0), colour);
        scene.text((end + gap, y), side, &part.to_string(), QUIET);
    }
    scene.rect((x(0.0) - 0.5, top), (x(0.0) + 0.5, bottom), INK);
    scene.x_axis(
        (left, right),
        bottom,
        marks,
        &format!("part in the change of the makespan ({unit})"),
    );
    scene.legend(
        left,
        &[
            (Symbol::Bar(BLUE), "saves time".to_owned()),
            (Symbol::Bar(VERMILION), "costs time".to_owned()),
        ],
    );
    scene
}
