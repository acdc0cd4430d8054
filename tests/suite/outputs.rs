//! Charts and exports.

use cmdsim::Chart;

use crate::support::*;

const ALL: &str = "-o out/a.svg -o out/a.png -o out/a.pdf -o out/a.html -o out/a.csv -o out/a.json -o out/a.dot --events out/e.csv --json";

#[test]
fn two_runs_give_the_same_bytes_in_every_format() {
    let outputs = || {
        let folder = Folder::new();
        let summary = folder.ok(&format!("run @scenarios/jitter.ron --device h100 {ALL}"));
        (
            summary,
            ["a.svg", "a.png", "a.pdf", "a.html", "a.csv", "a.json", "a.dot", "e.csv"]
                .map(|name| std::fs::read(folder.path("out").join(name)).unwrap()),
        )
    };
    assert!(outputs() == outputs());
}

#[test]
fn the_csv_has_a_row_for_each_command_and_leaves_unreached_stages_empty() {
    let folder = Folder::new();
    assert_eq!(folder.cmdsim("run @scenarios/missing-flush.ron -o a.csv").code, 1);
    let expected = "name,label,kind,queue,thread,status,queued_ns,flushed_ns,started_ns,finished_ns,completed_ns,start_ticks,end_ticks,ticks,error,bytes,slot,makespan_ns,step,module,operator,line,correlation,critical,context,partition,running_ns,running_intervals_ns,ready_ns,pass,deadline_ns,gpu,peer_wait_ns\n\
        prepare,,Kernel,compute,main,finished,0,500000,500000,1500000,,500000,1500000,1000000,,,,1500000,,,,,,true,,,1000000,,500000,,,0,\n\
        upload,,Write,copy,main,queued,0,,,,,,,,,10000000,,1500000,,,,,,false,,,,,,,,0,\nfft,,Kernel,compute,main,flushed,0,500000,,,,,,,,,,1500000,,,,,,false,,,,,,,,0,\n";
    assert_eq!(folder.read("a.csv"), expected);
}

#[test]
fn the_summary_has_the_figures_worked_out_by_hand() {
    let summary = json(&checked(&example("overlap")).summary().to_json());
    assert_eq!(
        [&summary["makespan_ns"], &summary["overlap"]["kernels_and_transfers_ns"]],
        [4_000_000, 2_000_000]
    );
    assert_eq!(
        summary["engines"][1],
        json(r#"{"name": "write", "commands": 2, "busy_ns": 2000000, "busy_pct": 50.0}"#)
    );
    let full =
        r#"Kernel(name: "x", queue: "a", time: "2us"), Kernel(name: "y", queue: "b", time: "1us")"#;
    assert_has(
        &run(TWO_QUEUES, full).summary().to_string(),
        &["y found no room: x takes the whole device"],
    );
}

#[test]
fn perfetto_gets_exact_slices_and_arrows() {
    let mut bytes = Vec::new();
    run(UNORDERED, r#"Write(name: "w", time: "1500ps"), Read(name: "r", time: "2us"), Kernel(name: "k", time: "1us", after: "w")"#).write_perfetto(&mut bytes).unwrap();
    let trace = json(&String::from_utf8(bytes).unwrap());
    let events = trace["traceEvents"].as_array().unwrap();
    let slice = |name: &str| events.iter().find(|event| event["name"] == name).unwrap();
    assert_eq!((&slice("k")["ts"], &slice("k")["dur"]), (&json("0.002"), &json("1")));
    assert_ne!(slice("k")["tid"], slice("r")["tid"], "slices that cross need tracks of their own");
    assert_eq!(events.iter().filter(|event| event["cat"] == "dependency").count(), 2);
}

#[test]
fn names_stay_text_everywhere() {
    let text = r#"Scenario(name: "\u{1b}[31m</text>", queues: [(name: "+q")], host: [Kernel(name: "=1+1", label: "<b>&\"\\N\u{0}\n", time: "1ms")])"#;
    let folder = Folder::new().with("s.ron", text);
    assert_eq!(
        json(&folder.ok(&format!("run s.ron {ALL}")))["longest"][0]["label"],
        "<b>&\"\\N\0\n"
    );
    assert!(!folder.ok("run s.ron").contains(['\u{1b}', '\0']));
    let svg = folder.read("out/a.svg");
    let texts: String = roxmltree::Document::parse(&svg)
        .unwrap()
        .descendants()
        .filter_map(|node| node.text())
        .collect();
    assert_has(&texts, &["\\u{1b}[31m</text>", "<b>&\"\\N"]);
    assert_has(&folder.read("out/a.csv"), &["'=1+1,", ",'+q,"]);
    assert_has(&folder.read("out/a.dot"), &[r#"<b>&amp;\"\\N\\u{0}\\n"#]);
    assert_has(&json(&folder.read("out/a.json")).to_string(), &["=1+1"]);
}

#[test]
fn a_chart_stays_small_however_many_commands_and_zooms_in_on_them() {
    let steps = r#"Repeat(times: 200000, steps: [Work(time: "exponential(1us)"), Kernel(name: "k", queue: "q{i % 40}", time: "exponential(3us)", share: 0.25)])"#;
    let trace = scenario(r#"queues: [(name: "q", count: 40)]"#, steps, &[]).run().unwrap();
    let whole = Chart::timeline(&trace, ..).to_svg();
    assert!(whole.len() < 2_000_000 && whole.contains("crowded lane"));
    let start = trace.command("k#100000").unwrap().started().unwrap().elapsed();
    assert_has(&Chart::timeline(&trace, start..start + us(5)).to_svg(), &["k#100000"]);
}

/// Each row's slices as Perfetto reads them: the start and the length, each to the nearest nanosecond.
fn perfetto_rows(trace: &cmdsim::Trace) -> Vec<Vec<(i64, i64)>> {
    let (mut bytes, mut rows) = (Vec::new(), std::collections::BTreeMap::<_, Vec<_>>::new());
    trace.write_perfetto(&mut bytes).unwrap();
    let file: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
    for slice in file["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X") {
        let [start, length] =
            ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1e3).round() as i64);
        rows.entry((slice["pid"].as_u64(), slice["tid"].as_u64()))
            .or_default()
            .push((start, start + length));
    }
    rows.into_values().collect()
}

#[test]
fn perfetto_gets_both_ends_rounded_to_the_nanosecond() {
    let rows = perfetto_rows(&run("", r#"Repeat(times: 4, steps: [Kernel(time: "1000.5ns")])"#));
    assert_eq!(rows, [[(0, 1001), (1001, 2001), (2001, 3002), (3002, 4002)]]);
}

/// Perfetto drops a slice that begins inside another and ends after it.
#[test]
fn exported_slices_never_cross_on_a_row() {
    let never_cross = |scenario: &cmdsim::Scenario| {
        let uneven = scenario.with_what_if(&cmdsim::WhatIf::scale_host(1.000_37)?)?;
        let uneven = uneven.with_what_if(&cmdsim::WhatIf::scale(".", 1.000_5)?).unwrap_or(uneven);
        for trace in [uneven.run()?, uneven.with_time_limit(us(7)).run()?] {
            for row in perfetto_rows(&trace) {
                let crosses =
                    |a: &(i64, i64)| row.iter().any(|b| a.0 < b.0 && b.0 < a.1 && a.1 < b.1);
                assert!(!row.iter().any(crosses), "{row:?}");
            }
        }
        Ok(())
    };
    cmdsim::testing::for_all(0..1_000, cmdsim::testing::Coverage::Everything, never_cross).unwrap();
}
