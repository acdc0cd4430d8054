//! A command from its flush to its end.

use std::collections::TryReserveError;
use std::ops::{ControlFlow, Index, IndexMut};

use cmdsim_models::{Alarm, CommandId, Hang, Job, QueueId, Work};
use cmdsim_sim::{Duration, Moment};

use super::Runtime;
use super::clock::{Due, Transition};
use super::dependencies::Dependants;
use super::feedback::Feedback;
use crate::plan::QueuePlan;
use crate::program::Injected;
use crate::program::command::{Body, Descriptor, DescriptorId};
use crate::trace::tables::{Flusher, Stall};
use crate::trace::{Event, MaybeCommand, State, Status, StatusChange};

/// Where a command is in its life.
///
/// ```text
///  enqueue       flush        submit         release       start        end
/// ───────► Queued ───► Flushed ───► Submitted ───► Released ───► Running ───► Ended
///            └────────────┴─────────────┴───────────── cancel ──────────────────┘
/// ```
///
/// 1. [`enqueue`](Runtime::enqueue) puts it in its queue, where it is `Queued` with the host. Its
///    [`Blockers`] count the prerequisites that have not ended, and each that does may raise its earliest
///    start by a gap.
/// 2. [`flush`](Runtime::flush) hands it to the device: at once, or when a flush call, room in a window
///    or, on Beignet, the signal of a user event that it waits for allows. Its launch latency counts from here.
/// 3. [`submit`](Runtime::submit) gives it a place in a hardware channel. In an in-order queue that is as
///    soon as all that it waits for have theirs, so it can hold up other queues while it waits. Out of
///    order, it is once its prerequisites have ended.
/// 4. [`release`](Runtime::release) lets it go when it has no prerequisite left and its earliest start has
///    come. From the head of its channel it goes to an engine, where it competes with the others.
/// 5. The device reports its [`start`](Feedback::start) through [`Feedback`], which is the device's `Sink`,
///    and sets an alarm. The event loop, [`advance`](Runtime::advance), has the device dispatch at each
///    instant and [rings](Runtime::ring) its alarms.
/// 6. Its [end](Runtime::on_engine_end) takes one from the [`Blockers`] of each command that waits for it
///    (`dependencies.rs` for wait lists, `order.rs` for queue order), which releases those in turn.
///
/// With an eager flush, an in-order queue, no channels and nothing listening, `enqueue` does the first
/// three steps in one, and the command begins as `Submitted`.
///
/// A command whose prerequisite has failed is [cancelled](Runtime::cancel) in place of its release. The
/// host learns of an end only later, when it [retires](Runtime::retire) the command.
#[derive(Clone, Copy, Debug)]
pub(super) enum Life {
    Queued(Blockers),
    Flushed(Blockers),
    Submitted(Blockers),
    Released,
    /// With the time of its start.
    Running(Moment),
    Ended(Moment, Ending),
}

/// What keeps a command from being released. It is packed, since every command has one.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed)]
pub(super) struct Blockers {
    pub earliest: Moment,
    /// How many prerequisites have not ended.
    pub count: u32,
    /// Whether one of them is the command before it, or for a marker all before it.
    pub include_queue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Ending {
    Finished,
    /// It ran, and then failed.
    Failed,
    /// It hung, and the watchdog ended it.
    Reset,
    Cancelled {
        was_flushed: bool,
    },
    /// The driver would not enqueue it. It is in no queue.
    Refused,
}

/// All that the runtime keeps of a command. It stays after the end, since any later call may name it.
#[derive(Clone, Copy, Debug)]
pub(super) struct CommandState {
    pub life: Life,
    pub descriptor: DescriptorId,
    pub queue: QueueId,
    /// The one after it in its queue.
    pub next: MaybeCommand,
    pub dependants: Dependants,
}

const _: () = assert!(size_of::<CommandState>() == 32);

/// In enqueue order.
#[derive(Clone, Debug, Default)]
pub(super) struct Commands(Vec<CommandState>);

impl Runtime<'_> {
    /// What an eager driver does inside the enqueue call.
    #[inline(always)]
    pub(super) fn flush_and_submit(&mut self, id: CommandId, queue: QueueId, launch: Duration) {
        self.flush(id, queue, launch);
        if !self.queues[queue.index()].plan.in_order {
            return self.release_if_ready(id);
        }
        if self.plan.spec.channels.is_some() {
            self.queues[queue.index()].unsubmitted.fill(id);
            return self.submit_in_order(queue);
        }
        self.submit(id);
        self.release_if_ready(id);
    }

    /// `Queued` to `Flushed`.
    #[inline(always)]
    pub(super) fn flush(&mut self, id: CommandId, queue: QueueId, launch: Duration) {
        let (now, life) = (self.clock.calendar.now(), &mut self.commands[id].life);
        let Life::Queued(mut blockers) = *life else { unreachable!("a command is flushed once") };
        let launch_sets_release = blockers.apply_launch_latency(now + launch);
        *life = Life::Flushed(blockers);
        self.clock.recorder.flushed(id, launch_sets_release);
        self.queues[queue.index()].note_flush(id);
        self.announce(id.into(), Status::Flushed, now);
    }

    /// `Flushed` to `Submitted`.
    #[inline(always)]
    pub(super) fn submit(&mut self, id: CommandId) {
        let life = &mut self.commands[id].life;
        let Life::Flushed(blockers) = *life else { unreachable!("a command is submitted once") };
        *life = Life::Submitted(blockers);
        if self.plan.spec.channels.is_some() {
            self.enter_channel(id);
        }
    }

    #[inline(never)]
    fn takes_a_channel(&self, id: CommandId) -> bool {
        self.plan.takes_a_channel(self.descriptor(id))
    }

    #[inline(never)]
    fn enter_channel(&mut self, id: CommandId) {
        let (queue, takes_one) = (self.commands[id].queue, self.takes_a_channel(id));
        let QueuePlan { context, in_context, .. } = self.queues[queue.index()].plan;
        let channels = &mut self.contexts[context.index()].channels;
        if let Some(channels) = channels.as_mut().filter(|_| takes_one) {
            channels.submit(in_context, id);
        }
        self.stop_holding_for(id);
    }

    /// For a command that has just been flushed or submitted. A doomed one is on its way to being cancelled.
    #[inline(always)]
    pub(super) fn release_if_ready(&mut self, id: CommandId) {
        if self.commands[id].life.blockers().are_gone() && !self.is_doomed(id) {
            self.release_when_due(id);
        }
    }

    /// Moves on a command whose prerequisites have all ended well, as far as its flush allows.
    #[inline(never)]
    pub(super) fn release_when_due(&mut self, id: CommandId) {
        match self.commands[id] {
            CommandState { life: Life::Submitted(blockers), .. }
                if { blockers.earliest } <= self.now() =>
            {
                self.release(id);
            }
            _ => self.defer_release(id),
        }
    }

    /// For a command that lacks its flush or its place in a channel, or has latency left.
    #[inline(never)]
    fn defer_release(&mut self, id: CommandId) {
        let CommandState { life, queue, .. } = self.commands[id];
        match life {
            Life::Submitted(blockers) => {
                self.clock.calendar.schedule(blockers.earliest, Due::Release(id));
                // A context does not give up the GPU in the gap between two of its kernels.
                if self.plan.has_turns()
                    && self.descriptor(id).kind.is_kernel()
                    && self.plan.costs(self.descriptor(id)).not_before.is_none()
                {
                    self.gpus.expect(
                        self.plan.queue(queue).routes.compute,
                        queue,
                        blockers.earliest,
                    );
                }
            }
            Life::Flushed(_) if !self.queues[queue.index()].plan.in_order => {
                self.submit(id);
                self.release_when_due(id);
            }
            _ => {}
        }
    }

    /// `Submitted` to `Released`.
    #[inline(always)]
    fn release(&mut self, id: CommandId) {
        let command = &mut self.commands[id];
        command.life = Life::Released;
        let descriptor = command.descriptor;
        self.clock.recorder.released(id);
        if self.plan.spec.channels.is_some() && self.takes_a_channel(id) {
            return self.leave_channel(id, true);
        }
        self.send_to_engine(id, descriptor);
    }

    /// Lets a command out of its channel, to run or not, and with it those that it held up.
    #[inline(never)]
    fn leave_channel(&mut self, id: CommandId, runs: bool) {
        let Descriptor { kind, queue, .. } = *self.descriptor(id);
        let mut leaving = std::mem::take(&mut self.leaving);
        let QueuePlan { context, in_context, .. } = self.queues[queue.index()].plan;
        match &mut self.contexts[context.index()].channels {
            Some(channels) if runs => {
                channels.release(in_context, id, kind.is_kernel(), |c| leaving.push(c))
            }
            Some(channels) => channels.vacate(in_context, id, |command| leaving.push(command)),
            None => {}
        }
        for command in leaving.drain(..) {
            if command != id {
                self.clock
                    .recorder
                    .stalled(command, Stall { until: self.now().recorded(), behind: id });
            }
            self.send_to_engine(command, self.commands[command].descriptor);
        }
        self.leaving = leaving;
    }

    /// A marker uses no engine, and ends at once.
    #[inline(always)]
    fn send_to_engine(&mut self, id: CommandId, descriptor: DescriptorId) {
        let descriptor = self.plan.descriptor(descriptor);
        let (attributes, queue) =
            (self.plan.attributes(descriptor), &self.queues[descriptor.queue.index()].plan);
        let mut feedback = Feedback::new(&mut self.clock, &mut self.commands, &self.hints);
        let hangs = matches!(attributes.fault, Some(Injected::Hang));
        let hang = hangs.then(|| self.plan.spec.watchdog.map_or(Hang::Forever, Hang::For));
        let (priority, routes) = (attributes.priority.unwrap_or(queue.priority), &queue.routes);
        let job = |engine, work| Job { id, queue: descriptor.queue, engine, priority, work, hang };
        if let Body::Exchange(_) = attributes.body {
            return self.send_exchange_to_engine(id, priority, hang);
        }
        // Each kind has a call of its own, so that its job is never built in memory.
        match descriptor.work(attributes) {
            Work::Kernel(kernel) => {
                self.gpus.accept(&job(routes.compute, Work::Kernel(kernel)), &mut feedback)
            }
            Work::Transfer(transfer) => self.gpus.accept(
                &job(routes.engine(Some(transfer.direction)), Work::Transfer(transfer)),
                &mut feedback,
            ),
            Work::Task(kernels) => {
                self.gpus.accept(&job(routes.compute, Work::Task(kernels)), &mut feedback)
            }
            Work::HostFunction(time) => self
                .gpus
                .accept(&job(routes.driver_thread, Work::HostFunction(time)), &mut feedback),
            Work::Marker => {
                feedback.start(id, None);
                self.clock.transitions.push_back(Transition::End(id));
            }
        }
    }

    /// Handles an alarm of the device. A command that it ends joins the transitions of this instant. If
    /// nothing else is due, the command ends directly, and `Break` tells the event loop to let the threads
    /// run before it looks at the calendar again.
    #[inline(always)]
    pub(super) fn ring(&mut self, alarm: Alarm) -> ControlFlow<()> {
        let (gpus, mut feedback) = self.device();
        let Some(id) = gpus.ring(alarm, &mut feedback) else { return ControlFlow::Continue(()) };
        if self.clock.transitions.is_empty() && !self.clock.calendar.has_due() {
            self.on_engine_end(id);
            return ControlFlow::Break(());
        }
        self.clock.transitions.push_back(Transition::End(id));
        ControlFlow::Continue(())
    }

    /// Makes every transition of this instant, and those that they lead to.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        if !self.clock.transitions.is_empty() {
            self.make_transitions();
        }
    }

    #[inline(never)]
    fn make_transitions(&mut self) {
        while let Some(transition) = self.clock.transitions.pop_front() {
            match transition {
                Transition::AfterStart(id) => self.after_start(id),
                Transition::End(id) => self.on_engine_end(id),
                Transition::Cancel(id) => self.cancel(id),
                Transition::ResumeSubmitting(queue) => self.submit_in_order(queue),
            }
        }
    }

    fn after_start(&mut self, id: CommandId) {
        self.announce(id.into(), Status::Started, self.now());
        self.schedule_early_successor(id);
        self.come_to_meeting(id);
        if self.plan.costs(self.descriptor(id)).is_staged {
            self.host.wake_watchers_of(id.into());
        }
    }

    /// `Running` to `Ended`.
    #[inline(always)]
    fn on_engine_end(&mut self, id: CommandId) {
        let has_extras = self.plan.spec.serial_channels | self.plan.has_faults;
        assert!(
            matches!(self.commands[id].life, Life::Running(_)),
            "a command ended without running"
        );
        if has_extras { self.end_with_extras(id) } else { self.mark_ended(id, Ending::Finished) }
    }

    /// It may hold the head of its channel, or have a fault.
    #[inline(never)]
    fn end_with_extras(&mut self, id: CommandId) {
        if self.plan.spec.serial_channels
            && self.descriptor(id).kind.is_kernel()
            && self.takes_a_channel(id)
        {
            self.leave_channel(id, false);
        }
        match self.plan.attributes(self.descriptor(id)).fault {
            None => self.mark_ended(id, Ending::Finished),
            Some(fault) => self.fail(id, fault),
        }
    }

    /// To `Ended` from any state before `Released`.
    #[inline(never)]
    fn cancel(&mut self, id: CommandId) {
        let life = self.commands[id].life;
        if matches!(life, Life::Submitted(_)) && self.takes_a_channel(id) {
            self.leave_channel(id, false);
        }
        let was_flushed = !matches!(life, Life::Queued(_));
        self.mark_failed(id, Ending::Cancelled { was_flushed });
        self.stop_holding_for(id);
        // It may have been all that kept others parked.
        if !was_flushed {
            self.unpark(Flusher::Retired(id));
        }
    }

    /// Ends a command, and tells its queue and all that wait for it.
    #[inline(always)]
    pub(super) fn mark_ended(&mut self, id: CommandId, ending: Ending) {
        let (now, command) = (self.clock.calendar.now(), &mut self.commands[id]);
        command.life = Life::Ended(now, ending);
        let CommandState { queue: queue_id, next, dependants, .. } = *command;
        self.clock.recorder.ended(id, ending.into());

        let queue = &mut self.queues[queue_id.index()];
        (queue.last_ended, queue.unfinished) = (id.into(), queue.unfinished - 1);
        if queue.oldest == id.into() {
            queue.oldest = next;
            while let Some(oldest) =
                queue.oldest.get().filter(|&c| self.commands[c].life.has_ended())
            {
                queue.oldest = self.commands[oldest].next;
            }
        }
        let in_order = queue.plan.in_order;
        while let Some(thread) = queue.watchers.pop() {
            self.host.tell_of_end_in(thread, queue_id);
        }

        self.tell_waiters(id.into(), dependants);
        if !in_order {
            self.tell_fences(id, queue_id);
        } else if let Some(next) = next.get() {
            self.satisfy_successor(next, id);
        }
        // Once the threads have ended, the host does nothing but wait for the device.
        if self.host.have_ended() {
            self.see_end_while_draining(id, queue_id);
        }
    }

    /// Tells the observer and the callbacks of a new status.
    #[inline(always)]
    pub(super) fn announce(&mut self, event: Event, status: Status, time: Moment) {
        if self.has_listeners {
            self.tell_listeners(event, status, time);
        }
    }

    #[inline(never)]
    fn tell_listeners(&mut self, event: Event, status: Status, time: Moment) {
        if let Some(observer) = &mut self.observer {
            (observer.0)(&StatusChange::new(
                event,
                status,
                time.recorded(),
                &self.plan.spec.counter,
            ));
        }
        self.tell_spinning_kernels(event, status);
        self.trigger_callbacks(event, status);
    }

    #[inline(always)]
    pub fn descriptor(&self, id: CommandId) -> &Descriptor {
        self.plan.descriptor(self.commands[id].descriptor)
    }
}

impl Feedback<'_> {
    /// `Released` to `Running`. It waited `behind` that command for an engine or for units.
    #[inline(always)]
    pub fn start(&mut self, id: CommandId, behind: Option<CommandId>) {
        let life = &mut self.commands[id].life;
        assert!(matches!(life, Life::Released), "a command started out of turn");
        *life = Life::Running(self.clock.calendar.now());
        self.clock.recorder.started(id, behind.into());
        if self.clock.starts_matter {
            self.clock.transitions.push_back(Transition::AfterStart(id));
        }
    }
}

impl Life {
    /// # Panics
    /// If it has been released.
    #[inline(always)]
    pub fn blockers(mut self) -> Blockers {
        *self.blockers_mut().expect("the command still waits")
    }

    #[inline(always)]
    pub fn blockers_mut(&mut self) -> Option<&mut Blockers> {
        match self {
            Self::Queued(blockers) | Self::Flushed(blockers) | Self::Submitted(blockers) => {
                Some(blockers)
            }
            Self::Released | Self::Running(_) | Self::Ended(..) => None,
        }
    }

    #[inline(always)]
    pub fn end(self) -> Option<Moment> {
        if let Self::Ended(at, _) = self { Some(at) } else { None }
    }

    #[inline(always)]
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Ended(..))
    }

    pub fn is_with_the_host(self) -> bool {
        matches!(self, Self::Queued(_))
    }
}

impl Blockers {
    pub fn until(earliest: Moment) -> Self {
        Self { earliest, count: 0, include_queue: false }
    }

    /// Says whether the launch latency now sets its earliest start.
    #[inline(always)]
    pub fn apply_launch_latency(&mut self, launched: Moment) -> bool {
        let is_later = launched > { self.earliest };
        self.earliest = if is_later { launched } else { self.earliest };
        is_later
    }

    pub fn are_gone(self) -> bool {
        self.count == 0
    }
}

impl From<Ending> for State {
    #[inline(always)]
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Finished => Self::Finished,
            Ending::Failed | Ending::Cancelled { .. } => Self::Failed,
            Ending::Reset => Self::Reset,
            Ending::Refused => Self::Refused,
        }
    }
}

impl CommandState {
    pub fn new(descriptor: DescriptorId, queue: QueueId, life: Life) -> Self {
        Self { life, descriptor, queue, next: MaybeCommand::NONE, dependants: Dependants::NONE }
    }
}

impl Commands {
    pub fn next_id(&self) -> CommandId {
        CommandId(self.0.len() as u32)
    }

    #[inline(always)]
    pub fn push(&mut self, command: CommandState) {
        self.0.push(command);
    }

    pub fn reserve(&mut self, commands: usize) -> Result<(), TryReserveError> {
        self.0.try_reserve_exact(commands)
    }

    pub fn ids(&self) -> impl Iterator<Item = CommandId> + use<> {
        (0..self.0.len() as u32).map(CommandId)
    }
}

impl Index<CommandId> for Commands {
    type Output = CommandState;

    #[inline(always)]
    fn index(&self, id: CommandId) -> &CommandState {
        &self.0[id.index()]
    }
}

impl IndexMut<CommandId> for Commands {
    #[inline(always)]
    fn index_mut(&mut self, id: CommandId) -> &mut CommandState {
        &mut self.0[id.index()]
    }
}
