//! Charts of lanes over one time axis.

mod arrange;
mod colours;
mod crowded;
mod painter;
mod placed;
mod stems;
mod units;

use cmdsim_models::CommandId;
use cmdsim_sim::Time;
use foldhash::{HashMap, HashSet};

use super::scene::Scene;
use super::{ChartStyle, Drawing, Limits};
use crate::analysis::compare::Comparison;
use crate::analysis::headline::{headline, step_verdicts};
use crate::analysis::path::Part;
use crate::analysis::ranks::Straggler;
use crate::input::{Error, capitalised};
use crate::lanes::{Bar, LaneKind, Lanes, MetDependency, window};
use crate::trace::{Event, Trace};
use units::UnitPanel;

const MOST_ARROWS: usize = 40;
const MOST_MEETINGS: usize = 100;
/// With more commands in view than this, they go by their labels alone, which saves a text for each.
const MOST_TITLES: usize = 20_000;

pub(super) struct Figure {
    title: String,
    captions: Vec<String>,
    window: (Time, Time),
    runs: Vec<ChartedRun>,
    units: Option<UnitPanel>,
}

struct ChartedRun {
    /// One of two runs has all its lanes under one heading.
    heading: Option<String>,
    lanes: Lanes,
    titles: HashMap<Event, String>,
    /// Every dependency in view, and those that really held a command back; either only if they are few.
    arrows: [Option<Vec<MetDependency>>; 2],
    /// When the members of each exchange in view had all started, and who they are; only if they are few.
    meetings: Vec<(Time, Vec<Event>)>,
    /// The commands on the critical path.
    outlined: HashSet<Event>,
}

impl ChartedRun {
    fn new(heading: Option<String>, lanes: Lanes, title: impl Fn(CommandId) -> String) -> Self {
        let queues = lanes
            .lanes
            .iter()
            .filter(|lane| lane.kind == LaneKind::Queues && lanes.commands <= MOST_TITLES);
        let mut titles = HashMap::default();
        for id in queues.flat_map(|lane| &lane.bars).filter_map(|bar| bar.event()?.command()) {
            titles.entry(id.into()).or_insert_with(|| title(id));
        }
        Self {
            heading,
            lanes,
            titles,
            arrows: [None, None],
            meetings: Vec::new(),
            outlined: HashSet::default(),
        }
    }

    fn of(trace: &Trace, heading: Option<String>, lanes: Lanes) -> Self {
        let (from, to) = lanes.window;
        let arrows = [false, true].map(|only_binding| {
            let shown = trace.dependencies().filter(|own| {
                from <= own.from.1
                    && own.to.1 <= to
                    && (own.binds || own.is_listed && !only_binding)
            });
            Some(shown.take(MOST_ARROWS + 1).collect())
                .filter(|all: &Vec<_>| all.len() <= MOST_ARROWS && heading.is_none())
        });
        let meetings =
            trace.meetings.all.iter().filter(|own| own.members.len() > 1).filter_map(|own| {
                let met = trace.at(own.last?).started().filter(|met| (from..=to).contains(met))?;
                Some((met, own.members.iter().map(|&id| id.into()).collect()))
            });
        let meetings = Some(meetings.take(MOST_MEETINGS + 1).collect())
            .filter(|all: &Vec<_>| all.len() <= MOST_MEETINGS);
        Self {
            arrows,
            meetings: meetings.unwrap_or_default(),
            ..Self::new(heading, lanes, |id| trace.at(id).title())
        }
    }

    /// What a command's bar is called.
    fn title(&self, bar: &Bar) -> Option<&str> {
        let own = bar.event().and_then(|event| self.titles.get(&event));
        own.map(String::as_str).or(self.lanes.label(bar))
    }
}

/// What stands under a run's name.
pub(super) fn captions(trace: &Trace) -> Vec<String> {
    let deadlock = trace.deadlock().map(|own| capitalised(own.message()));
    std::iter::once(trace.facts()).chain(deadlock).collect()
}

impl Figure {
    pub fn of(trace: &Trace, (from, to): Limits) -> Self {
        let window = window(from, to, trace.horizon());
        let runs = vec![ChartedRun::of(trace, None, Lanes::of(trace, window))];
        Self {
            title: trace.name().to_owned(),
            captions: captions(trace),
            window,
            runs,
            units: None,
        }
    }

    pub fn with_units(trace: &Trace, limits: Limits) -> Self {
        let figure = Self::of(trace, limits);
        Self { units: Some(UnitPanel::new(trace, &figure.runs[0].lanes)), ..figure }
    }

    pub fn with_path(trace: &Trace, limits: Limits) -> Self {
        let (mut figure, path) = (Self::of(trace, limits), trace.critical_path());
        figure.captions.extend(trace.deadlock().is_none().then(|| {
            headline(trace, &path, &step_verdicts(trace, &path), Straggler::of(trace).as_ref())
        }));
        let run = &mut figure.runs[0];
        run.lanes.add_path(trace, &path);
        let running = path.iter().filter(|segment| segment.activity != Part::Latency);
        run.outlined = running.filter_map(|segment| segment.command.map(Event::from)).collect();
        figure
    }

    pub fn before_and_after(before: &Trace, after: &Trace, (from, to): Limits) -> Self {
        let window = window(from, to, before.horizon().max(after.horizon()));
        let runs = [("Before", before), ("After", after)].map(|(when, trace)| {
            ChartedRun::of(trace, Some(trace.heading(when)), Lanes::of(trace, window))
        });
        let captions = vec![format!("What if: {}", after.program.what_ifs.join(" "))];
        Self { title: before.name().to_owned(), captions, window, runs: runs.into(), units: None }
    }

    pub fn comparison(comparison: &Comparison, (from, to): Limits) -> Self {
        let both @ [ours, theirs] = &comparison.timelines;
        let window = window(from, to, ours.makespan.max(theirs.makespan).into());
        let runs = both.each_ref().map(|timeline| {
            ChartedRun::new(
                Some(timeline.heading()),
                Lanes::compared(timeline, both, window),
                |id| {
                    let item = &timeline.items[id.index()];
                    item.label.as_deref().unwrap_or(&item.name).to_owned()
                },
            )
        });
        Self {
            title: comparison.title(),
            captions: vec![comparison.headline()],
            window,
            runs: runs.into(),
            units: None,
        }
    }
}

impl Drawing for Figure {
    fn usual_width(&self) -> f64 {
        1100.0
    }

    fn draw(&self, scene: &mut Scene, style: &ChartStyle) -> Result<(), Error> {
        scene.ignore([("--log-x", style.log_x.is_some()), ("--log-y", style.log_y.is_some())]);
        let sections = self.arrange(scene, &style.lanes)?;
        let has_row_for_each =
            sections.iter().flat_map(|section| &section.lanes).any(|lane| lane.is_command);
        let colours = colours::Colours::new(self, style.color_by, has_row_for_each);
        scene.warnings.extend(colours.warning());
        painter::paint(self, &sections, colours, scene);
        Ok(())
    }
}
