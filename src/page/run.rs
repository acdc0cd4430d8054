//! The runs that a page holds: whole, in part, or as a summary.

use cmdsim_sim::{Duration, Time};

use super::events::EventTable;
use super::path::PagePath;
use super::summary::{BINS, summarise};
use crate::analysis::timeline::Timeline;
use crate::chart::Limits;
use crate::input::count;
use crate::lanes::{LaneKind, Lanes, Subject, same_subject, window};
use crate::study::explain::Explanation;
use crate::trace::Trace;

/// In all runs together. With more, a page takes long to open, and is too large to send.
pub(super) const MOST_COMMANDS: usize = 250_000;
const MOST_BARS: usize = 2_500_000;

pub(super) struct RunSource<'a> {
    heading: Option<String>,
    /// The time of its own that is zero on the axis.
    origin: Duration,
    known: RunKnowledge<'a>,
}

enum RunKnowledge<'a> {
    Causes(&'a Explanation),
    /// Of one side of a comparison.
    Times(&'a [Timeline; 2], usize),
}

pub(super) struct PageRun {
    pub heading: Option<String>,
    pub origin: Duration,
    pub lanes: Lanes,
    pub events: EventTable,
    pub path: Option<PagePath>,
}

#[derive(Default)]
pub(super) struct Runs {
    pub all: Vec<PageRun>,
    /// The stretch that the page holds, and the one that it opens on.
    pub extent: (Time, Time),
    pub view: (Time, Time),
    /// In a summary, the time that is taken together.
    pub bin: Option<Duration>,
    pub notice: Option<String>,
}

impl<'a> RunSource<'a> {
    pub fn simulated(explanation: &'a Explanation, heading: Option<String>) -> Self {
        Self { heading, origin: Duration::ZERO, known: RunKnowledge::Causes(explanation) }
    }

    pub fn pair(before: &'a Explanation, after: &'a Explanation) -> [Self; 2] {
        [("Before", before), ("After", after)]
            .map(|(when, own)| Self::simulated(own, Some(own.trace().heading(when))))
    }

    pub fn compared(
        both: &'a [Timeline; 2],
        side: usize,
        explanation: Option<&'a Explanation>,
    ) -> Self {
        // Against a measurement of the device alone, time counts from the first start.
        let first = explanation
            .filter(|_| both[side].is_device_only)
            .and_then(|own| own.trace().device_window());
        Self {
            heading: Some(both[side].heading()),
            origin: first.map_or(Duration::ZERO, |(first, _)| first.elapsed()),
            known: explanation.map_or(RunKnowledge::Times(both, side), RunKnowledge::Causes),
        }
    }

    fn end(&self) -> Time {
        match self.known {
            RunKnowledge::Causes(explanation) => explanation.trace().horizon() - self.origin,
            RunKnowledge::Times(both, side) => both[side].makespan.into(),
        }
    }

    fn commands(&self) -> usize {
        match self.known {
            RunKnowledge::Causes(explanation) => explanation.trace().records.len(),
            RunKnowledge::Times(both, side) => both[side].runs().count(),
        }
    }

    fn lanes(&self, (from, to): (Time, Time)) -> Lanes {
        let window = (if from == Time::ZERO { from } else { from + self.origin }, to + self.origin);
        match self.known {
            RunKnowledge::Causes(explanation) => {
                let mut lanes = Lanes::of(explanation.trace(), window);
                lanes.add_path(explanation.trace(), &explanation.trace().critical_path());
                if lanes.has_several_gpus {
                    // Every rank's would push the GPUs out of sight.
                    lanes.lanes.sort_by_key(|lane| lane.kind == LaneKind::Annotations);
                }
                lanes
            }
            RunKnowledge::Times(both, side) => Lanes::compared(&both[side], both, window),
        }
    }

    fn run(&self, mut lanes: Lanes, bin: Option<Duration>) -> PageRun {
        if let Some(bin) = bin {
            summarise(&mut lanes, bin);
        }
        let (events, path) = match self.known {
            RunKnowledge::Causes(explanation) => {
                if bin.is_none() {
                    name_passes(explanation.trace(), &mut lanes);
                }
                let events = EventTable::simulated(explanation.trace(), &mut lanes);
                let path =
                    PagePath::new(explanation, &events, bin.is_none().then_some(lanes.window));
                (events, Some(path))
            }
            RunKnowledge::Times(both, side) => {
                (EventTable::measured(&both[side], &mut lanes), None)
            }
        };
        PageRun { heading: self.heading.clone(), origin: self.origin, lanes, events, path }
    }
}

/// A pass that is late has two bars, and each is to tell of the whole.
fn name_passes(trace: &Trace, lanes: &mut Lanes) {
    let (loops, mut all) = (trace.timed_loops(), std::mem::take(&mut lanes.lanes));
    for lane in all.iter_mut().filter(|lane| lane.kind == LaneKind::Loops) {
        for own in lane.bars.chunk_by_mut(same_subject) {
            let (Subject::Pass(position), release) = (own[0].subject, own[0].start) else {
                continue;
            };
            let named = loops.iter().filter(|timed| timed.name == lane.name);
            let mut passes = named.filter_map(|timed| timed.passes.get(position as usize));
            let Some(pass) = passes.find(|pass| pass.release == release) else { continue };
            let response = pass
                .response()
                .map_or("not done".to_owned(), |time| format!("a response of {time}"));
            let deadline = pass.deadline.map(|due| {
                format!(
                    ", {} its deadline of {}",
                    if pass.missed { "which misses" } else { "with" },
                    due.since(release)
                )
            });
            let tags = lanes.labelled(Some(&format!(
                "pass {}: {response}{}",
                pass.index,
                deadline.unwrap_or_default()
            )));
            own.iter_mut().for_each(|bar| bar.tags = tags);
        }
    }
    lanes.lanes = all;
}

fn fits(runs: &[Lanes]) -> bool {
    let bars = runs.iter().flat_map(|run| &run.lanes).map(|lane| lane.bars.len());
    runs.iter().map(|run| run.commands).sum::<usize>() <= MOST_COMMANDS
        && bars.sum::<usize>() <= MOST_BARS
}

impl Runs {
    pub fn new(sources: &[RunSource<'_>], (from, to): Limits) -> Self {
        let end = sources.iter().map(RunSource::end).max().unwrap_or_default();
        let view = window(from, to, end);
        let whole = (Time::ZERO, window(None, None, end).1.max(view.1));
        let commands: usize = sources.iter().map(RunSource::commands).sum();
        let lanes = |window| sources.iter().map(|source| source.lanes(window)).collect::<Vec<_>>();
        let (extent, lanes) =
            match (commands <= MOST_COMMANDS).then(|| lanes(whole)).filter(|all| fits(all)) {
                Some(all) => (whole, all),
                None => (view, lanes(view)),
            };
        let bin = (!fits(&lanes))
            .then(|| Duration::from_ps(extent.1.since(extent.0).as_ps().div_ceil(BINS)));
        let part = (extent != whole)
            .then(|| format!("This page holds only {} to {} of the run. ", extent.0, extent.1));
        let summary = bin.map(|bin| {
            format!("This page is a summary: it shows what mostly went on in each {bin}, and no single commands. ")
        });
        let notice = (part.is_some() || summary.is_some()).then(|| {
            format!(
                "{}{}A page holds up to {} and {} in full, and here are {}. --from and --to choose a stretch to hold in full.",
                part.unwrap_or_default(),
                summary.unwrap_or_default(),
                count(MOST_COMMANDS, "command"),
                count(MOST_BARS, "bar"),
                count(commands, "command"),
            )
        });
        let all = sources.iter().zip(lanes).map(|(source, lanes)| source.run(lanes, bin)).collect();
        Self { all, extent, view, bin, notice }
    }
}
