//! Uses of one buffer that nothing orders.

use std::collections::BTreeMap;

use cmdsim_models::GpuId;

use super::happens_before::HappensBefore;
use super::reachability::{Question, Reachability};
use crate::program::StepId;
use crate::program::command::{Access, CommandKind};
use crate::trace::tables::Binding;
use crate::trace::{State, Trace};

/// Two uses of one buffer, at least one a write, that nothing orders.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Race<'t>(pub &'t Binding, pub &'t Binding);

impl Race<'_> {
    /// The two steps, in file order.
    pub fn steps(&self, trace: &Trace) -> (StepId, StepId) {
        let (a, b) = (trace.record(self.0.command).step, trace.record(self.1.command).step);
        (a.min(b), a.max(b))
    }

    fn is_plainly_ordered(&self, trace: &Trace) -> bool {
        let Self(a, b) = self;
        // The kernels of one task run side by side; one kernel does not race itself.
        if a.command == b.command {
            return a.kernel == b.kernel || a.kernel.zip(b.kernel).is_none();
        }
        let queue = trace.record(a.command).queue;
        queue == trace.record(b.command).queue && trace.is_in_order(queue)
    }
}

impl<'t> HappensBefore<'t> {
    /// The first race between each two steps, in the order of those steps.
    pub fn races(&self) -> impl Iterator<Item = Race<'t>> {
        let (trace, mut conflicts) = (self.trace, self.conflicts());
        conflicts.sort_by_cached_key(|conflict| conflict.steps(trace));
        let node = |binding: &Binding| self.node(binding.command.into());
        let questions =
            conflicts.iter().map(|Race(a, b)| Question { earlier: node(a), later: node(b) });
        let (mut order, mut reported) = (Reachability::new(self, questions.collect()), None);
        conflicts.into_iter().enumerate().filter_map(move |(position, conflict)| {
            let steps = Some(conflict.steps(trace));
            (reported != steps && !order.holds(position)).then(|| {
                reported = steps;
                conflict
            })
        })
    }

    /// Each use beside the write before it, and each write beside the reads since then. If all of these are
    /// ordered, so are all others.
    fn conflicts(&self) -> Vec<Race<'t>> {
        let trace = self.trace;
        let mut buffers = BTreeMap::<(GpuId, &str), Vec<&Binding>>::new();
        for binding in &self.detailed.bindings {
            let record = trace.record(binding.command);
            if record.started.get().is_some() || record.state <= State::Flushed {
                // Each GPU has memory of its own, and a peer copy writes to another's.
                let command = trace.at(binding.command);
                let is_remote = record.kind == CommandKind::Copy && binding.access == Access::Write;
                let peer =
                    command.attributes().exchange().and_then(|own| own.peer).filter(|_| is_remote);
                buffers
                    .entry((peer.unwrap_or(command.gpu_id()), &binding.buffer))
                    .or_default()
                    .push(binding);
            }
        }
        let mut conflicts = Vec::new();
        for mut uses in buffers.into_values() {
            // The order of this run agrees with every order that is guaranteed.
            uses.sort_by_cached_key(|binding| {
                let record = trace.record(binding.command);
                let met = trace.at(binding.command).last_peer().and_then(|last| last.started());
                (
                    met.unwrap_or(record.started.or_never()),
                    record.finished.or_never(),
                    binding.command,
                )
            });
            let (mut writer, mut readers) = (None, Vec::new());
            for this in uses {
                let writes = this.access == Access::Write;
                let rivals = writer
                    .into_iter()
                    .chain(readers.drain(..if writes { readers.len() } else { 0 }));
                conflicts.extend(
                    rivals
                        .map(|rival| Race(rival, this))
                        .filter(|pair| !pair.is_plainly_ordered(trace)),
                );
                if writes {
                    writer = Some(this);
                } else {
                    readers.push(this);
                }
            }
        }
        conflicts
    }
}
