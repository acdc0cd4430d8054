//! The probes and trials that only CUDA runs: graphs, host functions, pageable transfers and kernels with a load.

use cmdsim_models::spec::Units;
use cmdsim_sim::stream;
use rand::RngExt;

use super::probes::{kernel, repeat, scenario};
use crate::input::Error;
use crate::scenario::Scenario;

/// A graph of kernels, each of which waits for the one that `parent` gives.
fn graph(units: &Units, kernels: u32, us: u32, parent: impl Fn(u32) -> Option<u32>) -> String {
    let node = |own: u32| {
        // A gap is longer between kernels of different shapes, as real ones are.
        let (groups, size) = (units.count.div_ceil(1 + own % 4), 256 >> (own % 3));
        let after =
            parent(own).map(|parent| format!(r#", after: "n{parent}""#)).unwrap_or_default();
        format!(
            r#"Kernel(name: "n{own}", groups: {groups}, group_size: {size}, group_time: "{us}us"{after})"#
        )
    };
    format!(
        r#"GraphLaunch(queue: "q0", commands: [{}])"#,
        (0..kernels).map(node).collect::<Vec<_>>().join(", ")
    )
}

fn function(queue: u32, us: u32) -> String {
    format!(r#"HostFunction(queue: "q{queue}", time: "{us}us")"#)
}

fn pageable(kind: &str, queue: u32, kib: u32) -> String {
    format!(r#"{kind}(queue: "q{queue}", size: "{kib}KiB", pageable: true)"#)
}

/// Groups for each unit, their size, and the loads of compute and memory.
type LoadShape = (u32, u32, f64, f64);

/// Kernels that leave room on every unit, from light to heavy on each resource, and some that fill the device.
const SHAPES: [LoadShape; 8] = [
    (1, 256, 0.9, 0.0),
    (1, 512, 0.45, 0.05),
    (2, 256, 0.15, 0.25),
    (1, 512, 0.05, 0.5),
    (2, 512, 0.05, 0.8),
    (2, 256, 0.4, 0.4),
    (64, 256, 0.1, 0.75),
    (48, 256, 0.6, 0.3),
];

fn loaded(
    units: &Units,
    queue: u32,
    us: u32,
    (per_unit, size, compute, memory): LoadShape,
) -> String {
    let groups = per_unit * units.count;
    format!(
        r#"Kernel(queue: "q{queue}", time: "{us}us", groups: {groups}, group_size: {size}, load: (compute: {compute:?}, memory: {memory:?}))"#
    )
}

pub(super) fn probes(units: &Units) -> Result<Vec<Scenario>, Error> {
    let (finished, small) =
        (|steps: String| repeat(8, &format!("{steps}, Finish()")), kernel("0", 1, 32, 1, ""));
    let mut all = vec![
        ("graph-one".to_owned(), 1, finished(graph(units, 1, 10, |_| None))),
        ("graph-chain".to_owned(), 1, finished(graph(units, 40, 3, |own| own.checked_sub(1)))),
        ("graph-roots".to_owned(), 1, finished(graph(units, 8, 10, |_| None))),
    ];
    // The longer that the driver's thread has slept, the later it wakes.
    for us in [100, 300, 900] {
        let steps = format!("{}, {}", kernel("0", 1, 32, us, ""), function(0, 20));
        all.push((format!("function-{us}"), 1, repeat(12, &steps)));
    }
    // The host copies a small buffer faster, so the large ones must outvote those.
    for kib in [64, 256, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10] {
        for kind in ["Write", "Read"] {
            // The work afterwards shows when the call returned.
            let steps = [
                kernel("0", 1, 32, 300, ""),
                pageable(kind, 0, kib),
                kernel("1", 1, 32, 300, ""),
                small.clone(),
            ];
            all.push((
                format!("pageable-{kind}-{kib}"),
                2,
                repeat(3, &format!("{}, Finish()", steps.join(", "))),
            ));
        }
    }
    // Two kernels that each fill the device hardly meet.
    for first in (0..SHAPES.len()).filter(|&first| SHAPES[first].0 <= 2) {
        for (second, &shape) in SHAPES.iter().enumerate().skip(first) {
            let pair = [loaded(units, 0, 200, SHAPES[first]), loaded(units, 1, 170, shape)];
            all.push((format!("load-{first}-{second}"), 2, repeat(3, &pair.join(", "))));
        }
    }
    all.iter()
        .map(|(name, queues, steps)| scenario(&format!("probe-{name}"), *queues, steps))
        .collect()
}

/// Random programs of them all, which the fit never sees.
pub(super) fn trials(units: &Units) -> Result<Vec<Scenario>, Error> {
    const TRIALS: u64 = 8;
    let trial = |seed| {
        let mut rng = stream(seed, 1, 0);
        let mut below = |bound: u32| rng.random_range(0..bound);
        let mut steps =
            vec![graph(units, 12, 5 + below(30), |own| own.checked_sub(1 + seed as u32 % 3))];
        steps.extend((0..16).map(|_| match (below(8), below(3)) {
            (0, queue) => function(queue, 10 + below(100)),
            (1, queue) => pageable(["Write", "Read"][below(2) as usize], queue, 64 << below(9)),
            (_, queue) => {
                loaded(units, queue, 60 + below(240), SHAPES[below(SHAPES.len() as u32) as usize])
            }
        }));
        scenario(&format!("trial-cuda-{seed}"), 3, &steps.join(", "))
    };
    (0..TRIALS).map(trial).collect()
}
