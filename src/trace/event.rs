//! Handles of commands and user events, and what reports call them.

use cmdsim_models::CommandId;

use crate::program::command::CommandKind;
use crate::program::{Instance, Program, StepId};

/// A command or a user event: something that can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UserId(pub u32);

/// An [`Event`], unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Command(CommandId),
    User(UserId),
}

impl Event {
    const USER: u32 = 1 << 31;

    pub(crate) fn owner(self) -> Owner {
        match self.0 & Self::USER {
            0 => Owner::Command(CommandId(self.0)),
            _ => Owner::User(UserId(self.0 & !Self::USER)),
        }
    }

    /// The command, unless this is a user event.
    pub fn command(self) -> Option<CommandId> {
        (self.0 & Self::USER == 0).then_some(CommandId(self.0))
    }

    /// The event with this [`handle`](Self::handle).
    pub(crate) fn with_handle(handle: u32) -> Self {
        Self(handle)
    }

    /// A number that tells this event from all others of its run.
    pub(crate) fn handle(self) -> u32 {
        self.0
    }
}

impl From<CommandId> for Event {
    fn from(command: CommandId) -> Self {
        Self(command.0)
    }
}

impl From<UserId> for Event {
    fn from(user: UserId) -> Self {
        Self(user.0 | Self::USER)
    }
}

/// An `Option<CommandId>` in four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MaybeCommand(u32);

impl MaybeCommand {
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn is_none(self) -> bool {
        self == Self::NONE
    }

    /// Becomes this command, unless it is one already.
    #[inline]
    pub fn fill(&mut self, command: CommandId) {
        if self.is_none() {
            *self = command.into();
        }
    }

    #[inline]
    pub fn get(self) -> Option<CommandId> {
        (self != Self::NONE).then_some(CommandId(self.0))
    }
}

impl Default for MaybeCommand {
    fn default() -> Self {
        Self::NONE
    }
}

impl From<CommandId> for MaybeCommand {
    fn from(command: CommandId) -> Self {
        Self(command.0)
    }
}

impl From<Option<CommandId>> for MaybeCommand {
    fn from(command: Option<CommandId>) -> Self {
        command.map_or(Self::NONE, |command| Self(command.0))
    }
}

/// For each command and each user event, how many events its step had made before.
#[derive(Clone, Debug)]
pub(crate) struct Ordinals {
    commands: Vec<u32>,
    users: Vec<u32>,
}

impl Ordinals {
    /// From the step of each command, and of each user event.
    pub fn new(
        program: &Program,
        commands: impl Iterator<Item = StepId>,
        users: impl Iterator<Item = StepId>,
    ) -> Self {
        let mut runs = vec![0; program.sites.len()];
        let mut next = |step: StepId| {
            let runs = &mut runs[step.index()];
            std::mem::replace(runs, *runs + 1)
        };
        Self { commands: commands.map(&mut next).collect(), users: users.map(next).collect() }
    }

    pub fn of(&self, event: Event) -> u32 {
        match event.owner() {
            Owner::Command(id) => self.commands[id.index()],
            Owner::User(id) => self.users[id.0 as usize],
        }
    }
}

impl Program {
    /// What reports call an event: its own name, or else its kind and position.
    pub fn event_name(
        &self,
        event: Event,
        instance: Instance,
        kind: Option<CommandKind>,
    ) -> String {
        let (kind, position) = (kind.map_or("UserEvent", Into::into), event.0 & !Event::USER);
        self.instance_name(instance).unwrap_or_else(|| format!("{kind}@{position}"))
    }
}
