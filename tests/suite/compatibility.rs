//! Files of each release, frozen with their results. Never edit them: later releases must still read them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::*;

fn frozen(name: &str) -> String {
    std::fs::read_to_string(root().join("tests/data").join(name)).unwrap()
}

/// The version may change, and so may the wording of warnings that the second release added.
fn assert_same_summary(new: &Value, old: &str) {
    for (key, value) in json(&frozen(old)).as_object().unwrap() {
        if key != "version" && (key != "warnings" || old.starts_with("v1")) {
            assert_keeps(&new[key], value, key);
        }
    }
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

/// Later releases may add keys, at any depth.
fn assert_keeps(new: &serde_json::Value, old: &serde_json::Value, path: &str) {
    match (old.as_object(), old.as_array()) {
        (Some(fields), _) => fields.iter().for_each(|(key, old)| {
            assert_keeps(new.get(key).expect(key), old, &format!("{path}.{key}"))
        }),
        (_, Some(items)) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(at, old)| assert_keeps(&new[at], old, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn a_scenario_with_every_field_on_a_device_with_every_field_gives_its_result() {
    let folder = Folder::new();
    let summary = json(&folder.ok("run @tests/data/v1/scenario.ron --json -o result.csv"));
    assert_same_columns(&folder.read("result.csv"), &frozen("v1/result.csv"), &[]);
    assert_same_summary(&summary, "v1/summary.json");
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
    assert_same_columns(&folder.read("merged.csv"), &frozen("v1/sweep.csv"), &[]);
    folder.ok("sweep @tests/data/v1/scenario.ron --vary passes=2,3 --vary policy=fifo,random --seeds 2 -o sweep.csv");
    assert_same_columns(
        &folder.read("sweep.csv"),
        &frozen("v1/sweep.csv"),
        &["version", "inputs_hash"],
    );
}

#[test]
fn the_second_releases_scenarios_witness_and_recording_give_their_results() {
    let folder = Folder::new();
    for name in ["sharing", "gpus", "replay", "recorded", "witness"] {
        let file = format!("release-2/{name}");
        let summary = json(&folder.ok(&format!("run @tests/data/{file}.ron --json -o result.csv")));
        assert_same_columns(&folder.read("result.csv"), &frozen(&format!("{file}.csv")), &[]);
        assert_same_summary(&summary, &format!("{file}.json"));
    }
    for name in ["sharing", "gpus", "replay", "recorded"] {
        let path = root().join(format!("tests/data/release-2/{name}.ron"));
        let scenario = cmdsim::Scenario::load(path).unwrap();
        checked(&scenario);
        cmdsim::testing::agrees_with_reference(&scenario).unwrap();
    }
    let compared = folder
        .ok("compare @tests/data/release-2/recorded.ron @tests/data/release-2/recorded-times.csv");
    assert_has(&compared, &["Makespan error 0.00%", "End error 0.00%"]);
}

#[test]
fn the_second_releases_shards_merge_and_the_sweep_repeats() {
    let (folder, table) = (Folder::new(), frozen("release-2/sweep.csv"));
    folder.ok(
        "merge @tests/data/release-2/shard-0.csv @tests/data/release-2/shard-1.csv -o merged.csv",
    );
    assert_same_columns(&folder.read("merged.csv"), &table, &[]);
    let grid = "--vary passes=2,3 --vary scale-work:step=1,0 --warm-up 1ms --seeds 2";
    folder.ok(&format!("sweep @tests/data/release-2/sharing.ron {grid} -o sweep.csv"));
    assert_same_columns(&folder.read("sweep.csv"), &table, &["version", "inputs_hash"]);
}

fn keys(prefix: &str, value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| keys(prefix, item, names)),
        Value::Object(entries) => {
            for (key, value) in entries {
                names.insert(format!("{prefix}.{key}"));
                // These are keyed by the user's own words.
                if !["overrides", "params", "draws"].contains(&key.as_str()) {
                    let mut inner =
                        value.as_object().into_iter().flat_map(|families| families.values());
                    keys(
                        &format!("{prefix}.{key}"),
                        inner.next().filter(|_| key == "families").unwrap_or(value),
                        names,
                    );
                }
            }
        }
        _ => {}
    }
}

#[test]
fn every_flag_key_and_column_is_still_there() {
    let step = |name| {
        format!(r#"Range(name: "{name}", kind: Step, steps: [Kernel(time: "1us"), Finish()])"#)
    };
    let folder =
        Folder::new().with("steps.ron", format!("Scenario(host: [{}, {}])", step("a"), step("b")));
    let mut names = BTreeSet::new();
    for command in
        "run explain diff compare check import record sweep merge measure calibrate devices completions"
            .split(' ')
    {
        let help = folder.ok(&format!("{command} -h"));
        let help = if help.contains("--help-all") { folder.ok(&format!("{command} --help-all")) } else { help };
        let options = help.lines().filter(|line| {
            line.trim_start().starts_with('-')
                && line.starts_with("  ")
                && !line.starts_with("        ")
        });
        let flags = options.flat_map(|line| {
            line.split([' ', ',', '['])
                .filter(|word| !word.is_empty())
                .take_while(|word| word.starts_with('-'))
        });
        names.extend(flags.map(|flag| format!("{command} {flag}")));
    }
    let (scenario, trace) =
        ("@tests/data/v1/scenario.ron", "@tests/data/pytorch/mlp-serial.json.gz");
    let [sharing, gpus] =
        ["sharing", "gpus"].map(|name| format!("@tests/data/release-2/{name}.ron"));
    for (report, arguments) in [
        ("run", format!("run {scenario} --passes passes.csv --events events.csv")),
        ("run", format!("run {trace} --overlap HtoD --each")),
        ("explain", format!("explain {scenario}")),
        ("explain", format!("explain {trace}")),
        ("explain --command", "explain @scenarios/blur.ron --command fft".to_owned()),
        (
            "compare",
            "compare @tests/data/h100/dag-1.ron.gz @tests/data/h100/dag-1.csv.gz".to_owned(),
        ),
        ("compare FOLDER", "compare @tests/data/h100".to_owned()),
        ("run", format!("run {sharing} --warm-up 1ms --until 5ms")),
        ("run", format!("run {gpus}")),
        ("explain", format!("explain {sharing}")),
        ("explain", format!("explain {gpus}")),
        ("explain", "explain @scenarios/contention.ron".to_owned()),
        ("explain", "explain steps.ron".to_owned()),
        ("explain --command", format!("explain {sharing} --command task0.work#0")),
        ("explain --command", format!("explain {sharing} --command norm")),
        ("explain --by", format!("explain {trace} --by operator -o by.csv")),
        ("diff", format!("diff {trace} @tests/data/pytorch/mlp-prefetch.json.gz")),
        ("check", "check --explore @tests/data/release-2/explored.ron -o witnesses".to_owned()),
        ("check", "check @scenarios/missing-flush.ron".to_owned()),
    ] {
        keys(
            &format!("{report} --json "),
            &json(&folder.cmdsim(&format!("{arguments} --json")).out),
            &mut names,
        );
    }
    for (table, command) in [("passes", "run"), ("events", "run"), ("by", "explain")] {
        let text = folder.read(&format!("{table}.csv"));
        names.extend(
            text.lines()
                .next()
                .unwrap()
                .split(',')
                .map(|column| format!("{command} --{table} {column}")),
        );
    }
    let kept = frozen("v1/names.txt") + &frozen("release-2/names.txt");
    let lost: Vec<_> = kept.lines().filter(|name| !names.contains(*name)).collect();
    assert!(
        kept.lines().count() > 550 && lost.is_empty(),
        "lost {lost:?}; there are now:\n{}",
        Vec::from_iter(names).join("\n")
    );
}
