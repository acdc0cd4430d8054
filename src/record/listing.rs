//! Writes the recorded steps as a scenario, a step to a line.

use std::fmt::{Result, Write};

use cmdsim_layer::log::QueueFacts;
use cmdsim_models::QueueId;
use foldhash::HashMap;

use super::calls::{CallId, CallLog, CallerId};
use super::loops::{self, FoldedLoop};
use super::steps::{RecordedEvent, RecordedStep, RecordedSteps, queue_name};
use super::timing::{RunTimes, StepTiming};
use crate::input::printable;
use crate::program::command::Injected;
use crate::scenario::syntax::Kind;

/// What a scenario says before its steps.
pub(super) struct ScenarioHead<'a> {
    pub name: &'a str,
    pub caveats: &'a [String],
    pub unchecked: &'a [String],
}

pub(super) struct StepListing<'a> {
    log: &'a CallLog,
    steps: &'a RecordedSteps,
    /// For each caller.
    loops: Vec<Vec<FoldedLoop>>,
    /// For an event that is made in a loop: that of the first pass, and its own pass.
    passes: HashMap<RecordedEvent, (RecordedEvent, usize)>,
}

impl<'a> StepListing<'a> {
    pub fn new(log: &'a CallLog, steps: &'a RecordedSteps, with_loops: bool) -> Self {
        let find = |(caller, own): (usize, &Vec<_>)| match with_loops
            && log.registration(CallerId(caller)).is_none()
        {
            true => loops::find(own),
            false => Vec::new(),
        };
        let (loops, mut passes) =
            (Vec::from_iter(steps.of.iter().enumerate().map(find)), HashMap::default());
        for (steps, own) in steps
            .of
            .iter()
            .zip(&loops)
            .flat_map(|(steps, all)| all.iter().map(move |own| (steps, own)))
        {
            for (position, first) in
                own.first_pass.clone().filter_map(|own| Some((own, steps[own].makes?)))
            {
                let twins = own.twins(position).filter_map(|twin| steps[twin].makes);
                passes.extend(twins.zip(0..).map(|(event, pass)| (event, (first, pass))));
            }
        }
        Self { log, steps, loops, passes }
    }

    pub fn loops(&self) -> usize {
        self.loops.iter().map(Vec::len).sum()
    }

    /// The name without a pass number, as the step declares it.
    fn bare_name(&self, event: RecordedEvent) -> String {
        match event {
            RecordedEvent::After(CallId(call)) => format!("hand-over.{call}"),
            RecordedEvent::MadeBy(call) => {
                self.log.command(call).map_or_else(|| format!("user.{}", call.0), |own| own.name())
            }
        }
    }

    /// The name in a trace, with `#pass` inside a loop.
    pub fn name(&self, event: RecordedEvent) -> String {
        match self.passes.get(&event) {
            Some(&(first, pass)) => format!("{}#{pass}", self.bare_name(first)),
            None => self.bare_name(event),
        }
    }

    /// Rust's escapes are RON's.
    pub fn write(&self, out: &mut String, head: &ScenarioHead<'_>, times: &RunTimes<'_>) -> Result {
        writeln!(out, "Scenario(\n    version: 1,\n    name: {:?},", head.name)?;
        if let Some((.., first)) = self.log.commands().next() {
            write_device(out, &self.log.queues[first.queue.index()])?;
        }
        if times.flushes_on_demand {
            out.push_str("    flush: OnDemand,\n");
        }
        let faults = self.log.commands().filter_map(|(id, ..)| {
            let what = match times.of(id).fault? {
                Injected::Hang => "hang: true".to_owned(),
                Injected::Error(code) => format!("error: {code}"),
            };
            Some(format!("(command: {:?}, {what}),", self.name(RecordedEvent::MadeBy(id))))
        });
        let quoted =
            |sentences: &[String]| Vec::from_iter(sentences.iter().map(|own| format!("{own:?},")));
        write_list(out, "caveats", &quoted(head.caveats))?;
        write_list(out, "unchecked", &quoted(head.unchecked))?;
        write_list(out, "faults", &Vec::from_iter(faults))?;
        let queues = (0..).map(QueueId).zip(&self.log.queues).map(|(id, own)| self.queue(id, own));
        write_list(out, "queues", &Vec::from_iter(queues))?;

        out.push_str("    host: [\n");
        self.write_thread(out, CallerId(0), 8)?;
        let others = (1..self.steps.of.len())
            .map(CallerId)
            .filter(|&own| self.log.registration(own).is_none());
        if others.clone().next().is_some() || !self.steps.chained.is_empty() {
            out.push_str("    ],\n    threads: [\n");
        }
        for (number, caller) in (1..).zip(others) {
            writeln!(out, "        (name: \"thread {number}\", steps: [")?;
            self.write_thread(out, caller, 12)?;
            out.push_str("        ]),\n");
        }
        if !self.steps.chained.is_empty() {
            out.push_str("        (name: \"driver\", steps: [\n");
            self.steps.chained.iter().try_for_each(|own| self.write_step(out, own, None, 12))?;
            out.push_str("        ]),\n");
        }
        out.write_str("    ],\n)\n")
    }

    fn queue(&self, id: QueueId, own: &QueueFacts) -> String {
        let mut line = format!("(name: {:?}", queue_name(id));
        line += if own.out_of_order { ", order: OutOfOrder" } else { "" };
        line += if own.profiling { "" } else { ", profiling: false" };
        if own.priority != 0 {
            line += &format!(", priority: {}", own.priority);
        }
        match self.log.queues.iter().all(|other| other.device == own.device) {
            true => line + "),",
            false => format!("{line}),  // on {}", comment(&own.device_name)),
        }
    }

    fn write_thread(&self, out: &mut String, CallerId(caller): CallerId, indent: usize) -> Result {
        let (steps, mut position) = (&self.steps.of[caller], 0);
        for own in &self.loops[caller] {
            steps[position..own.first_pass.start]
                .iter()
                .try_for_each(|step| self.write_step(out, step, None, indent))?;
            writeln!(out, "{:indent$}Repeat(times: {}, steps: [", "", own.passes)?;
            for first in own.first_pass.clone() {
                self.write_step(
                    out,
                    &steps[first],
                    Some(own.mean_timing(steps, first)),
                    indent + 4,
                )?;
            }
            writeln!(out, "{:indent$}]),", "")?;
            position = own.end();
        }
        steps[position..].iter().try_for_each(|step| self.write_step(out, step, None, indent))
    }

    /// A step in a loop has its `mean` timing.
    fn write_step(
        &self,
        out: &mut String,
        step: &RecordedStep,
        mean: Option<StepTiming>,
        indent: usize,
    ) -> Result {
        let (form, timing) = (&self.steps.forms[step.form], mean.unwrap_or(step.timing));
        if form.kind == Kind::Work && timing.time.is_some_and(|time| time.is_zero()) {
            return Ok(());
        }
        let mut fields = String::new();
        step.makes
            .into_iter()
            .try_for_each(|own| write!(fields, ", name: {:?}", self.bare_name(own)))?;
        let key = match form.kind {
            Kind::Wait => "events",
            Kind::Signal | Kind::Poll | Kind::Callback => "event",
            _ => "after",
        };
        let name = |&own: &RecordedEvent| {
            if mean.is_some() { self.bare_name(own) } else { self.name(own) }
        };
        match &Vec::from_iter(step.names.iter().map(name))[..] {
            [] => {}
            [only] => write!(fields, ", {key}: {only:?}")?,
            several => write!(fields, ", {key}: {several:?}")?,
        }
        let key = if form.kind == Kind::Poll { "every" } else { "time" };
        timing.time.into_iter().try_for_each(|own| write!(fields, ", {key}: {:?}", own.exact()))?;
        fields += &form.fields;
        for (key, time) in
            [("call_time", timing.call_time), ("latency", timing.latency), ("gap", timing.gap)]
        {
            time.into_iter().try_for_each(|own| write!(fields, ", {key}: {:?}", own.exact()))?;
        }
        write!(out, "{:indent$}{}({}", "", form.kind, fields.trim_start_matches(", "))?;
        if form.kind == Kind::Callback {
            out.push_str(", steps: [\n");
            step.body.into_iter().try_for_each(|body| self.write_thread(out, body, indent + 4))?;
            write!(out, "{:indent$}]", "")?;
        }
        match form.comment.is_empty() {
            true => writeln!(out, "),"),
            false => writeln!(out, "),  // {}", form.comment),
        }
    }
}

fn comment(text: &str) -> String {
    printable(text).replace('\n', " ")
}

fn write_list(out: &mut String, key: &str, lines: &[String]) -> Result {
    if lines.is_empty() {
        return Ok(());
    }
    writeln!(out, "    {key}: [\n        {}\n    ],", lines.join("\n        "))
}

/// The units on which kernels meet after a what-if. A CPU's each run one group at a time.
fn write_device(out: &mut String, device: &QueueFacts) -> Result {
    let (units, threads) =
        (device.units.clamp(1, 1_024), device.largest_group.clamp(2_048, 65_536));
    writeln!(out, "    recorded_on: {:?},", device.device_name)?;
    write!(
        out,
        "    recorded_device: {{\"units.count\": {units}, \"units.threads\": {}",
        threads.next_power_of_two()
    )?;
    writeln!(out, "{}}},", if device.is_cpu { ", \"units.groups\": 1" } else { "" })
}
