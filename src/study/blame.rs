//! The critical path as a tree, with what halving each node would gain.

use std::fmt;

use cmdsim_sim::Duration;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::path::{Segment, is_unexplained};
use crate::analysis::tree::{TreeNode, tree};
use crate::input::{Error, printable, shorten};
use crate::program::StepId;
use crate::program::range::RangeKind;
use crate::report::{Ns, percent, table};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::{Titles, WhatIf};

/// The nodes, each before its children.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct Blame(pub Vec<BlamedNode>);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct BlamedNode {
    pub name: String,
    /// `None` for commands.
    kind: Option<RangeKind>,
    pub depth: usize,
    pub duration_ns: Ns,
    /// The part of that in which its commands ran.
    gpu_ns: Ns,
    /// The what-if that halves the larger of its GPU time and its host work, wherever its name occurs.
    pub flags: Option<String>,
    pub gain_ns: Option<Ns>,
    #[serde(skip)]
    pub steps: Vec<StepId>,
}

impl BlamedNode {
    /// The end of a frame says more than its folders.
    pub fn short_name(&self) -> &str {
        match self.kind {
            Some(RangeKind::Line) => self.name.rsplit(['/', '\\']).next().unwrap_or_default(),
            _ => &self.name,
        }
    }
}

impl Blame {
    pub fn new(scenario: &Scenario, trace: &Trace, path: &[Segment<'_>]) -> Self {
        if trace.program.ranges.is_empty() {
            return Self(Vec::new());
        }
        let known: Vec<_> =
            path.iter().copied().filter(|segment| !is_unexplained(trace, segment)).collect();
        let titles = Titles::of(&trace.program);
        let nodes = tree(&trace.program, &trace.step_times(&known)).into_par_iter().map(
            |TreeNode { name, kind, depth, times, steps }| {
                let pattern = titles.pattern_for(name);
                let simulate = |what_if: Result<WhatIf, Error>| {
                    let what_if = what_if.ok().filter(|_| trace.reached_its_end())?;
                    let after = scenario.with_what_if(&what_if).ok()?.run().ok()?;
                    Some((what_if, after))
                };
                let halve_commands = || simulate(WhatIf::scale(&pattern, 0.5));
                let halved = if times.gpu_path.times(2) > times.path {
                    halve_commands()
                } else {
                    // A host function is the host's time, but a command.
                    simulate(WhatIf::scale_work(&pattern, 0.5)).or_else(halve_commands)
                };
                let (what_if, after) = halved.unzip();
                BlamedNode {
                    name: name.to_owned(),
                    kind,
                    depth,
                    steps,
                    duration_ns: Ns(times.path),
                    gpu_ns: Ns(times.gpu_path),
                    flags: what_if.map(|what_if| what_if.to_string()),
                    gain_ns: after.map(|after| Ns(trace.makespan() - after.makespan())),
                }
            },
        );
        Self(nodes.collect())
    }

    pub fn write(&self, f: &mut impl fmt::Write, makespan: Duration) -> fmt::Result {
        const NAMES: usize = 44;
        const LONGEST_FLAGS: usize = 72;
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(f, "\nWhere the path runs, and the simulated gain of halving each")?;
        let rows = self.0.iter().map(|node| {
            let indent = (2 * node.depth).min(NAMES / 2);
            vec![
                format!("{:indent$}{}", "", shorten(node.short_name(), NAMES - indent)),
                percent(node.duration_ns.0.fraction_of(makespan)),
                node.duration_ns.0.to_string(),
                node.gain_ns
                    .map(|Ns(gain)| {
                        format!(
                            "{}{}",
                            if gain.is_zero() { "" } else { "-" },
                            percent(gain.fraction_of(makespan))
                        )
                    })
                    .unwrap_or_default(),
                node.flags.as_ref().map_or("".into(), |flags| {
                    if flags.len() > LONGEST_FLAGS {
                        "(its flag is in --json)".into()
                    } else {
                        printable(flags).into_owned()
                    }
                }),
            ]
        });
        table(f, "lrrrl", &rows.collect::<Vec<_>>())
    }
}
