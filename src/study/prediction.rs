//! What what-ifs would gain, together or each alone.

use std::fmt;

use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::path::Part;
use crate::analysis::report::{Ns, paragraph, percent, table};
use crate::input::{Error, count, printable};
use crate::scenario::Scenario;
use crate::trace::{Outcome, Trace};
use crate::whatif::WhatIf;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Prediction {
    #[serde(skip)]
    pub before: Trace,
    /// With all the changes, or with the best one if they are ranked.
    #[serde(skip)]
    pub after: Trace,
    baseline: Figures,
    speedup: Option<f64>,
    changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Serialize)]
struct Figures {
    status: Outcome,
    makespan_ns: Ns,
    device_span_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
struct Change {
    what_if: String,
    matched_commands: Option<usize>,
    matched_ns: Option<Ns>,
    assumes: &'static str,
    /// With this change alone, if they are ranked.
    #[serde(flatten)]
    alone: Option<Figures>,
    speedup: Option<f64>,
}

impl From<&Trace> for Figures {
    fn from(trace: &Trace) -> Self {
        Self {
            status: trace.outcome,
            makespan_ns: Ns(trace.makespan()),
            device_span_ns: Ns(trace.device_span()),
        }
    }
}

/// A run that stalls or is cut off has no length to compare.
fn speedup(before: &Trace, after: &Trace) -> Option<f64> {
    (before.reached_its_end() && after.reached_its_end() && !after.makespan().is_zero())
        .then(|| before.makespan().fraction_of(after.makespan()))
}

impl Scenario {
    /// The same with the host rescaled so that the run takes `makespan`, and the factor that does it.
    pub(crate) fn with_host_rescaled_to(&self, makespan: Duration) -> Result<(Self, f64), Error> {
        const SLOWEST: f64 = 16.0;
        let scaled = |factor: f64| self.edited(move |program| program.scale_host(factor, factor));
        let (least, most) = (scaled(0.0).run()?.makespan(), scaled(SLOWEST).run()?.makespan());
        if !(least..=most).contains(&makespan) {
            let bound = if makespan < least {
                format!("even a free host needs {least}")
            } else {
                format!("a host {SLOWEST} times slower needs only {most}")
            };
            return Err(Error::input(format!(
                "no host speed gives {makespan}: {bound}; give the time of the same steps as the trace covers"
            )));
        }
        let (mut low, mut high) = (0.0, SLOWEST);
        for _ in 0..20 {
            let middle = (low + high) / 2.0;
            *if scaled(middle).run()?.makespan() < makespan { &mut low } else { &mut high } =
                middle;
        }
        Ok((scaled(high), high))
    }
}

impl Trace {
    /// The share of the critical path that is the host's.
    pub(crate) fn host_share(&self) -> f64 {
        let on_host = self
            .critical_path()
            .into_iter()
            .filter(|s| matches!(s.activity, Part::HostWork | Part::CallOverhead));
        on_host.map(|segment| segment.duration()).sum::<Duration>().fraction_of(self.makespan())
    }
}

impl Prediction {
    pub fn new(scenario: &Scenario, what_ifs: &[WhatIf], rank_each: bool) -> Result<Self, Error> {
        let (together, before) = (scenario.with_what_ifs(what_ifs)?, scenario.run()?);
        let (mut changes, mut best) = (Vec::new(), None::<Trace>);
        for what_if in what_ifs {
            let matched = what_if.matches(&scenario.program).map(|matches| {
                let commands =
                    before.commands().filter(|command| matches[command.record().step.index()]);
                commands.fold((0, Duration::ZERO), |(count, time), command| {
                    (
                        count + 1,
                        time + command
                            .busy()
                            .map_or(Duration::ZERO, |(start, end)| end.since(start)),
                    )
                })
            });
            let alone = rank_each.then(|| scenario.with_what_if(what_if)?.run()).transpose()?;
            changes.push(Change {
                what_if: what_if.to_string(),
                matched_commands: matched.map(|(count, _)| count),
                matched_ns: matched.map(|(_, time)| Ns(time)),
                assumes: what_if.assumption(),
                alone: alone.as_ref().map(Figures::from),
                speedup: alone.as_ref().and_then(|after| speedup(&before, after)),
            });
            best = best
                .into_iter()
                .chain(alone)
                .reduce(|a, b| if speedup(&before, &b) > speedup(&before, &a) { b } else { a });
        }
        changes.sort_by(|a, b| b.speedup.unwrap_or(0.0).total_cmp(&a.speedup.unwrap_or(0.0)));
        let after = best.map_or_else(|| together.run(), Ok)?;
        Ok(Self {
            baseline: (&before).into(),
            speedup: speedup(&before, &after),
            changes,
            before,
            after,
        })
    }
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: &str, figures: Figures, speedup: Option<f64>| {
            let speedup = match figures.status {
                Outcome::Deadlock | Outcome::Stopped => figures.status.to_string(),
                _ => speedup.map(|speedup| format!("{speedup:.2}×")).unwrap_or_default(),
            };
            vec![
                printable(name).into_owned(),
                figures.makespan_ns.0.to_string(),
                figures.device_span_ns.0.to_string(),
                speedup,
            ]
        };
        let mut rows = vec![
            ["", "makespan", "device span", "speed-up"].map(String::from).to_vec(),
            row("before", self.baseline, None),
        ];
        rows.extend(
            self.changes
                .iter()
                .filter_map(|change| Some(row(&change.what_if, change.alone?, change.speedup))),
        );
        rows.extend((rows.len() == 2).then(|| row("after", (&self.after).into(), self.speedup)));
        writeln!(f, "What if")?;
        table(f, "lrrr", &rows)?;
        for Change { what_if, matched_commands, matched_ns, assumes, .. } in &self.changes {
            let matched = matched_commands.zip(*matched_ns).map(|(commands, Ns(time))| {
                format!(
                    " matches {}, {time} ({} of the makespan). It",
                    count(commands, "command"),
                    percent(time.fraction_of(self.before.makespan()))
                )
            });
            paragraph(
                f,
                "  - ",
                &format!(
                    "{}{} assumes that {assumes}.",
                    printable(what_if),
                    matched.unwrap_or_default()
                ),
            )?;
        }
        Ok(())
    }
}
