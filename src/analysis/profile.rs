//! A run's time by step, module, operator, source line or kernel.

use std::cmp::Reverse;
use std::fmt;
use std::io::{self, Write};
use std::iter::Sum;
use std::ops::AddAssign;

use cmdsim_sim::Duration;
use indexmap::IndexMap;
use serde::Serialize;

use super::path::{Part, Segment};
use crate::input::{escape_formula, grouped, shorten};
use crate::program::range::RangeKind;
use crate::program::{Program, Step, StepId};
use crate::report::{Ns, json, paragraph, percent, table};
use crate::trace::Trace;
use crate::trace::tables::Activity;

const ROWS_SHOWN: usize = 25;

/// What a [`Profile`] has a row for. Time goes to the innermost one around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Grouping {
    /// A profiler step
    Step,
    /// A class of nn.Module
    Module,
    /// An operator
    Operator,
    /// A Python frame that is not PyTorch's own
    Line,
    /// A command's label or name
    Kernel,
}

/// The names of the profiler's steps that launch anything.
pub(crate) fn launching_steps(program: &Program) -> foldhash::HashSet<&str> {
    program.commands().filter_map(|(step, _)| Grouping::Step.of(program, step)).collect()
}

impl Grouping {
    /// What a step comes under, if anything.
    pub(crate) fn of(self, program: &Program, step: StepId) -> Option<&str> {
        let kind = match (self, &program.steps[step.index()]) {
            (Self::Kernel, Step::Command(command)) => {
                let kind = program[command.descriptor].kind.into();
                return program.label_of(step).or(program.name_of(step)).or(Some(kind));
            }
            (Self::Kernel, _) => return None,
            (Self::Step, _) => RangeKind::Step,
            (Self::Module, _) => RangeKind::Module,
            (Self::Operator, _) => RangeKind::Operator,
            (Self::Line, _) => RangeKind::Line,
        };
        program.innermost(step, kind).map(|range| program.range_class(range))
    }

    /// How to get a trace that has them.
    fn advice(self) -> &'static str {
        match self {
            Self::Step => "call the profiler's step() in each iteration",
            Self::Module | Self::Line => "record with torch.profiler.profile(with_stack=True)",
            Self::Operator => {
                "record with ProfilerActivity.CPU, or under torch.autograd.profiler.emit_nvtx()"
            }
            Self::Kernel => "there is no command",
        }
    }
}

/// What one step, or a group of them, took over all its passes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepTimes {
    pub commands: usize,
    pub waits: usize,
    pub gpu: Duration,
    /// Work and launch calls, without waiting.
    pub host: Duration,
    pub path: Duration,
    /// The part of `path` in which a command ran.
    pub gpu_path: Duration,
}

impl AddAssign for StepTimes {
    fn add_assign(&mut self, other: Self) {
        (self.commands, self.waits) = (self.commands + other.commands, self.waits + other.waits);
        (self.gpu, self.host) = (self.gpu + other.gpu, self.host + other.host);
        (self.path, self.gpu_path) = (self.path + other.path, self.gpu_path + other.gpu_path);
    }
}

impl Sum for StepTimes {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|one| total += one);
        total
    }
}

impl Trace {
    /// For each step of the program.
    pub(crate) fn step_times(&self, path: &[Segment<'_>]) -> Vec<StepTimes> {
        let mut times = vec![StepTimes::default(); self.program.sites.len()];
        for command in self.commands() {
            let (record, busy) = (command.record(), command.busy());
            let own = &mut times[record.step.index()];
            own.commands += 1;
            own.gpu += busy.map_or(Duration::ZERO, |_| {
                command.running_time() - command.peer_wait().unwrap_or_default()
            });
            own.host += command.call().1.since(record.queued);
            own.waits += usize::from(command.attributes().may_block());
        }
        for span in self.threads.iter().flat_map(|thread| &thread.spans) {
            let (own, time) = (&mut times[span.step.index()], span.end.since(span.start));
            match span.activity {
                Activity::Work => own.host += time,
                Activity::Blocked(_) if own.commands > 0 => own.host = own.host - time,
                Activity::Blocked(_) => own.waits += usize::from(self.program.is_sync(span.step)),
                _ => {}
            }
        }
        // A sync that found all done has no span.
        for step in self.program.step_ids().filter(|&step| self.program.is_sync(step)) {
            times[step.index()].waits = times[step.index()].waits.max(1);
        }
        for (step, segment) in path.iter().filter_map(|segment| Some((segment.step?, segment))) {
            times[step.index()].path += segment.duration();
            if matches!(segment.activity, Part::Kernels | Part::Transfers | Part::Communication) {
                times[step.index()].gpu_path += segment.duration();
            }
        }
        times
    }

    /// GPU time, host time and time on the critical path, summed at one level.
    ///
    /// ```
    /// use cmdsim::{Grouping, Scenario};
    ///
    /// let scenario: Scenario = r#"Scenario(host: [Range(name: "Linear_0", kind: Module, steps: [Kernel(time: "2ms")])])"#.parse()?;
    /// assert!(scenario.run()?.profile(Grouping::Module).to_string().contains("Linear"));
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn profile(&self, by: Grouping) -> Profile {
        let path = self.critical_path();
        let mut groups = IndexMap::<Option<&str>, StepTimes>::new();
        for (step, times) in self.program.step_ids().zip(self.step_times(&path)) {
            *groups.entry(by.of(&self.program, step)).or_default() += times;
        }
        let known: Duration = groups.values().map(|times| times.path).sum();
        groups.entry(None).or_default().path += self.makespan() - known;
        groups.retain(|name, times| {
            name.is_some() || times.commands > 0 || !(times.host + times.path).is_zero()
        });
        match by {
            Grouping::Step => groups.sort_by_cached_key(|name, _| name.is_none()),
            _ => groups.sort_by_cached_key(|name, times| {
                Reverse((name.is_some(), times.path, times.gpu + times.host))
            }),
        }
        let rows = groups.into_iter().map(|(name, times)| ProfileRow {
            name: name.map(str::to_owned),
            commands: times.commands,
            gpu_ns: Ns(times.gpu),
            host_ns: Ns(times.host),
            critical_path_ns: Ns(times.path),
        });
        let warnings = self.program.caveats.clone();
        Profile {
            name: self.name().to_owned(),
            by,
            makespan_ns: Ns(self.makespan()),
            warnings,
            rows: rows.collect(),
        }
    }
}

/// What `cmdsim explain --by` says of a run. `Display` gives its largest rows.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    name: String,
    by: Grouping,
    makespan_ns: Ns,
    warnings: Vec<String>,
    rows: Vec<ProfileRow>,
}

#[derive(Clone, Debug, Serialize)]
struct ProfileRow {
    /// `None` for all that is in no group.
    name: Option<String>,
    commands: usize,
    gpu_ns: Ns,
    host_ns: Ns,
    critical_path_ns: Ns,
}

impl Profile {
    /// What `cmdsim explain --by --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }

    /// Writes every row. The one for all that is in no group has no name.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record([
            &self.by.to_string(),
            "commands",
            "gpu_ns",
            "host_ns",
            "critical_path_ns",
        ])?;
        for ProfileRow { name, commands, gpu_ns, host_ns, critical_path_ns } in &self.rows {
            csv.serialize((
                name.as_deref().map(escape_formula),
                commands,
                gpu_ns,
                host_ns,
                critical_path_ns,
            ))?;
        }
        csv.flush()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Ns(makespan), by) = (self.makespan_ns, self.by);
        writeln!(f, "{} by {by}, in {makespan}", shorten(&self.name, 60))?;
        let named = self.rows.iter().filter(|row| row.name.is_some()).count();
        let shown = self
            .rows
            .iter()
            .enumerate()
            .filter(|(position, row)| *position < ROWS_SHOWN || row.name.is_none());
        let mut rows = vec![
            ["on the path", "", "GPU", "host", "commands", &by.to_string()]
                .map(str::to_owned)
                .to_vec(),
        ];
        rows.extend(shown.map(|(_, row)| {
            let (Ns(path), name) = (row.critical_path_ns, row.name.as_ref());
            vec![
                path.to_string(),
                percent(path.fraction_of(makespan)),
                row.gpu_ns.0.to_string(),
                row.host_ns.0.to_string(),
                grouped(row.commands),
                name.map_or_else(|| format!("(in no {by})"), |name| shorten(name, 52)),
            ]
        }));
        table(f, "rrrrrl", &rows)?;
        match named {
            0 => paragraph(
                f,
                "warning: ",
                &format!("this run has no {by} to go by; {}", by.advice()),
            ),
            1..=ROWS_SHOWN => Ok(()),
            _ => writeln!(
                f,
                "  and {} more; -o FILE.csv writes them all",
                grouped(named - ROWS_SHOWN)
            ),
        }
    }
}
