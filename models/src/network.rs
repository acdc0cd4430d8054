//! What an exchange between GPUs takes with the links to itself.
//!
//! Each GPU has a link to its node's switch and one to the fabric between nodes, and each link has two directions.
//! An exchange first waits out its latency, and then moves its bytes. Of the ways to do it, it takes the fastest.

use cmdsim_sim::Duration;

use crate::spec::Spec;
use crate::{GpuId, Share};

/// Who sends what to whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routing {
    /// Twice round a ring, or through a switch that reduces. Between nodes it is a tree.
    AllReduce,
    /// Once round a ring, each with its own part: an all-gather or a reduce-scatter.
    Ring,
    /// All of it along a chain.
    Broadcast,
    /// A part to each other member.
    AllToAll,
    /// From one GPU's kernel to another's.
    Send,
    /// By a copy engine.
    Copy,
}

/// How an exchange's GPUs lie among the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    gpus: u32,
    nodes: u32,
    /// In any of those nodes.
    fewest: u32,
    most: u32,
}

/// An exchange by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Before any bytes move.
    pub latency: Duration,
    /// While they do.
    pub flow: Duration,
    /// How much of each member's link it then takes, in millionths: within the node, and to the fabric.
    pub loads: [u32; 2],
}

impl Spread {
    /// Of GPUs in ascending order.
    pub fn of(gpus: &[GpuId], spec: &Spec) -> Self {
        let node = |gpu: &GpuId| u32::from(gpu.0) / spec.network.gpus_per_node;
        let sizes = || gpus.chunk_by(|a, b| node(a) == node(b)).map(|same| same.len() as u32);
        Self {
            gpus: gpus.len() as u32,
            nodes: sizes().count() as u32,
            fewest: sizes().min().unwrap_or(1),
            most: sizes().max().unwrap_or(1),
        }
    }

    /// How many times its size each GPU sends, within its node and over the fabric. A node's GPUs share out what leaves it.
    fn volumes(self, routing: Routing) -> [f64; 2] {
        let [gpus, nodes, fewest, most] =
            [self.gpus, self.nodes, self.fewest, self.most].map(f64::from);
        let [within, across] = match routing {
            Routing::AllReduce => [2.0 * (most - 1.0) / most, 2.0 * (nodes - 1.0) / nodes / fewest],
            Routing::Ring => [(gpus - 1.0) / gpus, (gpus - 1.0) / gpus / fewest],
            Routing::Broadcast => [1.0, 1.0 / fewest],
            Routing::AllToAll => [(most - 1.0) / gpus, (gpus - fewest) / gpus],
            Routing::Send | Routing::Copy => [1.0, 1.0],
        };
        [if self.most > 1 { within } else { 0.0 }, if self.nodes > 1 { across } else { 0.0 }]
    }

    /// How many hops follow each other, within nodes and between them.
    fn hops(self, routing: Routing) -> [u32; 2] {
        match routing {
            Routing::AllReduce => [2 * (self.most - 1), 2 * self.nodes.next_power_of_two().ilog2()],
            Routing::Ring | Routing::Broadcast => [self.gpus - self.nodes, self.nodes - 1],
            Routing::AllToAll | Routing::Send | Routing::Copy => [0, (self.nodes > 1).into()],
        }
    }
}

impl Traffic {
    /// Of one whose time is known. It shares no link.
    pub fn lasting(time: Duration) -> Self {
        Self { latency: time, ..Self::default() }
    }

    /// `bytes` is the larger of a member's input and output. Both parts take `scale` times as long.
    pub fn of(spec: &Spec, routing: Routing, spread: Spread, bytes: u64, scale: f64) -> Self {
        if spread.gpus < 2 {
            return Self::default();
        }
        let (network, [within, across], [hops, crossings]) =
            (&spec.network, spread.volumes(routing), spread.hops(routing));
        let moving = |volume: f64, rate: u64| {
            Duration::from_ns_f64(bytes as f64 * volume * 1e9 / rate as f64)
        };
        let pair = if spread.gpus == 2 { network.pair_share.fraction() } else { 1.0 };
        let at = |share: Share| moving(within / (pair * share.fraction()), network.bandwidth);
        let latency = network.setup + network.latency.times(hops.into());
        let bulk_latency =
            network.bulk_setup.map(|setup| setup + network.bulk_latency.times(hops.into()));
        let reduced =
            network.switch_bandwidth.filter(|_| routing == Routing::AllReduce && spread.most > 1);
        let reduced = reduced.map(|rate| {
            (bulk_latency.unwrap_or(latency), moving(1.0 + 1.0 / f64::from(spread.most), rate))
        });
        let ways = match routing {
            Routing::Copy => [
                Some((spec.copy.setup + network.latency, moving(within, network.bandwidth))),
                None,
                None,
            ],
            Routing::Send => {
                [Some((network.direct_setup, moving(within, network.bandwidth))), None, None]
            }
            Routing::AllToAll => [
                Some((network.direct_setup, at(network.direct_share))),
                network.direct_bulk_setup.zip(Some(at(Share::ALL))),
                None,
            ],
            _ => [
                Some((latency, at(network.eager_share))),
                bulk_latency.zip(Some(at(Share::ALL))),
                reduced,
            ],
        };
        let on_fabric = moving(across, spec.fabric.bandwidth);
        let ways = ways.into_iter().flatten().map(|(latency, flow)| (latency, flow.max(on_fabric)));
        let (latency, flow) =
            ways.min_by_key(|&(latency, flow)| latency + flow).unwrap_or_default();
        let load = |busy: Duration| {
            (u128::from(busy.min(flow).as_ps()) * u128::from(Share::ALL.0)
                / u128::from(flow.as_ps().max(1))) as u32
        };
        Self {
            latency: (latency + spec.fabric.latency.times(crossings.into())).scaled(scale),
            flow: flow.scaled(scale),
            loads: [moving(within, network.bandwidth), on_fabric].map(load),
        }
    }

    /// From the meeting to the end.
    pub fn time(self) -> Duration {
        // A given time may be one that an exploration leaves open, and no sum keeps that.
        if self.flow.is_zero() { self.latency } else { self.latency + self.flow }
    }
}
