//! Running a list several times, and keeping the median run.

use std::fmt;
use std::io::{self, Write};

use cmdsim_models::QueueId;
use cmdsim_sim::{Duration, Time};

use super::Gpu;
use super::calls::{CallList, DriverCall, Payload, StepIndex};
use super::session::Session;
use crate::analysis::timeline::{Item, Timeline};
use crate::input::{Error, ErrorKind, count, escape_formula, printable};
use crate::program::command::CommandKind;
use crate::report::Ns;
use crate::scenario::Scenario;
use crate::statistics::percentile;

const WARM_UPS: usize = 3;

/// What a scenario took on real hardware. `Display` gives the median and the spread.
#[derive(Clone, Debug)]
pub struct Measurement {
    timeline: Timeline,
    /// For each row, the step's kind and its own name.
    steps: Vec<(&'static str, String)>,
    makespans: Vec<Duration>,
    warnings: Vec<String>,
}

pub(crate) fn measure(
    gpu: &dyn Gpu,
    scenario: &Scenario,
    runs: usize,
) -> Result<Measurement, Error> {
    let list = CallList::new(scenario)?;
    let mut session = gpu.open(&list)?;
    let mut timelines = (0..WARM_UPS + runs.max(1))
        .map(|_| execute(&list, &mut *session))
        .collect::<Result<Vec<_>, _>>()?
        .split_off(WARM_UPS);
    timelines.sort_by_key(|timeline| timeline.makespan);
    let makespans = timelines.iter().map(|timeline| timeline.makespan).collect();
    let timeline = timelines.swap_remove(timelines.len() / 2);
    let mut steps: Vec<_> =
        list.steps.iter().map(|step| (step.call.kind(), step.name.clone())).collect();
    steps.resize(timeline.items.len(), ("Finish", String::new()));
    Ok(Measurement { timeline, steps, makespans, warnings: session.warnings() })
}

fn execute(list: &CallList<'_>, session: &mut dyn Session) -> Result<Timeline, Error> {
    let own_queues = list.scenario.program.queues.iter().filter(|queue| !queue.is_branch);
    let all = 0..own_queues.count() as u32;
    let queues = |queue: Option<QueueId>| {
        queue.map_or(all.clone(), |queue| queue.0..queue.0 + 1).map(QueueId)
    };
    let mut calls: Vec<Option<(Time, Time)>> = Vec::with_capacity(list.steps.len() + 1);
    session.begin()?;
    for (index, step) in (0..).map(StepIndex).zip(&list.steps) {
        let called = session.now();
        match step.call {
            DriverCall::Node(_) => {
                calls.push(None);
                continue;
            }
            DriverCall::Enqueue(ref command) => session.enqueue(index, command),
            DriverCall::Work(time) => session.pause_until(called + time),
            DriverCall::Release(first, offset) => session.pause_until(
                calls.get(first.0).copied().flatten().map_or(called, |call| call.0) + offset,
            ),
            DriverCall::UserEvent => session.create_user_event(index),
            DriverCall::Signal(event) => session.signal(event),
            DriverCall::Flush(queue) => queues(queue).try_for_each(|queue| session.flush(queue)),
            DriverCall::Finish(queue) => {
                queues(queue)
                    .filter(|_| queue.is_none())
                    .try_for_each(|queue| session.flush(queue))?;
                queues(queue).try_for_each(|queue| session.finish(queue))
            }
            DriverCall::Wait(ref events) => {
                events.iter().try_for_each(|&event| session.wait(event))
            }
            DriverCall::Poll(event, every) => poll(session, event, called, every),
            DriverCall::Callback(event, stage) => session.add_callback(event, stage),
        }?;
        calls.push(Some((called, session.now())));
    }
    let drain = session.now();
    queues(None).try_for_each(|queue| session.flush(queue))?;
    queues(None).try_for_each(|queue| session.finish(queue))?;
    // Where no call waited for the last commands, which may have no stamps, the drain is a row too.
    calls.extend((!is_drained(list)).then(|| Some((drain, session.now()))));

    let (drained, runs) = (session.now(), session.end()?);
    check_stamps(list, &runs, drained)?;
    let runs = runs.into_iter().chain([None]);
    let mut commands = 0..;
    let items = calls.into_iter().zip(runs).enumerate().map(|(index, (call, run))| {
        let mut item = Item { call, run, ..Item::default() };
        if let Some((name, Some(command))) =
            list.steps.get(index).map(|step| (&step.name, step.call.command()))
            && !(name.is_empty() && command.kind == CommandKind::GraphLaunch)
        {
            let position = commands.next().unwrap_or(0u32);
            item.name =
                if name.is_empty() { format!("{}@{position}", command.kind) } else { name.clone() };
            item.kind = Some(command.kind);
        }
        item
    });
    let items: Vec<_> = items.collect();
    let end = items
        .iter()
        .flat_map(|item| [item.call, item.run])
        .flatten()
        .map(|(_, end)| end)
        .max()
        .unwrap_or_default();
    Ok(Timeline::measured(list.scenario.name().to_owned(), end.elapsed(), items))
}

/// Every kernel must have run forwards, and by the time that the host had seen it end.
fn check_stamps(
    list: &CallList<'_>,
    runs: &[Option<(Time, Time)>],
    now: Time,
) -> Result<(), Error> {
    // The two clocks are aligned only roughly, and drift.
    let latest = now + now.elapsed().scaled(0.1) + Duration::from_ms(1);
    for (step, run) in list.steps.iter().zip(runs) {
        let is_kernel = step.call.command().is_some_and(|command| command.kind.is_kernel());
        let cause = match *run {
            None if is_kernel => "no times",
            Some((start, end)) if end < start => "an end before its start, as when a counter wraps",
            Some((_, end)) if end > latest => "an end after that of the whole run",
            _ => continue,
        };
        let fault = step.place.fault(format!("the driver gave this {} {cause}", step.call.kind()));
        return Err(list
            .refuse(fault.help("measure again, or use another back end"))
            .with_kind(ErrorKind::Hardware));
    }
    Ok(())
}

fn poll(
    session: &mut dyn Session,
    event: StepIndex,
    mut look: Time,
    every: Duration,
) -> Result<(), Error> {
    while !session.is_done(event)? {
        look = look + every;
        session.pause_until(look)?;
    }
    Ok(())
}

/// Whether every queue's last command is a kernel, which stamps its end, or has been waited for.
fn is_drained(list: &CallList<'_>) -> bool {
    let mut open = foldhash::HashMap::default();
    for (index, step) in (0..).map(StepIndex).zip(&list.steps) {
        match &step.call {
            DriverCall::Enqueue(command)
                if command.blocking
                    || matches!(command.kind, CommandKind::Kernel | CommandKind::HostFunction) =>
            {
                _ = open.remove(&command.queue)
            }
            DriverCall::Enqueue(command) if !matches!(command.work, Payload::Nothing) => {
                _ = open.insert(command.queue, index)
            }
            DriverCall::Finish(queue) => {
                open.retain(|other, _| queue.is_some_and(|queue| queue != *other))
            }
            DriverCall::Wait(events) => open.retain(|_, last| !events.contains(last)),
            _ => {}
        }
    }
    open.is_empty()
}

impl Measurement {
    /// The run with the median makespan.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Writes that run with a row for each step, as [`Timeline::load`] reads it.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(["name", "kind", "call_ns", "return_ns", "started_ns", "finished_ns"])?;
        let halves = |span: Option<(Time, Time)>| {
            [span.map(|span| Ns::from(span.0)), span.map(|span| Ns::from(span.1))]
        };
        for ((kind, name), item) in self.steps.iter().zip(&self.timeline.items) {
            csv.serialize((escape_formula(name), kind, halves(item.call), halves(item.run)))?;
        }
        csv.flush()
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([low, high], median) =
            ([0.25, 0.75].map(|p| percentile(&self.makespans, p)), self.timeline.makespan);
        let (name, runs, spread) = (
            printable(&self.timeline.name),
            count(self.makespans.len(), "run"),
            100.0 * (high - low).fraction_of(median),
        );
        write!(
            f,
            "{name}: median makespan {median} of {runs}; quartiles {low} to {high}, a spread of {spread:.2}%"
        )?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {}", printable(warning)))
    }
}
