//! What scheduling studies are made of: counted threads, background loops, draws, and each loop's figures in a sweep.

use cmdsim::{Duration, Scenario, Sweep};

use crate::support::*;

fn task_sets(policy: &str, tasks: u32, utilisation: f64) -> f64 {
    let scenario = changed(&example("studies/task-sets"), &[&format!("policy={policy}")]);
    let scenario = scenario
        .with_param("tasks", tasks)
        .unwrap()
        .with_param("utilisation", utilisation)
        .unwrap();
    let results = Sweep::new(&scenario).seeds(150).unwrap().run();
    results.points().map(|point| point.figure("schedulable").unwrap()).sum::<f64>() / 150.0
}

#[test]
fn preemptive_edf_misses_nothing_up_to_a_utilisation_of_one() {
    assert_eq!([2, 6, 12].map(|tasks| task_sets("edf", tasks, 1.0)), [1.0; 3]);
    assert_eq!(task_sets("edf", 6, 1.1), 0.0);
}

#[test]
fn rate_monotonic_misses_nothing_up_to_the_bound_of_liu_and_layland() {
    for tasks in [2, 3, 6, 12] {
        let bound = f64::from(tasks) * (2f64.powf(1.0 / f64::from(tasks)) - 1.0);
        assert_eq!(task_sets("priority", tasks, (bound * 1e6).floor() / 1e6), 1.0, "{tasks}");
    }
    assert!(task_sets("priority", 6, 1.0) < 0.1);
}

#[test]
fn rate_monotonic_responses_are_those_of_the_textbook_analysis() {
    // Burns and Wellings' task set D: periods 7, 12 and 20, times 3, 3 and 5, worst responses 3, 6 and 20.
    let task = |name, period, time| {
        format!(
            r#"(name: "{name}", steps: [Repeat(times: {}, every: "{period}us", steps: [Kernel(time: "{time}us", priority: -{period})])])"#,
            420 / period
        )
    };
    let fields = format!(
        "{UNORDERED}, threads: [{}]",
        [task("a", 7, 3), task("b", 12, 3), task("c", 20, 5)].join(",")
    );
    let loops = run_on(&fields, "", &["preemption=instant"]).timed_loops();
    let worst: Vec<_> = loops
        .iter()
        .map(|own| own.passes.iter().filter_map(|pass| pass.response()).max().unwrap())
        .collect();
    assert_eq!(worst, [3, 6, 20].map(us));
}

#[test]
fn the_copies_of_a_thread_have_their_index_and_names_of_their_own() {
    let fields = r#"queues: [(name: "q", count: 2, priority: "{i}")], threads: [(name: "rank", count: 2, index: "r", steps: [
        Write(name: "load", queue: "q{r}", time: "{r + 1}us"),
        Repeat(name: "step", times: 1, deadline: "1ms", steps: [Kernel(name: "k{r}", label: "gemm {r}", queue: "q{r}", time: "1us", after: "load")]),
    ])]"#;
    let trace =
        run(fields, r#"Marker(name: "both", queue: "q0", after: ["k0#0", "rank1.load", "k1#0"])"#);
    assert_eq!(runs(&trace), "rank0.load 2-3, k0#0 3-4, rank1.load 0-2, k1#0 2-3, both 4-4");
    assert_eq!(
        trace.command("k1#0").map(|own| (own.thread(), own.label())),
        Some(("rank1", Some("gemm 1")))
    );
    assert_eq!(
        trace.timed_loops().iter().map(|own| (&*own.name, own.passes.len())).collect::<Vec<_>>(),
        [("step", 2)]
    );
}

const BACKGROUND: &str = r#"queues: [(name: "a"), (name: "b")], threads: [(name: "noise", steps: [
    Repeat(name: "train", background: true, steps: [Kernel(queue: "b", time: "3us", share: 0.5), Finish(queue: "b")]),
])]"#;

#[test]
fn a_background_loop_runs_until_the_others_and_their_commands_have_ended() {
    let trace = run(
        BACKGROUND,
        r#"Repeat(name: "req", times: 1, deadline: "1ms", steps: [Kernel(queue: "a", time: "2us", share: 0.5)]), Kernel(queue: "a", time: "8us", share: 0.5)"#,
    );
    assert_eq!((trace.timed_loops()[1].passes.len(), trace.makespan()), (4, us(12)));
    assert_eq!(json(&trace.summary().to_json())["max_response_ns"], 2_000);
}

#[test]
fn a_loop_that_nothing_ends_is_refused() {
    let refusal = |fields: &str, steps| {
        let text = format!("Scenario({fields}, host: [{steps}])");
        text.parse::<Scenario>().and_then(|scenario| scenario.run()).unwrap_err().to_string()
    };
    assert_has(&refusal(BACKGROUND, ""), &["no other thread is there to end it", "--until"]);
    assert_eq!(checked(&scenario(BACKGROUND, "", &[]).with_time_limit(us(10))).commands().len(), 4);
    assert_has(
        &refusal(&BACKGROUND.replace(r#", Finish(queue: "b")"#, ""), r#"Work(time: "1us")"#),
        &["its passes take no time"],
    );
    assert_has(
        &refusal(&BACKGROUND.replace("background", "times: 3, background"), ""),
        &["has no `times`"],
    );
    assert_has(
        &refusal(TWO_QUEUES, "Repeat(times: 2, steps: [Repeat(background: true, steps: [])])"),
        &["a thread of its own"],
    );
    let idle =
        r#"threads: [(name: "t", steps: [Repeat(background: true, every: "1us", steps: [])])]"#;
    assert_has(
        &refusal(idle, r#"UserEvent(name: "u"), Wait(events: "u")"#),
        &["limit of 10,000,000", "may be stuck"],
    );
    assert_has(
        &refusal(r#"threads: [(name: "t", count: 10001, steps: [])]"#, ""),
        &["limit of 10,000 threads"],
    );
}

#[test]
fn jitter_delays_a_pass_but_not_its_release_or_the_next() {
    let trace = run(
        "",
        r#"Repeat(times: 400, every: "10us", jitter: "4us", steps: [Kernel(time: "1us")])"#,
    );
    let passes = &trace.timed_loops()[0].passes;
    assert!(passes.iter().all(|pass| pass.release == at(10 * u64::from(pass.index))
        && (us(1)..=us(5)).contains(&pass.response().unwrap())));
    let mean = passes.iter().filter_map(|pass| pass.response()).sum::<Duration>().as_ns() / 400;
    assert!(mean.abs_diff(3_000) < 200, "{mean}");
}

#[test]
fn a_draw_is_made_once_a_run_and_anew_for_each_seed() {
    let fields =
        r#"draws: {"t": "lognormal(1ms, 300us)", "n": "choice(2, 3)", "u": "uunifast(3, 0.9)"}"#;
    let scenario = scenario(
        fields,
        r#"Repeat(times: "{n}", steps: [Kernel(time: "{2 * t}")]), Work(time: "{(u[0] + u[1] + u[2]) * 1s}")"#,
        &[],
    );
    let times = |seed| {
        let trace = checked(&scenario.with_seed(seed));
        assert_eq!(trace.makespan(), us(900_000));
        trace.commands().map(|own| own.duration().unwrap()).collect::<Vec<_>>()
    };
    assert!(
        (0..20)
            .map(times)
            .all(|all| (2..=3).contains(&all.len()) && all.iter().all(|&time| time == all[0]))
    );
    assert!(times(1) == times(1) && times(1) != times(2));
    for (draw, time, message) in [
        ("3ms", "{d}", "a fixed value is a parameter"),
        ("uniform(1ms, 2)", "{d}", "all times, all sizes or all plain numbers"),
        ("loguniform(0s, 1ms)", "{d}", "no logarithm at 0"),
        ("uunifast(0, 1)", "{d}", "1 to 10,000 parts"),
        ("uunifast(2, 1)", "{d[2] * 1ms}", "d[0] to d[1]"),
        ("uniform(1ms, 2ms)", "{d[i]}", "drawn once a run"),
    ] {
        let text = format!(
            r#"Scenario(draws: {{"d": "{draw}"}}, host: [Repeat(times: 2, steps: [Work(time: "{time}")])])"#
        );
        assert_has(&text.parse::<Scenario>().unwrap_err().to_string(), &[message]);
    }
}

#[test]
fn poisson_arrivals_wait_as_long_as_pollaczek_and_khinchine_say() {
    // M/D/1 at a load of 0.5: the mean wait is half the service time.
    let scenario = scenario(
        "",
        r#"Repeat(name: "req", times: 40000, every: "exponential(2ms)", steps: [Kernel(time: "1ms")])"#,
        &[],
    );
    let results = Sweep::new(&scenario).run();
    let mean = results.points().next().unwrap().figure("req.mean_ns").unwrap();
    assert!((mean / 1.5e6 - 1.0).abs() < 0.02, "{mean}");
}

/// With a `t` of 3us, the responses are 3, 4, 5 and 6 us.
const LATE: &str = r#"Scenario(params: {"t": "3us"}, host: [
    Repeat(name: "req", times: 4, every: "2us", deadline: "4us", steps: [Kernel(time: "{t}")]),
    Finish(), Repeat(name: "batch", times: 2, steps: [Kernel(time: "{10us - t}"), Finish()]),
])"#;

#[test]
fn a_sweep_has_each_named_loops_figures_and_judges_by_any() {
    let folder = Folder::new().with("a.ron", LATE);
    assert_has(
        &folder.ok("sweep a.ron --vary t=3us,1us -o a.csv"),
        &["worst response of req", "Best: t=1us"],
    );
    let cells = |name: &str| column(&folder.read("a.csv"), name).join(" ");
    let names = [
        "req.passes",
        "req.deadline_misses",
        "req.mean_ns",
        "req.p50_ns",
        "req.p99_ns",
        "batch.max_ns",
        "max_response_ns",
    ];
    assert_eq!(
        names.map(cells),
        ["4 4", "2 0", "4500 1000", "4000 1000", "6000 1000", "7000 9000", "6000 1000"]
    );
    assert_has(
        &folder.ok("sweep a.ron --vary t=3us,1us --metric batch.p99_ns -o a.svg"),
        &["Best: t=3us, with 7 µs as the p99 response of batch"],
    );
    assert_has(&folder.read("a.svg"), &["P99 response of batch"]);
    assert_has(
        &folder.ok("merge a.csv --metric schedulable -o b.csv"),
        &["Best: t=1us, with 100% as the share of runs with no miss"],
    );
    assert_eq!(folder.read("a.csv"), folder.read("b.csv"));
    assert_has(&folder.refused("sweep a.ron --metric req.p99"), &["did you mean", "req.p99_ns"]);
    folder.ok("sweep a.ron --warm-up 4us -o a.csv");
    assert_eq!(["req.passes", "req.mean_ns"].map(cells), ["2", "5500"]);
    assert_has(&folder.ok("explain a.ron"), &["response is that of req in pass 3"]);
}

#[test]
fn several_files_are_an_axis_that_survives_sharding() {
    let folder = Folder::new()
        .with("a.ron", LATE)
        .with("b.ron", LATE.replace("\"req\"", "\"other\"").replace("2us", "9us"))
        .with("c.ron", "Scenario()");
    let sweep = "sweep a.ron b.ron --vary t=3us,1us";
    folder.ok(&format!("{sweep} -o all.csv"));
    let cells = |name: &str| column(&folder.read("all.csv"), name).join(" ");
    assert_eq!(
        ["scenario", "req.deadline_misses", "other.deadline_misses"].map(cells),
        ["a.ron a.ron b.ron b.ron", "2 0  ", "  0 0"]
    );
    (0..3).for_each(|shard| {
        _ = folder.ok(&format!("{sweep} --shard {shard}/3 -o shards/{shard}.csv"))
    });
    folder.ok("merge shards -o merged.csv");
    assert_eq!(folder.read("merged.csv"), folder.read("all.csv"));
    assert_has(&folder.refused("sweep a.ron c.ron --vary t=1us,2us"), &["c.ron", "parameter"]);
}

#[test]
fn a_figure_that_no_pass_gives_is_missing_and_a_share_has_wilsons_interval() {
    let folder = Folder::new().with("a.ron", LATE);
    let late = folder.ok("sweep a.ron --vary t=3us,1us --metric schedulable --warm-up 1s");
    assert_has(&late, &["is missing from 2 finished runs"]);
    assert!(!late.contains('%'), "{late}");
    assert_has(&folder.ok("run a.ron --warm-up 1s"), &["leaves no pass to count"]);
    // Of 20 in 20, the lower end is 20 / (20 + 1.96²).
    assert_has(
        &folder.ok("sweep a.ron --vary t=3us,1us --metric schedulable --seeds 20"),
        &["84% to 100%", "0% to 16%"],
    );
    assert_has(&folder.ok("sweep a.ron --vary t=3us,1us --metric batch.max_ns"), &["misses"]);
}

#[test]
fn a_sweep_gives_each_loops_throughput_and_says_where_it_is_overloaded() {
    let text = r#"Scenario(params: {"t": "1ms"}, host: [Repeat(name: "req", times: 200, every: "2ms", steps: [Kernel(time: "{t}")])])"#;
    let folder = Folder::new().with("a.ron", text);
    let said = folder.ok("sweep a.ron --vary t=2ms,4ms --metric req.per_second -o a.csv");
    assert_has(&said, &["in 1 run, a loop such as req is overloaded", "Best: t=2ms"]);
    let table = folder.read("a.csv");
    assert_eq!(
        [column(&table, "req.per_second"), column(&table, "req.overloaded")],
        [["500", "250"], ["0", "1"]]
    );
    folder.ok("merge a.csv -o b.csv");
    assert_eq!(folder.read("b.csv"), table);
    assert_has(&folder.ok("run a.ron --param t=4ms"), &["req is overloaded"]);
    assert!(!folder.ok("run a.ron --param t=2ms").contains("overloaded"));
}

#[test]
fn check_names_an_unfinished_pass_before_one_that_was_only_a_little_late() {
    let text = r#"Scenario(host: [Repeat(times: 2, every: "10us", deadline: "1us", steps: [
        Kernel(time: "{2us + i * 1s}"),
    ])])"#;
    let found = json(&Folder::new().with("a.ron", text).ok("check a.ron --until 1ms --json"));
    let findings = found["findings"].as_array().unwrap();
    let miss = findings.iter().find(|own| own["kind"] == "miss_in_this_run").unwrap();
    assert_has(miss["message"].as_str().unwrap(), &["pass 1"]);
}

#[test]
fn a_builder_makes_what_the_file_says() {
    use cmdsim::build::{
        ContextSpec, HostStep, PartitionSpec, QueueSpec, ScenarioBuilder, ThreadSpec,
    };

    let on = |gpu: u32, step: HostStep| step.queue(format!("q{gpu}"));
    let collectives =
        [HostStep::all_gather, HostStep::reduce_scatter, HostStep::all_to_all, HostStep::broadcast];
    let graph = HostStep::graph_launch([HostStep::kernel_of_groups(2, 64, us(3))]);
    let built = ScenarioBuilder::new()
        .gpus(2)
        .context(ContextSpec::new("c"))
        .partition(PartitionSpec::new("p", 0..=7))
        .queue(QueueSpec::new("q0").context("c").partition("p"))
        .queue(QueueSpec::new("q1").context("c").gpu(1))
        .host(collectives.into_iter().flat_map(|make| [0, 1].map(|gpu| on(gpu, make(1_000_000)))))
        .host([
            on(0, HostStep::send(1, 1_000).name("s")),
            on(1, HostStep::receive(0, 1_000).name("r")),
        ])
        .host([HostStep::repeat(2, [on(0, graph)]).every(us(50)).jitter(us(5))])
        .host([on(1, HostStep::marker().name("both").after(["s"]).after(["r"]))])
        .thread(ThreadSpec::new("idle", [HostStep::background([HostStep::work(us(7))])]));
    let exchanges = ["AllGather", "ReduceScatter", "AllToAll", "Broadcast"].map(|kind| {
        format!(r#"{kind}(queue: "q0", size: "1MB"), {kind}(queue: "q1", size: "1MB"),"#)
    });
    let written = run(
        r#"gpus: 2, contexts: [(name: "c")], partitions: [(name: "p", units: 8)],
        queues: [(name: "q0", context: "c", partition: "p"), (name: "q1", context: "c", gpu: 1)],
        threads: [(name: "idle", steps: [Repeat(background: true, steps: [Work(time: "7us")])])]"#,
        &(exchanges.concat()
            + r#"Send(name: "s", queue: "q0", to: 1, size: "1kB"), Receive(name: "r", queue: "q1", from: 0, size: "1kB"),
            Repeat(times: 2, every: "50us", jitter: "5us", steps: [
                GraphLaunch(queue: "q0", commands: [Kernel(groups: 2, group_size: 64, group_time: "3us")]),
            ]),
            Marker(name: "both", queue: "q1", after: ["s", "r"])"#),
    );
    let trace = checked(&built.build().unwrap());
    assert_eq!((runs(&trace), trace.makespan()), (runs(&written), written.makespan()));
    assert_eq!(trace.command("both").unwrap().wait_list().count(), 2);
}
