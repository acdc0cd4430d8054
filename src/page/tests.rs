//! What a page holds. `tests/page` drives it in a browser.

use cmdsim_sim::Duration;
use serde_json::{Value, json};

use super::Page;
use super::run::MOST_COMMANDS;
use crate::checker::cases::property::for_all;
use crate::checker::cases::random_scenario::Coverage;
use crate::scenario::Scenario;

fn data(page: &Page) -> Value {
    serde_json::to_value(page.data()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn sum(numbers: &Value) -> i64 {
    list(numbers).iter().filter_map(Value::as_i64).sum()
}

fn layers<'a>(run: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let lanes = list(&run["lanes"]).iter().filter(move |lane| lane["kind"] == kind);
    lanes.flat_map(|lane| list(&lane["rows"])).flat_map(|row| list(&row["layers"]))
}

fn solid_time(run: &Value, kind: &str) -> i64 {
    layers(run, kind)
        .filter(|layer| layer["form"] == "solid")
        .map(|layer| sum(&layer["lengths"]))
        .sum()
}

#[test]
fn every_command_is_there_and_its_waits_and_bars_add_up() {
    let adds_up = |scenario: &Scenario| {
        let explanation = scenario.explain()?;
        let (trace, data) = (explanation.trace(), data(&Page::new(&explanation, ..)));
        let run = &data["runs"][0];
        assert!(list(&run["events"]).len() >= trace.commands().len());
        for (command, details) in trace.commands().zip(list(&run["events"])) {
            assert_eq!(details["name"], command.name());
            let waited: u64 =
                list(&details["waits"]).iter().filter_map(|wait| wait[1].as_u64()).sum();
            let end = command.started().or(command.finished()).unwrap_or(trace.end);
            assert_eq!(waited, end.since(command.queued()).as_ps(), "{}", command.name());
        }
        if trace.reached_its_end() {
            let ran: Duration = trace
                .commands()
                .flat_map(|command| command.intervals())
                .map(|(start, end)| end.since(start))
                .sum();
            assert_eq!(solid_time(run, "queues"), ran.as_ps() as i64);
            let path: u64 = list(&run["path"]["segments"])
                .iter()
                .filter_map(|segment| segment[0].as_u64())
                .sum();
            assert_eq!(path, trace.makespan().as_ps());
        }
        Ok(())
    };
    for_all(0..300, Coverage::Everything, adds_up).unwrap();
}

#[test]
fn a_run_beyond_the_limit_is_summarised_and_a_stretch_of_it_is_held_in_full() {
    let text = format!(
        r#"Scenario(host: [Repeat(times: {}, steps: [Work(time: "4us"), Kernel(name: "k", time: "1us")])])"#,
        MOST_COMMANDS + 1
    );
    let explanation = text.parse::<Scenario>().unwrap().explain().unwrap();
    let whole = Page::new(&explanation, ..);
    assert!(whole.notice().unwrap().contains("is a summary") && whole.to_html().len() < 500_000);
    let run = &data(&whole)["runs"][0];
    assert_eq!(
        (solid_time(run, "queues"), &run["events"]),
        ((MOST_COMMANDS as i64 + 1) * 1_000_000, &json!([]))
    );

    // Kernel i runs for a microsecond from 4 i + 4.
    let part = Page::new(&explanation, Duration::from_us(4_002)..Duration::from_us(4_014));
    assert!(part.notice().unwrap().starts_with("This page holds only 4.002 ms to 4.014 ms"));
    let names: Vec<_> =
        list(&data(&part)["runs"][0]["events"]).iter().map(|event| event["name"].clone()).collect();
    assert_eq!(names, ["k#1000", "k#1001", "k#1002"]);
}

#[test]
fn no_name_reaches_the_markup() {
    let scenario: Scenario = r#"Scenario(name: "zebra</script>", host: [Kernel(label: "zebra", time: "1ms")])"#.parse().unwrap();
    let html = Page::new(&scenario.explain().unwrap(), ..).to_html();
    assert!(!html.contains("zebra") && !html.contains("://"));
    assert_eq!(html.matches("</script>").count(), 2);
}
