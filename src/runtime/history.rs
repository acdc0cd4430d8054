//! How often each step has run, and which events that made.

use std::num::NonZeroU32;

use cmdsim_sim::symbolic::Signature;
use foldhash::HashMap;

use crate::program::{Instance, Program, StepId};
use crate::trace::Event;

/// The tables start as zeros and only steps in loops are counted, so a flat program touches little memory.
#[derive(Clone, Debug)]
pub(super) struct History {
    /// One more than the handle of each step's latest event.
    latest: Vec<Option<NonZeroU32>>,
    runs: Vec<u32>,
    /// Every event of the steps whose earlier passes something names.
    passes: HashMap<StepId, Vec<Event>>,
    /// Whether there is any such step.
    pub keeps_passes: bool,
}

impl History {
    pub fn new(program: &Program) -> Self {
        let (steps, keeps_passes) =
            (program.steps.len(), program.sites.iter().any(|site| site.keeps_passes));
        Self {
            latest: vec![None; steps],
            runs: vec![0; steps],
            passes: HashMap::default(),
            keeps_passes,
        }
    }

    /// Notes the event that a step has made. The calls of a `Context` are no steps, and need none.
    #[inline(always)]
    pub fn add(&mut self, step: StepId, event: Event) {
        if let Some(latest) = self.latest.get_mut(step.index()) {
            *latest = NonZeroU32::new(event.handle() + 1);
        }
    }

    /// Notes that a step in a loop has run, and returns how often it had before.
    #[inline(always)]
    pub fn count(&mut self, step: StepId) -> u32 {
        let runs = &mut self.runs[step.index()];
        std::mem::replace(runs, *runs + 1)
    }

    #[inline(never)]
    pub fn keep_pass(&mut self, step: StepId, event: Event) {
        self.passes.entry(step).or_default().push(event);
    }

    /// For a step in a loop.
    #[inline(always)]
    pub fn runs(&self, step: StepId) -> u32 {
        self.runs[step.index()]
    }

    #[inline(always)]
    pub fn latest(&self, step: StepId) -> Option<Event> {
        self.latest[step.index()].map(|number| Event::with_handle(number.get() - 1))
    }

    pub fn latest_instance(&self, step: StepId) -> Instance {
        Instance {
            step,
            ordinal: self.runs.get(step.index()).map_or(0, |runs| runs.saturating_sub(1)),
        }
    }

    /// Which events were made follows from how many.
    pub fn describe(&self, signature: &mut Signature) {
        self.runs
            .iter()
            .zip(&self.latest)
            .for_each(|(runs, latest)| signature.add(runs * 2 + u32::from(latest.is_some())));
    }

    /// `None` until it has been enqueued or created.
    pub fn get(&self, instance: Instance) -> Option<Event> {
        if instance == self.latest_instance(instance.step) {
            return self.latest(instance.step);
        }
        self.passes.get(&instance.step)?.get(instance.ordinal as usize).copied()
    }
}
