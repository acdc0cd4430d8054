//! What changed between two runs, and what each change cost.
//!
//! In each run, whatever takes longer than in the other is cut down to the other's time, a group at a time, and
//! each cut is simulated. What the two then still differ by is their order and overlap.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_sim::Duration;
use foldhash::HashSet;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::profile::{Grouping, StepTimes};
use crate::analysis::report::{Ns, SignedNs, json, paragraph, percent, table};
use crate::input::{Error, count, shorten};
use crate::program::range::RangeKind;
use crate::program::{Program, Step, StepId};
use crate::scenario::Scenario;
use crate::trace::Trace;

/// So many groups are cut one by one. The others are cut together, and share that gain by their size.
const SIMULATED: usize = 10;
pub(crate) const CHANGES_SHOWN: usize = 12;
const HOST: &str = "the host's work and launches";

/// What `cmdsim diff` says of two runs. `Display` gives the report.
///
/// ```
/// let [a, b] = ["1ms", "3ms"].map(|time| format!(r#"Scenario(host: [Kernel(name: "blur", time: "{time}")])"#));
/// let diff = a.parse::<cmdsim::Scenario>()?.diff(&b.parse()?, None)?;
/// assert_eq!(diff.parts().next(), Some(("blur", 2e6)));
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    pub(crate) a: DiffSide,
    pub(crate) b: DiffSide,
    by: Grouping,
    pub(crate) change_ns: SignedNs,
    pub(crate) changes: Vec<GroupChange>,
    warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct DiffSide {
    pub name: String,
    pub makespan_ns: Ns,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct GroupChange {
    pub name: String,
    status: Presence,
    /// Its part in the change of the makespan.
    pub part_ns: SignedNs,
    a: Option<GroupFigures>,
    b: Option<GroupFigures>,
    note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Presence {
    Both,
    New,
    Gone,
}

#[derive(Clone, Copy, Debug, Serialize)]
struct GroupFigures {
    commands: usize,
    waits: usize,
    gpu_ns: Ns,
    host_ns: Ns,
}

#[derive(Clone, Default)]
struct GroupSteps {
    steps: Vec<StepId>,
    times: StepTimes,
}

/// One run, with its steps in groups.
struct Grouped<'a> {
    scenario: &'a Scenario,
    trace: &'a Trace,
    groups: IndexMap<&'a str, GroupSteps>,
}

impl Scenario {
    /// Runs both, and splits the change of the makespan among operators or modules. Without `by`, it is
    /// operators if both runs have them, and else kernels.
    pub fn diff(&self, other: &Self, by: Option<Grouping>) -> Result<Diff, Error> {
        let traces = [self.run()?, other.run()?];
        if let Some(cut) = traces.iter().find(|trace| !trace.reached_its_end()) {
            return Err(Error::input(format!(
                "{} does not reach its end, so it has no makespan to compare; `cmdsim run` says why",
                cut.name()
            )));
        }
        let covers = |trace: &Trace, by: Grouping| {
            let inside =
                trace.program.commands().filter(|&(step, _)| by.of(&trace.program, step).is_some());
            2 * inside.count() > trace.program.commands().count()
        };
        let mut warnings: Vec<String> = traces
            .iter()
            .flat_map(|trace| {
                trace.program.caveats.iter().map(|caveat| format!("in {}: {caveat}", trace.name()))
            })
            .collect();
        let wanted = by.unwrap_or(Grouping::Operator);
        let lacking = traces.iter().find(|trace| !covers(trace, wanted));
        warnings.extend(by.zip(lacking).map(|(by, trace)| {
            format!("most commands of {} are in no {by}, so this goes by kernel", trace.name())
        }));
        let by = if lacking.is_some() { Grouping::Kernel } else { wanted };
        let [a, b] = [(self, 0), (other, 1)].map(|(scenario, own)| {
            Grouped::new(scenario, &traces[own], &traces[1 - own].program, by)
        });
        let (savings, costs) = (a.gains(&b)?, b.gains(&a)?);

        let names: indexmap::IndexSet<&str> =
            a.groups.keys().chain(b.groups.keys()).copied().collect();
        let part = |gains: &IndexMap<&str, i64>, name: &str| gains.get(name).copied().unwrap_or(0);
        let mut changes: Vec<_> = names
            .into_iter()
            .map(|name| change(name, [&a, &b], part(&costs, name) - part(&savings, name)))
            .collect();
        let whole = SignedNs::between(traces[0].makespan(), traces[1].makespan());
        let rest = whole.0 - changes.iter().map(|change| change.part_ns.0).sum::<i64>();
        changes.push(order_and_overlap(&traces, rest));
        changes.sort_by_key(|change| Reverse(change.part_ns.0.abs()));
        // What the runs were made to differ in comes before its side effects, which pull the other way.
        if let Some(first) =
            changes.iter().position(|change| change.part_ns.0.signum() == whole.0.signum())
        {
            changes[..=first].rotate_right(1);
        }
        let [a, b] = traces.each_ref().map(|trace| DiffSide {
            name: trace.name().to_owned(),
            makespan_ns: Ns(trace.makespan()),
        });
        Ok(Diff { a, b, by, change_ns: whole, changes, warnings })
    }
}

impl<'a> Grouped<'a> {
    /// An annotation, module or operator that the other run lacks is one group, with all that is in it.
    fn new(scenario: &'a Scenario, trace: &'a Trace, other: &Program, by: Grouping) -> Self {
        let program = &*trace.program;
        let known: HashSet<&str> =
            other.ranges.iter().map(|range| other.range_class(range)).collect();
        let kinds: HashSet<RangeKind> = other.ranges.iter().map(|range| range.kind).collect();
        let sizes = Self::commands_by_class(program);
        let own = program.inherit(None, |outer, range| {
            let name = program.range_class(range);
            let is_comparable = range.kind == RangeKind::Annotation
                || matches!(range.kind, RangeKind::Module | RangeKind::Operator)
                    && by != Grouping::Kernel
                    && kinds.contains(&range.kind);
            // One that holds most of the run has been renamed.
            let is_part = 2 * sizes.get(name).unwrap_or(&0) < program.descriptors.len();
            outer.or((is_comparable && is_part && !known.contains(name)).then_some(name))
        });
        let mut groups = IndexMap::<_, GroupSteps>::new();
        for (step, times) in program
            .step_ids()
            .zip(trace.step_times(&[]))
            .filter(|(_, times)| times.commands + times.waits > 0 || !times.host.is_zero())
        {
            let otherwise = || match program.steps[step.index()] {
                Step::Work(_)
                    if by == Grouping::Kernel
                        && program.is_replay()
                        && !program.is_in_idle_annotation(step) =>
                {
                    HOST
                }
                Step::Work(_) => program.work_title(step),
                _ => {
                    Grouping::Kernel.of(program, step).or(program.label_of(step)).unwrap_or("waits")
                }
            };
            let name = program[step]
                .range
                .and_then(|range| own[range.index()])
                .or_else(|| by.of(program, step))
                .unwrap_or_else(otherwise);
            let group = groups.entry(name).or_default();
            group.steps.push(step);
            group.times += times;
        }
        Self { scenario, trace, groups }
    }

    fn commands_by_class(program: &Program) -> foldhash::HashMap<&str, usize> {
        let mut sizes = foldhash::HashMap::default();
        for range in program.commands().flat_map(|(step, _)| program.ranges_around(step)) {
            *sizes.entry(program.range_class(range)).or_default() += 1;
        }
        sizes
    }

    /// What the makespan gains, in picoseconds, as each group is cut down to its time in `other`. Gains depend on
    /// each other, so they are the mean of cutting the largest first and cutting it last.
    fn gains(&self, other: &Self) -> Result<IndexMap<&'a str, i64>, Error> {
        let cuts = self.groups.iter().map(|(&name, own)| Cut {
            name,
            own: own.clone(),
            target: other.groups.get(name).map(|group| group.times),
        });
        let mut cuts: Vec<_> =
            cuts.filter(|cut| cut.drops_waits() || !cut.excess().is_zero()).collect();
        cuts.sort_by_key(|cut| Reverse((cut.drops_waits(), cut.excess())));
        let (large, small) = cuts.split_at(cuts.len().min(SIMULATED));
        let batches: Vec<&[Cut<'_>]> =
            large.chunks(1).chain((!small.is_empty()).then_some(small)).collect();
        let makespan = |batches: &[&[Cut<'_>]]| {
            let mut program = self.scenario.program.copy_to_rewrite();
            batches.iter().copied().flatten().for_each(|cut| cut.apply(&mut program));
            let trace = self.scenario.with_program(program).run()?;
            // A cut that cannot work gains nothing.
            Ok(if trace.reached_its_end() { trace.makespan() } else { self.trace.makespan() }
                .as_ps() as i64)
        };
        let makespans = (0..=batches.len())
            .into_par_iter()
            .map(|split| Ok((makespan(&batches[..split])?, makespan(&batches[split..])?)));
        let makespans = makespans.collect::<Result<Vec<_>, Error>>()?;
        let mut gains = IndexMap::new();
        for (batch, pair) in batches.iter().zip(makespans.windows(2)) {
            let gain = (pair[0].0 - pair[1].0).midpoint(pair[1].1 - pair[0].1);
            let weight = |cut: &Cut<'_>| i128::from(cut.excess().as_ps().max(1));
            let (total, mut so_far, mut shared): (i128, _, _) =
                (batch.iter().map(weight).sum(), 0, 0);
            for cut in *batch {
                so_far += weight(cut);
                let due = (i128::from(gain) * so_far / total) as i64;
                gains.insert(cut.name, due - std::mem::replace(&mut shared, due));
            }
        }
        Ok(gains)
    }

    /// The command of a group that takes longest, of those that the other's has none of.
    fn own_kernel(&self, other: &Self, group: &str) -> Option<&'a str> {
        let kernels = |side: &Grouped<'a>| {
            let (program, steps) = (
                &*side.trace.program,
                side.groups.get(group).map_or(&[][..], |group| &group.steps),
            );
            let labelled = steps.iter().filter_map(|&step| Grouping::Kernel.of(program, step));
            labelled.collect::<Vec<_>>()
        };
        let known: HashSet<_> = kernels(other).into_iter().collect();
        let mut own: Vec<_> =
            kernels(self).into_iter().filter(|kernel| !known.contains(kernel)).collect();
        own.sort_unstable();
        own.chunk_by(PartialEq::eq).max_by_key(|same| same.len()).map(|same| same[0])
    }
}

/// A group, and its times in the other run.
struct Cut<'a> {
    name: &'a str,
    own: GroupSteps,
    target: Option<StepTimes>,
}

impl Cut<'_> {
    fn excess(&self) -> Duration {
        let (own, target) = (self.own.times, self.target.unwrap_or_default());
        (own.gpu - target.gpu) + (own.host - target.host)
    }

    fn drops_waits(&self) -> bool {
        self.own.times.waits > 0 && self.target.is_none_or(|target| target.waits == 0)
    }

    fn apply(&self, program: &mut Program) {
        let (own, target) = (self.own.times, self.target.unwrap_or_default());
        let factor = |own: Duration, target: Duration| {
            if target < own { target.fraction_of(own) } else { 1.0 }
        };
        let (gpu, host) = (factor(own.gpu, target.gpu), factor(own.host, target.host));
        for &step in &self.own.steps {
            if self.drops_waits() && program.is_sync(step) {
                program.drop_sync(step);
            }
            match &mut program.steps[step.index()] {
                Step::Command(_) => {
                    program.scale_command(step, gpu);
                    program.shorten_call(step, host);
                }
                Step::Work(time) => time.scale(host),
                _ => {}
            }
        }
    }
}

fn change(name: &str, [a, b]: [&Grouped<'_>; 2], part: i64) -> GroupChange {
    let [before, after] = [a, b].map(|side| side.groups.get(name).map(|group| group.times));
    let figures = |times: StepTimes| GroupFigures {
        commands: times.commands,
        waits: times.waits,
        gpu_ns: Ns(times.gpu),
        host_ns: Ns(times.host),
    };
    let (status, note) = match (before, after) {
        (None, _) => (Presence::New, None),
        (_, None) => (Presence::Gone, None),
        _ if name == HOST => {
            let [before, after] = [a, b].map(|side| launch_calls(side.trace));
            let graphs = if 2 * after < before {
                ", as a graph"
            } else if 2 * before < after {
                ", in place of a graph"
            } else {
                ""
            };
            (
                Presence::Both,
                (before != after).then(|| {
                    format!(
                        "{} in place of {}{graphs}",
                        count(after, "launch call"),
                        count(before, "")
                    )
                }),
            )
        }
        _ => {
            let kernels = b.own_kernel(a, name).zip(a.own_kernel(b, name));
            (
                Presence::Both,
                kernels.map(|(new, old)| {
                    format!("{} in place of {}", shorten(new, 40), shorten(old, 40))
                }),
            )
        }
    };
    GroupChange {
        name: name.to_owned(),
        status,
        part_ns: SignedNs(part),
        a: before.map(figures),
        b: after.map(figures),
        note,
    }
}

/// Of a graph's commands, only one has a call.
fn launch_calls(trace: &Trace) -> usize {
    trace
        .commands()
        .filter(|command| {
            command.attributes().replay().call_time.is_some_and(|time| !time.is_zero())
        })
        .count()
}

fn order_and_overlap(traces: &[Trace; 2], part: i64) -> GroupChange {
    let [before, after] = traces.each_ref().map(|trace| {
        let streams: HashSet<_> = trace.commands().map(|command| command.queue_id()).collect();
        let busy: Duration = trace.commands().filter_map(|command| command.duration()).sum();
        (streams.len(), busy - trace.device_busy().length())
    });
    let name = match before.0 == after.0 {
        true => "order, overlap and gaps".to_owned(),
        false => format!("overlap: {} in place of {}", count(after.0, "stream"), before.0),
    };
    let note = (before.1 != after.1)
        .then(|| format!("commands overlap for {} in place of {}", after.1, before.1));
    GroupChange { name, status: Presence::Both, part_ns: SignedNs(part), a: None, b: None, note }
}

impl GroupChange {
    pub(crate) fn title(&self, columns: usize) -> String {
        let status = match self.status {
            Presence::Both => "",
            Presence::New => " (new)",
            Presence::Gone => " (gone)",
        };
        shorten(&self.name, columns - status.len()) + status
    }
}

impl Diff {
    /// Each group and its part in the change of the makespan, in nanoseconds. They add up to that change.
    /// The largest in its direction comes first, and then the others by size.
    pub fn parts(&self) -> impl Iterator<Item = (&str, f64)> {
        self.changes.iter().map(|change| (change.name.as_str(), change.part_ns.0 as f64 / 1e3))
    }

    /// What `cmdsim diff --json` prints.
    pub fn to_json(&self) -> String {
        json(self)
    }

    pub(crate) fn headline(&self) -> String {
        let (Ns(before), Ns(after)) = (self.a.makespan_ns, self.b.makespan_ns);
        let sign = if after < before { '-' } else { '+' };
        format!(
            "The makespan goes from {before} to {after}: {} ({sign}{})",
            self.change_ns,
            percent(before.abs_diff(after).fraction_of(before))
        )
    }

    /// The changes that are listed, and the number and the part of the others.
    pub(crate) fn shown(&self) -> (Vec<&GroupChange>, Option<(String, SignedNs)>) {
        let matters =
            |change: &&GroupChange| change.part_ns.0 != 0 || change.status != Presence::Both;
        let shown: Vec<_> = self.changes.iter().filter(matters).take(CHANGES_SHOWN).collect();
        let others = self.changes.iter().filter(matters).count() - shown.len();
        let rest =
            SignedNs(self.change_ns.0 - shown.iter().map(|change| change.part_ns.0).sum::<i64>());
        (shown, (others > 0).then(|| (count(others, "smaller change"), rest)))
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "From {} to {}\n{}.",
            shorten(&self.a.name, 44),
            shorten(&self.b.name, 44),
            self.headline()
        )?;
        self.warnings.iter().try_for_each(|warning| paragraph(f, "warning: ", warning))?;
        let (shown, others) = self.shown();
        if shown.is_empty() {
            return writeln!(f, "Nothing is new or gone, and no change of time has a part in it.");
        }
        let mut rows = vec![
            ["part", &self.by.to_string(), "commands", "GPU time", "host time"]
                .map(str::to_owned)
                .to_vec(),
        ];
        for change in &shown {
            let pair = |cell: fn(GroupFigures) -> String| match [change.a, change.b]
                .map(|side| side.map_or("-".to_owned(), cell))
            {
                [a, b]
                    if [&a, &b].iter().all(|cell| {
                        cell.starts_with('-') || cell.split(' ').next() == Some("0")
                    }) =>
                {
                    String::new()
                }
                [a, b] if a == b => a,
                [a, b] => format!("{a} → {b}"),
            };
            rows.push(vec![
                change.part_ns.to_string(),
                change.title(34),
                pair(|side| count(side.commands, "")),
                pair(|side| side.gpu_ns.0.to_string()),
                pair(|side| side.host_ns.0.to_string()),
            ]);
        }
        rows.extend(others.map(|(name, part)| vec![part.to_string(), name]));
        writeln!(f)?;
        table(f, "rlrrr", &rows)?;
        for change in shown.iter().take(3) {
            let [before, after] =
                [change.a, change.b].map(|side| side.map_or(0, |side| side.waits));
            let waits = (before != after)
                .then(|| format!("{} for the GPU in place of {before}", count(after, "wait")));
            let notes: Vec<_> = change.note.clone().into_iter().chain(waits).collect();
            if !notes.is_empty() {
                paragraph(
                    f,
                    "  - ",
                    &format!("{}: {}", shorten(&change.name, 40), notes.join("; ")),
                )?;
            }
        }
        Ok(())
    }
}
