//! The lanes of a [`Timeline`], which knows only when each command ran.

use cmdsim_models::CommandId;
use cmdsim_sim::Time;
use foldhash::HashMap;
use indexmap::IndexMap;

use super::{Bar, BarRole, Lane, LaneKind, Lanes, Subject};
use crate::analysis::timeline::Timeline;

impl Lanes {
    /// One of two that are compared. A command's id is its position among the timeline's items.
    pub fn compared(timeline: &Timeline, both: &[Timeline; 2], window: (Time, Time)) -> Self {
        // A measurement does not say which queue a command was in, but its counterpart does.
        let known = both.iter().flat_map(|own| &own.items);
        let known = known.filter_map(|item| Some((item.name.as_str(), item.queue.as_deref()?)));
        let queue_of: HashMap<&str, &str> = known.clone().collect();
        let mut queues: IndexMap<&str, Vec<Bar>> =
            known.map(|(_, queue)| (queue, Vec::new())).collect();
        let mut lanes = Self { window, ..Self::default() };
        for (id, item) in (0..).map(CommandId).zip(&timeline.items) {
            let kind = item.kind.filter(|kind| !kind.is_marker());
            let Some((kind, run)) = kind.zip(item.run).filter(|&(_, run)| lanes.shows(run)) else {
                continue;
            };
            let queue = item
                .queue
                .as_deref()
                .or(queue_of.get(item.name.as_str()).copied())
                .unwrap_or("device");
            let label = item.label.as_deref().or(item.name.split(['#', '@']).next());
            let tags = lanes.tag([label, Some(queue), None, None]);
            queues.entry(queue).or_default().push(Bar::new(
                run,
                BarRole::of(kind),
                Subject::Event(id.into()),
                tags,
            ));
            lanes.commands += 1;
        }
        lanes.add(
            queues
                .into_iter()
                .map(|(name, bars)| Lane { bars, ..Lane::new(LaneKind::Queues, name) }),
        );
        lanes
    }
}

impl Timeline {
    /// What stands above its lanes.
    pub(crate) fn heading(&self) -> String {
        let source = if self.is_measured { "Measured" } else { "Simulated" };
        format!("{source}: {} ({})", self.makespan, self.name)
    }
}
