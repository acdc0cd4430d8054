//! The fill of each bar, and the legend of those that were drawn.

use std::collections::BTreeSet;

use cmdsim_sim::Duration;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::{ChartedRun, Figure};
use crate::chart::palette::{SLATE, TAN, VERMILION, category_fill, symbol_of};
use crate::chart::symbol::Symbol;
use crate::lanes::categories::{Categories, ColorBy, MOST_CATEGORIES};
use crate::lanes::{Bar, BarRole, LaneKind, Rows};
use crate::trace::Event;

/// Something that a legend can have, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LegendEntry {
    Category(usize),
    Uncategorised,
    Role(BarRole),
    DeadlineMet,
    Dependency,
    Meeting,
    Deadlock,
    TimeLimit,
    Critical,
}

enum Scheme {
    Roles,
    Categories(ColorBy, Categories),
    /// The unit view's, in which kernels that run side by side differ. Each has a category, which may have a name.
    Kernels(HashMap<Event, usize>, Vec<String>),
}

pub(super) struct Colours {
    scheme: Scheme,
    used: BTreeSet<LegendEntry>,
}

impl Colours {
    /// Kernels that have a row each need no legend.
    pub fn new(figure: &Figure, by: Option<ColorBy>, has_row_for_each: bool) -> Self {
        let runs: Vec<_> = figure.runs.iter().map(|run| &run.lanes).collect();
        let scheme = match by {
            None if figure.units.is_some() => kernels_apart(&figure.runs[0], has_row_for_each),
            _ => by
                .and_then(|by| Some(Scheme::Categories(by, Categories::new(&runs, by)?)))
                .unwrap_or(Scheme::Roles),
        };
        Self { scheme, used: BTreeSet::new() }
    }

    pub fn warning(&self) -> Option<String> {
        let Scheme::Categories(by, categories) = &self.scheme else { return None };
        categories
            .names
            .is_empty()
            .then(|| format!("no command in view has a {by} to colour it by"))
    }

    pub fn entry(&self, run: usize, bar: &Bar) -> LegendEntry {
        let category = match &self.scheme {
            _ if !bar.role.is_run() || bar.event().is_none() => return LegendEntry::Role(bar.role),
            Scheme::Roles => return LegendEntry::Role(bar.role),
            Scheme::Categories(_, categories) => categories.of(run, bar.tags),
            Scheme::Kernels(kernels, _) => {
                bar.event().and_then(|event| kernels.get(&event)).copied()
            }
        };
        category.map_or(LegendEntry::Uncategorised, LegendEntry::Category)
    }

    /// Puts an entry into the legend.
    pub fn take(&mut self, entry: LegendEntry) -> Symbol {
        self.used.insert(entry);
        entry.symbol()
    }

    pub fn legend(&self) -> Vec<(Symbol, String)> {
        let (names, rest) = match &self.scheme {
            Scheme::Roles => (&[][..], ""),
            Scheme::Categories(_, categories) => (&categories.names[..], categories.rest.as_str()),
            Scheme::Kernels(_, names) => (&names[..], "not on the units"),
        };
        let mut entries = Vec::new();
        for &entry in &self.used {
            let name = match entry {
                LegendEntry::Category(position) => names.get(position).cloned(),
                LegendEntry::Uncategorised => Some(rest.to_owned()),
                LegendEntry::Role(BarRole::Range | BarRole::Slack) => None,
                LegendEntry::Role(role) => Some(role.to_string()),
                LegendEntry::DeadlineMet => Some("pass in time".to_owned()),
                LegendEntry::Dependency => Some("dependency".to_owned()),
                LegendEntry::Meeting => Some("peers meet".to_owned()),
                LegendEntry::Deadlock => Some("deadlock".to_owned()),
                LegendEntry::TimeLimit => Some("stopped".to_owned()),
                LegendEntry::Critical => Some("on the critical path".to_owned()),
            };
            entries.extend(
                name.map(|name| (entry.symbol(), name)).filter(|new| !entries.contains(new)),
            );
        }
        entries
    }
}

impl LegendEntry {
    fn symbol(self) -> Symbol {
        match self {
            Self::Category(position) => Symbol::Bar(category_fill(Some(position))),
            Self::Uncategorised => Symbol::Bar(category_fill(None)),
            Self::Role(role) => symbol_of(role),
            Self::DeadlineMet => Symbol::Bar(TAN.into()),
            Self::Dependency => Symbol::Arrow,
            Self::Meeting => Symbol::Tick,
            Self::Deadlock => Symbol::Dashes(VERMILION),
            Self::TimeLimit => Symbol::Dashes(SLATE),
            Self::Critical => Symbol::Outline,
        }
    }
}

/// Each kernel has a colour if they are few. Else each row of each queue has, since kernels of one row never run
/// together; and if those are too many as well, each row of the engine.
fn kernels_apart(run: &ChartedRun, has_row_for_each: bool) -> Scheme {
    let kernels = |kind: LaneKind| {
        let own = run.lanes.lanes.iter().filter(move |lane| lane.kind == kind);
        own.flat_map(move |lane| {
            let rows = lane.bars.iter().zip(Rows::new(kind, &lane.bars, Duration::ZERO).of);
            let kernels = rows.filter(|(bar, _)| {
                matches!(bar.role, BarRole::Kernel | BarRole::Communication | BarRole::LostWork)
            });
            kernels.filter_map(|(bar, row)| Some((bar.event()?, (lane.name.as_str(), row))))
        })
    };
    let in_queues: Vec<_> = kernels(LaneKind::Queues).collect();
    let events: IndexSet<_> = in_queues.iter().map(|&(event, _)| event).collect();
    let rows: IndexSet<_> = in_queues.iter().map(|&(_, row)| row).collect();
    if events.len() <= MOST_CATEGORIES {
        let names = events
            .iter()
            .filter(|_| !has_row_for_each)
            .filter_map(|event| run.titles.get(event).cloned());
        Scheme::Kernels(events.iter().copied().zip(0..).collect(), names.collect())
    } else if rows.len() <= MOST_CATEGORIES {
        let kernels =
            in_queues.iter().filter_map(|(event, row)| Some((*event, rows.get_index_of(row)?)));
        Scheme::Kernels(
            kernels.collect(),
            rows.iter().map(|(queue, _)| format!("from {queue}")).collect(),
        )
    } else {
        let kernels = kernels(LaneKind::Engines)
            .map(|(event, (_, row))| (event, row as usize % MOST_CATEGORIES));
        Scheme::Kernels(kernels.collect(), Vec::new())
    }
}
