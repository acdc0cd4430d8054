//! What the verdict says of timed loops.

use std::cmp::Reverse;

use cmdsim_sim::{Duration, Time};

use crate::analysis::breakdown::Breakdown;
use crate::analysis::path::{At, Part, Segment, Walker};
use crate::analysis::response::{Pass, TimedLoop};
use crate::input::{count, grouped, shorten};
use crate::report::percent;
use crate::trace::Trace;
use crate::trace::tables::PassRecord;

/// Which loop misses most deadlines, which pass had the worst response, and where most of that went.
pub(super) fn sentences(trace: &Trace) -> Vec<String> {
    let loops = trace.timed_loops();
    let Some((worst, pass, response)) = TimedLoop::worst(&loops) else { return Vec::new() };
    let mut sentences = Vec::new();
    let missing = loops.iter().filter(|own| own.deadline_misses() > 0);
    if let Some(late) = missing.min_by_key(|own| Reverse(own.deadline_misses())) {
        sentences.push(format!(
            "The loop {} misses {} of {}.",
            shorten(&late.name, 40),
            grouped(late.deadline_misses()),
            count(late.passes.len(), "deadline")
        ));
        let own = TimedLoop::worst(std::slice::from_ref(late)).filter(|_| late.step != worst.step);
        sentences.extend(own.map(|(_, pass, response)| {
            format!("Its longest response is in {}", describe_pass(trace, pass, response))
        }));
    }
    let (name, pass) = (shorten(&worst.name, 40), describe_pass(trace, pass, response));
    sentences.push(format!("The worst response is that of {name} in {pass}"));
    sentences
}

/// The end of a sentence, from `pass 3` on.
fn describe_pass(trace: &Trace, pass: &Pass, response: Duration) -> String {
    let Some(done) = pass.done else {
        return format!("pass {}, which was not done after {response}.", pass.index);
    };
    let ends_it = |end: Option<Time>, thread| end == Some(done) && thread == pass.thread;
    let last = trace.commands().find(|command| ends_it(command.finished(), command.thread_id()));
    let is_it = |own: &PassRecord| {
        (trace.program[own.step].thread, own.index, own.release)
            == (pass.thread, pass.index, pass.release)
    };
    let mut walker = Walker::new(trace);
    walker.in_pass =
        trace.commands().filter(|own| own.passes().any(is_it)).map(|own| own.id()).collect();
    let path = walker.walk(
        last.map_or(At::Host(pass.thread), |command| At::Command(command.id())),
        pass.release,
        done,
    );
    // Those of earlier passes, or of a queue that it shares.
    let is_foreign = |segment: &&Segment<'_>| {
        segment.part == segment.activity
            && matches!(segment.part, Part::Kernels | Part::Transfers | Part::Communication)
            && segment.command.is_some_and(|id| !walker.in_pass.contains(&id))
    };
    let (foreign, own): (Vec<_>, Vec<_>) = path.iter().partition(is_foreign);
    let totals = [(own, None), (foreign, Some("waiting for commands outside that pass"))];
    let totals = totals.into_iter().filter_map(|(segments, name)| {
        let part =
            |segment: &Segment<'_>| if name.is_some() { Part::Kernels } else { segment.part };
        let parts =
            Breakdown::new(segments.into_iter().map(|own| (part(own), own.label, own.duration())));
        Some((parts.0.into_iter().next()?, name))
    });
    let largest =
        totals.min_by_key(|(total, _)| Reverse(total.duration_ns)).map(|(total, name)| {
            format!(
                ", of which {} is {} ({}{})",
                percent(total.duration_ns.0.fraction_of(response)),
                name.map_or(total.part.to_string(), str::to_owned),
                if total.labels.len() > 1 { "most of all " } else { "" },
                shorten(&total.labels[0].label, 40)
            )
        });
    format!("pass {}: {response}{}.", pass.index, largest.unwrap_or_default())
}
