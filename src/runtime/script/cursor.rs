//! Where a thread is in its steps. Loops are walked, never unrolled in memory.

use std::ops::Range;

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{InstantKey, Span, Time};

use crate::input::{Fault, count};
use crate::program::step::Repeat;
use crate::program::value::{DurationValue, Iteration};
use crate::program::{BACKGROUND_LIMIT, StepId, ThreadId};
use crate::runtime::Runtime;
use crate::runtime::host::PassTiming;

/// After so many passes of a background loop at one instant, it is taken to have no pace.
const PASSES_AT_ONE_INSTANT: u64 = 100_000;

#[derive(Clone, Debug, Default)]
pub(super) struct Cursor<'p> {
    /// What is left of the innermost loop's pass, or else of the thread.
    pub steps: Range<u32>,
    loops: Vec<ActiveLoop<'p>>,
    /// The index of every enclosing loop, those around a callback's registration included.
    pub indices: Vec<u64>,
    /// For a callback: how often the steps that it names had run when it was registered.
    pub captured: Vec<(StepId, u32)>,
}

#[derive(Clone, Copy, Debug)]
struct ActiveLoop<'p> {
    step: StepId,
    repeat: &'p Repeat,
    times: u32,
    /// Where the steps around the loop end.
    outer_end: u32,
    /// From the loop's start.
    next_release: Span,
    /// For a background loop: when its latest pass began, and the first that began then.
    at_instant: (InstantKey, u64),
}

impl<'p> Cursor<'p> {
    pub fn new(steps: Range<u32>, indices: Vec<u64>, captured: Vec<(StepId, u32)>) -> Self {
        Self { steps, loops: Vec::new(), indices, captured }
    }

    pub fn describe(&self, signature: &mut Signature) {
        signature.add((&self.steps, &self.indices, &self.captured));
        signature.list(&self.loops, |signature, own| {
            signature.add(own.step);
            signature.maybe(own.repeat.every.as_ref().map(|_| own.next_release));
        });
    }

    pub fn is_in_last_pass(&self) -> bool {
        self.loops.iter().zip(&self.indices).all(|(own, index)| index + 1 == u64::from(own.times))
    }

    pub fn enter_loop(
        &mut self,
        step: StepId,
        repeat: &'p Repeat,
        runtime: &mut Runtime<'_>,
        thread: ThreadId,
    ) -> Result<(), Fault> {
        let (times, outer_end) = (repeat.times.get(&self.indices)?.0, self.steps.end);
        self.loops.push(ActiveLoop {
            step,
            repeat,
            times,
            outer_end,
            next_release: Span::ZERO,
            at_instant: (runtime.now().key(), 0),
        });
        self.indices.push(0);
        runtime.host[thread].is_in_loop = true;
        self.begin_pass(runtime, thread)
    }

    /// At the end of its `steps`: goes on to the next pass. Says whether it was in a loop at all.
    #[inline(always)]
    pub fn end_pass(&mut self, runtime: &mut Runtime<'_>, thread: ThreadId) -> Result<bool, Fault> {
        let (Some(own), Some(index)) = (self.loops.last(), self.indices.last_mut()) else {
            return Ok(false);
        };
        *index += 1;
        if own.repeat.is_timed() {
            runtime.end_pass(thread);
        } else if *index < u64::from(own.times) {
            self.steps.start = own.step.0 + 1;
            return Ok(true);
        }
        self.begin_pass(runtime, thread).map(|()| true)
    }

    /// Begins the next pass, or leaves the loop after its last.
    #[inline(never)]
    fn begin_pass(&mut self, runtime: &mut Runtime<'_>, thread: ThreadId) -> Result<(), Fault> {
        let (Some(own), Some(&index)) = (self.loops.last_mut(), self.indices.last()) else {
            unreachable!("a loop is running");
        };
        let ActiveLoop { step, repeat, .. } = *own;
        if repeat.is_background && !own.goes_on(index, runtime)? || index == u64::from(own.times) {
            self.steps = repeat.end.0..own.outer_end;
            self.loops.pop();
            self.indices.pop();
            runtime.host[thread].is_in_loop = !self.indices.is_empty();
            return Ok(());
        }
        self.steps = step.0 + 1..repeat.end.0;
        if repeat.is_timed() {
            let timing = own.next_pass(&self.indices, runtime)?;
            runtime.begin_pass(thread, step, timing);
        }
        Ok(())
    }

    /// At the end of a run: notes the passes that the clock has released, but that the thread has not reached.
    pub fn release_due_passes(
        mut self,
        runtime: &mut Runtime<'_>,
        thread: ThreadId,
        end: Time,
    ) -> Result<(), Fault> {
        while let Some(mut own) = self.loops.pop() {
            let (depth, step) = (self.indices.len() - 1, own.step);
            let later = if own.repeat.every.is_some() {
                self.indices[depth] + 1..own.times.into()
            } else {
                0..0
            };
            if own.repeat.is_timed() {
                runtime.abandon_pass(thread);
            }
            for index in later {
                if runtime.loop_start(thread) + own.next_release > end.into() {
                    break;
                }
                self.indices[depth] = index;
                let timing = own.next_pass(&self.indices, runtime)?;
                runtime.record_pass(thread, step, timing);
            }
            self.indices.pop();
        }
        Ok(())
    }
}

impl ActiveLoop<'_> {
    /// The last of `indices` is that of the pass.
    fn next_pass(
        &mut self,
        indices: &[u64],
        runtime: &mut Runtime<'_>,
    ) -> Result<PassTiming, Fault> {
        let (repeat, index) = (self.repeat, indices[indices.len() - 1] as u32);
        let (ordinal, chooser) = (runtime.history.count(self.step), &mut runtime.clock.chooser);
        let mut at = Iteration { indices, ordinal, chooser };
        let mut get =
            |value: &Option<DurationValue>| DurationValue::optional_span(value.as_ref(), &mut at);
        if index == 0 {
            self.next_release = get(&repeat.offset)?.unwrap_or_default();
        }
        let every = get(&repeat.every)?;
        let release = (index == 0 || every.is_some()).then_some(self.next_release);
        self.next_release += every.unwrap_or_default();
        Ok(PassTiming {
            index,
            release,
            deadline: get(&repeat.deadline)?,
            jitter: get(&repeat.jitter)?.unwrap_or_default(),
        })
    }

    /// Whether a background loop is to go on with the pass at this index.
    fn goes_on(&mut self, index: u64, runtime: &mut Runtime<'_>) -> Result<bool, Fault> {
        if runtime.is_foreground_over() {
            return Ok(false);
        }
        let (now, place) = (runtime.now().recorded(), runtime.plan.program[self.step].place);
        if self.at_instant.0 != runtime.now().key() {
            self.at_instant = (runtime.now().key(), index);
        }
        if index - self.at_instant.1 >= PASSES_AT_ONE_INSTANT {
            let fault = place.fault(format!(
                "this background loop would never end, since its passes take no time at {now}"
            ));
            return Err(
                fault.help("end each pass with Finish(queue: ..), or give the loop an `every`")
            );
        }
        if index.max(runtime.commands.next_id().0.into()) >= BACKGROUND_LIMIT.into() {
            let fault = place.fault(format!(
                "this background loop has met the limit of {} or passes, at {now}",
                count(BACKGROUND_LIMIT, "command")
            ));
            let oldest =
                runtime.oldest_in_foreground().map(|name| format!(", since {name} has not ended"));
            return Err(fault.help(format!(
                "the other threads may be stuck{}; use --until, or give it `times` to see why",
                oldest.unwrap_or_default()
            )));
        }
        Ok(true)
    }
}
