//! The whole device: channels in front of the dispatcher and the copy engines.

use cmdsim_sim::{Duration, Time};

use crate::channels::Channels;
use crate::dispatcher::Dispatcher;
use crate::engines::CopyEngines;
use crate::job::Due;
use crate::policy::PolicyFactory;
use crate::spec::Spec;
use crate::{Alarm, CommandId, Job, Notice, QueueId, Sink, Work};

/// A device at work.
///
/// A kernel or marker is [submitted](Gpu::submit) when it is flushed and
/// [released](Gpu::release) when its prerequisites are done; a transfer is only released. Nothing
/// that contends starts before [`dispatch`](Gpu::dispatch), so that all the jobs of an instant
/// compete. The device trusts its caller to keep to this.
pub struct Gpu {
    channels: Option<Channels>,
    engines: Engines,
}

struct Engines {
    spec: Spec,
    dispatcher: Dispatcher,
    copies: CopyEngines,
}

impl Gpu {
    /// An idle device. `policy` replaces the one that `spec` names.
    pub fn new(
        spec: &Spec,
        seed: u64,
        policy: Option<&PolicyFactory>,
        log_placement: bool,
    ) -> Self {
        let is_built_in = policy.is_none();
        let policy = || policy.map_or_else(|| spec.policy.build(seed), |make| make());
        let engines = Engines {
            spec: spec.clone(),
            dispatcher: Dispatcher::new(spec, policy(), is_built_in, log_placement),
            copies: CopyEngines::new(spec, &policy),
        };
        Self { channels: Channels::new(spec), engines }
    }

    /// Gives a kernel or marker its place in its channel.
    pub fn submit(&mut self, queue: QueueId, command: CommandId) {
        if let Some(channels) = &mut self.channels {
            channels.submit(queue, command);
        }
    }

    /// Lets a job run.
    pub fn release(&mut self, job: Job, sink: &mut impl Sink) {
        if self.channels.is_none() || matches!(job.work, Work::Transfer(_)) {
            return self.engines.accept(&job, sink);
        }
        self.leave_channel(job.queue, job.id, Some(job), sink);
    }

    /// Gives up the place of a submitted command that will never run, or of a kernel that has ended in a
    /// serial channel.
    pub fn vacate(&mut self, queue: QueueId, command: CommandId, sink: &mut impl Sink) {
        self.leave_channel(queue, command, None, sink);
    }

    fn leave_channel(
        &mut self,
        queue: QueueId,
        id: CommandId,
        job: Option<Job>,
        sink: &mut impl Sink,
    ) {
        let Some(channels) = &mut self.channels else { return };
        channels.release(queue, id, job, |job, behind| {
            if let Some(behind) = behind {
                sink.notify(Notice::Unblocked(job.id, behind));
            }
            self.engines.accept(&job, sink);
        });
    }

    /// Each released job that is still in its channel, with the command at that channel's head.
    pub fn held(&self) -> impl Iterator<Item = (CommandId, CommandId)> {
        self.channels.iter().flat_map(Channels::held)
    }

    /// How many channels hold a waiting command.
    pub fn occupied_channels(&self) -> u32 {
        self.channels.as_ref().map_or(0, |channels| channels.occupied)
    }

    /// How many waves of work-groups have started.
    pub fn waves_started(&self) -> u64 {
        self.engines.dispatcher.started
    }

    /// Between instants, now and then: which alarms belong to a kernel that may just be repeating its waves.
    #[inline]
    pub fn steady_alarms(&mut self, now: Time) -> Option<impl Fn(Alarm) -> bool + use<>> {
        let dispatcher = &mut self.engines.dispatcher;
        dispatcher.may_skip().then(|| dispatcher.steady_alarms(now))
    }

    /// Runs that kernel's waves ahead, given that nothing else happens before `until`. The caller must
    /// postpone their alarms by the time returned.
    pub fn skip_waves(&mut self, until: Time, sink: &mut impl Sink) -> Option<Duration> {
        self.engines.dispatcher.skip(until, sink)
    }

    /// Starts all that can start now.
    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        self.engines.dispatcher.dispatch(sink);
        self.engines.copies.dispatch(sink);
    }

    /// Whether an alarm has been replaced by a later one, so that ringing it would do nothing.
    pub fn is_stale(&self, alarm: Alarm) -> bool {
        matches!(alarm.0, Due::TransferEnded { engine, revision }
            if !self.engines.copies.is_current(engine, revision))
    }

    /// Handles an alarm that is due.
    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) {
        if self.is_stale(alarm) {
            return;
        }
        let Engines { dispatcher, copies, .. } = &mut self.engines;
        match alarm.0 {
            Due::Ended(command) => sink.notify(Notice::Ended(command)),
            Due::KernelEnded(kernel) => dispatcher.end_kernel(kernel, sink),
            Due::WaveFreed(wave) => _ = dispatcher.free_wave(wave, sink.now()),
            Due::KernelEndedAndFreed(wave) => {
                let kernel = dispatcher.free_wave(wave, sink.now());
                dispatcher.end_kernel(kernel, sink);
            }
            Due::TransferEnded { engine, .. } => copies.end(engine, sink),
        }
    }
}

impl Engines {
    fn accept(&mut self, job: &Job, sink: &mut impl Sink) {
        match &job.work {
            Work::Marker => {
                sink.notify(Notice::Started(job.id, None));
                sink.notify(Notice::Ended(job.id));
            }
            Work::Kernel(kernel) => self.dispatcher.accept(job, &[*kernel], sink),
            Work::Task(kernels) => self.dispatcher.accept(job, kernels, sink),
            Work::Transfer(transfer) => self.copies.accept(&self.spec, job, *transfer, sink),
        }
    }
}
