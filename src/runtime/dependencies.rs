//! Who waits for which event, and what its end means for them.

use cmdsim_models::CommandId;
use cmdsim_sim::Moment;

use super::Runtime;
use super::clock::Transition;
use super::enqueue::Newcomer;
use super::lifecycle::{Ending, Life};
use crate::program::StepId;
use crate::program::command::DescriptorId;
use crate::trace::tables::{Edge, UserRecord};
use crate::trace::{Event, Owner, Status, Why};

/// An edge, in a ring with the others that wait for the same event.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dependency {
    pub edge: Edge,
    next: u32,
}

/// The newest [`Dependency`] on an event. The one after it in the ring is the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dependants(u32);

impl Dependants {
    pub const NONE: Self = Self(u32::MAX);
}

#[derive(Clone, Debug)]
pub(super) struct UserEventState {
    pub record: UserRecord,
    pub signalled: Option<Moment>,
    pub dependants: Dependants,
}

impl Runtime<'_> {
    /// Makes a new command wait for an event.
    #[inline(always)]
    pub(super) fn depend(&mut self, new: &mut Newcomer, on: Event, why: Why) {
        let edge = Edge { from: on, to: new.id, why };
        if let Some(end) = self.end_of(on) {
            self.hold_newcomer(new, on, why, end);
            // Only a wait list carries a failure from before the enqueue.
            if why == Why::Listed {
                self.add_settled_edge(edge);
                self.inherit_failure(new.id, on, why);
            }
            return;
        }
        let own = self.dependencies.len() as u32;
        let dependants = match on.owner() {
            Owner::Command(id) => &mut self.commands[id].dependants,
            Owner::User(id) => &mut self.users[id.0 as usize].dependants,
        };
        let newest =
            self.dependencies.get_mut(std::mem::replace(dependants, Dependants(own)).0 as usize);
        let next = newest.map_or(own, |newest| std::mem::replace(&mut newest.next, own));
        self.dependencies.push(Dependency { edge, next });
        new.blockers.count += 1;
    }

    /// For the trace only: nothing has to wait on it.
    #[inline(always)]
    pub(super) fn add_settled_edge(&mut self, edge: Edge) {
        self.dependencies.push(Dependency { edge, next: Dependants::NONE.0 });
    }

    /// Keeps a new command from being released until the gap after an ended prerequisite has passed.
    #[inline(always)]
    pub(super) fn hold_newcomer(&self, new: &mut Newcomer, by: Event, why: Why, end: Moment) {
        let earliest =
            if self.plan.has_gaps { self.after_gap(end, by, new.descriptor) } else { end };
        if earliest >= { new.blockers.earliest } {
            (new.blockers.earliest, new.cause) = (earliest, (by, why));
        }
    }

    #[inline(never)]
    fn after_gap(&self, end: Moment, from: Event, to: DescriptorId) -> Moment {
        let to = self.plan.descriptor(to);
        let channels = &self.contexts[self.plan.queue(to.queue).context.index()].channels;
        let occupied = channels.as_ref().map_or(0, |channels| channels.occupied());
        end + self.plan.gap(from.command().map(|id| self.descriptor(id)), to, occupied)
    }

    /// Tells listeners, threads and dependants that a command or user event has ended.
    #[inline(always)]
    pub(super) fn tell_waiters(&mut self, event: Event, Dependants(newest): Dependants) {
        if self.has_listeners {
            self.announce_end(event);
        }
        self.host.wake_watchers_of(event);
        let Some(mut next) = self.dependencies.get(newest as usize).map(|newest| newest.next)
        else {
            return;
        };
        loop {
            let (own, edge) = (next, self.dependencies[next as usize].edge);
            next = self.dependencies[own as usize].next;
            self.satisfy(edge.to, event, edge.why);
            if own == newest {
                return;
            }
        }
    }

    #[inline(never)]
    fn announce_end(&mut self, event: Event) {
        self.announce(event, self.status(event), self.now());
    }

    /// One prerequisite of a command has just ended.
    #[inline(always)]
    pub(super) fn satisfy(&mut self, id: CommandId, by: Event, why: Why) {
        self.inherit_failure(id, by, why);
        let now = self.now();
        let earliest = if self.plan.has_gaps {
            self.after_gap(now, by, self.commands[id].descriptor)
        } else {
            now
        };
        let blockers = self.commands[id].life.blockers_mut().expect("the command still waits");
        blockers.count -= 1;
        if earliest >= { blockers.earliest } {
            blockers.earliest = earliest;
            self.clock.recorder.held_by(id, by, why);
        }
        match blockers.are_gone() {
            true if self.is_doomed(id) => {
                self.clock.recorder.held_by(id, by, why);
                self.clock.transitions.push_back(Transition::Cancel(id));
            }
            true => self.release_when_due(id),
            false => {}
        }
    }

    /// Those that wait for an event which has not ended, in the order in which they will hear of it.
    pub(super) fn dependants(&self, Dependants(newest): Dependants) -> impl Iterator<Item = Edge> {
        let next = |own: u32| self.dependencies.get(own as usize).map(|own| own.next);
        let ring =
            std::iter::successors(next(newest), move |&own| next(own).filter(|_| own != newest));
        ring.map(|own| self.dependencies[own as usize].edge)
    }

    /// The events that a command lists, and those that a barrier or the legacy queue made it wait for.
    pub(super) fn prerequisites(&self, id: CommandId) -> impl Iterator<Item = Edge> {
        // It is nearly always the newest command that is asked about.
        let (all, is_earlier) = (&self.dependencies, |other: &Dependency| other.edge.to < id);
        let recent = all.len().saturating_sub(4);
        let from = if all.get(recent).is_some_and(is_earlier) { recent } else { 0 };
        let later = &all[from + all[from..].partition_point(is_earlier)..];
        later.iter().map(|dependency| dependency.edge).take_while(move |edge| edge.to == id)
    }

    #[inline(always)]
    pub(super) fn end_of(&self, event: Event) -> Option<Moment> {
        match event.owner() {
            Owner::Command(id) => self.commands[id].life.end(),
            Owner::User(id) => self.users[id.0 as usize].signalled,
        }
    }

    pub(super) fn step_of(&self, event: Event) -> StepId {
        match event.owner() {
            Owner::Command(id) => self.descriptor(id).step,
            Owner::User(id) => self.users[id.0 as usize].record.step,
        }
    }

    /// How far an event has really got; `None` if there is no such event.
    pub fn try_status(&self, event: Event) -> Option<Status> {
        let exists = match event.owner() {
            Owner::Command(id) => id < self.commands.next_id(),
            Owner::User(id) => (id.0 as usize) < self.users.len(),
        };
        exists.then(|| self.status(event))
    }

    pub fn status(&self, event: Event) -> Status {
        match event.owner() {
            Owner::User(id) => self.users[id.0 as usize].record.status(),
            Owner::Command(id) => match self.commands[id].life {
                Life::Queued(_) => Status::Queued,
                Life::Flushed(_) | Life::Submitted(_) | Life::Released => Status::Flushed,
                Life::Running(_) => Status::Started,
                Life::Ended(_, Ending::Finished) => Status::Finished,
                Life::Ended(_, Ending::Reset) => Status::Reset,
                Life::Ended(..) => Status::Failed(self.failures[&id].code),
            },
        }
    }
}
