//! Scenarios written in Rust. Each method sets the field of its name, so a builder prints as the file would be.

use std::fmt;
use std::ops::RangeInclusive;

use cmdsim_sim::Duration;

use super::Scenario;
use super::syntax::{Key, Kind, Node, RonStruct};
use crate::input::{Error, printable, shell_quoted};

/// A scenario in the making. `Display` gives its file.
///
/// ```
/// use cmdsim::Duration;
/// use cmdsim::build::{HostStep, QueueSpec, ScenarioBuilder, ThreadSpec};
///
/// let ms = Duration::from_ms;
/// let frame = HostStep::repeat(3, [HostStep::kernel(ms(2)).queue("video")]).every(ms(10));
/// let scenario = ScenarioBuilder::new()
///     .queue(QueueSpec::new("video").priority(1))
///     .thread(ThreadSpec::new("camera", [frame]))
///     .build()?;
/// assert_eq!(scenario.run()?.makespan(), ms(22));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ScenarioBuilder {
    pub(crate) root: RonStruct,
    /// Changes to the device.
    pub(crate) settings: Vec<(String, String)>,
}

/// A time: a [`Duration`], a range of them that is drawn from evenly, or text as in a file, such as `"{i * 1ms}"`.
#[derive(Clone, Debug)]
pub struct Timing(String);

impl From<Duration> for Timing {
    fn from(time: Duration) -> Self {
        Self(time.exact())
    }
}

impl From<RangeInclusive<Duration>> for Timing {
    fn from(range: RangeInclusive<Duration>) -> Self {
        Self(format!("uniform({}, {})", range.start().exact(), range.end().exact()))
    }
}

impl From<&str> for Timing {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

fn time(time: impl Into<Timing>) -> Node {
    time.into().0.into()
}

fn bytes(bytes: u64) -> Node {
    format!("{bytes}B").into()
}

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Node {
    names.into_iter().map(Into::into).collect::<Vec<String>>().into()
}

fn records(steps: impl IntoIterator<Item = HostStep>) -> Node {
    steps.into_iter().map(|step| step.0).collect::<Vec<_>>().into()
}

impl RonStruct {
    fn replacing(mut self, key: Key, node: impl Into<Node>) -> Self {
        self.fields.retain(|field| field.key != key);
        self.with(key, node)
    }

    fn appending(self, key: Key, more: impl IntoIterator<Item = Self>) -> Self {
        let all: Vec<_> = self.records(key).iter().cloned().chain(more).collect();
        self.replacing(key, all)
    }
}

/// A kind of record, with a method for each of its optional fields.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($method:ident($($value:ident: $type:ty)?) => $key:ident: $node:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $name(RonStruct);

        impl $name {$(
            #[doc = concat!("Sets its `", stringify!($method), "`.")]
            pub fn $method(self $(, $value: $type)?) -> Self {
                Self(self.0.replacing(Key::$key, $node))
            }
        )*}
    };
}

record! {
    /// One step of a thread. A field that its kind does not have is reported when the scenario is built.
    HostStep {
        name(name: impl Into<String>) => Name: name.into(),
        label(label: impl Into<String>) => Label: label.into(),
        queue(queue: impl Into<String>) => Queue: queue.into(),
        priority(priority: i32) => Priority: priority,
        share(share: f64) => Share: Node::bare(share),
        groups(groups: u32) => Groups: groups,
        group_size(threads: u32) => GroupSize: threads,
        local_memory(size: u64) => LocalMemory: bytes(size),
        registers(registers: u32) => Registers: registers,
        until(event: impl Into<String>) => Until: event.into(),
        communicator(communicator: impl Into<String>) => Communicator: communicator.into(),
        to(gpu: u32) => To: gpu,
        blocking() => Blocking: true,
        pageable() => Pageable: true,
        timeout(timeout: impl Into<Timing>) => Timeout: time(timeout),
        error(code: i32) => Error: code,
        every(period: impl Into<Timing>) => Every: time(period),
        offset(offset: impl Into<Timing>) => Offset: time(offset),
        jitter(jitter: impl Into<Timing>) => Jitter: time(jitter),
        deadline(deadline: impl Into<Timing>) => Deadline: time(deadline),
        index(index: impl Into<String>) => Index: index.into(),
    }
}

record! {
    /// An entry of `queues`.
    QueueSpec {
        out_of_order() => Order: Node::bare("OutOfOrder"),
        priority(priority: i32) => Priority: priority,
        legacy() => Legacy: true,
        non_blocking() => NonBlocking: true,
        context(context: impl Into<String>) => Context: context.into(),
        partition(partition: impl Into<String>) => Partition: partition.into(),
        gpu(gpu: u32) => Gpu: gpu,
        count(count: u32) => Count: count,
    }
}

record! {
    /// An entry of `threads`.
    ThreadSpec {
        count(count: u32) => Count: count,
        index(index: impl Into<String>) => Index: index.into(),
        gpu(gpu: u32) => Gpu: gpu,
    }
}

record! {
    /// An entry of `contexts`.
    ContextSpec {
        priority(priority: i32) => Priority: priority,
        timeslice(slice: Duration) => Timeslice: slice,
    }
}

record! {
    /// An entry of `partitions`.
    PartitionSpec {
        memory(share: f64) => Memory: Node::bare(share),
    }
}

impl QueueSpec {
    /// In order, and of normal priority.
    pub fn new(name: impl Into<String>) -> Self {
        Self(RonStruct::new(Kind::Queue).with(Key::Name, name.into()))
    }
}

impl ThreadSpec {
    /// One that runs beside the main thread.
    pub fn new(name: impl Into<String>, steps: impl IntoIterator<Item = HostStep>) -> Self {
        Self(
            RonStruct::new(Kind::Thread)
                .with(Key::Name, name.into())
                .with(Key::Steps, records(steps)),
        )
    }
}

impl ContextSpec {
    /// With the device's time slice.
    pub fn new(name: impl Into<String>) -> Self {
        Self(RonStruct::new(Kind::Context).with(Key::Name, name.into()))
    }
}

impl PartitionSpec {
    /// Of these compute units.
    pub fn new(name: impl Into<String>, units: RangeInclusive<u32>) -> Self {
        Self(
            RonStruct::new(Kind::Partition)
                .with(Key::Name, name.into())
                .with(Key::Units, format!("{}..{}", units.start(), units.end())),
        )
    }
}

/// A constructor for each kind of step, from the fields that it needs.
macro_rules! steps {
    ($($method:ident($($value:ident: $type:ty),*) => $kind:ident($($key:ident: $node:expr),*),)*) => {
        impl HostStep {$(
            #[doc = concat!("A `", stringify!($kind), "`", $(", with its `", stringify!($value), "`",)* ".")]
            pub fn $method($($value: $type),*) -> Self {
                Self(RonStruct::new(Kind::$kind)$(.with(Key::$key, $node))*)
            }
        )*}
    };
}

steps! {
    kernel(duration: impl Into<Timing>) => Kernel(Time: time(duration)),
    kernel_of_groups(groups: u32, group_size: u32, group_time: impl Into<Timing>) => Kernel(Groups: groups, GroupSize: group_size, GroupTime: time(group_time)),
    write(size: u64) => Write(Size: bytes(size)),
    read(size: u64) => Read(Size: bytes(size)),
    copy(size: u64) => Copy(Size: bytes(size)),
    fill(size: u64) => Fill(Size: bytes(size)),
    host_function(duration: impl Into<Timing>) => HostFunction(Time: time(duration)),
    all_reduce(size: u64) => AllReduce(Size: bytes(size)),
    all_gather(size: u64) => AllGather(Size: bytes(size)),
    reduce_scatter(size: u64) => ReduceScatter(Size: bytes(size)),
    all_to_all(size: u64) => AllToAll(Size: bytes(size)),
    broadcast(size: u64) => Broadcast(Size: bytes(size)),
    send(to: u32, size: u64) => Send(To: to, Size: bytes(size)),
    receive(from: u32, size: u64) => Receive(From: from, Size: bytes(size)),
    marker() => Marker(),
    barrier() => Barrier(),
    graph_launch(commands: impl IntoIterator<Item = Self>) => GraphLaunch(Commands: records(commands)),
    work(duration: impl Into<Timing>) => Work(Time: time(duration)),
    user_event(name: impl Into<String>) => UserEvent(Name: name.into()),
    signal(event: impl Into<String>) => Signal(Event: event.into()),
    flush() => Flush(),
    finish() => Finish(),
    wait(events: impl IntoIterator<Item = impl Into<String>>) => Wait(Events: names(events)),
    poll(event: impl Into<String>, every: impl Into<Timing>) => Poll(Event: event.into(), Every: time(every)),
    callback(event: impl Into<String>, steps: impl IntoIterator<Item = Self>) => Callback(Event: event.into(), Steps: records(steps)),
    repeat(times: u32, steps: impl IntoIterator<Item = Self>) => Repeat(Times: times, Steps: records(steps)),
    background(steps: impl IntoIterator<Item = Self>) => Repeat(Background: true, Steps: records(steps)),
}

impl HostStep {
    /// Adds to its wait list.
    pub fn after(self, events: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.listing(Key::After, events)
    }

    /// Adds to the buffers that it reads.
    pub fn reads(self, buffers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.listing(Key::Reads, buffers)
    }

    /// Adds to the buffers that it writes.
    pub fn writes(self, buffers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.listing(Key::Writes, buffers)
    }

    fn listing(self, key: Key, more: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let known = match self.0.get(key).map(|field| &field.node) {
            Some(Node::List(items)) => &items[..],
            _ => &[],
        };
        let more = more.into_iter().map(|name| Node::from(name.into()));
        let all = Node::List(known.iter().cloned().chain(more).collect());
        Self(self.0.replacing(key, all))
    }

    /// Gives a transfer a time in place of its size.
    pub fn time(mut self, duration: impl Into<Timing>) -> Self {
        self.0.fields.retain(|field| field.key != Key::Size);
        Self(self.0.replacing(Key::Time, time(duration)))
    }

    /// Sets a kernel's `load`: the shares of the peak compute and memory bandwidth that it uses when alone.
    pub fn load(self, compute: f64, memory: f64) -> Self {
        let load = RonStruct::new(Kind::Load)
            .with(Key::Compute, Node::bare(compute))
            .with(Key::Memory, Node::bare(memory));
        Self(self.0.replacing(Key::Load, vec![load]))
    }
}

impl Default for ScenarioBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl ScenarioBuilder {
    /// One with no steps, on the `ideal` device.
    pub fn new() -> Self {
        Self { root: RonStruct::new(Kind::Scenario), settings: Vec::new() }
    }

    fn changed(self, change: impl FnOnce(RonStruct) -> RonStruct) -> Self {
        Self { root: change(self.root), ..self }
    }

    /// Sets its `name`.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.changed(|root| root.replacing(Key::Name, name.into()))
    }

    /// Sets its `device`: a preset or a file.
    pub fn device(self, device: impl Into<String>) -> Self {
        self.changed(|root| root.replacing(Key::Device, device.into()))
    }

    /// Changes one field of that device, as `--set` does.
    pub fn device_field(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.push((key.to_owned(), value.to_string()));
        self
    }

    /// Sets its `seed`.
    pub fn seed(self, seed: u64) -> Self {
        self.changed(|root| root.replacing(Key::Seed, Node::bare(seed)))
    }

    /// Adds a queue.
    pub fn queue(self, queue: QueueSpec) -> Self {
        self.changed(|root| root.appending(Key::Queues, [queue.0]))
    }

    /// Sets how many GPUs there are.
    pub fn gpus(self, count: u32) -> Self {
        self.changed(|root| root.replacing(Key::Gpus, count))
    }

    /// Adds a communicator of these GPUs.
    pub fn communicator(
        self,
        name: impl Into<String>,
        gpus: impl IntoIterator<Item = u32>,
    ) -> Self {
        let gpus = Node::List(gpus.into_iter().map(Node::bare).collect());
        let communicator =
            RonStruct::new(Kind::Communicator).with(Key::Name, name.into()).with(Key::Gpus, gpus);
        self.changed(|root| root.appending(Key::Communicators, [communicator]))
    }

    /// Adds a context.
    pub fn context(self, context: ContextSpec) -> Self {
        self.changed(|root| root.appending(Key::Contexts, [context.0]))
    }

    /// Adds a partition.
    pub fn partition(self, partition: PartitionSpec) -> Self {
        self.changed(|root| root.appending(Key::Partitions, [partition.0]))
    }

    /// Adds steps to the main thread.
    pub fn host(self, steps: impl IntoIterator<Item = HostStep>) -> Self {
        self.changed(|root| root.appending(Key::Host, steps.into_iter().map(|step| step.0)))
    }

    /// Adds a thread.
    pub fn thread(self, thread: ThreadSpec) -> Self {
        self.changed(|root| root.appending(Key::Threads, [thread.0]))
    }

    /// Checks it as a file is checked. The error shows each fault in the scenario's text.
    pub fn build(&self) -> Result<Scenario, Error> {
        let scenario: Scenario = self.root.to_string().parse()?;
        self.settings
            .iter()
            .try_fold(scenario, |scenario, (key, value)| scenario.with_device_field(key, value))
    }
}

/// A comment gives the command that runs it, since a scenario's file holds no changes to its device.
impl fmt::Display for ScenarioBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |(key, value): &(String, String)| {
            format!(" --set {}", shell_quoted(&printable(&format!("{key}={value}"))))
        };
        write!(
            f,
            "// cmdsim run FILE{}\n{}",
            self.settings.iter().map(flag).collect::<String>(),
            self.root
        )
    }
}
