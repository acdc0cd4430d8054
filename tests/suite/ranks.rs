//! The traces of a job's ranks in one replay.
//!
//! The job has three ranks and four steps. In each a rank computes for 1,000, 1,200 or 1,100 µs, and 300 µs more with every
//! step. An all-reduce then takes 100 µs from the last rank's coming, and the next step's kernel starts 6 µs after it.
//! So the GPUs are busy for 1,200 + 1,500 + 1,800 + 2,100 + 4 × 100 + 3 × 6 = 7,018 µs.

use serde_json::{Value, json as value};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Noted {
    Nothing,
    Group,
    Sequence,
}

fn rank(rank: u64, steps: std::ops::Range<u64>, clock: u64, noted: Noted) -> Value {
    let (mut events, mut begin) = (Vec::new(), 1_000_000 + clock);
    for step in 0..steps.end {
        let work = [1_000, 1_200, 1_100][rank as usize] + 300 * step;
        let end = begin + 5 + 1_200 + 300 * step + 100;
        let call = |name, start, end: u64, id| {
            value!({"ph": "X", "cat": "cuda_runtime", "name": name, "pid": 50 + rank, "tid": 1,
                "ts": start, "dur": end - start, "args": {"correlation": 3 * step + id}})
        };
        let kernel = |name, start, end: u64, id| {
            value!({"ph": "X", "cat": "kernel", "name": name, "pid": rank, "tid": 7, "ts": start,
                "dur": end - start, "args": {"correlation": 3 * step + id, "device": rank, "stream": 7}})
        };
        let mut sum = kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", begin + 5 + work, end, 2);
        if noted != Noted::Nothing {
            sum["args"]["Collective name"] = "allreduce".into();
            sum["args"]["Process Group Name"] = "0".into();
            sum["args"]["Process Group Ranks"] = "[0, 1, 2]".into();
            sum["args"]["Group size"] = 3.into();
        }
        if noted == Noted::Sequence {
            sum["args"]["Seq"] = (40 + step).into();
        }
        if steps.contains(&step) {
            events.extend([
                call("cudaLaunchKernel", begin, begin + 2, 1),
                call("cudaLaunchKernel", begin + 2, begin + 4, 2),
                call("cudaDeviceSynchronize", begin + 4, end + 1, 3),
                kernel("work", begin + 5, begin + 5 + work, 1),
                sum,
            ]);
        }
        begin = end + 1;
    }
    value!({"distributedInfo": {"backend": "nccl", "rank": rank, "world_size": 3}, "traceEvents": events})
}

fn folder_of(traces: impl IntoIterator<Item = Value>) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("job")).unwrap();
    // Neither the order of the names nor the names themselves say which rank is which.
    let named = ["job/c.json", "job/a.json", "job/b.json"].into_iter().zip(traces);
    named.fold(folder, |folder, (name, trace)| folder.with(name, trace.to_string()))
}

fn job(clocks: [u64; 3], noted: Noted) -> Folder {
    folder_of((0..).zip(clocks).map(|(own, clock)| rank(own, 0..4, clock, noted)))
}

fn span_us(folder: &Folder, arguments: &str) -> f64 {
    json(&folder.ok(&format!("run {arguments} --json")))["device_span_ns"].as_f64().unwrap() / 1e3
}

#[test]
fn a_change_on_one_rank_moves_the_others_by_what_it_adds_to_the_longest() {
    for noted in [Noted::Nothing, Noted::Group, Noted::Sequence] {
        let folder = job([0; 3], noted);
        for (what_if, span) in [
            ("", 7_018),
            // 1,500 + 1,950 + 2,400 + 2,850 in place of 6,600.
            ("--scale work=1.5 --ranks 0", 9_118),
            ("--scale work=1.05 --ranks 0", 7_018),
            // Rank 2 is then the last, 100 µs sooner in each step.
            ("--scale work=0.5 --ranks 1", 6_618),
            ("--scale-network 0.5", 6_818),
        ] {
            assert_eq!(span_us(&folder, &format!("job {what_if}")), span as f64, "{what_if}");
        }
        // Rank 1's kernels take 6,200 / 6,600 as long, and are then the longest only in the first two steps.
        let median = (1_200.0 + 1_500.0) * 62.0 / 66.0 + 1_700.0 + 2_000.0 + 418.0;
        assert!((span_us(&folder, "job --median-ranks") - median).abs() < 0.01);
    }
}

#[test]
fn each_collective_is_split_into_waiting_and_transfer() {
    let folder = job([0; 3], Noted::Sequence);
    let report = json(&folder.ok("run job --json"));
    let us = |key| [0, 1, 2].map(|gpu| report["ranks"][gpu][key].as_f64().unwrap() / 1e3);
    assert_eq!(us("compute_ns"), [5_800.0, 6_600.0, 6_200.0]);
    assert_eq!(us("peer_wait_ns"), [800.0, 0.0, 400.0]);
    assert_eq!(us("exposed_communication_ns"), [400.0; 3]);
    assert_has(&folder.ok("explain job"), &["GPU 1", "4 of 4 exchanges"]);
}

#[test]
fn shifting_a_ranks_clock_changes_nothing() {
    for noted in [Noted::Nothing, Noted::Group, Noted::Sequence] {
        let [same, apart] = [[0; 3], [250_000, 0, 3_600_000_000]].map(|clocks| {
            let folder = job(clocks, noted);
            folder.ok("run job --scale work=1.5 --ranks 0 -o all.csv");
            folder.read("all.csv")
        });
        assert_eq!(same, apart);
    }
}

#[test]
fn a_trace_that_begins_a_step_later_is_matched_where_it_belongs() {
    for noted in [Noted::Nothing, Noted::Group, Noted::Sequence] {
        let steps = [0..6, 1..6, 0..6];
        let folder = folder_of((0..).zip(steps).map(|(own, all)| rank(own, all, 777 * own, noted)));
        let span = |what_if| span_us(&folder, &format!("job {what_if}"));
        // Five of the six all-reduces are coupled, and each is 50 µs shorter.
        assert_eq!([span(""), span("--scale-network 0.5")], [12_330.0, 12_080.0]);
        assert_has(&folder.cmdsim("run job").err, &["kept for 2 communication kernels"]);
    }
}

#[test]
fn with_a_rank_missing_the_collectives_keep_their_times_and_the_user_is_told() {
    let folder = folder_of([0, 2].map(|own| rank(own, 0..4, 0, Noted::Sequence)));
    assert_has(
        &folder.cmdsim("run job").err,
        &["8 communication kernels", "only 2 of the job's 3 ranks"],
    );
    assert_eq!(span_us(&folder, "job"), 7_018.0);
}

#[test]
fn an_imported_job_runs_as_its_folder_does() {
    let folder = job([0, 40, 900], Noted::Group);
    folder.ok("import job -o job.ron");
    assert_eq!(span_us(&folder, "job.ron --scale work=1.5 --ranks 0"), 9_118.0);
    checked(&cmdsim::Scenario::load(folder.path("job.ron")).unwrap());
}

#[test]
fn a_change_to_some_ranks_is_doubted_where_one_is_missing() {
    let doubt = "no other rank gains";
    let some = folder_of([0, 1].map(|own| rank(own, 0..4, 0, Noted::Group)));
    assert_has(&some.ok("run job --median-ranks --json"), &[doubt]);
    assert!(!job([0; 3], Noted::Group).ok("run job --median-ranks --json").contains(doubt));
}

#[test]
fn all_gpus_of_one_file_are_coupled() {
    let events = (0..3).map(|own| rank(own, 0..4, 0, Noted::Group)["traceEvents"].take());
    let events = Vec::from_iter(events.flat_map(|own| own.as_array().unwrap().clone()));
    let merged = events.into_iter().map(|mut event| {
        let (pid, is_kernel) = (event["pid"].as_u64().unwrap(), event["cat"] == "kernel");
        event["pid"] = format!("[rank{}] {pid}", if is_kernel { pid } else { pid - 50 }).into();
        event
    });
    let text = value!({"traceEvents": Vec::from_iter(merged)}).to_string();
    let folder = Folder::new().with("all.json", text);
    assert_eq!(span_us(&folder, "all.json --gpu all --scale work=1.5 --ranks 0"), 9_118.0);
}

#[test]
fn a_folder_that_is_no_job_is_refused_with_its_fix() {
    let twice = folder_of([0, 1, 1].map(|own| rank(own, 0..4, 0, Noted::Group)));
    assert_has(&twice.refused("run job"), &["both traces of rank 1", "keep one"]);
    assert_has(&folder_of([]).refused("run job"), &["no .json or .sqlite file"]);
    let whole = job([0; 3], Noted::Group);
    assert_has(&whole.refused("run job --gpu 1"), &["give that rank's file"]);
    assert_has(&whole.refused("run job --scale work=2 --ranks 3"), &["3"]);
    assert_has(&whole.with("job/a.json", "{\"traceEvents\": 1}").refused("run job"), &["a.json"]);
}

#[test]
fn the_numbers_of_profiler_steps_decide_which_kernels_match() {
    // Each rank's kernels are those of steps 0 to 3, but their names put rank 1's later.
    let job = |later: u64| {
        folder_of((0..3).map(|own| {
            let mut trace = rank(own, 0..4, 0, Noted::Group);
            let events = trace["traceEvents"].as_array_mut().unwrap();
            let steps = Vec::from_iter((0..).zip(events.chunks(5)).map(|(step, all)| {
                let name = format!("ProfilerStep#{}", step + if own == 1 { later } else { 0 });
                value!({"ph": "X", "cat": "user_annotation", "name": name, "pid": 50 + own, "tid": 1,
                    "ts": all[0]["ts"], "dur": all[2]["dur"].as_u64().unwrap() + 4})
            }));
            events.extend(steps);
            trace
        }))
    };
    assert_has(&job(0).cmdsim("run job").err, &["matched 4 exchanges"]);
    assert_has(&job(4).cmdsim("run job").err, &["kept for 12 communication", "the same steps"]);
    assert_has(&job(4).refused("run job --range ProfilerStep#1"), &["a.json", "no range"]);
}

#[test]
fn a_sweep_confines_its_what_ifs_to_the_ranks_given() {
    let folder = job([0; 3], Noted::Group);
    folder.ok("sweep job --vary scale:work=1,1.5 --ranks 0..0 -o all.csv");
    assert_eq!(column(&folder.read("all.csv"), "device_span_ns"), ["7018000", "9118000"]);
    folder.ok("merge all.csv -o again.csv");
    assert_eq!(folder.read("again.csv"), folder.read("all.csv"));
    assert_has(&folder.refused("sweep job --seeds 2 --ranks 0"), &["give some"]);
}

#[test]
fn the_rank_whose_profiler_began_last_is_not_blamed_for_that() {
    // Rank 0 is the fastest, but its trace lacks the first two steps.
    let folder = folder_of(
        (0..).zip([2..6, 0..6, 0..6]).map(|(own, steps)| rank(own, steps, 0, Noted::Sequence)),
    );
    assert_eq!(json(&folder.ok("explain job --json"))["straggler"]["gpu"], 1);
}

#[test]
fn other_json_in_the_folder_is_skipped_and_clocks_far_apart_are_doubted() {
    let folder =
        job([0, 0, 600_000_000], Noted::Sequence).with("job/config.json", r#"{"lr": 0.1}"#);
    assert_has(
        &folder.cmdsim("run job").err,
        &["skipped job/config.json", "clocks are 600 s apart"],
    );
    assert_eq!(span_us(&folder, "job"), 7_018.0);
}

#[test]
fn a_what_if_says_how_much_of_the_run_only_waits_for_a_trace_to_begin() {
    // Rank 1 begins 500 µs after the others, and computes for that much less in its first step.
    let mut late = rank(1, 0..4, 0, Noted::Sequence);
    let events = late["traceEvents"].as_array_mut().unwrap();
    for event in &mut events[..4] {
        event["ts"] = (event["ts"].as_u64().unwrap() + 500).into();
    }
    for event in &mut events[2..4] {
        event["dur"] = (event["dur"].as_u64().unwrap() - 500).into();
    }
    let folder =
        folder_of([rank(0, 0..4, 0, Noted::Sequence), late, rank(2, 0..4, 0, Noted::Sequence)]);
    assert_has(
        &folder.cmdsim("run job --scale-host 0.5").err,
        &["500 µs of this run is the wait for a rank"],
    );
    assert!(!folder.cmdsim("run job").err.contains("of this run is the wait"));
    assert_eq!(json(&folder.ok("explain job --json"))["straggler"], Value::Null);
}

#[test]
fn a_device_with_the_highest_id_keeps_its_own_stream() {
    let mut trace = rank(0, 0..1, 0, Noted::Nothing);
    trace["traceEvents"][4]["args"]["device"] = i64::MAX.into();
    let folder = Folder::new().with("t.json", trace.to_string());
    assert_has(&folder.cmdsim("run t.json").err, &["2 commands on 2 streams"]);
}
