//! Trouble that users of real drivers have reported, each as a small scenario.

use cmdsim::{FindingKind, Outcome};

use crate::support::*;

/// Hangs on demand for the stated cause, and finishes with a flush or an eager driver.
fn needs_a_flush(before: &str, after: &str, cause: &str) {
    let steps = format!("{before}, {after}");
    assert_has(
        &deadlock(&run("flush: OnDemand", &steps)),
        &[cause, r#"whose queue "queue" was never flushed"#],
    );
    assert_eq!(
        run("flush: OnDemand", &format!("{before}, Flush(), {after}")).outcome(),
        Outcome::Finished
    );
    assert_eq!(run("", &steps).outcome(), Outcome::Finished);
    assert_eq!(scenario("", &steps, &[]).check().unwrap()[0].kind, FindingKind::MissingFlush);
}

#[test]
fn opencl_docs_1067_cl_34_a_user_event_set_by_an_unflushed_markers_callback() {
    let before = r#"UserEvent(name: "u"), Marker(name: "m"), Callback(event: "m", steps: [Signal(event: "u")])"#;
    needs_a_flush(before, r#"Wait(events: "u")"#, "signalled by a callback on m");
}

#[test]
fn a_command_that_an_unflushed_callback_would_enqueue() {
    let before = r#"Marker(name: "m"), Callback(event: "m", steps: [Marker(name: "b")])"#;
    needs_a_flush(before, r#"Wait(events: "b")"#, "b, which is enqueued by a callback on m");
}

#[test]
fn chipstar_1542_polling_an_unflushed_marker() {
    needs_a_flush(r#"Marker(name: "m")"#, r#"Poll(event: "m", every: "1ns")"#, "main polls m");
}

#[test]
fn boost_compute_743_a_future_fulfilled_by_a_callback() {
    let before = r#"UserEvent(name: "future"), Read(name: "r", size: "1MB"), Callback(event: "r", steps: [Signal(event: "future")])"#;
    needs_a_flush(before, r#"Wait(events: "future")"#, "main waits for user event future");
}

#[test]
fn opencl_cts_1661_a_gated_command_in_an_out_of_order_queue() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "gated", time: "1us", after: "u"), Kernel(name: "free", time: "1us"),
        Work(time: "9us"), Signal(event: "u")"#;
    assert_eq!(runs(&run(UNORDERED, steps)), "gated 9-10, free 0-1");
    assert_eq!(
        runs(&run_on(UNORDERED, steps, &["driver.out_of_order=in-order"])),
        "gated 9-10, free 10-11"
    );
}

#[test]
fn opencl_docs_1564_cancelling_through_a_user_event() {
    let steps = r#"UserEvent(name: "u"), Kernel(name: "old", time: "1us", after: "u"), Signal(event: "u", error: -1), Kernel(name: "new", time: "1us")"#;
    assert_eq!(runs(&run("", steps)), "old -0 Failed(-14), new 0-1");
    assert_eq!(
        runs(&run_on("", steps, &["driver.loses_context=true"])),
        "old -0 Failed(-14), new -0 Failed(-14)"
    );
}

#[test]
fn chipstar_128_a_region_of_42_ms_across_a_wrap() {
    let settings = ["counter.frequency=12MHz", "counter.bits=32", "counter.start=4294900000"];
    let ticks = run_on("", r#"Kernel(name: "k", time: "42ms")"#, &settings)
        .command("k")
        .unwrap()
        .ticks()
        .unwrap();
    assert!(ticks.end < ticks.start);
    assert_eq!(
        (ticks.duration, ticks.end.wrapping_sub(ticks.start) % (1 << 32)),
        (504_000, 504_000)
    );
}

#[test]
fn chipstar_1549_markers_around_a_kernel_cover_it() {
    assert_eq!(
        runs(&run("", r#"Marker(name: "a"), Kernel(name: "k", time: "1ms"), Marker(name: "b")"#)),
        "a 0-0, k 0-1000, b 1000-1000"
    );
}

#[test]
fn nvvl_69_a_default_flags_stream_is_serialised_with_the_default_stream() {
    let summary = checked(&example("legacy-queue")).summary().to_string();
    assert_has(&summary, &["waited for train by the legacy queue's implicit order"]);
}
