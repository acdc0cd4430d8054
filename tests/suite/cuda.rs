use crate::support::*;

#[test]
fn cu_1_to_cu_4_the_legacy_stream_serialises_with_blocking_streams_only() {
    let trace = checked(&example("legacy-queue"));
    assert_eq!(
        runs(&trace),
        "decode 1 0-2000, train 2000-5000, decode 2 5000-7000, resample 0-4000"
    );
}

#[test]
fn cu_5_cu_6_cu_7_a_wait_takes_the_record_that_is_current_at_the_call() {
    // In the first pass nothing has been recorded, so the wait orders nothing.
    let steps = r#"Repeat(times: 3, steps: [Kernel(name: "k", queue: "b", time: "1us", after: "e"),
        Write(queue: "a", time: "5us"), Marker(name: "e", queue: "a")])"#;
    let trace = run(TWO_QUEUES, steps);
    assert_eq!(
        ["k#0", "k#1", "k#2"].map(|name| trace.command(name).unwrap().started().unwrap()),
        [0, 5, 10].map(at)
    );
}

#[test]
fn cu_8_cl_21_a_poll_ends_at_its_first_look_after_the_end() {
    assert_eq!(
        run("", r#"Kernel(name: "k", time: "10s"), Poll(event: "k", every: "3ns")"#)
            .makespan()
            .as_ns(),
        10_000_000_002
    );
}

#[test]
fn cu_10_other_streams_inflate_the_time_between_markers() {
    let steps = r#"Kernel(queue: "b", time: "7us"), Marker(queue: "a"), Kernel(queue: "a", time: "1us"), Marker(name: "end", queue: "a")"#;
    assert_eq!(run(TWO_QUEUES, steps).command("end").unwrap().finished(), Some(at(8)));
}

#[test]
fn cu_12_a_host_function_is_a_callback_that_later_work_waits_for() {
    let steps = r#"Kernel(name: "a", time: "1us"), UserEvent(name: "returned"),
        Callback(event: "a", steps: [Work(time: "5us"), Signal(event: "returned")]), Kernel(name: "b", time: "1us", after: "returned")"#;
    assert_eq!(runs(&run("", steps)), "a 0-1, b 6-7");
}

#[test]
fn cu_14_cl_18_dc_6_a_lost_context_fails_all_later_work() {
    let fields = format!(r#"{TWO_QUEUES}, faults: [(command: "x", error: -719)]"#);
    let steps = r#"Kernel(name: "x", queue: "a", time: "1us"), Finish(), Kernel(name: "y", queue: "b", time: "1us")"#;
    assert_eq!(runs(&run(&fields, steps)), "x 0-1 Failed(-719), y 1-2");
    let sticky = ["driver.loses_context=true", "driver.inherits_error=true"];
    assert_eq!(runs(&run_on(&fields, steps, &sticky)), "x 0-1 Failed(-719), y -1 Failed(-719)");
}

#[test]
fn cu_15_a_pageable_copy_holds_the_host() {
    assert_eq!(runs(&checked(&example("pageable"))), "upload 0-2000, unrelated 2000-3500");
    assert_eq!(
        runs(&checked(&example("pageable").with_param("pageable", false).unwrap())),
        "upload 0-2000, unrelated 0-1500"
    );
    assert_eq!(
        runs(&run(
            UNORDERED,
            r#"Copy(name: "c", time: "2us", pageable: true), Kernel(name: "k", time: "1us")"#
        )),
        "c 0-2, k 0-1"
    );
}

#[test]
fn cu_16_streams_share_eight_channels() {
    let shared = checked(&example("channels"));
    assert!(
        shared.command("first#8").unwrap().started()
            >= shared.command("first#0").unwrap().finished()
    );
    assert_has(&shared.summary().to_string(), &["first#8 was stuck behind second#0 in a channel"]);
    let wide = checked(&changed(&example("channels"), &["channels=32"]));
    assert!(
        wide.command("first#11").unwrap().started() < wide.command("first#0").unwrap().finished()
    );
}
