//! The lanes of profiler steps and annotations. A run records none, so each lasts as long as what is in it.

use cmdsim_sim::Time;

use super::{Bar, BarRole, Lane, LaneKind, Lanes, Subject, extent};
use crate::program::range::{RangeId, RangeKind};
use crate::program::{Program, Step, StepId, ThreadId};
use crate::trace::Trace;
use crate::trace::tables::Activity;

/// What a thread did in one step.
#[derive(Clone, Copy)]
struct Doing {
    step: StepId,
    on_host: (Time, Time),
    on_gpu: Option<(Time, Time)>,
}

/// One time that a thread went through a range.
struct Occurrence {
    range: RangeId,
    on_host: (Time, Time),
    on_gpu: Option<(Time, Time)>,
}

struct RangeNest<'p> {
    program: &'p Program,
    /// For each range, the innermost step or annotation that it is or is in.
    nearest: Vec<Option<RangeId>>,
    /// For each step, the innermost loop around it.
    loops: Vec<Option<StepId>>,
}

impl<'p> RangeNest<'p> {
    fn new(program: &'p Program) -> Self {
        let mut ids = (0..).map(RangeId::at);
        let nearest = program.inherit(None, |outer, range| {
            ids.next().filter(|_| range.kind <= RangeKind::Annotation).or(outer)
        });
        let mut open = Vec::<(StepId, StepId)>::new();
        let loops = program.step_ids().zip(&program.steps).map(|(id, step)| {
            while open.pop_if(|&mut (_, end)| end <= id).is_some() {}
            let around = open.last().map(|&(start, _)| start);
            if let Step::Repeat(repeat) = step {
                open.push((id, repeat.end));
            }
            around
        });
        Self { program, nearest, loops: loops.collect() }
    }

    /// Outermost first.
    fn around(&self, step: StepId) -> Vec<RangeId> {
        let nearest = |range: Option<RangeId>| self.nearest[range?.index()];
        let innermost = nearest(self.program[step].range);
        let mut all: Vec<_> =
            std::iter::successors(innermost, |&id| nearest(self.program[id].parent)).collect();
        all.reverse();
        all
    }

    /// If a loop has come round between two steps: how many ranges are around that loop, and so go on.
    fn outside_loop(&self, before: StepId, step: StepId) -> Option<usize> {
        let mut loops =
            std::iter::successors(self.loops[before.index()], |own| self.loops[own.index()]);
        (step <= before)
            .then(|| loops.find(|&own| own < step))
            .flatten()
            .map(|own| self.around(own).len())
    }

    fn occurrences(&self, doings: &[Doing]) -> Vec<Occurrence> {
        let (mut all, mut open) = (Vec::<Occurrence>::new(), Vec::<usize>::new());
        let mut before = None;
        for &Doing { step, on_host, on_gpu } in doings {
            let ranges = self.around(step);
            let shared = open
                .iter()
                .zip(&ranges)
                .take_while(|&(&own, &range)| all[own].range == range)
                .count();
            let outside = before.replace(step).and_then(|before| self.outside_loop(before, step));
            open.truncate(outside.map_or(shared, |outside| outside.min(shared)));
            for &range in &ranges[open.len()..] {
                open.push(all.len());
                all.push(Occurrence { range, on_host, on_gpu });
            }
            for &own in &open {
                let own = &mut all[own];
                own.on_host.1 = own.on_host.1.max(on_host.1);
                own.on_gpu = extent(own.on_gpu.into_iter().chain(on_gpu));
            }
        }
        all
    }
}

/// For each thread, in order.
fn doings(trace: &Trace) -> Vec<Vec<Doing>> {
    let mut all = vec![Vec::new(); trace.threads.len()];
    for command in trace.commands() {
        let (step, on_host) = (command.record().step, command.call());
        all[command.thread_id().index()].push(Doing { step, on_host, on_gpu: command.busy() });
    }
    for (own, thread) in all.iter_mut().zip(&trace.threads) {
        // A wait inside an enqueue is part of its call.
        let spans = thread.spans.iter().filter(|span| {
            !matches!(span.activity, Activity::Sleep(_) | Activity::Idle(_))
                && !matches!(trace.program.steps[span.step.index()], Step::Command(_))
        });
        own.extend(spans.map(|span| Doing {
            step: span.step,
            on_host: (span.start, span.end),
            on_gpu: None,
        }));
        own.sort_by_key(|doing| doing.on_host);
    }
    all
}

impl Lanes {
    pub(super) fn add_ranges(&mut self, trace: &Trace) {
        let program = &*trace.program;
        if program.ranges.iter().all(|range| range.kind > RangeKind::Annotation) {
            return;
        }
        let nest = RangeNest::new(program);
        // A step of an import is on every thread that worked in it, and is shown once.
        let (mut steps, mut threads) = (Vec::<Occurrence>::new(), Vec::new());
        for (id, doings) in (0..).map(ThreadId).zip(doings(trace)) {
            let mut lane = Lane::new(LaneKind::Annotations, program.thread_name(id));
            for own in nest.occurrences(&doings) {
                match program[own.range].kind {
                    RangeKind::Step => steps.push(own),
                    _ => lane.bars.extend(self.range_bar(program, own.range, Some(own.on_host))),
                }
            }
            threads.push(lane);
        }
        let name = |own: &Occurrence| program.range_name(&program[own.range]);
        steps.sort_by_key(|own| (name(own), own.on_host));
        steps.dedup_by(|next, kept| {
            let is_same = name(next) == name(kept)
                && next.range != kept.range
                && next.on_host.0 < kept.on_host.1;
            if is_same {
                kept.on_host.1 = kept.on_host.1.max(next.on_host.1);
                kept.on_gpu = extent(kept.on_gpu.into_iter().chain(next.on_gpu));
            }
            is_same
        });
        let [mut on_host, mut on_gpu] =
            ["on the host", "on the GPU"].map(|name| Lane::new(LaneKind::Steps, name));
        for own in steps {
            on_host.bars.extend(self.range_bar(program, own.range, Some(own.on_host)));
            on_gpu.bars.extend(self.range_bar(program, own.range, own.on_gpu));
        }
        self.add([on_host, on_gpu].into_iter().chain(threads));
    }

    fn range_bar(
        &mut self,
        program: &Program,
        range: RangeId,
        span: Option<(Time, Time)>,
    ) -> Option<Bar> {
        let span = span.filter(|&span| span.0 < span.1 && self.shows(span))?;
        let tags = self.labelled(Some(program.range_name(&program[range])));
        Some(Bar::new(span, BarRole::Range, Subject::None, tags))
    }
}
