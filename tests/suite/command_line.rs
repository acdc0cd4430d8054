use std::process::Stdio;

use crate::support::*;

const ONE_KERNEL: &str = r#"Scenario(params: {"t": "1ms"}, host: [Kernel(time: "{t}")])"#;

#[test]
fn the_json_summary_holds_what_a_replay_needs() {
    let summary = json(
        &Folder::new()
            .with("s.ron", ONE_KERNEL)
            .ok("run s.ron --json --device tx2 --set latency.kernel=1us --param t=2ms --seed 7"),
    );
    let keys = [
        "status",
        "commands",
        "makespan_ns",
        "device_span_ns",
        "seed",
        "device",
        "overrides",
        "params",
        "version",
    ];
    let expected = format!(
        r#"["finished", 1, 2001000, 2000000, 7, "tx2", {{"latency.kernel": "1us"}}, {{"t": "2ms"}}, "{}"]"#,
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(serde_json::Value::from_iter(keys.map(|key| summary[key].clone())), json(&expected));
}

#[test]
fn the_exit_status_tells_an_end_from_a_deadlock_from_bad_input() {
    let folder = Folder::new().with("s.ron", ONE_KERNEL);
    assert_eq!(json(&folder.ok("run @scenarios/failure.ron --json"))["status"], "failed");
    assert_eq!(json(&folder.ok("run s.ron --until 1us --json"))["status"], "stopped");
    let stuck = folder.cmdsim("run @scenarios/missing-flush.ron --json -o stuck.svg");
    assert_eq!((stuck.code, &json(&stuck.out)["status"]), (1, &json("\"deadlock\"")));
    assert_has(
        &(stuck.err + &folder.read("stuck.svg")),
        &["error: deadlock at 1.5 ms", "Deadlock at"],
    );
    for (arguments, advice) in [
        ("run gone.ron", "no such file"),
        ("run .", "is a folder with no"),
        ("run s.ron -o a.eps", ".svg, .png, .pdf, .html"),
        ("run s.ron --param tt=1", r#"did you mean "t"?"#),
        ("run s.ron --set polcy=edf", r#"did you mean "policy"?"#),
        ("run s.ron --until 5", "has no unit"),
        ("run s.ron --from 2ms --to 1ms", "later than --from"),
        ("run s.ron -o s.ron/a.csv", "cannot write"),
    ] {
        assert_has(&folder.refused(arguments), &[advice]);
    }
}

#[test]
fn a_device_file_is_found_beside_its_scenario_and_builds_on_its_base() {
    let folder = Folder::new()
        .with(
            "study/s.ron",
            r#"Scenario(device: "gpus/slow.ron", host: [Write(size: "1MB"), Read(size: "1MB")])"#,
        )
        .with("study/gpus/slow.ron", r#"Device(base: "half.ron", link: (read: "1GB/s"))"#)
        .with(
            "study/gpus/half.ron",
            r#"Device(base: "tx2", link: (write: "5GB/s", read: "5GB/s"))"#,
        );
    assert_eq!(json(&folder.ok("run study/s.ron --json"))["makespan_ns"], 1_200_000);
}

#[test]
fn every_preset_is_listed_and_prints_as_a_file_that_gives_the_same_run() {
    for preset in cmdsim::Device::presets() {
        let folder = Folder::new();
        assert_has(&folder.ok("devices"), &[preset]);
        let files = [
            folder.ok(&format!("devices {preset}")),
            folder.ok(&format!("devices {preset} --all")),
        ];
        let folder = folder.with("brief.ron", &files[0]).with("full.ron", &files[1]);
        let summary =
            |device: &str| folder.ok(&format!("run @scenarios/jitter.ron --device {device}"));
        assert_eq!([summary("brief.ron"), summary("full.ron")], [summary(preset), summary(preset)]);
    }
}

#[test]
fn standard_input_works_and_a_closed_pipe_is_no_fault() {
    let folder = Folder::new().with("s.ron", ONE_KERNEL);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let input = std::fs::File::open(folder.path("s.ron")).unwrap();
    let output = folder
        .command("run - -o a.csv")
        .stdin(input)
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b"wrote a.csv\n"[..]));
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2, "nothing else is written");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let output = Folder::new()
        .command("run @scenarios/blur.ron")
        .stdout(full)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_has(&String::from_utf8_lossy(&output.stderr), &["No space left"]);
}

#[test]
fn colour_follows_the_environment_and_completions_print() {
    let folder = Folder::new();
    let is_coloured = |variable: &str| {
        folder
            .command("run gone.ron")
            .env_clear()
            .env(variable, "1")
            .output()
            .unwrap()
            .stderr
            .contains(&0x1b)
    };
    assert_eq!([is_coloured("CLICOLOR_FORCE"), is_coloured("NO_COLOR")], [true, false]);
    assert_has(&folder.ok("completions bash"), &["--until"]);
}

#[test]
fn help_is_short_and_names_every_option_that_it_leaves_out() {
    let folder = Folder::new();
    for command in ["run", "explain", "diff", "compare", "check", "sweep"] {
        let [short, all] =
            ["--help", "--help-all"].map(|flag| folder.ok(&format!("{command} {flag}")));
        assert!(short.lines().count() <= 60, "{short}");
        let flags = all.split_whitespace().filter(|word| word.starts_with("--"));
        let flags = flags.map(|flag| flag.split(['[', ',', ';']).next().unwrap());
        assert_has(&short, &Vec::from_iter(flags));
    }
    assert_has(
        &(folder.ok("--help-all") + &folder.ok("record --help-all")),
        &["Commands:", "--arg-info"],
    );
}
