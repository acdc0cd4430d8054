//! The description of a device: its driver, which only the runtime reads, and its hardware.

mod fields;
mod file;

use cmdsim_sim::Duration;
use strum::{IntoStaticStr, VariantArray};

pub use fields::{DeviceField, FIELDS};
pub use file::{Assignment, DeviceFile, PRESETS, Preset};

use crate::{Counter, Share};

/// The most hardware channels that a device may have.
pub const MOST_CHANNELS: u32 = 4096;

/// Every figure and setting of a device. [`FIELDS`] says what each means.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Spec {
    pub name: String,
    pub flush: Flush,
    pub watchdog: Option<Duration>,
    pub backlog: Option<u32>,
    pub driver: Driver,
    pub calls: Calls,
    pub latency: Latency,
    pub channels: Option<u32>,
    pub serial_channels: bool,
    pub policy: PolicyName,
    pub placement: PlacementRule,
    pub preemption: Preemption,
    pub preemption_cost: Duration,
    pub timeslice: Option<Duration>,
    pub context_switch: Duration,
    pub context_state: Duration,
    pub context_lookahead: bool,
    pub units: Units,
    pub contention: Contention,
    pub link: Link,
    pub copy: LocalCopy,
    pub network: Network,
    pub fabric: Fabric,
    pub counter: Counter,
}

/// Behaviour that the standards leave to the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Driver {
    pub out_of_order: OutOfOrder,
    pub parks_commands: bool,
    pub parked_poll: Duration,
    pub waits_on_host: bool,
    pub blocking_transfers: bool,
    pub lazy_status: bool,
    pub inherits_error: bool,
    pub refuses_failed_waits: bool,
    pub loses_context: bool,
}

/// What each call costs the host.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Calls {
    pub kernel: Duration,
    pub transfer: Duration,
    pub copy: Duration,
    pub marker: Duration,
    pub graph: Duration,
    pub graph_root: Duration,
    pub host_function: Duration,
    pub dependency: Duration,
    pub user_dependency: Duration,
    pub signal: Duration,
    pub flush: Duration,
    pub sync: Duration,
}

/// Delays between a cause and its effect.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Latency {
    pub kernel: Duration,
    pub transfer: Duration,
    pub marker: Duration,
    pub graph: Duration,
    pub host_function: Duration,
    pub gap: Duration,
    pub graph_gap: Duration,
    pub cross_queue: Duration,
    pub scan: Duration,
    pub handover: Duration,
    pub signal: Duration,
    pub wake: Duration,
}

/// The compute units, all alike.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Units {
    pub count: u32,
    pub threads: u32,
    pub warp: u32,
    pub groups: u32,
    pub registers: u32,
    pub local_memory: u32,
    pub reserve: u32,
    pub splits: Splits,
    pub turnaround: Duration,
    pub staggered: bool,
    pub crowd: Option<u32>,
    pub crowd_delay: Duration,
}

/// The sizes that a unit's local memory can be set to, where it is one store with the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Splits([u32; Self::MOST]);

impl Splits {
    const MOST: usize = 12;

    /// In bytes, ascending.
    pub fn sizes(&self) -> &[u32] {
        &self.0[..self.0.iter().take_while(|&&size| size > 0).count()]
    }
}

/// How kernels with a load slow each other.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Contention {
    pub compute: f64,
    pub memory: f64,
}

/// The link to the host, and its copy engines.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Link {
    pub engines: u32,
    pub write: u64,
    pub read: u64,
    pub duplex: Share,
    pub setup: Duration,
    pub arbitration: Arbitration,
    pub staging: Option<u64>,
    pub staged_write: u64,
    pub staged_read: u64,
}

/// Copies and fills within the device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct LocalCopy {
    pub bandwidth: u64,
    pub setup: Duration,
}

/// The links between the GPUs of one node, and what collectives make of them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Network {
    pub gpus_per_node: u32,
    pub bandwidth: u64,
    pub pair_share: Share,
    pub setup: Duration,
    pub latency: Duration,
    pub eager_share: Share,
    pub bulk_setup: Option<Duration>,
    pub bulk_latency: Duration,
    pub switch_bandwidth: Option<u64>,
    pub direct_setup: Duration,
    pub direct_share: Share,
    pub direct_bulk_setup: Option<Duration>,
}

/// The links between nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of fields documents each for users")]
pub struct Fabric {
    pub bandwidth: u64,
    pub latency: Duration,
}

/// When the driver hands queued commands to the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// As each is enqueued.
    Eager,
    /// Only on a flush, or a call that implies one.
    OnDemand,
    /// At most this many of a queue at once, refilled only during host calls.
    Window(u32),
}

/// What a driver does with an out-of-order queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum OutOfOrder {
    /// Independent commands overlap.
    #[default]
    Native,
    /// It is accepted, and runs in order.
    InOrder,
    /// It cannot be made.
    Refused,
}

/// A built-in scheduling policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum PolicyName {
    /// Highest priority first, as hardware does.
    Priority,
    /// First ready, first served.
    Fifo,
    /// Earliest deadline first.
    Edf,
    /// Longest path to the end first.
    CriticalPath,
    /// Shortest first.
    Shortest,
    /// In an order drawn from the seed.
    Random,
}

/// What becomes of running work-groups when a more urgent kernel needs their room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Preemption {
    /// They run to their ends.
    Group,
    /// They are suspended, and go on later where they were.
    Instant,
    /// They lose their progress, and start again later.
    Restart,
}

/// Which unit a work-group goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum PlacementRule {
    /// The one with room for the most further groups of that kernel; the lowest on a tie.
    MostRoom,
    /// The next one with room.
    RoundRobin,
    /// The lowest with room.
    FirstFit,
}

/// Which transfer a copy engine takes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Arbitration {
    /// As the device's policy says.
    Policy,
    /// From the same queue while it has one ready.
    Sticky,
    /// The first that was ready, whatever its priority.
    Fifo,
}

impl Default for Spec {
    /// The `ideal` device, which a file without a `base` starts from.
    fn default() -> Self {
        const GB: u64 = 1_000_000_000;
        Self {
            name: "ideal".to_owned(),
            flush: Flush::Eager,
            watchdog: None,
            backlog: None,
            driver: Driver::default(),
            calls: Calls::default(),
            latency: Latency::default(),
            channels: None,
            serial_channels: false,
            policy: PolicyName::Priority,
            placement: PlacementRule::MostRoom,
            preemption: Preemption::Group,
            preemption_cost: Duration::ZERO,
            timeslice: Some(Duration::from_ms(2)),
            context_switch: Duration::ZERO,
            context_state: Duration::ZERO,
            context_lookahead: false,
            units: Units {
                count: 16,
                threads: 2048,
                warp: 32,
                groups: 32,
                registers: 65_536,
                local_memory: 228 << 10,
                reserve: 0,
                splits: Splits::default(),
                turnaround: Duration::ZERO,
                staggered: false,
                crowd: None,
                crowd_delay: Duration::ZERO,
            },
            contention: Contention { compute: 0.0, memory: 0.0 },
            link: Link {
                engines: 2,
                write: 10 * GB,
                read: 10 * GB,
                duplex: Share::ALL,
                setup: Duration::ZERO,
                arbitration: Arbitration::Policy,
                staging: None,
                staged_write: 10 * GB,
                staged_read: 10 * GB,
            },
            copy: LocalCopy { bandwidth: 100 * GB, setup: Duration::ZERO },
            network: Network {
                gpus_per_node: 8,
                bandwidth: 100 * GB,
                pair_share: Share::ALL,
                setup: Duration::ZERO,
                latency: Duration::ZERO,
                eager_share: Share::ALL,
                bulk_setup: None,
                bulk_latency: Duration::ZERO,
                switch_bandwidth: None,
                direct_setup: Duration::ZERO,
                direct_share: Share::ALL,
                direct_bulk_setup: None,
            },
            fabric: Fabric { bandwidth: 10 * GB, latency: Duration::ZERO },
            counter: Counter { frequency: GB, bits: 64, start: 0 },
        }
    }
}
