//! What each colour and symbol of a timeline means.

use cmdsim_models::Direction;
use plotters::style::RGBColor;

use super::frame::Symbol;
use super::scene::Colour;
use super::style::{
    BLUE, GREEN, INDIGO, INK, ORANGE, PINK, SAND, SILVER, SKY, SLATE, VERMILION, YELLOW,
};
use crate::program::command::CommandKind;
use crate::trace::Command;

pub(super) const FLUSHED: Symbol = Symbol::Band(SILVER);
pub(super) const QUEUED: Symbol = Symbol::Rule(SLATE);
pub(super) const HOST_WAITS: Symbol = Symbol::Rule(SKY);
pub(super) const PAUSED: Symbol = Symbol::Band(YELLOW);
/// A kernel's blue, paler.
pub(super) const SPINNING: Colour = RGBColor(166, 206, 228);
pub(super) const STUCK: Symbol = Symbol::Band(VERMILION);

pub(super) fn colour_of(kind: CommandKind) -> Colour {
    match kind.direction() {
        None if kind == CommandKind::HostFunction => SLATE,
        None => BLUE,
        Some(Direction::Write) => ORANGE,
        Some(Direction::Read) => GREEN,
        Some(Direction::Local) => PINK,
    }
}

pub(super) fn colour_of_command(command: Command<'_>) -> Colour {
    if command.attributes().communication { INDIGO } else { colour_of(command.kind()) }
}

pub(super) fn legend() -> Vec<(Symbol, String)> {
    let entries = [
        (Symbol::Bar(SLATE), "host work"),
        (Symbol::Bar(SKY), "call"),
        (HOST_WAITS, "host waits"),
        (QUEUED, "queued"),
        (FLUSHED, "flushed"),
        (Symbol::Bar(BLUE), "kernel"),
        (PAUSED, "preempted, or waiting for its slice"),
        (Symbol::Bar(SPINNING), "spinning"),
        (Symbol::Bar(INK), "switch"),
        (Symbol::Bar(ORANGE), "write"),
        (Symbol::Bar(GREEN), "read"),
        (Symbol::Bar(PINK), "copy or fill"),
        (Symbol::Bar(INDIGO), "communication"),
        (Symbol::Tick, "marker"),
        (Symbol::Diamond(YELLOW), "signal"),
        (Symbol::Arrow, "dependency"),
        (Symbol::Bar(SAND), "response time"),
        (Symbol::Release, "release"),
        (Symbol::Deadline(INK), "deadline"),
        (Symbol::Deadline(VERMILION), "deadline missed"),
        (Symbol::Bar(VERMILION), "failed or hung"),
        (Symbol::Cross, "failure or timeout"),
        (STUCK, "stuck"),
        (Symbol::Dashes(VERMILION), "deadlock"),
        (Symbol::Dashes(SLATE), "stopped"),
        (Symbol::Outline, "on the critical path"),
    ];
    entries.map(|(symbol, name)| (symbol, name.to_owned())).into()
}
