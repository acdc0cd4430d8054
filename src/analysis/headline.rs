//! The main cause of a run's length, and what to do about it, in plain words.

use cmdsim_models::Direction;
use cmdsim_sim::Duration;

use super::breakdown::Breakdown;
use super::overlap::occupancy;
use super::path::{LAUNCH, Part, Segment, UNEXPLAINED};
use super::report::percent;
use crate::input::{count, shorten};
use crate::trace::{State, Trace};

/// A wait that the program could avoid outright is worth naming from this share on.
const NOTABLE: f64 = 0.15;

struct Path<'a> {
    trace: &'a Trace,
    segments: &'a [Segment<'a>],
}

pub(crate) fn headline(trace: &Trace, segments: &[Segment<'_>]) -> String {
    let scope = if trace.reached_its_end() || trace.deadlock().is_some() {
        ""
    } else {
        "This is of the part before the time limit alone. "
    };
    scope.to_owned() + &main_cause(trace, segments)
}

fn main_cause(trace: &Trace, segments: &[Segment<'_>]) -> String {
    if segments.is_empty() {
        return "Nothing in this run takes any time.".to_owned();
    }
    let path = Path { trace, segments };
    let (kernels, transfers) = (path.activity(Part::Kernels), path.activity(Part::Transfers));
    let host = path.activity(Part::HostWork) + path.launches() + path.gaps();
    let clock = path.activity(Part::ClockWait);
    let unexplained = path.share(|segment| is_latency(segment, UNEXPLAINED));
    if let Some(avoidable) = path.avoidable_wait() {
        avoidable
    } else if unexplained > host.max(kernels + transfers).max(clock) {
        format!(
            "Mostly unexplained: for {} of the run a command waits for something that the trace does not show, \
             such as a graph's kernels or another process. Record again with those in view; no what-if shrinks it.",
            percent(unexplained)
        )
    } else if clock > host.max(kernels + transfers) {
        format!(
            "Bound by the clock: {} of the run waits for a loop's next release, a timeout or a set start. \
             Look at response times, not the makespan.",
            percent(clock)
        )
    } else if host > kernels + transfers {
        path.host_bound(host) + &path.syncs()
    } else if transfers > kernels {
        path.transfer_bound() + &path.syncs()
    } else {
        path.compute_bound() + &path.syncs()
    }
}

fn is_latency(segment: &Segment<'_>, label: &str) -> bool {
    segment.activity == Part::Latency && segment.label == label
}

impl Path<'_> {
    fn share(&self, is_counted: impl Fn(&Segment<'_>) -> bool) -> f64 {
        let counted = self.segments.iter().filter(|segment| is_counted(segment));
        counted.map(Segment::duration).sum::<Duration>().fraction_of(self.trace.makespan())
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
        let totals =
            Breakdown::new(self.segments.iter().map(|s| (s.activity, s.label, s.duration())));
        let largest = totals.of(activity).and_then(|total| total.labels.first());
        match largest.map(|one| (&one.label, one.duration_ns.0.fraction_of(self.trace.makespan())))
        {
            Some((label, share)) if share >= NOTABLE && label != "Work" => {
                format!(", most of all {} ({})", shorten(label, 40), percent(share))
            }
            _ => String::new(),
        }
    }

    fn syncs(&self) -> String {
        match self.segments.iter().filter(|segment| segment.sync.is_some()).count() {
            ..3 => String::new(),
            syncs => format!(
                " The host also stops {} to wait for the GPU; fewer syncs would let it run ahead.",
                count(syncs, "time")
            ),
        }
    }

    fn avoidable_wait(&self) -> Option<String> {
        let trace = self.trace;
        let hung = self.share(|s| {
            s.activity != Part::Latency
                && s.command.is_some_and(|id| trace.record(id).state == State::Reset)
        });
        let unflushed = self.share(|s| {
            s.part == Part::FlushWait && !matches!(s.activity, Part::Kernels | Part::Transfers)
        });
        let (queues, channels) = (trace.program.queues.len(), trace.spec().channels.unwrap_or(0));
        if hung >= NOTABLE {
            Some(format!(
                "Bound by a hang: {} of the run waits for the watchdog to reset a hung command.",
                percent(hung)
            ))
        } else if self.part(Part::ChannelWait) >= NOTABLE {
            Some(format!(
                "Bound by hardware channels: {queues} streams share {channels}, so ready kernels are stuck behind \
                 other streams' kernels for {} of the run. Raise CUDA_DEVICE_MAX_CONNECTIONS, use at most \
                 {channels} streams, or launch breadth-first across them.",
                percent(self.part(Part::ChannelWait))
            ))
        } else if unflushed >= NOTABLE {
            Some(format!(
                "Bound by late flushes: commands sit on the host, not yet sent to the device, for {} of the run. \
                 Flush after enqueuing, or call into the queue more often to refill its window.",
                percent(self.part(Part::FlushWait))
            ))
        } else {
            None
        }
    }

    /// The host can be on the path while the device works beside it, so only idle time is there to gain.
    fn host_bound(&self, host: f64) -> String {
        let (work, launches, kernels) =
            (self.activity(Part::HostWork), self.launches(), self.activity(Part::Kernels));
        let idle = 1.0 - self.trace.device_busy().length().fraction_of(self.trace.makespan());
        let faster_kernels = if kernels < NOTABLE / 3.0 {
            "faster kernels will not help".to_owned()
        } else {
            format!("faster kernels gain {} at most", percent(kernels))
        };
        if idle < NOTABLE {
            format!(
                "Balanced: the host is {} of the critical path, but the GPU works beside it and is idle for only {} of \
                 the run. By itself a faster host gains little, and {faster_kernels}; speed up both.",
                percent(host),
                percent(idle)
            )
        } else if work > launches + self.gaps() {
            format!(
                "Host-bound: the CPU's own work is {} of the critical path{}, and launches are {}; the GPU is idle for \
                 {} of the run. Move that work off the launching thread, or replay the launches as a CUDA graph; \
                 {faster_kernels}.",
                percent(work),
                self.largest(Part::HostWork),
                percent(launches),
                percent(idle)
            )
        } else {
            format!(
                "Launch-bound: launch calls and latency take {} of the run, because the kernels are shorter than their \
                 launch overhead. Fuse kernels or launch them as a CUDA graph; {faster_kernels}.",
                percent(launches + self.gaps())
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
        let advice = if self.part(Part::EngineWait) > 0.0 {
            "They queue for one copy engine, so more streams will not help. Move fewer bytes, or use a faster link."
        } else {
            "Move fewer bytes, or overlap them with independent kernels on another stream, from pinned memory."
        };
        let (transfers, largest) =
            (percent(self.activity(Part::Transfers)), self.largest(Part::Transfers));
        format!(
            "Transfer-bound: copies, mainly {way}, take {transfers} of the run{largest}. {advice}"
        )
    }

    fn compute_bound(&self) -> String {
        let (trace, transfers) = (self.trace, self.activity(Part::Transfers));
        let overhead = self.gaps() + self.launches();
        let holds = self
            .segments
            .iter()
            .filter(|s| s.part == Part::UnitWait && s.activity == Part::Kernels);
        let holder =
            holds.max_by_key(|segment| segment.duration()).and_then(|segment| segment.command);
        let advice = match holder.filter(|_| self.part(Part::UnitWait) >= NOTABLE) {
            Some(id) => format!(
                "The GPU is full ({} {}), so they run one after another and more streams will not help. \
                 Make the kernels faster or smaller.",
                shorten(&trace.at(id).title(), 40),
                occupancy(trace, id)
            ),
            None if transfers >= NOTABLE => format!(
                "Copies take another {}, in turn with them: overlap the two, with the next batch's or chunk's \
                 copy on a stream of its own.",
                percent(transfers)
            ),
            None if trace.commands().filter(|c| c.kernels().next().is_some()).count() == 1 => "Only a faster kernel will help.".to_owned(),
            None if overhead >= NOTABLE => format!("Make them faster, or fuse them: launches and gaps take {}.", percent(overhead)),
            None => "They wait for each other in turn. Make them faster, or run independent ones on separate streams.".to_owned(),
        };
        let (kernels, largest) =
            (percent(self.activity(Part::Kernels)), self.largest(Part::Kernels));
        format!("Compute-bound: kernels take {kernels} of the run{largest}. {advice}")
    }
}
