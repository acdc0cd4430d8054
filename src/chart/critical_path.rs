//! A timeline with the critical path as a lane of its own, and its commands outlined.

use cmdsim_sim::Time;

use super::figure::{Bar, Label, Lane};
use super::frame::Symbol;
use super::legend::colour_of_command;
use super::scene::Scene;
use super::style::{BLUE, GREY, INK, SILVER, SKY, SLATE, YELLOW};
use super::timeline::{Lanes, blank};
use crate::analysis::headline::headline;
use crate::analysis::path::Part;
use crate::trace::Trace;

pub(super) fn draw(trace: &Trace, from: Option<Time>, to: Option<Time>) -> Scene {
    let path = trace.critical_path();
    let mut figure = blank(trace, from, to);
    figure.captions.extend(trace.deadlock().is_none().then(|| headline(trace, &path)));
    let extra = [
        (GREY, "latency"),
        (YELLOW, "waiting for a resource"),
        (SILVER, if trace.program.is_replay() { "lead-in" } else { "waiting for the clock" }),
    ];
    figure.legend.extend(extra.map(|(colour, name)| (Symbol::Bar(colour), name.to_owned())));
    let mut running = Lane { name: "runs".to_owned(), ..Lane::default() };
    let mut waiting = Lane { name: "holds up".to_owned(), ..Lane::default() };
    let mut outlined = vec![false; trace.records.len()];
    let mut text = |text: String| {
        figure.texts.push(text);
        Label::Text(figure.texts.len() as u32 - 1)
    };
    for same in path.chunk_by(|a, b| {
        (a.activity, a.command, a.label) == (b.activity, b.command, b.label)
            && a.activity != Part::CallOverhead
    }) {
        let (segment, span) = (same[0], (same[0].start, same[same.len() - 1].end));
        let command =
            segment.command.filter(|_| segment.activity != Part::Latency).map(|id| trace.at(id));
        let colour = match segment.activity {
            Part::HostWork => SLATE,
            Part::CallOverhead => SKY,
            Part::Latency => GREY,
            Part::Kernels => BLUE,
            Part::Transfers | Part::Communication => command.map_or(INK, colour_of_command),
            Part::SliceWait | Part::Preempted | Part::Spinning => YELLOW,
            Part::Switching => INK,
            _ => SILVER,
        };
        let is_wide = span.1.since(span.0).times(10_000) > trace.makespan();
        let label = if is_wide {
            text(command.map_or(segment.label.to_owned(), |command| command.title()))
        } else {
            Label::None
        };
        running.bars.push(Bar::new(span, colour, label));
        command.into_iter().for_each(|command| outlined[command.id().index()] = true);
    }
    let waits =
        path.chunk_by(|a, b| a.part == b.part && a.part != a.activity && b.part != b.activity);
    for same in waits.filter(|same| same[0].part != same[0].activity) {
        waiting.bars.push(Bar::new(
            (same[0].start, same[same.len() - 1].end),
            YELLOW,
            text(same[0].part.to_string()),
        ));
    }
    let mut lanes = Lanes::new(trace, &mut figure);
    lanes.outlined = outlined;
    lanes.section(
        "Critical path",
        [running, waiting].into_iter().filter(|lane| !lane.bars.is_empty()).collect(),
    );
    lanes.add_all();
    figure.draw(|_, _, _| {})
}
