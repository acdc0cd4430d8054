//! Each caller's calls as the steps of a scenario, with the host's work between them.

use std::collections::BTreeSet;
use std::fmt::Write;

use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::calls::{CallId, CallLog, CallerId, LoggedAction, LoggedCall, LoggedCommand};
use super::handover::{self, Handover};
use super::timing::{RunTimes, StepTiming};
use crate::program::command::{Access, CommandKind};
use crate::program::range::{HAND_OVER, STATUS_READ};
use crate::program::stage::Stage;
use crate::scenario::syntax::Kind;
use crate::trace::Status;

/// The labels of host work.
const OWN_CODE: &str = "application code";
const WAKING: &str = "wake-up";
const BUILDING: &str = "clBuildProgram";

/// What a step can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RecordedEvent {
    MadeBy(CallId),
    /// A user event that is set once that call has returned.
    After(CallId),
}

/// All of a step but its name, its times and the events that it names. The passes of a loop agree in this.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct StepForm {
    pub kind: Kind,
    /// As RON, each after a comma.
    pub fields: String,
    pub comment: String,
}

#[derive(Clone, Debug)]
pub(super) struct RecordedStep {
    /// A position among the forms.
    pub form: usize,
    pub makes: Option<RecordedEvent>,
    pub names: Vec<RecordedEvent>,
    pub timing: StepTiming,
    /// Of a callback that has run.
    pub body: Option<CallerId>,
}

#[derive(Debug, Default)]
pub(super) struct RecordedSteps {
    pub forms: IndexSet<StepForm>,
    /// For each caller.
    pub of: Vec<Vec<RecordedStep>>,
    /// The callbacks that other callbacks registered. They get a thread, since such chains can be of any length.
    pub chained: Vec<RecordedStep>,
    /// The calls of callbacks that blocked, which a scenario's may not.
    pub blocked_in_callbacks: usize,
}

struct StepWriter<'a> {
    log: &'a CallLog,
    times: &'a RunTimes<'a>,
    steps: RecordedSteps,
    /// How far each caller has got in the replay.
    clocks: Vec<Time>,
    /// When the thread that all callbacks share is free again.
    callbacks_done: Time,
    latest_callback: CallerId,
    outcome: RunOutcome,
    /// What each caller knows to have ended: these events, and in a queue all before this call.
    seen: HashSet<(CallerId, CallId)>,
    drained: HashMap<(CallerId, QueueId), CallId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RunOutcome {
    Complete,
    /// Something was still pending, which is no reason for the replay to deadlock.
    LeftUndone,
    Hung,
}

pub(super) fn queue_name(QueueId(queue): QueueId) -> String {
    format!("q{queue}")
}

impl RecordedSteps {
    pub fn new(log: &CallLog, times: &RunTimes<'_>, outcome: RunOutcome) -> Self {
        let steps = Self { of: vec![Vec::new(); log.callers.len()], ..Self::default() };
        let clocks = vec![Time::ZERO; log.callers.len()];
        let (seen, drained) = Default::default();
        let mut writer = StepWriter {
            log,
            times,
            steps,
            clocks,
            callbacks_done: Time::ZERO,
            latest_callback: CallerId(0),
            outcome,
            seen,
            drained,
        };
        let handovers = handover::find(log);
        let awaited: BTreeSet<_> = handovers.values().flat_map(|own| &own.after).copied().collect();
        for (id, call) in log.all() {
            if let Some(handover) = handovers.get(&id) {
                writer.take_over(call, handover);
            }
            writer.add_call(id, call);
            if awaited.contains(&id) {
                writer.hand_over(id, call);
            }
        }
        for (id, call) in log.all().filter(|_| outcome == RunOutcome::LeftUndone) {
            if let LoggedAction::UserEvent(None) = call.action {
                let form = StepForm {
                    comment: "added: the recording ended before it was set".to_owned(),
                    ..form(Kind::Signal, "")
                };
                let step = writer.step(form, &[id], StepTiming::default());
                writer.steps.chained.push(step);
            }
        }
        writer.steps
    }
}

fn form(kind: Kind, fields: impl Into<String>) -> StepForm {
    StepForm { kind, fields: fields.into(), comment: String::new() }
}

fn labelled(kind: Kind, label: &str) -> StepForm {
    form(kind, format!(", label: {label:?}"))
}

fn in_queue(queue: QueueId) -> String {
    format!(", queue: {:?}", queue_name(queue))
}

fn lasting(time: Duration) -> StepTiming {
    StepTiming { time: Some(time), ..StepTiming::default() }
}

fn sides(sizes: &[usize]) -> String {
    Vec::from_iter(sizes.iter().map(usize::to_string)).join(" × ")
}

impl StepWriter<'_> {
    fn step(&mut self, form: StepForm, names: &[CallId], timing: StepTiming) -> RecordedStep {
        let (form, names) = (
            self.steps.forms.insert_full(form).0,
            names.iter().copied().map(RecordedEvent::MadeBy),
        );
        RecordedStep { form, makes: None, names: names.collect(), timing, body: None }
    }

    fn push(
        &mut self,
        CallerId(caller): CallerId,
        form: StepForm,
        names: &[CallId],
        timing: StepTiming,
    ) -> &mut RecordedStep {
        let (step, own) = (self.step(form, names, timing), &mut self.steps.of[caller]);
        own.push(step);
        own.last_mut().expect("it has just been pushed")
    }

    /// Work that takes no time is a step too, so that the passes of a loop look alike.
    fn work_until(&mut self, caller: CallerId, until: Time, label: &str) {
        // Callbacks may run inside each other or side by side. A scenario's take turns, so the latest gets the time.
        let is_overtaken =
            self.log.registration(caller).is_some() && self.latest_callback != caller;
        let until = if is_overtaken { self.clocks[caller.0] } else { until };
        let (time, form) = (until.since(self.clocks[caller.0]), labelled(Kind::Work, label));
        self.reach(caller, until);
        let last =
            self.steps.of[caller.0].last_mut().filter(|last| self.steps.forms[last.form] == form);
        match last.and_then(|last| last.timing.time.as_mut()) {
            Some(so_far) => *so_far += time,
            None => _ = self.push(caller, form, &[], lasting(time)),
        }
    }

    fn reach(&mut self, caller: CallerId, time: Time) {
        if time != Time::MAX {
            self.clocks[caller.0] = self.clocks[caller.0].max(time);
        }
        if self.log.registration(caller).is_some() {
            self.callbacks_done = self.callbacks_done.max(self.clocks[caller.0]);
        }
    }

    fn take_over(&mut self, call: &LoggedCall, Handover { after, is_wait }: &Handover) {
        if !is_wait {
            self.work_until(call.caller, call.begin, OWN_CODE);
        }
        let step =
            self.push(call.caller, labelled(Kind::Wait, HAND_OVER), &[], StepTiming::default());
        step.names = after.iter().copied().map(RecordedEvent::After).collect();
        self.reach(
            call.caller,
            after.iter().filter_map(|&other| self.log[other].end).max().unwrap_or_default(),
        );
    }

    /// Tells whether that is news to the caller.
    fn note_seen(&mut self, caller: CallerId, event: CallId) -> bool {
        let queue = self.log.command(event).map(|own| own.queue);
        let drained = queue.and_then(|queue| self.drained.get(&(caller, queue)).copied());
        let is_news = drained < Some(event) && self.seen.insert((caller, event));
        let in_order = queue.filter(|own| is_news && !self.log.queues[own.index()].out_of_order);
        self.drained.extend(in_order.map(|queue| ((caller, queue), event)));
        is_news
    }

    fn hand_over(&mut self, id: CallId, call: &LoggedCall) {
        self.work_until(call.caller, call.end.unwrap_or(call.begin), OWN_CODE);
        let event = RecordedEvent::After(id);
        self.push(call.caller, form(Kind::UserEvent, ""), &[], StepTiming::default()).makes =
            Some(event);
        self.push(call.caller, form(Kind::Signal, ""), &[], StepTiming::default()).names =
            vec![event];
    }

    /// A callback is due once it is registered, its event has got that far, and the one before it is done.
    fn begin_callback(&mut self, call: &LoggedCall, registration: CallId) {
        let registered = &self.log[registration];
        let LoggedAction::Callback { event, on, .. } = registered.action else { return };
        let reached = match (on, self.log.command(event)) {
            (Stage::Started, Some(_)) => self.times.of(event).started,
            (Stage::Flushed, _) => self.log[event].begin,
            _ => self.times.end_of(event),
        };
        let is_chained = self.log.registration(registered.caller).is_some();
        let known = if is_chained { self.log[event].begin } else { registered.begin };
        self.clocks[call.caller.0] = reached.max(known).max(self.callbacks_done).min(call.begin);
        self.latest_callback = call.caller;
        self.work_until(call.caller, call.begin, WAKING);
    }

    fn add_call(&mut self, id: CallId, call: &LoggedCall) {
        let (caller, registration) = (call.caller, self.log.registration(call.caller));
        if let Some(registration) = registration.filter(|_| self.steps.of[caller.0].is_empty()) {
            return self.begin_callback(call, registration);
        }
        self.work_until(caller, call.begin, OWN_CODE);
        let (end, none) = (call.end.unwrap_or(call.begin), StepTiming::default());
        match &call.action {
            LoggedAction::Enqueue(command) => self.enqueue(id, call, command),
            LoggedAction::Wait(_) | LoggedAction::Poll(..) | LoggedAction::Finish(_)
                if registration.is_some() =>
            {
                self.steps.blocked_in_callbacks +=
                    usize::from(!matches!(call.action, LoggedAction::Poll(_, 0)));
                if let LoggedAction::Finish(queue) = call.action {
                    self.push(caller, form(Kind::Flush, in_queue(queue)), &[], none);
                }
            }
            LoggedAction::UserEvent(_) => {
                self.push(caller, form(Kind::UserEvent, ""), &[], none).makes =
                    Some(RecordedEvent::MadeBy(id))
            }
            &LoggedAction::Signal(event, status) => {
                let error =
                    status.error_code().map(|code| format!(", error: {code}")).unwrap_or_default();
                self.push(caller, form(Kind::Signal, error), &[event], none);
            }
            &LoggedAction::Flush(queue) | &LoggedAction::Release(queue) => {
                let is_release = matches!(call.action, LoggedAction::Release(_));
                let label = if is_release { r#", label: "clReleaseCommandQueue""# } else { "" };
                let timing = StepTiming { call_time: Some(end.since(call.begin)), ..none };
                self.push(caller, form(Kind::Flush, in_queue(queue) + label), &[], timing);
                self.reach(caller, end);
            }
            LoggedAction::Finish(queue) => {
                self.drained.insert((caller, *queue), id);
                self.wait(id, form(Kind::Finish, in_queue(*queue)), &[]);
            }
            LoggedAction::Wait(events) => {
                events.iter().for_each(|&own| _ = self.note_seen(caller, own));
                self.wait(id, form(Kind::Wait, ""), events);
            }
            // A last look in vain is no loop, unless the program hung in it.
            LoggedAction::Poll(..) if call.end.is_none() && self.outcome != RunOutcome::Hung => {}
            &LoggedAction::Poll(event, looks) => self.poll(call, event, looks),
            &LoggedAction::Callback { event, on, body } => {
                let step = RecordedStep {
                    body,
                    ..self.step(form(Kind::Callback, format!(", on: {on:?}")), &[event], none)
                };
                if registration.is_some() {
                    &mut self.steps.chained
                } else {
                    &mut self.steps.of[caller.0]
                }
                .push(step);
            }
            LoggedAction::Build => self.work_until(caller, end, BUILDING),
            LoggedAction::Nothing => {}
        }
    }

    fn wait(&mut self, id: CallId, form: StepForm, events: &[CallId]) {
        let caller = self.log[id].caller;
        self.push(caller, form, events, self.times.of_wait(id));
        self.reach(caller, self.times.return_of_wait(id).unwrap_or_default());
    }

    fn poll(&mut self, call: &LoggedCall, event: CallId, looks: u64) {
        if !self.note_seen(call.caller, event) {
            return;
        }
        // One look may be a loop that had luck, or only a glance. A wait orders what follows, and needs no flush.
        if looks == 0 && call.end.is_some() {
            self.push(
                call.caller,
                labelled(Kind::Wait, STATUS_READ),
                &[event],
                StepTiming::default(),
            );
            return;
        }
        let whole = call.end.unwrap_or(call.begin).since(call.begin);
        let every = Duration::from_ns((whole.as_ns() / looks.max(1)).max(1));
        self.push(call.caller, form(Kind::Poll, ""), &[event], lasting(every));
        if let Some(ended) = Some(self.times.end_of(event)).filter(|&own| own != Time::MAX) {
            self.reach(
                call.caller,
                call.begin + every.times(ended.since(call.begin).as_ps().div_ceil(every.as_ps())),
            );
        }
    }

    fn enqueue(&mut self, id: CallId, call: &LoggedCall, command: &LoggedCommand) {
        let (times, timing) = (self.times.of(id), self.times.of_enqueue(id, command));
        let is_in_callback = self.log.registration(call.caller).is_some();
        let mut form = form(
            <&str>::from(command.kind()).parse().expect("each kind of command is a kind of step"),
            format!("{}, label: {:?}", in_queue(command.queue), command.title()),
        );
        for (key, access) in [("reads", Access::Read), ("writes", Access::Write)] {
            match &self.log.memory.names(&command.uses, access)[..] {
                [] => {}
                [only] => _ = write!(form.fields, ", {key}: {only:?}"),
                several => _ = write!(form.fields, ", {key}: {several:?}"),
            }
        }
        if command.blocking && !is_in_callback {
            form.fields += ", blocking: true";
        }
        describe_work(&mut form, command, times.ran_alone);
        if command.has_event() && command.status() != Status::Finished {
            let comment = std::mem::take(&mut form.comment);
            form.comment = format!(
                "last seen as {}{}{comment}",
                command.status(),
                if comment.is_empty() { "" } else { "; " }
            );
        }
        self.push(call.caller, form, &command.after, timing).makes =
            Some(RecordedEvent::MadeBy(id));
        self.reach(call.caller, call.begin + timing.call_time.unwrap_or_default());
        if command.blocking && is_in_callback {
            self.steps.blocked_in_callbacks += 1;
            self.push(
                call.caller,
                self::form(Kind::Flush, in_queue(command.queue)),
                &[],
                StepTiming::default(),
            );
        } else if let Some(end) = call.end.filter(|_| command.blocking) {
            self.note_seen(call.caller, id);
            self.reach(call.caller, times.ended);
            self.work_until(call.caller, end, WAKING);
        }
    }
}

/// It takes just its recorded time, and so needs no engine and no room.
fn describe_work(form: &mut StepForm, command: &LoggedCommand, ran_alone: bool) {
    let [global, local] = &command.shape;
    if command.kind() == CommandKind::Kernel {
        let product = |sizes: &mut dyn Iterator<Item = usize>| {
            sizes
                .map(u32::try_from)
                .try_fold(1u32, |all, own| all.checked_mul(own.ok()?))
                .filter(|&all| all > 0)
        };
        let groups =
            product(&mut global.iter().zip(local).map(|(all, &each)| all.div_ceil(each.max(1))));
        if let Some((groups, size)) =
            groups.zip(product(&mut local.iter().copied())).filter(|_| !local.is_empty())
        {
            _ = write!(form.fields, ", groups: {groups}, group_size: {size}");
        }
        form.fields += if ran_alone { ", recorded: Alone" } else { ", recorded: Together" };
        form.comment = match (global.len(), local.is_empty()) {
            (1.., true) => {
                format!("{} work-items, in groups that the driver picked", sides(global))
            }
            (2.., false) => format!("{} work-items, in groups of {}", sides(global), sides(local)),
            _ => String::new(),
        };
    } else if !command.kind().is_marker() {
        form.fields += ", share: 0";
        if let Some(bytes) = command.bytes {
            _ = write!(form.fields, ", bytes: {bytes}");
        }
    }
}
