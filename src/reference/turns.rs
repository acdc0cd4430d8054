//! Which context has the GPU, or each MIG instance of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cmdsim_sim::{Duration, Time};

use super::{Scheduled, Simulator};
use crate::program::Queue;

/// A context on a MIG instance, which its first unit stands for, or on the whole GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seat {
    pub instance: Option<u32>,
    context: usize,
}

#[derive(Default)]
pub(super) struct Turns {
    rotas: BTreeMap<Option<u32>, Rota>,
    /// Those that could do nothing in their last turn, and have had no news since.
    stuck: BTreeSet<Seat>,
    /// When each kernel that has only a latency left arrives.
    expected: Vec<(Seat, Time)>,
    /// Units that take nothing of a context until then, because of a preemption.
    saving: Vec<(Seat, Range<usize>, Time)>,
}

#[derive(Clone, Default)]
struct Rota {
    /// Every context that has been given the GPU, in order.
    history: Vec<Seat>,
    chosen: Option<Seat>,
    /// `None` while the GPU is idle.
    slices_from: Option<Time>,
    switch_end: Option<Time>,
}

impl Turns {
    pub fn wake(&mut self, seat: Seat) {
        self.stuck.remove(&seat);
    }

    pub fn expect(&mut self, seat: Seat, at: Time) {
        self.expected.push((seat, at));
    }

    pub fn save(&mut self, seat: Seat, units: Range<usize>, until: Time) {
        self.saving.push((seat, units, until));
    }

    pub fn saving(&self, seat: Seat, now: Time) -> Vec<Range<usize>> {
        self.saving
            .iter()
            .filter(|(own, _, until)| *own == seat && *until > now)
            .map(|(_, units, _)| units.clone())
            .collect()
    }

    fn last_arrival(&self, seat: Seat, now: Time) -> Option<Time> {
        self.expected.iter().filter(|&&(own, at)| own == seat && at > now).map(|&(_, at)| at).max()
    }
}

impl Simulator<'_> {
    pub(super) fn seat_of(&self, queue: &Queue) -> Seat {
        let instance = self.program.partition_of(queue).filter(|own| own.memory.is_some());
        Seat { instance: instance.map(|own| own.units.start), context: queue.context.index() }
    }

    fn queues_here(&self) -> impl Iterator<Item = &Queue> {
        self.program.queues.iter().filter(|queue| queue.gpu.index() == self.at)
    }

    /// All that take turns with it, and itself.
    pub(super) fn seats_beside(&self, seat: Seat) -> BTreeSet<Seat> {
        self.queues_here()
            .map(|queue| self.seat_of(queue))
            .filter(|other| other.instance == seat.instance)
            .collect()
    }

    fn priority_of(&self, seat: Seat) -> i32 {
        self.program.contexts[seat.context].priority
    }

    fn slice_of(&self, seat: Seat) -> Option<Duration> {
        self.program.contexts[seat.context].slice(self.spec)
    }

    fn has_work(&self, seat: Seat) -> bool {
        self.gpus[self.at].kernels.iter().any(|own| own.seat == seat && !own.has_ended)
    }

    pub(super) fn dispatch_kernels(&mut self) {
        let mut firsts: Vec<Seat> = self.queues_here().map(|queue| self.seat_of(queue)).collect();
        firsts.sort();
        firsts.dedup_by_key(|seat| seat.instance);
        let mut next = Vec::new();
        for first in firsts {
            let seats = self.seats_beside(first);
            if seats.len() == 1 {
                self.serve(first);
                continue;
            }
            let mut rota =
                self.gpus[self.at].turns.rotas.remove(&first.instance).unwrap_or_default();
            next.extend(self.take_turns(&mut rota, &seats));
            self.gpus[self.at].turns.rotas.insert(first.instance, rota);
        }
        next.extend(
            self.gpus[self.at]
                .turns
                .saving
                .iter()
                .map(|own| own.2)
                .filter(|&until| until > self.now),
        );
        self.unschedule(Scheduled::Review(self.at));
        self.calendar.extend(next.into_iter().min().map(|at| (at, Scheduled::Review(self.at))));
    }

    /// Returns when it has to be looked at again.
    fn take_turns(&mut self, rota: &mut Rota, seats: &BTreeSet<Seat>) -> Option<Time> {
        let now = self.now;
        self.end_switch_if_due(rota);
        if rota.switch_end.is_none() {
            let next = self.choose_next(rota, seats);
            let current = rota.history.last().copied();
            let current = current.filter(|&seat| {
                self.has_work(seat) || self.gpus[self.at].turns.last_arrival(seat, now).is_some()
            });
            rota.slices_from = current.and(rota.slices_from.or(Some(now)));
            let gives_way = |next: &Seat| {
                current.is_none_or(|current| {
                    self.priority_of(*next) > self.priority_of(current)
                        || self.slice_end(rota, seats, now) == Some(now)
                })
            };
            if let Some(next) = next.filter(gives_way) {
                self.begin_switch(rota, next);
                self.end_switch_if_due(rota);
            }
        }
        self.choose_next(rota, seats);
        let (Some(&seat), None) = (rota.history.last(), rota.switch_end) else {
            return rota.switch_end;
        };
        self.serve(seat);
        let residents = self.residents(seat);
        let frees_room = |(_, event): &(Time, Scheduled)| matches!(event, Scheduled::FreeRoom(gpu, _, own) if *gpu == self.at && own.instance == seat.instance);
        self.gpus[self.at].turns.wake(seat);
        if !residents.is_empty()
            && residents.iter().all(|&kernel| self.stands_still(kernel))
            && self.gpus[self.at].turns.saving(seat, now).is_empty()
            && !self.calendar.iter().any(frees_room)
        {
            self.gpus[self.at].turns.stuck.insert(seat);
        }
        let ends = [
            self.gpus[self.at].turns.last_arrival(seat, now),
            self.slice_end(rota, seats, now + Duration::from_ps(1)),
        ];
        ends.into_iter().flatten().min()
    }

    fn rivals(&self, rota: &Rota, seats: &BTreeSet<Seat>) -> Vec<Seat> {
        seats
            .iter()
            .copied()
            .filter(|seat| Some(seat) != rota.history.last() && self.has_work(*seat))
            .collect()
    }

    /// Of the highest priority with work: the one that was chosen before, or else the next after the last to be served.
    fn choose_next(&self, rota: &mut Rota, seats: &BTreeSet<Seat>) -> Option<Seat> {
        let mut rivals = self.rivals(rota, seats);
        let top = rivals.iter().map(|&seat| self.priority_of(seat)).max()?;
        rivals.retain(|&seat| self.priority_of(seat) == top);
        let last = rota.history.iter().rfind(|&&seat| self.priority_of(seat) == top);
        let in_turn = rivals.iter().find(|&seat| Some(seat) > last).or(rivals.first()).copied();
        let next = rota.chosen.filter(|seat| rivals.contains(seat)).or(in_turn);
        rota.chosen = next.filter(|_| self.spec.context_lookahead);
        next
    }

    /// The first from this time on, if a context of the same priority could then do anything, or this one still can.
    fn slice_end(&self, rota: &Rota, seats: &BTreeSet<Seat>, from: Time) -> Option<Time> {
        let (&current, stuck) = (rota.history.last()?, &self.gpus[self.at].turns.stuck);
        let is_waiting = |seat: &Seat| {
            self.priority_of(*seat) == self.priority_of(current)
                && !(stuck.contains(seat) && stuck.contains(&current))
        };
        let slice =
            self.slice_of(current).filter(|_| self.rivals(rota, seats).iter().any(is_waiting))?;
        let start = rota.slices_from?;
        Some(
            start
                + Duration::from_ps(
                    from.since(start).as_ps().max(1).next_multiple_of(slice.as_ps()),
                ),
        )
    }

    /// To save or to restore what a context has on the units.
    fn state_time(&self, seat: Seat) -> Duration {
        let instance =
            self.program.partitions.iter().find(|own| Some(own.units.start) == seat.instance);
        let units = instance.map_or(self.spec.units.count as usize, |own| own.units.len());
        let state = self.gpus[self.at].units.state_of(self.spec, &self.residents(seat), units);
        Duration::from_ns(
            (u128::from(self.spec.context_state.as_ps()) * state / 1_000_000_000) as u64,
        )
    }

    fn begin_switch(&mut self, rota: &mut Rota, next: Seat) {
        let (mut end, restore) = (self.now, self.state_time(next));
        if let Some(&previous) = rota.history.last() {
            end = end + self.spec.context_switch + self.state_time(previous) + restore;
            self.residents(previous).into_iter().for_each(|kernel| self.suspend(kernel));
            self.gpus[self.at].turns.saving.retain(|own| own.0 != previous);
            for (_, event) in self.calendar.clone() {
                if let Scheduled::FreeRoom(gpu, holding, seat) = event
                    && gpu == self.at
                    && seat.instance == next.instance
                {
                    self.free_room(holding, true);
                    self.unschedule(event);
                }
            }
        }
        let half = Duration::from_ps(self.slice_of(next).map_or(0, |slice| slice.as_ps() / 2));
        (rota.chosen, rota.slices_from, rota.switch_end) =
            (None, Some(end - restore.min(half)), Some(end));
        rota.history.push(next);
    }

    fn end_switch_if_due(&mut self, rota: &mut Rota) {
        if let (Some(_), Some(&seat)) =
            (rota.switch_end.take_if(|end| *end == self.now), rota.history.last())
        {
            self.residents(seat).into_iter().for_each(|kernel| self.resume(kernel));
        }
    }
}
