//! Splits each command's delay into launch latency and the gap after its prerequisites.
//!
//! A recording shows only the one that came last. The other gets the trace's typical value, which comes into
//! play when a what-if changes their order.

use super::call_graph::{ApiCall, CallGraph, CommandIndex, Launched};
use super::recording::{HostInterval, HostThread, Nanos};
use crate::statistics::median;

/// An effect follows its cause within this long.
pub(super) const LONGEST_REACTION: Nanos = 30_000;
/// How far the host's and the device's clocks may disagree.
pub(super) const SKEW: Nanos = 2_000;

/// When a sync returned by the device's clock, at the latest. The longer it waited, the surer it is that a
/// command which seems to end just after it is what it waited for.
pub(super) fn returned(sync: HostInterval) -> Nanos {
    sync.end + ((sync.end - sync.start) / 100).clamp(SKEW, LONGEST_REACTION)
}

/// Medians over the trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Typical {
    /// A launch call.
    pub call: Nanos,
    /// From the return of a launch to the start, on an idle stream; it may be negative.
    after_return: Nanos,
    /// From end to start, on a busy stream.
    pub gap: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Delays {
    pub latency: Nanos,
    pub gap: Nanos,
}

impl CallGraph {
    /// When the last of a command's prerequisites ended.
    pub fn ready(&self, Launched { predecessor, after, .. }: &Launched) -> Option<Nanos> {
        predecessor.iter().chain(after).map(|&other| self[other].end).max()
    }

    /// When the launch proper began, after any wait inside its call, or any long set-up such as loading a module.
    pub fn launch_start(&self, call: &ApiCall) -> Nanos {
        const SET_UP: Nanos = 1_000_000;
        const LAUNCH: Nanos = 10_000;
        let HostInterval { start, end, .. } = call.span;
        match (call.wait.as_ref().and_then(|wait| wait.cause), &call.commands[..]) {
            (Some(cause), _) => self[cause].end.clamp(start, end),
            (None, &[only])
                if !call.blocks
                    && self[only].kind.is_kernel()
                    && self[only].start.min(end) - start > SET_UP =>
            {
                self[only].start.min(end) - LAUNCH
            }
            _ => start,
        }
    }
}

impl Typical {
    pub fn of(program: &CallGraph) -> Self {
        /// A start counts as bound by one cause if the other came this much earlier.
        const CLEARLY: Nanos = 20_000;
        /// A longer median is itself a wait, and no typical delay.
        const LONGEST_DELAY: Nanos = 20_000;
        let (mut calls, mut returns, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
        for command in &program.commands {
            let Some(call) = command.call.map(|call| &program.calls[call.0]) else { continue };
            let (start, ready) =
                (command.activity.start, program.ready(command).unwrap_or(Nanos::MIN));
            if ready > call.span.end + CLEARLY {
                gaps.push(start - ready);
            }
            if call.commands.len() == 1
                && !command.activity.kind.crosses_link()
                && !call.blocks
                && call.span.thread != HostThread::UNRECORDED
            {
                calls.push(call.span.end - call.span.start);
                returns.extend((ready < call.span.start).then_some(start - call.span.end));
            }
        }
        Self {
            call: median(calls).map_or(5_000, |own| own.min(5 * LONGEST_DELAY)),
            after_return: median(returns).map_or(2_000, |own| own.min(LONGEST_DELAY)),
            gap: median(gaps).map_or(1_000, |own| own.min(LONGEST_DELAY)).max(0),
        }
    }

    /// The latency that a launch would have shown on an idle stream.
    fn latency(&self, program: &CallGraph, call: &ApiCall) -> Nanos {
        let length = call.span.end - program.launch_start(call);
        // A call that blocks, or launches a whole graph, goes on long after its first command is under way.
        let own =
            if call.blocks || call.commands.len() > 1 { length.min(self.call) } else { length };
        (own + self.after_return).max(0)
    }

    /// When a command would have started, by its launch and the prerequisites known so far.
    pub fn expected_start(
        &self,
        program: &CallGraph,
        command: CommandIndex,
        call: &ApiCall,
    ) -> Nanos {
        let launched = program.launch_start(call) + self.latency(program, call);
        program
            .ready(&program.commands[command.0])
            .map_or(launched, |ready| launched.max(ready + self.gap))
    }

    pub fn delays(&self, program: &CallGraph, index: CommandIndex, call: &ApiCall) -> Delays {
        let command = &program.commands[index.0];
        let (launch, usual) = (program.launch_start(call), self.latency(program, call));
        let latency = (command.activity.start - launch).max(0);
        let Some(ready) = program.ready(command) else { return Delays { latency, gap: self.gap } };
        let gap = command.activity.start - ready;
        let follows_in_graph = command
            .predecessor
            .iter()
            .chain(&command.after)
            .any(|other| program.commands[other.0].call == command.call);
        if follows_in_graph || ready + self.gap >= launch + usual {
            Delays { latency: latency.min(usual), gap }
        } else {
            Delays { latency, gap: gap.min(self.gap) }
        }
    }
}
