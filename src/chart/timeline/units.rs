//! The unit-by-time view: which work-groups sat on which compute unit.

use std::ops::Range;

use cmdsim_models::{Demand, Load, Placed, Resource, Wave, WaveId};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use plotters::style::text_anchor::HPos;

use super::painter::Painter;
use super::placed::{PlacedLane, TEXT_ROW};
use crate::chart::font::{Font, QUIET};
use crate::chart::palette::{GRID, SILVER};
use crate::lanes::{Bar, BarRole, LaneKind, Lanes, same_subject};
use crate::report::percent;
use crate::trace::{Command, Event, Trace};

/// A unit's height is dealt out in this many slices.
const SLICES: usize = 64;
const MOST_PARTITIONS: usize = 8;
const MOST_BLOCKS: usize = 30_000;
/// A unit this high has a gap around it, and between its groups.
const ROOMY: f64 = 20.0;

pub(super) struct UnitPanel {
    pub count: usize,
    /// In order of start.
    pieces: Vec<WavePiece>,
    /// For a kernel that others slowed: when it would have ended alone, and what it lost to whom.
    losses: HashMap<Event, (Time, String)>,
    notes: Vec<String>,
}

/// A wave, or the part of it between two stops.
struct WavePiece {
    bar: Bar,
    /// Whether it ends its kernel.
    is_last: bool,
    /// The part of their full speed that its groups had on average.
    speed: f64,
    shares: Vec<UnitShare>,
}

/// What a wave holds of each of some units.
#[derive(Clone)]
struct UnitShare {
    units: Range<usize>,
    fraction: f64,
    groups: u32,
}

impl UnitPanel {
    pub fn new(trace: &Trace, lanes: &Lanes) -> Self {
        let queues = lanes.lanes.iter().filter(|lane| lane.kind == LaneKind::Queues);
        let commands = queues.flat_map(|lane| lane.bars.chunk_by(same_subject));
        let in_view: HashMap<Event, Bar> =
            commands.filter_map(|own| Some((own[0].event()?, own[0]))).collect();
        let (mut placed, mut pieces) = (trace.placed.as_deref().unwrap_or_default(), Vec::new());
        for (index, wave) in (0..).map(WaveId).zip(&trace.waves) {
            let (spots, command) = (Placed::take_wave(&mut placed, index), trace.at(wave.command));
            let Some(&own) = in_view.get(&command.event()) else { continue };
            let spans = trace.pieces(wave);
            let speed =
                speed(trace, wave, spans.iter().map(|&(start, end)| end.since(start)).sum());
            let role = if wave.is_discarded { BarRole::LostWork } else { BarRole::Kernel };
            for (start, end) in spans
                .into_iter()
                .filter(|span| span.0 <= lanes.window.1 && span.1 >= lanes.window.0)
            {
                let is_last = command
                    .finished()
                    .is_some_and(|last| end + trace.spec().units.turnaround >= last);
                let bar = Bar { start, end: end.min(trace.end), role, ..own };
                let (mut shares, first) = (
                    shares(trace, wave, spots),
                    command.gpu_id().index() * trace.spec().units.count as usize,
                );
                shares
                    .iter_mut()
                    .for_each(|own| own.units = first + own.units.start..first + own.units.end);
                pieces.push(WavePiece { bar, is_last, speed, shares });
            }
        }
        pieces.sort_by_key(|piece| piece.bar.start);
        let slowed = in_view
            .keys()
            .filter_map(|&event| Some((event, loss(trace, trace.command_of(event)?)?)));
        Self {
            count: trace.spec().units.count as usize * trace.gpus(),
            pieces,
            losses: slowed.collect(),
            notes: notes(trace),
        }
    }

    /// Where the pale end of a bar begins, and what it says.
    pub fn loss(&self, bar: &Bar) -> Option<(Time, &str)> {
        let (due, text) = self.losses.get(&bar.event()?)?;
        Some((*due, text.as_str()))
            .filter(|_| bar.role.is_run() && bar.start < *due && *due < bar.end)
    }
}

fn loss(trace: &Trace, command: Command<'_>) -> Option<(Time, String)> {
    let worst = command
        .slowdowns()
        .iter()
        .max_by_key(|slowdown| slowdown.lost)
        .filter(|_| !command.was_stopped())?;
    let lost = command.time_lost();
    Some((command.run()?.1 - lost, format!("+{lost}, most to {}", trace.at(worst.by).title())))
}

fn notes(trace: &Trace) -> Vec<String> {
    let is_slowed =
        trace.slowdowns.values().flatten().any(|slowdown| slowdown.resource != Resource::Room);
    let is_unplaced = trace.program.is_replay() && trace.placed.as_ref().is_none_or(Vec::is_empty);
    let sentences = [
        (!is_unplaced, "A block's height is its share of the unit."),
        (
            is_slowed,
            "A paler block is slowed by contention, and the pale end of a bar is the time that its kernel lost.",
        ),
        (
            is_unplaced,
            "Recorded kernels keep their times and are on no unit, until a what-if such as --overlap brings them together.",
        ),
    ];
    let partitions = trace.program.partitions.iter().take(MOST_PARTITIONS);
    let partitions = partitions
        .map(|own| format!("{} has units {} to {}", own.name, own.units.start, own.units.end - 1));
    let partitions = partitions
        .reduce(|all, one| format!("{all}, {one}"))
        .map(|all| format!("Partitions: {all}."));
    sentences
        .into_iter()
        .filter(|own| own.0)
        .map(|own| own.1.to_owned())
        .chain(partitions)
        .chain((trace.gpus() > 1).then(|| {
            format!("The GPUs follow each other, with {} units each.", trace.spec().units.count)
        }))
        .collect()
}

fn speed(trace: &Trace, wave: &Wave, time: Duration) -> f64 {
    let command = trace.at(wave.command);
    let kernel = command.kernels().nth(wave.kernel.into());
    kernel
        .filter(|kernel| kernel.load != Load::NONE && !command.slowdowns().is_empty())
        .map_or(1.0, |kernel| trace.spec().units.group_time(&kernel).fraction_of(time))
}

fn shares(trace: &Trace, wave: &Wave, spots: &[Placed]) -> Vec<UnitShare> {
    let (units, command) = (&trace.spec().units, trace.at(wave.command));
    match command.kernels().nth(wave.kernel.into()).map(|kernel| kernel.demand) {
        Some(Demand::Groups(grid)) => {
            let each = units.footprint(&grid).fraction_of(units.capacity());
            let share = |spot: &Placed| UnitShare {
                units: spot.units(),
                fraction: each * f64::from(spot.groups),
                groups: spot.groups,
            };
            spots.iter().map(share).collect()
        }
        Some(Demand::Share(share)) if share.0 > 0 => {
            let own = trace.plan.tenancy(command.queue_id()).units;
            let fraction = (share.fraction() * f64::from(units.count) / own.len() as f64).min(1.0);
            vec![UnitShare { units: own.start as usize..own.end as usize, fraction, groups: 1 }]
        }
        _ => Vec::new(),
    }
}

/// For each slice of a unit: when it is free, and how far it has been painted.
type Slices = [(Time, f64); SLICES];

impl Painter<'_> {
    pub(super) fn units(&mut self, placed: &PlacedLane<'_>) {
        let (Some(panel), axis) = (&self.figure.units, self.layout.axis) else { return };
        let row = placed.height / panel.count as f64;
        let every = (0..16)
            .map(|power| 1 << power)
            .find(|&n| n as f64 * row >= ROOMY)
            .unwrap_or(panel.count);
        for unit in (0..panel.count).step_by(every) {
            let y = placed.top + row * unit as f64;
            self.scene.rect(
                (axis.left, y - 0.3),
                (axis.right, y + 0.3),
                if every == 1 { SILVER } else { GRID },
            );
            let middle = (y + row / 2.0).max(placed.top + 6.0);
            if middle + 6.0 <= placed.top + placed.height {
                self.scene.text((axis.left - 5.0, middle), HPos::Right, &unit.to_string(), QUIET);
            }
        }
        panel.notes.iter().for_each(|note| self.note(note));
        // Blocks are widened to this, and those that it covers left out, to bound the file's size.
        let is_crowded = panel.count * panel.pieces.len() > MOST_BLOCKS
            && !panel.pieces.iter().all(|piece| piece.shares.is_empty());
        let grain =
            if is_crowded { (panel.count as f64 * axis.length() / 15_000.0).max(2.0) } else { 0.5 };
        let (mut slices, mut last_column) = (vec![[(Time::ZERO, 0.0); SLICES]; panel.count], None);
        for piece in &panel.pieces {
            let [first, last] =
                [piece.bar.start, piece.bar.end].map(|time| (axis.x(time) / grain) as u32);
            // Of the waves within one grain, the first would cover the others.
            if is_crowded && first == last && last_column == Some(first) {
                self.note("These are too many waves to draw, so each column shows one of its own; zoom in to see all.");
                continue;
            }
            last_column = Some(first);
            self.piece(placed, piece, &mut slices, grain);
        }
    }

    fn piece(
        &mut self,
        placed: &PlacedLane<'_>,
        piece: &WavePiece,
        units: &mut [Slices],
        grain: f64,
    ) {
        let (axis, bar, row) = (self.layout.axis, &piece.bar, placed.height / units.len() as f64);
        let (left, end) = (axis.x(bar.start), axis.x(bar.end));
        let right = end.max(left + grain).min(axis.right);
        let (is_roomy, inset) = if row >= ROOMY { (right - left > 4.0, 1.5) } else { (false, 0.0) };
        let mut blocks = Vec::<(f64, f64)>::new();
        for (share, unit) in
            piece.shares.iter().flat_map(|share| share.units.clone().map(move |unit| (share, unit)))
        {
            let (slices, wanted) =
                (&mut units[unit], ((share.fraction * SLICES as f64) as usize).max(1));
            let taken: Vec<usize> =
                (0..SLICES).filter(|&slice| slices[slice].0 <= bar.start).take(wanted).collect();
            taken.iter().for_each(|&slice| slices[slice].0 = bar.end);
            let y = |slice: usize| {
                placed.top + row * (unit + 1) as f64
                    - inset
                    - (row - 2.0 * inset) * slice as f64 / SLICES as f64
            };
            for run in taken.chunk_by(|a, b| a + 1 == *b) {
                if run.iter().all(|&slice| slices[slice].1 >= end) {
                    continue;
                }
                run.iter().for_each(|&slice| slices[slice].1 = right);
                let (top, bottom) = (y(run[0] + run.len()), y(run[0]));
                // Where there is room, each group is a block of its own. Where there is none, whole units make one.
                let is_split = is_roomy
                    && run.len() == wanted
                    && (bottom - top) / f64::from(share.groups) >= 5.0;
                let each = (bottom - top) / f64::from(if is_split { share.groups } else { 1 });
                match blocks.last_mut().filter(|last| !is_roomy && (last.1 - top).abs() < 1e-6) {
                    Some(last) => last.1 = bottom,
                    None => {
                        blocks.extend((0..if is_split { share.groups } else { 1 }).map(|part| {
                            (top + each * f64::from(part), top + each * f64::from(part + 1))
                        }))
                    }
                }
            }
        }
        if blocks.is_empty() {
            return;
        }
        let is_lost = bar.role == BarRole::LostWork;
        let fill = self.colours.take(self.colours.entry(0, bar)).fill().paler(if is_lost {
            0.0
        } else {
            1.0 - piece.speed
        });
        let title = self.figure.runs[0].title(bar).unwrap_or_default();
        let with_speed = (piece.speed < 0.995 && !is_lost)
            .then(|| format!("{title} at {}", percent(piece.speed)));
        let (font, room) = (Font::on(fill.0), right - left - 5.0);
        let text = with_speed
            .filter(|text| font.width(text) <= room)
            .or_else(|| (room > 6.0).then(|| font.fit(title, room))?);
        // A hairline parts a kernel from the next, which may have its colour. Its own waves overlap, to leave no seam.
        let gap = if is_roomy || piece.is_last && right - left > 2.5 { 0.75 } else { -0.2 };
        for (top, bottom) in blocks {
            self.scene.fill(
                (left, top + if is_roomy { gap } else { 0.0 }),
                (right - gap, bottom),
                fill,
            );
            if let Some(text) =
                text.clone().filter(|_| bottom - top >= TEXT_ROW && (is_roomy || piece.is_last))
            {
                self.label(((left + right) / 2.0, (top + bottom) / 2.0), text, fill.0);
            }
        }
    }
}
