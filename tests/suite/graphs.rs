//! Graph launches, and the what-if that makes them.

use cmdsim::WhatIf;

use crate::support::*;

const COSTS: &[&str] = &[
    "calls.kernel=10us",
    "latency.gap=5us",
    "calls.graph=2us",
    "calls.graph_root=1us",
    "latency.graph=3us",
    "latency.graph_gap=1us",
];

fn node(name: &str, time: u32, after: &str) -> String {
    format!(r#"Kernel(name: "{name}", time: "{time}us", share: 0.25, after: [{after}]),"#)
}

/// The times of the commands with a name of one letter.
fn named_runs(fields: &str, steps: &str, settings: &[&str]) -> String {
    let all = runs(&run_on(fields, steps, settings));
    all.split(", ").filter(|run| run.find(' ') == Some(1)).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_chain_costs_one_call_and_a_graphs_gaps() {
    let nodes = node("a", 4, "") + &node("b", 4, r#""a""#) + &node("c", 4, r#""b""#);
    let steps =
        format!(r#"GraphLaunch(name: "g", commands: [{nodes}]), Kernel(name: "k", time: "1us")"#);
    assert_eq!(named_runs("", &steps, COSTS), "a 5-9, b 10-14, c 15-19, g 19-19, k 24-25");
}

#[test]
fn only_their_own_after_orders_the_commands_in_any_written_order() {
    let nodes = [
        node("d", 1, r#""b", "c""#),
        node("b", 2, r#""a""#),
        node("c", 7, r#""a""#),
        node("a", 4, ""),
    ];
    let steps = format!(r#"GraphLaunch(name: "g", commands: [{}])"#, nodes.concat());
    for fields in ["", UNORDERED] {
        assert_eq!(named_runs(fields, &steps, &[]), "a 0-4, b 4-6, c 4-11, d 11-12, g 12-12");
    }
}

#[test]
fn each_further_root_adds_to_the_call_and_starts_as_much_later() {
    let steps = format!(
        "GraphLaunch(commands: [{}])",
        ["a", "b", "c"].map(|name| node(name, 9, "")).concat()
    );
    assert_eq!(named_runs("", &steps, COSTS), "a 5-14, b 6-15, c 7-16");
}

#[test]
fn a_graph_comes_after_its_queue_and_wait_list_and_holds_its_queue_until_all_of_it_has_ended() {
    let steps = format!(
        r#"Write(name: "w", queue: "b", time: "6us"), Copy(name: "p", queue: "a", time: "3us"),
        GraphLaunch(name: "g", queue: "a", after: "w", commands: [{}]), Copy(name: "n", queue: "a", time: "1us")"#,
        node("x", 2, "") + &node("y", 5, "")
    );
    assert_eq!(
        named_runs(TWO_QUEUES, &steps, &[]),
        "w 0-6, p 0-3, x 6-8, y 6-11, g 11-11, n 11-12"
    );
    let longer = steps.replace("3us", "8us");
    assert_eq!(
        named_runs(TWO_QUEUES, &longer, &[]),
        "w 0-6, p 0-8, x 8-10, y 8-13, g 13-13, n 13-14"
    );
}

#[test]
fn what_a_graph_cannot_hold_is_refused() {
    for (commands, advice) in [
        ("", "at least one command"),
        (r#"Kernel(queue: "q", time: "1us")"#, "give the GraphLaunch the `queue`"),
        (r#"Read(size: "1MB", blocking: true)"#, "move it out of the graph"),
        (r#"GraphLaunch(commands: [Marker()])"#, "cannot hold another"),
        (r#"Marker(name: "a", after: "b"), Marker(name: "b", after: "a")"#, "cycle"),
    ] {
        let text = format!("Scenario(host: [GraphLaunch(commands: [{commands}])])");
        assert_has(&Folder::new().with("s.ron", text).refused("run s.ron"), &["s.ron:1:", advice]);
    }
}

#[test]
fn a_capture_takes_whole_loops_and_ends_at_a_sync_or_long_work() {
    let makespan = |steps: &str| {
        let captured =
            scenario("", steps, COSTS).with_what_if(&WhatIf::graph("k").unwrap()).unwrap();
        checked(&captured).makespan()
    };
    let k = r#"Kernel(label: "k", time: "4us")"#;
    // The call, the latency, three kernels and two gaps.
    assert_eq!(makespan(&format!(r#"{k}, Work(time: "50us"), {k}, {k}"#)), us(19));
    assert_eq!(makespan(&format!(r#"Repeat(times: 3, steps: [{k}, Work(time: "50us")])"#)), us(19));
    assert_eq!(makespan(&format!("Repeat(times: 3, steps: [{k}, {k}, Finish()])")), us(3 * 14));
    assert_eq!(makespan(&format!(r#"{k}, Work(time: "2ms"), {k}"#)), us(2 + 2_000 + 9));
    for (work, time) in [(r#"time: "900us""#, 900), (r#"label: "load", time: "50us""#, 50)] {
        let steps = format!("Repeat(times: 3, steps: [Work({work}), {k}])");
        assert_eq!(makespan(&steps), us(3 * (time + 2) + 3 + 4));
    }
}

#[test]
fn an_import_writes_a_recorded_graph_as_one() {
    let folder = Folder::new();
    folder.ok("import @tests/data/pytorch/resnet18-graph.json.gz -o s.ron");
    assert_has(&folder.read("s.ron"), &["GraphLaunch("]);
    let report = folder.ok("compare s.ron @tests/data/pytorch/resnet18-graph.json.gz");
    assert_has(&report, &["Makespan error 0.00%", "End error 0.00%"]);
}

#[test]
fn a_capture_keeps_the_recorded_waits_for_room_and_says_what_it_doubts() {
    let captured = |trace: &str| {
        let report = json(
            &Folder::new().ok(&format!("run @tests/data/pytorch/{trace}.json.gz --graph . --json")),
        );
        (
            report["device_span_ns"].as_u64().unwrap() / 1_000,
            report["changes"][0]["warnings"].to_string(),
        )
    };
    // Each of its twelve products fills the GPU, and alone takes 350 µs.
    let (span, warnings) = captured("gemms-two-streams");
    assert!(span >= 12 * 350, "{span}");
    assert_has(&warnings, &["ran beside others when recorded"]);
    assert_has(&captured("resnet50-graph").1, &["in graphs already"]);
}

#[test]
fn the_join_of_a_graph_is_no_redundant_wait() {
    let findings = cmdsim::Scenario::load("scenarios/graph-launch.ron").unwrap().check().unwrap();
    assert!(findings.is_empty(), "{findings:?}");
}
