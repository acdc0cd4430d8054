//! Which kernels slowed which, and through what.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_models::{Resource, Slowdown};
use cmdsim_sim::Duration;
use foldhash::HashMap;
use serde::Serialize;

use crate::input::shorten;
use crate::report::{Ns, omitted, percent, table};
use crate::trace::{Command, Trace};

const SHOWN: usize = 6;

/// What a kernel lost time for want of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Shortage {
    Compute,
    Memory,
    Room,
    /// Others left its groups only a few units, where they crowd each other.
    Spread,
}

/// What the kernels of one label lost to those of another.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Interference {
    pub slowed: String,
    pub by: String,
    pub resource: Shortage,
    pub lost_ns: Ns,
    /// Of the time that all kernels of that label take alone.
    pub lost_pct: f64,
}

impl Shortage {
    pub fn of(command: Command<'_>, slowdown: &Slowdown) -> Self {
        let crowds_itself = slowdown.by == command.id()
            && command.kernels().count() == 1
            && command.partition().is_none();
        match slowdown.resource {
            Resource::Compute if crowds_itself => Self::Spread,
            Resource::Compute => Self::Compute,
            Resource::Memory => Self::Memory,
            Resource::Room => Self::Room,
        }
    }
}

impl Interference {
    /// The largest first.
    pub fn all(trace: &Trace) -> Vec<Self> {
        if trace.slowdowns.is_empty() {
            return Vec::new();
        }
        let (mut lost, mut alone) =
            (HashMap::<_, Duration>::default(), HashMap::<_, Duration>::default());
        for command in trace.commands().filter(|command| command.is_kernel()) {
            *alone.entry(command.group()).or_default() += command.solo_time();
            for slowdown in command.slowdowns() {
                let resource = Shortage::of(command, slowdown);
                *lost
                    .entry((command.group(), trace.at(slowdown.by).group(), resource))
                    .or_default() += slowdown.lost;
            }
        }
        let mut lost: Vec<_> = lost.into_iter().collect();
        lost.sort_unstable_by_key(|&(key, time)| (Reverse(time), key));
        let entry = |((slowed, by, resource), time): ((&str, &str, _), Duration)| Self {
            slowed: slowed.to_owned(),
            by: by.to_owned(),
            resource,
            lost_ns: Ns(time),
            lost_pct: 100.0 * time.fraction_of(alone[slowed]),
        };
        lost.into_iter().map(entry).collect()
    }

    pub fn write(f: &mut fmt::Formatter<'_>, all: &[Self]) -> fmt::Result {
        if all.is_empty() {
            return Ok(());
        }
        let mut rows =
            vec![["slowed", "by", "short of", "lost", "of its time"].map(str::to_owned).to_vec()];
        rows.extend(all.iter().take(SHOWN).map(|own| {
            let (lost, part) =
                (own.lost_ns.0.to_string(), format!("+{}", percent(own.lost_pct / 100.0)));
            vec![
                shorten(&own.slowed, 28),
                shorten(&own.by, 28),
                own.resource.to_string(),
                lost,
                part,
            ]
        }));
        writeln!(f, "\nWho slowed whom")?;
        table(f, "lllrr", &rows)?;
        omitted(f, all.len().saturating_sub(SHOWN))
    }
}
