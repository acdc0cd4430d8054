//! A scenario run over a grid of parameters, devices, what-if factors and seeds.

pub(crate) mod journal;
pub(crate) mod report;
pub(crate) mod results;

use cmdsim_models::spec::FIELDS;
use cmdsim_models::unknown;
use cmdsim_sim::stable_hash;
use rayon::prelude::*;

use crate::analysis::report::Ns;
use crate::device::Device;
use crate::input::{Error, count};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::WhatIf;
use results::{FIGURES, Row, SweepResults};

const POINT_LIMIT: usize = 10_000_000;

/// A grid of variants of one scenario. The last axis varies fastest, and the seed faster still.
///
/// ```
/// let scenario: cmdsim::Scenario = r#"Scenario(params: {"t": "1ms"}, host: [Kernel(time: "{t}")])"#.parse()?;
/// let results = cmdsim::Sweep::new(&scenario).vary("t", ["3ms", "2ms"])?.run();
/// assert!(results.to_string().contains("Best: t=2ms"));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    scenario: Scenario,
    axes: Vec<Axis>,
    seeds: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Axis {
    column: String,
    target: Target,
    values: Vec<String>,
}

#[derive(Clone, Debug)]
enum Target {
    Param(String),
    /// Each loaded once, so that a file which changes meanwhile cannot mix two devices in one sweep.
    Device(Vec<Device>),
    Field(String),
    Scale(String),
    ScaleHost,
    DropSyncs,
}

/// The points whose number leaves `index` when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        numbers
            .filter(|(index, count)| index < count)
            .map(|(index, count)| Self { index, count })
            .ok_or("write it as I/N, with I from 0 to N-1")
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Sweep {
    /// One point: the scenario as it is.
    pub fn new(scenario: &Scenario) -> Self {
        Self { scenario: scenario.clone(), axes: Vec::new(), seeds: vec![scenario.settings.seed] }
    }

    /// Adds an axis. `key` is a parameter, a device field, `device`, `seed`, `scale-host`,
    /// `scale:REGEX` or `drop-syncs`. Each value is tried at once, so that a fault costs no run.
    pub fn vary(
        mut self,
        key: &str,
        values: impl IntoIterator<Item: ToString>,
    ) -> Result<Self, Error> {
        let values: Vec<String> =
            values.into_iter().take(POINT_LIMIT + 1).map(|value| value.to_string()).collect();
        let mut seen = foldhash::HashSet::default();
        if values.is_empty() || values.iter().any(|value| value.is_empty() || !seen.insert(value)) {
            return Err(Error::input(format!(
                "{key} needs a list of different values, none of them empty; a range goes upwards, as in 1..8"
            )));
        }
        let params = &self.scenario.program.declared_params;
        let target = match key.replace('_', "-").as_str() {
            _ if params.iter().any(|param| param == key) => Target::Param(key.to_owned()),
            "seed" => {
                let seed = |value: &String| {
                    value.parse().map_err(|_| {
                        Error::input(format!("a seed is a whole number from 0, not {value:?}"))
                    })
                };
                self.seeds = values.iter().map(seed).collect::<Result<_, _>>()?;
                return self.within_limit();
            }
            "device" => Target::Device(values.iter().map(Device::load).collect::<Result<_, _>>()?),
            "scale-host" => Target::ScaleHost,
            "drop-syncs" => Target::DropSyncs,
            _ if FIELDS.iter().any(|field| field.key == key) => Target::Field(key.to_owned()),
            _ => Target::Scale(key.strip_prefix("scale:").map(str::to_owned).ok_or_else(|| {
                let others = ["device", "seed", "scale-host", "scale:REGEX", "drop-syncs"];
                Error::input(unknown(
                    "parameter or field to vary",
                    key,
                    params
                        .iter()
                        .map(String::as_str)
                        .chain(others)
                        .chain(FIELDS.iter().map(|field| field.key)),
                ))
            })?),
        };
        let clashes = !matches!(target, Target::Device(_))
            && (FIGURES.contains(&key) || ["point", "shard"].contains(&key));
        let column = if clashes { format!("param.{key}") } else { key.to_owned() };
        if self.axes.iter().any(|axis| axis.column == column) {
            return Err(Error::input(format!("{key} is varied twice; list all its values once")));
        }
        self.axes.push(Axis { column, target, values: values.clone() });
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
        let first = self.scenario.settings.seed;
        self.seeds = (0..seeds.clamp(1, POINT_LIMIT + 1) as u64)
            .map(|offset| first.wrapping_add(offset))
            .collect();
        self.within_limit()
    }

    fn within_limit(self) -> Result<Self, Error> {
        let error = || {
            Error::limit(format!(
                "this is over the limit of {}; use fewer values or seeds",
                count(POINT_LIMIT, "point")
            ))
        };
        (self.points() <= POINT_LIMIT).then_some(self).ok_or_else(error)
    }

    /// How many runs there are.
    pub fn points(&self) -> usize {
        self.axes
            .iter()
            .fold(self.seeds.len(), |points, axis| points.saturating_mul(axis.values.len()))
    }

    /// Runs all points, on every core. One that deadlocks or cannot run is a row like the others.
    pub fn run(&self) -> SweepResults {
        self.results(self.rows(&(0..self.points()).collect::<Vec<_>>()).collect())
    }

    pub(crate) fn results(&self, rows: Vec<Row>) -> SweepResults {
        SweepResults::new(self.axes.iter().map(|axis| axis.column.clone()).collect(), rows)
    }

    /// The position on each axis of a variant.
    fn positions(&self, mut variant: usize) -> Vec<usize> {
        let mut positions = vec![0; self.axes.len()];
        for (position, axis) in positions.iter_mut().zip(&self.axes).rev() {
            (*position, variant) = (variant % axis.values.len(), variant / axis.values.len());
        }
        positions
    }

    fn variant(&self, variant: usize) -> Result<Scenario, Error> {
        let (mut params, mut device, mut fields, mut what_ifs) =
            (Vec::new(), None, self.scenario.device().overrides.clone(), Vec::new());
        for (axis, position) in self.axes.iter().zip(self.positions(variant)) {
            let value = &axis.values[position];
            let factor = || {
                value
                    .parse()
                    .map_err(|_| Error::input(format!("a factor is a number, not {value:?}")))
            };
            match &axis.target {
                Target::Param(name) => params.push((name.clone(), value.clone())),
                Target::Device(devices) => device = Some(devices[position].clone()),
                Target::Field(key) => fields.push((key.clone(), value.clone())),
                Target::Scale(regex) => what_ifs.push(WhatIf::scale(regex, factor()?)?),
                Target::ScaleHost => what_ifs.push(WhatIf::scale_host(factor()?)?),
                Target::DropSyncs => {
                    let drops: bool = value.parse().map_err(|_| {
                        Error::input(format!("this needs true or false, not {value:?}"))
                    })?;
                    what_ifs.extend(drops.then(WhatIf::drop_syncs));
                }
            }
        }
        let scenario = self.scenario.with_params(&params)?;
        let mut device = device.unwrap_or_else(|| scenario.device().clone());
        fields.iter().try_for_each(|(key, value)| device.set(key, value).map(drop))?;
        scenario.with_device(device).with_what_ifs(&what_ifs)
    }

    /// Changes with anything that could change a result.
    pub(crate) fn fingerprint(&self) -> String {
        let (program, settings) = (&self.scenario.program, &self.scenario.settings);
        let axes = self
            .axes
            .iter()
            .map(|axis| format!("{:?}{:?}", axis.target, axis.values))
            .collect::<String>();
        let facts = (
            env!("CARGO_PKG_VERSION"),
            &settings.device,
            settings.until,
            &program.params,
            &program.what_ifs,
            program.work_scale,
            &self.seeds,
        );
        // The letter keeps a spreadsheet from reading it as a number.
        format!(
            "h{:016x}",
            stable_hash(program.source.text.bytes().chain(format!("{facts:?}{axes}").into_bytes()))
        )
    }

    /// The rows of these points, which are in ascending order. Each variant is compiled once.
    pub(crate) fn rows<'a>(
        &'a self,
        points: &'a [usize],
    ) -> impl ParallelIterator<Item = Row> + 'a {
        let (seeds, fingerprint) = (self.seeds.len(), self.fingerprint());
        let variants: Vec<&[usize]> = points.chunk_by(|a, b| a / seeds == b / seeds).collect();
        // Points differ in cost, so none is tied to its neighbours' thread.
        variants.into_par_iter().with_max_len(1).flat_map(move |points| {
            let (variant, fingerprint) = (self.variant(points[0] / seeds), fingerprint.clone());
            let positions = self.positions(points[0] / seeds);
            points.par_iter().with_max_len(1).map(move |&point| {
                let seed = self.seeds[point % seeds];
                let trace = variant
                    .as_ref()
                    .map_err(Clone::clone)
                    .and_then(|variant| variant.with_seed(seed).run());
                let values = self
                    .axes
                    .iter()
                    .zip(&positions)
                    .map(|(axis, &position)| axis.values[position].clone());
                let device = variant.as_ref().map_or(self.scenario.device(), Scenario::device);
                let overrides: Vec<_> =
                    device.overrides.iter().map(|(key, value)| format!("{key}={value}")).collect();
                let origin = [
                    device.origin(),
                    &overrides.join(" "),
                    env!("CARGO_PKG_VERSION"),
                    &self.points().to_string(),
                    &fingerprint,
                ]
                .map(str::to_owned);
                Row {
                    point,
                    values: values.collect(),
                    figures: [&[seed.to_string()][..], &figures(trace), &origin].concat(),
                }
            })
        })
    }
}

/// The cells from `status` to `message`.
fn figures(trace: Result<Trace, Error>) -> [String; 8] {
    let trace = match trace {
        Ok(trace) => trace,
        Err(error) => {
            return ["error", "", "", "", "", "", "", error.diagnostics()[0].message()]
                .map(str::to_owned);
        }
    };
    let loops = trace.timed_loops();
    let slowest =
        loops.iter().flat_map(|timed| &timed.passes).filter_map(|pass| pass.response()).max();
    [
        trace.outcome().to_string(),
        trace.records.len().to_string(),
        Ns(trace.makespan()).to_string(),
        Ns(trace.device_span()).to_string(),
        trace.failed_commands().to_string(),
        loops.iter().map(crate::TimedLoop::misses).sum::<usize>().to_string(),
        slowest.map(|time| Ns(time).to_string()).unwrap_or_default(),
        trace.deadlock().map(|report| report.message().to_owned()).unwrap_or_default(),
    ]
}
