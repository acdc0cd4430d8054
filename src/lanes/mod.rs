//! A run as lanes of bars over time. Every timeline is made from these: the charts, the page and Perfetto's.
//! They say what each bar is and whose, and nothing of how it looks.

mod bar;
pub(crate) mod categories;
pub(crate) mod choice;
mod device;
mod host;
mod measured;
mod path;
mod ranges;
mod rows;

use cmdsim_models::GpuId;
use cmdsim_sim::{Duration, Time};
use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub(crate) use bar::{Bar, BarRole, Subject, Tags, TagsId};
#[cfg(feature = "charts")]
pub(crate) use bar::{BarForm, TextId};
pub(crate) use rows::{Rows, same_subject};

use crate::input::count;
use crate::program::ThreadId;
use crate::trace::{Event, Outcome, Trace, Why};

/// The kinds of lane, from the top down. `--lanes` takes these words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum LaneKind {
    Path,
    Steps,
    Annotations,
    Host,
    Loops,
    Events,
    Queues,
    Engines,
    /// The compute units, which only their own chart has.
    Units,
}

impl LaneKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Path => "Critical path",
            Self::Steps => "Steps",
            Self::Annotations => "Annotations",
            Self::Host => "Host",
            Self::Loops => "Timed loops",
            Self::Events => "User events",
            Self::Queues => "Queues",
            Self::Engines => "Engines",
            Self::Units => "Compute units",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Lane {
    pub kind: LaneKind,
    pub name: String,
    /// A queue's context and partition, to follow its name.
    pub home: String,
    /// The thread whose time it shows.
    pub thread: Option<ThreadId>,
    /// Of a queue or an engine, where there are several GPUs.
    pub gpu: Option<GpuId>,
    /// Those of one command or pass stand together.
    pub bars: Vec<Bar>,
}

impl Lane {
    pub fn new(kind: LaneKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            home: String::new(),
            thread: None,
            gpu: None,
            bars: Vec::new(),
        }
    }

    /// Its name under its GPU's heading, which an import's names would repeat.
    pub fn own_name(&self) -> &str {
        let rest = self.gpu.and_then(|gpu| self.name.strip_prefix(&format!("GPU {} ", gpu.0)));
        rest.unwrap_or(&self.name)
    }

    /// What stands above it and its like.
    pub fn section(&self) -> String {
        match (self.kind, self.gpu) {
            (LaneKind::Queues, Some(gpu)) => format!("GPU {}", gpu.0),
            (kind, Some(gpu)) => format!("{} of GPU {}", kind.title(), gpu.0),
            (kind, None) => kind.title().to_owned(),
        }
    }
}

/// The lanes of one run, within a window.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lanes {
    pub window: (Time, Time),
    /// In order of kind, and then of GPU. None is empty.
    pub lanes: Vec<Lane>,
    /// When and how the run was cut off, if it was.
    pub cut: Option<(Time, Outcome)>,
    /// How many commands are in the window.
    pub commands: usize,
    /// Whether the engines' lanes would only repeat the queues'.
    pub engines_repeat_queues: bool,
    pub has_several_gpus: bool,
    pub texts: IndexSet<String, RandomState>,
    pub tags: IndexSet<Tags, RandomState>,
}

/// From the end of a prerequisite to the start of the command that had to wait for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MetDependency {
    pub from: (Event, Time),
    pub to: (Event, Time),
    pub is_listed: bool,
    /// Whether it is what really held the command back.
    pub binds: bool,
}

/// The times to show of something that ends at `end`, which are never an empty range.
pub(crate) fn window(from: Option<Time>, to: Option<Time>, end: Time) -> (Time, Time) {
    let (from, to) = (from.unwrap_or_default(), to.unwrap_or(end));
    (from, if to > from { to } else { from + Duration::from_us(1) })
}

/// From the first start to the last end.
pub(crate) fn extent(spans: impl Iterator<Item = (Time, Time)>) -> Option<(Time, Time)> {
    spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
}

impl Trace {
    /// Where a picture of the whole run ends. A deadlock lasts for ever, which a little room after it suggests.
    pub(crate) fn horizon(&self) -> Time {
        match self.outcome {
            Outcome::Deadlock => self.end + self.makespan().scaled(0.15),
            _ => self.end,
        }
    }

    /// What stands under its name.
    pub(crate) fn facts(&self) -> String {
        let commands = count(self.records.len(), "command");
        let mut facts =
            format!("{commands} on {}, makespan {}", self.machine_title(), self.makespan());
        for (key, value) in self.device.overrides.iter().chain(&self.program.params) {
            facts += &format!(", {key}={value}");
        }
        if let Some(own) = self.communication() {
            facts +=
                &format!(", {} of {} of communication exposed", own.exposed_ns.0, own.busy_ns.0);
        }
        facts
    }

    /// What stands above its lanes, beside another run's.
    pub(crate) fn heading(&self, which: &str) -> String {
        match self.reached_its_end() {
            true => format!("{which}: {}", self.makespan()),
            false => format!("{which}: {} at {}", self.outcome, self.makespan()),
        }
    }

    /// Those that were met.
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = MetDependency> {
        self.edges.all().filter_map(|(before, after, why)| {
            let record = self.record(after);
            Some(MetDependency {
                from: (before, self.end_of(before)?),
                to: (after.into(), record.started.get().or(record.finished.get())?),
                is_listed: why == Why::Listed,
                binds: record.cause == before && record.why != Why::Launch,
            })
        })
    }
}

impl Lanes {
    pub fn of(trace: &Trace, window: (Time, Time)) -> Self {
        let cut = (!trace.reached_its_end()).then_some((trace.end, trace.outcome));
        let mut lanes = Self { window, cut, has_several_gpus: trace.gpus() > 1, ..Self::default() };
        lanes.add_ranges(trace);
        lanes.add_threads(trace);
        lanes.add_loops(trace);
        lanes.add_user_events(trace);
        lanes.add_queues_and_engines(trace);
        lanes
    }

    fn add(&mut self, lanes: impl IntoIterator<Item = Lane>) {
        self.lanes.extend(lanes.into_iter().filter(|lane| !lane.bars.is_empty()));
    }

    fn shows(&self, (start, end): (Time, Time)) -> bool {
        start <= self.window.1 && end >= self.window.0
    }

    /// Where something that never ended is drawn to.
    fn for_ever(&self, trace: &Trace) -> Time {
        match trace.outcome {
            Outcome::Deadlock => self.window.1.max(trace.end),
            _ => trace.end,
        }
    }
}
