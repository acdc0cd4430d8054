//! A command's enqueue call: what it costs the host, where it can block, and how the command joins its
//! queue behind all that it must wait for. `lifecycle.rs` takes it from there.

use cmdsim_models::spec::Flush;
use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Moment, Time};

use super::Runtime;
use super::clock::Transition;
use super::host::{Action, Target, ThreadStatus, WaitRequest};
use super::lifecycle::{Blockers, CommandState, Life};
use crate::plan::{Costs, LegacyRole, QueuePlan};
use crate::program::ThreadId;
use crate::program::command::DescriptorId;
use crate::trace::tables::{Activity, Binding, Blocked, Edge, Flusher, Order};
use crate::trace::{EnqueueProgress, Event, Status, Why};

/// A command on its way into its queue, while its prerequisites are being gathered.
pub(super) struct Newcomer {
    pub id: CommandId,
    pub descriptor: DescriptorId,
    pub blockers: Blockers,
    /// The prerequisite or latency that sets its earliest start so far.
    pub cause: (Event, Why),
}

impl Newcomer {
    #[inline(always)]
    fn new(id: CommandId, descriptor: DescriptorId, not_before: Option<Time>) -> Self {
        let why = if not_before.is_some() { Why::NotBefore } else { Why::Launch };
        Self {
            id,
            descriptor,
            blockers: Blockers::until(not_before.map_or(Moment::ZERO, Moment::from)),
            cause: (id.into(), why),
        }
    }
}

impl Runtime<'_> {
    /// Begins the call. The thread's `events` are the wait list.
    #[inline(never)]
    pub(super) fn begin_enqueue(&mut self, id: ThreadId, descriptor: DescriptorId) {
        let (now, thread) = (self.clock.calendar.now(), &mut self.host[id]);
        (thread.called, thread.called_instant) = (now, self.clock.recorder.now());
        match self.plan.costs(self.plan.descriptor(descriptor)).single_stage_call {
            Some(cost) if cost.is_zero() => self.enqueue(id, descriptor, true),
            Some(cost) => {
                thread.actions.push(Action::Enqueue { descriptor, returns: true });
                thread.status = ThreadStatus::Sleeping;
                self.clock.wake_at(now + cost, id);
            }
            None => self.begin_enqueue_in_stages(id, descriptor),
        }
    }

    /// A call may wait for its prerequisites and for room, go on after its command has been enqueued, and
    /// wait for that command's end.
    #[inline(never)]
    fn begin_enqueue_in_stages(&mut self, id: ThreadId, descriptor_id: DescriptorId) {
        let (descriptor, thread) = (*self.plan.descriptor(descriptor_id), &mut self.host[id]);
        let costs = self.plan.costs(&descriptor);
        let commands = thread.events.iter().filter(|event| event.command().is_some()).count();
        let [before, after] = self.plan.call_costs(costs, commands, thread.events.len() - commands);
        let (staging, after_start) = self.plan.staging(&descriptor).unwrap_or_default();
        let returns = after.is_zero() && !costs.blocks && after_start.is_none();
        self.clock.starts_matter |= costs.is_staged;

        // Actions are pushed last first.
        let actions = &mut thread.actions;
        if !returns {
            actions.push(Action::Return);
            if costs.blocks {
                actions.push(Action::BeginWait(WaitRequest::new(Target::Made, Blocked::Enqueue)));
            } else if after_start.is_some() {
                let start = WaitRequest::new(Target::StartOfMade, Blocked::Enqueue);
                actions.push(Action::BeginWait(WaitRequest { latency: after_start, ..start }));
            }
            actions.push(Action::Spend(after));
        }
        actions.push(Action::Enqueue { descriptor: descriptor_id, returns });
        actions.push(Action::Spend(before + staging));
        if costs.awaits_room {
            actions.push(Action::AwaitRoom(descriptor.queue));
        }
        self.wait_on_host_first(id, &descriptor);
    }

    pub(super) fn await_room(&mut self, id: ThreadId, queue: QueueId) {
        let state = &self.queues[queue.index()];
        if self.plan.backlog().is_some_and(|most| state.unfinished >= most) {
            self.watch_queue(id, queue);
            self.block(id, Action::AwaitRoom(queue));
            // A driver with a full buffer has to flush it.
            return self.flush_queue(queue, Some(Flusher::Thread(id)));
        }
        if let Some(since) = self.host[id].blocked_since.take() {
            let cause = state.last_ended.get().map(Event::from);
            self.add_span(id, since, self.now(), Activity::Blocked(Blocked::Backlog), cause);
        }
    }

    /// Puts the command in its queue, and flushes it if the driver does so. `returns` says that the host's call
    /// has no cost or wait left after this.
    ///
    /// Where the flush is eager and no callback, observer or failure has to be looked at, the command goes
    /// straight to `Submitted`.
    #[inline(always)]
    fn enqueue(&mut self, thread: ThreadId, descriptor_id: DescriptorId, returns: bool) {
        let descriptor = self.plan.descriptor(descriptor_id);
        let (queue_id, costs) = (descriptor.queue, self.plan.costs(descriptor));
        let queue = &mut self.queues[queue_id.index()];
        if !(queue.plan.submits_at_enqueue
            && self.enqueues_in_one_step
            && costs.not_before.is_none())
        {
            return self.enqueue_step_by_step(thread, descriptor_id, returns);
        }
        let mut new = Newcomer::new(self.commands.next_id(), descriptor_id, None);
        let (id, launched) = (new.id, self.clock.calendar.now() + costs.launch);
        let previous = queue.append(id);
        queue.note_flush(id);
        self.obey_wait_list(&mut new, thread);
        if let Some(previous) = previous {
            self.commands[previous].next = id.into();
            self.follow(&mut new, previous);
        }
        let Newcomer { mut blockers, cause: (cause, why), .. } = new;
        let launch_sets_release = blockers.apply_launch_latency(launched);
        self.commands.push(CommandState::new(descriptor_id, queue_id, Life::Submitted(blockers)));
        let cause = (cause, if launch_sets_release { Why::Launch } else { why });
        self.clock.recorder.queued(
            descriptor_id,
            self.host[thread].called_instant,
            cause,
            EnqueueProgress { has_returned: returns, is_flushed: true },
        );
        self.created(thread, id.into());
        if blockers.are_gone() {
            self.release_when_due(id);
        }
    }

    /// For a call that has taken time. This keeps a second copy of `enqueue` out of the event loop.
    #[inline(never)]
    pub(super) fn enqueue_after_cost(
        &mut self,
        thread: ThreadId,
        descriptor: DescriptorId,
        returns: bool,
    ) {
        self.enqueue(thread, descriptor, returns);
    }

    #[inline(never)]
    fn enqueue_step_by_step(
        &mut self,
        thread: ThreadId,
        descriptor_id: DescriptorId,
        returns: bool,
    ) {
        let descriptor = *self.plan.descriptor(descriptor_id);
        let (id, queue) = (self.commands.next_id(), *self.plan.queue(descriptor.queue));
        let Costs { launch, not_before, .. } = *self.plan.costs(&descriptor);
        let mut new = Newcomer::new(id, descriptor_id, not_before);
        let refusal = self.refusal(&self.host[thread].events);
        if refusal.is_none() {
            self.obey_wait_list(&mut new, thread);
            self.obey_queue_order(&mut new, thread, descriptor.queue);
        }
        self.commands.push(CommandState::new(
            descriptor_id,
            descriptor.queue,
            Life::Queued(new.blockers),
        ));
        self.clock.recorder.queued(
            descriptor_id,
            self.host[thread].called_instant,
            new.cause,
            EnqueueProgress { has_returned: returns, is_flushed: false },
        );
        self.created(thread, id.into());
        if self.is_annotated {
            self.annotate(thread, id);
        }
        self.announce(id.into(), Status::Queued, self.host[thread].called);
        if let Some(failed) = refusal {
            return self.refuse(thread, id, failed);
        }
        if self.is_doomed_at_enqueue(id, queue.context) && new.blockers.are_gone() {
            self.clock.transitions.push_back(Transition::Cancel(id));
        }
        if queue.flushes_at_once {
            self.flush_and_submit(id, descriptor.queue, launch);
        } else {
            self.hold_unflushed(id, descriptor.queue);
        }
    }

    #[inline(always)]
    fn obey_wait_list(&mut self, new: &mut Newcomer, thread: ThreadId) {
        let mut position = 0;
        while let Some(&event) = self.host[thread].events.get(position) {
            self.depend(new, event, Why::Listed);
            position += 1;
        }
    }

    /// Appends a command to its queue, behind all that it implicitly follows.
    fn obey_queue_order(&mut self, new: &mut Newcomer, thread: ThreadId, queue: QueueId) {
        let queue = &mut self.queues[queue.index()];
        let (previous, QueuePlan { in_order, legacy, .. }) = (queue.append(new.id), queue.plan);
        if let Some(previous) = previous {
            self.commands[previous].next = new.id.into();
            if in_order {
                self.follow(new, previous);
            }
        }
        if !in_order {
            self.obey_fences(new, self.host[thread].events.is_empty());
        }
        if legacy != LegacyRole::None {
            self.obey_legacy_order(new, previous);
        }
    }

    /// Under any flush policy but the eager one, and on a driver that parks commands.
    #[inline(never)]
    fn hold_unflushed(&mut self, id: CommandId, queue: QueueId) {
        let state = &mut self.queues[queue.index()];
        state.unflushed.fill(id);
        state.unsubmitted.fill(id);
        self.flush_after_enqueue(id, None);
    }

    /// The launch of a graph is a flush too.
    pub(super) fn flush_after_enqueue(&mut self, id: CommandId, by: Option<Flusher>) {
        let is_in_graph = self.plan.attributes(self.descriptor(id)).graph.is_some();
        if self.plan.flush != Flush::OnDemand || self.host.have_ended() || is_in_graph {
            self.flush_queue(self.commands[id].queue, by);
        }
    }

    /// At the end of a run that is cut off: a command whose call has begun gets its row, though it is in no queue.
    pub(super) fn record_call_under_way(&mut self, thread: ThreadId) {
        let mut actions = self.host[thread].actions.iter();
        let Some(&Action::Enqueue { descriptor, .. }) =
            actions.find(|action| matches!(action, Action::Enqueue { .. }))
        else {
            return;
        };
        let new = Newcomer::new(self.commands.next_id(), descriptor, None);
        let queue = self.plan.descriptor(descriptor).queue;
        self.commands.push(CommandState::new(descriptor, queue, Life::Queued(new.blockers)));
        for from in self.host[thread].events.clone() {
            self.add_settled_edge(Edge { from, to: new.id, why: Why::Listed });
        }
        let progress = EnqueueProgress { has_returned: false, is_flushed: false };
        self.clock.recorder.queued(
            descriptor,
            self.host[thread].called_instant,
            new.cause,
            progress,
        );
        self.annotate(thread, new.id);
        self.announce(new.id.into(), Status::Queued, self.host[thread].called);
    }

    #[inline(never)]
    fn annotate(&mut self, thread_id: ThreadId, command: CommandId) {
        let (thread, recorder) = (&mut self.host[thread_id], &mut self.clock.recorder);
        let pass = thread.passes.last();
        if self.plan.program.size.has_timed_loops {
            recorder.pass_of_command(pass.map(|pass| pass.id));
        }
        if let Some(hints) = &mut self.hints {
            hints.add(
                self.history.latest_instance(thread.step),
                pass.and_then(|pass| pass.deadline),
                self.commands[command].queue,
                &self.plan.program,
            );
        }
        recorder.order(thread_id, thread.step, Order::Created(command.into()));
        for (buffer, access, kernel) in thread.buffers.drain(..) {
            recorder.binding(Binding { command, buffer, access, kernel });
        }
        if let Some(name) = thread.until.take() {
            self.hold_until(command, name);
        }
        self.join_meeting(command);
    }
}
