//! A scenario run over a grid of parameters, devices, what-if factors and seeds.

mod axis;
pub(crate) mod journal;
pub(crate) mod merge;
pub(crate) mod metric;
pub(crate) mod point;
pub(crate) mod report;
pub(crate) mod results;
mod run;
mod saved;
mod shard;

use std::collections::BTreeSet;

use cmdsim_sim::stable_hash;
use rayon::prelude::*;

pub(crate) use shard::Shard;

use crate::input::{Error, count};
use crate::program::{Step, StepId};
use crate::scenario::Scenario;
use axis::Axis;
#[cfg(feature = "cli")]
pub(crate) use axis::is_what_if;
use metric::Metric;
use results::{Row, SweepResults};

const POINT_LIMIT: usize = 10_000_000;

pub(crate) fn check_size(points: usize) -> Result<(), Error> {
    let limit = count(POINT_LIMIT, "point");
    (points <= POINT_LIMIT).then_some(()).ok_or_else(|| {
        Error::limit(format!("this is over the limit of {limit}; use fewer values or seeds"))
    })
}

/// A timed loop without a name goes by that of its thread.
fn loop_names(scenario: &Scenario) -> impl Iterator<Item = String> {
    let program = &scenario.program;
    let name = |(id, step): (StepId, &Step)| {
        let Step::Repeat(repeat) = step else { return None };
        program
            .name_of(id)
            .or(repeat.is_timed().then(|| program.thread_name(program[id].thread)))
            .map(str::to_owned)
    };
    program.step_ids().zip(&program.steps).filter_map(name)
}

/// A grid of variants of one scenario. The last axis varies fastest, and the seed faster still.
///
/// ```
/// let scenario: cmdsim::Scenario = r#"Scenario(params: {"t": "1ms"}, host: [Kernel(time: "{t}")])"#.parse()?;
/// let results = cmdsim::Sweep::new(&scenario).vary("t", ["3ms", "2ms"])?.run();
/// let best = results.best().unwrap();
/// assert_eq!((best.value("t"), best.makespan()), (Some("2ms"), Some(cmdsim::Duration::from_ms(2))));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    scenario: Scenario,
    axes: Vec<Axis>,
    seeds: Vec<u64>,
    /// If there are several scenarios, which are then the first axis.
    files: Vec<Scenario>,
    /// Those that the variants tried so far have.
    loops: BTreeSet<String>,
}

impl Sweep {
    /// One point: the scenario as it is.
    pub fn new(scenario: &Scenario) -> Self {
        let (seeds, loops) = (vec![scenario.settings.seed], loop_names(scenario).collect());
        Self { scenario: scenario.clone(), axes: Vec::new(), seeds, files: Vec::new(), loops }
    }

    /// One point for each of several scenarios, under the name that it has on the axis `scenario`. All get the seeds
    /// of the first, and every parameter that is varied.
    pub fn over<'s>(
        scenarios: impl IntoIterator<Item = (impl ToString, &'s Scenario)>,
    ) -> Result<Self, Error> {
        let (names, files): (Vec<_>, Vec<_>) = scenarios
            .into_iter()
            .map(|(name, scenario)| (name.to_string(), scenario.clone()))
            .unzip();
        if names.is_empty() || BTreeSet::from_iter(&names).len() < names.len() {
            return Err(Error::input("a sweep needs at least one scenario, and each only once"));
        }
        let (first, loops) = (Self::new(&files[0]), files.iter().flat_map(loop_names).collect());
        Ok(Self { axes: vec![Axis::of_files(names, files.clone())], files, loops, ..first })
    }

    /// Refuses a metric that the results could not have, before any time is spent on them.
    pub(crate) fn check_metric(&self, name: &str) -> Result<(), Error> {
        // The second loop of one name is called `name (2)`.
        let twin = name.rsplit_once('.').map(|(own, _)| own).filter(|own| {
            own.rsplit_once(" (").is_some_and(|(first, _)| self.loops.contains(first))
        });
        Metric::named(name, self.loops.iter().map(String::as_str).chain(twin)).map(drop)
    }

    /// Adds an axis. `key` is a parameter, a device field, `device`, `seed`, or a what-if by the name of
    /// its flag, such as `scale-host`, `scale:REGEX` or `drop-syncs`. Each value is tried at once, so that a fault costs no run.
    pub fn vary(self, key: &str, values: impl IntoIterator<Item: ToString>) -> Result<Self, Error> {
        self.vary_on_ranks(key, values, &[])
    }

    /// If there are `ranks`, a what-if is confined to them.
    pub(crate) fn vary_on_ranks(
        mut self,
        key: &str,
        values: impl IntoIterator<Item: ToString>,
        ranks: &[u32],
    ) -> Result<Self, Error> {
        let values = values.into_iter();
        check_size(values.size_hint().0)?;
        let values: Vec<String> =
            values.take(POINT_LIMIT + 1).map(|value| value.to_string()).collect();
        let mut seen = foldhash::HashSet::default();
        if values.is_empty() || values.iter().any(|value| value.is_empty() || !seen.insert(value)) {
            return Err(Error::input(format!(
                "{key} needs a list of different values, none of them empty; a range goes upwards, as in 1..8"
            )));
        }
        if key == "seed" && !self.scenario.program.declared_params.iter().any(|param| param == key)
        {
            let refusal =
                |value| Error::input(format!("a seed is a whole number from 0, not {value:?}"));
            self.seeds = values
                .iter()
                .map(|value| value.parse().map_err(|_| refusal(value)))
                .collect::<Result<_, _>>()?;
            return self.within_limit();
        }
        let axis = Axis::new(key, values.clone(), &self.scenario)?.on_ranks(ranks);
        if self.axes.iter().any(|other| other.column == axis.column) {
            return Err(Error::input(format!("{key} is varied twice; list all its values once")));
        }
        self.axes.push(axis);
        let mut sweep = self.within_limit()?;
        let variants = sweep.point_count() / sweep.seeds.len();
        for first in (0..variants).step_by(variants / sweep.files.len().max(1)) {
            for (position, value) in (first..).zip(&values) {
                let variant = sweep.variant(position).and_then(|variant| {
                    variant.program.check_against(&variant.device().spec).map(|()| variant)
                });
                let variant = variant.map_err(|error| error.within(&format!("{key}={value}")))?;
                sweep.loops.extend(loop_names(&variant));
            }
        }
        Ok(sweep)
    }

    /// Runs every point with this many seeds, counting up from the scenario's.
    pub fn seeds(mut self, seeds: usize) -> Result<Self, Error> {
        if seeds == 0 {
            return Err(Error::input("a sweep needs at least 1 seed"));
        }
        check_size(seeds)?;
        let first = self.scenario.settings.seed;
        self.seeds = (0..seeds as u64).map(|offset| first.wrapping_add(offset)).collect();
        self.within_limit()
    }

    fn within_limit(self) -> Result<Self, Error> {
        check_size(self.point_count()).map(|()| self)
    }

    /// How many runs there are.
    pub fn point_count(&self) -> usize {
        self.axes
            .iter()
            .fold(self.seeds.len(), |points, axis| points.saturating_mul(axis.values.len()))
    }

    /// Runs all points, on every core. One that deadlocks or cannot run is a row like the others.
    pub fn run(&self) -> SweepResults {
        self.run_counted(|| {})
    }

    /// Calls `progress` after each point.
    pub(crate) fn run_counted(&self, progress: impl Fn() + Sync + Send) -> SweepResults {
        let points = Vec::from_iter(0..self.point_count());
        self.results(self.rows(&points).inspect(|_| progress()).panic_fuse().collect())
    }

    pub(crate) fn results(&self, rows: Vec<Row>) -> SweepResults {
        SweepResults::new(self.axes.iter().map(|axis| axis.column.clone()).collect(), rows)
    }

    /// Changes with anything that could change a result.
    pub(crate) fn fingerprint(&self) -> String {
        let (program, settings) = (&self.scenario.program, &self.scenario.settings);
        let files = self.files.iter().map(|file| Self::new(file).fingerprint());
        let warm_up = (!settings.warm_up.is_zero()).then(|| settings.warm_up.exact());
        let axes = self
            .axes
            .iter()
            .map(|axis| format!("{axis:?}"))
            .chain(files)
            .chain(warm_up)
            .collect::<String>();
        let facts = (
            env!("CARGO_PKG_VERSION"),
            &settings.device,
            settings.until,
            &program.params,
            &program.what_ifs,
            program.call_scale,
            &self.seeds,
        );
        // The letter keeps a spreadsheet from reading it as a number.
        format!(
            "h{:016x}",
            stable_hash(
                program.source().text.bytes().chain(format!("{facts:?}{axes}").into_bytes())
            )
        )
    }
}
