//! The passes of timed loops: their releases, ends and deadlines.

use cmdsim_sim::{Duration, Time};

use crate::program::{StepId, ThreadId};
use crate::runtime::Runtime;
use crate::trace::Stamp;
use crate::trace::tables::{Activity, PassId, PassRecord};

#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) struct PassTiming {
    pub index: u32,
    /// From the loop's start; `None` when the pass follows the one before at once.
    pub release: Option<Duration>,
    /// From its release.
    pub deadline: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::runtime) struct OpenPass {
    pub id: PassId,
    /// Its own, or else that of the innermost pass around it that has one.
    pub deadline: Option<Time>,
}

impl Runtime<'_> {
    /// The thread sleeps until the pass is released.
    pub(in crate::runtime) fn begin_pass(
        &mut self,
        id: ThreadId,
        step: StepId,
        timing: PassTiming,
    ) {
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        let (depth, outer, index) =
            (thread.passes.len(), thread.passes.last().copied(), timing.index);
        thread.loop_starts.truncate(depth + usize::from(index > 0));
        let start = thread.loop_starts.get(depth).map_or(now, |&(start, _)| start);
        let release = timing.release.map_or(now, |offset| start + offset);
        let deadline = timing.deadline.map(|deadline| release + deadline);
        let pass = self.clock.recorder.pass(PassRecord {
            step,
            index,
            outer: outer.map(|outer| outer.id),
            release,
            deadline,
            steps_done: Stamp::NEVER,
        });
        thread.loop_starts.extend((index == 0).then_some((now, pass)));
        thread
            .passes
            .push(OpenPass { id: pass, deadline: deadline.or(outer.and_then(|o| o.deadline)) });
        thread.step = step;
        let first = thread.loop_starts[depth].1;
        self.add_span(id, now, release, Activity::Sleep(first), None);
        self.sleep_until(id, release);
    }

    pub(in crate::runtime) fn end_pass(&mut self, id: ThreadId) {
        if let Some(pass) = self.host[id].passes.pop() {
            self.clock.recorder.pass_done(pass.id, self.now());
        }
    }
}
