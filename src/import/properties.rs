//! The GPU that a trace was recorded on, as a device for the what-ifs that bring its kernels together.

use cmdsim_models::spec::{Preset, Spec};
use foldhash::HashMap;

use super::scalar::Scalar;
use crate::device::Device;

/// What a profiler says of a GPU. It leaves out what it does not know.
#[derive(Clone, Debug, Default)]
pub(super) struct GpuProperties {
    pub id: i64,
    pub name: String,
    pub compute_major: u32,
    pub compute_minor: u32,
    pub num_sms: Option<u32>,
    pub warp_size: Option<u32>,
    pub max_threads_per_multiprocessor: Option<u32>,
    pub regs_per_multiprocessor: Option<u32>,
    pub shared_mem_per_multiprocessor: Option<u32>,
    pub shared_mem_per_block: Option<u32>,
}

/// A GPU's published peaks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peaks {
    pub bytes_per_ns: f64,
    /// Dense, on the matrix units.
    pub half_operations_per_ns: f64,
    pub single_operations_per_ns: f64,
}

/// Parts of a name, and then GB/s and TFLOPS from the maker's data sheet. The first that fits counts.
const PEAKS: [(&[&str], [f64; 3]); 17] = [
    (&["GH200"], [4_000.0, 989.0, 67.0]),
    (&["H200"], [4_800.0, 989.0, 67.0]),
    (&["H100", "PCIe"], [2_000.0, 756.0, 51.0]),
    (&["H100", "NVL"], [3_900.0, 835.0, 60.0]),
    (&["H100"], [3_350.0, 989.0, 67.0]),
    (&["B200"], [8_000.0, 2_250.0, 75.0]),
    (&["A100", "80GB"], [2_039.0, 312.0, 19.5]),
    (&["A100-"], [1_555.0, 312.0, 19.5]),
    (&["V100"], [900.0, 125.0, 15.7]),
    (&["L40S"], [864.0, 362.0, 91.6]),
    (&["NVIDIA L4$"], [300.0, 121.0, 30.3]),
    (&["NVIDIA A10$"], [600.0, 125.0, 31.2]),
    (&["Tesla T4"], [320.0, 65.0, 8.1]),
    (&["RTX 4090$"], [1_008.0, 165.0, 82.6]),
    (&["RTX 3090$"], [936.0, 71.0, 35.6]),
    (&["MI300X"], [5_300.0, 1_307.0, 163.0]),
    (&["MI250"], [1_638.0, 181.0, 22.6]),
];

/// What no trace tells is taken from the preset that was fitted to real kernels.
const BORROWED: [&str; 6] = [
    "units.staggered",
    "contention.compute",
    "contention.memory",
    "calls.graph",
    "latency.graph",
    "latency.gap",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Vendor {
    Nvidia,
    Amd,
    Intel,
}

impl GpuProperties {
    /// From an entry of a PyTorch trace's `deviceProperties`.
    pub fn from_json(fields: &HashMap<String, Scalar<'_>>) -> Self {
        let figure = |key: &str| fields.get(key)?.id()?.try_into().ok();
        Self {
            id: fields.get("id").and_then(Scalar::id).unwrap_or(0),
            name: fields.get("name").map(|name| name.text().into_owned()).unwrap_or_default(),
            compute_major: figure("computeMajor").unwrap_or(0),
            compute_minor: figure("computeMinor").unwrap_or(0),
            num_sms: figure("numSms"),
            warp_size: figure("warpSize"),
            max_threads_per_multiprocessor: figure("maxThreadsPerMultiprocessor"),
            regs_per_multiprocessor: figure("regsPerMultiprocessor"),
            shared_mem_per_multiprocessor: figure("sharedMemPerMultiprocessor"),
            shared_mem_per_block: figure("sharedMemPerBlock"),
        }
    }

    pub fn peaks(&self) -> Option<Peaks> {
        let name = format!("{}$", self.name);
        let (_, [bytes, half, single]) =
            PEAKS.iter().find(|(parts, _)| parts.iter().all(|part| name.contains(part)))?;
        Some(Peaks {
            bytes_per_ns: *bytes,
            half_operations_per_ns: half * 1e3,
            single_operations_per_ns: single * 1e3,
        })
    }

    fn vendor(&self) -> Vendor {
        let name = self.name.to_ascii_lowercase();
        match self.warp_size {
            Some(64) => Vendor::Amd,
            _ if name.contains("amd") || name.contains("radeon") => Vendor::Amd,
            _ if name.contains("intel") => Vendor::Intel,
            _ => Vendor::Nvidia,
        }
    }

    /// The units' limits. Those that are not in a trace follow from the compute capability.
    fn units(&self, h100: &Device) -> Vec<(&'static str, String)> {
        let (capability, is_nvidia) =
            ((self.compute_major, self.compute_minor), self.vendor() == Vendor::Nvidia);
        let groups = match capability {
            (7, 5) | (8, 6 | 7) if is_nvidia => 16,
            (8, 9) | (12, _) if is_nvidia => 24,
            _ => 32,
        };
        // An AMD unit has more registers than its profiler says, and one group may take all its local memory.
        let (registers, memory) = match self.vendor() {
            Vendor::Nvidia | Vendor::Intel => {
                (self.regs_per_multiprocessor, self.shared_mem_per_multiprocessor)
            }
            Vendor::Amd => (Some(131_072), self.shared_mem_per_block),
        };
        let given = [
            ("units.count", self.num_sms.map(|count| count.to_string())),
            (
                "units.threads",
                self.max_threads_per_multiprocessor.map(|threads| threads.to_string()),
            ),
            ("units.warp", self.warp_size.map(|warp| warp.to_string())),
            ("units.groups", Some(groups.to_string())),
            ("units.registers", registers.map(|registers| registers.to_string())),
            ("units.local_memory", memory.map(|bytes| format!("{bytes}B"))),
            (
                "units.reserve",
                (!is_nvidia || (1..8).contains(&capability.0)).then(|| "0B".to_owned()),
            ),
            (
                "units.splits",
                (!is_nvidia || (1..7).contains(&capability.0)).then(|| "[]".to_owned()),
            ),
        ];
        let or_usual = |(key, value): (&'static str, Option<String>)| {
            let is_valid = |value: &String| Spec::default().set(key, value).is_ok();
            (
                key,
                value
                    .filter(is_valid)
                    .or_else(|| h100.get(key))
                    .unwrap_or_default()
                    .replace('"', ""),
            )
        };
        given.into_iter().map(or_usual).collect()
    }

    /// The device, and its fields that differ from `ideal`. `link` is the pace of the trace's own pinned copies,
    /// up and down, in bytes a second.
    pub fn device(&self, link: [Option<u64>; 2]) -> (Device, Vec<(String, String)>) {
        let h100 = Device::from_spec(Preset::named("h100").expect("it is a preset").spec());
        let mut fields = self.units(&h100);
        fields.extend(BORROWED.map(|key| (key, h100.get(key).unwrap_or_default())));
        // A profiler's kernels are a little longer than the stamps of their groups show, and their gaps shorter.
        fields.extend(
            [("latency.graph_gap", "450ns"), ("link.setup", "1.5us")]
                .map(|(key, value)| (key, value.to_owned())),
        );
        let usual_link = match self.compute_major {
            _ if self.vendor() == Vendor::Amd => "25GB/s",
            1..8 => "12GB/s",
            8 => "25GB/s",
            _ => "55GB/s",
        };
        let pace = |own: Option<u64>| {
            own.map_or(usual_link.to_owned(), |own| format!("{}MB/s", own.div_ceil(1_000_000)))
        };
        fields.extend([
            ("link.write", pace(link[0].or(link[1]))),
            ("link.read", pace(link[1].or(link[0]))),
        ]);
        let mut spec = Spec::default();
        fields.retain(|(key, value)| spec.set(key, value).is_ok());
        (
            Device::from_spec(spec),
            fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        )
    }
}
