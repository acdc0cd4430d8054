//! From a file and the options that every command shares to a scenario that is ready to run.

use std::path::Path;
use std::sync::Arc;

use cmdsim_sim::Duration;
use serde::Serialize;

use super::output::time;
use super::terminal;
use crate::analysis::compare::Comparison;
use crate::analysis::report::Ns;
use crate::analysis::timeline::Timeline;
use crate::device::Device;
use crate::import::{Import, ImportOptions};
use crate::input::{Content, Error, Stream, count};
use crate::scenario::{Choices, Scenario};
use crate::whatif::WhatIf;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Simulation")]
pub(super) struct Options {
    /// A preset or a device file, in place of the scenario's
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// Change one field of the device, such as policy=edf or counter.bits=32
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Give one of the scenario's `params` another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    param: Vec<(String, String)>,
    /// The seed of all draws, in place of the scenario's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop at this virtual time, such as 20ms
    #[arg(long, value_name = "TIME", value_parser = time, allow_hyphen_values = true)]
    until: Option<Duration>,
    #[command(flatten)]
    what_ifs: WhatIfs,
    #[command(flatten)]
    part: TracePart,
    /// First rescale the host so that the run takes this long, as it does without the profiler
    #[arg(long, value_name = "TIME", value_parser = time)]
    unprofiled: Option<Duration>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "What if")]
struct WhatIfs {
    /// Commands whose name, label or operator matches take FACTOR times as long
    #[arg(long, value_name = "REGEX=FACTOR")]
    scale: Vec<String>,
    /// Host work and calls take FACTOR times as long; 0 is like a CUDA graph
    #[arg(long, value_name = "FACTOR", allow_hyphen_values = true)]
    scale_host: Option<f64>,
    /// The host waits for the device only the last time
    #[arg(long)]
    drop_syncs: bool,
    /// Matching commands move to a queue of their own
    #[arg(long, value_name = "REGEX")]
    overlap: Vec<String>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Profiler traces")]
pub(super) struct TracePart {
    /// Replay only this annotated range, such as 'ProfilerStep#3'
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Replay this device, and not the busiest
    #[arg(long, value_name = "N")]
    gpu: Option<u32>,
}

/// A scenario before its what-ifs.
pub(super) struct Loaded {
    pub scenario: Scenario,
    pub replay: Option<Replay>,
}

/// How far an import can be trusted.
#[derive(Serialize)]
pub(super) struct Replay {
    notes: Vec<String>,
    recorded_device_span_ns: Ns,
    device_span_error_pct: f64,
    end_error_pct: f64,
    #[serde(skip)]
    pub recording: Timeline,
    #[serde(skip)]
    host_share: f64,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

pub(super) fn open(path: &Path) -> Result<Stream, Error> {
    if path == Path::new("-") {
        Stream::new("stdin".to_owned(), std::io::stdin(), 0)
    } else {
        Stream::open(path)
    }
}

impl TracePart {
    /// Imports a trace, replays it once, and says how that went.
    pub fn import(&self, stream: Stream) -> Result<(Scenario, Replay), Error> {
        let options = ImportOptions { range: self.range.clone(), gpu: self.gpu };
        let import = terminal::while_reading(stream, |stream| Import::read(stream, &options))?;
        let (trace, recording) = (import.scenario().run()?, import.recording().clone());
        let span = recording.device_span();
        let replay = Replay {
            notes: import.notes().to_vec(),
            recorded_device_span_ns: Ns(span),
            device_span_error_pct: 100.0 * trace.device_span().abs_diff(span).fraction_of(span),
            end_error_pct: 100.0 * Comparison::new((&trace).into(), recording.clone())?.end_error(),
            host_share: trace.host_share(),
            recording,
        };
        let [commands, streams, threads] = [
            (trace.records.len(), "command"),
            (trace.program.queues.len(), "stream"),
            (trace.program.threads.len(), "thread"),
        ]
        .map(|(number, noun)| count(number, noun));
        terminal::note(&format!(
            "imported {commands} on {streams} from {threads}; replay error {:.2}% in device span, {:.2}% in ends",
            replay.device_span_error_pct, replay.end_error_pct
        ));
        replay.notes.iter().for_each(|note| terminal::paragraph("  ", note));
        Ok((import.scenario().clone(), replay))
    }
}

impl Options {
    /// With the what-ifs applied.
    pub fn load(&self, path: &Path) -> Result<Scenario, Error> {
        self.read(open(path)?)?.scenario.with_what_ifs(&self.what_ifs()?)
    }

    pub fn what_ifs(&self) -> Result<Vec<WhatIf>, Error> {
        let WhatIfs { scale, scale_host, drop_syncs, overlap } = &self.what_ifs;
        let scales = scale.iter().map(|text| {
            match text.rsplit_once('=').map(|(regex, factor)| (regex, factor.trim().parse())) {
                Some((regex, Ok(factor))) => WhatIf::scale(regex, factor),
                _ => Err(Error::input(format!(
                    "--scale {text}: write it as REGEX=FACTOR, such as gemm=0.5"
                ))),
            }
        });
        let others = scale_host
            .map(WhatIf::scale_host)
            .into_iter()
            .chain(drop_syncs.then(|| Ok(WhatIf::drop_syncs())));
        scales.chain(others).chain(overlap.iter().map(|regex| WhatIf::overlap(regex))).collect()
    }

    pub fn read(&self, stream: Stream) -> Result<Loaded, Error> {
        let device = self.device.as_ref().map(Device::load).transpose()?;
        let choices = Choices { params: self.param.clone(), device, seed: self.seed };
        let (scenario, replay) = match stream.content() {
            Content::Csv => {
                return Err(Error::input(format!(
                    "{} is a table of results, which only `cmdsim compare` reads; give a scenario or a trace",
                    stream.name
                )));
            }
            Content::Ron => {
                if self.part.range.is_some() || self.part.gpu.is_some() {
                    terminal::note(&format!(
                        "warning: --range and --gpu do nothing to {}, which is a scenario",
                        stream.name
                    ));
                }
                (Scenario::compile(&Arc::new(stream.into_source()?), choices)?, None)
            }
            Content::Json | Content::Sqlite | Content::NsysReport => {
                let (scenario, replay) = self.part.import(stream)?;
                let is_unchanged =
                    choices.params.is_empty() && choices.device.is_none() && choices.seed.is_none();
                (
                    if is_unchanged {
                        scenario
                    } else {
                        Scenario::compile(&scenario.program.source, choices)?
                    },
                    Some(replay),
                )
            }
        };
        let mut device = scenario.device().clone();
        for (key, value) in &self.set {
            device
                .set(key, value)
                .map_err(|error| error.within(&format!("--set {key}={value}")))?;
        }
        let mut scenario = scenario.with_device(device);
        if let Some(makespan) = self.unprofiled {
            let factor;
            (scenario, factor) = scenario
                .with_host_rescaled_to(makespan)
                .map_err(|error| error.within("--unprofiled"))?;
            terminal::paragraph(
                "  ",
                &format!(
                    "scaled the host by {factor:.3} to take {makespan}, as without the profiler"
                ),
            );
        } else if replay.as_ref().is_some_and(|replay| replay.host_share > 0.5) {
            terminal::paragraph(
                "  ",
                "warning: this trace is host-bound, and a profiler slows the host, which flatters any host-side gain; \
                --unprofiled TIME first rescales the host to your own timing without it",
            );
        }
        let scenario =
            self.until.map_or_else(|| scenario.clone(), |until| scenario.with_time_limit(until));
        Ok(Loaded { scenario, replay })
    }
}
