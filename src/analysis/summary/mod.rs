//! A run at a glance.

mod bounds;
mod text;

use std::cmp::Reverse;

use cmdsim_models::Engine;
use cmdsim_sim::Duration;
use serde::Serialize;
use serde_json::{Map, Value};

use super::figures::Figures;
use super::intervals::Intervals;
use super::overlap::{Serialised, serialised};
use super::parboil::TimerReport;
use super::report::{Ns, engine_name, json};
use super::response::LoopFigures;
use super::warnings::warnings;
use crate::trace::{Command, Outcome, Trace};
use bounds::LowerBounds;

const LONGEST_SHOWN: usize = 3;

/// The figures of a run. `Display` gives what `cmdsim run` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    name: String,
    #[serde(flatten)]
    figures: Figures,
    commands: usize,
    failed_commands: usize,
    version: &'static str,
    seed: u64,
    device: String,
    overrides: Map<String, Value>,
    params: Map<String, Value>,
    what_ifs: Vec<String>,
    until_ns: Option<Ns>,
    host_busy_ns: Ns,
    engines: Vec<EngineUse>,
    overlap: Overlap,
    lower_bounds: LowerBounds,
    longest: Vec<Longest>,
    not_overlapped: Vec<Serialised>,
    loops: Vec<LoopFigures>,
    timers: Option<TimerReport>,
    pub(crate) warnings: Vec<String>,
    deadlock: Option<String>,
    #[serde(skip)]
    device_name: String,
    #[serde(skip)]
    is_task_graph: bool,
}

#[derive(Clone, Debug, Serialize)]
struct EngineUse {
    name: &'static str,
    commands: usize,
    busy_ns: Ns,
    busy_pct: f64,
}

/// How long each pair was at work together.
#[derive(Clone, Debug, Serialize)]
struct Overlap {
    kernels_ns: Ns,
    kernels_and_transfers_ns: Ns,
    host_and_device_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct Longest {
    name: String,
    label: Option<String>,
    kind: &'static str,
    queue: String,
    duration_ns: Ns,
}

impl Trace {
    /// Works out the run's figures.
    pub fn summary(&self) -> Summary {
        let makespan = self.makespan();
        let mut runs: [Vec<_>; 4] = Default::default();
        for command in self.commands() {
            if let (Some(engine), Some(busy)) = (command.engine(), command.busy()) {
                runs[engine as usize].push(busy);
            }
        }
        let counts = runs.each_ref().map(Vec::len);
        let busy = runs.map(Intervals::union_and_overlap);
        let engines =
            Engine::ALL.into_iter().filter(|&engine| counts[engine as usize] > 0).map(|engine| {
                let time = busy[engine as usize].0.length();
                EngineUse {
                    name: engine_name(engine, self.spec().link.engines),
                    commands: counts[engine as usize],
                    busy_ns: Ns(time),
                    busy_pct: 100.0 * time.fraction_of(makespan),
                }
            });
        let engines = engines.collect();
        let [(kernels, kernel_overlap), (write, _), (read, _), (local, _)] = busy;
        let (transfers, host) = (Intervals::join(&[write, read, local]), self.host_busy());
        let overlap = Overlap {
            kernels_ns: Ns(kernel_overlap),
            kernels_and_transfers_ns: Ns(kernels.shared_with(&transfers)),
            host_and_device_ns: Ns(host.shared_with(&Intervals::join(&[kernels, transfers]))),
        };
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(k, v)| (k.clone(), v.as_str().into())).collect()
        };
        let loops = self.timed_loops();
        let (figures, loops) = (Figures::new(self, &loops), LoopFigures::of(loops));
        Summary {
            name: self.name().to_owned(),
            figures,
            commands: self.records.len(),
            failed_commands: self.failed_commands(),

            version: env!("CARGO_PKG_VERSION"),
            seed: self.seed,
            device: self.device.origin().to_owned(),
            overrides: pairs(&self.device.overrides),
            params: pairs(&self.program.params),
            what_ifs: self.program.what_ifs.clone(),
            until_ns: (self.outcome == Outcome::Stopped).then_some(Ns(makespan)),
            host_busy_ns: Ns(host.length()),
            engines,
            overlap,
            lower_bounds: LowerBounds::of(self),
            longest: self.longest_commands(),
            not_overlapped: serialised(self),
            loops,
            timers: self.timers(),
            warnings: warnings(self),
            deadlock: self.deadlock().map(|report| report.message().to_owned()),
            device_name: self.device_title().to_owned(),
            is_task_graph: self.edges.from.iter().any(|from| from.command().is_some())
                || self.program.queues.iter().any(|queue| queue.out_of_order),
        }
    }

    fn longest_commands(&self) -> Vec<Longest> {
        let mut top: Vec<(Duration, Command<'_>)> = Vec::new();
        for command in self.commands() {
            let Some((start, end)) = command.busy() else { continue };
            let time = end.since(start);
            if top.get(LONGEST_SHOWN - 1).is_none_or(|(least, _)| time > *least) {
                top.push((time, command));
                top.sort_by_key(|(time, _)| Reverse(*time));
                top.truncate(LONGEST_SHOWN);
            }
        }
        let entry = |(time, command): (Duration, Command<'_>)| Longest {
            name: command.name(),
            label: command.label().map(str::to_owned),
            kind: command.kind().into(),
            queue: command.queue().to_owned(),
            duration_ns: Ns(time),
        };
        top.into_iter().map(entry).collect()
    }
}

impl Summary {
    /// What `cmdsim run --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }
}
