//! A recording as calls that launch commands, before anything is known of who waited for whom.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::recording::{
    Correlation, GpuActivity, HostThread, Name, Nanos, Note, Process, Recording, Span, StreamId,
};

/// Stands for whatever launched commands in mid-trace whose calls the profiler missed.
pub(super) const UNRECORDED: HostThread = HostThread(Process(-1), 0);
/// How long before its start such a command is taken to have been launched.
const ASSUMED_LATENCY: Nanos = 10_000;

/// A position in [`CallGraph::commands`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommandIndex(pub usize);

/// A position in [`CallGraph::calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallIndex(pub usize);

/// What a call is, by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    DeviceSync,
    StreamSync,
    EventSync,
    Query,
    Record,
    StreamWait,
    /// Freeing memory, which may synchronise.
    Free,
    Other,
}

impl Role {
    fn of(name: &str) -> Self {
        const ROLES: [(&str, Role); 10] = [
            ("DeviceSynchronize", Role::DeviceSync),
            ("CtxSynchronize", Role::DeviceSync),
            ("ThreadSynchronize", Role::DeviceSync),
            ("StreamSynchronize", Role::StreamSync),
            ("EventSynchronize", Role::EventSync),
            ("EventQuery", Role::Query),
            ("StreamQuery", Role::Query),
            ("EventRecord", Role::Record),
            ("StreamWaitEvent", Role::StreamWait),
            ("Free", Role::Free),
        ];
        ROLES.iter().find(|(part, _)| name.contains(part)).map_or(Self::Other, |&(_, role)| role)
    }
}

/// What a host call waited for.
#[derive(Clone, Copy, Debug)]
pub(super) struct HostWait {
    pub scope: WaitScope,
    /// The last of it to end.
    pub cause: Option<CommandIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WaitScope {
    Device,
    Stream(StreamId),
    Command,
}

#[derive(Clone, Debug)]
pub(super) struct ApiCall {
    pub span: Span,
    pub correlation: Option<Correlation>,
    pub role: Role,
    pub commands: Vec<CommandIndex>,
    /// In a launch, this comes before the launch proper.
    pub wait: Option<HostWait>,
    /// Whether it returned only when its transfer had ended.
    pub blocks: bool,
    /// The call of another thread that this thread took over from.
    pub follows: Option<CallIndex>,
    pub operators: Vec<Name>,
}

#[derive(Clone, Debug)]
pub(super) struct Launched {
    pub activity: GpuActivity,
    /// `None` if it was launched before the start.
    pub call: Option<CallIndex>,
    pub predecessor: Option<CommandIndex>,
    pub after: Vec<CommandIndex>,
}

/// Calls in order of their start, and commands in order of their launch.
#[derive(Debug)]
pub(super) struct CallGraph {
    pub calls: Vec<ApiCall>,
    pub commands: Vec<Launched>,
}

impl ApiCall {
    fn new(span: Span, correlation: Option<Correlation>, role: Role) -> Self {
        Self {
            span,
            correlation,
            role,
            commands: Vec::new(),
            wait: None,
            blocks: false,
            follows: None,
            operators: Vec::new(),
        }
    }

    /// Whether it becomes a step. The time of any other call is host work.
    pub fn is_step(&self) -> bool {
        !self.commands.is_empty() || self.wait.is_some()
    }
}

impl CallGraph {
    pub fn new(recording: &mut Recording) -> Self {
        let (mut calls, launchers) = calls(recording);
        let mut launched = Vec::new();
        // The activities come sorted by stream and start.
        for stream in recording.activities.chunk_by(|a, b| a.stream == b.stream) {
            let mut previous: Option<(usize, Nanos)> = None;
            for activity in stream {
                let own = activity
                    .correlation
                    .and_then(|correlation| launchers.get(&correlation))
                    .copied();
                let call = own.or_else(|| {
                    let (call, end) = previous?;
                    recording.notes.add(Note::MissingLaunch, 1);
                    let start = activity.start - ASSUMED_LATENCY;
                    if start > end {
                        calls.push(ApiCall::new(
                            Span { thread: UNRECORDED, start, end: start, ..calls[call].span },
                            None,
                            Role::Other,
                        ));
                    }
                    Some(if start > end { calls.len() - 1 } else { call })
                });
                previous = call.map(|call| (call, activity.end));
                launched.push((call, *activity));
            }
        }
        recording
            .notes
            .add(Note::Prelaunched, launched.iter().filter(|(call, _)| call.is_none()).count());

        let mut numbered: Vec<_> = calls.into_iter().enumerate().collect();
        let active: foldhash::HashSet<HostThread> = launched
            .iter()
            .filter_map(|(call, _)| Some(numbered[(*call)?].1.span.thread))
            .collect();
        let all: foldhash::HashSet<HostThread> =
            numbered.iter().map(|(_, call)| call.span.thread).collect();
        recording.notes.add(Note::IdleThread, all.len() - active.len());
        numbered.retain(|(_, call)| active.contains(&call.span.thread));
        numbered.sort_by_key(|(_, call)| call.span.start);
        let positions: HashMap<usize, CallIndex> =
            (0..).zip(&numbered).map(|(new, (old, _))| (*old, CallIndex(new))).collect();
        let commands = launched.into_iter().map(|(call, activity)| Launched {
            activity,
            call: call.map(|old| positions[&old]),
            predecessor: None,
            after: Vec::new(),
        });
        let mut program = Self {
            calls: numbered.into_iter().map(|(_, call)| call).collect(),
            commands: commands.collect(),
        };
        program.link();
        program.add_operators(std::mem::take(&mut recording.operators));
        program
    }

    fn link(&mut self) {
        self.commands.sort_by_key(|command| (command.call, command.activity.start));
        let mut tails = HashMap::default();
        for (index, command) in (0..).map(CommandIndex).zip(&mut self.commands) {
            command.predecessor = tails.insert(command.activity.stream, index);
            if let Some(CallIndex(call)) = command.call {
                self.calls[call].commands.push(index);
            }
        }
    }

    fn add_operators(&mut self, mut operators: Vec<Span>) {
        /// Of a deeper nest, the outermost and the innermost few say enough.
        const KEPT: usize = 8;
        operators.sort_by_key(|operator| (operator.start, std::cmp::Reverse(operator.end)));
        let (mut later, mut open) =
            (operators.into_iter().peekable(), BTreeMap::<HostThread, Vec<Span>>::new());
        for call in self.calls.iter_mut().filter(|call| !call.commands.is_empty()) {
            while let Some(operator) = later.next_if(|operator| operator.start <= call.span.start) {
                let nest = open.entry(operator.thread).or_default();
                while nest.pop_if(|inner| inner.end <= operator.start).is_some() {}
                nest.push(operator);
            }
            let nest = open.get(&call.span.thread).map_or(&[][..], Vec::as_slice);
            let (outer, inner) = nest.split_at(nest.len().min(1));
            let around = outer
                .iter()
                .chain(&inner[inner.len().saturating_sub(KEPT)..])
                .filter(|operator| operator.end >= call.span.end);
            call.operators = around.map(|operator| operator.name).collect();
            call.operators.dedup();
        }
    }
}

/// Each thread's calls without overlap, and the one that each correlation id belongs to.
fn calls(recording: &mut Recording) -> (Vec<ApiCall>, HashMap<Correlation, usize>) {
    let (mut calls, mut launchers) = (Vec::<ApiCall>::new(), HashMap::default());
    let (mut roles, mut latest) = (HashMap::default(), HashMap::<HostThread, usize>::default());
    for (mut span, correlation) in std::mem::take(&mut recording.calls) {
        let role = *roles.entry(span.name).or_insert_with(|| Role::of(recording.text(span.name)));
        let previous = latest.get(&span.thread).copied();
        // A runtime call may be listed twice, or again as the driver call that it makes.
        let is_inside = |&outer: &usize| {
            span.end <= calls[outer].span.end && span.start < calls[outer].span.end
        };
        let twin = correlation
            .and_then(|correlation| launchers.get(&correlation).copied())
            .or(previous.filter(is_inside));
        launchers.extend(correlation.map(|correlation| (correlation, twin.unwrap_or(calls.len()))));
        if twin.is_some() {
            recording.notes.add(Note::DuplicateCall, 1);
            continue;
        }
        span.start =
            previous.map_or(span.start, |previous| span.start.max(calls[previous].span.end));
        latest.insert(span.thread, calls.len());
        calls.push(ApiCall::new(span, correlation, role));
    }
    (calls, launchers)
}

impl std::ops::Index<CommandIndex> for CallGraph {
    type Output = GpuActivity;
    fn index(&self, index: CommandIndex) -> &GpuActivity {
        &self.commands[index.0].activity
    }
}
