//! The one table of device fields, behind device files, `--set` and the printed form.

use std::fmt::{self, Write};
use std::str::FromStr;

use cmdsim_sim::Duration;
use cmdsim_sim::units::{BANDWIDTH, FREQUENCY, SIZE, TIME, UnitSystem};
use strum::VariantArray;

use super::{Flush, Spec, Splits};
use crate::{Share, nearest, unknown};

/// One settable field of a device.
pub struct DeviceField {
    /// Its dotted name, such as `counter.bits`.
    pub key: &'static str,
    /// What it means.
    pub meaning: &'static str,
    set: fn(&mut Spec, &str) -> Result<(), String>,
    show: fn(&Spec) -> String,
}

/// How one type of value is read from bare text and written as RON.
trait Codec<T> {
    fn read(&self, text: &str) -> Result<T, String>;
    fn write(&self, value: &T) -> String;
}

/// A whole number within bounds.
struct Whole(u64, u64);
/// A quantity within bounds.
struct WithUnit(&'static UnitSystem, u64, u64);
/// A value, or `None`.
struct Optional<C>(C);
/// One of an enum's names, in any case, with or without hyphens.
struct Named;
/// A time that cannot be zero.
struct AboveZero;
/// A type with one obvious form.
struct Plain;

const RATE: WithUnit = WithUnit(&BANDWIDTH, 1, u64::MAX);
const MEMORY: WithUnit = WithUnit(&SIZE, 0, 1 << 30);

macro_rules! fields {
    ($($first:ident $(. $second:ident)? : $codec:expr, $meaning:literal;)*) => {
        /// Every field of a device, in the order of the printed form.
        pub const FIELDS: &[DeviceField] = &[$(DeviceField {
            key: concat!(stringify!($first) $(, ".", stringify!($second))?),
            meaning: $meaning,
            set: |spec, text| $codec.read(text).map(|value| spec.$first$(.$second)? = value),
            show: |spec| $codec.write(&spec.$first$(.$second)?),
        }),*];
    };
}

fields! {
    name: Plain, "what reports call the device";
    flush: Plain, "when commands reach the device: Eager, OnDemand or Window(n)";
    watchdog: Optional(Plain), "how long a hung command runs before it is reset";
    backlog: Optional(Whole(1, 1 << 30)), "unfinished commands in a queue at which an enqueue blocks";
    channels: Optional(Whole(1, super::MOST_CHANNELS as u64)), "in-order hardware channels that the queues share in turn";
    serial_channels: Plain, "a kernel holds its channel until it ends, and a queue whose channel is taken moves to the next";
    policy: Named, "which ready command goes next: priority, fifo, edf, critical-path, shortest or random";
    placement: Named, "which unit a group goes to: most-room, round-robin or first-fit";
    preemption: Named, "running groups yield to a more urgent kernel as they end (group), at once (instant), or losing their progress (restart)";
    preemption_cost: Plain, "from a preemption until its room can be used";
    timeslice: Optional(AboveZero), "how long a context keeps the GPU while others wait";
    context_switch: Plain, "what it takes to hand the GPU to another context";
    context_state: Plain, "added to a switch to save, and again to restore, units that are full of groups";
    context_lookahead: Plain, "the next context is chosen as soon as any other has work, not when the slice ends";
    driver.out_of_order: Named, "out-of-order queues are native, run in-order, or are refused";
    driver.parks_commands: Plain, "a command behind an unset user event is not flushed, and runs inside the signalling call";
    driver.parked_poll: Plain, "how often a host that waits for a parked command looks at it";
    driver.waits_on_host: Plain, "an enqueue blocks until its wait list has finished";
    driver.blocking_transfers: Plain, "every Write and Read blocks";
    driver.lazy_status: Plain, "statuses change, and callbacks run, only when a host call looks";
    driver.inherits_error: Plain, "dependants of a failure get its code, not -14";
    driver.refuses_failed_waits: Plain, "an enqueue that lists a failed event is refused with -14";
    driver.loses_context: Plain, "every command enqueued after a failure fails";
    calls.kernel: Plain, "host cost of enqueuing a kernel or task";
    calls.transfer: Plain, "host cost of enqueuing a Write or Read";
    calls.copy: Plain, "host cost of enqueuing a Copy or Fill";
    calls.marker: Plain, "host cost of enqueuing a marker or barrier";
    calls.graph: Plain, "host cost of launching a graph";
    calls.graph_root: Plain, "extra host cost for each further command of a graph that waits for no other";
    calls.host_function: Plain, "host cost of enqueuing a host function";
    calls.dependency: Plain, "extra host cost for each command in a wait list";
    calls.user_dependency: Plain, "extra host cost for each user event in a wait list";
    calls.signal: Plain, "host cost of signalling a user event";
    calls.flush: Plain, "host cost of a Flush";
    calls.sync: Plain, "host cost of a Wait or Finish that need not block";
    latency.kernel: Plain, "from flush to the earliest start of a kernel, Copy or Fill";
    latency.transfer: Plain, "from flush to the earliest start of a Write or Read";
    latency.marker: Plain, "from flush to the earliest end of a marker";
    latency.graph: Plain, "from flush to the earliest start of a command of a graph";
    latency.host_function: Plain, "from flush, or the end of a command on the device, to the start of a host function";
    latency.gap: Plain, "from a prerequisite's end to the start of a kernel, Copy or Fill";
    latency.graph_gap: Plain, "the gap between two commands of one graph";
    latency.cross_queue: Plain, "added to the gap when the prerequisite is in another queue";
    latency.scan: Plain, "added to the gap for each other channel with a waiting command, since channels are polled in turn";
    latency.handover: Plain, "the gap between a copy engine of the link and any other engine, and after a host function";
    latency.signal: Plain, "from a user event's signal to the start of what waits for it";
    latency.wake: Plain, "from a command's end to the return of a host that waits for it";
    units.count: Whole(1, 4096), "compute units (SMs, CUs or subslices)";
    units.threads: Whole(1, 1 << 20), "threads that a unit holds";
    units.warp: Whole(1, 1024), "threads are allocated in multiples of this";
    units.groups: Whole(1, 1 << 16), "work-groups that a unit holds";
    units.registers: Whole(1, 1 << 30), "registers of a unit";
    units.local_memory: MEMORY, "local (shared) memory of a unit";
    units.reserve: MEMORY, "local memory that each group takes beyond what it asks";
    units.splits: Plain, "sizes of local memory that a unit can be set to; if a kernel with a load needs more, the unit must drain first";
    units.turnaround: Plain, "from a group's end until its room can be used again";
    units.staggered: Plain, "a wave's groups end one by one, so a waiting kernel takes room as it frees up, not by `placement`";
    units.crowd: Optional(Whole(1, 1 << 16)), "groups of a wave that a unit starts at once";
    units.crowd_delay: Plain, "how much later the rest start; at most one group time";
    contention.compute: Plain, "how steeply the wait for a unit grows as it gets busy; with 0, only at its peak";
    contention.memory: Plain, "the same for the device's memory";
    link.engines: Whole(1, 2), "copy engines on the link: one each way, or one for both";
    link.write: RATE, "host to device";
    link.read: RATE, "device to host";
    link.duplex: Plain, "the fraction of its speed that each direction keeps while both run";
    link.setup: Plain, "engine time for each Write or Read, beyond its bytes";
    link.arbitration: Named, "a copy engine follows the policy, is fifo, or is sticky: it stays with a queue that has a copy ready";
    link.staging: Optional(WithUnit(&SIZE, 1, SIZE.limit)), "the buffer that pageable transfers go through; with None they only block";
    link.staged_write: RATE, "the host's copy from pageable memory into that buffer";
    link.staged_read: RATE, "the host's copy out of it";
    copy.bandwidth: RATE, "Copy and Fill within the device";
    copy.setup: Plain, "engine time for each Copy or Fill, beyond its bytes";
    network.gpus_per_node: Whole(1, 4096), "GPUs in a node, which takes them in order";
    network.bandwidth: RATE, "of each GPU's link within its node, each way";
    network.pair_share: Plain, "the fraction of that which a collective of only two GPUs reaches";
    network.setup: Plain, "time for each collective that is sent eagerly, beyond its hops and bytes";
    network.latency: Plain, "of each of its hops within a node, and of a peer copy";
    network.eager_share: Plain, "the fraction of the bandwidth that it reaches";
    network.bulk_setup: Optional(Plain), "the setup of one that is sent in bulk, at the whole bandwidth, where that is faster; None for never";
    network.bulk_latency: Plain, "of each of its hops";
    network.switch_bandwidth: Optional(RATE), "the bandwidth of an AllReduce that the node's switch reduces; None if it cannot";
    network.direct_setup: Plain, "the setup of a Send, and of an eager AllToAll";
    network.direct_share: Plain, "the fraction of the bandwidth that an eager AllToAll reaches";
    network.direct_bulk_setup: Optional(Plain), "the setup of an AllToAll in bulk; None for never";
    fabric.bandwidth: RATE, "of each GPU's link to other nodes, each way";
    fabric.latency: Plain, "of each hop between nodes";
    counter.frequency: WithUnit(&FREQUENCY, 1, u64::MAX), "ticks a second";
    counter.bits: Whole(1, 64), "width of the tick counter";
    counter.start: Whole(0, u64::MAX), "its reading at time 0, in ticks";
}

impl DeviceField {
    /// The field's value in `spec`, as RON.
    pub fn show(&self, spec: &Spec) -> String {
        (self.show)(spec)
    }
}

impl Spec {
    /// Changes one field. The error says how to mend `key` or `value`.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        if let Some(field) = FIELDS.iter().find(|field| field.key == key) {
            return (field.set)(self, value.trim()).map_err(|cause| format!("{key}: {cause}"));
        }
        let keys = || FIELDS.iter().map(|field| field.key);
        if let Some((group, field)) = key.split_once('.')
            && let within =
                keys().filter(|known| known.split_once('.').is_some_and(|(of, _)| of == group))
            && within.clone().next().is_some()
        {
            let meant = nearest(field, within.clone().map(|known| &known[group.len() + 1..]));
            let advice = meant.map_or_else(
                || format!("choose from {}", within.collect::<Vec<_>>().join(", ")),
                |meant| format!("did you mean \"{group}.{meant}\"?"),
            );
            return Err(format!("no device field {key:?}; {advice}"));
        }
        let related = |known: &&str| known.split('.').any(|part| part == key);
        match keys().filter(related).collect::<Vec<_>>() {
            near if near.is_empty() => Err(unknown("device field", key, keys())),
            near => Err(format!("no device field {key:?}; did you mean {}?", near.join(" or "))),
        }
    }

    /// A device file that states every field, with `comment` beside each.
    pub fn to_ron(&self, comment: impl Fn(&DeviceField) -> String) -> String {
        let mut text = String::from("Device(\n");
        for fields in FIELDS.chunk_by(|a, b| a.key.split('.').next() == b.key.split('.').next()) {
            let group = fields[0].key.split_once('.').map(|(group, _)| group);
            if let Some(group) = group {
                _ = writeln!(text, "    {group}: (");
            }
            for field in fields {
                let (indent, key) = field.key.split_once('.').map_or((4, field.key), |s| (8, s.1));
                let line = format!("{:indent$}{key}: {},", "", field.show(self));
                _ = writeln!(text, "{line:<38} // {}", comment(field));
            }
            if group.is_some() {
                text.push_str("    ),\n");
            }
        }
        text + ")\n"
    }
}

impl<T: TryFrom<u64> + fmt::Display> Codec<T> for Whole {
    fn read(&self, text: &str) -> Result<T, String> {
        let Self(least, most) = *self;
        let number = text.replace('_', "").parse().ok().filter(|n| (least..=most).contains(n));
        number
            .and_then(|number: u64| number.try_into().ok())
            .ok_or_else(|| format!("needs a whole number from {least} to {most}, not {text:?}"))
    }

    fn write(&self, value: &T) -> String {
        value.to_string()
    }
}

impl<T: TryFrom<u64> + Into<u64> + Copy> Codec<T> for WithUnit {
    fn read(&self, text: &str) -> Result<T, String> {
        let Self(scale, least, most) = *self;
        match scale.parse(text).map_err(|error| error.to_string())? {
            value if value < least => Err(format!("must be at least {}", scale.exact(least))),
            value => (value <= most)
                .then(|| value.try_into().ok())
                .flatten()
                .ok_or_else(|| format!("must be at most {}", scale.exact(most))),
        }
    }

    fn write(&self, value: &T) -> String {
        format!("{:?}", self.0.exact((*value).into()))
    }
}

impl Codec<Duration> for AboveZero {
    fn read(&self, text: &str) -> Result<Duration, String> {
        let time: Duration = Plain.read(text)?;
        if time.is_zero() { Err("must be longer than 0".to_owned()) } else { Ok(time) }
    }

    fn write(&self, value: &Duration) -> String {
        Plain.write(value)
    }
}

impl<T, C: Codec<T>> Codec<Option<T>> for Optional<C> {
    fn read(&self, text: &str) -> Result<Option<T>, String> {
        if ["none", "unlimited"].contains(&text.to_lowercase().as_str()) {
            return Ok(None);
        }
        self.0.read(text).map(Some).map_err(|cause| format!("{cause}; or None"))
    }

    fn write(&self, value: &Option<T>) -> String {
        value.as_ref().map_or("None".to_owned(), |value| self.0.write(value))
    }
}

fn folded(name: &str) -> String {
    name.replace(['-', '_', ' '], "").to_lowercase()
}

impl<T: VariantArray + Copy + Into<&'static str>> Codec<T> for Named {
    fn read(&self, text: &str) -> Result<T, String> {
        let found = T::VARIANTS.iter().find(|&&variant| folded(variant.into()) == folded(text));
        found.copied().ok_or_else(|| unknown("choice", text, T::VARIANTS.iter().map(|&v| v.into())))
    }

    fn write(&self, value: &T) -> String {
        format!("{:?}", (*value).into())
    }
}

macro_rules! plain {
    ($($type:ty: $read:expr, $write:expr;)*) => {$(
        impl Codec<$type> for Plain {
            fn read(&self, text: &str) -> Result<$type, String> {
                $read(text)
            }

            fn write(&self, value: &$type) -> String {
                $write(value)
            }
        }
    )*};
}

plain! {
    String: |text: &str| Ok(text.to_owned()), |value| format!("{value:?}");
    Flush: str::parse, Flush::to_string;
    bool: |text: &str| text.parse().map_err(|_| format!("needs true or false, not {text:?}")),
        bool::to_string;
    Duration: |text| TIME.parse(text).map(Duration::from_ps).map_err(|error| error.to_string()),
        |value: &Duration| format!("{:?}", value.exact());
    Share: |text: &str| text.parse().ok().and_then(Share::new).filter(|&share| share > Share::NONE)
            .ok_or_else(|| format!("needs a number above 0 and at most 1, not {text:?}")),
        |value: &Share| format!("{:?}", value.fraction());
    f64: |text: &str| text.parse().ok().filter(|number| (0.0..=100.0).contains(number))
            .ok_or_else(|| format!("needs a number from 0 to 100, not {text:?}")),
        |value: &f64| format!("{value:?}");
    Splits: str::parse,
        |value: &Splits| format!("{:?}", Vec::from_iter(value.sizes().iter().map(|&size| SIZE.exact(size.into()))));
}

impl FromStr for Splits {
    type Err = String;

    /// A RON list, or the same without brackets and quotes.
    fn from_str(text: &str) -> Result<Self, String> {
        let items = text.split(['[', ']', '"', ',']).map(str::trim).filter(|item| !item.is_empty());
        let sizes: Vec<u32> =
            items.map(|item| WithUnit(&SIZE, 1, 1 << 30).read(item)).collect::<Result<_, _>>()?;
        if sizes.len() > Self::MOST || !sizes.is_sorted() {
            return Err(format!(
                "needs up to {} sizes in ascending order, or [] for none",
                Self::MOST
            ));
        }
        Ok(Self(std::array::from_fn(|position| sizes.get(position).copied().unwrap_or(0))))
    }
}

impl FromStr for Flush {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((name, size)) =
            text.trim().strip_suffix(')').and_then(|call| call.split_once('('))
            && folded(name) == "window"
        {
            let size = Whole(1, 1 << 30).read(size.trim());
            return size.map(Self::Window).map_err(|cause| format!("a window {cause}"));
        }
        match folded(text).as_str() {
            "eager" => Ok(Self::Eager),
            "ondemand" => Ok(Self::OnDemand),
            _ => Err(unknown("flush policy", text, ["Eager", "OnDemand", "Window(4)"])),
        }
    }
}

impl fmt::Display for Flush {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
