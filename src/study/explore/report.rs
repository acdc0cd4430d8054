//! What a search has found, and how far it can be trusted.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use cmdsim_models::spec::Flush;
use cmdsim_sim::{Duration, Time};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::budget::Meter;
use super::judge::{Aim, Judge, WitnessRun, Worst};
use super::simplify::simplified;
use super::story::{self, CALLS_AND_ENDS, STARTS, in_full};
use super::witness::Witness;
use crate::analysis::response::{Pass, TimedLoop};
use crate::input::{count, grouped, shorten};
use crate::report::{self, Ns, paragraph, table};
use crate::study::check::{Finding, FindingKind, MOST_OF_A_KIND, faults_of_order, missed_deadline};
use crate::trace::tables::Activity;

/// Why a search is not exhaustive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Caveat {
    /// With how many commands had ended in the runs that it had followed.
    Unfinished {
        commands: usize,
        is_out_of_budget: bool,
    },
    TooLarge,
    UsersPolicy,
    RandomPolicy,
    LongestPaths,
    DrawnOnce,
    Unbounded,
    NotLinear,
    TooHard,
    Unconfirmed,
}

/// A fault that some durations or some order of ties bring about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hazard {
    /// What goes wrong, and where.
    pub finding: Finding,
    /// How it comes to that, in a sentence or two.
    pub story: String,
    /// A run in which it does.
    pub witness: Witness,
    /// The stretch of that run in which it does.
    pub(crate) window: Option<[Time; 2]>,
}

/// The longest makespan, or the longest response of one loop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorstCase {
    /// The loop's name; `None` for the makespan.
    pub loop_name: Option<String>,
    /// How long.
    pub worst: Duration,
    /// How long when every draw is at its upper bound. Where that is less, shorter work makes things later.
    pub at_upper_bounds: Option<Duration>,
    /// How it comes to that, in a sentence or two.
    pub story: String,
    /// A run in which it does.
    pub witness: Witness,
    /// The loop's deadline, from the release of that pass.
    pub deadline: Option<Duration>,
    pub(crate) window: Option<[Time; 2]>,
}

/// The result of [`Scenario::explore`](crate::Scenario::explore). `Display` gives what `cmdsim check --explore` prints
/// after the hazards.
#[derive(Clone, Debug)]
pub struct Exploration {
    hazards: Vec<Hazard>,
    worst_cases: Vec<WorstCase>,
    caveats: Vec<String>,
    until: Option<Time>,
    warm_up: Duration,
    /// Whether a wait could hang on a driver that flushes later than the scenario's.
    may_lack_a_flush: bool,
    has_draws: bool,
    states: u64,
    runs: u64,
}

/// The loop that an aim is about in a run, and its worst pass.
fn pass_of(judge: &Judge, run: &WitnessRun, aim: Aim) -> Option<(TimedLoop, Pass)> {
    let (Aim::Miss(step) | Aim::Response(step)) = aim else { return None };
    let (trace, value) = (&run.trace, *run.reached.get(&aim)?);
    let timed = trace.timed_loops().into_iter().find(|own| judge.loop_of(own.step) == step)?;
    let is_it = |pass: &&Pass| {
        pass.response_by(trace.end) == value && (pass.missed || aim == Aim::Response(step))
    };
    let pass = timed.passes.iter().find(is_it)?.clone();
    Some((timed, pass))
}

fn story(
    aim: Aim,
    run: &WitnessRun,
    pass: Option<&(TimedLoop, Pass)>,
    [usual, longest]: [&WitnessRun; 2],
) -> String {
    let Some(departures) = story::departures(run, usual) else {
        return "That happens in the scenario's own run.".to_owned();
    };
    let reversal =
        |other: &WitnessRun, milestones| story::reversal(&run.trace, &other.trace, milestones);
    let order = match aim {
        Aim::Deadlock | Aim::Race | Aim::NeverSignalled => reversal(usual, CALLS_AND_ENDS)
            .map(|own| own + ", though in the scenario's own run it comes first"),
        _ => pass.and_then(|(timed, pass)| story::blocking(&run.trace, &timed.name, pass)).or_else(
            || {
                reversal(longest, STARTS)
                    .map(|own| own + ", though at the upper bounds it comes first")
            },
        ),
    };
    format!(
        "{}That happens when {departures}.",
        order.map(|order| order + ". ").unwrap_or_default()
    )
}

fn annotated(run: &WitnessRun, title: String) -> Witness {
    let listed =
        run.log().draws.iter().filter(|drawn| run.witness.script.draws.contains_key(&drawn.key));
    let subjects =
        listed.take(200).map(|drawn| (drawn.key, story::drawn(&run.trace, drawn))).collect();
    Witness { title, subjects, ..run.witness.clone() }
}

fn findings(aim: Aim, run: &WitnessRun, pass: Option<&(TimedLoop, Pass)>) -> Vec<Finding> {
    let (Some(kind), trace) = (aim.fault(), &run.trace) else { return Vec::new() };
    match pass {
        Some((timed, pass)) => {
            vec![Finding { kind, diagnostic: missed_deadline(trace, timed, pass, "can miss") }]
        }
        None if aim == Aim::Deadlock => Vec::from_iter(
            trace.deadlock().map(|report| Finding { kind, diagnostic: report.clone() }),
        ),
        None => faults_of_order(trace, MOST_OF_A_KIND)
            .into_iter()
            .filter(|own| own.kind == kind)
            .collect(),
    }
}

impl Exploration {
    pub(super) fn new(
        judge: &Judge,
        worst: Worst,
        known: [&WitnessRun; 2],
        caveats: BTreeSet<Caveat>,
        meter: &Meter<'_>,
    ) -> Self {
        let simplify = |(aim, (value, run)): (Aim, (Duration, Arc<WitnessRun>))| {
            // A miss is shown at its worst, but for the nanosecond that may take the place of a tie.
            let least = if aim.fault().is_some() { value - Duration::from_ns(1) } else { value };
            (aim, value, simplified(judge, run, aim, least))
        };
        let (mut hazards, mut worst_cases) = (Vec::new(), Vec::new());
        for (aim, time, run) in worst.0.into_par_iter().map(simplify).collect::<Vec<_>>() {
            let pass = pass_of(judge, &run, aim);
            let story = story(aim, &run, pass.as_ref(), known);
            let window =
                pass.as_ref().map(|(_, pass)| [pass.release, pass.done.unwrap_or(run.trace.end)]);
            for finding in findings(aim, &run, pass.as_ref()) {
                let witness = annotated(&run, format!("{}\n{story}", finding.diagnostic.message()));
                hazards.push(Hazard { finding, story: story.clone(), witness, window });
            }
            if aim.fault().is_some() {
                continue;
            }
            let has_drawn_deadline = |timed: &TimedLoop| {
                run.log()
                    .draws
                    .iter()
                    .any(|own| (own.maker, own.field) == (timed.step.0, "deadline"))
            };
            let deadline = pass
                .as_ref()
                .filter(|(timed, _)| !has_drawn_deadline(timed))
                .and_then(|(_, pass)| Some(pass.deadline?.since(pass.release)));
            let (name, at_upper_bounds) =
                (pass.map(|(timed, _)| timed.name), known[1].reached.get(&aim).copied());
            let witness = annotated(
                &run,
                format!("The {} can be {}.\n{story}", subject(name.as_deref()), in_full(time)),
            );
            worst_cases.push(WorstCase {
                loop_name: name,
                worst: time,
                at_upper_bounds,
                story,
                witness,
                deadline,
                window,
            });
        }
        let commands = known[0].trace.records.len();
        Self {
            hazards,
            worst_cases,
            caveats: caveats.into_iter().map(|caveat| caveat.text(commands)).collect(),
            until: judge.scenario.settings.until,
            warm_up: judge.scenario.settings.warm_up,
            may_lack_a_flush: known[0].trace.flush_policy() == Flush::Eager
                && known[0]
                    .trace
                    .threads
                    .iter()
                    .flat_map(|own| &own.spans)
                    .any(|span| matches!(span.activity, Activity::Blocked(_) | Activity::TimedOut)),
            has_draws: !known[0].log().draws.is_empty(),
            states: meter.states,
            runs: meter.runs,
        }
    }

    /// Whether it covered every duration and every order of ties. Its result is then a proof about the model, up to the
    /// scenario's time limit if that has one.
    pub fn is_exhaustive(&self) -> bool {
        self.caveats.is_empty()
    }

    /// Each reason why it is not exhaustive.
    pub fn caveats(&self) -> &[String] {
        &self.caveats
    }

    /// One deadlock at most, the races and the unset user events of one run each, and the worst miss of each loop.
    pub fn hazards(&self) -> &[Hazard] {
        &self.hazards
    }

    /// Each timed loop's in file order, and then the makespan's. They are of the passes and the runs that end.
    pub fn worst_cases(&self) -> &[WorstCase] {
        &self.worst_cases
    }

    /// That of the loop with this name.
    pub fn worst_response(&self, name: &str) -> Option<&WorstCase> {
        self.worst_cases.iter().find(|own| own.loop_name.as_deref() == Some(name))
    }

    /// `None` if no run reached its end.
    pub fn worst_makespan(&self) -> Option<&WorstCase> {
        self.worst_cases.iter().find(|own| own.loop_name.is_none())
    }

    /// How many states the exhaustive search went through.
    pub fn states(&self) -> u64 {
        self.states
    }

    /// How many runs the guided search made.
    pub fn guided_runs(&self) -> u64 {
        self.runs
    }

    /// Whether it found a hazard of this kind.
    pub fn has(&self, kind: FindingKind) -> bool {
        self.hazards.iter().any(|own| own.finding.kind == kind)
    }

    /// Its part of what `cmdsim check --explore --json` prints.
    pub fn to_json(&self) -> String {
        report::json(&self.json())
    }

    pub(crate) fn json(&self) -> Value {
        let hazard = |own: &Hazard| {
            let mut finding = own.finding.json();
            finding["story"] = own.story.as_str().into();
            finding
        };
        let case = |own: &WorstCase| {
            json!({
                "loop": own.loop_name,
                "worst_ns": Ns(own.worst),
                "at_upper_bounds_ns": own.at_upper_bounds.map(Ns),
                "deadline_ns": own.deadline.map(Ns),
                "story": own.story,
            })
        };
        json!({
            "exhaustive": self.is_exhaustive(),
            "caveats": self.caveats,
            "until_ns": self.until.map(Ns::from),
            "states": self.states,
            "guided_runs": self.runs,
            "hazards": self.hazards.iter().map(hazard).collect::<Vec<_>>(),
            "worst_cases": self.worst_cases.iter().map(case).collect::<Vec<_>>(),
        })
    }

    fn verdict(&self) -> String {
        let until = self.until.map(|until| format!(" up to {until}")).unwrap_or_default();
        if !self.is_exhaustive() {
            let effort = [(self.states, "state"), (self.runs, "guided run")]
                .map(|(number, noun)| (number > 0).then(|| count(number, noun)));
            let effort: Vec<_> = effort.into_iter().flatten().collect();
            let effort = if effort.is_empty() {
                String::new()
            } else {
                format!(" in {}", effort.join(" and "))
            };
            return format!(
                "The search was not exhaustive, so there may be worse than it saw{effort}. {}",
                self.caveats.join(" ")
            );
        }
        let claim = if self.hazards.is_empty() {
            "no run has a deadlock, a race or a late pass, and these figures are the worst"
        } else {
            "these figures are the worst, no other loop is late, and any further fault is of a kind that is shown"
        };
        format!(
            "The search was exhaustive: {} cover every duration and every order of ties{until}. On this device's model, {claim}.",
            count(self.states, "state")
        )
    }
}

fn subject(name: Option<&str>) -> String {
    name.map_or("makespan".to_owned(), |name| format!("response of {}", shorten(name, 40)))
}

impl fmt::Display for Exploration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_deadlines = self.worst_cases.iter().any(|own| own.deadline.is_some());
        let row = |[first, worst, upper, deadline]: [String; 4]| -> Vec<String> {
            [first, worst]
                .into_iter()
                .chain(self.has_draws.then_some(upper))
                .chain(has_deadlines.then_some(deadline))
                .collect()
        };
        let text = |time: Option<Duration>| time.map(in_full).unwrap_or_default();
        let by = self.until.map(|until| format!(" to end by {until}")).unwrap_or_default();
        let worst = format!("worst{}{by}", if self.is_exhaustive() { "" } else { " seen" });
        let mut rows = vec![row(["", &worst, "at upper bounds", "deadline"].map(String::from))];
        rows.extend(self.worst_cases.iter().map(|own| {
            row([
                subject(own.loop_name.as_deref()),
                in_full(own.worst),
                text(own.at_upper_bounds),
                text(own.deadline),
            ])
        }));
        if rows.len() > 1 {
            table(f, &"lrrr"[..rows[0].len()], &rows)?;
            writeln!(f)?;
        }
        // One story is told: the makespan's, or that of the loop with the least to spare. A miss has had its own.
        let is_anomaly = |own: &&WorstCase| {
            own.at_upper_bounds.is_some_and(|time| time < own.worst)
                && own.deadline.is_none_or(|time| time >= own.worst)
        };
        if let Some(own) = self.worst_cases.iter().filter(is_anomaly).max_by_key(|own| {
            (
                own.loop_name.is_none(),
                std::cmp::Reverse(own.deadline.map_or(Duration::LIMIT, |time| time - own.worst)),
            )
        }) {
            paragraph(
                f,
                "",
                &format!(
                    "The {} can be {}. {}",
                    subject(own.loop_name.as_deref()),
                    in_full(own.worst),
                    own.story
                ),
            )?;
        }
        let cut = "so a pass or a run that has not ended by then is in no figure";
        let flush = "Other drivers flush later; --set flush=OnDemand searches one of those.";
        let warm_up = Some(self.warm_up).filter(|time| !time.is_zero());
        let limits = [
            self.until.map(|until| format!("Nothing after {until} was searched, {cut}.")),
            warm_up.map(|time| format!("Passes that are released before {time} do not count.")),
            self.may_lack_a_flush.then(|| flush.to_owned()),
        ];
        paragraph(
            f,
            "",
            &limits.into_iter().flatten().fold(self.verdict(), |text, limit| text + " " + &limit),
        )
    }
}

impl Caveat {
    fn text(self, commands: usize) -> String {
        let text = match self {
            Self::Unfinished { commands: ended, is_out_of_budget } => {
                return unfinished(ended.min(commands), commands, is_out_of_budget);
            }
            Self::TooLarge => {
                let most = count(super::MOST_COMMANDS, "command");
                return format!("Only a program of up to {most} can be settled.");
            }
            Self::UsersPolicy => "It cannot see into a policy of your own.",
            Self::RandomPolicy => "The ranks of the random policy were only sampled.",
            Self::LongestPaths => {
                "The critical-path policy ranks by the seed's draws, which were only sampled."
            }
            Self::DrawnOnce => "The values in `draws` were only sampled.",
            Self::Unbounded => {
                "Normal, lognormal and exponential draws have no bounds, and their rarest \
                 millionth at each end was left out."
            }
            Self::NotLinear => {
                "Drawn times go into arithmetic that is not linear, as under contention, where \
                 only their ends were tried."
            }
            Self::TooHard => "Some states were too hard to solve.",
            Self::Unconfirmed => {
                "The search and the ordinary runs did not agree in all, so only what those runs \
                 showed is given."
            }
        };
        text.to_owned()
    }
}

fn unfinished(ended: usize, commands: usize, is_out_of_budget: bool) -> String {
    let (cause, fix) = match is_out_of_budget {
        true => ("The budget ran out", "Raise --budget, or shorten the run with --until"),
        false => ("There were too many states at once", "Use fewer threads or draws"),
    };
    let when = match ended {
        0 => "before the first".to_owned(),
        _ => format!("when about {}", grouped(ended)),
    };
    format!("{cause} {when} of {} had ended in every run. {fix}.", count(commands, "command"))
}
