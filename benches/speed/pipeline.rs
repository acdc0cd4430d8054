//! One workload on cmdsim and on its peers. Times are in nanoseconds.
//!
//! Command i goes to in-order queue i % 8 and also waits for command i - 11. Each takes the one copy
//! engine or one of four kernel engines, which serve by readiness. Each enqueue costs the host 1,000.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use cmdsim::Scenario;

use crate::{best_of, heap, on_simcore};

pub const COMMANDS: usize = 1_000_000;
pub const QUEUES: usize = 8;
pub const LOOK_BACK: usize = 11;
pub const ENQUEUE: u64 = 1_000;
/// Copy, then kernel.
pub const ENGINES: [usize; 2] = [1, 4];
/// With ties broken by enqueue order. Other tie rules move it by up to half a percent.
const MAKESPAN: u64 = 1_125_656_912;

/// A command's pool of engines, and its duration.
pub fn command(i: usize) -> (usize, u64) {
    if (i + i / QUEUES).is_multiple_of(4) {
        (0, 1_000 + i as u64 * 104_729 % 4_001)
    } else {
        (1, 3_000 + i as u64 * 7_919 % 6_007)
    }
}

pub fn text() -> String {
    let mut text = format!("Scenario(queues: [(name: \"q\", count: {QUEUES})], host: [\n");
    for i in 0..COMMANDS {
        let (pool, ns) = command(i);
        let (kind, share) = if pool == 0 { ("Write", "") } else { ("Kernel", ", share: 0.25") };
        let after = i
            .checked_sub(LOOK_BACK)
            .map(|earlier| format!(", after: [\"c{earlier}\"]"))
            .unwrap_or_default();
        _ = writeln!(
            text,
            "    {kind}(name: \"c{i}\", queue: \"q{}\", time: \"{ns}ns\"{share}{after}),",
            i % QUEUES
        );
    }
    text + "])\n"
}

pub fn scenario(text: &str) -> Scenario {
    let scenario: Scenario = text.parse().expect("the workload is valid");
    let mut device = scenario.device().clone();
    device
        .set("calls.kernel", "1us")
        .and_then(|device| device.set("calls.transfer", "1us"))
        .expect("the fields exist");
    scenario.with_device(device)
}

/// Runs a peer that prints its seconds and its makespan.
fn external(command: &mut Command) -> Option<(f64, u64)> {
    let output =
        command.arg(COMMANDS.to_string()).output().ok().filter(|output| output.status.success())?;
    let (seconds, makespan) = std::str::from_utf8(&output.stdout).ok()?.trim().split_once(' ')?;
    Some((seconds.parse().ok()?, makespan.parse().ok()?))
}

pub fn compare() {
    let scenario = scenario(&text());
    let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers");
    let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join("on_simgrid");
    let compiled = Command::new("c++")
        .args(["-O2", "-std=c++17"])
        .arg(peers.join("on_simgrid.cpp"))
        .arg("-lsimgrid")
        .arg("-o")
        .arg(&binary)
        .output();
    let ours = best_of(9, || scenario.run().expect("it runs").makespan().as_ns());
    assert_eq!(ours.1, MAKESPAN);
    let results = [
        ("cmdsim", Some(ours)),
        ("bare heap", Some(best_of(9, heap::run))),
        ("simcore", Some(best_of(9, on_simcore::run))),
        (
            "SimGrid",
            compiled
                .ok()
                .filter(|output| output.status.success())
                .and_then(|_| external(&mut Command::new(binary))),
        ),
        ("SimPy", external(Command::new("python3").arg(peers.join("on_simpy.py")))),
    ];
    for (name, result) in results {
        let Some((seconds, makespan)) = result else {
            println!("  {name:10} not installed");
            continue;
        };
        assert!(makespan.abs_diff(MAKESPAN) <= MAKESPAN / 200, "{name} gives {makespan}");
        println!(
            "  {name:10} {:>10.0} commands/s, makespan {makespan}, cmdsim is {:.2} times as fast",
            COMMANDS as f64 / seconds,
            seconds / ours.0
        );
    }
}
