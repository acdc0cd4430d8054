//! The scenarios that calibration measures: probes of one cost each, and mixed ones to test the fit.

use cmdsim_models::spec::Units;
use cmdsim_sim::stream;

use rand::RngExt;

use crate::input::Error;
use crate::scenario::Scenario;

pub(super) fn scenario(name: &str, queues: u32, steps: &str) -> Result<Scenario, Error> {
    format!(r#"Scenario(name: "{name}", queues: [(name: "q", count: {queues})], host: [{steps}, Finish()])"#).parse()
}

pub(super) fn kernel(queue: &str, groups: u32, size: u32, us: u32, rest: &str) -> String {
    format!(
        r#"Kernel(queue: "q{queue}", groups: {groups}, group_size: {size}, group_time: "{us}us", {rest})"#
    )
}

pub(super) fn repeat(times: u32, steps: &str) -> String {
    format!("Repeat(times: {times}, steps: [{steps}])")
}

/// The most threads that any probe puts in a group.
fn largest_group(units: &Units) -> u32 {
    units.threads.min(1024)
}

pub(super) fn probes(units: &Units) -> Result<Vec<Scenario>, Error> {
    let small = |queue: &str, us| kernel(queue, 1, 32, us, "");
    let transfer = |kind: &str, queue: &str, size: &str| {
        format!(r#"{kind}(queue: "q{queue}", size: "{size}")"#)
    };
    let (large, count) = (largest_group(units), units.count);
    let marker = r#"Marker(name: "m", queue: "q{i % 2}")"#;
    let gated = |us| {
        format!(
            r#"UserEvent(name: "u"), {}, Work(time: "{us}us"), Signal(event: "u"), Finish()"#,
            kernel("0", 1, 32, 10, r#"after: "u""#)
        )
    };
    let mut all = vec![
        ("launch".to_owned(), 1, repeat(150, &small("0", 1))),
        ("chain".to_owned(), 1, repeat(60, &small("0", 40))),
        (
            "sync".to_owned(),
            1,
            repeat(30, &format!(r#"{}, Finish(), Work(time: "20us"), Finish()"#, small("0", 20))),
        ),
        (
            "cross".to_owned(),
            2,
            repeat(30, &format!("{}, {marker}", kernel("{i % 2}", 1, 32, 40, r#"after: "m""#))),
        ),
        ("gate".to_owned(), 1, repeat(12, &gated(40))),
        (
            "backlog".to_owned(),
            1,
            format!("{}, {}", small("0", 30_000), repeat(2_500, &small("0", 15))),
        ),
        (
            "duplex".to_owned(),
            2,
            [
                transfer("Write", "0", "32MiB"),
                transfer("Read", "1", "32MiB"),
                small("0", 1),
                small("1", 1),
            ]
            .join(", "),
        ),
    ];
    for kind in ["Write", "Read", "Copy"] {
        for size in ["64KiB", "1MiB", "32MiB"] {
            all.push((
                format!("{kind}-{size}"),
                1,
                repeat(6, &format!("{}, {}", transfer(kind, "0", size), small("0", 10))),
            ));
        }
        all.push((
            format!("{kind}-train"),
            1,
            format!("{}, {}", repeat(30, &transfer(kind, "0", "512KiB")), small("0", 1)),
        ));
        all.push((
            format!("{kind}-alone"),
            1,
            repeat(12, &format!("{}, Finish()", transfer(kind, "0", "64KiB"))),
        ));
        all.push((
            format!("{kind}-turns"),
            3,
            format!(
                "{}, {}",
                repeat(9, &transfer(kind, "{i % 3}", "4MiB")),
                repeat(3, &small("{i}", 1))
            ),
        ));
    }
    for queues in [3, 6, 12, 24, 40] {
        all.push((
            format!("channels-{queues}"),
            queues,
            repeat(2 * queues, &small("{i / 2}", 600)),
        ));
    }
    for queues in [12, 40] {
        all.push((format!("spread-{queues}"), queues, repeat(queues, &small("{i}", 1_000))));
    }
    for (size, per_unit, us) in [
        (large, 40, 5),
        (large, 7, 50),
        (large / 4, 30, 30),
        (64.min(large), 100, 40),
        (32, 50, 40),
    ] {
        all.push((format!("waves-{size}-{us}"), 1, kernel("0", count * per_unit, size, us, "")));
    }
    let memory = format!(r#"local_memory: "{}B""#, (units.local_memory / 5).min(40 << 10));
    all.push(("memory".to_owned(), 1, kernel("0", count * 40, 32, 30, &memory)));
    // The last, partial wave of the first kernel leaves whole units free only if it is packed.
    for eighths in [10, 12, 13] {
        let first = kernel(
            "0",
            count * (units.threads / (large / 4).max(1)) * eighths / 8,
            (large / 4).max(1),
            200,
            "",
        );
        all.push((
            format!("packing-{eighths}"),
            2,
            format!("{first}, {}", kernel("1", count * 2, large, 150, "")),
        ));
    }
    all.iter()
        .map(|(name, queues, steps)| scenario(&format!("probe-{name}"), *queues, steps))
        .collect()
}

/// Random programs of kernels, transfers, waits and host work, which the fit never sees.
pub(super) fn trials(units: &Units) -> Result<Vec<Scenario>, Error> {
    const TRIALS: u64 = 16;
    let trial = |seed| {
        let mut rng = stream(seed, 0, 0);
        let mut below = |bound: u32| rng.random_range(0..bound);
        let (queues, mut markers) = (1 + below(4), 0);
        let steps = (0..40).map(|_| {
            let queue = below(queues);
            match below(12) {
                0 => format!(r#"Work(time: "{}us")"#, below(150)),
                1 | 2 => format!(
                    r#"{}(queue: "q{queue}", size: "{}KiB")"#,
                    ["Write", "Read"][below(2) as usize],
                    256 << below(6)
                ),
                3 | 4 => {
                    markers += 1;
                    format!(r#"Marker(name: "m{markers}", queue: "q{queue}")"#)
                }
                _ => {
                    let after = if markers > 0 && below(3) == 0 {
                        format!(r#"after: "m{}""#, 1 + below(markers))
                    } else {
                        String::new()
                    };
                    kernel(
                        &queue.to_string(),
                        1 + below(4 * units.count),
                        (largest_group(units) >> below(4)).max(1),
                        20 + below(280),
                        &after,
                    )
                }
            }
        });
        scenario(&format!("trial-{seed}"), queues, &steps.collect::<Vec<_>>().join(", "))
    };
    (0..TRIALS).map(trial).collect()
}
