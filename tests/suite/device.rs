//! The device's mechanisms, one at a time, with times worked out by hand.

use crate::support::*;

#[test]
fn shares_fit_together_and_share_zero_contends_with_nothing() {
    let steps = r#"Repeat(times: 5, steps: [Kernel(name: "k", time: "2us", share: 0.25)]), Kernel(name: "z", time: "1us", share: 0)"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "k#0 0-2, k#1 0-2, k#2 0-2, k#3 0-2, k#4 2-4, z 0-1");
}

#[test]
fn shares_and_groups_use_the_same_units() {
    // Half of each of 16 units holds one group of 1,024: 16 groups at 0 and 1, the other 32 at 2.
    let steps = r#"Kernel(name: "s", time: "2us", share: 0.5), Kernel(name: "g", groups: 64, group_size: 1024, group_time: "1us"),
        Kernel(name: "t", time: "1us", share: 0.5)"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "s 0-2, g 0-3, t 3-4");
}

#[test]
fn each_resource_limits_a_wave() {
    for (needs, per_unit) in [
        ("group_size: 32", 32),
        ("group_size: 65", 21),
        (r#"group_size: 32, local_memory: "57KiB""#, 4),
        ("group_size: 128, registers: 100", 5),
    ] {
        for (groups, waves) in [(16 * per_unit, 1), (16 * per_unit + 1, 2)] {
            let trace =
                run("", &format!(r#"Kernel(groups: {groups}, {needs}, group_time: "1us")"#));
            assert_eq!(trace.makespan(), us(waves), "{needs}");
        }
    }
}

#[test]
fn reserve_and_turnaround_lengthen_a_kernel() {
    // 58 KiB each leaves room for 3 groups, so 64 take two waves, 1 us apart.
    let steps = r#"Kernel(groups: 64, group_size: 32, local_memory: "57KiB", group_time: "5us")"#;
    assert_eq!(
        run_on("", steps, &["units.reserve=1KiB", "units.turnaround=1us"]).makespan(),
        us(11)
    );
}

#[test]
fn a_command_waiting_at_the_head_of_a_channel_blocks_another_queue() {
    let steps = r#"Kernel(name: "a1", queue: "a", time: "5us", share: 0), Kernel(name: "a2", queue: "a", time: "5us", share: 0),
        Kernel(name: "b1", queue: "b", time: "1us", share: 0)"#;
    assert_eq!(runs(&run_on(TWO_QUEUES, steps, &["channels=1"])), "a1 0-5, a2 5-10, b1 5-6");
    assert_eq!(runs(&run_on(TWO_QUEUES, steps, &["channels=2"])), "a1 0-5, a2 5-10, b1 0-1");
}

#[test]
fn a_channel_invents_no_deadlock_when_the_prerequisite_is_flushed_later() {
    let steps = r#"Kernel(name: "x", queue: "a", time: "1us"), Kernel(name: "y", queue: "b", time: "1us", after: "x"),
        Flush(queue: "b"), Work(time: "2us"), Flush(queue: "a"), Finish()"#;
    assert_eq!(runs(&run_on(TWO_QUEUES, steps, &["channels=1", "flush=OnDemand"])), "x 2-3, y 3-4");
}

#[test]
fn the_two_directions_share_the_link() {
    // At half speed the read's 1 us takes 2; the write then has 2 of its 3 us left.
    let steps = r#"Write(name: "w", size: "30kB"), Read(name: "r", size: "10kB"), Fill(name: "f", size: "100kB")"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "w 0-3, r 0-1, f 0-1");
    assert_eq!(runs(&run_on(UNORDERED, steps, &["link.duplex=0.5"])), "w 0-4, r 0-2, f 0-1");
    assert_eq!(runs(&run_on(UNORDERED, steps, &["link.engines=1"])), "w 0-3, r 3-4, f 0-1");
}

#[test]
fn a_sticky_engine_stays_with_its_queue() {
    let steps = r#"Write(name: "a1", queue: "a", time: "1us"), Write(name: "b1", queue: "b", time: "1us"), Write(name: "a2", queue: "a", time: "1us")"#;
    assert_eq!(runs(&run(TWO_QUEUES, steps)), "a1 0-1, b1 1-2, a2 2-3");
    assert_eq!(
        runs(&run_on(TWO_QUEUES, steps, &["link.arbitration=sticky"])),
        "a1 0-1, b1 2-3, a2 1-2"
    );
}

#[test]
fn call_costs_and_latencies_add_up() {
    // Calls return at 3 and 6; a starts 2 after its flush, b 1 after a, and the host wakes 4 after b.
    let costs = [
        "calls.kernel=3us",
        "latency.kernel=2us",
        "latency.gap=1us",
        "latency.wake=4us",
        "calls.sync=1us",
    ];
    let trace = run_on(
        "",
        r#"Kernel(name: "a", time: "10us"), Kernel(name: "b", time: "10us"), Finish()"#,
        &costs,
    );
    assert_eq!(
        (runs(&trace).as_str(), trace.makespan(), trace.device_span()),
        ("a 5-15, b 16-26", us(30), us(21))
    );
}

#[test]
fn a_full_backlog_blocks_the_enqueue() {
    let trace = run_on("", r#"Repeat(times: 4, steps: [Kernel(time: "5us")])"#, &["backlog=2"]);
    assert_eq!(
        trace.commands().map(|c| c.flushed().unwrap()).collect::<Vec<_>>(),
        [0, 0, 5, 10].map(at)
    );
}

#[test]
fn replay_fields_replace_the_devices_figures() {
    let steps = r#"Kernel(name: "a", time: "10us", share: 0, call_time: "6us", latency: "4us"),
        Kernel(name: "b", time: "5us", share: 0, gap: "-2us"), Kernel(name: "c", time: "1us", gap: "3us"),
        Kernel(name: "d", time: "1us", not_before: "30us")"#;
    assert_eq!(runs(&run("", steps)), "a 4-14, b 12-17, c 20-21, d 30-31");
}

#[test]
fn at_a_tie_ends_come_first_then_host_steps_then_dispatch() {
    // `late` is enqueued at the very instant that `first` ends, and still competes by priority.
    let steps = r#"Kernel(name: "first", time: "2us"), Kernel(name: "early", time: "1us"), Work(time: "2us"),
        Kernel(name: "late", time: "1us", priority: High)"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "first 0-2, early 3-4, late 2-3");
    let on_time = run("", r#"Kernel(name: "k", time: "2us"), Wait(events: "k", timeout: "2us")"#);
    assert!(!on_time.summary().to_string().contains("timed out"));
    let late = run("", r#"Kernel(name: "k", time: "2us"), Wait(events: "k", timeout: "1999ns")"#);
    assert_has(&late.summary().to_string(), &["1 wait timed out, first at 1.999 µs"]);
}

#[test]
fn threads_run_in_file_order_and_wait_for_each_others_commands() {
    let threads = r#"threads: [(name: "t", steps: [Kernel(name: "theirs", time: "1us"), Work(time: "5us"), Write(name: "data", time: "1us")])]"#;
    let trace = run(
        threads,
        r#"Kernel(name: "ours", time: "1us"), Kernel(name: "use", time: "1us", after: "data")"#,
    );
    assert_eq!(runs(&trace), "ours 0-1, theirs 1-2, data 5-6, use 6-7");
}

#[test]
fn dc_8_ticks_are_right_across_a_wrap_and_after_days() {
    let settings = ["counter.frequency=12MHz", "counter.bits=32", "counter.start=4294967000"];
    let trace = run_on(
        "",
        r#"Kernel(name: "k", time: "1ms"), Kernel(name: "long", time: "200000s")"#,
        &settings,
    );
    let ticks = trace.command("k").unwrap().ticks().unwrap();
    assert_eq!((ticks.start, ticks.end, ticks.duration), (4_294_967_000, 12_000 - 296, 12_000));
    assert_eq!(trace.command("long").unwrap().ticks().unwrap().duration, 2_400_000_000_000);
    assert_has(
        &trace.summary().to_string(),
        &["wraps during k", "long ran longer than the 32-bit counter's period of 357.9 s"],
    );
}

#[test]
fn editing_one_step_leaves_the_others_draws_alone() {
    let durations = |before: &str, seed| {
        let steps = format!(
            r#"{before} Repeat(times: 5, steps: [Kernel(name: "k", time: "exponential(1ms)")])"#
        );
        let trace = checked(&scenario("", &steps, &[]).with_seed(seed));
        trace.commands().rev().take(5).map(|command| command.duration()).collect::<Vec<_>>()
    };
    assert_eq!(durations("", 1), durations(r#"Kernel(time: "uniform(1ms, 2ms)"),"#, 1));
    assert_ne!(durations("", 1), durations("", 2));
    assert_ne!(durations("", 1)[0], durations("", 1)[1]);
}

#[test]
fn a_serial_channel_runs_one_kernel_at_a_time() {
    let (queues, steps) = (
        r#"queues: [(name: "q", count: 3)]"#,
        r#"Repeat(times: 3, steps: [Kernel(name: "k", queue: "q{i}", time: "4us", share: 0.1)])"#,
    );
    assert_eq!(runs(&run_on(queues, steps, &["channels=2"])), "k#0 0-4, k#1 0-4, k#2 0-4");
    assert_eq!(
        runs(&run_on(queues, steps, &["channels=2", "serial_channels=true"])),
        "k#0 0-4, k#1 0-4, k#2 4-8"
    );
    // q2 takes the channel of q0, whose next kernel therefore goes behind q1's long one.
    let turns = [(0, 1), (1, 9), (2, 1), (0, 1), (2, 1)]
        .map(|(queue, us)| format!(r#"Kernel(queue: "q{queue}", time: "{us}us", share: 0.1)"#));
    let trace = run_on(queues, &turns.join(", "), &["channels=2", "serial_channels=true"]);
    assert_eq!(runs(&trace).replace("Kernel@", ""), "0 0-1, 1 0-9, 2 1-2, 3 9-10, 4 2-3");
}

#[test]
fn a_kernel_ends_with_its_slowest_wave_and_not_its_last() {
    // Three groups start together, crowded, and take 4 + 4. The fourth gets room at 1, and takes 4.
    let steps = r#"Kernel(name: "a", queue: "a", groups: 1, group_size: 512, group_time: "1us"),
        Kernel(name: "b", queue: "b", groups: 4, group_size: 512, group_time: "4us")"#;
    let trace =
        run_on(TWO_QUEUES, steps, &["units.count=1", "units.crowd=2", "units.crowd_delay=4us"]);
    assert_eq!(runs(&trace), "a 0-1, b 0-8");
}
