//! Finds the kernels of a series that met, and checks by their times that they can have.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Uncoupled;
use super::series::{CommunicationKernel, KernelSeries, SeriesKey};
use crate::import::recording::Nanos;
use crate::statistics::median;

/// By how much kernels that met may seem to miss each other, since clocks drift.
const DRIFT: Nanos = 50_000;
/// How many kernels one trace may have before another's first.
const MOST_EXTRA: isize = 16;
/// Fewer meetings than this cannot show which kernels are the extra ones.
const FEWEST_TO_SHIFT: usize = 3;

pub(super) struct Matched<'s> {
    pub series: &'s KernelSeries,
    /// Each with a kernel of every member, in the order of their GPUs.
    pub meetings: Vec<Vec<CommunicationKernel>>,
    /// Such as "by group and order".
    pub how: &'static str,
}

/// For how long all of them ran together. `zero` is what a kernel's clock showed at one common instant.
pub(super) fn overlap(
    members: &[CommunicationKernel],
    zero: impl Fn(&CommunicationKernel) -> Nanos,
) -> Nanos {
    let first_end = members.iter().map(|own| own.end - zero(own)).min();
    let last_start = members.iter().map(|own| own.start - zero(own)).max();
    first_end.zip(last_start).map_or(0, |(end, start)| end.saturating_sub(start))
}

pub(super) fn pair_up(series: &KernelSeries) -> Result<Matched<'_>, Uncoupled> {
    if series.lacks_ranks {
        return Err(Uncoupled::MissingRanks);
    }
    if series.members.len() != series.size {
        return Err(Uncoupled::NoPartner);
    }
    let lists = Vec::from_iter(series.members.values().map(Vec::as_slice));
    // A send's number counts its own rank's sends to all peers, so it matches nothing.
    let numbered = by_sequence(&lists).filter(|_| matches!(series.key, SeriesKey::Group(_)));
    let how = match (&numbered, &series.key) {
        (Some(_), _) => "by group and sequence number",
        (None, SeriesKey::Group(_)) => "by group and order",
        (None, SeriesKey::Sends(..)) => "by peer and order",
        (None, _) => "by order, as if every GPU took part in each",
    };
    let meetings = numbered.unwrap_or_else(|| by_order(&lists));
    if meetings.is_empty() {
        return Err(Uncoupled::NoPartner);
    }
    // A series that is wrong by its own best clocks must have no say in the job's.
    let offsets = (0..lists.len()).map(|member| {
        let (own, first) = (&meetings[0][member], &meetings[0][0]);
        let apart = meetings.iter().map(|all| all[member].end - all[0].end);
        (own.gpu, if own.clock == first.clock { 0 } else { median(apart.collect()).unwrap_or(0) })
    });
    let (offsets, mut credible) = (HashMap::from_iter(offsets), meetings.clone());
    keep_credible(&mut credible, series, |own| offsets[&own.gpu]);
    if credible.is_empty() {
        return Err(Uncoupled::TimesDisagree);
    }
    Ok(Matched { series, meetings, how })
}

/// Drops the meetings whose kernels did not run together; and all of them, if that makes the match itself doubtful.
pub(super) fn keep_credible(
    meetings: &mut Vec<Vec<CommunicationKernel>>,
    series: &KernelSeries,
    zero: impl Fn(&CommunicationKernel) -> Nanos + Copy,
) {
    let (before, is_sends) = (meetings.len(), matches!(series.key, SeriesKey::Sends(..)));
    meetings.retain(|all| {
        overlap(all, zero) > -DRIFT && (is_sends || all.iter().all(|own| own.kind == all[0].kind))
    });
    // Separate groups that do the same work side by side overlap too, but do not end together.
    let ends_apart = || {
        let excess = meetings.iter().map(|all| {
            let ends = || all.iter().map(|own| own.end - zero(own));
            let spread = ends().max().zip(ends().min()).map_or(0, |(last, first)| last - first);
            spread - overlap(all, zero) / 4
        });
        median(excess.collect()).unwrap_or(0) > DRIFT
    };
    if 4 * meetings.len() < 3 * before
        || matches!(series.key, SeriesKey::Ungrouped(_)) && ends_apart()
    {
        meetings.clear();
    }
}

/// `None` unless every member's kernels have rising numbers. A graph's replays repeat theirs.
fn by_sequence(lists: &[&[CommunicationKernel]]) -> Option<Vec<Vec<CommunicationKernel>>> {
    let rises = |list: &&[CommunicationKernel]| {
        list[0].sequence.is_some() && list.is_sorted_by(|a, b| a.sequence < b.sequence)
    };
    let meeting = |first: &CommunicationKernel| {
        let member = |list: &&[CommunicationKernel]| {
            Some(list[list.binary_search_by_key(&first.sequence, |own| own.sequence).ok()?])
        };
        lists.iter().map(member).collect()
    };
    lists.iter().all(rises).then(|| lists[0].iter().filter_map(meeting).collect())
}

fn by_order(lists: &[&[CommunicationKernel]]) -> Vec<Vec<CommunicationKernel>> {
    let shifts = lists.iter().map(|list| extra_kernels(lists[0], list));
    let Some(shifts) = shifts.collect::<Option<Vec<_>>>() else { return Vec::new() };
    let meeting = |position: usize| {
        let members = lists.iter().zip(&shifts);
        members
            .map(|(list, &shift)| list.get(position.checked_add_signed(shift)?).copied())
            .collect()
    };
    (0..lists[0].len()).filter_map(meeting).collect()
}

/// How many more kernels `other` has before those that it shares with `first`. Profilers start at slightly
/// different points, and the right shift is that at which the ends keep the steadiest distance. Regular steps
/// look alike, so where the traces begin in different ones, their numbers decide. `None` if they share none.
fn extra_kernels(first: &[CommunicationKernel], other: &[CommunicationKernel]) -> Option<isize> {
    if let [Some(a), Some(b)] = [first, other].map(|list| list.iter().find_map(|own| own.step))
        && a != b
    {
        let [own, others] =
            [first, other].map(|list| list.iter().position(|own| own.step == Some(a.max(b))));
        return Some(others? as isize - own? as isize);
    }
    let shortest = first.len().min(other.len());
    let fit = |shift: isize| {
        let pairs =
            first.iter().skip((-shift).max(0) as usize).zip(other.get(shift.max(0) as usize..)?);
        let apart = Vec::from_iter(pairs.map(|(a, b)| b.end - a.end));
        let is_enough = 2 * apart.len() >= shortest
            && (apart.len() >= FEWEST_TO_SHIFT || first[0].clock == other[0].clock);
        let usual =
            if first[0].clock == other[0].clock { 0 } else { median(apart.clone()).unwrap_or(0) };
        let close = apart.iter().filter(|&&own| own.abs_diff(usual) <= DRIFT as u64).count();
        let scatter =
            median(apart.iter().map(|own| own.saturating_sub(usual).abs()).collect()).unwrap_or(0);
        // Where ends never agree closely, no shift is better founded than none.
        let is_founded = is_enough && 2 * close > apart.len();
        (shift == 0 || is_founded).then_some((
            Reverse(if is_founded { close } else { 0 }),
            scatter,
            shift.abs(),
            shift,
        ))
    };
    (-MOST_EXTRA..=MOST_EXTRA).filter_map(fit).min().map(|(.., shift)| shift)
}
