//! Rewrites that take launches away: removing steps, and fusing kernels.

use std::collections::BTreeSet;
use std::sync::Arc;

use cmdsim_models::{Amount, Demand, Load, Share};
use cmdsim_sim::Duration;

use super::command::{Attributes, Body, CommandKind, Descriptor, GraphRole, Replay};
use super::step::{CommandStep, ReplayValue};
use super::value::DurationValue;
use super::{Program, Reference, Step, StepId};

pub(super) const NOTHING: Step = Step::Work(DurationValue::Fixed(Duration::ZERO));

/// A launch that costs nothing.
fn free(replay: Replay) -> Replay {
    let none = Some(Duration::ZERO);
    Replay { call_time: none, latency: none, gap: none, overlap: None, ..replay }
}

impl Program {
    /// For each step, whether a wait list, a wait, a callback, an `until` or a fault may name it.
    fn named_steps(&self) -> Vec<bool> {
        let mut named = vec![!self.steps_by_name.is_empty(); self.steps.len()];
        let steps = self.references.iter().filter_map(Reference::step);
        let spins = self
            .commands()
            .filter_map(|(_, command)| command.varying.as_ref()?.until.as_ref()?.step());
        steps
            .chain(spins)
            .chain(self.injected.keys().map(|fault| fault.step))
            .for_each(|step| named[step.index()] = true);
        named
    }

    /// Whether it has no wait list or `not_before`, and no part in launching, forking or joining a graph.
    fn waits_for_nothing(&self, command: &CommandStep) -> bool {
        let attributes = self.attributes_of(command);
        let replay = command.varying_attributes().and_then(|own| own.replay.as_ref());
        command.after.is_empty()
            && attributes.replay().not_before.is_none()
            && replay.is_none_or(|own| own.not_before.is_none())
            && attributes.graph.is_none_or(|role| role == GraphRole::Inner)
    }

    /// Commands, host work and waits for the device go. Markers, barriers and user events stay.
    pub fn remove(&mut self, steps: impl IntoIterator<Item = StepId>) {
        let steps = BTreeSet::from_iter(steps);
        self.injected.retain(|command, _| !steps.contains(&command.step));
        let named = self.named_steps();
        for id in steps {
            if self.is_sync(id) {
                self.drop_sync(id);
            }
            match &self.steps[id.index()] {
                Step::Work(_) => self.steps[id.index()] = NOTHING,
                Step::Command(command) if self[command.descriptor].kind.is_marker() => {}
                Step::Command(command) if !named[id.index()] && self.waits_for_nothing(command) => {
                    // Its enqueue may have been what refilled a window.
                    self.waits_flush_every_queue = true;
                    self.steps[id.index()] = NOTHING;
                }
                Step::Command(_) => self.hollow_out(id),
                _ => {}
            }
        }
    }

    /// Leaves of a command only its place in the order, so that what waited for it still waits for what it did.
    fn hollow_out(&mut self, id: StepId) {
        // In an out-of-order queue a marker could wait for more than the command did.
        let (kind, body) = match self.queues.iter().any(|queue| queue.out_of_order) {
            true => (CommandKind::Kernel, Body::Kernel(Demand::Share(Share::NONE), Load::NONE)),
            false => (CommandKind::Marker, Body::Marker),
        };
        let (command, descriptor) = self.command_mut(id);
        if let Some(varying) = &mut command.varying {
            (varying.amount, varying.attributes, varying.buffers) = (None, None, Vec::new());
            varying.until = None;
        }
        *descriptor = Descriptor::new(
            id,
            kind,
            descriptor.queue,
            Amount::Time(Duration::ZERO),
            descriptor.attributes,
        );
        self.change_attributes(id, |attributes| {
            let replay =
                Some(Arc::new(free(Replay { bytes: None, kernel: None, ..attributes.replay() })));
            *attributes =
                Attributes { replay, graph: attributes.graph, ..Attributes::new(kind, body) };
        });
    }

    /// Each matching kernel that follows another in its thread and in-order queue, with only host work
    /// between them, and that other.
    pub fn fusable(&self, matches: &[bool]) -> Vec<(StepId, StepId)> {
        let block_ends = self.steps.iter().filter_map(|step| match step {
            Step::Repeat(repeat) => Some(repeat.end),
            Step::Callback(callback) => Some(callback.end),
            _ => None,
        });
        let breaks: BTreeSet<_> =
            block_ends.chain(self.threads.iter().map(|thread| StepId(thread.steps.end))).collect();
        let (mut pairs, mut last) = (Vec::new(), None);
        for (id, step) in (0..).map(StepId).zip(&self.steps) {
            last = last.filter(|_| !breaks.contains(&id));
            match step {
                Step::Work(_) => {}
                Step::Command(command) => {
                    let Descriptor { kind, queue, .. } = self[command.descriptor];
                    let is_computed = command.has_varying_queue();
                    let fits = matches[id.index()]
                        && kind.is_device_work()
                        && !kind.crosses_link()
                        && !is_computed
                        && !self[queue].out_of_order
                        && !self.attributes_of(command).communication;
                    pairs.extend(
                        last.filter(|&(_, known)| fits && known == queue)
                            .map(|(before, _)| (before, id)),
                    );
                    last = fits.then_some((id, queue));
                }
                _ => last = None,
            }
        }
        pairs
    }

    /// Each run of matching kernels becomes one launch that takes their sum, and the matching host work between
    /// them goes. A kernel that has to stay a command of its own is launched for free.
    pub fn fuse(&mut self, matches: &[bool]) {
        let (named, pairs) = (self.named_steps(), self.fusable(matches));
        let mut merged = None;
        for (before, id) in pairs {
            let between = (before.0 + 1..id.0).map(StepId).filter(|step| matches[step.index()]);
            between.for_each(|step| self.steps[step.index()] = NOTHING);
            let first =
                merged.filter(|&(_, last)| last == before).map_or(before, |(first, _)| first);
            match self.fused_time(first, id).filter(|_| !named[first.index()] && !named[id.index()])
            {
                Some(time) => {
                    let descriptor = self.command_mut(first).1;
                    *descriptor = descriptor.with_amount(Amount::Time(time));
                    self.steps[id.index()] = NOTHING;
                    self.waits_flush_every_queue = true;
                    merged = Some((first, id));
                }
                None => self.launch_for_free(id),
            }
        }
    }

    /// The time of two commands together, if the first can stand for both.
    fn fused_time(&self, first: StepId, second: StepId) -> Option<Duration> {
        let (first, second) = (self.fixed_command(first)?, self.fixed_command(second)?);
        let takes_no_room = |command| {
            matches!(
                self.attributes_of(command).body,
                Body::Kernel(Demand::Share(Share::NONE), _)
                    | Body::Transfer { exclusive: false, .. }
            )
        };
        let needs =
            |command| (&self.attributes_of(command).body, self.attributes_of(command).priority);
        let is_alike =
            needs(first) == needs(second) || takes_no_room(first) && takes_no_room(second);
        let time = self.plain_time(first)? + self.plain_time(second)?;
        (is_alike && self.waits_for_nothing(second)).then_some(time)
    }

    fn fixed_command(&self, id: StepId) -> Option<&CommandStep> {
        match &self.steps[id.index()] {
            Step::Command(command @ CommandStep { varying: None, .. }) => Some(command),
            _ => None,
        }
    }

    /// A command's whole time, if that is one figure and the host does not wait for it.
    fn plain_time(&self, command: &CommandStep) -> Option<Duration> {
        let attributes = self.attributes_of(command);
        match (self[command.descriptor].amount(), &attributes.body) {
            (
                Amount::Time(time),
                Body::Kernel(Demand::Share(_), Load::NONE) | Body::Transfer { .. },
            ) if !attributes.blocking => Some(time),
            _ => None,
        }
    }

    fn launch_for_free(&mut self, id: StepId) {
        if let Some(attributes) = self.varying_attributes_mut(id) {
            let none = || Some(DurationValue::Fixed(Duration::ZERO));
            let kept = *attributes.replay.take().unwrap_or_default();
            attributes.replay = Some(Box::new(ReplayValue {
                call_time: none(),
                latency: none(),
                gap: none(),
                overlap: None,
                ..kept
            }));
        }
        self.change_attributes(id, |attributes| {
            attributes.replay = Some(Arc::new(free(attributes.replay())))
        });
    }
}
