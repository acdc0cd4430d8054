//! Predictions against real measurements, and the explanations of them.

use cmdsim::testing::{Coverage, for_all};
use cmdsim::{Part, Scenario, Time};

use crate::support::*;

#[test]
fn the_h100_preset_predicts_its_measurements() {
    let report = json(&Folder::new().ok("compare @tests/data/h100 --except micro --json"));
    assert_eq!(report["count"], 82);
    assert!(report["mean_makespan_error_pct"].as_f64().unwrap() <= 0.9, "{report}");
    assert!(report["mean_end_error_pct"].as_f64().unwrap() <= 0.8, "{report}");
    // The hardware itself runs dag-5 in either of two orders, 12% apart.
    for score in report["scenarios"].as_array().unwrap() {
        assert!(
            score["makespan_error_pct"].as_f64().unwrap()
                <= if score["name"] == "dag-5" { 9.0 } else { 7.0 },
            "{score}"
        );
    }
}

#[test]
fn the_presets_predict_real_kernels_side_by_side() {
    for (set, count, mean, worst) in [
        ("h100-kernels/varied", 36, 7.0, 25.0),
        ("h100-kernels/filling", 180, 4.0, 35.0),
        ("h100-kernels/sharing", 88, 10.0, 65.0),
        ("h100-kernels/mixed", 60, 10.5, 40.0),
        ("h100-kernels/unseen", 60, 11.0, 90.0),
        ("h200-kernels", 60, 12.0, 60.0),
    ] {
        let report = json(&Folder::new().ok(&format!("compare @tests/data/{set} --json")));
        let errors = ["mean", "max"]
            .map(|which| report[format!("{which}_makespan_error_pct")].as_f64().unwrap());
        assert!(
            report["count"] == count && errors[0] <= mean && errors[1] <= worst,
            "{set}: {errors:?}"
        );
    }
}

#[test]
fn graphs_pageable_copies_host_functions_and_the_legacy_queue_are_predicted_on_their_machine() {
    for (set, limits) in [
        ("cuda", &[("chains", 3.0), ("branches", 4.0), ("pageable", 8.0), ("hostfn", 5.0)][..]),
        ("legacy", &[("legacy", 1.0)]),
    ] {
        let command = format!(
            "compare @tests/data/h100-{set} --device @tests/data/h100-cuda-machine.ron --json"
        );
        let report = json(&Folder::new().ok(&command));
        for (family, limit) in limits {
            let errors = ["makespan", "end"].map(|of| {
                report["families"][family][format!("mean_{of}_error_pct")].as_f64().unwrap()
            });
            assert!(errors.iter().all(|error| error <= limit), "{family}: {errors:?}");
        }
    }
}

#[test]
fn time_slices_and_partitions_are_predicted_without_having_been_fitted() {
    let report = json(&Folder::new().ok("compare @tests/data/h100-sharing --json"));
    for (family, limits) in
        [("slices", [1.5, 2.0]), ("tenants", [1.5, 2.0]), ("partitions", [1.0, 1.0])]
    {
        let errors = ["makespan", "end"]
            .map(|of| report["families"][family][format!("mean_{of}_error_pct")].as_f64().unwrap());
        assert!(errors[0] <= limits[0] && errors[1] <= limits[1], "{family}: {errors:?}");
    }
}

#[test]
fn the_h100_preset_is_what_calibrate_makes_of_the_measurements() {
    let folder = Folder::new();
    let folders = ["", "-cuda", "-contexts", "-kernels/sharing", "-kernels/varied"]
        .map(|name| format!("--from @tests/data/h100{name}"))
        .join(" ");
    assert_has(
        &folder.ok(&format!("calibrate {folders} -o h100.ron")),
        &["73 scenarios that it was not fitted to"],
    );
    // The links between GPUs are fitted to public measurements, which the external tests read.
    let but_links = |text: String| {
        let [from, to] = ["    network: (", "    counter: ("].map(|part| text.find(part).unwrap());
        format!("{}{}", &text[..from], &text[to..])
    };
    let fitted = but_links(folder.read("h100.ron"));
    assert!(but_links(folder.ok("devices h100")).ends_with(&fitted), "{fitted}");
}

#[test]
fn every_measured_scenario_obeys_the_invariants_and_charts() {
    let files = std::fs::read_dir(root().join("tests/data/h100"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let charts = files.filter(|path| path.to_string_lossy().ends_with(".ron.gz")).map(|path| {
        let svg = cmdsim::Chart::timeline(&checked(&Scenario::load(path).unwrap()), ..).to_svg();
        roxmltree::Document::parse(&svg).unwrap();
    });
    assert_eq!(charts.count(), 103);
}

const TWO_KERNELS: &str =
    r#"Scenario(host: [Kernel(name: "a", time: "4us"), Kernel(time: "6us"), Work(time: "12us")])"#;
const MEASURED: &str = "name,kind,call_ns,return_ns,started_ns,finished_ns\na,Kernel,0,10,1000,5000\n,Kernel,10,20,5000,13000\n,Work,20,16000,,\n";

#[test]
fn compare_gives_the_errors_worked_out_by_hand_in_either_order() {
    let folder = Folder::new().with("s.ron", TWO_KERNELS).with("m.csv", MEASURED);
    folder.ok("run s.ron -o r.csv");
    // 12 against 16 is 25%; the ends are off by 1 and 3, a mean of 2 in 16.
    for files in ["s.ron m.csv", "m.csv s.ron", "r.csv m.csv"] {
        let report = json(&folder.ok(&format!("compare {files} --json -o both.svg")));
        assert_eq!([&report["makespan_error_pct"], &report["end_error_pct"]], [25.0, 12.5]);
        assert_eq!(report["differences"][0]["name"], "Kernel@1");
    }
    assert_has(&folder.read("both.svg"), &["Simulated: 12 µs", "Measured: 16 µs"]);
    assert_has(&folder.ok("compare s.ron r.csv"), &["Makespan error 0.00%", "End error 0.00%"]);
    assert_has(
        &folder.refused("compare @scenarios/blur.ron m.csv"),
        &["no command name in common"],
    );
}

#[test]
fn a_measured_csv_reads_the_same_as_spreadsheets_save_it() {
    let compare = |csv: String| {
        Folder::new().with("s.ron", TWO_KERNELS).with("m.csv", csv).cmdsim("compare s.ron m.csv")
    };
    let clean = compare(MEASURED.to_owned()).out;
    for csv in [
        format!("\u{feff}{}", MEASURED.replace('\n', "\r\n")),
        format!("sep=;\nMy run\n\n{};;;;;\n", MEASURED.replace(',', ";")),
        MEASURED.replace(',', "\t").replace("13000", "1.3E+04"),
        MEASURED.replace(',', ";").replace("13000", "13000,0"),
        MEASURED.replace(',', " , ").replace("name", "Name").replace("1000", "1000.0"),
    ] {
        assert_eq!(compare(csv).out, clean);
    }
    for (csv, advice) in [
        (MEASURED.replace("13000", "\"13,000\""), "m.csv:3:"),
        (MEASURED.replace(',', ";").replace("13000", "13.000"), "without separators"),
        (MEASURED.replace("13000", "1.3E+04"), "looks rounded"),
        (MEASURED.replace("13000", "13"), "before started_ns"),
        (format!("{MEASURED}a,Kernel,0,1,2,3\n"), "has two rows"),
        (MEASURED.replace("finished_ns", "end"), "no header with the columns"),
    ] {
        assert_has(&compare(csv).err, &[advice]);
    }
}

#[test]
fn the_critical_path_is_contiguous_and_its_parts_add_up_to_the_makespan() {
    let adds_up = |scenario: &Scenario| {
        let explanation = scenario.explain().unwrap();
        let (trace, mut reached) = (explanation.trace(), Time::ZERO);
        for segment in trace.critical_path() {
            assert!(
                segment.start == reached && segment.end > reached,
                "{segment:?} after {reached:?}"
            );
            reached = segment.end;
            // Time booked to a command is time that it really ran.
            if let (Part::Kernels | Part::Transfers, Some(id)) = (segment.activity, segment.command)
            {
                let command = trace.command_of(id.into()).unwrap();
                let ran = command.started().is_some_and(|start| start <= segment.start)
                    && command.finished().is_none_or(|end| segment.end <= end);
                // An upload may begin in its own call, which copies to the staging buffer.
                let staged = ["Write", "Unmap"].contains(&&*command.kind().to_string())
                    && command.queued() <= segment.start
                    && command.finished().is_none_or(|end| segment.end <= end)
                    && scenario.text().contains("pageable");
                assert!(ran || staged, "{segment:?}");
            }
        }
        assert_eq!(reached.elapsed(), trace.makespan());
        let report = json(&explanation.to_json());
        let parts = report["parts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|part| (part["duration_ns"].as_f64().unwrap() * 1e3).round() as u64);
        assert_eq!(parts.sum::<u64>(), trace.makespan().as_ps());
        Ok(())
    };
    for_all(0..20_000, Coverage::Everything, adds_up).unwrap();
}

#[test]
fn the_path_goes_through_what_really_released_each_command() {
    let path = |steps: &str, settings: &[&str]| {
        let trace = run_on(TWO_QUEUES, steps, settings);
        trace
            .critical_path()
            .iter()
            .map(|s| format!("{} {} {}", s.duration().as_ns() / 1_000, s.part, s.label))
            .collect::<Vec<_>>()
    };
    let steps = r#"Work(time: "2us"), Write(name: "w", queue: "a", time: "5us"), Kernel(name: "early", queue: "b", time: "1us"),
        Kernel(name: "k", queue: "b", time: "3us", after: "w"), Finish()"#;
    let expected = [
        "2 host work Work",
        "1 call overhead Write",
        "5 transfers w",
        "2 latency between commands",
        "3 kernels k",
        "4 latency wake-up",
    ];
    assert_eq!(
        path(steps, &["calls.transfer=1us", "latency.handover=2us", "latency.wake=4us"]),
        expected
    );
    let rivals = |kind: &str| {
        format!(
            r#"{kind}(name: "x", queue: "a", time: "5us"), Work(time: "2us"), {kind}(name: "y", queue: "b", time: "1us")"#
        )
    };
    assert_eq!(
        path(&rivals("Kernel"), &[]),
        ["2 kernels x", "3 waiting for units x", "1 kernels y"]
    );
    assert_eq!(
        path(&rivals("Read"), &[]),
        ["2 transfers x", "3 waiting for an engine x", "1 transfers y"]
    );
    assert_eq!(
        path(
            r#"Kernel(name: "k", queue: "a", time: "1us"), Work(time: "9us")"#,
            &["flush=OnDemand"]
        ),
        ["9 waiting for a flush Work", "1 kernels k"]
    );
}

#[test]
fn explain_names_the_cause_in_its_first_lines() {
    for (name, words) in [
        (
            "fanout-1",
            &["hardware channels", "24 streams share 8", "CUDA_DEVICE_MAX_CONNECTIONS"][..],
        ),
        ("pipeline-0", &["Compute-bound", "more streams will not help"]),
        ("launch-1", &["Launch-bound", "CUDA graph"]),
    ] {
        let report = Folder::new().ok(&format!("explain @tests/data/h100/{name}.ron.gz"));
        assert_has(&report.lines().take(4).collect::<Vec<_>>().join(" "), words);
    }
}

#[test]
fn suggestions_are_simulated_and_idle_time_has_its_causes() {
    // Halving `long` would gain 5 by estimate, but `other` then ends the run at 8.
    let steps = r#"Work(time: "1us"), Kernel(name: "long", queue: "a", time: "10us"), Copy(name: "other", queue: "b", time: "7us")"#;
    let explanation = scenario(TWO_QUEUES, steps, &[]).explain().unwrap();
    let best = &explanation.suggestions()[0];
    assert_eq!((best.change(), best.gain()), ("long twice as fast", us(3)));
    let idle = &json(&explanation.to_json())["idle"];
    assert_eq!(
        *idle,
        json(
            r#"[{"part": "host_work", "duration_ns": 1000, "labels": [{"label": "Work", "duration_ns": 1000}]}]"#
        )
    );
    let synced = scenario(
        "",
        r#"Repeat(times: 4, steps: [Kernel(time: "5us"), Finish(), Work(time: "5us")])"#,
        &["latency.wake=1us"],
    );
    assert_has(&synced.explain().unwrap().to_string(), &["no sync at line 1"]);
}

#[test]
fn explain_sees_a_missed_overlap_a_hang_and_a_cut() {
    let report = Folder::new().ok("explain @tests/data/pytorch/mlp-serial.json.gz");
    assert_has(&report, &["overlap the two", "each simulated -40% to 11."]);
    let hung = scenario(
        r#"device: "cm-gen9", faults: [(command: "a", hang: true)]"#,
        r#"Kernel(name: "a", time: "1ms")"#,
        &[],
    );
    assert_has(&hung.explain().unwrap().to_string(), &["Bound by a hang", "a hung and was reset"]);
    assert_has(&hung.with_time_limit(us(5)).explain().unwrap().to_string(), &["stopped at 5 µs"]);
}

#[test]
fn one_commands_delay_is_split_by_cause() {
    let text = r#"Scenario(flush: OnDemand, queues: [(name: "a"), (name: "b")], host: [Kernel(name: "hog", queue: "a", time: "9us"),
        Write(name: "w", queue: "b", time: "3us"), Kernel(name: "k", queue: "b", time: "1us"), Work(time: "2us"), Flush()])"#;
    let folder = Folder::new().with("s.ron", text);
    let expected = r#"[{"reason": "flush_wait", "duration_ns": 2000, "behind": null},
        {"reason": "queue_order", "duration_ns": 3000, "behind": "w"},
        {"reason": "unit_wait", "duration_ns": 6000, "behind": "hog"}]"#;
    assert_eq!(json(&folder.ok("explain s.ron --command k --json"))["waits"], json(expected));
    assert_has(&folder.refused("explain s.ron --command hgo"), &[r#"did you mean "hog"?"#]);
}

#[test]
fn measure_refuses_what_could_hang_before_looking_for_a_device() {
    let folder = Folder::new();
    assert_has(
        &folder.refused("measure @scenarios/missing-flush.ron -o m.csv"),
        &["could hang the device", "never flushed"],
    );
    assert_has(
        &folder.refused("measure @scenarios/threads.ron -o m.csv"),
        &["cannot run steps outside the main thread", "threads.ron:"],
    );
    assert!(!folder.path("m.csv").exists());
}
