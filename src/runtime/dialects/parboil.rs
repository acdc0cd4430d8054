//! Parboil's timers, driven by real markers in the simulated queue.
//!
//! A switch closes the old category, checks on outstanding device work, and opens the new one.

use cmdsim_models::{Amount, CommandId, QueueId};
use cmdsim_sim::{Duration, Time};

use crate::program::command::{Attributes, Body, CommandKind, Descriptor};
use crate::program::stage::TimerCategory;
use crate::program::{StepId, ThreadId};
use crate::runtime::Runtime;
use crate::runtime::host::{Action, Target, WaitRequest};
use crate::trace::Event;
use crate::trace::tables::{Blocked, TimerTotals};

/// The rest of a switch, after a marker's enqueue or a wait.
#[derive(Clone, Copy, Debug, Hash)]
pub(in crate::runtime) enum TimerAction {
    Check(TimerCategory),
    Open(TimerCategory, QueueId),
    /// The marker just enqueued belongs to the timers.
    TagMarker(TimerCategory),
}

/// A category, with the step whose label names the sub-timer.
type Tag = (TimerCategory, StepId);

#[derive(Clone, Debug, Default)]
pub(in crate::runtime) struct Parboil {
    pub totals: Option<TimerTotals>,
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
        self.parboil.current.map(|(category, _)| category).unwrap_or_default()
    }

    pub(in crate::runtime) fn go_on_switching(&mut self, id: ThreadId, action: TimerAction) {
        match action {
            TimerAction::Check(new) => self.check_timer(id, new),
            TimerAction::Open(new, queue) => self.open_timer(id, new, queue),
            TimerAction::TagMarker(category) => self.tag_marker(id, category),
        }
    }

    pub(in crate::runtime) fn switch_timer(
        &mut self,
        id: ThreadId,
        new: TimerCategory,
        queue: QueueId,
    ) {
        // Charging nothing registers the sub-timer, which is then reported even if it stays zero.
        self.charge((new, self.host[id].step), Duration::ZERO);
        self.do_next(
            id,
            [TimerAction::Check(new), TimerAction::Open(new, queue)].map(Action::Timer),
        );
        if self.timer_category().is_async() {
            self.enqueue_marker(id, new, queue);
        }
    }

    fn check_timer(&mut self, id: ThreadId, new: TimerCategory) {
        let (now, old) = (self.now().recorded(), self.timer_category());
        let elapsed = now.since(self.parboil.since);
        match self.parboil.current {
            Some(_) if old.is_async() => self.add_to(TimerCategory::Driver, String::new(), elapsed),
            Some(tag) => self.charge(tag, elapsed),
            None => {}
        }
        let last = self.parboil.markers.last().filter(|_| !old.is_async() || new.blocks());
        let Some(&(last, _)) = last else { return };
        let overlap = if self.commands[last].life.has_ended() {
            self.harvest()
        } else if new.blocks() {
            self.host[id].made = Some(last.into());
            self.do_next(id, [Action::BeginWait(WaitRequest::new(Target::Made, Blocked::Wait))]);
            self.parboil.must_harvest = true;
            now.since(self.parboil.batch_start)
        } else {
            Duration::ZERO
        };
        self.parboil.totals.get_or_insert_default().overlap += overlap;
    }

    fn open_timer(&mut self, id: ThreadId, new: TimerCategory, queue: QueueId) {
        if std::mem::take(&mut self.parboil.must_harvest) {
            self.harvest();
        }
        let (now, tag) = (self.now().recorded(), (new, self.host[id].step));
        (self.parboil.current, self.parboil.since) = (Some(tag), now);
        match self.parboil.markers.last_mut() {
            _ if !new.is_async() => {}
            Some((_, last)) => *last = tag,
            None => {
                self.parboil.batch_start = now;
                self.enqueue_marker(id, new, queue);
            }
        }
    }

    fn enqueue_marker(&mut self, id: ThreadId, category: TimerCategory, queue: QueueId) {
        let (kind, step) = (CommandKind::Marker, self.host[id].step);
        let attributes = self.plan.intern(Attributes::new(kind, Body::Marker));
        let marker = Descriptor::new(step, kind, queue, Amount::Time(Duration::ZERO), attributes);
        let marker = self.plan.add_descriptor(marker);
        self.do_next(id, [Action::Timer(TimerAction::TagMarker(category))]);
        self.begin_enqueue(id, marker);
    }

    fn tag_marker(&mut self, id: ThreadId, category: TimerCategory) {
        let thread = &self.host[id];
        let marker = thread.made.and_then(Event::command);
        self.parboil.markers.extend(marker.map(|marker| (marker, (category, thread.step))));
    }

    /// Charges the time between each two markers to the earlier one's timer, and returns the sum.
    fn harvest(&mut self) -> Duration {
        let markers = std::mem::take(&mut self.parboil.markers);
        let mut total = Duration::ZERO;
        for pair in markers.windows(2) {
            let stamp = |id: CommandId| {
                Some(self.plan.spec.counter.clock_ns(self.commands[id].life.end()?.recorded()))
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
        let label = self.plan.program.label_of(step).unwrap_or_default().to_owned();
        self.add_to(category, label, time);
    }

    fn add_to(&mut self, category: TimerCategory, label: String, time: Duration) {
        let entries = &mut self.parboil.totals.get_or_insert_default().entries;
        *entries.entry((category, label)).or_default() += time;
    }
}
