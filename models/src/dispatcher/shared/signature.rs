//! The scheduler's part in a run's signature.

use cmdsim_sim::Duration;
use cmdsim_sim::symbolic::Signature;

use super::{Residence, Scheduler};
use crate::spec::Preemption;

impl Scheduler {
    /// `under_way` has the slots of the kernels with a share that have an alarm.
    pub fn describe(&self, under_way: &[u32], signature: &mut Signature) {
        let now = signature.now().key();
        self.dispatcher.describe(under_way, signature);
        signature.add(
            self.spec.units.staggered
                && self.dispatcher.last_freed.is_some_and(|freed| freed.at == now),
        );
        for line in &self.lines {
            line.ready.describe(signature, |signature, slot| {
                self.dispatcher.describe_work_left(slot, signature)
            });
        }
        let mut tenants: Vec<_> = (0..)
            .zip(&self.tenants)
            .filter(|(_, own)| !matches!(own.residence, Residence::Ended))
            .collect();
        tenants.sort_by_key(|(_, own)| own.precedence);
        let mut previous = None;
        signature.list(tenants, |signature, (slot, own)| {
            let is_resident = self.clients[self.lines[own.line].client].residents.contains(&slot);
            let ties = previous
                .replace(own.precedence)
                .is_some_and(|previous| own.precedence.ties_with(previous));
            self.dispatcher.describe_kernel(slot, signature);
            signature.add((
                is_resident,
                ties,
                own.candidate.arrival() == now,
                std::mem::discriminant(&own.residence),
            ));
            signature.time(own.precedence.rank);
            match &own.residence {
                Residence::Waiting => self.dispatcher.describe_work_left(slot, signature),
                _ if own.preemption == Preemption::Restart => {
                    self.dispatcher.describe_work_left(slot, signature)
                }
                _ => {}
            }
            if let Residence::Suspended(suspended) = &own.residence {
                suspended.describe(signature);
            }
        });
        for client in &self.clients {
            signature.add(client.is_stuck);
            signature.recent(client.expects_until, Duration::ZERO);
            signature.list(&client.saving, |signature, &(line, until)| {
                signature.add(line);
                signature.recent(until, Duration::ZERO);
            });
        }
        self.runlists.iter().for_each(|runlist| runlist.describe(signature));
        signature.set(&self.spins, |signature, (command, spin)| {
            signature.name(command.index());
            signature.add(spin.since.is_some());
        });
        signature.maybe(self.review.at());
    }
}
