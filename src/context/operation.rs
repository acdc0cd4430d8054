//! What to enqueue, and on what kind of queue.

use cmdsim_models::spec::Spec;
use cmdsim_models::{Amount, Demand, Grid, Kernel, Load, Share, TimeOf};
use cmdsim_sim::Duration;

use super::CallError;
use crate::program::command::{
    Access, Attributes, Body, CommandKind, Factor, GraphRole, TASK_KERNEL_LIMIT,
};
use crate::program::{Injected, Queue, check_fit};
use crate::runtime::BufferUse;
use crate::trace::Event;

/// The settings of a new queue. It is in order, of normal priority and profiled, unless changed.
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueOptions(pub(super) Queue);

impl QueueOptions {
    /// A queue that reports call by this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Queue::named(name))
    }

    /// Only wait lists, markers and barriers order its commands.
    pub fn out_of_order(self) -> Self {
        Self(Queue { out_of_order: true, ..self.0 })
    }

    /// Higher is more urgent.
    pub fn priority(self, priority: i32) -> Self {
        Self(Queue { priority, ..self.0 })
    }

    /// Its events refuse profiling queries.
    pub fn without_profiling(self) -> Self {
        Self(Queue { profiling: false, ..self.0 })
    }

    /// CUDA's default stream, which serialises with every blocking queue.
    pub fn legacy(self) -> Self {
        Self(Queue { legacy: true, ..self.0 })
    }

    /// It is not serialised with the legacy queue.
    pub fn non_blocking(self) -> Self {
        Self(Queue { non_blocking: true, ..self.0 })
    }
}

/// One kernel. A [`Duration`] converts to one that takes the whole device for that long.
#[derive(Clone, Debug)]
#[must_use]
pub struct KernelSpec {
    name: Option<String>,
    time: Duration,
    /// Or what is wrong with it, which the enqueue reports.
    demand: Result<Demand, &'static str>,
    load: Load,
    buffers: Vec<(String, Access)>,
}

impl KernelSpec {
    /// Runs for `time` on a share of the device, from 0 to 1.
    pub fn share(time: Duration, share: f64) -> Self {
        Self {
            name: None,
            time,
            demand: Share::new(share).map(Demand::Share).ok_or("a share is from 0 to 1"),
            load: Load::NONE,
            buffers: Vec::new(),
        }
    }

    /// Work-groups of `group_size` threads, each running for `group_time`.
    pub fn groups(groups: u32, group_size: u32, group_time: Duration) -> Self {
        let grid =
            Grid { groups, group_size, local_memory: 0, registers: 0, time_of: TimeOf::Group };
        Self {
            demand: (groups > 0 && group_size > 0)
                .then_some(Demand::Groups(grid))
                .ok_or("a kernel has at least one group of one thread"),
            ..group_time.into()
        }
    }

    /// Work-groups of `group_size` threads that together take `time`, alone on the device, as a profiler reports.
    pub fn groups_in(groups: u32, group_size: u32, time: Duration) -> Self {
        Self::groups(groups, group_size, time)
            .regrid(|grid| Grid { time_of: TimeOf::Kernel, ..grid })
    }

    /// The shares of the device's peak compute and memory bandwidth that it uses when alone, each from 0 to 1.
    pub fn load(self, compute: f64, memory: f64) -> Self {
        match Share::new(compute).zip(Share::new(memory)) {
            Some((compute, memory)) => Self { load: Load::new(compute, memory), ..self },
            None => Self { demand: Err("a load is from 0 to 1"), ..self },
        }
    }

    /// Bytes of local memory for each work-group.
    pub fn local_memory(self, bytes: u32) -> Self {
        self.regrid(|grid| Grid { local_memory: bytes, ..grid })
    }

    /// Registers for each thread of a work-group.
    pub fn registers(self, registers: u32) -> Self {
        self.regrid(|grid| Grid { registers, ..grid })
    }

    fn regrid(mut self, change: impl FnOnce(Grid) -> Grid) -> Self {
        self.demand = self.demand.and_then(|demand| match demand {
            Demand::Groups(grid) => Ok(Demand::Groups(change(grid))),
            Demand::Share(_) => Err("only a kernel with groups has local memory and registers"),
        });
        self
    }

    /// Its name within a task.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Binds a buffer that it reads.
    pub fn reads(mut self, buffer: impl Into<String>) -> Self {
        self.buffers.push((buffer.into(), Access::Read));
        self
    }

    /// Binds a buffer that it writes.
    pub fn writes(mut self, buffer: impl Into<String>) -> Self {
        self.buffers.push((buffer.into(), Access::Write));
        self
    }
}

impl From<Duration> for KernelSpec {
    fn from(time: Duration) -> Self {
        Self::share(time, 1.0)
    }
}

/// A command to [enqueue](crate::Context::enqueue).
#[derive(Clone, Debug)]
#[must_use]
pub struct Operation {
    kind: CommandKind,
    kernels: Vec<KernelSpec>,
    amount: Amount,
    pageable: bool,
    priority: Option<i32>,
    fault: Option<Injected>,
    /// Only calibration's tests set it.
    pub(crate) graph: Option<GraphRole>,
    pub(super) name: String,
    pub(super) label: String,
    pub(super) after: Vec<Event>,
    pub(super) blocking: bool,
}

macro_rules! transfers {
    ($($(#[$doc:meta])* $method:ident: $kind:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(bytes: u64) -> Self {
            Self { amount: Amount::Bytes(bytes), ..Self::new(CommandKind::$kind) }
        }
    )*};
}

impl Operation {
    fn new(kind: CommandKind) -> Self {
        Self {
            kind,
            kernels: Vec::new(),
            amount: Amount::Time(Duration::ZERO),
            pageable: false,
            priority: None,
            fault: None,
            graph: None,
            name: String::new(),
            label: String::new(),
            after: Vec::new(),
            blocking: false,
        }
    }

    /// One kernel.
    pub fn kernel(kernel: impl Into<KernelSpec>) -> Self {
        Self { kernels: vec![kernel.into()], ..Self::new(CommandKind::Kernel) }
    }

    /// CM's task: 1 to 16 concurrent kernels under one event.
    pub fn task(kernels: impl IntoIterator<Item = KernelSpec>) -> Self {
        Self { kernels: kernels.into_iter().collect(), ..Self::new(CommandKind::Task) }
    }

    transfers! {
        /// A transfer from host to device.
        write: Write,
        /// A transfer from device to host.
        read: Read,
        /// A copy within the device.
        copy: Copy,
        /// A fill within the device.
        fill: Fill,
        /// Mapping a buffer for the host.
        map: Map,
        /// Giving a mapped buffer back.
        unmap: Unmap,
    }

    /// A function that runs for this long on the driver's thread, and holds its queue meanwhile.
    pub fn host_function(time: Duration) -> Self {
        Self { amount: Amount::Time(time), ..Self::new(CommandKind::HostFunction) }
    }

    /// Ends after its wait list, or without one after all earlier commands of its queue.
    pub fn marker() -> Self {
        Self::new(CommandKind::Marker)
    }

    /// A marker that also holds back all later commands of its queue.
    pub fn barrier() -> Self {
        Self::new(CommandKind::Barrier)
    }

    /// What reports call it. If several have one name, [`Trace::command`](crate::Trace::command) finds the
    /// first.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// What reports group it under.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// Adds to its wait list.
    pub fn after(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.after.extend(events);
        self
    }

    /// In place of its queue's priority.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// The enqueue returns only when the command has ended.
    pub fn blocking(self) -> Self {
        Self { blocking: true, ..self }
    }

    /// A transfer to or from host memory that is not pinned.
    pub fn pageable(self) -> Self {
        Self { pageable: self.kind.crosses_link(), ..self }
    }

    /// It hangs, until the watchdog resets it.
    pub fn hanging(self) -> Self {
        Self { fault: Some(Injected::Hang), ..self }
    }

    /// It runs, and then fails with this negative code.
    pub fn failing(self, code: i32) -> Self {
        Self { fault: Some(Injected::Error(code)), ..self }
    }

    pub(super) fn describe(&self, device: &Spec) -> Result<(Amount, Attributes), CallError> {
        let kernels = self.kernels.iter().map(|spec| {
            let kernel = Kernel {
                time: spec.time,
                demand: spec.demand.map_err(CallError::invalid)?,
                load: spec.load,
            };
            check_fit(device, &kernel).map(|_| kernel).map_err(CallError::InvalidWorkGroup)
        });
        let (body, amount) = match (self.kind, &kernels.collect::<Result<Vec<_>, _>>()?[..]) {
            _ if matches!(self.fault, Some(Injected::Error(0..))) => {
                return Err(CallError::invalid("an error code is negative"));
            }
            (kind, _) if kind.is_marker() && self.fault.is_some() => {
                return Err(CallError::invalid("a marker or barrier cannot have a fault"));
            }
            (CommandKind::Kernel, [kernel]) => {
                (Body::Kernel(kernel.demand, kernel.load), Amount::Time(kernel.time))
            }
            (CommandKind::Task, []) => {
                return Err(CallError::invalid("a task has at least one kernel"));
            }
            (CommandKind::Task, kernels) if kernels.len() > TASK_KERNEL_LIMIT => {
                return Err(CallError::TooManyKernels);
            }
            (CommandKind::Task, kernels) => {
                let names = self
                    .kernels
                    .iter()
                    .enumerate()
                    .map(|(n, spec)| spec.name.clone().unwrap_or_else(|| format!("kernel{n}")));
                (Body::Task(kernels.into(), names.collect()), self.amount)
            }
            (CommandKind::HostFunction, _) => (Body::HostFunction, self.amount),
            (kind, _) => {
                let (pageable, scale) = (self.pageable, Factor::ONE);
                let transfer =
                    |direction| Body::Transfer { direction, exclusive: true, pageable, scale };
                (kind.direction().map_or(Body::Marker, transfer), self.amount)
            }
        };
        let Self { kind, priority, blocking, fault, graph, .. } = *self;
        Ok((amount, Attributes { priority, blocking, fault, graph, ..Attributes::new(kind, body) }))
    }

    pub(super) fn buffers(&self) -> Vec<BufferUse> {
        let kernels = (0..).zip(&self.kernels);
        let uses = kernels.flat_map(|(position, kernel)| {
            kernel
                .buffers
                .iter()
                .map(move |(buffer, access)| (buffer.clone(), *access, Some(position)))
        });
        uses.collect()
    }
}
