//! Why nothing can advance: the chain of waits, where it ends, and what would fix it.

use cmdsim_models::CommandId;
use foldhash::HashSet;

use super::Runtime;
use super::thread::Action;
use super::wait::Goal;
use crate::input::{count, shorten};
use crate::program::{Instance, Reference, Step, StepId, ThreadId};
use crate::trace::tables::{Blocked, CallbackId, Owner, State, UserId, Why};
use crate::trace::{Deadlock, Event, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Party {
    Thread(ThreadId),
    Event(Event),
}

/// One link of the chain: a clause about a party, and either the next party or nothing.
struct Link {
    clause: String,
    next: Option<Party>,
    /// A step to point at, and what to do there. The last one in the chain is reported.
    fix: Option<(StepId, String)>,
}

impl Link {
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
        const SHOWN_AT_EACH_END: usize = 4;
        let blocked = self.threads.iter().position(|thread| thread.blocked_in().is_some());
        let oldest = self.queues.iter().filter_map(|queue| queue.oldest).min();
        let first = blocked.map(|id| Party::Thread(ThreadId(id as u32)));
        let first = first.or(oldest.map(|id| Party::Event(id.into())));

        let (mut clauses, mut chain, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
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
            let last =
                clauses[middle.end - 1].rsplit(" for ").next().unwrap_or_default().to_owned();
            let summary = format!(
                "which through {} waits for {last}",
                count(middle.len() - 1, "more command")
            );
            clauses.splice(middle, [summary]);
        }
        let subject = first.map(|party| self.party_name(party)).unwrap_or_default();
        let story = clauses.join(", ");
        let story = match story.strip_prefix("which ").filter(|rest| !rest.starts_with("nothing")) {
            Some(rest) => format!("{subject} {rest}"),
            None => format!("the run cannot end without {subject}, {story}"),
        };
        let program = &self.trace.program;
        let (step, fix) = fix.expect("every chain ends in a cause");
        let fault =
            program[step].place.fault(format!("deadlock at {}: {story}", self.now())).help(fix);
        Deadlock { report: program.source.locate(&fault), chain }
    }

    fn party_name(&self, party: Party) -> String {
        match party {
            Party::Thread(thread) => shorten(self.trace.program.thread_name(thread), 60),
            Party::Event(event) => shorten(&self.trace.name_of(event), 60),
        }
    }

    fn wait_link(&self, verb: &str, event: Event) -> Link {
        let party = Party::Event(event);
        let noun = if event.command().is_some() { "" } else { "user event " };
        Link::to(party, format!("which {verb} {noun}{}", self.party_name(party)))
    }

    fn thread_link(&self, id: ThreadId) -> Link {
        let thread = &self.threads[id.index()];
        let oldest =
            |queue: cmdsim_models::QueueId| self.queues[queue.index()].oldest.map(Event::from);
        let awaited = match thread.actions.last() {
            Some(Action::Room(queue)) => {
                oldest(*queue).map(|event| ("waits for room in a full queue, behind", event))
            }
            Some(Action::Await) => thread.wait.goals.get(thread.wait.reached).and_then(|&goal| {
                let verb = if thread.wait.call == Blocked::Poll { "polls" } else { "waits for" };
                match goal {
                    Goal::End(event) => Some((verb, event)),
                    Goal::Drain(last) => Some((verb, oldest(self.trace.records[last].queue)?)),
                }
            }),
            _ => None,
        };
        match (awaited, thread.missing.last()) {
            (Some((verb, event)), _) => self.wait_link(verb, event),
            (None, Some(&missing)) => self.handover_link(missing, thread.step),
            (None, None) => Link::root("which has ended".to_owned()),
        }
    }

    fn handover_link(&self, missing: Instance, waiting: StepId) -> Link {
        let program = &self.trace.program;
        let name = program.instance_name(missing).unwrap_or_default();
        let maker = program[missing.step].thread;
        let maker_name = self.party_name(Party::Thread(maker));
        if self.threads[maker.index()].blocked_in().is_some() {
            let clause = format!("which waits for {name} to be enqueued by {maker_name}");
            let fix = format!("have {maker_name} enqueue {name} before it waits");
            return Link::to(Party::Thread(maker), clause).fix(waiting, fix);
        }
        let by_callback = format!("waits for {name}, which is enqueued");
        if let Some(link) = self.callback_link(missing.step, &by_callback) {
            return link;
        }
        Link::root(format!("which waits for {name}, which {maker_name} never enqueued"))
            .fix(waiting, "name a command, and a pass, that really runs".to_owned())
    }

    fn command_link(&self, id: CommandId) -> Link {
        let (record, spec) = (&self.trace.records[id], self.trace.spec());
        let (queue, state) =
            (&self.trace.program[record.queue].name, &self.queues[record.queue.index()]);
        let is_pending = |event: &Event| self.trace.end_of(*event).is_none();
        let is_parked = spec.driver.parks_commands && state.demanded >= Some(id);
        if record.state == State::Started {
            return Link::root(format!("which hangs, and {} has no watchdog", spec.name))
                .fix(record.step, "give the device one, as with --set watchdog=2s".to_owned());
        }
        if record.state == State::Queued {
            let head = state.unflushed.unwrap_or(id);
            let window = self.window().filter(|&size| state.in_flight >= size);
            match (window, state.unretired.map(Event::from).filter(is_pending)) {
                (Some(size), Some(oldest)) => {
                    return self
                        .wait_link(&format!("waits for room in a window of {size}, for"), oldest);
                }
                (Some(size), None) => {
                    return Link::root(format!("whose queue {queue:?} has a window of {size} that no call refills"))
                        .fix(record.step, format!("wait for it, or call Finish(queue: {queue:?}): only calls on a queue refill its window"));
                }
                (None, _) if !is_parked => {
                    return Link::root(format!("whose queue {queue:?} was never flushed")).fix(
                        record.step,
                        format!(
                            "add Flush(queue: {queue:?}) after this step, or use `flush: Eager`"
                        ),
                    );
                }
                (None, _) if head != id => return self.wait_link("is parked behind", head.into()),
                (None, _) => {}
            }
        }
        let parked_on = self.parked_on(id).filter(|_| record.state == State::Queued);
        let mut edges = self.trace.edges.of(id).filter(|(event, _)| is_pending(event));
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
        if self.dependencies.flags[id.index()].awaits_order {
            // The oldest is the root, and spares a walk through the whole queue.
            let earlier = state.oldest.unwrap_or(id);
            return self.wait_link("waits in its queue for", earlier.into());
        }
        if let Some(stall) = self.gpu.held().find(|&(held, _)| held == id) {
            let head = self.party_name(Party::Event(stall.1.into()));
            return self
                .wait_link("is stuck in a shared channel behind", stall.1.into())
                .fix(record.step, format!("enqueue it before {head}, or use more channels"));
        }
        let engine = self.trace.at(id).engine();
        let mut running = self.trace.commands().filter(|c| c.status() == Status::Started);
        match running.find(|command| {
            command.engine() == engine && self.injected_fault(command.id()).is_some()
        }) {
            Some(hung) => self.wait_link("cannot start until the end of", hung.event()),
            None => Link::root("which is never offered by the policy".to_owned()).fix(
                record.step,
                "make the policy's `peek` return every command in time".to_owned(),
            ),
        }
    }

    fn user_link(&self, id: UserId) -> Link {
        let program = &self.trace.program;
        let (made, name) = (self.trace[id].step, self.party_name(Party::Event(id.into())));
        let could_signal = |reference: &Reference| match reference {
            Reference::Latest(step) | Reference::Pass(step, _) => *step == made,
            Reference::Exact(instance) => *instance == self.trace.instance(id.into()),
            Reference::Computed(_) => true,
        };
        let signals = (0..).map(StepId).zip(&program.steps).filter(|(_, step)| {
            matches!(step, Step::Signal { event, .. } if program.references(event).iter().any(could_signal))
        });
        for (signal, _) in signals {
            let thread = program[signal].thread;
            if self.threads[thread.index()].blocked_in().is_some() {
                let signaller = self.party_name(Party::Thread(thread));
                let fix = "move this Signal before the wait, or to another thread".to_owned();
                let clause = format!("which is signalled only later by {signaller}");
                return Link::to(Party::Thread(thread), clause).fix(signal, fix);
            }
            if let Some(link) = self.callback_link(signal, "is signalled") {
                return link;
            }
        }
        Link::root("which nothing signals".to_owned())
            .fix(made, format!("add Signal(event: {name:?}) before the wait"))
    }

    /// Why the callback that holds the step `inner` has not run, if one was registered.
    fn callback_link(&self, inner: StepId, deed: &str) -> Option<Link> {
        let fired: HashSet<u32> =
            self.trace.firings.iter().map(|firing| firing.callback.0).collect();
        let holds_it = |step: StepId| matches!(self.trace.program.steps[step.index()], Step::Callback { end, .. } if (step..end).contains(&inner));
        let mut callbacks = (0..).map(CallbackId).zip(&self.trace.callbacks);
        let (id, callback) =
            callbacks.find(|(id, c)| !fired.contains(&id.0) && holds_it(c.step))?;
        let party = Party::Event(callback.event);
        let clause = format!("which {deed} by a callback on {}", self.party_name(party));
        Some(if self.callbacks.unnoticed.contains(&id) {
            Link::root(format!("{clause}, which this driver runs only when a host call looks"))
                .fix(callback.step, "wait for the callback's own event first".to_owned())
        } else {
            Link::to(party, clause)
                .fix(inner, "move this to a step that does not wait for its own effect".to_owned())
        })
    }
}
