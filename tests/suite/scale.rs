//! Runs far beyond the usual size: their results, and what happens when memory runs out.

use cmdsim::{FindingKind, Part};

use crate::support::*;

#[test]
fn a_kernel_of_many_waves_is_one_stretch_of_the_critical_path() {
    // 32 groups at once, so 100,000 waves with 99,999 turnarounds.
    let steps = r#"Kernel(groups: 3200000, group_size: 1024, group_time: "2us")"#;
    let trace = scenario("", steps, &["units.turnaround=1us"]).run().unwrap();
    let path: Vec<_> = trace.critical_path().iter().map(|s| (s.part, s.duration())).collect();
    assert_eq!(path, [(Part::Kernels, us(299_999))]);
}

#[test]
fn an_inner_timed_loop_waits_for_its_own_clock_and_not_an_earlier_ones() {
    let steps = r#"Repeat(times: 2, steps: [Repeat(times: 1, offset: "5us", steps: []), Work(time: "3us")])"#;
    let trace = run("", steps);
    let path: Vec<_> = trace.critical_path().iter().map(|s| (s.part, s.duration())).collect();
    assert_eq!(path, [(Part::ClockWait, us(5)), (Part::HostWork, us(3))].repeat(2));
}

#[test]
fn check_follows_an_order_through_a_long_queue_and_finds_the_one_race() {
    let steps = |sync| {
        format!(
            r#"Repeat(times: 20000, steps: [Write(queue: "a", size: "1kB", writes: "x{{i}}")]), {sync}
        Repeat(times: 20000, steps: [Kernel(queue: "b", time: "1us", reads: "x{{i}}")])"#
        )
    };
    let findings = |sync| -> Vec<_> {
        scenario(TWO_QUEUES, &steps(sync), &[])
            .check()
            .unwrap()
            .iter()
            .map(|finding| finding.kind)
            .collect()
    };
    assert_eq!((findings("Finish(),"), findings("")), (vec![], vec![FindingKind::Race]));
}

#[test]
fn a_call_on_every_queue_costs_nothing_for_those_that_are_idle() {
    let trace = scenario(
        r#"queues: [(name: "q", count: 100000)]"#,
        "Repeat(times: 300000, steps: [Flush(), Finish()])",
        &["calls.sync=1us"],
    )
    .run();
    assert_eq!(trace.unwrap().makespan(), us(300_000));
}

#[cfg(target_os = "linux")]
#[test]
fn lack_of_memory_is_an_error_and_a_cut_run_needs_none() {
    let text = r#"Scenario(host: [Repeat(times: 40000000, steps: [Kernel(time: "1us"), Work(time: "1us")])])"#;
    let folder = Folder::new().with("s.ron", text);
    let capped = |flags: &str| {
        let line = format!(r#"ulimit -v 500000; exec "$0" run s.ron -o s.csv {flags}"#);
        let mut shell = std::process::Command::new("sh");
        let output = shell
            .args(["-c", &line, env!("CARGO_BIN_EXE_cmdsim")])
            .current_dir(folder.path(""))
            .output()
            .unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
            folder.path("s.csv").exists(),
        )
    };
    let (code, report, wrote) = capped("");
    assert_eq!((code, wrote), (Some(2), false));
    assert_has(&report, &["out of memory", "--until"]);
    assert_eq!(capped("--until 1ms"), (Some(0), "wrote s.csv\n".to_owned(), true));
}

#[test]
fn waves_that_only_contention_causes_count_towards_the_limit() {
    // Alone, 32 groups run at once; beside the share, 16.
    let beside = |groups: u32| {
        let steps = format!(
            r#"Kernel(queue: "a", time: "1000s", share: 0.5),
            Kernel(name: "k", queue: "b", groups: {groups}, group_size: 1024, group_time: "1us")"#
        );
        scenario(TWO_QUEUES, &steps, &[]).run().map(|trace| trace.command("k").unwrap().duration())
    };
    assert_eq!(beside(1_600_000_000), Ok(Some(us(100_000_000))));
    assert_has(
        &beside(1_600_000_001).unwrap_err().to_string(),
        &["100,000,000 waves", "scenario:2:"],
    );
}
