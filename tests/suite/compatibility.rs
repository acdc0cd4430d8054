//! Version 1 files, frozen with their results. Never edit them: later releases must still read them.

use crate::support::*;

fn frozen(name: &str) -> String {
    std::fs::read_to_string(root().join("tests/data/v1").join(name)).unwrap()
}

/// Later releases may add columns, but must keep these.
fn assert_same_columns(new: &str, old: &str, except: &[&str]) {
    let rows = |text: &str| {
        csv::Reader::from_reader(text.as_bytes())
            .deserialize()
            .collect::<Result<Vec<std::collections::BTreeMap<String, String>>, _>>()
            .unwrap()
    };
    assert_eq!(rows(new).len(), rows(old).len());
    for (new, old) in rows(new).iter().zip(rows(old)) {
        old.iter()
            .filter(|(column, _)| !except.contains(&column.as_str()))
            .for_each(|(column, cell)| assert_eq!(&new[column], cell, "{column}"));
    }
}

#[test]
fn a_scenario_with_every_field_on_a_device_with_every_field_gives_its_result() {
    let folder = Folder::new();
    let summary = json(&folder.ok("run @tests/data/v1/scenario.ron --json -o result.csv"));
    assert_same_columns(&folder.read("result.csv"), &frozen("result.csv"), &[]);
    for (key, value) in json(&frozen("summary.json"))
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| *key != "version")
    {
        assert_eq!(&summary[key], value, "{key}");
    }
    assert_has(
        &folder.ok("compare @tests/data/v1/scenario.ron @tests/data/v1/result.csv"),
        &["Makespan error 0.00%", "End error 0.00%"],
    );
    checked(&cmdsim::Scenario::load(root().join("tests/data/v1/scenario.ron")).unwrap());
}

#[test]
fn stored_shards_merge_and_the_sweep_repeats() {
    let folder = Folder::new();
    folder.ok("merge @tests/data/v1/shard-0.csv @tests/data/v1/shard-1.csv -o merged.csv");
    assert_same_columns(&folder.read("merged.csv"), &frozen("sweep.csv"), &[]);
    folder.ok("sweep @tests/data/v1/scenario.ron --vary passes=2,3 --vary policy=fifo,random --seeds 2 -o sweep.csv");
    assert_same_columns(&folder.read("sweep.csv"), &frozen("sweep.csv"), &["version", "inputs"]);
}
