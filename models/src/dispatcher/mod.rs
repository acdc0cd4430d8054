//! The work-group dispatcher: it starts the front kernel's groups as room appears.

mod steady;

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;
use slab::Slab;

use crate::job::Due;
use crate::policy::{Candidate, Policy};
use crate::spec::{Placement, Spec, Units};
use crate::units::{Pool, Reservation};
use crate::{Alarm, CommandId, Demand, Hang, Job, Kernel, Notice, Share, Sink, Wave, WaveId};

#[derive(Clone, Copy, Debug)]
struct Active {
    command: CommandId,
    kernel: Kernel,
    /// Its position, if it is one of several in a task.
    in_task: Option<u8>,
    dispatched: u32,
    /// The latest end of its waves so far. A crowded wave can outlast the ones after it.
    end: Time,
    hang: Option<Hang>,
}

#[derive(Debug)]
struct Task {
    unfinished: usize,
    started: bool,
}

#[derive(Debug)]
struct Resident {
    origin: Origin,
    kernel_slot: u32,
    groups: Reservation,
    start: Time,
    end: Time,
}

/// Whose a wave is, and where it was reported, if it was.
#[derive(Clone, Copy, Debug)]
struct Origin {
    command: CommandId,
    in_task: Option<u8>,
    report: Option<WaveId>,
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
    last_freed: Option<(Origin, Time)>,
    reported: u32,
    /// How many waves of work-groups have started.
    pub started: u64,
    /// Whether anything has happened that could let the front kernel go on.
    changed: bool,
    log_placement: bool,
    /// How many waves must have started before the next try at skipping some.
    next_skip: u64,
}

impl Dispatcher {
    pub fn new(
        spec: &Spec,
        ready: Box<dyn Policy>,
        is_built_in: bool,
        log_placement: bool,
    ) -> Self {
        Self {
            spec: spec.units,
            pool: Pool::new(spec.units, spec.placement),
            ready,
            kernels: Slab::default(),
            waves: Slab::default(),
            tasks: HashMap::default(),
            spare: Vec::new(),
            last_freed: None,
            reported: 0,
            started: 0,
            changed: false,
            log_placement,
            // A user's policy may change its mind as time passes, and round robin moves on with each wave.
            next_skip: if is_built_in && !log_placement && spec.placement != Placement::RoundRobin {
                0
            } else {
                u64::MAX
            },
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
            let active = Active {
                command: job.id,
                kernel,
                in_task,
                dispatched: 0,
                end: Time::ZERO,
                hang: job.hang,
            };
            let slot = self.kernels.insert(active) as u32;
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
        while let Some(front) = self.ready.peek(sink.now()) {
            let held = self
                .kernels
                .get(front.slot as usize)
                .filter(|active| active.command == front.command);
            let &Active { kernel, dispatched, .. } =
                held.expect("a policy must pop the command that it last showed");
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
            if !self.start_wave(front.slot, groups, behind.map(|(by, _)| by.command), sink) {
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
        let Active { command, kernel, in_task, dispatched, hang, .. } = self.kernels[slot as usize];
        let count = groups.as_ref().map_or(0, |(count, _)| *count);
        self.kernels[slot as usize].dispatched += count;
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
        let kernel_end = end.max(self.kernels[slot as usize].end);
        self.kernels[slot as usize].end = kernel_end;
        self.started += u64::from(groups.is_some());
        let report = (self.log_placement || in_task.is_some() || !(first && last)).then(|| {
            let kernel = in_task.unwrap_or(0);
            self.report(Wave { command, kernel, start, end, groups: count, behind }, sink)
        });
        if let Some((_, groups)) = groups.as_ref().filter(|_| self.log_placement) {
            for run in groups.counts.chunk_by(|a, b| a.0.0 + 1 == b.0.0 && a.1 == b.1) {
                sink.notify(Notice::Placed {
                    first: run[0].0,
                    units: run.len() as u32,
                    groups: run[0].1,
                });
            }
        }
        if end == Time::MAX {
            return last;
        }
        let origin = Origin { command, in_task, report };
        let wave = groups.map(|(_, groups)| {
            self.waves.insert(Resident { origin, kernel_slot: slot, groups, start, end }) as u32
        });
        match wave {
            Some(wave) if last && end == kernel_end && self.spec.turnaround.is_zero() => {
                sink.schedule(end, Alarm(Due::KernelEndedAndFreed(wave)));
            }
            _ => {
                if last {
                    sink.schedule(kernel_end, Alarm(Due::KernelEnded(slot)));
                }
                if let Some(wave) = wave {
                    sink.schedule(end + self.spec.turnaround, Alarm(Due::WaveFreed(wave)));
                }
            }
        }
        last
    }

    /// A wave that takes the room of its kernel's last one prolongs that, so memory does not grow with waves.
    fn report(&mut self, wave: Wave, sink: &mut impl Sink) -> WaveId {
        if let Some((freed, at)) = self.last_freed.as_mut().filter(|_| !self.log_placement)
            && (freed.command, freed.in_task.unwrap_or(0), *at)
                == (wave.command, wave.kernel, wave.start)
            && let Some(earlier) = freed.report.take()
        {
            sink.notify(Notice::Prolonged(earlier, wave.end));
            return earlier;
        }
        sink.notify(Notice::Wave(wave));
        self.reported += 1;
        WaveId(self.reported - 1)
    }

    pub fn end_kernel(&mut self, slot: u32, sink: &mut impl Sink) {
        let Active { command, kernel, in_task, .. } = self.kernels.remove(slot as usize);
        if let Demand::Share(share @ Share(1..)) = kernel.demand {
            self.pool.free_share(share);
            self.freed(Origin { command, in_task, report: None }, sink.now());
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
        let Resident { origin, kernel_slot, groups, .. } = self.waves.remove(wave as usize);
        self.pool.free_groups(&groups);
        self.spare.push(groups);
        self.freed(origin, now);
        kernel_slot
    }

    fn freed(&mut self, by: Origin, now: Time) {
        self.last_freed = Some((by, now));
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
