//! Lanes with too many bars, cut down to what mostly went on in each bin of time.

use cmdsim_sim::{Duration, Time};
use indexmap::IndexMap;

use crate::lanes::{Bar, BarForm, BarRole, LaneKind, Lanes, Rows, Subject, TagsId};

pub(super) const BINS: u64 = 20_000;

/// The bars of one row that are shorter than a bin, and have begun in the same.
#[derive(Default)]
struct Bin {
    start: Time,
    times: IndexMap<(BarRole, TagsId), Duration, foldhash::fast::RandomState>,
    /// The end of the last bar, so that what overlaps is counted once.
    reached: Time,
}

impl Bin {
    /// One bar as long as they are together, of the kind that took longest.
    fn take(&mut self) -> Option<Bar> {
        let total: Duration = self.times.values().copied().sum();
        let ((role, tags), _) = self.times.drain(..).max_by_key(|&(_, time)| time)?;
        Some(Bar::new((self.start, self.start + total), role, Subject::None, tags))
    }
}

pub(super) fn summarise(lanes: &mut Lanes, bin: Duration) {
    for lane in &mut lanes.lanes {
        let kind = if lane.kind == LaneKind::Queues { LaneKind::Engines } else { lane.kind };
        let rows = Rows::new(kind, &lane.bars, Duration::ZERO).of;
        let mut bars: Vec<_> = std::mem::take(&mut lane.bars).into_iter().zip(rows).collect();
        bars.sort_by_key(|(bar, _)| bar.start);
        let mut bins = IndexMap::<(u32, Option<BarRole>), Bin>::new();
        for (bar, row) in bars {
            // A miss or a failure must not be outvoted.
            let is_apart = !bar.is_solid() || bar.role.is_alarm();
            let own = bins.entry((row, is_apart.then_some(bar.role))).or_default();
            let start =
                if bar.role.form() == BarForm::Mark { bar.end } else { bar.start.max(own.reached) };
            let length = bar.end.since(start);
            if start.since(own.start) >= bin || length >= bin {
                lane.bars.extend(own.take());
            }
            if own.times.is_empty() {
                own.start = start;
            }
            *own.times.entry((bar.role, bar.tags)).or_default() += length;
            own.reached = own.reached.max(bar.end);
        }
        lane.bars.extend(bins.values_mut().filter_map(Bin::take));
    }
}
