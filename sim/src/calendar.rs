//! The pending events of a run, and its clock.

use std::cmp::Ordering;

use crate::symbolic::TimeSymbol;
use crate::{Moment, PriorityQueue, Time};

/// Events in order of time, and within an instant in order of scheduling.
///
/// Times are kept [stowed](Moment::stowed), so that order means nothing once any is a symbol. An exploration
/// looks at all [`entries`](Self::entries) instead.
#[derive(Clone, Debug)]
pub struct Calendar<E> {
    now: Time,
    /// The time of the earliest event, or [`Time::MAX`]. It is asked for far more often than it changes.
    next: Time,
    scheduled: u64,
    events: PriorityQueue<Ticket, E>,
}

/// An event's place in a [`Calendar`], by which it can be cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    at: Time,
    sequence: u64,
}

impl Ticket {
    /// When the event is due.
    #[inline(always)]
    pub fn at(self) -> Moment {
        self.at.into()
    }

    /// Whether its event was added to the calendar before the other's.
    pub fn is_older_than(self, other: Self) -> bool {
        self.sequence < other.sequence
    }

    /// One comparison of these needs no branch.
    #[inline(always)]
    fn order(self) -> u128 {
        u128::from(self.at.elapsed().as_ps()) << 64 | u128::from(self.sequence)
    }
}

impl Ord for Ticket {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.order().cmp(&other.order())
    }
}

impl PartialOrd for Ticket {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Self { now: Time::ZERO, next: Time::MAX, scheduled: 0, events: PriorityQueue::default() }
    }
}

impl<E: Copy> Calendar<E> {
    /// The current instant.
    #[inline(always)]
    pub fn now(&self) -> Moment {
        self.now.into()
    }

    /// Adds an event.
    ///
    /// # Panics
    /// If `at` is in the past, which is a bug in the model.
    #[inline(always)]
    pub fn schedule(&mut self, at: Moment, event: E) -> Ticket {
        let at = at.stowed();
        if at < self.now {
            self.refuse_the_past();
        }
        let ticket = Ticket { at, sequence: self.scheduled };
        (self.next, self.scheduled) = (self.next.min(at), self.scheduled + 1);
        self.events.push(ticket, event);
        ticket
    }

    /// Symbols are in no order, so among them it is no fault.
    #[cold]
    #[inline(never)]
    fn refuse_the_past(&self) {
        assert!(
            TimeSymbol::of(self.now.elapsed().as_ps()).is_some(),
            "an event was scheduled in the past"
        );
    }

    /// Removes an event that has not yet left.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.events.remove(ticket);
        self.find_next();
    }

    #[inline(always)]
    fn find_next(&mut self) {
        self.next = self.events.peek().map_or(Time::MAX, |(ticket, _)| ticket.at);
    }

    /// The time of the earliest event.
    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        (self.next < Time::MAX).then_some(self.next)
    }

    /// Whether any event is left at the current instant.
    #[inline(always)]
    pub fn has_due(&self) -> bool {
        self.next == self.now
    }

    /// The time of the earliest event but these, which must be in ascending order.
    pub fn next_time_except(&self, tickets: &[Ticket]) -> Option<Time> {
        let all = self.events.entries().into_iter().map(|(ticket, _)| ticket);
        all.filter(|ticket| tickets.binary_search(ticket).is_err()).map(|ticket| ticket.at).min()
    }

    /// Removes the first event of the current instant, if there is one.
    #[inline(always)]
    pub fn pop_due(&mut self) -> Option<E> {
        if !self.has_due() {
            return None;
        }
        let due = self.events.pop();
        self.find_next();
        due.map(|(_, event)| event)
    }

    /// Every event, in order of scheduling.
    pub fn entries(&self) -> Vec<(Ticket, E)> {
        let mut all = self.events.entries();
        all.sort_unstable_by_key(|(ticket, _)| ticket.sequence);
        all
    }

    /// Moves the clock to the [earliest](Moment::earliest) time of any event, which may be a symbol.
    pub fn jump_to(&mut self, moment: Moment) {
        self.now = moment.stowed();
    }

    /// Moves the clock.
    ///
    /// # Panics
    /// If that would go backwards or pass an event.
    #[inline]
    pub fn advance_to(&mut self, time: Time) {
        assert!(self.now <= time && time <= self.next);
        self.now = time;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Duration;

    #[test]
    fn events_leave_by_time_then_by_scheduling_order() {
        let mut calendar = Calendar::default();
        for (ns, event) in [(5, 'c'), (2, 'a'), (5, 'd'), (2, 'b')] {
            calendar.schedule(Moment::ZERO + Duration::from_ns(ns), event);
        }
        let cancelled = calendar.schedule(Moment::ZERO + Duration::from_ns(3), 'x');
        calendar.cancel(cancelled);
        let mut order = String::new();
        while let Some(time) = calendar.next_time() {
            calendar.advance_to(time);
            order.extend(std::iter::from_fn(|| calendar.pop_due()));
            order.push('|');
        }
        assert_eq!(order, "ab|cd|");
    }
}
