//! The runtime's part in a run's [`Signature`]: all that can still make a difference, and no more.

use std::mem::discriminant;

use cmdsim_models::{Amount, CommandId, QueueId};
use cmdsim_sim::Duration;
use cmdsim_sim::symbolic::Signature;

use super::Runtime;
use super::clock::{Due, Transition};
use super::dependencies::Dependants;
use super::lifecycle::{Blockers, Life};
use crate::plan::LegacyRole;
use crate::program::Instance;
use crate::program::command::{Body, DescriptorId};
use crate::trace::{Event, Owner};

/// What the runtime does not keep itself.
pub(super) struct SignatureInputs<'a> {
    /// The commands that have not ended, or that failed, or whose end may still hold something up; by name.
    pub commands: &'a [CommandId],
    pub users: &'a [Instance],
    /// See [`Plan::longest_gap`](crate::plan::Plan::longest_gap).
    pub longest_gap: Duration,
    /// Adds the body of a callback.
    pub body: &'a dyn Fn(u32, &mut Signature),
}

pub(super) fn command(signature: &mut Signature, id: CommandId) {
    signature.name(id.index());
}

impl SignatureInputs<'_> {
    pub fn event(&self, signature: &mut Signature, event: Event) {
        signature.add(event.command().is_some());
        match event.owner() {
            Owner::Command(id) => command(signature, id),
            Owner::User(id) => signature.add(self.users[id.0 as usize]),
        }
    }
}

impl Runtime<'_> {
    pub(super) fn describe(&self, inputs: &SignatureInputs<'_>, signature: &mut Signature) {
        signature.leave_out_if(
            self.parboil.totals.is_some() || !self.plan.flushed_by_every_wait.is_empty(),
        );
        signature.time(self.now());
        self.describe_pending(signature);
        signature
            .list(inputs.commands, |signature, &id| self.describe_command(id, inputs, signature));
        self.describe_user_events(inputs, signature);
        self.all_queues().for_each(|queue| self.describe_queue(queue, inputs, signature));
        for context in &self.contexts {
            if let Some(channels) = &context.channels {
                channels.describe(signature);
            }
            signature.list(context.legacy.last, command);
            signature.list(
                context.legacy.since.iter().copied().filter(|id| inputs.commands.contains(id)),
                command,
            );
            signature.list(context.lost, |signature, event| inputs.event(signature, event));
        }
        signature.set(&self.held_for, |signature, (&id, queues)| {
            command(signature, id);
            signature.add(queues);
        });
        signature.add(&self.beignet.parked);
        self.exchanges.describe(signature);
        self.history.describe(signature);
        self.describe_host(inputs, signature);
    }

    fn describe_pending(&self, signature: &mut Signature) {
        let (mut alarms, mut others) = (Vec::new(), self.clock.calendar.entries());
        others.retain(|&(_, due)| {
            let Due::Device(alarm) = due else { return true };
            alarms.push(alarm);
            false
        });
        self.gpus.describe(&alarms, signature);
        signature.set(others, |signature, (ticket, due)| {
            signature.add(discriminant(&due));
            signature.time(ticket.at());
            match due {
                Due::Release(id) | Due::NearEnd(id) => command(signature, id),
                Due::Wake(thread) | Due::Timeout(thread) => signature.add(thread),
                Due::Exchange(meeting) => signature
                    .set(&self.exchanges.meetings[meeting].members, |signature, &id| {
                        command(signature, id)
                    }),
                Due::Device(_) => {}
            }
        });
        signature.list(&self.clock.transitions, |signature, transition| {
            signature.add(discriminant(transition));
            match *transition {
                Transition::AfterStart(id) | Transition::End(id) | Transition::Cancel(id) => {
                    command(signature, id)
                }
                Transition::ResumeSubmitting(queue) => signature.add(queue),
            }
        });
    }

    fn describe_command(
        &self,
        id: CommandId,
        inputs: &SignatureInputs<'_>,
        signature: &mut Signature,
    ) {
        let own = self.commands[id];
        command(signature, id);
        signature.add((
            discriminant(&own.life),
            self.failures.get(&id).map(|failure| failure.code),
            self.spins.awaited.get(&id),
        ));
        match own.life {
            Life::Ended(end, ending) => {
                signature.add((ending, own.queue));
                return signature.recent(end, inputs.longest_gap);
            }
            Life::Queued(blockers) | Life::Flushed(blockers) | Life::Submitted(blockers) => {
                let Blockers { earliest, count, include_queue } = blockers;
                signature.add((count, include_queue));
                signature.recent(earliest, Duration::ZERO);
            }
            Life::Released | Life::Running(_) => {}
        }
        // Once it runs, its engine has what is left of its times. Those of an exchange count until all have met.
        let has_yet_to_meet = self.exchanges.meeting_of(id).is_some_and(|own| own.last.is_none());
        self.describe_descriptor(
            own.descriptor,
            has_yet_to_meet || !matches!(own.life, Life::Running(_)),
            signature,
        );
        self.describe_dependants(own.dependants, signature);
    }

    pub(super) fn describe_descriptor(
        &self,
        id: DescriptorId,
        with_times: bool,
        signature: &mut Signature,
    ) {
        let descriptor = self.plan.descriptor(id);
        let own = self.plan.attributes(descriptor);
        signature.add((descriptor.queue, own.priority, own.graph));
        if let Body::Task(kernels, _) = &own.body {
            return kernels.iter().for_each(|kernel| {
                signature.add((kernel.demand, kernel.load));
                signature.maybe(with_times.then_some(kernel.time));
            });
        }
        signature.add((&own.body, own.exchange().map(|_| descriptor.kind)));
        match descriptor.amount() {
            Amount::Time(time) => signature.maybe(with_times.then_some(time)),
            Amount::Bytes(bytes) => signature.add(bytes),
        }
    }

    fn describe_dependants(&self, dependants: Dependants, signature: &mut Signature) {
        signature.list(self.dependants(dependants), |signature, edge| {
            command(signature, edge.to);
            signature.add(edge.why);
        });
    }

    fn describe_user_events(&self, inputs: &SignatureInputs<'_>, signature: &mut Signature) {
        let now = self.now();
        let users = self.users.iter().zip(inputs.users).filter_map(|(own, name)| {
            let error = own.record.signal.and_then(|signal| signal.error);
            let recent = own
                .signalled
                .filter(|&at| !inputs.longest_gap.is_zero() && at + inputs.longest_gap > now);
            (own.signalled.is_none() || error.is_some() || recent.is_some())
                .then_some((own, name, error, recent))
        });
        signature.set(users, |signature, (own, name, error, recent)| {
            signature.add((name, error, own.signalled.is_some()));
            signature.maybe(recent);
            if own.signalled.is_none() {
                self.describe_dependants(own.dependants, signature);
            }
        });
    }

    fn describe_queue(
        &self,
        queue: QueueId,
        inputs: &SignatureInputs<'_>,
        signature: &mut Signature,
    ) {
        let (own, fences) = (&self.queues[queue.index()], self.fences.get(&queue));
        let (barrier, markers) = (
            fences.and_then(|own| own.barrier),
            fences.into_iter().flat_map(|own| &own.waiting_for_all),
        );
        signature.list(barrier, command);

        let has_no_order = !own.plan.in_order
            && own.plan.legacy == LegacyRole::None
            && inputs.longest_gap.is_zero()
            && self.plan.window().is_none()
            && markers.clone().next().is_none()
            && !self.is_awaited_in_order(queue)
            && self.unfinished(queue).all(|id| !self.commands[id].life.is_with_the_host());
        // Whatever next waits for the queue then waits for all that is in it, and the commands say which those are.
        signature.add(has_no_order);
        if has_no_order {
            return;
        }
        signature.list(markers.copied(), command);
        signature.list(self.unfinished(queue), |signature, id| {
            command(signature, id);
            signature
                .add(self.commands[id].life.is_with_the_host() && Some(id) <= own.demanded.get());
        });
        for last in [own.tail, own.last_ended, own.last_flushed] {
            signature.list(last.get(), command);
        }
        if self.plan.window().is_some() {
            let unretired =
                std::iter::successors(own.unretired.get(), |&id| self.commands[id].next.get());
            signature.list(unretired, command);
        }
        let last_legacy = self.contexts[own.plan.context.index()].legacy.last;
        signature.add(last_legacy.is_some() && own.tail.get() <= last_legacy);
    }
}
