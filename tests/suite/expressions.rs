use cmdsim::{Import, ImportOptions, Scenario, WhatIf};

use crate::support::*;

/// How many passes a loop makes.
fn whole(params: &str, expression: &str) -> usize {
    let steps = format!(r#"Repeat(times: "{{{expression}}}", steps: [Marker()])"#);
    run(&format!("params: {{{params}}}"), &steps).commands().len()
}

/// In microseconds, with each command's queue.
fn passes(times: u32, queue: &str, time: &str) -> Vec<(String, u64)> {
    let kernel = format!(r#"Kernel(queue: "q{{{queue}}}", time: "{{({time}) * 1us}}")"#);
    let steps = format!(
        r#"Repeat(times: 2, index: "j", steps: [Repeat(times: {times}, steps: [{kernel}])])"#
    );
    // A run without details shares descriptors between passes.
    let trace = scenario(r#"queues: [(name: "q", count: 4)]"#, &steps, &[]).run().unwrap();
    let length = |command: cmdsim::Command<'_>| command.duration().unwrap().as_ns() / 1_000;
    trace.commands().map(|command| (command.queue().to_owned(), length(command))).collect()
}

#[test]
fn arithmetic_is_exact_where_floats_are_not() {
    assert_eq!(whole("", "floor(0.29 * 100)"), 29);
    assert_eq!(whole("", "ceil(1.1 * 100)"), 110);
    assert_eq!(whole("", "(0.29 * 100) % 29"), 0);
    assert_eq!(whole(r#""third": "{1 / 3}""#, "third * 3"), 1);
    assert_eq!(whole("", "(1e30 + 7) - 1e30"), 7);
}

#[test]
fn values_that_repeat_and_values_that_only_seem_to_are_right_in_every_pass() {
    type Time = fn(i64, i64) -> i64;
    let times: [(&str, Time); 7] = [
        ("1 + i % 7", |i, _| 1 + i % 7),
        ("(i - 5) % 3 * (i * i % 5)", |i, _| (i - 5).rem_euclid(3) * (i * i % 5)),
        ("floor(i / 2) % 3", |i, _| i / 2 % 3),
        ("(i + j) % 2", |i, j| (i + j) % 2),
        ("i % 2 + j", |i, j| i % 2 + j),
        ("min(i, 9) % 4", |i, _| i.min(9) % 4),
        ("2 * (i * 0.5 % 3)", |i, _| i % 6),
    ];
    for (text, time) in times {
        let indices = (0..2).flat_map(|j| (0..70).map(move |i| (i, j)));
        let expected = indices.map(|(i, j)| (format!("q{}", i % 4), time(i, j) as u64));
        assert_eq!(passes(70, "i % 4", text), expected.collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn late_passes_of_a_long_loop_are_named_rightly() {
    let steps = r#"Repeat(times: 3000, steps: [Marker(name: "a"), Marker(name: "b")])"#;
    let trace = scenario("", steps, &[]).run().unwrap();
    for (position, command) in trace.commands().enumerate() {
        assert_eq!(command.name(), format!("{}#{}", ["a", "b"][position % 2], position / 2));
    }
}

#[test]
fn scaling_a_copy_changes_its_time_and_keeps_its_size() {
    let copy = scenario(
        "",
        r#"Write(name: "up", size: "1MB")"#,
        &["link.write=1GB/s", "link.setup=200us"],
    );
    let trace = checked(&copy.with_what_if(&WhatIf::scale("up", 0.5).unwrap()).unwrap());
    assert_eq!(trace.makespan(), us(600));
    assert_eq!(trace.commands().next().unwrap().bytes(), Some(1_000_000));
}

#[test]
fn the_printed_text_of_an_import_is_the_program_that_was_built() {
    let table = |scenario: &Scenario| {
        let mut csv = Vec::new();
        scenario.run().unwrap().write_csv(&mut csv).unwrap();
        String::from_utf8(csv).unwrap()
    };
    for name in ["mlp-serial", "resnet18-train-item"] {
        let path = root().join(format!("tests/data/pytorch/{name}.json.gz"));
        let import = Import::load(path, &ImportOptions::default()).unwrap();
        assert_eq!(table(&import.scenario().text().parse().unwrap()), table(import.scenario()));
    }
}

#[test]
fn an_unknown_distribution_is_named_before_its_arguments_are_judged() {
    let error = r#"Scenario(host: [Kernel(time: "weibull(1ms, 0.5)")])"#.parse::<cmdsim::Scenario>().unwrap_err();
    assert_has(&error.to_string(), &["is not a distribution; use uniform"]);
}

#[test]
fn a_name_keeps_a_steps_draws_when_its_twin_is_edited() {
    let second = |first: &str, name: &str| {
        let trace = run(
            "",
            &format!(
                r#"Kernel(time: "uniform(1ms,{first})"), Kernel({name} time: "uniform(1ms,2ms)")"#
            ),
        );
        trace.commands().nth(1).unwrap().duration()
    };
    assert_eq!(second("2ms", r#"name: "k","#), second("2.001ms", r#"name: "k","#));
    assert_ne!(second("2ms", ""), second("2.001ms", ""));
}

#[test]
fn a_drawn_period_is_the_time_to_the_next_release() {
    let trace = run("", r#"Repeat(times: 200, every: "choice(1us, 3us)", steps: [Marker()])"#);
    let passes = &trace.timed_loops()[0].passes;
    let gaps: std::collections::BTreeSet<_> =
        passes.windows(2).map(|pair| pair[1].release.since(pair[0].release)).collect();
    assert_eq!((passes[0].release, Vec::from_iter(gaps)), (at(0), vec![us(1), us(3)]));
}
