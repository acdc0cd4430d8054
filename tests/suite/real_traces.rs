//! What real programs and profilers do that a plain reading of a trace gets wrong.

use serde_json::Value;

use crate::replay::{FIRST, kineto, replay};
use crate::support::*;

const NEXT: &str = "call cudaLaunchKernel 1 1100 5 9; kernel next 7 1110 10 9";

fn explain(events: &str) -> Value {
    json(&Folder::new().with("t.json", kineto(events)).ok("explain t.json --json"))
}

fn headline(events: &str) -> String {
    explain(events)["headline"].as_str().unwrap().to_owned()
}

fn span_us(text: &str, flags: &str) -> f64 {
    let report = Folder::new().with("t.json", text).ok(&format!("run t.json --json {flags}"));
    json(&report)["device_span_ns"].as_f64().unwrap() / 1e3
}

#[test]
fn a_call_of_any_name_that_returns_as_a_command_ends_was_waiting() {
    for (events, halved) in [
        (format!("{FIRST}; call someNewCall 1 20 995 2"), "k0 10-510, k1 610-620"),
        (format!("{FIRST}; xpu_runtime urQueueFinish 1 20 995 2"), "k0 10-510, k1 610-620"),
        // The GPU's clock is 5 µs behind.
        (format!("{FIRST}; call cudaStreamSynchronize 1 20 985 2"), "k0 10-510, k1 610-620"),
        (
            "call cudaLaunchKernel 1 0 1015 1; kernel slow 7 10 1000 1".to_owned(),
            "k0 10-510, k1 610-620",
        ),
        (
            format!("{FIRST}; call hipMemcpyWithStream 1 20 1005 2; copy DtoD 7 1012 5 2"),
            "k0 10-510, c1 512-517, k2 610-620",
        ),
        (
            format!("{FIRST}; call cudaMemcpy 1 20 1005 2; copy HtoD(Pageable) 8 1020 30 2"),
            "k0 10-510, w1 520-550, k2 610-620",
        ),
        // These did not: one went on long after, and the other takes its place in a stream.
        (format!("{FIRST}; call cudaMalloc 1 20 1070 2"), "k0 10-510, k1 1110-1120"),
        (format!("{FIRST}; call cudaFreeAsync 1 1009 2 2"), "k0 10-510, k1 1110-1120"),
    ] {
        assert_eq!(replay(kineto(&format!("{events}; {NEXT}")), true).0, halved, "{events}");
    }
}

#[test]
fn one_call_is_one_wait_and_a_sync_waits_for_all_of_a_graph() {
    let streams = kineto(&format!(
        "{FIRST}; call cudaLaunchKernel 1 200 5 2; kernel bystander 9 210 30 2; call cudaEventRecord 1 250 2 3;
        call cudaStreamWaitEvent 1 255 2 4; call cudaLaunchKernel 1 260 5 5; kernel consumer 8 1012 500 5"
    ));
    assert_eq!(span_us(&streams, "--scale bystander=100"), 3_200.0);
    let graph = "call cudaGraphLaunch 1 0 5 1; kernel a 7 10 100 1; kernel b 7 112 100 1; kernel branch 8 114 50 1";
    let synced = kineto(&format!(
        "{graph}; call cudaStreamSynchronize 1 20 195 2; call cudaLaunchKernel 1 300 5 3; kernel c 9 310 10 3"
    ));
    let launched = kineto(&format!("{graph}; call cudaLaunchKernel 1 20 5 3; kernel c 7 214 10 3"));
    // The branch then ends at 614.
    assert_eq!([synced, launched].map(|text| span_us(&text, "--scale branch=10")), [712.0, 616.0]);
}

#[test]
fn a_command_finds_its_launch_by_flow_or_order_and_a_backlog_is_pinned_once() {
    let backlog = "kernel slow 7 0 1000 1; kernel slow 7 1001 1000 2; call cudaLaunchKernel 1 10 5 5; kernel b 7 2002 10 5";
    assert_eq!(replay(kineto(backlog), true).0, "k0 0-500, k1 501-1001, k2 1002-1012");

    let sync = "call cudaDeviceSynchronize 1 20 995 2";
    let unnamed =
        format!("{FIRST}; {sync}; call hipExtLaunchKernel 1 1100 5 3; kernel b 8 1110 10 0");
    let (times, notes) = replay(kineto(&unnamed), true);
    assert_eq!(times, "k0 10-510, k1 610-620");
    assert_has(&notes, &["1 launch from its order"]);

    let flows = r#"[{"ph": "s", "id": 3, "cat": "ac2g", "tid": 1, "ts": 1712195495001100.001},
        {"ph": "f", "id": 3, "cat": "ac2g", "tid": 8, "ts": 1712195495001110.001},"#;
    let (times, notes) = replay(
        kineto(&unnamed.replace("hipExtLaunchKernel", "oddName")).replacen('[', flows, 1),
        true,
    );
    assert_eq!((times.as_str(), notes.contains("launch")), ("k0 10-510, k1 610-620", false));

    let unrecorded = kineto(&format!("{FIRST}; {sync}; {NEXT}; copy HtoD 8 1200 10 12"));
    assert_eq!(replay(unrecorded, true).0, "k0 10-510, k1 610-620, w2 700-710");
}

#[test]
fn a_lead_in_is_set_apart_and_communication_is_not_compute() {
    let sliced = explain(
        "call cudaLaunchKernel 1 0 5 1; kernel fill 2 10 4 1; call cudaLaunchKernel 1 40 5 2; kernel decode 3 50000 1000 2",
    );
    assert_eq!([&sliced["lead_in_ns"], &sliced["idle_ns"]], [50_000_000, 0]);
    assert_has(
        sliced["headline"].as_str().unwrap(),
        &["Compute-bound: kernels take 100%", "lead-in of 50 ms"],
    );

    let events = format!(
        "{FIRST}; call cudaLaunchKernel 1 10 5 2; kernel ncclDevKernel_AllReduce 8 20 9990 2"
    );
    let report = explain(&events);
    assert_eq!(
        report["communication"],
        json(r#"{"commands": 1, "busy_ns": 9990000, "exposed_ns": 9000000}"#)
    );
    assert!(report["headline"].as_str().unwrap().starts_with("Communication-bound"));
    let folder = Folder::new().with("t.json", kineto(&events));
    assert_has(&folder.ok("run t.json -o t.svg"), &["communication", "9 ms exposed"]);
    assert_has(&folder.read("t.svg"), &["#332288", "9 ms of 9.99 ms of communication exposed"]);
}

#[test]
fn what_is_missing_is_said_first_and_survives_an_import() {
    let lost = "call cudaLaunchKernel 1 0 5 1; call cudaStreamSynchronize 1 6 3009 2;
        call cudaLaunchKernel 1 3100 5 3; kernel b 7 3110 890 3";
    let verdict = headline(lost);
    assert!(verdict.starts_with("Mostly unexplained: the trace explains only 25%"), "{verdict}");
    assert_has(&verdict, &["1 of 2 launches are missing"]);
    let folder = Folder::new().with("t.json", kineto(lost));
    folder.ok("import t.json -o t.ron");
    assert_eq!(json(&folder.ok("explain t.ron --json"))["headline"], verdict);
    // The unrecorded wait, the latency after the call, and the kernel.
    assert_eq!(
        json(&folder.ok("run t.json --scale-host 0 --json"))["makespan_ns"],
        (3_009 + 5 + 890) * 1_000
    );

    let captured = format!(
        "call cudaStreamBeginCapture 1 6 1 2; call cudaLaunchKernel 1 10 5 3; call cudaStreamEndCapture 1 20 1 4; {FIRST}; {NEXT}"
    );
    assert!(!headline(&captured).contains("missing"));

    let overlong = explain(
        "call hipLaunchKernel 1 0 5 1; kernel k 7 10 900000 1; call hipDeviceSynchronize 1 20 299 2",
    );
    assert_eq!(overlong["makespan_ns"], 319_000);
    assert_has(overlong["headline"].as_str().unwrap(), &["its end is wrong"]);

    let sampled = (1..=300).map(|n| {
        format!(
            "call cudaMemcpyAsync 1 {} 5 {n}; copy DtoH 7 {} 900 {n}",
            1_000 * n,
            1_000 * n + 10
        )
    });
    assert_has(
        &headline(&sampled.collect::<Vec<_>>().join(";")),
        &["Mostly unexplained", "no other call"],
    );
}

#[test]
fn a_host_function_a_slow_first_launch_and_a_staged_upload_have_their_own_names() {
    let function = format!(
        "{FIRST}; call cudaLaunchHostFunc 1 10 5 2; call cudaLaunchKernel 1 20 5 3; kernel b 7 4010 10 3"
    );
    assert_has(&headline(&function), &["idle for 3 ms", "in host function", "explains 100%"]);
    assert_eq!(span_us(&kineto(&function), "--scale slow=0.5"), 3_510.0);

    let loading = headline("call cudaLaunchKernel 1 0 5000 1; kernel k 7 5002 10 1");
    assert!(
        loading.contains("while the host is in cudaLaunchKernel") && !loading.contains("graph"),
        "{loading}"
    );

    let staged = "call cudaMemcpyAsync 1 0 4000 1; copy HtoD(Pageable) 7 20 4000 1; call cudaLaunchKernel 1 4100 5 2; kernel k 7 4110 10 2";
    assert!(headline(staged).starts_with("Transfer-bound"));
    assert_eq!(span_us(&kineto(staged), "--scale HtoD=0.5"), 2_110.0);
}

#[test]
fn unescaped_text_is_read_and_what_is_skipped_has_a_place() {
    let text = kineto(&format!("python_function FRAME 1 0 9 0; {FIRST}; {NEXT}"));
    for frame in [r#"cfg = [{"a": 1}, {"b": 2}](3): <module>"#, r"C:\Users\me\train.py(3): main"] {
        let folder = Folder::new().with(
            "t.json",
            text.replace("FRAME", frame)
                .replace("\"schemaVersion\": 1", r#""traceName": "C:\Users""#),
        );
        folder.ok("run t.json -o t.csv");
        let file = frame.rsplit_once('(').unwrap().0;
        assert_eq!(column(&folder.read("t.csv"), "line"), [format!("{file}:3"), String::new()]);
    }
    let broken = kineto(&format!("{FIRST}; kernel bad 7 2000 oops 5"));
    let offset = broken.rfind("{\"ph\"").unwrap();
    assert_has(
        &replay(&broken, false).1,
        &[&format!("1 malformed event, the first at byte {offset} ")],
    );
}

#[test]
fn each_process_can_be_picked_and_a_second_gpu_is_not_host_work() {
    let events =
        |text: String| text[text.find('[').unwrap() + 1..text.rfind(']').unwrap()].to_owned();
    let rank = |name: &str, time: u32| {
        events(kineto(&format!("call cudaLaunchKernel 1 0 5 1; kernel k 7 10 {time} 1")))
            .replace("\"pid\": 0", &format!("\"pid\": \"[{name}] 0\""))
    };
    let merged = format!("[{}, {}]", rank("TP0", 300), rank("TP1", 1_000));
    assert_eq!(["", "--process TP0"].map(|flags| span_us(&merged, flags)), [1_000.0, 300.0]);
    assert_has(
        &Folder::new().with("t.json", merged).refused("run t.json --process TP"),
        &["[TP0] 0", "[TP1] 0"],
    );

    let second = events(kineto("call cudaLaunchKernel 1 1100 5 3; kernel slow 7 1110 900 3"))
        .replace("\"stream\"", "\"device\": 1, \"stream\"");
    let first = events(kineto(&format!(
        "{FIRST}; call cudaDeviceSynchronize 1 20 995 2; call cudaDeviceSynchronize 1 1120 895 4;
        call cudaLaunchKernel 1 2100 5 5; kernel last 7 2110 10 5"
    )));
    let both = format!("[{first}, {second}]");
    assert_eq!(replay(&both, true).0, "k0 10-510, k1 610-1060, k2 1160-1170");
    assert_has(
        &Folder::new().with("t.json", both).ok("explain t.json --gpu 0"),
        &["Partly unexplained", "awaited in"],
    );
}

#[test]
fn formats_that_are_not_read_are_named() {
    let folder = Folder::new()
        .with("v3.json", r#"{"rocprofiler-sdk-tool": [{"metadata": {}}]}"#)
        .with("host.xplane.pb", b"\n\x90\x12\x0d/device:GPU:0\xff")
        .with("mtia.json", kineto("mtia_ccp_events job 1 0 5 1"))
        .with("npu.json", kineto("enqueue Enqueue@Add 1 0 5 1"));
    let database = rusqlite::Connection::open(folder.path("r.db")).unwrap();
    database.execute_batch("CREATE TABLE rocpd_kernel_dispatch(id)").unwrap();
    for (file, format) in [
        ("v3.json", "rocprofv3"),
        ("host.xplane.pb", "XPlane"),
        ("mtia.json", "MTIA"),
        ("npu.json", "Ascend"),
        ("r.db", "rocpd"),
    ] {
        assert_has(&folder.refused(&format!("run {file}")), &[format, "not read"]);
    }
}

#[test]
fn an_nsight_graph_and_a_peer_copy_are_what_they_are() {
    let folder = Folder::new();
    let tables = "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE(start, end, streamId);
        INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (1000, 9000, 7);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY(start, end, streamId, copyKind, bytes);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (9000, 11000, 7, 10, 4096)";
    rusqlite::Connection::open(folder.path("t.sqlite")).unwrap().execute_batch(tables).unwrap();
    assert_has(
        &folder.ok("explain t.sqlite"),
        &["explains only 20%", "--cuda-graph-trace=node", "Memcpy PtoP"],
    );
    folder.ok("run t.sqlite -o t.csv");
    assert_eq!(column(&folder.read("t.csv"), "bytes"), ["", "4096"]);
}

#[test]
fn short_kernels_or_launches_that_were_lost_give_no_false_verdict() {
    let events = |kernel: fn(u32) -> bool, call: fn(u32) -> bool, period: u32, time: u32| {
        let launches = (0..40)
            .filter(|&n| call(n))
            .map(|n| format!("call cudaLaunchKernel 1 {} 5 {}", period * n, n + 1));
        let kernels = (0..40)
            .filter(|&n| kernel(n))
            .map(|n| format!("kernel k 7 {} {time} {}", 10 + period.max(time + 1) * n, n + 1));
        launches.chain(kernels).collect::<Vec<_>>().join(";")
    };
    let lost = explain(&events(|n| n % 3 == 0, |_| true, 10, 40));
    assert!(lost["headline"].as_str().unwrap().starts_with("Mostly unexplained"), "{lost}");
    assert_eq!(lost["suggestions"], json("[]"));

    let halved = events(|_| true, |n| n % 2 == 0, 50, 5);
    assert_has(&headline(&halved), &["launch calls of 20 commands are missing"]);
    // Forty kernels of 5 µs, with gaps of about 1 µs.
    assert!(span_us(&kineto(&halved), "--scale-host 0") < 260.0);
}
