//! The end of a run: how it came out, and its trace.

use cmdsim_models::Channels;
use cmdsim_sim::{Moment, Time};

use super::{Runtime, Stop};
use crate::device::Device;
use crate::program::ThreadId;
use crate::trace::tables::{Edges, Stall};
use crate::trace::{Conclusion, Outcome, Trace};

impl Runtime<'_> {
    /// When the last thread was done, if all are and so are their commands.
    pub(super) fn host_end(&self) -> Option<Time> {
        self.host.end().filter(|_| self.queues.iter().all(|queue| queue.oldest.is_none()))
    }

    /// Ends the run where `stop` left it, and says how and when that is.
    pub fn conclude(&mut self, stop: Stop) -> (Outcome, Time) {
        let channels = self.contexts.iter().flat_map(|context| &context.channels);
        for (command, behind) in channels.flat_map(Channels::held) {
            self.clock.recorder.stalled(command, Stall { until: Time::MAX, behind });
        }
        let (host_end, now) = (self.host_end(), self.now().recorded());
        let ends = self
            .queues
            .iter()
            .filter_map(|queue| self.commands[queue.last_ended.get()?].life.end())
            .map(Moment::recorded);
        let (outcome, end) = match (host_end.map(|host_end| ends.fold(host_end, Time::max)), stop) {
            (Some(end), _) if self.failures.is_empty() => (Outcome::Finished, end),
            (Some(end), _) => (Outcome::Failed, end),
            (None, Stop::Quiet) => (Outcome::Deadlock, now),
            (None, Stop::Horizon) => (Outcome::Stopped, self.clock.horizon),
            (None, Stop::Waves | Stop::Interruptions | Stop::Abandoned) => (Outcome::Stopped, now),
        };
        if outcome == Outcome::Stopped {
            (0..=self.plan.program.callback_thread().0)
                .for_each(|id| self.record_call_under_way(ThreadId(id)));
        }
        self.close_threads(end);
        let (gpus, mut feedback) = self.device();
        gpus.report_running(end, &mut feedback);
        (outcome, end)
    }

    pub fn into_trace(self, (outcome, end): (Outcome, Time), device: Device, seed: u64) -> Trace {
        let deadlock = (outcome == Outcome::Deadlock).then(|| self.diagnose());
        drop(self.commands);
        let (callbacks, firings) = self.callbacks.into_records();
        self.clock.recorder.finish(Conclusion {
            plan: self.plan,
            device,
            seed,
            choices: self.clock.chooser.into_log(),
            outcome,
            end,
            deadlock,
            users: self.users.into_iter().map(|user| user.record).collect(),
            edges: Edges(self.dependencies.into_iter().map(|dependency| dependency.edge).collect()),
            failures: self.failures,
            callbacks,
            firings,
            timers: self.parboil.totals,
            meetings: self.exchanges.meetings,
        })
    }
}
