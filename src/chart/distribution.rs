//! Cumulative distributions of times.

use cmdsim_sim::Duration;

use super::frame::{Symbol, time_unit};
use super::plot::{Plot, Scale};
use super::scene::Scene;
use super::style::{SERIES, SLATE};
use crate::analysis::response::Responses;
use crate::input::count;
use crate::trace::Trace;

pub(super) struct Sample {
    pub name: String,
    pub sorted: Vec<Duration>,
    /// With those that never ended, which keep the curve from reaching the top.
    pub total: usize,
    pub deadline: Option<Duration>,
}

pub(super) fn response_times(trace: &Trace) -> Scene {
    let samples = trace.timed_loops().into_iter().map(|timed| (timed.responses(), timed));
    let samples = samples.map(|(Responses { sorted, judged }, timed)| Sample {
        name: format!(
            "{}: {} of {} missed",
            timed.name,
            count(timed.deadline_misses(), ""),
            count(timed.passes.len(), "")
        ),
        sorted,
        total: judged,
        deadline: timed.passes.iter().find_map(|pass| Some(pass.deadline?.since(pass.release))),
    });
    let captions = super::timeline::blank(trace, None, None).captions;
    draw(trace.name(), captions, ("Response time", "Passes"), &samples.collect::<Vec<_>>())
}

pub(super) fn draw(
    title: &str,
    mut captions: Vec<String>,
    nouns: (&str, &str),
    samples: &[Sample],
) -> Scene {
    if samples.len() > SERIES.len() {
        captions.push(format!("The first {} of {}.", SERIES.len(), samples.len()));
    }
    let samples = &samples[..samples.len().min(SERIES.len())];
    let times =
        || samples.iter().flat_map(|sample| sample.sorted.iter().chain(&sample.deadline)).copied();
    let (least, most) = (times().min().unwrap_or_default(), times().max().unwrap_or_default());
    let (unit, ps) = time_unit(most);
    let value = |time: Duration| time.as_ps() as f64 / ps;
    // From zero, unless that would squeeze everything against the right edge.
    let low = if least > most.scaled(0.6) && least < most {
        value(least) - 0.05 * value(most - least)
    } else {
        0.0
    };
    let x = Scale::linear(format!("{} ({unit})", nouns.0), low, value(most));
    let mut plot = Plot::new(
        title,
        &captions,
        x,
        Scale::linear(format!("{} done within it (%)", nouns.1), 0.0, 100.0),
    );
    let mut legend = Vec::new();
    for (sample, colour) in samples.iter().zip(SERIES) {
        let share = |rank: usize| 100.0 * rank as f64 / sample.total as f64;
        let steps = sample
            .sorted
            .iter()
            .enumerate()
            .flat_map(|(rank, &time)| [rank, rank + 1].map(|r| (value(time), share(r))));
        plot.curve(steps, 2.0, colour);
        if let Some(deadline) = sample.deadline {
            plot.scene.dashed(
                plot.at((value(deadline), 0.0)).0,
                plot.area[1],
                plot.area[3],
                colour,
            );
        }
        legend.push((Symbol::Rule(colour), sample.name.clone()));
    }
    if samples.iter().any(|sample| sample.deadline.is_some()) {
        legend.push((Symbol::Dashes(SLATE), "deadline".to_owned()));
    }
    plot.finish(&legend)
}
