use cmdsim::{QueueOptions, Stage, Status};

use crate::opencl::{Log, listen};
use crate::support::*;

const GEN7: &str = r#"device: "beignet-gen7""#;

#[test]
fn bg_1_out_of_order_queues_are_refused() {
    let (mut context, _) = context("beignet-gen7");
    assert_eq!(
        context.create_queue(QueueOptions::new("q").out_of_order()).unwrap_err().opencl_code(),
        Some(-35)
    );
    assert_has(
        &scenario(&format!("{GEN7}, {UNORDERED}"), "", &[]).run().unwrap_err().to_string(),
        &["refuses out-of-order", "-35"],
    );
}

#[test]
fn bg_2_a_read_runs_inside_its_call_but_a_copy_does_not() {
    let next_call = |kind: &str| {
        run(GEN7, &format!(r#"{kind}(time: "5us"), Kernel(name: "k", time: "1us")"#))
            .command("k")
            .unwrap()
            .queued()
    };
    assert_eq!([next_call("Read"), next_call("Copy")], [at(5), at(0)]);
}

#[test]
fn bg_3_bg_4_the_status_jumps_and_callbacks_run_in_registration_order_when_the_host_looks() {
    let ((mut context, queue), log) = (context("beignet-gen7"), Log::default());
    let event = context.enqueue(queue, kernel(10)).unwrap();
    listen(&mut context, &log, event, Stage::Finished, "complete");
    listen(&mut context, &log, event, Stage::Flushed, "submitted");
    context.work(us(5)).unwrap();
    assert_eq!(context.status(event), Ok(Status::Queued));
    context.work(us(50)).unwrap();
    assert_eq!(log.borrow().len(), 0);
    assert_eq!(context.status(event), Ok(Status::Finished));
    assert_eq!(log.take(), [("complete", 0), ("submitted", 2)]);
}

#[test]
fn bg_5_dependants_inherit_the_code_and_a_failed_event_refuses_an_enqueue() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "parked", time: "1us", after: "u"), Signal(event: "u", error: -42),
        Kernel(name: "refused", time: "1us", after: "u"), Kernel(name: "free", time: "1us")"#;
    assert_eq!(runs(&run(GEN7, steps)), "parked -0 Failed(-42), refused -0 Failed(-14), free 0-1");
    let (mut context, queue) = context("beignet-gen7");
    let user = context.create_user_event("u").unwrap();
    context.signal(user, -42).unwrap();
    assert_eq!(
        context.enqueue(queue, kernel(1).after([user])).unwrap_err().opencl_code(),
        Some(-14)
    );
}

#[test]
fn bg_6_dependencies_and_markers_are_waited_for_on_the_host() {
    let steps = r#"Kernel(name: "x", queue: "a", time: "5us"), Kernel(name: "y", queue: "a", time: "5us", after: "x"),
        Marker(name: "m", queue: "a", after: "x"), Kernel(name: "z", queue: "b", time: "1us")"#;
    let trace = run(&format!("{GEN7}, {TWO_QUEUES}"), steps);
    assert_eq!(
        trace.commands().map(|c| c.flushed().unwrap()).collect::<Vec<_>>(),
        [0, 5, 10, 10].map(at)
    );
}

#[test]
fn bg_7_a_parked_command_runs_inside_the_signal_and_a_waiter_polls_every_8_ms() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "p", time: "1ms", after: "u"), Kernel(name: "q", time: "1ms", after: "p"),
        Work(time: "9ms"), Signal(event: "u"), Kernel(name: "next", time: "1ms")"#;
    let trace =
        run(&format!(r#"{GEN7}, threads: [(name: "t", steps: [Wait(events: "q")])]"#), steps);
    assert_eq!(
        trace.commands().map(|c| c.flushed().unwrap()).collect::<Vec<_>>(),
        [9_000, 9_000, 11_000].map(at)
    );
    assert_eq!(trace.makespan(), us(16_000));
}

#[test]
fn bg_15_bg_16_ticks_of_80_ns_wrap_at_32_bits_and_durations_stay_right() {
    let trace = checked(&example("beignet"));
    let ticks = trace.command("first").unwrap().ticks().unwrap();
    assert_eq!((ticks.start, ticks.end, ticks.duration), ((1 << 32) - 12_500, 12_500, 25_000));
    assert_has(&trace.summary().to_string(), &["the 32-bit counter wraps during first"]);
    assert!(!run(GEN7, r#"Kernel(time: "343s")"#).summary().to_string().contains("wrap"));
}

#[test]
fn a_marker_and_a_signal_wait_only_for_their_own_queue() {
    let fields = format!(r#"device: "beignet-gen7", {TWO_QUEUES}"#);
    let makespan = |steps: &str| {
        run(&fields, &format!(r#"Kernel(name: "k", queue: "a", time: "5ms", share: 0.5), {steps}, Work(time: "1ms")"#)).makespan()
    };
    assert_eq!(makespan(r#"Marker(queue: "b")"#), us(5_000));
    assert_eq!(makespan(r#"Marker(queue: "a")"#), us(6_000));
    assert_eq!(makespan(r#"Barrier(queue: "b", after: "k")"#), us(6_000));
    let parked = r#"UserEvent(name: "u"), Kernel(queue: "b", time: "1ms", share: 0.5, after: "u"), Signal(event: "u")"#;
    assert_eq!(makespan(parked), us(5_000));
}

#[test]
fn an_enqueue_that_parks_returns_at_once() {
    let steps = r#"Kernel(name: "k", time: "5ms"), UserEvent(name: "u"), Kernel(time: "1ms", after: ["k", "u"]), Work(time: "2ms"), Signal(event: "u")"#;
    assert_eq!(run(r#"device: "beignet-gen7""#, steps).makespan(), us(6_000));
}

#[test]
fn a_timeout_between_two_polls_ends_the_wait_at_the_second() {
    let other = r#"threads: [(name: "t", steps: [Work(time: "1ms"), Signal(event: "v")])]"#;
    let steps = r#"UserEvent(name: "u"), UserEvent(name: "v"), Kernel(name: "k", time: "1ms", after: "u"),
        Wait(events: ["v", "k"], timeout: "2ms"), Signal(event: "u")"#;
    assert_eq!(runs(&run(&format!(r#"device: "beignet-gen7", {other}"#), steps)), "k 8000-9000");
}

#[test]
fn the_end_of_a_staged_upload_does_not_put_off_a_later_timeout() {
    // The upload's call returns at 5 µs, and it ends at 7 µs, between the two polls of the wait.
    let steps = r#"UserEvent(name: "u"), Kernel(name: "k", queue: "b", time: "1us", after: "u"),
        Write(queue: "a", size: "50kB", pageable: true), Wait(events: "k", timeout: "3us"), Signal(event: "u")"#;
    let settings = ["link.staging=20kB", "driver.parks_commands=true", "driver.parked_poll=8us"];
    let scenario = scenario(TWO_QUEUES, steps, &settings);
    assert_eq!(runs(&checked(&scenario)), "k 8-9, Write@1 2-7");
    cmdsim::testing::agrees_with_reference(&scenario).unwrap();
}
