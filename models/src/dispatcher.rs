//! The work-group dispatcher: it starts the front kernel's groups as room appears.

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use crate::job::Due;
use crate::policy::{Candidate, Policy};
use crate::slab::Slab;
use crate::spec::{Spec, Units};
use crate::units::{Pool, Reservation};
use crate::{Alarm, CommandId, Demand, Hang, Job, Kernel, Notice, Share, Sink, Wave};

#[derive(Clone, Copy, Debug)]
struct Active {
    command: CommandId,
    kernel: Kernel,
    /// Its position, if it is one of several in a task.
    in_task: Option<u8>,
    dispatched: u32,
    hang: Option<Hang>,
}

#[derive(Debug)]
struct Task {
    unfinished: usize,
    started: bool,
}

#[derive(Debug)]
struct Resident {
    command: CommandId,
    kernel_slot: u32,
    groups: Reservation,
}

pub(crate) struct Dispatcher {
    spec: Units,
    pool: Pool,
    ready: Box<dyn Policy>,
    kernels: Slab<Active>,
    waves: Slab<Resident>,
    tasks: HashMap<CommandId, Task>,
    /// Reservations whose buffers can be used again.
    spare: Vec<Reservation>,
    last_freed: Option<(CommandId, Time)>,
    /// Whether anything has happened that could let the front kernel go on.
    changed: bool,
    log_placement: bool,
}

impl Dispatcher {
    pub fn new(spec: &Spec, ready: Box<dyn Policy>, log_placement: bool) -> Self {
        Self {
            spec: spec.units,
            pool: Pool::new(spec.units, spec.placement),
            ready,
            kernels: Slab::default(),
            waves: Slab::default(),
            tasks: HashMap::default(),
            spare: Vec::new(),
            last_freed: None,
            changed: false,
            log_placement,
        }
    }

    pub fn accept(&mut self, job: &Job, kernels: &[Kernel], sink: &mut impl Sink) {
        // A hung task gets no further than its first kernel.
        let kernels = if job.hang.is_some() { &kernels[..1] } else { kernels };
        if kernels.len() > 1 {
            self.tasks.insert(job.id, Task { unfinished: kernels.len(), started: false });
        }
        for (position, &kernel) in (0..).zip(kernels) {
            let in_task = (kernels.len() > 1).then_some(position);
            let active = Active { command: job.id, kernel, in_task, dispatched: 0, hang: job.hang };
            let slot = self.kernels.insert(active);
            if kernel.demand == Demand::Share(Share::NONE) {
                self.start_wave(slot, None, None, sink);
            } else {
                let candidate = job.candidate(sink.now(), self.spec.solo_time(&kernel), slot);
                self.ready.push(Candidate { kernel: position, ..candidate });
                self.changed = true;
            }
        }
    }

    pub fn dispatch(&mut self, sink: &mut impl Sink) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        while let Some(front) = self.ready.peek() {
            let Active { kernel, dispatched, .. } = self.kernels[front.slot];
            let groups = match kernel.demand {
                Demand::Share(share) if self.pool.reserve_share(share) => None,
                Demand::Share(_) => return,
                Demand::Groups(grid) => {
                    let mut groups = self.spare.pop().unwrap_or_default();
                    let count = self.pool.reserve_groups(
                        &grid,
                        grid.groups - dispatched,
                        front.ready < sink.now(),
                        &mut groups,
                    );
                    if count == 0 {
                        return self.spare.push(groups);
                    }
                    Some((count, groups))
                }
            };
            let now = sink.now();
            let behind = self.last_freed.filter(|&(_, at)| at == now && front.ready < now);
            if !self.start_wave(front.slot, groups, behind.map(|(command, _)| command), sink) {
                return;
            }
            self.ready.pop();
        }
    }

    /// Starts what has been reserved, and says whether that was the last of the kernel.
    fn start_wave(
        &mut self,
        slot: u32,
        groups: Option<(u32, Reservation)>,
        behind: Option<CommandId>,
        sink: &mut impl Sink,
    ) -> bool {
        let Active { command, kernel, in_task, dispatched, hang } = self.kernels[slot];
        let count = groups.as_ref().map_or(0, |(count, _)| *count);
        self.kernels[slot].dispatched += count;
        let last = match kernel.demand {
            Demand::Groups(grid) => hang.is_some() || dispatched + count == grid.groups,
            Demand::Share(_) => true,
        };
        let first = match in_task.and_then(|_| self.tasks.get_mut(&command)) {
            Some(task) => !std::mem::replace(&mut task.started, true),
            None => dispatched == 0,
        };
        if first {
            sink.notify(Notice::Started(command, behind));
        }
        let start = sink.now();
        let is_crowded = |(_, groups): &(u32, Reservation)| {
            self.spec.crowd.is_some_and(|most| groups.counts.iter().any(|&(_, count)| count > most))
        };
        let delay = groups
            .as_ref()
            .filter(|groups| is_crowded(groups))
            .map(|_| self.spec.crowd_delay.min(kernel.time));
        let end = Hang::end(hang, start, kernel.time + delay.unwrap_or_default());
        if self.log_placement || in_task.is_some() || !(first && last) {
            let kernel = in_task.unwrap_or(0);
            sink.notify(Notice::Wave(Wave { command, kernel, start, end, groups: count, behind }));
        }
        if let Some((_, groups)) = groups.as_ref().filter(|_| self.log_placement) {
            for &(unit, count) in &groups.counts {
                sink.notify(Notice::Placed(unit, count));
            }
        }
        if end == Time::MAX {
            return last;
        }
        let wave = groups
            .map(|(_, groups)| self.waves.insert(Resident { command, kernel_slot: slot, groups }));
        match wave {
            Some(wave) if last && self.spec.turnaround.is_zero() => {
                sink.schedule(end, Alarm(Due::KernelEndedAndFreed(wave)));
            }
            _ => {
                if last {
                    sink.schedule(end, Alarm(Due::KernelEnded(slot)));
                }
                if let Some(wave) = wave {
                    sink.schedule(end + self.spec.turnaround, Alarm(Due::WaveFreed(wave)));
                }
            }
        }
        last
    }

    pub fn end_kernel(&mut self, slot: u32, sink: &mut impl Sink) {
        let Active { command, kernel, in_task, .. } = self.kernels[slot];
        self.kernels.free(slot);
        if let Demand::Share(share @ Share(1..)) = kernel.demand {
            self.pool.free_share(share);
            self.freed(command, sink.now());
        }
        if let Some(task) = in_task.and_then(|_| self.tasks.get_mut(&command)) {
            task.unfinished -= 1;
            if task.unfinished > 0 {
                return;
            }
            self.tasks.remove(&command);
        }
        sink.notify(Notice::Ended(command));
    }

    /// Returns the slot of the wave's kernel.
    pub fn free_wave(&mut self, wave: u32, now: Time) -> u32 {
        let Resident { command, kernel_slot, .. } = self.waves[wave];
        let groups = std::mem::take(&mut self.waves[wave].groups);
        self.waves.free(wave);
        self.pool.free_groups(&groups);
        self.spare.push(groups);
        self.freed(command, now);
        kernel_slot
    }

    fn freed(&mut self, command: CommandId, now: Time) {
        self.last_freed = Some((command, now));
        self.changed = true;
    }
}

impl Units {
    /// How long a kernel runs with the device to itself.
    pub fn solo_time(&self, kernel: &Kernel) -> Duration {
        match kernel.demand {
            Demand::Share(_) => kernel.time,
            Demand::Groups(grid) => {
                (kernel.time + self.turnaround).times(self.waves(&grid).into()) - self.turnaround
            }
        }
    }
}
