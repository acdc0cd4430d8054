//! What-ifs: edits to a program that stand for a change to the real one.

use std::fmt;

use cmdsim_models::QueueId;
use cmdsim_sim::Duration;
use regex::Regex;

use crate::input::{Error, shorten};
use crate::program::command::{Body, CommandStep, Detail, ReplayPlan};
use crate::program::value::Span;
use crate::program::{Program, Queue, Reference, Step, StepId, SyncCall, SyncStep, ThreadId};
use crate::scenario::Scenario;

/// A change whose effect is to be predicted. A pattern is a regular expression, found anywhere in a
/// command's name, its label, or an operator around it.
///
/// ```
/// use cmdsim::{Scenario, WhatIf};
///
/// let before: Scenario = r#"Scenario(host: [Kernel(label: "sgemm", time: "4ms")])"#.parse()?;
/// let after = before.with_what_if(&WhatIf::scale("gemm", 0.25)?)?;
/// assert_eq!(after.run()?.makespan().to_string(), "1 ms");
/// # Ok::<(), cmdsim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct WhatIf(pub(crate) Change);

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Scale(Regex, f64),
    ScaleHost(f64),
    DropSyncs,
    Overlap(Regex),
}

fn pattern(text: &str) -> Result<Regex, Error> {
    Regex::new(text).map_err(|error| {
        let report = error.to_string();
        let cause = report.rsplit("error: ").next().unwrap_or_default();
        Error::input(format!(
            "{text:?} is not a regular expression ({cause}); put \\ before a literal ( [ + or *"
        ))
    })
}

fn checked(factor: f64) -> Result<f64, Error> {
    let error = || {
        Error::input(format!(
            "a factor is a number from 0 to 1e9, such as 0.5 for twice as fast, not {factor}"
        ))
    };
    (0.0..=1e9).contains(&factor).then_some(factor).ok_or_else(error)
}

impl WhatIf {
    /// Matching commands take `factor` times as long.
    pub fn scale(regex: &str, factor: f64) -> Result<Self, Error> {
        Ok(Self(Change::Scale(pattern(regex)?, checked(factor)?)))
    }

    /// The host's work and calls take `factor` times as long.
    pub fn scale_host(factor: f64) -> Result<Self, Error> {
        Ok(Self(Change::ScaleHost(checked(factor)?)))
    }

    /// The host waits for the device only the last time.
    pub fn drop_syncs() -> Self {
        Self(Change::DropSyncs)
    }

    /// Matching commands move to a queue of their own. What followed them still waits for them.
    pub fn overlap(regex: &str) -> Result<Self, Error> {
        Ok(Self(Change::Overlap(pattern(regex)?)))
    }

    /// What must be true for the prediction to hold.
    pub fn assumption(&self) -> &'static str {
        match self.0 {
            Change::Scale(..) => {
                "only the matching commands change, and their launches cost the same"
            }
            Change::ScaleHost(_) => {
                "all host work and calls change alike, and the device's times stay"
            }
            Change::DropSyncs => {
                "the host needs no result until the end, and no sync is what orders two queues"
            }
            Change::Overlap(_) => {
                "the matching commands need nothing from their old queue, have buffers enough, and are not slowed by running beside it"
            }
        }
    }

    /// The commands that it touches, if it has a pattern.
    pub(crate) fn matches(&self, program: &Program) -> Option<Vec<bool>> {
        let (Change::Scale(regex, _) | Change::Overlap(regex)) = &self.0 else { return None };
        Some(
            program
                .commands()
                .map(|(id, command)| {
                    command.is_some_and(|c| program.titles(id, c).any(|t| regex.is_match(t)))
                })
                .collect(),
        )
    }
}

/// As on the command line.
impl fmt::Display for WhatIf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Change::Scale(regex, factor) => write!(f, "--scale '{regex}={factor}'"),
            Change::ScaleHost(factor) => write!(f, "--scale-host {factor}"),
            Change::DropSyncs => f.write_str("--drop-syncs"),
            Change::Overlap(regex) => write!(f, "--overlap '{regex}'"),
        }
    }
}

impl Scenario {
    /// The same after a change. A pattern that matches nothing is an error.
    pub fn with_what_if(&self, what_if: &WhatIf) -> Result<Self, Error> {
        if what_if.matches(&self.program).is_some_and(|matches| !matches.contains(&true)) {
            return Err(Error::input(format!(
                "{what_if} matches no command; {}",
                self.program.commonest_names()
            )));
        }
        let what_if = what_if.clone();
        Ok(self.edited(move |program| {
            let matches = what_if.matches(program).unwrap_or_default();
            program.what_ifs.push(what_if.to_string());
            match what_if.0 {
                Change::Scale(_, factor) => program.scale(factor, |step, _| matches[step.index()]),
                Change::ScaleHost(factor) => program.scale_host(factor, factor),
                Change::DropSyncs => program.drop_syncs(),
                Change::Overlap(_) => program.move_aside(|step, _| matches[step.index()]),
            }
        }))
    }

    pub(crate) fn with_what_ifs(&self, what_ifs: &[WhatIf]) -> Result<Self, Error> {
        what_ifs.iter().try_fold(self.clone(), |scenario, what_if| scenario.with_what_if(what_if))
    }
}

impl Program {
    fn commands(&self) -> impl Iterator<Item = (StepId, Option<&CommandStep>)> {
        (0..).map(StepId).zip(&self.steps).map(|(id, step)| {
            (id, if let Step::Command(command) = step { Some(command) } else { None })
        })
    }

    fn titles<'a>(&'a self, id: StepId, command: &'a CommandStep) -> impl Iterator<Item = &'a str> {
        let kernels = if let Body::Task(_, names) = &self.details[command.detail].body {
            &names[..]
        } else {
            &[]
        };
        let others = command.extras.iter().flat_map(|extras| &extras.operators).chain(kernels);
        self.label_of(id).into_iter().chain(self.name_of(id)).chain(others.map(String::as_str))
    }

    fn commonest_names(&self) -> String {
        const LISTED: usize = 12;
        let mut uses = foldhash::HashMap::<String, usize>::default();
        for (id, command) in self.commands().filter_map(|(id, command)| Some((id, command?))) {
            let innermost = command
                .extras
                .as_ref()
                .and_then(|extras| extras.operators.last())
                .map(String::as_str);
            for title in self.titles(id, command).take(1).chain(innermost) {
                *uses.entry(shorten(title, 40)).or_default() += 1;
            }
        }
        let mut names: Vec<_> =
            uses.into_iter().map(|(name, uses)| (std::cmp::Reverse(uses), name)).collect();
        names.sort_unstable();
        match names
            .iter()
            .take(LISTED)
            .map(|(uses, name)| format!("{name} ({})", uses.0))
            .collect::<Vec<_>>()
        {
            listed if listed.is_empty() => "give the commands a `name` or a `label`".to_owned(),
            listed => format!(
                "a pattern matches a step in all its passes, and the most common names are {}",
                listed.join(", ")
            ),
        }
    }

    pub fn scale(&mut self, factor: f64, is_match: impl Fn(StepId, &CommandStep) -> bool) {
        for (id, step) in (0..).map(StepId).zip(&mut self.steps) {
            if let Step::Command(command) = step
                && is_match(id, command)
            {
                *command.extras.get_or_insert_default().scale.get_or_insert(1.0) *= factor;
            }
        }
    }

    pub fn scale_host(&mut self, work: f64, calls: f64) {
        *self.work_scale.get_or_insert(1.0) *= work;
        *self.call_scale.get_or_insert(1.0) *= calls;
    }

    /// Whether a step holds the host until the device has done something.
    pub fn is_sync(&self, id: StepId) -> bool {
        let is_command = |reference: &Reference| {
            reference.step().is_none_or(|step| matches!(self.steps[step.index()], Step::Command(_)))
        };
        match self.steps.get(id.index()) {
            Some(Step::Sync(sync)) => {
                matches!(sync.call, SyncCall::Finish)
                    || self.references(&sync.events).iter().any(is_command)
            }
            Some(Step::Command(command)) => {
                let varying = command.extras.as_ref().and_then(|extras| extras.detail.as_ref());
                varying.map_or(self.details[command.detail].blocking, |plan| plan.blocking)
            }
            _ => false,
        }
    }

    fn drop_syncs(&mut self) {
        let syncs: Vec<_> =
            self.commands().map(|(id, _)| id).filter(|&id| self.is_sync(id)).collect();
        let last = syncs.iter().copied().max_by_key(|&id| (self[id].thread == ThreadId::MAIN, id));
        for id in syncs {
            match &mut self.steps[id.index()] {
                Step::Sync(sync) if Some(id) == last => sync.only_in_last_pass = true,
                _ if Some(id) == last && !self.sites[id.index()].looped => {}
                _ => self.drop_sync(id),
            }
        }
    }

    pub fn drop_sync(&mut self, id: StepId) {
        match &mut self.steps[id.index()] {
            // The flush that the wait implied stays, or the change would add deadlocks of its own.
            Step::Sync(sync) => {
                let replay = ReplayPlan {
                    call_time: Some(Span::Fixed(Duration::ZERO)),
                    ..ReplayPlan::default()
                };
                **sync = SyncStep {
                    call: SyncCall::Flush,
                    queue: None,
                    events: 0..0,
                    replay,
                    only_in_last_pass: false,
                };
            }
            Step::Command(command) => {
                match command.extras.as_mut().and_then(|extras| extras.detail.as_mut()) {
                    Some(plan) => plan.blocking = false,
                    None => {
                        command.detail = self.details.intern(Detail {
                            blocking: false,
                            ..self.details[command.detail].clone()
                        })
                    }
                }
            }
            _ => {}
        }
    }

    pub fn move_aside(&mut self, is_match: impl Fn(StepId, &CommandStep) -> bool) {
        let mut queues = std::collections::BTreeSet::new();
        for (id, step) in (0..).map(StepId).zip(&mut self.steps) {
            if let Step::Command(command) = step
                && is_match(id, command)
            {
                command.extras.get_or_insert_default().aside = true;
                self.sites[id.index()].indexed = true;
                match command.queue {
                    crate::program::value::Value::Constant(queue) => _ = queues.insert(queue),
                    _ => queues.extend((0..self.queues.len() as u32).map(QueueId)),
                }
            }
        }
        for queue in queues {
            if self[queue].side.is_none() {
                let side = Queue {
                    priority: self[queue].priority,
                    non_blocking: true,
                    ..Queue::named(format!("{} (aside)", self[queue].name))
                };
                self.queues[queue.index()].side = Some(self.add_queue(side));
            }
        }
    }
}
