//! Rewriting launches as graphs, as stream capture does.

use std::sync::Arc;

use cmdsim_sim::Duration;

use super::command::{GraphRole, Replay};
use super::launches::NOTHING;
use super::range::{LONG_WORK, RangeKind};
use super::step::{ReplayValue, SyncCall};
use super::value::DurationValue;
use super::{Program, Step, StepId};

/// Launches that become one graph.
#[derive(Debug)]
pub(crate) struct Capture {
    pub commands: Vec<StepId>,
    /// If it begins with a whole loop: how many other loops are around it.
    depth: Option<usize>,
    /// The host's way to its launches, which the graph spares it.
    work: Vec<StepId>,
}

/// In a scenario, host work of this length ends a graph.
const LONG_WRITTEN_WORK: Duration = Duration::from_us(100);

impl Program {
    /// Whether a graph can hold a step.
    pub fn can_capture(&self, id: StepId) -> bool {
        let is_pageable = self.is_recorded_pageable(id);
        matches!(self.steps[id.index()], Step::Command(_)) && !self.is_sync(id) && !is_pageable
    }

    /// Each run of matching launches in one thread, with only the host's short work between them.
    pub fn captures(&self, matches: &[bool]) -> Vec<Capture> {
        let mut finder = Finder {
            program: self,
            matches,
            captures: Vec::new(),
            is_open: false,
            work: Vec::new(),
            is_replay: self.is_replay(),
        };
        self.threads
            .iter()
            .for_each(|thread| finder.block(thread.steps.start, thread.steps.end, 0));
        finder.captures
    }

    /// Each capture is launched by one call, and its commands follow each other as in a graph.
    pub fn capture(&mut self, matches: &[bool]) {
        for Capture { commands, depth, work } in self.captures(matches) {
            work.into_iter().for_each(|id| self.steps[id.index()] = NOTHING);
            let mut role = GraphRole::First;
            for id in commands {
                if role == GraphRole::First && depth.is_some() {
                    self.command_mut(id).0.varying.get_or_insert_default().graph_depth = depth;
                }
                self.join_graph(id, std::mem::replace(&mut role, GraphRole::Inner));
            }
        }
    }

    /// The device's figures for a graph replace those of its own launch.
    fn join_graph(&mut self, id: StepId, role: GraphRole) {
        if let Some(attributes) = self.varying_attributes_mut(id) {
            attributes.graph = Some(role);
            attributes.replay = (attributes.replay.take()).map(|own| {
                Box::new(ReplayValue { call_time: None, latency: None, gap: None, ..*own })
            });
        }
        self.change_attributes(id, |attributes| {
            // A gap that was recorded in a graph is a graph's, and a marker's stands for what held the stream. That
            // of a kernel which ran beside others holds its wait for room, as any long delay holds some wait.
            let keeps_gap = attributes.graph == Some(GraphRole::Inner)
                || attributes.kind.is_marker()
                || attributes.replay().kernel.is_some_and(|kernel| !kernel.ran_alone);
            let is_long = |delay: &Duration| *delay > Replay::LONGEST_USUAL_DELAY;
            attributes.graph = Some(role);
            attributes.replay = attributes.replay.take().map(|own| {
                Arc::new(Replay {
                    call_time: None,
                    latency: own.latency.filter(is_long),
                    gap: own.gap.filter(|gap| keeps_gap || is_long(gap)),
                    ..*own
                })
            });
        });
    }

    /// Whether a step's host work is part of an operator that launches something.
    fn is_launch_overhead(&self, id: StepId) -> bool {
        self.ranges_around(id).any(|range| range.launches && range.kind >= RangeKind::Operator)
    }
}

struct Finder<'p> {
    program: &'p Program,
    matches: &'p [bool],
    captures: Vec<Capture>,
    /// Whether the next launch may join the last capture.
    is_open: bool,
    /// Since the last launch.
    work: Vec<StepId>,
    is_replay: bool,
}

impl Finder<'_> {
    fn block(&mut self, mut next: u32, end: u32, depth: usize) {
        let program = self.program;
        while let Some(id) = Some(StepId(next)).filter(|_| next < end) {
            next += 1;
            match &program.steps[id.index()] {
                Step::Work(_) if !program.is_unrecorded(id) => self.work.push(id),
                Step::Sync(sync) if matches!(sync.call, SyncCall::Flush) => {}
                Step::Command(_) if self.fits(id) => self.add(id, None),
                Step::Repeat(repeat) => {
                    self.repeat(id, repeat.end, depth);
                    next = repeat.end.0;
                }
                Step::Callback(callback) => {
                    self.close();
                    self.block(next, callback.end.0, depth);
                    next = callback.end.0;
                }
                _ => self.close(),
            }
        }
        self.close();
    }

    /// Whether these steps do more than get to the next launch. A trace has an interpreter and a profiler between
    /// its launches, but the author of a scenario means work that is long, drawn or labelled.
    fn is_real_work(&self, steps: &[StepId]) -> bool {
        let (program, mut total) = (self.program, Duration::ZERO);
        let limit = if self.is_replay { LONG_WORK } else { LONG_WRITTEN_WORK };
        steps.iter().filter(|&&id| !program.is_launch_overhead(id)).any(|&id| {
            match program.steps[id.index()] {
                Step::Work(DurationValue::Fixed(time)) => {
                    total += time;
                    total >= limit || !self.is_replay && program.label_of(id).is_some()
                }
                Step::Work(_) => true,
                _ => false,
            }
        })
    }

    fn fits(&self, id: StepId) -> bool {
        self.matches[id.index()] && self.program.can_capture(id)
    }

    /// A loop of nothing but launches and short work is captured whole, and any other pass by pass.
    fn repeat(&mut self, id: StepId, end: StepId, depth: usize) {
        let (program, steps) = (self.program, (id.0..end.0).map(StepId));
        let is_whole = steps.clone().all(|id| match &program.steps[id.index()] {
            Step::Repeat(repeat) => !repeat.is_timed(),
            Step::Work(_) => !program.is_unrecorded(id),
            _ => self.fits(id),
        });
        let (commands, others): (Vec<_>, Vec<_>) = steps.partition(|&id| self.fits(id));
        if !is_whole || commands.is_empty() || self.is_real_work(&others) {
            self.close();
            return self.block(id.0 + 1, end.0, depth + 1);
        }
        commands.into_iter().for_each(|id| self.add(id, Some(depth)));
        let work =
            others.into_iter().filter(|id| matches!(program.steps[id.index()], Step::Work(_)));
        self.captures.last_mut().expect("a capture has just begun").work.extend(work);
    }

    fn add(&mut self, id: StepId, depth: Option<usize>) {
        if self.is_real_work(&self.work) {
            self.is_open = false;
        }
        if !self.is_open {
            self.work.retain(|&id| self.matches[id.index()] && self.program.is_launch_overhead(id));
            self.captures.push(Capture { commands: Vec::new(), depth, work: Vec::new() });
        }
        let capture = self.captures.last_mut().expect("a capture is open");
        capture.commands.push(id);
        capture.work.append(&mut self.work);
        self.is_open = true;
    }

    fn close(&mut self) {
        self.is_open = false;
        self.work.clear();
    }
}
