//! The dispatcher of a GPU's compute units: it starts the front kernel as room appears.

mod shared;
mod signature;
mod timed;
mod waves;

use std::ops::Range;

use cmdsim_sim::{Duration, InstantKey, Moment, Span, Ticket, Time};
use foldhash::HashMap;
use slab::Slab;

use crate::job::{AlarmEffect, AlarmReason};
use crate::progress::Progress;
use crate::ready::{Front, ReadyQueue};
use crate::slots::Slots;
use crate::spec::{PlacementRule, Spec, Units};
use crate::units::{Pool, Reservation};
use crate::{
    Alarm, CommandId, Demand, EngineId, Hang, Job, Kernel, MigInstance, Share, Sink, Wave, WaveId,
};
pub(crate) use shared::Scheduler;
use timed::TimedKernels;
use waves::ResidentWave;

/// A kernel from its arrival to its end.
#[derive(Clone, Copy, Debug)]
struct ActiveKernel {
    command: CommandId,
    kernel: Kernel,
    /// Its position, if it is one of several in a task.
    in_task: Option<u8>,
    hang: Option<Hang>,
    run: KernelRun,
}

#[derive(Clone, Copy, Debug)]
enum KernelRun {
    /// It has not started, or it is timed: [`TimedKernels`] keeps track of those.
    Waiting,
    /// On its share of every unit.
    Whole(Progress),
    InWaves {
        groups_left: u32,
        waves_running: u32,
    },
}

impl KernelRun {
    /// Of its end, if it runs whole.
    #[inline(always)]
    fn ticket(&self) -> Option<Ticket> {
        if let Self::Whole(progress) = self { progress.ticket() } else { None }
    }
}

/// How many waves have started, and after how many it is next worth trying to skip some.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkCounters {
    pub started: u64,
    pub next_skip: u64,
    /// Context switches, preemptions and wake-ups of a policy.
    pub interruptions: u64,
}

impl WorkCounters {
    /// A try looks at the whole calendar.
    pub const BETWEEN_SKIPS: u64 = 256;

    pub fn note_interruption(&mut self) {
        self.interruptions += 1;
        // The caller looks at its limits when it tries a skip.
        if self.is_over_limit() {
            (self.started, self.next_skip) = (self.started.max(1), 0);
        }
    }

    pub fn is_over_limit(&self) -> bool {
        self.interruptions > crate::INTERRUPTION_LIMIT
    }
}

#[derive(Clone, Debug)]
struct ActiveTask {
    unfinished: usize,
    has_started: bool,
}

/// The last to give up room on the units. Of several at one instant, it is the last to have started.
#[derive(Clone, Copy, Debug)]
struct Freed {
    at: InstantKey,
    /// Of the end of its run, which was scheduled when it started.
    ticket: Option<Ticket>,
    command: CommandId,
    /// The kernel's position and its wave, if a next wave in that room may be reported as the same.
    wave: Option<(u8, WaveId)>,
}

/// Where a [`Scheduler`] lets the next kernel start.
#[derive(Clone, Debug)]
struct Confinement {
    units: Range<u32>,
    instance: Option<MigInstance>,
    /// What it has taken of each of them for a kernel with a share.
    share: Share,
}

#[derive(Clone)]
pub(crate) struct Dispatcher {
    id: EngineId,
    spec: Units,
    pool: Pool,
    ready: ReadyQueue,
    kernels: Slots<ActiveKernel>,
    waves: Slab<ResidentWave>,
    timed: TimedKernels,
    tasks: HashMap<CommandId, ActiveTask>,
    /// Reservations whose buffers can be used again.
    spare: Vec<Reservation>,
    last_freed: Option<Freed>,
    confinement: Option<Confinement>,
    log_placement: bool,
    /// Whether a kernel's waves repeat while nothing else happens.
    is_steady: bool,
}

impl Dispatcher {
    pub fn new(id: EngineId, spec: &Spec, ready: ReadyQueue, log_placement: bool) -> Self {
        Self {
            id,
            spec: spec.units,
            pool: Pool::new(spec.units, spec.placement),
            // A user's policy may change its mind as time passes, and round robin moves on with each wave.
            is_steady: matches!(ready, ReadyQueue::Ranked(..))
                && spec.placement != PlacementRule::RoundRobin,
            ready,
            kernels: Slots::new(),
            waves: Slab::default(),
            timed: TimedKernels::new(spec),
            tasks: HashMap::default(),
            spare: Vec::new(),
            last_freed: None,
            confinement: None,
            log_placement,
        }
    }

    /// Gives a kernel its slot.
    #[inline(always)]
    fn admit(&mut self, job: &Job<'_>, kernel: &Kernel, in_task: Option<u8>) -> u32 {
        let (command, hang, run) = (job.id, job.hang, KernelRun::Waiting);
        self.kernels.insert(ActiveKernel { command, kernel: *kernel, in_task, hang, run })
    }

    /// Takes a kernel, and says whether it has to be dispatched. One with no share starts at once.
    #[inline(always)]
    pub fn accept(
        &mut self,
        job: &Job<'_>,
        kernel: &Kernel,
        in_task: Option<u8>,
        sink: &mut impl Sink,
    ) -> bool {
        let slot = self.admit(job, kernel, in_task);
        let contends = !matches!(kernel.demand, Demand::Share(Share::NONE));
        if contends {
            let duration = || self.spec.solo_time(&self.kernels[slot].kernel);
            self.ready.push(job, in_task.unwrap_or(0), slot, duration, sink);
        } else if kernel.is_timed() {
            self.start_timed(slot, false, &mut WorkCounters::default(), sink);
            return true;
        } else {
            self.start_whole(slot, None, sink);
        }
        contends
    }

    #[inline(never)]
    pub fn accept_task(&mut self, job: Job<'_>, kernels: &[Kernel], sink: &mut impl Sink) -> bool {
        let mut contends = false;
        for (kernel, in_task) in self.admit_task(&job, kernels) {
            contends |= self.accept(&job, kernel, in_task, sink);
        }
        contends
    }

    /// The kernels of a task that are to run, each with its position if they are several.
    fn admit_task<'k>(
        &mut self,
        job: &Job<'_>,
        kernels: &'k [Kernel],
    ) -> impl Iterator<Item = (&'k Kernel, Option<u8>)> + use<'k> {
        // A hung task gets no further than its first kernel.
        let kernels = if job.hang.is_some() { &kernels[..1] } else { kernels };
        let has_several = kernels.len() > 1;
        if has_several {
            self.tasks.insert(job.id, ActiveTask { unfinished: kernels.len(), has_started: false });
        }
        kernels.iter().zip((0..).map(move |position| has_several.then_some(position)))
    }

    /// Starts what can start, and sets the rates of the timed kernels that then run.
    #[inline(always)]
    pub fn dispatch<const STEERED: bool>(
        &mut self,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) {
        self.start_kernels::<STEERED>(waves, sink);
        if self.timed.has_changed {
            self.set_rates(sink);
        }
    }

    /// In the policy's order, until one does not fit.
    #[inline(always)]
    fn start_kernels<const STEERED: bool>(
        &mut self,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) {
        let now = sink.now();
        loop {
            if STEERED {
                self.ready.break_tie(sink.chooser());
            }
            let Some(front) = self.ready.peek(now) else { return };
            let ActiveKernel { command, ref kernel, .. } = self.kernels[front.slot];
            assert!(command == front.command, "a policy must pop the command that it last showed");
            let has_waited = front.ready < now.key();
            match kernel.demand {
                Demand::Share(share) if !kernel.is_timed() => {
                    if !self.pool.reserve_share(share) {
                        return;
                    }
                    self.start_whole(front.slot, self.behind(has_waited, now), sink);
                }
                Demand::Groups(grid) if !kernel.is_timed() => {
                    let left = self.start_wave(
                        front.slot,
                        &grid,
                        has_waited,
                        self.behind(has_waited, now),
                        sink,
                    );
                    waves.started += u64::from(left.is_some());
                    if left != Some(0) {
                        return;
                    }
                }
                _ => {
                    if !self.start_timed(front.slot, has_waited, waves, sink) {
                        return;
                    }
                }
            }
            self.ready.pop();
        }
    }

    /// The command that has just made room for a kernel that had to wait.
    #[inline(always)]
    fn behind(&self, has_waited: bool, now: Moment) -> Option<CommandId> {
        self.last_freed
            .filter(|freed| has_waited && freed.at == now.key())
            .map(|freed| freed.command)
    }

    /// Lets the front kernel run ahead while it only repeats its waves.
    pub fn skip(&mut self, waves: &mut WorkCounters, sink: &mut impl Sink) {
        let front = self.is_steady.then(|| self.ready.peek(sink.now()));
        self.skip_front(front.flatten(), waves, sink);
    }

    fn skip_front(&mut self, front: Option<Front>, waves: &mut WorkCounters, sink: &mut impl Sink) {
        match front.filter(|_| self.is_steady && !self.log_placement) {
            Some(front) if !self.kernels[front.slot].kernel.is_timed() => {
                waves.started += self.skip_waves(front, sink).unwrap_or(0);
            }
            // What cut this skip short may be no more than a call of the host.
            Some(front) if self.skip_timed(front.slot, sink).is_some() => {
                waves.next_skip = waves.started
            }
            _ => {}
        }
    }

    /// Returns its wave, if that is reported.
    #[inline(always)]
    fn start_whole(
        &mut self,
        slot: u32,
        behind: Option<CommandId>,
        sink: &mut impl Sink,
    ) -> Option<WaveId> {
        let active = &mut self.kernels[slot];
        let alarm = Alarm { engine: self.id, reason: AlarmReason::JobEnd, slot };
        let progress =
            Progress::start(Hang::run_time(active.hang, active.kernel.time), alarm, sink);
        active.run = KernelRun::Whole(progress);
        let (command, in_task) = (active.command, active.in_task);
        self.announce_start(command, in_task, behind, sink);
        if self.log_placement || in_task.is_some() {
            let (kernel, start, end) =
                (in_task.unwrap_or(0), sink.now().recorded(), progress.end());
            return Some(self.report(
                Wave { command, kernel, start, end, groups: 0, behind, is_discarded: false },
                sink,
            ));
        }
        None
    }

    /// A task starts with the first of its kernels.
    #[inline(always)]
    fn announce_start(
        &mut self,
        command: CommandId,
        in_task: Option<u8>,
        behind: Option<CommandId>,
        sink: &mut impl Sink,
    ) {
        let task = in_task.and_then(|_| self.tasks.get_mut(&command));
        if task.is_none_or(|task| !std::mem::replace(&mut task.has_started, true)) {
            sink.started(command, behind);
        }
    }

    /// Whether a dispatch could find a kernel to start.
    #[inline(always)]
    fn has_waiting(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline(always)]
    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) -> AlarmEffect {
        match alarm.reason {
            AlarmReason::JobEnd => self.end_kernel(alarm.slot, sink),
            AlarmReason::WaveEnd => self.end_wave(alarm.slot, sink),
            AlarmReason::TimedEnd => self.end_timed(sink),
            AlarmReason::Turnaround => self.free_wave(alarm.slot, None, sink),
            AlarmReason::Review => AlarmEffect { ended: None, needs_dispatch: true },
        }
    }

    #[inline(always)]
    fn end_kernel(&mut self, slot: u32, sink: &mut impl Sink) -> AlarmEffect {
        let &ActiveKernel { command, kernel, in_task, ref run, .. } = self.kernels.free(slot);
        let ticket = run.ticket();
        let ended = (in_task.is_none() || self.end_part_of_task(command)).then_some(command);
        let Demand::Share(share @ Share(1..)) = kernel.demand else {
            return AlarmEffect { ended, needs_dispatch: false };
        };
        self.pool.free_share(share);
        self.last_freed = Some(Freed { at: sink.now().key(), ticket, command, wave: None });
        AlarmEffect { ended, needs_dispatch: self.has_waiting() }
    }

    /// Says whether that was its last kernel.
    #[inline(never)]
    fn end_part_of_task(&mut self, command: CommandId) -> bool {
        let task = self.tasks.get_mut(&command).expect("a task lasts as long as its kernels");
        task.unfinished -= 1;
        task.unfinished == 0 && self.tasks.remove(&command).is_some()
    }

    /// At the end of a run: tells of the kernels that still run.
    pub fn report_running(&mut self, end: Time, sink: &mut impl Sink) {
        self.report_resident_waves(end, sink);
        self.report_timed(end, sink);
    }

    /// How long the groups of a wave run. Where a unit takes too many at once, the rest start late.
    fn wave_time(&self, kernel: &Kernel, groups: &Reservation) -> Duration {
        let is_crowded = |most| groups.counts.iter().any(|&(_, count)| count > most);
        let delay = self.spec.crowd.filter(|&most| is_crowded(most)).map(|_| self.spec.crowd_delay);
        let time = Span::from(kernel.time);
        delay.map_or(time, |delay| time + time.min(delay.into())).stowed()
    }
}
