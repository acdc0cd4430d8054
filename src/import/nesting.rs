//! What each host thread was inside at each moment, from spans that may cross.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::call_graph::{ApiCall, CallGraph};
use super::recording::{HostInterval, HostThread, Name, Nanos, Recording};
use super::timing::LONGEST_REACTION;
use crate::program::range::{RANGE_DEPTH_LIMIT, RangeId, RangeKind};

/// A call that launches nothing is named from this length on.
const LONG_CALL: Nanos = 20_000;
/// A sync that outlasts all that it could have waited for by this much waited for something else.
const LONG_SYNC: Nanos = 100_000;

/// How programs that do not use the profiler's own steps usually name theirs.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^(train(ing)?[ _-]?)?(step|iter|iteration|batch)[ _#:=-]*[0-9]*$")
        .expect("the pattern is valid")
});

pub(super) type Spans = Vec<(HostInterval, RangeKind)>;

/// The spans of each thread that takes steps, in order.
pub(super) struct Nesting {
    pub main: HostThread,
    pub threads: BTreeMap<HostThread, Spans>,
}

impl Nesting {
    pub fn new(program: &CallGraph, recording: &mut Recording) -> Self {
        let mut threads: BTreeMap<_, Spans> =
            program.calls.iter().map(|call| (call.span.thread, Vec::new())).collect();
        let mut spans = std::mem::take(&mut recording.spans);
        spans.retain(|(span, _)| span.start < span.end);
        name_steps(&mut spans, recording);
        let steps: Spans =
            spans.iter().filter(|(_, kind)| *kind == RangeKind::Step).copied().collect();
        spans
            .extend(program.calls.iter().filter_map(|call| span_of_call(program, call, recording)));
        for (span, kind) in spans {
            if let Some(own) = threads.get_mut(&span.thread) {
                own.push((span, kind));
            }
        }
        let stepping =
            steps.iter().map(|(step, _)| step.thread).find(|thread| threads.contains_key(thread));
        let first = program
            .calls
            .iter()
            .filter(|call| call.is_step())
            .map(|call| call.span.thread)
            .find(|&thread| thread != HostThread::UNRECORDED);
        let mut nesting =
            Self { main: stepping.or(first).unwrap_or(HostThread::UNRECORDED), threads };
        nesting.lend_ranges(program, steps);
        for spans in nesting.threads.values_mut() {
            spans.sort_by_key(|&(span, kind)| (span.start, Reverse(span.end), kind));
        }
        nesting
    }

    /// Every thread is in the steps, and one that takes a turn, as a backward pass does, is in what the main
    /// thread is in meanwhile.
    fn lend_ranges(&mut self, program: &CallGraph, steps: Spans) {
        let turns = program
            .calls
            .iter()
            .filter(|call| call.follows.is_some() && call.span.thread != self.main);
        let turns: Vec<HostInterval> = turns.map(|call| call.span).collect();
        let calls: Vec<HostInterval> =
            program.calls.iter().filter(|call| call.is_step()).map(|call| call.span).collect();
        let own = self.threads.get(&self.main).into_iter().flatten();
        let own = own.filter(|(_, kind)| {
            matches!(kind, RangeKind::Annotation | RangeKind::Module | RangeKind::Line)
        });
        for (span, kind) in own.copied().chain(steps).collect::<Vec<_>>() {
            let calls = if kind == RangeKind::Step { &calls } else { &turns };
            let inside = calls[calls.partition_point(|call| call.start < span.start)..]
                .iter()
                .take_while(|call| call.start < span.end);
            let borrowers: HashSet<_> =
                inside.map(|call| call.thread).filter(|&thread| thread != span.thread).collect();
            for thread in borrowers {
                self.threads.entry(thread).or_default().push((span, kind));
            }
        }
    }

    /// From the first step, or else annotation or operator, to the end of the last that was open at `last_call`.
    /// Steps that launch nothing, as the profiler's own first and last may be, do not count.
    pub fn extent(&self, first_call: Nanos, last_call: Nanos) -> (Nanos, Nanos) {
        let spans = self.threads.get(&self.main).map_or(&[][..], Vec::as_slice);
        let has_steps = spans.iter().any(|(_, kind)| *kind == RangeKind::Step);
        let counted = spans.iter().filter(|&&(span, kind)| {
            span.start <= last_call
                && match kind {
                    RangeKind::Step => span.end > first_call,
                    RangeKind::Annotation | RangeKind::Operator => !has_steps,
                    _ => false,
                }
        });
        counted.fold((first_call, Nanos::MIN), |(start, end), (span, _)| {
            (start.min(span.start), end.max(span.end))
        })
    }

    /// When a thread began its first operator between two times.
    pub fn first_operator(&self, thread: HostThread, from: Nanos, to: Nanos) -> Option<Nanos> {
        let spans = self.threads.get(&thread)?;
        let later = spans[spans.partition_point(|(span, _)| span.start < from)..].iter();
        later
            .take_while(|(span, _)| span.start <= to)
            .find(|(_, kind)| *kind == RangeKind::Operator)
            .map(|(span, _)| span.start)
    }
}

/// Marks the annotations that are steps, and numbers those of one name as `--range` does.
fn name_steps(spans: &mut Spans, recording: &mut Recording) {
    let annotations = spans.iter().filter(|(_, kind)| *kind == RangeKind::Annotation);
    let names: HashSet<Name> = annotations.map(|(span, _)| span.name).collect();
    let called = |is_step: fn(&str) -> bool| -> HashSet<Name> {
        names.iter().copied().filter(|&name| is_step(recording.text(name))).collect()
    };
    let names =
        Some(called(|name| name.starts_with("ProfilerStep"))).filter(|names| !names.is_empty());
    let names = names.unwrap_or_else(|| called(|name| STEP.is_match(name)));
    let mut steps: Vec<_> = spans
        .iter_mut()
        .filter(|(span, kind)| *kind == RangeKind::Annotation && names.contains(&span.name))
        .collect();
    steps.sort_by_key(|(span, _)| (span.name, span.start));
    for namesakes in steps.chunk_by_mut(|a, b| a.0.name == b.0.name) {
        let is_repeated = namesakes.len() > 1;
        for (number, (span, kind)) in namesakes.iter_mut().map(|step| &mut **step).enumerate() {
            *kind = RangeKind::Step;
            if is_repeated {
                span.name = recording.intern(&format!("{}#{number}", recording.text(span.name)));
            }
        }
    }
}

/// The part of a call that is worth a range of its own.
fn span_of_call(
    program: &CallGraph,
    call: &ApiCall,
    recording: &mut Recording,
) -> Option<(HostInterval, RangeKind)> {
    if !call.commands.is_empty() {
        let has_set_up = call.wait.is_none() && program.launch_start(call) > call.span.start;
        return (has_set_up || call.commands.len() > 1).then_some((call.span, RangeKind::Call));
    }
    let waited =
        call.wait.as_ref().map(|wait| wait.cause.map_or(Nanos::MIN, |cause| program[cause].end));
    let start = waited.map_or(call.span.start, |end| end.max(call.span.start) + LONGEST_REACTION);
    if call.role.is_sync() && call.span.end - start >= LONG_SYNC {
        let name = recording
            .intern(&format!("unrecorded work, awaited in {}", recording.text(call.span.name)));
        return Some((HostInterval { name, start, ..call.span }, RangeKind::Unrecorded));
    }
    (call.span.end - start >= LONG_CALL)
        .then_some((HostInterval { start, ..call.span }, RangeKind::Call))
}

struct OpenSpan {
    span: HostInterval,
    kind: RangeKind,
    /// Once a step has been taken in it.
    range: Option<RangeId>,
}

/// One thread's way through its spans.
pub(super) struct SpanCursor {
    later: Peekable<std::vec::IntoIter<(HostInterval, RangeKind)>>,
    /// Outermost first. None ends after the one before it.
    open: Vec<OpenSpan>,
}

impl SpanCursor {
    pub fn new(spans: Spans) -> Self {
        Self { later: spans.into_iter().peekable(), open: Vec::new() }
    }

    /// Moves on to `now`, and returns when the nesting next changes.
    pub fn advance(&mut self, now: Nanos) -> Nanos {
        while let Some((span, kind)) = self.later.next_if(|(span, _)| span.start <= now) {
            self.enter(span, kind);
        }
        while self.open.pop_if(|inner| inner.span.end <= now).is_some() {}
        let next_start = self.later.peek().map_or(Nanos::MAX, |(span, _)| span.start);
        self.open.last().map_or(next_start, |inner| inner.span.end.min(next_start))
    }

    /// Of two spans that cross, as an annotation does with the frame that opens it, the one that loses less is
    /// cut. A step never is.
    fn enter(&mut self, mut span: HostInterval, kind: RangeKind) {
        let gives_way = |outer: &mut OpenSpan| {
            let (its_loss, own_loss) = (outer.span.end - span.start, span.end - outer.span.end);
            its_loss <= 0
                || own_loss > 0
                    && outer.kind != RangeKind::Step
                    && (its_loss < own_loss || kind == RangeKind::Step)
        };
        while self.open.pop_if(gives_way).is_some() {}
        span.end = self.open.last().map_or(span.end, |outer| span.end.min(outer.span.end));
        // Frames give way first, and one level is left for unrecorded time.
        let room = RANGE_DEPTH_LIMIT - if kind == RangeKind::Line { 32 } else { 1 };
        let repeats_frame = kind == RangeKind::Line
            && self
                .open
                .iter()
                .rfind(|outer| outer.kind == kind)
                .is_some_and(|outer| outer.span.name == span.name);
        if self.open.len() < room && !repeats_frame {
            self.open.push(OpenSpan { span, kind, range: None });
        }
    }

    /// The innermost range. `add` makes those that no step has been in yet.
    pub fn range(
        &mut self,
        mut add: impl FnMut(Option<RangeId>, Name, RangeKind) -> RangeId,
    ) -> Option<RangeId> {
        let first_new =
            self.open.iter().rposition(|open| open.range.is_some()).map_or(0, |known| known + 1);
        let mut range = first_new.checked_sub(1).and_then(|known| self.open[known].range);
        for open in &mut self.open[first_new..] {
            range = Some(add(range, open.span.name, open.kind));
            open.range = range;
        }
        range
    }
}
