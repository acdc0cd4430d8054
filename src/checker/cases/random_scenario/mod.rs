//! Random scenarios and devices, over every kind of step and every policy.

mod exchanges;

use cmdsim_sim::{Duration, stream};

use rand::{Rng, RngExt};

use super::generator::Mix;
use crate::scenario::build::ScenarioBuilder;
use crate::scenario::syntax::{Key, Kind, Node, RonStruct};

/// How much of the format a generated scenario uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coverage {
    /// Everything, on a random device. Some scenarios deadlock, and some commands fail.
    #[default]
    Everything,
    /// What any OpenCL runtime must run to its end: one thread, no failures, the `ideal` device.
    Portable,
    /// The same as `Everything`, but each scenario has contexts, partitions and several GPUs at once, and most
    /// have preemption, a graph and a failure too.
    Combined,
}

/// A name that later steps can use.
#[derive(Clone, Debug)]
struct Known {
    name: String,
    kind: Kind,
    looped: bool,
}

struct CaseWriter<'m, R> {
    rng: R,
    mix: &'m Mix,
    queues: u32,
    /// Each has a queue, and queue `i` is on GPU `i % gpus`.
    gpus: u32,
    /// Whether the scenario has partitions, which are made for four units.
    is_partitioned: bool,
    names: u32,
    /// What the current thread or callback can name bare.
    known: Vec<Known>,
    /// What other threads have made.
    foreign: Vec<Known>,
    /// User events of the current block that nothing signals yet.
    unset: Vec<String>,
    /// Whether an enclosing block has a user event still unset, so that a wait might hang.
    is_gated: bool,
    loops: u32,
    in_callback: bool,
}

pub(super) fn generate(seed: u64, mix: &Mix) -> ScenarioBuilder {
    let mut writer = CaseWriter {
        rng: stream(seed, 0, 0),
        mix,
        queues: 0,
        gpus: 1,
        is_partitioned: false,
        names: 0,
        known: Vec::new(),
        foreign: Vec::new(),
        unset: Vec::new(),
        is_gated: false,
        loops: 0,
        in_callback: false,
    };
    let root = writer.scenario(seed);
    let mut settings = if writer.is_wild() { writer.device() } else { Vec::new() };
    settings.extend(writer.network());
    ScenarioBuilder {
        root,
        settings: settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
    }
}

impl<R: Rng> CaseWriter<'_, R> {
    fn is_wild(&self) -> bool {
        self.mix.coverage != Coverage::Portable
    }

    fn combines(&self) -> bool {
        self.mix.coverage == Coverage::Combined
    }

    /// A chance, which is higher where features are to meet.
    fn odds(&self, usual: u32, combined: u32) -> u32 {
        if self.combines() { combined } else { usual }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.below(100) < percent
    }

    /// A chance of something that only the simulator can run.
    fn wild(&mut self, percent: u32) -> bool {
        self.is_wild() && self.chance(percent)
    }

    fn shares(&mut self, percent: u32) -> bool {
        self.mix.sharing && self.wild(percent)
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.rng.random_range(0..bound)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize].clone()
    }

    /// From few values, so that ties are common.
    fn time(&mut self) -> Node {
        match self.below(12) {
            0 if self.is_wild() && self.mix.draws => self
                .pick(&[
                    "uniform(1us, 9us)",
                    "normal(4us, 3us)",
                    "exponential(3us)",
                    "choice(1us, 5us)",
                    "lognormal(3us, 2us)",
                    "loguniform(1us, 9us)",
                    "{once}",
                    "{parts[1] * unit}",
                ])
                .into(),
            1 if self.loops > 0 => "{(i + 1) * unit}".into(),
            _ => Duration::from_us(self.pick(&[0, 1, 1, 2, 2, 3, 5, 10])).into(),
        }
    }

    fn scenario(&mut self, seed: u64) -> RonStruct {
        let (least, most) = self.mix.queues.clone().into_inner();
        self.queues = least + self.below(most - least + 1) + u32::from(self.combines());
        // By the seed, so that the draws of all other cases stay as they are.
        if self.mix.several_gpus
            && self.is_wild()
            && (seed % 4 == 3 || self.combines())
            && self.queues > 1
        {
            self.gpus = 2 + self.below(self.queues - 1);
        }
        let legacy = self.wild(20).then(|| self.below(self.queues));
        let (contexts, partitions) = (self.contexts(), self.partitions());
        let is_mig = partitions.iter().any(|own| own.get(Key::Memory).is_some());
        let queues = (0..self.queues).map(|id| {
            let (is_legacy, queue) =
                (legacy == Some(id), RonStruct::new(Kind::Queue).with(Key::Name, format!("q{id}")));
            queue
                .with(Key::Order, (!is_legacy && self.chance(30)).then(|| Node::bare("OutOfOrder")))
                .with(Key::Priority, self.wild(30).then(|| self.pick(&[-1, 1, 2])))
                .with(Key::Legacy, is_legacy.then_some(true))
                .with(Key::Gpu, (self.gpus > 1).then_some(id % self.gpus))
                .with(
                    Key::Context,
                    (!contexts.is_empty() && self.chance(90))
                        .then(|| format!("x{}", self.below(contexts.len() as u32))),
                )
                .with(
                    Key::Partition,
                    (is_mig || self.is_partitioned && self.chance(80))
                        .then(|| format!("p{}", self.below(partitions.len() as u32))),
                )
                .with(
                    Key::Preemption,
                    self.shares(self.odds(10, 50))
                        .then(|| Node::bare(self.pick(&["Group", "Instant", "Restart"]))),
                )
                .with(
                    Key::NonBlocking,
                    (legacy.is_some() && !is_legacy && self.chance(30)).then_some(true),
                )
        });
        let mut scenario = RonStruct::new(Kind::Scenario)
            .with(Key::Queues, queues.collect::<Vec<_>>())
            .with(Key::Seed, Node::bare(seed))
            .with(Key::Params, Node::Params([("unit".to_owned(), "1us".into())].into()));
        self.declare_gpus(&mut scenario);
        scenario.set(Key::Contexts, Some(contexts).filter(|all| !all.is_empty()));
        scenario.set(Key::Partitions, Some(partitions).filter(|all| !all.is_empty()));
        let draws = [("once", "uniform(1us, 5us)"), ("parts", "uunifast(2, 8)")]
            .map(|(name, law)| (name.to_owned(), law.into()));
        scenario.set(
            Key::Draws,
            (self.is_wild() && self.mix.draws).then(|| Node::Params(draws.into())),
        );
        scenario.set(Key::Host, self.thread(self.mix.steps));
        let threads = (0..if self.wild(35) { 1 + self.below(2) } else { 0 }).map(|id| {
            RonStruct::new(Kind::Thread)
                .with(Key::Name, format!("t{id}"))
                .with(Key::Gpu, (self.gpus > 1 && self.chance(50)).then(|| self.below(self.gpus)))
                .with(Key::Steps, self.thread(8))
        });
        let mut threads: Vec<_> = threads.collect();
        threads.extend((0..self.mix.timed_loops.unwrap_or(0)).map(|id| self.periodic_thread(id)));
        if self.wild(10) {
            let counted = RonStruct::new(Kind::Thread)
                .with(Key::Name, "copy")
                .with(Key::Count, 2)
                .with(Key::Index, "r");
            threads.push(counted.with(Key::Steps, self.block(4)));
        }
        scenario.set(Key::Threads, (!threads.is_empty()).then_some(threads));
        let mut victims = self.foreign.clone();
        victims.retain(|known| known.kind.can_fail());
        if !victims.is_empty() && self.mix.failures && self.wild(self.odds(30, 60)) {
            let (victim, hangs) = (self.pick(&victims), self.chance(50));
            let fault = RonStruct::new(Kind::Fault)
                .with(
                    Key::Command,
                    format!("{}{}", victim.name, if victim.looped { "#0" } else { "" }),
                )
                .with(Key::Hang, hangs.then_some(true))
                .with(Key::Error, (!hangs).then_some(-5));
            scenario.set(Key::Faults, vec![fault]);
        }
        scenario
    }

    fn contexts(&mut self) -> Vec<RonStruct> {
        let count = if self.shares(self.odds(30, 100)) { 1 + self.below(3) } else { 0 };
        let context = |id| {
            RonStruct::new(Kind::Context)
                .with(Key::Name, format!("x{id}"))
                .with(Key::Priority, self.chance(20).then(|| self.pick(&[-1, 1])))
                .with(Key::Timeslice, self.chance(20).then(|| self.pick(&["1us", "4us"])))
        };
        (0..count).map(context).collect()
    }

    /// Disjoint, overlapping or MIG.
    fn partitions(&mut self) -> Vec<RonStruct> {
        const LAYOUTS: [&[&str]; 5] = [
            &["2", "2"],
            &["1", "3"],
            &["1", "1", "2"],
            &["0..2", "1..3"],
            &["0..1", "1..2", "2..3"],
        ];
        self.is_partitioned = self.shares(self.odds(25, 100));
        let layout = if self.is_partitioned { self.pick(&LAYOUTS) } else { &[] };
        let is_mig = layout.first().is_some_and(|units| !units.contains("..")) && self.chance(40);
        let partition = |(id, &units): (usize, &&str)| {
            RonStruct::new(Kind::Partition)
                .with(Key::Name, format!("p{id}"))
                .with(Key::Units, units)
                .with(Key::Memory, is_mig.then(|| Node::bare(self.pick(&[0.125, 0.3]))))
        };
        layout.iter().enumerate().map(partition).collect()
    }

    fn thread(&mut self, most: u32) -> Vec<RonStruct> {
        let steps = self.block(most);
        self.foreign.append(&mut self.known);
        steps
    }

    fn block(&mut self, most: u32) -> Vec<RonStruct> {
        let outer = std::mem::take(&mut self.unset);
        let was_gated = self.is_gated;
        self.is_gated |= !outer.is_empty();
        let mut steps = Vec::new();
        for _ in 0..=self.below(most.min(self.mix.steps)) {
            self.step(&mut steps);
        }
        self.signal_all(&mut steps);
        (self.unset, self.is_gated) = (outer, was_gated);
        steps
    }

    fn signal_all(&mut self, steps: &mut Vec<RonStruct>) {
        while !self.unset.is_empty() {
            let signal = self.signal();
            steps.extend((!self.wild(2)).then_some(signal));
        }
    }

    fn signal(&mut self) -> RonStruct {
        let position = self.below(self.unset.len() as u32) as usize;
        RonStruct::new(Kind::Signal)
            .with(Key::Event, self.unset.remove(position))
            .with(Key::Error, (self.mix.failures && self.wild(15)).then_some(-42))
    }

    fn declare(&mut self, kind: Kind) -> RonStruct {
        self.names += 1;
        let name = format!("{}{}", if kind == Kind::UserEvent { 'u' } else { 'c' }, self.names);
        self.known.push(Known { name: name.clone(), kind, looped: self.loops > 0 });
        RonStruct::new(kind).with(Key::Name, name)
    }

    fn reference(&mut self) -> Option<String> {
        if !self.foreign.is_empty() && self.chance(30) {
            let known = self.pick(&self.foreign.clone());
            return Some(if known.looped { known.name + "#0" } else { known.name });
        }
        let recent = self.known[self.known.len().saturating_sub(6)..].to_vec();
        let known = (!recent.is_empty()).then(|| self.pick(&recent))?;
        // A loop's callbacks may fire in any order, so one cannot count on an earlier pass.
        Some(if known.looped && self.loops > 0 && !self.in_callback && self.wild(20) {
            known.name + "#{min(i, 1) - 1}"
        } else {
            known.name
        })
    }

    fn queue(&mut self) -> String {
        match self.below(self.queues) {
            _ if self.loops > 0 && self.chance(20) => format!("q{{i % {}}}", self.queues),
            id => format!("q{id}"),
        }
    }

    fn step(&mut self, steps: &mut Vec<RonStruct>) {
        if self.gpus > 1 && self.chance(25) {
            return self.exchange(steps);
        }
        let step = match self.below(100) {
            roll if roll < self.odds(5, 12) && self.is_wild() => self.graph_launch(),
            0..50 => self.command(),
            50..58 => RonStruct::new(Kind::Work).with(Key::Time, self.time()),
            58..64 => {
                let event = self.declare(Kind::UserEvent);
                self.unset.extend(self.known.last().map(|known| known.name.clone()));
                event
            }
            64..69 if !self.unset.is_empty() => self.signal(),
            69..73 => {
                RonStruct::new(Kind::Flush).with(Key::Queue, self.chance(70).then(|| self.queue()))
            }
            73..84 if !self.in_callback && (!self.is_gated || self.wild(10)) => {
                if !self.wild(10) {
                    self.signal_all(steps);
                }
                let mut wait = self.wait();
                for key in [Key::CallTime, Key::Latency] {
                    wait.set(key, (wait.kind.takes(key) && self.wild(8)).then(|| self.time()));
                }
                wait
            }
            84..90 if self.mix.callbacks => match self.reference() {
                Some(event) if !self.in_callback || self.wild(20) => self.callback(event),
                _ => self.command(),
            },
            90..95 if self.loops < 2 => self.repeat(),
            95..97 => {
                let mut commands: Vec<_> = (0..=self.below(4)).map(|_| self.command()).collect();
                commands.reverse();
                RonStruct::new(Kind::Graph).with(Key::Commands, commands)
            }
            97.. if !self.in_callback && self.is_wild() => {
                let category =
                    self.pick(&["None", "IO", "Kernel", "Copy", "Driver", "CopyAsync", "Compute"]);
                RonStruct::new(Kind::Timer).with(Key::Category, Node::bare(category))
            }
            _ => self.command(),
        };
        steps.push(step);
    }

    fn wait(&mut self) -> RonStruct {
        match (self.below(10), self.reference()) {
            (0..5, Some(event)) => RonStruct::new(Kind::Wait)
                .with(Key::Events, Vec::from_iter(std::iter::once(event).chain(self.reference())))
                .with(Key::Timeout, self.wild(30).then(|| self.time())),
            (5, Some(event)) => {
                RonStruct::new(Kind::Poll).with(Key::Event, event).with(Key::Every, "2us")
            }
            _ => {
                RonStruct::new(Kind::Finish).with(Key::Queue, self.chance(60).then(|| self.queue()))
            }
        }
    }

    fn callback(&mut self, event: String) -> RonStruct {
        let (outside, was_inside) =
            (self.known.len(), std::mem::replace(&mut self.in_callback, true));
        let mut steps = if self.is_wild() { self.block(3) } else { Vec::new() };
        if !self.unset.is_empty() && self.wild(25) {
            steps.push(self.signal());
        }
        self.known.truncate(outside);
        self.in_callback = was_inside;
        // PoCL never calls back for a status that a user event skips.
        let stages = ["Finished", "Finished", "Flushed", "Started"];
        let is_skipped = !self.is_wild() && event.starts_with('u');
        let on = Node::bare(self.pick(&stages[..if is_skipped { 1 } else { 4 }]));
        RonStruct::new(Kind::Callback)
            .with(Key::Event, event)
            .with(Key::On, on)
            .with(Key::Steps, steps)
    }

    fn repeat(&mut self) -> RonStruct {
        let timed = self.mix.timed_loops.is_none() && self.wild(40);
        let repeat = RonStruct::new(Kind::Repeat)
            .with(Key::Times, 1 + self.below(3))
            .with(
                Key::Every,
                (timed && self.chance(80)).then(|| self.pick(&["2us", "7us", "20us"])),
            )
            .with(Key::Offset, (timed && self.chance(30)).then_some("3us"))
            .with(
                Key::Jitter,
                (timed && self.mix.draws && self.chance(20))
                    .then(|| self.pick(&["2us", "choice(0us, 9us)"])),
            )
            .with(
                Key::Deadline,
                (timed && self.chance(80)).then(|| self.pick(&["1us", "5us", "15us"])),
            );
        self.loops += 1;
        let steps = self.block(5);
        self.loops -= 1;
        repeat.with(Key::Steps, steps)
    }

    fn periodic_thread(&mut self, id: u32) -> RonStruct {
        self.loops += 1;
        let kernel = self.declare(Kind::Kernel).with(Key::Queue, self.queue());
        let mut steps = vec![self.kernel(kernel)];
        steps.extend(self.chance(50).then(|| self.block(3)).into_iter().flatten());
        self.loops -= 1;
        self.foreign.append(&mut self.known);
        let repeat = RonStruct::new(Kind::Repeat)
            .with(Key::Name, format!("loop{id}"))
            .with(Key::Times, 1 + self.below(4))
            .with(Key::Every, self.pick(&["4us", "7us", "12us", "20us"]))
            .with(Key::Offset, self.chance(40).then(|| self.time()))
            .with(Key::Deadline, self.pick(&["4us", "8us", "20us"]))
            .with(Key::Steps, steps);
        RonStruct::new(Kind::Thread)
            .with(Key::Name, format!("periodic{id}"))
            .with(Key::Steps, vec![repeat])
    }

    fn graph_launch(&mut self) -> RonStruct {
        let (after, mut names) =
            (Vec::from_iter(self.reference().filter(|_| self.chance(40))), Vec::new());
        let mut commands = Vec::new();
        for _ in 0..=self.below(7) {
            let listed = if names.is_empty() { 0 } else { self.pick(&[0, 1, 1, 1, 2, 3]) };
            let parents =
                (0..listed).map(|_| self.pick(&names[names.len().saturating_sub(3)..])).collect();
            commands.push(self.any_command(Some(parents)));
            names.extend(self.known.last().map(|known| known.name.clone()));
        }
        if self.chance(30) {
            commands.reverse();
        }
        let launch = if self.chance(70) {
            self.declare(Kind::GraphLaunch)
        } else {
            RonStruct::new(Kind::GraphLaunch)
        };
        launch.with(Key::Queue, self.queue()).with(Key::After, after).with(Key::Commands, commands)
    }

    fn command(&mut self) -> RonStruct {
        self.any_command(None)
    }

    /// In a graph, it has these parents and no queue.
    fn any_command(&mut self, parents: Option<Vec<String>>) -> RonStruct {
        use Kind::{
            Barrier, Copy, Fill, HostFunction, Kernel, Map, Marker, Read, Task, Unmap, Write,
        };
        let kinds = [
            Kernel,
            Kernel,
            Kernel,
            Kernel,
            Kernel,
            Write,
            Read,
            Copy,
            Fill,
            Marker,
            Marker,
            Barrier,
            Task,
            Map,
            Unmap,
            HostFunction,
        ];
        let kind = self.pick(&kinds[..if self.is_wild() { kinds.len() } else { 12 }]);
        // PoCL lets a barrier with a wait list overtake an earlier barrier.
        let listed =
            if kind == Barrier && !self.is_wild() { 0 } else { self.pick(&[0, 0, 1, 1, 2]) };
        let has_own_call = parents.is_none();
        let after =
            parents.unwrap_or_else(|| (0..listed).filter_map(|_| self.reference()).collect());
        let until = (kind == Kernel && has_own_call && self.shares(6))
            .then(|| self.unset.last().cloned().or_else(|| self.reference()))
            .flatten();
        // In a Graph, it may come to stand before the command that it names.
        let until = until.map(|name| {
            if name.starts_with('c') && !name.contains('#') { name + "#0" } else { name }
        });
        let command = self.declare(kind).with(Key::Queue, has_own_call.then(|| self.queue()));
        let mut command = command.with(Key::After, after).with(Key::Until, until);
        command.set(Key::Priority, self.wild(15).then(|| self.pick(&[-2, 0, 3])));
        if self.wild(6) {
            let key = self.pick(&[Key::CallTime, Key::Latency, Key::Gap, Key::NotBefore]);
            command.set(key, self.time());
        } else if self.wild(3) {
            command.set(Key::Gap, self.pick(&["-500ns", "-2us"]));
        }
        if self.mix.buffers && !matches!(kind, Marker | Barrier) && self.chance(40) {
            command.set(self.pick(&[Key::Reads, Key::Writes]), self.pick(&["x", "y", "z"]));
        }
        if kind != Kernel && kind.takes(Key::Share) && self.wild(10) {
            command.set(Key::Share, 0);
        }
        match kind {
            Kernel => self.kernel(command),
            Task => {
                let kernels: Vec<_> = (0..=self.below(3))
                    .map(|_| self.kernel(RonStruct::new(Kind::TaskKernel)))
                    .collect();
                command.with(Key::Kernels, kernels)
            }
            Marker | Barrier => command,
            _ if kind == HostFunction || self.wild(40) => command.with(Key::Time, self.time()),
            _ => {
                let blocks =
                    has_own_call && !self.in_callback && self.unset.is_empty() && self.wild(30);
                command.with(Key::Size, self.pick(&["10kB", "20kB", "50kB"])).with(
                    self.pick(&[Key::Blocking, Key::Pageable, Key::Pageable]),
                    blocks.then_some(true),
                )
            }
        }
    }

    fn kernel(&mut self, kernel: RonStruct) -> RonStruct {
        let load = (self.mix.contention && self.wild(40)).then(|| {
            let [compute, memory] =
                [(); 2].map(|()| Node::bare(self.pick(&[0.0, 0.1, 0.3, 0.6, 0.85, 1.0])));
            vec![RonStruct::new(Kind::Load).with(Key::Compute, compute).with(Key::Memory, memory)]
        });
        let kernel = kernel.with(Key::Load, load);
        if !self.wild(50) {
            return kernel
                .with(Key::Time, self.time())
                .with(Key::Share, Node::bare(self.pick(&[0.0, 0.25, 0.3, 0.5, 1.0])));
        }
        kernel
            .with(Key::Groups, self.pick(&[1, 2, 3, 5, 9, 40]))
            .with(Key::GroupSize, self.pick(&[1, 33, 256, 768, 1024]))
            .with(
                if self.mix.contention {
                    self.pick(&[Key::GroupTime, Key::Time])
                } else {
                    Key::GroupTime
                },
                self.time(),
            )
            .with(Key::LocalMemory, self.chance(30).then(|| self.pick(&["8KiB", "100KiB"])))
            .with(Key::Registers, self.chance(20).then(|| self.pick(&[16, 64])))
    }

    fn device(&mut self) -> Vec<(&'static str, String)> {
        const YES: &[&str] = &["true"];
        const DELAYS: &[&str] = &["500ns", "1us", "2us"];
        const CHOICES: &[(&str, u32, &[&str])] = &[
            ("flush", 55, &["OnDemand", "OnDemand", "Window(1)", "Window(2)", "Window(4)"]),
            ("policy", 60, &["fifo", "edf", "critical-path", "shortest", "random"]),
            ("preemption", 35, &["instant", "restart"]),
            ("preemption_cost", 40, DELAYS),
            ("timeslice", 85, &["1us", "3us", "7us", "none"]),
            ("context_switch", 50, DELAYS),
            ("context_state", 40, DELAYS),
            ("context_lookahead", 40, YES),
            ("placement", 40, &["round-robin", "first-fit"]),
            ("channels", 40, &["1", "2", "3"]),
            ("serial_channels", 30, YES),
            ("backlog", 15, &["1", "3"]),
            ("watchdog", 70, &["20us"]),
            ("units.count", 90, &["1", "2", "3"]),
            ("units.reserve", 20, &["1KiB"]),
            ("units.staggered", 25, YES),
            ("units.crowd", 20, &["2"]),
            ("units.crowd_delay", 70, DELAYS),
            ("units.splits", 40, &["8KiB, 64KiB, 228KiB"]),
            ("contention.compute", 50, &["0.3", "0.9"]),
            ("contention.memory", 50, &["0.2", "0.7"]),
            ("link.staging", 60, &["10kB", "20kB", "1MiB"]),
            ("link.staged_write", 70, &["5GB/s", "20GB/s"]),
            ("link.staged_read", 70, &["4GB/s", "20GB/s"]),
            ("link.engines", 30, &["1"]),
            ("link.duplex", 30, &["0.5", "0.9"]),
            ("link.arbitration", 35, &["sticky", "fifo"]),
            ("counter.frequency", 40, &["12MHz", "19.2MHz"]),
            ("counter.bits", 30, &["8", "32"]),
            ("counter.start", 30, &["250", "4294967000"]),
            ("driver.out_of_order", 10, &["in-order"]),
            ("driver.parks_commands", 12, YES),
            ("driver.parked_poll", 40, &["8us"]),
            ("driver.waits_on_host", 6, YES),
            ("driver.blocking_transfers", 6, YES),
            ("driver.lazy_status", 10, YES),
            ("driver.inherits_error", 20, YES),
            ("driver.refuses_failed_waits", 15, YES),
            ("driver.loses_context", 10, YES),
        ];
        let delays = cmdsim_models::spec::FIELDS.iter().map(|field| field.key).filter(|key| {
            key.starts_with("calls.")
                || key.starts_with("latency.")
                || key.ends_with(".turnaround")
                || key.ends_with(".setup") && *key != "network.setup"
        });
        let percent = self.pick(&[0, 0, 20, 70]);
        let choices = CHOICES.iter().copied().chain(delays.map(|key| (key, percent, DELAYS)));
        let drawn =
            choices.map(|(key, percent, values)| (self.chance(percent), key, self.pick(values)));
        let mut settings: Vec<_> =
            drawn.filter(|draw| draw.0).map(|(_, key, value)| (key, value.to_owned())).collect();
        settings.retain(|(key, _)| {
            self.mix.random_device && (self.mix.sharing || *key != "preemption")
        });
        if self.is_partitioned {
            settings.retain(|(key, _)| *key != "units.count");
            settings.push(("units.count", "4".to_owned()));
        }
        settings
    }
}
