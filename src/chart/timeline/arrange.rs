//! Which lanes a chart shows, and under which headings.

use std::borrow::Cow;

use cmdsim_sim::Duration;

use super::{ChartedRun, Figure};
use crate::chart::scene::Scene;
use crate::input::{Error, count, grouped};
use crate::lanes::choice::{COMMANDS, LaneKey, choose};
use crate::lanes::{Bar, Lane, LaneKind, same_subject};

/// Lanes of one kind beyond this many share a lane.
const MOST_LANES: usize = 24;
/// The same for the queues of all GPUs together.
const MOST_OF_GPUS: usize = 48;
/// The same for lanes that were asked for, and the most commands that can be asked to have a row each.
const MOST_CHOSEN: usize = 200;

pub(super) struct Section<'a> {
    pub title: String,
    pub lanes: Vec<ShownLane<'a>>,
}

pub(super) struct ShownLane<'a> {
    /// A position in the figure's runs.
    pub run: usize,
    pub kind: LaneKind,
    pub name: Cow<'a, str>,
    pub bars: Cow<'a, [Bar]>,
    /// Whether it is one command of a queue.
    pub is_command: bool,
}

impl<'a> ShownLane<'a> {
    fn new(run: usize, lane: &'a Lane) -> Self {
        Self {
            run,
            kind: lane.kind,
            name: lane.own_name().into(),
            bars: (&lane.bars).into(),
            is_command: false,
        }
    }

    /// Whether it stands for several.
    pub fn is_folded(&self) -> bool {
        matches!(self.bars, Cow::Owned(_))
    }

    /// Whether its waits get a strip of their own under the bars, which would hide them.
    pub fn has_strip(&self) -> bool {
        self.kind == LaneKind::Queues && !self.is_command && !self.bars.iter().all(Bar::is_solid)
    }
}

fn folded<'a>(name: String, lanes: &[ShownLane<'a>]) -> ShownLane<'a> {
    let bars = lanes.iter().flat_map(|lane| lane.bars.iter().copied()).collect();
    ShownLane { name: name.into(), bars, ..lanes[0] }
}

fn fold(mut lanes: Vec<ShownLane<'_>>, most: usize) -> Vec<ShownLane<'_>> {
    if lanes.len() > most {
        let rest = lanes.split_off(most / 2);
        lanes.push(folded(format!("{} more", grouped(rest.len())), &rest));
    }
    lanes
}

/// Of lanes of one kind. Where there are too many, the later GPUs share one lane.
fn sections_by_gpu<'a>(run: usize, lanes: &[&'a Lane], most: usize) -> Vec<Section<'a>> {
    let shown =
        |lanes: &[&'a Lane]| Vec::from_iter(lanes.iter().map(|own| ShownLane::new(run, own)));
    let most_in_all = most.max(MOST_OF_GPUS);
    let last_gpu = (lanes.len() > most_in_all).then(|| lanes[most_in_all / 2 - 1].gpu);
    let (first, rest) =
        lanes.split_at(lanes.partition_point(|own| last_gpu.is_none_or(|last| own.gpu <= last)));
    let sections = first.chunk_by(|a, b| a.gpu == b.gpu);
    let sections =
        sections.map(|same| Section { title: same[0].section(), lanes: fold(shown(same), most) });
    let others = rest.first().map(|lane| Section {
        title: count(rest.chunk_by(|a, b| a.gpu == b.gpu).count(), "more GPU"),
        lanes: vec![folded(format!("all {}", lane.kind), &shown(rest))],
    });
    sections.chain(others).collect()
}

impl Figure {
    pub(super) fn arrange(
        &self,
        scene: &Scene,
        words: &[String],
    ) -> Result<Vec<Section<'_>>, Error> {
        let all = self.runs.iter().flat_map(|run| &run.lanes.lanes);
        let units = self
            .units
            .iter()
            .map(|_| LaneKey { kind: Some(LaneKind::Units), ..LaneKey::default() });
        let names: Vec<_> = all.map(|lane| lane.key()).chain(units).collect();
        let mut chosen = choose(words, &names)?.into_iter();
        let most = if words.is_empty() { MOST_LANES } else { MOST_CHOSEN };
        let mut sections = Vec::new();
        for (position, run) in self.runs.iter().enumerate() {
            let lanes = run.lanes.lanes.iter().zip(&mut chosen);
            let lanes = lanes.filter(|&(lane, is_chosen)| {
                is_chosen || words.is_empty() && self.is_usual(run, lane)
            });
            let lanes: Vec<_> = lanes.map(|(lane, _)| lane).collect();
            let has_rows = self.has_row_for_each(scene, words, &lanes)?;
            let first = sections.len();
            for same in lanes.chunk_by(|a, b| a.kind == b.kind) {
                if same[0].kind == LaneKind::Queues && has_rows {
                    sections.extend(same.iter().map(|lane| rows_of(position, run, lane)));
                } else if run.heading.is_none() {
                    sections.extend(sections_by_gpu(position, same, most));
                } else {
                    // Under one heading, a GPU has no section of its own.
                    let lanes = same.iter().map(|lane| match lane.gpu {
                        Some(gpu) => ShownLane {
                            name: format!("GPU {} {}", gpu.0, lane.own_name()).into(),
                            ..ShownLane::new(position, lane)
                        },
                        None => ShownLane::new(position, lane),
                    });
                    let title = same[0].kind.title().to_owned();
                    sections.push(Section { title, lanes: fold(lanes.collect(), most) });
                }
            }
            if let Some(heading) = &run.heading {
                let lanes = sections.drain(first..).flat_map(|section| section.lanes).collect();
                sections.push(Section { title: heading.clone(), lanes });
            }
        }
        if chosen.next().is_some_and(|is_chosen| is_chosen || words.is_empty()) {
            let kind = LaneKind::Units;
            let lane = ShownLane {
                run: 0,
                kind,
                name: "".into(),
                bars: Cow::default(),
                is_command: false,
            };
            sections.push(Section { title: kind.title().to_owned(), lanes: vec![lane] });
        }
        Ok(sections)
    }

    /// Whether a lane is shown without being asked for.
    fn is_usual(&self, run: &ChartedRun, lane: &Lane) -> bool {
        match lane.kind {
            LaneKind::Queues => true,
            _ if self.units.is_some() => false,
            LaneKind::Host | LaneKind::Loops => true,
            _ if run.heading.is_some() => false,
            // Every rank's would dwarf the rest.
            LaneKind::Annotations if run.lanes.has_several_gpus => false,
            // Slivers would have no room for their names.
            LaneKind::Annotations => {
                let times = lane.bars.iter().map(|bar| bar.end.since(bar.start));
                times.sum::<Duration>().fraction_of(self.window.1.since(self.window.0)) >= 0.03
            }
            LaneKind::Engines => !run.lanes.engines_repeat_queues,
            _ => true,
        }
    }

    fn has_row_for_each(
        &self,
        scene: &Scene,
        words: &[String],
        lanes: &[&Lane],
    ) -> Result<bool, Error> {
        let queues = lanes.iter().filter(|lane| lane.kind == LaneKind::Queues);
        let commands = queues.clone().flat_map(|lane| lane.bars.chunk_by(same_subject)).count();
        let has = |wanted: &str| words.iter().any(|word| word.eq_ignore_ascii_case(wanted));
        if has(COMMANDS) && commands > MOST_CHOSEN {
            return Err(Error::limit(format!(
                "--lanes {COMMANDS}: {} are in view, and at most {MOST_CHOSEN} get a row each; zoom in with --from and --to",
                count(commands, "command")
            )));
        }
        let (most_commands, most_queues) = scene.wide_or((26, 8), (7, 3));
        let is_few = commands <= most_commands
            && queues.clone().all(|lane| lane.gpu.is_none())
            && queues.count() <= most_queues
            && self.runs.len() == 1;
        let has_loops = self.runs[0].lanes.lanes.iter().any(|lane| lane.kind == LaneKind::Loops);
        Ok(has(COMMANDS)
            || is_few && !has_loops && !scene.is_low && !has(&LaneKind::Queues.to_string()))
    }
}

fn rows_of<'a>(position: usize, run: &'a ChartedRun, lane: &'a Lane) -> Section<'a> {
    let rows = lane.bars.chunk_by(same_subject).map(|own| ShownLane {
        name: run.title(&own[0]).unwrap_or_default().into(),
        bars: own.into(),
        is_command: true,
        ..ShownLane::new(position, lane)
    });
    let title = if lane.name == "queue" {
        "Queue".to_owned()
    } else {
        format!("Queue {}", lane.own_name())
    };
    let gpu = lane.gpu.map(|gpu| format!(" on GPU {}", gpu.0)).unwrap_or_default();
    Section { title: title + &gpu + &lane.home, lanes: rows.collect() }
}
