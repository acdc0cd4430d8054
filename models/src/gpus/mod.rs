//! The state of every GPU's compute and copy engines during a run.
//!
//! The runtime hands over each released command with `accept`, calls `dispatch` once all of an instant's have
//! arrived, and calls `ring` when an alarm that an engine set through its [`Sink`] is due.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Moment, Time};

use crate::copy_engine::CopyEngine;
use crate::dispatcher::{Dispatcher, Scheduler, WorkCounters};
use crate::job::{AlarmEffect, AlarmReason};
use crate::policy::{PolicyFactory, Sticky, UsersPolicy};
use crate::policy_copy_engine::PolicyCopyEngine;
use crate::ready::{Arbiter, ReadyQueue};
use crate::spec::{Arbitration, PolicyName, Spec};
use crate::{
    Alarm, CommandId, EngineId, EngineKind, Job, QueueId, Share, Sink, Tenancy, Topology, Work,
};

/// Takes jobs that may run, and says when they start and end.
///
/// Nothing that contends starts before [`dispatch`](Gpus::dispatch), so that all the jobs of an instant
/// compete.
#[derive(Clone)]
pub struct Gpus {
    spec: Spec,
    /// By [`EngineId`].
    engines: Vec<Engine>,
    /// Engines that have got work or room since the last dispatch.
    changed: EngineSet,
    /// For each engine, the one that drives its link the other way; empty unless they slow each other.
    opposites: Vec<Option<EngineId>>,
    /// The links whose engines have been dispatched, by those engines.
    unshared: Vec<[usize; 2]>,
    waves: WorkCounters,
}

/// A set of engines. Those up to 62 are bits of `first`, whose last bit says that `rest` has more.
#[derive(Clone, Default, Hash)]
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
#[derive(Clone)]
enum Engine {
    Compute(Dispatcher),
    Copy(CopyEngine),
    Rare(Box<RareEngine>),
}

/// What most runs do without, and so do not pay for.
#[allow(clippy::large_enum_variant, reason = "it is boxed")]
#[derive(Clone)]
enum RareEngine {
    Compute(Scheduler),
    Copy(PolicyCopyEngine),
}

impl RareEngine {
    #[cold]
    fn accept(&mut self, job: Job<'_>, spec: &Spec, sink: &mut impl Sink) -> bool {
        match (self, &job.work) {
            (Self::Compute(scheduler), _) => scheduler.accept(&job, sink),
            (Self::Copy(copier), Work::Transfer(transfer)) => {
                copier.accept(&job, transfer, spec, sink)
            }
            _ => unreachable!("a job was sent to the wrong kind of engine"),
        }
        true
    }

    #[cold]
    fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) -> AlarmEffect {
        let ended = match self {
            Self::Compute(scheduler) => scheduler.ring(alarm, sink),
            Self::Copy(copier) => copier.ring(alarm, sink),
        };
        AlarmEffect { ended, needs_dispatch: true }
    }

    #[cold]
    fn dispatch(&mut self, waves: &mut WorkCounters, sink: &mut impl Sink) {
        match self {
            Self::Compute(scheduler) => scheduler.dispatch(waves, sink),
            Self::Copy(copier) => copier.dispatch(waves, sink),
        }
    }
}

impl Engine {
    fn copier(&mut self) -> Option<&mut CopyEngine> {
        match self {
            Self::Copy(copier) => Some(copier),
            Self::Rare(rare) => {
                if let RareEngine::Copy(steered) = &mut **rare {
                    Some(&mut steered.engine)
                } else {
                    None
                }
            }
            Self::Compute(_) => None,
        }
    }

    fn scheduler(&mut self) -> Option<&mut Scheduler> {
        let Self::Rare(rare) = self else { return None };
        if let RareEngine::Compute(scheduler) = &mut **rare { Some(scheduler) } else { None }
    }
}

impl Gpus {
    /// Idle GPUs. `policy` replaces the one that `spec` names. `tenancies` has each queue's, and may be empty only
    /// if all queues share all units in one context, and no kernel is preempted, held or under a user's policy.
    pub fn new(
        spec: &Spec,
        topology: &Topology,
        tenancies: &[Tenancy],
        policy: Option<&PolicyFactory>,
        log_placement: bool,
    ) -> Self {
        let ready = || match policy {
            Some(make) => ReadyQueue::Custom(Box::new(Arbiter::Own(UsersPolicy::new(make)))),
            None => ReadyQueue::ranked(spec.policy),
        };
        let mut by_gpu = BTreeMap::<_, Vec<_>>::new();
        for (queue, own) in (0..).map(QueueId).zip(tenancies) {
            by_gpu.entry(own.gpu).or_default().push((queue, own));
        }
        let engines =
            topology.engines().map(|(id, info)| match (info.kind, spec.link.arbitration) {
                (EngineKind::Compute, _) if by_gpu.contains_key(&info.gpu) => {
                    Engine::Rare(Box::new(RareEngine::Compute(Scheduler::new(
                        id,
                        spec,
                        &by_gpu[&info.gpu],
                        ready,
                        log_placement,
                    ))))
                }
                (EngineKind::Compute, _) => {
                    Engine::Compute(Dispatcher::new(id, spec, ready(), log_placement))
                }
                (EngineKind::Copy, Arbitration::Policy) => match policy {
                    Some(make) => Engine::Rare(Box::new(RareEngine::Copy(PolicyCopyEngine::new(
                        id,
                        UsersPolicy::new(make),
                    )))),
                    None => Engine::Copy(CopyEngine::new(id, ready())),
                },
                (EngineKind::Copy, Arbitration::Fifo) | (EngineKind::DriverThread, _) => {
                    Engine::Copy(CopyEngine::new(id, ReadyQueue::ranked(PolicyName::Fifo)))
                }
                (EngineKind::Copy, Arbitration::Sticky) => Engine::Copy(CopyEngine::new(
                    id,
                    ReadyQueue::Custom(Box::new(Arbiter::Sticky(Sticky::default()))),
                )),
            });
        let opposites = topology.engines().map(|(_, info)| info.opposite);
        Self {
            spec: spec.clone(),
            engines: engines.collect(),
            changed: EngineSet::default(),
            opposites: opposites.filter(|_| spec.link.duplex < Share::ALL).collect(),
            unshared: Vec::new(),
            waves: WorkCounters::default(),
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
            (&Work::Kernel(kernel), Engine::Rare(rare)) => {
                rare.accept(Job { work: Work::Kernel(kernel), ..*job }, &self.spec, sink)
            }
            (&Work::Task(kernels), Engine::Rare(rare)) => {
                rare.accept(Job { work: Work::Task(kernels), ..*job }, &self.spec, sink)
            }
            (&Work::Transfer(transfer), Engine::Rare(rare)) => {
                rare.accept(Job { work: Work::Transfer(transfer), ..*job }, &self.spec, sink)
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
            Engine::Rare(rare) => rare.ring(alarm, sink),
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

    /// Starts all that can start now, engine by engine. Only with `STEERED` is the chooser sure to be asked of ties.
    #[inline(always)]
    pub fn dispatch<const STEERED: bool>(&mut self, sink: &mut impl Sink) {
        while let Some(engine) = self.changed.pop() {
            match &mut self.engines[engine] {
                Engine::Compute(units) => units.dispatch::<STEERED>(&mut self.waves, sink),
                Engine::Copy(copier) => {
                    copier.dispatch::<STEERED>(sink);
                    self.note_link(engine);
                }
                Engine::Rare(rare) => {
                    rare.dispatch(&mut self.waves, sink);
                    self.note_link(engine);
                }
            }
        }
        if !self.unshared.is_empty() {
            self.share_links(sink);
        }
    }

    #[inline(always)]
    fn note_link(&mut self, engine: usize) {
        if let Some(Some(other)) = self.opposites.get(engine) {
            self.unshared.push([engine.min(other.index()), engine.max(other.index())]);
        }
    }

    /// While both directions of a link run, each keeps only a part of its speed.
    #[inline(never)]
    fn share_links(&mut self, sink: &mut impl Sink) {
        for ends in self.unshared.drain(..) {
            if let Ok(ends) = self.engines.get_disjoint_mut(ends)
                && let [Some(write), Some(read)] = ends.map(Engine::copier)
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
        self.waves.next_skip = self.waves.started + WorkCounters::BETWEEN_SKIPS;
        for engine in &mut self.engines {
            if let Engine::Compute(units) = engine {
                units.skip(&mut self.waves, sink);
            } else if let Some(scheduler) = engine.scheduler() {
                scheduler.skip(&mut self.waves, sink);
            }
        }
        self.waves.started
    }

    /// Whether there have been more than [`INTERRUPTION_LIMIT`](crate::INTERRUPTION_LIMIT). If so, a skip is due.
    pub fn is_interrupted_too_often(&self) -> bool {
        self.waves.is_over_limit()
    }

    fn scheduler(&mut self, engine: EngineId) -> &mut Scheduler {
        self.changed.insert(engine);
        self.engines[engine.index()].scheduler().expect("the GPU was made with tenancies")
    }

    /// Says that a kernel of this queue has only a latency left, so that its context keeps the GPU until then.
    pub fn expect(&mut self, engine: EngineId, queue: QueueId, at: Moment) {
        self.scheduler(engine).expect(queue, at);
    }

    /// Keeps every group of a kernel that has yet to arrive from ending, until it is [released](Self::release).
    pub fn hold(&mut self, engine: EngineId, command: CommandId) {
        self.scheduler(engine).hold(command);
    }

    /// Lets a held kernel end.
    pub fn release(&mut self, engine: EngineId, command: CommandId, sink: &mut impl Sink) {
        self.scheduler(engine).release(command, sink);
    }

    /// Ends the transfer that holds a copy engine, which was accepted as one that never ends by itself.
    pub fn release_copy(&mut self, engine: EngineId, sink: &mut impl Sink) {
        self.engines[engine.index()].copier().expect("it is a copy engine").release(sink);
    }

    /// Writes out the state of every engine, given the alarms that have yet to ring.
    pub fn describe(&self, alarms: &[Alarm], signature: &mut Signature) {
        signature.add(&self.changed);
        for (position, engine) in self.engines.iter().enumerate() {
            let is_end = |alarm: &&Alarm| {
                alarm.engine.index() == position && matches!(alarm.reason, AlarmReason::JobEnd)
            };
            let under_way: Vec<u32> =
                alarms.iter().filter(is_end).map(|alarm| alarm.slot).collect();
            match engine {
                Engine::Compute(units) => units.describe(&under_way, signature),
                Engine::Copy(copier) => copier.describe(&under_way, signature),
                Engine::Rare(rare) => match &**rare {
                    RareEngine::Compute(scheduler) => scheduler.describe(&under_way, signature),
                    RareEngine::Copy(_) => signature.leave_out_if(true),
                },
            }
        }
    }

    /// At the end of a run: tells of the kernels that still run.
    pub fn report_running(&mut self, end: Time, sink: &mut impl Sink) {
        for engine in &mut self.engines {
            if let Engine::Compute(units) = engine {
                units.report_running(end, sink);
            } else if let Some(scheduler) = engine.scheduler() {
                scheduler.report_running(end, sink);
            }
        }
    }
}

#[cfg(test)]
mod tests;
