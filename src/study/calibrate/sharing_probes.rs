//! The probes and trials of a GPU that contexts or partitions share.

use cmdsim_models::spec::Units;
use cmdsim_sim::stream;
use rand::RngExt;

use super::probes::{kernel, repeat};
use crate::input::Error;
use crate::scenario::Scenario;

/// Each queue has a context of its own.
fn in_contexts(name: &str, count: u32, steps: &str) -> Result<Scenario, Error> {
    let header = format!(
        r#"contexts: [(name: "c", count: {count})], queues: [(name: "q", count: {count}, context: "c{{i}}")]"#
    );
    format!(r#"Scenario(name: "{name}", {header}, host: [{steps}, Finish()])"#).parse()
}

pub(super) fn probes(units: &Units) -> Result<Vec<Scenario>, Error> {
    let full = units.count * units.threads / 512;
    // Short kernels show the bare switch, and long ones the slice and what their state adds.
    let in_turn = |us| repeat(8, &format!("{}, Finish()", kernel("{i % 2}", 1, 32, us, "")));
    let mut all = Vec::from([50, 200, 800].map(|us| (format!("switch-{us}"), 2, in_turn(us))));
    for (size, groups) in [("small", 1), ("half", full / 2), ("full", full)] {
        for (count, us) in [(2, 2_500), (2, 7_300), (3, 4_900)] {
            all.push((
                format!("slices-{size}-{us}"),
                count,
                repeat(count, &kernel("{i}", groups, 512, us, "")),
            ));
        }
        // A short kernel beside a long one ends a slice, a switch and its own time after that began.
        let pair = [kernel("0", groups, 512, 6_000, ""), kernel("1", 1, 32, 100, "")];
        all.push((format!("slice-{size}"), 2, pair.join(", ")));
    }
    // The third context has work before the second, and goes first only if the next is chosen ahead of time.
    let late = [
        kernel("0", 1, 32, 5_000, ""),
        kernel("2", 1, 32, 1_000, ""),
        r#"Work(time: "500us")"#.to_owned(),
        kernel("1", 1, 32, 1_000, ""),
    ];
    all.push(("lookahead".to_owned(), 3, late.join(", ")));
    all.iter()
        .map(|(name, count, steps)| in_contexts(&format!("probe-{name}"), *count, steps))
        .collect()
}

fn random_kernels(units: &Units, seed: u64, queues: u32, most_us: u32) -> String {
    let mut rng = stream(seed, 2, 0);
    let mut below = |bound: u32| rng.random_range(0..bound);
    let steps = (0..12).map(|_| {
        kernel(
            &below(queues).to_string(),
            1 + below(3 * units.count),
            1024 >> below(4),
            50 + below(most_us),
            "",
        )
    });
    steps.collect::<Vec<_>>().join(", ")
}

/// Random programs in several contexts, which the fit never sees.
pub(super) fn context_trials(units: &Units) -> Result<Vec<Scenario>, Error> {
    let trial = |seed: u32| {
        in_contexts(
            &format!("trial-contexts-{seed}"),
            2 + seed % 2,
            &random_kernels(units, seed.into(), 2 + seed % 2, 2_000),
        )
    };
    (0..4).map(trial).collect()
}

/// The same in two partitions, of `step` units and three times as many. They have nothing to fit.
pub(super) fn partition_trials(units: &Units, step: u32) -> Result<Vec<Scenario>, Error> {
    let header = format!(
        r#"partitions: [(name: "p", count: 2, units: "{{{step} * (1 + 2 * i)}}")], queues: [(name: "q", count: 2, partition: "p{{i}}")]"#
    );
    let trial = |seed| {
        format!(
            r#"Scenario(name: "trial-partitions-{seed}", {header}, host: [{}, Finish()])"#,
            random_kernels(units, seed, 2, 200)
        )
    };
    (10..12).map(|seed| trial(seed).parse()).collect()
}
