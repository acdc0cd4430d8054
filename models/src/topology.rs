//! What a machine consists of: its GPUs, their engines, and the contexts that queues belong to.

use std::ops::Index;

use crate::Direction;
use crate::spec::Spec;

/// A GPU's position in its machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuId(pub u16);

/// A context's position. Each context is on one GPU, and has channels of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContextId(pub u16);

/// An engine's position in the table of all GPUs' engines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EngineId(u16);

impl GpuId {
    /// The position, from 0.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl ContextId {
    /// The position, from 0.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl EngineId {
    /// The position, from 0.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// What an engine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    /// Kernels, on the compute units.
    Compute,
    /// Transfers, one at a time.
    Copy,
    /// Host functions, one at a time.
    DriverThread,
}

/// A row of the engine table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EngineInfo {
    /// The GPU that it is part of.
    pub gpu: GpuId,
    /// What reports call it.
    pub name: &'static str,
    /// What it runs.
    pub kind: EngineKind,
    /// The copy engine that drives its link the other way.
    pub opposite: Option<EngineId>,
}

/// The engines that serve one GPU's commands.
#[derive(Clone, Copy, Debug)]
pub struct Routes {
    /// For kernels.
    pub compute: EngineId,
    /// By [`Direction`].
    copies: [EngineId; 3],
    /// For host functions.
    pub driver_thread: EngineId,
}

impl Routes {
    /// The engine for a transfer in this direction, or without one for a kernel.
    #[inline]
    pub fn engine(&self, direction: Option<Direction>) -> EngineId {
        direction.map_or(self.compute, |direction| self.copies[direction as usize])
    }
}

/// The tables of GPUs, engines and contexts.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    gpus: Vec<Routes>,
    engines: Vec<EngineInfo>,
    contexts: Vec<GpuId>,
}

impl Topology {
    /// GPUs that each have so many contexts, and at least one. The contexts are numbered GPU by GPU.
    pub fn new(spec: &Spec, gpus: usize, contexts: usize) -> Self {
        let mut topology = Self::default();
        for _ in 0..gpus {
            let gpu = topology.add_gpu(spec);
            (0..contexts.max(1)).for_each(|_| _ = topology.add_context(gpu));
        }
        topology
    }

    /// Adds a GPU and its engines.
    pub fn add_gpu(&mut self, spec: &Spec) -> GpuId {
        let (gpu, engines) = (GpuId(self.gpus.len() as u16), &mut self.engines);
        let mut add = |name, kind| {
            engines.push(EngineInfo { gpu, name, kind, opposite: None });
            EngineId(u16::try_from(engines.len() - 1).expect("a machine has fewer engines"))
        };
        let compute = add("compute", EngineKind::Compute);
        let [write, read] = match spec.link.engines {
            1 => [add("link", EngineKind::Copy); 2],
            _ => [add("write", EngineKind::Copy), add("read", EngineKind::Copy)],
        };
        let copies = [write, read, add("copy", EngineKind::Copy)];
        self.gpus.push(Routes {
            compute,
            copies,
            driver_thread: add("driver", EngineKind::DriverThread),
        });
        if write != read {
            engines[write.index()].opposite = Some(read);
            engines[read.index()].opposite = Some(write);
        }
        gpu
    }

    /// Adds a context on a GPU.
    pub fn add_context(&mut self, gpu: GpuId) -> ContextId {
        self.contexts.push(gpu);
        ContextId(u16::try_from(self.contexts.len() - 1).expect("a machine has fewer contexts"))
    }

    /// How many contexts there are.
    pub fn contexts(&self) -> usize {
        self.contexts.len()
    }

    /// Every engine, each GPU's together.
    pub fn engines(&self) -> impl ExactSizeIterator<Item = (EngineId, &EngineInfo)> {
        self.engines.iter().enumerate().map(|(id, engine)| (EngineId(id as u16), engine))
    }

    /// The engines that serve a context.
    pub fn routes(&self, context: ContextId) -> Routes {
        self.gpus[usize::from(self.contexts[context.index()].0)]
    }
}

impl Index<EngineId> for Topology {
    type Output = EngineInfo;

    fn index(&self, engine: EngineId) -> &EngineInfo {
        &self.engines[engine.index()]
    }
}
