//! The device: its channels and copy engines.

use std::ops::Range;

use cmdsim_models::spec::{Arbitration, PolicyName, Spec};
use cmdsim_models::{Amount, QueueId};
use cmdsim_sim::{Duration, Time, stream};
use rand::RngExt;

use super::kernels::{Arrival, NaiveWave};
use super::timed::TimedKernel;
use super::turns::Turns;
use super::units::Occupancy;
use super::{Effect, Scheduled, Simulator};
use crate::program::Injected;

const DRIVER_THREAD: usize = 3;

pub(super) struct NaiveGpu {
    pub units: Occupancy,
    /// The commands in each channel, head first, one context's channels after another's.
    channels: Vec<Vec<usize>>,
    /// For serial channels: each queue that has been given the next channel in turn, in that order.
    assigned: Vec<QueueId>,
    /// Every kernel that has reached the dispatcher.
    pub kernels: Vec<Arrival>,
    /// When groups that had ended last gave up their room.
    pub freed_at: Time,
    /// Those that have their room whenever their context has the GPU, in order of start.
    pub residents: Vec<usize>,
    pub waves: Vec<NaiveWave>,
    /// Those that are timed and run, in order of start; and those that are suspended.
    pub timed: Vec<TimedKernel>,
    pub suspended: Vec<TimedKernel>,
    pub turns: Turns,
    /// Up, down, within the device, and the driver's thread.
    engines: [NaiveCopyEngine; 4],
}

#[derive(Default)]
struct NaiveCopyEngine {
    /// With their times of arrival, in that order.
    waiting: Vec<(usize, Time)>,
    running: Option<usize>,
    is_slowed: bool,
    last_queue: Option<QueueId>,
}

impl NaiveGpu {
    pub fn new(spec: &Spec, contexts: usize) -> Self {
        Self {
            units: Occupancy::default(),
            channels: vec![Vec::new(); spec.channels.unwrap_or(0) as usize * contexts],
            assigned: Vec::new(),
            kernels: Vec::new(),
            freed_at: Time::MAX,
            timed: Vec::new(),
            residents: Vec::new(),
            waves: Vec::new(),
            suspended: Vec::new(),
            turns: Turns::default(),
            engines: Default::default(),
        }
    }

    fn channel_of(&self, command: usize) -> Option<usize> {
        self.channels.iter().position(|channel| channel.contains(&command))
    }
}

impl Simulator<'_> {
    fn channels_of(&self, queue: QueueId) -> Range<usize> {
        let (count, context) =
            (self.spec.channels.unwrap_or(0) as usize, self.program[queue].context.index());
        context * count..(context + 1) * count
    }

    pub(super) fn occupied_channels(&self, queue: QueueId) -> usize {
        self.gpus[self.program[queue].gpu.index()].channels[self.channels_of(queue)]
            .iter()
            .filter(|channel| !channel.is_empty())
            .count()
    }

    pub(super) fn enter_channel(&mut self, command: usize) {
        self.at = self.gpu_of(command);
        let (program, request) = (self.program, &self.commands[command].request);
        let (channels, gpu) = (self.channels_of(request.queue), &mut self.gpus[self.at]);
        if channels.is_empty() || request.amount.is_some() || program[request.queue].is_branch {
            return;
        }
        let is_near = |queue: &QueueId| {
            program.context_on_gpu(*queue) == program.context_on_gpu(request.queue)
        };
        let mut turn = (0..request.queue.0).map(QueueId).filter(is_near).count();
        if self.spec.serial_channels {
            let assigned: Vec<QueueId> = gpu.assigned.iter().copied().filter(is_near).collect();
            let own = assigned.iter().rposition(|&queue| queue == request.queue);
            turn = own.filter(|own| own + channels.len() >= assigned.len()).unwrap_or_else(|| {
                gpu.assigned.push(request.queue);
                assigned.len()
            });
        }
        gpu.channels[channels.start + turn % channels.len()].push(command);
    }

    pub(super) fn release(&mut self, command: usize) {
        self.at = self.gpu_of(command);
        self.commands[command].times.released = Some(self.now);
        match self.gpus[self.at].channel_of(command) {
            Some(channel) => self.move_channel_on(channel),
            None => self.arrive(command),
        }
    }

    /// For a command that will never run, or a kernel that has ended in a serial channel.
    pub(super) fn give_up_channel(&mut self, command: usize) {
        self.at = self.gpu_of(command);
        self.commands[command].is_done_with_channel = true;
        if let Some(channel) = self.gpus[self.at].channel_of(command) {
            self.move_channel_on(channel);
        }
    }

    fn move_channel_on(&mut self, channel: usize) {
        while let Some(&head) = self.gpus[self.at].channels[channel].first() {
            if self.commands[head].times.released.is_some() && !self.commands[head].has_arrived {
                self.arrive(head);
                let stays = self.spec.serial_channels && !self.commands[head].request.is_marker();
                self.commands[head].is_done_with_channel = !stays;
            }
            if !self.commands[head].is_done_with_channel {
                return;
            }
            self.gpus[self.at].channels[channel].remove(0);
        }
    }

    /// Only what needs neither units nor an engine starts on arrival.
    fn arrive(&mut self, command: usize) {
        self.commands[command].has_arrived = true;
        let request = self.commands[command].request.clone();
        if request.is_marker() {
            self.effects.extend([Effect::Started(command), Effect::Ended(command)]);
        } else if request.is_host_function() {
            self.gpus[self.at].engines[DRIVER_THREAD].waiting.push((command, self.now));
        } else if request.needs_engine {
            let is_down = request.downloads() && self.spec.link.engines == 2;
            let is_local = !request.uploads() && !request.downloads();
            let engine = if is_local { 2 } else { usize::from(is_down) };
            self.gpus[self.at].engines[engine].waiting.push((command, self.now));
        } else if request.amount.is_some() {
            self.start_transfer(command);
        }
        // A hung task gets no further than its first kernel.
        let count = if self.hangs(command) { 1 } else { usize::MAX };
        for &kernel in request.kernels.iter().take(count) {
            self.kernel_arrives(command, kernel);
        }
    }

    pub(super) fn hangs(&self, command: usize) -> bool {
        self.commands[command].request.fault == Some(Injected::Hang)
    }

    /// When work that starts now ends, if it ever does.
    pub(super) fn end_of_work(&self, command: usize, time: Duration) -> Option<Time> {
        let time = if self.hangs(command) { self.spec.watchdog? } else { time };
        Some(self.now + time)
    }

    /// Lower goes first. Ties go by arrival, and then by enqueue order.
    pub(super) fn rank(
        &self,
        command: usize,
        time: Duration,
        arrived: Time,
    ) -> (i128, Time, usize) {
        let (own, ps) = (&self.commands[command], |time: Duration| i128::from(time.as_ps()));
        let first = match self.spec.policy {
            PolicyName::Priority => -i128::from(own.request.priority),
            PolicyName::Fifo => 0,
            PolicyName::Edf => ps(own.deadline.unwrap_or(Time::MAX).elapsed()),
            PolicyName::CriticalPath => {
                -ps(self.longest_paths.get(&own.instance).map_or(time, |&path| path.max(time)))
            }
            PolicyName::Shortest => ps(time),
            PolicyName::Random => {
                stream(self.seed, u64::MAX, command as u64).random::<u64>().into()
            }
        };
        (first, arrived, command)
    }

    pub(super) fn dispatch_transfers(&mut self) {
        for engine in 0..self.gpus[self.at].engines.len() {
            let NaiveCopyEngine { waiting, running, last_queue, .. } =
                &self.gpus[self.at].engines[engine];
            let request = |command: usize| &self.commands[command].request;
            let arbitration = if engine == DRIVER_THREAD {
                Arbitration::Fifo
            } else {
                self.spec.link.arbitration
            };
            let next = match arbitration {
                _ if running.is_some() => None,
                Arbitration::Policy => waiting.iter().min_by_key(|&&(command, at)| {
                    self.rank(command, request(command).time_alone(self.spec), at)
                }),
                Arbitration::Fifo => waiting.iter().min_by_key(|&&(command, at)| (at, command)),
                Arbitration::Sticky => waiting.iter().min_by_key(|&&(command, _)| {
                    (Some(request(command).queue) < *last_queue, request(command).queue)
                }),
            };
            if let Some(&(next, _)) = next {
                let engine = &mut self.gpus[self.at].engines[engine];
                engine.waiting.retain(|&(command, _)| command != next);
                engine.last_queue = Some(self.commands[next].request.queue);
                (engine.running, engine.is_slowed) = (Some(next), false);
                self.start_transfer(next);
            }
        }
    }

    fn start_transfer(&mut self, command: usize) {
        let end = self.end_of_work(command, self.commands[command].request.time_alone(self.spec));
        let end = end
            .filter(|_| self.commands[command].request.exchange.is_none() || self.hangs(command));
        self.effects.push_back(Effect::Started(command));
        self.calendar.extend(end.map(|end| (end, Scheduled::TransferEnd(command))));
    }

    /// While both directions run, what is left of a transfer with a size goes slower, unless it is staged.
    pub(super) fn share_link(&mut self) {
        let speed = self.spec.link.duplex.fraction();
        let both_run =
            self.gpus[self.at].engines[..2].iter().all(|engine| engine.running.is_some());
        for engine in 0..2 {
            let NaiveCopyEngine { running, is_slowed, .. } = self.gpus[self.at].engines[engine];
            let Some(command) = running.filter(|_| speed < 1.0 && is_slowed != both_run) else {
                continue;
            };
            let request = &self.commands[command].request;
            let has_size = matches!(request.amount, Some(Amount::Bytes(_)))
                && request.staging_buffer(self.spec).is_none();
            let event = Scheduled::TransferEnd(command);
            let listed = self.calendar.iter().find(|(_, listed)| *listed == event);
            if let Some((end, _)) = listed.filter(|_| has_size && !self.hangs(command)) {
                let left = end.since(self.now).as_ns_f64();
                let left =
                    Duration::from_ns_f64(if both_run { left / speed } else { left * speed });
                self.unschedule(event);
                self.calendar.push((self.now + left, event));
                self.gpus[self.at].engines[engine].is_slowed = both_run;
            }
        }
    }

    pub(super) fn end_transfer(&mut self, command: usize) {
        self.at = self.gpu_of(command);
        for engine in &mut self.gpus[self.at].engines {
            engine.running.take_if(|running| *running == command);
        }
        self.effects.push_back(Effect::Ended(command));
    }
}
