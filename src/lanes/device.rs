//! The lanes of the queues and the engines.

use cmdsim_models::{QueueId, SwitchKind};
use cmdsim_sim::Time;
use foldhash::HashMap;

use super::{Bar, BarRole, Lane, LaneKind, Lanes, Subject, TagsId};
use crate::analysis::profile::Grouping;
use crate::trace::sharing::{Setback, SetbackCause};
use crate::trace::{Command, Outcome, Trace};

/// So many commands show every turn of other contexts that they wait through. Later ones leave out the turns that
/// their queue's lane has already, since a backlog would repeat them without end.
const ALL_TURNS: usize = 256;

impl Lanes {
    pub(super) fn add_queues_and_engines(&mut self, trace: &Trace) {
        let mut queues: Vec<_> = (0..trace.program.queues.len() as u32)
            .map(|index| queue_lane(trace, QueueId(index)))
            .collect();
        let mut engines: Vec<_> = (trace.plan.topology.engines())
            .map(|(_, engine)| Lane {
                gpu: Some(engine.gpu).filter(|_| trace.gpus() > 1),
                ..Lane::new(LaneKind::Engines, engine.name)
            })
            .collect();
        let (mut tags_of, mut turns_shown) =
            (HashMap::default(), vec![self.window.0; queues.len()]);
        let mut routes = foldhash::HashSet::default();
        for command in trace.commands() {
            // One that only waits throughout the window would show nothing.
            let start = command.started().or(command.finished()).unwrap_or(command.queued());
            if !self.shows((start, command.finished().unwrap_or(Time::MAX))) {
                continue;
            }
            let queue = command.queue_id();
            let tags = *tags_of.entry((command.record().step, queue)).or_insert_with(|| {
                routes.extend(command.engine().map(|engine| (queue, engine.index())));
                self.tags_of(trace, command)
            });
            self.commands += 1;
            let (bars, shown) = (&mut queues[queue.index()].bars, &mut turns_shown[queue.index()]);
            let first = bars.len();
            let since = if self.commands <= ALL_TURNS { self.window.0 } else { *shown };
            self.add_waits(trace, bars, command, since, tags);
            *shown = command.started().unwrap_or(trace.end).max(*shown);
            self.add_run(trace, bars, command, tags);
            if let Some(engine) = command.engine() {
                engines[engine.index()]
                    .bars
                    .extend(bars[first..].iter().filter(|bar| bar.is_solid()));
            }
            if bars.len() == first {
                let span = (command.queued(), command.queued());
                bars.push(Bar::new(span, BarRole::Queued, Subject::Event(command.event()), tags));
            }
        }
        let has_switches = self.add_switches(trace, &mut engines);
        let used = |lanes: &[Lane]| lanes.iter().filter(|lane| !lane.bars.is_empty()).count();
        self.engines_repeat_queues = !has_switches
            && (used(&queues) <= 1 || [used(&queues), used(&engines)] == [routes.len(); 2]);
        // Each GPU's queues say enough, and there are lanes enough.
        self.engines_repeat_queues |= trace.gpus() > 1 && !has_switches;
        queues.sort_by_key(|lane| lane.gpu);
        self.add(queues.into_iter().chain(engines));
    }

    pub(super) fn tags_of(&mut self, trace: &Trace, command: Command<'_>) -> TagsId {
        let module = Grouping::Module.of(&trace.program, command.record().step);
        self.tag([Some(command.group()), Some(command.queue()), command.context(), module])
    }

    fn add_waits(
        &self,
        trace: &Trace,
        bars: &mut Vec<Bar>,
        command: Command<'_>,
        turns_since: Time,
        tags: TagsId,
    ) {
        let leaves = command.started().or(command.finished());
        let until = leaves.unwrap_or(trace.end);
        let flushed = command.flushed().unwrap_or(until);
        let turns = command.setbacks_between(turns_since, self.window.1).into_iter();
        let waits =
            [((command.queued(), flushed), BarRole::Queued), ((flushed, until), BarRole::Flushed)]
                .into_iter()
                .chain(turns.map(|turn| ((turn.start, turn.end), BarRole::SliceWait)))
                .chain(
                    leaves.is_none().then(|| ((trace.end, self.for_ever(trace)), BarRole::Stuck)),
                );
        let subject = Subject::Event(command.event());
        bars.extend(
            waits
                .filter(|((start, end), _)| start < end)
                .map(|(span, role)| Bar::new(span, role, subject, tags)),
        );
    }

    fn add_run(&mut self, trace: &Trace, bars: &mut Vec<Bar>, command: Command<'_>, tags: TagsId) {
        let subject = Subject::Event(command.event());
        let is_stuck = command.finished().is_none() && trace.outcome == Outcome::Deadlock;
        let (spin, has_failed) = (command.spin(), command.status().is_failure());
        let is_hung = is_stuck
            && spin.is_none()
            && command.waits_for_peers().is_none()
            && !command.was_stopped();
        let role = if has_failed || is_hung { BarRole::Failed } else { role_of(command) };
        let for_ever = self.for_ever(trace);
        let stretched = |end: Time| if is_stuck && end == trace.end { for_ever } else { end };
        let setbacks = command.setbacks_after_start();
        let mut lost =
            setbacks.iter().filter(|own| matches!(own.cause, SetbackCause::LostWork(_))).peekable();
        for (start, end) in command.intervals().map(|(start, end)| (start, stretched(end))) {
            let spin = spin.map(|(from, to, _)| (from, stretched(to), BarRole::Spinning));
            let peers = command
                .waits_for_peers()
                .map(|(from, to)| (from, stretched(to), BarRole::PeerWait));
            let lost = lost
                .next_if(|own| own.end <= end)
                .map(|own| (own.start, own.end, BarRole::LostWork));
            let (from, to, other) = lost.or(spin).or(peers).unwrap_or((end, end, role));
            let (from, to) = (from.clamp(start, end), to.clamp(start, end));
            let parts = [((start, from), role), ((from, to), other), ((to, end), role)];
            let shown = parts.into_iter().filter(|((from, to), _)| from < to);
            let instant = (start == end).then_some(((start, end), role));
            bars.extend(
                shown.chain(instant).map(|(span, role)| Bar::new(span, role, subject, tags)),
            );
        }
        for Setback { start, end, cause } in setbacks {
            let label = match cause {
                SetbackCause::Turn(_) => format!("waits for context {}", trace.culprit(cause)),
                SetbackCause::Preempted(_) => format!("preempted by {}", trace.culprit(cause)),
                SetbackCause::Switch(_) => format!("waits for the {}", trace.culprit(cause)),
                SetbackCause::LostWork(_) => continue,
            };
            bars.push(Bar::new(
                (start, end),
                BarRole::Stopped,
                subject,
                self.labelled(Some(&label)),
            ));
        }
        match command.finished() {
            Some(end) if command.kind().is_marker() => {
                let role = if has_failed { BarRole::Failure } else { BarRole::Marker };
                bars.push(Bar::new((command.started().unwrap_or(end), end), role, subject, tags));
            }
            Some(end) if has_failed => {
                bars.push(Bar::new((end, end), BarRole::Failure, subject, tags))
            }
            _ => {}
        }
    }

    /// Returns whether there are any. Each is tagged with the queue and the context that it is for.
    fn add_switches(&mut self, trace: &Trace, engines: &mut [Lane]) -> bool {
        let mut is_any = false;
        for switch in trace.switches() {
            let span = (switch.start, switch.end.min(trace.end));
            if span.0 < span.1 && self.shows(span) {
                let tags = self.tag([
                    Some(trace.culprit(SetbackCause::Switch(switch.kind))),
                    Some(&trace.program[switch.queue].name),
                    trace
                        .program
                        .context_name(switch.queue)
                        .filter(|_| switch.kind == SwitchKind::Context),
                    None,
                ]);
                let engine = trace.plan.queue(switch.queue).routes.compute;
                engines[engine.index()].bars.push(Bar::new(
                    span,
                    BarRole::Switch,
                    Subject::None,
                    tags,
                ));
                is_any = true;
            }
        }
        is_any
    }
}

pub(super) fn role_of(command: Command<'_>) -> BarRole {
    if command.attributes().communication {
        BarRole::Communication
    } else {
        BarRole::of(command.kind())
    }
}

fn queue_lane(trace: &Trace, id: QueueId) -> Lane {
    let (program, queue) = (&trace.program, &trace.program[id]);
    let homes = [
        program.context_name(id).map(|name| format!(", context {name}")),
        program.partition_of(queue).map(|own| format!(", partition {}", own.name)),
    ];
    Lane {
        home: homes.into_iter().flatten().collect(),
        gpu: Some(queue.gpu).filter(|_| trace.gpus() > 1),
        ..Lane::new(LaneKind::Queues, &*queue.name)
    }
}
