//! A GPU that contexts and partitions share, or whose kernels can be preempted, spin, or follow a user's policy.
//!
//! The [`Scheduler`] decides, and has a [`Dispatcher`] start, suspend and resume kernels. In each MIG instance, or
//! on the whole GPU without any, one context has its turn (`turns.rs`). That context's kernels wait in one line for
//! each partition, and may preempt each other (`lines.rs`).

mod lines;
mod signature;
mod suspension;
mod turns;

use std::collections::BTreeMap;

use cmdsim_sim::{Duration, Moment, Span, Time};
use foldhash::HashMap;

use super::{Dispatcher, Freed, KernelRun, WorkCounters};
use crate::job::{AlarmEffect, AlarmReason};
use crate::policy::Candidate;
use crate::progress::Review;
use crate::ready::{Precedence, ReadyQueue};
use crate::spec::{Preemption, Spec};
use crate::units::Reservation;
use crate::{
    Alarm, CommandId, Demand, EngineId, Job, Kernel, Load, QueueId, Share, Sink, Tenancy, WaveId,
    Work,
};
use lines::Line;
use suspension::Suspended;
use turns::{Client, Runlist};

/// A kernel from its arrival to its end, as the scheduler knows it.
#[derive(Clone)]
struct Tenant {
    candidate: Candidate,
    precedence: Precedence,
    line: usize,
    preemption: Preemption,
    /// With a share above 0: that share of each unit of its partition. To the dispatcher it needs no room.
    share: Option<(Share, Reservation)>,
    /// Whether its line holds it, which is until all its groups have started.
    is_in_line: bool,
    was_stopped: bool,
    residence: Residence,
    /// Its wave, if it runs whole and that was reported.
    report: Option<WaveId>,
}

#[derive(Clone)]
enum Residence {
    /// It has yet to start, or to start again.
    Waiting,
    /// Since this time.
    Running(Time),
    Suspended(Box<Suspended>),
    Ended,
}

/// A kernel whose groups may not end yet.
#[derive(Clone, Default)]
struct Spin {
    slot: Option<u32>,
    /// When the first of them were done.
    since: Option<Time>,
}

#[derive(Clone)]
pub(crate) struct Scheduler {
    dispatcher: Dispatcher,
    spec: Spec,
    /// By the dispatcher's slots.
    tenants: Vec<Tenant>,
    lines: Vec<Line>,
    clients: Vec<Client>,
    runlists: Vec<Runlist>,
    /// The line and mode of each queue of its GPU, in order.
    queues: Vec<(QueueId, usize, Preemption)>,
    spins: HashMap<CommandId, Spin>,
    has_own_policy: bool,
    review: Review,
}

impl Scheduler {
    pub fn new(
        id: EngineId,
        spec: &Spec,
        tenancies: &[(QueueId, &Tenancy)],
        ready: impl Fn() -> ReadyQueue,
        log_placement: bool,
    ) -> Self {
        let mut units = Dispatcher::new(id, spec, ready(), log_placement);
        units.pool.tell_units_apart();
        let mut scheduler = Self {
            has_own_policy: units.ready.policy().is_some(),
            dispatcher: units,
            spec: spec.clone(),
            tenants: Vec::new(),
            lines: Vec::new(),
            clients: Vec::new(),
            runlists: Vec::new(),
            queues: Vec::new(),
            spins: HashMap::default(),
            review: Review::default(),
        };
        let all = || tenancies.iter().copied();
        let key = |own: &Tenancy| (own.instance, own.context, own.units.start, own.units.end);
        let mut distinct = BTreeMap::new();
        all().for_each(|(queue, own)| _ = distinct.entry(key(own)).or_insert((queue, own)));
        let mut previous = None;
        for &(queue, own) in distinct.values() {
            let Self { runlists, clients, lines, .. } = &mut scheduler;
            if previous.is_none_or(|(instance, _)| instance != own.instance) {
                let units = own.instance.map_or(0..spec.units.count, |_| own.units.clone());
                runlists.push(Runlist::new(units, clients.len()));
            }
            if previous.replace((own.instance, own.context)) != Some((own.instance, own.context)) {
                clients.push(Client::new(runlists.len() - 1, queue, own));
                if let Some(runlist) = runlists.last_mut() {
                    runlist.clients.end += 1;
                }
            }
            lines.push(Line::new(clients.len() - 1, own, ready()));
        }
        let keys: Vec<_> = distinct.into_keys().collect();
        scheduler.queues = all()
            .map(|(queue, own)| {
                (queue, keys.partition_point(|&other| other < key(own)), own.preemption)
            })
            .collect();
        scheduler
    }

    /// A queue that is made while the run goes on is like the last one.
    fn line_and_preemption(&self, queue: QueueId) -> (usize, Preemption) {
        let (_, line, mode) = self.queues[self.queues.partition_point(|own| own.0 <= queue) - 1];
        (line, mode)
    }

    pub fn accept(&mut self, job: &Job<'_>, sink: &mut impl Sink) {
        match job.work {
            Work::Kernel(kernel) => self.accept_kernel(job, kernel, None, sink),
            Work::Task(kernels) => {
                for (&kernel, in_task) in self.dispatcher.admit_task(job, kernels) {
                    self.accept_kernel(job, kernel, in_task, sink);
                }
            }
            _ => unreachable!("a job was sent to the wrong kind of engine"),
        }
    }

    fn accept_kernel(
        &mut self,
        job: &Job<'_>,
        whole: Kernel,
        in_task: Option<u8>,
        sink: &mut impl Sink,
    ) {
        let (line, preemption) = self.line_and_preemption(job.queue);
        let units = self.lines[line].units.clone();
        let (kernel, share) = confined(whole, self.spec.units.count, units.end - units.start);
        let slot = self.dispatcher.admit(job, &kernel, in_task);
        let (urgency, duration) = (sink.urgency(job.id), self.spec.units.solo_time(&whole));
        let candidate = Candidate::new(
            job,
            urgency,
            (in_task.unwrap_or(0), Some(&whole)),
            slot,
            duration,
            sink.now(),
        );
        let tenant = Tenant {
            candidate,
            precedence: self.lines[line].ready.precedence(&candidate, sink),
            line,
            preemption,
            share: share.map(|share| (share, Reservation::of_share(share, units))),
            is_in_line: false,
            was_stopped: false,
            residence: Residence::Waiting,
            report: None,
        };
        match self.tenants.get_mut(slot as usize) {
            Some(old) => *old = tenant,
            None => self.tenants.push(tenant),
        }
        self.spins.entry(job.id).and_modify(|spin| spin.slot = Some(slot));
        let client = self.lines[line].client;
        self.lines[line].tenants += 1;
        self.count_tenant(client, 1);
        if self.needs_room(slot) {
            self.join_line(slot);
        } else if self.runlists[self.clients[client].runlist].clients.len() == 1 {
            self.start(slot, &mut WorkCounters::default(), sink);
        } else {
            self.clients[client].needing_no_room.push(slot);
        }
    }

    /// Whether a kernel takes room on the units. A policy never sees one that takes none.
    fn needs_room(&self, slot: u32) -> bool {
        self.tenants[slot as usize].share.is_some() || self.dispatcher.has_groups(slot)
    }

    /// A kernel of this queue will arrive at that time, and its context may wait for it.
    pub fn expect(&mut self, queue: QueueId, at: Moment) {
        let line = self.line_and_preemption(queue).0;
        let client = &mut self.clients[self.lines[line].client];
        client.expects_until = client.expects_until.max(at);
    }

    /// No group of this command is to end before it is [released](Self::release).
    pub fn hold(&mut self, command: CommandId) {
        self.spins.insert(command, Spin::default());
    }

    pub fn release(&mut self, command: CommandId, sink: &mut impl Sink) {
        if let Some(Spin { slot: Some(slot), since: Some(since) }) = self.spins.remove(&command) {
            sink.spun(command, since);
            self.stop_spinning(slot, sink);
            self.clients[self.lines[self.tenants[slot as usize].line].client].is_stuck = false;
        }
    }

    pub fn ring(&mut self, alarm: Alarm, sink: &mut impl Sink) -> Option<CommandId> {
        let slot = match alarm.reason {
            AlarmReason::JobEnd => alarm.slot,
            AlarmReason::WaveEnd => self.dispatcher.kernel_of_wave(alarm.slot)?,
            AlarmReason::TimedEnd => self.dispatcher.timed_due(sink.now().pinned()),
            AlarmReason::Turnaround => return self.dispatcher.ring(alarm, sink).ended,
            AlarmReason::Review => {
                self.review.has_rung();
                return None;
            }
        };
        let active = self.dispatcher.kernels[slot];
        if let Some(spin) = self.spins.get_mut(&active.command).filter(|_| active.hang.is_none()) {
            spin.since.get_or_insert(sink.now().recorded());
            match alarm.reason {
                AlarmReason::JobEnd => self.run_whole(slot, None, sink),
                AlarmReason::WaveEnd => self.dispatcher.run_wave(alarm.slot, None, sink),
                _ => self.dispatcher.spin_timed(sink),
            }
            return None;
        }
        let AlarmEffect { ended, .. } = self.dispatcher.ring(alarm, sink);
        let has_ended = match (alarm.reason, self.dispatcher.kernels[slot].run) {
            (AlarmReason::WaveEnd, KernelRun::InWaves { groups_left, waves_running }) => {
                groups_left + waves_running == 0
            }
            _ => self.dispatcher.timed_run(slot).is_none(),
        };
        if has_ended {
            self.end(slot, sink);
        }
        ended
    }

    fn end(&mut self, slot: u32, sink: &mut impl Sink) {
        self.leave_units(slot, None, Residence::Ended, sink);
        let Tenant { candidate, line, ref share, .. } = self.tenants[slot as usize];
        if share.is_some() {
            let ticket = self.dispatcher.kernels[slot].run.ticket();
            self.dispatcher.last_freed = Some(Freed {
                at: sink.now().key(),
                ticket,
                command: candidate.command,
                wave: None,
            });
        }
        self.tell_policy(slot, |policy, own| policy.ended(own, sink.now().stowed()));
        let client = self.lines[line].client;
        self.lines[line].tenants -= 1;
        self.clients[client].residents.retain(|&other| other != slot);
        self.count_tenant(client, -1);
    }

    /// Starts and stops what has to, and sets the alarm for the next time that something may.
    pub fn dispatch(&mut self, waves: &mut WorkCounters, sink: &mut impl Sink) {
        let mut next = None;
        for runlist in 0..self.runlists.len() {
            next = earlier(next, self.run(runlist, waves, sink));
        }
        if self.dispatcher.timed.has_changed {
            self.dispatcher.set_rates(sink);
        }
        if self.has_own_policy {
            next = earlier(next, self.next_wake(waves, sink));
        }
        self.review.set(next.filter(|_| !waves.is_over_limit()), self.dispatcher.id, sink);
    }

    /// Lets a kernel run ahead that only repeats its waves, with no other line to serve.
    pub fn skip(&mut self, waves: &mut WorkCounters, sink: &mut impl Sink) {
        for runlist in self.runlists.iter().filter(|_| !self.has_own_policy) {
            let Some(client) = runlist.served().map(|client| &self.clients[client]) else {
                continue;
            };
            let (Some(&line), 1, []) =
                (client.waiting_lines.first(), client.waiting_lines.len(), &client.saving[..])
            else {
                continue;
            };
            let front = self.lines[line].ready.peek(sink.now()).filter(|front| {
                matches!(self.tenants[front.slot as usize].residence, Residence::Running(_))
                    && !self.spins.contains_key(&front.command)
            });
            self.dispatcher.skip_front(front, waves, sink);
        }
    }

    pub fn report_running(&mut self, end: Time, sink: &mut impl Sink) {
        self.dispatcher.report_running(end, sink);
        for slot in 0..self.tenants.len() as u32 {
            self.report_unfinished(slot, end, sink);
        }
        for (&command, spin) in &self.spins {
            if let Some(since) = spin.since {
                sink.spun(command, since);
            }
        }
    }
}

fn earlier(one: Option<Moment>, other: Option<Moment>) -> Option<Moment> {
    one.into_iter().chain(other).min()
}

/// A kernel as it runs on `width` of `count` units, and its share of each. A share is one of the whole device, so
/// in a partition it takes more of each unit, and beyond all of it, longer.
fn confined(kernel: Kernel, count: u32, width: u32) -> (Kernel, Option<Share>) {
    let Demand::Share(share @ Share(1..)) = kernel.demand else { return (kernel, None) };
    let (wanted, there) =
        (u64::from(share.0) * u64::from(count), u64::from(Share::ALL.0) * u64::from(width));
    let kernel = Kernel { demand: Demand::Share(Share::NONE), ..kernel };
    if wanted <= there {
        return (kernel, Some(Share((wanted / u64::from(width)) as u32)));
    }

    let thinned = |load: f64| Share::new(load * there as f64 / wanted as f64).unwrap_or(Share::ALL);
    let load = Load::new(thinned(kernel.load.compute()), thinned(kernel.load.memory()));
    let time = match Span::from(kernel.time) {
        time if wanted.is_multiple_of(there) => time.times(wanted / there).stowed(),
        time => {
            let ps = u128::from(time.pinned().as_ps()) * u128::from(wanted) / u128::from(there);
            Duration::from_ps(ps.try_into().unwrap_or(u64::MAX))
        }
    };
    (Kernel { time, load, ..kernel }, Some(Share::ALL))
}
