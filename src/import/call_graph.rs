//! A recording as calls that launch commands, before anything is known of who waited for whom.

use foldhash::HashMap;

use super::launchers;
use super::notes::Note;
use super::recording::{
    Correlation, GpuActivity, HostInterval, HostThread, OperatorId, RecordedCall, Recording,
    StreamId,
};
use super::role::Role;

/// A position in [`CallGraph::commands`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommandIndex(pub usize);

/// A position in [`CallGraph::calls`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CallIndex(pub usize);

/// What a host call waited for.
#[derive(Clone, Debug)]
pub(super) struct HostWait {
    pub scope: WaitScope,
    /// The last of it to end.
    pub cause: Option<CommandIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum WaitScope {
    Device,
    Stream(StreamId),
    Commands(Vec<CommandIndex>),
}

#[derive(Clone, Debug)]
pub(super) struct ApiCall {
    pub span: HostInterval,
    pub correlation: Option<Correlation>,
    pub role: Role,
    pub commands: Vec<CommandIndex>,
    /// In a launch, this comes before the launch proper.
    pub wait: Option<Box<HostWait>>,
    /// Whether it returned only when its command had ended.
    pub blocks: bool,
    /// The call of another thread that this thread took over from.
    pub follows: Option<CallIndex>,
    pub operator: Option<OperatorId>,
    /// Whether it launched a command that was not picked.
    pub has_work_elsewhere: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Launched {
    pub activity: GpuActivity,
    /// `None` if it was launched before the start.
    pub call: Option<CallIndex>,
    pub predecessor: Option<CommandIndex>,
    pub after: Vec<CommandIndex>,
    pub held_by: Option<Hold>,
}

/// What may lie in a stream before a command, and is no command of the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    HostFunction,
    LostKernel,
}

/// Calls in order of their start, and commands in order of their launch.
#[derive(Debug)]
pub(super) struct CallGraph {
    pub calls: Vec<ApiCall>,
    pub commands: Vec<Launched>,
}

impl ApiCall {
    pub fn new(span: HostInterval, correlation: Option<Correlation>, role: Role) -> Self {
        Self {
            span,
            correlation,
            role,
            commands: Vec::new(),
            wait: None,
            blocks: false,
            follows: None,
            operator: None,
            has_work_elsewhere: false,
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
        let launchers = launchers::find(&mut calls, &launchers, recording);
        let launched: Vec<_> =
            launchers.into_iter().zip(std::mem::take(&mut recording.activities)).collect();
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
            held_by: None,
        });
        let mut program = Self {
            calls: numbered.into_iter().map(|(_, call)| call).collect(),
            commands: commands.collect(),
        };
        program.calls.shrink_to_fit();
        program.link();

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
}

/// Each thread's calls without overlap, and the one that each correlation id belongs to.
fn calls(recording: &mut Recording) -> (Vec<ApiCall>, HashMap<Correlation, usize>) {
    let (mut calls, mut launchers) = (Vec::<ApiCall>::new(), HashMap::default());
    let (mut roles, mut latest) = (HashMap::default(), HashMap::<HostThread, usize>::default());
    for RecordedCall { mut span, correlation, operator } in std::mem::take(&mut recording.calls) {
        let role = *roles.entry(span.name).or_insert_with(|| Role::of(recording.text(span.name)));
        recording.has_other_calls |= !matches!(role, Role::Launch | Role::Copy | Role::Fill);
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
        let has_work_elsewhere = correlation.is_some_and(|id| recording.elsewhere.contains(&id));
        calls.push(ApiCall {
            operator,
            has_work_elsewhere,
            ..ApiCall::new(span, correlation, role)
        });
    }
    (calls, launchers)
}

impl std::ops::Index<CommandIndex> for CallGraph {
    type Output = GpuActivity;
    fn index(&self, index: CommandIndex) -> &GpuActivity {
        &self.commands[index.0].activity
    }
}
