//! One command of a trace, as users see it.

use std::fmt;

use cmdsim_models::{CommandId, Counter, EngineId, Kernel, QueueId, Slowdown, Work};
use cmdsim_sim::{Duration, Time};

use super::tables::{PassId, PassRecord};
use super::{Event, Record, Status, Trace, Why};
use crate::program::ThreadId;
use crate::program::command::{Attributes, Body, CommandKind, Descriptor};

/// A command and its timestamps. A stage that it never reached has no time.
#[derive(Clone, Copy)]
pub struct Command<'t> {
    pub(super) trace: &'t Trace,
    pub(super) id: CommandId,
}

/// A command's run on the device's tick counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticks {
    /// What the counter showed at its start.
    pub start: u64,
    /// What the counter showed at its end, which is less than `start` after a wrap.
    pub end: u64,
    /// The true number of ticks between them.
    pub duration: u64,
}

impl Ticks {
    pub(crate) fn of(record: &Record, counter: &Counter) -> Option<Self> {
        let (start, end) = (record.started.get()?, record.finished.get()?);
        let duration = counter.ticks_between(start, end);
        Some(Self { start: counter.reading(start), end: counter.reading(end), duration })
    }
}

impl<'t> Command<'t> {
    /// Its position in enqueue order.
    pub fn id(&self) -> CommandId {
        self.id
    }

    /// Its event.
    pub fn event(&self) -> Event {
        self.id.into()
    }

    /// Its name, with `#i` in a loop. One without a name gets its kind and position: `Kernel@7`.
    pub fn name(&self) -> String {
        self.trace.name_of(self.event())
    }

    /// Its label.
    pub fn label(&self) -> Option<&'t str> {
        self.trace.program.label_of(self.record().step)
    }

    /// What it does.
    pub fn kind(&self) -> CommandKind {
        self.record().kind
    }

    /// The name of its queue.
    pub fn queue(&self) -> &'t str {
        &self.trace.program[self.record().queue].name
    }

    /// Its queue, as a [policy](crate::policy) or a [`Context`](crate::Context) knows it.
    pub fn queue_id(&self) -> QueueId {
        self.record().queue
    }

    /// The name of the thread that enqueued it.
    pub fn thread(&self) -> &'t str {
        self.trace.program.thread_name(self.thread_id())
    }

    /// Its own priority, or else its queue's.
    pub fn priority(&self) -> i32 {
        self.attributes().priority.unwrap_or(self.trace.program[self.record().queue].priority)
    }

    /// How far it really got, whatever the host has seen.
    pub fn status(&self) -> Status {
        self.trace.status(self.event())
    }

    /// The events in its wait list.
    pub fn wait_list(&self) -> impl Iterator<Item = Event> + use<'t> {
        let edges = self.trace.edges.of(self.id);
        edges.filter(|&(_, why)| why == Why::Listed).map(|(event, _)| event)
    }

    /// If it failed or was reset: the event where that failure began.
    pub fn failure_origin(&self) -> Option<Event> {
        self.trace.failures.get(&self.id).filter(|_| self.status().is_done()).map(|f| f.origin)
    }

    /// When its enqueue call began.
    pub fn queued(&self) -> Time {
        self.record().queued
    }

    /// When it was handed to the device.
    pub fn flushed(&self) -> Option<Time> {
        self.record().flushed.get()
    }

    /// When nothing but an engine or free units kept it from starting. A [policy](crate::policy) sees it from then.
    pub fn ready(&self) -> Option<Time> {
        let stall = (!self.trace.stalls.is_empty()).then(|| self.trace.stalls.get(&self.id));
        stall.flatten().map_or(self.record().released, |stall| stall.until.into()).get()
    }

    /// When it started.
    pub fn started(&self) -> Option<Time> {
        self.record().started.get()
    }

    /// When it ended, well or not.
    pub fn finished(&self) -> Option<Time> {
        self.record().finished.get()
    }

    /// When the host learnt of its end.
    pub fn completed(&self) -> Option<Time> {
        self.record().completed.get()
    }

    /// The position of its pass, from 0, in the innermost timed loop around it.
    pub fn pass(&self) -> Option<u32> {
        self.passes().next().map(|pass| pass.index)
    }

    /// When the innermost pass around it that has a deadline is due.
    pub fn deadline(&self) -> Option<Time> {
        self.passes().find_map(|pass| pass.deadline)
    }

    /// Those around it, innermost first.
    pub(crate) fn passes(&self) -> impl Iterator<Item = &'t PassRecord> + use<'t> {
        let (all, own) =
            (&self.trace.passes, self.trace.pass_of.get(self.id.index()).copied().flatten());
        let record = move |id: PassId| &all[id.0 as usize];
        std::iter::successors(own.map(record), move |pass| pass.outer.map(record))
    }

    /// From its start to its end.
    pub fn duration(&self) -> Option<Duration> {
        Some(self.finished()?.since(self.started()?))
    }

    /// Its start, end and duration in ticks.
    pub fn ticks(&self) -> Option<Ticks> {
        Ticks::of(&self.record(), &self.trace.spec().counter)
    }

    /// The bytes that it moves, if it is a transfer with a size, given or recorded.
    pub fn bytes(&self) -> Option<u64> {
        self.descriptor().amount().bytes().or(self.attributes().replay().bytes)
    }

    #[inline(always)]
    pub(crate) fn record(&self) -> Record {
        self.trace.record(self.id)
    }

    #[inline(always)]
    pub(crate) fn descriptor(&self) -> &'t Descriptor {
        self.trace.plan.descriptor(self.trace.records.rows[self.id.index()].descriptor)
    }

    pub(crate) fn attributes(&self) -> &'t Attributes {
        self.trace.plan.attributes(self.descriptor())
    }

    #[inline(always)]
    pub(crate) fn work(&self) -> Work<'t> {
        self.trace.plan.work(self.descriptor())
    }

    pub(crate) fn thread_id(&self) -> ThreadId {
        self.trace.program[self.record().step].thread
    }

    /// What reports group it under: its label, its name without the pass, or its kind.
    pub(crate) fn group(&self) -> &'t str {
        let name = || self.trace.program.name_of(self.record().step);
        self.label().or_else(name).unwrap_or_else(|| self.kind().into())
    }

    pub(crate) fn title(&self) -> String {
        self.trace.title_of(self.event())
    }

    pub(crate) fn needs_copy_engine(&self) -> bool {
        match self.attributes().body {
            Body::Transfer { exclusive, .. } => exclusive,
            Body::Exchange(_) => !self.is_kernel(),
            _ => false,
        }
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = Kernel> + use<'t> {
        self.work().kernels()
    }

    /// Whether it runs on the compute units, as a kernel or a task.
    pub(crate) fn is_kernel(&self) -> bool {
        self.kind().is_kernel()
    }

    /// `None` for a marker.
    #[inline(always)]
    pub(crate) fn engine(&self) -> Option<EngineId> {
        let Descriptor { kind, queue, .. } = *self.descriptor();
        kind.engine(&self.trace.plan.queue(queue).routes)
    }

    /// How long it would run with the device to itself.
    #[inline(always)]
    pub(crate) fn solo_time(&self) -> Duration {
        self.work().solo_time(self.trace.spec())
    }

    /// From the start of its enqueue call until that returned, or the run ended.
    pub(crate) fn call(&self) -> (Time, Time) {
        (self.queued(), self.record().returned.get().unwrap_or(self.trace.end))
    }

    /// When a kernel or transfer kept the GPU busy.
    pub(crate) fn busy(&self) -> Option<(Time, Time)> {
        self.run().filter(|_| self.kind().is_device_work())
    }

    /// When it ran; to the end of the trace if it was still running. `None` for a marker.
    pub(crate) fn run(&self) -> Option<(Time, Time)> {
        let start = self.started().filter(|_| !self.kind().is_marker())?;
        Some((start, self.finished().unwrap_or(self.trace.end)))
    }

    /// Why its timed kernels took longer than they do alone.
    pub(crate) fn slowdowns(&self) -> &'t [Slowdown] {
        self.trace.slowdowns.get(&self.id).map_or(&[], Vec::as_slice)
    }

    /// How much longer it ran than it does alone, or has so far if it still runs.
    pub(crate) fn time_lost(&self) -> Duration {
        // The kernels of a task lose their time side by side.
        let all: Duration = self.slowdowns().iter().map(|slowdown| slowdown.lost).sum();
        let time = self.running_time();
        all.min(if self.finished().is_some() { time - self.solo_time() } else { time })
    }
}

impl fmt::Debug for Command<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("name", &self.name())
            .field("status", &self.status())
            .field("started", &self.started())
            .field("finished", &self.finished())
            .finish_non_exhaustive()
    }
}
