//! What `explain` and what-ifs advise is true, safe and can be repeated.

use crate::support::*;

fn explained(folder: &Folder, file: &str) -> serde_json::Value {
    json(&folder.ok(&format!("explain {file} --json")))
}

#[test]
fn a_suggestions_flags_give_its_makespan() {
    let (folder, file) = (Folder::new(), "@tests/data/pytorch/resnet18-eager.json.gz");
    let mut repeated = 0;
    for file in [file, "@scenarios/blur.ron", "@scenarios/channels.ron"] {
        for suggestion in explained(&folder, file)["suggestions"].as_array().unwrap() {
            let Some(flags) = suggestion["flags"].as_str() else { continue };
            let output = folder
                .command(&format!("run {file} --json"))
                .args(shlex::split(flags).unwrap())
                .output()
                .unwrap();
            let summary = json(&String::from_utf8(output.stdout).unwrap());
            assert_eq!(summary["makespan_ns"], suggestion["makespan_ns"], "{flags}");
            repeated += 1;
        }
    }
    assert!(repeated >= 3);
    // The graph that really replaced this program's launches took 1.82 ms.
    let best = &explained(&folder, file)["suggestions"][0];
    assert_has(best["change"].as_str().unwrap(), &["CUDA graph"]);
    assert!((best["makespan_ns"].as_f64().unwrap() / 1.82e6 - 1.0).abs() < 0.1);
}

#[test]
fn a_sync_that_prevents_a_race_is_kept() {
    let text = |buffer| {
        format!(
            r#"Scenario({TWO_QUEUES}, host: [Write(queue: "a", size: "50MB", writes: "x"), Finish(),
        Kernel(queue: "b", time: "5ms", reads: "{buffer}"), Finish()])"#
        )
    };
    let folder = Folder::new().with("needed.ron", text("x")).with("idle.ron", text("y"));
    assert_has(&folder.ok("explain idle.ron"), &["-50% to 5 ms no sync at line 1"]);
    assert!(!folder.ok("explain needed.ron").contains("no sync"));
    assert_has(&folder.ok("run needed.ron --drop-syncs"), &[r#"warning: it makes a race on "x""#]);
    assert!(!folder.ok("run idle.ron --drop-syncs").contains("race"));
}

#[test]
fn a_host_on_the_path_beside_a_busy_device_is_not_called_the_bound() {
    let steps = r#"Repeat(times: 20, steps: [Work(time: "10us"), Kernel(time: "{t}")])"#;
    let headline = |time| {
        scenario(&format!(r#"params: {{"t": "{time}"}}"#), steps, &[])
            .explain()
            .unwrap()
            .headline()
            .to_owned()
    };
    // 20 kernels of 9.5 in a run of 209.5, or of 1 in a run of 201.
    assert_has(&headline("9.5us"), &["Balanced", "idle for only 9%"]);
    assert_has(&headline("1us"), &["Host-bound", "idle for 90%", "faster kernels will not help"]);
}

#[test]
fn a_long_recorded_delay_is_not_blamed_on_launches() {
    let headline = |latency| {
        scenario("", &format!(r#"Kernel(time: "10us", latency: "{latency}")"#), &[])
            .explain()
            .unwrap()
            .headline()
            .to_owned()
    };
    assert_has(&headline("990us"), &["Mostly unexplained", "99%"]);
    assert_has(&headline("30us"), &["Launch-bound", "75%"]);
}

#[test]
fn timed_loops_are_judged_by_misses_and_response() {
    let text = r#"Scenario(params: {"t": "8ms"}, host: [Repeat(times: 50, every: "10ms", deadline: "5ms", steps: [Kernel(name: "k", time: "{t}")])])"#;
    let folder = Folder::new().with("s.ron", text);
    assert_has(
        &folder.ok("explain s.ron"),
        &["main 50 8 ms 8 ms 8 ms 8 ms 50", "-50% to 4 ms 0 misses k twice as fast"],
    );
    assert_has(&folder.ok("run s.ron --scale k=0.5"), &["498 ms 8 ms 50", "494 ms 1.01× 4 ms 0"]);
    assert_has(
        &folder.ok("sweep s.ron --vary t=8ms,3ms -o s.svg"),
        &["Best: t=3ms, with 3 ms as the worst response of main"],
    );
    assert_has(&folder.read("s.svg"), &["Worst response of main (ms)", "misses a deadline"]);
}

#[test]
fn a_failed_pass_misses_its_deadline() {
    let steps = r#"Repeat(times: 2, every: "10ms", deadline: "5ms", steps: [Kernel(name: "a", time: "1ms")])"#;
    let loops = run(r#"faults: [(command: "a#0", error: -5)]"#, steps).timed_loops();
    let passes: Vec<_> = loops[0].passes.iter().map(|pass| (pass.failed, pass.missed)).collect();
    assert_eq!(passes, [(true, true), (false, false)]);
}

#[test]
fn a_change_that_does_nothing_says_so() {
    let (folder, trace) = (Folder::new(), "@tests/data/pytorch/mlp-serial.json.gz");
    assert_has(
        &folder.cmdsim(&format!("run {trace} --set link.write=1GB/s")).err,
        &["keep their recorded times"],
    );
    let sweep = folder
        .ok(&format!("sweep {trace} --vary link.write=1GB/s,2GB/s --vary overlap:HtoD=false,true"));
    assert_has(&sweep, &["link.write makes no difference"]);
    assert_eq!(sweep.matches("no difference").count(), 1);
}

#[test]
fn a_name_pasted_from_a_report_matches_itself() {
    let before =
        scenario("", r#"Write(label: "Memcpy HtoD (Pinned -> Device)", time: "4us")"#, &[]);
    let what_if = cmdsim::WhatIf::scale("Memcpy HtoD (Pinned -> Device)", 0.5).unwrap();
    assert_eq!(before.with_what_if(&what_if).unwrap().run().unwrap().makespan(), us(2));
}

#[test]
fn kernels_of_one_template_are_told_apart() {
    let label = "void cutlass::Kernel2<ns::cutlass_80_simt_sgemm_128x64>(cutlass_80_simt_sgemm_128x64::Params)";
    let summary =
        run("", &format!(r#"Kernel(label: "{label}", time: "1us")"#)).summary().to_string();
    assert_has(&summary, &["1 µs Kernel2<cutlass_80_simt_sgemm_128x64> Kernel on"]);
}

#[test]
fn a_faster_link_does_not_shorten_the_setup_of_a_copy() {
    let text = r#"Scenario(host: [Write(size: "1MB"), Write(time: "600us")])"#;
    let folder = Folder::new().with("s.ron", text);
    let report = explained(&folder, "s.ron --set link.write=1GB/s --set link.setup=200us");
    let mut suggestions = report["suggestions"].as_array().unwrap().iter();
    let faster = suggestions.find(|found| found["change"] == "a link twice as fast").unwrap();
    // 200 µs of setup, half of 1 ms, and half of 600 µs.
    assert_eq!(faster["makespan_ns"].as_f64(), Some(1_000_000.0));
}

#[test]
fn a_wait_for_units_is_split_among_those_that_held_them() {
    let text = |faults: &str| {
        format!(
            r#"Scenario(queues: [(name: "q", count: 3)], faults: [{faults}], host: [Kernel(name: "hog", queue: "q0", time: "100ms"),
            Kernel(name: "tiny", queue: "q1", time: "10us"), Kernel(name: "me", queue: "q2", time: "1ms"), Work(time: "1ms")])"#
        )
    };
    let waits = |faults| {
        let report = Folder::new()
            .with("s.ron", text(faults))
            .cmdsim("explain s.ron --command me --json")
            .out;
        let waits = json(&report)["waits"].as_array().unwrap().clone();
        waits
            .iter()
            .map(|wait| format!("{} {}", wait["behind"], wait["duration_ns"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(waits(""), [r#""hog" 100000000"#, r#""tiny" 10000"#]);
    assert_eq!(waits(r#"(command: "hog", hang: true)"#), [r#""hog" 1000000"#]);
}
