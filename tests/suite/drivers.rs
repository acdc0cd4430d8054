//! What a driver may answer, against a stand-in for `libcuda`.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::*;

fn with_driver(flags: &[&str]) -> Folder {
    let folder = Folder::new().with("s.ron", r#"Scenario(host: [Kernel(time: "1ms")])"#);
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib"]).args(flags);
    rustc.arg(root().join("tests/drivers/libcuda.rs")).arg("-o").arg(folder.path("libcuda.so.1"));
    assert!(rustc.status().unwrap().success());
    folder
}

fn refusal(folder: &Folder, flags: &str, settings: &[(&str, &str)]) -> String {
    let mut command = folder.command(&format!("measure s.ron -o m.csv --backend cuda {flags}"));
    let outcome =
        Outcome::of(command.env("LD_LIBRARY_PATH", folder.path("")).envs(settings.iter().copied()));
    assert_eq!(outcome.code, 2, "{}", outcome.err);
    outcome.err
}

#[test]
fn any_code_or_figure_from_the_driver_becomes_a_message() {
    let folder = with_driver(&[]);
    for code in ["36", "47", "226", "913", "-1"] {
        assert_has(
            &refusal(&folder, "", &[("INIT", code)]),
            &[&format!("cuInit failed with error {code}")],
        );
    }
    assert_has(&refusal(&folder, "", &[("INIT", "36")]), &["REQUIRES_NEWER_DRIVER"]);
    assert_has(&refusal(&folder, "", &[("WARP", "0")]), &["Fake GPU", "units.warp"]);
    assert_has(&refusal(&folder, "", &[("WARP", "-32")]), &["-32 for WarpSize"]);
}

#[test]
fn an_old_driver_is_told_the_oldest_that_will_do() {
    assert_has(&refusal(&with_driver(&["--cfg=old"]), "", &[]), &["too old", "515 (CUDA 11.7)"]);
}

#[test]
fn priorities_are_honoured_or_refused() {
    let mut folder = with_driver(&[]);
    for (queues, words) in [
        (
            r#"(name: "q", legacy: true), (name: "b", priority: Low, non_blocking: true)"#,
            "the legacy queue has the lowest priority",
        ),
        (
            r#"(name: "q"), (name: "b", priority: 1), (name: "c", priority: 2), (name: "d", priority: 3)"#,
            "only 3 levels of priority",
        ),
        // The second of three levels is CUDA's -1, however far apart they are written.
        (r#"(name: "q", priority: 10), (name: "b"), (name: "c", priority: 20)"#, "error 1001"),
    ] {
        folder = folder.with(
            "s.ron",
            format!(r#"Scenario(queues: [{queues}], host: [Kernel(queue: "q", time: "1ms")])"#),
        );
        assert_has(&refusal(&folder, "", &[]), &[words]);
    }
}

#[test]
fn a_device_is_picked_by_number_name_or_type() {
    let folder = with_driver(&[]);
    for picked in ["0", "fake", "GPU"] {
        assert_has(
            &refusal(&folder, &format!("--gpu {picked}"), &[]),
            &["cuStreamCreateWithPriority"],
        );
    }
    assert_has(&refusal(&folder, "--gpu 1", &[]), &["cuda has no device 1"]);
    assert_has(
        &refusal(&folder, "--gpu cpu", &[]),
        &[r#"no device is "cpu"; choose from "Fake GPU""#],
    );
    assert_has(&refusal(&folder, "--platform intel", &[]), &["only OpenCL has platforms"]);
}
