//! What what-ifs would gain, together or each alone.

use std::fmt;

use cmdsim_sim::Duration;
use serde::Serialize;

use crate::analysis::figures::Figures;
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
    changes: Vec<ChangeReport>,
}

#[derive(Clone, Debug, Serialize)]
struct ChangeReport {
    what_if: String,
    matched_commands: Option<usize>,
    matched_ns: Option<Ns>,
    assumes: String,
    /// With this change alone, if they are ranked.
    #[serde(flatten)]
    alone: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    speedup: Option<f64>,
    /// One that it would bring about, going by the commands' `reads` and `writes`.
    race: Option<String>,
    /// What it cannot change, or that the program deadlocks with it.
    warnings: Vec<String>,
}

/// A run that stalls or is cut off has no length to compare.
fn speedup(before: &Trace, after: &Trace) -> Option<f64> {
    (before.reached_its_end() && after.reached_its_end() && !after.makespan().is_zero())
        .then(|| before.makespan().fraction_of(after.makespan()))
}

fn is_stalled_by(before: &Trace, after: &Trace) -> bool {
    before.reached_its_end() && after.outcome == Outcome::Deadlock
}

impl Prediction {
    pub fn new(scenario: &Scenario, what_ifs: &[WhatIf], rank_each: bool) -> Result<Self, Error> {
        let (together, before) = (scenario.with_what_ifs(what_ifs)?.run()?, scenario.run()?);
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
            // If they deadlock together, each is tried by itself to find the one at fault.
            let own_run = (!rank_each && is_stalled_by(&before, &together))
                .then(|| scenario.with_what_if(what_if)?.run())
                .transpose()?;
            let stall = alone.as_ref().or(own_run.as_ref()).filter(|after| is_stalled_by(&before, after)).map(|_| {
                "this change cannot work as it is: the program finishes without it, and deadlocks with it".to_owned()
            });
            changes.push(ChangeReport {
                warnings: stall.into_iter().chain(what_if.exceptions(&scenario.program)).collect(),
                what_if: what_if.to_string(),
                matched_commands: matched.map(|(count, _)| count),
                matched_ns: matched.map(|(_, time)| Ns(time)),
                assumes: what_if.assumption().to_owned(),
                race: if what_if.loosens_order() {
                    scenario.with_what_if(what_if)?.new_race(scenario)?
                } else {
                    None
                },
                alone: alone.as_ref().map(Figures::from),
                speedup: alone.as_ref().and_then(|after| speedup(&before, after)),
            });
            best = best
                .into_iter()
                .chain(alone)
                .reduce(|a, b| if speedup(&before, &b) > speedup(&before, &a) { b } else { a });
        }
        changes.sort_by(|a, b| b.speedup.unwrap_or(0.0).total_cmp(&a.speedup.unwrap_or(0.0)));
        let after = best.unwrap_or(together);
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
            let mut cells = vec![
                printable(name).into_owned(),
                figures.makespan_ns.0.to_string(),
                figures.device_span_ns.0.to_string(),
                speedup,
            ];
            cells.extend(
                figures
                    .max_response_ns
                    .into_iter()
                    .flat_map(|Ns(worst)| [worst.to_string(), count(figures.deadline_misses, "")]),
            );
            cells
        };
        let headings = ["", "makespan", "device span", "speed-up", "worst response", "misses"];
        let before = row("before", self.baseline, None);
        let mut rows = vec![
            headings[..before.len()].iter().map(|&heading| heading.to_owned()).collect(),
            before,
        ];
        rows.extend(
            self.changes
                .iter()
                .filter_map(|change| Some(row(&change.what_if, change.alone?, change.speedup))),
        );
        rows.extend((rows.len() == 2).then(|| row("after", (&self.after).into(), self.speedup)));
        writeln!(f, "What if")?;
        table(f, "lrrrrr", &rows)?;
        for ChangeReport {
            what_if, matched_commands, matched_ns, assumes, race, warnings, ..
        } in &self.changes
        {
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
            if let Some(race) = race {
                paragraph(f, "    warning: ", &format!("it makes a {}", printable(race)))?;
            }
            warnings.iter().try_for_each(|warning| paragraph(f, "    warning: ", warning))?;
        }
        Ok(())
    }
}
