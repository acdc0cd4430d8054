//! A timed loop with too many passes to lay side by side, as a stem for each: its response time, at its release.

use cmdsim_sim::{Duration, Time};

use super::colours::LegendEntry;
use super::painter::Painter;
use super::placed::{ChartAxis, PlacedLane};
use crate::chart::palette::SLATE;
use crate::input::shorten;
use crate::lanes::{Bar, BarRole, extent, same_subject};

pub(super) struct Stem {
    release: Time,
    response: Duration,
    deadline: Option<Duration>,
    is_missed: bool,
}

/// Of the passes that are released in view.
pub(super) fn of(bars: &[Bar], axis: ChartAxis) -> Vec<Stem> {
    let passes = bars.chunk_by(same_subject).filter_map(|own| {
        let (release, done) =
            extent(own.iter().filter(|bar| bar.is_solid()).map(|bar| (bar.start, bar.end)))?;
        let find = |role| own.iter().find(|bar| bar.role == role);
        axis.shows(release, release).then(|| Stem {
            release,
            response: done.since(release),
            deadline: find(BarRole::Deadline).map(|due| due.end.since(release)),
            is_missed: find(BarRole::Late).is_some(),
        })
    });
    let mut stems: Vec<_> = passes.collect();
    stems.sort_by_key(|stem| stem.release);
    stems
}

impl Painter<'_> {
    pub(super) fn stems(&mut self, placed: &PlacedLane<'_>, stems: &[Stem]) {
        let axis = self.layout.axis;
        let longest = stems.iter().map(|stem| stem.response).max().unwrap_or_default();
        let mut deadlines = stems.iter().filter_map(|stem| stem.deadline);
        let deadline = deadlines
            .next()
            .filter(|&first| first <= longest.times(2) && deadlines.all(|own| own == first));
        let highest = longest.max(deadline.unwrap_or_default());
        let bottom = placed.top + placed.height - 1.0;
        let y =
            |time: Duration| bottom - ((placed.height - 3.0) * time.fraction_of(highest)).max(1.5);
        let width = (0.6 * axis.length() / stems.len() as f64).clamp(1.0, 5.0);
        // Of those that would cover each other, the worst is drawn.
        let column = |stem: &Stem| axis.x(stem.release) as u32;
        let columns = stems.chunk_by(|a, b| column(a) == column(b));
        for stem in
            columns.filter_map(|own| own.iter().max_by_key(|stem| (stem.is_missed, stem.response)))
        {
            let entry = if stem.is_missed {
                LegendEntry::Role(BarRole::Late)
            } else {
                LegendEntry::DeadlineMet
            };
            let (x, colour) = (axis.x(stem.release), self.colours.take(entry).fill().0);
            self.scene.rect(
                (x, y(stem.response)),
                ((x + width).min(axis.right + 1.0), bottom),
                colour,
            );
        }
        if let Some(deadline) = deadline {
            self.scene.dashed((axis.left, y(deadline)), (axis.right, y(deadline)), SLATE);
        }
        let dashes = if deadline.is_some() { ", and dashes mark the deadline" } else { "" };
        self.note("A stem is a pass's response time, at its release.");
        self.note(&format!(
            "The lane {} reaches {highest}{dashes}.",
            shorten(&placed.lane.name, 24)
        ));
    }
}
