//! Parameters, timed loops, task graphs, policies and `check`.

use cmdsim::policy::Ranked;
use cmdsim::{FindingKind, Scenario};

use crate::support::*;

fn findings(scenario: &Scenario) -> Vec<FindingKind> {
    scenario.check().unwrap().iter().map(|finding| finding.kind).collect()
}

#[test]
fn arithmetic_has_units_precedence_and_nested_indices() {
    let fields =
        r#"params: {"n": 4, "total": "80kB", "twice": "{2 * n}", "noise": "choice(1us, 1us)"}"#;
    let steps = r#"Write(name: "w", size: "{total / n}"), Kernel(name: "p", time: "{noise}"), Repeat(times: "{twice / 4}", index: "row", steps: [
        Repeat(times: "{row + 1}", steps: [Kernel(name: "k", time: "{(1 + row * 10 + i) * 1us}")])]),
        Kernel(name: "f", time: "{max(floor(7 / 2), -1 % 3) + ceil(0.1)}us")"#;
    assert_eq!(runs(&run(fields, steps)), "w 0-2, p 2-3, k#0 3-4, k#1 4-15, k#2 15-27, f 27-31");
}

#[test]
fn earlier_passes_are_named_bare_or_by_arithmetic() {
    let steps = r#"Repeat(times: 4, steps: [Write(name: "w", time: "1us", after: "k#{i - 2}"), Kernel(name: "k", time: "5us", share: 0, after: "w")])"#;
    assert_eq!(
        runs(&run(UNORDERED, steps)),
        "w#0 0-1, k#0 1-6, w#1 1-2, k#1 2-7, w#2 6-7, k#2 7-12, w#3 7-8, k#3 8-13"
    );
    let computed = r#"Write(name: "w0", time: "3us"), Read(name: "w1", time: "7us"), Repeat(times: 2, steps: [Kernel(name: "k", time: "1us", after: "w{i}")])"#;
    assert_eq!(runs(&run(UNORDERED, computed)), "w0 0-3, w1 0-7, k#0 3-4, k#1 7-8");
}

#[test]
fn chunks_approach_the_slowest_stage() {
    // With three equal stages of 20 ms, N chunks take (N + 2) / N of one stage.
    let chunks = example("chunks")
        .with_device(cmdsim::Device::default())
        .with_param("bytes", "200MB")
        .unwrap();
    for (count, makespan) in [(1, 60_000), (4, 30_000), (20, 22_000)] {
        assert_eq!(checked(&chunks.with_param("chunks", count).unwrap()).makespan(), us(makespan));
    }
}

#[test]
fn a_period_never_drifts_and_a_late_pass_counts_from_its_release() {
    let steps = r#"Work(time: "1us"), Repeat(name: "loop", times: 4, every: "10us", offset: "2us", deadline: "12us", steps: [
        Work(time: "{max(0, 1 - i) * 24us}"), Kernel(time: "1us")])"#;
    let trace = run("", steps);
    let passes = &trace.timed_loops()[0].passes;
    assert_eq!(passes.iter().map(|pass| pass.release).collect::<Vec<_>>(), [3, 13, 23, 33].map(at));
    assert_eq!(
        passes.iter().map(|pass| pass.response().unwrap()).collect::<Vec<_>>(),
        [25, 16, 7, 1].map(us)
    );
    let expected = r#"{"name": "loop", "passes": 4, "deadline_misses": 2, "mean_response_ns": 12250, "p50_response_ns": 7000,
        "p90_response_ns": 25000, "p99_response_ns": 25000, "max_response_ns": 25000}"#;
    assert_eq!(json(&trace.summary().to_json())["loops"][0], json(expected));
    let mut csv = Vec::new();
    trace.write_passes_csv(&mut csv).unwrap();
    assert_has(&String::from_utf8(csv).unwrap(), &["loop,1,13000,25000,29000,16000,true"]);
}

#[test]
fn a_task_set_misses_under_fifo_and_not_under_edf() {
    // map runs 0-4. Then detect (due at 16) is older than control (due at 7): FIFO ends control at 11, EDF at 6.
    let worst = |policy: &str| {
        let loops = checked(&changed(&example("real-time"), &[policy])).timed_loops();
        loops
            .iter()
            .map(|timed| {
                (
                    timed.deadline_misses(),
                    timed.passes.iter().filter_map(|p| p.response()).max().unwrap(),
                )
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(worst("policy=fifo"), [(0, us(4_000)), (0, us(8_000)), (3, us(9_000))]);
    assert_eq!(worst("policy=edf"), [(0, us(4_000)), (0, us(10_000)), (0, us(4_000))]);
}

#[test]
fn a_graph_enqueues_the_earliest_written_that_can_be_and_reports_its_bounds() {
    let trace = checked(&example("task-graph"));
    assert_eq!(
        trace.commands().map(|command| command.name()).collect::<String>(),
        "T1T9T2T3T4T5T6T7T8"
    );
    // T1 and T9 make 12 ms; 34 ms of work on three processors make 11.33.
    let bounds = &json(&trace.summary().to_json())["lower_bounds"];
    assert_eq!(
        *bounds,
        json(r#"{"longest_path_ns": 12000000, "work_over_capacity_ns": 11333322}"#)
    );
}

const CONTEST: &str = r#"Kernel(name: "a", time: "3us"), Kernel(name: "b", time: "1us"), Kernel(name: "c", time: "4us", priority: 5),
    Kernel(name: "d", time: "2us"), Write(time: "50us", after: "d")"#;

fn order(scenario: &Scenario) -> String {
    let trace = checked(scenario);
    let mut kernels: Vec<_> = trace.commands().take(4).collect();
    kernels.sort_by_key(|kernel| kernel.started());
    kernels.iter().map(|kernel| kernel.name()).collect()
}

#[test]
fn each_policy_has_its_order() {
    for (policy, expected) in
        [("priority", "cabd"), ("fifo", "abcd"), ("shortest", "bdac"), ("critical-path", "dcab")]
    {
        assert_eq!(order(&scenario(UNORDERED, CONTEST, &[&format!("policy={policy}")])), expected);
    }
    let random = |seed| order(&scenario(UNORDERED, CONTEST, &["policy=random"]).with_seed(seed));
    assert_eq!(random(1), random(1));
    assert!(
        (0..200).map(random).collect::<std::collections::BTreeSet<_>>().len() > 20,
        "of 24 orders"
    );
}

#[test]
fn a_users_policy_sees_each_commands_figures() {
    let mut device = cmdsim::Device::default();
    device.set_policy("mine", || {
        Ranked::new(|candidate| (candidate.longest_path - candidate.duration, -candidate.priority))
    });
    assert_eq!(order(&scenario(UNORDERED, CONTEST, &[]).with_device(device)), "cabd");
}

#[test]
fn each_placement_has_its_units() {
    let steps = r#"Kernel(groups: 1, group_size: 1024, group_time: "9us"), Kernel(name: "k", groups: 5, group_size: 256, group_time: "1us")"#;
    for (placement, expected) in [
        ("most-room", vec![(0, 1), (1, 4)]),
        ("round-robin", vec![(0, 2), (1, 3)]),
        ("first-fit", vec![(0, 4), (1, 1)]),
    ] {
        let trace = run_on(UNORDERED, steps, &["units.count=2", &format!("placement={placement}")]);
        assert_eq!(
            trace
                .command("k")
                .unwrap()
                .placements()
                .iter()
                .map(|p| (p.unit, p.groups))
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn check_finds_the_race_when_there_are_too_few_buffers() {
    assert_eq!(findings(&example("cm-pipeline")), []);
    let racy = example("cm-pipeline").with_param("depth", 2).unwrap().check().unwrap();
    assert_has(
        &racy[0].diagnostic.to_string(),
        &[
            r#"race on "frame0": upload#2 writes it and encode#0 reads it"#,
            "encode#{i - 2}",
            ":13:",
        ],
    );
}

#[test]
fn check_accepts_every_real_ordering_and_no_lucky_one() {
    let races = |between: &str, after: &str| {
        let steps = format!(
            r#"UserEvent(name: "u"), Write(name: "w", queue: "a", time: "1us", writes: "x"), Flush(), {between},
            Kernel(queue: "b", time: "1us", reads: "x", after: [{after}])"#
        );
        findings(&scenario(TWO_QUEUES, &steps, &[])).contains(&FindingKind::Race)
    };
    assert!(races(r#"Work(time: "1s")"#, ""));
    assert!(races(r#"Finish(queue: "b")"#, ""));
    assert!(races(r#"Wait(events: "w", timeout: "1ns")"#, ""));
    assert!(races(r#"Callback(event: "w", on: Started, steps: [Signal(event: "u")])"#, r#""u""#));
    assert!(!races("Flush()", r#""w""#));
    assert!(!races(r#"Marker(name: "m", queue: "a")"#, r#""m""#));
    assert!(!races(r#"Callback(event: "w", steps: [Signal(event: "u")])"#, r#""u""#));
    for wait in [
        r#"Finish(queue: "a")"#,
        r#"Poll(event: "w", every: "1us")"#,
        r#"Read(queue: "a", time: "1us", blocking: true)"#,
    ] {
        assert!(!races(wait, ""), "{wait}");
    }
    let readers = r#"Kernel(time: "1us", reads: "x"), Kernel(time: "1us", reads: "x"), Barrier(), Fill(time: "1us", writes: "x")"#;
    assert_eq!(findings(&scenario(UNORDERED, readers, &[])), []);
    let task = r#"Task(kernels: [(time: "1us", writes: "x"), (time: "1us", reads: "x")])"#;
    assert_eq!(findings(&scenario("", task, &[])), [FindingKind::Race]);
}

#[test]
fn check_reports_unset_events_and_notes_what_is_merely_wasteful() {
    assert_eq!(
        findings(&scenario("", r#"UserEvent(name: "u")"#, &[])),
        [FindingKind::NeverSignalled]
    );
    assert_eq!(
        findings(&scenario("", r#"UserEvent(name: "u"), Poll(event: "u", every: "1us")"#, &[])),
        [FindingKind::Deadlock]
    );
    let twice = r#"Kernel(name: "a", time: "1us"), Kernel(name: "b", time: "1us", after: "a"), Wait(events: "b"), Wait(events: "a")"#;
    assert_eq!(findings(&scenario("", twice, &[])), [FindingKind::RedundantWait; 2]);
    assert_eq!(findings(&example("channels")), [FindingKind::SharedChannel]);
    let folder = Folder::new();
    assert_has(&folder.ok("check @scenarios/channels.ron"), &["ok, 1 note"]);
    assert_eq!(folder.cmdsim("check @scenarios/overlap.ron @scenarios/missing-flush.ron").code, 1);
}

/// `slow` runs p from 0 to 4 ms, and q from 6 to 10. `fast` is released at 1 ms, and runs u from 4 to 6.
const TWO_LOOPS: &str = r#"Scenario(queues: [(name: "a"), (name: "b")], threads: [
    (name: "a", steps: [Repeat(name: "slow", times: 1, every: "20ms", deadline: "20ms", steps: [
        Kernel(name: "p", queue: "a", time: "4ms"), Kernel(name: "q", queue: "a", time: "4ms"),
    ])]),
    (name: "b", steps: [Repeat(name: "fast", times: 2, every: "10ms", offset: "1ms", deadline: "3ms", steps: [
        Kernel(name: "u", queue: "b", time: "2ms"),
    ])]),
])"#;

#[test]
fn the_verdict_names_the_loop_that_misses_and_counts_a_pass_s_own_kernels_as_its_own() {
    assert_has(
        &Folder::new().with("s.ron", TWO_LOOPS).ok("explain s.ron"),
        &[
            "The loop fast misses 1 of 2 deadlines.",
            "in pass 0: 5 ms, of which 60% is waiting for units (p)",
            "slow in pass 0: 10 ms, of which 80% is kernels",
        ],
    );
}

#[test]
fn a_run_that_is_cut_off_before_any_pass_is_decided_is_not_called_schedulable() {
    let folder = Folder::new().with("s.ron", TWO_LOOPS);
    let sweep = |until| {
        folder
            .cmdsim(&format!(
                "sweep s.ron --vary policy=fifo,edf --metric schedulable --until {until}"
            ))
            .out
    };
    assert!(!sweep("2ms").contains('%') && !sweep("2ms").contains("Best"), "{}", sweep("2ms"));
    // Here u is done by 2 ms, but has no deadline.
    let free = TWO_LOOPS
        .replace(r#"offset: "1ms", deadline: "3ms","#, "")
        .replace(r#"(name: "b")"#, r#"(name: "b", priority: High)"#);
    let report = Folder::new()
        .with("s.ron", free)
        .cmdsim("sweep s.ron --vary seed=1 --metric schedulable --until 3ms")
        .out;
    assert!(!report.contains('%'), "{report}");
    assert_has(&report, &["no deadline had been met"]);
    assert_has(
        &sweep("5ms"),
        &[" 0%", "in 2 runs, only what happened before the time limit counts"],
    );
}

#[test]
fn a_sweep_says_which_runs_are_in_doubt() {
    let text = r#"Scenario(gpus: 2, queues: [(name: "q", count: 2, gpu: "{i}"), (name: "urgent", priority: High)], host: [
        AllReduce(queue: "q0", size: "100MB"), AllReduce(queue: "q1", size: "100MB"),
        Work(time: "100us"), Kernel(queue: "urgent", time: "100us"),
    ])"#;
    let folder = Folder::new().with("s.ron", text);
    let report = folder.ok("sweep s.ron --vary preemption=group,instant -o s.csv");
    assert_has(&report, &["the figures of 1 run are in doubt", "In point 1,"]);
    let messages = column(&folder.read("s.csv"), "message");
    assert_eq!(messages[0], "");
    assert_has(&messages[1], &["was stopped during its exchange"]);
}

#[test]
fn a_backlog_is_not_counted_as_the_last_pass_s_own_work() {
    // Pass 5 is released at 10 ms, and runs from 15 to 18.
    let steps =
        r#"Repeat(times: 6, every: "2ms", steps: [Kernel(name: "k", time: "3ms"), Finish()])"#;
    assert_has(
        &scenario("", steps, &[]).explain().unwrap().to_string(),
        &["pass 5: 8 ms, of which 62% is waiting for commands outside that pass (k)"],
    );
}
