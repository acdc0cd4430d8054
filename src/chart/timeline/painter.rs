//! Painting a timeline's lanes.

use std::collections::BTreeMap;

use cmdsim_sim::Time;
use indexmap::IndexSet;
use plotters::style::text_anchor::HPos;

use super::Figure;
use super::arrange::Section;
use super::colours::{Colours, LegendEntry};
use super::placed::{LaneBody, PlacedLane, TEXT_ROW, TimelineLayout};
use crate::chart::font::{BODY, Font, HEADING, QUIET};
use crate::chart::frame::{ticks_across, time_unit};
use crate::chart::palette::{BAND, Colour, GRID, INK, WHITE, symbol_of};
use crate::chart::scene::{Point, Scene};
use crate::chart::symbol::Symbol;
use crate::lanes::{Bar, BarForm, BarRole, LaneKind, MetDependency};
use crate::trace::{Event, Outcome};

/// A row that has been stretched keeps its bars to this thickness.
const THICKEST: f64 = 34.0;

pub(super) struct Painter<'a> {
    pub figure: &'a Figure,
    pub layout: &'a TimelineLayout<'a>,
    pub scene: &'a mut Scene,
    pub colours: Colours,
    notes: IndexSet<String>,
    /// Drawn last, each on a patch of its bar, so that no arrow or stripe strikes through one.
    labels: Vec<(Point, String, Font, Colour)>,
}

pub(super) fn paint(
    figure: &Figure,
    sections: &[Section<'_>],
    colours: Colours,
    scene: &mut Scene,
) {
    scene.heading(&figure.title, &figure.captions);
    let layout = &TimelineLayout::new(figure, sections, scene);
    let mut painter =
        Painter { figure, layout, scene, colours, notes: IndexSet::new(), labels: Vec::new() };
    painter.background();
    layout.lanes.iter().for_each(|placed| painter.lane(placed));
    painter.meetings();
    painter.arrows();
    layout.lanes.iter().for_each(|placed| painter.marks(placed));
    painter.cuts();
    painter.finish();
}

impl Painter<'_> {
    /// Adds a sentence under the legend.
    pub fn note(&mut self, note: &str) {
        self.notes.insert(note.to_owned());
    }

    /// Adds text in the middle of something of this colour.
    pub fn label(&mut self, at: Point, text: String, colour: Colour) {
        self.labels.push((at, text, Font::on(colour), colour));
    }

    fn background(&mut self) {
        let TimelineLayout { axis, bottom, ref sections, .. } = *self.layout;
        // Far into a run, whole times would be too long to stand side by side.
        let (from, to) = axis.window;
        let base = if from.elapsed() > to.since(from).times(2_000) { from } else { Time::ZERO };
        let (unit, ps) = time_unit(to.since(base));
        let [low, high] = [from, to].map(|time| time.since(base).as_ps() as f64 / ps);
        let after = if base == Time::ZERO {
            String::new()
        } else {
            format!(" after {}", base.elapsed().exact())
        };
        let x = |value: f64| {
            axis.left + axis.length() * (value - low) / (high - low).max(f64::MIN_POSITIVE)
        };
        let ticks: Vec<_> = ticks_across(low, high, axis.length())
            .into_iter()
            .map(|(value, label)| (x(value), label))
            .collect();
        for &(_, top, bottom) in sections {
            self.scene.rect((axis.left, top - 1.0), (axis.right, bottom - 0.5), BAND);
        }
        let top = sections.first().map_or(bottom, |section| section.1 - 1.0);
        ticks.iter().for_each(|&(x, _)| self.scene.rect((x - 0.4, top), (x + 0.4, bottom), GRID));
        self.scene.x_axis(
            (axis.left, axis.right),
            bottom,
            &ticks,
            &format!("Time{after} ({unit})"),
        );
    }

    fn lane(&mut self, placed: &PlacedLane<'_>) {
        let (axis, (left, room)) = (self.layout.axis, self.layout.names);
        let first_row = if let LaneBody::Stems(_) = placed.body {
            TEXT_ROW
        } else {
            placed.row_height().max(TEXT_ROW)
        };
        self.scene.fitted(
            (left, placed.top + first_row / 2.0),
            HPos::Left,
            &placed.lane.name,
            BODY,
            room,
        );
        match &placed.body {
            LaneBody::Rows(_) => {
                self.waits(placed);
                let bars = placed.lane.bars.iter().enumerate();
                for (position, bar) in
                    bars.filter(|(_, bar)| bar.is_solid() && axis.shows(bar.start, bar.end))
                {
                    self.bar(placed, bar, placed.middle(position));
                }
            }
            LaneBody::Load => {
                self.waits(placed);
                self.load(placed);
            }
            LaneBody::Stems(stems) => self.stems(placed, stems),
            LaneBody::Units => self.units(placed),
        }
    }

    fn waits(&mut self, placed: &PlacedLane<'_>) {
        let (axis, run) = (self.layout.axis, &self.figure.runs[placed.lane.run]);
        let is_alone = placed.lane.kind == LaneKind::Host && !placed.lane.is_folded();
        let join = |next: &mut Point, kept: &mut Point| {
            (kept.0 <= next.0 && next.0 <= kept.1 + 1.0)
                .then(|| kept.1 = kept.1.max(next.1))
                .is_some()
        };
        // Rules come after bands, which would cover them.
        let mut rows = BTreeMap::<(bool, BarRole, u64), Vec<Point>>::new();
        for (position, bar) in placed.lane.bars.iter().enumerate() {
            if bar.role.form() != BarForm::Wait || !axis.shows(bar.start, bar.end) {
                continue;
            }
            let y = if placed.strip > 0.0 {
                placed.top + placed.height + placed.strip / 2.0 - 0.5
            } else {
                placed.middle(position)
            };
            let mut span = (axis.x(bar.start), axis.x(bar.end));
            let is_rule = matches!(symbol_of(bar.role), Symbol::Rule(_));
            let spans = rows.entry((is_rule, bar.role, y.to_bits())).or_default();
            if !spans.last_mut().is_some_and(|last| join(&mut span, last)) {
                spans.push(span);
            }
            if let Some(label) = run.lanes.label(bar).filter(|_| is_alone && span.1 - span.0 > 70.0)
            {
                let text = QUIET.fit(label, span.1 - span.0 - 30.0);
                self.labels
                    .extend(text.map(|text| (((span.0 + span.1) / 2.0, y), text, QUIET, BAND)));
            }
        }
        for ((is_rule, role, y), mut spans) in rows {
            spans.sort_by(|a, b| a.0.total_cmp(&b.0));
            spans.dedup_by(join);
            let band = if placed.strip > 0.0 { placed.strip / 2.0 - 1.0 } else { 3.0 };
            let (y, half) = (f64::from_bits(y), if is_rule { 0.8 } else { band });
            for (left, right) in spans.into_iter().filter(|(left, right)| right - left > 0.2) {
                let fill = self.colours.take(LegendEntry::Role(role)).fill();
                self.scene.fill((left, y - half), (right, y + half), fill);
            }
        }
    }

    pub fn bar(&mut self, placed: &PlacedLane<'_>, bar: &Bar, middle: f64) {
        let (axis, lane, row) = (self.layout.axis, placed.lane, placed.row_height());
        let run = &self.figure.runs[lane.run];
        let half = if row >= TEXT_ROW {
            (row / 2.0 - 2.0).clamp(6.5, THICKEST / 2.0)
        } else {
            row / 2.0 - 0.25
        };
        let mut fill = self.colours.take(self.colours.entry(lane.run, bar)).fill();
        let loss = self
            .figure
            .units
            .as_ref()
            .filter(|_| lane.is_command)
            .and_then(|panel| panel.loss(bar));
        // A bar without a name shows its length.
        let name = match lane.kind {
            _ if lane.is_command => None,
            LaneKind::Loops => Some(""),
            LaneKind::Host if bar.role == BarRole::Call => Some(""),
            LaneKind::Host => run.lanes.label(bar),
            _ => run.title(bar),
        };
        let lost = loss.map(|(due, text)| (due, bar.end, Some(text)));
        for (start, end, name) in
            std::iter::once((bar.start, loss.map_or(bar.end, |own| own.0), name)).chain(lost)
        {
            let (left, right) = (axis.x(start), axis.x(end));
            // Neighbours are parted by a hairline, and the shortest bar still shows.
            let least = if bar.role.is_alarm() { 3.5 } else { 0.75 };
            let right = (right - if right - left > 2.5 { 0.75 } else { 0.0 }).max(left + least);
            let (from, to) = ((left, middle - half), (right, middle + half));
            self.scene.fill(from, to, fill);
            let is_command = matches!(lane.kind, LaneKind::Queues | LaneKind::Engines);
            if is_command
                && bar.role != BarRole::PeerWait
                && right - left > 4.0
                && bar.event().is_some_and(|event| run.outlined.contains(&event))
            {
                self.colours.take(LegendEntry::Critical);
                self.scene.outline(from, to, self.scene.wide_or(1.75, 1.25), INK);
            }
            let (font, room) = (Font::on(fill.0), right - left - 4.0);
            let text = match name {
                _ if row < TEXT_ROW || room < 6.0 => None,
                Some(name) => font.fit(name, room),
                None => {
                    Some(end.since(start).to_string()).filter(|length| font.width(length) <= room)
                }
            };
            text.into_iter()
                .for_each(|text| self.label(((left + right) / 2.0, middle), text, fill.0));
            fill = fill.paler(0.6);
        }
    }

    fn marks(&mut self, placed: &PlacedLane<'_>) {
        let axis = self.layout.axis;
        let is_shown = |(_, bar): &(usize, &Bar)| {
            bar.role.form() == BarForm::Mark && axis.shows(bar.end, bar.end)
        };
        let marks = placed.lane.bars.iter().enumerate().filter(is_shown);
        // A crowd of ordinary marks would only blot out the lane.
        let is_crowd = marks.clone().count() as f64 > axis.length() / 7.0
            || matches!(placed.body, LaneBody::Stems(_));
        let mut marks: Vec<_> =
            marks.filter(|(_, bar)| !is_crowd || bar.role == BarRole::Failure).collect();
        marks.sort_by_key(|(_, bar)| (bar.role, bar.end));
        let mut last: Option<(Point, BarRole)> = None;
        for (position, bar) in marks {
            let at = (axis.x(bar.end), placed.middle(position));
            let spacing = if bar.role == BarRole::Failure { 9.0 } else { 3.0 };
            if last.is_none_or(|(before, role)| {
                role != bar.role || before.1 != at.1 || at.0 - before.0 >= spacing
            }) {
                self.scene.symbol(self.colours.take(LegendEntry::Role(bar.role)), at);
                last = Some((at, bar.role));
            }
        }
    }

    /// A line through the members of each exchange, where it begins.
    fn meetings(&mut self) {
        let (axis, lanes) = (self.layout.axis, &self.layout.lanes);
        for (position, run) in self.figure.runs.iter().enumerate() {
            if run.meetings.is_empty() || run.meetings.len() as f64 > axis.length() / 8.0 {
                continue;
            }
            let queues = lanes
                .iter()
                .filter(|own| own.lane.run == position && own.lane.kind == LaneKind::Queues);
            let middles = queues.flat_map(|placed| {
                placed
                    .lane
                    .bars
                    .iter()
                    .enumerate()
                    .filter_map(|(bar, own)| Some((own.event()?, placed.middle(bar))))
            });
            let middles: foldhash::HashMap<_, _> = middles.collect();
            for (met, members) in &run.meetings {
                let (x, mut ys) = (
                    axis.x(*met),
                    members.iter().filter_map(|own| middles.get(own).copied()).collect::<Vec<_>>(),
                );
                ys.sort_by(f64::total_cmp);
                ys.dedup();
                if let [top, .., bottom] = ys[..] {
                    let colour = self.colours.take(LegendEntry::Meeting).fill().0;
                    self.scene.rect((x - 0.4, top), (x + 0.4, bottom), colour);
                    ys.iter().for_each(|&y| {
                        self.scene.rect((x - 1.6, y - 1.6), (x + 1.6, y + 1.6), colour)
                    });
                }
            }
        }
    }

    /// Down or up from a prerequisite's end, then across to the start of what waited.
    fn arrows(&mut self) {
        let (axis, lanes) = (self.layout.axis, &self.layout.lanes);
        let [all, binding] = &self.figure.runs[0].arrows;
        // Along a shared lane, a long arrow would run over the bars of other commands.
        let all = all.as_ref().filter(|_| lanes.iter().any(|placed| placed.lane.is_command));
        let most = (axis.length() / 20.0) as usize;
        let has_room = |arrows: &[MetDependency]| {
            let mut xs: Vec<_> = arrows.iter().map(|own| axis.x(own.from.1)).collect();
            xs.sort_by(f64::total_cmp);
            xs.dedup();
            arrows.len() <= most
                && xs.windows(2).filter(|pair| pair[1] - pair[0] < 6.0).count()
                    <= 3.max(xs.len() / 2)
        };
        let arrows =
            all.into_iter().chain(binding).find(|own| has_room(own) && self.figure.units.is_none());
        let find = |event: Event| {
            let mut own = lanes
                .iter()
                .filter(|placed| matches!(placed.lane.kind, LaneKind::Queues | LaneKind::Events));
            own.find_map(|placed| {
                let position =
                    placed.lane.bars.iter().position(|bar| bar.event() == Some(event))?;
                Some((placed.middle(position), placed))
            })
        };
        for &MetDependency { from, to, .. } in arrows.into_iter().flatten() {
            let Some(((y0, source), (y1, target))) =
                find(from.0).zip(find(to.0)).filter(|(a, b)| a.0 != b.0)
            else {
                continue;
            };
            let (x0, x1, side) = (axis.x(from.1), axis.x(to.1), (y1 - y0).signum());
            if std::ptr::eq(source, target) && x1 - x0 > 9.0 {
                continue;
            }
            let edge = y1 - side * (target.row_height().min(THICKEST) / 2.0 - 2.0).max(0.0);
            self.scene.arrow(match x1 - x0 > 9.0 && target.lane.is_command {
                true => vec![(x0, y0), (x0, y1), (x1, y1)],
                false => vec![(x0, y0), (x0, edge - 7.0 * side), (x1, edge)],
            });
            self.colours.take(LegendEntry::Dependency);
        }
    }

    /// A dashed line through the lanes of each run that was cut off.
    fn cuts(&mut self) {
        let axis = self.layout.axis;
        for own in self.layout.lanes.chunk_by(|a, b| a.lane.run == b.lane.run) {
            let (first, last) = (&own[0], &own[own.len() - 1]);
            let cut = self.figure.runs[first.lane.run].lanes.cut;
            if let Some((time, outcome)) = cut.filter(|&(time, _)| axis.shows(time, time)) {
                let entry = if outcome == Outcome::Deadlock {
                    LegendEntry::Deadlock
                } else {
                    LegendEntry::TimeLimit
                };
                let (x, colour) = (axis.x(time), self.colours.take(entry).fill().0);
                self.scene.dashed((x, first.top), (x, last.top + last.height + last.strip), colour);
            }
        }
    }

    fn finish(self) {
        let (scene, margin) = (self.scene, self.layout.names.0);
        for ((x, y), text, font, colour) in self.labels.iter().filter(|label| !label.1.is_empty()) {
            let half = font.width(text) / 2.0 + 1.0;
            scene.rect((x - half, y - 5.8), (x + half, y + 5.8), *colour);
            scene.text((*x, *y), HPos::Center, text, *font);
        }
        for &(title, top, _) in &self.layout.sections {
            let title = HEADING.fit(title, scene.width - 2.0 * margin).unwrap_or_default();
            let y = top - scene.wide_or(10.0, 8.0);
            scene.rect(
                (scene.margin, y - 7.0),
                (scene.margin + HEADING.width(&title) + 3.0, y + 6.5),
                WHITE,
            );
            scene.text((scene.margin, y), HPos::Left, &title, HEADING);
        }
        scene.legend(self.layout.axis.left, &self.colours.legend(), &Vec::from_iter(self.notes));
    }
}
