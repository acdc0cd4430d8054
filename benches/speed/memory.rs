//! Peak memory, each piece of work in a process of its own.

use std::process::Command;

use crate::{scaling, traces};

/// Has the benchmark do one piece of work, and print its peak memory in KiB.
pub const PEAK_FLAG: &str = "--peak";

pub fn print_peak(work: &[String]) {
    match work {
        [_, path, range] => traces::load(path, range),
        [_, commands] => {
            let scenario = scaling::long_loop(commands.parse().expect("a number of commands"));
            std::hint::black_box(scenario.run().expect("it runs").summary());
        }
        _ => unreachable!("only `peak_bytes` gives the flag"),
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{}", peak.unwrap_or_default());
}

/// `None` without Linux's /proc.
pub fn peak_bytes(work: &[&str]) -> Option<u64> {
    let output =
        Command::new(std::env::current_exe().ok()?).arg(PEAK_FLAG).args(work).output().ok()?;
    String::from_utf8_lossy(&output.stdout).trim().parse().ok().map(|kib: u64| kib * 1024)
}

pub fn per_command() {
    const COMMANDS: u64 = 10_000_000;
    match peak_bytes(&["loop", &COMMANDS.to_string()]).zip(peak_bytes(&["loop", "0"])) {
        Some((full, empty)) => println!(
            "  {:.1} bytes a command at the peak, summary included",
            (full - empty) as f64 / COMMANDS as f64
        ),
        None => println!("  not measured: this needs Linux's /proc"),
    }
}
