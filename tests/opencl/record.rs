//! `cmdsim record` on real programs, on PoCL. Most are those of `app.c`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cmdsim::testing::{Case, Coverage};
use cmdsim::{FindingKind, Scenario, WhatIf};
use regex::Regex;

use crate::support::*;

fn compile(folder: &Folder, arguments: &str) {
    let mut cc = Command::new("cc");
    cc.args(arguments.split(' ')).current_dir(folder.path(""));
    assert!(cc.status().unwrap().success());
}

fn with_app() -> Folder {
    let folder = Folder::new().with("app.c", include_str!("app.c"));
    compile(&folder, "-O1 -Wall -Wextra -Werror app.c -o app -lOpenCL -pthread");
    folder
}

fn plain(folder: &Folder, command: &str) -> Outcome {
    let mut words = command.split(' ');
    let program = words.next().unwrap().replace("./", &folder.path("").to_string_lossy());
    Outcome::of(Command::new(program).args(words).current_dir(folder.path("")))
}

/// It must end well.
fn record(folder: &Folder, command: &str) -> (Scenario, Outcome) {
    let outcome = folder.cmdsim(&format!("record -o r.ron -o r.csv {command}"));
    assert_eq!(outcome.code, 0, "{command}: {}", outcome.err);
    (Scenario::load(folder.path("r.ron")).unwrap(), outcome)
}

fn assert_replays_within_two_percent(folder: &Folder) {
    let errors = json(&folder.ok("compare r.ron r.csv --json"));
    for key in ["makespan_error_pct", "end_error_pct"] {
        assert!(errors[key].as_f64().unwrap() < 2.0, "{errors}\n{}", folder.read("r.ron"));
    }
}

fn findings(scenario: &Scenario, is_wanted: fn(FindingKind) -> bool) -> Vec<String> {
    let all = scenario.check().unwrap().into_iter().filter(|own| is_wanted(own.kind));
    all.map(|own| own.diagnostic.message().to_owned()).collect()
}

#[test]
fn the_program_sees_the_same_results_errors_and_reference_counts() {
    let folder = with_app();
    for name in ["probe", "every_kind", "right", "chain", "failure"] {
        let (before, after) = (
            plain(&folder, &format!("./app {name}")),
            folder.cmdsim(&format!("record -o r.ron ./app {name}")),
        );
        assert_eq!((before.code, &before.out), (after.code, &after.out), "{name}");
        assert_has(&after.err, &[&format!("exited with status {}", before.code)]);
    }
    assert_has(&folder.ok("run r.ron"), &["failed"]);
}

#[test]
fn every_kind_of_enqueue_is_a_command_with_its_size() {
    let folder = with_app();
    let trace = checked(&record(&folder, "./app every_kind").0);
    let kinds = Vec::from_iter(trace.commands().map(|own| own.kind().to_string())).join(" ");
    let buffers = "Fill Write Copy Write Copy Read";
    let images = "Write Fill Copy Copy Copy Read";
    let others = "Map Unmap Map Unmap Copy Kernel Kernel Marker Barrier Marker Barrier";
    assert_eq!(kinds, format!("{buffers} {images} {others} Fill Copy Map Unmap Read"));
    assert_replays_within_two_percent(&folder);
    folder.ok("run r.ron -o all.csv");
    let bytes = column(&folder.read("all.csv"), "bytes")[..16].join(" ");
    assert_eq!(
        bytes,
        "4096 4096 4096 256 256 256 1024 1024 1024 1024 1024 1024 4096 4096 1024 1024"
    );
    assert_has(
        &folder.read("r.ron"),
        &["groups: 32, group_size: 32", "32 × 32 work-items, in groups of 8 × 4"],
    );
}

#[test]
fn a_planted_race_and_a_planted_missing_flush_are_found() {
    let folder = with_app();
    for (command, story) in [
        ("./app race", r#"race on "buffer 0": twice.1 reads it and fill.0 writes it"#),
        ("--arg-info ./app race -w", "twice.1 reads it and fill.0 writes it"),
        ("./app overlap", r#"race on "buffer 0[2000..3000]": clEnqueueWriteBuffer.1 writes it"#),
        ("./app no_flush", r#"waits for fill.0, whose queue "q0" was never flushed"#),
    ] {
        let faults = findings(&record(&folder, command).0, FindingKind::is_fault);
        assert!(faults.len() == 1 && faults[0].contains(story), "{command}: {faults:?}");
    }
}

#[test]
fn right_programs_raise_no_alarm_and_what_is_unknown_is_said() {
    let folder = with_app();
    for (command, unknown) in [
        ("right", None),
        ("threads", None),
        ("callbacks", None),
        ("chain", None),
        ("polls", None),
        ("glance", None),
        ("halves", Some("Which bytes fill may use is unknown")),
        // With any option of its own, PoCL tells no qualifiers.
        ("race -w", Some("did not tell what fill, twice may write")),
    ] {
        let scenario = record(&folder, &format!("./app {command}")).0;
        assert_eq!(findings(&scenario, FindingKind::is_fault), [""; 0], "{command}");
        let notes = findings(&scenario, |kind| kind == FindingKind::Incomplete).concat();
        assert!(
            unknown.map_or(!notes.contains("may"), |own| notes.contains(own)),
            "{command}: {notes}"
        );
    }
}

#[test]
fn a_faster_kernel_shortens_a_join_a_callback_and_a_poll() {
    let folder = with_app();
    for name in ["threads", "join", "callbacks", "polls"] {
        let scenario = record(&folder, &format!("./app {name}")).0;
        assert_replays_within_two_percent(&folder);
        let before = checked(&scenario);
        let spin =
            before.commands().find(|own| own.label() == Some("spin")).unwrap().duration().unwrap();
        let after = checked(&scenario.with_what_if(&WhatIf::scale("spin", 0.5).unwrap()).unwrap());
        let gain = (before.makespan() - after.makespan()).fraction_of(spin);
        assert!((gain - 0.5).abs() < 0.05, "{name}: {gain}");
    }
}

#[test]
fn an_order_that_may_have_been_luck_is_a_note_and_no_wait() {
    let scenario = record(&with_app(), "./app sleeper").0;
    let notes = findings(&scenario, |kind| kind == FindingKind::Incomplete).concat();
    assert_has(&notes, &["Unless a lock", "clEnqueueReadBuffer.2 reads it and spin.1 writes it"]);
    let slower = scenario.with_what_if(&WhatIf::scale("spin.1", 2.0).unwrap()).unwrap();
    assert_eq!(checked(&slower).makespan(), checked(&scenario).makespan());
}

#[test]
fn a_hang_is_explained_as_a_deadlock_once_it_is_interrupted() {
    let folder = with_app();
    for (name, stage, story) in [
        ("gated", "queued", "waits for twice.1, which waits for user event"),
        ("endless", "started", "waits in its queue for spin.1, which never ends"),
    ] {
        let mut command = folder.command(&format!("record -o r.ron -o r.csv ./app {name}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(2));
        plain(&folder, &format!("kill -TERM {}", child.id()));
        let output = child.wait_with_output().unwrap();
        assert_has(
            &String::from_utf8(output.stderr).unwrap(),
            &["was interrupted", "taken for a hang", story],
        );
        assert_eq!([output.status.code().unwrap(), folder.cmdsim("run r.ron").code], [1, 1]);
        assert_eq!(column(&folder.read("r.csv"), "status")[2], stage);
    }
}

#[test]
fn a_crash_leaves_what_was_recorded() {
    let folder = with_app();
    let outcome = folder.cmdsim("record -o r.ron -o r.csv ./app crash");
    assert_has(&outcome.err, &["SIGABRT", "1 queued (twice.1)"]);
    assert_eq!(outcome.code, 134);
    assert_eq!(column(&folder.read("r.csv"), "status"), ["finished", "", "queued"]);
    assert_has(&folder.ok("check r.ron"), &["did not reach its end"]);
    // Nor is a command that a program leaves behind a deadlock.
    folder.ok("record -o r.ron ./app leak");
    assert_has(&folder.ok("check r.ron"), &["1 queued (fill.0)"]);
}

#[test]
fn a_long_run_is_recorded_up_to_the_limit_and_runs_on() {
    let folder = with_app();
    let outcome = folder.cmdsim("record -o r.ron --max-commands 5000 ./app cost");
    assert_has(
        &(outcome.err + &outcome.out),
        &["recorded 5,000 commands", "--max-commands", "enqueue"],
    );
    assert_eq!(json(&folder.ok("run r.ron --json"))["status"], "finished");
}

#[test]
fn each_process_gets_a_file_and_the_busiest_the_one_that_was_named() {
    let folder = with_app().with("both.sh", "./app right && ./app chain && ./app nothing");
    assert_eq!(checked(&record(&folder, "sh both.sh").0).commands().len(), 51);
    let files = std::fs::read_dir(folder.path("")).unwrap().map(|own| own.unwrap().path());
    let others = Vec::from_iter(files.filter(|own| own.to_string_lossy().ends_with("-1.ron")));
    assert_eq!(
        Vec::from_iter(
            others.iter().map(|own| checked(&Scenario::load(own).unwrap()).commands().len())
        ),
        [3]
    );
}

#[test]
fn where_nothing_is_recorded_the_cause_is_named() {
    let folder = with_app().with("old.c", "int clFinish(void) { return 0; }");
    compile(&folder, "-shared old.c -o libOpenCL.so.1");
    for (command, parts) in [
        ("./app nothing", ["exited with status 0", "enqueued no command"]),
        ("false", ["exited with status 1", "made no OpenCL call"]),
        ("--timeout 200ms sleep 600", ["stopped at its --timeout", "made no OpenCL call"]),
        (
            "env LD_PRELOAD=./libOpenCL.so.1 sleep 2",
            ["libOpenCL.so.1, has no layers", "LD_PRELOAD"],
        ),
        ("app right", ["not on the PATH", "./app"]),
    ] {
        assert_has(&folder.refused(&format!("record -o r.ron {command}")), &parts);
        assert!(!folder.path("r.ron").exists());
    }
    let folder = folder.with("taken.ron/file", "");
    assert!(!folder.refused("record -o taken.ron ./app right").contains("exited"));
}

#[test]
fn public_programs_give_the_same_results_and_replay() {
    let folder = Folder::new().with("saxpy.py", include_str!("saxpy.py"));
    // Timings differ from run to run.
    let but_times = |text: &str| {
        Regex::new(r"(latency :|time:|gflops:).*").unwrap().replace_all(text, "").into_owned()
    };
    for (command, commands, result) in [
        ("clpeak --kernel-latency", 20_000, "Kernel launch latency"),
        ("clFFT-client -c -x 1024", 3, "PASS"),
        ("/usr/bin/python3 saxpy.py", 60, "15728632.0 105.0"),
    ] {
        let (scenario, outcome) = record(&folder, command);
        assert_replays_within_two_percent(&folder);
        assert_has(&outcome.out, &[result]);
        assert_eq!(but_times(&outcome.out), but_times(&plain(&folder, command).out));
        assert!(scenario.run().unwrap().commands().len() >= commands, "{command}");
        assert_eq!(findings(&scenario, FindingKind::is_fault), [""; 0], "{command}");
    }
}

/// Of the last `commands` before the final `after`: each one's kind and queue, and the edges of their wait lists. Queues and user
/// events are numbered as they first occur.
fn dependencies(
    folder: &Folder,
    file: &str,
    commands: usize,
    after: usize,
) -> (Vec<String>, BTreeSet<(i64, usize)>) {
    folder.ok(&format!("run {file} -o all.csv -o all.dot"));
    let [kinds, queues] = ["kind", "queue"].map(|name| column(&folder.read("all.csv"), name));
    let (own, mut names) =
        (kinds.len() - after - commands..kinds.len() - after, indexmap::IndexSet::new());
    // `measure` makes a map of a read, and an unmap of a write.
    let kind = |own: &str| own.replace("Unmap", "Write").replace("Map", "Read");
    let rows = own
        .clone()
        .map(|row| format!("{} {}", kind(&kinds[row]), names.insert_full(&queues[row]).0))
        .collect();
    let (dot, solid) = (folder.read("all.dot"), Regex::new(r"(\d+) -> (\d+) \[ \]").unwrap());
    let edges = solid
        .captures_iter(&dot)
        .map(|own| own.extract().1.map(|node| node.parse::<usize>().unwrap()));
    let edges =
        BTreeSet::from_iter(edges.filter(|[_, to]| own.contains(to)).map(|[from, to]| (to, from)));
    let mut users = indexmap::IndexSet::new();
    let edges = edges.into_iter().map(|(to, from)| match from < kinds.len() {
        true => (from as i64 - own.start as i64, to - own.start),
        false => (-1 - users.insert_full(from).0 as i64, to - own.start),
    });
    (rows, edges.collect())
}

#[test]
fn generated_scenarios_come_back_from_measure_with_the_same_dependencies() {
    let mut edges = 0;
    for seed in 0..60 {
        let scenario = Case::generate(seed, Coverage::Portable).scenario().unwrap();
        let (folder, commands) = (
            Folder::new().with("s.ron", scenario.text()),
            scenario.run().unwrap().commands().len(),
        );
        let cmdsim = env!("CARGO_BIN_EXE_cmdsim");
        let outcome = folder.cmdsim(&format!(
            "record -o r.ron {cmdsim} measure s.ron --backend opencl --runs 1 -o m.csv"
        ));
        assert_eq!(outcome.code, 0, "{seed}: {}", outcome.err);
        // After its last run, `measure` unmaps its two pinned buffers.
        let (written, recorded) = (
            dependencies(&folder, "s.ron", commands, 0),
            dependencies(&folder, "r.ron", commands, 2),
        );
        assert_eq!(written, recorded, "{seed}\n{}", scenario.text());
        edges += written.1.len();
    }
    assert!(edges > 100, "{edges}");
}
