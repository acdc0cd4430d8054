//! Which context has the GPU. The highest priority with work takes it at once, and equals take turns.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use cmdsim_sim::symbolic::Signature;
use cmdsim_sim::{Duration, Moment};
use foldhash::HashMap;

use super::{Scheduler, earlier};
use crate::dispatcher::WorkCounters;
use crate::{Interruption, QueueId, Share, Sink, Switch, SwitchKind, Tenancy};

/// A context, as one runlist knows it.
#[derive(Clone)]
pub(super) struct Client {
    pub runlist: usize,
    /// Its first queue, which stands for it in the report of a switch.
    queue: QueueId,
    priority: i32,
    timeslice: Option<Duration>,
    tenants: u32,
    /// The kernels that have their room while it has the GPU, in order of start.
    pub residents: Vec<u32>,
    /// Kernels that start as soon as it has the GPU.
    pub needing_no_room: Vec<u32>,
    pub waiting_lines: BTreeSet<usize>,
    /// Lines whose units take nothing until then, because of a preemption.
    pub saving: Vec<(usize, Moment)>,
    /// When the last of the kernels that are on their way arrives.
    pub expects_until: Moment,
    /// Whether it could do nothing with a turn, since all that it runs hangs or spins.
    pub is_stuck: bool,
}

/// The contexts that take turns on one MIG instance, or on the whole GPU.
#[derive(Clone)]
pub(super) struct Runlist {
    pub units: Range<u32>,
    pub clients: Range<usize>,
    /// Those that have kernels, the highest priority first.
    busy: BTreeSet<(Reverse<i32>, usize)>,
    current: Option<usize>,
    /// The one that has been chosen ahead of time.
    next: Option<usize>,
    /// At each priority.
    last_served: HashMap<i32, usize>,
    /// Slices end at whole multiples after this. `None` while the GPU is idle.
    slices_from: Option<Moment>,
    switching_until: Option<Moment>,
}

impl Client {
    pub fn new(runlist: usize, queue: QueueId, tenancy: &Tenancy) -> Self {
        Self {
            runlist,
            queue,
            priority: tenancy.priority,
            timeslice: tenancy.timeslice,
            tenants: 0,
            residents: Vec::new(),
            needing_no_room: Vec::new(),
            waiting_lines: BTreeSet::new(),
            saving: Vec::new(),
            expects_until: Moment::ZERO,
            is_stuck: false,
        }
    }
}

impl Runlist {
    pub fn new(units: Range<u32>, first_client: usize) -> Self {
        Self {
            units,
            clients: first_client..first_client,
            busy: BTreeSet::new(),
            current: None,
            next: None,
            last_served: HashMap::default(),
            slices_from: None,
            switching_until: None,
        }
    }

    pub fn describe(&self, signature: &mut Signature) {
        let Self {
            current,
            next,
            last_served,
            slices_from,
            switching_until,
            units: _,
            clients: _,
            busy: _,
        } = self;
        signature.add((current, next));
        signature.set(last_served, Signature::add);
        signature.maybe(*slices_from);
        signature.maybe(*switching_until);
    }

    /// The client whose kernels run now.
    pub fn served(&self) -> Option<usize> {
        let only = (self.clients.len() == 1).then_some(self.clients.start);
        only.or(self.current.filter(|_| self.switching_until.is_none()))
    }
}

impl Scheduler {
    pub(super) fn count_tenant(&mut self, client: usize, change: i32) {
        let own = &mut self.clients[client];
        (own.tenants, own.is_stuck) = (own.tenants.strict_add_signed(change), false);
        let (busy, key) = (&mut self.runlists[own.runlist].busy, (Reverse(own.priority), client));
        if own.tenants == 0 {
            busy.remove(&key)
        } else {
            busy.insert(key)
        };
    }

    /// A user's policy may hold kernels and show none.
    fn has_work(&mut self, client: usize, now: Moment) -> bool {
        let own = &self.clients[client];
        !own.residents.is_empty()
            || !own.needing_no_room.is_empty()
            || own.waiting_lines.iter().any(|&line| self.lines[line].ready.peek(now).is_some())
    }

    /// The first from this place on, beside the current one, that has work and passes a test.
    fn find_rival(
        &mut self,
        runlist: usize,
        mut from: (Reverse<i32>, usize),
        now: Moment,
        test: impl Fn(&Client) -> bool,
    ) -> Option<usize> {
        loop {
            let &(priority, client) = self.runlists[runlist].busy.range(from..).next()?;
            if Some(client) != self.runlists[runlist].current
                && test(&self.clients[client])
                && self.has_work(client, now)
            {
                return Some(client);
            }
            from = (priority, client + 1);
        }
    }

    /// The context that would get the GPU if the current one gave it up.
    fn next_in_turn(&mut self, runlist: usize, now: Moment) -> Option<usize> {
        let first = self.find_rival(runlist, (Reverse(i32::MAX), 0), now, |_| true)?;
        let (priority, own) = (self.clients[first].priority, &self.runlists[runlist]);
        let after = own.last_served.get(&priority).map_or(0, |last| last + 1);
        let chosen = own.next.filter(|&next| self.clients[next].priority == priority);
        let chosen = chosen.filter(|&next| self.has_work(next, now));
        let next = chosen.or_else(|| {
            self.find_rival(runlist, (Reverse(priority), after), now, |rival| {
                rival.priority == priority
            })
        });
        let next = next.unwrap_or(first);
        self.runlists[runlist].next = self.spec.context_lookahead.then_some(next);
        Some(next)
    }

    /// When the current slice ends, at `from` or later, if another context is then to get the GPU.
    fn slice_end(&mut self, runlist: usize, from: Moment, now: Moment) -> Option<Moment> {
        let own = &self.runlists[runlist];
        let (start, &Client { priority, timeslice, is_stuck, .. }) =
            (own.slices_from?, &self.clients[own.current?]);
        let slice = timeslice?;
        // Turns among contexts that are all stuck would hide a deadlock.
        self.find_rival(runlist, (Reverse(priority), 0), now, |rival| {
            rival.priority == priority && !(is_stuck && rival.is_stuck)
        })?;
        Some(start + slice.times(from.since(start).periods(slice.into()).max(1)))
    }

    /// Serves one runlist, and returns when it has to be looked at again.
    pub(super) fn run(
        &mut self,
        runlist: usize,
        waves: &mut WorkCounters,
        sink: &mut impl Sink,
    ) -> Option<Moment> {
        let now = sink.now();
        if self.runlists[runlist].switching_until == Some(now) {
            self.switch_in(runlist, sink);
        }
        if let Some(client) = self.runlists[runlist].served().filter(|_| self.has_own_policy) {
            self.evict(client, waves, sink);
        }
        if self.runlists[runlist].clients.len() == 1 {
            return self.serve(self.runlists[runlist].clients.start, waves, sink);
        }
        if self.runlists[runlist].switching_until.is_none()
            && let Some(next) = self.successor(runlist, now)
        {
            waves.note_interruption();
            self.switch_out(runlist, next, sink);
        }
        self.next_in_turn(runlist, now);
        let Some(client) = self.runlists[runlist].served() else {
            return self.runlists[runlist].switching_until;
        };
        let saved = self.serve(client, waves, sink);
        let own = &self.clients[client];
        let arrival = Some(own.expects_until).filter(|&at| at > now);
        self.clients[client].is_stuck = saved.is_none()
            && !own.residents.is_empty()
            && own.residents.iter().all(|&slot| self.stands_still(slot))
            && self.dispatcher.in_turnaround(&self.runlists[runlist].units).is_empty();
        earlier(earlier(saved, arrival), self.slice_end(runlist, now + Duration::from_ps(1), now))
    }

    /// The context that is to take over now, if any is.
    fn successor(&mut self, runlist: usize, now: Moment) -> Option<usize> {
        let next = self.next_in_turn(runlist, now);
        let current = self.runlists[runlist].current;
        let keeps_it = |&client: &usize| {
            self.clients[client].expects_until > now || self.has_work(client, now)
        };
        let Some(current) = current.filter(keeps_it) else {
            self.runlists[runlist].slices_from = None;
            return next;
        };
        self.runlists[runlist].slices_from.get_or_insert(now);
        next.filter(|&next| {
            self.clients[next].priority > self.clients[current].priority
                || self.slice_end(runlist, now, now) == Some(now)
        })
    }

    /// What it takes to save or to restore a context's resident kernels.
    fn state_time(&self, client: usize) -> Duration {
        let (own, whole) = (&self.clients[client], u128::from(self.spec.context_state.as_ps()));
        let room: Vec<_> = own
            .residents
            .iter()
            .filter(|_| whole > 0)
            .flat_map(|&slot| self.room_of(slot))
            .collect();
        let state =
            self.dispatcher.pool.state_of(&room, self.runlists[own.runlist].units.len() as u32);
        Duration::from_ns((whole * u128::from(state.0) / u128::from(Share::ALL.0) / 1_000) as u64)
    }

    fn switch_out(&mut self, runlist: usize, next: usize, sink: &mut impl Sink) {
        let (now, restore) = (sink.now(), self.state_time(next));
        let mut end = now;
        if let Some(previous) = self.runlists[runlist].current {
            end = now + self.spec.context_switch + self.state_time(previous) + restore;
            for slot in self.clients[previous].residents.clone() {
                self.suspend(slot, Interruption::ContextSwitch, sink);
            }
            self.clients[previous].saving.clear();
            for wave in self.dispatcher.in_turnaround(&self.runlists[runlist].units) {
                self.dispatcher.cut_turnaround(wave, sink);
            }
        }
        let (own, client) = (&mut self.runlists[runlist], &self.clients[next]);
        // The restore counts as part of the slice, but leaves some of even a short one.
        let half = Duration::from_ps(client.timeslice.unwrap_or_default().as_ps() / 2);
        (own.current, own.next) = (Some(next), None);
        (own.slices_from, own.switching_until) = (Some(end - restore.min(half)), Some(end));
        own.last_served.insert(client.priority, next);
        sink.switched(Switch {
            start: now.recorded(),
            end: end.recorded(),
            queue: client.queue,
            kind: SwitchKind::Context,
        });
        if end == now {
            self.switch_in(runlist, sink);
        }
    }

    fn switch_in(&mut self, runlist: usize, sink: &mut impl Sink) {
        self.runlists[runlist].switching_until = None;
        let client = self.runlists[runlist].current.expect("a switch is to a context");
        for slot in self.clients[client].residents.clone() {
            self.resume(slot, sink);
        }
    }
}
