//! What-ifs: rewrites of a program that stand for a change to the real one.

use std::fmt;

use regex::Regex;

use crate::input::{Error, shorten};
use crate::program::command::Body;
use crate::program::step::CommandStep;
use crate::program::{Program, StepId};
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
pub struct WhatIf(Change);

#[derive(Clone, Debug)]
enum Change {
    Scale(Pattern, f64),
    ScaleHost(f64),
    DropSyncs,
    Overlap(Pattern),
}

#[derive(Clone, Debug)]
struct Pattern(Regex);

impl Pattern {
    fn new(text: &str) -> Result<Self, Error> {
        Regex::new(text).map(Self).map_err(|error| {
            let report = error.to_string();
            let cause = report.rsplit("error: ").next().unwrap_or_default();
            Error::input(format!(
                "{text:?} is not a regular expression ({cause}); put \\ before a literal ( [ + or *"
            ))
        })
    }

    /// A name pasted from a report matches too, brackets and all.
    fn is_match(&self, title: &str) -> bool {
        self.0.is_match(title) || title == self.0.as_str()
    }

    /// For between single quotes in a shell.
    fn quoted(&self) -> String {
        self.0.as_str().replace('\'', r"'\''")
    }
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
    pub fn scale(pattern: &str, factor: f64) -> Result<Self, Error> {
        Ok(Self(Change::Scale(Pattern::new(pattern)?, checked(factor)?)))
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
    pub fn overlap(pattern: &str) -> Result<Self, Error> {
        Ok(Self(Change::Overlap(Pattern::new(pattern)?)))
    }

    /// What must be true for the prediction to hold.
    pub fn assumption(&self) -> &str {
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
        let (Change::Scale(pattern, _) | Change::Overlap(pattern)) = &self.0 else { return None };
        let mut matches = vec![false; program.steps.len()];
        for (id, command) in program.commands() {
            matches[id.index()] = program.titles(id, command).any(|title| pattern.is_match(title));
        }
        Some(matches)
    }

    /// What it matches but leaves as it is, and why.
    pub(crate) fn exceptions(&self, program: &Program) -> Option<String> {
        let matches = self.matches(program)?;
        let (id, command) = program.commands().find(|&(id, command)| {
            matches[id.index()]
                && match self.0 {
                    Change::Overlap(_) => !program.can_move_aside(command),
                    _ => program[command.descriptor].kind.is_marker(),
                }
        })?;
        let why = match (&self.0, program[command.descriptor].kind.is_marker()) {
            (Change::Overlap(_), true) => "a marker or barrier stays in the queue that it orders",
            (Change::Overlap(_), false) => "in an out-of-order queue commands can already overlap",
            _ => "a marker or barrier takes no time",
        };
        Some(format!(
            "it leaves {} as it is: {why}",
            shorten(program.titles(id, command).next()?, 40)
        ))
    }

    /// Whether it takes away an order between commands, on which the program may rely.
    pub(crate) fn loosens_order(&self) -> bool {
        matches!(self.0, Change::DropSyncs | Change::Overlap(_))
    }
}

/// As on the command line.
impl fmt::Display for WhatIf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Change::Scale(pattern, factor) => write!(f, "--scale '{}={factor}'", pattern.quoted()),
            Change::ScaleHost(factor) => write!(f, "--scale-host {factor}"),
            Change::DropSyncs => f.write_str("--drop-syncs"),
            Change::Overlap(pattern) => write!(f, "--overlap '{}'", pattern.quoted()),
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
                Change::Scale(_, factor) => {
                    program.scale(factor, |command| matches[command.step.index()])
                }
                Change::ScaleHost(factor) => program.scale_host(factor, factor),
                Change::DropSyncs => program.drop_syncs(),
                Change::Overlap(_) => program.move_aside(|command| matches[command.step.index()]),
            }
        }))
    }

    pub(crate) fn with_what_ifs(&self, what_ifs: &[WhatIf]) -> Result<Self, Error> {
        what_ifs.iter().try_fold(self.clone(), |scenario, what_if| scenario.with_what_if(what_if))
    }
}

impl Program {
    fn titles<'a>(&'a self, id: StepId, command: &'a CommandStep) -> impl Iterator<Item = &'a str> {
        let kernels = if let Body::Task(_, names) = &self.attributes_of(command).body {
            &names[..]
        } else {
            &[]
        };
        let others = self.operators_of(command).chain(kernels.iter().map(String::as_str));
        self.label_of(id).into_iter().chain(self.name_of(id)).chain(others)
    }

    fn commonest_names(&self) -> String {
        const LISTED: usize = 12;
        let mut uses = foldhash::HashMap::<String, usize>::default();
        for (id, command) in self.commands() {
            let innermost = self.operators_of(command).next_back();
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
}
