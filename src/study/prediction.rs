//! What what-ifs would gain, together or each alone.

use std::fmt;

use serde::Serialize;

use crate::analysis::figures::Figures;
use crate::analysis::profile::StepTimes;
use crate::input::{Error, count, grouped, printable};
use crate::report::{Ns, ReportTable, paragraph, percent};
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
    /// The changes that `after` has.
    #[serde(skip)]
    pub applied: Vec<WhatIf>,
    baseline: Figures,
    speedup: Option<f64>,
    changes: Vec<ChangeReport>,
}

#[derive(Clone, Debug, Serialize)]
struct ChangeReport {
    what_if: String,
    matched_commands: Option<usize>,
    matched_ns: Option<Ns>,
    matched_host_ns: Option<Ns>,
    matched_waits: Option<usize>,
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
        let together = (!rank_each).then(|| scenario.with_what_ifs(what_ifs)?.run()).transpose()?;
        let before = scenario.run()?;
        let times = before.step_times(&[]);
        let (mut changes, mut best) = (Vec::new(), None::<(Trace, Vec<WhatIf>)>);
        for what_if in what_ifs {
            let matches = what_if.matches(&scenario.program);
            let matched = matches.as_ref().map(|matches| {
                let steps = scenario.program.step_ids().filter(|id| matches[id.index()]);
                steps.map(|id| times[id.index()]).sum::<StepTimes>()
            });
            let alone = rank_each.then(|| scenario.with_what_if(what_if)?.run()).transpose()?;
            // If they deadlock together, each is tried by itself to find the one at fault.
            let own_run = together
                .as_ref()
                .is_some_and(|after| is_stalled_by(&before, after))
                .then(|| scenario.with_what_if(what_if)?.run())
                .transpose()?;
            let stall = alone
                .as_ref()
                .or(own_run.as_ref())
                .filter(|after| is_stalled_by(&before, after))
                .map(|_| {
                    "this change cannot work as it is: the program finishes without it, \
                 and deadlocks with it"
                        .to_owned()
                });
            changes.push(ChangeReport {
                warnings: stall.into_iter().chain(what_if.warnings(scenario)).collect(),
                what_if: what_if.to_string(),
                matched_commands: matched.map(|matched| matched.commands),
                matched_ns: matched.map(|matched| Ns(matched.gpu)),
                matched_host_ns: matched.map(|matched| Ns(matched.host)),
                matched_waits: matched.map(|matched| matched.waits),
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
                .chain(alone.map(|after| (after, vec![what_if.clone()])))
                .min_by_key(|(after, _)| Figures::from(after).rank());
        }
        changes.sort_by_key(|change| change.alone.map(|figures| figures.rank()));
        let after = best.or(together.map(|after| (after, what_ifs.to_vec())));
        let (after, applied) = after.expect("there is a what-if");
        Ok(Self {
            baseline: (&before).into(),
            speedup: speedup(&before, &after),
            changes,
            before,
            after,
            applied,
        })
    }

    /// What each change assumes, and what is wrong with it.
    pub fn caveats(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        self.changes.iter().map(|change| {
            let race = change.race.iter().map(|race| format!("it makes a {}", printable(race)));
            (change.assumption(&self.before), race.chain(change.warnings.iter().cloned()).collect())
        })
    }

    pub fn table(&self) -> ReportTable {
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
                    .flat_map(|Ns(worst)| [worst.to_string(), grouped(figures.deadline_misses)]),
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
        let worst = self
            .before
            .worst_loop()
            .map(|name| format!(" (the worst response was that of {name})"));
        ReportTable {
            title: format!("What if{}", worst.unwrap_or_default()),
            align: "lrrrrr",
            has_headings: true,
            rows,
        }
    }
}

impl ChangeReport {
    fn assumption(&self, before: &Trace) -> String {
        let share = |Ns(time): Ns| match before.gpus() {
            1 => {
                format!("{time} ({} of the makespan)", percent(time.fraction_of(before.makespan())))
            }
            _ => format!("{time}, summed over their ranks"),
        };
        let waits = self.matched_waits.filter(|&waits| waits > 0).map(|waits| count(waits, "wait"));
        let matched = match self.matched_commands.zip(self.matched_ns) {
            Some((0, _)) => {
                waits.or(self.matched_host_ns.map(|time| format!("host work of {}", share(time))))
            }
            // Markers and host functions have no time on the GPU.
            Some((commands, time)) if time.0.is_zero() => Some(count(commands, "command")),
            other => other
                .map(|(commands, time)| format!("{}, {}", count(commands, "command"), share(time))),
        };
        let matched = matched.map(|matched| format!(" matches {matched}. It"));
        format!(
            "{}{} assumes that {}.",
            printable(&self.what_if),
            matched.unwrap_or_default(),
            self.assumes
        )
    }
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table().write(f)?;
        for (assumption, warnings) in self.caveats() {
            paragraph(f, "  - ", &assumption)?;
            warnings.iter().try_for_each(|warning| paragraph(f, "    warning: ", warning))?;
        }
        Ok(())
    }
}
