//! The figures that show only in their effects, found by simulating until the measurements are met.

use cmdsim_models::{Direction, Load};
use cmdsim_sim::Duration;
use cmdsim_sim::units::{BANDWIDTH, SIZE};
use rayon::prelude::*;

use crate::device::Device;
use crate::program::Program;
use crate::program::command::{Attributes, Body};
use crate::study::accuracy::Measured;

/// What a field can affect, so that other scenarios need not be run for it.
#[derive(Clone, Copy, PartialEq)]
enum Affects {
    Link,
    Copies,
    /// Any scenario that has none of the rest.
    Kernels,
    Graphs,
    Functions,
    Staging,
    Loads,
    Contexts,
}

impl Affects {
    /// The one feature, if any, that a command has and plain ones do not.
    fn feature_of(attributes: &Attributes) -> Option<Self> {
        match attributes.body {
            Body::Kernel(_, load) if load != Load::NONE => Some(Self::Loads),
            Body::Transfer { pageable: true, .. } => Some(Self::Staging),
            Body::HostFunction => Some(Self::Functions),
            _ => attributes.graph.map(|_| Self::Graphs),
        }
    }

    /// A feature's noise is kept out of the plain figures, if there are plain scenarios to give those.
    fn concerns(self, program: &Program, has_plain: bool) -> bool {
        let commands = || program.commands().map(|(_, command)| program.attributes_of(command));
        match self {
            Self::Link | Self::Copies | Self::Kernels if has_plain && !is_plain(program) => false,
            Self::Contexts => program.contexts.len() > 1,
            Self::Link => commands().any(|own| own.kind.crosses_link()),
            Self::Copies => commands().any(|own| own.kind.direction() == Some(Direction::Local)),
            Self::Kernels => commands().next().is_some(),
            feature => commands().any(|own| Self::feature_of(own) == Some(feature)),
        }
    }
}

/// Whether it has no graph, host function, pageable transfer, load, contexts or partitions.
pub(super) fn is_plain(program: &Program) -> bool {
    program
        .commands()
        .all(|(_, command)| Affects::feature_of(program.attributes_of(command)).is_none())
        && program.contexts.is_empty()
        && program.partitions.is_empty()
}

#[derive(Clone, Copy)]
pub(super) enum Range {
    /// In nanoseconds, from this first guess.
    Time(f64),
    /// In bytes a second, likewise.
    Rate(f64),
    Fraction,
    /// A plain number, from this first guess.
    Number(f64),
    /// The simplest first.
    Choice(&'static [&'static str]),
    /// One that could hide the effect of other fields, and so is left until they are near.
    LateChoice(&'static [&'static str]),
    /// Multiples of what the driver reports.
    Multiple,
    /// Each count, serial or not, since a few channels of one sort pass for more of the other.
    Channels,
}

const FIELDS: &[(&str, Affects, Range)] = &[
    ("units.groups", Affects::Kernels, Range::Choice(&["32", "1", "2", "4", "8", "16", "64"])),
    ("units.threads", Affects::Kernels, Range::Multiple),
    ("units.local_memory", Affects::Kernels, Range::Multiple),
    ("channels", Affects::Kernels, Range::Channels),
    ("serial_channels", Affects::Kernels, Range::Choice(&["false", "true"])),
    ("link.write", Affects::Link, Range::Rate(2e10)),
    ("link.read", Affects::Link, Range::Rate(2e10)),
    ("link.arbitration", Affects::Link, Range::Choice(&["policy", "sticky", "fifo"])),
    ("link.duplex", Affects::Link, Range::Fraction),
    ("link.engines", Affects::Link, Range::LateChoice(&["2", "1"])),
    ("link.setup", Affects::Link, Range::Time(2e3)),
    ("latency.handover", Affects::Link, Range::Time(2e3)),
    ("latency.transfer", Affects::Link, Range::Time(2e3)),
    ("copy.bandwidth", Affects::Copies, Range::Rate(4e11)),
    ("copy.setup", Affects::Copies, Range::Time(1e3)),
    ("units.turnaround", Affects::Kernels, Range::Time(500.0)),
    ("units.crowd", Affects::Kernels, Range::Choice(&["None", "20"])),
    ("units.crowd_delay", Affects::Kernels, Range::Time(1e4)),
    ("units.staggered", Affects::Kernels, Range::Choice(&["false", "true"])),
    ("latency.scan", Affects::Kernels, Range::Time(200.0)),
    (
        "latency.cross_queue",
        Affects::Kernels,
        Range::Choice(&["0s", "10ns", "200ns", "1us", "5us", "20us"]),
    ),
    ("latency.signal", Affects::Kernels, Range::Time(4e3)),
    ("latency.graph", Affects::Graphs, Range::Time(3e3)),
    ("latency.graph_gap", Affects::Graphs, Range::Time(1e3)),
    ("latency.host_function", Affects::Functions, Range::Time(3e4)),
    ("link.staging", Affects::Staging, Range::Choice(&["None", "64KiB", "256KiB", "1MiB", "2MiB"])),
    ("link.staged_write", Affects::Staging, Range::Rate(1e10)),
    ("link.staged_read", Affects::Staging, Range::Rate(1e10)),
    ("contention.compute", Affects::Loads, Range::Number(1.0)),
    ("contention.memory", Affects::Loads, Range::Number(1.0)),
    ("context_switch", Affects::Contexts, Range::Time(1e5)),
    ("timeslice", Affects::Contexts, Range::Time(2e6)),
    ("context_state", Affects::Contexts, Range::Time(3e4)),
    ("context_lookahead", Affects::Contexts, Range::LateChoice(&["false", "true"])),
];

/// Fields with the amounts that move them together and keep their sums, which no move of one field does.
type Trade = &'static [(&'static str, f64)];

/// A lone copy shows its setup only in sums with its latencies, and most switches come with a slice and some state.
const TRADES: [(Affects, Trade); 3] = [
    (Affects::Link, &[("link.setup", 1.0), ("latency.transfer", -1.0), ("latency.handover", -0.5)]),
    (Affects::Contexts, &[("context_switch", 1.0), ("context_state", -0.6)]),
    (Affects::Contexts, &[("context_switch", 1.0), ("timeslice", -1.0)]),
];
const MOST_MOVES: usize = 8;

/// The factors that a number is tried larger and smaller by, round after round.
pub(super) const STEPS: [f64; 10] = [2.0, 1.4, 1.2, 1.1, 1.3, 1.05, 1.02, 1.1, 1.007, 1.002];

impl Range {
    pub fn text(self, value: f64) -> String {
        let digits = |kept: i32| {
            let unit = 10f64.powi((libm::log10(value.max(1.0)) as i32 + 1 - kept).max(0));
            ((value / unit).round() * unit) as u64
        };
        match self {
            Self::Time(_) => Duration::from_ns(digits(if value < 1e6 { 3 } else { 4 })).exact(),
            Self::Rate(_) => BANDWIDTH.exact(digits(4)),
            Self::Number(_) => format!("{value:.3}"),
            _ => format!("{:.3}", value.min(1.0)),
        }
    }
}

/// Longer scenarios would take too long to simulate for each guess.
pub(super) const MOST_COMMANDS: u64 = 1_000;
/// Choices are tried only in rounds with steps from this size on, and late ones only with steps up to that size.
const COARSE_STEP: f64 = 1.15;
const FINE_STEP: f64 = 1.01;

pub(super) struct Search<'m> {
    pub device: Device,
    measurements: &'m [Measured],
    /// The fields being searched, each with its present number.
    fields: Vec<(&'static str, Affects, Range, f64)>,
    reported: Device,
    /// The fields that made any difference to the measurements.
    pub informed: Vec<&'static str>,
}

impl<'m> Search<'m> {
    /// Of the unit's limits, only those in `guessed` are searched.
    pub fn new(reported: Device, measurements: &'m [Measured], guessed: &[&str]) -> Self {
        let is_known = |key: &str| {
            ["units.groups", "units.threads", "units.local_memory"].contains(&key)
                && !guessed.contains(&key)
        };
        let mut device = reported.clone();
        let fields =
            FIELDS.iter().filter(|(key, ..)| !is_known(key)).map(|&(key, affects, range)| {
                let value = match range {
                    Range::Time(first) | Range::Rate(first) | Range::Number(first) => first,
                    _ => return (key, affects, range, 1.0),
                };
                device.set(key, range.text(value)).expect("first guesses are valid");
                (key, affects, range, value)
            });
        Self { fields: fields.collect(), device, measurements, reported, informed: Vec::new() }
    }

    /// The logarithm lets many small errors outweigh a few scenarios whose order came out otherwise.
    fn loss(&self, device: &Device, affects: Affects) -> f64 {
        const NOISE_PCT: f64 = 0.3;
        const LOSS_OF_A_FAILED_RUN: f64 = 100.0;
        let has_plain =
            self.measurements.iter().any(|measured| is_plain(&measured.scenario.program));
        let affected = self.measurements.par_iter().filter(|measured| {
            let program = &measured.scenario.program;
            program.size.commands <= MOST_COMMANDS && affects.concerns(program, has_plain)
        });
        let losses = affected.map(|measured| {
            match measured.score(&measured.scenario.with_device(device.clone())) {
                Ok(score) => {
                    libm::log1p((score.makespan_error_pct + score.end_error_pct) / NOISE_PCT)
                }
                Err(_) => LOSS_OF_A_FAILED_RUN,
            }
        });
        // Summed in order, so that the result does not depend on the number of threads.
        losses.collect::<Vec<_>>().iter().sum()
    }

    /// Goes once over every field.
    pub fn round(&mut self, step: f64) {
        let mut known: Option<(Affects, f64)> = None;
        for position in 0..self.fields.len() {
            let (key, affects, range, value) = self.fields[position];
            let mut best = known
                .filter(|(of, _)| *of == affects)
                .map_or_else(|| self.loss(&self.device, affects), |(_, loss)| loss);
            let mut attempt_on = |search: &mut Self, mut device: Device, text: &str| {
                if device.set(key, text).is_err() || device.spec == search.device.spec {
                    return false;
                }
                let loss = search.loss(&device, affects);
                if loss != best && !search.informed.contains(&key) {
                    search.informed.push(key);
                }
                (loss < best).then(|| (best, search.device) = (loss, device)).is_some()
            };
            let mut attempt =
                |search: &mut Self, text: &str| attempt_on(search, search.device.clone(), text);
            match range {
                Range::Choice(_) | Range::Multiple | Range::Channels if step < COARSE_STEP => {}
                Range::LateChoice(_) if step > FINE_STEP => {}
                Range::Choice(choices) | Range::LateChoice(choices) => {
                    choices.iter().for_each(|choice| _ = attempt(self, choice))
                }
                Range::Channels => {
                    for serial_channels in [false, true] {
                        for count in ["None", "1", "2", "4", "8", "16", "32"] {
                            let mut device = self.device.clone();
                            device.spec.serial_channels = serial_channels;
                            attempt_on(self, device, count);
                        }
                    }
                }
                Range::Multiple => {
                    let reported = self.reported.get(key).unwrap_or_default();
                    let (base, unit) = SIZE
                        .parse(&reported)
                        .map_or((reported.parse().unwrap_or(1), ""), |bytes| (bytes, "B"));
                    [2, 3, 4, 6, 8, 9, 10].into_iter().for_each(|halves| {
                        _ = attempt(self, &format!("{}{unit}", base * halves / 2))
                    });
                }
                _ => {
                    for factor in [step, 1.0 / step] {
                        let tries = std::iter::successors(Some(value * factor), |value| {
                            Some(value * factor)
                        })
                        .take(MOST_MOVES);
                        if let Some(moved) =
                            tries.take_while(|&next| attempt(self, &range.text(next))).last()
                        {
                            self.fields[position].3 = moved;
                            break;
                        }
                    }
                }
            }
            known = Some((affects, best));
        }
        for trade in TRADES {
            let mut best = self.loss(&self.device, trade.0);
            for factor in [step, 1.0 / step] {
                for _ in 0..MOST_MOVES {
                    let Some(loss) = self.trade(trade, factor, best) else { break };
                    best = loss;
                }
            }
        }
    }

    /// Moves the fields of a trade, if that gives a loss under `best`.
    fn trade(&mut self, (affects, trade): (Affects, Trade), factor: f64, best: f64) -> Option<f64> {
        let (mut device, mut fields) = (self.device.clone(), self.fields.clone());
        // In proportion to the sum, so that a setup that has shrunk to nothing can grow back.
        let spec = &device.spec;
        let sum = if affects == Affects::Link {
            spec.link.setup + spec.latency.transfer
        } else {
            spec.context_switch
        };
        let shift = sum.as_ns() as f64 * (factor - 1.0) / 2.0;
        for &(key, weight) in trade {
            let (.., range, value) = fields.iter_mut().find(|field| field.0 == key)?;
            *value = Some(*value + shift * weight).filter(|moved| *moved > 0.0)?;
            device.set(key, range.text(*value)).ok()?;
        }
        let loss = Some(self.loss(&device, affects)).filter(|loss| *loss < best)?;
        (self.device, self.fields) = (device, fields);
        Some(loss)
    }

    /// Puts back what no measurement said anything about.
    pub fn finish(mut self) -> (Device, Vec<&'static str>) {
        for (key, ..) in self.fields.iter().filter(|(key, ..)| !self.informed.contains(key)) {
            self.device
                .set(key, self.reported.get(key).unwrap_or_default())
                .expect("a device's own values are valid");
        }
        (self.device, self.informed)
    }
}
