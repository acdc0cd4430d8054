//! Which kernels of the context that has the GPU get room, and which have to give theirs up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use cmdsim_sim::{Duration, Moment, Time};

use super::{Residence, Scheduler, Tenant, earlier};
use crate::dispatcher::{Confinement, WorkCounters};
use crate::policy::{Candidate, Policy};
use crate::ready::{Precedence, ReadyQueue};
use crate::spec::Preemption;
use crate::units::Reservation;
use crate::{CommandId, Demand, MigInstance, Share, Sink, Switch, SwitchKind, Tenancy};

/// The kernels of one context that wait for the same units.
#[derive(Clone)]
pub(super) struct Line {
    pub client: usize,
    pub units: Range<u32>,
    instance: Option<MigInstance>,
    pub ready: ReadyQueue,
    waiting: u32,
    /// Those that wait, and those that have started and not ended.
    pub tenants: u32,
    /// When a user's policy has asked to be woken.
    wake: Option<Time>,
}

impl Line {
    pub fn new(client: usize, tenancy: &Tenancy, ready: ReadyQueue) -> Self {
        let (units, instance) = (tenancy.units.clone(), tenancy.instance);
        Self { client, units, instance, ready, waiting: 0, tenants: 0, wake: None }
    }

    fn span(&self) -> Range<usize> {
        self.units.start as usize..self.units.end as usize
    }
}

impl Scheduler {
    pub(super) fn join_line(&mut self, slot: u32) {
        let own = &mut self.tenants[slot as usize];
        if !std::mem::replace(&mut own.is_in_line, true) {
            let line = &mut self.lines[own.line];
            line.ready.insert(own.candidate, own.precedence);
            line.waiting += 1;
            self.clients[line.client].waiting_lines.insert(own.line);
        }
    }

    fn leave_line(&mut self, slot: u32) {
        let own = &mut self.tenants[slot as usize];
        let line = &mut self.lines[own.line];
        line.ready.pop();
        (own.is_in_line, line.waiting) = (false, line.waiting - 1);
        if line.waiting == 0 {
            self.clients[line.client].waiting_lines.remove(&own.line);
        }
    }

    pub(super) fn tell_policy(
        &mut self,
        slot: u32,
        tell: impl FnOnce(&mut dyn Policy, &Candidate),
    ) {
        let (own, is_its_business) = (&self.tenants[slot as usize], self.needs_room(slot));
        if let Some(policy) = self.lines[own.line].ready.policy().filter(|_| is_its_business) {
            tell(policy, &own.candidate);
        }
    }

    fn front(&mut self, line: usize, sink: &mut impl Sink) -> Option<Reverse<(Precedence, u32)>> {
        let (own, now) = (&mut self.lines[line], sink.now());
        own.ready.break_tie(sink.chooser());
        let front = (own.waiting > 0).then(|| own.ready.peek(now))??;
        let tenant = &self.tenants[front.slot as usize];
        assert!(
            tenant.is_in_line && tenant.candidate.command == front.command,
            "a policy must pop the command that it last showed"
        );
        Some(Reverse((tenant.precedence, front.slot)))
    }

    /// Starts the fronts of a context's lines, the most urgent first. One that cannot start closes its units to
    /// those behind it. Returns when the cost of a preemption will have been paid.
    pub(super) fn serve(
        &mut self,
        client: usize,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> Option<Moment> {
        for slot in std::mem::take(&mut self.clients[client].needing_no_room) {
            self.start(slot, waves, sink);
        }
        self.clients[client].saving.retain(|&(_, until)| until > sink.now());
        while !waves.is_over_limit() && self.serve_until_preemption(client, waves, sink) {}
        self.clients[client].saving.iter().map(|&(_, until)| until).min()
    }

    /// Says whether there was one, which changes the lines.
    fn serve_until_preemption(
        &mut self,
        client: usize,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> bool {
        let lines: Vec<usize> = self.clients[client].waiting_lines.iter().copied().collect();
        let mut fronts: BinaryHeap<_> =
            lines.into_iter().filter_map(|line| self.front(line, sink)).collect();
        if fronts.is_empty() {
            return false;
        }
        let mut open = vec![true; self.spec.units.count as usize];
        for &(line, _) in &self.clients[client].saving {
            open[self.lines[line].span()].fill(false);
        }
        while let Some(Reverse((_, slot))) = fronts.pop() {
            let line = self.tenants[slot as usize].line;
            let span = self.lines[line].span();
            self.dispatcher.pool.open.fill(false);
            self.dispatcher.pool.open[span.clone()].copy_from_slice(&open[span.clone()]);
            if self.preempt_for(slot, waves, sink) {
                return true;
            }
            if self.start(slot, waves, sink) {
                self.leave_line(slot);
                fronts.extend(self.front(line, sink));
            } else if self.would_preempt_again(slot) {
                fronts.push(Reverse((self.tenants[slot as usize].precedence, slot)));
            } else {
                open[span].fill(false);
            }
        }
        false
    }

    /// A kernel that has just gone on may have further groups to make room for.
    fn would_preempt_again(&mut self, slot: u32) -> bool {
        self.room_for(slot) > 0 || !self.victims(slot).is_empty()
    }

    /// Resumes a kernel or starts what fits of it, and says whether all of it has now started.
    pub(super) fn start(
        &mut self,
        slot: u32,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> bool {
        let (now, kernel) = (sink.now(), self.dispatcher.kernels[slot].kernel);
        if self.needs_room(slot) && self.room_for(slot) == 0 {
            return false;
        }
        let Tenant { candidate, line, ref residence, ref share, .. } = self.tenants[slot as usize];
        let Line { client, ref units, instance, .. } = self.lines[line];
        // After a wait for its turn, a preemption or a policy, a kernel finds its units free all at once.
        let behind = self.dispatcher.behind(candidate.arrival() < now.key(), now);
        let has_waited = behind.is_some();
        let share = share.as_ref().map_or(Share::NONE, |(share, _)| *share);
        self.dispatcher.confinement = Some(Confinement { units: units.clone(), instance, share });
        match residence {
            Residence::Suspended(_) => {
                self.clients[client].residents.push(slot);
                self.resume(slot, sink);
                return !matches!(kernel.demand, Demand::Groups(grid) if self.dispatcher.groups_left(slot, &grid) > 0);
            }
            Residence::Waiting => {
                self.clients[client].residents.push(slot);
                self.enter_units(slot, now);
            }
            Residence::Running(_) | Residence::Ended => {}
        }
        match kernel.demand {
            _ if kernel.is_timed() => self.dispatcher.start_timed(slot, has_waited, waves, sink),
            Demand::Groups(grid) => {
                waves.started += 1;
                self.dispatcher.start_wave(slot, &grid, has_waited, behind, sink) == Some(0)
            }
            Demand::Share(_) => {
                self.tenants[slot as usize].report =
                    self.dispatcher.start_whole(slot, behind, sink);
                true
            }
        }
    }

    /// How much of a kernel could start on the open units. One that is suspended needs all its old room at once.
    fn room_for(&mut self, slot: u32) -> u32 {
        let own = &self.tenants[slot as usize];
        match (&own.residence, self.dispatcher.kernels[slot].kernel.demand) {
            (Residence::Waiting | Residence::Running(_), Demand::Groups(grid)) => {
                self.dispatcher.groups_that_fit(slot, &grid)
            }
            _ => {
                let room = self.room_of(slot);
                self.dispatcher.pool.fits(&room).into()
            }
        }
    }

    /// The least urgent kernels whose room lets this one start as much as any preemption could.
    fn victims(&mut self, slot: u32) -> Vec<u32> {
        let Tenant { candidate, precedence, line, .. } = self.tenants[slot as usize];
        let mut rivals = self.clients[self.lines[line].client].residents.clone();
        rivals.retain(|&other| {
            let rival = &self.tenants[other as usize];
            rival.preemption != Preemption::Group
                && rival.candidate.command != candidate.command
                && self.needs_room(other)
                && match self.lines[line].ready.policy() {
                    Some(policy) => policy.preempts(&candidate, &rival.candidate),
                    None => precedence.rank < rival.precedence.rank,
                }
        });
        if rivals.is_empty() {
            return rivals;
        }
        if !self.has_own_policy {
            rivals.sort_by_key(|&rival| self.tenants[rival as usize].precedence);
        }
        let rooms: Vec<_> = rivals.into_iter().map(|rival| (rival, self.room_of(rival))).collect();
        rooms.iter().for_each(|rival| self.lift(rival, true));
        let (most, mut victims) = (self.room_for(slot), Vec::new());
        for rival in rooms {
            self.lift(&rival, false);
            if self.room_for(slot) < most {
                self.lift(&rival, true);
                victims.push(rival);
            }
        }
        victims.iter().for_each(|victim| self.lift(victim, false));
        victims.into_iter().map(|(victim, _)| victim).collect()
    }

    /// Takes a kernel off the units or puts it back, only to see what would fit.
    fn lift(&mut self, (slot, room): &(u32, Vec<Reservation>), is_lifted: bool) {
        for own in room {
            if is_lifted { self.dispatcher.pool.free(own) } else { self.dispatcher.pool.take(own) }
        }
        self.dispatcher.set_lifted(*slot, is_lifted);
    }

    fn preempt_for(&mut self, slot: u32, waves: &mut WorkCounters, sink: &mut impl Sink) -> bool {
        let (victims, by) = (self.victims(slot), self.tenants[slot as usize].candidate.command);
        self.displace(&victims, Some(by), waves, sink);
        // Each line has a policy of its own, so nothing else keeps a victim in another line from going first again.
        for &victim in victims.iter().filter(|_| self.has_own_policy) {
            let ahead = self.tenants[victim as usize].precedence.rank - Duration::from_ps(1);
            let own = &mut self.tenants[slot as usize].precedence.rank;
            *own = ahead.min(*own);
        }
        if !victims.is_empty() {
            self.pay_for_preemption(slot, sink);
        }
        !victims.is_empty()
    }

    fn displace(
        &mut self,
        victims: &[u32],
        by: Option<CommandId>,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) {
        for &victim in victims {
            waves.note_interruption();
            self.preempt(victim, by, sink);
            let client = self.lines[self.tenants[victim as usize].line].client;
            self.clients[client].residents.retain(|&other| other != victim);
            self.join_line(victim);
        }
    }

    /// Closes the units of this kernel's line for a while.
    fn pay_for_preemption(&mut self, slot: u32, sink: &mut impl Sink) {
        let (own, start) = (&self.tenants[slot as usize], sink.now());
        let (end, queue) = (start + self.spec.preemption_cost, own.candidate.queue);
        let saving = &mut self.clients[self.lines[own.line].client].saving;
        if end > start && !saving.contains(&(own.line, end)) {
            saving.push((own.line, end));
            sink.switched(Switch {
                start: start.recorded(),
                end: end.recorded(),
                queue,
                kind: SwitchKind::Preemption,
            });
        }
    }

    /// Stops the kernels that a user's policy no longer wants to run.
    pub(super) fn evict(&mut self, client: usize, waves: &mut WorkCounters, sink: &mut impl Sink) {
        for slot in self.clients[client].residents.clone() {
            let mut is_evicted = false;
            if self.tenants[slot as usize].preemption != Preemption::Group {
                self.tell_policy(slot, |policy, own| {
                    is_evicted = policy.evicts(own, sink.now().stowed())
                });
            }
            if is_evicted && !self.room_of(slot).is_empty() {
                self.displace(&[slot], None, waves, sink);
                self.pay_for_preemption(slot, sink);
            }
        }
    }

    /// The earliest time at which a user's policy wants to be asked again.
    pub(super) fn next_wake(
        &mut self,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> Option<Moment> {
        let (now, mut next) = (sink.now().pinned(), None);
        for line in self.lines.iter_mut().filter(|line| line.tenants > 0) {
            if line.wake.is_some_and(|wake| wake <= now) {
                waves.note_interruption();
            }
            if line.waiting > 0 && line.ready.peek(now.into()).is_none() {
                sink.declined();
            }
            line.wake =
                line.ready.policy().and_then(|policy| policy.wake_at(now)).filter(|&at| at > now);
            next = earlier(next, line.wake.map(Moment::from));
        }
        next
    }
}
