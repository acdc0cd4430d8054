//! Two runs on one axis, and many predictions against their measurements.

use std::collections::BTreeMap;

use cmdsim_sim::{Duration, Time};
use foldhash::HashMap;

use super::figure::{Bar, Figure, Label, Lane, Section, fold, window};
use super::frame::Symbol;
use super::legend::{colour_of, legend};
use super::plot::{Plot, Scale};
use super::scene::Scene;
use super::style::{GREY, SERIES, SLATE};
use super::timeline::{Lanes, blank};
use crate::analysis::compare::{Comparison, Score, family};
use crate::input::count;
use crate::trace::Trace;

pub(super) fn timelines(comparison: &Comparison, from: Option<Time>, to: Option<Time>) -> Scene {
    let (score, [ours, theirs]) = (&comparison.score, &comparison.timelines);
    let mut figure = Figure {
        title: format!("{} against {}", ours.name, theirs.name),
        captions: vec![format!(
            "Makespan error {:.2}%, end error {:.2}%",
            score.makespan_error_pct, score.end_error_pct
        )],
        window: window(from, to, ours.makespan.max(theirs.makespan).into()),
        legend: legend(),
        ..Figure::default()
    };
    // A measurement does not say which queue a command was in, but its counterpart does.
    let items = || ours.items.iter().chain(&theirs.items);
    let queues: HashMap<&str, &str> =
        items().filter_map(|item| Some((item.name.as_str(), item.queue.as_deref()?))).collect();
    let mut order = HashMap::default();
    for queue in items().filter_map(|item| item.queue.as_deref()) {
        let next = order.len();
        order.entry(queue).or_insert(next);
    }
    for timeline in [ours, theirs] {
        let mut lanes = BTreeMap::new();
        for (item, kind, run) in timeline.runs() {
            let queue = item
                .queue
                .as_deref()
                .or(queues.get(item.name.as_str()).copied())
                .unwrap_or("device");
            let lane = lanes
                .entry(order.get(queue).copied())
                .or_insert_with(|| Lane { name: queue.to_owned(), ..Lane::default() });
            figure.texts.push(item.label.as_deref().unwrap_or(&item.name).to_owned());
            lane.bars.push(Bar::new(
                run,
                colour_of(kind),
                Label::Text(figure.texts.len() as u32 - 1),
            ));
        }
        let title = format!(
            "{}: {} ({})",
            if timeline.is_measured { "Measured" } else { "Simulated" },
            timeline.makespan,
            timeline.name
        );
        figure
            .sections
            .push(Section { title, lanes: fold(lanes.into_values().collect(), "more queue") });
    }
    figure.draw(|_, _, _| {})
}

pub(super) fn before_and_after(
    before: &Trace,
    after: &Trace,
    from: Option<Time>,
    to: Option<Time>,
) -> Scene {
    let mut figure = blank(before, from, to.or(Some(before.end.max(after.end))));
    figure.captions = vec![format!("What if: {}", after.program.what_ifs.join(" "))];
    for (when, trace) in [("Before", before), ("After", after)] {
        let mut lanes = Lanes::new(trace, &mut figure);
        let all = [lanes.host(), lanes.queue_lanes()].concat();
        lanes.section(&format!("{when}: {}", trace.makespan()), all);
    }
    figure.draw(|_, _, _| {})
}

/// On logarithmic axes, since makespans differ a thousandfold.
pub(super) fn scatter(title: &str, scores: &[Score]) -> Scene {
    let log = |time: Duration| libm::log10(time.as_ns_f64().max(1.0));
    let point = |score: &Score| (log(score.reference_makespan_ns.0), log(score.makespan_ns.0));
    let all = || scores.iter().flat_map(|score| <[f64; 2]>::from(point(score)));
    let (low, high) = (all().fold(f64::MAX, f64::min) - 0.1, all().fold(0.0, f64::max) + 0.1);
    let rounds = (0..16)
        .flat_map(|power| [1, 2, 5].map(|digit| Duration::from_ns(digit * 10u64.pow(power))));
    let ticks: Vec<_> = rounds
        .map(|time| (log(time), time.to_string()))
        .filter(|(at, _)| (low..high).contains(at))
        .collect();
    let scale = |title: &str| Scale { title: title.to_owned(), low, high, ticks: ticks.clone() };
    let mean = scores.iter().map(|score| score.makespan_error_pct).sum::<f64>()
        / scores.len().max(1) as f64;
    let caption = format!("{}, mean makespan error {mean:.2}%", count(scores.len(), "scenario"));
    let mut plot =
        Plot::new(title, &[caption], scale("Measured makespan"), scale("Predicted makespan"));
    plot.curve([(low, low), (high, high)], 1.0, GREY);
    let mut legend: Vec<(Symbol, String)> = Vec::new();
    for score in scores {
        let position = legend
            .iter()
            .position(|(_, known)| known == family(&score.name))
            .unwrap_or(legend.len());
        let colour = SERIES[position % SERIES.len()];
        let symbol = if position / SERIES.len() == 0 {
            Symbol::Disc(colour)
        } else {
            Symbol::Diamond(colour)
        };
        legend.extend((position == legend.len()).then(|| (symbol, family(&score.name).to_owned())));
        let at = plot.at(point(score));
        plot.scene.symbol(symbol, at);
    }
    legend.truncate(2 * SERIES.len());
    legend.push((Symbol::Rule(SLATE), "no error".to_owned()));
    plot.finish(&legend)
}
