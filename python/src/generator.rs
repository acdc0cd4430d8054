//! The generator of scenarios, for the Hypothesis strategy.

use cmdsim::request::GeneratedCase;
use cmdsim::testing::Mix;
use pyo3::prelude::*;

/// `cmdsim.testing._Mix`.
#[derive(FromPyObject)]
struct MixSettings {
    timed_loops: Option<u32>,
    steps: u32,
    queues: (u32, u32),
    failures: bool,
    draws: bool,
    callbacks: bool,
    sharing: bool,
    contention: bool,
    several_gpus: bool,
    buffers: bool,
    random_device: bool,
}

#[pyclass(frozen, module = "cmdsim._native")]
pub struct Case(GeneratedCase);

#[pymethods]
impl Case {
    #[new]
    fn new(seed: u64, settings: MixSettings) -> Self {
        let mix = Mix::new()
            .steps(settings.steps)
            .queues(settings.queues.0..=settings.queues.1)
            .failures(settings.failures)
            .draws(settings.draws)
            .callbacks(settings.callbacks)
            .sharing(settings.sharing)
            .contention(settings.contention)
            .several_gpus(settings.several_gpus)
            .buffers(settings.buffers)
            .random_device(settings.random_device);
        Self(GeneratedCase::new(
            &settings.timed_loops.into_iter().fold(mix, Mix::timed_loops),
            seed,
        ))
    }

    fn __len__(&self) -> usize {
        self.0.size()
    }

    fn keeping(&self, py: Python<'_>, kept: Vec<bool>) -> (String, Vec<(String, String)>) {
        py.detach(|| self.0.keeping(&kept))
    }
}
