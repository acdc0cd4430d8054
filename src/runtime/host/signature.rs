//! The host's part in a run's signature.

use std::mem::discriminant;

use cmdsim_models::QueueId;
use cmdsim_sim::symbolic::Signature;

use super::thread::ThreadState;
use super::{Action, Call, Goal};
use crate::runtime::Runtime;
use crate::runtime::signature::{SignatureInputs, command};
use crate::trace::tables::CallbackId;

impl ThreadState {
    fn is_in_a_wait(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Wait | Action::ReturnFromWait))
    }
}

impl Runtime<'_> {
    /// Whether a thread waits for a queue up to some command.
    pub(in crate::runtime) fn is_awaited_in_order(&self, queue: QueueId) -> bool {
        let mut goals = self
            .host
            .iter()
            .filter(|(_, thread)| thread.is_in_a_wait())
            .flat_map(|(_, thread)| &thread.wait.goals);
        goals.any(|goal| matches!(goal, Goal::Drain(last) if self.commands[*last].queue == queue))
    }

    pub(in crate::runtime) fn describe_host(
        &self,
        inputs: &SignatureInputs<'_>,
        signature: &mut Signature,
    ) {
        self.host.iter().for_each(|(_, thread)| self.describe_thread(thread, inputs, signature));
        let callback = |signature: &mut Signature, id: &CallbackId| {
            let (record, body) = self.callbacks.all[id.0 as usize];
            inputs.event(signature, record.event);
            (inputs.body)(body, signature);
            signature.add(record.step);
        };
        signature
            .set(self.callbacks.waiting.values(), |signature, ids| signature.list(ids, callback));
        signature.list(&self.beignet.unnoticed, callback);
        signature.list(&self.callbacks.firings[self.callbacks.taken..], |signature, firing| {
            callback(signature, &firing.callback);
            signature.add(firing.status.is_done());
        });
    }

    fn describe_thread(
        &self,
        thread: &ThreadState,
        inputs: &SignatureInputs<'_>,
        signature: &mut Signature,
    ) {
        signature.add(thread.status);
        signature.list(&thread.loop_starts[..thread.passes.len()], |signature, own| {
            signature.time(own.0)
        });
        signature.list(&thread.actions, |signature, action| {
            signature.add(discriminant(action));
            match *action {
                Action::Enqueue { descriptor, .. }
                | Action::AwaitEvents(Call::Enqueue(descriptor)) => {
                    self.describe_descriptor(descriptor, true, signature)
                }
                Action::AwaitEvents(Call::Callback { body, .. }) => (inputs.body)(body, signature),
                Action::AwaitEvents(Call::Wait { timeout, timing }) => {
                    signature.maybe(timeout);
                    signature.add(timing);
                }
                _ => signature.add(action),
            }
        });
        signature.set(
            thread.advanced_queues.iter().filter(|_| self.plan.window().is_some()),
            Signature::add,
        );
        if thread.actions.is_empty() {
            return;
        }
        signature.add((thread.step, &thread.missing, thread.until));
        signature.list(thread.events.iter().chain(&thread.made), |signature, &event| {
            inputs.event(signature, event)
        });
        if thread.is_in_a_wait() {
            self.describe_wait(thread, inputs, signature);
        }
    }

    fn describe_wait(
        &self,
        thread: &ThreadState,
        inputs: &SignatureInputs<'_>,
        signature: &mut Signature,
    ) {
        let wait = &thread.wait;
        signature.add((wait.call, wait.reached, wait.latency, wait.every));
        signature.add([wait.has_refilled, wait.timeout_is_due, wait.has_polled, wait.was_held_up]);
        signature.maybe(wait.timeout);
        signature.maybe(wait.timeout.map(|_| thread.called));
        signature.maybe(wait.every.and(thread.blocked_since));
        signature.list(
            wait.cause.filter(|_| !inputs.longest_gap.is_zero()),
            |signature, (end, event)| {
                signature.add(event.command().is_some());
                signature.recent(end, inputs.longest_gap);
            },
        );
        signature.list(&wait.needs, |signature, &(queue, last)| {
            signature.add(queue);
            command(signature, last);
        });
        signature.list(&wait.goals, |signature, goal| {
            signature.add(discriminant(goal));
            inputs.event(signature, goal.event());
            if let Goal::Drain(last) = *goal {
                let queue = self.commands[last].queue;
                let is_past = self.queues[queue.index()].last_ended.get() > Some(last);
                signature.add((
                    queue,
                    is_past,
                    self.unfinished(queue).take_while(|&id| id <= last).count(),
                ));
            }
        });
    }
}
