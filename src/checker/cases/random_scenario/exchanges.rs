//! Random exchanges between GPUs, and the links for them.

use rand::Rng;

use super::CaseWriter;
use crate::scenario::syntax::{Key, Kind, Node, RonStruct};

impl<R: Rng> CaseWriter<'_, R> {
    pub(super) fn declare_gpus(&self, scenario: &mut RonStruct) {
        let pair =
            RonStruct::new(Kind::Communicator).with(Key::Name, "pair").with(Key::Gpus, "0..1");
        scenario.set(Key::Gpus, (self.gpus > 1).then_some(self.gpus));
        scenario.set(Key::Communicators, (self.gpus > 1).then(|| vec![pair]));
    }

    /// Mostly all its members, in any order. Now and then one is missing or has another size.
    pub(super) fn exchange(&mut self, steps: &mut Vec<RonStruct>) {
        use Kind::{AllGather, AllReduce, AllToAll, Broadcast, Copy, Receive, ReduceScatter, Send};
        let kind = self.pick(&[
            AllReduce,
            AllReduce,
            AllGather,
            ReduceScatter,
            AllToAll,
            Broadcast,
            Send,
            Send,
            Send,
            Copy,
            Copy,
        ]);
        let communicator = (kind != Copy && self.chance(30)).then_some("pair");
        let gpus = if communicator.is_some() { 2 } else { self.gpus };
        let from = self.below(gpus);
        let to = (from + 1 + self.below(gpus - 1)) % gpus;
        let mut members = match kind {
            Copy => vec![(Copy, from, Some((Key::To, to)))],
            Send => vec![(Send, from, Some((Key::To, to))), (Receive, to, Some((Key::From, from)))],
            _ => (0..gpus).map(|gpu| (kind, gpu, None)).collect(),
        };
        let turn = self.below(members.len() as u32);
        members.rotate_left(turn as usize);
        members.truncate(members.len() - usize::from(members.len() > 1 && self.chance(2)));
        let size = self.chance(65).then(|| self.pick(&["0B", "100kB", "100kB", "300kB", "1MB"]));
        for (kind, gpu, peer) in members {
            let queue = gpu + self.gpus * self.below((self.queues - gpu).div_ceil(self.gpus));
            let after = Vec::from_iter(self.chance(20).then(|| self.reference()).flatten());
            let mut member = self
                .declare(kind)
                .with(Key::Queue, format!("q{queue}"))
                .with(Key::After, after)
                .with(Key::Communicator, communicator);
            if let Some((key, peer)) = peer {
                member.set(key, peer);
            }
            member.set(
                Key::Share,
                (kind != Copy && self.chance(40)).then(|| Node::bare(self.pick(&[0.0, 0.5, 1.0]))),
            );
            if self.mix.buffers && self.chance(40) {
                member.set(self.pick(&[Key::Reads, Key::Writes]), self.pick(&["x", "y", "z"]));
            }
            steps.push(match size {
                Some(size) => member.with(Key::Size, if self.chance(1) { "2MB" } else { size }),
                None => member.with(Key::Time, self.time()),
            });
        }
    }

    pub(super) fn network(&mut self) -> Vec<(&'static str, String)> {
        const DELAYS: &[&str] = &["500ns", "1us", "2us"];
        const SHARES: &[&str] = &["0.3", "0.5"];
        const CHOICES: &[(&str, &[&str])] = &[
            ("network.gpus_per_node", &["1", "2", "3"]),
            ("network.pair_share", SHARES),
            ("network.setup", DELAYS),
            ("network.latency", DELAYS),
            ("network.eager_share", SHARES),
            ("network.bulk_setup", DELAYS),
            ("network.bulk_latency", DELAYS),
            ("network.switch_bandwidth", &["200GB/s"]),
            ("network.direct_setup", DELAYS),
            ("network.direct_share", SHARES),
            ("network.direct_bulk_setup", DELAYS),
            ("fabric.bandwidth", &["50GB/s"]),
            ("fabric.latency", DELAYS),
        ];
        let choices = if self.gpus > 1 && self.mix.random_device { CHOICES } else { &[] };
        let mut fields = Vec::new();
        for &(key, values) in choices {
            if self.chance(40) {
                fields.push((key, self.pick(values).to_owned()));
            }
        }
        fields
    }
}
