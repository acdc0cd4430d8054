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

#[test]
fn host_functions_hold_their_queues_and_run_one_at_a_time() {
    let steps = r#"Kernel(name: "k", queue: "a", time: "2us"), HostFunction(name: "f", queue: "a", time: "5us"),
        Kernel(name: "n", queue: "a", time: "1us"), HostFunction(name: "g", queue: "b", time: "4us")"#;
    assert_eq!(runs(&run(TWO_QUEUES, steps)), "k 0-2, f 4-9, n 9-10, g 0-4");
    let slow = ["latency.host_function=50us", "latency.handover=3us"];
    assert_eq!(runs(&run_on(TWO_QUEUES, steps, &slow)), "k 0-2, f 54-59, n 62-63, g 50-54");
}

/// The link moves a megabyte in 100 µs, and the host copies one in 200 or 500.
const STAGED: &[&str] = &["link.staging=1MB", "link.staged_write=5GB/s", "link.staged_read=2GB/s"];

/// A transfer behind a kernel of 1 ms, and a marker that shows when its call returned.
fn behind_a_kernel(kind: &str, size: &str) -> String {
    format!(
        r#"Kernel(name: "k", queue: "a", time: "1ms"), {kind}(name: "t", queue: "a", size: "{size}", pageable: true),
        Marker(name: "returned", queue: "b")"#
    )
}

#[test]
fn an_upload_that_fits_the_staging_buffer_returns_at_once_and_other_transfers_wait() {
    let times = |kind, size| runs(&run_on(TWO_QUEUES, &behind_a_kernel(kind, size), STAGED));
    assert_eq!(times("Write", "1MB"), "k 0-1000, t 1000-1100, returned 200-200");
    // The other two megabytes are copied as the link makes room, and the last is sent after the return.
    assert_eq!(times("Write", "3MB"), "k 0-1000, t 1000-1500, returned 1400-1400");
    assert_eq!(times("Read", "1MB"), "k 0-1000, t 1000-1600, returned 1600-1600");
}

#[test]
fn pinned_transfers_take_the_links_time_and_do_not_hold_the_host() {
    for kind in ["Write", "Read"] {
        let pinned = scenario(TWO_QUEUES, &behind_a_kernel(kind, "3MB"), STAGED)
            .with_what_if(&cmdsim::WhatIf::pin());
        assert_eq!(runs(&checked(&pinned.unwrap())), "k 0-1000, t 1000-1300, returned 0-0");
    }
    assert_has(&Folder::new().refused("run @scenarios/blur.ron --pin"), &["no pageable transfer"]);
}

#[test]
fn a_staged_upload_races_with_a_reader_in_another_queue() {
    let findings = |wait: &str, settings| {
        let steps = format!(
            r#"Write(name: "w", queue: "a", size: "4kB", pageable: true, writes: "x"), Kernel(queue: "b", time: "1us", reads: "x" {wait})"#
        );
        let findings = scenario(TWO_QUEUES, &steps, settings).check().unwrap();
        findings.iter().map(|finding| finding.kind).collect::<Vec<_>>()
    };
    assert_eq!(findings("", STAGED), [cmdsim::FindingKind::Race]);
    assert_eq!(findings(r#", after: "w""#, STAGED), []);
    assert_eq!(findings("", &[]), []);
}

#[test]
fn explain_blames_the_wait_for_a_host_function_on_it_and_not_on_launches() {
    let steps =
        r#"Kernel(time: "30us"), HostFunction(name: "log", time: "10us"), Kernel(time: "10us")"#;
    let report =
        scenario("", steps, &["latency.host_function=50us"]).explain().unwrap().to_string();
    assert_has(&report, &["Bound by host functions", "60% of the run", "50% of it"]);
}

#[test]
fn dropping_the_sync_of_a_pageable_transfer_is_said_to_pin_it() {
    let staged = scenario(TWO_QUEUES, &behind_a_kernel("Read", "3MB"), STAGED);
    let warnings = cmdsim::WhatIf::drop_sync("^t$").unwrap().warnings(&staged);
    assert_has(&warnings.concat(), &["also pins"]);
    assert!(!staged.explain().unwrap().to_string().contains("no sync"));
}
