//! Profiler traces: real ones, and small ones with each trap that profilers set.

use std::io::Write;

use cmdsim::{Import, ImportOptions};
use serde_json::Value;

use crate::support::*;

fn report(trace: &str, flags: &str) -> Value {
    json(&Folder::new().ok(&format!("run @tests/data/pytorch/{trace}.json.gz --json {flags}")))
}

fn span_us(report: &Value) -> f64 {
    report["device_span_ns"].as_f64().unwrap() / 1e3
}

#[test]
fn real_traces_replay_and_their_what_ifs_predict_the_second_run() {
    let mut errors = Vec::new();
    for (before, recorded, what_if, after, real) in [
        ("resnet18-eager", 8_442.0, "--scale-host 0", "resnet18-graph", 1_549.0),
        ("gpt2-train-fp32", 57_935.0, "--scale gemm=0.194", "gpt2-train-tf32", 47_450.0),
        ("resnet18-train-item", 68_982.0, "--drop-syncs", "resnet18-train-noitem", 60_090.0),
        ("mlp-serial", 19_137.0, "--overlap HtoD", "mlp-prefetch", 12_142.0),
        ("logging-check", 12_974.0, "--drop-sync debug_check", "logging-nocheck", 7_884.0),
    ] {
        for (trace, span) in [(before, recorded), (after, real)] {
            let replay = report(trace, "");
            assert!(
                (span_us(&replay) - span).abs() < 1.0
                    && replay["replay"]["end_error_pct"].as_f64().unwrap() < 0.01,
                "{trace}"
            );
        }
        errors.push((span_us(&report(before, what_if)) / real - 1.0).abs());
    }
    assert!(
        errors.iter().all(|&error| error < 0.15) && errors.iter().sum::<f64>() / 5.0 < 0.065,
        "{errors:?}"
    );
}

#[test]
fn second_streams_graphs_and_pinned_memory_are_predicted() {
    // The profiler stalls these two graphs, whose device span is longer than their wall time without it.
    let unprofiled_us = |trace: &str| match trace {
        "encoder-graph" => Some(545.09),
        "regnet-graph" => Some(1_378.87),
        _ => None,
    };
    let streams =
        ["decode-mobilenet", "encoders", "gemm-pointwise", "gemms", "resnet-encoder", "resnets"];
    for (programs, [before, after], what_if, [mean, worst]) in [
        (&streams[..], ["one-stream", "two-streams"], "--overlap second", [0.07, 0.18]),
        (
            &["encoder", "regnet", "resnet18", "resnet50"],
            ["eager", "graph"],
            "--graph .",
            [0.04, 0.1],
        ),
        (&["upload"], ["pageable", "pinned"], "--pin", [0.1, 0.1]),
    ] {
        let error = |program| {
            let [before, after] = [before, after].map(|form| format!("{program}-{form}"));
            let replays = [&before, &after].map(|trace| report(trace, ""));
            assert!(
                replays.iter().all(|own| own["replay"]["end_error_pct"].as_f64().unwrap() < 0.01),
                "{program}"
            );
            let real = unprofiled_us(&after).unwrap_or_else(|| span_us(&replays[1]));
            (span_us(&report(&before, what_if)) / real - 1.0).abs()
        };
        let errors: Vec<f64> = programs.iter().map(error).collect();
        let is_near = errors.iter().sum::<f64>() <= mean * errors.len() as f64;
        assert!(is_near && errors.iter().all(|&error| error <= worst), "{what_if}: {errors:?}");
    }
}

#[test]
fn an_imported_scenario_runs_to_the_same_result_and_pins_nothing() {
    let folder = Folder::new();
    folder.ok("import @tests/data/pytorch/mlp-prefetch-syncevents.json.gz -o s.ron");
    folder.ok("run s.ron --scale aten::addmm=0.5 -o a.csv");
    folder.ok(
        "run @tests/data/pytorch/mlp-prefetch-syncevents.json.gz --scale aten::addmm=0.5 -o b.csv",
    );
    assert_eq!(folder.read("a.csv"), folder.read("b.csv"));
    assert!(
        !folder.read("s.ron").contains("not_before") && folder.read("s.ron").contains("after: ")
    );
    assert_has(
        &folder.ok("compare s.ron @tests/data/pytorch/mlp-prefetch-syncevents.json.gz"),
        &["Makespan error 0.00%"],
    );
}

#[test]
fn what_ifs_are_ranked_and_say_what_they_match() {
    let ranked = report("mlp-serial", "--each --drop-syncs --overlap HtoD --scale aten::addmm=0.5");
    let changes = ranked["changes"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(changes.iter().map(|change| change["matched_commands"].clone())),
        json("[6, 48, null]")
    );
    let error =
        Folder::new().refused("run @tests/data/pytorch/mlp-serial.json.gz --scale gemm=0.5");
    assert_has(&error, &["matches no command", "aten::addmm (48)", "nvjet_"]);
}

#[test]
fn a_host_bound_trace_warns_of_the_profiler_and_can_be_rescaled() {
    let folder = Folder::new();
    assert_has(
        &folder.cmdsim("run @tests/data/pytorch/resnet18-eager.json.gz").err,
        &["host-bound", "--unprofiled"],
    );
    let rescaled = report("resnet18-eager", "--unprofiled 4413us --scale-host 0");
    assert!((rescaled["baseline"]["makespan_ns"].as_f64().unwrap() - 4_413e3).abs() < 1e3);
    assert!(
        (rescaled["speedup"].as_f64().unwrap() / 2.85 - 1.0).abs() < 0.15,
        "graphs really gain 4,413 / 1,549"
    );
    assert_has(
        &folder.refused("run @tests/data/pytorch/resnet18-eager.json.gz --unprofiled 1ms"),
        &["even a free host needs"],
    );
}

#[test]
fn what_ifs_on_a_scenario_worked_out_by_hand() {
    let text = r#"Scenario(params: {"n": 3}, host: [Repeat(times: "{n}", steps: [Write(name: "up", time: "2us"), Kernel(label: "sgemm", time: "4us"),
        Finish(), Work(time: "3us")])])"#;
    let folder = Folder::new().with("s.ron", text);
    for (flags, makespan) in [
        ("", 27),
        ("--scale gemm=0.5", 21),
        ("--scale-host 0", 18),
        ("--drop-syncs", 21),
        ("--drop-syncs --overlap up --scale-host 0", 14),
    ] {
        assert_eq!(
            json(&folder.ok(&format!("run s.ron --json {flags}")))["makespan_ns"],
            makespan * 1_000,
            "{flags}"
        );
    }
    assert_has(
        &folder.ok("run s.ron --scale gemm=0.5 -o both.svg"),
        &["1.29×", "matches 3 commands, 12 µs", "assumes"],
    );
    assert_has(&folder.read("both.svg"), &["Before: 27 µs", "After: 21 µs"]);
    assert_has(&folder.ok("sweep s.ron --vary n=1,2 --scale-host 0"), &["2 12 µs"]);
    for (flags, advice) in [
        ("--scale gemm", "REGEX=FACTOR"),
        ("--scale (=1", "not a regular expression"),
        ("--scale-host NaN", "from 0"),
    ] {
        assert_has(&folder.refused(&format!("run s.ron {flags}")), &[advice]);
    }
}

/// Events as `category name lane start duration correlation`; a lane is a thread or a stream, and `~` a space.
/// Times are microseconds after an epoch time with too many digits for a float.
pub fn kineto(events: &str) -> String {
    let events = events.split(';').map(|event| {
        let [category, name, lane, start, duration, id] = event.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{event}") };
        let category = category.replace("call", "cuda_runtime").replace("copy", "gpu_memcpy");
        let name = name.replace('~', " ");
let ts = if start == "zero" { "0".to_owned() } else { format!("1712195495{start:0>6}.001") };
        format!(r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 0, "tid": {lane}, "ts": {ts}, "dur": {duration},
            "args": {{"stream": {lane}, "correlation": {id}}}}}"#)
    });
    format!(
        "{{\"schemaVersion\": 1, \"traceEvents\": [\n{}\n], \"baseTimeNanoseconds\": 5}}",
        events.collect::<Vec<_>>().join(",\n")
    )
}

/// The device's runs after halving `slow`, and the notes.
pub fn replay(text: impl AsRef<[u8]>, halve: bool) -> (String, String) {
    let import =
        Import::load(Folder::new().with("t.json", text).path("t.json"), &ImportOptions::default())
            .unwrap();
    let what_if = cmdsim::WhatIf::scale("slow", if halve { 0.5 } else { 1.0 }).unwrap();
    (runs(&checked(&import.scenario().with_what_if(&what_if).unwrap())), import.notes().join("; "))
}

pub const FIRST: &str = "call cudaLaunchKernel 1 0 5 1; kernel slow 7 10 1000 1";

#[test]
fn time_that_a_call_spent_blocked_shrinks_with_the_device() {
    let next = "call cudaLaunchKernel 1 1100 5 9; kernel next 7 1110 10 9";
    let polls: String =
        (0..11).map(|n| format!("call cudaEventQuery 1 {} 2 {};", 20 + 100 * n, 20 + n)).collect();
    for wait in [
        "call cudaDeviceSynchronize 1 20 995 2;",
        "call hipStreamSynchronize 1 20 995 2;",
        "call cudaEventSynchronize 1 20 995 2;",
        "call cudaFree 1 20 995 2;",
        &polls,
    ] {
        let trace = kineto(&format!("{FIRST}; {wait} {next}"));
        assert_eq!(replay(&trace, false).0, "k0 10-1010, k1 1110-1120", "{wait}");
        assert_eq!(replay(&trace, true).0, "k0 10-510, k1 610-620", "{wait}");
    }
    let pageable = kineto(&format!(
        "{FIRST}; call cudaMemcpyAsync 1 20 1030 2; copy DtoH(Pageable) 7 1012 30 2; {next}"
    ));
    assert_eq!(replay(&pageable, true).0, "k0 10-510, r1 512-542, k2 610-620");
}

#[test]
fn streams_threads_and_graphs_follow_what_they_waited_for() {
    let streams = "call cudaEventRecord 1 6 1 2; call cudaStreamWaitEvent 1 8 1 3; call cudaLaunchKernel 1 20 5 4; kernel other 8 1013 10 4";
    assert_eq!(
        replay(kineto(&format!("{FIRST}; {streams}")), true),
        ("k0 10-510, k1 513-523".to_owned(), "inferred 1 cross-stream wait".to_owned())
    );
    let threads = "call cudaStreamSynchronize 1 20 995 2; call cudaLaunchKernel 2 1100 5 3; kernel backward 7 1110 10 3";
    assert_eq!(
        replay(kineto(&format!("{FIRST}; {threads}")), true),
        ("k0 10-510, k1 610-620".to_owned(), "inferred 1 hand-over between threads".to_owned())
    );
    let graph = "call cudaGraphLaunch 1 0 50 1; kernel slow 7 10 1000 1; kernel b 7 1008 10 1; kernel c 7 1019 0 1";
    assert_eq!(replay(kineto(graph), true).0, "k0 10-510, k1 508-518, k2 519-519");
    let earlier = "kernel slow 7 0 100 1; call cudaLaunchKernel 1 10 5 2; kernel b 7 101 10 2";
    let (times, notes) = replay(kineto(earlier), true);
    assert_eq!(times, "k0 0-50, k1 51-61");
    assert_has(&notes, &["1 command launched before the start"]);
}

#[test]
fn damage_is_repaired_or_skipped_and_counted() {
    for (extra, times, note) in [
        ("kernel lost 7 zero 0 5", "k0 10-1010", "skipped 1 event with a zero timestamp"),
        ("kernel bad 7 2000 -3 5", "k0 10-1010", "skipped 1 malformed event"),
        ("kernel bad 7 2000 oops 5", "k0 10-1010", "skipped 1 malformed event"),
        ("call cudaLaunchKernel 1 0 5 1", "k0 10-1010", "skipped 1 call listed twice"),
        (
            "call cudaLaunchKernel 1 2000 5 2; kernel early 7 1990 5 2",
            "k0 10-1010, k1 2000-2005",
            "repaired 1 command that started before",
        ),
        (
            "call cudaLaunchKernel 1 20 5 2; kernel next 7 50 5 2",
            "k0 10-50, k1 50-55",
            "repaired 1 duration",
        ),
        ("kernel orphan 7 3000 5 2", "k0 10-1010, k1 3000-3005", "inferred 1 launch call missing"),
    ] {
        let (runs, notes) = replay(kineto(&format!("{extra}; {FIRST}")), false);
        assert_eq!(runs, times, "{extra}");
        assert_has(&notes, &[note]);
    }
    let mut invalid = kineto(FIRST).replace("slow", "slow?").into_bytes();
    invalid.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xff);
    assert_eq!(
        replay(invalid, false),
        ("k0 10-1010".to_owned(), "repaired 1 event with invalid text".to_owned())
    );
}

#[test]
fn a_trace_cut_anywhere_gives_what_is_whole() {
    let text = kineto(&format!("{FIRST}; call cudaLaunchKernel 1 20 5 2; kernel next 7 1011 5 2"));
    let (first, second) = (text.find("\"correlation\": 2").unwrap(), text.rfind("}}").unwrap());
    for cut in first..=second {
        let (times, notes) = replay(&text[..cut], false);
        assert_eq!((times.as_str(), notes.contains("truncated")), ("k0 10-1010", true));
    }
    let packed = std::fs::read(root().join("tests/data/pytorch/mlp-serial.json.gz")).unwrap();
    let outcome = Folder::new().with("t.gz", &packed[..packed.len() * 3 / 4]).cmdsim("run t.gz");
    assert_has(&(outcome.err + &outcome.out), &["truncated", "finished"]);
}

#[test]
fn old_spellings_and_other_encodings_read_alike() {
    let text = kineto(FIRST);
    let old = text
        .replace("\"kernel\"", "\"Kernel\"")
        .replace("cuda_runtime", "Runtime")
        .replace("\"tid\": 7", "\"tid\": \"stream 7\"")
        .replace("\"stream\": 7, ", "");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let bare = text[text.find('[').unwrap()..=text.rfind(']').unwrap()].into();
    for bytes in [
        old.into_bytes(),
        gzip.finish().unwrap(),
        format!("\u{feff}{text}").into_bytes(),
        utf16,
        bare,
    ] {
        assert_eq!(replay(bytes, false), ("k0 10-1010".to_owned(), String::new()));
    }
}

#[test]
fn operators_are_found_however_many_there_are() {
    let idle = r#"{"ph": "X", "cat": "cpu_op", "name": "idle", "tid": 1, "ts": 5, "dur": 1},"#
        .repeat(2_000_001);
    let text = kineto(&format!("{FIRST}; cpu_op aten::addmm 1 0 8 0")).replacen(
        '[',
        &format!("[{idle}"),
        1,
    );
    assert_eq!(
        json(&Folder::new().with("t.json", text).ok("run t.json --scale aten::addmm=0.5 --json"))["device_span_ns"],
        500_000
    );
}

#[test]
fn a_range_is_picked_and_what_is_no_trace_says_what_to_do() {
    let steps = "user_annotation step 1 0 1500 0; user_annotation step 1 2000 500 0; call cudaLaunchKernel 1 2010 5 2; kernel second 7 2020 30 2";
    let folder = Folder::new()
        .with("t.json", kineto(&format!("{FIRST}; {steps}")))
        .with("cpu.json", kineto("cpu_op aten::add 1 0 5 0"))
        .with("other.json", r#"{"a": [1]}"#)
        .with("r.nsys-rep", "NVIDIA Tegra Profiler Report");
    let second = json(&folder.ok("run t.json --range step#1 --json"));
    assert_eq!([&second["commands"], &second["makespan_ns"]], [1, 500_000]);
    for (arguments, advice) in [
        ("run t.json --range stpe", r#"did you mean "step"?"#),
        ("run t.json --gpu 3", "its GPUs are 0 (2 commands)"),
        ("run cpu.json", "ProfilerActivity.CUDA"),
        ("run other.json", "no list of `traceEvents`"),
        ("explain r.nsys-rep", "nsys export --type sqlite r.nsys-rep"),
    ] {
        assert_has(&folder.refused(arguments), &[advice]);
    }
}

#[test]
fn nsight_joins_by_process_and_follows_recorded_events() {
    let folder = Folder::new();
    // Two processes use the same correlation ids. The second's stream 8 waits for an event of stream 7.
    let (one, two) = (1i64 << 24, 2i64 << 24);
    let tables = format!(
        "CREATE TABLE StringIds(id, value);
        INSERT INTO StringIds VALUES (1, 'cudaLaunchKernel_v7000'), (2, 'slow'), (3, 'other'), (4, 'cudaEventRecord_v3020'), (5, 'cudaStreamWaitEvent_v3020');
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1000, 2000, {one} + 5, 1, 1), (50000, 55000, {two} + 5, 1, 1),
            (56000, 57000, {two} + 5, 2, 4), (58000, 59000, {two} + 5, 3, 5), (60000, 65000, {two} + 5, 4, 1);
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid, shortName);
        INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (3000, 4000, 0, 7, 1, {one}, 3), (60000, 1060000, 1, 7, 1, {two}, 2), (1063000, 1073000, 1, 8, 4, {two}, 3);
        CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT(streamId, correlationId, globalPid, eventId);
        INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT VALUES (7, 2, {two}, 9);
        CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION(streamId, correlationId, globalPid, eventId);
        INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION VALUES (8, 3, {two}, 9);"
    );
    rusqlite::Connection::open(folder.path("t.sqlite")).unwrap().execute_batch(&tables).unwrap();
    let bytes = std::fs::read(folder.path("t.sqlite")).unwrap();
    let (times, notes) = replay(&bytes, true);
    assert_eq!(times, "k0 10-510, k1 513-523");
    assert_has(
        &notes,
        &["picked the process \"2\" of \"1\", \"2\"", "1 recorded cross-stream wait"],
    );
    assert_eq!(json(&folder.ok("run t.sqlite --gpu 0 --json"))["makespan_ns"], 3_000);
    assert_eq!(std::fs::read(folder.path("t.sqlite")).unwrap(), bytes);
    let odd = Folder::new().with("a?b#%41.SQLITE", &bytes);
    assert_eq!(json(&odd.ok("run a?b#%41.SQLITE --json"))["name"], "a?b#%41");
    assert_eq!(std::fs::read_dir(odd.path("")).unwrap().count(), 1);
    let folder = folder.with("two.sqlite", bytes.repeat(2));
    assert_has(&folder.refused("run two.sqlite"), &["more than one export"]);
    assert_has(
        &folder.with("cut.sqlite", &bytes[..bytes.len() / 2]).refused("run cut.sqlite"),
        &["damaged or truncated"],
    );
}

#[test]
fn a_figure_that_is_not_finite_does_not_cost_its_kernel() {
    for figure in ["NaN", "-Infinity", "inf"] {
        let text = format!(
            r#"[{{"ph": "X", "cat": "kernel", "name": "slow", "ts": 5, "dur": 8, "args": {{"blocks per SM": {figure}, "stream": 7}}}}]"#
        );
        assert_eq!(replay(text, false).0, "k0 0-8");
    }
}
