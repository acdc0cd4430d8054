//! The links between GPUs, and the exchanges that share them.
//!
//! A link that is asked for more than it has stretches all its flows alike. A flow goes at the pace of its most crowded link.

use std::collections::BTreeMap;

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Moment};

use crate::{GpuId, Share, Traffic};

const WHOLE: u64 = Share::ALL.0 as u64;

// A GPU's links, by their places among its own.
const LINKS_OF_A_GPU: usize = 4;
const OUTWARD: usize = 0;
const INWARD: usize = 1;
const TO_FABRIC: usize = 2;

/// The bytes of one exchange on their way. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(u32);

#[derive(Clone, Debug)]
struct Flow {
    /// Each with how much of it the flow takes when alone, in millionths.
    links: Vec<(usize, u64)>,
    /// What was left at `since`, as time alone.
    remainder: Duration,
    since: Moment,
    /// How many times as long it takes meanwhile, in millionths.
    stretch: u64,
}

#[derive(Clone, Debug, Default)]
struct SharedLink {
    flows: Vec<FlowId>,
    load: u64,
}

/// It keeps no calendar: each change returns the new end of every flow that it touches, in order of their start.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// For each GPU: out and in within its node, then out and in on the fabric.
    links: Vec<SharedLink>,
    flows: BTreeMap<FlowId, Flow>,
    begun: u32,
}

impl Links {
    /// Returns the new flow too, which is the last of those touched.
    pub fn begin(
        &mut self,
        traffic: Traffic,
        [senders, receivers]: [&[GpuId]; 2],
        now: Moment,
    ) -> (FlowId, Vec<(FlowId, Moment)>) {
        let id = FlowId(self.begun);
        self.begun += 1;
        let ends = senders
            .iter()
            .map(|gpu| LINKS_OF_A_GPU * gpu.index() + OUTWARD)
            .chain(receivers.iter().map(|gpu| LINKS_OF_A_GPU * gpu.index() + INWARD));
        let links = ends
            .flat_map(|end| [end, end + TO_FABRIC].into_iter().zip(traffic.loads.map(u64::from)));
        let links: Vec<_> = links.filter(|&(_, load)| load > 0).collect();
        for &(link, load) in &links {
            self.links.resize(self.links.len().max(link + 1), SharedLink::default());
            self.links[link].flows.push(id);
            self.links[link].load += load;
        }
        let touched = self.flows_on(&links).chain([id]).collect();
        self.flows.insert(id, Flow { links, remainder: traffic.flow, since: now, stretch: WHOLE });
        (id, self.pace(touched, now))
    }

    /// For a flow whose end has come.
    pub fn end(&mut self, id: FlowId, now: Moment) -> Vec<(FlowId, Moment)> {
        let flow = self.flows.remove(&id).expect("a flow ends once");
        for &(link, load) in &flow.links {
            self.links[link].flows.retain(|&other| other != id);
            self.links[link].load -= load;
        }
        self.pace(self.flows_on(&flow.links).collect(), now)
    }

    fn flows_on<'a>(&'a self, links: &'a [(usize, u64)]) -> impl Iterator<Item = FlowId> + 'a {
        links.iter().flat_map(|&(link, _)| self.links[link].flows.iter().copied())
    }

    /// Progress is counted in whole picoseconds, and none is made within an instant, so the order of its changes does not matter.
    fn pace(&mut self, mut touched: Vec<FlowId>, now: Moment) -> Vec<(FlowId, Moment)> {
        touched.sort_unstable();
        touched.dedup();
        let pace = |id: FlowId| {
            let flow = self.flows.get_mut(&id).expect("it is under way");
            let passed = u128::from(now.since(flow.since).pinned().as_ps());
            flow.remainder = flow.remainder
                - Duration::from_ps((passed * u128::from(WHOLE) / u128::from(flow.stretch)) as u64);
            flow.since = now;
            flow.stretch =
                flow.links.iter().map(|&(link, _)| self.links[link].load).fold(WHOLE, u64::max);
            let left = (u128::from(flow.remainder.as_ps()) * u128::from(flow.stretch))
                .div_ceil(WHOLE.into());
            (id, now + Duration::from_ps(left.try_into().unwrap_or(u64::MAX)))
        };
        touched.into_iter().map(pace).collect()
    }

    /// Writes out what is left of a flow.
    pub fn describe(&self, id: FlowId, signature: &mut Signature) {
        let Flow { links, remainder, since, stretch } = &self.flows[&id];
        signature.add((links, remainder, stretch));
        signature.time(*since);
    }
}
