//! The critical path as trees, and which of its segments each node stands for.

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use serde::Serialize;

use super::events::{EventIndex, EventTable};
use crate::analysis::path::{Part, is_unexplained};
use crate::report::percent;
use crate::study::explain::Explanation;

const MOST_LABELS: usize = 12;

#[derive(Serialize)]
pub(super) struct PagePath {
    /// By part and label, then by range. Each node stands before its children.
    nodes: Vec<PathNode>,
    /// The position of the first node of the second tree.
    first_range: usize,
    /// When the first segment starts, in picoseconds. Each of the others starts as the one before ends.
    start: u64,
    segments: Vec<PathSegment>,
}

#[derive(Serialize)]
struct PathNode {
    name: String,
    depth: usize,
    time: String,
    share: String,
    /// What halving it gains.
    gain: Option<String>,
}

/// Its length, its command, the thread that is busy in it, and its deepest node in each tree.
#[derive(Serialize)]
struct PathSegment(u64, Option<EventIndex>, Option<u32>, [Option<usize>; 2]);

impl PagePath {
    /// With the segments in `window`.
    pub fn new(
        explanation: &Explanation,
        events: &EventTable,
        window: Option<(Time, Time)>,
    ) -> Self {
        let trace = explanation.trace();
        let share = |time: Duration| percent(time.fraction_of(trace.makespan()));
        let node = |name: &str, depth, time: Duration| PathNode {
            name: name.to_owned(),
            depth,
            time: time.to_string(),
            share: share(time),
            gain: None,
        };
        let (mut nodes, mut by_part, mut by_step) =
            (Vec::new(), HashMap::default(), HashMap::default());
        for total in &explanation.parts.0 {
            by_part.insert((total.part, None), nodes.len());
            let meanwhile = match total.part {
                Part::UnitWait => ", while other kernels run",
                Part::EngineWait => ", while other commands run",
                _ => "",
            };
            nodes.push(node(&format!("{}{meanwhile}", total.part), 0, total.duration_ns.0));
            for own in total.labels.iter().take(MOST_LABELS) {
                by_part.insert((total.part, Some(own.label.as_str())), nodes.len());
                nodes.push(node(&own.label, 1, own.duration_ns.0));
            }
        }
        let first_range = nodes.len();
        for own in &explanation.tree.0 {
            by_step.extend(own.steps.iter().map(|&step| (step, nodes.len())));
            let gain = own.gain_ns.zip(own.flags.as_ref());
            let gain = gain.map(|(gain, flags)| {
                format!("Halving it gains {} ({}): {flags}", gain.0, share(gain.0))
            });
            nodes.push(PathNode { gain, ..node(own.short_name(), own.depth, own.duration_ns.0) });
        }
        let mut path = trace.critical_path();
        path.retain(|segment| {
            window.is_some_and(|(from, to)| segment.start <= to && segment.end >= from)
        });
        let segments = path.iter().map(|segment| {
            let is_host = matches!(segment.activity, Part::HostWork | Part::CallOverhead);
            let thread = segment.step.filter(|_| is_host).map(|step| trace.program[step].thread.0);
            let part = by_part
                .get(&(segment.part, Some(segment.label)))
                .or(by_part.get(&(segment.part, None)));
            let range = segment
                .step
                .filter(|_| !is_unexplained(trace, segment))
                .and_then(|step| by_step.get(&step));
            let command = segment
                .command
                .filter(|_| !matches!(segment.activity, Part::Latency | Part::CallOverhead));
            let command = command.and_then(|id| events.index(id.into()));
            PathSegment(
                segment.duration().as_ps(),
                command,
                thread,
                [part.copied(), range.copied()],
            )
        });
        let start = path.first().map_or(0, |first| first.start.elapsed().as_ps());
        Self { nodes, first_range, start, segments: segments.collect() }
    }
}
