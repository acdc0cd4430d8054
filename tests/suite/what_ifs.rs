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
        WhatIf::remove("[2468]$"),
        WhatIf::fuse("."),
        WhatIf::drop_sync("."),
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

const LAYERS: &str = r#"Range(name: "load", steps: [Work(time: "10us")]),
    Range(name: "Norm_0", kind: Module, steps: [
        Range(name: "mul", kind: Operator, steps: [Work(time: "4us"), Kernel(name: "a", time: "1us", call_time: "2us")]),
        Range(name: "add", kind: Operator, steps: [Work(time: "4us"), Kernel(name: "b", time: "2us", call_time: "2us")]),
    ]),
    Range(name: "log", steps: [Finish(label: "item"), Work(time: "3us")]),
    Kernel(name: "c", time: "5us")"#;

#[test]
fn what_ifs_aimed_at_a_range_worked_out_by_hand() {
    let before = scenario("", LAYERS, &[]);
    assert_eq!(runs(&checked(&before)), "a 16-17, b 22-24, c 27-32");
    for (what_if, expected) in [
        (WhatIf::scale("^Norm$", 3.0), "a 16-19, b 22-28, c 31-36"),
        (WhatIf::scale_work("load", 0.2), "a 8-9, b 14-16, c 19-24"),
        (WhatIf::scale_work("Norm", 0.0), "a 12-13, b 14-16, c 19-24"),
        (WhatIf::remove("mul"), "b 16-18, c 21-26"),
        (WhatIf::remove("log"), "a 16-17, b 22-24, c 24-29"),
        (WhatIf::fuse("Norm"), "a 16-19, c 22-27"),
    ] {
        let what_if = what_if.unwrap();
        assert_eq!(runs(&checked(&before.with_what_if(&what_if).unwrap())), expected, "{what_if}");
        assert!(what_if.warnings(&before).is_empty(), "{what_if}");
    }
    let slow = before.with_what_if(&WhatIf::scale("^b$", 10.0).unwrap()).unwrap();
    assert_eq!(runs(&checked(&slow)), "a 16-17, b 22-42, c 45-50");
    for pattern in ["log", "item"] {
        let after = slow.with_what_if(&WhatIf::drop_sync(pattern).unwrap()).unwrap();
        assert_eq!(runs(&checked(&after)), "a 16-17, b 22-42, c 42-47");
    }
}

#[test]
fn what_is_removed_or_fused_still_passes_its_order_on() {
    let steps = r#"Kernel(name: "first", queue: "a", time: "5us"), Kernel(name: "gone", queue: "a", time: "9us"),
        Kernel(name: "last", queue: "b", time: "1us", share: 0, after: "gone")"#;
    let removed =
        scenario(TWO_QUEUES, steps, &[]).with_what_if(&WhatIf::remove("gone").unwrap()).unwrap();
    assert_eq!(checked(&removed).makespan(), us(6));
    let looped = r#"Repeat(times: 2, steps: [Kernel(name: "k1", time: "uniform(1us, 1us)", call_time: "5us"),
        Kernel(name: "k2", time: "1us", call_time: "5us", after: "k1")])"#;
    let before = scenario("", looped, &[]);
    let fused = before.with_what_if(&WhatIf::fuse("k").unwrap()).unwrap();
    assert_eq!([before, fused].map(|scenario| checked(&scenario).makespan()), [us(21), us(12)]);
}

#[test]
fn aimed_what_ifs_are_flags_and_axes_and_say_what_they_cannot_do() {
    let folder = Folder::new().with("s.ron", format!("Scenario(host: [{LAYERS}])"));
    assert_has(
        &folder.ok("run s.ron --scale-work load=0"),
        &["1.45×", "host work of 10 µs", "assumes"],
    );
    assert_has(&folder.ok("run s.ron --drop-sync log"), &["matches 1 wait"]);
    assert_has(&folder.ok("run s.ron --fuse ^c$"), &["it leaves c as it is"]);
    assert_has(&folder.cmdsim("explain s.ron --fuse ^c$").err, &["it leaves c as it is"]);
    assert_has(
        &folder.refused("run s.ron --scale load=0"),
        &["only host work, which --scale-work changes"],
    );
    assert_has(&folder.refused("run s.ron --drop-sync load"), &["matches no wait", "item (1)"]);
    folder.ok("sweep s.ron --vary scale-work:load=1,0 --vary remove:mul=false,true --vary fuse:Norm=false --vary drop-sync:log=false -o o.csv");
    assert_eq!(column(&folder.read("o.csv"), "makespan_ns"), ["32000", "26000", "22000", "16000"]);
}

#[test]
fn each_ranks_changes_that_cannot_be_combined_and_goes_by_misses_under_a_timed_loop() {
    // Halving `frame` saves both misses and none of the makespan, which `tail` sets.
    let steps = r#"Repeat(times: 2, every: "10us", deadline: "3us", steps: [Kernel(name: "frame", time: "4us")]),
        Work(time: "20us"), Kernel(name: "tail", time: "100us")"#;
    let folder = Folder::new().with("a.ron", format!("Scenario(host: [{steps}])"));
    let ranked = json(&folder.ok("run a.ron --each --scale tail=0.5 --scale frame=0.5 --json"));
    assert_eq!(ranked["changes"][0]["what_if"], "--scale 'frame=0.5'");
    assert_eq!((&ranked["deadline_misses"], &ranked["makespan_ns"]), (&0.into(), &130_000.into()));
    let apart = json(&folder.ok("run a.ron --each --remove tail --fuse tail --json"));
    assert_eq!(apart["makespan_ns"], 30_000);
}

#[test]
fn a_fused_command_keeps_the_engine_and_the_room_of_each_part() {
    let fused = |first: &str| {
        let steps = format!(
            r#"{first}, Kernel(label: "f", queue: "a", time: "40us"), Kernel(queue: "b", time: "40us")"#
        );
        let scenario = scenario(TWO_QUEUES, &steps, &[]);
        checked(&scenario.with_what_if(&WhatIf::fuse("^f$").unwrap()).unwrap()).makespan()
    };
    // Either way, the two long kernels each need the whole device.
    assert_eq!(fused(r#"Fill(label: "f", queue: "a", time: "1us")"#), us(80));
    assert_eq!(fused(r#"Kernel(label: "f", queue: "a", time: "1us", share: 0.1)"#), us(81));
}

#[test]
fn a_pattern_finds_a_kernel_of_a_task_whose_time_is_computed() {
    let steps =
        r#"Repeat(times: 2, steps: [Task(kernels: [(name: "blur", time: "{(i + 1) * 2us}")])])"#;
    let halved = scenario("", steps, &[]).with_what_if(&WhatIf::scale("blur", 0.5).unwrap());
    assert_eq!(checked(&halved.unwrap()).makespan(), us(3));
}

#[test]
fn the_median_rank_is_found_again_when_a_parameter_changes() {
    let text = r#"Scenario(params: {"n": 5}, gpus: "{n}", queues: [(name: "q", count: "{n}", gpu: "{i}")],
        threads: [(name: "rank", count: "{n}", gpu: "{i}", steps: [Kernel(label: "k", queue: "q{i}", time: "{(i + 1) * 10us}")])])"#;
    let scenario: cmdsim::Scenario = text.parse().unwrap();
    let evened = scenario.with_what_if(&WhatIf::median_ranks()).unwrap();
    assert_eq!(checked(&evened).makespan(), us(30));
    assert_eq!(checked(&evened.with_param("n", 3).unwrap()).makespan(), us(20));
}
