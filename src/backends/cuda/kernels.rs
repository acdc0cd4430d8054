//! The kernels that stand for a scenario's on a CUDA device.
//!
//! One with a `group_time` or a `share` spins. A timed one does a fixed amount of arithmetic and reading, in
//! proportion to its load, and is tuned beforehand to take its time when alone.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use cmdsim_models::spec::Units;
use cmdsim_models::{Demand, Grid, Kernel, Load, Share};
use cmdsim_sim::Duration;
use foldhash::HashMap;

use super::Cuda;
use super::driver::{self, Attribute, CudaHandle, DevicePointer};
use crate::backends::calls::grid;
use crate::backends::{Gpu, failure};
use crate::input::Error;

/// Far more than any cache holds.
const RING_BYTES: u64 = 512 << 20;
/// A kernel's two stamps: its start and its end.
pub(super) const STAMP_BYTES: usize = 2 * size_of::<u64>();
const CHUNK_BYTES: u64 = 16;
const CHUNKS_FOR_A_THREAD: f64 = 3.0;
/// The longest that a group goes on before it reads, computes and rests again.
const ROUND_NS: f64 = 4_000.0;
/// Steps are counted in such parts, so that a short round can have less than one.
const STEP_PARTS: f64 = 256.0;
/// Above any GPU's clock.
const MOST_CYCLES_PER_NS: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum EntryPoint {
    Spin,
    TellTime,
    /// With a load, the driver picks the split of cache and local memory, as it does for real kernels.
    Work {
        has_load: bool,
    },
}

/// A kernel that is ready to be launched.
#[derive(Clone, Copy, Debug)]
pub(super) struct Launch {
    function: CudaHandle,
    grid: Grid,
    /// The first is for its stamps.
    arguments: [u64; 8],
    /// The part of its load that it really has.
    pub load_reached: f64,
}

impl Launch {
    pub fn start(mut self, stream: CudaHandle, stamps: DevicePointer) -> Result<(), Error> {
        self.arguments[0] = stamps;
        let Grid { groups, group_size, local_memory, .. } = self.grid;
        let mut pointers =
            self.arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast::<c_void>());
        cuda!(cuLaunchKernel(
            self.function,
            groups,
            1,
            1,
            group_size,
            1,
            1,
            local_memory,
            stream,
            pointers.as_mut_ptr(),
            null_mut()
        ))
    }
}

/// What a timed kernel does.
#[derive(Clone, Copy)]
struct WorkPlan {
    entry: EntryPoint,
    grid: Grid,
    time: Duration,
    /// Of all groups together.
    bytes: f64,
    steps: f64,
    /// Each round waits for the memory once.
    least_rounds: f64,
    /// The part of each round for which a group does nothing.
    rest: f64,
}

/// What timed kernels need, which is set up for the first of them.
#[derive(Clone, Copy)]
struct Workbench {
    /// The ring that they read, and behind it stamps for tuning.
    memory: DevicePointer,
    bytes_per_ns: f64,
    /// Of all threads together.
    steps_per_ns: f64,
}

pub(super) struct Kernels {
    device: Cuda,
    units: Units,
    /// Each with its module, by its registers.
    functions: HashMap<(EntryPoint, u32), [CudaHandle; 2]>,
    tuned: HashMap<Kernel, Launch>,
    bench: Option<Workbench>,
    /// How many chunks all launches so far have read, so that the next finds none of its own in a cache.
    chunks_read: u64,
}

/// Makes a kernel take this many registers, by a branch that needs them all and is never taken.
fn with_registers(ptx: &str, registers: u32) -> String {
    /// What the kernels need by themselves, and what leaves room for the most threads.
    const LEAST: u32 = 24;
    const USUAL: u32 = 32;
    let limit = if registers == 0 { USUAL } else { registers.max(LEAST) };
    let values = if registers == 0 { 0 } else { limit - 6 };
    let each = |line: fn(u32) -> String| (0..values).map(line).collect::<String>();
    let ballast = format!(
        ".reg .u32 %ballast<256>; ld.param.u64 %address, [stamps]; setp.ne.u64 %p, %address, 0; @%p bra RUN;\n{}{}ret;\nRUN:",
        each(|n| format!("ld.volatile.global.u32 %ballast{n}, [%address+{}];\n", 4 * n)),
        each(|n| format!("st.volatile.global.u32 [%address+{}], %ballast{n};\n", 4 * n + 4)),
    );
    ptx.replace("// LIMIT", &format!(".maxnreg {limit}"))
        .replace("// BALLAST", if values == 0 { "" } else { &ballast })
}

impl Kernels {
    pub fn new(device: Cuda) -> Result<Self, Error> {
        let (functions, tuned) = Default::default();
        Ok(Self {
            device,
            units: device.describe()?.units,
            functions,
            tuned,
            bench: None,
            chunks_read: 0,
        })
    }

    fn function(&mut self, entry: EntryPoint, registers: u32) -> Result<CudaHandle, Error> {
        if let Some([_, function]) = self.functions.get(&(entry, registers)) {
            return Ok(*function);
        }
        let (ptx, name): (_, &CStr) = match entry {
            EntryPoint::Spin => (include_str!("spin.ptx"), c"spin"),
            EntryPoint::TellTime => (include_str!("spin.ptx"), c"tell_time"),
            EntryPoint::Work { .. } => (include_str!("work.ptx"), c"work"),
        };
        let text = CString::new(with_registers(ptx, registers)).expect("PTX has no zero bytes");
        let module = made!(null_mut(), cuModuleLoadData(text.as_ptr().cast()))?;
        let [_, function] =
            self.functions.entry((entry, registers)).or_insert([module, null_mut()]);
        *function = made!(null_mut(), cuModuleGetFunction(module, name.as_ptr()))?;
        let most_memory = self.device.attribute(Attribute::SharedMemoryPerBlockOptIn)?;
        cuda!(cuFuncSetAttribute(*function, driver::MAX_DYNAMIC_SHARED_SIZE, most_memory as i32))?;
        if entry != (EntryPoint::Work { has_load: true }) {
            // One split of cache and shared memory for all, since a unit must drain to change it.
            cuda!(cuFuncSetAttribute(*function, driver::PREFERRED_SHARED_MEMORY_CARVEOUT, 100))?;
        }
        Ok(*function)
    }

    fn waiting(&mut self, entry: EntryPoint, grid: Grid, time: Duration) -> Result<Launch, Error> {
        let arguments = [0, time.as_ns(), 0, 0, 0, 0, 0, 0];
        Ok(Launch {
            function: self.function(entry, grid.registers)?,
            grid,
            arguments,
            load_reached: 1.0,
        })
    }

    /// A kernel that keeps writing the device's clock in place of its stamps.
    pub fn clock(&mut self, time: Duration) -> Result<Launch, Error> {
        self.waiting(EntryPoint::TellTime, grid(Demand::Share(Share::NONE), 1, 1), time)
    }

    fn grid_of(&self, kernel: &Kernel) -> Grid {
        grid(kernel.demand, 512, self.units.count * (self.units.threads / 512).max(1))
    }

    pub fn prepare(&mut self, kernel: &Kernel) -> Result<Launch, Error> {
        if !kernel.is_timed() {
            return self.waiting(EntryPoint::Spin, self.grid_of(kernel), kernel.time);
        }
        let launch = self.tuned.get(kernel).copied().map_or_else(|| self.tune(kernel), Ok)?;
        self.tuned.insert(*kernel, launch);
        Ok(self.read_on(launch))
    }

    fn read_on(&mut self, mut launch: Launch) -> Launch {
        let [.., offset, rounds, chunks, _, _] = &mut launch.arguments;
        *offset = self.chunks_read;
        self.chunks_read = (*offset + u64::from(launch.grid.groups) * *rounds * *chunks)
            % (RING_BYTES / CHUNK_BYTES);
        launch
    }

    fn working(&mut self, plan: WorkPlan) -> Result<Launch, Error> {
        let WorkPlan { entry, grid, time, bytes, steps, least_rounds, rest } = plan;
        let (groups, threads) = (f64::from(grid.groups), f64::from(grid.group_size));
        let (chunks, group_ns) = (
            bytes / CHUNK_BYTES as f64 / groups,
            time.as_ns_f64() / f64::from(self.units.waves(&grid)),
        );
        let rounds = (chunks / threads / CHUNKS_FOR_A_THREAD)
            .max(group_ns / ROUND_NS)
            .max(least_rounds)
            .ceil()
            .max(1.0);
        let each_round =
            [chunks, steps * STEP_PARTS / groups / threads, rest * group_ns * MOST_CYCLES_PER_NS];
        let [chunks, steps, pause] = each_round.map(|amount| (amount / rounds).round() as u64);
        let (ring, mask) =
            (self.bench.map_or(0, |bench| bench.memory), RING_BYTES / CHUNK_BYTES - 1);
        let arguments = [0, ring, mask, 0, rounds as u64, chunks, steps, pause];
        Ok(Launch {
            function: self.function(entry, grid.registers)?,
            grid,
            arguments,
            load_reached: 1.0,
        })
    }

    fn time_alone(&mut self, launch: Launch) -> Result<Duration, Error> {
        let (stamps, mut times) =
            (self.bench.map_or(0, |bench| bench.memory) + RING_BYTES, [0u64; 2]);
        cuda!(cuMemsetD8_v2(stamps, 0, STAMP_BYTES))?;
        self.read_on(launch).start(null_mut(), stamps)?;
        cuda!(cuMemcpyDtoH_v2(times.as_mut_ptr().cast(), stamps, STAMP_BYTES))?;
        let time = times[1].checked_sub(!times[0]).map(Duration::from_ns);
        time.ok_or_else(|| {
            failure("a kernel gave no times, so it cannot be tuned to its load".to_owned())
        })
    }

    /// The memory's peak is the published one, as in Nsight Compute. That of the units is measured.
    fn bench(&mut self) -> Result<Workbench, Error> {
        const STEPS_FOR_A_THREAD: f64 = 4_000.0;
        if let Some(bench) = self.bench {
            return Ok(bench);
        }
        let (clock, bits) = (
            self.device.attribute(Attribute::MemoryClockKilohertz)?,
            self.device.attribute(Attribute::MemoryBusBits)?,
        );
        let bytes_per_ns = 2.0 * f64::from(clock) / 1e6 * f64::from(bits) / 8.0;
        let memory = made!(0, cuMemAlloc_v2(RING_BYTES as usize + STAMP_BYTES))?;
        self.bench = Some(Workbench { memory, bytes_per_ns, steps_per_ns: 0.0 });
        let full = grid(Demand::Share(Share::ALL), 512, 2 * self.units.count);
        let steps = STEPS_FOR_A_THREAD * f64::from(full.groups * full.group_size);
        let launch = self.working(WorkPlan {
            entry: EntryPoint::Work { has_load: true },
            grid: full,
            time: Duration::ZERO,
            bytes: 0.0,
            steps,
            least_rounds: 0.0,
            rest: 0.0,
        })?;
        let least = (0..8).try_fold(Duration::LIMIT, |least, _| {
            self.time_alone(launch).map(|time| time.min(least))
        })?;
        Ok(*self.bench.insert(Workbench {
            memory,
            bytes_per_ns,
            steps_per_ns: steps / least.as_ns_f64(),
        }))
    }

    /// The better of two runs.
    fn try_plan(&mut self, plan: WorkPlan) -> Result<(Launch, Duration), Error> {
        let launch = self.working(plan)?;
        Ok((launch, self.time_alone(launch)?.min(self.time_alone(launch)?)))
    }

    /// A real kernel that is far from the memory's peak still waits for it, a few reads at a time, and so suffers when
    /// others load it. This finds how many rounds fill the memory's part of the time that the work leaves.
    fn rounds_for(&mut self, plan: WorkPlan, load: Load) -> Result<f64, Error> {
        const HALVINGS: usize = 8;
        /// Below any GPU's latency.
        const LEAST_ROUND_NS: f64 = 250.0;
        const LEAST_ROUND_BYTES: f64 = 256.0;
        if plan.bytes == 0.0 {
            return Ok(0.0);
        }
        let (busy, part) =
            (self.try_plan(plan)?.1, load.memory() / (load.compute() + load.memory()));
        if busy >= plan.time {
            return Ok(0.0);
        }
        let goal = busy.as_ns_f64() * (1.0 - part) + plan.time.as_ns_f64() * part;
        let by_time =
            plan.time.as_ns_f64() / f64::from(self.units.waves(&plan.grid)) / LEAST_ROUND_NS;
        let by_bytes = plan.bytes / f64::from(plan.grid.groups) / LEAST_ROUND_BYTES;
        let (mut low, mut high) = (0.0, by_time.min(by_bytes));
        for _ in 0..HALVINGS {
            let least_rounds = (low + high) / 2.0;
            let (_, taken) = self.try_plan(WorkPlan { least_rounds, ..plan })?;
            if taken.as_ns_f64() <= goal { low = least_rounds } else { high = least_rounds }
        }
        Ok(low)
    }

    /// Finds by halving how long it has to rest; or, if it is too slow without any rest, how much work it must lose.
    fn tune(&mut self, kernel: &Kernel) -> Result<Launch, Error> {
        const HALVINGS: usize = 13;
        let (bench, grid, time) =
            (self.bench()?, self.grid_of(kernel), self.units.solo_time(kernel));
        let bytes = kernel.load.memory() * bench.bytes_per_ns * time.as_ns_f64();
        let steps = kernel.load.compute() * bench.steps_per_ns * time.as_ns_f64();
        let entry = EntryPoint::Work { has_load: kernel.load != Load::NONE };
        let mut plan = WorkPlan { entry, grid, time, bytes, steps, least_rounds: 0.0, rest: 0.0 };
        plan.least_rounds = self.rounds_for(plan, kernel.load)?;
        let (mut low, mut high, mut best) = (-1.0, 1.0, None::<(Duration, Launch)>);
        for _ in 0..HALVINGS {
            let setting: f64 = (low + high) / 2.0;
            let part = 1.0 + setting.min(0.0);
            let (bytes, steps, rest) = (bytes * part, steps * part, setting.max(0.0));
            let (launch, taken) = self.try_plan(WorkPlan { bytes, steps, rest, ..plan })?;
            if best.is_none_or(|(error, _)| taken.abs_diff(time) < error) {
                best = Some((taken.abs_diff(time), Launch { load_reached: part, ..launch }));
            }
            if taken < time { low = setting } else { high = setting }
        }
        Ok(best.expect("there has been a try").1)
    }
}

impl Drop for Kernels {
    fn drop(&mut self) {
        self.functions.values().for_each(|&[module, _]| _ = cuda!(cuModuleUnload(module)));
        if let Some(bench) = self.bench {
            _ = cuda!(cuMemFree_v2(bench.memory));
        }
    }
}
