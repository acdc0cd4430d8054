//! Kernels that share the units and the memory, with times worked out by hand.

use cmdsim::{Chart, Duration, Part};

use crate::support::*;

/// A kernel in the queue of its name. Sixteen groups are one on each of `ideal`'s units.
fn loaded(name: &str, time: u32, groups: u32, compute: f64, memory: f64) -> String {
    format!(
        r#"Kernel(name: "{name}", queue: "{name}", time: "{time}us", groups: {groups}, group_size: 256,
            load: (compute: {compute:?}, memory: {memory:?})),"#
    )
}

fn together(kernels: [String; 2], settings: &[&str]) -> String {
    runs(&run_on(TWO_QUEUES, &kernels.concat(), settings))
}

#[test]
fn alone_a_kernel_takes_just_its_time() {
    for device in ["ideal", "h100", "h200", "tx2"] {
        for groups in [1, 7, 132, 1_057, 99_999] {
            for (compute, memory) in [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0), (0.3, 0.93)] {
                let fields = format!("device: {device:?}, {TWO_QUEUES}");
                let trace = run(&fields, &loaded("a", 777, groups, compute, memory));
                assert_eq!(
                    trace.command("a").unwrap().duration(),
                    Some(us(777)),
                    "{device} {groups}"
                );
            }
        }
    }
}

#[test]
fn groups_pile_up_beside_a_kernel_that_spins_until_that_very_instant() {
    // Two of the four units are still taken when k is placed, so two of its three groups share one.
    let steps = r#"UserEvent(name: "go"),
        Kernel(name: "spin", queue: "a", until: "go", groups: 4, group_size: 1, time: "1us"), Work(time: "5us"),
        Kernel(name: "k", queue: "b", load: (compute: 1.0), groups: 3, group_size: 1, time: "1us"), Signal(event: "go")"#;
    let fields = r#"partitions: [(name: "p", units: 2)], queues: [(name: "a", partition: "p"), (name: "b")]"#;
    assert_eq!(runs(&run_on(fields, steps, &["units.count=4"])), "spin 0-5, k 5-7");
}

#[test]
fn without_a_load_kernels_contend_for_room_only() {
    let steps = |groups| {
        ["a", "b"].map(|name| format!(r#"Kernel(name: "{name}", queue: "{name}", time: "90us", groups: {groups}, group_size: 1024),"#))
    };
    let steep = ["contention.compute=5", "contention.memory=5"];
    assert_eq!(together(steps(16), &steep), "a 0-90, b 0-90");
    // Waves of 32 and 16 groups: `b` gets half the room at 45, and the rest when `a` ends.
    assert_eq!(together(steps(48), &steep), "a 0-90, b 45-135");
}

#[test]
fn past_a_peak_all_slow_down_until_the_demand_fits() {
    let pair = |a: (u32, f64, f64), b: (u32, f64, f64)| {
        together([loaded("a", a.0, 16, a.1, a.2), loaded("b", b.0, 16, b.1, b.2)], &[])
    };
    assert_eq!(pair((100, 0.5, 0.0), (100, 0.5, 0.0)), "a 0-100, b 0-100");
    assert_eq!(pair((100, 0.9, 0.0), (100, 0.0, 0.9)), "a 0-100, b 0-100");
    assert_eq!(pair((100, 0.0, 0.9), (100, 0.0, 0.6)), "a 0-150, b 0-150");
    // Both take 1.6 times as long until `b` ends, and then `a` does its other half at full speed.
    assert_eq!(pair((100, 0.8, 0.0), (50, 0.8, 0.0)), "a 0-130, b 0-80");
}

#[test]
fn a_kernel_ends_with_its_slowest_unit() {
    // Half the device's compute is all of eight units', and the two get eight each.
    assert_eq!(
        together([loaded("a", 100, 8, 0.5, 0.0), loaded("b", 100, 8, 0.5, 0.0)], &[]),
        "a 0-100, b 0-100"
    );
    // Here four units are asked for 0.8 twice, and the other twelve are done at 100.
    assert_eq!(
        together([loaded("a", 100, 16, 0.8, 0.0), loaded("b", 100, 4, 0.2, 0.0)], &[]),
        "a 0-160, b 0-160"
    );
}

#[test]
fn below_the_peak_a_light_kernel_suffers_more_than_a_heavy_one() {
    // As parts of the pole at 1.02 they use 0.8 and 0.1, so their waits alone are 1 / √(1 - 0.8²) = 1.66667 and
    // 1.00504. Together the wait is √(1 + (0.8 × 1.66667 + 0.1 × 1.00504)²) = 1.74811.
    let steps = loaded("a", 1_000, 16, 0.0, 0.816) + &loaded("b", 100, 16, 0.0, 0.102);
    let trace = run_on(TWO_QUEUES, &steps, &["contention.memory=1"]);
    let light = 100.0 * 1.74811 / 1.00504;
    let heavy = 1_000.0 + light * (1.0 - 1.66667 / 1.74811);
    for (name, expected) in [("a", heavy), ("b", light)] {
        let taken = trace.command(name).unwrap().duration().unwrap().as_ns_f64() / 1e3;
        assert!((taken - expected).abs() < 0.005, "{name}: {taken} for {expected}");
    }
}

#[test]
fn a_unit_drains_before_it_gives_more_of_its_store_to_local_memory() {
    let narrow = loaded("a", 100, 16, 0.1, 0.0);
    let wide = loaded("b", 100, 16, 0.1, 0.0)
        .replace("group_size", r#"local_memory: "40KiB", group_size"#);
    let splits = ["units.splits=8KiB, 228KiB"];
    assert_eq!(together([narrow.clone(), wide.clone()], &[]), "a 0-100, b 0-100");
    assert_eq!(together([narrow.clone(), wide.clone()], &splits), "a 0-100, b 100-200");
    assert_eq!(together([wide, narrow], &splits), "b 0-100, a 0-100");
}

/// As seen on an H100 with kernels that stamp their start.
#[test]
fn the_h100_lets_a_kernel_join_a_unit_that_the_driver_set_wide_enough_until_it_drains() {
    let kernel = |queue: &str, us: u32, (size, kib): (u32, u32)| {
        format!(
            r#"Kernel(queue: "{queue}", time: "{us}us", groups: 132, group_size: {size}, local_memory: "{kib}KiB", load: (compute: 0.01)),"#
        )
    };
    let last_joins = |steps: &[String]| {
        let trace = run(&format!(r#"device: "h100", {TWO_QUEUES}"#), &steps.concat());
        trace.commands().last().unwrap().started().unwrap().elapsed() < us(300)
    };
    for (first, widest_to_join, narrowest_to_wait) in [
        ((512, 0), (128, 0), (512, 4)),
        ((256, 0), (32, 0), (256, 4)),
        ((128, 0), (128, 1), (64, 1)),
        ((512, 4), (64, 1), (128, 4)),
        ((256, 4), (128, 4), (256, 18)),
        ((256, 18), (64, 4), (512, 48)),
    ] {
        let joins = |second| last_joins(&[kernel("a", 400, first), kernel("b", 20, second)]);
        assert!(joins(widest_to_join) && !joins(narrowest_to_wait), "{first:?}");
    }
    let wide = kernel("a", 100, (256, 48));
    assert!(last_joins(&[wide.clone(), kernel("b", 600, (512, 0)), wide]));
}

#[test]
fn groups_that_pile_up_on_a_few_units_are_named_and_doubted() {
    // `b` cannot join the twelve units of `a`, so four of its groups ask each other unit for 3.2 times its peak.
    let wide = loaded("b", 100, 16, 0.8, 0.0)
        .replace("group_size", r#"local_memory: "40KiB", group_size"#);
    let steps = loaded("a", 200, 12, 0.1, 0.0) + &wide;
    let explanation =
        scenario(TWO_QUEUES, &steps, &["units.splits=8KiB, 228KiB"]).explain().unwrap();
    assert_eq!(runs(explanation.trace()), "a 0-200, b 0-320");
    assert_has(&explanation.to_string(), &["most of all b, whose groups pile up"]);
    let report = json(&explanation.to_json());
    assert_has(&report["warnings"].to_string(), &["kernels lose 220 µs, b most", "less sure"]);
    assert_eq!(report["contention"][0]["resource"], "spread");
}

#[test]
fn a_million_groups_beside_another_kernel_end_as_if_each_were_simulated() {
    let steps = loaded("a", 30_000, 16, 0.8, 0.3) + &loaded("b", 8_000, 1_000_000, 0.5, 0.6);
    let scenario = scenario(TWO_QUEUES, &steps, &["contention.compute=1", "contention.memory=2"]);
    // Keeping the details turns off the skipping of waves.
    let (skipped, whole) = (scenario.run().unwrap(), checked(&scenario));
    assert_eq!(runs(&skipped), runs(&whole));
    assert!(skipped.command("b").unwrap().duration().unwrap() > us(8_000 * 8 / 7));
}

#[test]
fn explain_and_the_units_chart_say_who_slowed_whom() {
    let steps = loaded("a", 100, 16, 0.0, 0.9) + &loaded("b", 50, 16, 0.0, 0.9);
    let scenario = scenario(TWO_QUEUES, &steps, &[]);
    let explanation = scenario.explain().unwrap();
    // They take 1.8 times as long for 90 µs, in which each loses 40.
    let expected = r#"[{"slowed": "a", "by": "b", "resource": "memory", "lost_ns": 40000, "lost_pct": 40.0},
        {"slowed": "b", "by": "a", "resource": "memory", "lost_ns": 40000, "lost_pct": 80.0}]"#;
    assert_eq!(json(&explanation.to_json())["contention"], json(expected));
    let path = explanation.trace().critical_path();
    let lost: Duration =
        path.iter().filter(|s| s.part == Part::Contention).map(|s| s.duration()).sum();
    assert_eq!(lost, us(40));
    assert_has(
        &explanation.to_string(),
        &["Bound by contention", "the memory's bandwidth", "Who slowed whom"],
    );
    let chart = |steps: &str| Chart::units(&run(TWO_QUEUES, steps), ..).unwrap().to_svg();
    assert_has(&chart(&steps), &["slowed by contention", "+40 µs, most to b"]);
    assert!(!chart(&loaded("a", 100, 16, 0.0, 0.9)).contains("slowed by contention"));
}

#[test]
fn a_run_that_is_cut_off_has_what_its_kernels_lost_so_far() {
    let steps = loaded("a", 1_000, 16, 0.0, 0.8) + &loaded("b", 1_000, 16, 0.0, 0.8);
    let folder = Folder::new().with("s.ron", format!("Scenario({TWO_QUEUES}, host: [{steps}])"));
    // At 1 / 1.6 of its speed, each has done 750 µs of work.
    let report = json(&folder.ok("explain s.ron --until 1200us --json"));
    assert_eq!(report["contention"][0]["lost_ns"], 450_000);
    assert_has(&report["headline"].to_string(), &["Bound by contention"]);
}

#[test]
fn a_replay_says_why_it_has_no_groups_to_draw_or_none_that_fit() {
    let (folder, trace) = (Folder::new(), "@tests/data/pytorch/gemms-one-stream.json.gz");
    folder.ok(&format!("run {trace} --view units -o units.svg"));
    assert_has(&folder.read("units.svg"), &["are on no unit"]);
    let refusal = folder.refused(&format!("run {trace} --overlap second --device tx2"));
    assert_has(&refusal, &["fit no unit of tx2; leave the device"]);
}

#[test]
fn a_faulty_shape_or_load_is_refused_with_its_fix() {
    for (fields, advice) in [
        (r#"time: "1us", load: (compute: 85)"#, "write 0.85 for 85%"),
        (r#"time: "1us", load: 0.5"#, "(compute: 0.85, memory: 0.25)"),
        (r#"time: "1us", load: (memroy: 0.5)"#, "memory"),
        (r#"time: "1us", group_size: 64"#, "needs `groups`"),
        (r#"time: "1us", group_time: "1us", groups: 2, group_size: 64"#, "group_time"),
        ("groups: 2, group_size: 64", "`time"),
    ] {
        let folder = Folder::new().with("s.ron", format!("Scenario(host: [Kernel({fields})])"));
        assert_has(&folder.refused("run s.ron"), &["s.ron:1:", advice]);
    }
}

/// Two kernels of 100 µs in one stream of a GPU with 20 units, each in an operator with these arguments.
fn two_kernels(gpu: &str, name: &str, operator: &str, inputs: &str, shape: &str) -> String {
    let events = [("first", 1), ("second", 2)].map(|(range, id)| {
        let (call, start) = (1_070 + 20 * id, 1_000 + 102 * id);
        format!(
            r#"{{"ph": "X", "cat": "user_annotation", "name": "{range}", "pid": 1, "tid": 1, "ts": {}, "dur": 12}},
            {{"ph": "X", "cat": "cpu_op", "name": "{operator}", "pid": 1, "tid": 1, "ts": {}, "dur": 10, "args": {{{inputs} "External id": {id}}}}},
            {{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": {call}, "dur": 5, "args": {{"correlation": {id}}}}},
            {{"ph": "X", "cat": "kernel", "name": "{name}", "pid": 0, "tid": 7, "ts": {start}, "dur": 100,
                "args": {{{shape} "External id": {id}, "device": 0, "stream": 7, "correlation": {id}}}}}"#,
            call - 2,
            call - 1
        )
    });
    format!(
        r#"{{"deviceProperties": [{{"id": 0, "name": "{gpu}", "computeMajor": 9, "computeMinor": 0, "numSms": 20.0}}],
        "traceEvents": [{}]}}"#,
        events.join(",")
    )
}

const H100: &str = "NVIDIA H100 80GB HBM3";
const FILLS_20_UNITS: &str = r#""grid": [10, 4, 1], "block": [32, 32, 1], "registers per thread": 32, "shared memory": 512,"#;

#[test]
fn an_import_keeps_the_shape_and_says_where_the_load_is_from() {
    let imported = |name, operator, inputs| {
        let folder =
            Folder::new().with("t.json", two_kernels(H100, name, operator, inputs, FILLS_20_UNITS));
        folder.ok("import t.json -o s.ron");
        folder.read("s.ron")
    };
    // 2 × 4096 × 2048 × 4096 operations in 100 µs are 0.69 of 989 TFLOPS, and its 67 MB are 0.2 of 3.35 TB/s.
    let product = r#""Input Dims": [[4096, 2048], [2048, 4096]], "Input type": ["c10::BFloat16", "c10::BFloat16"],"#;
    assert_has(
        &imported("some_gemm", "aten::mm", product),
        &[
            "groups: 40, group_size: 1024",
            "registers: 32",
            r#""512B""#,
            "(compute: 0.69, memory: 0.2, estimated_from: Shapes)",
            "recorded: Alone",
            r#""units.count": "20""#,
        ],
    );
    // It reads two tensors of 67 MB and writes one.
    let sum = r#""Input Dims": [[4096, 4096], [4096, 4096]], "Input type": ["float", "float"],"#;
    assert_has(
        &imported("vectorized_add", "aten::add", sum),
        &["memory: 0.6, estimated_from: Shapes)"],
    );
    assert_has(&imported("some_gemm", "aten::mm", ""), &["estimated_from: Kind)"]);
}

#[test]
fn each_process_of_a_merged_trace_keeps_its_own_shapes() {
    // Their operators have the same ids. The second adds half as much in the same time.
    let [mut merged, mut second] = [(0, 4096), (1, 2048)].map(|(rank, rows)| {
        let sum = format!(
            r#""Input Dims": [[{rows}, 4096], [{rows}, 4096]], "Input type": ["float", "float"],"#
        );
        let text = two_kernels(H100, "vectorized_add", "aten::add", &sum, FILLS_20_UNITS);
        let in_rank = |text: String, pid| {
            text.replace(&format!(r#""pid": {pid}"#), &format!(r#""pid": "[rank{rank}] {pid}""#))
        };
        json(&[0, 1].into_iter().fold(text, in_rank))
    });
    merged["traceEvents"]
        .as_array_mut()
        .unwrap()
        .append(second["traceEvents"].as_array_mut().unwrap());
    let folder = Folder::new().with("t.json", merged.to_string());
    for (rank, load) in [(0, "memory: 0.6,"), (1, "memory: 0.3,")] {
        folder.ok(&format!("import t.json --process rank{rank} -o {rank}.ron"));
        assert_has(&folder.read(&format!("{rank}.ron")), &[load]);
    }
}

#[test]
fn only_an_nvidia_gpu_gets_the_limits_of_its_compute_capability() {
    for (gpu, limits) in [
        ("NVIDIA GeForce RTX 5090", &[r#""units.groups": "24""#][..]),
        ("AMD Radeon RX 9070", &[r#""units.groups": "32""#, r#""units.registers": "131072""#]),
        ("Intel(R) Data Center GPU Max 1550", &[r#""units.groups": "32""#]),
    ] {
        let trace = two_kernels(gpu, "k", "aten::add", "", FILLS_20_UNITS);
        let folder = Folder::new()
            .with("t.json", trace.replace(r#""computeMajor": 9"#, r#""computeMajor": 12"#));
        folder.ok("import t.json -o s.ron");
        assert_has(&folder.read("s.ron"), limits);
    }
}

#[test]
fn a_second_stream_gains_what_the_traces_own_gpu_has_room_for_and_doubts_are_said() {
    let overlapped = |gpu, shape| {
        let folder =
            Folder::new().with("t.json", two_kernels(gpu, "some_gemm", "aten::mm", "", shape));
        let report = json(&folder.ok("run t.json --overlap second --json"));
        folder.ok("import t.json -o s.ron");
        assert_eq!(
            json(&folder.ok("run s.ron --overlap second --json"))["device_span_ns"],
            report["device_span_ns"]
        );
        (
            report["device_span_ns"].as_u64().unwrap() / 1_000,
            report["changes"][0]["warnings"].to_string(),
        )
    };
    assert_eq!(overlapped(H100, FILLS_20_UNITS), (200, "[]".to_owned()));
    let rewritten = r#""grid": [10.0, 4.0, 1.0], "block": ["32", "32", "1"],"#;
    assert_eq!(overlapped(H100, rewritten), (200, "[]".to_owned()));
    let (span, _) = overlapped(H100, r#""grid": [10, 1, 1], "block": [1024, 1, 1],"#);
    assert!(span < 130, "each has ten units of its own, yet they take {span} µs");
    assert_has(&overlapped(H100, "").1, &["2 of the 2 kernels came with no launch shape"]);
    assert_has(&overlapped("NVIDIA L4", FILLS_20_UNITS).1, &["may differ on NVIDIA L4"]);
    let report =
        Folder::new().ok("run @tests/data/pytorch/resnets-two-streams.json.gz --overlap second");
    assert_has(&report, &["ran beside others when recorded"]);
}

#[test]
fn a_lack_of_room_is_put_down_to_a_holder_that_has_no_groups() {
    let victim =
        r#"Kernel(name: "victim", queue: "low", groups: 4096, group_size: 1024, time: "4ms")"#;
    let slowdowns = |steps: String| {
        let text = format!(
            r#"Scenario(queues: [(name: "low"), (name: "high", priority: High)], host: [{steps}])"#
        );
        json(&Folder::new().with("a.ron", text).ok("explain a.ron --command victim --json"))["slowdowns"].take()
    };
    let lost =
        |ns: u32| json(&format!(r#"[{{"by": "rival", "resource": "room", "lost_ns": {ns}}}]"#));
    let later = r#"Work(time: "1ms"), Kernel(name: "rival", queue: "high", time: "2ms")"#;
    assert_eq!(slowdowns(format!("{victim}, {later}")), lost(2_000_000));
    // On half of each unit, it needs twice the waves.
    let throughout = r#"Kernel(name: "rival", queue: "high", time: "20ms", share: 0.5)"#;
    assert_eq!(slowdowns(format!("{throughout}, {victim}")), lost(4_000_000));
}
