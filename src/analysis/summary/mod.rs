//! A run at a glance.

mod bounds;
mod shares;
mod text;
mod usage;

use cmdsim_models::CommandId;
use cmdsim_sim::Duration;
use serde::Serialize;
use serde_json::{Map, Value};

use super::communication::Communication;
use super::figures::Figures;
use super::intervals::means;
use super::overlap::Serialised;
use super::parboil::TimerReport;
use super::ranks::Ranks;
use super::response::LoopFigures;
use super::warnings::warnings;
use crate::report::{Ns, json};
use crate::trace::{Outcome, Trace};
use bounds::LowerBounds;
use shares::Shares;
use usage::Usage;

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
    #[serde(skip_serializing_if = "Map::is_empty")]
    draws: Map<String, Value>,
    what_ifs: Vec<String>,
    until_ns: Option<Ns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warm_up_ns: Option<Ns>,
    gpus: usize,
    #[serde(skip_serializing_if = "Ranks::is_empty")]
    ranks: Ranks,
    host_busy_ns: Ns,
    engines: Vec<EngineUse>,
    #[serde(flatten)]
    shares: Shares,
    overlap: Overlap,
    #[serde(skip_serializing_if = "Option::is_none")]
    communication: Option<Communication>,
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

/// Of several GPUs, its time is the mean.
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
    /// Whether the run ended first, so that this is only its time so far.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

impl Trace {
    /// Works out the run's figures.
    pub fn summary(&self) -> Summary {
        let makespan = self.makespan();
        let usage = Usage::of(self);
        let mut by_name = indexmap::IndexMap::<_, Vec<_>>::new();
        for ((_, engine), own) in self.plan.topology.engines().zip(&usage.engines) {
            by_name.entry(engine.name).or_default().push(own);
        }
        let engines = by_name.into_iter().map(|(name, all)| {
            let [busy] = means(all.iter().map(|own| [own.busy.length()]));
            EngineUse {
                name,
                commands: all.iter().map(|own| own.commands).sum(),
                busy_ns: Ns(busy),
                busy_pct: 100.0 * busy.fraction_of(makespan),
            }
        });
        let engines = engines.filter(|own| own.commands > 0).collect();
        let overlap = Overlap {
            kernels_ns: Ns(usage.kernels_together),
            kernels_and_transfers_ns: Ns(usage.kernels_and_transfers),
            host_and_device_ns: Ns(usage.host_and_device),
        };
        let pairs = |pairs: &[(String, String)]| {
            pairs.iter().map(|(k, v)| (k.clone(), v.as_str().into())).collect()
        };
        let loops = self.timed_loops();
        let (figures, loops) =
            (Figures::new(self, usage.device_span, &loops), LoopFigures::of(loops));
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
            draws: pairs(self.program.drawn.as_deref().unwrap_or_default()),
            warm_up_ns: Some(Ns(self.warm_up)).filter(|Ns(time)| !time.is_zero()),
            what_ifs: self.program.what_ifs.clone(),
            until_ns: (self.outcome == Outcome::Stopped).then_some(Ns(makespan)),
            gpus: self.gpus(),
            ranks: Ranks::of(self),
            host_busy_ns: Ns(usage.host),
            engines,
            shares: Shares::of(self, usage.held),
            overlap,
            communication: self.communication(),
            lower_bounds: LowerBounds::of(self, &usage.loads),
            longest: usage.longest.into_iter().map(|entry| self.longest_entry(entry)).collect(),
            not_overlapped: usage.serialised,
            loops,
            timers: self.timers(),
            warnings: warnings(self),
            deadlock: self.deadlock().map(|report| report.message().to_owned()),
            device_name: self.machine_title(),
            is_task_graph: self.edges.all().any(|(from, ..)| from.command().is_some())
                || self.program.queues.iter().any(|queue| queue.out_of_order),
        }
    }

    fn longest_entry(&self, (time, id): (Duration, CommandId)) -> Longest {
        let command = self.at(id);
        Longest {
            name: command.name(),
            label: command.label().map(str::to_owned),
            kind: command.kind().into(),
            queue: command.queue().to_owned(),
            duration_ns: Ns(time),
            unfinished: command.finished().is_none(),
        }
    }
}

impl Summary {
    /// What `cmdsim run --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }
}
