//! Importing a profiler trace for a request, and telling the user how far to trust it.

use std::sync::Arc;

use cmdsim_sim::Duration;
use serde::Serialize;

use super::{Audience, Notice};
use crate::analysis::compare::Comparison;
use crate::analysis::path::{Segment, explained_share, host_share};
use crate::analysis::timeline::Timeline;
use crate::import::{GpuChoice, Import, ImportOptions, WARNING};
use crate::input::{Error, Stream, count};
use crate::report::{Ns, percent};
use crate::scenario::Scenario;
use crate::trace::Trace;

pub(super) const HOST_BOUND_WARNING: &str = "this trace is host-bound, and a profiler slows the host, which flatters any host-side gain; \
    --unprofiled TIME first rescales the host to your own timing without it";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Profiler traces")]
pub(crate) struct TracePart {
    /// Replay only this annotated range, such as 'ProfilerStep#3'
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Replay this device, and not the busiest; or all of them together
    #[arg(long, value_name = "N|all", value_parser = gpu_choice)]
    gpu: Option<GpuChoice>,
    /// Replay this process, by its id or a part of its name, and not the busiest
    #[arg(long, value_name = "PID")]
    process: Option<String>,
}

fn gpu_choice(text: &str) -> Result<GpuChoice, &'static str> {
    match text.eq_ignore_ascii_case("all") {
        true => Ok(GpuChoice::All),
        false => text.parse().map(GpuChoice::One).or(Err("give a device's number, or all")),
    }
}

/// How far an import can be trusted.
#[derive(Serialize)]
pub(crate) struct ReplayReport {
    notes: Vec<String>,
    recorded_device_span_ns: Ns,
    device_span_error_pct: f64,
    end_error_pct: f64,
    explained_pct: f64,
    #[serde(skip)]
    pub recording: Timeline,
    #[serde(skip)]
    pub is_host_bound: bool,
    /// How much of the critical path waits for a rank's trace to begin, if that is a notable part.
    #[serde(skip)]
    pub late_start: Option<Duration>,
    /// How much was imported, and how well.
    #[serde(skip)]
    headline: String,
}

/// An import, and its first run.
#[derive(Clone)]
pub(crate) struct ReplayedImport {
    pub(crate) scenario: Scenario,
    pub(super) trace: Arc<Trace>,
    pub(crate) report: Arc<ReplayReport>,
}

impl ReplayReport {
    pub fn tell(&self, audience: Audience<'_>) {
        audience(Notice::Line(self.headline.clone()));
        for note in &self.notes {
            audience(
                note.strip_prefix(WARNING)
                    .map_or_else(|| Notice::Detail(note.clone()), Notice::detailed_warning),
            );
        }
    }

    /// The warnings, after its error if that is large.
    pub fn caveats(&self) -> Vec<String> {
        const NOTABLE_PCT: f64 = 1.0;
        let error = (self.device_span_error_pct >= NOTABLE_PCT).then(|| {
            format!(
                "the replay is {:.2}% off its recording in device span",
                self.device_span_error_pct
            )
        });
        error.into_iter().chain(self.warnings()).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.notes.iter().filter_map(|note| Some(note.strip_prefix(WARNING)?.to_owned()))
    }
}

impl TracePart {
    pub fn is_given(&self) -> bool {
        self.range.is_some() || self.gpu.is_some() || self.process.is_some()
    }

    /// Imports a trace, and replays it once.
    pub fn import(&self, stream: Stream) -> Result<ReplayedImport, Error> {
        let options = ImportOptions {
            range: self.range.clone(),
            gpu: self.gpu,
            process: self.process.clone(),
        };
        let Import { scenario, recording, notes } = Import::read(stream, &options)?;
        let trace = scenario.run()?;
        let (span, path) = (recording.device_span(), trace.critical_path());
        let is_late =
            |own: &&Segment<'_>| own.step.is_some_and(|step| trace.program.is_late_start(step));
        let late: Duration = path.iter().filter(is_late).map(Segment::duration).sum();
        let mut replay = ReplayReport {
            notes,
            recorded_device_span_ns: Ns(span),
            device_span_error_pct: 100.0 * trace.device_span().abs_diff(span).fraction_of(span),
            end_error_pct: 100.0 * Comparison::new((&trace).into(), recording.clone())?.end_error(),
            explained_pct: 100.0 * explained_share(&trace, &path),
            is_host_bound: host_share(&path) > 0.5,
            recording,
            late_start: Some(late).filter(|own| own.fraction_of(trace.makespan()) >= 0.05),
            headline: String::new(),
        };
        let [commands, streams, threads] = [
            (trace.records.len(), "command"),
            (trace.program.queues.len(), "stream"),
            (trace.program.threads.iter().filter(|own| !own.steps.is_empty()).count(), "thread"),
        ]
        .map(|(number, noun)| count(number, noun));
        let gpus = if trace.gpus() > 1 { format!(" of {} GPUs", trace.gpus()) } else { "".into() };
        replay.headline = format!(
            "imported {commands} on {streams}{gpus} from {threads}; replay error {:.2}% in device span, {:.2}% in ends; it explains {} of the run",
            replay.device_span_error_pct,
            replay.end_error_pct,
            percent(replay.explained_pct / 100.0)
        );
        Ok(ReplayedImport { scenario, trace: trace.into(), report: replay.into() })
    }
}
