//! A process's log as a list of calls, with each handle resolved to the object that it stood for at the time.

use std::sync::Arc;

use cmdsim_layer::log::{
    ApiCall, Caller, EnqueueFunction, Enqueued, Entry, Handle, HostTime, Payload, QueueFacts,
    Serial, Stamps,
};
use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::memory::{MemoryObjects, MemoryUse};
use crate::program::command::CommandKind;
use crate::program::stage::Stage;
use crate::program::template::safe_name;
use crate::trace::Status;

/// A position among a process's calls. An event goes by that of the call which made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CallId(pub usize);

/// A position among its threads and its callbacks. The first is the thread that made the first call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CallerId(pub usize);

#[derive(Debug)]
pub(super) struct LoggedCall {
    pub caller: CallerId,
    pub begin: Time,
    /// `None` if it never returned.
    pub end: Option<Time>,
    pub action: LoggedAction,
}

#[derive(Debug)]
pub(super) enum LoggedAction {
    Enqueue(Box<LoggedCommand>),
    /// When it was set, and to what.
    UserEvent(Option<(Time, Status)>),
    Signal(CallId, Status),
    Flush(QueueId),
    Release(QueueId),
    Finish(QueueId),
    Wait(Vec<CallId>),
    /// Until it had ended, after so many reads that found it unfinished.
    Poll(CallId, u64),
    /// `body` is the caller that stands for the callback's run, once it has run.
    Callback {
        event: CallId,
        on: Stage,
        body: Option<CallerId>,
    },
    Build,
    /// A call that failed, a look that led to nothing, or the start or end of a callback.
    Nothing,
}

#[derive(Debug)]
pub(super) struct LoggedCommand {
    pub function: EnqueueFunction,
    pub kernel: Option<Arc<str>>,
    /// Its position among the commands.
    pub number: usize,
    pub queue: QueueId,
    pub after: Vec<CallId>,
    pub blocking: bool,
    /// A kernel's global size, and its local size unless the driver picked that.
    pub shape: [Vec<usize>; 2],
    pub bytes: Option<u64>,
    pub uses: Vec<MemoryUse>,
    /// Its status as it was last seen to change, and when.
    pub seen: Option<(Status, Time)>,
    pub stamps: Option<Stamps>,
}

#[derive(Debug, Default)]
pub(super) struct CallLog {
    pub name: String,
    pub queues: Vec<QueueFacts>,
    pub memory: MemoryObjects,
    /// In the order in which they began.
    pub calls: Vec<LoggedCall>,
    /// For a callback, the call that registered it.
    pub callers: IndexMap<Caller, Option<CallId>>,
    pub commands: usize,
    pub refused: usize,
    /// How often a call named an event that no recorded call made.
    pub foreign_events: usize,
    pub extensions: IndexSet<String>,
}

/// What the handles stand for so far.
#[derive(Default)]
struct LogReader {
    log: CallLog,
    queues: HashMap<Handle, QueueId>,
    events: HashMap<Handle, CallId>,
    calls: HashMap<Serial, CallId>,
    /// Each caller's look in vain, if that is the last thing it did.
    looking: HashMap<CallerId, CallId>,
    origin: Option<HostTime>,
}

impl LoggedCommand {
    /// NVIDIA's driver does not stamp a transfer as queued if it has nothing to move.
    pub fn did_no_work(&self) -> bool {
        let never_queued = self.stamps.is_some_and(|own| own.queued == 0);
        self.kind().is_marker() || never_queued && self.kind() != CommandKind::Kernel
    }

    pub fn kind(&self) -> CommandKind {
        use EnqueueFunction as F;
        match self.function {
            F::NDRangeKernel | F::Task | F::NativeKernel => CommandKind::Kernel,
            F::ReadBuffer | F::ReadBufferRect | F::ReadImage => CommandKind::Read,
            F::WriteBuffer | F::WriteBufferRect | F::WriteImage => CommandKind::Write,
            F::FillBuffer | F::FillImage | F::SVMMemFill => CommandKind::Fill,
            F::MapBuffer | F::MapImage | F::SVMMap => CommandKind::Map,
            F::UnmapMemObject | F::SVMUnmap => CommandKind::Unmap,
            F::Marker | F::MarkerWithWaitList | F::SVMFree => CommandKind::Marker,
            F::Barrier | F::BarrierWithWaitList | F::WaitForEvents => CommandKind::Barrier,
            _ => CommandKind::Copy,
        }
    }

    /// Its kernel's name, or else its function's.
    pub fn title(&self) -> String {
        self.kernel
            .as_deref()
            .map_or_else(|| format!("clEnqueue{:?}", self.function), str::to_owned)
    }

    pub fn name(&self) -> String {
        format!("{}.{}", safe_name(&self.title()), self.number)
    }

    /// The barriers of OpenCL 1.0 have none, so nothing is ever seen of them.
    pub fn has_event(&self) -> bool {
        !matches!(self.function, EnqueueFunction::Barrier | EnqueueFunction::WaitForEvents)
    }

    /// As it was last seen.
    pub fn status(&self) -> Status {
        self.seen.map_or(Status::Queued, |(status, _)| status)
    }
}

impl std::ops::Index<CallId> for CallLog {
    type Output = LoggedCall;

    fn index(&self, CallId(position): CallId) -> &LoggedCall {
        &self.calls[position]
    }
}

impl CallLog {
    /// Also gives the last time at which the process was known to live. Times count from the first call that is no build.
    pub fn read(entries: impl Iterator<Item = Entry>, alive: HostTime) -> (Self, Time) {
        let mut reader = LogReader::default();
        (0..).map(Serial).zip(entries).for_each(|entry| _ = reader.take(entry));
        let alive = reader.time(alive);
        reader.log.note_waits();
        (reader.log, alive)
    }

    /// A command has ended by the time that a wait for it, or for one that follows it, has returned. The layer may have
    /// seen that only later, or not at all before a crash.
    fn note_waits(&mut self) {
        let mut of_call = vec![Time::MAX; self.calls.len()];
        let mut of_queue = vec![Time::MAX; self.queues.len()];
        for (position, call) in self.calls.iter_mut().enumerate().rev() {
            let returned = call.end.unwrap_or(Time::MAX);
            let (events, by) = match &mut call.action {
                LoggedAction::Finish(queue) => {
                    of_queue[queue.index()] = of_queue[queue.index()].min(returned);
                    continue;
                }
                LoggedAction::Wait(events) => (&events[..], returned),
                LoggedAction::Poll(event, _) => (std::slice::from_ref(&*event), returned),
                LoggedAction::Enqueue(command) => {
                    let (queue, own) = (
                        command.queue.index(),
                        if command.blocking { returned } else { Time::MAX },
                    );
                    let by = own.min(of_call[position]).min(of_queue[queue]);
                    let end = command.seen.filter(|(status, _)| status.is_done());
                    if by != Time::MAX {
                        let (status, at) = end.unwrap_or((Status::Finished, by));
                        command.seen = Some((status, at.min(by)));
                    }
                    // One that has failed need not have waited.
                    if command.status().is_failure() {
                        continue;
                    }
                    if !self.queues[queue].out_of_order {
                        of_queue[queue] = by;
                    }
                    (&command.after[..], by)
                }
                _ => continue,
            };
            events.iter().for_each(|own| of_call[own.0] = of_call[own.0].min(by));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (CallId, &LoggedCall)> {
        (0..).map(CallId).zip(&self.calls)
    }

    pub fn command(&self, id: CallId) -> Option<&LoggedCommand> {
        if let LoggedAction::Enqueue(command) = &self[id].action { Some(command) } else { None }
    }

    pub fn commands(&self) -> impl Iterator<Item = (CallId, &LoggedCall, &LoggedCommand)> {
        self.all().filter_map(|(id, call)| Some((id, call, self.command(id)?)))
    }

    /// For a callback.
    pub fn registration(&self, CallerId(caller): CallerId) -> Option<CallId> {
        self.callers[caller]
    }
}

impl LogReader {
    fn time(&self, at: HostTime) -> Time {
        Duration::from_ns(at.0.saturating_sub(self.origin.unwrap_or(at).0)).into()
    }

    fn event(&mut self, handle: Handle) -> Option<CallId> {
        let known = self.events.get(&handle).copied();
        self.log.foreign_events += usize::from(known.is_none());
        known
    }

    fn events(&mut self, handles: &[Handle]) -> Vec<CallId> {
        handles.iter().filter_map(|&handle| self.event(handle)).collect()
    }

    fn caller(&mut self, caller: Caller) -> CallerId {
        let registration = match caller {
            Caller::Thread { .. } => None,
            Caller::Callback { registration } => self.calls.get(&registration).copied(),
        };
        CallerId(self.log.callers.insert_full(caller, registration).0)
    }

    fn push(
        &mut self,
        caller: Caller,
        at: HostTime,
        has_ended: bool,
        action: LoggedAction,
    ) -> CallId {
        self.origin.get_or_insert(at);
        let (caller, begin) = (self.caller(caller), self.time(at));
        if let Some(look) = self.looking.remove(&caller) {
            let look = &mut self.log.calls[look.0];
            (look.action, look.end) = (LoggedAction::Nothing, Some(look.begin));
        }
        self.log.calls.push(LoggedCall { caller, begin, end: has_ended.then_some(begin), action });
        CallId(self.log.calls.len() - 1)
    }

    /// `None` for one that concerns nothing known.
    fn take(&mut self, (serial, entry): (Serial, Entry)) -> Option<()> {
        match entry {
            Entry::Process { name } => self.log.name = name,
            Entry::Queue { handle, queue } => {
                self.queues.insert(handle, QueueId(self.log.queues.len() as u32));
                self.log.queues.push(queue);
            }
            Entry::Memory { handle, memory } => self.log.memory.add(handle, memory),
            Entry::Kernel { handle, name, arguments } => {
                self.log.memory.add_kernel(handle, &name, arguments)
            }
            Entry::Clone { handle, of } => self.log.memory.clone_kernel(handle, of),
            Entry::Argument { kernel, index, value } => {
                self.log.memory.set_argument(kernel, index, value)
            }
            Entry::Extension { name } => _ = self.log.extensions.insert(name),
            Entry::Call { call: ApiCall::Build, .. } if self.origin.is_none() => {}
            Entry::Call { caller, at, call } => {
                let action = self.action(call, self.time(at)).unwrap_or(LoggedAction::Nothing);
                let id = self.push(caller, at, false, action);
                self.calls.insert(serial, id);
            }
            Entry::Return { call, at, status, event, mapped } => {
                self.note_return(*self.calls.get(&call)?, self.time(at), status, [event, mapped]);
            }
            Entry::Progress { call, at, status, stamps } => {
                let (at, status) = (self.time(at), Status::from_opencl_code(status)?);
                if let LoggedAction::Enqueue(own) =
                    &mut self.log.calls[self.calls.get(&call)?.0].action
                {
                    (own.seen, own.stamps) = (Some((status, at)), stamps);
                }
            }
            Entry::PollBegins { caller, at, event } => {
                let action = LoggedAction::Poll(*self.events.get(&event)?, 0);
                let id = self.push(caller, at, false, action);
                self.looking.insert(self.log[id].caller, id);
            }
            Entry::PollEnds { caller, at, event, failed_polls } => {
                let (action, own) = (
                    LoggedAction::Poll(*self.events.get(&event)?, failed_polls),
                    self.caller(caller),
                );
                let id = self
                    .looking
                    .remove(&own)
                    .unwrap_or_else(|| self.push(caller, at, true, LoggedAction::Nothing));
                (self.log.calls[id.0].action, self.log.calls[id.0].end) =
                    (action, Some(self.time(at)));
            }
            Entry::CallbackBegins { registration, at }
            | Entry::CallbackEnds { registration, at } => {
                let registered = *self.calls.get(&registration)?;
                let id =
                    self.push(Caller::Callback { registration }, at, true, LoggedAction::Nothing);
                let caller = self.log[id].caller;
                if let LoggedAction::Callback { body, .. } =
                    &mut self.log.calls[registered.0].action
                {
                    *body = Some(caller);
                }
            }
        }
        Some(())
    }

    fn action(&mut self, call: ApiCall, at: Time) -> Option<LoggedAction> {
        let queue = |handle| self.queues.get(&handle).copied();
        Some(match call {
            ApiCall::Enqueue { command } => LoggedAction::Enqueue(self.command(command)?.into()),
            ApiCall::Flush { queue: own } => LoggedAction::Flush(queue(own)?),
            ApiCall::ReleaseQueue { queue: own } => LoggedAction::Release(queue(own)?),
            ApiCall::Finish { queue: own } => LoggedAction::Finish(queue(own)?),
            ApiCall::Wait { events } => {
                LoggedAction::Wait(Some(self.events(&events)).filter(|all| !all.is_empty())?)
            }
            ApiCall::CreateUserEvent => LoggedAction::UserEvent(None),
            // It counts from its start, since the process may end on what it sets off before it returns.
            ApiCall::SetUserEvent { event, status } => {
                let (user, status) = (self.event(event)?, Status::from_opencl_code(status)?);
                let LoggedAction::UserEvent(set @ None) = &mut self.log.calls[user.0].action else {
                    return None;
                };
                *set = Some((at, status));
                LoggedAction::Signal(user, status)
            }
            ApiCall::SetCallback { event, status } => {
                let on = *[Stage::Finished, Stage::Started, Stage::Flushed]
                    .get(usize::try_from(status).ok()?)?;
                LoggedAction::Callback { event: self.event(event)?, on, body: None }
            }
            ApiCall::Build => LoggedAction::Build,
        })
    }

    fn command(
        &mut self,
        Enqueued { function, queue, after, blocking, payload }: Enqueued,
    ) -> Option<LoggedCommand> {
        let (queue, after) = (*self.queues.get(&queue)?, self.events(&after));
        let (uses, bytes) = self.log.memory.uses_of(&payload);
        let (kernel, shape) = match payload {
            Payload::Launch { kernel, global, local, .. } => {
                (self.log.memory.kernel_name(kernel), [global, local])
            }
            _ => Default::default(),
        };
        self.log.commands += 1;
        let number = self.log.commands - 1;
        Some(LoggedCommand {
            function,
            kernel,
            number,
            queue,
            after,
            blocking,
            shape,
            bytes,
            uses,
            seen: None,
            stamps: None,
        })
    }

    fn note_return(&mut self, id: CallId, at: Time, status: i32, [event, mapped]: [Handle; 2]) {
        /// A wait has still waited if it ends so.
        const FAILED_EVENT: i32 = Status::DEPENDANT_CODE;
        let call = &mut self.log.calls[id.0];
        call.end = Some(at);
        match &call.action {
            LoggedAction::Build => {}
            LoggedAction::Wait(_) if status == FAILED_EVENT => {}
            action if status != 0 => {
                self.log.commands -= usize::from(
                    matches!(action, LoggedAction::Enqueue(own) if own.number + 1 == self.log.commands),
                );
                self.log.refused += 1;
                if let LoggedAction::Signal(user, _) =
                    std::mem::replace(&mut call.action, LoggedAction::Nothing)
                {
                    self.log.calls[user.0].action = LoggedAction::UserEvent(None);
                }
            }
            LoggedAction::Enqueue(command) if mapped != Handle(0) => {
                self.log.memory.note_mapping(mapped, &command.uses, command.bytes)
            }
            _ => {}
        }
        if event != Handle(0) && !matches!(self.log[id].action, LoggedAction::Nothing) {
            self.events.insert(event, id);
        } else {
            self.events.remove(&event);
        }
    }
}
