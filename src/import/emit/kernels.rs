//! What each recorded kernel took of its GPU, which a what-if needs once it brings kernels together.

use cmdsim_models::spec::Units;
use foldhash::HashMap;

use crate::device::Device;
use crate::import::call_graph::{CallGraph, CommandIndex};
use crate::import::kernel_load::{KernelFacts, KernelKind, OperatorCost};
use crate::import::properties::Peaks;
use crate::import::recording::{GpuActivity, Name, Nanos, OperatorInputs, Recording, StreamId};
use crate::import::role::is_communication;
use crate::program::command::{CommandKind, RecordedKernel};
use crate::statistics::median;

pub(super) struct RecordedKernels<'a> {
    recording: &'a Recording,
    units: Units,
    peaks: Option<Peaks>,
    /// `None` for communication.
    kinds: HashMap<Name, Option<KernelKind>>,
    costs: HashMap<OperatorInputs, Option<OperatorCost>>,
    /// For each command: whether another stream's kernel ran meanwhile.
    had_company: Vec<bool>,
}

/// The pace of a trace's large pinned copies, up and down, in bytes a second.
pub(in crate::import) fn pinned_pace(
    program: &CallGraph,
    recording: &Recording,
) -> [Option<u64>; 2] {
    const LARGE: u64 = 1 << 20;
    [CommandKind::Write, CommandKind::Read].map(|kind| {
        let copies =
            program.commands.iter().map(|command| &command.activity).filter(|own| own.kind == kind);
        let pace = |own: &GpuActivity| {
            let bytes = own
                .bytes
                .filter(|&bytes| bytes >= LARGE && recording.text(own.name).contains("Pinned"))?;
            (own.end > own.start)
                .then(|| (bytes as f64 * 1e9 / (own.end - own.start) as f64) as u64)
        };
        median(copies.filter_map(pace).collect())
    })
}

impl<'a> RecordedKernels<'a> {
    pub fn new(program: &CallGraph, recording: &'a Recording, device: &Device) -> Self {
        let mut this = Self {
            recording,
            units: device.spec.units,
            peaks: recording.gpus.get(&recording.gpu).and_then(|gpu| gpu.peaks()),
            kinds: HashMap::default(),
            costs: HashMap::default(),
            had_company: vec![false; program.commands.len()],
        };
        let kernels = (0..program.commands.len())
            .map(CommandIndex)
            .filter(|&own| this.kind(&program[own]).is_some());
        let mut kernels: Vec<_> = kernels.collect();
        kernels.sort_by_key(|&own| program[own].start);
        // Each stream's latest kernel, while it runs.
        let mut running = Vec::<(StreamId, Nanos, CommandIndex)>::new();
        for index in kernels {
            let own = &program[index];
            running.retain(|&(stream, end, _)| end > own.start && stream != own.stream);
            running.iter().for_each(|&(.., other)| this.had_company[other.0] = true);
            this.had_company[index.0] |= !running.is_empty();
            running.push((own.stream, own.end, index));
        }
        this
    }

    /// `None` for all that cannot contend: communication, a whole graph, and another GPU's kernel.
    fn kind(&mut self, activity: &GpuActivity) -> Option<KernelKind> {
        if !activity.kind.is_kernel() || activity.is_opaque || activity.device != self.recording.gpu
        {
            return None;
        }
        let name = || self.recording.text(activity.name);
        *self
            .kinds
            .entry(activity.name)
            .or_insert_with(|| (!is_communication(name())).then(|| KernelKind::of(name())))
    }

    pub fn get(&mut self, index: CommandIndex, activity: &GpuActivity) -> Option<RecordedKernel> {
        let (recording, kind) = (self.recording, self.kind(activity)?);
        let grid = activity.grid.filter(|grid| self.units.groups_at_once(grid) > 0);
        let inputs = activity
            .operator
            .and_then(|operator| recording.inputs.get(&(activity.process, operator)));
        let cost = inputs.and_then(|&inputs| {
            let [name, dimensions, types] = inputs.0.map(|text| recording.text(text));
            *self.costs.entry(inputs).or_insert_with(|| OperatorCost::of(name, dimensions, types))
        });
        let (name, time) = (recording.text(activity.name), activity.end - activity.start);
        let (load, source) =
            KernelFacts { name, kind, time, grid, cost: cost.zip(self.peaks) }.load(&self.units);
        Some(RecordedKernel {
            grid,
            load,
            source: Some(source),
            ran_alone: !self.had_company[index.0],
        })
    }
}
