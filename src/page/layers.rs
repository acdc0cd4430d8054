//! A lane as a page draws it: rows of layers, each with its bars in order and apart.

use std::collections::BTreeMap;

use cmdsim_sim::{Duration, Time};
use serde::Serialize;

use super::events::EventTable;
use crate::lanes::{Bar, BarForm, BarRole, Lane, LaneKind, Rows, same_subject};

/// Bars beyond this many at once share the last row.
const MOST_ROWS: u32 = 48;
/// So few commands get a row each.
const FEW_COMMANDS: usize = 26;

#[derive(Serialize)]
pub(super) struct PageLane {
    section: String,
    gpu: Option<u16>,
    kind: String,
    name: String,
    thread: Option<u32>,
    rows: Vec<PageRow>,
}

#[derive(Serialize)]
struct PageRow {
    /// Whether it is the thin row under a queue, for its waits.
    is_strip: bool,
    /// Whether it is one command's.
    is_command: bool,
    layers: Vec<Layer>,
}

/// A column for each property of its bars. Times, in picoseconds, and events count from the bar before, so that they
/// pack well.
#[derive(Serialize)]
struct Layer {
    form: BarForm,
    gaps: Vec<u64>,
    lengths: Vec<u64>,
    roles: Vec<u8>,
    tags: Vec<u32>,
    events: Vec<Option<i64>>,
}

impl Layer {
    /// Of bars that overlap, the earliest is shown.
    fn new(mut bars: Vec<&Bar>, table: &EventTable) -> Self {
        let form = bars[0].role.form();
        let start_of = |bar: &Bar| if form == BarForm::Mark { bar.end } else { bar.start };
        bars.sort_by_key(|bar| (start_of(bar), bar.end));
        let mut layer = Self {
            form,
            gaps: Vec::new(),
            lengths: Vec::new(),
            roles: Vec::new(),
            tags: Vec::new(),
            events: Vec::new(),
        };
        let (mut reached, mut last_event) = (Time::ZERO, 0);
        for bar in bars {
            if start_of(bar) < reached && bar.end <= reached {
                continue;
            }
            let start = start_of(bar).max(reached);
            let event =
                bar.event().and_then(|event| table.index(event)).map(|index| i64::from(index.0));
            layer.gaps.push(start.since(reached).as_ps());
            layer.lengths.push(bar.end.since(start).as_ps());
            layer.roles.push(bar.role as u8);
            layer.tags.push(bar.tags.0);
            layer.events.push(event.map(|event| event - std::mem::replace(&mut last_event, event)));
            reached = bar.end;
        }
        layer
    }
}

impl PageLane {
    /// `commands` is the number in its run.
    pub fn new(lane: &Lane, commands: usize, table: &EventTable) -> Self {
        const STRIP: u32 = u32::MAX;
        let is_queue = lane.kind == LaneKind::Queues;
        let is_few = lane.gpu.is_none()
            && is_queue
            && commands <= FEW_COMMANDS
            && lane.bars.iter().all(|bar| bar.event().is_some());
        let rows = match is_few {
            true => (0..)
                .zip(lane.bars.chunk_by(same_subject))
                .flat_map(|(row, own)| vec![row; own.len()])
                .collect(),
            false => Rows::new(lane.kind, &lane.bars, Duration::ZERO).of,
        };
        let is_cut = rows.iter().any(|&row| row >= MOST_ROWS);
        let mut layers = BTreeMap::<u32, BTreeMap<_, Vec<&Bar>>>::new();
        for (bar, &row) in lane.bars.iter().zip(&rows) {
            let is_before_start = bar.role.form() == BarForm::Wait && bar.role != BarRole::Stopped;
            let row =
                if is_queue && !is_few && is_before_start { STRIP } else { row.min(MOST_ROWS - 1) };
            let layer = (bar.role.form(), (!bar.is_solid()).then_some(bar.role));
            layers.entry(row).or_default().entry(layer).or_default().push(bar);
        }
        // A queue in which nothing ever ran still needs a row for its name.
        layers.entry(0).or_default();
        let rows = layers.into_iter().map(|(row, layers)| PageRow {
            is_strip: row == STRIP,
            is_command: is_few,
            layers: layers.into_values().map(|bars| Layer::new(bars, table)).collect(),
        });
        Self {
            section: lane.section(),
            gpu: lane.gpu.map(|gpu| gpu.0),
            kind: lane.kind.to_string(),
            name: format!(
                "{}{}{}",
                lane.own_name(),
                lane.home,
                if is_cut { " (the last row stands for several)" } else { "" }
            ),
            thread: lane.thread.map(|thread| thread.0),
            rows: rows.collect(),
        }
    }
}
