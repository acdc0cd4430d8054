//! Puts the clocks of a job's traces on one, by the ends of kernels that met.

use std::collections::{BTreeMap, BinaryHeap};

use cmdsim_sim::Duration;

use super::ClockId;
use super::matching::Matched;
use crate::import::recording::Nanos;
use crate::statistics::median;

/// Machines that keep their time by the network are far closer than this.
const FAR_APART: Duration = Duration::from_ms(60_000);

pub(super) struct ClockAlignment {
    /// What each clock showed when the first trace began.
    pub zeros: Vec<Nanos>,
    pub note: Option<String>,
    pub caveats: Vec<String>,
}

/// `origins` has each clock's time at the beginning of its trace.
pub(super) fn align(matched: &[Matched<'_>], origins: &[Nanos]) -> ClockAlignment {
    let mut differences = BTreeMap::<(ClockId, ClockId), Vec<Nanos>>::new();
    for members in matched.iter().flat_map(|own| &own.meetings) {
        for own in members.iter().filter(|own| own.clock != members[0].clock) {
            let pair = differences.entry((members[0].clock, own.clock)).or_default();
            pair.push(own.end - members[0].end);
        }
    }
    // From each clock: how many meetings it shares with another, that one, and how far it is ahead.
    let mut neighbours = vec![Vec::new(); origins.len()];
    for ((a, b), apart) in differences {
        let (meetings, ahead) = (apart.len(), median(apart).unwrap_or(0));
        neighbours[a.0].push((meetings, b, ahead));
        neighbours[b.0].push((meetings, a, -ahead));
    }
    let (mut zeros, mut islands, mut most) = (vec![None::<Nanos>; origins.len()], 0, 0);
    for root in 0..origins.len() {
        // Each clock is reached by the pair with the most meetings.
        let (mut open, mut island) = (BinaryHeap::from([(0, ClockId(root), 0)]), Vec::new());
        while let Some((_, ClockId(clock), ahead)) = open.pop() {
            if zeros[clock].is_none() {
                zeros[clock] = Some(ahead);
                island.push((clock, ahead));
                most = most.max(Nanos::abs(ahead));
                let next = neighbours[clock].iter();
                open.extend(next.map(|&(meetings, other, more)| (meetings, other, ahead + more)));
            }
        }
        let first = island.iter().map(|&(clock, ahead)| origins[clock] - ahead).min();
        islands += usize::from(first.is_some());
        island.iter().for_each(|&(clock, ahead)| zeros[clock] = first.map(|first| first + ahead));
    }
    let most = Duration::from_ns((most as u64).min(Duration::LIMIT.as_ns()));
    let untied = (islands > 1).then(|| {
        "Not all traces are tied together by matched collectives, so their clocks cannot be aligned, and they are taken to begin together.".to_owned()
    });
    let apart = (most > FAR_APART).then(|| {
        format!("The traces' clocks are {most} apart. Unless your machines' clocks really are, the traces are of different captures, and the waits between them are made up.")
    });
    ClockAlignment {
        zeros: zeros.into_iter().flatten().collect(),
        note: (!most.is_zero()).then(|| {
            format!(
                "aligned the clocks by the ends of matched kernels; they differ by up to {most}"
            )
        }),
        caveats: untied.into_iter().chain(apart).collect(),
    }
}
