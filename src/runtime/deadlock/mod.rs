//! Why nothing can advance: the chain of waits, where it ends, and what would fix it.

mod peers;

use std::cmp::Reverse;

use cmdsim_models::{Channels, CommandId};
use foldhash::HashSet;

use super::Runtime;
use super::host::{Action, Goal};
use super::lifecycle::{CommandState, Life};
use crate::input::{count, shorten};
use crate::program::value::{PassNumber, Value};
use crate::program::{Instance, Reference, Step, StepId, ThreadId};
use crate::trace::tables::{Blocked, CallbackId};
use crate::trace::{Deadlock, Event, Ordinals, Owner, UserId, Why};
use indexmap::IndexSet;

/// A runtime that has stalled, with what it takes to name its events.
#[derive(derive_more::Deref)]
struct Stalled<'r, 'o> {
    #[deref(forward)]
    runtime: &'r Runtime<'o>,
    ordinals: Ordinals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Party {
    Thread(ThreadId),
    Event(Event),
}

/// One link of the chain: a clause about a party, and either the next party or nothing.
struct ChainLink {
    clause: String,
    next: Option<Party>,
    /// A step to point at, and what to do there. The last one in the chain is reported.
    fix: Option<(StepId, String)>,
}

impl ChainLink {
    fn to(next: Party, clause: String) -> Self {
        Self { clause, next: Some(next), fix: None }
    }

    fn root(clause: String) -> Self {
        Self { clause, next: None, fix: None }
    }

    fn fix(self, step: StepId, fix: String) -> Self {
        Self { fix: Some((step, fix)), ..self }
    }
}

impl Runtime<'_> {
    pub fn diagnose(&self) -> Deadlock {
        let commands = self.commands.ids().map(|id| self.descriptor(id).step);
        let users = self.users.iter().map(|user| user.record.step);
        Stalled { runtime: self, ordinals: Ordinals::new(&self.plan.program, commands, users) }
            .report()
    }
}

impl Stalled<'_, '_> {
    fn report(&self) -> Deadlock {
        const SHOWN_AT_EACH_END: usize = 4;
        let blocked = self.host.iter().find(|(_, thread)| thread.blocked_in().is_some());
        let oldest = self.queues.iter().filter_map(|queue| queue.oldest.get()).min();
        let first = blocked.map(|(id, _)| Party::Thread(id));
        let first = first.or(oldest.map(|id| Party::Event(id.into())));

        let (mut clauses, mut chain, mut seen) = (Vec::new(), Vec::new(), IndexSet::new());
        let (mut party, mut fix) = (first, None);
        while let Some(current) = party.filter(|&party| seen.insert(party)) {
            let link = match current {
                Party::Thread(thread) => self.thread_link(thread),
                Party::Event(event) => {
                    chain.push(event);
                    match event.owner() {
                        Owner::Command(id) => self.command_link(id),
                        Owner::User(id) => self.user_link(id),
                    }
                }
            };
            (party, fix) = (link.next, link.fix.or(fix));
            clauses.push(link.clause);
        }
        if clauses.len() > 3 * SHOWN_AT_EACH_END {
            let middle = SHOWN_AT_EACH_END..clauses.len() - SHOWN_AT_EACH_END;
            let last = self.party_name(seen[middle.end]);
            let summary =
                format!("which through {} depends on {last}", count(middle.len() - 1, "more wait"));
            clauses.splice(middle, [summary]);
        }
        let subject = first.map(|party| self.party_name(party)).unwrap_or_default();
        let story = clauses.join(", ");
        let story = match story.strip_prefix("which ").filter(|rest| !rest.starts_with("nothing")) {
            Some(rest) => format!("{subject} {rest}"),
            None => format!("the run cannot end without {subject}, {story}"),
        };
        let program = &self.plan.program;
        let (step, fix) = fix.expect("every chain ends in a cause");
        let fault = program[step]
            .place
            .fault(format!("deadlock at {}: {story}", self.now().recorded()))
            .help(fix);
        Deadlock { report: program.locate(fault), chain }
    }

    fn party_name(&self, party: Party) -> String {
        match party {
            Party::Thread(thread) => shorten(self.plan.program.thread_name(thread), 60),
            Party::Event(event) => {
                let kind = event.command().map(|id| self.descriptor(id).kind);
                let (program, queue) =
                    (&self.plan.program, event.command().map(|id| self.commands[id].queue));
                let gpu = queue
                    .filter(|_| program.gpu_count() > 1)
                    .map(|queue| format!(" on GPU {}", program[queue].gpu.0));
                shorten(&program.event_name(event, self.instance_of(event), kind), 60)
                    + &gpu.unwrap_or_default()
            }
        }
    }

    fn instance_of(&self, event: Event) -> Instance {
        let step = self.step_of(event);
        Instance {
            step,
            ordinal: if self.plan.program[step].looped { self.ordinals.of(event) } else { 0 },
        }
    }

    fn wait_link(&self, verb: &str, event: Event) -> ChainLink {
        let party = Party::Event(event);
        let noun = if event.command().is_some() { "" } else { "user event " };
        ChainLink::to(party, format!("which {verb} {noun}{}", self.party_name(party)))
    }

    fn thread_link(&self, id: ThreadId) -> ChainLink {
        let thread = &self.host[id];
        let oldest = |queue: cmdsim_models::QueueId| {
            self.queues[queue.index()].oldest.get().map(Event::from)
        };
        let awaited = match thread.actions.last() {
            Some(Action::AwaitRoom(queue)) => {
                oldest(*queue).map(|event| ("waits for room in a full queue, behind", event))
            }
            Some(Action::Wait) => thread.wait.goals.get(thread.wait.reached).and_then(|&goal| {
                let verb = if thread.wait.call == Blocked::Poll { "polls" } else { "waits for" };
                match goal {
                    Goal::End(event) => Some((verb, event)),
                    Goal::Start(upload) => {
                        Some(("waits for staging room, and so for", upload.into()))
                    }
                    Goal::Drain(last) => Some((verb, oldest(self.commands[last].queue)?)),
                }
            }),
            _ => None,
        };
        match (awaited, thread.missing.front()) {
            (Some((verb, event)), _) => self.wait_link(verb, event),
            (None, Some(&missing)) => self.handover_link(missing, thread.step),
            (None, None) => ChainLink::root("which has ended".to_owned()),
        }
    }

    fn handover_link(&self, missing: Instance, waiting: StepId) -> ChainLink {
        let program = &self.plan.program;
        let name = program.instance_name(missing).unwrap_or_default();
        let maker = program[missing.step].thread;
        let maker_name = self.party_name(Party::Thread(maker));
        if self.host[maker].blocked_in().is_some() {
            let clause = format!("which waits for {name} to be enqueued by {maker_name}");
            let fix = format!("have {maker_name} enqueue {name} before it waits");
            return ChainLink::to(Party::Thread(maker), clause).fix(waiting, fix);
        }
        let by_callback = format!("waits for {name}, which is enqueued");
        if let Some(link) = self.callback_link(missing.step, &by_callback) {
            return link;
        }
        ChainLink::root(format!("which waits for {name}, which {maker_name} never enqueued"))
            .fix(waiting, "name a command, and a pass, that really runs".to_owned())
    }

    fn command_link(&self, id: CommandId) -> ChainLink {
        let (descriptor, CommandState { mut life, .. }, spec) =
            (self.descriptor(id), self.commands[id], &self.plan.spec);
        let (queue, state) = (
            &self.plan.program.written_queue(descriptor.queue).name,
            &self.queues[descriptor.queue.index()],
        );
        let is_pending = |event: &Event| self.end_of(*event).is_none();
        let is_parked = spec.driver.parks_commands && state.demanded.get() >= Some(id);
        if let Life::Running(_) = life {
            return self.running_link(id);
        }
        if life.is_with_the_host() {
            let head = state.unflushed.get().unwrap_or(id);
            let window = self.plan.window().filter(|_| self.is_window_full(descriptor.queue));
            match (window, state.unretired.get().map(Event::from).filter(is_pending)) {
                (Some(size), Some(oldest)) => {
                    return self
                        .wait_link(&format!("waits for room in a window of {size}, for"), oldest);
                }
                (Some(size), None) => {
                    return ChainLink::root(format!("whose queue {queue:?} has a window of {size} that no call refills"))
                        .fix(descriptor.step, format!("wait for it, or call Finish(queue: {queue:?}): only calls on a queue refill its window"));
                }
                (None, _) if !is_parked => {
                    return ChainLink::root(format!("whose queue {queue:?} was never flushed"))
                        .fix(
                            descriptor.step,
                            format!(
                                "add Flush(queue: {queue:?}) after this step; in OpenCL that is clFlush"
                            ),
                        );
                }
                (None, _) if head != id => return self.wait_link("is parked behind", head.into()),
                (None, _) => {}
            }
        }
        let parked_on = self.parked_on(id).filter(|_| life.is_with_the_host());
        let mut edges = self
            .prerequisites(id)
            .map(|edge| (edge.from, edge.why))
            .filter(|(event, _)| is_pending(event));
        if let Some((event, why)) =
            parked_on.map(|event| (event, Why::Listed)).or_else(|| edges.next())
        {
            let verb = if why == Why::Legacy {
                "waits, by the legacy queue's rule, for"
            } else {
                "waits for"
            };
            return self.wait_link(verb, event);
        }
        if life.blockers_mut().is_some_and(|blockers| blockers.include_queue) {
            // The oldest is the root, and spares a walk through the whole queue.
            let earlier = state.oldest.get().unwrap_or(id);
            return self.wait_link("waits in its queue for", earlier.into());
        }
        let channels = self.contexts.iter().flat_map(|context| &context.channels);
        if let Some(stall) = channels.flat_map(Channels::held).find(|&(held, _)| held == id) {
            let head = self.party_name(Party::Event(stall.1.into()));
            return self
                .wait_link("is stuck in a shared channel behind", stall.1.into())
                .fix(descriptor.step, format!("enqueue it before {head}, or use more channels"));
        }
        self.holder_link(id, "start")
    }

    fn running_link(&self, id: CommandId) -> ChainLink {
        let (step, spec) = (self.descriptor(id).step, &self.plan.spec);
        if self.hangs(id) && spec.watchdog.is_none() && self.plan.program.recorded_on.is_some() {
            let fix = "look for an endless loop, or a barrier that only some work-items reach; if it is only slow, record for longer";
            return ChainLink::root("which never ends".to_owned()).fix(step, fix.to_owned());
        }
        if self.hangs(id) && spec.watchdog.is_none() {
            return ChainLink::root(format!("which hangs, and {} has no watchdog", spec.name))
                .fix(step, "give the device one, as with --set watchdog=2s".to_owned());
        }
        if let Some(link) = self.peer_link(id) {
            return link;
        }
        let Some(&name) = self.spins.awaited.get(&id).filter(|_| !self.hangs(id)) else {
            return self.holder_link(id, "go on");
        };
        let link = match self.history.get(name) {
            Some(event) => self.wait_link("keeps its room and waits for", event),
            None => self.handover_link(name, step),
        };
        let fix = "make its `until` an event that can end while it runs".to_owned();
        ChainLink { fix: link.fix.or(Some((step, fix))), ..link }
    }

    /// For a command that lacks only its engine, room on the units, or its context's turn.
    fn holder_link(&self, id: CommandId, verb: &str) -> ChainLink {
        let (plan, own) = (&self.plan, self.descriptor(id));
        let engine = |id| {
            let descriptor = self.descriptor(id);
            descriptor.kind.engine(&plan.queue(descriptor.queue).routes)
        };
        let tenancy = plan.tenancy(own.queue);
        let holders = self.commands.ids().filter(|&other| {
            other != id
                && matches!(self.commands[other].life, Life::Running(_))
                && engine(other) == engine(id)
                && (self.hangs(other)
                    || self.spins.awaited.contains_key(&other)
                    || self.exchanges.meeting_of(other).is_some_and(|own| own.done.is_none()))
        });
        let holders = holders.map(|other| (other, plan.tenancy(self.descriptor(other).queue)));
        let holders = holders
            .filter(|(_, other)| !own.kind.is_kernel() || other.instance == tenancy.instance);
        // One of its own context and on its own units is the likeliest, unless another context goes first.
        let holder = holders.min_by_key(|(_, other)| {
            let is_apart =
                other.units.end <= tenancy.units.start || tenancy.units.end <= other.units.start;
            (
                Reverse(other.priority),
                other.context == tenancy.context && is_apart,
                other.context != tenancy.context,
            )
        });
        let Some((holder, its_tenancy)) = holder else {
            let fix =
                "make the policy's `peek` return every command in time, and its `wake_at` say when"
                    .to_owned();
            return ChainLink::root("which is never offered by the policy".to_owned())
                .fix(own.step, fix);
        };
        let link = self.wait_link(&format!("cannot {verb} until the end of"), holder.into());
        let name = self.party_name(Party::Event(holder.into()));
        match (self.hangs(holder), its_tenancy.context == tenancy.context) {
(true, _) => link,
(false, true) => link.fix(self.descriptor(holder).step, format!("leave room beside {name}, with a smaller `share` or fewer `groups`")),
(false, false) => link.fix(self.descriptor(holder).step, format!("{name} keeps the GPU for its context; give the contexts one priority and a `timeslice`")),
}
    }

    fn user_link(&self, id: UserId) -> ChainLink {
        let program = &self.plan.program;
        let (Instance { step: made, ordinal }, name) =
            (self.instance_of(id.into()), self.party_name(Party::Event(id.into())));
        let could_signal = |reference: &Reference| match reference {
            Reference::Once(step) | Reference::Latest(step) => *step == made,
            Reference::Pass(step, pass) => {
                *step == made
                    && !matches!(**pass, Value::Constant(PassNumber(other)) if other != Some(ordinal))
            }
            Reference::Computed(_) => true,
        };
        let signals = (0..).map(StepId).zip(&program.steps).filter(|(_, step)| {
            matches!(step, Step::Signal { event, .. } if program.references(event).iter().any(could_signal))
        });
        for (signal, _) in signals {
            let thread = program[signal].thread;
            if self.host[thread].blocked_in().is_some() {
                let signaller = self.party_name(Party::Thread(thread));
                let fix = "move this Signal before the wait, or to another thread".to_owned();
                let clause = format!("which is signalled only later by {signaller}");
                return ChainLink::to(Party::Thread(thread), clause).fix(signal, fix);
            }
            if let Some(link) = self.callback_link(signal, "is signalled") {
                return link;
            }
        }
        ChainLink::root("which nothing signals".to_owned())
            .fix(made, format!("add Signal(event: {name:?}) before the wait; in OpenCL that is clSetUserEventStatus"))
    }

    /// Why the callback that holds the step `inner` has not run, if one was registered.
    fn callback_link(&self, inner: StepId, deed: &str) -> Option<ChainLink> {
        let fired: HashSet<u32> =
            self.callbacks.firings.iter().map(|firing| firing.callback.0).collect();
        let holds_it = |step: StepId| matches!(&self.plan.program.steps[step.index()], Step::Callback(own) if (step..own.end).contains(&inner));
        let mut callbacks =
            (0..).map(CallbackId).zip(self.callbacks.all.iter().map(|(record, _)| record));
        let (id, callback) =
            callbacks.find(|(id, c)| !fired.contains(&id.0) && holds_it(c.step))?;
        let party = Party::Event(callback.event);
        let clause = format!("which {deed} by a callback on {}", self.party_name(party));
        Some(if self.beignet.unnoticed.contains(&id) {
            ChainLink::root(format!("{clause}, which this driver runs only when a host call looks"))
                .fix(callback.step, "wait for the callback's own event first".to_owned())
        } else {
            ChainLink::to(party, clause)
                .fix(inner, "move this to a step that does not wait for its own effect".to_owned())
        })
    }
}
