//! What a trace lacks, in sentences that say how to record it.

use super::call_graph::CallGraph;
use super::recording::{HostThread, Recording};
use super::role::Role;
use crate::input::{count, grouped};
use crate::program::command::CommandKind;

/// Whether only launches were kept, in a program that must have made other calls.
pub(super) fn lacks_syncs(program: &CallGraph, recording: &Recording) -> bool {
    const MANY: usize = 256;
    let reads_back =
        program.commands.iter().any(|command| command.activity.kind == CommandKind::Read);
    !recording.has_other_calls && program.calls.len() > MANY && reads_back
}

pub(super) fn caveats(program: &CallGraph, recording: &Recording) -> Vec<String> {
    let mut caveats = recording.caveats.clone();
    let (lost, launches) = lost_kernels(program);
    if lost > 0 {
        caveats.push(format!(
            "The kernels of {} of {} are missing from the trace. Record fewer steps, after a warm-up step, so that the profiler's buffers hold them all.",
            grouped(lost), count(launches, "launch")
        ));
    }
    if lacks_syncs(program, recording) {
        caveats.push("The trace has launches but no other call, so a wait for the GPU cannot be told from host work. Record again with torch.profiler, and keep all of cuda_runtime.".to_owned());
    }
    let graphs = program.commands.iter().filter(|command| command.activity.is_opaque).count();
    if graphs > 0 {
        caveats.push(format!(
            "The trace shows {} as one block each, without their kernels. Record with `nsys profile --cuda-graph-trace=node`.",
            count(graphs, "graph launch")
        ));
    }
    let assumed =
        program.calls.iter().filter(|call| call.span.thread == HostThread::UNRECORDED).count();
    if assumed < program.calls.len() && 20 * assumed > program.commands.len() {
        caveats.push(format!("The launch calls of {} are missing from the trace, so their times are assumed. Record every thread that launches.", count(assumed, "command")));
    }
    if assumed == program.calls.len() {
        caveats.push("The trace has no launch calls, so nothing is known of the host. Record the CPU's activity too, or with `nsys profile -t cuda`.".to_owned());
    }
    caveats
}

/// How many launches have no kernel, and how many there are. Those after the last command or sync do not count,
/// since the recording may have ended before their kernels ran.
fn lost_kernels(program: &CallGraph) -> (usize, usize) {
    let end = program
        .calls
        .iter()
        .rposition(|call| !call.commands.is_empty() || call.role.is_sync())
        .map_or(0, |last| last + 1);
    let (mut lost, mut launches, mut captures) = (0, 0, 0usize);
    for call in &program.calls[..end] {
        match call.role {
            Role::BeginCapture => captures += 1,
            Role::EndCapture => captures = captures.saturating_sub(1),
            Role::Launch if captures == 0 => {
                launches += 1;
                lost += usize::from(call.commands.is_empty() && !call.has_work_elsewhere);
            }
            _ => {}
        }
    }
    (lost, launches)
}
