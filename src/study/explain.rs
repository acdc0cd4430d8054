//! Why a run took as long as it did, and which changes would help, each found by simulating it.

use std::cmp::Reverse;
use std::fmt;

use cmdsim_models::Direction;
use cmdsim_models::spec::{Flush, Latency};
use cmdsim_sim::Duration;
use rayon::prelude::*;
use serde::Serialize;

use crate::analysis::diagnosis::{Breakdown, headline, idle_causes};
use crate::analysis::path::{Part, Segment};
use crate::analysis::report::{Ns, json, paragraph, percent, table};
use crate::analysis::warnings::warnings;
use crate::input::{Error, count, shorten};
use crate::program::{Program, StepId};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::WhatIf;

const SUGGESTIONS_SHOWN: usize = 5;
/// A gain below this share of the makespan is within the model's own error.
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
    status: String,
    makespan_ns: Ns,
    headline: String,
    warnings: Vec<String>,
    parts: Breakdown,
    idle_ns: Ns,
    idle: Breakdown,
    suggestions: Vec<Suggestion>,
    #[serde(rename = "critical_path", serialize_with = "path_of")]
    trace: Trace,
}

/// A change, and what simulating it gave.
#[derive(Clone, Debug, Serialize)]
pub struct Suggestion {
    change: String,
    makespan_ns: Ns,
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
    serializer.collect_seq(trace.critical_path().iter().map(|segment| {
        serde_json::json!({
            "start_ns": Ns::from(segment.start),
            "end_ns": Ns::from(segment.end),
            "part": segment.part,
            "activity": segment.activity,
            "label": segment.label,
            "command": segment.command.map(|id| trace.at(id).name()),
        })
    }))
}

type Trial<'a> = (String, Box<dyn FnOnce() -> Result<Scenario, Error> + Send + 'a>);

impl Scenario {
    /// Runs it, and then a few changed versions of it.
    pub fn explain(&self) -> Result<Explanation, Error> {
        let trace = self.run()?;
        let path = trace.critical_path();
        let trials = if trace.reached_its_end() { self.trials(&trace, &path) } else { Vec::new() };
        let simulated = trials.into_par_iter().filter_map(|(change, make)| {
            let makespan = make()
                .and_then(|changed| changed.run())
                .ok()
                .filter(Trace::reached_its_end)?
                .makespan();
            let gain = trace.makespan() - makespan;
            (gain.fraction_of(trace.makespan()) >= LEAST_GAIN).then_some(Suggestion {
                change,
                makespan_ns: Ns(makespan),
                gain_ns: Ns(gain),
            })
        });
        let mut suggestions: Vec<_> = simulated.collect();
        suggestions.sort_by_key(|suggestion| Reverse(suggestion.gain_ns));
        suggestions.truncate(SUGGESTIONS_SHOWN);
        let idle = idle_causes(&trace);
        Ok(Explanation {
            name: trace.name().to_owned(),
            status: trace.outcome.to_string(),
            makespan_ns: Ns(trace.makespan()),
            headline: trace
                .deadlock()
                .map_or_else(|| headline(&trace, &path), |report| report.message().to_owned()),
            parts: Breakdown::new(
                path.iter().map(|segment| (segment.part, segment.label, segment.duration())),
            ),
            warnings: warnings(&trace),
            idle_ns: Ns(idle.total()),
            idle,
            suggestions,
            trace,
        })
    }

    /// The changes that bear on what is on the critical path.
    fn trials(&self, trace: &Trace, path: &[Segment<'_>]) -> Vec<Trial<'_>> {
        let mut trials: Vec<Trial<'_>> = Vec::new();
        let mut edit = |change: String, edit: Box<dyn Fn(&mut Program) + Send + Sync>| {
            trials.push((change, Box::new(move || Ok(self.edited(edit)))));
        };
        let activities = Breakdown::new(
            path.iter().map(|segment| (segment.activity, segment.label, segment.duration())),
        );
        let kernels = activities.of(Part::Kernels).map_or(&[][..], |total| &total.labels);
        for group in kernels.iter().take(2) {
            let steps: foldhash::HashSet<StepId> = trace
                .commands()
                .filter(|c| c.group() == group.label)
                .map(|c| c.record().step)
                .collect();
            edit(
                format!("{} twice as fast", shorten(&group.label, 48)),
                Box::new(move |p| p.scale(0.5, |step, _| steps.contains(&step))),
            );
        }
        if kernels.len() > 1 {
            edit(
                "every kernel twice as fast".to_owned(),
                Box::new(|p| p.scale(0.5, |_, command| command.kind.direction().is_none())),
            );
        }
        if activities.of(Part::Transfers).is_some() {
            edit(
                "a link twice as fast".to_owned(),
                Box::new(|p| p.scale(0.5, |_, command| command.kind.crosses_link())),
            );
        }
        if activities.of(Part::Transfers).is_some() && !kernels.is_empty() {
            let uploads = |program: &mut Program| {
                program.move_aside(|_, command| command.kind.direction() == Some(Direction::Write))
            };
            edit(
                "uploads on a stream of their own, with buffers enough (--overlap)".to_owned(),
                Box::new(uploads),
            );
        }
        if activities.of(Part::HostWork).is_some() {
            edit("host work twice as fast".to_owned(), Box::new(|p| p.scale_host(0.5, 1.0)));
        }
        let mut syncs: Vec<StepId> = path
            .iter()
            .filter_map(|segment| segment.sync)
            .filter(|&step| self.program.is_sync(step))
            .collect();
        syncs.sort_unstable();
        let mut syncs: Vec<_> =
            syncs.chunk_by(PartialEq::eq).map(|same| (Reverse(same.len()), same[0])).collect();
        syncs.sort_unstable();
        for &(_, step) in syncs.iter().take(2) {
            edit(
                format!("no sync {}", self.program.whereabouts(step)),
                Box::new(move |p| p.drop_sync(step)),
            );
        }
        if syncs.len() > 2 {
            trials.push((
                "no sync but the last (--drop-syncs)".to_owned(),
                Box::new(|| self.with_what_if(&WhatIf::drop_syncs())),
            ));
        }
        trials.push((
            "launches free, as with a CUDA graph".to_owned(),
            Box::new(|| {
                let mut free = self.edited(|program| program.scale_host(1.0, 0.0));
                let latency = &mut free.settings.device.spec.latency;
                *latency = Latency {
                    kernel: Duration::ZERO,
                    transfer: Duration::ZERO,
                    marker: Duration::ZERO,
                    ..*latency
                };
                Ok(free)
            }),
        ));
        let mut set = |change: String, key: &'static str, value: String| {
            trials.push((
                format!("{change} (--set {key}={value})"),
                Box::new(move || {
                    Ok(self.with_device(self.device().clone().set(key, &value)?.clone()))
                }),
            ));
        };
        let queues = trace.program.queues.len();
        if !trace.stalls.is_empty()
            && trace.spec().channels.is_some_and(|channels| (channels as usize) < queues)
        {
            set("a channel for each queue".to_owned(), "channels", queues.min(4096).to_string());
        }
        if trace.flush_policy() != Flush::Eager {
            set("flush at every enqueue".to_owned(), "flush", "Eager".to_owned());
        }
        trials
    }
}

impl Program {
    /// `at line 12`, or for an imported call `in cudaStreamSynchronize`.
    fn whereabouts(&self, step: StepId) -> String {
        let line = self
            .source
            .locate(&self[step].place.fault(""))
            .location()
            .map_or(0, |(_, line, _)| line);
        self.label_of(step).map_or(format!("at line {line}"), |label| {
            format!("in {} (line {line})", shorten(label, 32))
        })
    }
}

impl Explanation {
    /// The main cause, and what to do about it.
    pub fn headline(&self) -> &str {
        &self.headline
    }

    /// The changes that help most, best first.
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

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (makespan, idle) = (self.makespan_ns.0, self.idle_ns.0);
        let (name, device) = (shorten(&self.name, 60), shorten(self.trace.device.name(), 40));
        writeln!(
            f,
            "{name} on {device}: {} in {makespan}",
            count(self.trace.records.len(), "command")
        )?;
        paragraph(f, "", &crate::input::printable(&self.headline))?;
        self.warnings.iter().try_for_each(|warning| paragraph(f, "warning: ", warning))?;
        if !makespan.is_zero() {
            writeln!(f, "\nCritical path")?;
            self.parts.write(f, makespan)?;
        }
        if !idle.is_zero() {
            writeln!(
                f,
                "\nThe device sat idle for {idle} ({}), because of",
                percent(idle.fraction_of(makespan))
            )?;
            self.idle.write(f, makespan)?;
        }
        if !self.suggestions.is_empty() {
            writeln!(f, "\nWhat would help most, each simulated")?;
        }
        let rows = self.suggestions.iter().map(
            |Suggestion { change, makespan_ns: Ns(after), gain_ns: Ns(gain) }| {
                vec![
                    format!("-{}", percent(gain.fraction_of(makespan))),
                    format!("to {after}"),
                    change.clone(),
                ]
            },
        );
        table(f, "rll", &rows.collect::<Vec<_>>())
    }
}
