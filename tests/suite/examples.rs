//! Every example scenario is a test, and the gallery shows what they give today.

use crate::support::*;

/// Makespans in microseconds, worked out by hand; `None` where a fitted device or a draw decides.
const EXAMPLES: &[(&str, Option<u64>)] = &[
    ("beignet", Some(7_000)),
    ("blur", None),
    ("channels", None),
    ("chunks", None),
    ("cm-pipeline", None),
    ("cm-window", Some(9_000)),
    ("contention", None),
    ("failure", Some(2_500)),
    ("graph-launch", None),
    ("jitter", None),
    ("launch-bound", None),
    ("legacy-queue", Some(7_000)),
    ("missing-flush", Some(1_500)),
    ("out-of-order", Some(4_000)),
    ("overlap", Some(4_000)),
    ("pageable", Some(3_500)),
    ("parboil", Some(1_410)),
    ("partitions", Some(3_000)),
    ("preemption", Some(5_000)),
    ("priorities", Some(4_500)),
    ("real-time", Some(54_000)),
    ("task-graph", Some(12_000)),
    ("threads", Some(10_000)),
    ("time-slices", None),
    ("work-groups", Some(3_000_000)),
];

#[test]
fn every_example_obeys_the_invariants_and_takes_its_time() {
    let files = std::fs::read_dir(root().join("scenarios")).unwrap();
    assert_eq!(
        files.filter(|file| file.as_ref().unwrap().path().is_file()).count(),
        EXAMPLES.len()
    );
    for &(name, makespan) in EXAMPLES {
        let trace = checked(&example(name));
        assert!(
            makespan.is_none_or(|makespan| trace.makespan() == us(makespan)),
            "{name}: {}",
            trace.makespan()
        );
    }
}

/// With `REDRAW=1` this redraws the gallery instead.
#[test]
fn the_gallery_is_up_to_date() {
    let page = std::fs::read_to_string(root().join("output/README.md")).unwrap();
    let folder = Folder::new();
    for command in page.lines().filter_map(|line| line.strip_prefix("`cmdsim ")?.strip_suffix('`'))
    {
        let picture = command.rsplit(' ').next().unwrap();
        let outcome = folder
            .cmdsim(&command.replace(" scenarios/", " @scenarios/").replace(" tests/", " @tests/"));
        assert!(outcome.code < 2, "{command}: {}", outcome.err);
        if !picture.ends_with(".svg") {
            continue;
        }
        if std::env::var_os("REDRAW").is_some() {
            std::fs::copy(folder.path(picture), root().join(picture)).unwrap();
        }
        let is_same = std::fs::read_to_string(root().join(picture))
            .is_ok_and(|kept| kept == folder.read(picture));
        assert!(is_same, "{picture} is out of date; run `REDRAW=1 cargo test gallery`");
    }
    for (name, _) in EXAMPLES {
        assert!(
            folder.path(&format!("output/{name}.svg")).exists(),
            "{name} is not in the gallery"
        );
    }
}
