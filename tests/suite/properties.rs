use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use cmdsim::build::{HostStep, QueueSpec, ScenarioBuilder};
use cmdsim::testing::{
    Case, Coverage, Dice, Generator, Mix, agrees_with_reference, for_all, invariants_hold,
};
use cmdsim::{CommandKind, Device, Duration, Outcome, Scenario, WhatIf};

use crate::support::*;

#[test]
fn the_invariants_hold_on_generated_scenarios() {
    for_all(0..20_000, Coverage::Everything, invariants_hold).unwrap();
}

#[test]
fn the_reference_gives_the_same_times_on_generated_devices() {
    for_all(0..20_000, Coverage::Everything, agrees_with_reference).unwrap();
}

fn passes_both(scenario: &Scenario) -> Result<(), Box<dyn std::error::Error>> {
    invariants_hold(scenario).and_then(|()| agrees_with_reference(scenario))
}

#[test]
fn both_hold_where_every_feature_meets() {
    let meets = |scenario: &Scenario| {
        assert_has(scenario.text(), &["contexts:", "partitions:", "gpus:"]);
        passes_both(scenario)
    };
    for_all(0..5_000, Coverage::Combined, meets).unwrap();
}

#[test]
fn a_pageable_upload_that_needs_no_engine_ends_its_wait_as_it_is_flushed() {
    let scenario = scenario(
        r#"gpus: 2, flush: Window(1), queues: [(name: "a"), (name: "b", gpu: 1)],
        threads: [(name: "t", steps: [
            Send(queue: "b", to: 0, time: "10us"), Receive(queue: "a", from: 1, time: "10us"),
            GraphLaunch(queue: "a", commands: [Read(size: "20kB"), Marker()]),
        ])]"#,
        r#"Write(queue: "b", share: 0, size: "50kB", pageable: true)"#,
        &["link.staging=10kB"],
    );
    passes_both(&scenario).unwrap();
}

#[test]
fn both_hold_on_every_preset() {
    for preset in Device::presets() {
        let (device, ran) = (Device::load(preset).unwrap(), AtomicU32::new(0));
        let on_preset = |scenario: &Scenario| {
            // A preset may refuse a queue's order or a kernel's groups.
            let scenario = scenario.with_device(device.clone());
            scenario.run().map_or(Ok(()), |_| {
                ran.fetch_add(1, Ordering::Relaxed);
                passes_both(&scenario)
            })
        };
        for_all(30_000..32_000, Coverage::Everything, on_preset).expect(preset);
        assert!(ran.into_inner() > 200, "{preset}");
    }
}

#[test]
fn both_hold_for_a_run_that_is_cut_off() {
    let cut = |scenario: &Scenario| passes_both(&scenario.with_time_limit(Duration::from_us(6)));
    for_all(20_000..23_000, Coverage::Everything, cut).unwrap();
}

#[test]
fn both_hold_beside_a_background_loop() {
    let beside = |scenario: &Scenario| {
        let pace = if scenario.text().len().is_multiple_of(2) { "every: \"5us\"," } else { "" };
        let steps = r#"Kernel(queue: "q0", time: "2us", share: 0.5), Work(time: "1us"), Finish(queue: "q0")"#;
        let thread = format!(
            r#"threads: [(name: "b", steps: [Repeat(background: true, {pace} steps: [{steps}]), Work(time: "1us")]),"#
        );
        let text = match scenario.text() {
            text if text.contains("threads: [") => text.replace("threads: [", &thread),
            text => text.replace("host: [", &format!("{thread}], host: [")),
        };
        // The other threads may be stuck.
        passes_both(
            &text
                .parse::<Scenario>()?
                .with_device(scenario.device().clone())
                .with_time_limit(Duration::from_us(150)),
        )
    };
    for_all(50_000..53_000, Coverage::Everything, beside).unwrap();
}

#[test]
fn both_hold_after_what_ifs() {
    let what_ifs = [
        WhatIf::scale("[13579]$", 0.3).unwrap(),
        WhatIf::scale_host(1.7).unwrap(),
        WhatIf::drop_syncs(),
        WhatIf::overlap("[25]$").unwrap(),
        WhatIf::fuse("[^7]$").unwrap(),
        WhatIf::remove("[37]$").unwrap(),
        WhatIf::drop_sync("4$").unwrap(),
        WhatIf::graph("[^6]$").unwrap(),
        WhatIf::pin(),
    ];
    let changed = |scenario: &Scenario| {
        let mut together = scenario.clone();
        for what_if in &what_ifs {
            // A pattern may match nothing.
            let Ok(alone) = scenario.with_what_if(what_if) else { continue };
            passes_both(&alone)?;
            together = together.with_what_if(what_if).unwrap_or(together);
        }
        passes_both(&together)
    };
    for_all(40_000..44_000, Coverage::Everything, changed).unwrap();
}

#[test]
fn both_hold_on_the_examples() {
    for entry in std::fs::read_dir(root().join("scenarios")).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let scenario = Scenario::load(&path).unwrap();
            passes_both(&scenario).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        }
    }
}

#[test]
fn portable_scenarios_always_finish() {
    let finishes = |scenario: &Scenario| match scenario.run().unwrap().outcome() {
        Outcome::Finished => Ok(()),
        outcome => Err(outcome.to_string().into()),
    };
    for_all(0..2_000, Coverage::Portable, finishes).unwrap();
}

#[test]
fn the_generator_reaches_every_step_policy_and_outcome() {
    let cases: Vec<_> = (0..1_000).map(|seed| Case::generate(seed, Coverage::Everything)).collect();
    let text: String = cases.iter().map(Case::to_string).collect();
    let steps = "Kernel Task Write Read Copy Fill Map Unmap Marker Barrier Work UserEvent Signal Flush Finish Wait Poll Callback Timer Repeat Graph GraphLaunch HostFunction";
    let rest = "OnDemand Window( =fifo =edf =critical-path =shortest =random =round-robin =first-fit deadline: hang: legacy: timeout: {i #{ load: pageable: link.staging= units.splits= contention.compute= context: partition: memory: until: jitter: count: preemption=instant preemption=restart timeslice= lognormal(";
    for part in
        steps.split(' ').map(|step| format!(" {step}(")).chain(rest.split(' ').map(String::from))
    {
        assert!(text.contains(&part), "{part}");
    }
    let outcomes: Vec<_> =
        cases.iter().map(|case| case.scenario().unwrap().run().unwrap().outcome()).collect();
    let share = |outcome| outcomes.iter().filter(|&&other| other == outcome).count();
    let shares = [Outcome::Finished, Outcome::Failed, Outcome::Deadlock].map(share);
    assert!(shares[0] > 400 && shares[1] > 100 && shares[2] > 50, "{shares:?}");
}

#[test]
fn a_failure_shrinks_to_a_small_file_that_still_fails() {
    let has_no_fill = |scenario: &Scenario| match scenario
        .run()
        .unwrap()
        .commands()
        .any(|c| c.kind() == CommandKind::Fill)
    {
        true => Err("a fill".into()),
        false => Ok(()),
    };
    let file = for_all(0..100, Coverage::Everything, has_no_fill).unwrap_err().to_string();
    assert!(file.lines().filter(|line| !line.starts_with("//")).count() < 14, "{file}");
    assert!(has_no_fill(&file.parse().unwrap()).is_err());
}

#[test]
fn a_run_repeats_itself_and_its_observer_hears_exactly_its_changes() {
    let repeats = |scenario: &Scenario| {
        let mut heard = Vec::new();
        let (first, second) =
            (scenario.run_observed(|change| heard.push(*change)).unwrap(), scenario.run().unwrap());
        assert_eq!(
            (runs(&first), first.summary().to_json()),
            (runs(&second), second.summary().to_json())
        );
        let set = |changes: &[cmdsim::StatusChange]| {
            changes
                .iter()
                .map(|c| (c.event, c.status.opencl_code(), c.time))
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(
            (heard.len(), set(&heard)),
            (second.status_changes().len(), set(&second.status_changes()))
        );
        Ok(scenario.check().map(drop)?)
    };
    for_all(0..2_000, Coverage::Everything, repeats).unwrap();
}

#[test]
fn no_finished_run_beats_its_lower_bounds() {
    let is_bounded = |scenario: &Scenario| {
        let summary = json(&scenario.run().unwrap().summary().to_json());
        for bound in summary["lower_bounds"]
            .as_object()
            .unwrap()
            .values()
            .filter(|_| summary["status"] == "finished")
        {
            assert!(bound.as_f64() <= summary["makespan_ns"].as_f64(), "{summary}");
        }
        Ok(())
    };
    for_all(0..3_000, Coverage::Everything, is_bounded).unwrap();
}

#[test]
fn joining_and_skipping_waves_changes_no_time_and_leaves_the_critical_path_whole() {
    let groups = regex::Regex::new(r"groups: (\d+)").unwrap();
    let agrees = |scenario: &Scenario| {
        let longer: Scenario = groups
            .replace_all(scenario.text(), "groups: ${1}77")
            .replace("\"10us\"", "\"700us\"")
            .parse()?;
        let longer = longer.with_device(scenario.device().clone());
        let (joined, apart) = (longer.run()?, longer.with_details().run()?);
        assert_eq!(runs(&joined), runs(&apart));
        let path = joined.critical_path();
        assert!(path.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert_eq!(
            path.iter().map(|segment| segment.duration()).sum::<Duration>(),
            joined.makespan()
        );
        Ok(())
    };
    for_all(0..2_000, Coverage::Everything, agrees).unwrap();
}

#[test]
fn the_generator_keeps_to_its_settings() {
    let mix = Mix::new()
        .timed_loops(2)
        .failures(false)
        .sharing(false)
        .callbacks(false)
        .draws(false)
        .contention(false)
        .queues(2..=2)
        .random_device(false);
    let keeps = |scenario: &Scenario| {
        let (trace, text) = (scenario.run()?, scenario.text());
        assert_eq!(
            trace.timed_loops().iter().map(|own| &*own.name).collect::<Vec<_>>(),
            ["loop0", "loop1"]
        );
        assert_ne!(trace.outcome(), Outcome::Failed);
        assert!(
            !["Callback", "context", "uniform", "load", "q2"]
                .iter()
                .any(|part| text.contains(part))
        );
        assert_eq!(scenario.device().get("policy").as_deref(), Some("priority"));
        passes_both(scenario)
    };
    mix.for_all(0..500, keeps).unwrap();
}

#[test]
fn a_users_generator_shrinks_to_the_fewest_passes_and_no_needless_loop() {
    let bursts = |dice: &mut Dice| {
        let kernel = HostStep::kernel(us(3)).queue("q").priority(dice.pick(&[1, 2]));
        let burst = HostStep::repeat(dice.number(30..=50), [kernel]).every(us(2)).deadline(us(6));
        ScenarioBuilder::new()
            .queue(QueueSpec::new("q"))
            .host([HostStep::repeat(3, [burst, HostStep::finish()])])
            .device_field("calls.kernel", "1ns")
    };
    // Without its period, which shrinking drops, the responses are 3, 6 and 9 µs.
    let is_in_time = |scenario: &Scenario| {
        let trace = scenario.run()?;
        let late = trace.commands().find(|own| {
            own.deadline().is_some_and(|due| own.finished() > Some(due + Duration::from_ns(500)))
        });
        late.map_or(Ok(()), |own| {
            Err(format!("pass {:?}, ready at {}", own.pass(), own.ready().unwrap()).into())
        })
    };
    let file = bursts.for_all(0..10, is_in_time).unwrap_err().to_string();
    assert_has(
        &file,
        &[
            "pass Some(2), ready at 6 µs",
            "Repeat(times: 3,",
            "property(&cmdsim::Scenario::load(FILE)?.with_details())",
        ],
    );
    assert_eq!(file.matches("Repeat").count(), 1, "{file}");
}
