//! How busy each part of the machine was, from one pass over the commands in order of their start.

use std::cmp::Reverse;

use cmdsim_models::{CommandId, EngineId, EngineKind, QueueId, Work};
use cmdsim_sim::{Duration, Time};

use super::bounds::Loads;
use super::shares::unreported;
use crate::analysis::intervals::{Intervals, means};
use crate::analysis::overlap::{Serialisations, Serialised};
use crate::plan::Plan;
use crate::program::command::Descriptor;
use crate::trace::{State, Trace};

const LONGEST_SHOWN: usize = 3;

pub(super) struct Usage {
    /// For each engine.
    pub engines: Vec<EngineBusy>,
    pub loads: Loads,
    pub host: Duration,
    pub device_span: Duration,
    /// How long two or more kernels ran at once.
    pub kernels_together: Duration,
    pub kernels_and_transfers: Duration,
    pub host_and_device: Duration,
    /// The longest first.
    pub longest: Vec<(Duration, CommandId)>,
    pub serialised: Vec<Serialised>,
    /// For each queue: what is [`unreported`] of its kernels that finished.
    pub held: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct EngineBusy {
    pub commands: usize,
    pub busy: Cover,
}

/// The length of the union of spans that are added in order of their start.
#[derive(Clone, Copy, Default)]
pub(super) struct Cover {
    ps: u64,
    reach: Time,
}

impl Cover {
    #[inline(always)]
    fn add(&mut self, start: Time, end: Time) {
        let from = start.max(self.reach);
        if end > from {
            (self.ps, self.reach) = (self.ps + end.since(from).as_ps(), end);
        }
    }

    pub fn length(self) -> Duration {
        Duration::from_ps(self.ps)
    }
}

/// Where the commands of one descriptor run, and how many have finished.
struct DescriptorUse {
    runs_on: RunsOn,
    engine: EngineId,
    queue: QueueId,
    finished: u32,
}

enum RunsOn {
    Nothing,
    DriverThread,
    CopyEngine,
    Units,
}

impl DescriptorUse {
    fn of(descriptor: &Descriptor, plan: &Plan) -> Self {
        let (queue, routes) = (descriptor.queue, &plan.queue(descriptor.queue).routes);
        let (runs_on, engine) = match plan.work(descriptor) {
            Work::Marker => (RunsOn::Nothing, routes.compute),
            Work::HostFunction(_) => (RunsOn::DriverThread, routes.driver_thread),
            Work::Transfer(transfer) => {
                (RunsOn::CopyEngine, routes.engine(Some(transfer.direction)))
            }
            Work::Kernel(_) | Work::Task(_) => (RunsOn::Units, routes.compute),
        };
        Self { runs_on, engine, queue, finished: 0 }
    }
}

impl Usage {
    pub fn of(trace: &Trace) -> Self {
        let host = trace.host_busy();
        let (plan, count) = (&trace.plan, trace.plan.topology.engines().len());
        let (mut engines, mut loads) = (vec![EngineBusy::default(); count], Loads::new(count));
        let ([mut together, mut transfers], mut device) =
            ([Cover::default(); 2], DeviceBusy::beside(&host));
        let (mut longest, mut serialisations) =
            (LongestSoFar::default(), Serialisations::new(count));
        let mut descriptor_uses: Vec<_> =
            plan.descriptors().map(|descriptor| DescriptorUse::of(descriptor, plan)).collect();
        let order = trace.records.by_start();
        for &id in &order {
            let command = trace.records.run(id);
            let DescriptorUse { runs_on, engine, queue, finished } =
                &mut descriptor_uses[command.descriptor.0 as usize];
            let (start, end) = (command.started, command.finished.min(trace.end));
            if let RunsOn::Nothing = runs_on {
                continue;
            }
            *finished += u32::from(command.state == State::Finished);
            let own = &mut engines[engine.index()];
            own.commands += 1;
            let reach = own.busy.reach;
            own.busy.add(start, end);
            match runs_on {
                RunsOn::Units => {
                    together.add(start, end.min(reach));
                    serialisations.add(trace, id, (*engine, *queue), start, command.finished);
                }
                RunsOn::CopyEngine => transfers.add(start, end),
                RunsOn::Nothing | RunsOn::DriverThread => continue,
            }
            device.add(start, end);
            longest.add(end.since(start), id);
        }
        device.close();
        let first_start =
            order.iter().find_map(|&id| trace.at(id).busy()).map_or(Time::MAX, |(start, _)| start);
        let units = plan.topology.engines().find(|(_, own)| own.kind == EngineKind::Compute);
        let kernels = units.map(|(id, _)| engines[id.index()].busy).unwrap_or_default();
        let mut held = vec![0.0; plan.queues.len()];
        for (descriptor, uses) in plan.descriptors().zip(descriptor_uses) {
            held[uses.queue.index()] += plan
                .work(descriptor)
                .kernels()
                .map(|kernel| unreported(kernel, kernel.time) * f64::from(uses.finished))
                .sum::<f64>();
            loads.add(plan.work(descriptor), uses.finished, uses.engine, &plan.spec);
        }
        let mut usage = Self {
            held,
            engines,
            loads,
            host: host.length(),
            device_span: device.stretch.1.since(first_start),
            kernels_together: together.length(),
            kernels_and_transfers: kernels.length() + transfers.length() - device.length,
            host_and_device: device.with_host,
            longest: longest.entries,
            serialised: serialisations.commonest_first(),
        };
        if !trace.sharing.runs.is_empty() || trace.gpus() > 1 {
            usage.leave_out_pauses(trace, &host);
        }
        usage
    }

    /// Works out the overlap again from the intervals in which kernels really ran, since the quick pass takes each
    /// kernel for one span. It is worked out for each GPU, and then averaged.
    #[cold]
    fn leave_out_pauses(&mut self, trace: &Trace, host: &Intervals) {
        let (mut runs, mut longest) = (vec![Vec::new(); trace.gpus()], LongestSoFar::default());
        for command in trace.commands().filter(|command| command.busy().is_some()) {
            runs[command.gpu_id().index()]
                .extend(command.intervals().map(|(start, end)| (start, end, command.is_kernel())));
            longest.add(command.running_time(), command.id());
        }
        let units: Vec<_> = trace
            .plan
            .topology
            .engines()
            .filter(|(_, own)| own.kind == EngineKind::Compute)
            .collect();
        let times = runs.into_iter().zip(units).map(|(mut runs, (units, _))| {
            runs.sort_unstable();
            let ([mut kernels, mut together, mut transfers], mut device) =
                ([Cover::default(); 3], DeviceBusy::beside(host));
            for (start, end, is_kernel) in runs {
                if is_kernel {
                    together.add(start, end.min(kernels.reach));
                }
                if is_kernel { &mut kernels } else { &mut transfers }.add(start, end);
                device.add(start, end);
            }
            device.close();
            self.engines[units.index()].busy = kernels;
            [
                together.length(),
                device.with_host,
                kernels.length() + transfers.length() - device.length,
            ]
        });
        [self.kernels_together, self.host_and_device, self.kernels_and_transfers] = means(times);
        self.longest = longest.entries;
    }
}

/// The stretches in which any engine is busy, and how much of them the host is busy too.
struct DeviceBusy<'h> {
    /// The one that is still growing.
    stretch: (Time, Time),
    /// The host's spans that have not ended before it.
    host: &'h [(Time, Time)],
    length: Duration,
    with_host: Duration,
}

impl<'h> DeviceBusy<'h> {
    fn beside(host: &'h Intervals) -> Self {
        Self {
            stretch: Default::default(),
            host: host.spans(),
            length: Duration::ZERO,
            with_host: Duration::ZERO,
        }
    }

    #[inline(always)]
    fn add(&mut self, start: Time, end: Time) {
        if start > self.stretch.1 {
            self.close();
            self.stretch.0 = start;
        }
        self.stretch.1 = self.stretch.1.max(end);
    }

    #[inline(never)]
    fn close(&mut self) {
        let (start, end) = self.stretch;
        self.length += end.since(start);
        // With many GPUs, the host has many spans between two stretches of one.
        if self.host.get(8).is_some_and(|span| span.1 <= start) {
            self.host = &self.host[self.host.partition_point(|span| span.1 <= start)..];
        }
        while let [(from, to), later @ ..] = self.host {
            self.with_host += end.min(*to).since(start.max(*from));
            if *to > end {
                break;
            }
            self.host = later;
        }
    }
}

/// The longest commands. Among equals, the first enqueued wins.
#[derive(Default)]
struct LongestSoFar {
    entries: Vec<(Duration, CommandId)>,
    /// What it takes to be among them.
    least: Duration,
}

impl LongestSoFar {
    #[inline(always)]
    fn add(&mut self, time: Duration, id: CommandId) {
        if time >= self.least
            && self.entries.get(LONGEST_SHOWN - 1).is_none_or(|last| time > last.0 || id < last.1)
        {
            self.insert(time, id);
        }
    }

    #[inline(never)]
    fn insert(&mut self, time: Duration, id: CommandId) {
        self.entries.push((time, id));
        self.entries.sort_by_key(|&(time, id)| (Reverse(time), id));
        self.entries.truncate(LONGEST_SHOWN);
        self.least = self.entries.get(LONGEST_SHOWN - 1).map_or(Duration::ZERO, |last| last.0);
    }
}
