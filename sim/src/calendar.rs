//! The pending events of a run, and its clock.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::{Duration, Time};

/// Events in order of time, and within an instant in order of scheduling.
#[derive(Debug)]
pub struct Calendar<E> {
    now: Time,
    scheduled: u64,
    heap: BinaryHeap<Entry<E>>,
}

#[derive(Debug)]
struct Entry<E> {
    at: Time,
    sequence: u64,
    event: E,
}

impl<E> Default for Calendar<E> {
    fn default() -> Self {
        Self { now: Time::ZERO, scheduled: 0, heap: BinaryHeap::new() }
    }
}

impl<E> Calendar<E> {
    /// The current instant.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Adds an event.
    ///
    /// # Panics
    /// If `at` is in the past, which is a bug in the model.
    pub fn schedule(&mut self, at: Time, event: E) {
        assert!(at >= self.now, "an event was scheduled for {at:?}, before {:?}", self.now);
        self.heap.push(Entry { at, sequence: self.scheduled, event });
        self.scheduled += 1;
    }

    /// The time of the earliest event.
    pub fn next_time(&self) -> Option<Time> {
        self.heap.peek().map(|entry| entry.at)
    }

    /// The earliest event.
    pub fn peek(&self) -> Option<&E> {
        self.heap.peek().map(|entry| &entry.event)
    }

    /// Removes the earliest event, leaving the clock where it is.
    pub fn pop(&mut self) -> Option<E> {
        self.heap.pop().map(|entry| entry.event)
    }

    /// Removes the next event of the current instant, if there is one.
    pub fn pop_due(&mut self) -> Option<E> {
        if self.next_time()? == self.now { self.pop() } else { None }
    }

    /// Every event with its time, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (Time, &E)> {
        self.heap.iter().map(|entry| (entry.at, &entry.event))
    }

    /// Schedules some events anew, in their order and this much later.
    pub fn postpone(&mut self, by: Duration, is_moved: impl Fn(&E) -> bool) {
        let (mut moved, kept): (Vec<_>, Vec<_>) =
            self.heap.drain().partition(|entry| is_moved(&entry.event));
        self.heap = kept.into();
        moved.sort_unstable_by_key(Entry::key);
        moved.into_iter().for_each(|entry| self.schedule(entry.at + by, entry.event));
    }

    /// Moves the clock.
    ///
    /// # Panics
    /// If that would go backwards or pass an event.
    pub fn advance_to(&mut self, time: Time) {
        assert!(self.now <= time && self.next_time().is_none_or(|next| time <= next));
        self.now = time;
    }
}

impl<E> Entry<E> {
    fn key(&self) -> u128 {
        u128::from(self.at.elapsed().as_ps()) << 64 | u128::from(self.sequence)
    }
}

impl<E> Ord for Entry<E> {
    /// Reversed, since the heap yields its greatest entry first.
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl<E> PartialOrd for Entry<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<E> Eq for Entry<E> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_leave_by_time_then_by_scheduling_order() {
        let mut calendar = Calendar::default();
        for (ns, event) in [(5, 'c'), (2, 'a'), (5, 'd'), (2, 'b')] {
            calendar.schedule(Duration::from_ns(ns).into(), event);
        }
        let mut order = String::new();
        while let Some(time) = calendar.next_time() {
            calendar.advance_to(time);
            order.extend(std::iter::from_fn(|| calendar.pop_due()));
            order.push('|');
        }
        assert_eq!(order, "ab|cd|");
    }
}
