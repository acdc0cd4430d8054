//! The passes of timed loops: their releases, ends and deadlines.

use cmdsim_models::CommandId;
use cmdsim_sim::Time;

use super::Runtime;
use crate::program::ThreadId;
use crate::program::op::Release;
use crate::trace::tables::{Activity, PassId, PassRecord, Stamp};

impl Runtime<'_> {
    pub(super) fn release_pass(&mut self, id: ThreadId, Release { index, at, deadline }: Release) {
        let now = self.now();
        let thread = &mut self.threads[id.index()];
        let (depth, pass) = (thread.passes.len(), PassId(self.trace.passes.len() as u32));
        if index == 0 {
            thread.loop_starts.truncate(depth);
            thread.loop_starts.push((now, pass));
        }
        let (start, first) = thread.loop_starts[depth];
        let release = at.map_or(now, |offset| start + offset);
        let outer = thread.passes.last().copied();
        thread.passes.push(pass);
        self.trace.passes.push(PassRecord {
            step: thread.step,
            index,
            outer,
            release,
            deadline: deadline.map(|deadline| release + deadline),
            steps_done: Stamp::NEVER,
        });
        self.add_span(id, now, release, Activity::Sleep(first), None);
        self.sleep_until(id, release);
    }

    pub(super) fn end_pass(&mut self, id: ThreadId) {
        if let Some(pass) = self.threads[id.index()].passes.pop() {
            self.trace.passes[pass.0 as usize].steps_done = self.now().into();
        }
    }

    /// The deadline of the innermost pass around a command that has one.
    pub(super) fn deadline_of(&self, id: CommandId) -> Option<Time> {
        let pass = |id: PassId| &self.trace.passes[id.0 as usize];
        let innermost = self.trace.pass_of.get(id.index())?.map(pass);
        std::iter::successors(innermost, |inner| inner.outer.map(pass))
            .find_map(|pass| pass.deadline)
    }
}
