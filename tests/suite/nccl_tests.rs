//! `calibrate` on logs of nccl-tests, written here for links whose figures are known.

use cmdsim::Device;

use crate::support::*;

/// A ring in which each hop takes 2 µs, after a setup of 10 µs, on links of 20 GB/s within a node and 5 GB/s between nodes.
fn all_gather_us(gpus: u32, hosts: u32, bytes: f64) -> f64 {
    let (gpus, hosts) = (f64::from(gpus), f64::from(hosts));
    let rate = if hosts == 1.0 { 20e3 } else { f64::min(20e3, 5e3 * gpus / hosts) };
    10.0 + 2.0 * (gpus - hosts) + 8.0 * (hosts - 1.0) + bytes * (gpus - 1.0) / gpus / rate
}

fn log(gpus: u32, hosts: u32) -> String {
    let mut text =
        "# Collective test starting: all_gather_perf\n# nThread 1 nGpus 1\n#\n# Using devices\n"
            .to_owned();
    for rank in 0..gpus {
        let (host, device) = (rank / (gpus / hosts), rank % (gpus / hosts));
        text += &format!(
            "#  Rank {rank:2} Group  0 Pid  4242 on node{host} device {device:2} [0000:1b:00] NVIDIA L4\n"
        );
    }
    text += "#\n#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n";
    text += "      0      0  float  none  -1  0.12  0.00  0.00  0  0.11  0.00  0.00  0\n";
    for bytes in (10..30).map(|power| 1u64 << power) {
        let time = all_gather_us(gpus, hosts, bytes as f64);
        let rate = bytes as f64 / time / 1e3;
        let figures = format!(
            "{time:7.2} {rate:6.2} {:6.2}  0",
            rate * f64::from(gpus - 1) / f64::from(gpus)
        );
        text += &format!("{bytes:12} {:12}  float  none  -1  {figures}  {figures}\n", bytes / 4);
    }
    text + "# Avg bus bandwidth    : 9.1\n"
}

fn fitted(name: &str, text: &str) -> String {
    let folder = Folder::new().with(name, text);
    folder.ok(&format!("calibrate --from {name} -o node.ron"));
    folder.read("node.ron")
}

#[test]
fn the_fit_predicts_counts_of_gpus_that_it_has_not_seen() {
    let folder = Folder::new().with("a.log", log(3, 1)).with("b.txt", log(8, 1));
    let folder = folder.with("c.out", log(2, 2) + &log(16, 2)).with("README.txt", "Our cluster");
    let said = folder.ok("calibrate --from . -o node.ron");
    assert_has(&said, &["NVIDIA L4", "60 times of AllGather on 2, 3, 8, 16 GPUs", "README.txt"]);
    let device = Device::load(folder.path("node.ron")).unwrap();
    // Nothing in the logs bears on these.
    assert_eq!(device.get("network.switch_bandwidth").unwrap(), "None");
    assert_eq!(device.get("network.direct_setup"), Device::default().get("network.direct_setup"));
    for (gpus, hosts, bytes) in [(5, 1, 3e3), (6, 1, 3e8), (32, 4, 1e6)] {
        let machine =
            format!(r#"gpus: {gpus}, queues: [(name: "q", count: {gpus}, gpu: "{{i}}")]"#);
        let steps = format!(
            r#"Repeat(times: {gpus}, steps: [AllGather(queue: "q{{i}}", size: "{bytes}B")])"#
        );
        let trace = checked(&scenario(&machine, &steps, &[]).with_device(device.clone()));
        let error = trace.makespan().as_ns_f64() / 1e3 / all_gather_us(gpus, hosts, bytes) - 1.0;
        assert!(error.abs() < 0.05, "{gpus} GPUs: {error}\n{}", folder.read("node.ron"));
    }
}

#[test]
fn a_log_reads_the_same_from_srun_from_older_tests_and_among_nccls_messages() {
    let clean = log(4, 1);
    let labelled = String::from_iter(clean.lines().map(|line| format!(" 0: {line}\r\n")));
    let older = clean.replace("# Collective test starting: all_gather_perf", "");
    let older = older.replace("Group  0 ", "").replace("redop  root", "").replace("none  -1", "");
    let noisy = clean.replace("#\n", "#\nnode0:42:42 [0] NCCL INFO Channel 00/02 : 0 1 2 3\n");
    let expected = fitted("run.log", &clean);
    assert_has(&expected, &["One count of GPUs cannot tell"]);
    assert_has(&fitted("run.log", &log(16, 2)), &["No test ran within one node"]);
    for text in [labelled, older, noisy] {
        assert_eq!(fitted("allgather-4.txt", &text), expected);
    }
    let broken = clean.replacen("-1    16.04", "-1node0:42:42 [0] NCCL INFO Launch\n  16.04", 1);
    assert_has(&fitted("run.log", &broken), &["Left out 1 row of run.log"]);
}

#[test]
fn a_gpu_that_has_a_preset_keeps_its_other_figures() {
    let file = fitted("run.log", &log(4, 1).replace("L4", "H100 80GB HBM3"));
    let folder = Folder::new().with("node.ron", file);
    let [own, preset] =
        [folder.path("node.ron"), "h100".into()].map(|own| Device::load(own).unwrap());
    assert_eq!(own.get("link.write"), preset.get("link.write"));
    assert_ne!(own.get("network.bandwidth"), preset.get("network.bandwidth"));
}

#[test]
fn a_log_that_cannot_be_fitted_to_is_refused_with_its_fix() {
    let good = log(4, 1);
    let without =
        |part| String::from_iter(good.split_inclusive('\n').filter(|line| !line.contains(part)));
    for (text, parts) in [
        (without("starting"), &["run.log:", "name the file after it"][..]),
        (without("Rank"), &["give the whole log"]),
        (without("Rank  3"), &["for AllGather on 3 GPUs", "keep every `Rank` line"]),
        (good.replace("all_gather", "all_reduce"), &["busbw would be", "AllReduce"]),
        (good.replace("all_gather", "hypercube"), &["have 0", "hypercube_perf"]),
        (good.replace("3 Group  0", "3 Group  1"), &["NCCL_TESTS_SPLIT"]),
        (good.replace("  time", "  cputime"), &["without -C"]),
        (good.replacen("L4", "T4", 1), &["one kind of GPU"]),
        (log(1, 1), &["one GPU", "MPI=1"]),
        (good[..good.find("  32768").unwrap()].to_owned(), &["at least 8 sizes", "-b 1K"]),
        ("hello".to_owned(), &["no table", "all_reduce_perf"]),
    ] {
        let folder = Folder::new().with("run.log", text);
        assert_has(&folder.refused("calibrate --from run.log -o node.ron"), parts);
    }
}
