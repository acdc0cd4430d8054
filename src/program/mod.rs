//! A checked host program: ids in place of names, loops still loops, and no device.

mod census;
pub(crate) mod command;
mod cursor;
mod edit;
pub(crate) mod expr;
pub(crate) mod op;
pub(crate) mod value;

use std::ops::{Index, Range};
use std::sync::Arc;

use cmdsim_models::QueueId;
use cmdsim_models::spec::Flush;
use foldhash::HashMap;

pub(crate) use census::{WAVE_LIMIT, check_fit};
pub(crate) use cursor::{Cursor, Tally};

use crate::input::{Place, Source};
use command::{CommandStep, Details, ReplayPlan};
use op::{Stage, TimerCategory};
use value::{Count, ErrorCode, Span, Template, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepId(pub u32);

/// A host thread: main, then the others in file order, then the one that runs callbacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(pub u32);

impl StepId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl ThreadId {
    pub const MAIN: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One run of a step, counted from 0: what `name#ordinal` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub step: StepId,
    pub ordinal: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub name: String,
    pub source: Arc<Source>,
    pub flush: Option<Flush>,
    pub queues: Vec<Queue>,
    pub queue_ids: HashMap<String, QueueId>,
    /// Without the callback thread.
    pub threads: Vec<Thread>,
    /// Every step, in file order; a loop or callback is followed by its body.
    pub steps: Vec<Step>,
    /// For each step. A program built call by call has only these.
    pub sites: Vec<Site>,
    pub references: Vec<Reference>,
    pub details: Details,
    /// Kept only where a reference computes the name itself.
    pub step_ids: HashMap<String, StepId>,
    pub faults: HashMap<Instance, Injected>,
    /// What-ifs' factors on the host's work and on its calls.
    pub work_scale: Option<f64>,
    pub call_scale: Option<f64>,
    /// The parameters and what-ifs that were given, for reports to repeat.
    pub params: Vec<(String, String)>,
    pub what_ifs: Vec<String>,
    pub declared_params: Vec<String>,
    pub size: census::Size,
    pub texts: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Queue {
    pub name: String,
    pub place: Place,
    pub out_of_order: bool,
    pub priority: i32,
    pub profiling: bool,
    pub legacy: bool,
    pub non_blocking: bool,
    /// Where a what-if moves this queue's matching commands.
    pub side: Option<QueueId>,
}

impl Queue {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            place: Place::NOWHERE,
            out_of_order: false,
            priority: 0,
            profiling: true,
            legacy: false,
            non_blocking: false,
            side: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Thread {
    pub name: String,
    pub steps: Range<u32>,
}

/// A slice of the program's texts; empty where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(u32, u32);

/// What reports need to know of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub name: Text,
    pub label: Text,
    pub place: Place,
    pub thread: ThreadId,
    /// Whether it is inside a loop, so that its names take `#i`.
    pub looped: bool,
    /// Whether anything refers to a pass of it other than the latest.
    pub indexed: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Command(CommandStep),
    Work(Span),
    UserEvent,
    Signal {
        event: Range<u32>,
        error: Option<ErrorCode>,
    },
    Sync(Box<SyncStep>),
    Callback {
        event: Range<u32>,
        on: Stage,
        end: StepId,
        captures: Vec<StepId>,
    },
    Timer {
        category: TimerCategory,
        queue: Value<QueueId>,
    },
    Repeat(Box<Repeat>),
    /// Holds the place of a step that did not compile. No such program runs.
    Faulty,
}

/// A host call that flushes, waits or polls.
#[derive(Clone, Debug)]
pub(crate) struct SyncStep {
    pub call: SyncCall,
    /// `None` for all queues, or where the call names events.
    pub queue: Option<Value<QueueId>>,
    pub events: Range<u32>,
    pub replay: ReplayPlan,
    /// Whether a what-if keeps the wait only in the last pass of its loops.
    pub only_in_last_pass: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum SyncCall {
    Flush,
    Finish,
    Wait { timeout: Option<Span> },
    Poll { every: Span },
}

#[derive(Clone, Debug)]
pub(crate) struct Repeat {
    pub times: Value<Count<0>>,
    /// The first step after its body.
    pub end: StepId,
    pub every: Option<Span>,
    pub offset: Option<Span>,
    pub deadline: Option<Span>,
}

impl Repeat {
    /// Whether its passes have releases, and so response times.
    pub fn is_timed(&self) -> bool {
        self.every.is_some() || self.offset.is_some() || self.deadline.is_some()
    }
}

/// A name in a wait list or a host call.
#[derive(Clone, Debug)]
pub(crate) enum Reference {
    /// The step's latest run, or nothing before its first.
    Latest(StepId),
    Exact(Instance),
    /// `name#{..}`: nothing while the pass is negative.
    Pass(StepId, Box<Template>),
    /// The name itself depends on the pass.
    Computed(Box<Template>),
}

impl Reference {
    /// The step that it names, unless that depends on the pass.
    pub fn step(&self) -> Option<StepId> {
        match self {
            Self::Latest(step) | Self::Pass(step, _) | Self::Exact(Instance { step, .. }) => {
                Some(*step)
            }
            Self::Computed(_) => None,
        }
    }
}

/// A fault that the scenario asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Injected {
    Hang,
    Error(i32),
}

impl Program {
    pub fn add_text(&mut self, text: &str) -> Text {
        let start = self.texts.len() as u32;
        self.texts.push_str(text);
        Text(start, self.texts.len() as u32)
    }

    #[inline]
    pub fn text(&self, Text(start, end): Text) -> Option<&str> {
        (start < end).then(|| &self.texts[start as usize..end as usize])
    }

    pub fn name_of(&self, step: StepId) -> Option<&str> {
        self.text(self[step].name)
    }

    pub fn label_of(&self, step: StepId) -> Option<&str> {
        self.text(self[step].label)
    }

    /// `name`, or `name#i` inside a loop.
    pub fn instance_name(&self, Instance { step, ordinal }: Instance) -> Option<String> {
        let name = self.name_of(step)?;
        Some(if self[step].looped { format!("{name}#{ordinal}") } else { name.to_owned() })
    }

    /// Whether every command has timing of its own, as in an import.
    pub fn is_replay(&self) -> bool {
        let mut commands = self.commands().peekable();
        commands.peek().is_some()
            && commands.all(|(_, command)| self.details[command.detail].replay.is_some())
    }

    pub fn commands(&self) -> impl Iterator<Item = (StepId, &CommandStep)> {
        (0..).map(StepId).zip(&self.steps).filter_map(|(id, step)| match step {
            Step::Command(command) => Some((id, command)),
            _ => None,
        })
    }

    pub fn callback_thread(&self) -> ThreadId {
        ThreadId(self.threads.len() as u32)
    }

    pub fn thread_name(&self, thread: ThreadId) -> &str {
        self.threads.get(thread.index()).map_or("callbacks", |thread| &thread.name)
    }

    pub fn references(&self, range: &Range<u32>) -> &[Reference] {
        &self.references[range.start as usize..range.end as usize]
    }

    pub fn add_queue(&mut self, queue: Queue) -> QueueId {
        let id = QueueId(self.queues.len() as u32);
        self.queue_ids.insert(queue.name.clone(), id);
        self.queues.push(queue);
        id
    }

    pub fn find_queue(&self, name: &str) -> Result<QueueId, String> {
        let known = self.queues.iter().map(|queue| queue.name.as_str());
        self.queue_ids
            .get(name)
            .copied()
            .ok_or_else(|| cmdsim_models::unknown("queue", name, known))
    }
}

impl Index<StepId> for Program {
    type Output = Site;
    fn index(&self, step: StepId) -> &Site {
        &self.sites[step.index()]
    }
}

impl Index<QueueId> for Program {
    type Output = Queue;
    fn index(&self, queue: QueueId) -> &Queue {
        &self.queues[queue.index()]
    }
}
