//! Each what-if on each kind of command and flush policy.

use cmdsim::testing::{Coverage, for_all};
use cmdsim::{Outcome, Scenario, WhatIf};

use crate::support::*;

const FLUSHES: [&str; 4] = ["Eager", "OnDemand", "Window(1)", "Window(4)"];

#[test]
fn scale_changes_the_time_of_every_kind_of_command_and_nothing_else() {
    let transfers = ["Write", "Read", "Copy", "Fill", "Map", "Unmap"];
    let transfers = transfers.into_iter().flat_map(|kind| {
        [r#"size: "1kB""#, r#"time: "3us""#].map(|amount| format!("{kind}({amount},"))
    });
    let kernels = [
        r#"Kernel(time: "3us","#,
        r#"Kernel(time: "{i + 3}us","#,
        r#"Kernel(groups: 9, group_size: 64, group_time: "3us","#,
        r#"Task(kernels: [(time: "3us")],"#,
    ];
    for command in transfers.chain(kernels.map(String::from)) {
        let before = scenario(
            r#"device: "h100""#,
            &format!(r#"Repeat(times: 1, steps: [{command} name: "c")])"#),
            &[],
        );
        let [before, after] =
            [&before, &before.with_what_if(&WhatIf::scale("c", 0.5).unwrap()).unwrap()]
                .map(checked);
        let [before, after] = [&before, &after].map(|trace| trace.command("c#0").unwrap());
        assert_eq!(
            (after.duration().unwrap().times(2), after.bytes()),
            (before.duration().unwrap(), before.bytes()),
            "{command}"
        );
    }
}

#[test]
fn a_new_queue_is_flushed_and_refilled_with_its_old_one() {
    let steps = r#"Repeat(times: 9, steps: [Write(name: "up", size: "1MB"), Kernel(time: "1ms")]), Finish(queue: "q")"#;
    for flush in ["Eager", "OnDemand", "Window(4)"] {
        let before = scenario(r#"queues: [(name: "q")]"#, steps, &[&format!("flush={flush}")]);
        // Only the first upload of 100 us is not hidden behind a kernel.
        let after = checked(&before.with_what_if(&WhatIf::overlap("up").unwrap()).unwrap());
        assert_eq!((after.outcome(), after.makespan()), (Outcome::Finished, us(9_100)), "{flush}");
    }
}

#[test]
fn the_wait_that_remains_does_the_flushing_of_those_that_were_dropped() {
    let steps = r#"Repeat(times: 6, steps: [
        Write(name: "up", queue: "a", time: "1us", blocking: true),
        Kernel(name: "k", queue: "b", time: "1us", after: "up"),
    ]), Wait(events: "k")"#;
    for flush in FLUSHES {
        let before = scenario(TWO_QUEUES, steps, &[&format!("flush={flush}")]);
        let after = checked(&before.with_what_if(&WhatIf::drop_syncs()).unwrap());
        assert_eq!((after.outcome(), after.makespan()), (Outcome::Finished, us(7)), "{flush}");
    }
}

#[test]
fn a_command_moved_aside_still_holds_up_the_legacy_queue() {
    let queues = r#"queues: [(name: "default", legacy: true), (name: "q")]"#;
    let steps = r#"Write(name: "up", queue: "q", time: "5us"), Kernel(name: "k", queue: "default", time: "1us")"#;
    let after = scenario(queues, steps, &[]).with_what_if(&WhatIf::overlap("up").unwrap()).unwrap();
    assert_eq!(runs(&checked(&after)), "up 0-5, k 5-6");
}

#[test]
fn only_what_was_enqueued_later_waits_for_a_command_moved_aside() {
    let worker = r#"threads: [(name: "worker", steps: [Kernel(name: "k", time: "1us"), Work(time: "9us"),
        Kernel(name: "later", time: "1us")])]"#;
    let steps =
        r#"Read(name: "down", time: "20us", after: "k"), Kernel(name: "next", time: "1us")"#;
    let after =
        scenario(worker, steps, &[]).with_what_if(&WhatIf::overlap("down").unwrap()).unwrap();
    assert_eq!(runs(&checked(&after)), "k 0-1, down 1-21, next 21-22, later 22-23");
}

#[test]
fn what_a_change_cannot_do_is_said_in_the_files_own_names() {
    let mut folder = Folder::new();
    for (fields, flags, words) in [
        (
            r#"host: [Marker(name: "m")]"#,
            "--scale m=2",
            "leaves m as it is: a marker or barrier takes no time",
        ),
        (r#"host: [Marker(name: "m")]"#, "--overlap m", "stays in the queue that it orders"),
        (
            &format!(r#"{UNORDERED}, host: [Kernel(name: "k", time: "1us")]"#),
            "--overlap k",
            "can already overlap",
        ),
        // Beignet runs a callback only when a host call looks at its command.
        (
            r#"device: "beignet-gen7", host: [UserEvent(name: "u"), Kernel(name: "k", time: "1us"), Callback(event: "k", steps: [Signal(event: "u")]),
            Wait(events: "k"), Wait(events: "u"), Finish()]"#,
            "--drop-syncs",
            "cannot work as it is: the program finishes without it",
        ),
    ] {
        folder = folder.with("s.ron", format!("Scenario({fields})"));
        assert_has(&folder.cmdsim(&format!("run s.ron {flags}")).out, &[words]);
    }
    let unflushed = r#"Write(name: "up", queue: "a", time: "1us"), Kernel(name: "k", queue: "b", time: "1us", after: "up"), Wait(events: "k")"#;
    let moved = scenario(TWO_QUEUES, unflushed, &["flush=OnDemand"])
        .with_what_if(&WhatIf::overlap("up").unwrap());
    assert_has(&deadlock(&checked(&moved.unwrap())), &[r#"add Flush(queue: "a")"#]);
}

/// A correct program is one that finishes however little its driver flushes.
#[test]
fn no_what_if_makes_a_correct_program_deadlock() {
    let what_ifs = [
        WhatIf::scale("[13579]$", 0.1),
        WhatIf::scale_host(0.0),
        Ok(WhatIf::drop_syncs()),
        WhatIf::overlap("[0369]$"),
        WhatIf::overlap("."),
    ]
    .map(Result::unwrap);
    let tried = std::sync::atomic::AtomicU32::new(0);
    let still_finishes = |scenario: &Scenario| {
        let drivers = FLUSHES.map(|flush| scenario.with_device_field("flush", flush).unwrap());
        let finishes = |scenario: &Scenario| scenario.run().unwrap().outcome() == Outcome::Finished;
        let is_correct = |driver: &&Scenario| {
            finishes(driver) && finishes(&driver.with_what_if(&what_ifs[1]).unwrap())
        };
        for (driver, what_if) in drivers
            .iter()
            .filter(is_correct)
            .flat_map(|driver| what_ifs.iter().map(move |what_if| (driver, what_if)))
        {
            // A pattern may match nothing.
            let Ok(changed) = driver.with_what_if(what_if) else { continue };
            tried.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            if let Some(report) = changed.run()?.deadlock() {
                return Err(format!(
                    "{what_if} under {:?}: {report}",
                    driver.device().get("flush")
                )
                .into());
            }
        }
        Ok(())
    };
    for_all(0..2_000, Coverage::Portable, still_finishes).unwrap();
    assert!(tried.into_inner() > 20_000);
}
