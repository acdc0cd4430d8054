//! A scenario run over a grid of parameters, devices, what-if factors and seeds.

mod axis;
pub(crate) mod journal;
pub(crate) mod merge;
pub(crate) mod point;
pub(crate) mod report;
pub(crate) mod results;
mod run;
mod saved;
mod shard;

use cmdsim_sim::stable_hash;
use rayon::prelude::*;

pub(crate) use shard::Shard;

use crate::input::{Error, count};
use crate::scenario::Scenario;
use axis::Axis;
use results::{Row, SweepResults};

const POINT_LIMIT: usize = 10_000_000;

pub(crate) fn check_size(points: usize) -> Result<(), Error> {
    let limit = count(POINT_LIMIT, "point");
    (points <= POINT_LIMIT).then_some(()).ok_or_else(|| {
        Error::limit(format!("this is over the limit of {limit}; use fewer values or seeds"))
    })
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
}

impl Sweep {
    /// One point: the scenario as it is.
    pub fn new(scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), axes: Vec::new(), seeds: vec![scenario.settings.seed] }
    }

    /// Adds an axis. `key` is a parameter, a device field, `device`, `seed`, `scale-host`,
    /// `scale:REGEX`, `overlap:REGEX` or `drop-syncs`. Each value is tried at once, so that a fault costs no run.
    pub fn vary(
        mut self,
        key: &str,
        values: impl IntoIterator<Item: ToString>,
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
        let axis = Axis::new(key, values.clone(), &self.scenario)?;
        if self.axes.iter().any(|other| other.column == axis.column) {
            return Err(Error::input(format!("{key} is varied twice; list all its values once")));
        }
        self.axes.push(axis);
        let sweep = self.within_limit()?;
        for (position, value) in values.iter().enumerate() {
            let variant = sweep
                .variant(position)
                .and_then(|variant| variant.program.check_against(&variant.device().spec));
            variant.map_err(|error| error.within(&format!("{key}={value}")))?;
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
        self.results(self.rows(&(0..self.point_count()).collect::<Vec<_>>()).collect())
    }

    pub(crate) fn results(&self, rows: Vec<Row>) -> SweepResults {
        SweepResults::new(self.axes.iter().map(|axis| axis.column.clone()).collect(), rows)
    }

    /// Changes with anything that could change a result.
    pub(crate) fn fingerprint(&self) -> String {
        let (program, settings) = (&self.scenario.program, &self.scenario.settings);
        let axes = self.axes.iter().map(|axis| format!("{axis:?}")).collect::<String>();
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
