//! Tests that need PoCL, Slurm or the public profiler traces. Each fails if its need is not met, so
//! they are left out of `cargo test`; `.ci/run` sets them up and runs them.

#[allow(dead_code, reason = "only part of it is needed here")]
#[path = "suite/support.rs"]
mod support;

#[path = "opencl/record.rs"]
mod pocl_record;

use std::time::{Duration, Instant};

use cmdsim::hardware::{Backend, Hardware};
use cmdsim::testing::{Case, Coverage, Invariant, verify_measured};
use cmdsim::{Scenario, Timeline};
use support::*;

fn pocl() -> Hardware {
    let devices = Hardware::find(Backend::OpenCl).unwrap();
    devices
        .into_iter()
        .find(|device| ["pthread", "cpu"].iter().any(|name| device.name().starts_with(name)))
        .expect("PoCL is installed")
}

/// Measuring itself fails unless every command ends well and every callback runs once.
#[test]
fn pocl_orders_generated_scenarios_as_the_simulator_does() {
    let (device, mut commands) = (pocl(), 0);
    for seed in 0..300 {
        let case = Case::generate(seed, Coverage::Portable);
        let scenario = case.scenario().unwrap();
        let measured =
            device.measure(&scenario, 1).unwrap_or_else(|error| panic!("{error}\n{case}"));
        assert_eq!(verify_measured(&scenario, measured.timeline()).unwrap(), [], "{case}");
        commands += scenario.run().unwrap().commands().len();
    }
    assert!(commands > 2_000, "{commands}");
}

#[test]
fn pocl_times_that_break_a_wait_list_are_caught() {
    let queues = r#"Scenario(queues: [(name: "q", order: OutOfOrder)], host: [UserEvent(name: "u"), Kernel(name: "a", time: "50us", after: "u"),"#;
    let program = |list: &str| {
        format!(r#"{queues} Fill(name: "b", size: "1kB", after: [{list}]), Work(time: "50ms"), Signal(event: "u")])"#).parse::<Scenario>().unwrap()
    };
    let unordered = pocl().measure(&program(""), 3).unwrap();
    assert_eq!(
        verify_measured(&program(r#""a""#), unordered.timeline()).unwrap()[0].invariant,
        Invariant::WaitLists
    );
}

#[test]
fn pocl_is_listed_and_measured_from_the_command_line() {
    let folder = Folder::new().with("s.ron", r#"Scenario(host: [Write(size: "1MB"), Kernel(name: "k", groups: 1, group_size: 1, group_time: "20ms"), Finish()])"#);
    assert_has(&folder.ok("devices"), &[pocl().name()]);
    assert_has(
        &folder.ok("measure s.ron --backend opencl --runs 5 -o m.csv"),
        &["median makespan", "of 5 runs", "spread"],
    );
    assert_eq!(folder.read("m.csv").lines().count(), 4);
    assert_eq!(
        verify_measured(
            &Scenario::load(folder.path("s.ron")).unwrap(),
            &Timeline::load(folder.path("m.csv")).unwrap()
        )
        .unwrap(),
        []
    );
    assert_has(
        &folder.refused("measure @scenarios/priorities.ron --backend opencl -o m.csv"),
        &["cannot run queue priorities"],
    );
    let folder = folder.with("s.ron", r#"Scenario(host: [Write(size: "1MB", pageable: true)])"#);
    assert_has(
        &folder.refused("measure s.ron --backend opencl -o m.csv"),
        &["a pageable transfer"],
    );
}

#[test]
fn pocl_is_picked_by_its_platform_name_or_type() {
    let folder = Folder::new().with("s.ron", r#"Scenario(host: [Kernel(time: "1ms")])"#);
    assert_has(&folder.ok("devices"), &["OpenCL platforms", "Portable Computing Language", "PoCL"]);
    let measure = "measure s.ron --runs 1 -o m.csv";
    let name = format!("--backend opencl --gpu {}", &pocl().name()[..5]);
    for choice in ["--platform portable", "--platform Portable-PoCL --gpu 0", "--gpu cpu", &name] {
        assert_has(&folder.ok(&format!("{measure} {choice}")), &[pocl().name()]);
    }
    for (choice, words) in [
        ("--platform portable-0.0.7", "choose from"),
        ("--platform portable --gpu accelerator", r#"no device is "accelerator""#),
        ("--platform portable --gpu 9", "that platform has no device 9"),
    ] {
        assert_has(&folder.refused(&format!("{measure} {choice}")), &[words]);
    }
}

#[test]
fn slurm_array_gives_the_bytes_of_a_local_run() {
    // The name would run a command if it reached the job's shell unquoted.
    let folder = Folder::new().with(
        "it's$(touch${IFS}x).ron",
        std::fs::read(root().join("scenarios/jitter.ron")).unwrap(),
    );
    let sweep = "sweep it's$(touch${IFS}x).ron --vary flush=Eager,Window(2) --seeds 20";
    folder.ok(&format!("{sweep} -o local.csv"));
    assert_has(
        &folder.ok(&format!("{sweep} -o out/cluster.csv --slurm 3 --sbatch=--time=5 --sbatch=--array=0-2%2 --sbatch=--dependency=singleton")),
        &["Submitted 3 shards"],
    );
    let deadline = Instant::now() + Duration::from_secs(240);
    while !folder.path("out/cluster.csv").exists() {
        assert!(
            Instant::now() < deadline,
            "{:?}",
            std::fs::read_to_string(folder.path("out/cluster.shards/merge.log"))
        );
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(folder.read("out/cluster.csv"), folder.read("local.csv"));
    assert!(folder.path("out/cluster.shards/2.csv").exists() && !folder.path("x").exists());
}

/// Device spans in microseconds, as computed from each file apart from cmdsim.
#[test]
fn public_traces_replay_within_one_percent() {
    let traces =
        std::env::var("CMDSIM_TRACES").expect("CMDSIM_TRACES names the folder of public traces");
    let folder = Folder::new();
    for (file, span) in [
        ("kineto/hta_event_sync.json", 263.0),
        ("kineto/hta_event_sync_multi_stream.json", 19_506.0),
        ("kineto/hta_alexnet.json", 12_920_244.0),
        ("kineto/hta_negative_queue.json", 1_231_461.0),
        ("kineto/hta_ns_resolution.json", 480_029.179),
        ("kineto/hta_mi250_minitoy.json", 8_911.887),
        ("kineto/kineto_2021_resnet50_w4.json", 801_550.0),
        ("kineto/tl_b200_eager.json", 84_487.178),
        ("kineto/tl_h100_bert_small.json", 3_907.825),
        ("kineto/tl_vllm_piecewise_graph.json", 156_466.417),
        ("nsys/pipit_cloverleaf.sqlite", 342_407.81),
        ("nsys/trixi_profile.sqlite", 2.272),
        ("nsys/nsysai_mfu_before.sqlite", 299_877.006),
    ] {
        let report = json(&folder.ok(&format!("run {traces}/{file}.gz --json")));
        assert!(
            (report["device_span_ns"].as_f64().unwrap() / 1e3 / span - 1.0).abs() < 0.01,
            "{file}"
        );
        assert!(report["replay"]["end_error_pct"].as_f64().unwrap() < 1.0, "{file}");
        let faster = json(&folder.ok(&format!(
            "run {traces}/{file}.gz --json --scale .=0.5 --scale-host 0.5 --drop-syncs"
        )));
        assert!(faster["speedup"].as_f64().unwrap() > 1.0, "{file}");
        assert_has(&folder.ok(&format!("explain {traces}/{file}.gz")), &["Critical path"]);
    }
    assert_has(
        &folder.refused(&format!("run {traces}/kineto/hta_cupti_range.json.gz")),
        &["nothing to replay", "counter mode"],
    );
}

fn public_gpus() -> String {
    std::env::var("CMDSIM_TRACES").expect("CMDSIM_TRACES names the folder of public traces")
        + "/../gpus"
}

#[test]
fn public_traces_of_whole_jobs_are_coupled_or_say_why_not() {
    let (gpus, folder) = (public_gpus(), Folder::new());
    for (job, count) in [("dlrm", 8), ("../traces/nsys/nsysai_mfu_before.sqlite.gz --gpu all", 2)] {
        let report = |flags| json(&folder.ok(&format!("run {gpus}/{job} --json {flags}")));
        let replay = report("");
        assert_eq!(replay["gpus"], count);
        for key in ["device_span_error_pct", "end_error_pct"] {
            assert!(replay["replay"][key].as_f64().unwrap() < 1.0, "{job}: {replay}");
        }
        assert!(report("--scale-network 0.5")["speedup"].as_f64().unwrap() > 1.0, "{job}");
        assert!(report("--scale .=2 --ranks 1")["speedup"].as_f64().unwrap() < 1.0, "{job}");
    }
    assert_has(
        &folder.cmdsim(&format!("run {gpus}/sampled")).err,
        &["only 2 of the job's 128 ranks"],
    );
}

#[test]
fn public_traces_of_collectives_are_met_by_the_presets_and_by_a_fit_to_their_logs() {
    let table = std::fs::read_to_string(public_gpus() + "/collectives.csv").unwrap();
    let rows = Vec::from_iter(table.lines().skip(1).map(|line| Vec::from_iter(line.split(','))));
    let mean_error = |gpu: &str, device: &cmdsim::Device| {
        let errors = Vec::from_iter(rows.iter().filter(|row| row[0] == gpu).map(|row| {
            let machine =
                format!(r#"gpus: {0}, queues: [(name: "q", count: {0}, gpu: "{{i}}")]"#, row[2]);
            let step = format!(r#"{}(queue: "q{{i}}", size: "{}B")"#, row[1], row[3]);
            let steps = format!("Repeat(times: {}, steps: [{step}])", row[2]);
            let trace = scenario(&machine, &steps, &[]).with_device(device.clone()).run().unwrap();
            let last = trace.commands().last().unwrap();
            let time = last.duration().unwrap();
            (time.as_ns_f64() / row[4].parse::<f64>().unwrap() - 1.0).abs()
        }));
        errors.iter().sum::<f64>() / errors.len() as f64
    };
    for gpu in ["h100", "h200"] {
        assert!(mean_error(gpu, &cmdsim::Device::load(gpu).unwrap()) < 0.09, "{gpu}");
    }
    // No preset stands behind the A100.
    let mut log = String::new();
    for row in rows.iter().filter(|row| row[0] == "a100") {
        let [gpus, bytes, ns] = [2, 3, 4].map(|column| row[column].parse::<f64>().unwrap());
        log += &format!("{}_perf\n# Using devices\n", row[1].to_lowercase());
        for rank in 0..gpus as u32 {
            log +=
                &format!("# Rank {rank} Pid 1 on a device {rank} [0x07] NVIDIA A100-SXM4-80GB\n");
        }
        let bus = bytes / ns * (gpus - 1.0) / gpus * if row[1] == "AllReduce" { 2.0 } else { 1.0 };
        log += &format!(
            "# size count type time algbw busbw\n{bytes} 1 half {} {} {bus} 0\n",
            ns / 1e3,
            bytes / ns
        );
    }
    let folder = Folder::new().with("a100.log", log);
    folder.ok("calibrate --from a100.log -o a100.ron");
    let error = mean_error("a100", &cmdsim::Device::load(folder.path("a100.ron")).unwrap());
    assert!(error < 0.09, "{error}");
}
