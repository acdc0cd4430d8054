//! The verdict on a run, in plain words: how far it can be trusted, and the main cause of its length.

mod cause;
mod responses;
mod sharing;

use cmdsim_sim::Duration;
use indexmap::IndexMap;
use serde::Serialize;

use super::breakdown::Breakdown;
use super::path::{Part, Segment, explained_share, is_unexplained};
use super::profile::{Grouping, launching_steps};
use super::ranks::Straggler;
use crate::input::shorten;
use crate::program::command::Replay;
use crate::program::range::LATE_START;
use crate::report::{Ns, percent};
use crate::trace::Trace;
use cause::{GpusWorking, Path};

/// Below this share explained, that is the first thing to say.
const TRUSTED: f64 = 0.8;
/// Below this one, any cause or advice would be a guess.
pub(crate) const USABLE: f64 = 0.5;
// The shares of the run from which these get a sentence.
const NOTABLE_EXPOSURE: f64 = 0.05;
const NOTABLE_BACKLOG: f64 = 0.1;
const NOTABLE_LEAD_IN: f64 = 0.02;
/// The slowest step is named if it takes this many times as long as the typical one.
const OUTLIER: f64 = 1.5;

/// One profiler step's part of the critical path.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct StepVerdict {
    pub name: String,
    pub duration_ns: Ns,
    pub idle_ns: Ns,
    /// Such as `Compute-bound`.
    pub verdict: String,
    pub typical: bool,
    #[serde(skip)]
    headline: String,
}

/// A row for each step, if there are several. The typical one is the median by length.
pub(crate) fn step_verdicts(trace: &Trace, path: &[Segment<'_>]) -> Vec<StepVerdict> {
    let mut steps = IndexMap::<&str, Vec<Segment<'_>>>::new();
    for segment in path.iter().filter(|segment| segment.activity != Part::LeadIn) {
        if let Some(name) = segment.step.and_then(|step| Grouping::Step.of(&trace.program, step)) {
            steps.entry(name).or_default().push(*segment);
        }
    }
    let launching = launching_steps(&trace.program);
    steps.retain(|name, _| launching.contains(name));
    if steps.len() < 2 {
        return Vec::new();
    }
    let busy = GpusWorking::of(trace);
    let rows = steps.iter().map(|(&name, segments)| {
        let path = Path::new(trace, &busy, segments, "step");
        let headline = path.main_cause();
        let verdict = headline.split(':').next().unwrap_or_default().to_owned();
        StepVerdict {
            name: name.to_owned(),
            duration_ns: Ns(path.length),
            idle_ns: Ns(path.idle()),
            verdict,
            typical: false,
            headline,
        }
    });
    let mut rows: Vec<_> = rows.collect();
    let mut by_length: Vec<_> = rows.iter_mut().collect();
    by_length.sort_by_key(|row| row.duration_ns);
    by_length[(steps.len() - 1) / 2].typical = true;
    rows
}

pub(crate) fn headline(
    trace: &Trace,
    path: &[Segment<'_>],
    steps: &[StepVerdict],
    straggler: Option<&Straggler>,
) -> String {
    let (explained, mut sentences) = (explained_share(trace, path), Vec::new());
    if !trace.reached_its_end() && trace.deadlock().is_none() {
        sentences.push("This covers only the run up to the time limit.".to_owned());
    }
    if explained < TRUSTED {
        sentences.push(doubt(trace, path, explained));
    }
    sentences.extend(trace.program.caveats.iter().cloned());
    let busy = GpusWorking::of(trace);
    let (lead_in, rest): (Vec<_>, Vec<_>) =
        path.iter().copied().partition(|segment| segment.activity == Part::LeadIn);
    let whole = Path::new(trace, &busy, &rest, "run");
    if explained >= USABLE {
        sentences.push(of_typical_step(steps, &whole).unwrap_or_else(|| whole.main_cause()));
    }
    sentences.extend(straggler.map(|own| own.sentence(trace.makespan())));
    sentences.extend(responses::sentences(trace));
    sentences.extend(
        trace
            .communication()
            .filter(|own| own.exposed_ns.0.fraction_of(whole.length) >= NOTABLE_EXPOSURE)
            .map(|own| {
                format!(
                    "{}, {} of {} of communication is exposed, with no other kernel beside it.",
                    if trace.gpus() > 1 { "On the mean GPU" } else { "In the whole run" },
                    own.exposed_ns.0,
                    own.busy_ns.0
                )
            }),
    );
    let is_replay = trace.program.is_replay();
    let is_earlier = |id| {
        is_replay
            && matches!(
                trace.at(id).attributes().replay(),
                Replay { call_time: None, latency: None, .. }
            )
    };
    let backlog: Duration = rest
        .iter()
        .filter(|segment| segment.command.is_some_and(is_earlier))
        .map(Segment::duration)
        .sum();
    if backlog.fraction_of(whole.length) >= NOTABLE_BACKLOG {
        sentences.push(format!(
            "Commands that were launched before the recording take {backlog} of the run."
        ));
    }
    let lead_in: Duration = lead_in.iter().map(Segment::duration).sum();
    if lead_in.fraction_of(trace.makespan()) >= NOTABLE_LEAD_IN {
        sentences.push(format!("This leaves out a lead-in of {lead_in}, in which the GPU was at work from before the recording."));
    }
    if is_replay && explained >= TRUSTED {
        sentences.push(format!("The trace explains {} of the run.", percent(explained)));
    }
    sentences.join(" ")
}

fn doubt(trace: &Trace, path: &[Segment<'_>], explained: f64) -> String {
    let unexplained = path.iter().filter(|segment| is_unexplained(trace, segment));
    let largest = Breakdown::new(
        unexplained.map(|segment| (Part::Latency, segment.label, segment.duration())),
    );
    let mut label = largest.0.first().map_or("", |total| &total.labels[0].label);
    let advice = match trace.program.caveats[..] {
        _ if label == LATE_START => {
            label = "spent waiting for a rank whose trace begins later";
            " Profilers do not start together, so record several steps and pick a later one with --range."
        }
        [] => {
            " Something that it does not show held things up, such as a graph's kernels, another GPU or another process. \
               Record again with those in view, and from before the work is launched."
        }
        _ => "",
    };
    format!(
        "{} unexplained: the trace explains only {} of the run. Most of the other {} is {}.{advice}",
        if explained < USABLE { "Mostly" } else { "Partly" },
        percent(explained),
        percent(1.0 - explained),
        shorten(label, 60)
    )
}

fn of_typical_step(steps: &[StepVerdict], whole: &Path<'_>) -> Option<String> {
    let (typical, slowest) = (
        steps.iter().find(|step| step.typical)?,
        steps.iter().max_by_key(|step| step.duration_ns)?,
    );
    // Rare long steps, or work outside all steps, may be most of the run.
    if typical.duration_ns.0.times(2 * steps.len() as u64) < whole.length {
        return Some(format!(
            "{} That is the whole run; the typical step of {} takes only {} ({}).",
            whole.main_cause(),
            steps.len(),
            typical.duration_ns.0,
            typical.verdict
        ));
    }
    let mut text = format!(
        "{} That is the typical step of {}, {}, at {}.",
        typical.headline,
        steps.len(),
        shorten(&typical.name, 40),
        typical.duration_ns.0
    );
    if slowest.duration_ns.0.fraction_of(typical.duration_ns.0) > OUTLIER {
        text += &format!(
            " The slowest, {}, takes {} ({}).",
            shorten(&slowest.name, 40),
            slowest.duration_ns.0,
            slowest.verdict
        );
    }
    Some(text)
}
