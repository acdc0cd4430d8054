//! The passes of timed loops: their releases, ends and deadlines.

use cmdsim_sim::{Moment, Span};

use crate::program::{StepId, ThreadId};
use crate::runtime::Runtime;
use crate::trace::Stamp;
use crate::trace::tables::{Activity, PassId, PassRecord};

#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) struct PassTiming {
    pub index: u32,
    /// From the loop's start; `None` when the pass follows the one before at once.
    pub release: Option<Span>,
    /// How much later its thread begins it.
    pub jitter: Span,
    /// From its release.
    pub deadline: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) struct OpenPass {
    pub id: PassId,
    pub step: StepId,
    pub index: u32,
    pub release: Moment,
    pub own_deadline: Option<Moment>,
    /// Its own, or else that of the innermost pass around it that has one.
    pub deadline: Option<Moment>,
}

impl Runtime<'_> {
    /// The thread sleeps until the pass is released.
    pub(in crate::runtime) fn begin_pass(
        &mut self,
        id: ThreadId,
        step: StepId,
        timing: PassTiming,
    ) {
        let (now, depth) = (self.now(), self.host[id].passes.len());
        self.host[id].loop_starts.truncate(depth + usize::from(timing.index > 0));
        let pass = self.record_pass(id, step, timing);
        let begins = pass.release + timing.jitter;
        let thread = &mut self.host[id];
        thread.loop_starts.extend((timing.index == 0).then_some((now, pass.id)));
        thread.passes.push(pass);
        thread.step = step;
        let first = thread.loop_starts[depth].1;
        self.add_span(id, now, begins, Activity::Sleep(first), None);
        self.sleep_until(id, begins);
    }

    /// Between two passes of a timed loop: when that loop began.
    pub(in crate::runtime) fn loop_start(&self, id: ThreadId) -> Moment {
        let thread = &self.host[id];
        thread.loop_starts.get(thread.passes.len()).map_or(self.now(), |&(start, _)| start)
    }

    pub(in crate::runtime) fn record_pass(
        &mut self,
        id: ThreadId,
        step: StepId,
        timing: PassTiming,
    ) -> OpenPass {
        let outer = self.host[id].passes.last().copied();
        let release = timing.release.map_or(self.now(), |offset| self.loop_start(id) + offset);
        let deadline = timing.deadline.map(|deadline| release + deadline);
        let pass = self.clock.recorder.pass(PassRecord {
            step,
            index: timing.index,
            outer: outer.map(|outer| outer.id),
            release: release.recorded(),
            deadline: deadline.map(Moment::recorded),
            steps_done: Stamp::NEVER,
        });
        let inherited = deadline.or(outer.and_then(|outer| outer.deadline));
        OpenPass {
            id: pass,
            step,
            index: timing.index,
            release,
            own_deadline: deadline,
            deadline: inherited,
        }
    }

    /// Leaves a pass whose steps will never be done.
    pub(in crate::runtime) fn abandon_pass(&mut self, id: ThreadId) {
        self.host[id].passes.pop();
    }

    pub(in crate::runtime) fn end_pass(&mut self, id: ThreadId) {
        if let Some(pass) = self.host[id].passes.pop() {
            self.clock.recorder.pass_done(pass.id, self.now().recorded());
        }
    }
}
