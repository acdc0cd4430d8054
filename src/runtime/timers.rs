//! Parboil's timers, driven by real markers in the simulated queue.
//!
//! A switch closes the old category, checks on outstanding device work, and opens the new one.

use cmdsim_models::{CommandId, QueueId};
use cmdsim_sim::{Duration, Time};

use super::Runtime;
use super::thread::Action;
use super::wait::{Target, WaitPlan};
use crate::program::command::{CommandKind, Detail, Length};
use crate::program::op::{Enqueue, TimerCategory};
use crate::program::{StepId, ThreadId};
use crate::trace::Event;
use crate::trace::tables::Blocked;

/// A category, with the step whose label names the sub-timer.
type Tag = (TimerCategory, StepId);

#[derive(Debug, Default)]
pub(super) struct Timers {
    current: Option<Tag>,
    since: Time,
    /// Markers not yet harvested.
    markers: Vec<(CommandId, Tag)>,
    batch_start: Time,
    /// Whether the switch in progress has waited for the markers.
    must_harvest: bool,
}

impl TimerCategory {
    fn is_async(self) -> bool {
        matches!(self, Self::Kernel | Self::CopyAsync)
    }

    fn blocks(self) -> bool {
        matches!(self, Self::Copy | Self::None)
    }
}

impl Runtime<'_> {
    fn timer_category(&self) -> TimerCategory {
        self.timers.current.map(|(category, _)| category).unwrap_or_default()
    }

    pub(super) fn close_timer(&mut self, id: ThreadId, new: TimerCategory, queue: QueueId) {
        // Charging nothing registers the sub-timer, which is then reported even if it stays zero.
        self.charge((new, self.threads[id.index()].step), Duration::ZERO);
        self.plan(id, [Action::CheckTimer(new), Action::OpenTimer(new, queue)]);
        if self.timer_category().is_async() {
            self.plan_marker(id, new, queue);
        }
    }

    pub(super) fn check_timer(&mut self, id: ThreadId, new: TimerCategory) {
        let (now, old) = (self.now(), self.timer_category());
        let elapsed = now.since(self.timers.since);
        match self.timers.current {
            Some(_) if old.is_async() => self.add_to(TimerCategory::Driver, String::new(), elapsed),
            Some(tag) => self.charge(tag, elapsed),
            None => {}
        }
        let last = self.timers.markers.last().filter(|_| !old.is_async() || new.blocks());
        let Some(&(last, _)) = last else { return };
        let overlap = if self.trace.records[last].state.is_done() {
            self.harvest()
        } else if new.blocks() {
            self.threads[id.index()].made = Some(last.into());
            self.plan(id, [Action::Begin(WaitPlan::new(Target::Made, Blocked::Wait))]);
            self.timers.must_harvest = true;
            now.since(self.timers.batch_start)
        } else {
            Duration::ZERO
        };
        self.trace.timers.get_or_insert_default().overlap += overlap;
    }

    pub(super) fn open_timer(&mut self, id: ThreadId, new: TimerCategory, queue: QueueId) {
        if std::mem::take(&mut self.timers.must_harvest) {
            self.harvest();
        }
        let (now, tag) = (self.now(), (new, self.threads[id.index()].step));
        (self.timers.current, self.timers.since) = (Some(tag), now);
        match self.timers.markers.last_mut() {
            _ if !new.is_async() => {}
            Some((_, last)) => *last = tag,
            None => {
                self.timers.batch_start = now;
                self.plan_marker(id, new, queue);
            }
        }
    }

    fn plan_marker(&mut self, id: ThreadId, category: TimerCategory, queue: QueueId) {
        let detail = self.trace.details.intern(Detail::default());
        self.threads[id.index()].called = self.now();
        self.plan(id, [Action::TagMarker(category)]);
        let marker =
            Enqueue { kind: CommandKind::Marker, queue, length: Length(0), detail, fault: None };
        self.plan_enqueue(id, marker);
    }

    pub(super) fn tag_marker(&mut self, id: ThreadId, category: TimerCategory) {
        let thread = &self.threads[id.index()];
        let marker = thread.made.and_then(Event::command);
        self.timers.markers.extend(marker.map(|marker| (marker, (category, thread.step))));
    }

    /// Charges the time between each two markers to the earlier one's timer, and returns the sum.
    fn harvest(&mut self) -> Duration {
        let markers = std::mem::take(&mut self.timers.markers);
        let mut total = Duration::ZERO;
        for pair in markers.windows(2) {
            let stamp = |id: CommandId| {
                Some(self.trace.spec().counter.clock_ns(self.trace.records[id].finished.get()?))
            };
            let ends = stamp(pair[0].0).zip(stamp(pair[1].0));
            let time =
                Duration::from_us(ends.map_or(0, |(start, end)| end.saturating_sub(start) / 1_000));
            self.charge(pair[0].1, time);
            total += time;
        }
        total
    }

    fn charge(&mut self, (category, step): Tag, time: Duration) {
        let label = self.trace.program.label_of(step).unwrap_or_default().to_owned();
        self.add_to(category, label, time);
    }

    fn add_to(&mut self, category: TimerCategory, label: String, time: Duration) {
        let entries = &mut self.trace.timers.get_or_insert_default().entries;
        *entries.entry((category, label)).or_default() += time;
    }
}
