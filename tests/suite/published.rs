//! The tables of Amert et al. (RTSS 2017) and Gilman et al., and Graham's anomalies (1969).

use cmdsim::Trace;

use crate::support::*;

/// Kernels as (name, queue, enqueued in ms, groups, size, group time in ms, local memory in KiB).
fn tx2(queues: &str, kernels: &[(&str, &str, u64, u32, u32, u64, u32)]) -> Trace {
    let mut now = 0;
    let steps = kernels.iter().map(|&(name, queue, enqueued, groups, size, time, memory)| {
        let wait = enqueued - std::mem::replace(&mut now, enqueued);
        format!(
            r#"Work(time: "{wait}ms"), Kernel(name: "{name}", queue: "{queue}", groups: {groups},
            group_size: {size}, group_time: "{time}ms", local_memory: "{memory}KiB"),"#
        )
    });
    run(&format!(r#"device: "tx2", queues: [{queues}]"#), &steps.collect::<String>())
}

fn seconds(trace: &Trace) -> Vec<(f64, f64)> {
    let seconds = |time: Option<cmdsim::Time>| time.unwrap().elapsed().as_ns_f64() / 1e9;
    trace
        .commands()
        .map(|command| (seconds(command.started()), seconds(command.finished())))
        .collect()
}

/// The unit of each group of a kernel, ascending.
fn units(trace: &Trace, name: &str) -> Vec<u32> {
    let placements = trace.command(name).unwrap().placements().into_iter();
    placements.flat_map(|placed| std::iter::repeat_n(placed.unit, placed.groups as usize)).collect()
}

#[test]
fn amert_figure_3() {
    let kernels = [
        ("K1", "S1", 0, 6, 768, 1000, 0),
        ("K2", "S1", 0, 2, 512, 1000, 0),
        ("K4", "S2", 200, 4, 256, 1000, 32),
        ("K5", "S3", 400, 2, 256, 1000, 32),
    ];
    let trace = tx2(r#"(name: "S1"), (name: "S2"), (name: "S3")"#, &kernels);
    assert_eq!(seconds(&trace), [(0.0, 2.0), (2.0, 3.0), (1.0, 2.0), (2.0, 3.0)]);
}

#[test]
fn amert_figure_5() {
    let kernels = [
        ("K1", "S1", 0, 6, 768, 1000, 0),
        ("K2", "null", 200, 1, 1024, 1000, 0),
        ("K3", "S2", 400, 4, 256, 1000, 0),
        ("K4", "S2", 400, 4, 256, 1000, 0),
        ("K5", "null", 600, 1, 1024, 1000, 0),
        ("K6", "S3", 800, 2, 256, 1000, 0),
    ];
    let trace =
        tx2(r#"(name: "S1"), (name: "S2"), (name: "S3"), (name: "null", legacy: true)"#, &kernels);
    assert_eq!(
        seconds(&trace),
        [(0.0, 2.0), (2.0, 3.0), (3.0, 4.0), (4.0, 5.0), (5.0, 6.0), (6.0, 7.0)]
    );
}

#[test]
fn amert_figure_6() {
    let kernels = [
        ("K1", "a", 0, 8, 1024, 500, 0),
        ("K2", "b", 200, 16, 1024, 500, 0),
        ("K3", "c", 500, 16, 1024, 500, 0),
    ];
    let trace =
        tx2(r#"(name: "a"), (name: "b", priority: High), (name: "c", priority: High)"#, &kernels);
    assert_eq!(seconds(&trace), [(0.0, 5.0), (0.5, 2.5), (2.5, 4.5)]);
    let mut waves: Vec<_> =
        trace.command("K1").unwrap().placements().iter().map(|placed| placed.start).collect();
    waves.dedup();
    assert_eq!(waves, [at(0), at(4_500_000)]);
}

#[test]
fn amert_figure_8() {
    let names = ["q0", "q1", "q2", "q3", "q4", "q5", "q6"];
    let mut kernels: Vec<_> =
        (0..).zip(names).map(|(k, name)| (name, name, 100 * k, 1, 512, 1000, 0)).collect();
    kernels.extend([("K8", "high", 650, 1, 1024, 500, 0), ("K9", "last", 700, 1, 512, 1000, 0)]);
    let trace =
        tx2(r#"(name: "q", count: 7), (name: "high", priority: High), (name: "last")"#, &kernels);
    let starts: Vec<_> = seconds(&trace)[..7].iter().map(|run| run.0).collect();
    assert_eq!(starts, [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]);
    assert_eq!(names.map(|name| units(&trace, name)[0]), [0, 1, 0, 1, 0, 1, 0]);
    assert_eq!(seconds(&trace)[7..], [(1.1, 1.6), (1.1, 2.1)]);
}

#[test]
fn gilman_placement() {
    for (x, y, expected) in [(256, 160, [0, 0, 1]), (1024, 32, [0, 0, 1]), (1024, 33, [0, 0, 0])] {
        // The first kernel keeps X off unit 0, and has ended when Y comes.
        let steps = format!(
            r#"Kernel(groups: 1, group_size: 2048, group_time: "1us"),
            Kernel(name: "X", groups: 4, group_size: {x}, group_time: "9us"), Work(time: "2us"),
            Kernel(name: "Y", groups: 3, group_size: {y}, group_time: "1us")"#
        );
        let trace = run_on(UNORDERED, &steps, &["units.count=5"]);
        assert_eq!(units(&trace, "X"), [1, 2, 3, 4]);
        assert_eq!(units(&trace, "Y"), expected, "X {x}, Y {y}");
    }
}

#[test]
fn graham_more_capacity_or_shorter_tasks_lengthen_the_schedule() {
    let graph = example("task-graph");
    let starts = |trace: &Trace| -> Vec<u64> {
        (1..=9)
            .map(|t| {
                trace.command(&format!("T{t}")).unwrap().started().unwrap().elapsed().as_ns()
                    / 1_000_000
            })
            .collect()
    };
    // T9 (9 ms) follows T1 at once, on the processor that T1 frees.
    let three = checked(&graph);
    assert_eq!((starts(&three), three.makespan()), (vec![0, 0, 0, 2, 4, 4, 8, 8, 3], us(12_000)));
    // T4 now ends at 2, so T5 to T8 take every processor ahead of T9.
    let four = checked(&graph.with_param("processors", 4).unwrap());
    assert_eq!((starts(&four), four.makespan()), (vec![0, 0, 0, 0, 2, 2, 2, 3, 6], us(15_000)));
    // T1 and T4 now end together, and T9 again comes last.
    let shorter = checked(&graph.with_param("cut", "1ms").unwrap());
    assert_eq!(
        (starts(&shorter), shorter.makespan()),
        (vec![0, 0, 0, 1, 2, 2, 2, 5, 5], us(13_000))
    );
}

/// Amert et al.: a copy engine's queue is first in, first out, whatever the streams' priorities.
#[test]
fn priority_does_not_order_the_copies_of_a_tx2() {
    let fields = r#"device: "tx2", queues: [(name: "q", count: 2), (name: "hot", priority: High)]"#;
    let steps = r#"Write(name: "a", queue: "q0", time: "5us"), Write(name: "b", queue: "q1", time: "5us"),
        Work(time: "1us"), Write(name: "urgent", queue: "hot", time: "5us")"#;
    assert_eq!(runs(&run(fields, steps)), "a 0-5, b 5-10, urgent 10-15");
}
