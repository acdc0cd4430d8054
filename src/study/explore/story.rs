//! A witness in words.

use cmdsim_sim::{Drawn, Duration, Time};
use foldhash::HashMap;

use super::judge::WitnessRun;
use crate::analysis::response::Pass;
use crate::input::{count, shorten};
use crate::program::{Instance, Step, StepId};
use crate::trace::{Command, Trace};

const DRAWS_SHOWN: usize = 4;

/// A step's name or label, or else its kind and its thread or line; in a loop, with the pass.
fn name_of(trace: &Trace, Instance { step, ordinal }: Instance) -> String {
    let program = &trace.program;
    let kind = |step: &Step| match step {
        Step::Command(command) => program[command.descriptor].kind.into(),
        Step::Work(_) => "Work",
        Step::Repeat(_) => "Repeat",
        _ => "wait",
    };
    let (own, thread) = (kind(&program.steps[step.index()]), program[step].thread);
    let pass =
        if program[step].looped || own == "Repeat" { format!("#{ordinal}") } else { String::new() };
    if let Some(name) = program.name_of(step).or(program.label_of(step)) {
        return shorten(name, 40) + &pass;
    }
    let mut twins = program.step_ids().filter(|&other| {
        program[other].thread == thread && kind(&program.steps[other.index()]) == own
    });
    let line = twins
        .nth(1)
        .and_then(|_| Some(program.locate(program[step].place.fault("")).location()?.line));
    format!(
        "{}'s {own}{pass}{}",
        shorten(program.thread_name(thread), 40),
        line.map(|line| format!(" on line {line}")).unwrap_or_default()
    )
}

fn name(trace: &Trace, command: Command<'_>) -> String {
    name_of(trace, trace.instance(command.event()))
}

/// With all its digits, since the last may be what matters.
pub(super) fn in_full(time: Duration) -> String {
    let exact = time.exact();
    let (number, unit) = exact.split_at(exact.find(char::is_alphabetic).unwrap_or(exact.len()));
    if time.is_zero() { "0".to_owned() } else { format!("{number} {}", unit.replace('u', "µ")) }
}

/// Such as "blur#3 takes 2 ms".
pub(super) fn drawn(trace: &Trace, drawn: &Drawn) -> String {
    let (name, time) = (
        name_of(trace, Instance { step: StepId(drawn.maker), ordinal: drawn.key.pass }),
        in_full(drawn.value),
    );
    match drawn.field {
        "time" => format!("{name} takes {time}"),
        "every" => format!("the period after {name} is {time}"),
        field => format!("the {field} of {name} is {time}"),
    }
}

/// How a run departs from the usual one, if it does.
pub(super) fn departures(run: &WitnessRun, usual: &WitnessRun) -> Option<String> {
    let (script, log) = (&run.witness.script, run.log());
    let listed = log.draws.iter().filter(|drawn| script.draws.contains_key(&drawn.key));
    let mut parts = Vec::from_iter(
        (run.witness.seed != usual.witness.seed)
            .then(|| format!("the seed is {}", run.witness.seed)),
    );
    parts.extend(listed.take(DRAWS_SHOWN).map(|own| drawn(&run.trace, own)));
    parts.extend((script.draws.len() > DRAWS_SHOWN).then(|| {
        format!("{} as in the witness", count(script.draws.len() - DRAWS_SHOWN, "more draw"))
    }));
    let others = if script.draws.is_empty() { "every" } else { "every other" };
    parts.extend(
        (script.at_upper_bounds && script.draws.len() < log.draws.len())
            .then(|| format!("{others} draw is at its upper bound")),
    );
    let mut instants: Vec<_> =
        log.ties.iter().filter(|own| own.0.picked > 0).map(|own| own.1).collect();
    instants.dedup();
    parts.extend(instants.split_first().map(|(first, others)| {
        let more = if others.is_empty() {
            String::new()
        } else {
            format!(" and at {}", count(others.len(), "later instant"))
        };
        format!("events that tie at {first}{more} go in another order")
    }));
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// Who got in ahead of a pass, and by how little.
pub(super) fn blocking(trace: &Trace, timed: &str, pass: &Pass) -> Option<String> {
    let name = |command| name(trace, command);
    let is_own = |command: &Command<'_>| {
        command.passes().any(|own| (own.index, own.release) == (pass.index, pass.release))
            && command.thread_id() == pass.thread
    };
    let wait = |command: &Command<'_>| Some(command.started()?.since(command.ready()?));
    let waiter = trace
        .commands()
        .filter(is_own)
        .max_by_key(wait)
        .filter(|own| wait(own) > Some(Duration::ZERO))?;
    let ready = waiter.ready()?;
    let is_in_the_way = |other: &Command<'_>| {
        other.engine() == waiter.engine()
            && !is_own(other)
            && other.run().is_some_and(|(start, end)| start <= ready && ready < end)
    };
    let blocker = trace.commands().filter(is_in_the_way).max_by_key(|own| own.finished())?;
    let (start, record) = (blocker.started()?, blocker.record());
    let lead = match ready.since(start) {
        Duration::ZERO => "just as".to_owned(),
        lead => format!("{lead} before"),
    };
    let victim = if ready == pass.release {
        format!("{} is released", shorten(timed, 40))
    } else {
        format!("{} is ready", name(waiter))
    };
    let opener = record.behind.get().or(record.cause.command()).map(|id| trace.at(id));
    Some(match opener.filter(|own| own.id() != blocker.id() && own.finished() == Some(start)) {
        Some(opener) => {
            format!("{} ends {lead} {victim}, so {} gets in first", name(opener), name(blocker))
        }
        None => format!("{} starts {lead} {victim}, and so gets in first", name(blocker)),
    })
}

/// A moment in a command's life, and the verb for it.
pub(super) type Milestone = (fn(&Command<'_>) -> Option<Time>, &'static str);
pub(super) const STARTS: &[Milestone] = &[(|own| own.started(), "starts")];
pub(super) const CALLS_AND_ENDS: &[Milestone] =
    &[(|own| Some(own.queued()), "is enqueued"), (|own| own.finished(), "ends")];

/// The first two things that happen the other way round than in the `usual` run.
pub(super) fn reversal(trace: &Trace, usual: &Trace, milestones: &[Milestone]) -> Option<String> {
    let twins: HashMap<Instance, _> =
        usual.commands().map(|own| (usual.instance(own.event()), own)).collect();
    let mut events = Vec::new();
    for command in trace.commands() {
        let twin = twins.get(&trace.instance(command.event()));
        events.extend(
            milestones
                .iter()
                .filter_map(|(time, verb)| Some((time(&command)?, time(twin?)?, command, verb))),
        );
    }
    events.sort_by_key(|own| (own.0, own.1));
    let mut latest = events.first()?;
    for event @ &(time, usually, command, verb) in &events {
        if usually < latest.1 {
            return Some(format!(
                "{} {verb} {} after {} {}",
                name(trace, command),
                time.since(latest.0),
                name(trace, latest.2),
                latest.3
            ));
        }
        latest = event;
    }
    None
}
