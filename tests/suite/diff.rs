//! `cmdsim diff`.

use cmdsim::Diff;

use crate::support::*;

fn parts(diff: &Diff) -> Vec<(&str, f64)> {
    diff.changes_ns().map(|(name, ns)| (name, ns / 1e3)).filter(|(_, us)| *us != 0.0).collect()
}

#[test]
fn parts_worked_out_by_hand_add_up_in_both_directions() {
    let program = |conv: u32, extra: &str, hidden: u32| {
        let steps = format!(
            r#"Kernel(name: "conv", queue: "a", time: "{conv}us", share: 0), Kernel(name: "hidden", queue: "b", time: "{hidden}us", share: 0),
            Finish(), {extra} Kernel(name: "relu", queue: "a", time: "2us")"#
        );
        scenario(TWO_QUEUES, &steps, &[])
    };
    let check = r#"Range(name: "check", steps: [Work(time: "3us"), Read(queue: "a", time: "4us", blocking: true)]),"#;
    let (before, after) = (program(50, "", 10), program(30, check, 20));
    // The kernel that grew was off the critical path in both.
    assert_eq!(parts(&before.diff(&after, None).unwrap()), [("conv", -20.0), ("check", 7.0)]);
    assert_eq!(parts(&after.diff(&before, None).unwrap()), [("conv", 20.0), ("check", -7.0)]);
    assert_has(
        &before.diff(&after, None).unwrap().to_string(),
        &["52 µs to 39 µs", "check (new)", "50 µs → 30 µs"],
    );
    assert_has(&before.diff(&before, None).unwrap().to_string(), &["Nothing is new or gone"]);
}

#[test]
fn the_real_change_comes_first_on_real_pairs() {
    let folder = Folder::new();
    for (before, after, change) in [
        ("resnet18-eager", "resnet18-graph", "the host's work and launches"),
        ("gpt2-train-fp32", "gpt2-train-tf32", "aten::mm"),
        ("resnet18-train-item", "resnet18-train-noitem", "aten::item"),
        ("mlp-serial", "mlp-prefetch", "overlap: 2 streams in place of 1"),
        ("logging-check", "logging-nocheck", "debug_check"),
    ] {
        let diff = json(&folder.ok(&format!("diff @tests/data/pytorch/{before}.json.gz @tests/data/pytorch/{after}.json.gz --json -o d.svg")));
        let changes = diff["changes"].as_array().unwrap();
        let sum: f64 = changes.iter().map(|change| change["change_ns"].as_f64().unwrap()).sum();
        let whole =
            diff["b"]["makespan_ns"].as_f64().unwrap() - diff["a"]["makespan_ns"].as_f64().unwrap();
        assert!(
            changes[0]["name"] == change && (sum - whole).abs() < 0.01,
            "{before}: {}",
            changes[0]
        );
        assert_has(&folder.read("d.svg"), &[change.rsplit('\'').next().unwrap(), "saves time"]);
    }
}

#[test]
fn a_run_that_does_not_end_is_refused() {
    let folder = Folder::new().with("s.ron", r#"Scenario(host: [Kernel(time: "2ms")])"#);
    assert_has(&folder.refused("diff s.ron s.ron --until 1ms"), &["does not reach its end"]);
}

#[test]
fn more_syncs_a_moved_line_and_a_renamed_annotation_are_seen_for_what_they_are() {
    let syncing = |every: usize| {
        let sync = |n: usize| {
            if n.is_multiple_of(every) { r#"Range(name: "log", steps: [Finish()]),"# } else { "" }
        };
        let steps: String = (1..=4)
            .map(|n| format!(r#"Work(time: "5us"), Kernel(time: "10us"), {}"#, sync(n)))
            .collect();
        scenario("", &steps, &[])
    };
    assert_eq!(parts(&syncing(2).diff(&syncing(1), None).unwrap()), [("log", 10.0)]);

    let edited = |name: &str, line: u32, time: u32| {
        let frame = format!(
            r#"Range(name: "a.py({line}): f", kind: Line, steps: [Kernel(time: "{time}us")]),"#
        );
        scenario(
            "",
            &format!(r#"Range(name: "{name}", steps: [{frame}]), {}"#, frame.repeat(2)),
            &[],
        )
    };
    let diff =
        edited("old", 10, 5).diff(&edited("new", 12, 6), Some(cmdsim::Grouping::Line)).unwrap();
    assert_eq!(parts(&diff), [("a.py(10): f", 3.0)]);

    let loading = |name: &str, time: u32| {
        scenario("", &format!(r#"Range(name: "{name}", steps: [Work(time: "{time}us")])"#), &[])
    };
    assert_eq!(
        parts(&loading("load", 8).diff(&loading("fetch", 9), None).unwrap()),
        [("load", 1.0)]
    );
}
