//! The unit-by-time view: which work-groups sat on which compute unit.

use cmdsim_models::{Demand, Load, Placed, Resource, Wave, WaveId};
use cmdsim_sim::{Duration, Time};
use plotters::style::text_anchor::HPos;

use super::figure::{ChartAxis, Lane};
use super::frame::Symbol;
use super::legend::SPINNING;
use super::scene::{Colour, Font, Scene};
use super::style::{self, BODY, GREY, GRID, SERIES, SILVER, SLATE};
use super::timeline::{Lanes, blank};
use crate::analysis::report::percent;
use crate::trace::{Command, Trace};

/// A unit's height is dealt out in this many slices.
const SLICES: usize = 64;
const MOST_PARTITIONS: usize = 8;
const MOST_BLOCKS: usize = 30_000;

pub(super) fn draw(trace: &Trace, from: Option<Time>, to: Option<Time>) -> Scene {
    let count = trace.spec().units.count as usize;
    let height = (count as f64 * 96.0).min(530.0);
    let mut figure = blank(trace, from, to);
    figure
        .legend
        .retain(|(symbol, _)| !matches!(symbol, Symbol::Bar(colour) if *colour != SPINNING));
    figure.captions.push("Each kernel has a colour. A block's height is the share of its unit that those groups take.".to_owned());
    let mut slowdowns = trace.slowdowns.values().flatten();
    let pale = "A paler block is slowed by contention, and the pale end of a bar is the time that its kernel lost.";
    figure.captions.extend(
        slowdowns.any(|slowdown| slowdown.resource != Resource::Room).then(|| pale.to_owned()),
    );
    let (from, to) = figure.window;
    let is_unplaced = trace.program.is_replay() && trace.placed.as_ref().is_none_or(Vec::is_empty);
    figure.captions.extend(is_unplaced.then(|| "Recorded kernels keep their times and are on no unit, until a what-if such as --overlap brings them together.".to_owned()));
    let is_crowded = !is_unplaced
        && count * trace.waves.iter().filter(|wave| wave.start <= to && wave.end >= from).count()
            > MOST_BLOCKS;
    figure.captions.extend(is_crowded.then(|| "These are too many waves to draw, so each column shows one of its own; zoom in to see all.".to_owned()));
    let partitions =
        trace.program.partitions.iter().take(MOST_PARTITIONS).map(|own| {
            format!("{} has units {} to {}", own.name, own.units.start, own.units.end - 1)
        });
    figure.captions.extend(
        partitions
            .reduce(|all, one| format!("{all}, {one}"))
            .map(|all| format!("Partitions: {all}.")),
    );
    figure.captions.extend(
        trace
            .waves
            .iter()
            .any(|wave| wave.is_discarded)
            .then(|| "The palest blocks lost their work to a restart.".to_owned()),
    );
    let mut lanes = Lanes::new(trace, &mut figure);
    (lanes.colour, lanes.shows_losses) = (own_colour, true);
    lanes.add_queues();
    lanes.section("Compute units", vec![Lane { height: Some(height), ..Lane::default() }]);
    figure.draw(|scene, axis, top| {
        let mut panel = Panel::new(trace, scene, *axis, top, height / count as f64, is_crowded);
        panel.draw_units();
        panel.draw_waves();
    })
}

struct Panel<'a> {
    trace: &'a Trace,
    scene: &'a mut Scene,
    axis: ChartAxis,
    top: f64,
    row: f64,
    /// For each slice of each unit: when it is free, and how far it has been painted.
    slices: Vec<[(Time, f64); SLICES]>,
    /// Blocks are widened to this, and those that it covers left out, to bound the file's size.
    grain: f64,
    is_crowded: bool,
}

impl<'a> Panel<'a> {
    fn new(
        trace: &'a Trace,
        scene: &'a mut Scene,
        axis: ChartAxis,
        top: f64,
        row: f64,
        is_crowded: bool,
    ) -> Self {
        let count = trace.spec().units.count as usize;
        let grain = if is_crowded { (count as f64 / 16.0).max(2.0) } else { 0.5 };
        Self {
            trace,
            scene,
            axis,
            top,
            row,
            slices: vec![[(Time::ZERO, 0.0); SLICES]; count],
            grain,
            is_crowded,
        }
    }

    fn draw_units(&mut self) {
        let every = [1, 2, 4, 8, 16, 32, 64, 128, 256]
            .into_iter()
            .find(|&n| n as f64 * self.row >= 24.0)
            .unwrap_or(512);
        for unit in (0..self.slices.len()).step_by(every) {
            let y = self.top + self.row * unit as f64;
            self.scene.rect(
                (self.axis.left, y - 0.3),
                (self.axis.right, y + 0.3),
                if every == 1 { SILVER } else { GRID },
            );
            let font = Font { colour: SLATE, ..BODY };
            let middle = (y + self.row / 2.0).max(self.top + 6.0);
            self.scene.text((self.axis.left - 8.0, middle), HPos::Right, &unit.to_string(), font);
        }
    }

    fn draw_waves(&mut self) {
        let (trace, mut last_column) = (self.trace, None);
        let (units, mut placed) =
            (&trace.spec().units, trace.placed.as_deref().unwrap_or_default());
        let mut pieces = Vec::new();
        for (index, wave) in (0..).map(WaveId).zip(&trace.waves) {
            let (own, spans) = (Placed::take_wave(&mut placed, index), trace.pieces(wave));
            let speed = self.speed(wave, spans.iter().map(|&(start, end)| end.since(start)).sum());
            pieces.extend(
                spans.into_iter().map(|(start, end)| (Wave { start, end, ..*wave }, own, speed)),
            );
        }
        pieces.sort_by_key(|(piece, ..)| piece.start);
        for &(ref wave, own, speed) in &pieces {
            let [first, last] =
                [wave.start, wave.end].map(|time| (self.axis.x(time) / self.grain) as u32);
            // Of the waves within one grain, the first would cover the others.
            let is_hidden = self.is_crowded && first == last && last_column == Some(first);
            if is_hidden || !self.axis.shows(wave.start, wave.end) {
                continue;
            }
            last_column = Some(first);
            let kernel = trace.at(wave.command).kernels().nth(wave.kernel.into());
            match kernel.map(|kernel| kernel.demand) {
                Some(Demand::Groups(grid)) => {
                    let each = units.footprint(&grid).fraction_of(units.capacity());
                    for spot in own {
                        spot.units().for_each(|unit| {
                            self.block(
                                (wave, speed),
                                unit,
                                each * f64::from(spot.groups),
                                spot.groups,
                            )
                        });
                    }
                }
                Some(Demand::Share(share)) if share.0 > 0 => {
                    let own = trace.plan.tenancy(trace.at(wave.command).queue_id()).units;
                    let fraction =
                        (share.fraction() * f64::from(units.count) / own.len() as f64).min(1.0);
                    own.for_each(|unit| self.block((wave, speed), unit as usize, fraction, 1));
                }
                _ => {}
            }
        }
    }

    /// The part of their full speed that a wave's groups had on average.
    fn speed(&self, wave: &Wave, time: Duration) -> f64 {
        let command = self.trace.at(wave.command);
        let kernel = command.kernels().nth(wave.kernel.into());
        kernel
            .filter(|kernel| kernel.load != Load::NONE && !command.slowdowns().is_empty())
            .map_or(1.0, |kernel| self.trace.spec().units.group_time(&kernel).fraction_of(time))
    }

    fn block(&mut self, (wave, speed): (&Wave, f64), unit: usize, fraction: f64, groups: u32) {
        let end = wave.end.min(self.trace.end);
        let (left, right) = (self.axis.x(wave.start), self.axis.x(end));
        let wanted = ((fraction * SLICES as f64) as usize).max(1);
        let slices = &mut self.slices[unit];
        let taken: Vec<usize> =
            (0..SLICES).filter(|&slice| slices[slice].0 <= wave.start).take(wanted).collect();
        taken.iter().for_each(|&slice| slices[slice].0 = end);
        let colour = style::paler(
            own_colour(self.trace.at(wave.command)),
            if wave.is_discarded { 1.0 } else { 1.0 - speed },
        );
        let is_roomy = self.row >= 24.0 && right - left > 4.0;
        for run in taken.chunk_by(|a, b| a + 1 == *b) {
            if run.iter().all(|&slice| slices[slice].1 >= right) {
                continue;
            }
            let right = right.max(left + self.grain).min(self.axis.right);
            run.iter().for_each(|&slice| slices[slice].1 = right);
            let inner = self.row - if self.row >= 24.0 { 4.0 } else { 0.0 };
            let y = |slice: usize| {
                self.top + self.row * (unit + 1) as f64
                    - (self.row - inner) / 2.0
                    - inner * slice as f64 / SLICES as f64
            };
            let (top, bottom) = (y(run[0] + run.len()), y(run[0]));
            // Where there is room, each group is a block of its own.
            let parts =
                if is_roomy && run.len() == wanted && (bottom - top) / f64::from(groups) >= 5.0 {
                    groups
                } else {
                    1
                };
            let (each, gap) =
                ((bottom - top) / f64::from(parts), if is_roomy { 0.75 } else { 0.0 });
            for upper in (0..parts).map(|part| top + each * f64::from(part)) {
                self.scene.rect((left, upper + gap), (right - gap, upper + each), colour);
                let font = style::on(colour);
                let name = (each >= 15.0).then(|| {
                    let title = self.trace.at(wave.command).title();
                    let title = if speed < 0.995 && !wave.is_discarded {
                        format!("{title} at {}", percent(speed))
                    } else {
                        title
                    };
                    font.fit(&title, right - left - 5.0)
                });
                if let Some(name) = name.flatten() {
                    self.scene.text(
                        ((left + right) / 2.0, upper + each / 2.0),
                        HPos::Center,
                        &name,
                        font,
                    );
                }
            }
        }
    }
}

/// Each kernel has a colour of its own.
fn own_colour(command: Command<'_>) -> Colour {
    if command.is_kernel() { SERIES[command.id().index() % SERIES.len()] } else { GREY }
}
