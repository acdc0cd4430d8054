//! Contexts, partitions, preemption and kernels that spin. Times are in microseconds, and worked out by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use cmdsim::policy::{Candidate, Ranked};
use cmdsim::{Outcome, Part, Scenario, Trace};

use crate::support::*;

const TWO_CONTEXTS: &str = r#"contexts: [(name: "a"), (name: "b")], queues: [(name: "a", context: "a"), (name: "b", context: "b")]"#;
const LOW_AND_HIGH: &str = r#"queues: [(name: "lo"), (name: "hi", priority: High)]"#;
const A_AND_B: &str =
    r#"Kernel(name: "a", queue: "a", time: "5ms"), Kernel(name: "b", queue: "b", time: "5ms")"#;
const LATE_AND_URGENT: &str = r#"Kernel(name: "lo", queue: "lo", time: "10ms"), Work(time: "2ms"), Kernel(name: "hi", queue: "hi", time: "1ms")"#;

fn intervals(trace: &Trace, name: &str) -> String {
    let spans = trace.command(name).unwrap().running_intervals().into_iter();
    spans
        .map(|span| {
            format!(
                "{}-{}",
                span.start.elapsed().as_ns() / 1_000,
                span.end.elapsed().as_ns() / 1_000
            )
        })
        .collect::<Vec<_>>()
        .join(" ")
}

fn on_path(trace: &Trace, part: Part) -> u64 {
    trace
        .critical_path()
        .iter()
        .filter(|segment| segment.part == part)
        .map(|segment| segment.duration().as_ns() / 1_000)
        .sum()
}

#[test]
fn contexts_take_turns_and_the_first_pays_no_switch() {
    let trace = run_on(TWO_CONTEXTS, A_AND_B, &["context_switch=100us"]);
    assert_eq!(intervals(&trace, "a"), "0-2000 4200-6200 8400-9400");
    assert_eq!(intervals(&trace, "b"), "2100-4100 6300-8300 9500-10500");
    assert_eq!(
        [Part::Kernels, Part::SliceWait, Part::Switching].map(|part| on_path(&trace, part)),
        [5_000, 5_000, 500]
    );
    let summary = json(&trace.summary().to_json());
    assert_eq!(
        (&summary["context_switches"], &summary["switching_ns"]),
        (&5.into(), &500_000.into())
    );
    assert_eq!(
        (&summary["contexts"][1]["share_pct"], &summary["contexts"][1]["running_ns"]),
        (&50.0.into(), &5_000_000.into())
    );
    assert_eq!(
        (&summary["engines"][0]["busy_ns"], &summary["overlap"]["kernels_ns"]),
        (&10_000_000.into(), &0.into())
    );
    assert_eq!(runs(&run_on(TWO_CONTEXTS, A_AND_B, &["timeslice=none"])), "a 0-5000, b 5000-10000");
}

#[test]
fn a_switch_pays_for_the_state_that_goes_and_for_the_state_that_comes_back() {
    let steps = r#"Kernel(name: "a", queue: "a", time: "3ms", share: 0.5), Kernel(name: "b", queue: "b", time: "3ms")"#;
    let trace = run_on(TWO_CONTEXTS, steps, &["context_switch=100us", "context_state=40us"]);
    // Half out; all out and half in; all in.
    assert_eq!(
        (intervals(&trace, "a"), intervals(&trace, "b")),
        ("0-2000 4280-5280".into(), "2120-4120 5420-6420".into())
    );
}

#[test]
fn queues_of_one_context_run_side_by_side_and_a_context_has_its_own_slice_and_priority() {
    let halves = A_AND_B.replace("ms\"", "ms\", share: 0.5");
    assert_eq!(
        runs(&run(&TWO_CONTEXTS.replace("context: \"b\"", "context: \"a\""), &halves)),
        "a 0-5000, b 0-5000"
    );
    let short = TWO_CONTEXTS.replace("(name: \"a\")", "(name: \"a\", timeslice: \"1ms\")");
    assert_eq!(intervals(&run(&short, A_AND_B), "b"), "1000-3000 4000-6000 7000-8000");
    let urgent = TWO_CONTEXTS.replace("(name: \"b\")", "(name: \"b\", priority: High)");
    assert_eq!(
        intervals(&run(&urgent, &A_AND_B.replace("), K", "), Work(time: \"500us\"), K")), "a"),
        "0-500 5500-10000"
    );
}

#[test]
fn a_context_has_its_own_legacy_queue_channels_and_failures() {
    let fields = r#"contexts: [(name: "c", count: 2)], queues: [(name: "q", count: 2, context: "c{i}", legacy: true), (name: "other", context: "c1")]"#;
    let steps = r#"Write(name: "w", queue: "q0", time: "5us"), Kernel(name: "k", queue: "other", time: "1us"), Read(name: "r", queue: "q1", time: "1us")"#;
    assert_eq!(runs(&run(fields, steps)), "w 0-5, k 0-1, r 1-2");

    let steps = r#"Write(name: "w", queue: "a", time: "5us"), Kernel(name: "a", queue: "a", time: "1us"), Kernel(name: "b", queue: "b", time: "1us")"#;
    assert_eq!(runs(&run_on(TWO_CONTEXTS, steps, &["channels=1"])), "w 0-5, a 5-6, b 0-1");

    let fields = format!(r#"{TWO_CONTEXTS}, faults: [(command: "bad", error: -5)]"#);
    let steps = format!(r#"Kernel(name: "bad", queue: "a", time: "1us"), Finish(), {A_AND_B}"#);
    assert_eq!(
        runs(&run_on(&fields, &steps, &["driver.loses_context=true"])),
        "bad 0-1 Failed(-5), a -1 Failed(-14), b 1-5001"
    );
}

#[test]
fn only_the_streams_of_its_context_share_a_channel() {
    let fields = r#"contexts: [(name: "c", count: 2)],
        queues: [(name: "q", count: 2, context: "c0"), (name: "idle", count: 3, context: "c1")]"#;
    let steps = r#"Write(queue: "q0", time: "50us"), Kernel(queue: "q0", time: "1us"), Kernel(queue: "q1", time: "50us")"#;
    let report = scenario(fields, steps, &["channels=1"]).explain().unwrap().to_string();
    assert_has(&report, &["2 streams share 1"]);
}

#[test]
fn a_channel_is_blamed_only_for_the_time_in_which_the_units_were_free() {
    let rest = r#"Kernel(queue: "a", time: "1us"), Kernel(queue: "b", time: "50us")"#;
    let behind = |first| run_on(TWO_QUEUES, &format!("{first} {rest}"), &["channels=1"]);
    let upload = behind(r#"Write(queue: "a", time: "30us"),"#);
    assert_eq!([Part::ChannelWait, Part::UnitWait].map(|part| on_path(&upload, part)), [30, 1]);
    let both = behind(r#"Kernel(queue: "a", time: "20us"), Write(queue: "a", time: "30us"),"#);
    assert_eq!([Part::ChannelWait, Part::UnitWait].map(|part| on_path(&both, part)), [30, 1]);
    let kernel = behind(r#"Kernel(queue: "a", time: "20us"),"#);
    assert_eq!(on_path(&kernel, Part::ChannelWait), 0);
}

#[test]
fn kernels_of_two_contexts_are_not_told_to_launch_sooner_or_to_use_more_streams() {
    let apart = r#"Kernel(name: "a", queue: "a", time: "1ms"), Work(time: "2ms"), Kernel(name: "b", queue: "b", time: "1ms")"#;
    assert_has(
        &run(TWO_CONTEXTS, apart).summary().to_string(),
        &["b and a are in different contexts"],
    );
    let in_turn = r#"Kernel(queue: "a", time: "7ms"), Kernel(queue: "b", time: "1ms")"#;
    assert_has(
        &scenario(TWO_CONTEXTS, in_turn, &[]).explain().unwrap().to_json(),
        &["Their contexts take turns"],
    );
}

#[test]
fn a_verdict_offers_no_remedy_that_the_run_rules_out() {
    let verdict =
        |fields, steps, settings| scenario(fields, steps, settings).explain().unwrap().to_json();
    let upload = r#"Write(queue: "a", time: "10ms"), Kernel(queue: "a", time: "1us"), Kernel(queue: "b", time: "1us")"#;
    assert_has(&verdict(TWO_QUEUES, upload, &["channels=1"]), &["Transfer-bound"]);
    let full = r#"Repeat(times: 4, steps: [Kernel(queue: "a", time: "1ms"), Kernel(queue: "b", time: "1ms")])"#;
    assert_has(
        &verdict(TWO_QUEUES, full, &["channels=1", "serial_channels=true"]),
        &["Compute-bound"],
    );
    assert_has(&verdict(TWO_CONTEXTS, A_AND_B, &[]), &["leave no room for others"]);
    let gpus = r#"gpus: 2, queues: [(name: "a", gpu: 0), (name: "b", gpu: 1)]"#;
    assert!(!verdict(gpus, full, &[]).contains("across GPUs"));
}

#[test]
fn a_share_stretches_in_its_partition_and_overlapping_ones_compete() {
    let with = |a: &str, b: &str| {
        format!(
            r#"partitions: [(name: "a", units: {a}), (name: "b", units: {b})], queues: [(name: "a", partition: "a"), (name: "b", partition: "b")]"#
        )
    };
    let steps =
        r#"Kernel(name: "a", queue: "a", time: "1ms"), Kernel(name: "b", queue: "b", time: "3ms")"#;
    assert_eq!(runs(&run(&with("4", "12"), steps)), "a 0-4000, b 0-4000");
    assert_eq!(runs(&run(&with("\"0..7\"", "\"4..15\""), steps)), "a 0-2000, b 2000-6000");
    // A quarter of the device fits in a quarter of it.
    assert_eq!(
        runs(&run(&with("4", "12"), r#"Kernel(name: "a", queue: "a", time: "1ms", share: 0.25)"#)),
        "a 0-1000"
    );
    let trace = run(
        &with("\"2..3\"", "3"),
        r#"Kernel(name: "b", queue: "b", groups: 4, group_size: 2048, group_time: "1us")"#,
    );
    assert_eq!(
        trace.command("b").unwrap().placements().iter().map(|spot| spot.unit).collect::<Vec<_>>(),
        [4, 5, 6, 4]
    );
}

#[test]
fn mig_instances_share_neither_memory_nor_turns() {
    let end = |memory: &str, neighbour: &str| {
        let fields = format!(
            r#"contexts: [(name: "c", count: 2)], partitions: [(name: "p", count: 2, units: 8{memory})], queues: [(name: "q", count: 2, partition: "p{{i}}", context: "c{{i * {}}}")]"#,
            memory.len().min(1)
        );
        let kernel = |name, memory| {
            format!(
                r#"Kernel(name: "k{name}", queue: "q{name}", time: "4ms", share: 0.5, load: (memory: {memory}))"#
            )
        };
        run(&fields, &[kernel(0, "0.45"), kernel(1, neighbour)].join(","))
            .command("k0")
            .unwrap()
            .finished()
            .unwrap()
    };
    assert!(end("", "0.9") > end("", "0") && end("", "0") == at(4_000));
    assert_eq!(end(", memory: 0.5", "0.9"), end(", memory: 0.5", "0"));
    // It needs 45% of the bandwidth for 4 ms, and has 10%.
    assert_eq!(end(", memory: 0.1", "0"), at(18_000));
}

#[test]
fn preemption_waits_for_groups_or_suspends_them_or_throws_their_work_away() {
    let under = |mode: &str| {
        run_on(
            LOW_AND_HIGH,
            LATE_AND_URGENT,
            &[&format!("preemption={mode}"), "preemption_cost=50us"],
        )
    };
    assert_eq!(runs(&under("group")), "lo 0-10000, hi 10000-11000");
    let (instant, restart) = (under("instant"), under("restart"));
    assert_eq!(
        (runs(&instant), intervals(&instant, "lo")),
        ("lo 0-11050, hi 2050-3050".into(), "0-2000 3050-11050".into())
    );
    assert_eq!(intervals(&restart, "lo"), "0-2000 3050-13050");
    assert_eq!([&instant, &restart].map(|trace| on_path(trace, Part::Preempted)), [1_000, 3_000]);
    assert_eq!([&instant, &restart].map(|trace| on_path(trace, Part::Switching)), [50, 50]);
    assert_eq!(json(&restart.summary().to_json())["restarted_ns"], 2_000_000);
}

#[test]
fn only_as_many_are_preempted_as_needed_and_only_running_groups_restart() {
    let steps = r#"Kernel(name: "x", time: "4ms", share: 0.5, priority: 1), Kernel(name: "y", time: "4ms", share: 0.5),
        Work(time: "1ms"), Kernel(name: "z", time: "1ms", share: 0.5, priority: 2)"#;
    assert_eq!(
        runs(&run_on(UNORDERED, steps, &["preemption=instant"])),
        "x 0-4000, y 0-5000, z 1000-2000"
    );
    let waves = LATE_AND_URGENT
        .replace("time: \"10ms\"", "groups: 48, group_size: 2048, group_time: \"1500us\"");
    // The first of three waves is kept.
    assert_eq!(
        intervals(&run_on(LOW_AND_HIGH, &waves, &["preemption=restart"]), "lo"),
        "0-2000 3000-6000"
    );
}

#[test]
fn a_kernel_keeps_its_room_until_its_event() {
    let steps = |share: &str| {
        format!(
            r#"Kernel(name: "waits", queue: "a", time: "1us", share: {share}, until: "peer"), Kernel(name: "peer", queue: "b", time: "5us", share: 0.5)"#
        )
    };
    let trace = run(TWO_QUEUES, &steps("0.5"));
    assert_eq!(runs(&trace), "waits 0-5, peer 0-5");
    assert_has(
        &deadlock(&run(TWO_QUEUES, &steps("1"))),
        &[
            "waits keeps its room and waits for peer, which cannot start until the end of waits",
            "leave room beside waits",
        ],
    );
    // In another context the peer gets its turn.
    assert_eq!(runs(&run(TWO_CONTEXTS, &steps("1"))), "waits 0-2005, peer 2000-2005");
    let both = r#"Kernel(name: "x", queue: "a", time: "1us", until: "y"), Kernel(name: "y", queue: "b", time: "1us", until: "x")"#;
    assert_eq!(run(TWO_CONTEXTS, both).outcome(), Outcome::Deadlock);
    let late = run(
        "",
        r#"UserEvent(name: "u"), Kernel(name: "k", time: "1us", until: "u"), Work(time: "9us"), Signal(event: "u")"#,
    );
    assert_eq!(on_path(&late, Part::Spinning), 8);
}

#[test]
fn a_policy_sees_names_shapes_and_loads_and_is_spared_the_trial_run() {
    let steps = r#"Kernel(queue: "b", label: "gemm", time: "1us", groups: 7, group_size: 32, load: (compute: 0.5, memory: 0.25)), Kernel(queue: "b", time: "1us")"#;
    let scenario = scenario(TWO_CONTEXTS, steps, &[]);
    for needs_paths in [true, false] {
        let (mut device, seen) = (scenario.device().clone(), Arc::new(AtomicU32::new(0)));
        let counter = seen.clone();
        device.set_policy("looks", move || {
            let counter = counter.clone();
            let policy = Ranked::new(move |own: &Candidate| {
                if own.label() == Some("gemm") {
                    assert_eq!(
                        (own.context(), own.groups, own.compute_load(), own.memory_load()),
                        (Some("b"), Some(7), 0.5, 0.25)
                    );
                    counter.store(own.longest_path.as_ns() as u32, Ordering::Relaxed);
                }
            });
            if needs_paths { policy } else { policy.without_longest_paths() }
        });
        checked(&scenario.with_device(device));
        assert_eq!(seen.load(Ordering::Relaxed), if needs_paths { 2_000 } else { 1_000 });
    }
}

#[test]
fn explain_and_the_exports_show_what_stopped_a_kernel() {
    let text = |fields, steps| format!("Scenario({fields}, host: [{steps}])");
    let folder = Folder::new()
        .with("s.ron", text(TWO_CONTEXTS, A_AND_B))
        .with("p.ron", text(LOW_AND_HIGH, LATE_AND_URGENT));
    assert_has(
        &folder.ok("explain s.ron"),
        &["Bound by time slices", "50% of the run, most of all behind"],
    );
    assert_has(
        &folder.ok("explain s.ron --command b"),
        &["waiting for its slice", "behind context a", "no further for 3 ms"],
    );
    assert_has(
        &folder.ok("explain p.ron --set preemption=restart"),
        &["Bound by preemption", "--set preemption=instant"],
    );
    assert_has(
        &folder.ok("explain p.ron --set preemption=instant --command lo"),
        &["preempted", "by hi"],
    );
    folder.ok("run p.ron --set preemption=instant -o p.csv -o p.json -o p.svg");
    assert_eq!(
        column(&folder.read("p.csv"), "running_intervals_ns"),
        ["0..2000000 3000000..11000000", ""]
    );
    let events = json(&folder.read("p.json"));
    let slices = events["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X" && event["pid"] == 2);
    let slices: Vec<_> = slices
        .map(|event| {
            format!("{} {}+{}", event["name"].as_str().unwrap(), event["ts"], event["dur"])
        })
        .collect();
    assert_eq!(slices, ["lo 0+2000", "lo 3000+8000", "preempted by hi 2000+1000", "hi 2000+1000"]);
    assert_has(&folder.read("p.svg"), &["preempted, or waiting for its slice"]);
}

#[test]
fn occupancy_counts_threads_whatever_runs_them() {
    let steps = r#"Kernel(queue: "a", time: "4ms", share: 0.25), Kernel(queue: "b", groups: 8, group_size: 1024, group_time: "1ms"),
        Kernel(queue: "b", groups: 8, group_size: 1024, time: "2ms")"#;
    for settings in [&[][..], &["preemption=instant"]] {
        let summary = json(&run_on(TWO_QUEUES, steps, settings).summary().to_json());
        let figures = [&summary, &summary["queues"][0], &summary["queues"][1]]
            .map(|own| own["occupancy_pct"].as_f64().unwrap());
        assert_eq!(figures, [43.75, 25.0, 18.75]);
    }
}

#[test]
fn faulty_contexts_and_partitions_are_refused() {
    for (fields, message) in [
        (r#"queues: [(name: "q", context: "c")]"#, "declare it in `contexts`"),
        (r#"contexts: [(name: "main")], queues: [(name: "q", context: "mian")]"#, "did you mean"),
        (r#"contexts: [(name: "c"), (name: "c")]"#, "already a context"),
        (r#"contexts: [(name: "c", timeslice: "0s")]"#, "longer than 0"),
        (r#"contexts: [(name: "c", count: 1001)]"#, "limit of 1,000 contexts"),
        (r#"partitions: [(name: "p", units: 4)]"#, "no queue is in these partitions"),
        (
            r#"partitions: [(name: "p", units: "7..3")], queues: [(name: "q")]"#,
            "the first and the last",
        ),
        (
            r#"partitions: [(name: "p", count: 2, units: 9)], queues: [(name: "q")]"#,
            "units 9 to 17, but ideal has only 16",
        ),
        (
            r#"partitions: [(name: "p", count: 2, units: 2, memory: 0.6)], queues: [(name: "q", partition: "p0")]"#,
            "adds up to 1.2",
        ),
        (
            r#"partitions: [(name: "p", units: 2, memory: 0.5), (name: "r", units: 2)], queues: [(name: "q", partition: "p")]"#,
            "to all partitions or to none",
        ),
        (
            r#"partitions: [(name: "p", count: 2, units: "0..3", memory: 0.5)], queues: [(name: "q", partition: "p0")]"#,
            "overlaps",
        ),
        (
            r#"partitions: [(name: "p", units: 2, memory: 0.5)], queues: [(name: "q")]"#,
            "give this queue a `partition`",
        ),
    ] {
        let error = format!("Scenario({fields})")
            .parse::<Scenario>()
            .and_then(|scenario| scenario.run())
            .unwrap_err();
        assert_has(&error.to_string(), &[message]);
    }
}

#[test]
fn a_thousand_contexts_take_their_turns_and_endless_switching_is_refused() {
    let fields = r#"contexts: [(name: "c", count: 1000)], queues: [(name: "q", count: 1000, context: "c{i}")]"#;
    let trace = scenario(
        fields,
        r#"Repeat(times: 1000, steps: [Kernel(name: "k", queue: "q{i}", time: "3ms")])"#,
        &[],
    )
    .run()
    .unwrap();
    assert_eq!(intervals(&trace, "k#999"), "1998000-2000000 2999000-3000000");
    let error = scenario(TWO_CONTEXTS, A_AND_B, &["timeslice=100ps"]).run().unwrap_err();
    assert_has(&error.to_string(), &["limit of 10,000,000 context switches"]);
}

#[test]
fn explain_tells_the_cost_of_a_preemption_from_the_preemptor() {
    let text = r#"Scenario(queues: [(name: "lo"), (name: "hi", priority: High)], host: [
        Kernel(name: "lo", queue: "lo", time: "4ms"), Work(time: "1ms"), Kernel(name: "hi", queue: "hi", time: "1ms"),
    ])"#;
    let (folder, explain) = (
        Folder::new().with("a.ron", text),
        "explain a.ron --set preemption=instant --set preemption_cost=2ms",
    );
    assert_has(
        &folder.ok(explain),
        &["make way for 14%", "preempting them costs 29%", "lower `preemption_cost`"],
    );
    assert_has(
        &folder.ok(&format!("{explain} --command lo")),
        &["no further for 3 ms", "67% 2 ms", "33% 1 ms by hi"],
    );
}

#[test]
fn explain_tells_of_a_kernel_that_loses_its_room_between_two_waves() {
    // `ideal` holds 32 such groups, so `long` has two waves, and `urgent` gets in after the first.
    let text = r#"Scenario(queues: [(name: "a"), (name: "b", priority: High)], host: [
        Kernel(name: "long", queue: "a", groups: 64, group_size: 1024, group_time: "10us"),
        Work(time: "1us"),
        Kernel(name: "urgent", queue: "b", time: "50us"),
    ])"#;
    let delay = json(&Folder::new().with("a.ron", text).ok("explain a.ron --command long --json"));
    assert_eq!(delay["finished_ns"], 70_000);
    assert_eq!(
        delay["stops"],
        json(r#"[{"reason": "unit_wait", "duration_ns": 50000, "behind": "urgent"}]"#)
    );
}

#[test]
fn a_loop_may_not_hide_a_threads_index_that_its_names_use() {
    let text = r#"Scenario(threads: [(name: "t", count: 2, steps: [Repeat(times: 2, steps: [
        Kernel(name: "k{i}", time: "1us"), Wait(events: "k{i}"),
    ])])])"#;
    let error = text.parse::<cmdsim::Scenario>().unwrap_err().to_string();
    assert_has(&error, &[r#"in this loop "i" is the pass"#, "another `index`"]);
    assert!(
        text.replace("times: 2", r#"times: 2, index: "pass""#).parse::<cmdsim::Scenario>().is_ok()
    );
}

#[test]
fn waves_that_pass_in_one_step_can_still_be_preempted() {
    // `other` starts in the turnaround after the first wave of `long`, which makes the runtime try to skip waves.
    let fields =
        r#"gpus: 2, queues: [(name: "a"), (name: "b", priority: High), (name: "c", gpu: 1)]"#;
    let steps = r#"Kernel(name: "long", queue: "a", groups: 20, group_size: 1024, group_time: "20us"), Work(time: "25us"),
        Kernel(name: "other", queue: "c", groups: 40, group_size: 1024, time: "4ms"), Work(time: "10us"),
        Kernel(name: "urgent", queue: "b", time: "5us")"#;
    let scenario =
        scenario(fields, steps, &["units.count=1", "units.turnaround=10us", "preemption=instant"]);
    assert_eq!(scenario.run().unwrap().command("urgent").unwrap().started(), Some(at(35)));
    cmdsim::testing::agrees_with_reference(&scenario).unwrap();
}
