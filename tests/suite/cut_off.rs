//! A run that `--until` stops must not look better than it is.

use cmdsim::testing::{Coverage, for_all};
use cmdsim::{Duration, FindingKind, Scenario, Status, Trace};

use crate::support::*;

const OVERLOAD: &str = r#"Repeat(name: "r", times: 100000, every: "1ms", deadline: "5ms", steps: [Kernel(name: "k", time: "2ms"), Wait(events: "k")])"#;

fn summary(scenario: &Scenario, until_us: u64) -> serde_json::Value {
    json(&checked(&scenario.with_time_limit(us(until_us))).summary().to_json())
}

#[test]
fn a_starved_loop_has_every_miss_and_no_percentile() {
    let low = r#"Repeat(times: 1000, every: "10ms", offset: "1ms", deadline: "5ms", steps: [Kernel(name: "k", queue: "b", time: "1ms"), Wait(events: "k")])"#;
    let starved = scenario(
        &format!(r#"{TWO_QUEUES}, threads: [(name: "low", steps: [{low}])]"#),
        r#"Kernel(queue: "a", time: "1s")"#,
        &[],
    );
    // The deadlines are at 6, 16, .. 96 ms, and the first pass has waited since 1 ms.
    let report = summary(&starved, 100_000);
    let figures = &report["loops"][0];
    assert_eq!(
        [&figures["deadline_misses"], &figures["unfinished"], &report["max_response_ns"]],
        [10, 10, 99_000_000]
    );
    assert!(
        ["p50", "p90", "p99", "max"]
            .iter()
            .all(|rank| figures[format!("{rank}_response_ns")].is_null())
    );
    assert_eq!(report["longest"][0]["unfinished"], true);
}

#[test]
fn releases_that_an_overloaded_thread_has_not_reached_count() {
    // Pass i responds in i + 2 ms. Passes 4 to 995 are due by 1 s, and 500 are done.
    let report = summary(&scenario("", OVERLOAD, &[]), 1_000_000);
    let figures = &report["loops"][0];
    assert_eq!(
        [&report["deadline_misses"], &figures["passes"], &figures["unfinished"]],
        [992, 1_001, 501]
    );
    // The last two releases are too recent to judge, so the median is the 500th of 999.
    assert_eq!(figures["p50_response_ns"], 501_000_000);
    assert!(figures["p90_response_ns"].is_null());
}

#[test]
fn a_pass_that_has_only_just_begun_spoils_no_figure() {
    let healthy = scenario("", &OVERLOAD.replace("\"1ms\"", "\"3ms\""), &[]);
    assert_eq!(summary(&healthy, 10_000)["loops"][0]["max_response_ns"], 2_000_000);
}

#[test]
fn a_command_whose_call_has_begun_has_a_row() {
    let steps = r#"Kernel(time: "1us"), Kernel(name: "late", time: "1us")"#;
    let trace = checked(&scenario("", steps, &["calls.kernel=4us"]).with_time_limit(us(6)));
    let late = trace.command("late").unwrap();
    assert_eq!((late.status(), late.queued(), late.flushed()), (Status::Queued, at(4), None));
}

#[test]
fn a_limit_never_lowers_the_misses_that_were_due() {
    let due = |trace: &Trace, until: Duration| {
        let passes = trace.timed_loops().into_iter().flat_map(|timed| timed.passes);
        passes.filter(|pass| pass.missed && pass.deadline <= Some(until.into())).count()
    };
    let misses = std::sync::atomic::AtomicUsize::new(0);
    let keeps_them = |scenario: &Scenario| {
        let whole = scenario.run()?;
        for until in [0.2, 0.5, 0.8].map(|share| whole.makespan().scaled(share)) {
            let cut = scenario.with_time_limit(until).run()?;
            assert_eq!(due(&cut, until), due(&whole, until), "until {until:?}");
            misses.fetch_add(due(&cut, until), std::sync::atomic::Ordering::Relaxed);
        }
        Ok(())
    };
    for_all(0..4_000, Coverage::Everything, keeps_them).unwrap();
    assert!(misses.into_inner() > 100);
}

#[test]
fn check_compare_and_sweep_say_that_they_saw_only_a_part() {
    let findings = scenario("", OVERLOAD, &[]).with_time_limit(us(9_000)).check().unwrap();
    assert_eq!(
        findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(),
        [FindingKind::CutOff]
    );

    let folder = Folder::new().with("s.ron", format!("Scenario(host: [{OVERLOAD}])"));
    folder.ok("run s.ron --until 9ms -o cut.csv");
    assert_has(&folder.ok("compare cut.csv cut.csv"), &["a run was cut off"]);
    let table = folder.ok("sweep s.ron --until 9ms --vary scale:k=1,2");
    assert!(!table.contains("Best") && !table.contains("no difference"), "{table}");
}

#[test]
fn a_sweep_gives_no_figure_that_leaves_out_the_runs_that_were_cut_off() {
    let folder =
        Folder::new().with("s.ron", r#"Scenario(host: [Kernel(time: "uniform(1ms, 9ms)")])"#);
    let table = folder.ok("sweep s.ron --until 3ms --seeds 200");
    // About a quarter finish, so only the 5th percentile is known.
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert!(matches!(row[..], ["-", "-", _, "ms", "-", "-", _]), "{table}");
    assert_has(
        &folder.cmdsim("explain s.ron --until 1ms").out,
        &["only the run up to the time limit"],
    );
}
