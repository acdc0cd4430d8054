//! A shared GPU: contexts keep to their turns and get them, kernels keep to their partitions, and a preemption has
//! its reason.

use std::collections::BTreeMap;
use std::ops::Range;

use cmdsim_models::spec::Preemption;
use cmdsim_models::{GpuId, Interruption, Kernel, Placed, QueueId, SwitchKind, Wave};
use cmdsim_sim::{Duration, Time};

use super::{Checker, Invariant};
use crate::analysis::intervals::Intervals;
use crate::program::Queue;
use crate::reference::timing::{in_partition, is_timed, kernel_alone};
use crate::trace::Command;
use crate::trace::sharing::SetbackCause;

impl Checker<'_> {
    pub(super) fn units_of(&self, queue: QueueId) -> Range<usize> {
        let program = &self.trace.program;
        let units = program
            .partition_of(&program[queue])
            .map_or(0..self.spec.units.count, |own| own.units.clone());
        units.start as usize..units.end as usize
    }

    /// As it runs in its partition.
    pub(super) fn confined(&self, command: Command<'_>, kernel: Kernel) -> Kernel {
        in_partition(
            kernel,
            self.spec.units.count.into(),
            self.units_of(command.queue_id()).len() as u128,
        )
    }

    /// Whether all kernels wait in one line, and none is stopped or held back.
    pub(super) fn is_undivided(&self) -> bool {
        let trace = self.trace;
        trace.program.contexts.len() < 2
            && trace.program.partitions.is_empty()
            && !trace.has_setbacks()
            && !trace.sharing.has_declined
    }

    /// When a wave's room can be used again. A context switch does not wait for that.
    pub(super) fn freed(&self, wave: &Wave) -> Time {
        if wave.groups == 0
            || wave.is_discarded
            || self.kernel_of(wave).is_none_or(|kernel| is_timed(&kernel))
        {
            return wave.end;
        }
        let switches = self.trace.context_switches(self.trace.at(wave.command).queue_id());
        let next = switches.get(switches.partition_point(|switch| switch.start < wave.end).max(1));
        next.map_or(Time::MAX, |switch| switch.start).min(wave.end + self.spec.units.turnaround)
    }

    pub(super) fn sharing(&mut self) {
        let (trace, spec) = (self.trace, self.spec);
        for turns in trace.sharing.turns.values() {
            for pair in turns.windows(2) {
                let cost = pair[1].end.since(pair[1].start);
                let is_right = pair[0].end <= pair[1].start
                    && (spec.context_switch..=spec.context_switch + spec.context_state.times(2))
                        .contains(&cost);
                self.expect(is_right, Invariant::Turns, || {
                    format!(
                        "the context switch at {} does not take the device's time",
                        pair[1].start
                    )
                });
            }
        }
        if self.is_undivided() {
            return;
        }
        for command in
            trace.commands().filter(|command| command.is_kernel() && command.ready().is_some())
        {
            self.keeps_to_its_turns(command);
            self.is_not_starved(command);
            self.preemptions(command);
        }
        self.partitions(trace.placed.as_deref().unwrap_or_default());
        (0..trace.gpus() as u16).for_each(|gpu| self.idling(GpuId(gpu)));
    }

    fn keeps_to_its_turns(&mut self, command: Command<'_>) {
        let (program, queue) = (&self.trace.program, command.queue_id());
        let instance = |queue: &Queue| {
            program
                .partition_of(queue)
                .filter(|own| own.memory.is_some())
                .map(|own| own.units.start)
        };
        let switches = self.trace.context_switches(queue);
        let is_alone = switches.is_empty()
            && program.queues.iter().all(|other| {
                other.gpu != program[queue].gpu
                    || other.context == program[queue].context
                    || instance(other) != instance(&program[queue])
            });
        let is_in_turn = |(start, end): (Time, Time)| {
            let later = switches.partition_point(|switch| switch.end <= start);
            start == end
                || later.checked_sub(1).is_some_and(|own| {
                    program[switches[own].queue].context == program[queue].context
                }) && switches.get(later).is_none_or(|next| next.start >= end)
        };
        // A switch that takes no time, and back again, leaves no pause.
        let spans = command.run_spans().iter().map(|span| (span.start, span.end));
        let holds = is_alone
            || spans
                .chain(command.run().filter(|_| command.run_spans().is_empty()))
                .all(is_in_turn);
        self.expect_of(
            command,
            holds,
            Invariant::Turns,
            "ran while its context did not have the GPU",
        );
    }

    /// While it waits, no lower context runs, and one of its own priority has two slices at most: one that was
    /// under way or already chosen, and one in turn.
    fn is_not_starved(&mut self, command: Command<'_>) {
        let (trace, program) = (self.trace, &self.trace.program);
        let Some(own) = program
            .contexts
            .get(program[command.queue_id()].context.index())
            .filter(|_| !trace.sharing.has_declined)
        else {
            return;
        };
        // Contexts that all stand still take no turns.
        let may_be_stuck = !trace.sharing.spins.is_empty() || !program.injected.is_empty();
        let (mut turns, mut reach) = (BTreeMap::new(), Time::ZERO);
        for setback in [command.setbacks_before_start(), command.setbacks_after_start()].concat() {
            let is_away = matches!(
                setback.cause,
                SetbackCause::Turn(_) | SetbackCause::Switch(SwitchKind::Context)
            );
            let switches = trace.context_switches(command.queue_id());
            let mut of_now = switches
                [switches.partition_point(|switch| switch.end < setback.start)..]
                .iter()
                .take_while(|switch| switch.end == setback.start);
            if std::mem::replace(&mut reach, setback.end) != setback.start
                || !is_away
                || of_now.any(|switch| {
                    program[switch.queue].context == program[command.queue_id()].context
                })
            {
                turns.clear();
            }
            let SetbackCause::Turn(context) = setback.cause else { continue };
            let (other, count) = (
                &program.contexts[context.index()],
                turns.entry(context).and_modify(|count| *count += 1).or_insert(1),
            );
            let is_short = other
                .slice(self.spec)
                .is_none_or(|slice| setback.end.since(setback.start) <= slice);
            let is_fair = other.priority > own.priority
                || other.priority == own.priority && *count <= 2 && (is_short || may_be_stuck);
            self.expect_of(
                command,
                is_fair,
                Invariant::Turns,
                &format!("was kept waiting at {} by the context {}", setback.start, other.name),
            );
        }
    }

    fn preemptions(&mut self, command: Command<'_>) {
        let (trace, spec) = (self.trace, self.spec);
        let mode = trace.program[command.queue_id()].preemption.unwrap_or(spec.preemption);
        let ranks = |checker: &Self, command: Command<'_>| -> Option<Vec<i128>> {
            command
                .kernels()
                .map(|kernel| Some(checker.rank(command, kernel_alone(spec, &kernel))?.0))
                .collect()
        };
        for span in command.run_spans() {
            let Some(Interruption::Preempted { by, lost }) = span.interruption else { continue };
            let restarts = mode == Preemption::Restart && !self.hangs(command.id());
            self.expect_of(
                command,
                mode != Preemption::Group && lost.is_some() == restarts,
                Invariant::Preemption,
                "was not preempted in its queue's way",
            );
            let saves = &trace.sharing.switches;
            let save = saves.get(saves.partition_point(|save| save.start < span.end));
            let is_paid = spec.preemption_cost.is_zero()
                || save.is_some_and(|save| {
                    (save.start, save.end) == (span.end, span.end + spec.preemption_cost)
                });
            self.expect_of(command, is_paid, Invariant::Preemption, "was preempted at no cost");
            let is_justified =
                by.map(|by| trace.at(by)).map_or(trace.device.policy.is_some(), |by| {
                    let outranks =
                        ranks(self, by).zip(ranks(self, command)).is_none_or(|(theirs, own)| {
                            theirs.iter().any(|&rank| rank < own[usize::from(span.kernel)])
                        });
                    outranks
                        && by.context() == command.context()
                        && by.ready().is_some_and(|at| at <= span.end)
                        && by.finished().is_none_or(|at| at >= span.end)
                });
            self.expect_of(
                command,
                is_justified,
                Invariant::Preemption,
                "was preempted by nothing more urgent",
            );
        }
    }

    fn partitions(&mut self, placed: &[Placed]) {
        for spot in placed {
            let command = self.trace.at(self.trace.waves[spot.wave.0 as usize].command);
            let units = self.units_of(command.queue_id());
            self.expect_of(
                command,
                spot.units().all(|unit| units.contains(&unit)),
                Invariant::Capacity,
                "ran outside its partition",
            );
        }
    }

    /// While a kernel waits in its context's turn, something is at work on its units or on those of a partition that
    /// overlaps them, however indirectly.
    fn idling(&mut self, gpu: GpuId) {
        let trace = self.trace;
        let is_here = |queue: QueueId| trace.program[queue].gpu == gpu;
        if trace.sharing.has_declined || trace.placed.is_none() {
            return;
        }
        let mut regions: Vec<_> = (0..trace.program.queues.len() as u32)
            .map(QueueId)
            .filter(|&queue| is_here(queue))
            .map(|queue| self.units_of(queue))
            .collect();
        regions.sort_by_key(|units| units.start);
        regions.dedup_by(|next, known| {
            (next.start < known.end).then(|| known.end = known.end.max(next.end)).is_some()
        });
        let region = |checker: &Self, queue| {
            regions.partition_point(|region| region.end <= checker.units_of(queue).start)
        };
        let mut busy = vec![Vec::new(); regions.len()];
        for wave in trace.waves.iter().filter(|wave| is_here(trace.at(wave.command).queue_id())) {
            let turnaround = self.spec.units.turnaround.times((wave.groups > 0).into());
            busy[region(self, trace.at(wave.command).queue_id())].extend(
                self.trace.pieces(wave).into_iter().chain([(wave.end, wave.end + turnaround)]),
            );
        }
        trace
            .sharing
            .switches
            .iter()
            .filter(|save| is_here(save.queue))
            .for_each(|save| busy[region(self, save.queue)].push((save.start, save.end)));
        let busy: Vec<_> = busy.into_iter().map(Intervals::union).collect();
        for command in
            trace.commands().filter(|command| command.is_kernel() && is_here(command.queue_id()))
        {
            let Some(arrived) = command.ready() else { continue };
            let mut away =
                [command.setbacks_before_start(), command.setbacks_after_start()].concat();
            away.retain(|own| matches!(own.cause, SetbackCause::Turn(_) | SetbackCause::Switch(_)));
            let starts = std::iter::once(arrived).chain(away.iter().map(|own| own.end));
            let mut turns = starts.zip(
                away.iter().map(|own| own.start).chain([command.finished().unwrap_or(trace.end)]),
            );
            let busy = &busy[region(self, command.queue_id())];
            let idle = turns
                .find(|&(start, end)| start < end && busy.within(start, end) < end.since(start));
            let fault =
                format!("waits for units that are idle, after {}", idle.unwrap_or_default().0);
            self.expect_of(command, idle.is_none(), Invariant::NoIdling, &fault);
        }
    }

    /// How long a wave's groups ran.
    pub(super) fn length_of(&self, wave: &Wave) -> Duration {
        self.trace.pieces(wave).into_iter().map(|(start, end)| end.since(start)).sum()
    }

    /// When the event ended that the `until` of a wave's kernel names, or its exchange.
    pub(super) fn spin_end(&self, wave: &Wave) -> Option<Time> {
        if let Some(meeting) = self.trace.at(wave.command).meeting() {
            return (!self.hangs(wave.command)).then_some(meeting.done.unwrap_or(Time::MAX));
        }
        let spin =
            self.trace.sharing.spins.get(&wave.command).filter(|_| !self.hangs(wave.command))?;
        Some(spin.until.and_then(|event| self.trace.end_of(event)).unwrap_or(Time::MAX))
    }
}
