//! The critical path: the chain of causes from the start of a run to its end.

mod walker;

use cmdsim_models::CommandId;
use cmdsim_sim::{Duration, Time};
use serde::Serialize;

pub(super) use walker::{At, Walker};

use crate::program::StepId;
use crate::program::range::LONG_WORK;
use crate::trace::{Command, Trace};

/// The label of the latency from a flush to a start.
pub(super) const LAUNCH: &str = "launch";
/// The label of the delay before a host function starts.
pub(super) const FUNCTION_START: &str = "starting host functions";
/// The label of a recorded delay that is far too long to be the driver's.
pub(super) const UNEXPLAINED: &str = "unexplained delay";

/// The label of a recorded delay throughout which other kernels ran.
pub(crate) const OTHER_STREAMS: &str = "other streams' kernels";

/// What a stretch of the critical path was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// The host computes.
    #[strum(to_string = "host work")]
    HostWork,
    /// The host is in an API call.
    #[strum(to_string = "call overhead")]
    CallOverhead,
    /// Between a cause and its effect: a launch, the gap between commands, a wake-up.
    #[strum(to_string = "latency")]
    Latency,
    /// A kernel runs.
    #[strum(to_string = "kernels")]
    Kernels,
    /// A transfer runs.
    #[strum(to_string = "transfers")]
    Transfers,
    /// A command is still with the host.
    #[strum(to_string = "waiting for a flush")]
    FlushWait,
    /// A command is behind another in its hardware channel.
    #[strum(to_string = "waiting for a channel")]
    ChannelWait,
    /// A transfer waits for its copy engine.
    #[strum(to_string = "waiting for an engine")]
    EngineWait,
    /// A kernel waits for room on the compute units.
    #[strum(to_string = "waiting for units")]
    UnitWait,
    /// A set time has not come: a loop's release, a timeout or a `not_before`.
    #[strum(to_string = "waiting for the clock")]
    ClockWait,
    /// A command exchanges data with other devices, or waits for them to.
    #[strum(to_string = "communication")]
    Communication,
    /// In a replay, the GPU is still at work that was launched before the recording began.
    #[strum(to_string = "lead-in")]
    LeadIn,
    /// A kernel runs slower than alone, since others use the units' compute or the device's memory.
    #[strum(to_string = "contention")]
    Contention,
    /// Another context has the GPU.
    #[strum(to_string = "waiting for its slice")]
    SliceWait,
    /// A kernel has given up its room for a more urgent one, or does work that a restart will throw away.
    #[strum(to_string = "preempted")]
    Preempted,
    /// The GPU saves or restores state, for a context switch or a preemption.
    #[strum(to_string = "switching")]
    Switching,
    /// A kernel has done its work, and keeps its room until an event ends.
    #[strum(to_string = "spinning")]
    Spinning,
    /// An exchange between GPUs has started, and its peers never do.
    #[strum(to_string = "waiting for peers")]
    MissingPeer,
}

/// A stretch of the critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment<'t> {
    /// When it begins, which is when the one before ends.
    pub start: Time,
    /// When it ends.
    pub end: Time,
    /// What it counts as. While a command on the path waits for a resource, that is the wait.
    pub part: Part,
    /// What was going on: the same as `part`, or what held the resource.
    pub activity: Part,
    /// What reports group it under.
    pub label: &'t str,
    /// The command that runs, or whose latency this is.
    pub command: Option<CommandId>,
    /// The host's wait that it ends, if it is a wake-up.
    pub(crate) sync: Option<StepId>,
    /// The step that it is put down to.
    pub(crate) step: Option<StepId>,
}

impl Segment<'_> {
    /// Its length.
    pub fn duration(&self) -> Duration {
        self.end.since(self.start)
    }
}

/// Whether a stretch is a wait for something that the profiler did not see.
pub(crate) fn is_unexplained(trace: &Trace, segment: &Segment<'_>) -> bool {
    segment.activity == Part::Latency && segment.label == UNEXPLAINED
        || segment.step.is_some_and(|step| trace.program.is_unrecorded(step))
}

fn share(path: &[Segment<'_>], is_counted: impl Fn(&Segment<'_>) -> bool) -> f64 {
    let rest = || path.iter().filter(|segment| segment.activity != Part::LeadIn);
    let counted: Duration =
        rest().filter(|segment| is_counted(segment)).map(Segment::duration).sum();
    counted.fraction_of(rest().map(Segment::duration).sum())
}

/// Of the path after any lead-in.
pub(crate) fn explained_share(trace: &Trace, path: &[Segment<'_>]) -> f64 {
    1.0 - share(path, |segment| is_unexplained(trace, segment))
}

pub(crate) fn host_share(path: &[Segment<'_>]) -> f64 {
    share(path, |segment| matches!(segment.activity, Part::HostWork | Part::CallOverhead))
}

/// The host work that is in stretches too long for a graph to replace.
pub(crate) fn long_work<'a, 't>(path: &'a [Segment<'t>]) -> impl Iterator<Item = &'a Segment<'t>> {
    let stretches = path.chunk_by(|a, b| a.activity == b.activity && a.end == b.start);
    stretches
        .filter(|same| {
            same[0].activity == Part::HostWork
                && same.iter().map(Segment::duration).sum::<Duration>() >= LONG_WORK
        })
        .flatten()
}

impl Trace {
    /// The chain of causes that set the makespan. It is contiguous from 0 to the end of the run.
    ///
    /// ```
    /// use cmdsim::{Part, Scenario};
    ///
    /// let scenario: Scenario = r#"Scenario(host: [Work(time: "1ms"), Kernel(time: "2ms")])"#.parse()?;
    /// let parts: Vec<_> = scenario.run()?.critical_path().iter().map(|segment| segment.part).collect();
    /// assert_eq!(parts, [Part::HostWork, Part::Kernels]);
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn critical_path(&self) -> Vec<Segment<'_>> {
        let mut walker = Walker::new(self);
        // What ends a background loop is the end of the other threads, and not its own earlier passes.
        let Some((at, end)) = walker.last_in_foreground() else {
            return walker.walk(walker.last(), Time::ZERO, self.end);
        };
        [walker.walk(at, Time::ZERO, end), walker.walk(walker.last(), end, self.end)].concat()
    }
}

impl Part {
    /// What a command's own run counts as.
    pub(crate) fn activity_of(command: Command<'_>) -> Self {
        match command.kind() {
            _ if command.attributes().communication => Self::Communication,
            kind if kind.is_kernel() => Self::Kernels,
            kind if kind.is_device_work() => Self::Transfers,
            _ => Self::HostWork,
        }
    }
}
