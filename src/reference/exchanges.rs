//! Exchanges between GPUs: who meets whom, how long that takes, and how flows share the links.

use cmdsim_models::Amount;
use cmdsim_models::spec::Spec;
use cmdsim_sim::{Duration, Time};

use super::unroll::Request;
use super::{Scheduled, Simulator};
use crate::program::Program;
use crate::program::command::CommandKind::{
    AllGather, AllReduce, AllToAll, Broadcast, Copy, Receive, ReduceScatter, Send,
};
use crate::program::command::{CommandKind, Descriptor};
use crate::program::exchange::{CommunicatorId, Exchange};

/// One command's view of its exchange.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NaiveExchange {
    /// A `Receive` counts as its `Send`.
    kind: CommandKind,
    communicator: CommunicatorId,
    own: usize,
    senders: Vec<usize>,
    receivers: Vec<usize>,
    bytes: Option<u64>,
    pub latency: Duration,
    pub flow: Duration,
    /// In millionths: of the links within nodes, and of those between them.
    loads: [u128; 2],
}

pub(super) struct NaiveFlow {
    members: Vec<usize>,
    exchange: NaiveExchange,
    /// In picoseconds of time alone, as it was at `since`.
    left: u128,
    since: Time,
    stretch: u128,
}

impl NaiveExchange {
    pub fn new(
        program: &Program,
        spec: &Spec,
        descriptor: &Descriptor,
        exchange: &Exchange,
    ) -> Self {
        let own = program[descriptor.queue].gpu.index();
        let all: Vec<_> =
            program.members(exchange.communicator).iter().map(|gpu| gpu.index()).collect();
        let (kind, senders, receivers) = match (descriptor.kind, exchange.peer) {
            (Receive, Some(from)) => (Send, vec![from.index()], vec![own]),
            (kind, Some(to)) => (kind, vec![own], vec![to.index()]),
            (kind, None) => (kind, all.clone(), all),
        };
        let (communicator, zero) = (exchange.communicator, Duration::ZERO);
        let mut this = Self {
            kind,
            communicator,
            own,
            senders,
            receivers,
            bytes: None,
            latency: zero,
            flow: zero,
            loads: [0; 2],
        };
        match descriptor.amount() {
            Amount::Time(time) => this.latency = time,
            Amount::Bytes(bytes) => this.set_size(spec, bytes, exchange.scale.get()),
        }
        this
    }

    fn gpus(&self) -> Vec<usize> {
        if self.kind.is_collective() {
            self.senders.clone()
        } else {
            [&self.senders[..], &self.receivers].concat()
        }
    }

    fn set_size(&mut self, spec: &Spec, bytes: u64, scale: f64) {
        self.bytes = Some(bytes);
        let (gpus, network) = (self.gpus(), spec.network);
        let node = |gpu: &usize| gpu / network.gpus_per_node as usize;
        let beside: Vec<u64> = gpus
            .iter()
            .map(|gpu| gpus.iter().filter(|other| node(other) == node(gpu)).count() as u64)
            .collect();
        let nodes = gpus.iter().map(node).collect::<std::collections::BTreeSet<_>>().len() as u64;
        let (count, fewest, most) = (
            gpus.len() as u64,
            beside.iter().copied().fold(u64::MAX, u64::min),
            beside.iter().copied().fold(0, u64::max),
        );
        if count == 1 {
            return;
        }
        let levels = (0..).find(|&levels| 1 << levels >= nodes).unwrap_or(0);
        let [n, m, few, many] = [count, nodes, fewest, most].map(|number| number as f64);
        let (within, across, hops, crossings) = match self.kind {
            AllReduce => {
                (2.0 * (many - 1.0) / many, 2.0 * (m - 1.0) / m / few, 2 * (most - 1), 2 * levels)
            }
            AllGather | ReduceScatter => {
                ((n - 1.0) / n, (n - 1.0) / n / few, count - nodes, nodes - 1)
            }
            Broadcast => (1.0, 1.0 / few, count - nodes, nodes - 1),
            AllToAll => ((many - 1.0) / n, (n - few) / n, 0, nodes.min(2) - 1),
            _ => (1.0, 1.0, 0, nodes - 1),
        };
        let (within, across) =
            (if most == 1 { 0.0 } else { within }, if nodes == 1 { 0.0 } else { across });
        let time = |volume: f64, rate: u64| {
            Duration::from_ns_f64(bytes as f64 * volume * 1e9 / rate as f64)
        };
        let pair = if count == 2 { network.pair_share.fraction() } else { 1.0 };
        let (whole, bulk) =
            (time(within, network.bandwidth), time(within / pair, network.bandwidth));
        let eager = |share: cmdsim_models::Share| {
            time(within / (pair * share.fraction()), network.bandwidth)
        };
        let quick_start = network.setup + network.latency.times(hops);
        let slow_start = network.bulk_setup.map(|setup| setup + network.bulk_latency.times(hops));
        let (first, in_bulk) = match self.kind {
            Copy => ((spec.copy.setup + network.latency, whole), None),
            Send => ((network.direct_setup, whole), None),
            AllToAll => {
                ((network.direct_setup, eager(network.direct_share)), network.direct_bulk_setup)
            }
            _ => ((quick_start, eager(network.eager_share)), slow_start),
        };
        let mut ways = vec![first];
        ways.extend(in_bulk.map(|latency| (latency, bulk)));
        if let (AllReduce, Some(rate), 2..) = (self.kind, network.switch_bandwidth, most) {
            ways.push((slow_start.unwrap_or(quick_start), time(1.0 + 1.0 / many, rate)));
        }
        let fabric = time(across, spec.fabric.bandwidth);
        ways.sort_by_key(|&(latency, flow)| latency + flow.max(fabric));
        let (latency, flow) =
            (ways[0].0 + spec.fabric.latency.times(crossings), ways[0].1.max(fabric));
        self.loads = [whole, fabric].map(|busy| {
            (1_000_000 * u128::from(busy.as_ps()))
                .checked_div(flow.as_ps().into())
                .unwrap_or(0)
                .min(1_000_000)
        });
        (self.latency, self.flow) = (latency.scaled(scale), flow.scaled(scale));
    }

    /// Whether two are counted in one series.
    fn is_like(&self, other: &Self) -> bool {
        (self.communicator, &self.senders, &self.receivers)
            == (other.communicator, &other.senders, &other.receivers)
            && (self.kind == other.kind || self.kind.is_collective() && other.kind.is_collective())
    }

    /// Each link that it uses, as a GPU, a direction and a sort, with its load there.
    fn links(&self) -> Vec<([usize; 3], u128)> {
        let ends = self
            .senders
            .iter()
            .map(|&gpu| (gpu, 0))
            .chain(self.receivers.iter().map(|&gpu| (gpu, 1)));
        let links =
            ends.flat_map(|(gpu, way)| [0, 1].map(|sort| ([gpu, way, sort], self.loads[sort])));
        links.filter(|&(_, load)| load > 0).collect()
    }
}

/// The positions of the commands that one meets, itself among them, if all are there and they match.
pub(crate) fn partners(requests: &[&Request], command: usize) -> Option<Vec<usize>> {
    let own = requests[command].exchange.as_ref()?;
    let exchange = |other: usize| requests[other].exchange.as_ref();
    let of_gpu = |gpu: usize| {
        (0..requests.len()).filter(move |&other| {
            exchange(other).is_some_and(|its| its.own == gpu && its.is_like(own))
        })
    };
    let position = of_gpu(own.own).position(|other| other == command)?;
    let parties = if own.kind == Copy { vec![own.own] } else { own.gpus() };
    let mut members: Vec<_> =
        parties.into_iter().map(|gpu| of_gpu(gpu).nth(position)).collect::<Option<_>>()?;
    members.sort_unstable();
    members
        .iter()
        .all(|&other| {
            exchange(other).is_some_and(|its| (its.kind, its.bytes) == (own.kind, own.bytes))
        })
        .then_some(members)
}

impl Simulator<'_> {
    /// Its members, and the view of the first of the slowest.
    fn meeting_of(&self, command: usize) -> Option<(Vec<usize>, NaiveExchange)> {
        let requests: Vec<_> = self.commands.iter().map(|own| &own.request).collect();
        let members = partners(&requests, command)?;
        let views = members
            .iter()
            .rev()
            .filter_map(|&member| requests[member].exchange.as_deref().cloned());
        let slowest = views.max_by_key(|own| own.latency + own.flow)?;
        Some((members, slowest))
    }

    pub(super) fn meet_peers(&mut self, command: usize) {
        if let Some((members, exchange)) = self.meeting_of(command)
            && members
                .iter()
                .all(|&member| self.commands[member].times.started.is_some() && !self.hangs(member))
        {
            self.calendar.push((self.now + exchange.latency, Scheduled::Latency(members[0])));
        }
    }

    pub(super) fn begin_flow(&mut self, first: usize) {
        let (members, exchange) = self.meeting_of(first).expect("they have met");
        if exchange.flow.is_zero() {
            return self.let_go(&members);
        }
        let left = exchange.flow.as_ps().into();
        self.flows.push(NaiveFlow {
            members,
            exchange: exchange.clone(),
            left,
            since: self.now,
            stretch: 1_000_000,
        });
        self.pace_beside(&exchange, first);
    }

    pub(super) fn end_flow(&mut self, first: usize) {
        let flow = self
            .flows
            .remove(self.flows.iter().position(|own| own.members[0] == first).expect("it flows"));
        self.pace_beside(&flow.exchange, first);
        self.let_go(&flow.members);
    }

    /// Works out the ends of the flows that share a link with one that has just begun or ended, and its own.
    fn pace_beside(&mut self, changed: &NaiveExchange, first: usize) {
        let asked: Vec<_> = self.flows.iter().flat_map(|flow| flow.exchange.links()).collect();
        let load_on = |link| asked.iter().filter(|own| own.0 == link).map(|own| own.1).sum();
        for flow in &mut self.flows {
            let links = flow.exchange.links();
            if flow.members[0] == first
                || links.iter().any(|own| changed.links().iter().any(|other| other.0 == own.0))
            {
                flow.left -=
                    u128::from(self.now.since(flow.since).as_ps()) * 1_000_000 / flow.stretch;
                (flow.since, flow.stretch) =
                    (self.now, links.iter().map(|own| load_on(own.0)).fold(1_000_000, u128::max));
                let (end, event) = (
                    self.now
                        + Duration::from_ps((flow.left * flow.stretch).div_ceil(1_000_000) as u64),
                    Scheduled::FlowEnd(flow.members[0]),
                );
                self.calendar.retain(|&(_, listed)| listed != event);
                self.calendar.push((end, event));
            }
        }
    }

    fn let_go(&mut self, members: &[usize]) {
        for &member in members {
            match self.commands[member].request.kind {
                Copy => self.calendar.push((self.now, Scheduled::TransferEnd(member))),
                _ => self.stop_spinning(member),
            }
        }
    }
}
