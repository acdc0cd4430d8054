//! Time put down to steps, annotations, modules, frames and operators.

use serde_json::Value;

use crate::replay::kineto;
use crate::support::*;

/// Three steps, which load for 5, 2 and 3 ms and then run a kernel of 1 ms, whose result they read.
fn training() -> Folder {
    let mut start = 0;
    let steps = [5_000, 2_000, 3_000].into_iter().zip(1..).map(|(load, n)| {
        let (begin, at) = (start, start + load);
        start = at + 1_100;
        format!(
            "user_annotation ProfilerStep#{n} 1 {begin} {} 0; user_annotation enumerate(DataLoader) 1 {begin} {load} 0;
            python_function train.py(88):~step 1 {at} 1100 0; python_function nn.Module:~Linear_{n} 1 {at} 40 0;
            python_function torch/nn/linear.py(1):~forward 1 {} 38 0; cpu_op aten::addmm 1 {} 20 0;
            call cudaLaunchKernel 1 {} 5 {n}1; kernel gemm 7 {} 1000 {n}1;
            cpu_op aten::item 1 {} 1000 0; call cudaStreamSynchronize 1 {} 975 {n}2",
            load + 1_100, at + 1, at + 10, at + 20, at + 30, at + 50, at + 60,
        )
    });
    Folder::new().with("t.json", kineto(&steps.collect::<Vec<_>>().join(";")))
}

fn pick(rows: &Value, keys: &[&str]) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| Value::from_iter(keys.iter().map(|&key| row[key].clone())))
        .collect()
}

#[test]
fn host_time_belongs_to_what_the_thread_was_in_and_the_verdict_to_the_typical_step() {
    let report = json(&training().ok("explain t.json --json"));
    assert_eq!(report["makespan_ns"], 13_300_000);
    assert_eq!(
        pick(&report["steps"], &["name", "duration_ns", "typical"]),
        json(
            r#"[["ProfilerStep#1", 6100000, false], ["ProfilerStep#2", 3100000, false], ["ProfilerStep#3", 4100000, true]]"#
        )
    );
    let headline = report["headline"].as_str().unwrap();
    assert_has(
        headline,
        &[
            "idle for 3 ms (73% of the step)",
            "enumerate(DataLoader)",
            "more workers",
            "explains 100%",
        ],
    );
    let advice = report["suggestions"].to_string();
    assert!(!headline.contains("graph") && !advice.contains("graph"), "{advice}");
    assert_eq!(report["suggestions"][0]["gain_ns"], 10_000_000);
    assert_has(&advice, &[".item() at train.py:88"]);
}

#[test]
fn each_node_of_the_tree_has_a_flag_that_repeats_its_gain() {
    let folder = training();
    let tree = &json(&folder.ok("explain t.json --json"))["tree"];
    assert_eq!(
        pick(tree, &["name", "depth", "duration_ns", "gain_ns"]),
        json(
            r#"[["enumerate(DataLoader)", 0, 10000000, 5000000], ["train.py(88): step", 0, 3300000, 1500000],
            ["Linear", 1, 3090000, 1500000], ["aten::addmm", 2, 3060000, 1500000]]"#
        )
    );
    for node in tree.as_array().unwrap() {
        let flags = node["flags"].as_str().unwrap().replace('\'', "");
        let after = json(&folder.ok(&format!("run t.json --json {flags}")));
        assert_eq!(13_300_000 - after["makespan_ns"].as_u64().unwrap(), node["gain_ns"], "{flags}");
    }
}

#[test]
fn the_tables_are_the_same_from_a_trace_and_from_its_import() {
    let folder = training();
    folder.ok("import t.json -o t.ron");
    for file in ["t.json", "t.ron"] {
        assert_has(
            &folder.ok(&format!("explain {file} --by operator -o by.csv")),
            &["aten::addmm", "(in no operator)"],
        );
        assert_eq!(
            folder.read("by.csv"),
            "operator,commands,gpu_ns,host_ns,critical_path_ns\naten::addmm,3,3000000,60000,3060000\n\
             aten::item,0,0,75000,60000\n,0,0,10240000,10180000\n"
        );
        let modules = json(&folder.ok(&format!("explain {file} --by module --json")));
        assert_eq!(pick(&modules["rows"], &["name", "host_ns"])[0], json(r#"["Linear", 120000]"#));
        folder.ok(&format!("run {file} -o commands.csv"));
        assert!(
            folder
                .read("commands.csv")
                .contains(",ProfilerStep#3,Linear_3,aten::addmm,train.py:88,31,true,")
        );
    }
    assert_has(&folder.refused("explain t.json -o by.csv"), &["--by operator"]);
}

#[test]
fn a_backward_thread_is_in_the_main_threads_ranges_and_crossing_spans_nest() {
    let events = "user_annotation ProfilerStep#1 1 0 3000 0; call cudaLaunchKernel 1 0 5 1; kernel forward 7 10 10 1;
        user_annotation augment 1 20 2000 0; python_function enter.py(1):~enter 1 2020 12 0; user_annotation backward 1 2030 500 0;
        cpu_op MmBackward0 2 2100 50 0; call cudaLaunchKernel 2 2120 5 2; kernel gradient 7 2130 100 2";
    let folder = Folder::new().with("t.json", kineto(events));
    let device_span = |flags: &str| {
        json(&folder.ok(&format!("run t.json --json {flags}")))["device_span_ns"].clone()
    };
    assert_eq!(
        ["--scale backward=2", "--scale-work augment=0"].map(device_span),
        [2_320_000, 220_000]
    );
    folder.ok("run t.json -o t.csv");
    assert_eq!(column(&folder.read("t.csv"), "step"), ["ProfilerStep#1"; 2]);
}

#[test]
fn frames_of_any_depth_import_and_ranges_past_the_limit_are_refused() {
    let frames: String = (0..400)
        .map(|n| format!("python_function f.py({n}):~f 1 {n} {} 0;", 1_000 - 2 * n))
        .collect();
    let folder = Folder::new().with("t.json", kineto(&format!("{frames} cpu_op aten::mm 1 450 20 0; call cudaLaunchKernel 1 455 5 1; kernel k 7 465 10 1")));
    folder.ok("import t.json -o t.ron");
    folder.ok("run t.ron --scale aten::mm=0.5");
    let nested = |depth| {
        format!(
            "Scenario(host: [{}{}])",
            r#"Range(name: "r", steps: ["#.repeat(depth),
            "])".repeat(depth)
        )
    };
    let folder = folder.with("deep.ron", nested(128)).with("deeper.ron", nested(129));
    folder.ok("run deep.ron");
    assert_has(&folder.refused("run deeper.ron"), &["nest only 128 deep"]);
}

#[test]
fn rare_long_steps_lead_the_verdict_and_a_step_or_line_can_be_named_as_reports_do() {
    let step = |n: u32, extra: &str| {
        format!(
            r#"Range(name: "ProfilerStep#{n}", kind: Step, steps: [
        Range(name: "train.py(30): main", kind: Line, steps: [Kernel(time: "1ms"), Finish()]), {extra}]),"#
        )
    };
    let saving = r#"Range(name: "checkpoint", steps: [Work(time: "50ms")])"#;
    let run = scenario("", &[step(1, ""), step(10, ""), step(11, saving)].concat(), &[]);
    assert_has(
        run.explain().unwrap().headline(),
        &["Host-bound", "in checkpoint", "takes only 1 ms (Compute-bound)"],
    );
    for (pattern, makespan) in [("ProfilerStep#1", 52_000), ("train.py:30", 50_000)] {
        let what_if = cmdsim::WhatIf::scale(pattern, 0.0).unwrap();
        assert_eq!(run.with_what_if(&what_if).unwrap().run().unwrap().makespan(), us(makespan));
    }
}
