//! The guided search against as many random seeds, on programs that are too large to settle.

use cmdsim::{Budget, Duration, Explorer, Scenario, Trace};

/// Each is judged by the worst response of its loop `urgent`, or without one by its makespan.
const PROGRAMS: [(&str, &str); 3] = [
    (
        "a control loop beside a batch job",
        r#"queues: [(name: "batch"), (name: "ctl", priority: High)],
        host: [Repeat(times: 2000, steps: [
            Kernel(queue: "batch", time: "uniform(200us, 900us)"), Kernel(queue: "batch", time: "uniform(100us, 3ms)"),
        ])],
        threads: [(name: "urgent", steps: [Repeat(times: 400, every: "10ms", steps: [
            Kernel(queue: "ctl", time: "uniform(100us, 400us)"), Read(queue: "ctl", time: "uniform(50us, 200us)"),
            Kernel(queue: "ctl", time: "uniform(100us, 400us)"),
        ])])]"#,
    ),
    (
        "twelve periodic tasks",
        r#"queues: [(name: "q", count: 12, priority: "{-i}"), (name: "last", priority: -20)],
        threads: [
            (name: "task", count: 11, index: "t", steps: [Repeat(times: "{8000 / (7 + 3 * t)}", every: "{(7 + 3 * t) * 1ms}", steps: [
                Kernel(queue: "q{t}", time: "uniform(100us, {(7 + 3 * t) * 80us})"),
            ])]),
            (name: "urgent", steps: [Repeat(times: 150, every: "53ms", offset: "11ms", steps: [Kernel(queue: "last", time: "uniform(1ms, 3ms)")])]),
        ]"#,
    ),
    (
        "a pipeline of copies and kernels",
        r#"queues: [(name: "q", count: 4)], host: [Repeat(times: 1700, steps: [
            Write(queue: "q{i % 4}", time: "uniform(20us, 60us)"), Kernel(queue: "q{i % 4}", time: "uniform(30us, 150us)", share: 0.5),
            Read(queue: "q{i % 4}", time: "uniform(10us, 50us)"),
        ])]"#,
    ),
];

fn figure(trace: &Trace) -> Duration {
    let passes = trace
        .timed_loops()
        .into_iter()
        .filter(|own| own.name == "urgent")
        .flat_map(|own| own.passes);
    passes.filter_map(|pass| pass.response()).max().unwrap_or(trace.makespan())
}

pub fn against_seeds() {
    for (name, fields) in PROGRAMS {
        let scenario: Scenario =
            format!("Scenario({fields})").parse().expect("the program is valid");
        let found = Explorer::new(&scenario).budget(Budget::Steps(100_000)).run().expect("it runs");
        let guided = found.worst_response("urgent").or(found.worst_makespan()).expect("it ends");
        let seeds = (0..found.guided_runs())
            .map(|seed| figure(&scenario.with_seed(seed).run().expect("it runs")))
            .max()
            .unwrap_or_default();
        println!(
            "  {name}, {} runs and {} states: seeds {seeds}, at upper bounds {}, guided {} ({:.2} times the seeds')",
            found.guided_runs(),
            found.states(),
            guided.at_upper_bounds.unwrap_or_default(),
            guided.worst,
            guided.worst.fraction_of(seeds)
        );
    }
}
