//! The driver slots that commands take under a window.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use cmdsim_models::CommandId;

use super::Records;
use crate::plan::Plan;

impl Records {
    /// For each command, the driver slot that it took when it was flushed into a window.
    ///
    /// Slots belong to the device, which has a window's worth for each queue and deals out the next
    /// free one in turn.
    pub(crate) fn driver_slots(&self, plan: &Plan) -> Vec<Option<u32>> {
        let mut slots = vec![None; self.len()];
        let Some(size) = plan.window() else { return slots };
        let total = size.saturating_mul(plan.queues.len() as u32).min(self.len() as u32);
        let ids = (0..self.len() as u32).map(CommandId);
        let mut flushed: Vec<_> =
            ids.filter_map(|id| Some((self.get(id, plan).flushed.get()?, id))).collect();
        flushed.sort_unstable();
        let (mut free, mut taken, mut turn) = (BTreeSet::from_iter(0..total), BinaryHeap::new(), 0);
        for (now, id) in flushed {
            while let Some(&Reverse((_, slot))) =
                taken.peek().filter(|Reverse((retired, _))| *retired <= now)
            {
                free.insert(slot);
                taken.pop();
            }
            let Some(&slot) = free.range(turn..).chain(&free).next() else { continue };
            free.remove(&slot);
            taken.push(Reverse((self.get(id, plan).completed.or_never(), slot)));
            (slots[id.index()], turn) = (Some(slot), slot + 1);
        }
        slots
    }
}
