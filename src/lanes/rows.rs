//! Bars that overlap in one lane, dealt out into rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cmdsim_sim::{Duration, Time};

use super::{Bar, BarRole, LaneKind, Subject, extent};

pub(crate) struct Rows {
    /// For each bar.
    pub of: Vec<u32>,
    /// At least one.
    pub count: usize,
}

/// Whether two neighbours are parts of one command or pass.
pub(crate) fn same_subject(a: &Bar, b: &Bar) -> bool {
    a.subject == b.subject && a.subject != Subject::None
}

fn takes_room(bar: &&Bar) -> bool {
    match bar.role {
        BarRole::Marker | BarRole::Failure => bar.start < bar.end,
        BarRole::Stopped | BarRole::Slack => true,
        _ => bar.is_solid(),
    }
}

impl Rows {
    /// Each goes into the first row that is free, or is within `tolerance` of being so. In its queue a command keeps
    /// its row while it is stopped, and a pass keeps its own until it is due, so that no other's bar comes between.
    pub fn new(kind: LaneKind, bars: &[Bar], tolerance: Duration) -> Self {
        let keeps_row = matches!(kind, LaneKind::Queues | LaneKind::Loops);
        let (mut extents, mut first) = (Vec::new(), 0);
        for own in bars.chunk_by(|a, b| keeps_row && same_subject(a, b)) {
            let whole = extent(own.iter().filter(takes_room).map(|bar| (bar.start, bar.end)));
            extents.extend(whole.map(|whole| (whole, first..first + own.len())));
            first += own.len();
        }
        // Of ranges that begin together the outer one comes first, but not before what takes no time.
        extents.sort_by_key(|&((start, end), _)| (start, start < end, Reverse(end)));
        let mut rows = Self { of: vec![0; bars.len()], count: 0 };
        let (mut busy, mut free) = (BinaryHeap::<Reverse<(Time, u32)>>::new(), BinaryHeap::new());
        for ((start, end), own) in extents {
            while let Some(&Reverse((until, row))) = busy.peek()
                && until.since(start) <= tolerance
            {
                busy.pop();
                free.push(Reverse(row));
            }
            let row = free.pop().map_or(rows.count as u32, |Reverse(row)| row);
            rows.count = rows.count.max(row as usize + 1);
            busy.push(Reverse((end, row)));
            rows.of[own].fill(row);
        }
        Self { count: rows.count.max(1), ..rows }
    }
}
