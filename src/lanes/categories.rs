//! Commands sorted into a few categories, to tell them apart by.

use std::cmp::Reverse;

use cmdsim_sim::Duration;
use indexmap::IndexMap;

use super::{LaneKind, Lanes, Tags, TagsId};

/// A reader cannot match more colours than this to a legend.
pub(crate) const MOST_CATEGORIES: usize = 10;
/// So many have no hatching. If there are more, those that ran for longest get these.
const PLAIN_CATEGORIES: usize = 4;

/// What decides the colour of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each names a property of a command, and a doc would lengthen --help"
)]
pub enum ColorBy {
    Kind,
    Label,
    Queue,
    Context,
    Module,
}

/// Those that ran for longest; a few are in order of their first command. Several runs share them.
#[derive(Debug)]
pub(crate) struct Categories {
    pub names: Vec<String>,
    /// What the commands in none of them are called.
    pub rest: String,
    /// For each run and each of its tags, a position among the names.
    pub positions: Vec<Vec<Option<u8>>>,
}

impl Categories {
    /// `None` for kinds, which bars have as their roles.
    pub fn new(runs: &[&Lanes], by: ColorBy) -> Option<Self> {
        let pick: fn(&Tags) -> _ = match by {
            ColorBy::Kind => return None,
            ColorBy::Label => |tags| tags.label,
            ColorBy::Queue => |tags| tags.queue,
            ColorBy::Context => |tags| tags.context,
            ColorBy::Module => |tags| tags.module,
        };
        let mut totals = IndexMap::<&str, Duration>::new();
        for run in runs {
            let mut times = vec![None::<Duration>; run.tags.len()];
            let queues = run.lanes.iter().filter(|lane| lane.kind == LaneKind::Queues);
            for bar in queues.flat_map(|lane| &lane.bars).filter(|bar| bar.role.is_run()) {
                *times[bar.tags.0 as usize].get_or_insert_default() += bar.end.since(bar.start);
            }
            for (text, time) in
                run.tags.iter().zip(times).filter_map(|(tags, time)| pick(tags).zip(time))
            {
                *totals.entry(run.text(text)).or_default() += time;
            }
        }
        let mut longest: Vec<_> = totals.values().enumerate().collect();
        longest.sort_by_key(|&(_, &time)| Reverse(time));
        longest.truncate(MOST_CATEGORIES);
        if longest.len() <= PLAIN_CATEGORIES {
            longest.sort_unstable();
        }
        let names: Vec<&str> =
            longest.iter().map(|&(position, _)| totals.keys()[position]).collect();
        let positions = runs.iter().map(|run| {
            let position = |text| names.iter().position(|&name| name == run.text(text));
            run.tags.iter().map(|tags| Some(position(pick(tags)?)? as u8)).collect()
        });
        Some(Self {
            positions: positions.collect(),
            rest: if totals.len() > names.len() { "others".to_owned() } else { format!("no {by}") },
            names: names.into_iter().map(str::to_owned).collect(),
        })
    }

    pub fn of(&self, run: usize, tags: TagsId) -> Option<usize> {
        self.positions[run][tags.0 as usize].map(usize::from)
    }
}
