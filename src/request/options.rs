//! The options that every subcommand shares, and how they make a scenario ready to run.

use std::ops::RangeInclusive;
use std::sync::Arc;

use cmdsim_models::policy::PolicyFactory;
use cmdsim_models::spec::FIELDS;
use cmdsim_sim::Duration;

use super::flags::{given_flags, pair, time};
use super::input::{Contents, Input, Loaded};
use super::replay::{HOST_BOUND_WARNING, TracePart};
use super::{Audience, Notice, witnesses};
use crate::device::{Device, OwnPolicy};
use crate::input::{Error, Source, range_ends};
use crate::scenario::{Choices, Scenario};
use crate::whatif::WhatIf;

/// What takes the place of a scenario's own values.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Simulation")]
pub struct RunSettings {
    /// A preset or a device file, in place of the scenario's
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Change one field of the device, such as policy=edf or counter.bits=32
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Give one of the scenario's `params` another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    /// The seed of all draws, in place of the scenario's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[arg(skip)]
    policies: Vec<OwnPolicy>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    settings: RunSettings,
    /// Stop at this virtual time, such as 20ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    until: Option<Duration>,
    /// Leave the passes that are released before this time out of every loop's figures
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    warm_up: Option<Duration>,
    #[command(flatten)]
    what_ifs: WhatIfs,
    #[command(flatten)]
    pub(super) part: TracePart,
    /// First rescale the host so that the run takes this long, as it does without the profiler
    #[arg(long, value_name = "TIME", value_parser = time)]
    unprofiled: Option<Duration>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What if")]
struct WhatIfs {
    /// Commands that match, by name, label or a range around them, take FACTOR times as long
    #[arg(long, value_name = "REGEX=FACTOR")]
    scale: Vec<String>,
    /// Host work and calls take FACTOR times as long
    #[arg(long, value_name = "FACTOR", allow_hyphen_values = true)]
    scale_host: Option<f64>,
    /// Exchanges between GPUs take FACTOR times as long, apart from their waits for peers
    #[arg(long, value_name = "FACTOR", allow_hyphen_values = true)]
    scale_network: Option<f64>,
    /// No rank's kernels or host work take longer than the median rank's
    #[arg(long)]
    median_ranks: bool,
    /// Confine the what-ifs to these GPUs and their threads, such as 0,4..7
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = gpu_range)]
    ranks: Vec<RangeInclusive<u16>>,
    /// Whether a sweep adds some.
    #[arg(skip)]
    sweep_varies_some: bool,
    /// The host waits for the device only the last time
    #[arg(long)]
    drop_syncs: bool,
    /// Matching commands move to a queue of their own
    #[arg(long, value_name = "REGEX")]
    overlap: Vec<String>,
    /// Host work in matching ranges takes FACTOR times as long
    #[arg(long, value_name = "REGEX=FACTOR")]
    scale_work: Vec<String>,
    /// The host no longer waits for the device in matching calls or ranges
    #[arg(long, value_name = "REGEX")]
    drop_sync: Vec<String>,
    /// Matching operators or commands go, host time and all
    #[arg(long, value_name = "REGEX")]
    remove: Vec<String>,
    /// Each run of matching kernels becomes one launch
    #[arg(long, value_name = "REGEX")]
    fuse: Vec<String>,
    /// Matching launches are replayed as a CUDA graph; . matches all
    #[arg(long, value_name = "REGEX")]
    graph: Vec<String>,
    /// Pageable transfers become pinned
    #[arg(long)]
    pin: bool,
}

fn gpu_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    match range_ends(text).map(str::parse) {
        [Ok(first), Ok(last)] if first <= last => Ok(first..=last),
        _ => Err("give a GPU's number, or a range with its first and last, as in 4..7"),
    }
}

fn factored(
    flag: &str,
    text: &str,
    make: fn(&str, f64) -> Result<WhatIf, Error>,
) -> Result<WhatIf, Error> {
    match text.rsplit_once('=').map(|(regex, factor)| (regex, factor.trim().parse())) {
        Some((regex, Ok(factor))) => make(regex, factor),
        _ => {
            Err(Error::input(format!("{flag} {text}: write it as REGEX=FACTOR, such as gemm=0.5")))
        }
    }
}

impl RunSettings {
    fn changes_anything(&self) -> bool {
        self.device.is_some()
            || !self.set.is_empty()
            || !self.param.is_empty()
            || self.seed.is_some()
            || !self.policies.is_empty()
    }

    pub(crate) fn compile(&self, source: &Arc<Source>) -> Result<Scenario, Error> {
        let device = self.device.as_ref().map(Device::load).transpose()?;
        let own = Choices {
            device,
            seed: self.seed,
            policies: self.policies.clone(),
            ..Choices::default()
        };
        let scenario =
            Scenario::compile(source, Choices { params: self.param.clone(), ..own.clone() });
        let scenario = scenario.map_err(|error| {
            // If the file is fine by itself, the fault is in the flags.
            let Some(Ok(plain)) = (!self.param.is_empty()).then(|| Scenario::compile(source, own))
            else {
                return error;
            };
            let is_field = |key: &String| {
                !plain.program.declared_params.contains(key)
                    && FIELDS.iter().any(|field| field.key == key)
            };
            match self.param.iter().find(|(key, _)| is_field(key)) {
                Some((key, value)) => {
                    Error::input(format!("{key} is a field of the device; use --set {key}={value}"))
                }
                None => error.within(
                    &self
                        .param
                        .iter()
                        .map(|(key, value)| format!("--param {key}={value}"))
                        .collect::<Vec<_>>()
                        .join(" "),
                ),
            }
        })?;
        self.set.iter().try_fold(scenario, |scenario, (key, value)| {
            scenario.with_device_field(key, value).map_err(|error| {
                if scenario.program.declared_params.contains(key)
                    && scenario.device().get(key).is_none()
                {
                    return Error::input(format!(
                        "{key} is a parameter of the scenario; use --param {key}={value}"
                    ));
                }
                error.within(&format!("--set {key}={value}"))
            })
        })
    }
}

impl Options {
    /// Those among a subcommand's flags, as they were written.
    pub(crate) fn given(matches: &clap::ArgMatches) -> Vec<String> {
        given_flags::<Self>(matches)
    }

    /// Lets `--set policy=NAME` and a sweep choose a policy of the user's.
    pub fn add_policy(&mut self, name: String, make: PolicyFactory, stops_kernels: bool) {
        self.settings.policies.push(OwnPolicy { name, make, stops_kernels });
    }

    pub fn without_what_ifs(&self) -> Self {
        Self { what_ifs: WhatIfs::default(), ..self.clone() }
    }

    pub fn with_more_what_ifs(&self, sweep_varies_some: bool) -> Self {
        Self { what_ifs: WhatIfs { sweep_varies_some, ..self.what_ifs.clone() }, ..self.clone() }
    }

    /// Those that what-ifs are confined to.
    pub fn ranks(&self) -> Vec<u32> {
        self.what_ifs.ranks.iter().cloned().flatten().map(u32::from).collect()
    }

    pub fn what_ifs(&self) -> Result<Vec<WhatIf>, Error> {
        let WhatIfs {
            scale,
            scale_host,
            scale_network,
            median_ranks,
            ranks,
            sweep_varies_some,
            drop_syncs,
            overlap,
            scale_work,
            drop_sync,
            remove,
            fuse,
            graph,
            pin,
        } = &self.what_ifs;
        let mut all =
            Vec::from_iter(scale.iter().map(|text| factored("--scale", text, WhatIf::scale)));
        all.extend(
            scale_work.iter().map(|text| factored("--scale-work", text, WhatIf::scale_work)),
        );
        all.extend(pin.then(|| Ok(WhatIf::pin())));
        all.extend(scale_host.map(WhatIf::scale_host));
        all.extend(drop_sync.iter().map(|regex| WhatIf::drop_sync(regex)));
        all.extend(remove.iter().map(|regex| WhatIf::remove(regex)));
        all.extend(drop_syncs.then(|| Ok(WhatIf::drop_syncs())));
        all.extend(fuse.iter().map(|regex| WhatIf::fuse(regex)));
        all.extend(graph.iter().map(|regex| WhatIf::graph(regex)));
        all.extend(overlap.iter().map(|regex| WhatIf::overlap(regex)));
        all.extend(scale_network.map(WhatIf::scale_network));
        all.extend(median_ranks.then(|| Ok(WhatIf::median_ranks())));
        if all.is_empty() && !sweep_varies_some && !ranks.is_empty() {
            return Err(Error::input(
                "--ranks confines what-ifs; give some, such as --scale 'gemm=0.5'",
            ));
        }
        let confine = |own: WhatIf| if ranks.is_empty() { own } else { own.on_ranks(self.ranks()) };
        all.into_iter().map(|own| own.map(confine)).collect()
    }

    /// Says how far an import can be trusted, and what these options cannot change.
    pub fn load(&self, input: Input, audience: Audience<'_>) -> Result<Loaded, Error> {
        let (settings, what_ifs, name) = (&self.settings, self.what_ifs()?, input.name);
        if self.part.is_given()
            && !matches!(input.contents, Contents::Trace(_) | Contents::Table(_))
        {
            audience(Notice::warning(format!(
                "--range, --gpu and --process do nothing to {name}, which is a scenario"
            )));
        }
        let (mut scenario, replay, replayed) = match input.contents {
            Contents::Table(_) => {
                return Err(Error::input(format!(
                    "{name} is a table of results, which only `cmdsim compare` reads; give a scenario or a trace"
                )));
            }
            Contents::Witness(_) if settings.changes_anything() || !what_ifs.is_empty() => {
                let own = "its own device, parameters, seed and what-ifs";
                return Err(Error::input(format!(
                    "{name} is a witness, which has {own}; leave them out"
                )));
            }
            Contents::Witness(source) => (witnesses::load(&source, audience)?, None, None),
            Contents::Scenario(source) => (settings.compile(&source)?, None, None),
            Contents::Trace(replay) => {
                replay.report.tell(audience);
                let scenario = match settings.changes_anything() {
                    true => settings.compile(replay.scenario.program.source())?,
                    false => replay.scenario,
                };
                let is_same = !settings.changes_anything()
                    && self.unprofiled.or(self.until).or(self.warm_up).is_none();
                (scenario, Some(replay.report), is_same.then_some(replay.trace))
            }
        };
        // A replay does follow a flush policy.
        let changes_times =
            settings.device.is_some() || settings.set.iter().any(|(key, _)| key != "flush");
        if changes_times && scenario.program.is_replay() {
            audience(Notice::detailed_warning(
                "replayed commands keep their recorded times, so a device changes only what a what-if brings about; \
                 use a what-if, such as --scale HtoD=0.5 for a faster link, or --scale-network 0.5 between GPUs",
            ));
        }
        let late_start = replay.as_ref().and_then(|own| own.late_start);
        if let Some(time) = late_start.filter(|_| !what_ifs.is_empty() || self.unprofiled.is_some())
        {
            let advice = match self.unprofiled {
                Some(_) => "add that to the time that you give --unprofiled",
                None => "go by the time saved, since a speed-up is larger without it",
            };
            audience(Notice::detailed_warning(format!(
                "{time} of this run is the wait for a rank whose trace begins later, which no change shrinks; {advice}"
            )));
        }
        let overstates_host_gains =
            self.unprofiled.is_none() && replay.as_ref().is_some_and(|own| own.is_host_bound);
        if let Some(makespan) = self.unprofiled {
            let factor;
            (scenario, factor) = scenario
                .with_host_rescaled_to(makespan)
                .map_err(|error| error.within("--unprofiled"))?;
            audience(Notice::Detail(format!(
                "scaled the host by {factor:.3} to take {makespan}, as without the profiler"
            )));
        } else if overstates_host_gains {
            audience(Notice::detailed_warning(HOST_BOUND_WARNING));
        }
        let scenario =
            self.until.map_or_else(|| scenario.clone(), |until| scenario.with_time_limit(until));
        let scenario =
            self.warm_up.map_or_else(|| scenario.clone(), |time| scenario.with_warm_up(time));
        Ok(Loaded { scenario, what_ifs, replay, replayed, overstates_host_gains })
    }
}
