//! The state of every GPU's compute and copy engines during a run.
//!
//! The runtime hands over each released command with `accept`, calls `dispatch` once all of an instant's have
//! arrived, and calls `ring` when an alarm that an engine set through its [`Sink`] is due.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use cmdsim_sim::Time;

use crate::copy_engine::CopyEngine;
use crate::dispatcher::{Dispatcher, WaveCount};
use crate::policy::{PolicyFactory, Sticky};
use crate::ready::ReadyQueue;
use crate::spec::{Arbitration, PolicyName, Spec};
use crate::{Alarm, CommandId, EngineId, EngineKind, Job, Share, Sink, Topology, Work};

/// Takes jobs that may run, and says when they start and end.
///
/// Nothing that contends starts before [`dispatch`](Gpus::dispatch), so that all the jobs of an instant
/// compete.
pub struct Gpus {
    spec: Spec,
    /// By [`EngineId`].
    engines: Vec<Engine>,
    /// Engines that have got work or room since the last dispatch.
    changed: EngineSet,
    /// Each link's two engines, if they slow each other.
    links: Vec<[EngineId; 2]>,
    waves: WaveCount,
}

/// A set of engines. Those up to 62 are bits of `first`, whose last bit says that `rest` has more.
#[derive(Default)]
struct EngineSet {
    first: u64,
    rest: BTreeSet<usize>,
}

impl EngineSet {
    #[inline(always)]
    fn insert(&mut self, engine: EngineId) {
        match engine.index() {
            index @ ..63 => self.first |= 1 << index,
            index => self.insert_beyond(index),
        }
    }

    #[cold]
    fn insert_beyond(&mut self, index: usize) {
        self.first |= 1 << 63;
        self.rest.insert(index);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<usize> {
        let index = NonZeroU64::new(self.first)?.trailing_zeros() as usize;
        self.first &= self.first - 1;
        if index < 63 { Some(index) } else { self.pop_beyond() }
    }

    #[cold]
    fn pop_beyond(&mut self) -> Option<usize> {
        self.first = u64::from(self.rest.len() > 1) << 63;
        self.rest.pop_first()
    }
}

#[allow(clippy::large_enum_variant, reason = "there are few engines, and they are used constantly")]
enum Engine {
    Compute(Dispatcher),
    Copy(CopyEngine),
}

impl Gpus {
    /// Idle GPUs. `policy` replaces the one that `spec` names.
    pub fn new(
        spec: &Spec,
        topology: &Topology,
        policy: Option<&PolicyFactory>,
        log_placement: bool,
    ) -> Self {
        let ready = || match policy {
            Some(make) => ReadyQueue::Custom(make()),
            None => ReadyQueue::ranked(spec.policy),
        };
        let engines =
            topology.engines().map(|(id, info)| match (info.kind, spec.link.arbitration) {
                (EngineKind::Compute, _) => {
                    Engine::Compute(Dispatcher::new(id, spec, ready(), log_placement))
                }
                (EngineKind::Copy, Arbitration::Policy) => {
                    Engine::Copy(CopyEngine::new(id, ready()))
                }
                (EngineKind::Copy, Arbitration::Fifo) | (EngineKind::DriverThread, _) => {
                    Engine::Copy(CopyEngine::new(id, ReadyQueue::ranked(PolicyName::Fifo)))
                }
                (EngineKind::Copy, Arbitration::Sticky) => Engine::Copy(CopyEngine::new(
                    id,
                    ReadyQueue::Custom(Box::new(Sticky::default())),
                )),
            });
        let links = topology.engines().filter_map(|(id, info)| Some([id, info.opposite?]));
        Self {
            spec: spec.clone(),
            engines: engines.collect(),
            changed: EngineSet::default(),
            links: links.filter(|[a, b]| a < b && spec.link.duplex < Share::ALL).collect(),
            waves: WaveCount::default(),
        }
    }

    /// Lets a kernel, task, transfer or host function run.
    #[inline(always)]
    pub fn accept(&mut self, job: &Job<'_>, sink: &mut impl Sink) {
        let may_start = match (&job.work, &mut self.engines[job.engine.index()]) {
            (Work::Kernel(kernel), Engine::Compute(units)) => units.accept(job, kernel, None, sink),
            // The rare kinds get a job of their own, so that the usual one can stay in registers.
            (&Work::Task(kernels), Engine::Compute(units)) => {
                units.accept_task(Job { work: Work::Task(kernels), ..*job }, kernels, sink)
            }
            (Work::Transfer(transfer), Engine::Copy(copier)) => {
                copier.accept(job, transfer, &self.spec, sink)
            }
            (&Work::HostFunction(time), Engine::Copy(thread)) => {
                thread.accept_function(Job { work: Work::HostFunction(time), ..*job }, time, sink)
            }
            _ => unreachable!("a job was sent to the wrong kind of engine"),
        };
        if may_start {
            self.changed.insert(job.engine);
        }
    }

    /// Handles an alarm that is due, and returns the command that ends with it, if any does.
    #[inline(always)]
    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) -> Option<CommandId> {
        let effect = match &mut self.engines[alarm.engine.index()] {
            Engine::Compute(units) => units.ring(alarm, sink),
            Engine::Copy(copier) => copier.end(alarm.slot),
        };
        if effect.needs_dispatch {
            self.changed.insert(alarm.engine);
        }
        effect.ended
    }

    /// Whether a [`dispatch`](Self::dispatch) could start anything.
    #[inline]
    pub fn needs_dispatch(&self) -> bool {
        self.changed.first != 0
    }

    /// Starts all that can start now, engine by engine.
    #[inline(always)]
    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        while let Some(engine) = self.changed.pop() {
            match &mut self.engines[engine] {
                Engine::Compute(units) => units.dispatch(&mut self.waves, sink),
                Engine::Copy(copier) => copier.dispatch(sink),
            }
        }
        if !self.links.is_empty() {
            self.share_links(sink);
        }
    }

    /// While both directions of a link run, each keeps only a part of its speed.
    #[inline(never)]
    fn share_links(&mut self, sink: &mut impl Sink) {
        for ends in &self.links {
            if let Ok([Engine::Copy(write), Engine::Copy(read)]) =
                self.engines.get_disjoint_mut(ends.map(EngineId::index))
            {
                let is_shared = write.is_busy() && read.is_busy();
                let share = if is_shared { self.spec.link.duplex } else { Share::ALL };
                write.set_link_share(share, sink);
                read.set_link_share(share, sink);
            }
        }
    }

    /// Whether it is worth trying to [skip waves](Self::skip_waves).
    #[inline]
    pub fn may_skip_waves(&self) -> bool {
        self.waves.started > self.waves.next_skip
    }

    /// Between instants: lets a kernel that only repeats its waves run ahead to whatever happens next. Returns
    /// how many waves have started.
    pub fn skip_waves(&mut self, sink: &mut impl Sink) -> u64 {
        self.waves.next_skip = self.waves.started + WaveCount::BETWEEN_SKIPS;
        for engine in &mut self.engines {
            if let Engine::Compute(units) = engine {
                units.skip(&mut self.waves, sink);
            }
        }
        self.waves.started
    }

    /// At the end of a run: tells of the timed kernels that still run.
    pub fn report_running(&mut self, end: Time, sink: &mut impl Sink) {
        for engine in &mut self.engines {
            if let Engine::Compute(units) = engine {
                units.report_running(end, sink);
            }
        }
    }
}

#[cfg(test)]
mod tests;
