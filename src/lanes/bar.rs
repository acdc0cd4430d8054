//! One stretch or instant of a lane: what it is, whose it is, and what it is called.

use cmdsim_models::Direction;
use cmdsim_sim::Time;

use super::Lanes;
use crate::program::command::CommandKind;
use crate::trace::Event;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bar {
    pub start: Time,
    pub end: Time,
    pub role: BarRole,
    pub subject: Subject,
    pub tags: TagsId,
}

/// Whose a bar is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    None,
    /// For a host's wait, this is the event that ended it.
    Event(Event),
    /// By its position in its lane.
    Pass(u32),
}

/// What a bar shows, in the order and the words of a legend.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumIter,
)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum BarRole {
    #[strum(to_string = "step or annotation")]
    Range,
    #[strum(to_string = "host work")]
    HostWork,
    Call,
    #[strum(to_string = "host waits")]
    HostWait,
    Queued,
    Flushed,
    Kernel,
    /// Before its start.
    #[strum(to_string = "preempted, or waiting for its slice")]
    SliceWait,
    /// After its start.
    #[strum(to_string = "preempted, or waiting for its slice")]
    Stopped,
    #[strum(to_string = "lost to a restart")]
    LostWork,
    Spinning,
    #[strum(to_string = "waiting for peers")]
    PeerWait,
    Switch,
    Write,
    Read,
    #[strum(to_string = "copy or fill")]
    Copy,
    Communication,
    #[strum(to_string = "host work")]
    HostFunction,
    Marker,
    Signal,
    #[strum(to_string = "response time")]
    Response,
    Slack,
    Release,
    Deadline,
    #[strum(to_string = "deadline missed")]
    Late,
    #[strum(to_string = "failed or hung")]
    Failed,
    #[strum(to_string = "failure or timeout")]
    Failure,
    Stuck,
    Latency,
    #[strum(to_string = "waiting for a resource")]
    ResourceWait,
    #[strum(to_string = "waiting for the clock")]
    ClockWait,
    #[strum(to_string = "lead-in")]
    LeadIn,
}

/// In the order of drawing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BarForm {
    /// Something waits. These may overlap.
    Wait,
    /// Something goes on.
    Solid,
    /// Something happens, at the bar's end.
    Mark,
}

impl BarRole {
    pub fn of(kind: CommandKind) -> Self {
        match kind.direction() {
            None if kind == CommandKind::HostFunction => Self::HostFunction,
            None => Self::Kernel,
            Some(Direction::Write) => Self::Write,
            Some(Direction::Read) => Self::Read,
            Some(Direction::Local) => Self::Copy,
        }
    }

    pub fn form(self) -> BarForm {
        match self {
            Self::HostWait
            | Self::Queued
            | Self::Flushed
            | Self::SliceWait
            | Self::Stopped
            | Self::Slack
            | Self::Stuck => BarForm::Wait,
            Self::Marker | Self::Signal | Self::Release | Self::Deadline | Self::Failure => {
                BarForm::Mark
            }
            _ => BarForm::Solid,
        }
    }

    /// Whether it says that something went wrong.
    pub fn is_alarm(self) -> bool {
        matches!(self, Self::Late | Self::Failed | Self::Failure | Self::Stuck)
    }

    /// Whether it is a command's ordinary run, which may take the colour of a category.
    pub fn is_run(self) -> bool {
        matches!(
            self,
            Self::Kernel
                | Self::Write
                | Self::Read
                | Self::Copy
                | Self::Communication
                | Self::HostFunction
        )
    }
}

impl Bar {
    pub fn new((start, end): (Time, Time), role: BarRole, subject: Subject, tags: TagsId) -> Self {
        Self { start, end, role, subject, tags }
    }

    pub fn event(&self) -> Option<Event> {
        if let Subject::Event(event) = self.subject { Some(event) } else { None }
    }

    pub fn is_solid(&self) -> bool {
        self.role.form() == BarForm::Solid
    }
}

/// A position in [`Lanes::texts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) struct TextId(pub u32);

/// What a bar is called, and for a command's, what it can be grouped by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tags {
    pub label: Option<TextId>,
    pub queue: Option<TextId>,
    pub context: Option<TextId>,
    pub module: Option<TextId>,
}

/// A position in [`Lanes::tags`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TagsId(pub u32);

impl Lanes {
    pub fn text(&self, id: TextId) -> &str {
        &self.texts[id.0 as usize]
    }

    pub fn label(&self, bar: &Bar) -> Option<&str> {
        self.tags[bar.tags.0 as usize].label.map(|id| self.text(id))
    }

    pub fn intern(&mut self, text: &str) -> TextId {
        let known = self.texts.get_index_of(text);
        TextId(known.unwrap_or_else(|| self.texts.insert_full(text.to_owned()).0) as u32)
    }

    /// From a label, a queue, a context and a module.
    pub(super) fn tag(&mut self, texts: [Option<&str>; 4]) -> TagsId {
        let [label, queue, context, module] = texts.map(|text| Some(self.intern(text?)));
        TagsId(self.tags.insert_full(Tags { label, queue, context, module }).0 as u32)
    }

    pub fn labelled(&mut self, label: Option<&str>) -> TagsId {
        self.tag([label, None, None, None])
    }
}
