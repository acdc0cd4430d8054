//! The changes worth simulating for a run, going by what is on its critical path.

use std::cmp::Reverse;

use cmdsim_models::spec::{Flush, Latency, MOST_CHANNELS, Preemption};
use cmdsim_models::{Amount, Direction, SwitchKind};
use cmdsim_sim::Duration;
use foldhash::HashSet;
use indexmap::IndexMap;

use crate::analysis::breakdown::Breakdown;
use crate::analysis::path::{OTHER_STREAMS, Part, Segment, is_unexplained, long_work};
use crate::input::{Error, shorten};
use crate::program::command::CommandKind;
use crate::program::range::{NO_OPERATOR, UNNAMED_WORK};
use crate::program::{Program, StepId};
use crate::scenario::Scenario;
use crate::trace::{Command, Trace};
use crate::whatif::{Titles, WhatIf};

pub(super) struct CandidateChange<'a> {
    pub change: String,
    pub flags: Option<String>,
    pub loosens_order: bool,
    pub make: Box<dyn FnOnce() -> Result<Scenario, Error> + Send + 'a>,
}

struct CandidateChanges<'a> {
    scenario: &'a Scenario,
    titles: Titles<'a>,
    all: Vec<CandidateChange<'a>>,
}

pub(super) fn candidates<'a>(
    scenario: &'a Scenario,
    trace: &Trace,
    path: &[Segment<'_>],
) -> Vec<CandidateChange<'a>> {
    // A sync may stand before a wait for unrecorded work, which would then seem to overlap with the rest.
    let is_complete = !path
        .iter()
        .any(|segment| segment.step.is_some_and(|step| trace.program.is_unrecorded(step)));
    let path: &[_] =
        &Vec::from_iter(path.iter().copied().filter(|segment| !is_unexplained(trace, segment)));
    let on_path = path.iter().map(|segment| (segment.activity, segment.label, segment.duration()));
    // Under timed loops the path crosses only the last pass, so every command is a candidate.
    let all = (!trace.passes.is_empty()).then(|| trace.commands()).into_iter().flatten();
    let all = all
        .filter(|command| command.busy().is_some())
        .map(|command| (Part::activity_of(command), command.group(), command.running_time()));
    let activities = Breakdown::new(on_path.chain(all));
    let mut candidates =
        CandidateChanges { scenario, titles: Titles::of(&scenario.program), all: Vec::new() };
    candidates.faster_commands(trace, &activities);
    candidates.faster_host(path);
    candidates.fewer_syncs(if is_complete { path } else { &[] });
    candidates.other_drivers(trace);
    candidates.other_sharing(trace);
    candidates.all
}

impl<'a> CandidateChanges<'a> {
    fn add(
        &mut self,
        change: impl Into<String>,
        make: impl FnOnce() -> Result<Scenario, Error> + Send + 'a,
    ) -> &mut CandidateChange<'a> {
        let position = self.all.len();
        self.all.push(CandidateChange {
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
    ) -> &mut CandidateChange<'a> {
        let scenario = self.scenario;
        self.add(change, move || Ok(scenario.edited(edit)))
    }

    fn what_if(&mut self, change: impl Into<String>, what_if: WhatIf) {
        let (scenario, flags, loosens_order) =
            (self.scenario, what_if.to_string(), what_if.loosens_order());
        let candidate = self.add(change, move || scenario.with_what_if(&what_if));
        (candidate.flags, candidate.loosens_order) = (Some(flags), loosens_order);
    }

    fn set(&mut self, change: &str, key: &'static str, value: String) {
        let (scenario, flags) = (self.scenario, format!("--set {key}={value}"));
        self.add(change, move || scenario.with_device_field(key, &value)).flags = Some(flags);
    }

    /// A scenario's names are short, and its flags are anchored so that they stay right as it grows.
    fn pattern_for(&self, name: &str) -> String {
        if self.scenario.program.is_replay() {
            self.titles.pattern_for(name)
        } else {
            format!("^{}$", regex::escape(name))
        }
    }

    fn faster_commands(&mut self, trace: &Trace, activities: &Breakdown) {
        let kernels = activities.of(Part::Kernels).map_or(&[][..], |total| &total.labels);
        for group in
            kernels.iter().map(|total| &total.label).filter(|label| *label != OTHER_STREAMS).take(2)
        {
            let steps = commands(trace, |command| command.group() == group);
            let is_exact = |what_if: &WhatIf| {
                let matches = what_if.matches(&trace.program).unwrap_or_default();
                (0..)
                    .map(StepId)
                    .zip(matches)
                    .all(|(step, matches)| matches == steps.contains(&step))
            };
            let what_if = WhatIf::scale(&self.pattern_for(group), 0.5).ok().filter(is_exact);
            let change = format!("{} twice as fast", shorten(group, 56));
            self.edit(change, move |p| p.scale(0.5, |c| steps.contains(&c.step))).flags =
                what_if.as_ref().map(WhatIf::to_string);
        }
        let functions = commands(trace, |command| command.kind() == CommandKind::HostFunction);
        if !functions.is_empty() {
            self.edit("host functions twice as fast", move |p| {
                p.scale(0.5, |c| functions.contains(&c.step))
            });
        }
        if kernels.len() > 1 {
            let kernels = commands(trace, |command| {
                command.is_kernel() && !command.attributes().communication
            });
            self.edit("every kernel twice as fast", move |p| {
                p.scale(0.5, |c| kernels.contains(&c.step))
            });
        }
        if activities.of(Part::Communication).is_some() {
            let exchanges = commands(trace, |command| command.attributes().communication);
            self.edit("communication twice as fast", move |p| {
                p.scale(0.5, |c| exchanges.contains(&c.step))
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
        if activities.of(Part::Transfers).is_some()
            && trace.program.step_ids().any(|id| trace.program.is_pageable(id))
        {
            self.what_if("pinned memory, and transfers that do not block", WhatIf::pin());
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

    /// A graph spares the host its launches and the short work between them, but not long work.
    fn graph(&mut self, path: &[Segment<'_>], long: Duration) {
        let on_host = path
            .iter()
            .filter(|segment| matches!(segment.activity, Part::HostWork | Part::CallOverhead));
        if !self.scenario.program.uses_graphs()
            && long.fraction_of(on_host.map(Segment::duration).sum()) <= 0.5
        {
            self.what_if(
                "the launches as a CUDA graph",
                WhatIf::graph(".").expect("it is a pattern"),
            );
        }
    }

    fn faster_host(&mut self, path: &[Segment<'_>]) {
        let (scenario, has_work) =
            (self.scenario, path.iter().any(|segment| segment.activity == Part::HostWork));
        let long = Breakdown::new(
            long_work(path).map(|segment| (Part::HostWork, segment.label, segment.duration())),
        );
        let mut labels = long.0.iter().flat_map(|total| &total.labels).map(|total| &total.label);
        if !scenario.program.ranges.is_empty()
            && let Some(label) =
                labels.find(|own| ![UNNAMED_WORK, NO_OPERATOR].contains(&own.as_str()))
            && let Ok(what_if) = WhatIf::scale_work(&self.pattern_for(label), 0.0)
        {
            self.what_if(format!("no host time in {}", shorten(label, 32)), what_if);
        }
        if scenario.program.is_replay() || !scenario.device().spec.calls.graph.is_zero() {
            self.graph(path, long.total());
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
        // Only pinning frees the host of a staged transfer, and that is tried under its own name.
        let is_staged = self.scenario.device().spec.link.staging.is_some() && !program.is_replay();
        let mut syncs: Vec<StepId> = path
            .iter()
            .filter_map(|segment| segment.sync)
            .filter(|&step| program.is_sync(step) && !(is_staged && program.is_pageable(step)))
            .collect();
        syncs.sort_unstable();
        let mut syncs: Vec<_> =
            syncs.chunk_by(PartialEq::eq).map(|same| (Reverse(same.len()), same[0])).collect();
        syncs.sort_unstable();
        let mut makers = IndexMap::<_, (usize, StepId)>::new();
        if !program.ranges.is_empty() {
            for &(Reverse(times), step) in &syncs {
                if let Some(maker) = program.sync_maker(step) {
                    makers.entry(maker).or_insert((0, step)).0 += times;
                }
            }
        }
        makers.sort_by_cached_key(|_, &(times, _)| Reverse(times));
        for (maker, &(_, step)) in makers.iter().take(2) {
            if let (Ok(what_if), Some(title)) =
                (WhatIf::drop_sync(&self.pattern_for(maker)), program.sync_title(step))
            {
                self.what_if(format!("no sync such as {}", shorten(&title, 72)), what_if);
            }
        }
        if makers.is_empty() {
            for &(_, step) in syncs.iter().take(2) {
                let change = format!("no sync {}", whereabouts(program, step));
                self.edit(change, move |p| p.drop_sync(step)).loosens_order = true;
            }
        }
        if syncs.len() > 2 {
            self.what_if("no sync but the last", WhatIf::drop_syncs());
        }
    }

    fn other_sharing(&mut self, trace: &Trace) {
        let (program, spec) = (&trace.program, trace.spec());
        if let Some(slice) = spec
            .timeslice
            .filter(|_| trace.switches().any(|switch| switch.kind == SwitchKind::Context))
        {
            self.set("slices a quarter as long", "timeslice", slice.scaled(0.25).exact());
            self.set("slices four times as long", "timeslice", slice.scaled(4.0).exact());
            self.edit("all queues in one context, as with MPS", Program::join_contexts);
        }
        if !program.partitions.is_empty() {
            self.edit("no partitions", |program| {
                program.queues.iter_mut().for_each(|queue| queue.partition = None)
            });
        }
        let has_waited =
            |command: Command<'_>| command.is_kernel() && command.started() > command.ready();
        if spec.preemption == Preemption::Restart {
            self.set("preempted kernels keep their progress", "preemption", "instant".to_owned());
        } else if spec.preemption == Preemption::Group
            && !trace.passes.is_empty()
            && trace.commands().any(has_waited)
        {
            self.set(
                &format!("preemption at once, at a cost of {}", spec.preemption_cost),
                "preemption",
                "instant".to_owned(),
            );
        }
    }

    fn other_drivers(&mut self, trace: &Trace) {
        let queues = trace.program.queues.len();
        if !trace.stalls.is_empty()
            && trace.spec().channels.is_some_and(|channels| (channels as usize) < queues)
        {
            self.set(
                "a channel for each queue",
                "channels",
                queues.min(MOST_CHANNELS as usize).to_string(),
            );
        }
        if trace.flush_policy() != Flush::Eager {
            self.set("flush at every enqueue", "flush", "Eager".to_owned());
        }
    }
}

fn commands(trace: &Trace, is_wanted: impl Fn(&Command<'_>) -> bool) -> HashSet<StepId> {
    trace.commands().filter(is_wanted).map(|command| command.record().step).collect()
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
