//! The launches that return only when their own command has ended.

use super::call_graph::{ApiCall, CallGraph};
use super::recording::{GpuActivity, Recording};
use super::timing::{LONGEST_REACTION, SKEW, returned};
use crate::program::command::CommandKind;

/// Whether a copy goes through the driver's own buffer, or is synchronous by name.
pub(super) fn may_be_staged(recording: &Recording, call: &ApiCall, copy: &GpuActivity) -> bool {
    copy.kind.crosses_link()
        && call.commands.len() == 1
        && (!recording.text(call.span.name).contains("Async")
            || recording.text(copy.name).contains("Pageable"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// It returned before its command ended.
    Against,
    /// It returned just after, but a short command may simply be quicker than its call.
    Weak,
    /// It spent most of its time as its stream ran.
    Strong,
    Copy,
}

fn evidence(program: &CallGraph, recording: &Recording, call: &ApiCall) -> Option<Evidence> {
    let &last = call.commands.iter().max_by_key(|&&command| program[command].end)?;
    let (span, activity) = (call.span, &program[last]);
    // An upload really may go on after its call, and a download may not.
    let latest = if activity.kind == CommandKind::Read && may_be_staged(recording, call, activity) {
        returned(span)
    } else {
        span.end + SKEW
    };
    if activity.end > latest || Some(&last) != call.commands.last() || span.start == span.end {
        return Some(Evidence::Against);
    }
    let first = &program.commands[call.commands[0].0];
    let queued = first.predecessor.map_or(0, |before| (program[before].end - span.start).max(0));
    let running = activity.end - first.activity.start + queued;
    Some(if may_be_staged(recording, call, activity) {
        Evidence::Copy
    } else if span.end - activity.end <= LONGEST_REACTION.max(running / 100)
        && running >= LONGEST_REACTION.max((span.end - span.start) / 2)
    {
        Evidence::Strong
    } else {
        Evidence::Weak
    })
}

/// Where all launches look alike, as under `CUDA_LAUNCH_BLOCKING`, the short ones block too.
pub(super) fn infer(program: &mut CallGraph, recording: &Recording) {
    let all: Vec<_> = program.calls.iter().map(|call| evidence(program, recording, call)).collect();
    let kernels = || {
        all.iter().zip(&program.calls).filter(|(_, call)| {
            call.commands.first().is_some_and(|&first| program[first].kind.is_kernel())
        })
    };
    let count = |wanted| kernels().filter(|(evidence, _)| **evidence == Some(wanted)).count();
    let all_block =
        count(Evidence::Strong) > 0 && 10 * count(Evidence::Against) < kernels().count();
    for (call, evidence) in program.calls.iter_mut().zip(all) {
        call.blocks = matches!(evidence, Some(Evidence::Strong | Evidence::Copy))
            || all_block && evidence == Some(Evidence::Weak);
    }
}
