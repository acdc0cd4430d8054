//! What a timeline shows: sections of lanes with bars and marks, over one time axis.

use cmdsim_sim::{Duration, Time};

use super::frame::Symbol;
use super::scene::Colour;
use crate::input::count;
use crate::trace::Event;

/// Threads, queues and loops beyond this many share a lane.
const MOST_LANES: usize = 24;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bar {
    pub start: Time,
    pub end: Time,
    pub colour: Colour,
    pub label: Label,
    pub outlined: bool,
}

/// Where a bar's text comes from. Text is made only for the bars that are drawn.
#[derive(Clone, Copy, Debug)]
pub(super) enum Label {
    None,
    Duration,
    /// A position in the figure's own texts.
    Text(u32),
}

impl Bar {
    pub fn new((start, end): (Time, Time), colour: Colour, label: Label) -> Self {
        Self { start, end, colour, label, outlined: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub time: Time,
    pub symbol: Symbol,
    /// The start of the bar in whose row it stands, if not in the first.
    pub beside: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    pub name: String,
    pub bars: Vec<Bar>,
    /// Waiting, drawn as bands or rules behind the bars.
    pub waits: Vec<(Time, Time, Symbol)>,
    /// Whether the waits get a strip of their own under the bars, which would hide them.
    pub has_strip: bool,
    pub marks: Vec<Mark>,
    /// Events that arrows may start or end at.
    pub anchors: Vec<Event>,
    /// For a lane that is drawn by other means.
    pub height: Option<f64>,
}

impl Lane {
    pub fn mark(&mut self, time: Time, symbol: Symbol) {
        self.marks.push(Mark { time, symbol, beside: None });
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Section {
    pub title: String,
    pub lanes: Vec<Lane>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Arrow {
    pub from: (Event, Time),
    pub to: (Event, Time),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Figure {
    pub title: String,
    pub captions: Vec<String>,
    pub window: (Time, Time),
    pub sections: Vec<Section>,
    pub texts: Vec<String>,
    pub arrows: Vec<Arrow>,
    /// A dashed line through all lanes.
    pub cut: Option<(Time, Colour)>,
    /// Only what is really drawn is shown.
    pub legend: Vec<(Symbol, String)>,
}

/// Maps time to x.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChartAxis {
    pub window: (Time, Time),
    pub left: f64,
    pub right: f64,
}

impl ChartAxis {
    pub fn x(&self, time: Time) -> f64 {
        let (from, to) = self.window;
        self.left + (self.right - self.left) * time.min(to).since(from).fraction_of(to.since(from))
    }

    pub fn shows(&self, start: Time, end: Time) -> bool {
        start <= self.window.1 && end >= self.window.0
    }
}

pub(super) fn fold(mut lanes: Vec<Lane>, noun: &str) -> Vec<Lane> {
    if lanes.len() > MOST_LANES {
        let rest = lanes.split_off(MOST_LANES / 2);
        let mut shared =
            Lane { name: count(rest.len(), noun), has_strip: rest[0].has_strip, ..Lane::default() };
        for lane in rest {
            shared.bars.extend(lane.bars);
            shared.waits.extend(lane.waits);
            shared.marks.extend(lane.marks);
        }
        lanes.push(shared);
    }
    lanes
}

/// The times to show, which are never an empty range.
pub(super) fn window(from: Option<Time>, to: Option<Time>, end: Time) -> (Time, Time) {
    let (from, to) = (from.unwrap_or_default(), to.unwrap_or(end));
    (from, if to > from { to } else { from + Duration::from_us(1) })
}
