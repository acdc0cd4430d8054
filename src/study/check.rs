//! What a lucky run hides: races, missing flushes and events that nothing signals.

use cmdsim_sim::Duration;

use crate::analysis::response::{Pass, TimedLoop};
use crate::checker::order::happens_before::HappensBefore;
use crate::checker::order::races::Race;
use crate::input::{Diagnostic, Error, Fault, Place, count, shorten};
use crate::program::command::Access;
use crate::program::range::{HAND_OVER, STATUS_READ};
use crate::program::step::SyncCall;
use crate::program::value::DurationValue;
use crate::program::{Step, StepId};
use crate::scenario::Scenario;
use crate::trace::tables::Binding;
use crate::trace::{Level, Outcome, Trace, UserId};

/// Findings of one kind beyond this many would only repeat the point.
pub(super) const MOST_OF_A_KIND: usize = 20;

/// Something that [`Scenario::check`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// What, where, and the fix.
    pub diagnostic: Diagnostic,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// The program hangs as it is; an endless poll is one way.
    Deadlock,
    /// It hangs on a driver that flushes only on demand.
    MissingFlush,
    /// Two commands use one buffer, one of them writing, and nothing orders them.
    Race,
    /// A user event is never signalled.
    NeverSignalled,
    /// A note: a wait that something else already implies.
    RedundantWait,
    /// A note: a queue is held up only by a channel that it shares.
    SharedChannel,
    /// A note: the run was stopped, and what comes after was not checked; or there are more races than are listed.
    CutOff,
    /// A pass of a timed loop misses its deadline in some run that an [exploration](Scenario::explore) found.
    MissedDeadline,
    /// A note: a pass misses its deadline in the scenario's own run.
    MissInThisRun,
    /// A note: there are draws, and only one value of each was tried.
    Unexplored,
    /// A note: the scenario says that it lacks something of the program that it was made from.
    Incomplete,
}

impl FindingKind {
    /// Whether it is a fault, and not just a note.
    pub fn is_fault(self) -> bool {
        !matches!(
            self,
            Self::RedundantWait
                | Self::SharedChannel
                | Self::CutOff
                | Self::MissInThisRun
                | Self::Unexplored
                | Self::Incomplete
        )
    }
}

impl Finding {
    pub(crate) fn json(&self) -> serde_json::Value {
        let (kind, own): (&str, _) = (self.kind.into(), &self.diagnostic);
        let (line, column) = own.location().map(|at| (at.line, at.column)).unzip();
        serde_json::json!({
            "kind": kind,
            "is_fault": self.kind.is_fault(),
            "message": own.message(),
            "help": own.help(),
            "line": line,
            "column": column,
        })
    }
}

impl Scenario {
    /// Looks for what could go wrong on another day or another driver. Faults come first.
    ///
    /// ```
    /// let scenario: cmdsim::Scenario = r#"Scenario(queues: [(name: "a"), (name: "b")], host: [
    ///     Write(queue: "a", size: "1MB", writes: "frame"),
    ///     Kernel(queue: "b", time: "1ms", reads: "frame"),
    /// ])"#.parse()?;
    /// assert_eq!(scenario.check()?[0].kind, cmdsim::FindingKind::Race);
    /// # Ok::<(), cmdsim::Error>(())
    /// ```
    pub fn check(&self) -> Result<Vec<Finding>, Error> {
        self.findings_in(&self.run_in_order()?)
    }

    /// The same, and then notes on its timing: that there are draws, and the worst missed deadline of each loop.
    pub fn check_with_timing(&self) -> Result<Vec<Finding>, Error> {
        let trace = self.run_in_order()?;
        let mut findings = self.findings_in(&trace)?;
        findings.extend(unexplored(&trace).map(|fault| Finding {
            kind: FindingKind::Unexplored,
            diagnostic: self.program.locate(fault),
        }));
        let misses = |timed: &TimedLoop| {
            let worst = timed
                .passes
                .iter()
                .filter(|pass| pass.missed)
                .max_by_key(|pass| pass.response_by(trace.end))?;
            Some(Finding {
                kind: FindingKind::MissInThisRun,
                diagnostic: missed_deadline(&trace, timed, worst, "misses"),
            })
        };
        findings.extend(
            trace
                .timed_loops()
                .iter()
                .filter(|_| trace.deadlock().is_none())
                .filter_map(misses)
                .take(MOST_OF_A_KIND),
        );
        Ok(findings)
    }

    fn findings_in(&self, trace: &Trace) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::new();
        if let Some(report) = trace.deadlock() {
            findings.push(Finding { kind: FindingKind::Deadlock, diagnostic: report.clone() });
        } else if trace.flush_policy() == cmdsim_models::spec::Flush::Eager {
            let lazy = self.with_device_field("flush", "OnDemand")?;
            findings.extend(lazy.run()?.deadlock().map(|report| Finding {
                kind: FindingKind::MissingFlush,
                diagnostic: report.clone().within("on a driver that does not flush eagerly"),
            }));
        }
        let hangs = !findings.is_empty();
        let order = HappensBefore::new(trace);
        findings.extend(faults_given(trace, Some(&order), MOST_OF_A_KIND));
        let has_more_races = order.races().nth(MOST_OF_A_KIND).is_some();
        let mut add = |kind, faults: &mut dyn Iterator<Item = Fault>| {
            let diagnostics = faults.take(MOST_OF_A_KIND).map(|fault| self.program.locate(fault));
            findings.extend(diagnostics.map(|diagnostic| Finding { kind, diagnostic }));
        };

        let is_inferred = |&step: &StepId| {
            matches!(self.program.steps[step.index()], Step::Sync(_))
                && matches!(self.program.label_of(step), Some(HAND_OVER | STATUS_READ))
        };
        let inferred = Vec::from_iter(self.program.step_ids().filter(is_inferred));
        // An inferred wait could make a real one look redundant, and a program that hangs needs more waits, not fewer.
        if inferred.is_empty() && !hangs {
            add(FindingKind::RedundantWait, &mut redundant_waits(trace, &order));
        }
        add(FindingKind::SharedChannel, &mut shared_channel(trace).into_iter());
        let cut = Place::NOWHERE.fault(format!("only the run up to {} was checked", trace.end));
        let cut = (trace.outcome == Outcome::Stopped)
            .then(|| cut.help("leave out --until to check it all"));
        add(FindingKind::CutOff, &mut cut.into_iter());
        let more =
            has_more_races.then(|| format!("only the first {MOST_OF_A_KIND} races are shown"));
        add(
            FindingKind::CutOff,
            &mut more
                .map(|own| Place::NOWHERE.fault(own).help("mend those, and check again"))
                .into_iter(),
        );
        let unflushed = if hangs { None } else { self.hang_if_polled(&inferred)? };
        let assumed = Vec::from_iter(unflushed.into_iter().chain(self.race_without(inferred)?));
        let lacks = self.program.caveats.iter().chain(&self.program.unchecked).chain(&assumed);
        add(FindingKind::Incomplete, &mut lacks.map(|own| Place::NOWHERE.fault(own)));
        Ok(findings)
    }

    /// A status read that found its command done may be a polling loop, which hangs if nothing flushes.
    fn hang_if_polled(&self, waits: &[StepId]) -> Result<Option<String>, Error> {
        let mut looks = waits
            .iter()
            .filter(|&&step| self.program.label_of(step) == Some(STATUS_READ))
            .peekable();
        if looks.peek().is_none() {
            return Ok(None);
        }
        let mut polling = self.program.copy_to_rewrite();
        for step in looks {
            if let Step::Sync(sync) = &mut polling.steps[step.index()] {
                sync.call = SyncCall::Poll { every: DurationValue::Fixed(Duration::from_us(1)) };
            }
        }
        let lazy = self.with_program(polling).with_device_field("flush", "OnDemand")?.run()?;
        Ok(lazy.deadlock().map(|report| {
            format!(
                "The program reads the status of a command that it has not flushed. If it does so until that has ended, it hangs on a driver that does not flush eagerly: {}.",
                report.message()
            )
        }))
    }

    /// A recording keeps the order that its threads had, since it cannot see their locks. That may have been luck.
    fn race_without(&self, waits: Vec<StepId>) -> Result<Option<String>, Error> {
        if waits.is_empty() {
            return Ok(None);
        }
        let mut loosened = self.program.copy_to_rewrite();
        waits.into_iter().for_each(|step| loosened.drop_sync(step));
        let race = self.with_program(loosened).new_race(self)?;
        Ok(race.map(|race| format!("Unless a lock, a join or a look at a status keeps this run's order, there is a {race}.")))
    }

    fn run_in_order(&self) -> Result<Trace, Error> {
        let mut logged = self.clone();
        logged.settings.level = Level::Order;
        logged.run()
    }

    /// A race between two steps that `original`, of which this is an edit, does not have.
    pub(crate) fn new_race(&self, original: &Self) -> Result<Option<String>, Error> {
        if !self.program.has_buffers() {
            return Ok(None);
        }
        let (before, after) = (original.run_in_order()?, self.run_in_order()?);
        let orders = [&before, &after].map(HappensBefore::new);
        // Both come in the order of their steps.
        let mut known = orders[0].races().map(|found| found.steps(&before)).peekable();
        let new = orders[1].races().find(|found| {
            let steps = found.steps(&after);
            while known.next_if(|&earlier| earlier < steps).is_some() {}
            known.peek() != Some(&steps)
        });
        Ok(new.map(|found| race(&after, found).message.clone()))
    }
}

/// Up to `most` races, if the trace recorded its order, and up to `most` user events that nothing signals.
pub(super) fn faults_of_order(trace: &Trace, most: usize) -> Vec<Finding> {
    faults_given(trace, trace.detailed.as_ref().map(|_| HappensBefore::new(trace)).as_ref(), most)
}

fn faults_given(trace: &Trace, order: Option<&HappensBefore<'_>>, most: usize) -> Vec<Finding> {
    let races = order
        .into_iter()
        .flat_map(HappensBefore::races)
        .map(|found| (FindingKind::Race, race(trace, found)));
    let unset = never_signalled(trace).map(|fault| (FindingKind::NeverSignalled, fault));
    races
        .take(most)
        .chain(unset.take(most))
        .map(|(kind, fault)| Finding { kind, diagnostic: trace.program.locate(fault) })
        .collect()
}

pub(super) fn missed_deadline(
    trace: &Trace,
    timed: &TimedLoop,
    pass: &Pass,
    verb: &str,
) -> Diagnostic {
    let deadline = pass.deadline.unwrap_or(pass.release);
    let how = match pass.done {
        Some(done) if done > deadline => format!("by {}", done.since(deadline)),
        _ if pass.failed => "since a command fails".to_owned(),
        _ => format!("which is not done by {}", trace.end),
    };
    let message = format!(
        "{} {verb} its deadline of {} in pass {}, {how}",
        shorten(&timed.name, 60),
        deadline.since(pass.release),
        pass.index
    );
    trace.program.locate(trace.program[timed.step].place.fault(message))
}

fn unexplored(trace: &Trace) -> Option<Fault> {
    let place =
        trace.program.first_draw.or(trace.program.has_drawn_values().then_some(Place::NOWHERE))?;
    let own = if trace.choices.is_some() {
        "the witness".to_owned()
    } else {
        format!("seed {}", trace.seed)
    };
    let fault = place.fault(format!("there are draws, and only the values of {own} were checked"));
    Some(fault.help("--explore searches the others"))
}

fn race(trace: &Trace, Race(a, b): Race<'_>) -> Fault {
    let (first, second) = if a.command <= b.command { (a, b) } else { (b, a) };
    let name = |binding: &Binding| shorten(&trace.at(binding.command).name(), 60);
    let verb = |binding: &Binding| if binding.access == Access::Write { "writes" } else { "reads" };
    let (buffer, place) =
        (shorten(&first.buffer, 60), trace.program[trace.record(second.command).step].place);
    if first.command == second.command {
        let message = format!(
            "race on {buffer:?}: two kernels of the task {} use it at once, and one writes it",
            name(first)
        );
        return place.fault(message).help("put them in separate tasks");
    }
    let message = format!(
        "race on {buffer:?}: {} {} it and {} {} it, and nothing orders them",
        name(second),
        verb(second),
        name(first),
        verb(first),
    );
    let is_staged = trace.plan.staging(trace.at(first.command).descriptor()).is_some();
    let message = match is_staged {
        true => format!(
            "{message}; the call of a pageable upload returns before its data has reached the device"
        ),
        false => message,
    };
    let (earlier, later) =
        (trace.instance(first.command.into()), trace.instance(second.command.into()));
    place.fault(message).help(
        match (trace.program.name_of(earlier.step), later.ordinal.checked_sub(earlier.ordinal)) {
            (Some(name), Some(back @ 1..)) => {
                format!("add \"{name}#{{i - {back}}}\" to its `after`, or use more buffers")
            }
            (Some(name), _) => {
                format!("add {name:?} to its `after`, which is its wait list, or put both in one in-order queue")
            }
            (None, _) => "name the earlier command, and add it to this one's `after`".to_owned(),
        },
    )
}

fn redundant_waits(trace: &Trace, order: &HappensBefore<'_>) -> impl Iterator<Item = Fault> {
    let program = &trace.program;
    // A graph's waits are partly the compiler's own, and cost its launch nothing.
    let is_in_graph = |step: StepId| match &program.steps[step.index()] {
        Step::Command(command) => program.attributes_of(command).graph.is_some(),
        _ => false,
    };
    let waits = order.redundant_waits().into_iter().filter(move |&(step, _)| !is_in_graph(step));
    waits.map(|(step, event)| {
        let name = shorten(&trace.name_of(event), 60);
        let fault = program[step]
            .place
            .fault(format!("redundant wait: {name} is already sure to have ended"));
        fault.help("queue order or another wait implies this one, so it can go")
    })
}

fn never_signalled(trace: &Trace) -> impl Iterator<Item = Fault> {
    // After a stall, an event may be unset only because its Signal was not reached.
    let ran_to_its_end = trace.reached_its_end();
    let mut steps = foldhash::HashSet::default();
    let unset = (0..).map(UserId).zip(&trace.users).filter(move |(_, user)| {
        ran_to_its_end && user.signal.is_none() && steps.insert(user.step)
    });
    unset.map(|(id, user)| {
        let name = shorten(&trace.name_of(id.into()), 60);
        let fault = trace.program[user.step]
            .place
            .fault(format!("the user event {name} is never signalled"));
        fault.help(
            "add a Signal for it, or remove it: anything that waits for it would wait for ever",
        )
    })
}

fn shared_channel(trace: &Trace) -> Option<Fault> {
    let held = trace
        .stalls
        .iter()
        .filter(|(id, stall)| trace.record(**id).queue != trace.record(stall.behind).queue);
    let held = held.filter_map(|(&id, stall)| {
        Some((
            trace.at(id).ready()?.since(trace.record(id).released.get()?),
            std::cmp::Reverse(id),
            stall.behind,
        ))
    });
    let held: Vec<_> = held.filter(|(time, ..)| !time.is_zero()).collect();
    let &(time, std::cmp::Reverse(id), behind) = held.iter().max()?;
    let (command, blocker) = (trace.at(id), trace.at(behind));
    let message = format!(
        "queue {:?} is held up only by a channel that it shares with {:?}: {} waits {time} behind {} ({} in all)",
        command.queue(),
        blocker.queue(),
        command.name(),
        blocker.name(),
        count(held.len(), "such command"),
    );
    let help = format!(
        "use at most {}, or enqueue across the queues in turn",
        count(trace.spec().channels?, "queue")
    );
    Some(trace.program[command.record().step].place.fault(message).help(help))
}
