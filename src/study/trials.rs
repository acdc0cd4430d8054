//! The changes worth simulating for a run, going by what is on its critical path.

use std::cmp::Reverse;

use cmdsim_models::spec::{Flush, Latency};
use cmdsim_models::{Amount, Direction};
use cmdsim_sim::Duration;
use foldhash::HashSet;

use crate::analysis::breakdown::Breakdown;
use crate::analysis::path::{Part, Segment};
use crate::input::{Error, shorten};
use crate::program::{Program, StepId};
use crate::scenario::Scenario;
use crate::trace::Trace;
use crate::whatif::WhatIf;

pub(super) struct Trial<'a> {
    pub change: String,
    pub flags: Option<String>,
    pub loosens_order: bool,
    pub make: Box<dyn FnOnce() -> Result<Scenario, Error> + Send + 'a>,
}

struct Trials<'a> {
    scenario: &'a Scenario,
    all: Vec<Trial<'a>>,
}

pub(super) fn trials<'a>(
    scenario: &'a Scenario,
    trace: &Trace,
    path: &[Segment<'_>],
) -> Vec<Trial<'a>> {
    let on_path = path.iter().map(|segment| (segment.activity, segment.label, segment.duration()));
    // Under timed loops the path crosses only the last pass, so every command is a candidate.
    let all = trace.commands().filter(|_| !trace.passes.is_empty()).filter_map(|command| {
        let activity =
            if command.kind().direction().is_some() { Part::Transfers } else { Part::Kernels };
        command.busy().map(|(start, end)| (activity, command.group(), end.since(start)))
    });
    let activities = Breakdown::new(on_path.chain(all));
    let mut trials = Trials { scenario, all: Vec::new() };
    trials.faster_commands(trace, &activities);
    trials.faster_host(activities.of(Part::HostWork).is_some());
    trials.fewer_syncs(path);
    trials.other_drivers(trace);
    trials.all
}

impl<'a> Trials<'a> {
    fn add(
        &mut self,
        change: impl Into<String>,
        make: impl FnOnce() -> Result<Scenario, Error> + Send + 'a,
    ) -> &mut Trial<'a> {
        let position = self.all.len();
        self.all.push(Trial {
            change: change.into(),
            flags: None,
            loosens_order: false,
            make: Box::new(make),
        });
        &mut self.all[position]
    }

    fn edit(
        &mut self,
        change: impl Into<String>,
        edit: impl Fn(&mut Program) + Send + Sync + 'static,
    ) -> &mut Trial<'a> {
        let scenario = self.scenario;
        self.add(change, move || Ok(scenario.edited(edit)))
    }

    fn what_if(&mut self, change: impl Into<String>, what_if: WhatIf) {
        let (scenario, flags, loosens_order) =
            (self.scenario, what_if.to_string(), what_if.loosens_order());
        let trial = self.add(change, move || scenario.with_what_if(&what_if));
        (trial.flags, trial.loosens_order) = (Some(flags), loosens_order);
    }

    fn set(&mut self, change: &str, key: &'static str, value: String) {
        let (scenario, flags) = (self.scenario, format!("--set {key}={value}"));
        self.add(change, move || scenario.with_device_field(key, &value)).flags = Some(flags);
    }

    fn faster_commands(&mut self, trace: &Trace, activities: &Breakdown) {
        let kernels = activities.of(Part::Kernels).map_or(&[][..], |total| &total.labels);
        for group in kernels.iter().take(2).map(|total| &total.label) {
            let members = trace.commands().filter(|command| command.group() == group);
            let steps: HashSet<StepId> = members.map(|command| command.record().step).collect();
            let is_exact = |what_if: &WhatIf| {
                let matches = what_if.matches(&trace.program).unwrap_or_default();
                (0..)
                    .map(StepId)
                    .zip(matches)
                    .all(|(step, matches)| matches == steps.contains(&step))
            };
            let what_if =
                WhatIf::scale(&format!("^{}$", regex::escape(group)), 0.5).ok().filter(is_exact);
            let change = format!("{} twice as fast", shorten(group, 56));
            self.edit(change, move |p| p.scale(0.5, |c| steps.contains(&c.step))).flags =
                what_if.as_ref().map(WhatIf::to_string);
        }
        if kernels.len() > 1 {
            self.edit("every kernel twice as fast", |p| {
                p.scale(0.5, |c| c.kind.direction().is_none())
            });
        }
        if activities.of(Part::Transfers).is_some() {
            let scenario = self.scenario;
            // Each transfer's setup stays, so that many small copies are not blamed on the bandwidth.
            self.add("a link twice as fast", move || {
                let mut faster = scenario.edited(|program| {
                    program.scale(0.5, |c| {
                        c.kind.crosses_link() && matches!(c.amount(), Amount::Time(_))
                    })
                });
                let link = &mut faster.settings.device.spec.link;
                (link.write, link.read) =
                    (link.write.saturating_mul(2), link.read.saturating_mul(2));
                Ok(faster)
            });
        }
        if activities.of(Part::Transfers).is_some() && !kernels.is_empty() {
            let uploads =
                |p: &mut Program| p.move_aside(|c| c.kind.direction() == Some(Direction::Write));
            self.edit(
                "uploads on a stream of their own, with buffers enough, as by --overlap",
                uploads,
            )
            .loosens_order = true;
        }
    }

    fn faster_host(&mut self, has_work: bool) {
        let scenario = self.scenario;
        // In a recording, the host's work is the framework's way to each launch, which a graph replaces too.
        if scenario.program.is_replay() {
            let free = WhatIf::scale_host(0.0).expect("0 is a factor");
            self.what_if("a free host, as with a CUDA graph", free);
        } else {
            self.add("launches free, as with a CUDA graph", move || {
                let mut free = scenario.edited(|program| program.scale_host(1.0, 0.0));
                let (latency, none) = (&mut free.settings.device.spec.latency, Duration::ZERO);
                *latency = Latency { kernel: none, transfer: none, marker: none, ..*latency };
                Ok(free)
            });
        }
        if has_work {
            self.edit("host work twice as fast", |p| p.scale_host(0.5, 1.0));
        }
    }

    fn fewer_syncs(&mut self, path: &[Segment<'_>]) {
        let program = &self.scenario.program;
        let mut syncs: Vec<StepId> = path
            .iter()
            .filter_map(|segment| segment.sync)
            .filter(|&step| program.is_sync(step))
            .collect();
        syncs.sort_unstable();
        let mut syncs: Vec<_> =
            syncs.chunk_by(PartialEq::eq).map(|same| (Reverse(same.len()), same[0])).collect();
        syncs.sort_unstable();
        for &(_, step) in syncs.iter().take(2) {
            self.edit(format!("no sync {}", whereabouts(program, step)), move |p| {
                p.drop_sync(step)
            })
            .loosens_order = true;
        }
        if syncs.len() > 2 {
            self.what_if("no sync but the last", WhatIf::drop_syncs());
        }
    }

    fn other_drivers(&mut self, trace: &Trace) {
        let queues = trace.program.queues.len();
        if !trace.stalls.is_empty()
            && trace.spec().channels.is_some_and(|channels| (channels as usize) < queues)
        {
            self.set("a channel for each queue", "channels", queues.min(4096).to_string());
        }
        if trace.flush_policy() != Flush::Eager {
            self.set("flush at every enqueue", "flush", "Eager".to_owned());
        }
    }
}

/// `at line 12`, or for an imported call `in cudaStreamSynchronize (line 12 of the import)`.
fn whereabouts(program: &Program, step: StepId) -> String {
    let diagnostic = program.locate(program[step].place.fault(""));
    let (line, of) = (
        diagnostic.location().map_or(0, |at| at.line),
        if program.is_replay() { " of the import" } else { "" },
    );
    program.label_of(step).map_or(format!("at line {line}"), |label| {
        format!("in {} (line {line}{of})", shorten(label, 32))
    })
}
