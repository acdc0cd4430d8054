//! The engines of all GPUs at work.

use cmdsim_sim::PriorityQueue;

use crate::copy_engine::CopyEngine;
use crate::dispatcher::Dispatcher;
use crate::policy::{PolicyFactory, Sticky};
use crate::ready::ReadyQueue;
use crate::spec::{Arbitration, Spec};
use crate::{Alarm, EngineId, Job, Share, Sink, Topology, Work};

/// Takes jobs that may run, and says when they start and end.
///
/// Nothing that contends starts before [`dispatch`](Gpus::dispatch), so that all the jobs of an instant
/// compete.
pub struct Gpus {
    spec: Spec,
    /// By [`EngineId`].
    engines: Vec<Engine>,
    /// Engines that have got work or room since the last dispatch.
    changed: Vec<EngineId>,
    /// Each link's two engines, if they slow each other.
    links: Vec<[EngineId; 2]>,
    waves: u64,
}

struct Engine {
    is_changed: bool,
    kind: EngineKind,
}

#[allow(clippy::large_enum_variant, reason = "there are few engines, and they are used constantly")]
enum EngineKind {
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
            None => ReadyQueue::Ranked(spec.policy, PriorityQueue::default()),
        };
        let engines = topology.engines().map(|(id, info)| Engine {
            is_changed: false,
            kind: match (info.is_compute, spec.link.arbitration) {
                (true, _) => EngineKind::Compute(Dispatcher::new(id, spec, ready(), log_placement)),
                (false, Arbitration::Policy) => EngineKind::Copy(CopyEngine::new(id, ready())),
                (false, Arbitration::Sticky) => {
                    let sticky = ReadyQueue::Custom(Box::new(Sticky::default()));
                    EngineKind::Copy(CopyEngine::new(id, sticky))
                }
            },
        });
        let links = topology.engines().filter_map(|(id, info)| Some([id, info.opposite?]));
        Self {
            spec: spec.clone(),
            engines: engines.collect(),
            changed: Vec::new(),
            links: links.filter(|[a, b]| a < b && spec.link.duplex < Share::ALL).collect(),
            waves: 0,
        }
    }

    /// Lets a job run.
    #[inline(always)]
    pub fn accept(&mut self, job: &Job<'_>, sink: &mut impl Sink) {
        let engine = &mut self.engines[job.engine.index()];
        let must_wait = match (&job.work, &mut engine.kind) {
            (Work::Kernel(kernel), EngineKind::Compute(units)) => {
                units.accept(job, kernel, None, sink)
            }
            (Work::Task(kernels), EngineKind::Compute(units)) => {
                units.accept_task(job, kernels, sink)
            }
            (Work::Transfer(transfer), EngineKind::Copy(copier)) => {
                copier.accept(job, transfer, self.spec.transfer_time(transfer), sink)
            }
            (Work::Marker, _) => {
                sink.started(job.id, None);
                return sink.ended(job.id);
            }
            _ => unreachable!("a job was sent to the wrong kind of engine"),
        };
        if must_wait && !std::mem::replace(&mut engine.is_changed, true) {
            self.changed.push(job.engine);
        }
    }

    /// Handles an alarm that is due.
    #[inline(always)]
    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) {
        let engine = &mut self.engines[alarm.engine.index()];
        let has_room = match &mut engine.kind {
            EngineKind::Compute(units) => units.ring(alarm, sink),
            EngineKind::Copy(copier) => copier.end(alarm.slot, sink),
        };
        if has_room && !std::mem::replace(&mut engine.is_changed, true) {
            self.changed.push(alarm.engine);
        }
    }

    /// Whether a [`dispatch`](Self::dispatch) could start anything.
    #[inline]
    pub fn needs_dispatch(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Starts all that can start now, engine by engine.
    #[inline(always)]
    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        if self.changed.len() > 1 {
            self.changed.sort_unstable();
        }
        for id in &self.changed {
            let engine = &mut self.engines[id.index()];
            engine.is_changed = false;
            match &mut engine.kind {
                EngineKind::Compute(units) => units.dispatch(&mut self.waves, sink),
                EngineKind::Copy(copier) => copier.dispatch(sink),
            }
        }
        self.changed.clear();
        if !self.links.is_empty() {
            self.share_links(sink);
        }
    }

    /// While both directions of a link run, each keeps only a part of its speed.
    fn share_links(&mut self, sink: &mut impl Sink) {
        for ends in &self.links {
            let ends = self.engines.get_disjoint_mut(ends.map(EngineId::index));
            if let Ok([EngineKind::Copy(write), EngineKind::Copy(read)]) =
                ends.map(|ends| ends.map(|engine| &mut engine.kind))
            {
                let is_shared = write.is_busy() && read.is_busy();
                let share = if is_shared { self.spec.link.duplex } else { Share::ALL };
                write.set_link_share(share, sink);
                read.set_link_share(share, sink);
            }
        }
    }

    /// How many waves of work-groups have started.
    #[inline]
    pub fn waves_started(&self) -> u64 {
        self.waves
    }

    /// Between instants: lets a kernel that only repeats its waves run ahead to whatever happens next.
    pub fn skip_waves(&mut self, sink: &mut impl Sink) {
        for engine in &mut self.engines {
            if let EngineKind::Compute(units) = &mut engine.kind {
                self.waves += units.skip_waves(sink).unwrap_or(0);
            }
        }
    }
}

#[cfg(test)]
mod tests;
