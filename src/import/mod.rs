//! Profiler traces as scenarios. An import is a program, not a recording: it has host work, calls
//! and waits, so that it can be run again under other conditions.

mod blocking;
mod emit;
mod gpus;
mod handover;
mod json;
mod kineto;
mod launchers;
mod load;
mod mend;
mod missing;
mod nesting;
mod nsight;
mod program;
mod properties;
mod recording;
mod repair;
mod role;
mod scalar;
mod select;
mod timing;
mod waits;

use std::path::Path;

use cmdsim_sim::Duration;

use crate::analysis::timeline::Timeline;
use crate::input::{Content, Error, Stream, count};
use crate::scenario::Scenario;

/// Which part of a profiler trace to import: all that the busiest device did, and any that the same threads drive, unless changed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    pub(crate) range: Option<String>,
    pub(crate) gpu: Option<u32>,
    pub(crate) process: Option<String>,
}

impl ImportOptions {
    /// Only this annotated range, such as `ProfilerStep#3`.
    pub fn range(self, name: impl Into<String>) -> Self {
        Self { range: Some(name.into()), ..self }
    }

    /// The device with this id.
    pub fn gpu(self, id: u32) -> Self {
        Self { gpu: Some(id), ..self }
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
    /// Reads a trace, plain or gzipped. The file is never modified.
    pub fn load(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Self, Error> {
        Self::read(Stream::open(path.as_ref())?, options)
    }

    pub(crate) fn read(stream: Stream, options: &ImportOptions) -> Result<Self, Error> {
        let file = stream.name.clone();
        let mut recording = match stream.content() {
            Content::Json => kineto::read(stream, || {
                Path::new(&file).is_file().then(|| Stream::open(Path::new(&file)).ok()).flatten()
            })?,
            Content::Sqlite => nsight::read(stream)?,
            Content::NsysReport => {
                return Err(Error::input(format!(
                    "{file} is an Nsight Systems report; first run `nsys export --type sqlite {file}`"
                )));
            }
            Content::Ron | Content::Csv => {
                return Err(Error::input(format!(
                    "{file} is not a profiler trace; give PyTorch's .json or .json.gz, or Nsight Systems' .sqlite"
                )));
            }
        };
        let range = select::select(&mut recording, &file, options)?;
        let mut program = program::CallGraph::new(&mut recording);
        blocking::infer(&mut program, &recording);
        let typical = timing::Typical::of(&program);
        waits::infer(&mut program, &mut recording, typical);
        handover::infer(&mut program, &mut recording);
        let nesting = nesting::Nesting::new(&program, &mut recording);

        let base = Path::new(&file).file_name().unwrap_or_default().to_string_lossy();
        let name = [".gz", ".json", ".sqlite", ".pt.trace"].iter().fold(&*base, |name, ending| {
            let parts = name.split_at_checked(name.len().saturating_sub(ending.len()));
            parts
                .filter(|(_, last)| last.eq_ignore_ascii_case(ending))
                .map_or(name, |(stem, _)| stem)
        });
        let gpu = recording.gpus.get(&recording.gpu).cloned().unwrap_or_default();
        let (device, fields) = gpu.device(emit::pinned_pace(&program, &recording));
        let mut emitter =
            emit::Emitter::new(&program, &recording, typical, nesting, range, name, &device);

        if emitter.makespan() > Duration::LIMIT {
            return Err(Error::limit(format!(
                "{file} spans more than 100 days, so some timestamp in it is wrong; pick a part with --range"
            )));
        }
        emitter.emit();
        let timeline = emitter.timeline(name);
        let caveats = missing::caveats(&program, &recording);
        caveats.iter().for_each(|caveat| emitter.builder.add_caveat(caveat.clone()));
        emitter.builder.set_recorded_on(Some(gpu.name).filter(|name| !name.trim().is_empty()));
        emitter.builder.set_recorded_device(fields);
        emitter.builder.set_name(name.replace(['{', '}'], "_"));
        let unexplained = (!emitter.unexplained.is_empty()).then(|| {
            let (delays, total) = (count(emitter.unexplained.len(), "long delay"), emitter.unexplained.iter().copied().sum::<Duration>());
            format!("warning: no call or wait in the trace accounts for {delays}, {total} in all; they stay as latency, which no what-if shrinks")
        });
        let held = emitter.lead_in.map(|time| format!("inferred a lead-in of {time}, in which the GPU was still at work that the trace does not show, and pinned it with not_before"));
        let builder = emitter.builder;
        let notes = std::mem::take(&mut recording.notes)
            .into_lines()
            .into_iter()
            .chain(held)
            .chain(unexplained)
            .chain(caveats.iter().map(|caveat| format!("warning: {caveat}")))
            .collect();
        drop((program, recording));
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
