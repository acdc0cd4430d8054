//! The processes of a job, put on one clock and joined by their collectives.

mod clocks;
mod matching;
mod series;

use std::collections::BTreeMap;

use cmdsim_models::{GpuId, Share};

use super::call_graph::CommandIndex;
use super::files::SameClock;
use super::process::TracedProcess;
use super::recording::Nanos;
use crate::input::count;
use crate::program::command::{CommandKind, Factor};
use crate::program::exchange::{CommunicatorId, Communicators, Exchange};
use matching::Matched;
use series::{CommunicationKernel, KernelSeries, SeriesKey};

/// A position among a job's clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ClockId(usize);

/// A recorded kernel as one GPU's part in an exchange.
#[derive(Clone, Copy, Debug)]
pub(super) struct Coupling {
    pub kind: CommandKind,
    pub exchange: Exchange,
    /// From the start of the last member to the end of the first. The rest was waiting.
    pub transfer: Nanos,
    /// How long it outlasted the first member to end. The commands that follow it take that as their gap.
    pub tail: Nanos,
}

/// Where a process stands in the program.
#[derive(Debug, Default)]
pub(super) struct JobPlace {
    /// That of its first device. `None` in a program for one GPU.
    pub first_gpu: Option<GpuId>,
    /// What its clock showed when the program's showed 0.
    pub zero: Nanos,
    pub couplings: BTreeMap<CommandIndex, Coupling>,
}

impl JobPlace {
    pub fn gpu(&self, process: &TracedProcess, device: i64) -> Option<GpuId> {
        let position = process.devices.partition_point(|&own| own < device);
        self.first_gpu.map(|first| GpuId(first.0 + position as u16))
    }
}

#[derive(Default)]
pub(super) struct TracedJob {
    pub processes: Vec<(TracedProcess, JobPlace)>,
    pub communicators: Communicators,
    pub notes: Vec<String>,
    pub caveats: Vec<String>,
}

/// Why a communication kernel keeps its recorded time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Uncoupled {
    MissingRanks,
    NoPartner,
    TimesDisagree,
}

impl TracedJob {
    /// All of whose devices count as one GPU.
    pub fn alone(process: TracedProcess) -> Self {
        let place = JobPlace { zero: process.origin, ..JobPlace::default() };
        Self { processes: vec![(process, place)], ..Self::default() }
    }

    pub fn couple(clocks: Vec<SameClock>) -> Self {
        let (mut job, mut clock_of, mut gpus) = (Self::default(), Vec::new(), 0);
        for (clock, processes) in (0..).map(ClockId).zip(clocks) {
            for process in processes {
                let place = JobPlace { first_gpu: Some(GpuId(gpus)), ..JobPlace::default() };
                gpus += process.devices.len() as u16;
                clock_of.push(clock);
                job.processes.push((process, place));
            }
        }
        job.communicators.insert(String::new(), (0..gpus).map(GpuId).collect());
        job.note_numbering();

        let all = series::of(&job.processes, &clock_of);
        let mut left = BTreeMap::<Uncoupled, usize>::new();
        let mut leave = |cause, kernels| *left.entry(cause).or_default() += kernels;
        let mut matched = Vec::new();
        for series in all.iter().filter(|series| series.size > 1) {
            match matching::pair_up(series) {
                Ok(own) => matched.push(own),
                Err(cause) => leave(cause, series.kernels()),
            }
        }
        let mut origins = BTreeMap::<ClockId, Nanos>::new();
        for ((process, _), &clock) in job.processes.iter().zip(&clock_of) {
            let origin = origins.entry(clock).or_insert(process.origin);
            *origin = process.origin.min(*origin);
        }
        let alignment = clocks::align(&matched, &Vec::from_iter(origins.into_values()));
        for ((_, place), clock) in job.processes.iter_mut().zip(clock_of) {
            place.zero = alignment.zeros[clock.0];
        }
        let mut coupled = BTreeMap::<&str, usize>::new();
        for Matched { series, mut meetings, how } in matched {
            let members = series.members.len();
            leave(Uncoupled::NoPartner, series.kernels() - members * meetings.len());
            let zero = |own: &CommunicationKernel| alignment.zeros[own.clock.0];
            let before = meetings.len();
            matching::keep_credible(&mut meetings, series, zero);
            leave(Uncoupled::TimesDisagree, members * (before - meetings.len()));
            if !meetings.is_empty() {
                *coupled.entry(how).or_default() += meetings.len();
                job.join(series, &meetings, zero);
            }
        }
        job.notes.extend(
            coupled.iter().map(|(how, &own)| format!("matched {} {how}", count(own, "exchange"))),
        );
        job.notes.extend(alignment.note);
        job.caveats.extend(alignment.caveats);
        job.note_uncoupled(&left, gpus.into());
        job
    }

    fn join(
        &mut self,
        series: &KernelSeries,
        meetings: &[Vec<CommunicationKernel>],
        zero: impl Fn(&CommunicationKernel) -> Nanos + Copy,
    ) {
        let mut name = series.name();
        if self.communicators.contains_key(&name) {
            name = format!("{name} ({})", self.communicators.len());
        }
        let (position, _) =
            self.communicators.insert_full(name, series.members.keys().copied().collect());
        for members in meetings {
            let first_end = members.iter().map(|own| own.end - zero(own)).min().unwrap_or(0);
            let overlap = matching::overlap(members, zero);
            let shortest = members.iter().map(|own| own.end - own.start).min().unwrap_or(0);
            for own in members {
                let peer = match series.key {
                    SeriesKey::Sends(_, [from, to]) => {
                        Some(if own.gpu == from { to } else { from })
                    }
                    _ => None,
                };
                // Where the clocks have drifted, the shortest member is the last to have come.
                let (transfer, tail) = match overlap > 0 {
                    true => (overlap, own.end - zero(own) - first_end),
                    false => (shortest, 0),
                };
                let exchange = Exchange {
                    communicator: CommunicatorId(position as u32),
                    peer,
                    share: Share::NONE,
                    scale: Factor::ONE,
                };
                let (process, place) = &mut self.processes[own.process];
                process.program.commands[own.command.0].activity.end -= tail;
                let coupling = Coupling { kind: own.kind, exchange, transfer, tail };
                place.couplings.insert(own.command, coupling);
            }
        }
    }

    /// Says which is which, unless each GPU has its rank's or its device's number.
    fn note_numbering(&mut self) {
        const LISTED: usize = 8;
        let owners = self.processes.iter().flat_map(|(process, _)| {
            let rank = process.recording.distributed.filter(|_| process.devices.len() == 1);
            process.devices.iter().map(move |&device| match rank {
                Some(info) => (info.rank, format!("rank {}", info.rank)),
                None => (device, format!("device {device} of {}", process.file)),
            })
        });
        let owners = Vec::from_iter((0..).zip(owners));
        if owners.iter().any(|(gpu, (number, _))| gpu != number) {
            let listed = owners.iter().take(LISTED);
            let listed = Vec::from_iter(listed.map(|(gpu, (_, own))| format!("{gpu} is {own}")));
            let rest = if owners.len() > LISTED { ", and so on" } else { "" };
            self.notes.push(format!("numbered the GPUs from 0: {}{rest}", listed.join(", ")));
        }
    }

    fn note_uncoupled(&mut self, left: &BTreeMap<Uncoupled, usize>, gpus: usize) {
        let of = series::world_size(&self.processes).filter(|&world| world > gpus).map_or_else(
            || "some of their group's ranks are not among the traces".to_owned(),
            |world| format!("only {gpus} of the job's {} are here", count(world, "rank")),
        );
        for (cause, &kernels) in left.iter().filter(|(_, kernels)| **kernels > 0) {
            let why = match cause {
                Uncoupled::MissingRanks => &format!("{of}. Give a trace of every rank"),
                Uncoupled::NoPartner => {
                    "a peer's trace has no kernel to match. Record the same steps on every rank"
                }
                Uncoupled::TimesDisagree => {
                    "the kernels that would match did not run together. Check that all traces are from one run. Recent versions of PyTorch tell which belong together, by each kernel's Process Group Name and Seq, and a send's Dst Rank"
                }
            };
            self.caveats.push(format!(
                "The recorded time is kept for {}, waits for peers included, so no change moves another rank through them: {why}.",
                count(kernels, "communication kernel")
            ));
        }
    }
}
