//! Profiler traces as scenarios. An import is a program, not a recording: it has host work, calls
//! and waits, so that it can be run again under other conditions.

mod blocking;
mod call_graph;
mod emit;
mod files;
mod gpus;
mod handover;
mod job;
mod json;
mod kernel_load;
mod kineto;
mod launchers;
mod missing;
mod nesting;
mod notes;
mod nsight;
mod process;
mod properties;
mod recording;
mod repair_json;
mod repair_times;
mod role;
mod scalar;
mod select;
mod timing;
mod waits;

use std::path::Path;

use cmdsim_sim::Duration;

use crate::analysis::timeline::Timeline;
use crate::input::{Error, Stream, count};
use crate::program::Builder;
use crate::scenario::Scenario;
use job::TracedJob;
use notes::Notes;
use notes::wording;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuChoice {
    One(u32),
    All,
}

/// The start of each note that casts doubt on an import.
pub(crate) const WARNING: &str = "warning: ";

/// Which part of a profiler trace to import: all that the busiest device did, and any that the same threads drive, unless changed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(crate) range: Option<String>,
    pub(crate) gpu: Option<GpuChoice>,
    pub(crate) process: Option<String>,
}

impl ImportOptions {
    /// Only this annotated range, such as `ProfilerStep#3`.
    pub fn range(self, name: impl Into<String>) -> Self {
        Self { range: Some(name.into()), ..self }
    }

    /// The device with this id.
    pub fn gpu(self, id: u32) -> Self {
        Self { gpu: Some(GpuChoice::One(id)), ..self }
    }

    /// Every device of every process, coupled by their collectives.
    pub fn all_gpus(self) -> Self {
        Self { gpu: Some(GpuChoice::All), ..self }
    }

    /// The process with this id, or in a merged trace with this in its name.
    pub fn process(self, name: impl Into<String>) -> Self {
        Self { process: Some(name.into()), ..self }
    }
}

/// A PyTorch profiler trace or an Nsight Systems SQLite export, as a scenario. Needs the feature `import`.
///
/// ```
/// use cmdsim::{Import, ImportOptions, WhatIf};
///
/// let import = Import::load("tests/data/pytorch/mlp-serial.json.gz", &ImportOptions::default())?;
/// let overlapped = import.scenario().with_what_if(&WhatIf::overlap("HtoD")?)?;
/// assert!(overlapped.run()?.makespan() < import.recording().makespan());
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Import {
    pub(crate) scenario: Scenario,
    pub(crate) recording: Timeline,
    pub(crate) notes: Vec<String>,
}

impl Import {
    /// Reads a trace, plain or gzipped, or a folder with one for each rank of a job. No file is modified.
    pub fn load(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Self, Error> {
        Self::read(Stream::open_file_or_folder(path.as_ref())?, options)
    }

    pub(crate) fn read(stream: Stream, options: &ImportOptions) -> Result<Self, Error> {
        let (file, mut skipped) = (stream.name.clone(), Vec::new());
        let mut clocks = files::read(stream, options, &mut skipped)?;
        let gpus = clocks.iter().flatten().map(|own| own.devices.len()).sum();
        let is_job = clocks.len() > 1 || gpus > 1 && options.gpu == Some(GpuChoice::All);
        let mut job = match is_job {
            true => files::refuse_too_many(&file, gpus).map(|()| TracedJob::couple(clocks))?,
            false => TracedJob::alone(clocks.swap_remove(0).swap_remove(0)),
        };
        job.notes.append(&mut skipped);
        Self::of(job, &file)
    }

    fn of(job: TracedJob, file: &str) -> Result<Self, Error> {
        let TracedJob { processes, communicators, notes: coupling, mut caveats } = job;
        let (name, (first, _)) = (name_of(file), &processes[0]);
        let gpu = first.recording.gpus.get(&first.recording.gpu).cloned().unwrap_or_default();
        let (device, fields) = gpu.device(emit::pinned_pace(&first.program, &first.recording));
        let mut builder = Builder::new(&name, None);
        if !communicators.is_empty() {
            builder.set_communicators(communicators);
            builder.begin_thread("main".to_owned(), None);
        }
        let mut timeline =
            Timeline::measured(format!("{name} as recorded"), Duration::ZERO, Vec::new());
        let (mut notes, mut unexplained, mut lead_in) = (Notes::default(), Vec::new(), None);
        let mut worded = foldhash::HashSet::default();
        for (mut process, place) in processes {
            let nesting = process.nesting.take().expect("it is emitted once");
            let mut emitter = emit::Emitter::new(&process, &place, nesting, &mut builder, &device);
            timeline.makespan = timeline.makespan.max(emitter.makespan().ok_or_else(|| {
                Error::limit(format!(
                    "{} spans more than 100 days, so some timestamp in it is wrong; pick a part with --range",
                    process.file
                ))
            })?);
            emitter.emit();
            timeline.items.extend(emitter.recorded_items());
            lead_in = lead_in.max(emitter.lead_in);
            unexplained.append(&mut emitter.unexplained);
            let whose = place.first_gpu.map(|gpu| format!("GPU {}: ", gpu.0)).unwrap_or_default();
            let lacks = missing::caveats(&process.program, &process.recording).into_iter();
            let news = lacks.filter(|caveat| worded.insert(wording(caveat)));
            caveats.extend(news.map(|caveat| format!("{whose}{caveat}")));
            notes.merge(process.recording.notes);
        }
        caveats.iter().for_each(|caveat| builder.add_caveat(caveat.clone()));
        builder.set_recorded_on(Some(gpu.name).filter(|name| !name.trim().is_empty()));
        builder.set_recorded_device(fields);
        builder.set_name(name.replace(['{', '}'], "_"));
        let unexplained = (!unexplained.is_empty()).then(|| {
            let (delays, total) = (
                count(unexplained.len(), "long delay"),
                unexplained.iter().copied().sum::<Duration>(),
            );
            format!(
                "{WARNING}no call or wait in the trace accounts for {delays}, {total} in all; \
                 they stay as latency, which no what-if shrinks"
            )
        });
        let held = lead_in.map(|time| format!("inferred a lead-in of {time}, in which the GPU was still at work that the trace does not show, and pinned it with not_before"));
        let notes = notes
            .into_lines()
            .into_iter()
            .chain(coupling)
            .chain(held)
            .chain(unexplained)
            .chain(caveats.iter().map(|caveat| format!("{WARNING}{caveat}")))
            .collect();
        Ok(Self { scenario: Scenario::of(builder.build()?, device), recording: timeline, notes })
    }

    /// The recovered program. Its [text](Scenario::text) can be saved and edited.
    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// The times that the profiler saw, to [compare](crate::Comparison) a replay with.
    pub fn recording(&self) -> &Timeline {
        &self.recording
    }

    /// What was picked, inferred, repaired or skipped.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// A file's name without its endings.
fn name_of(file: &str) -> String {
    let base = Path::new(file).file_name().map_or("trace".into(), |own| own.to_string_lossy());
    let stem = [".gz", ".json", ".sqlite", ".pt.trace"].iter().fold(&*base, |name, ending| {
        let parts = name.split_at_checked(name.len().saturating_sub(ending.len()));
        parts.filter(|(_, last)| last.eq_ignore_ascii_case(ending)).map_or(name, |(stem, _)| stem)
    });
    stem.to_owned()
}
