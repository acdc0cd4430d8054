//! How busy each part of the machine was, from one pass over the commands in order of their start.

use std::cmp::Reverse;

use cmdsim_models::CommandId;
use cmdsim_sim::{Duration, Time};

use crate::analysis::overlap::{Serialisations, Serialised};
use crate::trace::Trace;

const LONGEST_SHOWN: usize = 3;

pub(super) struct Usage {
    /// For each engine.
    pub engines: Vec<EngineBusy>,
    pub host: Duration,
    pub device_span: Duration,
    /// How long two or more kernels ran at once.
    pub kernels_together: Duration,
    pub kernels_and_transfers: Duration,
    pub host_and_device: Duration,
    /// The longest first.
    pub longest: Vec<(Duration, CommandId)>,
    pub serialised: Vec<Serialised>,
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
        self.ps += end.since(start.max(self.reach)).as_ps();
        self.reach = self.reach.max(end);
    }

    pub fn length(self) -> Duration {
        Duration::from_ps(self.ps)
    }
}

impl Usage {
    pub fn of(trace: &Trace) -> Self {
        let host = trace.host_busy();
        let (mut host_spans, mut first_start) = (host.spans(), Time::MAX);
        let mut engines = vec![EngineBusy::default(); trace.plan.topology.engines().len()];
        let [mut kernels, mut together, mut transfers, mut device, mut either] =
            [Cover::default(); 5];
        let (mut longest, mut serialisations) =
            (LongestSoFar::default(), Serialisations::default());
        for id in trace.records.by_start() {
            let (record, Some(engine)) = (trace.record(id), trace.at(id).engine()) else {
                continue;
            };
            let (start, end) =
                (record.started.or_never(), record.finished.or_never().min(trace.end));
            first_start = first_start.min(start);
            let own = &mut engines[engine.index()];
            own.commands += 1;
            own.busy.add(start, end);
            if record.kind.is_kernel() {
                together.add(start, end.min(kernels.reach));
                kernels.add(start, end);
                serialisations.add(trace, id, &record);
            } else {
                transfers.add(start, end);
            }
            device.add(start, end);
            while let [(from, to), later @ ..] = host_spans
                && *from <= start
            {
                either.add(*from, *to);
                host_spans = later;
            }
            either.add(start, end);
            longest.add(end.since(start), id);
        }
        host_spans.iter().for_each(|&(from, to)| either.add(from, to));
        Self {
            engines,
            host: host.length(),
            device_span: device.reach.since(first_start),
            kernels_together: together.length(),
            kernels_and_transfers: kernels.length() + transfers.length() - device.length(),
            host_and_device: host.length() + device.length() - either.length(),
            longest: longest.entries,
            serialised: serialisations.commonest_first(),
        }
    }
}

/// The longest commands. Among equals, the first enqueued wins.
#[derive(Default)]
struct LongestSoFar {
    entries: Vec<(Duration, CommandId)>,
}

impl LongestSoFar {
    #[inline(always)]
    fn add(&mut self, time: Duration, id: CommandId) {
        let rank = |&(time, id): &(Duration, CommandId)| (Reverse(time), id);
        if self.entries.get(LONGEST_SHOWN - 1).is_none_or(|last| rank(&(time, id)) < rank(last)) {
            self.entries.push((time, id));
            self.entries.sort_by_key(rank);
            self.entries.truncate(LONGEST_SHOWN);
        }
    }
}
