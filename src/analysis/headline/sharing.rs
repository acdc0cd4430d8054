//! What the verdict says of a GPU that is shared.

use cmdsim_sim::Duration;

use super::cause::NOTABLE;
use crate::analysis::breakdown::Breakdown;
use crate::analysis::overlap::fills_the_device;
use crate::analysis::path::{Part, Segment};
use crate::input::{count, shorten};
use crate::report::percent;
use crate::trace::Trace;

/// The verdict, if slices, preemptions, spinning or a partition set the length of a path. `noun` is what it is the path of.
pub(super) fn sharing_cause(trace: &Trace, path: &[Segment<'_>], noun: &str) -> Option<String> {
    let length: Duration = path.iter().map(Segment::duration).sum();
    // A kernel that waits behind one that is stopped waits for the same thing.
    let cause = |segment: &Segment<'_>| match segment.activity {
        Part::SliceWait | Part::Switching | Part::Preempted => segment.activity,
        _ => segment.part,
    };
    let parts = Breakdown::new(
        path.iter().map(|segment| (cause(segment), segment.label, segment.duration())),
    );
    let share = |part| parts.of(part).map_or(0.0, |total| total.duration_ns.0.fraction_of(length));
    let culprit =
        |part| parts.of(part).map(|total| shorten(&total.labels[0].label, 40)).unwrap_or_default();
    let [slices, switching, preempted, spinning] =
        [Part::SliceWait, Part::Switching, Part::Preempted, Part::Spinning].map(share);
    if spinning >= NOTABLE.max(slices + switching).max(preempted) {
        return Some(format!(
            "Bound by spinning: kernels that are done keep their room for {} of the {noun}, until the event that they wait for. Bring that event forward.",
            percent(spinning)
        ));
    }
    if trace.plan.has_turns() && slices + switching >= NOTABLE.max(preempted) {
        let advice = if switching > slices / 2.0 {
            "Longer slices, or fewer hand-overs between contexts, would spare switches"
        } else {
            "Give its context a higher priority or a longer slice"
        };
        let behind = if slices > 0.0 {
            format!(", most of all behind {}", culprit(Part::SliceWait))
        } else {
            String::new()
        };
        let leaves_room = |id| trace.at(id).is_kernel() && !fills_the_device(trace, id);
        let together = match path.iter().filter_map(|segment| segment.command).any(leaves_room) {
            true => "; queues of one context, as with MPS, would run side by side",
            false => "; that only changes who waits, since these kernels leave no room for others",
        };
        return Some(format!(
            "Bound by time slices: kernels wait for their context's turn for {} of the {noun}{behind}, and switches take {}. {advice}{together}.",
            percent(slices),
            percent(switching)
        ));
    }
    if preempted + switching >= NOTABLE {
        let by = if preempted > 0.0 {
            format!(", most of all for {}", culprit(Part::Preempted))
        } else {
            String::new()
        };
        let advice = if switching > preempted {
            "Preempt less often, or lower `preemption_cost`"
        } else {
            "Make the urgent kernels shorter or smaller"
        };
        return Some(format!(
            "Bound by preemption: kernels make way for {} of the {noun}{by}, and preempting them costs {}. \
             {advice}, or give the urgent ones a partition of their own.",
            percent(preempted),
            percent(switching)
        ));
    }
    let kernels = path.iter().filter(|segment| segment.activity == Part::Kernels);
    let confined = Breakdown::new(kernels.filter_map(|segment| {
        Some((Part::Kernels, trace.at(segment.command?).partition()?, segment.duration()))
    }));
    let largest = confined.0.first()?.labels.first()?;
    let partition = trace.program.partitions.iter().find(|own| own.name == largest.label)?;
    let (share, all) = (largest.duration_ns.0.fraction_of(length), trace.spec().units.count);
    (share >= 0.5 && partition.units.len() < all as usize).then(|| {
        format!(
            "Compute-bound in a partition: kernels in {}, which has {} of {}, take {} of the {noun}. If they fill it, give it more units; if not, make them faster.",
            shorten(&partition.name, 40),
            partition.units.len(),
            count(all, "unit"),
            percent(share)
        )
    })
}
