//! The event loop in single moves, for a run whose ties may go any way.
//!
//! The things that are due at one instant may happen in any order: each end, each thread's turn, the dispatch and each
//! timeout. The first move in every list is the tie rule's, so a run that always takes it is the usual run.

use std::ops::ControlFlow;

use cmdsim_models::EngineKind;
use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Moment, Ticket};

use super::clock::{Due, Transition};
use super::{Runtime, Stop};
use crate::program::ThreadId;

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// An event leaves the calendar.
    Ring(Ticket, Due),
    /// The commands that have ended tell those that wait for them.
    Settle,
    /// A thread runs until it sleeps, blocks or ends.
    Turn(ThreadId),
    Dispatch,
    Expire(ThreadId),
}

/// How far the current instant has got.
#[derive(Clone, Debug, Default)]
pub(super) struct InstantState {
    /// Whether the tie rule has turned from the calendar to the threads.
    has_rung: bool,
    /// The events that must come before a dispatch; `None` until the instant's first move.
    urgent: Option<Vec<Ticket>>,
}

impl InstantState {
    pub fn describe(&self, signature: &mut Signature) {
        signature.add(self.urgent.as_ref().map(Vec::len));
    }
}

impl Runtime<'_> {
    /// All that can happen next at this instant.
    pub(super) fn moves(&mut self, instant: &mut InstantState) -> Vec<Move> {
        let (now, mut due) = (self.now(), self.clock.calendar.entries());
        due.retain(|&(ticket, event)| ticket.at() <= now && !self.ring_if_harmless(ticket, event));
        let tickets = || due.iter().filter(|own| self.is_urgent(own.1)).map(|own| own.0).collect();
        let urgent = instant.urgent.get_or_insert_with(tickets);
        urgent.retain(|&ticket| due.iter().any(|own| own.0 == ticket));

        let rings = due.iter().map(|&(ticket, event)| Move::Ring(ticket, event));
        if !self.clock.transitions.is_empty() {
            return rings.chain([Move::Settle]).collect();
        }
        let [runnable, timed_out] = self.host.ready();
        let dispatch = (self.gpus.needs_dispatch() && urgent.is_empty()).then_some(Move::Dispatch);
        let others = runnable.into_iter().map(Move::Turn).chain(dispatch);
        let mut moves: Vec<_> = if instant.has_rung {
            others.chain(rings).collect()
        } else {
            rings.chain(others).collect()
        };
        moves.extend(timed_out.into_iter().map(Move::Expire));
        moves
    }

    /// Some events only make another move possible, which can still be put off.
    fn ring_if_harmless(&mut self, ticket: Ticket, event: Due) -> bool {
        let is_harmless = match event {
            Due::Wake(_) | Due::Timeout(_) => true,
            Due::Device(alarm) => alarm.is_reminder(),
            Due::Release(_) | Due::NearEnd(_) | Due::Exchange(_) => false,
        };
        if is_harmless {
            self.ring_ticket(ticket, event);
        }
        is_harmless
    }

    /// A kernel with no work left is not stopped, nor does a context lose the GPU just as its next kernel arrives.
    fn is_urgent(&self, event: Due) -> bool {
        match event {
            Due::Device(alarm) => {
                self.plan.can_stop_kernels()
                    && self.plan.topology[alarm.engine()].kind == EngineKind::Compute
            }
            Due::Release(_) => self.plan.has_turns(),
            Due::Exchange(_) => self.plan.can_stop_kernels(),
            _ => false,
        }
    }

    fn ring_ticket(&mut self, ticket: Ticket, event: Due) {
        self.clock.calendar.cancel(ticket);
        match event {
            Due::Device(alarm) => {
                let (gpus, mut feedback) = self.device();
                let ended = gpus.ring(alarm, &mut feedback);
                self.clock.transitions.extend(ended.map(Transition::End));
            }
            Due::Release(command) => self.release_when_due(command),
            Due::NearEnd(command) => self.let_successor_start_early(command),
            Due::Exchange(meeting) => self.advance_exchange(meeting),
            Due::Wake(thread) => self.host.make_runnable(thread),
            Due::Timeout(thread) => self.host.note_timeout(thread),
        }
    }

    /// Makes the move that the chooser picks, and returns it.
    pub(super) fn make_one_of<B>(
        &mut self,
        moves: &[Move],
        instant: &mut InstantState,
        mut next_call: &mut dyn FnMut(&mut Self, ThreadId) -> ControlFlow<B>,
    ) -> ControlFlow<B, Move> {
        let chosen = moves[self.clock.chooser.pick(moves.len())];
        instant.has_rung = !matches!(chosen, Move::Ring(..));
        match chosen {
            Move::Ring(ticket, event) => self.ring_ticket(ticket, event),
            Move::Settle => self.settle(),
            Move::Turn(thread) => {
                self.host.give_turn(thread);
                self.run_thread(thread, &mut next_call)?;
            }
            Move::Dispatch => {
                let (gpus, mut feedback) = self.device();
                gpus.dispatch::<true>(&mut feedback);
                self.settle();
            }
            Move::Expire(thread) => _ = self.expire_timeout(thread),
        }
        ControlFlow::Continue(chosen)
    }

    /// For a run that has no move left.
    pub(super) fn jump_to_next_instant(&mut self, instant: &mut InstantState) -> Result<(), Stop> {
        crate::interrupt::check();
        let times: Vec<_> =
            self.clock.calendar.entries().into_iter().map(|(ticket, _)| ticket.at()).collect();
        let next = Moment::earliest(&times).ok_or(Stop::Quiet)?;
        if next > self.clock.horizon.into() {
            return Err(Stop::Horizon);
        }
        self.clock.calendar.jump_to(next);
        self.clock.recorder.advance_to(next.recorded());
        self.clock.chooser.note_time(next.recorded());
        *instant = InstantState::default();
        Ok(())
    }
}
