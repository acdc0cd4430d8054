//! The lanes of the host: its threads, timed loops and user events.

use cmdsim_sim::Time;

use super::{Bar, BarRole, Lane, LaneKind, Lanes, Subject, TagsId};
use crate::analysis::response::Pass;
use crate::input::count;
use crate::program::ThreadId;
use crate::trace::tables::{Activity, HostSpan, UserRecord};
use crate::trace::{Event, Outcome, Trace, UserId};

/// More user events than this share a lane.
const MOST_EVENTS: usize = 8;

/// The parts of a stretch that no span covers.
fn uncovered(spans: &[HostSpan], (from, to): (Time, Time)) -> impl Iterator<Item = (Time, Time)> {
    let later = &spans[spans.partition_point(|span| span.end <= from)..];
    let within = later.iter().take_while(move |span| span.start < to);
    let starts = std::iter::once(from).chain(within.clone().map(|span| span.end));
    starts.zip(within.map(|span| span.start).chain([to])).filter(|(start, end)| start < end)
}

impl Lanes {
    pub(super) fn add_threads(&mut self, trace: &Trace) {
        let unlabelled = self.labelled(None);
        let mut lanes: Vec<_> = (0..trace.threads.len() as u32)
            .map(ThreadId)
            .map(|id| Lane {
                thread: Some(id),
                ..Lane::new(LaneKind::Host, trace.program.thread_name(id))
            })
            .collect();
        let mut reached = vec![Time::ZERO; lanes.len()];
        for command in trace.commands() {
            let (thread, (start, end)) = (command.thread_id().index(), command.call());
            let (spans, bars) = (&trace.threads[thread].spans, &mut lanes[thread].bars);
            let (since, start) = (reached[thread], start.max(reached[thread]));
            if start < end {
                self.add_calls(bars, spans, (since, start), Subject::None, unlabelled);
                let subject = Subject::Event(command.event());
                self.add_calls(bars, spans, (start, end), subject, unlabelled);
                reached[thread] = end;
            }
        }
        for ((mut lane, thread), since) in lanes.into_iter().zip(&trace.threads).zip(reached) {
            let rest = (since, thread.end.unwrap_or(trace.end));
            self.add_calls(&mut lane.bars, &thread.spans, rest, Subject::None, unlabelled);
            self.add_spans(trace, &mut lane.bars, &thread.spans);
            if thread.end.is_none() && trace.outcome == Outcome::Deadlock {
                let span = (trace.end, self.for_ever(trace));
                lane.bars.push(Bar::new(span, BarRole::Stuck, Subject::None, unlabelled));
            }
            self.add([lane]);
        }
    }

    /// Whatever no span covers is calls.
    fn add_calls(
        &self,
        bars: &mut Vec<Bar>,
        spans: &[HostSpan],
        stretch: (Time, Time),
        subject: Subject,
        tags: TagsId,
    ) {
        if stretch.0 >= stretch.1 || !self.shows(stretch) {
            return;
        }
        let mut parts = uncovered(spans, stretch).peekable();
        // An enqueue that blocks at once has still been called.
        let is_hidden = parts.peek().is_none_or(|part| part.0 > stretch.0);
        let start = (is_hidden && subject != Subject::None).then_some((stretch.0, stretch.0));
        let shown = start.into_iter().chain(parts).filter(|&part| self.shows(part));
        bars.extend(shown.map(|part| Bar::new(part, BarRole::Call, subject, tags)));
    }

    fn add_spans(&mut self, trace: &Trace, bars: &mut Vec<Bar>, spans: &[HostSpan]) {
        let program = &trace.program;
        // An import splits host work wherever the nesting changes, which is far finer than what it is put down to.
        let is_same_work = |a: &HostSpan, b: &HostSpan| {
            !program.ranges.is_empty()
                && (a.activity, b.activity, a.end) == (Activity::Work, Activity::Work, b.start)
                && program.work_title(a.step) == program.work_title(b.step)
        };
        for same in spans.chunk_by(is_same_work) {
            let (HostSpan { step, activity, cause, start, .. }, end) =
                (same[0], same[same.len() - 1].end);
            if !self.shows((start, end)) {
                continue;
            }
            let (role, tags) = match activity {
                Activity::Work if program.is_late_start(step) => continue,
                Activity::Work => {
                    let is_named =
                        program.label_of(step).is_some() || program[step].range.is_some();
                    (BarRole::HostWork, self.labelled(is_named.then(|| program.work_title(step))))
                }
                Activity::Blocked(call) => {
                    let title = program[step].range.and_then(|_| program.sync_title(step));
                    let title = title.unwrap_or_else(|| format!("{call:?}"));
                    (BarRole::HostWait, self.labelled(Some(&title)))
                }
                Activity::TimedOut => (BarRole::HostWait, self.labelled(Some("Wait (timed out)"))),
                Activity::Sleep(_) | Activity::Idle(_) => continue,
            };
            bars.push(Bar::new(
                (start, end),
                role,
                cause.map_or(Subject::None, Subject::Event),
                tags,
            ));
            if activity == Activity::TimedOut {
                bars.push(Bar::new((end, end), BarRole::Failure, Subject::None, tags));
            }
        }
    }

    pub(super) fn add_loops(&mut self, trace: &Trace) {
        for timed in trace.timed_loops() {
            let (mut lane, tags) = (Lane::new(LaneKind::Loops, timed.name), self.labelled(None));
            for (position, pass) in (0..).zip(&timed.passes) {
                let parts = self.parts_of(trace, pass).into_iter().flatten();
                let first = lane.bars.len();
                lane.bars.extend(
                    parts.map(|(span, role)| Bar::new(span, role, Subject::Pass(position), tags)),
                );
                if !lane.bars[first..].iter().any(|bar| self.shows((bar.start, bar.end))) {
                    lane.bars.truncate(first);
                }
            }
            self.add([lane]);
        }
    }

    fn parts_of(&self, trace: &Trace, pass: &Pass) -> [Option<((Time, Time), BarRole)>; 5] {
        let (release, done) = (pass.release, pass.done.unwrap_or(self.for_ever(trace)));
        // One that failed has missed its deadline from the start.
        let missed_from =
            pass.deadline.filter(|_| pass.missed).map(|due| if due < done { due } else { release });
        let in_time = missed_from.unwrap_or(done);
        let due = pass.deadline.filter(|&due| due <= self.window.1);
        [
            (missed_from != Some(release)).then_some(((release, in_time), BarRole::Response)),
            missed_from.map(|from| ((from, done), BarRole::Late)),
            due.filter(|&due| done < due).map(|due| ((done, due), BarRole::Slack)),
            Some(((release, release), BarRole::Release)),
            due.map(|due| ((due, due), BarRole::Deadline)),
        ]
    }

    pub(super) fn add_user_events(&mut self, trace: &Trace) {
        // One that is signalled as it is made, like an import's hand-overs, holds nothing up.
        let is_shown = |user: &UserRecord| match user.signal {
            Some(signal) => {
                (signal.at > user.created || signal.error.is_some())
                    && self.shows((user.created, signal.at))
            }
            None => user.created <= self.window.1,
        };
        let users: Vec<_> =
            (0..).map(UserId).zip(&trace.users).filter(|(_, user)| is_shown(user)).collect();
        let stuck: foldhash::HashSet<Event> =
            trace.deadlock.iter().flat_map(|deadlock| &deadlock.chain).copied().collect();
        let mut shared = Lane::new(LaneKind::Events, count(users.len(), "event"));
        let tags = self.labelled(None);
        for &(id, user) in &users {
            let event = Event::from(id);
            let end = user.signal.map_or(trace.end, |signal| signal.at);
            let last = match user.signal {
                Some(signal) if signal.error.is_some() => ((end, end), BarRole::Failure),
                Some(_) => ((end, end), BarRole::Signal),
                None if stuck.contains(&event) => ((end, self.for_ever(trace)), BarRole::Stuck),
                None => ((end, self.for_ever(trace)), BarRole::Flushed),
            };
            let bars = [((user.created, end), BarRole::Flushed), last]
                .map(|(span, role)| Bar::new(span, role, Subject::Event(event), tags));
            if users.len() <= MOST_EVENTS {
                self.add([Lane {
                    bars: bars.into(),
                    ..Lane::new(LaneKind::Events, trace.name_of(event))
                }]);
            } else {
                shared.bars.extend(bars);
            }
        }
        self.add([shared]);
    }
}
