//! Which kernels slowed which, and through what.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_models::{Resource, Slowdown};
use cmdsim_sim::Duration;
use foldhash::HashMap;
use serde::Serialize;

use super::report::{Ns, percent, table};
use crate::input::{count, shorten};
use crate::trace::{Command, Trace};

const SHOWN: usize = 6;
/// What a kernel is short of when its own groups crowd each other.
pub(super) const PILED: &str = "units";

/// What the kernels of one label lost to those of another.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Interference {
    pub slowed: String,
    pub by: String,
    pub resource: &'static str,
    pub lost_ns: Ns,
    /// Of the time that all kernels of that label take alone.
    pub lost_pct: f64,
}

pub(crate) fn resource_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Room => "room",
        Resource::Compute => "compute",
        Resource::Memory => "memory",
    }
}

/// Whether a kernel slowed itself, since others left its groups only a few units.
pub(super) fn is_piling(command: Command<'_>, slowdown: &Slowdown) -> bool {
    slowdown.by == command.id()
        && slowdown.resource == Resource::Compute
        && command.kernels().count() == 1
        && command.partition().is_none()
}

impl Interference {
    /// The largest first.
    pub fn all(trace: &Trace) -> Vec<Self> {
        let (mut lost, mut alone) =
            (HashMap::<_, Duration>::default(), HashMap::<_, Duration>::default());
        for command in
            trace.commands().filter(|command| !trace.slowdowns.is_empty() && command.is_kernel())
        {
            *alone.entry(command.group()).or_default() += command.solo_time();
            for slowdown in command.slowdowns() {
                let resource = if is_piling(command, slowdown) {
                    PILED
                } else {
                    resource_name(slowdown.resource)
                };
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
                own.resource.to_owned(),
                lost,
                part,
            ]
        }));
        writeln!(f, "\nWho slowed whom")?;
        table(f, "lllrr", &rows)?;
        match all.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "  and {} more; --json has them all", count(more, "")),
        }
    }
}
