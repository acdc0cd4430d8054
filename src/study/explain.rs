//! Why a run took as long as it did, and which changes would help, each found by simulating it.

use std::fmt;

use cmdsim_sim::Duration;
use rayon::prelude::*;
use serde::Serialize;

use super::blame::Blame;
use super::changes::{CandidateChange, candidates};
use crate::analysis::breakdown::{Breakdown, idle_causes};
use crate::analysis::communication::Communication;
use crate::analysis::contention::Interference;
use crate::analysis::figures::Figures;
use crate::analysis::headline::{StepVerdict, USABLE, headline, step_verdicts};
use crate::analysis::path::{Part, Segment, explained_share};
use crate::analysis::ranks::{Ranks, Straggler};
use crate::analysis::response::LoopFigures;
use crate::analysis::warnings::warnings;
use crate::input::{Error, count, printable, shorten};
use crate::report::{Ns, ReportTable, json, omitted, paragraph, percent, table};
use crate::scenario::Scenario;
use crate::trace::Trace;

const SUGGESTIONS_SHOWN: usize = 5;
const STEPS_SHOWN: usize = 20;
/// Longer ones, as for a C++ kernel, are only in the JSON.
const LONGEST_FLAGS: usize = 48;
/// A gain below this share is within the model's own error.
const LEAST_GAIN: f64 = 0.005;

/// What `cmdsim explain` says of a run. `Display` gives the report.
///
/// ```
/// let scenario: cmdsim::Scenario = r#"Scenario(host: [Write(size: "1GB"), Kernel(time: "1ms")])"#.parse()?;
/// let explanation = scenario.explain()?;
/// assert!(explanation.headline().starts_with("Transfer-bound"));
/// assert_eq!(explanation.suggestions()[0].gain().to_string(), "50 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    name: String,
    #[serde(flatten)]
    figures: Figures,
    headline: String,
    pub(crate) warnings: Vec<String>,
    explained_pct: f64,
    lead_in_ns: Ns,
    communication: Option<Communication>,
    #[serde(skip_serializing_if = "Ranks::is_empty")]
    pub(crate) ranks: Ranks,
    #[serde(skip_serializing_if = "Option::is_none")]
    straggler: Option<Straggler>,
    steps: Vec<StepVerdict>,
    pub(crate) parts: Breakdown,
    contention: Vec<Interference>,
    pub(crate) tree: Blame,
    idle_ns: Ns,
    idle: Breakdown,
    loops: Vec<LoopFigures>,
    suggestions: Vec<Suggestion>,
    #[serde(rename = "critical_path", serialize_with = "path_of")]
    trace: Trace,
}

/// A change, and what simulating it gave.
#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    change: String,
    /// The options that repeat it, if any do.
    flags: Option<String>,
    #[serde(flatten)]
    figures: Figures,
    gain_ns: Ns,
}

impl Suggestion {
    /// The change, in words.
    pub fn change(&self) -> &str {
        &self.change
    }

    /// How much shorter the makespan becomes.
    pub fn gain(&self) -> Duration {
        self.gain_ns.0
    }
}

fn path_of<S: serde::Serializer>(trace: &Trace, serializer: S) -> Result<S::Ok, S::Error> {
    let path = trace.critical_path();
    let is_same_work = |a: &Segment<'_>, b: &Segment<'_>| {
        a.activity == Part::HostWork
            && !trace.program.ranges.is_empty()
            && (a.part, a.activity, a.label) == (b.part, b.activity, b.label)
    };
    serializer.collect_seq(path.chunk_by(is_same_work).map(|same| {
        let segment = same[0];
        serde_json::json!({
            "start_ns": Ns::from(segment.start),
            "end_ns": Ns::from(same[same.len() - 1].end),
            "part": segment.part,
            "activity": segment.activity,
            "label": segment.label,
            "command": segment.command.map(|id| trace.at(id).name()),
        })
    }))
}

impl Scenario {
    /// Runs it, and then a few changed versions of it.
    pub fn explain(&self) -> Result<Explanation, Error> {
        let trace = self.run()?;
        let path = trace.critical_path();
        let (loops, explained) = (trace.timed_loops(), explained_share(&trace, &path));
        let (figures, loops) =
            (Figures::new(&trace, trace.device_span(), &loops), LoopFigures::of(loops));
        let candidates = if trace.reached_its_end() && explained >= USABLE {
            candidates(self, &trace, &path)
        } else {
            Vec::new()
        };
        let mut suggestions: Vec<_> = candidates
            .into_par_iter()
            .filter_map(|candidate| self.suggest(candidate, figures))
            .collect();
        suggestions.sort_by_key(|Suggestion { figures, .. }| figures.rank());
        suggestions.truncate(SUGGESTIONS_SHOWN);
        let lead_in = path
            .first()
            .filter(|first| first.activity == Part::LeadIn)
            .map_or(Duration::ZERO, Segment::duration);
        let idle = idle_causes(&trace, lead_in.into());
        let (steps, straggler) = (step_verdicts(&trace, &path), Straggler::of(&trace));
        Ok(Explanation {
            name: trace.name().to_owned(),
            figures,
            loops,
            headline: trace.deadlock().map_or_else(
                || headline(&trace, &path, &steps, straggler.as_ref()),
                |report| report.message().to_owned(),
            ),
            parts: Breakdown::new(
                path.iter().map(|segment| (segment.part, segment.label, segment.duration())),
            ),
            warnings: warnings(&trace),
            explained_pct: 100.0 * explained,
            lead_in_ns: Ns(lead_in),
            communication: trace.communication(),
            ranks: Ranks::of(&trace),
            straggler,
            steps,
            contention: Interference::all(&trace),
            tree: Blame::new(self, &trace, if explained >= USABLE { &path } else { &[] }),
            idle_ns: Ns(idle.total()),
            idle,
            suggestions,
            trace,
        })
    }

    /// A candidate counts if it ends, gains something, and brings about no race.
    fn suggest(
        &self,
        CandidateChange { change, flags, loosens_order, make }: CandidateChange<'_>,
        before: Figures,
    ) -> Option<Suggestion> {
        let changed = make().ok()?;
        let figures = Figures::from(&changed.run().ok().filter(Trace::reached_its_end)?);
        let helps = figures.deadline_misses < before.deadline_misses
            || figures.deadline_misses == before.deadline_misses
                && (before.objective() - figures.objective()).fraction_of(before.objective())
                    >= LEAST_GAIN;
        let gain_ns = Ns(before.makespan_ns.0 - figures.makespan_ns.0);
        (helps && (!loosens_order || changed.new_race(self).ok()?.is_none()))
            .then_some(Suggestion { change, flags, figures, gain_ns })
    }
}

impl Explanation {
    /// The main cause, and what to do about it.
    pub fn headline(&self) -> &str {
        &self.headline
    }

    /// The changes that help most, best first: by missed deadlines and worst response if there are
    /// timed loops, or else by makespan.
    pub fn suggestions(&self) -> &[Suggestion] {
        &self.suggestions
    }

    /// The run that is explained.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// What `cmdsim explain --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }
}

impl Explanation {
    /// The suggestions, if there are any.
    pub(crate) fn advice(&self, longest_flags: usize) -> Option<ReportTable> {
        let before = self.figures.objective();
        let aim = self.trace.worst_loop().map(|name| {
            format!(" (by misses, and the worst response of any loop, now that of {name})")
        });
        let rows = self.suggestions.iter().map(|Suggestion { change, flags, figures, .. }| {
            let (after, misses) = (figures.objective(), figures.deadline_misses);
            let flags = flags.as_ref().filter(|flags| flags.len() <= longest_flags);
            vec![
                format!(
                    "{}{}",
                    if after > before { '+' } else { '-' },
                    percent(before.abs_diff(after).fraction_of(before))
                ),
                format!("to {after}"),
                if self.figures.deadline_misses > 0 {
                    count(misses, "miss")
                } else {
                    String::new()
                },
                printable(&flags.map_or(change.clone(), |flags| format!("{change} ({flags})")))
                    .into_owned(),
            ]
        });
        (!self.suggestions.is_empty()).then(|| ReportTable {
            title: format!("What would help most, each simulated{}", aim.unwrap_or_default()),
            align: "rlrl",
            has_headings: false,
            rows: rows.collect(),
        })
    }

    fn write_steps(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.steps.is_empty() {
            return Ok(());
        }
        let mut rows = vec![["", "on the path", "GPU idle"].map(str::to_owned).to_vec()];
        let shown = self
            .steps
            .iter()
            .enumerate()
            .filter(|(position, step)| *position < STEPS_SHOWN || step.typical);
        rows.extend(shown.map(|(_, step)| {
            let (Ns(time), Ns(idle)) = (step.duration_ns, step.idle_ns);
            vec![
                shorten(&step.name, 40),
                time.to_string(),
                percent(idle.fraction_of(time)),
                format!("{}{}", step.verdict, if step.typical { " (typical)" } else { "" }),
            ]
        }));
        writeln!(f, "\nSteps")?;
        table(f, "lrrl", &rows)?;
        omitted(f, self.steps.len() + 1 - rows.len())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (makespan, idle) = (self.figures.makespan_ns.0, self.idle_ns.0);
        let (name, device) = (shorten(&self.name, 60), shorten(&self.trace.machine_title(), 48));
        writeln!(
            f,
            "{name} on {device}: {} in {makespan}",
            count(self.trace.records.len(), "command")
        )?;
        paragraph(f, "", &printable(&self.headline))?;
        self.warnings.iter().try_for_each(|warning| paragraph(f, "warning: ", warning))?;
        if !makespan.is_zero() {
            writeln!(f, "\nCritical path")?;
            self.parts.write(f, makespan)?;
        }
        self.ranks.write(f)?;
        Interference::write(f, &self.contention)?;
        self.write_steps(f)?;
        self.tree.write(f, makespan)?;
        if !idle.is_zero() {
            writeln!(
                f,
                "\n{} for {idle} ({}), because of",
                if self.trace.gpus() > 1 {
                    "All GPUs at once sat idle or waited for peers"
                } else {
                    "The device sat idle"
                },
                percent(idle.fraction_of(makespan))
            )?;
            self.idle.write(f, makespan)?;
        }
        LoopFigures::write(f, &self.loops, self.trace.warm_up)?;
        self.advice(LONGEST_FLAGS)
            .map_or(Ok(()), |advice| writeln!(f).and_then(|()| advice.write(f)))
    }
}
