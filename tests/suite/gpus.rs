//! Several GPUs: collectives, sends, peer copies and the links that they share. On `ideal` a link within a node moves
//! 100 kB in a microsecond, and one between nodes 10 kB.

use cmdsim::{Scenario, WhatIf};

use crate::support::*;

fn machine(gpus: u32) -> String {
    format!(
        r#"gpus: {gpus}, queues: [(name: "q", count: {gpus}, gpu: "{{i}}"), (name: "s", count: {gpus}, gpu: "{{i}}")]"#
    )
}

fn ends(trace: &cmdsim::Trace, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| trace.command(name).unwrap().finished().unwrap().to_string()).collect()
}

fn on_all(gpus: u32, step: &str) -> String {
    format!("Repeat(times: {gpus}, steps: [{step}])")
}

#[test]
fn each_gpu_has_its_own_units_engines_channels_and_legacy_queue() {
    let steps =
        on_all(4, r#"Write(queue: "q{i}", size: "10kB"), Kernel(queue: "q{i}", time: "2us")"#);
    assert_eq!(
        run_on(&machine(4), &steps, &["channels=1", "serial_channels=true"]).makespan(),
        us(3)
    );
    let legacy = r#"gpus: 2, queues: [(name: "q", count: 2, gpu: "{i}", legacy: true)]"#;
    assert_eq!(run(legacy, &steps.replace('4', "2")).makespan(), us(3));
}

#[test]
fn a_collective_holds_its_room_from_its_own_start_and_all_end_together() {
    let steps = r#"Kernel(queue: "q1", time: "5us"), AllReduce(name: "a", queue: "q0", time: "1us"),
        AllReduce(name: "b", queue: "q1", time: "1us"), Kernel(name: "whole", queue: "s0", time: "1us")"#;
    let trace = run(&machine(2), steps);
    assert_eq!(ends(&trace, &["a", "b", "whole"]), ["6 µs", "6 µs", "7 µs"]);
    assert_eq!(
        ["a", "b"].map(|name| trace.command(name).unwrap().peer_wait()),
        [Some(us(5)), Some(us(0))]
    );
}

#[test]
fn each_collective_moves_its_own_share_of_its_size() {
    // Within a node, and with two GPUs in each of two nodes. 4 MB take 40 µs on a link within a node, and 400 µs between.
    for (kind, within, across) in [
        ("AllReduce", 60, 200),
        ("AllGather", 30, 150),
        ("ReduceScatter", 30, 150),
        ("AllToAll", 30, 200),
        ("Broadcast", 40, 200),
    ] {
        let steps = on_all(4, &format!(r#"{kind}(queue: "q{{i}}", size: "4MB")"#));
        let times = ["network.gpus_per_node=4", "network.gpus_per_node=2"]
            .map(|node| run_on(&machine(4), &steps, &[node]).makespan());
        assert_eq!(times, [us(within), us(across)], "{kind}");
    }
}

#[test]
fn a_collective_takes_the_fastest_of_its_ways() {
    let settings = ["network.latency=1us", "network.eager_share=0.5", "network.bulk_setup=20us"];
    let time = |size: &str, more: &[&str]| {
        let steps = on_all(4, &format!(r#"AllReduce(queue: "q{{i}}", size: "{size}")"#));
        run_on(&machine(4), &steps, &[&settings, more].concat()).makespan()
    };
    // Six hops and 3 µs; 20 and 60 µs in bulk; and through the switch 1.25 times its size.
    assert_eq!(
        [time("100kB", &[]), time("4MB", &[]), time("4MB", &["network.switch_bandwidth=100GB/s"])],
        [us(9), us(80), us(70)]
    );
}

#[test]
fn flows_share_a_link_only_in_the_same_direction() {
    let copy = |name: &str, from: u32, to: u32, size: &str| {
        format!(r#"Copy(name: "{name}", queue: "q{from}", to: {to}, size: "{size}"),"#)
    };
    let times = |steps: [String; 2]| ends(&run(&machine(3), &steps.concat()), &["a", "b"]);
    assert_eq!(times([copy("a", 0, 1, "1MB"), copy("b", 1, 0, "3MB")]), ["10 µs", "30 µs"]);
    // Both go at half speed until `a` is done, by when `b` has 2 MB left.
    assert_eq!(times([copy("a", 0, 2, "1MB"), copy("b", 1, 2, "3MB")]), ["20 µs", "40 µs"]);
}

#[test]
fn sends_meet_their_receives_in_order_and_communicators_keep_apart() {
    let steps = r#"Send(name: "first", queue: "q0", to: 1, size: "100kB"), Send(name: "second", queue: "q0", to: 1, size: "200kB"),
        Kernel(queue: "q1", time: "5us"), Receive(queue: "q1", from: 0, size: "100kB"), Receive(queue: "q1", from: 0, size: "200kB")"#;
    assert_eq!(ends(&run(&machine(2), steps), &["first", "second"]), ["6 µs", "8 µs"]);
    let fields =
        machine(4) + r#", communicators: [(name: "c", count: 2, gpus: "{i}..3", stride: 2)]"#;
    let steps = on_all(
        4,
        r#"Kernel(queue: "q{i}", time: "{i}us"), AllReduce(name: "r", queue: "q{i}", communicator: "c{i % 2}", time: "1us")"#,
    );
    assert_eq!(
        ends(&run(&fields, &steps), &["r#0", "r#1", "r#2", "r#3"]),
        ["3 µs", "4 µs", "3 µs", "4 µs"]
    );
}

#[test]
fn a_thread_with_a_gpu_finishes_only_that() {
    let end = |gpu: &str| {
        let thread = format!(
            r#", threads: [(name: "t", {gpu} steps: [Finish(), Kernel(name: "k", queue: "q1", time: "1us")])]"#
        );
        ends(&run(&(machine(2) + &thread), r#"Kernel(queue: "q0", time: "9us")"#), &["k"])
    };
    assert_eq!([end("gpu: 1,"), end("")], [["1 µs"], ["10 µs"]]);
}

#[test]
fn a_deadlock_has_its_chain_across_gpus() {
    let fields = machine(2) + r#", communicators: [(name: "c", gpus: [0, 1])]"#;
    let reduce = |name: &str, queue: &str, more: &str| {
        format!(r#"AllReduce(name: "{name}", queue: "{queue}", time: "1us", {more}),"#)
    };
    let other = r#"communicator: "c""#;
    for (steps, story) in [
        (
            vec![reduce("a", "q0", "")],
            "a on GPU 0 waits for GPU 1, which never enqueues its AllReduce",
        ),
        (
            vec![reduce("a", "q0", ""), "Finish(),".to_owned(), reduce("b", "q1", "")],
            "main waits for a on GPU 0, which waits for GPU 1's AllReduce to be enqueued by main",
        ),
        (
            vec![
                reduce("a", "q0", ""),
                r#"AllGather(name: "b", queue: "q1", size: "1MB")"#.to_owned(),
            ],
            "is matched with b on GPU 1, that GPU's AllGather of 1MB",
        ),
        (
            vec![
                reduce("a0", "q0", ""),
                reduce("b0", "q0", other),
                reduce("b1", "q1", other),
                reduce("a1", "q1", ""),
            ],
            "a0 on GPU 0 waits for its peer a1 on GPU 1, which waits in its queue for b1 on GPU 1, which waits for its peer b0 on GPU 0",
        ),
        (
            vec![
                reduce("a0", "q0", "share: 1"),
                reduce("b0", "s0", other),
                reduce("b1", "s1", &format!("{other}, share: 1")),
                reduce("a1", "q1", ""),
            ],
            "waits for its peer a1 on GPU 1, which cannot start until the end of b1 on GPU 1, which waits for its peer b0 on GPU 0",
        ),
    ] {
        assert_has(&deadlock(&run(&fields, &steps.concat())), &[story]);
    }
}

#[test]
fn exploring_finds_an_order_of_collectives_that_only_some_timings_bring() {
    let text = |late: &str| {
        format!(
            r#"Scenario({}, host: [AllReduce(queue: "q1", size: "1MB"), AllGather(queue: "q1", size: "1MB")], threads: [
            (name: "a", steps: [Work(time: "uniform(1us, {late})"), AllReduce(queue: "q0", size: "1MB")]),
            (name: "b", steps: [Work(time: "100us"), AllGather(queue: "q0", size: "1MB")])])"#,
            machine(2)
        )
    };
    let codes = |late| {
        ["run", "check --explore"].map(|command| {
            Folder::new().with("s.ron", text(late)).cmdsim(&format!("{command} s.ron")).code
        })
    };
    assert_eq!([codes("99us"), codes("101us")], [[0, 0], [0, 1]]);
}

#[test]
fn buffers_are_each_gpus_own_and_an_exchange_orders_them() {
    let faults = |steps: &str| {
        scenario(&machine(2), steps, &[])
            .check()
            .unwrap()
            .iter()
            .filter(|own| own.kind.is_fault())
            .count()
    };
    let write = |queue: &str| format!(r#"Kernel(queue: "{queue}", time: "1us", writes: "x"),"#);
    let copy = r#"Copy(queue: "q0", to: 1, size: "1kB", writes: "x"),"#;
    let signal =
        r#"Send(queue: "q0", to: 1, size: "1B"), Receive(queue: "q1", from: 0, size: "1B"),"#;
    assert_eq!(faults(&(write("q0") + &write("q1"))), 0);
    assert_eq!(faults(&format!("{copy}{}", write("q1"))), 1);
    assert_eq!(faults(&format!("{copy}{signal}{}", write("q1"))), 0);
}

#[test]
fn a_fault_in_an_exchange_names_its_fix() {
    for (fields, step, advice) in [
        (
            r#"queues: [(name: "q", gpu: 1)]"#,
            r#"Kernel(time: "1us")"#,
            "there is no GPU 1: the scenario has 1 GPU",
        ),
        ("gpus: 5000", r#"Kernel(time: "1us")"#, "over the limit of 4,096 GPUs"),
        ("gpus: 2", r#"Send(to: 0, size: "1B")"#, "on GPU 0 itself"),
        (
            "gpus: 2",
            r#"Repeat(times: 3, steps: [Copy(to: "{i + 1}", size: "1B")])"#,
            "there is no GPU 2",
        ),
        ("gpus: 2", r#"Receive(size: "1B")"#, "needs `from`"),
        (
            "gpus: 2",
            r#"AllReduce(size: "1B", communicator: "tp")"#,
            "declare it in `communicators`",
        ),
        (
            r#"gpus: 2, communicators: [(name: "c", gpus: [1])]"#,
            r#"Broadcast(size: "1B", communicator: "c")"#,
            "GPU 0 takes part in this on \"c\", but",
        ),
        (
            r#"gpus: 2, communicators: [(name: "c", gpus: [1, "0..1"])]"#,
            r#"Kernel(time: "1us")"#,
            "GPU 1 is listed twice",
        ),
    ] {
        let folder = Folder::new().with("s.ron", format!("Scenario({fields}, host: [{step}])"));
        assert_has(&folder.refused("run s.ron"), &[advice, "s.ron:1:"]);
    }
}

/// Huang et al. (2019) give GPipe's bubble, and Narayanan et al. (2021) the same for 1F1B.
#[test]
fn both_pipelines_have_the_textbook_bubble() {
    for (name, (p, m)) in ["gpipe", "1f1b"]
        .into_iter()
        .flat_map(|name| [(2, 2), (4, 6), (8, 32)].map(|size| (name, size)))
    {
        let flags = format!("--param p={p} --param m={m} --param activations=0B --json");
        let summary = json(&Folder::new().ok(&format!("run @scenarios/gpus/{name}.ron {flags}")));
        assert_eq!(summary["makespan_ns"], (m + p - 1) * 3_000_000, "{name}");
        for rank in summary["ranks"].as_array().unwrap() {
            assert_eq!(
                rank["peer_wait_ns"].as_u64().unwrap() + rank["idle_ns"].as_u64().unwrap(),
                (p - 1) * 3_000_000
            );
        }
    }
}

fn three_ranks() -> Scenario {
    let thread = r#", threads: [(name: "rank", count: 3, index: "r", gpu: "{r}", steps: [Repeat(times: 2, steps: [Work(time: "1us"),
        Kernel(label: "k", queue: "q{r}", time: "10us"), AllReduce(queue: "q{r}", time: "4us"), Finish()])])]"#;
    scenario(&(machine(3) + thread), "", &[])
}

#[test]
fn what_ifs_on_one_rank_move_the_others() {
    let slowed =
        three_ranks().with_what_if(&WhatIf::scale("k", 1.5).unwrap().on_ranks([1])).unwrap();
    let after = |scenario: &Scenario, what_if: WhatIf| {
        checked(&scenario.with_what_if(&what_if).unwrap()).makespan()
    };
    assert_eq!([checked(&three_ranks()).makespan(), checked(&slowed).makespan()], [us(30), us(40)]);
    assert_eq!(after(&three_ranks(), WhatIf::scale("k", 0.5).unwrap().on_ranks([1])), us(30));
    assert_eq!(after(&three_ranks(), WhatIf::scale_host(3.0).unwrap().on_ranks([2])), us(34));
    assert_eq!(after(&slowed, WhatIf::scale_network(0.5).unwrap()), us(36));
    assert_eq!(after(&slowed, WhatIf::median_ranks()), us(30));
}

#[test]
fn explain_names_the_straggler_and_its_path_crosses_to_it() {
    let slowed =
        three_ranks().with_what_if(&WhatIf::scale("k", 1.5).unwrap().on_ranks([1])).unwrap();
    let explanation = slowed.explain().unwrap();
    assert_has(
        explanation.headline(),
        &[
            "GPU 1: it comes last to 2 of 2 exchanges, and falls 10 µs behind",
            "kernels run for 10 µs longer",
        ],
    );
    let (trace, report) = (explanation.trace(), json(&explanation.to_json()));
    let kernels = trace.critical_path().into_iter().filter(|segment| segment.label == "k");
    assert_eq!(
        kernels
            .map(|own| trace.commands().nth(own.command.unwrap().index()).unwrap().gpu())
            .collect::<Vec<_>>(),
        [1, 1]
    );
    let row = r#"{"gpu": 0, "compute_ns": 20000, "exposed_communication_ns": 8000, "transfers_ns": 0, "peer_wait_ns": 10000, "idle_ns": 2000}"#;
    assert_eq!(report["ranks"][0], json(row));
}

#[test]
fn a_diff_puts_a_change_down_to_its_rank_and_not_to_the_waits_for_it() {
    let after = |what_if: WhatIf| three_ranks().with_what_if(&what_if).unwrap();
    let slowed = after(WhatIf::scale("k", 1.5).unwrap().on_ranks([1]));
    let diff = slowed.diff(&three_ranks(), None).unwrap();
    assert_eq!(Vec::from_iter(diff.changes_ns().filter(|own| own.1 != 0.0)), [("k", -10e3)]);
    assert_has(&diff.to_string(), &["mostly on GPU 1"]);
    let diff = slowed
        .diff(&slowed.with_what_if(&WhatIf::scale_network(0.5).unwrap()).unwrap(), None)
        .unwrap();
    assert_eq!(
        Vec::from_iter(diff.changes_ns().map(|own| own.1).filter(|&own| own != 0.0)),
        [-4e3]
    );
}

#[test]
fn a_rank_with_a_slow_host_is_host_bound_though_its_peers_keep_their_gpus_busy() {
    let slowed =
        three_ranks().with_what_if(&WhatIf::scale_host(30.0).unwrap().on_ranks([2])).unwrap();
    assert_has(
        slowed.explain().unwrap().headline(),
        &["Host-bound", "wait most for GPU 2", "idle for 58 µs longer"],
    );
}

#[test]
fn a_pipelines_straggler_is_its_slow_stage_and_a_balanced_one_has_none() {
    for name in ["gpus/gpipe", "gpus/1f1b"] {
        let slowed = example(name).with_what_if(&WhatIf::scale("ward", 2.0).unwrap().on_ranks([2]));
        assert_has(slowed.unwrap().explain().unwrap().headline(), &["wait most for GPU 2"]);
        assert!(!example(name).explain().unwrap().headline().contains("wait most"));
    }
}

#[test]
fn a_second_straggler_is_named_and_a_diff_needs_as_many_gpus() {
    let text = r#"Scenario(params: {"n": 6}, gpus: "{n}", queues: [(name: "q", count: "{n}", gpu: "{i}")],
        threads: [(name: "rank", count: "{n}", gpu: "{i}", steps: [
            Kernel(label: "k", queue: "q{i}", time: "{10us + floor(i / 4) * 20us}"), AllReduce(queue: "q{i}", time: "5us"),
        ])])"#;
    let six: cmdsim::Scenario = text.parse().unwrap();
    let straggler = json(&six.explain().unwrap().to_json())["straggler"].take();
    let mut late = [&straggler["gpu"], &straggler["also_late"][0]].map(|own| own.as_u64().unwrap());
    late.sort_unstable();
    assert_eq!((late, &straggler["late_ns"]), ([4, 5], &20_000.into()));
    let error = six.diff(&six.with_param("n", 4).unwrap(), None).unwrap_err();
    assert_has(&error.to_string(), &["has 6 GPUs", "has 4", "give one rank of each"]);
    let refusal = Folder::new().with("a.ron", text).refused("explain a.ron --command k");
    assert_has(&refusal, &[r#""k" is the label of 6 commands"#]);
}
