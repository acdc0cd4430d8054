//! One process of a trace, with all that is inferred about it.

use std::collections::BTreeSet;

use super::call_graph::{ApiCall, CallGraph};
use super::nesting::Nesting;
use super::recording::{HostInterval, Nanos, Recording};
use super::role::Role;
use super::timing::Typical;
use super::{ImportOptions, blocking, handover, select, waits};
use crate::input::Error;

pub(super) struct TracedProcess {
    pub file: String,
    pub recording: Recording,
    pub program: CallGraph,
    pub typical: Typical,
    /// Until its steps are emitted.
    pub nesting: Option<Nesting>,
    /// Where its replay begins.
    pub origin: Nanos,
    /// When the main thread left its last range.
    pub end: Nanos,
    /// The ids that the trace gives its GPUs, in ascending order.
    pub devices: Vec<i64>,
}

impl TracedProcess {
    pub fn new(
        mut recording: Recording,
        file: &str,
        options: &ImportOptions,
    ) -> Result<Self, Error> {
        let range = select::select(&mut recording, file, options)?;
        let mut program = CallGraph::new(&mut recording);
        blocking::infer(&mut program, &recording);
        let typical = Typical::of(&program);
        waits::infer(&mut program, &mut recording, typical);
        handover::infer(&mut program, &mut recording);
        let nesting = Nesting::new(&program, &mut recording);
        let (origin, end) = extent(&program, &nesting, range);
        let devices: BTreeSet<_> =
            program.commands.iter().map(|command| command.activity.device).collect();
        Ok(Self {
            file: file.to_owned(),
            recording,
            program,
            typical,
            nesting: Some(nesting),
            origin,
            end,
            devices: devices.into_iter().collect(),
        })
    }
}

fn extent(program: &CallGraph, nesting: &Nesting, range: Option<HostInterval>) -> (Nanos, Nanos) {
    let is_launch = |call: &&ApiCall| {
        !call.commands.is_empty() || call.role == Role::Launch && !call.has_work_elsewhere
    };
    let launches = program.calls.iter().filter(is_launch).map(|call| call.span.start);
    let first = launches
        .chain(program.commands.iter().map(|command| command.activity.start))
        .min()
        .unwrap_or(0);
    let last = program.calls.iter().rfind(is_launch).map_or(first, |call| call.span.start);
    let (origin, end) = range
        .map_or_else(|| nesting.extent(first, last), |range| (range.start.min(first), range.end));
    // The last sync may wait for kernels that were lost.
    let last_sync =
        program.calls.iter().rfind(|call| call.role.is_sync() && call.span.thread == nesting.main);
    (origin, last_sync.map_or(end, |sync| end.max(sync.span.end)))
}
