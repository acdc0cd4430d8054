//! Rewrites that give up what a recording fixed: that its kernels meet no others, and how its copies were staged.

use std::sync::Arc;

use cmdsim_models::{Amount, Demand, Share};
use cmdsim_sim::Duration;

use super::command::{Body, RecordedKernel, Replay};
use super::{Program, Step, StepId};
use crate::input::{count, grouped, shorten};

impl Program {
    /// Whether its kernels are on several queues, and so could meet.
    pub fn has_kernels_on_several_queues(&self) -> bool {
        let descriptors = self.commands().map(|(_, command)| &self[command.descriptor]);
        let mut queues = descriptors.filter(|own| own.kind.is_kernel()).map(|own| own.queue);
        queues.next().is_some_and(|first| queues.any(|queue| queue != first))
    }

    /// Sends the recorded kernels that ran alone through the dispatcher, with their shapes and loads. The time of
    /// any other has contention in it already.
    pub fn let_recorded_kernels_contend(&mut self) {
        if !self.has_kernels_on_several_queues() {
            return;
        }
        for id in self.step_ids() {
            let Step::Command(command) = &self.steps[id.index()] else { continue };
            let (attributes, amount) =
                (self.attributes_of(command), self[command.descriptor].amount());
            let (replay, Amount::Time(time)) = (attributes.replay(), amount) else { continue };
            let Some(RecordedKernel { grid, load, ran_alone: true, .. }) = replay.kernel else {
                continue;
            };
            let body = Body::Kernel(grid.map_or(Demand::Share(Share::NONE), Demand::Groups), load);
            if attributes.body == body {
                continue;
            }
            // One that began early only waited for the end of the one before it.
            let descriptor = self.command_mut(id).1;
            *descriptor =
                descriptor.with_amount(Amount::Time(time - replay.overlap.unwrap_or_default()));
            let gap = replay.overlap.map_or(replay.gap, |_| Some(Duration::ZERO));
            self.change_attributes(id, |attributes| {
                (attributes.body, attributes.replay) =
                    (body, Some(Arc::new(Replay { gap, overlap: None, ..replay })));
            });
            self.note_grid(id);
        }
    }

    /// Why the prediction may be too hopeful, if these steps come to run beside other kernels.
    pub fn doubts_about_contention(&self, moved: &[bool]) -> Vec<String> {
        let kernels = self.commands().filter_map(|(id, command)| {
            let attributes = self.attributes_of(command);
            let is_recorded = attributes.replay.is_some() && !attributes.communication;
            (is_recorded && self[command.descriptor].kind.is_kernel())
                .then(|| (moved[id.index()], attributes.replay().kernel))
        });
        let (moved, all): (Vec<_>, Vec<_>) = kernels.unzip();
        if !moved.contains(&true) {
            return Vec::new();
        }
        let doubt = |applies: fn(&Option<RecordedKernel>) -> bool, what: &str| {
            let number = all.iter().filter(|kernel| applies(kernel)).count();
            (number > 0).then(|| {
                format!(
                    "{} of the {} {what}, so the real gain may be smaller",
                    grouped(number),
                    count(all.len(), "kernel")
                )
            })
        };
        let gpu = self.recorded_on.as_deref();
        let is_fitted = gpu.is_some_and(|gpu| gpu.contains("H100") || gpu.contains("H200"));
        let doubts = [
            doubt(
                |kernel| kernel.is_some_and(|own| !own.ran_alone),
                "ran beside others when recorded; those keep their times, and meet no others",
            ),
            doubt(
                |kernel| kernel.is_none_or(|own| own.ran_alone && own.grid.is_none()),
                "came with no launch shape; those take no room",
            ),
            (!is_fitted).then(|| match gpu {
                Some(gpu) => format!(
                    "how kernels slow each other was fitted on an H100, and may differ on {}",
                    shorten(gpu, 40)
                ),
                None => {
                    "the trace does not describe its GPU, so kernels meet as they would on an H100"
                        .to_owned()
                }
            }),
        ];
        doubts.into_iter().flatten().collect()
    }

    /// Whether much of the kernels' time is that of ones which were recorded beside others.
    pub fn was_recorded_sharing(&self) -> bool {
        const MUCH: f64 = 0.2;
        let (mut together, mut all) = (Duration::ZERO, Duration::ZERO);
        for (_, command) in self.commands() {
            let kernel = self.attributes_of(command).replay().kernel;
            if let (Some(kernel), Amount::Time(time)) = (kernel, self[command.descriptor].amount())
            {
                all += time;
                together += if kernel.ran_alone { Duration::ZERO } else { time };
            }
        }
        together.fraction_of(all) >= MUCH
    }

    /// Profilers tell it only in a copy's name.
    pub(super) fn is_recorded_pageable(&self, id: StepId) -> bool {
        let Step::Command(command) = &self.steps[id.index()] else { return false };
        self[command.descriptor].kind.crosses_link()
            && self.attributes_of(command).replay.is_some()
            && matches!(self[command.descriptor].amount(), Amount::Time(_))
            && self.label_of(id).is_some_and(|label| label.contains("Pageable"))
    }

    pub fn is_pageable(&self, id: StepId) -> bool {
        let Step::Command(command) = &self.steps[id.index()] else { return false };
        let varying = command.varying_attributes();
        varying.map_or(self.attributes_of(command).body.is_pageable(), |own| own.is_pageable())
            || self.is_recorded_pageable(id)
    }

    /// Makes a pageable transfer a pinned one.
    pub fn pin(&mut self, id: StepId) {
        self.waits_flush_every_queue = true;
        if self.is_recorded_pageable(id) {
            self.pin_recorded(id);
        }
        self.pin_memory(id);
    }

    fn pin_recorded(&mut self, id: StepId) {
        /// A copy this small is all latency, pinned or not.
        const SMALL: u64 = 64 << 10;
        /// The longest that the call of a pinned copy takes under a profiler.
        const CALL: Duration = Duration::from_us(15);
        // An import puts a wait inside the call just before the copy.
        let before = id.0.checked_sub(1).map(StepId).filter(|&before| {
            matches!(self.steps[before.index()], Step::Sync(_))
                && self
                    .label_of(before)
                    .is_some_and(|call| call.contains("Memcpy") && call.contains("Async"))
        });
        before.into_iter().for_each(|wait| self.drop_sync(wait));
        let mut bytes = None;
        self.change_attributes(id, |attributes| {
            let replay = attributes.replay();
            let [call_time, latency] =
                [replay.call_time, replay.latency].map(|time| time.map(|time| time.min(CALL)));
            attributes.blocking = false;
            attributes.replay = Some(Arc::new(Replay { call_time, latency, ..replay }));
            bytes = replay.bytes.filter(|&bytes| bytes > SMALL);
        });
        let descriptor = self.command_mut(id).1;
        *descriptor =
            bytes.map_or(*descriptor, |bytes| descriptor.with_amount(Amount::Bytes(bytes)));
    }
}
