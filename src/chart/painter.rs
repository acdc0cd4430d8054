//! Laying out and painting a [`Figure`].

use cmdsim_sim::Time;
use plotters::style::text_anchor::HPos;

use super::figure::{Arrow, Bar, ChartAxis, Figure, Label, Lane, Mark};
use super::frame::{Symbol, ticks, time_unit};
use super::load;
use super::scene::{Colour, Point, Scene};
use super::style::{self, BAND, BODY, GRID, HEADING, INK, MARGIN, QUIET, VERMILION, WHITE};
use crate::trace::Event;

const WIDTH: f64 = 1100.0;
const ROW: f64 = 22.0;
const STRIP: f64 = 7.0;
const MOST_ROWS: usize = 8;
/// A lane with more bars than this shows how busy it is instead.
const MOST_BARS: usize = 400;

/// A lane's bars in view, each with its row; or none of them, if they are too many to tell apart.
struct Packed<'a> {
    lane: &'a Lane,
    bars: Option<Vec<(&'a Bar, usize)>>,
    rows: usize,
}

impl<'a> Packed<'a> {
    fn new(lane: &'a Lane, axis: &ChartAxis) -> Self {
        let crowded = Self { lane, bars: None, rows: 1 };
        let visible = lane.bars.iter().filter(|bar| axis.shows(bar.start, bar.end));
        let mut bars: Vec<_> = visible.take(MOST_BARS + 1).map(|bar| (bar, 0)).collect();
        if bars.len() > MOST_BARS {
            return crowded;
        }
        bars.sort_by_key(|(bar, _)| (bar.start, bar.end));
        let mut free_at: Vec<f64> = Vec::new();
        for (bar, row) in &mut bars {
            // An overlap too small to see is not worth a row.
            *row =
                free_at.iter().position(|&x| x <= axis.x(bar.start) + 1.0).unwrap_or(free_at.len());
            free_at.resize(free_at.len().max(*row + 1), 0.0);
            free_at[*row] = axis.x(bar.end);
        }
        if free_at.len() > 4 * MOST_ROWS {
            crowded
        } else {
            Self { lane, bars: Some(bars), rows: free_at.len().max(1) }
        }
    }

    fn row_height(&self) -> f64 {
        match self.bars {
            Some(_) => ROW
                .min(ROW * MOST_ROWS as f64 / 2.0 / self.rows as f64)
                .max(if self.rows <= MOST_ROWS { 18.0 } else { 0.0 }),
            None => ROW + 8.0,
        }
    }

    fn height(&self) -> f64 {
        let strip = if self.lane.has_strip { STRIP } else { 0.0 };
        self.lane.height.unwrap_or(self.row_height() * self.rows as f64 + strip)
    }
}

struct Painter<'a> {
    figure: &'a Figure,
    scene: Scene,
    axis: ChartAxis,
    used: Vec<Symbol>,
    any_crowded: bool,
    /// Drawn last, each on a patch of its bar, so that no arrow strikes through one.
    labels: Vec<(Point, String, Colour)>,
}

impl Figure {
    /// `custom` draws each lane that has a height of its own, given its top.
    pub fn draw(&self, mut custom: impl FnMut(&mut Scene, &ChartAxis, f64)) -> Scene {
        let lanes = || self.sections.iter().flat_map(|section| &section.lanes);
        let gutter = lanes().map(|lane| BODY.width(&lane.name)).fold(40.0, f64::max).min(200.0);
        let axis = ChartAxis {
            window: self.window,
            left: MARGIN + 10.0 + gutter + 12.0,
            right: WIDTH - MARGIN - 10.0,
        };
        let mut painter = Painter {
            figure: self,
            scene: Scene::new(WIDTH),
            axis,
            used: Vec::new(),
            any_crowded: false,
            labels: Vec::new(),
        };
        painter.scene.heading(&self.title, &self.captions);

        let top = painter.scene.height;
        let (mut y, mut placed, mut headings) = (top, Vec::new(), Vec::new());
        for section in self.sections.iter().filter(|section| !section.lanes.is_empty()) {
            headings.push((section, y));
            y += 21.0;
            let start = y;
            for packed in section.lanes.iter().map(|lane| Packed::new(lane, &axis)) {
                let height = packed.height();
                placed.push((packed, y));
                y += height + 2.0;
            }
            painter.scene.rect((axis.left, start - 1.0), (axis.right, y - 1.0), BAND);
            y += 2.0;
        }
        painter.time_axis(top + 20.0, y);
        for (packed, y) in &placed {
            painter.lane(packed, *y, gutter);
            if packed.lane.height.is_some() {
                custom(&mut painter.scene, &axis, *y);
            }
        }
        let middle = |key: Event| {
            let (packed, y) =
                placed.iter().find(|(packed, _)| packed.lane.anchors.contains(&key))?;
            Some((y + packed.row_height() / 2.0, packed.lane.has_strip))
        };
        for Arrow { from, to } in &self.arrows {
            if let Some(((y0, _), (y1, is_shared))) = middle(from.0).zip(middle(to.0)) {
                painter.arrow((from.1, to.1), (y0, y1), is_shared);
            }
        }
        for (packed, y) in &placed {
            painter.marks(packed, *y);
        }
        if let Some((time, colour)) = self.cut.filter(|&(time, _)| axis.shows(time, time)) {
            painter.scene.dashed(axis.x(time), top + 20.0, y, colour);
            painter.note(Symbol::Dashes(colour));
        }
        for (section, y) in headings {
            let title = HEADING.fit(&section.title, WIDTH / 2.0).unwrap_or_default();
            painter.scene.rect(
                (MARGIN, y + 2.0),
                (MARGIN + HEADING.width(&title) + 4.0, y + 19.0),
                WHITE,
            );
            painter.scene.text((MARGIN, y + 11.0), HPos::Left, &title, HEADING);
        }
        painter.finish()
    }
}

impl Painter<'_> {
    fn note(&mut self, symbol: Symbol) {
        if !self.used.contains(&symbol) {
            self.used.push(symbol);
        }
    }

    fn time_axis(&mut self, top: f64, bottom: f64) {
        let ChartAxis { window: (from, to), left, right } = self.axis;
        let (unit, ps) = time_unit(to.elapsed());
        let [low, high] = [from, to].map(|time| time.elapsed().as_ps() as f64 / ps);
        let x = |value: f64| {
            left + (right - left) * (value - low) / (high - low).max(f64::MIN_POSITIVE)
        };
        let ticks: Vec<_> =
            ticks(low, high, 12).into_iter().map(|(value, label)| (x(value), label)).collect();
        ticks.iter().for_each(|&(x, _)| self.scene.rect((x - 0.4, top), (x + 0.4, bottom), GRID));
        self.scene.x_axis((left, right), bottom, ticks, &format!("Time ({unit})"));
    }

    fn lane(&mut self, packed: &Packed<'_>, top: f64, gutter: f64) {
        let (lane, row) = (packed.lane, packed.row_height());
        if let Some(name) = BODY.fit(&lane.name, gutter).filter(|name| !name.is_empty()) {
            self.scene.text(
                (MARGIN + 10.0, top + row.max(ROW - 4.0) / 2.0),
                HPos::Left,
                &name,
                BODY,
            );
        }
        self.waits(
            lane,
            if lane.has_strip {
                top + packed.height() - STRIP / 2.0 - 1.0
            } else {
                top + row / 2.0
            },
        );
        match &packed.bars {
            Some(bars) => {
                bars.iter().for_each(|&(bar, index)| self.bar(bar, top + row * index as f64, row))
            }
            None => {
                let colours =
                    load::draw(&mut self.scene, self.axis, lane, top + 2.0, top + row - 2.0);
                colours.into_iter().for_each(|colour| self.note(Symbol::Bar(colour)));
                self.any_crowded = true;
            }
        }
    }

    fn waits(&mut self, lane: &Lane, y: f64) {
        let axis = self.axis;
        let mut symbols: Vec<Symbol> = Vec::new();
        for &(.., symbol) in &lane.waits {
            if !symbols.contains(&symbol) {
                symbols.push(symbol);
            }
        }
        symbols.sort_by_key(|symbol| matches!(symbol, Symbol::Rule(_)));
        for symbol in symbols {
            let spans = lane
                .waits
                .iter()
                .filter(|wait| wait.2 == symbol && wait.0 < wait.1 && axis.shows(wait.0, wait.1));
            let mut spans: Vec<_> =
                spans.map(|&(start, end, _)| (axis.x(start), axis.x(end))).collect();
            spans.sort_by(|a, b| a.0.total_cmp(&b.0));
            spans.dedup_by(|next, merged| {
                (next.0 <= merged.1 + 1.0).then(|| merged.1 = merged.1.max(next.1)).is_some()
            });
            let (half, colour) = match symbol {
                Symbol::Band(colour) => (if lane.has_strip { 2.5 } else { 3.5 }, colour),
                Symbol::Rule(colour) => (0.9, colour),
                _ => continue,
            };
            for (left, right) in spans.into_iter().filter(|(left, right)| right - left > 0.2) {
                self.scene.rect((left, y - half), (right, y + half), colour);
                self.note(symbol);
            }
        }
    }

    fn bar(&mut self, bar: &Bar, top: f64, row: f64) {
        let (left, right) = (self.axis.x(bar.start), self.axis.x(bar.end));
        // Neighbours are parted by a hairline, and the shortest bar still shows.
        let right = (right - if right - left > 2.5 { 0.75 } else { 0.0 }).max(left + 0.75);
        let inset = if row >= 18.0 { 2.0 } else { 0.3 };
        let (from, to) = ((left, top + inset), (right, top + row - inset));
        self.scene.rect(from, to, bar.colour);
        self.note(Symbol::Bar(bar.colour));
        if bar.outlined && right - left > 4.0 {
            self.scene.outline(from, to, 1.75, INK);
            self.note(Symbol::Outline);
        }
        let (font, room) = (style::on(bar.colour), right - left - 5.0);
        let text = match bar.label {
            Label::Text(position) if room > 8.0 => {
                font.fit(&self.figure.texts[position as usize], room)
            }
            Label::Duration => {
                Some(bar.end.since(bar.start).to_string()).filter(|text| font.width(text) <= room)
            }
            _ => None,
        };
        if let Some(text) = text.filter(|text| row >= 18.0 && !text.is_empty()) {
            self.labels.push((((left + right) / 2.0, top + row / 2.0), text, bar.colour));
        }
    }

    fn marks(&mut self, packed: &Packed<'_>, top: f64) {
        const MOST_MARKS: usize = 130;
        let mut marks: Vec<_> =
            packed.lane.marks.iter().filter(|mark| self.axis.shows(mark.time, mark.time)).collect();
        let is_alarm =
            |mark: &Mark| matches!(mark.symbol, Symbol::Cross | Symbol::Deadline(VERMILION));
        // A crowd of ordinary marks would only blot out the lane.
        if marks.iter().filter(|mark| !is_alarm(mark)).count() > MOST_MARKS {
            marks.retain(|mark| is_alarm(mark));
        }
        marks.sort_by_key(|mark| (is_alarm(mark), mark.time));
        let mut last: Option<(Point, Symbol)> = None;
        for &Mark { time, symbol, beside } in marks {
            let own = beside
                .and_then(|start| packed.bars.iter().flatten().find(|(bar, _)| bar.start == start));
            let row = own.filter(|_| packed.rows <= MOST_ROWS).map_or(0, |&(_, row)| row);
            let (x, y) = (self.axis.x(time), top + packed.row_height() * (row as f64 + 0.5));
            let spacing = if symbol == Symbol::Cross { 9.0 } else { 3.0 };
            if last.is_none_or(|(before, drawn)| {
                drawn != symbol || before.1 != y || x - before.0 >= spacing
            }) {
                self.scene.symbol(symbol, (x, y));
                self.note(symbol);
                last = Some(((x, y), symbol));
            }
        }
    }

    /// Down or up from a prerequisite's end, then across to the start of what waited.
    fn arrow(&mut self, (end, start): (Time, Time), (from, to): (f64, f64), is_shared: bool) {
        if !self.axis.shows(end, end) || !self.axis.shows(start, start) || from == to {
            return;
        }
        let (x0, x1, edge) =
            (self.axis.x(end), self.axis.x(start), (ROW / 2.0 - 2.0) * (to - from).signum());
        let points = if x1 - x0 > 9.0 && !is_shared {
            vec![(x0, from), (x0, to), (x1, to)]
        } else {
            vec![(x0, from), (x0, to - edge - 7.0 * edge.signum()), (x1, to - edge)]
        };
        self.scene.arrow(points, INK);
        self.note(Symbol::Arrow);
    }

    fn finish(mut self) -> Scene {
        for ((x, y), text, colour) in &self.labels {
            let half = style::on(*colour).width(text) / 2.0;
            self.scene.rect((x - half, y - 6.0), (x + half, y + 6.0), *colour);
            self.scene.text((*x, *y), HPos::Center, text, style::on(*colour));
        }
        let drawn = self.figure.legend.iter().filter(|(symbol, _)| self.used.contains(symbol));
        self.scene.legend(self.axis.left, &drawn.cloned().collect::<Vec<_>>());
        if self.any_crowded {
            let note = "In a crowded lane, height is the share of the time that it was busy.";
            self.scene.text((self.axis.left, self.scene.height), HPos::Left, note, QUIET);
            self.scene.height += 20.0;
        }
        self.scene
    }
}
