//! Fits the links between GPUs to the times of collectives.

use std::collections::BTreeSet;
use std::fmt;

use cmdsim_models::spec::Spec;
use cmdsim_models::{GpuId, Routing, Spread, Traffic};
use rand::RngExt;
use rayon::prelude::*;

use super::hold_out;
use super::nccl_tests::{CollectiveTime, NcclTests};
use super::search::Range;
use crate::device::Device;
use crate::input::{Error, count, printable};
use crate::program::command::CommandKind;

/// The first guesses are those of a node of H100s. The search can scale all times, or all rates, at once.
const FIELDS: [(&str, Range); 13] = [
    ("network.switch_bandwidth", Range::Rate(2.8e11)),
    ("network.bandwidth", Range::Rate(3.3e11)),
    ("network.pair_share", Range::Number(0.8)),
    ("network.setup", Range::Time(5.2e3)),
    ("network.latency", Range::Time(780.0)),
    ("network.eager_share", Range::Number(0.45)),
    ("network.bulk_setup", Range::Time(1.5e4)),
    ("network.bulk_latency", Range::Time(1.1e3)),
    ("network.direct_setup", Range::Time(7e3)),
    ("network.direct_share", Range::Number(0.05)),
    ("network.direct_bulk_setup", Range::Time(1.2e4)),
    ("fabric.bandwidth", Range::Rate(3.5e10)),
    ("fabric.latency", Range::Time(5e3)),
];
const SEARCHES: u64 = 4;
const MOVES: u32 = 8_000;
/// A test that steps by a few bytes has far more rows than a fit needs.
const MOST_SIZES: usize = 1_000;
const FEWEST_SIZES: usize = 8;

/// The logarithm of each field over its first guess, and then of a factor on all times and one on all rates.
type Guess = [f64; FIELDS.len() + 2];

#[derive(Clone, Copy)]
struct TimedTraffic {
    routing: Routing,
    spread: Spread,
    bytes: u64,
    ns: f64,
}

/// What was fitted, and how well it predicts the sizes that were held out.
#[derive(Clone, Debug)]
pub(super) struct NetworkFit {
    pub informed: Vec<&'static str>,
    pub mean_error: f64,
    worst_error: f64,
    fitted: usize,
    held_out: usize,
    kinds: BTreeSet<CommandKind>,
    gpus: BTreeSet<u32>,
    notes: Vec<String>,
    /// What the logs leave open.
    doubts: Vec<&'static str>,
}

impl TimedTraffic {
    fn of(row: &CollectiveTime, spec: &Spec) -> Self {
        // In the test each GPU sends to the next, so the slowest link sets the time.
        let nodes = match (row.kind, &row.nodes[..]) {
            (CommandKind::Send, [_]) => &[2],
            (CommandKind::Send, _) => &[1, 1][..],
            (_, nodes) => nodes,
        };
        let firsts = (0..).step_by(spec.network.gpus_per_node as usize);
        let gpus = firsts.zip(nodes).flat_map(|(first, gpus)| first..first + gpus);
        let spread = Spread::of(&Vec::from_iter(gpus.map(|own| GpuId(own as u16))), spec);
        Self { routing: row.kind.routing(), spread, bytes: row.bytes, ns: row.time.as_ns_f64() }
    }

    /// The model's time over the measured one.
    fn ratio(&self, spec: &Spec) -> f64 {
        Traffic::of(spec, self.routing, self.spread, self.bytes, 1.0).time().as_ns_f64() / self.ns
    }
}

fn loss(spec: &Spec, rows: &[TimedTraffic]) -> f64 {
    rows.iter().map(|row| libm::log(row.ratio(spec)).abs()).sum::<f64>() / rows.len() as f64
}

fn apply(guess: &Guess, has_switch: bool, spec: &mut Spec) {
    let [.., times, rates] = *guess;
    for (&(key, range), own) in FIELDS.iter().zip(guess) {
        let value = match range {
            Range::Time(first) => (first * libm::exp(own + times)).min(1e9),
            Range::Rate(first) => (first * libm::exp(own + rates)).clamp(1e6, 1e14),
            Range::Number(first) => (first * libm::exp(*own)).clamp(0.001, 1.0),
            _ => unreachable!("no field of the network is a choice"),
        };
        spec.set(key, &range.text(value)).expect("the value is within the field's range");
    }
    spec.network.switch_bandwidth.take_if(|_| !has_switch);
}

/// Random moves that shrink, since a collective takes the fastest of several ways, and that leaves the loss with creases.
fn search(base: &Spec, rows: &[TimedTraffic], has_switch: bool, seed: u64) -> (f64, Spec) {
    /// Keeps what the rows cannot tell apart, such as a setup from the hops of one count of GPUs, in its usual proportion.
    const PULL: f64 = 0.0005;
    let (mut spec, mut random) = (base.clone(), cmdsim_sim::stream(seed, 0, 0));
    let mut best = (f64::INFINITY, Guess::default());
    for done in 0..MOVES {
        let step = 0.6 * libm::pow(0.005, f64::from(done) / f64::from(MOVES));
        let guess = best.1.map(|own| match random.random_ratio(1, 5) {
            true => own + step * random.random_range(-1.0..1.0),
            false => own,
        });
        apply(&guess, has_switch, &mut spec);
        let strayed: f64 = guess[..FIELDS.len()].iter().map(|own| own * own).sum();
        let cost = loss(&spec, rows) + PULL * strayed;
        if cost < best.0 {
            best = (cost, guess);
        }
    }
    apply(&best.1, has_switch, &mut spec);
    (best.0, spec)
}

/// The median of each size that was timed more than once.
fn distinct(mut times: Vec<CollectiveTime>) -> Vec<CollectiveTime> {
    times.sort();
    let same = times.chunk_by(|a, b| (a.kind, &a.nodes, a.bytes) == (b.kind, &b.nodes, b.bytes));
    let medians = Vec::from_iter(same.map(|own| &own[own.len() / 2]));
    medians.iter().copied().step_by(medians.len().div_ceil(MOST_SIZES).max(1)).cloned().collect()
}

impl NetworkFit {
    /// Changes those fields of `spec` that the tests bear on.
    pub fn run(spec: &mut Spec, tests: NcclTests) -> Result<Self, Error> {
        let times = distinct(tests.times);
        if times.len() < FEWEST_SIZES {
            let notes =
                String::from_iter(tests.notes.iter().map(|own| format!(". Left out {own}")));
            return Err(Error::input(format!(
                "a fit needs the times of at least {FEWEST_SIZES} sizes, and the logs have {}; run the tests with -b 1K -e 1G -f 2{notes}",
                times.len()
            )));
        }
        let mut informed = Vec::new();
        let most = times.iter().flat_map(|own| own.nodes.iter().copied()).max().unwrap_or(1);
        if most > spec.network.gpus_per_node || times.iter().any(|own| own.nodes.len() > 1) {
            spec.network.gpus_per_node = most;
            informed.push("network.gpus_per_node");
        }
        let (fitted, held_out) = hold_out(times.iter().map(|row| TimedTraffic::of(row, spec)));
        let base = spec.clone();
        let best = |has_switch| {
            let found = (0..SEARCHES).into_par_iter();
            let found: Vec<_> =
                found.map(|seed| search(&base, &fitted, has_switch, seed)).collect();
            found.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are searches")
        };
        // A switch that reduces is assumed only where the device has one or the times call for it.
        let (cost, with_switch) = best(true);
        let without = base.network.switch_bandwidth.is_none().then(|| best(false));
        *spec = without.filter(|own| own.0 * 0.85 <= cost).map_or(with_switch, |own| own.1);
        let known = Device::from_spec(base);
        for (key, ..) in FIELDS {
            let mut assumed = spec.clone();
            assumed.set(key, &known.get(key).unwrap_or_default()).map_err(Error::input)?;
            if loss(&assumed, &fitted) == loss(spec, &fitted) {
                *spec = assumed;
            } else {
                informed.push(key);
            }
        }
        let mut unbounded = spec.clone();
        unbounded.fabric.bandwidth *= 100;
        let spreads = BTreeSet::from_iter(times.iter().map(|own| &own.nodes));
        let within = spreads.iter().filter(|nodes| nodes.len() == 1).count();
        let doubts = [
            (within == 0).then_some("No test ran within one node, so its links are a guess; add a log of one"),
            (within == 1).then_some("One count of GPUs cannot tell the setup from the hops, so other counts are less sure; add a log of another"),
            (within < spreads.len() && loss(&unbounded, &fitted) - loss(spec, &fitted) < 0.002)
                .then_some("The fabric never set the pace, so its bandwidth may be higher; add a log with one GPU in each node"),
        ];
        let errors = Vec::from_iter(held_out.iter().map(|row| (row.ratio(spec) - 1.0).abs()));
        Ok(Self {
            informed,
            mean_error: errors.iter().sum::<f64>() / errors.len() as f64,
            worst_error: errors.iter().copied().fold(0.0, f64::max),
            fitted: fitted.len(),
            held_out: held_out.len(),
            kinds: times.iter().map(|own| own.kind).collect(),
            gpus: times.iter().map(|own| own.nodes.iter().sum()).collect(),
            notes: tests.notes,
            doubts: doubts.into_iter().flatten().collect(),
        })
    }
}

impl fmt::Display for NetworkFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(all: &BTreeSet<impl ToString>) -> String {
            Vec::from_iter(all.iter().map(ToString::to_string)).join(", ")
        }
        writeln!(
            f,
            "Links between GPUs fitted to {} of {} on {} GPUs.",
            count(self.fitted, "time"),
            list(&self.kinds),
            list(&self.gpus)
        )?;
        write!(
            f,
            "On {} that they were not fitted to: error {:.2}% (worst {:.2}%).",
            count(self.held_out, "size"),
            self.mean_error * 100.0,
            self.worst_error * 100.0
        )?;
        self.doubts.iter().try_for_each(|doubt| write!(f, "\n{doubt}."))?;
        self.notes.iter().try_for_each(|note| write!(f, "\nLeft out {}.", printable(note)))
    }
}
