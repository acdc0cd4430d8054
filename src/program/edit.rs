//! Changes to a checked program, from which what-ifs and suggestions are made.

use std::collections::BTreeSet;

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;

use super::command::{CommandStep, Detail, ReplayPlan};
use super::value::{Span, Value};
use super::{Program, Queue, Reference, Step, StepId, SyncCall, SyncStep, ThreadId};

impl Program {
    pub fn scale(&mut self, factor: f64, is_match: impl Fn(StepId, &CommandStep) -> bool) {
        for (id, step) in (0..).map(StepId).zip(&mut self.steps) {
            if let Step::Command(command) = step
                && is_match(id, command)
            {
                *command.extras.get_or_insert_default().scale.get_or_insert(1.0) *= factor;
            }
        }
    }

    pub fn scale_host(&mut self, work: f64, calls: f64) {
        *self.work_scale.get_or_insert(1.0) *= work;
        *self.call_scale.get_or_insert(1.0) *= calls;
    }

    /// Whether a step holds the host until the device has done something.
    pub fn is_sync(&self, id: StepId) -> bool {
        let is_command = |reference: &Reference| {
            reference.step().is_none_or(|step| matches!(self.steps[step.index()], Step::Command(_)))
        };
        match self.steps.get(id.index()) {
            Some(Step::Sync(sync)) => {
                matches!(sync.call, SyncCall::Finish)
                    || self.references(&sync.events).iter().any(is_command)
            }
            Some(Step::Command(command)) => {
                let varying = command.extras.as_ref().and_then(|extras| extras.detail.as_ref());
                varying.map_or(self.details[command.detail].blocking, |plan| plan.blocking)
            }
            _ => false,
        }
    }

    pub fn drop_syncs(&mut self) {
        let syncs: Vec<_> =
            (0..self.steps.len() as u32).map(StepId).filter(|&id| self.is_sync(id)).collect();
        let last = syncs.iter().copied().max_by_key(|&id| (self[id].thread == ThreadId::MAIN, id));
        for id in syncs {
            match &mut self.steps[id.index()] {
                Step::Sync(sync) if Some(id) == last => sync.only_in_last_pass = true,
                _ if Some(id) == last && !self.sites[id.index()].looped => {}
                _ => self.drop_sync(id),
            }
        }
    }

    pub fn drop_sync(&mut self, id: StepId) {
        match &mut self.steps[id.index()] {
            // The flush that the wait implied stays, or the change would add deadlocks of its own.
            Step::Sync(sync) => {
                let replay = ReplayPlan {
                    call_time: Some(Span::Fixed(Duration::ZERO)),
                    ..ReplayPlan::default()
                };
                **sync = SyncStep {
                    call: SyncCall::Flush,
                    queue: None,
                    events: 0..0,
                    replay,
                    only_in_last_pass: false,
                };
            }
            Step::Command(command) => {
                match command.extras.as_mut().and_then(|extras| extras.detail.as_mut()) {
                    Some(plan) => plan.blocking = false,
                    None => {
                        command.detail = self.details.intern(Detail {
                            blocking: false,
                            ..self.details[command.detail].clone()
                        })
                    }
                }
            }
            _ => {}
        }
    }

    pub fn move_aside(&mut self, is_match: impl Fn(StepId, &CommandStep) -> bool) {
        let mut queues = BTreeSet::new();
        for (id, step) in (0..).map(StepId).zip(&mut self.steps) {
            if let Step::Command(command) = step
                && is_match(id, command)
            {
                command.extras.get_or_insert_default().aside = true;
                self.sites[id.index()].indexed = true;
                match command.queue {
                    Value::Constant(queue) => _ = queues.insert(queue),
                    _ => queues.extend((0..self.queues.len() as u32).map(QueueId)),
                }
            }
        }
        for queue in queues {
            if self[queue].side.is_none() {
                let side = Queue {
                    priority: self[queue].priority,
                    non_blocking: true,
                    ..Queue::named(format!("{} (aside)", self[queue].name))
                };
                self.queues[queue.index()].side = Some(self.add_queue(side));
            }
        }
    }
}
