//! Every fault gets its place, its cause and a fix.

use cmdsim::{Device, ErrorKind, Scenario};

use crate::support::*;

fn error(text: &str) -> cmdsim::Error {
    text.parse::<Scenario>()
        .and_then(|scenario| scenario.run())
        .map(|trace| trace.outcome())
        .expect_err(text)
}

#[test]
fn faulty_steps() {
    for (step, advice) in [
        (r#"Kernal(time: "1us")"#, r#"no step "Kernal"; did you mean "Kernel"?"#),
        (r#"Kernel(tiem: "1us")"#, "no field `tiem`; did you mean `time`?"),
        (r#"Kernel(time: "1us", time: "2us")"#, "given twice"),
        (r#"Kernel(name: "k")"#, "needs `time`"),
        ("Kernel(time: 250)", r#"write it like "250us""#),
        ("Kernel(time: 250us)", "goes in quotes"),
        (r#"Kernel("1us")"#, "arguments are named"),
        ("Finish", "every step has parentheses"),
        ("Kernel(time: “1us”)", "straight double quotes"),
        (r#"Kernel(time: "-1us")"#, "cannot be negative"),
        (r#"Kernel(time: "1e30s")"#, "limit is 100 days"),
        (r#"Kernel(time: "gamma(1us)")"#, "not a distribution"),
        (r#"Kernel(time: "1us", share: NaN)"#, "from 0 to 1, not NaN"),
        (r#"Kernel(time: "1us", share: 1.5)"#, "from 0 to 1"),
        (r#"Kernel(time: "1us", queue: queue)"#, "double quotes"),
        (r#"Kernel(time: "1us", priority: Hihg)"#, "Low, Normal, High"),
        (r#"Kernel(groups: 0, group_size: 32, group_time: "1us")"#, "at least 1, not 0"),
        (
            r#"Kernel(groups: 1, group_size: 4096, group_time: "1us")"#,
            "needs 4,096 threads, and a unit of ideal has 2,048",
        ),
        (
            r#"Kernel(groups: 1, group_size: 32, group_time: "1us", time: "1us")"#,
            "does not go with",
        ),
        (r#"Kernel(name: "a#1", time: "1us")"#, "cannot contain"),
        (r#"Marker(name: "a"), Marker(name: "a")"#, "already a step named"),
        (r#"Marker(after: "b"), Marker(name: "b")"#, "comes later"),
        (r#"Marker(name: "a", after: "a")"#, "cannot wait for itself"),
        (
            r#"Repeat(times: 2, steps: [Marker(name: "a", after: "a#{i + 1}")])"#,
            "does not exist yet",
        ),
        (r#"Marker(name: "a"), Signal(event: "a")"#, "only a UserEvent"),
        (r#"UserEvent(name: "u"), Signal(event: "u", error: 1)"#, "is negative"),
        (r#"UserEvent(name: "u"), Signal(event: "u"), Signal(event: "u")"#, "signalled twice"),
        (r#"Marker(name: "a"), Poll(event: "a", every: "0s")"#, "longer than 0"),
        (r#"Marker(name: "a"), Callback(event: "a", steps: [Finish()])"#, "cannot block"),
        ("Wait(events: [])", "at least one event"),
        ("Task(kernels: [])", "1 to 16 kernels"),
        (r#"Work(time: "{1ms / 0}")"#, "division by zero"),
        (
            r#"Repeat(times: 5, steps: [Work(time: "{1ms / (3 - i)}")])"#,
            "in pass 3: division by zero",
        ),
        (r#"Work(time: "{1ms + 1MB}")"#, "cannot combine a time and a size"),
        (r#"Work(time: "{1MB}")"#, "not a unit of time"),
        (r#"Work(time: "{n}")"#, r#"no parameter "n""#),
        (r#"Work(time: "{1ms")"#, "without its `}`"),
        (
            r#"Graph(commands: [Marker(name: "a", after: "b"), Marker(name: "b", after: "a")])"#,
            "cycle: a waits for b waits for a",
        ),
    ] {
        let error = error(&format!("Scenario(host: [\n{step}\n])"));
        assert_has(&error.to_string(), &[advice]);
        assert_eq!(error.diagnostics().len(), 1, "{error}");
        assert!(matches!(error.diagnostics()[0].location().unwrap().line, 2 | 3), "{error}");
    }
}

#[test]
fn faulty_headers() {
    for (fields, advice) in [
        ("flush: Window(0)", "from 1 to"),
        ("flush: Eagre", r#"did you mean "Eager"?"#),
        (r#"device: "h10""#, r#"did you mean "h100"?"#),
        (r#"device: "gone.ron""#, "no device file gone.ron"),
        ("version: 2", "upgrade cmdsim"),
        ("seed: -1", "whole number from 0"),
        (r#"queues: [(name: "a"), (name: "a")]"#, "already a queue"),
        (r#"queues: [(name: "a", count: 0)]"#, "at least 1"),
        (r#"queues: [(name: "a"), (name: "b")], host: [Marker()]"#, "needs `queue`"),
        (
            r#"faults: [(command: "k", hang: true)], host: [Repeat(times: 2, steps: [Fill(name: "k", size: "1B")])]"#,
            "say which pass",
        ),
        (
            r#"threads: [(name: "t", steps: [Repeat(times: 2, steps: [Marker(name: "m")])])], host: [Wait(events: "m")]"#,
            "say which pass",
        ),
    ] {
        assert_has(&error(&format!("Scenario({fields})")).to_string(), &[advice, "scenario:1:"]);
    }
    assert_has(&error("").to_string(), &["empty"]);
    assert_has(&error("Scenario(host: [").to_string(), &["ends early"]);
}

#[test]
fn all_faults_come_at_once_each_with_its_line_and_column() {
    let text = "Scenario(queues: [(name: \"compute\")], host: [\n  Kernel(label: \"核\", queue: \"comptue\", time: \"1us\"),\n  Work(time: \"5\"),\n  \
        Kernel(groups: 1, group_size: 9999, group_time: \"1us\"),\n])";
    let error = error(text);
    let places: Vec<_> = error
        .diagnostics()
        .iter()
        .map(|diagnostic| diagnostic.location().unwrap())
        .map(|at| (at.file, at.line, at.column))
        .collect();
    assert_eq!(places, [("scenario", 2, 29), ("scenario", 3, 14), ("scenario", 4, 3)]);
    assert_eq!(error.diagnostics()[0].message(), r#"no queue "comptue"; did you mean "compute"?"#);
}

#[test]
fn what_is_past_a_limit_is_refused_at_once() {
    let nested = |depth: usize, inner: &str| {
        "Repeat(times: 1, steps: [".repeat(depth) + inner + &"])".repeat(depth)
    };
    for (steps, limit) in [
        ("Repeat(times: 50000001, steps: [Marker()])", "50,000,000 commands"),
        (
            "Repeat(times: 4000000000, steps: [Repeat(times: 4000000000, steps: [])])",
            "250,000,000 steps",
        ),
        (
            r#"Repeat(times: 100000, steps: [Repeat(times: "{i}", steps: [Marker()])])"#,
            "50,000,000 commands",
        ),
        (r#"Kernel(groups: 4000000000, group_size: 2048, group_time: "1ns")"#, "100,000,000 waves"),
        (r#"Repeat(times: 300, steps: [Work(time: "8000000s")])"#, "100 days"),
    ] {
        let error = error(&format!("Scenario(host: [{steps}])"));
        assert_has(&error.to_string(), &[limit]);
        assert_eq!(error.kind(), ErrorKind::Limit);
    }
    assert_eq!(run("", &nested(32, "Marker()")).commands().len(), 1);
    for depth in [33, 100_000] {
        assert_has(
            &error(&format!("Scenario(host: [{}])", nested(depth, ""))).to_string(),
            &["32 deep"],
        );
    }
    assert_has(
        &error(&format!(r#"Scenario(host: [Work(time: "{{{}}}")])"#, "(".repeat(100_000)))
            .to_string(),
        &["over 100 terms"],
    );
}

#[test]
fn faulty_devices() {
    for (fields, advice) in [
        ("units: (cuont: 2)", r#"did you mean "units.count"?"#),
        ("bits: 32", "did you mean counter.bits?"),
        ("counter: (bits: 65)", "from 1 to 64"),
        (r#"link: (write: "0GB/s")"#, "at least 1B/s"),
        ("link: (duplex: NaN)", "above 0 and at most 1"),
        ("policy: Fast", "choose from priority, fifo"),
        (r#"base: "h10""#, r#"did you mean "h100"?"#),
        ("version: 3", "upgrade"),
    ] {
        assert_has(
            &str::parse::<Device>(&format!("Device({fields})")).unwrap_err().to_string(),
            &[advice, ":1:"],
        );
    }
    let folder = Folder::new()
        .with("a.ron", r#"Device(base: "b.ron")"#)
        .with("b.ron", r#"Device(base: "a.ron")"#);
    assert_has(&folder.refused("devices a.ron"), &["form a loop"]);
}

#[test]
fn files_as_editors_save_them_are_ordinary_input() {
    let text = "// café\nScenario(host: [ /* 注 */\n Kernel(name: \"ядро\", time: \"1.5 µs\", share: Some(0.5), label: None),\n])\n";
    let crlf = text.replace('\n', "\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{crlf}").encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    for bytes in [
        text.into(),
        text.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{crlf}").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_has(&Folder::new().with("s.ron", bytes).ok("run s.ron"), &["1.5 µs ядро"]);
    }
    assert_has(
        &Folder::new().with("s.ron", b"Scenario(\nname: \"caf\xe9\")").refused("run s.ron"),
        &["s.ron:2", "save it as UTF-8"],
    );
}

#[test]
fn habits_from_other_languages_and_apis() {
    for (step, advice) in [
        (r#"Kernel(time: "1ms", threads: 256)"#, "did you mean `group_size`?"),
        (r#"Kernel(duration: "1ms", stream: "q")"#, "did you mean `queue`?"),
        (r#"Memcpy(size: "1MB")"#, "use Write (to the device)"),
        (r#"Write(size: "1MB", blocking: True)"#, "lower case: true"),
        ("Write(size: 1024)", r#""1024B""#),
        ("Kernel(time: '1ms')", "straight double quotes"),
        (r#"Kernel(time = "1ms")"#, "write a colon"),
        ("# a comment\n", "comments start with //"),
        ("\u{a0}Finish()", "an unusual space, U+00A0"),
        (r#"Work(time: "{t}ms")"#, "already has a unit"),
        ("Repeat(times: n, steps: [])", r#"around a parameter: "{n}""#),
        (r#"Repeat(times: 2, steps: [Marker(name: "k", after: "k#i-1")])"#, "name#{i - 1}"),
        (r#"Work(time: "{1GB / 10GB/s}")"#, "no rates"),
    ] {
        assert_has(
            &error(&format!(r#"Scenario(params: {{"t": "2ms", "n": 2}}, host: [{step}])"#))
                .to_string(),
            &[advice],
        );
    }
    assert_has(&error("# title\nScenario()").to_string(), &["comments start with //"]);
    let device = |fields| format!("Device({fields})").parse::<Device>().unwrap_err().to_string();
    assert_has(&device(r#"link.write: "1GB/s""#), &["write `link: (write: ..)`"]);
    assert_has(&device(r#"link: (bandwidth: "1GB/s")"#), &["choose from link.engines, link.write"]);
}

#[test]
fn a_flag_at_fault_is_named() {
    let folder =
        Folder::new().with("s.ron", r#"Scenario(params: {"t": "1ms"}, host: [Work(time: "{t}")])"#);
    for (arguments, advice) in [
        ("run s.ron --set t=3ms", "use --param t=3ms"),
        ("run s.ron --param policy=edf", "use --set policy=edf"),
        ("run s.ron --param t=15", "--param t=15: the time"),
        ("sweep s.ron --vary t=1..9..2", "with no step"),
    ] {
        assert_has(&folder.refused(arguments), &[advice]);
    }
}

#[test]
fn a_file_is_told_by_its_start_and_not_by_the_text_in_it() {
    let comment = "// see makespan_ns\n".repeat(300);
    let folder = Folder::new()
        .with("s", comment + r#"Scenario(host: [Kernel(label: "host: Scenario(", time: "1us")])"#);
    folder.ok("run s -o r.csv");
    assert_has(&folder.ok("compare s r.csv"), &["Makespan error 0.00%"]);
    let tar = [&[b'x'; 257][..], b"ustar\0"].concat();
    for (bytes, format) in
        [(&b"PK\x03\x04"[..], "a zip archive"), (b"\x89PNG", "a picture"), (&tar, "a tar archive")]
    {
        assert_has(&Folder::new().with("t.json", bytes).refused("run t.json"), &[format]);
    }
}

#[test]
fn a_window_keeps_the_sign_of_its_size_and_a_gpu_its_number() {
    let mut device = cmdsim::Device::default();
    for size in [" -4", "-4", "1-6"] {
        let error = device.set("flush", format!("Window({size})")).map(drop).unwrap_err();
        assert_has(&error.to_string(), &["a window", size.trim()]);
    }
    let far =
        r#"Scenario(gpus: 2, host: [Send(to: 70000, size: "1B")])"#.parse::<cmdsim::Scenario>();
    assert_has(&far.unwrap_err().to_string(), &["there is no GPU 70000"]);
}
