//! Damaged inputs, and outputs that are not plain new files.

use std::io::Write;

use crate::support::*;

const SCENARIO: &str = r#"Scenario(host: [Kernel(time: "1ms")])"#;

/// Without compression, so that a changed byte still unpacks and only the checksum can tell.
fn stored(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn trace(kernels: usize) -> String {
    let kernel = |i| {
        format!(
            r#"{{"ph":"X","cat":"kernel","name":"k","ts":{},"dur":1,"args":{{"device":1,"stream":7}}}}"#,
            10 + 2 * i
        )
    };
    let events: Vec<_> = (0..kernels).map(kernel).collect();
    format!(
        r#"{{"traceEvents":[{}],"deviceProperties":[{{"id":0,"name":"Other"}},{{"id":1,"name":"Tesla {{T4}}"}}]}}"#,
        events.join(",")
    )
}

#[test]
fn a_changed_bit_in_any_packed_file_is_refused() {
    let table = "name,kind,started_ns,finished_ns\nk,Kernel,0,1\n";
    let padded = format!("{SCENARIO}{}", " ".repeat(10_000));
    for (name, text, command) in [
        ("s.ron.gz", SCENARIO, "run"),
        ("long.ron.gz", &padded, "run"),
        ("t.json.gz", &trace(2), "run"),
        ("long.json.gz", &trace(30_000), "import"),
        ("d.ron.gz", "Device(channels: 1)", "devices"),
        ("m.csv.gz", table, "compare m.csv.gz"),
    ] {
        let mut bytes = stored(text);
        let digit = bytes.iter().skip(15).position(|&byte| byte == b'1').unwrap();
        bytes[15 + digit] = b'3';
        assert_has(
            &Folder::new().with(name, bytes).refused(&format!("{command} {name}")),
            &[name, "is damaged", "checksum"],
        );
    }
}

#[test]
fn a_truncated_trace_gives_what_is_whole_and_a_truncated_scenario_nothing() {
    let (long, short) = (stored(&trace(100)), stored(SCENARIO));
    let folder = Folder::new()
        .with("t.json.gz", &long[..long.len() / 2])
        .with("all.json.gz", &long[..long.len() - 4])
        .with("s.ron.gz", &short[..short.len() - 4]);
    assert_has(&folder.cmdsim("run t.json.gz").err, &["truncated", "imported 50 commands"]);
    assert_has(&folder.cmdsim("run all.json.gz").err, &["truncated", "imported 100 commands"]);
    assert_has(&folder.refused("run s.ron.gz"), &["is truncated"]);
}

#[test]
fn two_traces_in_one_file_and_an_empty_file_are_refused() {
    let folder = Folder::new().with("two.json", trace(2) + &trace(3)).with("none.json", "");
    assert_has(&folder.refused("run two.json"), &["several traces"]);
    assert_has(&folder.refused("run none.json"), &["none.json is empty"]);
}

#[test]
fn an_imported_gpu_keeps_its_name() {
    let folder = Folder::new().with("t.json", trace(2));
    folder.ok("import t.json -o t.ron");
    for file in ["t.json", "t.ron"] {
        assert_has(&folder.ok(&format!("run {file} -o p.json")), &["on Tesla {T4}"]);
        assert_has(&folder.read("p.json"), &[r#""args":{"name":"Tesla {T4}"}"#]);
    }
}

#[test]
fn an_input_is_never_overwritten_under_any_name() {
    let folder = Folder::new().with("t.json", trace(2));
    std::fs::hard_link(folder.path("t.json"), folder.path("twin.json")).unwrap();
    assert_has(&folder.refused("run t.json -o twin.json"), &["is the input"]);
    let piped = Outcome::of(
        folder
            .command("run - -o t.json")
            .stdin(std::fs::File::open(folder.path("t.json")).unwrap()),
    );
    assert_has(&piped.err, &["t.json is the input"]);
    assert_eq!((piped.code, folder.read("t.json")), (2, trace(2)));
    assert_has(&folder.refused("run t.json -o a.csv --events ./a.csv"), &["two outputs"]);
    assert_has(&folder.refused("run t.json -o new/../t.json"), &["a folder that does not exist"]);

    let folder = folder.with("d.json", r#"Device(base: "tx2")"#);
    assert_has(&folder.refused("run t.json --device d.json -o d.json"), &["is a device file"]);

    let folder = folder.with("m/a.ron", SCENARIO).with("m/a.csv", "");
    assert_has(&folder.refused("calibrate --from m -o m/a.ron"), &["is the input"]);
}

#[cfg(unix)]
#[test]
fn a_link_or_a_pipe_is_written_through() {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    let folder = Folder::new().with("s.ron", SCENARIO).with("data/old.csv", "old");
    let mode = |mode| {
        std::fs::set_permissions(folder.path("data/old.csv"), PermissionsExt::from_mode(mode))
            .unwrap()
    };
    for (link, target) in
        [("a.csv", "data/old.csv"), ("b.csv", "data/new.csv"), ("loop.csv", "loop.csv")]
    {
        symlink(target, folder.path(link)).unwrap();
    }
    mode(0o444);
    assert_has(&folder.refused("run s.ron -o a.csv"), &["read-only"]);
    assert_has(&folder.refused("run s.ron -o loop.csv"), &["form a loop"]);
    mode(0o640);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.path("pipe.csv"))
            .status()
            .unwrap()
            .success()
    );
    let piped = std::thread::scope(|scope| {
        let reader = scope.spawn(|| folder.read("pipe.csv"));
        folder.ok("run s.ron -o plain.csv -o a.csv -o b.csv -o pipe.csv");
        reader.join().unwrap()
    });
    assert_eq!(
        [folder.read("data/old.csv"), folder.read("data/new.csv"), piped],
        [(); 3].map(|()| folder.read("plain.csv"))
    );
    assert!(folder.path("a.csv").is_symlink() && folder.path("b.csv").is_symlink());
    assert!(folder.path("pipe.csv").metadata().unwrap().file_type().is_fifo());
    assert_eq!(folder.path("a.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_program_or_several_traces_in_place_of_a_scenario_get_their_fix() {
    let folder =
        Folder::new().with("app", b"\x7fELF\x02\x01\xff").with("app.c", "#include <CL/cl.h>\n");
    for command in ["check app", "run app.c"] {
        assert_has(&folder.refused(command), &["is a program", "cmdsim record"]);
    }
    assert_has(&folder.cmdsim("explain 0.json.gz 1.json.gz").err, &["give the folder"]);
}
