//! The main cause of a run's length, and what to do about it, in plain words.

use cmdsim_models::{Direction, QueueId};
use cmdsim_sim::Duration;

use crate::analysis::breakdown::Breakdown;
use crate::analysis::contention::{Interference, Shortage};
use crate::analysis::intervals::Intervals;
use crate::analysis::overlap::{fills_the_device, occupancy};
use crate::analysis::path::{
    FUNCTION_START, LAUNCH, Part, Segment, UNEXPLAINED, is_unexplained, long_work,
};
use crate::input::{count, grouped, shorten};
use crate::program::command::CommandKind;
use crate::program::range::{NO_OPERATOR, UNNAMED_WORK};
use crate::report::percent;
use crate::trace::{State, Trace};

/// A wait that the program could avoid outright is worth naming from this share on.
pub(super) const NOTABLE: f64 = 0.15;
/// One stall of the host, or communication, is the verdict from this share on, even if something else takes more.
const DOMINANT: f64 = 0.3;
/// From this share on, a run mostly waits for the clock, so sharing the GPU is not what bounds it.
const MOSTLY: f64 = 0.5;

/// The critical path of a run or of one step.
pub(super) struct Path<'a> {
    trace: &'a Trace,
    busy: &'a GpusWorking,
    segments: &'a [Segment<'a>],
    /// `run` or `step`.
    noun: &'static str,
    pub length: Duration,
}

/// When the GPUs work. A host holds up its own GPU, whatever the others do meanwhile.
pub(super) struct GpusWorking {
    any: Intervals,
    /// Empty for a single GPU.
    each: Vec<Intervals>,
}

impl GpusWorking {
    pub fn of(trace: &Trace) -> Self {
        if trace.gpus() == 1 {
            return Self { any: trace.device_working(), each: Vec::new() };
        }
        let mut each = vec![Vec::new(); trace.gpus()];
        for command in trace.commands() {
            each[command.gpu_id().index()].extend(command.working_intervals());
        }
        Self { any: trace.device_working(), each: each.into_iter().map(Intervals::union).collect() }
    }

    fn for_segment(&self, trace: &Trace, segment: &Segment<'_>) -> &Intervals {
        let of_thread = || trace.program.gpu_of_thread(trace.program[segment.step?].thread);
        let gpu = segment.command.map(|id| trace.at(id).gpu_id()).or_else(of_thread);
        gpu.and_then(|gpu| self.each.get(gpu.index())).unwrap_or(&self.any)
    }
}

fn is_latency(segment: &Segment<'_>, label: &str) -> bool {
    segment.activity == Part::Latency && segment.label == label
}

impl<'a> Path<'a> {
    pub fn new(
        trace: &'a Trace,
        busy: &'a GpusWorking,
        segments: &'a [Segment<'a>],
        noun: &'static str,
    ) -> Self {
        Self { trace, busy, segments, noun, length: segments.iter().map(Segment::duration).sum() }
    }

    /// It begins with a verdict and a colon.
    pub fn main_cause(&self) -> String {
        if self.segments.is_empty() {
            return "Nothing in this run takes any time.".to_owned();
        }
        let [kernels, transfers, communication, clock] =
            [Part::Kernels, Part::Transfers, Part::Communication, Part::ClockWait]
                .map(|part| self.activity(part));
        let (host, device) = (
            self.activity(Part::HostWork) + self.launches() + self.gaps(),
            kernels + transfers + communication,
        );
        if self.share(|_| true) < super::USABLE {
            return "Mostly unexplained: it waits for something that the trace does not show."
                .to_owned();
        }
        if let Some(avoidable) = self.avoidable_wait() {
            return avoidable;
        }
        let sharing = super::sharing::sharing_cause(self.trace, self.segments, self.noun);
        if let Some(cause) = sharing.filter(|_| clock < MOSTLY) {
            return cause;
        }
        if clock > host.max(device) {
            return format!(
                "Bound by the clock: {} of the {} waits for a loop's next release, a timeout or a set start. \
             Look at response times, not the makespan.",
                percent(clock),
                self.noun
            );
        }
        let stall = self.stall();
        let cause = match &stall {
            Some((share, text)) if *share >= DOMINANT => {
                return format!("Host-bound: {text}") + &self.syncs();
            }
            _ if communication > (kernels + transfers).max(host)
                || communication >= DOMINANT && host < device =>
            {
                self.communication_bound()
            }
            _ if host > device => {
                self.host_functions(host).unwrap_or_else(|| self.host_bound(host))
            }
            _ if transfers > kernels => self.transfer_bound(),
            _ => self.contention().unwrap_or_else(|| self.compute_bound()),
        };
        cause + &stall.map(|(_, text)| format!(" Also, {text}")).unwrap_or_default() + &self.syncs()
    }

    fn idle_in(&self, segment: &Segment<'_>) -> Duration {
        segment.duration()
            - self.busy.for_segment(self.trace, segment).within(segment.start, segment.end)
    }

    pub fn idle(&self) -> Duration {
        self.segments.iter().map(|segment| self.idle_in(segment)).sum()
    }

    /// The one thing, if any, that keeps the host from launching for long while the GPU has nothing to do.
    fn stall(&self) -> Option<(f64, String)> {
        let program = &self.trace.program;
        let is_known = |segment: &&Segment<'_>| {
            (program.is_replay() || !program.ranges.is_empty())
                && !is_unexplained(self.trace, segment)
        };
        let idle = Breakdown::new(
            long_work(self.segments)
                .filter(is_known)
                .map(|segment| (Part::HostWork, segment.label, self.idle_in(segment))),
        );
        let largest = idle.0.first()?.labels.first()?;
        let (label, time) = (largest.label.as_str(), largest.duration_ns.0);
        let share = Some(time.fraction_of(self.length)).filter(|&share| share >= NOTABLE)?;
        let (place, advice) = match label {
            UNNAMED_WORK | NO_OPERATOR => (
                "in code that the trace does not name".to_owned(),
                "Record with with_stack=True, or mark it with record_function or NVTX, to see what that is.",
            ),
            _ => (
                format!("in {}", shorten(label, 64)),
                match label {
                    _ if label.contains("DataLoader") => {
                        "Give the loader more workers, or make its samples cheaper to load."
                    }
                    _ if label.contains("Malloc")
                        || label.contains("Free")
                        || label.contains("Alloc") =>
                    {
                        "Allocate once, before the loop, or warm up before recording."
                    }
                    _ => {
                        "Make that faster, or move it off the launching thread so that it runs beside the GPU; if it is a first call's set-up, warm up before recording."
                    }
                },
            ),
        };
        Some((
            share,
            format!(
                "the GPU sits idle for {time} ({} of the {}) while the host is {place}, out of {} idle in all. {advice}",
                percent(share),
                self.noun,
                self.idle()
            ),
        ))
    }

    fn communication_bound(&self) -> String {
        let is_coupled = |segment: &Segment<'_>| {
            segment.command.is_some_and(|id| self.trace.at(id).meeting().is_some())
        };
        let coupled =
            self.share(|segment| segment.activity == Part::Communication && is_coupled(segment));
        let advice = match 2.0 * coupled > self.activity(Part::Communication) {
            true => ", not counting waits for peers. Send",
            false => {
                ". That includes waiting for the slowest peer, so look at the other ranks first; then send"
            }
        };
        format!(
            "Communication-bound: exchanges with other GPUs take {} of the {}{}{advice} less, or overlap it with kernels.",
            percent(self.activity(Part::Communication)),
            self.noun,
            self.largest(Part::Communication)
        )
    }

    /// Only of what the trace explains.
    fn share(&self, is_counted: impl Fn(&Segment<'_>) -> bool) -> f64 {
        let counted = self
            .segments
            .iter()
            .filter(|segment| is_counted(segment) && !is_unexplained(self.trace, segment));
        counted.map(Segment::duration).sum::<Duration>().fraction_of(self.length)
    }

    fn part(&self, part: Part) -> f64 {
        self.share(|segment| segment.part == part)
    }

    fn activity(&self, activity: Part) -> f64 {
        self.share(|segment| segment.activity == activity)
    }

    fn launches(&self) -> f64 {
        self.share(|segment| segment.activity == Part::CallOverhead || is_latency(segment, LAUNCH))
    }

    fn gaps(&self) -> f64 {
        self.share(|s| s.activity == Part::Latency && ![LAUNCH, UNEXPLAINED].contains(&s.label))
    }

    /// A clause that names the largest label of an activity, if it stands out.
    fn largest(&self, activity: Part) -> String {
        let known = self.segments.iter().filter(|segment| !is_unexplained(self.trace, segment));
        let totals = Breakdown::new(known.map(|s| (s.activity, s.label, s.duration())));
        let largest = totals.of(activity).and_then(|total| total.labels.first());
        match largest.map(|one| (&one.label, one.duration_ns.0.fraction_of(self.length))) {
            Some((label, share)) if share >= NOTABLE && label != UNNAMED_WORK => {
                format!(", most of all {} ({})", shorten(label, 40), percent(share))
            }
            _ => String::new(),
        }
    }

    fn syncs(&self) -> String {
        let syncs: Vec<_> = self.segments.iter().filter_map(|segment| segment.sync).collect();
        if syncs.len() < 3 {
            return String::new();
        }
        let mut titles: Vec<_> =
            syncs.iter().filter_map(|&step| self.trace.program.sync_title(step)).collect();
        titles.sort_unstable();
        let commonest = titles.chunk_by(PartialEq::eq).max_by_key(|same| same.len());
        format!(
            " The host also stops {} to wait for the GPU{}; fewer syncs would let it run ahead.",
            count(syncs.len(), "time"),
            commonest
                .map(|same| format!(
                    ", {} for {}",
                    if same.len() == syncs.len() {
                        "each".to_owned()
                    } else {
                        grouped(same.len()) + " of them"
                    },
                    shorten(&same[0], 100)
                ))
                .unwrap_or_default()
        )
    }

    fn avoidable_wait(&self) -> Option<String> {
        let trace = self.trace;
        let hung = self.share(|s| {
            s.activity != Part::Latency
                && s.command.is_some_and(|id| trace.record(id).state == State::Reset)
        });
        let unflushed = self.share(|s| {
            s.part == Part::FlushWait
                && !matches!(s.activity, Part::Kernels | Part::Transfers | Part::Communication)
        });
        let noun = self.noun;
        if hung >= NOTABLE {
            Some(format!(
                "Bound by a hang: {} of the {noun} waits for the watchdog to reset a hung command.",
                percent(hung)
            ))
        } else if self.lost_to_channels() >= NOTABLE {
            let waits = self.segments.iter().filter(|own| own.part == Part::ChannelWait);
            let holder = waits.filter_map(|own| Some((own.duration(), own.command?))).max();
            let queue = holder.map_or(QueueId(0), |(_, id)| trace.at(id).queue_id());
            let (queues, channels) =
                (trace.program.queues_beside(queue), trace.spec().channels.unwrap_or(0));
            Some(format!(
                "Bound by hardware channels: {queues} streams share {channels}, so ready kernels are stuck behind \
                 other streams' kernels for {} of the {noun}. Raise CUDA_DEVICE_MAX_CONNECTIONS, use at most \
                 {channels} streams, or launch breadth-first across them.",
                percent(self.part(Part::ChannelWait))
            ))
        } else if unflushed >= NOTABLE {
            Some(format!(
                "Bound by late flushes: commands sit on the host, not yet sent to the device, for {} of the {noun}. \
                 Flush after enqueuing, or call into the queue more often to refill its window.",
                percent(self.part(Part::FlushWait))
            ))
        } else {
            None
        }
    }

    /// The most that more channels could gain. What holds a channel has to run all the same, so only the work after the
    /// first holder's can move. None of it can run beside a kernel that fills the device.
    fn lost_to_channels(&self) -> f64 {
        let is_wait = |segment: &Segment<'_>| segment.part == Part::ChannelWait;
        let queue = |segment: &Segment<'_>| segment.command.map(|id| self.trace.at(id).queue_id());
        let holder = self.segments.iter().find(|own| is_wait(own)).map(queue);
        let from_wait = self.segments.iter().skip_while(|own| !is_wait(own));
        let later = from_wait.skip_while(|own| is_wait(own) && Some(queue(own)) == holder);
        let is_full = |segment: &Segment<'_>| {
            segment.activity == Part::Kernels
                && segment.command.is_some_and(|id| fills_the_device(self.trace, id))
        };
        let movable = later.map(Segment::duration).sum::<Duration>().fraction_of(self.length);
        self.share(|segment| is_wait(segment) && !is_full(segment)).min(movable)
    }

    /// If they are most of the host's share.
    fn host_functions(&self, host: f64) -> Option<String> {
        let is_function = |id| self.trace.record(id).kind == CommandKind::HostFunction;
        let share = self.share(|segment| segment.command.is_some_and(is_function));
        (2.0 * share > host).then(|| {
            format!(
                "Bound by host functions: they hold their queues for {} of the {}, and {} of it passes before the \
                 driver's thread starts them. They run one at a time, so use fewer, or move their work to a thread of your own.",
                percent(share),
                self.noun,
                percent(self.share(|segment| is_latency(segment, FUNCTION_START)))
            )
        })
    }

    /// The host can be on the path while the device works beside it, so only idle time is there to gain.
    fn host_bound(&self, host: f64) -> String {
        let (work, launches, kernels) =
            (self.activity(Part::HostWork), self.launches(), self.activity(Part::Kernels));
        let (idle, noun) = (self.idle().fraction_of(self.length), self.noun);
        let long = long_work(self.segments)
            .map(Segment::duration)
            .sum::<Duration>()
            .fraction_of(self.length);
        let graph = if 2.0 * long < work && !self.trace.program.uses_graphs() {
            ", or replay the launches as a CUDA graph"
        } else {
            ""
        };
        let faster_kernels = if kernels < NOTABLE / 3.0 {
            "faster kernels will not help".to_owned()
        } else {
            format!("faster kernels gain {} at most", percent(kernels))
        };
        if idle < NOTABLE {
            format!(
                "Balanced: the host is {} of the critical path, but the GPU works beside it and is idle for only {} of \
                 the {noun}. By itself a faster host gains little, and {faster_kernels}; speed up both.",
                percent(host),
                percent(idle)
            )
        } else if work > launches + self.gaps() {
            format!(
                "Host-bound: the CPU's own work is {} of the critical path{}, and launches are {}; the GPU is idle for \
                 {} of the {noun}. Move that work off the launching thread{graph}; \
                 {faster_kernels}.",
                percent(work),
                self.largest(Part::HostWork),
                percent(launches),
                percent(idle)
            )
        } else {
            format!(
                "Launch-bound: launch calls and latency take {} of the {noun}, because the kernels are shorter than their \
                 launch overhead. Fuse kernels{}; {faster_kernels}.",
                percent(launches + self.gaps()),
                if self.trace.program.uses_graphs() {
                    ""
                } else {
                    " or launch them as a CUDA graph"
                }
            )
        }
    }

    fn transfer_bound(&self) -> String {
        let share = |direction| {
            self.share(|s| {
                s.activity == Part::Transfers
                    && s.command.and_then(|id| self.trace.record(id).kind.direction())
                        == Some(direction)
            })
        };
        let ways = [
            (Direction::Write, "host-to-device"),
            (Direction::Read, "device-to-host"),
            (Direction::Local, "on-device"),
        ];
        let way = ways
            .into_iter()
            .max_by(|a, b| share(a.0).total_cmp(&share(b.0)))
            .map_or("", |(_, way)| way);
        let is_pageable = |s: &Segment<'_>| {
            s.activity == Part::Transfers
                && s.step.is_some_and(|step| self.trace.program.is_pageable(step))
        };
        let is_staged = self.trace.program.is_replay() || self.trace.spec().link.staging.is_some();
        let advice = if is_staged && 2.0 * self.share(is_pageable) > self.activity(Part::Transfers)
        {
            "Most are of pageable memory, which the host has to stage: pin it, and overlap them with independent kernels."
        } else if self.part(Part::EngineWait) > 0.0 {
            "They queue for one copy engine, so more streams will not help. Move fewer bytes, or use a faster link."
        } else {
            "Move fewer bytes, or overlap them with independent kernels on another stream, from pinned memory."
        };
        let (transfers, largest, noun) =
            (percent(self.activity(Part::Transfers)), self.largest(Part::Transfers), self.noun);
        format!(
            "Transfer-bound: copies, mainly {way}, take {transfers} of the {noun}{largest}. {advice}"
        )
    }

    fn contention(&self) -> Option<String> {
        let share = Some(self.part(Part::Contention)).filter(|&share| share >= NOTABLE)?;
        let all = Interference::all(self.trace);
        let worst = all.iter().find(|own| own.resource != Shortage::Room)?;
        if worst.resource == Shortage::Spread {
            return Some(format!(
                "Bound by contention: kernels are slowed for {} of the {}, most of all {}, whose groups pile up on the \
                 few units that other kernels leave it. It would be faster before or after those than beside them.",
                percent(share),
                self.noun,
                shorten(&worst.slowed, 40),
            ));
        }
        let (resource, advice) = match worst.resource == Shortage::Memory {
            true => (
                "the memory's bandwidth",
                "Move fewer bytes, or pair them with kernels that mostly compute",
            ),
            false => (
                "the units' compute",
                "Make them do less, or pair them with kernels that mostly move memory",
            ),
        };
        Some(format!(
            "Bound by contention: kernels that run together slow each other for {} of the {}, most of all {} slowing {} \
             through {resource}. {advice}; more streams will not help.",
            percent(share),
            self.noun,
            shorten(&worst.by, 40),
            shorten(&worst.slowed, 40),
        ))
    }

    fn crosses_gpus(&self) -> bool {
        let mut gpus =
            self.segments.iter().filter_map(|own| Some(self.trace.at(own.command?).gpu_id()));
        gpus.next().is_some_and(|first| gpus.any(|other| other != first))
    }

    fn compute_bound(&self) -> String {
        let (trace, transfers) = (self.trace, self.activity(Part::Transfers));
        let overhead = self.gaps() + self.launches();
        let holds = self
            .segments
            .iter()
            .filter(|s| s.part == Part::UnitWait && s.activity == Part::Kernels);
        // A kernel that runs in less room than it could fill is labelled with the one that has the rest.
        let holder = holds.max_by_key(|segment| segment.duration()).and_then(|segment| {
            let own = trace.at(segment.command?);
            let rivals = own.slowdowns().iter().map(|slowdown| slowdown.by);
            rivals.chain([own.id()]).find(|&id| trace.at(id).group() == segment.label)
        });
        let advice = match holder.filter(|_| self.part(Part::UnitWait) >= NOTABLE) {
            Some(id) => format!(
                "The GPU is full ({} {}), so they run one after another and more streams will not help. \
                 Make the kernels faster or smaller.",
                shorten(&trace.at(id).title(), 40),
                occupancy(trace, id)
            ),
            None if self.part(Part::UnitWait) >= NOTABLE && trace.program.is_replay() => {
                "The GPU is full, so they wait for room and more streams will not help. \
                 Make the kernels faster or smaller."
                    .to_owned()
            }
            None if transfers >= NOTABLE => format!(
                "Copies take another {}, in turn with them: overlap the two, with the next batch's or chunk's \
                 copy on a stream of its own.",
                percent(transfers)
            ),
            None if self.crosses_gpus() => "They wait for each other, across GPUs too. \
                 Make them faster, or deal them out more evenly."
                .to_owned(),
            None if trace.commands().filter(|c| c.kernels().next().is_some()).count() == 1 => {
                "Only a faster kernel will help.".to_owned()
            }
            None if self.part(Part::SliceWait) > 0.0 => "Their contexts take turns. \
                 Make them faster, or put independent ones on streams of one context, as with MPS."
                .to_owned(),
            None if overhead >= NOTABLE => format!(
                "Make them faster, or fuse them: launches and gaps take {}.",
                percent(overhead)
            ),
            None => "They wait for each other in turn. \
                 Make them faster, or if independent ones share a stream, run them on separate streams."
                .to_owned(),
        };
        let (kernels, largest, noun) =
            (percent(self.activity(Part::Kernels)), self.largest(Part::Kernels), self.noun);
        format!("Compute-bound: kernels take {kernels} of the {noun}{largest}. {advice}")
    }
}
