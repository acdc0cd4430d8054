//! How much a program does once its loops have run, counted without running them.

use std::ops::Range;

use cmdsim_models::spec::{OutOfOrder, Spec};
use cmdsim_models::{Demand, Footprint, Kernel};

use super::value::Value;
use super::{Program, Step, StepId};
use crate::input::{Error, ErrorKind, Fault, Place, count, grouped, shorten};

const COMMAND_LIMIT: u64 = 50_000_000;
/// Steps, passes and the events that calls name, together.
const STEP_LIMIT: u64 = 250_000_000;
/// Of the passes of a background loop, and of the commands of a run by the time that one begins.
pub(crate) const BACKGROUND_LIMIT: u32 = 10_000_000;
pub(crate) const WAVE_LIMIT: u64 = 100_000_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Size {
    pub commands: u64,
    /// Entries of wait lists.
    pub edges: u64,
    pub steps: u64,
    pub has_timed_loops: bool,
    /// Whether any kernel has an `until`.
    pub has_spins: bool,
    pub has_exchanges: bool,
    /// How often each command step runs that has work-groups.
    gridded: Vec<(StepId, u64)>,
}

impl Program {
    /// Fills in [`Program::size`], or refuses a program that is past a limit.
    pub(super) fn take_census(&mut self) -> Result<(), Error> {
        let mut census = Census { program: self, size: Size::default(), runs: Vec::new() };
        let counted = census.count(0..self.steps.len() as u32, 1, &mut Vec::new(), None);
        let Census { mut size, runs, .. } = census;
        counted.map_err(|(kind, fault)| self.error(vec![fault]).with_kind(kind))?;
        size.gridded = (0..).map(StepId).zip(runs).filter(|&(_, runs)| runs > 0).collect();
        self.size = size;
        Ok(())
    }

    /// Has a step's groups checked against the device, but leaves their waves out of the count.
    pub(super) fn note_grid(&mut self, step: StepId) {
        self.size.gridded.push((step, 0));
    }

    pub fn too_many_waves(&self, place: Place) -> Error {
        let fault = place.fault(format!("this is over the limit of {}", count(WAVE_LIMIT, "wave")));
        self.error(vec![fault.help("give long kernels a `time` instead of groups")])
            .with_kind(ErrorKind::Limit)
    }

    /// Refuses what this device cannot run.
    pub fn check_against(&self, spec: &Spec) -> Result<(), Error> {
        let mut faults = Vec::from_iter(self.partition_beyond(spec));
        if spec.driver.out_of_order == OutOfOrder::Refused {
            faults.extend(self.queues.iter().filter(|queue| queue.out_of_order).map(|queue| {
                let message = format!("{} refuses out-of-order queues (error -35)", spec.name);
                queue.place.fault(message).help("use several in-order queues")
            }));
        }
        let mut waves = 0u64;
        for &(step, runs) in &self.size.gridded {
            let Step::Command(command) = &self.steps[step.index()] else { continue };
            let place = self[step].place;
            for kernel in self.work_of(command).kernels() {
                match check_fit(spec, &kernel) {
                    Ok(own) => waves = waves.saturating_add(runs.saturating_mul(own.into())),
                    Err(_) if self.attributes_of(command).replay().kernel.is_some() => {
                        return Err(Error::input(format!(
                            "the recorded kernel {} has groups that fit no unit of {}; leave the device as the trace describes it",
                            shorten(self.label_of(step).unwrap_or_default(), 60),
                            spec.name
                        )));
                    }
                    Err(message) => faults.push(place.fault(message)),
                }
            }
            if waves > WAVE_LIMIT {
                return Err(self.too_many_waves(place));
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(self.error(faults)) }
    }
}

/// How many waves a kernel needs by itself, or why one of its groups fits no unit.
pub(crate) fn check_fit(spec: &Spec, kernel: &Kernel) -> Result<u32, String> {
    let Demand::Groups(grid) = &kernel.demand else { return Ok(0) };
    let (Footprint(need), Footprint(have)) = (spec.units.footprint(grid), spec.units.capacity());
    let Some(resource) = (0..need.len()).find(|&r| need[r] > have[r]) else {
        return Ok(spec.units.waves(grid));
    };
    Err(format!(
        "a group fits no unit: it needs {} {}, and a unit of {} has {}; lower `{}`",
        grouped(need[resource]),
        Footprint::NAMES[resource],
        spec.name,
        grouped(have[resource]),
        ["group_size", "groups", "local_memory", "registers"][resource],
    ))
}

struct Census<'a> {
    program: &'a Program,
    size: Size,
    runs: Vec<u64>,
}

impl Census<'_> {
    /// Counts steps that each run `weight` times, within the loop `outer`.
    fn count(
        &mut self,
        mut steps: Range<u32>,
        weight: u64,
        indices: &mut Vec<u64>,
        outer: Option<StepId>,
    ) -> Result<(), (ErrorKind, Fault)> {
        let program = self.program;
        while let Some(id) = steps.next().map(StepId) {
            self.size.steps += weight;
            match &program.steps[id.index()] {
                Step::Command(command) => {
                    let edges = weight * command.after.len() as u64;
                    self.size.commands += weight;
                    self.size.has_spins |=
                        command.varying.as_ref().is_some_and(|own| own.until.is_some());
                    self.size.has_exchanges |= program.is_exchange(command);
                    self.size.edges += edges;
                    self.size.steps += edges;
                    let mut kernels = program.work_of(command).kernels();
                    if kernels.any(|kernel| matches!(kernel.demand, Demand::Groups(_))) {
                        self.runs.resize(program.steps.len(), 0);
                        self.runs[id.index()] += weight;
                    }
                }
                Step::Sync(sync) | Step::LastPass(sync, _) => {
                    self.size.steps += weight * sync.events.len() as u64;
                }
                Step::Repeat(repeat) => {
                    let body = id.0 + 1..repeat.end.0;
                    steps.start = body.end;
                    let times = repeat.times.get(indices).map_err(|f| (ErrorKind::Input, f))?.0;
                    // A background loop meets its limit as it runs.
                    let times = if repeat.is_background { 1 } else { times };
                    let passes = weight * u64::from(times);
                    self.size.has_timed_loops |= repeat.is_timed();
                    self.size.steps += passes;
                    self.check(id)?;
                    let varies = program.steps[body.start as usize..body.end as usize].iter().any(
                        |step| matches!(step, Step::Repeat(r) if matches!(r.times, Value::Computed(_))),
                    );
                    let (walks, weight) =
                        if varies { (times, weight) } else { (times.min(1), passes) };
                    for index in 0..walks {
                        indices.push(index.into());
                        self.count(body.clone(), weight, indices, outer.or(Some(id)))?;
                        indices.pop();
                    }
                }
                _ => {}
            }
            self.check(outer.unwrap_or(id))?;
        }
        Ok(())
    }

    fn check(&self, culprit: StepId) -> Result<(), (ErrorKind, Fault)> {
        let limit = match self.size {
            Size { commands, .. } if commands > COMMAND_LIMIT => count(COMMAND_LIMIT, "command"),
            Size { steps, .. } if steps > STEP_LIMIT => grouped(STEP_LIMIT) + " steps and passes",
            _ => return Ok(()),
        };
        let fault = self.program[culprit].place.fault(format!("this is over the limit of {limit}"));
        Err((ErrorKind::Limit, fault.help("lower `times`, and extrapolate from the shorter run")))
    }
}
