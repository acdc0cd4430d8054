use crate::support::*;

const SCENARIO: &str = r#"Scenario(params: {"n": 2, "t": "exponential(1ms)"}, queues: [(name: "a"), (name: "b")], host: [
    Repeat(times: "{n}", steps: [Write(name: "w", queue: "a", size: "10MB"), Kernel(name: "k", queue: "b", time: "{t}", after: "w")]), Wait(events: "k")])"#;
const GRID: &str =
    "sweep s.ron --vary n=1..3 --vary device=ideal,tx2 --vary flush=Eager,OnDemand --seeds 5";

fn folder() -> Folder {
    Folder::new().with("s.ron", SCENARIO)
}

#[test]
fn each_kind_of_axis_gives_the_makespans_worked_out_by_hand() {
    let folder = folder();
    for (axis, makespans) in [
        ("n=1,3", [3, 7]),
        ("t=1ms,choice(3ms,3ms)", [3, 7]),
        ("link.write=10GB/s,2GB/s", [5, 12]),
        ("scale:^k$=1,2", [5, 9]),
    ] {
        folder.ok(&format!("sweep s.ron --param t=2ms --vary {axis} -o out.csv"));
        assert_eq!(
            column(&folder.read("out.csv"), "makespan_ns"),
            makespans.map(|ms| format!("{ms}000000")),
            "{axis}"
        );
    }
}

#[test]
fn a_row_is_what_run_gives_and_a_deadlock_is_a_row() {
    let folder = folder();
    assert_has(
        &folder.ok(&format!("{GRID} -o out.csv")),
        &["60 runs of 12 variants", "did not finish", "Best: n=1"],
    );
    let (csv, single) = (
        folder.read("out.csv"),
        json(&folder.ok("run s.ron --param n=3 --device tx2 --seed 4 --json")),
    );
    for key in ["status", "commands", "makespan_ns", "device_span_ns", "seed", "device", "version"]
    {
        assert_eq!(column(&csv, key)[54], single[key].to_string().trim_matches('"'), "{key}");
    }
    assert_eq!(column(&csv, "status").iter().filter(|status| *status == "deadlock").count(), 30);
}

#[test]
fn statistics_match_the_textbook() {
    let folder = folder();
    let table = folder.ok("sweep s.ron --seeds 10 -o out.csv");
    let values: Vec<f64> = column(&folder.read("out.csv"), "makespan_ns")
        .iter()
        .map(|ns| ns.parse().unwrap())
        .collect();
    let mean = values.iter().sum::<f64>() / 10.0;
    let error = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 90.0).sqrt();
    assert_has(&table, &[&cmdsim::Duration::from_ns_f64(mean).to_string()]);
    let margin: cmdsim::Duration =
        table.split('±').nth(1).unwrap().split("  ").next().unwrap().parse().unwrap();
    assert!(
        (margin.as_ns_f64() / error - 2.262).abs() < 0.01,
        "Student's t for 9 degrees of freedom"
    );
}

#[test]
fn threads_and_shards_change_no_byte_and_a_missing_shard_is_named() {
    let folder = folder();
    let table = folder.ok(&format!("{GRID} -j 1 -o one.csv"));
    folder.ok(&format!("{GRID} -j 7 -o many.csv"));
    (0..3).for_each(|shard| _ = folder.ok(&format!("{GRID} --shard {shard}/3 -o {shard}.csv")));
    assert_eq!(folder.ok("merge 2.csv 0.csv 1.csv 0.csv -o merged.csv"), table);
    assert_eq!(
        [folder.read("many.csv"), folder.read("merged.csv")],
        [folder.read("one.csv"), folder.read("one.csv")]
    );
    assert_has(&folder.refused("merge 0.csv 2.csv -o x.csv"), &["missing or incomplete: 1/3"]);
    folder.ok(&format!("{GRID} --seed 9 --shard 1/3 -o other.csv"));
    assert_has(&folder.refused("merge 0.csv other.csv 2.csv -o x.csv"), &["different sweeps"]);
}

#[test]
fn a_killed_sweep_resumes_with_nothing_lost_or_doubled_but_not_over_changed_inputs() {
    let (folder, sweep) = (folder(), "sweep s.ron --param n=4000 --seeds 200 -j 1 -o out.csv");
    let mut child = folder.command(sweep).spawn().unwrap();
    while std::fs::read_to_string(folder.path("out.csv.partial"))
        .unwrap_or_default()
        .lines()
        .count()
        < 4
    {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it could be killed");
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(!folder.path("out.csv").exists());
    let torn = folder.read("out.csv.partial") + "{\"point\":199,\"val";
    let folder =
        folder.with("out.csv.partial", torn).with("s.ron", SCENARIO.replace("10MB", "11MB"));
    assert_has(&folder.refused(sweep), &["inputs have changed", "delete out.csv.partial"]);

    let folder = folder.with("s.ron", SCENARIO);
    assert_has(&folder.cmdsim(sweep).err, &["resuming after"]);
    folder.ok(&sweep.replace("out.csv", "fresh.csv"));
    assert_eq!(folder.read("out.csv"), folder.read("fresh.csv"));
    assert!(!folder.path("out.csv.partial").exists());
}

#[test]
fn the_chart_suits_the_axes() {
    let folder = folder();
    for (axes, words) in [
        ("--seeds 9", "Runs done within it"),
        ("--vary n=1..4 --seeds 3", "confidence interval"),
        ("--vary n=1..8 --vary units.count=1..8", "shortest"),
    ] {
        folder.ok(&format!("sweep s.ron {axes} -o out.svg"));
        assert_has(&folder.read("out.svg"), &[words]);
    }
}

#[test]
fn faults_are_found_before_any_run() {
    for (flags, advice) in [
        ("--vary polcy=edf", r#"did you mean "policy"?"#),
        ("--vary n=1,-2", "n=-2"),
        ("--vary n=1 --vary n=2", "varied twice"),
        ("--vary n=1..99999999999", "10,000,000 points"),
        ("--vary n=1..10000001", "10,000,000 points"),
        ("--vary n=1..9000000 --vary channels=1,2", "10,000,000 points"),
        ("--vary n=1,8..2", "n=8..2: a range goes upwards"),
        ("--shard 3/3", "I from 0"),
    ] {
        assert_has(&folder().refused(&format!("sweep s.ron {flags} -o out.csv")), &[advice]);
    }
}

#[test]
fn a_parameter_can_name_the_device() {
    let text = r#"Scenario(params: {"d": "ideal"}, device: "{d}", host: [Write(size: "10MB")])"#;
    let folder =
        Folder::new().with("s.ron", text).with("slow.ron", r#"Device(link: (write: "1GB/s"))"#);
    folder.ok("sweep s.ron --vary d=ideal,slow.ron --set link.setup=1ms -o out.csv");
    assert_eq!(column(&folder.read("out.csv"), "makespan_ns"), ["2000000", "11000000"]);
    assert_eq!(column(&folder.read("out.csv"), "params"), ["d=ideal", "d=slow.ron"]);
}

#[test]
fn an_edited_shard_is_refused_and_not_misread() {
    let folder = folder();
    (0..2).for_each(|shard| _ = folder.ok(&format!("{GRID} --shard {shard}/2 -o {shard}.csv")));
    let (shard, makespan) =
        (folder.read("1.csv"), column(&folder.read("1.csv"), "makespan_ns").remove(0));
    let mut folder = folder;
    for (from, to, advice) in [
        ("finished", "Finished.", r#"status is "Finished.""#),
        (&*makespan, "1 234", r#"makespan_ns is "1 234""#),
        (&*makespan, "3.88E+07", r#"makespan_ns is "3.88E+07", which looks rounded"#),
        (",Eager,", ",Window(2),", "not what that point ran with"),
        ("flush,", "flush mode,", r#"no column for the axis "flush""#),
    ] {
        folder = folder.with("1.csv", shard.replacen(from, to, 1));
        assert_has(&folder.refused("merge 0.csv 1.csv"), &[advice]);
    }
}

#[test]
fn a_policy_of_ones_own_is_named_varied_and_kept_across_devices() {
    // The read follows the short kernel, so serving the long one first ends at 5 + 1 + 3.
    let steps = r#"Kernel(name: "short", time: "1us"), Kernel(time: "5us"), Read(time: "3us", after: "short")"#;
    let mut device = cmdsim::Device::default();
    device.set_policy("longest", || {
        cmdsim::policy::Ranked::new(|command| std::cmp::Reverse(command.duration))
    });
    let mine = scenario(UNORDERED, steps, &[]).with_device(device);
    assert_eq!(json(&mine.run().unwrap().summary().to_json())["overrides"]["policy"], "longest");
    let sweep = cmdsim::Sweep::new(&mine).vary("device", ["ideal", "tx2"]).unwrap();
    let results = sweep.vary("policy", ["longest", "fifo"]).unwrap().run();
    let makespans: Vec<_> = results.points().map(|point| point.makespan().unwrap()).collect();
    assert_eq!(makespans, [9, 6, 9, 6].map(us));
    assert_eq!(results.best().unwrap().value("policy"), Some("fifo"));
}

/// Rewrites a table, a row at a time.
fn resaved(table: &str, separator: u8, change: &dyn Fn(&mut Vec<String>)) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    for record in
        csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).records()
    {
        let mut cells = record.unwrap().iter().map(str::to_owned).collect();
        change(&mut cells);
        writer.write_record(cells).unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn shards_that_a_spreadsheet_has_saved_merge_into_the_same_bytes() {
    let as_spreadsheet = |cells: &mut Vec<String>| {
        for cell in cells {
            *cell = match cell.parse::<f64>() {
                Ok(number) => number.to_string().replace('.', ","),
                Err(_) if ["true", "false"].contains(&cell.as_str()) => cell.to_uppercase(),
                Err(_) => cell.clone(),
            };
        }
    };
    type Change<'a> = &'a dyn Fn(&mut Vec<String>);
    let changes: [(u8, Change<'_>); 4] = [
        (b';', &as_spreadsheet),
        (b',', &|cells| cells.reverse()),
        (b',', &|cells| {
            cells.insert(
                2,
                if cells[0] == "point" { "notes".to_owned() } else { format!("row {}", cells[0]) },
            )
        }),
        (b'\t', &|cells| cells.rotate_left(3)),
    ];
    for device in ["", "--vary device=ideal,tx2"] {
        let sweep = format!(
            "sweep s.ron --param t=1000.5ns --param n=3 --vary link.duplex=0.50,1 {device} --vary scale:k=0.25,1 --vary drop-syncs=true,false --seeds 2"
        );
        let mut folder = folder();
        folder.ok(&format!("{sweep} -o whole.csv"));
        (0..2)
            .for_each(|shard| _ = folder.ok(&format!("{sweep} --shard {shard}/2 -o {shard}.csv")));
        for (separator, change) in changes {
            let [a, b] =
                ["0.csv", "1.csv"].map(|shard| resaved(&folder.read(shard), separator, change));
            folder = folder.with("a.csv", a).with("b.csv", b);
            for shards in ["a.csv 1.csv", "0.csv b.csv", "a.csv b.csv"] {
                folder.ok(&format!("merge {shards} -o merged.csv"));
                assert_eq!(folder.read("merged.csv"), folder.read("whole.csv"), "{shards}");
            }
        }
    }
}

#[test]
fn a_factor_that_was_respelt_is_the_same_variant_and_a_rounded_one_is_refused() {
    let (mut folder, sweep) = (folder(), "sweep s.ron --vary scale:k=0.25,1 --seeds 2");
    folder.ok(&format!("{sweep} -o whole.csv"));
    (0..2).for_each(|shard| _ = folder.ok(&format!("{sweep} --shard {shard}/2 -o {shard}.csv")));
    for (name, from, to) in
        [("pandas.csv", "1", "1.0"), ("rounded.csv", "0.25", "0.2"), ("dirty.csv", "1", "n/a")]
    {
        let saved = resaved(&folder.read("1.csv"), b',', &|cells| {
            if cells[1] == from {
                cells[1] = to.to_owned();
            }
        });
        folder = folder.with(name, saved);
    }
    folder.ok("merge 0.csv pandas.csv -o merged.csv");
    assert_eq!(folder.read("merged.csv"), folder.read("whole.csv"));
    assert_has(&folder.refused("merge 0.csv rounded.csv -o merged.csv"), &["scale:k is \"0.2\""]);
    assert_has(&folder.refused("merge 0.csv dirty.csv -o merged.csv"), &["scale:k is \"n/a\""]);
}
