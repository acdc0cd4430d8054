//! When kernels really ran on a GPU that they shared, and what kept them from running in between.

use std::collections::BTreeMap;
use std::ops::Range;

use cmdsim_models::{
    CommandId, ContextId, GpuId, Interruption, MigInstance, QueueId, RunSpan, Switch, SwitchKind,
    Tenancy, Wave,
};
use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::{Command, Event, Trace};
use crate::plan::Plan;
use crate::program::command::TASK_KERNEL_LIMIT;

#[derive(Clone, Debug, Default)]
pub(crate) struct SharingLog {
    /// Of kernels that were stopped, and of all kernels of tasks. In a trace, by command and then by start.
    pub runs: Vec<RunSpan>,
    /// In order of start. In a trace, only those for preemptions.
    pub switches: Vec<Switch>,
    /// The context switches of each MIG instance, or of each whole GPU.
    pub turns: BTreeMap<(GpuId, Option<MigInstance>), Vec<Switch>>,
    pub spins: HashMap<CommandId, SpinRecord>,
    /// For each queue, the picoseconds for which it held what comes to all the device's threads. Without a
    /// scheduler, this leaves out kernels with a share and no load.
    pub occupancy: Vec<f64>,
    /// Whether a user's policy ever left a command waiting by choice.
    pub has_declined: bool,
}

/// Of a kernel with an `until`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpinRecord {
    /// `None` if it was never made.
    pub until: Option<Event>,
    /// When its first groups were done, if that was before the event's end.
    pub since: Option<Time>,
}

/// A stretch in which a kernel that had arrived got no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setback {
    pub start: Time,
    pub end: Time,
    pub cause: SetbackCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SetbackCause {
    /// This other context had the GPU.
    Turn(ContextId),
    /// State was being saved or restored.
    Switch(SwitchKind),
    /// By this command, or by a user's policy.
    Preempted(Option<CommandId>),
    /// It ran, but had to restart because of this command.
    LostWork(Option<CommandId>),
}

impl SharingLog {
    pub fn until(&mut self, kernel: CommandId, event: Event) {
        self.spins.entry(kernel).or_default().until = Some(event);
    }

    pub fn occupied(&mut self, queue: QueueId, picoseconds: f64) {
        self.occupancy.resize(self.occupancy.len().max(queue.index() + 1), 0.0);
        self.occupancy[queue.index()] += picoseconds;
    }

    pub(super) fn finish(mut self, plan: &Plan) -> Self {
        self.runs.sort_by_key(|span| (span.command, span.start));
        for switch in self.switches.extract_if(.., |switch| switch.kind == SwitchKind::Context) {
            let Tenancy { gpu, instance, .. } = plan.tenancy(switch.queue);
            self.turns.entry((gpu, instance)).or_default().push(switch);
        }
        self
    }
}

impl Trace {
    /// Those that a queue's context takes part in.
    pub(crate) fn context_switches(&self, queue: QueueId) -> &[Switch] {
        let Tenancy { gpu, instance, .. } = self.plan.tenancy(queue);
        self.sharing.turns.get(&(gpu, instance)).map_or(&[], Vec::as_slice)
    }

    /// Every context switch, and every pause for the cost of a preemption.
    pub(crate) fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.sharing.turns.values().flat_map(|turns| &turns[1..]).chain(&self.sharing.switches)
    }

    /// The waves of each command that has several. A timed kernel's are left out, since its slowdowns say what held it up.
    pub(crate) fn untimed_waves(&self) -> HashMap<CommandId, Vec<&Wave>> {
        let mut waves = HashMap::<_, Vec<_>>::default();
        for wave in &self.waves {
            let kernel = self.at(wave.command).kernels().nth(wave.kernel.into());
            if !kernel.is_some_and(|own| own.is_timed()) {
                waves.entry(wave.command).or_default().push(wave);
            }
        }
        waves
    }

    /// The parts of a wave in which its kernel was not suspended.
    pub(crate) fn pieces(&self, wave: &Wave) -> Vec<(Time, Time)> {
        let (command, spans) = (self.at(wave.command), self.at(wave.command).run_spans());
        // The spans of a single kernel do not overlap, so its earlier ones need no look.
        let first = if command.kernels().count() > 1 {
            0
        } else {
            spans.partition_point(|span| span.end < wave.start)
        };
        let own = spans[first..]
            .iter()
            .take_while(|span| span.start <= wave.end)
            .filter(|span| span.kernel == wave.kernel && span.end >= wave.start);
        // A run that is cut off ends the span, but not the wave.
        let end = |span: &RunSpan| span.interruption.map_or(wave.end, |_| span.end.min(wave.end));
        let pieces: Vec<_> = own.map(|span| (span.start.max(wave.start), end(span))).collect();
        if pieces.is_empty() { vec![(wave.start, wave.end)] } else { pieces }
    }

    /// Whom or what a setback is put down to.
    pub(crate) fn culprit(&self, cause: SetbackCause) -> &str {
        match cause {
            SetbackCause::Turn(context) => &self.program.contexts[context.index()].name,
            SetbackCause::Switch(SwitchKind::Context) => "context switch",
            SetbackCause::Switch(SwitchKind::Preemption) => "preemption cost",
            SetbackCause::Preempted(by) | SetbackCause::LostWork(by) => {
                by.map_or("the policy", |by| self.at(by).group())
            }
        }
    }

    /// Whether any kernel was stopped, or had to wait for its context's turn.
    pub(crate) fn has_setbacks(&self) -> bool {
        self.switches().next().is_some()
            || self.sharing.runs.iter().any(|span| span.interruption.is_some())
    }
}

impl<'t> Command<'t> {
    /// The name of its queue's context, if the scenario has contexts.
    pub fn context(&self) -> Option<&'t str> {
        self.trace.program.context_name(self.queue_id())
    }

    /// The name of its queue's partition.
    pub fn partition(&self) -> Option<&'t str> {
        let program = &self.trace.program;
        program.partition_of(&program[self.queue_id()]).map(|partition| &*partition.name)
    }

    /// When it ran, in order: from its start to its end, but for the times in which it was preempted or its context
    /// did not have the GPU. The last ends with the run if the command did not. A marker has none.
    ///
    /// ```
    /// let scenario: cmdsim::Scenario = r#"Scenario(
    ///     contexts: [(name: "c", count: 2)],
    ///     queues: [(name: "q", count: 2, context: "c{i}")],
    ///     host: [Kernel(name: "a", queue: "q0", time: "3ms"), Kernel(queue: "q1", time: "3ms")],
    /// )"#.parse()?;
    /// let trace = scenario.run()?;
    /// let spans = trace.command("a").unwrap().running_intervals();
    /// assert_eq!(format!("{} to {}", spans[1].start, spans[1].end), "4 ms to 5 ms");
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn running_intervals(&self) -> Vec<Range<Time>> {
        self.intervals().map(|(start, end)| start..end).collect()
    }

    pub(crate) fn intervals(&self) -> impl Iterator<Item = (Time, Time)> + use<'t> {
        let (run, pauses) = (self.run(), self.pauses());
        let (mut from, last) = (run.map(|run| run.0), run.map(|run| (run.1, Time::MAX)));
        let (stops, end) = (
            pauses.into_iter().map(|pause| (pause.start, pause.end)).chain(last),
            self.finished().is_none().then_some(self.trace.end),
        );
        // One that was still stopped when the run ended has no last interval.
        stops.filter_map(move |(stop, next)| {
            Some((
                std::mem::replace(&mut from, Some(next).filter(|&next| Some(next) != end))?,
                stop,
            ))
        })
    }

    /// From its start to its end, less the time for which it was stopped.
    pub(crate) fn running_time(&self) -> Duration {
        self.intervals().map(|(start, end)| end.since(start)).sum()
    }

    pub(crate) fn was_stopped(&self) -> bool {
        self.run_spans().iter().any(|span| span.interruption.is_some()) || !self.pauses().is_empty()
    }

    /// When a kernel or transfer really kept the GPU busy.
    pub(crate) fn busy_intervals(&self) -> impl Iterator<Item = (Time, Time)> + use<'t> {
        let is_work = self.kind().is_device_work();
        self.intervals().filter(move |_| is_work)
    }

    /// Empty for a single kernel that was never stopped.
    pub(crate) fn run_spans(&self) -> &'t [RunSpan] {
        let runs = &self.trace.sharing.runs;
        let later = &runs[runs.partition_point(|span| span.command < self.id)..];
        &later[..later.partition_point(|span| span.command == self.id)]
    }

    /// The times between its start and its end in which none of its kernels ran, since they had been stopped.
    pub(crate) fn pauses(&self) -> Vec<Pause> {
        let (spans, mut pauses) = (self.run_spans(), Vec::<Pause>::new());
        let (mut reach, mut stopped) = ((Time::ZERO, None), [false; TASK_KERNEL_LIMIT]);
        let starts = spans
            .iter()
            .skip(1)
            .map(|span| span.start)
            .chain([self.finished().unwrap_or(self.trace.end)]);
        let mut latest = None;
        for (span, next) in spans.iter().zip(starts) {
            stopped[usize::from(span.kernel)] = span.interruption.is_some();
            latest = span.interruption.or(latest);
            reach =
                if span.end >= reach.0 { (span.end, span.interruption.or(latest)) } else { reach };
            if let (start, Some(why)) = reach
                && start < next
                && stopped.contains(&true)
            {
                pauses.push(Pause { start, end: next, why });
            } else if reach.0 < next {
                // The slice has ended between two kernels of a task.
                for away in self.turns_of_others(reach.0, next) {
                    let start = pauses
                        .pop_if(|last| last.end == away.start)
                        .map_or(away.start, |last| last.start);
                    pauses.push(Pause { start, end: away.end, why: Interruption::ContextSwitch });
                }
            }
        }
        pauses
    }

    /// When it only kept its room, and the event that it waited for.
    pub(crate) fn spin(&self) -> Option<(Time, Time, Option<Event>)> {
        let SpinRecord { until, since } =
            *self.trace.sharing.spins.get(&self.id).filter(|_| self.meeting().is_none())?;
        let end = until.and_then(|event| self.trace.end_of(event)).unwrap_or(self.trace.end);
        since.filter(|&since| since < end).map(|since| (since, end, until))
    }

    /// All between its arrival and its start, in order.
    pub(crate) fn setbacks_before_start(&self) -> Vec<Setback> {
        self.setbacks_between(Time::ZERO, Time::MAX)
    }

    /// The same, within a stretch.
    pub(crate) fn setbacks_between(&self, from: Time, until: Time) -> Vec<Setback> {
        let Some(start) = self
            .ready()
            .map(|at| at.max(from))
            .filter(|_| self.is_kernel() && !self.trace.plan.tenancies.is_empty())
        else {
            return Vec::new();
        };
        let (end, saves) =
            (self.started().unwrap_or(self.trace.end).min(until), &self.trace.sharing.switches);
        let saves = saves[saves.partition_point(|save| save.end <= start)..]
            .iter()
            .take_while(|save| save.start < end);
        let cause = SetbackCause::Switch(SwitchKind::Preemption);
        let own = saves.filter(|save| save.queue == self.queue_id());
        let mut all = self.turns_of_others(start, end);
        all.extend(own.map(|save| Setback {
            start: save.start.max(start),
            end: save.end.min(end),
            cause,
        }));
        in_turn(all)
    }

    /// All between its start and its end, in order.
    pub(crate) fn setbacks_after_start(&self) -> Vec<Setback> {
        let mut all = Vec::new();
        let mut resumed = self.started().unwrap_or_default();
        for Pause { start, end, why } in self.pauses() {
            let turns = self.turns_of_others(start, end);
            let by = if let Interruption::Preempted { by, .. } = why { by } else { None };
            if let Interruption::Preempted { lost: Some(lost), .. } = why {
                all.push(Setback {
                    start: (start - lost).max(resumed),
                    end: start,
                    cause: SetbackCause::LostWork(by),
                });
            }
            let saves = &self.trace.sharing.switches;
            let of_now = saves[saves.partition_point(|save| save.start < start)..]
                .iter()
                .take_while(|save| save.start == start);
            let preemptor = by.map_or(self.queue_id(), |by| self.trace.at(by).queue_id());
            let cause = SetbackCause::Switch(SwitchKind::Preemption);
            let paid = turns.first().map_or(end, |turn| turn.start);
            all.extend(of_now.filter(|save| save.queue == preemptor).map(|save| Setback {
                start,
                end: save.end.min(paid),
                cause,
            }));
            // What is left of a pause once its context is back is a wait for its room.
            let gaps = std::iter::once(start)
                .chain(turns.iter().map(|turn| turn.end))
                .zip(turns.iter().map(|turn| turn.start).chain([end]));
            all.extend(gaps.map(|(start, end)| Setback {
                start,
                end,
                cause: SetbackCause::Preempted(by),
            }));
            all.extend(turns);
            resumed = end;
        }
        in_turn(all)
    }

    /// The parts of a stretch in which its context did not have the GPU.
    fn turns_of_others(&self, from: Time, to: Time) -> Vec<Setback> {
        let (trace, queue) = (self.trace, self.queue_id());
        let switches = trace.context_switches(queue);
        let switches =
            &switches[switches.partition_point(|switch| switch.start <= from).saturating_sub(1)..];
        let ends = switches.iter().skip(1).map(|next| next.start).chain([to]);
        let turns = switches.iter().zip(ends).take_while(|(switch, _)| switch.start < to).flat_map(
            |(switch, end)| {
                let context = trace.program[switch.queue].context;
                let turn = (context != trace.program[queue].context).then_some((
                    switch.end,
                    end,
                    SetbackCause::Turn(context),
                ));
                std::iter::once((
                    switch.start,
                    switch.end,
                    SetbackCause::Switch(SwitchKind::Context),
                ))
                .chain(turn)
            },
        );
        let within = turns.map(|(start, end, cause)| Setback {
            start: start.max(from),
            end: end.min(to),
            cause,
        });
        within.filter(|own| own.start < own.end).collect()
    }
}

/// A time in which a command that had started did not run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pause {
    pub start: Time,
    pub end: Time,
    pub why: Interruption,
}

/// Sorted, and with each cut to what those before it leave.
fn in_turn(mut all: Vec<Setback>) -> Vec<Setback> {
    let mut reach = Time::ZERO;
    all.sort_by_key(|own| own.start);
    all.retain_mut(|own| {
        own.start = own.start.max(reach);
        reach = reach.max(own.end);
        own.start < own.end
    });
    all
}
