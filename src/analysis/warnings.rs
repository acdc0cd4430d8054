//! What a user should know about a run beyond its figures.

use cmdsim_models::Amount;
use cmdsim_models::spec::Spec;
use cmdsim_sim::Duration;

use super::contention::Shortage;
use super::response::{OVERLOADED, TimedLoop};
use crate::input::{count, shorten};
use crate::program::Instance;
use crate::trace::tables::Activity;
use crate::trace::{Command, Outcome, Status, Trace};

pub(crate) fn warnings(trace: &Trace) -> Vec<String> {
    let cut = (trace.outcome == Outcome::Stopped)
        .then(|| format!("the run was stopped at {}, before its end", trace.end));
    [
        Vec::from_iter(cut),
        failures(trace),
        timeouts(trace),
        counter(trace),
        unused_faults(trace),
        unused_preemption(trace),
        piling(trace),
        warm_up(trace),
        overloads(trace),
        exchanges(trace),
    ]
    .concat()
}

/// Those that put the run's figures in doubt, and that no column of a sweep shows.
pub(crate) fn doubts(trace: &Trace) -> Vec<String> {
    [unused_preemption(trace), piling(trace), exchanges(trace)].concat()
}

fn name(command: Command<'_>) -> String {
    shorten(&command.name(), 40)
}

fn failures(trace: &Trace) -> Vec<String> {
    const SHOWN: usize = 3;
    let mut dependants = std::collections::BTreeMap::new();
    for (&id, failure) in trace.failures.iter().filter(|(id, _)| trace.record(**id).state.is_done())
    {
        *dependants.entry(failure.origin).or_insert(0usize) +=
            usize::from(failure.origin != id.into());
    }
    let mut lines: Vec<String> = (dependants.iter().take(SHOWN))
        .map(|(&origin, &others)| {
            let what = match trace.status(origin) {
                Status::Reset => "hung and was reset".to_owned(),
                status => format!("failed with {}", status.opencl_code()),
            };
            let (origin, at) =
                (shorten(&trace.name_of(origin), 40), trace.end_of(origin).unwrap_or(trace.end));
            let toll = if others > 0 {
                format!("; {} failed with it", count(others, "command"))
            } else {
                String::new()
            };
            format!("{origin} {what} at {at}{toll}")
        })
        .collect();
    if dependants.len() > SHOWN {
        lines.push(format!("and {}", count(dependants.len() - SHOWN, "more failure")));
    }
    lines
}

fn piling(trace: &Trace) -> Vec<String> {
    const NOTABLE: f64 = 0.05;
    let losses = trace.slowdowns.iter().flat_map(|(&id, slowdowns)| {
        let own = slowdowns
            .iter()
            .filter(move |slowdown| Shortage::of(trace.at(id), slowdown) == Shortage::Spread);
        own.map(move |slowdown| (slowdown.lost, id))
    });
    let lost: Duration = losses.clone().map(|(lost, _)| lost).sum();
    let worst = losses.max().filter(|_| lost.fraction_of(trace.makespan()) >= NOTABLE);
    Vec::from_iter(worst.map(|(_, id)| {
        format!(
            "kernels lose {lost}, {} most, as their groups pile up on the few units that others leave free; hardware does this \
             too, but a microsecond can decide whether, so this result is less sure than most",
            shorten(&trace.at(id).title(), 40)
        )
    }))
}

fn exchanges(trace: &Trace) -> Vec<String> {
    let members = || trace.meetings.all.iter().flat_map(|own| &own.members).map(|&id| trace.at(id));
    let stopped = members().find(Command::was_stopped).map(|own| {
        format!("{} was stopped during its exchange; the model lets its peers go on meanwhile, so the real run may be slower", name(own))
    });
    let usual = Spec::default();
    let is_assumed = trace.device.origin() != "ideal"
        && (trace.spec().network, trace.spec().fabric) == (usual.network, usual.fabric);
    let assumed = (is_assumed && members().any(|own| matches!(own.descriptor().amount(), Amount::Bytes(_)))).then(|| {
        "this device has no figures for links between GPUs, so those of `ideal` stand in; set its `network` and `fabric`".to_owned()
    });
    stopped.into_iter().chain(assumed).collect()
}

fn unused_preemption(trace: &Trace) -> Vec<String> {
    let policy = trace.device.policy.as_ref();
    let unheard = policy.filter(|own| own.stops_kernels && !trace.plan.can_preempt());
    Vec::from_iter(unheard.map(|own| {
        format!(
            "{} is never asked whether to stop a kernel, since `preemption` is `group`; set it to `instant` or `restart`",
            shorten(&own.name, 40)
        )
    }))
}

fn warm_up(trace: &Trace) -> Vec<String> {
    let covers_all = !trace.passes.is_empty()
        && trace.passes.iter().all(|pass| pass.release.elapsed() < trace.warm_up);
    Vec::from_iter(
        covers_all.then(|| format!("the warm-up of {} leaves no pass to count", trace.warm_up)),
    )
}

fn overloads(trace: &Trace) -> Vec<String> {
    let overloaded = trace.timed_loops().into_iter().find(TimedLoop::is_overloaded);
    Vec::from_iter(overloaded.map(|own| format!("{} {OVERLOADED}", shorten(&own.name, 40))))
}

fn timeouts(trace: &Trace) -> Vec<String> {
    let spans = trace.threads.iter().flat_map(|thread| &thread.spans);
    let ends = spans.filter(|span| span.activity == Activity::TimedOut).map(|span| span.end);
    let first = ends.clone().min();
    Vec::from_iter(
        first.map(|first| format!("{} timed out, first at {first}", count(ends.count(), "wait"))),
    )
}

/// Where a real driver, which has only the two readings, would get a duration wrong.
fn counter(trace: &Trace) -> Vec<String> {
    let counter = trace.spec().counter;
    if !counter.wraps_between(Default::default(), trace.end) {
        return Vec::new();
    }
    let bits = counter.bits;
    let runs = || {
        trace
            .commands()
            .filter_map(|command| Some((command, command.started()?, command.finished()?)))
    };
    let long: Vec<_> =
        runs().filter(|&(_, start, end)| counter.overflows_between(start, end)).collect();
    let wrapped = runs().filter(|&(_, start, end)| {
        counter.wraps_between(start, end) && !counter.overflows_between(start, end)
    });
    let some = |commands: &[(Command<'_>, _, _)]| match commands {
        [] => None,
        [only] => Some(name(only.0)),
        [first, rest @ ..] => Some(format!("{} and {}", name(first.0), count(rest.len(), "other"))),
    };
    let period = counter.period().unwrap_or_default();
    let wraps = some(&wrapped.collect::<Vec<_>>()).map(|who| {
        format!("the {bits}-bit counter wraps during {who}: a driver that subtracts the two readings gets a wrong duration")
    });
    let outlasts = some(&long).map(|who| {
        format!("{who} ran longer than the {bits}-bit counter's period of {period}: it wraps, and no driver can recover the duration")
    });
    wraps.into_iter().chain(outlasts).collect()
}

fn unused_faults(trace: &Trace) -> Vec<String> {
    let mut unused = trace.program.injected.clone();
    if unused.is_empty() || matches!(trace.outcome, Outcome::Deadlock | Outcome::Stopped) {
        return Vec::new();
    }
    for command in trace.commands() {
        unused.remove(&trace.instance(command.event()));
    }
    let name =
        |Instance { step, ordinal }| Some(format!("{}#{ordinal}", trace.program.name_of(step)?));
    let first = unused.into_keys().filter_map(name).min();
    Vec::from_iter(first.map(|name| {
        format!("the fault on {} had no effect: that pass never ran", shorten(&name, 40))
    }))
}
