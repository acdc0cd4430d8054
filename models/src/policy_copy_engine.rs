//! A copy engine under a user's policy, which hears of starts and ends and may leave it idle.

use cmdsim_sim::{Moment, Time};

use crate::copy_engine::CopyEngine;
use crate::dispatcher::WorkCounters;
use crate::job::AlarmReason;
use crate::policy::{Candidate, UsersPolicy};
use crate::progress::Review;
use crate::ready::ReadyQueue;
use crate::spec::{PolicyName, Spec};
use crate::{Alarm, CommandId, EngineId, Job, Sink, Transfer};

#[derive(Clone)]
pub(crate) struct PolicyCopyEngine {
    id: EngineId,
    pub engine: CopyEngine,
    policy: UsersPolicy,
    waiting: u32,
    running: Option<Candidate>,
    freed: Option<Time>,
    review: Review,
    has_woken: bool,
}

impl PolicyCopyEngine {
    pub fn new(id: EngineId, policy: UsersPolicy) -> Self {
        let engine = CopyEngine::new(id, ReadyQueue::ranked(PolicyName::Fifo));
        Self {
            id,
            engine,
            policy,
            waiting: 0,
            running: None,
            freed: None,
            review: Review::default(),
            has_woken: false,
        }
    }

    pub fn accept(
        &mut self,
        job: &Job<'_>,
        transfer: &Transfer,
        spec: &Spec,
        sink: &mut impl Sink,
    ) {
        let (slot, time) = self.engine.admit(job, transfer, spec);
        if transfer.exclusive {
            self.policy.push(Candidate::new(
                job,
                sink.urgency(job.id),
                (0, None),
                slot,
                time,
                sink.now(),
            ));
            self.waiting += 1;
        } else {
            self.engine.start(slot, None, sink);
        }
    }

    pub fn dispatch(&mut self, waves: &mut WorkCounters, sink: &mut impl Sink) {
        let (now, mut wake) = (sink.now().pinned(), None);
        if std::mem::take(&mut self.has_woken) {
            waves.note_interruption();
        }
        if self.running.is_none() && self.waiting > 0 {
            self.running = self.policy.peek(now);
            if let Some(next) = self.running {
                self.policy.pop();
                self.waiting -= 1;
                self.engine.occupy(next.slot, next.ready < now && self.freed == Some(now), sink);
                self.policy.started(&next, now);
            } else {
                sink.declined();
                wake = self.policy.wake_at(now).filter(|&at| at > now);
            }
        }
        self.review.set(wake.map(Moment::from), self.id, sink);
    }

    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) -> Option<CommandId> {
        if let AlarmReason::Review = alarm.reason {
            self.review.has_rung();
            self.has_woken = true;
            return None;
        }
        if let Some(ended) = self.running.take_if(|running| running.slot == alarm.slot) {
            self.policy.ended(&ended, sink.now().pinned());
            self.freed = Some(sink.now().pinned());
        }
        self.engine.end(alarm.slot).ended
    }
}
